"""Placing new rows in a tree's leaves."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ctreemi._base.checks import listing
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Flags, Floats, Indices, Variable
from ctreemi._data.description import NO_DESCRIPTION, Description, descriptions_of
from ctreemi._data.design import ImputedColumns
from ctreemi._data.functions import matched, new_values
from ctreemi._data.imputations import Imputations
from ctreemi._data.skips import coded_predictors, in_rows, read_sources
from ctreemi._data.tables import (
    Array,
    EncodedTable,
    Table,
    as_frame,
    column_array,
    column_names,
    find_column,
    positions_by_name,
)
from ctreemi._impute.new_rows import impute_new
from ctreemi._tree.structure import Structure

# Each row's leaf, as a node counted from 0; or a PLACED record for each leaf that a row reaches.
Reached: TypeAlias = NDArray[Any]


class NewRows(NamedTuple):
    values: dict[int, Floats]  # of each predictor that the tree splits on
    labels: pd.Index | range  # a range for an array


def is_matrix(data: Table) -> bool:
    return isinstance(data, np.ndarray) and data.dtype.names is None


def read_rows(structure: Structure, data: Table) -> NewRows:
    return _read(structure, data, structure.split_predictors)


def read_if_present(structure: Structure, data: Table, wanted: list[int]) -> dict[int, Floats]:
    if not is_matrix(data):
        data = as_frame(data)
        positions = positions_by_name(column_names(data))
        wanted = [v for v in wanted if str(structure.predictors[v].column_name) in positions]
    return _read(structure, data, wanted).values


def read_terms(structure: Structure, data: Table) -> list[Floats]:
    """The values of the model's columns."""
    variables = [column.variable for column in structure.model.columns] if structure.model else []
    column_of, _ = _reader(structure, data, variables)
    columns = [column for column in map(column_of, variables) if column is not None]
    for variable, values, *_ in columns:
        if np.isinf(values).any():
            raise ValueError(
                f"Column {variable.name!r} holds inf. Correct it, or mark it as missing."
            )
    return [column.values for column in columns]


def _read(structure: Structure, data: Table, wanted: Iterable[int]) -> NewRows:
    used = {v: structure.predictors[v] for v in wanted}
    column_of, index = _reader(structure, data, list(used.values()))
    columns = _predictors(structure, used, column_of, len(index))
    return NewRows({v: column.values for v, column in columns.items()}, index)


def _array_columns(
    structure: Structure, shape: tuple[int, ...], needed: list[Variable]
) -> list[Any]:
    """The predictors, and then a model's further columns if they are needed or there."""
    sources = list(dict.fromkeys(variable.column_name for variable in structure.predictors))
    names = (c.variable.column_name for c in (structure.model.columns if structure.model else ()))
    further = [name for name in dict.fromkeys(names) if name not in sources]
    if shape[1:] == (len(sources) + len(further),):
        return sources + further
    needs_further = any(variable.column_name in further for variable in needed)
    if needs_further or shape[1:] != (len(sources),):
        then = f" and then {listing(further)}" if needs_further else ""
        raise ValueError(
            f"An array must have the tree's {len(sources)} predictors{then} as its columns, "
            f"not the shape {shape}."
        )
    return sources


def _reader(
    structure: Structure, data: Table, needed: list[Variable]
) -> tuple[Callable[[Variable], Column | None], pd.Index | range]:
    """What gives a variable's column if `data` has it, and the rows' labels."""
    if isinstance(data, EncodedTable) and not structure.skips.sources:
        return lambda x: matched(x, data.column(x.column_name, "The tree")), range(len(data))
    if is_matrix(data):
        positions = positions_by_name(_array_columns(structure, data.shape, needed))
        array_at: Callable[[int], Array] = data.T.__getitem__
        index: pd.Index | range = range(len(data))
        said: Mapping[str, Description] = {}
    else:
        frame = as_frame(data)
        positions = positions_by_name(column_names(frame))
        array_at = partial(column_array, frame)
        index, said = frame.index, descriptions_of(frame)
    for variable in needed:
        find_column(variable.column_name, positions, "The tree")

    def column_of(variable: Variable) -> Column | None:
        if (name := str(variable.column_name)) not in positions:
            return None
        array = array_at(positions[name])
        return Column(variable, new_values(variable, array, said.get(name, NO_DESCRIPTION)))

    return column_of, index


