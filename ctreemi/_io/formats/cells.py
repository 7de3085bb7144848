"""A column of any dtype as one of the few kinds that other programs' files have."""

import datetime
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from ctreemi._base.checks import CtreemiWarning, is_number, warn
from ctreemi._data.description import NO_DESCRIPTION, Code, Description, as_code, descriptions_of
from ctreemi._data.encoding import arrow_categories, label
from ctreemi._data.tables import Array, column_array
from ctreemi._io.describing import TRUTH_LABELS
from ctreemi._io.formats.clocks import clock_of

_AS_TEXT = (str, int, float, Decimal, np.number, np.bool_, pd.Period, pd.Interval, datetime.date)


class Cells(NamedTuple):
    """Numbers are floats, and text is objects. A hole is NaN, None or NaT."""

    name: str
    kind: Literal["number", "whole", "truth", "text", "date", "duration"]
    values: Any
    description: Description = NO_DESCRIPTION

    def refusal(self, reason: str) -> ValueError:
        return ValueError(f"Cannot write column {self.name!r}: {reason}.")


def plain_cells(name: str, array: Array, most_digits: int = 2**53) -> Cells:
    """A category gives its levels. Whole numbers beyond `most_digits` become text."""
    if (categories := _as_categories(array)) is not None:
        levels = plain_cells(name, categories.categories.array, most_digits)
        values = pd.api.extensions.take(levels.values, categories.codes, allow_fill=True)
        if levels.kind == "text":
            values[categories.codes < 0] = None
        return levels._replace(values=values)
    series = pd.Series(array, dtype=array.dtype)
    known = series.dropna()
    content = types.infer_dtype(known.astype(object) if series.dtype.kind == "O" else known)
    if content == "time":
        spans = pd.to_timedelta(series.map(lambda x: x.isoformat(), "ignore").astype(object))
        return Cells(name, "duration", spans.to_numpy())
    if content == "boolean":
        return Cells(name, "truth", series.to_numpy(np.float64, na_value=np.nan))
    if content in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
        return _numbers(name, series, content, most_digits)
    if content in ("timedelta", "timedelta64"):
        return Cells(name, "duration", pd.TimedeltaIndex(series).to_numpy())
    if content in ("date", "datetime", "datetime64"):
        return _dates(name, series)
    return _text(name, series)


def _as_categories(array: Array) -> Any:
    return array if isinstance(array, pd.Categorical) else arrow_categories(array)


def _numbers(name: str, series: "pd.Series[Any]", content: str, most_digits: int) -> Cells:
    values = series.to_numpy(np.float64, na_value=np.nan)
    cells = Cells(name, "whole" if content == "integer" else "number", values)
    if np.isinf(values).any():
        raise cells.refusal("this format has no infinite numbers")
    if content == "decimal":
        is_exact = all(Decimal(repr(float(x))) == x for x in series.dropna().unique())
    else:
        is_exact = content != "integer" or not np.any(np.abs(values) >= most_digits)
    if is_exact:
        return cells
    warn(f"Column {name!r} is written as text, to keep all of its digits.", CtreemiWarning)
    return _text(name, series)


def _dates(name: str, series: "pd.Series[Any]") -> Cells:
    cells = Cells(name, "date", None)
    try:
        dates = pd.DatetimeIndex(series)
    except (TypeError, ValueError) as error:
        raise cells.refusal(str(error)) from None
    if dates.tz is not None and str(dates.tz) != "UTC":
        raise cells.refusal(
            "this format has no time zones. Convert the column to UTC or drop its zone, or write "
            "Parquet or CSV"
        )
    return cells._replace(values=dates.tz_localize(None).to_numpy())


def _text(name: str, series: "pd.Series[Any]") -> Cells:
    values = np.where(series.isna(), np.array(None), series.astype(object))
    cells = Cells(name, "text", values)
    if strange := [x for x in values if x is not None and not isinstance(x, _AS_TEXT)]:
        raise cells.refusal(f"this format cannot hold a {type(strange[0]).__name__}")
    texts = np.array([None if x is None else label(x) for x in values], object)
    if any("\0" in text for text in set(texts) - {None}):
        raise cells.refusal("this format cannot hold the character NUL")
    return cells._replace(values=texts)


def coded_table(table: pd.DataFrame) -> list[Cells]:
    """Each column as SPSS and Stata hold it: categories as codes, with their descriptions."""
    said = descriptions_of(table)
    return [
        _coded(name, column_array(table, i), said.get(name, NO_DESCRIPTION))
        for i, name in enumerate(table.columns)
    ]


