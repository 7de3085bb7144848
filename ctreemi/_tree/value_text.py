"""Numbers, p-values and a variable's values as a reader sees them."""

import math

import numpy as np

from ctreemi._data.columns import Variable
from ctreemi._data.encoding import decode, label
from ctreemi._data.functions import NUMERIC_FUNCTIONS


def number_text(value: float, digits: int = 4) -> str:
    """A large number keeps its whole part and some decimals, so that an offset hides nothing."""
    if value and math.isfinite(value):
        digits = min(15, max(digits, math.floor(math.log10(abs(value))) + digits - 2))
    return f"{value + 0.0:.{digits}g}"  # the addition turns -0 into 0


def size_text(size: float) -> str:
    """In whole rows, though a mean over imputations seldom is one."""
    return f"{size:.1g}" if 0 < size < 1 else f"{size:,.0f}"


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def value_text(variable: Variable, value: float, digits: int = 6) -> str:
    if variable.kind == "numeric" or math.isinf(value):
        return number_text(value, digits)
    decoded = decode(variable, np.array([value]))[0]
    return label(decoded) if variable.is_categorical else str(decoded).removesuffix(" 00:00:00")


def cut_text(variable: Variable, cut: float) -> str:
    """With every digit that it has."""
    if variable.kind != "numeric":
        return value_text(variable, cut)
    return repr(float(cut) + 0.0).removesuffix(".0")


def variable_label(variable: Variable) -> str:
    """What the file calls it, or else its name."""
    text = " ".join((variable.description.label or "").split())
    if not text:
        return str(variable.name)
    return f"{variable.function}({text})" if variable.function in NUMERIC_FUNCTIONS else text


def value_label(variable: Variable, value: object) -> str | None:
    """What the file calls a code, in a column that still holds its codes."""
    if variable.function in NUMERIC_FUNCTIONS or variable.description.codes:
        return None
    return next((text for code, text in variable.description.value_labels if code == value), None)


def level_text(variable: Variable, code: int, labelled: bool) -> str:
    level = variable.levels[code]
    return (value_label(variable, level) if labelled else None) or label(level)
