"""From a list of completed tables to compact columns."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.checks import listing
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Floats, Variable
from ctreemi._data.description import descriptions_of
from ctreemi._data.encoding import described, encode, encode_as
from ctreemi._data.tables import (
    Array,
    Table,
    as_frame,
    column_array,
    column_names,
    positions_by_name,
)

MOST_IMPUTATIONS = 10_000


def aligned_frames(tables: Iterable[Table]) -> list[pd.DataFrame]:
    """Check that the tables have one shape, and put their columns in one order."""
    frames = [as_frame(table, f"Imputation {k}") for k, table in enumerate(tables)]
    if not 0 < len(frames) <= MOST_IMPUTATIONS:
        raise ValueError(f"Give from 1 to {MOST_IMPUTATIONS:,} imputations, not {len(frames):,}.")
    return [aligned(frame, frames[0], f"Imputation {k}") for k, frame in enumerate(frames)]


def aligned(frame: pd.DataFrame, first: pd.DataFrame, name: str) -> pd.DataFrame:
    if len(frame) != len(first):
        raise ValueError(f"{name} has {len(frame):,} rows, but imputation 0 has {len(first):,}.")
    if frame.columns.equals(first.columns):
        return frame
    own, wanted = positions_by_name(column_names(frame)), positions_by_name(column_names(first))
    if lacking := [column for column in wanted if column not in own]:
        raise ValueError(f"{name} lacks the column {listing(lacking)}, which imputation 0 has.")
    if extra := [column for column in own if column not in wanted]:
        raise ValueError(f"{name} has the column {listing(extra)}, which imputation 0 lacks.")
    return frame.iloc[:, [own[column] for column in wanted]]


def compact_column(
    frames: list[pd.DataFrame], position: int, name: Hashable, original: pd.DataFrame | None = None
) -> tuple[Column, Array]:
    """Return the column, and imputation 0 of it in a dtype that can hold all the others."""
    arrays = [column_array(frame, position) for frame in frames]
    variable, copies, template = _encode_together(name, arrays)
    description = descriptions_of(frames[0]).get(str(name))
    if original is None:
        column = Column(variable, *kernels.compact(copies, len(template)))
        return described(column, description), template
    source = column_array(original, position)
    holes = np.asarray(pd.isna(source))
    column = Column(variable, *kernels.compact(copies, len(template), holes))
    _check_observed(encode_as(variable, source), ~holes, column)
    return described(column, description or descriptions_of(original).get(str(name))), template


def _encode_together(name: Hashable, arrays: list[Array]) -> tuple[Variable, Any, Array]:
    first = arrays[0]
    if all(isinstance(array, np.ndarray) and array.dtype.kind in "fiu" for array in arrays):
        return Variable(name), arrays, first
    if all(isinstance(array, pd.Categorical) for array in arrays):
        dtype = _widest_categories(name, arrays)
        codes = np.concatenate([_codes_in(dtype, array) for array in arrays])
        stack: Array = pd.Categorical.from_codes(codes, dtype=dtype, validate=False)
    else:
        series = [pd.Series(array, dtype=array.dtype, copy=False) for array in arrays]
        stack = column_array(pd.concat(series, ignore_index=True).to_frame(), 0)
    column = encode(name, stack)
    return column.variable, column.values.reshape(len(arrays), -1), stack[: len(first)].copy()


def _same_levels(array: pd.Categorical, dtype: pd.CategoricalDtype) -> bool:
    return array.dtype is dtype or (
        array.ordered == dtype.ordered and array.dtype.categories.equals(dtype.categories)
    )


def _widest_categories(name: Hashable, arrays: list[pd.Categorical]) -> pd.CategoricalDtype:
    dtype = max((array.dtype for array in arrays), key=lambda dtype: len(dtype.categories))
    for k, array in enumerate(arrays):
        if _same_levels(array, dtype):
            continue
        places = dtype.categories.get_indexer(array.categories)
        if not dtype.ordered and not array.ordered:
            dtype = pd.CategoricalDtype(dtype.categories.append(array.categories[places < 0]))
        elif array.ordered != dtype.ordered or np.any(np.diff(places, prepend=-1) <= 0):
            raise ValueError(f"Column {name!r} has another order of levels in imputation {k}.")
    return dtype


def _codes_in(dtype: pd.CategoricalDtype, array: pd.Categorical) -> Array:
    return (array if _same_levels(array, dtype) else array.set_categories(dtype.categories)).codes


def _check_observed(original: Floats, observed: Array, column: Column) -> None:
    # A file may have rounded the one and not the other.
    changed = observed & ~np.isclose(original, column.values, rtol=1e-6, atol=0)
    if changed.any():
        raise ValueError(
            f"Column {column.variable.name!r} is observed in row {np.argmax(changed)} (from 0) of "
            "the original, but an imputation holds another value there. Are the rows in one order?"
        )
