"""Placing new rows in a tree's leaves."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctreemi._base.checks import holds_inf, listing
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Flags, Floats, Indices, Variable
from ctreemi._data.description import NO_DESCRIPTION, Description, descriptions_of
from ctreemi._data.design import ImputedColumns
from ctreemi._data.functions import matched, new_values
from ctreemi._data.imputations import Imputations
from ctreemi._data.skips import (
    Skips,
    coded_predictors,
    find_skipped,
    gate_names,
    in_rows,
    read_sources,
)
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
from ctreemi._tree.responses.mixtures import Mixture
from ctreemi._tree.structure import Structure

# Each row's leaf, as a node counted from 0, unless some row is in several.
Reached: TypeAlias = NDArray[np.int64] | Mixture
ColumnOf: TypeAlias = Callable[[Variable], Column | None]  # None if the rows lack it


class NewRows(NamedTuple):
    values: dict[int, Floats]  # of each predictor that the tree splits on
    labels: pd.Index | range  # a range for an array


def is_matrix(data: Table) -> bool:
    return isinstance(data, np.ndarray) and data.dtype.names is None


def read_rows(structure: Structure, data: Table) -> NewRows:
    used = {v: structure.predictors[v] for v in structure.split_predictors}
    column_of, index = _reader(structure, data, list(used.values()))
    sources = read_conditions(structure.skips, used, column_of, len(index), "The tree")
    return NewRows(_values(_predictors(structure, used, column_of, sources)), index)


def read_if_present(structure: Structure, data: Table, wanted: list[int]) -> dict[int, Floats]:
    if not is_matrix(data):
        data = as_frame(data)
        positions = positions_by_name(column_names(data))
        wanted = [v for v in wanted if str(structure.predictors[v].column_name) in positions]
    used = {v: structure.predictors[v] for v in wanted}
    column_of, index = _reader(structure, data, list(used.values()))
    sources = read_sources(_needed_sources(structure.skips, used), column_of, len(index))
    return _values(_predictors(structure, used, column_of, sources))


def read_conditions(
    skips: Skips, used: Mapping[int, Variable], column_of: ColumnOf, n: int, reader: str
) -> dict[str, Column]:
    """The columns that tell where these predictors apply, their own among them.

    Without a condition's column, a skipped cell would pass for a hole. So that column may be absent
    only if every row has an answer.
    """
    needed = _needed_sources(skips, used)
    given = {name: column_of(variable) for name, variable in needed.items()}
    sources = read_sources(needed, lambda variable: given[str(variable.name)], n)
    for name, variable in needed.items():
        absent = [gate for gate in gate_names(variable) if given[gate] is None]
        if not absent or given[name] is None:
            continue
        if np.isnan(find_skipped(name, sources).column.values).any():
            raise ValueError(
                f"{reader} needs {listing(absent)} for the rows without an answer to {name!r}, "
                f"which applies only if {variable.description.only_if}. Add what the table lacks, "
                "and leave it empty where it is unknown."
            )
    return sources


def _needed_sources(skips: Skips, used: Mapping[int, Variable]) -> dict[str, Variable]:
    return skips.read_for(variable for v, variable in used.items() if v in skips.codings)


def _values(columns: Mapping[int, Column]) -> dict[int, Floats]:
    return {v: column.values for v, column in columns.items()}


def read_terms(structure: Structure, data: Table) -> list[Floats]:
    """The values of the model's columns."""
    variables = [column.variable for column in structure.model.columns] if structure.model else []
    column_of, _ = _reader(structure, data, variables)
    columns = [column for column in map(column_of, variables) if column is not None]
    for variable, values, *_ in columns:
        if np.isinf(values).any():
            raise holds_inf(variable.name)
    return [column.values for column in columns]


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
) -> tuple[ColumnOf, pd.Index | range]:
    """With the rows' labels."""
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
    return column_reader(positions, array_at, said), index


