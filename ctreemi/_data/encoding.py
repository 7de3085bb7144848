"""Between a user's column, of any dtype, and the floats that the kernels take."""

from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from ctreemi._base.checks import is_number
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Floats, Indices, Variable
from ctreemi._data.description import Description, descriptions_of
from ctreemi._data.tables import Array, as_arrow, column_array, column_names, positions_by_name

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_SECOND = np.timedelta64(1, "s")
_EPOCH = np.datetime64(0, "s")


def encode(name: Hashable, array: Array) -> Column:
    """Settle a column's kind, and turn it into floats with NaN for holes."""
    if isinstance(array, np.ndarray) and array.dtype.kind in "fiu":
        variable = _numeric(name) if type(name) is str else Variable(name)
        return Column(variable, np.asarray(array, np.float64))
    if isinstance(array, pd.Categorical):
        dtype: Any = array.dtype
        variable = Variable(name, "ordered" if dtype.ordered else "nominal", dtype.categories)
        return Column(variable, kernels.codes_as_floats(array.codes))
    return _encode_series(name, pd.Series(array, dtype=array.dtype, copy=False))


@lru_cache(maxsize=4096)
def _numeric(name: str) -> Variable:
    return Variable(name)


def encode_table(frame: pd.DataFrame) -> list[Column]:
    names = column_names(frame)
    positions_by_name(names)
    return encode_columns(frame, range(len(names)), names)


def encode_columns(
    frame: pd.DataFrame, positions: Iterable[int], names: Sequence[Hashable]
) -> list[Column]:
    """`names` are those of all its columns."""
    if descriptions_of(frame):
        return [encode_column(frame, i, names[i]) for i in positions]
    return [encode(names[i], column_array(frame, i)) for i in positions]


def encode_column(frame: pd.DataFrame, position: int, name: Hashable) -> Column:
    column = encode(name, column_array(frame, position))
    return described(column, descriptions_of(frame).get(str(name)))


def described(column: Column, description: Description | None) -> Column:
    """Attach as much of a description as still fits the column."""
    if description is None:
        return column
    variable = column.variable
    codes = dict(description.codes)
    if variable.is_categorical:
        held = [codes.get(label(level), level) for level in variable.levels]
        if not all(label(level) in codes for level in variable.levels):
            description = description._replace(codes=())
        description = description.holding(np.array(list(filter(is_number, held)), np.float64))
    else:
        description = description._replace(codes=()).holding(column.values)
    return column._replace(variable=variable._replace(description=description))


def arrow_categories(array: Array) -> Array:
    """An Arrow dictionary as a pandas Categorical; None for any other array."""
    if hasattr(getattr(array.dtype, "pyarrow_dtype", None), "ordered"):
        return as_arrow(array).to_pandas().array
    return None


def _encode_series(name: Hashable, series: "pd.Series[Any]") -> Column:
    dtype: Any = series.dtype
    if isinstance(dtype, pd.SparseDtype):
        return encode(name, series.to_numpy())
    if (categories := arrow_categories(series.array)) is not None:
        return encode(name, categories)
    content = types.infer_dtype(series.dropna()) if dtype == np.object_ else ""
    if types.is_complex_dtype(dtype) or content == "complex":
        raise ValueError(f"Column {name!r} holds complex numbers, which have no order.")
    if types.is_bool_dtype(dtype) or content == "boolean":
        return Column(Variable(name, "nominal", (False, True)), _floats(series))
    if types.is_numeric_dtype(dtype) or content in _NUMBERS:
        return Column(Variable(name), _floats(series))
    if dtype.kind == "m" or content in ("timedelta", "timedelta64"):
        spans = pd.TimedeltaIndex(series).to_numpy()
        return Column(Variable(name, "duration"), _in_seconds(spans))
    if dtype.kind == "M" or content in ("date", "datetime", "datetime64"):
        dates = pd.DatetimeIndex(series)
        instants = (dates if dates.tz is None else dates.tz_convert(None)).to_numpy()
        return Column(Variable(name, "date", timezone=dates.tz), _in_seconds(instants - _EPOCH))
    try:
        codes, levels = pd.factorize(series, sort=True)
    except (TypeError, NotImplementedError) as error:
        raise ValueError(f"Column {name!r} holds values that cannot be used: {error}") from None
    in_time = isinstance(dtype, pd.PeriodDtype) or types.infer_dtype(levels) == "time"
    variable = Variable(name, "ordered" if in_time else "nominal", tuple(levels.tolist()))
    return Column(variable, kernels.codes_as_floats(codes))


