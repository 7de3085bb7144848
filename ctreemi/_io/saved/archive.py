"""The container of all that is saved: a zip of NumPy arrays and one JSON manifest."""

import base64
import datetime
import decimal
import fractions
import json
import uuid
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.checks import require
from ctreemi._base.writing import PathLike, replacing
from ctreemi._data.columns import Column, Variable
from ctreemi._data.description import NO_DESCRIPTION, Description
from ctreemi._data.encoding import arrow_categories
from ctreemi._data.imputations import Origin
from ctreemi._io.opening import existing_file

VERSIONS = {"tree": 3, "imputations": 4, "forest": 2}
MOST_BYTES = 2**34  # unpacked
_HEADER_BYTES = 1024  # more than any of our arrays has

# Values that JSON lacks are held as {tag: text}. Subclasses come before their bases.
_SCALARS: dict[str, tuple[type, Callable[[str], Any]]] = {
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, pd.Timedelta),
    "decimal": (decimal.Decimal, decimal.Decimal),
    "fraction": (fractions.Fraction, fractions.Fraction),
    "uuid": (uuid.UUID, uuid.UUID),
    "float": (float, float),
}


# And these as {tag: parts}.
_COMPOUNDS: dict[str, Callable[[Any], Any]] = {
    "map": dict,
    "tuple": tuple,
    "bytes": base64.b64decode,
    "interval": lambda parts: pd.Interval(*parts),
    "period": lambda parts: pd.Period(ordinal=parts[0], freq=parts[1]),
    "zoned": lambda parts: pd.Timestamp(parts[0]).tz_convert(parts[1]),
}


def save(path: PathLike, kind: str, content: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {}
    with _saving(f"The {kind}"):
        packed = _pack(content, arrays)
    manifest = {"format": f"ctreemi {kind}", "version": VERSIONS[kind], "content": packed}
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
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = pd.Index([value])[0]
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, str | int) or (isinstance(value, float) and np.isfinite(value)):
        return value
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, Mapping | pd.Series):
        return {"map": [[_pack(k, arrays), _pack(v, arrays)] for k, v in value.items()]}
    if isinstance(value, list | tuple | range | np.ndarray | pd.Index):
        items = [_pack(item, arrays) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, pd.Interval):
        return {"interval": _pack([value.left, value.right, value.closed], arrays)}
    if isinstance(value, pd.Period):
        return {"period": [value.ordinal, value.freqstr]}
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        return {"zoned": [str(value), _zone_name(value.tzinfo)]}
    for tag, (kind, _) in _SCALARS.items():
        if isinstance(value, kind):
            return {tag: str(value)}
    raise ValueError(f"a saved file cannot hold a {type(value).__name__}, such as {value!r:.40}")


def _zone_name(zone: datetime.tzinfo) -> str:
    """Its name in the time zone database, or a fixed offset such as UTC+02:00."""
    if (offset := zone.utcoffset(None)) is not None:
        return str(datetime.timezone(offset)) if offset else "UTC"
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    raise ValueError(f"a saved file cannot hold the time zone {zone!r}. Use one from zoneinfo")