def column_reader(
    positions: Mapping[str, int], array_at: Callable[[int], Array], said: Mapping[str, Description]
) -> ColumnOf:
    def column_of(variable: Variable) -> Column | None:
        if (name := str(variable.column_name)) not in positions:
            return None
        array = array_at(positions[name])
        return Column(variable, new_values(variable, array, said.get(name, NO_DESCRIPTION)))

    return column_of


def imputed_rows(
    structure: Structure, imputer: Imputations, data: Table, rows: Indices
) -> ImputedColumns:
    """Some new rows, imputed without their outcome."""
    frame = as_frame(data)
    if is_matrix(data):
        frame = frame.set_axis(_array_columns(structure, data.shape, []), axis=1)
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

    sources = read_conditions(structure.skips, used, column_of, columns.n, "The tree")
    return _predictors(structure, used, column_of, sources)


def _predictors(
    structure: Structure,
    used: dict[int, Variable],
    column_of: ColumnOf,
    sources: Mapping[str, Column],
) -> dict[int, Column]:
    skips = structure.skips
    coded = {v: variable for v, variable in used.items() if v in skips.codings}
    found = {v: column for v in used if v not in coded and (column := column_of(used[v]))}
    if not coded:
        return found
    return dict(sorted((found | coded_predictors(skips, coded, sources)).items()))


def reach(structure: Structure, values: dict[int, Floats], n: int) -> Reached:
    """Where the tree's own surrogates and policies send the rows."""
    found = kernels.find_leaves(structure, values, n)
    if found.dtype != kernels.PLACED:
        return found
    if len(found) == n:
        return np.ascontiguousarray(found["node"])
    return Mixture(found["row"], _leaf_numbers(structure, found["node"]), found["weight"], n)


def place(structure: Structure, values: dict[int, Floats], n: int) -> NDArray[np.int64]:
    """Each row's leaf, as a node counted from 0: the one with most of it, if it is distributed."""
    found = reach(structure, values, n)
    if not isinstance(found, Mixture):
        return found
    order = np.lexsort((-found.shares, found.rows))
    largest = order[np.diff(found.rows[order], prepend=-1) > 0]
    return structure.leaves[found.leaves[largest]].astype(np.int64)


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


def as_mixture(structure: Structure, found: Reached) -> Mixture:
    if isinstance(found, Mixture):
        return found
    n = len(found)
    return Mixture(np.arange(n), _leaf_numbers(structure, found), np.ones(n), n)


def _leaf_numbers(structure: Structure, nodes: NDArray[np.int64]) -> Indices:
    return (np.cumsum(structure.nodes["variable"] < 0, dtype=np.intp) - 1).take(nodes)


def average_over_leaves(structure: Structure, by_leaf: Floats, found: Reached) -> Floats:
    """For each row, its leaf's row of `by_leaf`; or their weighted mean, if it is in several."""
    if isinstance(found, Mixture):
        return found.average(by_leaf)
    table = np.zeros((len(structure.nodes), *by_leaf.shape[1:]))
    table[structure.leaves] = by_leaf
    return table.take(found, axis=0)


def reach_in_imputations(
    structure: Structure, new: ImputedColumns, rows: Indices, n: int
) -> Iterator[Mixture]:
    """For each imputation of some of n rows, their parts, which count as one in m."""
    columns = imputed_predictors(structure, new, structure.split_predictors)
    for j in range(new.m):
        found = reach(structure, {v: column.completed(j) for v, column in columns.items()}, new.n)
        yield as_mixture(structure, found).spread_over(rows, n, 1 / new.m)


def place_imputed(
    structure: Structure, columns: Mapping[int, Column], n: int, m: int
) -> Iterator[NDArray[np.int64]]:
    """Each row's leaf in each imputation. `columns` has the predictors that the tree splits on."""
    for j in range(m):
        yield place(structure, {v: columns[v].completed(j) for v in structure.split_predictors}, n)