def _in_seconds(spans: Array) -> Floats:
    """Rounded once, so that all units agree: a float cannot count a date's nanoseconds."""
    seconds: Floats = spans / _SECOND
    if spans.dtype == "m8[ns]":
        large = np.abs(seconds) > 2**53 / 1e9
        whole, rest = np.divmod(spans[large].astype(np.int64), 10**9)
        seconds[large] = whole + rest / 1e9
    return seconds


def _floats(series: "pd.Series[Any]") -> Floats:
    return series.to_numpy(np.float64, na_value=np.nan)


def label(level: object) -> str:
    """A level as text. 2.0 is "2", since a hole turns a column of whole numbers into floats."""
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


def encode_as(variable: Variable, array: Array) -> Floats:
    """Encode new data as a variable was. Levels are matched by name, and unseen ones are holes."""
    name = variable.column_name
    column = encode(name, array)
    if variable.is_categorical or len(variable.levels):  # a centred outcome keeps its two
        if not column.variable.is_categorical:
            # Dates come in several types, and a level is a Timestamp.
            as_given = column.variable.kind == "numeric"
            cells = array if as_given else decode(column.variable, column.values)
            column = encode(name, pd.Categorical(cells))
        return _translate(column, variable.levels)
    if column.variable.is_categorical and variable.kind == "numeric":
        return numbers_of_levels(column)
    if column.variable.kind != variable.kind and not np.isnan(column.values).all():
        raise ValueError(
            f"Column {name!r} was of the kind {variable.kind!r}, "
            f"but here it is {column.variable.kind!r}."
        )
    return column.values


def _translate(column: Column, levels: Sequence[Any]) -> Floats:
    codes: dict[Any, int] = {label(level): code for code, level in enumerate(levels)}
    codes.update({level: code for code, level in enumerate(levels)})
    own = column.variable.levels
    return look_up([codes.get(x, codes.get(label(x), np.nan)) for x in own], column.values)


def numbers_of_levels(column: Column) -> Floats:
    numbers = []
    for level in column.variable.levels:
        try:
            numbers.append(float(level))
        except (TypeError, ValueError):
            raise ValueError(
                f"Column {column.variable.name!r} should hold numbers, but it holds {level!r}."
            ) from None
    return look_up(numbers, column.values)


def look_up(table: Sequence[float] | Floats, codes: Floats) -> Floats:
    """table[codes], where a code of NaN gives NaN."""
    found: Floats = np.append(table, np.nan).take(np.fmin(codes, len(table)).astype(np.intp))
    return found


def decode(variable: Variable, values: Floats) -> Array:
    """Turn floats back into categories, dates or durations."""
    if variable.is_categorical:
        codes: Any = np.fmax(values, -1).astype(np.intp)
        return pd.Categorical.from_codes(
            codes, pd.Index(variable.levels), ordered=variable.kind == "ordered"
        )
    if variable.kind == "numeric":
        return values
    if variable.kind == "duration":
        if np.any(np.abs(values) > pd.Timedelta.max.total_seconds() - 1):  # in nanoseconds
            return pd.array(np.round(values * 1e6).astype("timedelta64[us]"))
        return pd.to_timedelta(values, unit="s").array
    # A float holds a present-day date to a quarter of a microsecond.
    dates = pd.DatetimeIndex(np.round(values * 1e6).astype("datetime64[us]"))
    zone = variable.timezone
    return (dates if zone is None else dates.tz_localize("UTC").tz_convert(zone)).array