@contextmanager
def _saving(what: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{what} cannot be saved: {error}.") from None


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
    return _COMPOUNDS[tag](_unpack(inner, archive))


def is_archive(path: PathLike) -> bool:
    if Path(path).suffix.lower() == ".ctreemi":
        return True
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return "manifest.npy" in archive.namelist()
    return False


@contextmanager
def opened(path: PathLike) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the kind and the content. What goes wrong in using them is reported as damage."""
    with existing_file(path).open("rb") as file:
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
    with _saving(f"Column {variable.column_name!r}"):
        zone = None if variable.timezone is None else _zone_name(variable.timezone)
        levels = list(variable.levels)
        _pack(levels, {})  # here, so that an error names the column
    return {
        "name": variable.name,
        "kind": variable.kind,
        "levels": levels,
        "timezone": zone,
        "function": variable.function,
        "source": variable.source,
        "description": _pack_description(variable.description),
    }


def unpack_variable(saved: dict[str, Any]) -> Variable:
    zone = saved["timezone"]
    return Variable(
        name=saved["name"],
        kind=saved["kind"],
        levels=saved["levels"],
        timezone=None if zone is None else pd.Timestamp(0, tz=zone).tz,
        function=saved["function"],
        source=saved["source"],
        # Tree 1 and imputations 1 and 2 have no descriptions.
        description=_unpack_description(saved.get("description", {})),
    )


def _pack_description(description: Description) -> dict[str, Any]:
    """Only what says something."""
    parts = {
        "label": description.label,
        "value_labels": description.value_labels,
        "missing": description.missing,
        "missing_ranges": description.missing_ranges,
        "measure": description.measure,
        "formats": description.formats,
        "codes": description.codes,
        "only_if": description.only_if,
        "fillers": description.fillers,
    }
    return {name: part for name, part in parts.items() if part}


def _unpack_description(saved: dict[str, Any]) -> Description:
    if not saved:
        return NO_DESCRIPTION
    return Description(
        label=saved.get("label"),
        value_labels=tuple(map(tuple, saved.get("value_labels", ()))),
        missing=tuple(saved.get("missing", ())),
        missing_ranges=tuple(map(tuple, saved.get("missing_ranges", ()))),
        measure=saved.get("measure"),
        formats=tuple(map(tuple, saved.get("formats", ()))),
        codes=tuple(map(tuple, saved.get("codes", ()))),
        only_if=saved.get("only_if"),
        fillers=tuple(saved.get("fillers", ())),
    )


def pack_column(column: Column) -> dict[str, Any]:
    return {
        "variable": pack_variable(column.variable),
        "values": column.values,
        "rows": column.rows,
        "fills": column.fills,
    }


def unpack_column(saved: dict[str, Any]) -> Column:
    return Column(
        variable=unpack_variable(saved["variable"]),
        values=saved["values"],
        rows=saved["rows"],
        fills=saved["fills"],
    )


_FLAGS = ("two_level", "has_products")
NAME_LISTS = ("cluster_level", "unused", "unfilled", "helpers", "auxiliary", "absent")


def pack_origin(origin: Origin) -> dict[str, Any]:
    return {
        "holes_known": origin.holes_known,
        "maxit": origin.maxit,
        "methods": origin.methods,
        "shifts": origin.shifts,
        "columns": origin.columns,
        "every_predictor": origin.every_predictor,
    } | {
        name: part
        for name in ("computed", "unmixed", "only_if", "by", "design", *_FLAGS, *NAME_LISTS)
        if (part := getattr(origin, name))
    }


def unpack_origin(saved: dict[str, Any]) -> Origin:
    names: dict[str, Any] = {name: tuple(saved.get(name, ())) for name in NAME_LISTS}
    return Origin(
        holes_known=saved["holes_known"],
        maxit=saved["maxit"],
        methods=saved["methods"],
        shifts=saved["shifts"],
        columns=saved["columns"],
        every_predictor=saved["every_predictor"],
        computed=saved.get("computed", {}),
        unmixed=saved.get("unmixed", ()),
        only_if=saved.get("only_if", {}),
        by=tuple(saved.get("by", ())),
        design=saved.get("design", {}),
        two_level=saved.get("two_level", False),
        has_products=saved.get("has_products", False),
        **names,
    )


def pack_array(array: Any, what: str) -> dict[str, Any]:
    """A user's column, exactly and with its dtype. `what` names it in an error."""
    if (categories := arrow_categories(array)) is not None:
        array = categories
    if isinstance(array.dtype, pd.CategoricalDtype):
        levels = pack_array(array.categories.array, what)
        return {"codes": np.asarray(array.codes), "levels": levels, "ordered": array.ordered}
    dtype = pd.Series(array, dtype=array.dtype).dtype
    if isinstance(dtype, np.dtype) and not dtype.hasobject:
        return {"values": np.asarray(array), "dtype": str(dtype)}
    with _saving(what):
        if isinstance(dtype, np.dtype):
            saved = {"values": list(array), "dtype": "object"}
        else:
            # These values go one by one into the manifest, so each is written only once.
            positions, distinct = pd.factorize(array, use_na_sentinel=False)
            saved = {"values": list(distinct), "dtype": _pack_dtype(dtype), "positions": positions}
        _pack(saved["values"], {})
    return saved


def _pack_dtype(dtype: Any) -> str | bytes:
    if isinstance(dtype, pd.ArrowDtype):  # whose names pandas cannot all read again
        schema = require("pyarrow", "files").schema([("values", dtype.pyarrow_dtype)])
        return bytes(schema.serialize().to_pybytes())
    if isinstance(dtype, pd.DatetimeTZDtype):
        return f"datetime64[{dtype.unit}, {_zone_name(dtype.tz)}]"
    with suppress(TypeError):
        pd.api.types.pandas_dtype(str(dtype))
        return str(dtype)
    raise ValueError(f"a saved file cannot hold the dtype {dtype}")


def unpack_array(saved: dict[str, Any]) -> Any:
    if "codes" in saved:
        levels = pd.Index(unpack_array(saved["levels"]))
        return pd.Categorical.from_codes(saved["codes"], levels, saved["ordered"])
    dtype = saved["dtype"]
    if isinstance(dtype, bytes):
        arrow = require("pyarrow", "files")
        dtype = pd.ArrowDtype(arrow.ipc.read_schema(arrow.py_buffer(dtype)).field(0).type)
    series = pd.Series(saved["values"], dtype=dtype)
    if "positions" in saved:
        series = series.take(saved["positions"])
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