def _coded(name: str, array: Array, own: Description) -> Cells:
    if own.codes and array.dtype.kind in "OU":  # labels, though perhaps no longer a category
        array = array if _as_categories(array) is not None else pd.Categorical(array)
    if (categories := _as_categories(array)) is not None:
        return _coded_category(name, categories, own)
    cells = plain_cells(name, array)
    if cells.kind == "truth":
        own = Description(own.label, TRUTH_LABELS, measure="nominal")
        return cells._replace(kind="whole", description=own)
    if cells.kind in ("number", "whole"):
        return cells._replace(description=_for_codes(own, False).holding(cells.values))
    if cells.kind == "text":
        present = set(cells.values)
        own = own._replace(missing=tuple(code for code in own.missing if code not in present))
        return cells._replace(description=_for_codes(own, True))
    return cells._replace(description=Description(own.label, formats=own.formats))


def _for_codes(own: Description, is_text: bool) -> Description:
    """The labels and missing codes that a column of text, or one of numbers, can have."""

    def fits(code: Code) -> bool:
        return is_text == (isinstance(code, str) and not is_letter_code(code, own))

    return own._replace(
        value_labels=tuple((code, text) for code, text in own.value_labels if fits(code)),
        missing=tuple(code for code in own.missing if fits(code)),
        missing_ranges=() if is_text else own.missing_ranges,
        formats=() if is_text else own.formats,
    )


def is_letter_code(code: Code, own: Description) -> bool:
    """Whether it is one of Stata's .a to .z."""
    return isinstance(code, str) and len(code) == 2 and code[0] == "." and code in own.missing


def _coded_category(name: str, array: pd.Categorical, own: Description) -> Cells:
    levels = array.categories.tolist()
    known, labels = dict(own.codes), dict(own.value_labels)
    if any(label(level) in known for level in levels):
        codes = _with_new_codes(levels, known, own)
    elif all(is_number(x) and abs(x) < 2**53 for x in levels):
        codes = [as_code(level) for level in levels]
    else:
        codes, labels = list(range(1, len(levels) + 1)), {}
        own = Description(own.label)
    is_text = any(isinstance(code, str) for code in codes)
    for level, code in zip(levels, codes, strict=True):
        # A label that repeats its code marks the column as a category.
        if code not in labels and label(level) not in known:
            labels[code] = label(level)
    in_order = array.ordered and codes == sorted(codes)
    measure = "ordinal" if in_order else "scale" if own.measure == "scale" else "nominal"
    own = _for_codes(own._replace(value_labels=tuple(labels.items()), measure=measure), is_text)
    own = own._replace(missing=tuple(code for code in own.missing if code not in codes))
    if is_text:
        return Cells(name, "text", np.array([*codes, None], object)[array.codes], own)
    values = np.array([*codes, np.nan])[array.codes]
    kind: Any = "whole" if all(isinstance(code, int) for code in codes) else "number"
    return Cells(name, kind, values, own.holding(values))


def _with_new_codes(levels: list[Any], known: dict[str, Code], own: Description) -> list[Code]:
    """A level that the user added since reading gets a code that nothing else has."""
    if any(isinstance(code, str) for code in known.values()):
        return [known.get(label(level), label(level)) for level in levels]
    taken = [*known.values(), *dict(own.value_labels), *own.missing]
    free = 1 + int(max(code for code in taken if not isinstance(code, str)))
    added = [label(level) for level in levels if label(level) not in known]
    codes = known | {text: free + k for k, text in enumerate(added)}
    return [codes[label(level)] for level in levels]


def counted(cells: Cells, program: str, usual: dict[str, str]) -> tuple[Any, str | None]:
    """The values with dates and durations as the program counts them, and their display format.

    `usual` has its formats for a "day", a "second", a "fraction" of one, and a "duration".
    """
    own = dict(cells.description.formats).get(program)
    if cells.kind not in ("date", "duration"):
        return cells.values, None if clock_of(program, own) else own
    times = cells.values[~np.isnat(cells.values)]
    if cells.kind == "duration":
        display = usual["duration"]
    elif np.all(times == times.astype("M8[D]")):
        display = usual["day"]
    else:
        display = usual["second" if np.all(times == times.astype("M8[s]")) else "fraction"]
    for candidate in (own, display):
        if (clock := clock_of(program, candidate)) and clock.holds(cells.values):
            return clock.counts(cells.values), candidate
    raise cells.refusal("its times have more digits than this format. Round them to milliseconds")


def shortened(cells: Cells, most_characters: int, most_bytes: int) -> str | None:
    """The variable's label, as much of it as a format holds."""
    text = cells.description.label
    if text is None:
        return None
    short = text[:most_characters].encode()[:most_bytes].decode(errors="ignore")
    if short != text:
        warn(f"The label of column {cells.name!r} is cut to {short!r}.", CtreemiWarning)
    return short