def with_cells(array: Array, variable: Variable, rows: Indices, values: Floats) -> Array:
    """Copy a user's column with some cells replaced, in its own dtype where they fit that."""
    if isinstance(array, pd.Categorical):
        codes, new_codes = array.codes.copy(), np.fmax(values, -1)
        # pandas would read past the end of its categories, and crash.
        if new_codes.max(initial=-1) >= len(array.categories):
            raise ValueError(
                f"Column {variable.name!r} holds a code that is not one of its levels."
            )
        codes[rows] = new_codes
        return pd.Categorical.from_codes(codes, dtype=array.dtype, validate=False)
    if isinstance(array, np.ndarray) and array.dtype.kind == "f":
        array = array.copy()
        array[rows] = values
        return array
    if (categories := arrow_categories(array)) is not None:
        return pd.array(with_cells(categories, variable, rows, values), array.dtype)
    series = pd.Series(array, dtype=array.dtype)
    cells = pd.Series(decode(variable, values))
    dtype = _dtype_holding(series, variable, values)
    if variable.kind in ("date", "duration"):
        cells = _at_resolution_of(series, cells)
    elif _holds_decimals(series):
        cells = _as_decimals(series, values)
    elif dtype == np.object_ and types.infer_dtype(series) in ("integer", "integer-na"):
        cells = cells.convert_dtypes()
    elif variable.is_categorical:
        cells = cells.astype(object)
    both = pd.concat([series.astype(dtype), cells.astype(dtype)], ignore_index=True)
    order = np.arange(len(series))
    order[rows] = len(series) + np.arange(len(rows))
    taken = both.take(order)
    return taken.to_numpy() if isinstance(taken.dtype, np.dtype) else taken.array


def _dtype_holding(series: "pd.Series[Any]", variable: Variable, values: Floats) -> Any:
    dtype: Any = series.dtype
    has_holes = bool(np.isnan(values).any())
    if isinstance(dtype, np.dtype) and dtype.kind == "b" and has_holes:
        return pd.BooleanDtype()
    if _holds_decimals(series):
        return dtype
    if variable.kind == "numeric" and not types.is_float_dtype(dtype) and dtype != np.object_:
        if isinstance(dtype, np.dtype) and has_holes:
            return np.dtype(np.float64)
        whole = values[~np.isnan(values)]
        limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype)) if dtype.kind in "iu" else None
        if not limits or np.any((whole % 1 != 0) | (whole < limits.min) | (whole > limits.max)):
            return np.dtype(np.float64) if isinstance(dtype, np.dtype) else pd.Float64Dtype()
    return dtype


def _holds_decimals(series: "pd.Series[Any]") -> bool:
    if series.dtype == np.object_:
        return types.infer_dtype(series.dropna()) == "decimal"
    return series.dtype.type is Decimal


def _as_decimals(series: "pd.Series[Any]", values: Floats) -> "pd.Series[Any]":
    """With as many places as the column's own values have."""
    places = max((-x.as_tuple().exponent for x in series.dropna().unique()), default=0)
    digits = [None if np.isnan(x) else Decimal(f"{x:.{max(places, 0)}f}") for x in values]
    return pd.Series(digits, dtype=object)


def _at_resolution_of(series: "pd.Series[Any]", cells: "pd.Series[Any]") -> Any:
    """A column of whole days gets whole days, and likewise for seconds and their parts."""
    own = series.dropna()
    if types.infer_dtype(own) == "date":
        return cells.dt.round("D").dt.date
    seconds = encode(None, own.array).values
    for unit, length in (("D", 86400), ("s", 1), ("ms", 0.001)):
        if np.allclose(seconds, np.round(seconds / length) * length, rtol=0, atol=5e-7):
            zone = getattr(cells.dt, "tz", None)
            cells = cells.dt.tz_convert("UTC") if zone else cells
            cells = cells.dt.round(unit).dt.tz_convert(zone) if zone else cells.dt.round(unit)
            break
    return cells.dt.as_unit(series.dt.unit) if series.dtype != np.object_ else cells
