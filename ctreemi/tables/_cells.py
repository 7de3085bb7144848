"""Numbers as a table shows them. A column's numbers share their decimals."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ctreemi._base.checks import whole_number
from ctreemi._data.columns import Variable
from ctreemi._tree.value_text import value_text

Format: TypeAlias = Callable[[float], str]

NOTHING = "\u2013"
_UNITS = (("days", 86_400), ("h", 3600), ("min", 60), ("s", 1))
_MOST_DECIMALS = 6


def checked_decimals(decimals: int | None) -> int | None:
    return None if decimals is None else whole_number("decimals", decimals, 0, 15)


def number_format(spreads: Any, values: Any, decimals: int | None = None) -> Format:
    """By default, the decimals that give a typical spread two digits, or else a value three."""
    if decimals is None:
        unit = _typical(spreads) or _typical(values) / 10 or 10
        decimals = max(1 - math.floor(math.log10(unit)), 0)
        if decimals > _MOST_DECIMALS:
            return lambda value: f"{value:.3g}"
    return lambda value: f"{value:z,.{decimals}f}"


def _typical(numbers: Any) -> float:
    sizes = np.abs(np.asarray(numbers, np.float64))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.median(sizes)) if len(sizes) else 0.0


def value_formats(
    variable: Variable, spreads: Any, values: Any, decimals: int | None
) -> tuple[Format, Format]:
    """For a variable's values, and for differences between them."""
    if variable.kind not in ("date", "duration"):
        number = number_format(spreads, values, decimals)
        return number, number
    size = _typical(spreads) or _typical(values)
    name, unit = next((pair for pair in _UNITS if size >= pair[1]), _UNITS[-1])
    in_units = number_format(size / unit, [], decimals)

    def span(seconds: float) -> str:
        return f"{in_units(seconds / unit)} {name}"

    def date(seconds: float) -> str:
        return value_text(variable, float(np.round(seconds / unit) * unit))

    return date if variable.kind == "date" else span, span


def ratio(value: float) -> str:
    return f"{value:.2f}" if 0.1 <= value < 1000 else f"{value:.2g}"


def percent(share: float) -> str:
    return f"{100 * share:z.1f}"


def count(size: float) -> str:
    return NOTHING if math.isnan(size) else f"{size:,.0f}"


def p_value(p: float) -> str:
    if math.isnan(p):
        return NOTHING
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def with_interval(text: Format, estimate: float, lower: float, upper: float) -> str:
    if math.isnan(estimate):
        return NOTHING
    if math.isnan(lower) or math.isnan(upper):
        return text(estimate)
    return f"{text(estimate)} ({text(lower)} to {text(upper)})"


def with_spread(formats: tuple[Format, Format], mean: float, sd: float) -> str:
    if math.isnan(mean):
        return NOTHING
    return formats[0](mean) if math.isnan(sd) else f"{formats[0](mean)} ({formats[1](sd)})"