def imputed_rows(
    structure: Structure, imputer: Imputations, frame: pd.DataFrame, rows: Indices
) -> ImputedColumns:
    """Some new rows, imputed without their outcome."""
    outcome_names = {str(outcome.variable.column_name) for outcome in structure.outcomes}
    unknown = [name for name in getattr(imputer, "names", ()) if str(name) in outcome_names]
    if not (isinstance(imputer, Imputations) and imputer.origin.design and len(rows)):
        return ImputedColumns(impute_new(imputer, frame.iloc[rows], outcome=unknown), None)
    # A row's imputations depend on the others in its cluster, though those have no holes.
    whole, kept = impute_new(imputer, frame, outcome=unknown), np.isin(np.arange(len(frame)), rows)
    columns = [in_rows(column, kept) for column in whole.columns]
    return ImputedColumns(Imputations(whole.data[kept], columns, whole.m, whole.origin), None)


def imputed_predictors(
    structure: Structure, columns: ImputedColumns, wanted: Iterable[int]
) -> dict[int, Column]:
    """Imputations of other rows, in the terms of a tree's own predictors."""
    used = {v: structure.predictors[v] for v in wanted}
    needed = {str(x.column_name): columns.named(x.column_name, "The tree") for x in used.values()}

    def column_of(variable: Variable) -> Column | None:
        column = needed.get(str(variable.column_name)) or columns.if_present(variable.column_name)
        return column and matched(variable, column)

    return _predictors(structure, used, column_of, columns.n)


def _predictors(
    structure: Structure,
    used: dict[int, Variable],
    column_of: Callable[[Variable], Column | None],
    n: int,
) -> dict[int, Column]:
    skips = structure.skips
    coded = {v: variable for v, variable in used.items() if v in skips.codings}
    found = {v: column for v in used if v not in coded and (column := column_of(used[v]))}
    if not coded:
        return found
    sources = read_sources(skips.read_for(coded.values()), column_of, n)
    return dict(sorted((found | coded_predictors(skips, coded, sources)).items()))


def place(structure: Structure, values: dict[int, Floats], n: int) -> NDArray[np.int64]:
    """Each row's leaf, as a node counted from 0: the one with most of it, if it is distributed."""
    found = kernels.find_leaves(structure, values, n)
    if found.dtype != kernels.PLACED:
        return found
    if len(found) > n:
        found = found[np.lexsort((-found["weight"], found["row"]))]
        found = found[np.diff(found["row"], prepend=-1) > 0]
    return np.ascontiguousarray(found["node"])


def meets_a_hole(structure: Structure, values: dict[int, Floats], n: int) -> Flags:
    """Whether a row lacks a variable that a split on its way, or one of its surrogates, uses."""
    nodes, reached = structure.nodes, place(structure, values, n)
    if nodes["n_surrogates"].any() or kernels.Policy.DISTRIBUTE in nodes["policy"]:
        return np.asarray(np.isnan([np.zeros(n), *values.values()]).any(axis=0))
    found = np.zeros(n, bool)
    for v, column in values.items():
        splits = np.flatnonzero(nodes["variable"] == v)
        opened, closed = (
            np.bincount(x, None, len(nodes) + 1) for x in (splits, nodes["end"][splits])
        )
        found |= np.isnan(column) & (np.cumsum(opened - closed) > 0)[reached]
    return found


def average_over_leaves(
    structure: Structure, by_leaf: Floats, found: Reached | sparse.csr_array
) -> Floats:
    """For each row, its leaf's row of `by_leaf`; or their weighted mean, if it is in several."""
    if isinstance(found, sparse.csr_array):
        return np.asarray(found @ by_leaf)
    table = np.zeros((len(structure.nodes), by_leaf.shape[1]))
    table[structure.leaves] = by_leaf
    if found.dtype != kernels.PLACED or not len(found):
        return table.take(found if len(found) else np.empty(0, np.intp), axis=0)
    parts = table.take(found["node"], axis=0) * found["weight"][:, None]
    return np.add.reduceat(parts, np.flatnonzero(np.diff(found["row"], prepend=-1)), axis=0)


def leaf_shares(structure: Structure, found: Reached | sparse.csr_array, n: int) -> Floats:
    """Rows x leaves: how much of each row is in each."""
    if isinstance(found, sparse.csr_array):
        return np.asarray(found.toarray())
    leaves = structure.leaves
    shares = np.zeros((n, len(leaves)))
    if found.dtype == kernels.PLACED:
        shares[found["row"], np.searchsorted(leaves, found["node"])] = found["weight"]
    else:
        shares[np.arange(n), np.searchsorted(leaves, found)] = 1
    return shares


def place_imputed(
    structure: Structure, columns: Mapping[int, Column], n: int, m: int
) -> Iterator[NDArray[np.int64]]:
    """Each row's leaf in each imputation. `columns` has the predictors that the tree splits on."""
    for j in range(m):
        yield place(structure, {v: columns[v].completed(j) for v in structure.split_predictors}, n)
