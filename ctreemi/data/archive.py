"""The container of saved trees and imputations: a zip of NumPy arrays and one JSON manifest."""

import datetime
import decimal
import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from ctreemi.data.columns import Column, Variable
from ctreemi.data.encoding import arrow_categories
from ctreemi.writing import PathLike, replacing

VERSIONS = {"tree": 1, "imputations": 2}
MOST_BYTES = 2**34  # unpacked
_HEADER_BYTES = 1024  # more than any of our arrays has

# Values that JSON lacks are held as {tag: text}. Subclasses come before their bases.
_SCALARS: dict[str, tuple[type, Callable[[str], Any]]] = {
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, pd.Timedelta),
    "decimal": (decimal.Decimal, decimal.Decimal),
    "float": (float, float),
}


def save(path: PathLike, kind: str, content: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {}
    manifest = {
        "format": f"ctreemi {kind}",
        "version": VERSIONS[kind],
        "content": _pack(content, arrays),
    }
    arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    if sum(array.nbytes + _HEADER_BYTES for array in arrays.values()) > MOST_BYTES:
        raise ValueError(f"Cannot write {path}: a file holds at most {MOST_BYTES >> 30} GiB.")
    # Higher levels of compression take several times as long, and gain little on floats.
    with (
        replacing(path) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _pack(value: Any, arrays: dict[str, Any]) -> Any:
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, str | int) or (isinstance(value, float) and np.isfinite(value)):
        return value
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, dict):
        return {"map": [[_pack(k, arrays), _pack(v, arrays)] for k, v in value.items()]}
    if isinstance(value, list | tuple | range | np.ndarray | pd.Index | pd.Series):
        items = [_pack(item, arrays) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, pd.Interval):
        return {"interval": _pack([value.left, value.right, value.closed], arrays)}
    for tag, (kind, _) in _SCALARS.items():
        if isinstance(value, kind):
            return {tag: str(value)}
    return getattr(value, "__name__", None) or str(value)


def _unpack(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_unpack(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, inner),) = value.items()
    if tag == "array":
        return _read_member(archive, inner)
    if tag in _SCALARS:
        return _SCALARS[tag][1](inner)
    builders: dict[str, Any] = {"map": dict, "tuple": tuple, "interval": lambda a: pd.Interval(*a)}
    return builders[tag](_unpack(inner, archive))


def is_archive(path: PathLike) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return "manifest.npy" in archive.namelist()


@contextmanager
def opened(path: PathLike) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the kind and the content. What goes wrong in using them is reported as damage."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(one.file_size for one in archive.infolist()) > MOST_BYTES:
                    raise ValueError(f"it unpacks to more than {MOST_BYTES >> 30} GiB")
                manifest = json.loads(_read_member(archive, "manifest").tobytes())
                kind = manifest["format"].removeprefix("ctreemi ")
                if manifest["version"] > VERSIONS[kind]:
                    raise ValueError("it is from a later version of ctreemi, so upgrade")
                yield kind, _unpack(manifest["content"], archive)
        except Exception as error:  # zipfile, NumPy, pandas and JSON each have errors of their own
            raise ValueError(f"{path} is not a readable ctreemi file: {error}") from error


def _read_member(archive: zipfile.ZipFile, name: str) -> Any:
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # only at its end is a member's checksum compared
            raise ValueError(f"{name} is damaged")
    return array


def pack_variable(variable: Variable) -> dict[str, Any]:
    zone = variable.timezone
    return variable._asdict() | {"levels": list(variable.levels), "timezone": zone and str(zone)}


def unpack_variable(saved: dict[str, Any]) -> Variable:
    zone = saved["timezone"] and pd.Timestamp(0, tz=saved["timezone"]).tz
    return Variable(**saved)._replace(timezone=zone)


def pack_column(column: Column) -> dict[str, Any]:
    return column._asdict() | {"variable": pack_variable(column.variable)}


def unpack_column(saved: dict[str, Any]) -> Column:
    return Column(**saved)._replace(variable=unpack_variable(saved["variable"]))


def pack_array(array: Any) -> dict[str, Any]:
    """A user's column, exactly and with its dtype."""
    if (categories := arrow_categories(array)) is not None:
        array = categories
    if isinstance(array.dtype, pd.CategoricalDtype):
        levels = pack_array(array.categories.array)
        return {"codes": np.asarray(array.codes), "levels": levels, "ordered": array.ordered}
    dtype = pd.Series(array, dtype=array.dtype).dtype
    if isinstance(dtype, np.dtype):
        return {"values": np.asarray(array), "dtype": str(dtype)}
    # These values go one by one into the manifest, so each is written only once.
    positions, distinct = pd.factorize(array, use_na_sentinel=False)
    # This one name would come back as pandas's own string dtype.
    is_arrow_text = isinstance(dtype, pd.ArrowDtype) and str(dtype) == "string[pyarrow]"
    name = "utf8[pyarrow]" if is_arrow_text else str(dtype)
    return {"values": list(distinct), "dtype": name, "positions": positions}


def unpack_array(saved: dict[str, Any]) -> Any:
    if "codes" in saved:
        levels = pd.Index(unpack_array(saved["levels"]))
        return pd.Categorical.from_codes(saved["codes"], levels, saved["ordered"])
    series = pd.Series(saved["values"], dtype=saved["dtype"])
    if "positions" in saved:
        series = series.take(saved["positions"])
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
