"""R's vectors as pandas's arrays, with what haven and Hmisc say of them."""

import zoneinfo
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.checks import ReadingWarning, warn
from ctreemi._data.description import Description
from ctreemi._data.tables import Array
from ctreemi._io.r.objects import RObject

_SECONDS = {"secs": 1, "mins": 60, "hours": 3_600, "days": 86_400, "weeks": 604_800}
_UNREADABLE = {"VEC": "a list", "CPLX": "complex numbers"}
_NA_LEVEL = "<NA>"  # as R prints the level that addNA makes


def plain_values(vector: RObject) -> Array:
    """Numbers, truth values, text or a category: the vector before its class makes dates of it."""
    values, kind = vector.values(), vector.kind
    if kind == "STR":
        return pd.array(values, "string")
    if kind == "REAL" and "integer64" in vector.classes:
        whole = values.view(np.int64)
        return pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)
    if kind == "REAL":
        return np.where(np.isnan(values), np.nan, values)  # R's own NaNs make NumPy warn
    if kind == "INT" and "factor" in vector.classes:
        texts = [_NA_LEVEL if text is None else text for text in vector.attribute_values("levels")]
        places, levels = pd.Index(texts).factorize()
        codes: Any = np.append(-1, places)[np.ma.filled(values, 0)]
        return pd.Categorical.from_codes(
            codes, pd.Index(levels), ordered="ordered" in vector.classes
        )
    if kind == "INT":
        return pd.arrays.IntegerArray(np.array(values, np.int64), np.ma.getmaskarray(values))
    if kind == "LGL":
        return pd.arrays.BooleanArray(np.array(values, bool), np.ma.getmaskarray(values))
    if "POSIXlt" in vector.classes:
        raise ValueError("it holds POSIXlt times. Convert them in R with as.POSIXct")
    raise ValueError(f"it holds {_UNREADABLE.get(kind, 'no data')}. Remove or convert it in R")


def with_class(values: Array, vector: RObject) -> Array:
    """Make dates or durations of plain values, if the vector's class says so."""
    classes = vector.classes
    if "Date" in classes:
        return _microseconds(np.floor(_floats(values)), _SECONDS["days"], "datetime64[us]")
    if "POSIXct" in classes:
        instants = pd.DatetimeIndex(_microseconds(_floats(values), 1, "datetime64[us]"), tz="UTC")
        return instants.tz_convert(_zone(vector)).array
    if "difftime" in classes or "ITime" in classes:
        unit = next(iter(vector.attribute_values("units")), "secs")
        return _microseconds(_floats(values), _SECONDS[unit], "timedelta64[us]")
    return values


def _floats(values: Array) -> Array:
    return pd.Series(values).to_numpy(np.float64, na_value=np.nan)


def _microseconds(numbers: Array, seconds_each: int, dtype: str) -> Array:
    if (np.abs(numbers) > 9e12 / seconds_each).any():
        raise ValueError("it holds a time that is infinite or out of range")
    return np.round(numbers * (seconds_each * 1e6)).astype(dtype)


def _zone(vector: RObject) -> str:
    """R shows a time with no zone in the reader's own, which would make results differ by place."""
    name = str(next(iter(vector.attribute_values("tzone")), None) or "UTC")
    try:
        zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        warn(f"The time zone {name!r} is unknown, so its times are given in UTC.", ReadingWarning)
        return "UTC"
    return name


def description_of(vector: RObject) -> Description:
    labels, label = vector.attribute("labels"), vector.attribute_values("label")
    texts = [] if labels is None else labels.attribute_values("names")
    pairs = zip(_codes(vector, "labels"), texts, strict=False)
    limits = vector.attribute_values("na_range")
    return Description(
        label=label[0] if len(label) == 1 and isinstance(label[0], str) else None,
        # A tagged NA is a hole already, so its label has no code to go with.
        value_labels=tuple((code, text) for code, text in pairs if not pd.isna(code)),
        missing=tuple(code for code in _codes(vector, "na_values") if not pd.isna(code)),
        missing_ranges=((limits[0], limits[1]),) if len(limits) == 2 else (),
    )


def _codes(vector: RObject, attribute: str) -> list[Any]:
    codes = vector.attribute_values(attribute)
    return [int(c) if isinstance(c, float) and c.is_integer() else c for c in codes]
