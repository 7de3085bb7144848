"""Cells that do not apply, as values that a tree can split on.

A nominal predictor gets one more level for them. Any other is held twice, as *twins*: its skipped
cells lie just below its lowest value in one, and just above its highest in the other. A cut on a
twin therefore also says which side they take. The high twins follow the formula's predictors.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ctreemi._data.applicability import condition_of, does_not_apply
from ctreemi._data.columns import Column, Flags, Floats, Indices, Variable
from ctreemi._data.functions import matched

SKIPPED_LEVEL = "does not apply"
_LARGEST_VALUE = 1e100  # the kernels refuse more


class Skipped(NamedTuple):
    """A column with NaN in the cells that do not apply, and which those are."""

    column: Column
    rows: Flags  # where no imputed value is needed to tell
    fills: Flags  # in the shape of the column's fills

    def filled(self, column: Column, value: float) -> Column:
        """The column, or a function of it, with `value` in those cells."""
        fills = None if column.fills is None else np.where(self.fills, value, column.fills)
        return column._replace(values=np.where(self.rows, value, column.values), fills=fills)

    def has_holes_left(self) -> bool:
        return self.filled(self.column, 0).has_holes_left()


class Coding(NamedTuple):
    """How one of a tree's predictors holds its skipped cells."""

    own: int  # the formula's predictor that it stands for
    value: float  # of a skipped cell
    least: float  # of the other cells
    most: float

    def applied(self, skipped: Skipped, column: Column) -> Column:
        """New values are kept within the old range, so that none passes for a skipped cell."""

        def within(x: Floats) -> Floats:
            return np.where(np.abs(x) > _LARGEST_VALUE, x, np.clip(x, self.least, self.most))

        return skipped.filled(column.mapped(within), self.value)

    def parts_only_skipped(self, cut: float) -> bool:
        """Whether a cut leaves the skipped cells on one side, and all the others on the other."""
        return bool(self.value <= cut < self.least or self.most <= cut < self.value)


class Skips(NamedTuple):
    """What a tree keeps of the columns that apply only to some rows."""

    sources: Mapping[str, Variable] = {}  # those columns, and those that their conditions read
    codings: Mapping[int, Coding] = {}  # by the predictor's number
    met: frozenset[int] = frozenset()  # the splits that had skipped cells, by their row of tests

    def own(self, v: int) -> int:
        """The formula's predictor that number v stands for."""
        return self.codings[v].own if v in self.codings else v

    @property
    def twins(self) -> dict[int, int]:
        """Each high twin's low one."""
        return {v: coding.own for v, coding in self.codings.items() if coding.own != v}

    def has_condition(self, variable: Variable) -> bool:
        source = self.sources.get(str(variable.column_name))
        return source is not None and source.description.only_if is not None

    def read_for(self, variables: Iterable[Variable]) -> dict[str, Variable]:
        """The sources that tell where these variables apply, their own among them."""
        pending = [str(one.column_name) for one in variables if self.has_condition(one)]
        found: dict[str, Variable] = {}
        while pending:
            if (name := pending.pop()) not in found:
                found[name] = self.sources[name]
                pending += gate_names(found[name])
        return found


NO_SKIPS = Skips()


def gate_names(variable: Variable) -> list[str]:
    """The columns that a source column's condition reads."""
    text = variable.description.only_if
    return [] if text is None else condition_of(variable.name, text).columns


def with_gates(column: Column, named: Callable[[str], Column | None]) -> dict[str, Column]:
    """By name: a column, and all that tell where it applies. Empty if it applies everywhere.

    A condition counts for nothing once one of its columns has been dropped from the table.
    """
    found: dict[str, Column] = {}
    pending = [column]
    while pending:
        one = pending.pop()
        variable = one.variable
        if str(variable.name) in found:
            continue
        gates = [named(name) for name in gate_names(variable)]
        if gates and None not in gates:
            pending += filter(None, gates)
        elif one is column:
            return {}
        elif gates:
            variable = variable._replace(description=variable.description._replace(only_if=None))
        found[str(variable.name)] = one._replace(variable=variable)
    return found


def find_skipped(name: str, columns: Mapping[str, Column]) -> Skipped:
    """`columns` are the sources, as `with_gates` gives them."""
    own, variables = columns[name], {key: column.variable for key, column in columns.items()}
    sure = does_not_apply(name, variables, lambda key: columns[key].values)
    values = np.where(sure, np.nan, own.values)
    imputed = [c for c in columns.values() if c.n_imputed]
    if not imputed:
        return Skipped(Column(own.variable, values), sure, np.zeros((0, 0), bool))
    m = max(column.fills.shape[1] for column in imputed if column.fills is not None)
    doubtful = np.zeros(len(sure), bool)
    for column in imputed:
        doubtful[column.rows] = True
    rows = np.flatnonzero(doubtful & np.isnan(values) & ~sure)
    in_copies = does_not_apply(name, variables, lambda key: _copies_at(columns[key], rows, m))
    fills = np.where(in_copies, np.nan, _copies_at(own, rows, m))
    kept = (in_copies | ~np.isnan(fills)).any(axis=1)
    return Skipped(Column(own.variable, values, rows[kept], fills[kept]), sure, in_copies[kept])


def _copies_at(column: Column, rows: Indices, m: int) -> Floats:
    copies = np.repeat(column.values[rows, None], m, axis=1)
    if column.rows is not None and column.fills is not None and column.n_imputed:
        _, places, slots = np.intersect1d(rows, column.rows, True, return_indices=True)
        copies[places] = column.fills[slots]
    return copies


def codings_of(column: Column, own: int) -> tuple[Variable, list[Coding]]:
    """The variable as the tree holds it, and its one coding or its twins', the low one first."""
    variable, n_levels = column.variable, len(column.variable.levels)
    if variable.kind == "nominal":
        levels = [*variable.levels, SKIPPED_LEVEL]
        code = levels.index(SKIPPED_LEVEL)  # the column may have that level already
        variable = variable._replace(levels=levels[: max(n_levels, code + 1)])
        return variable, [Coding(own, code, 0, n_levels - 1)]
    distinct = np.arange(float(n_levels)) if n_levels else np.unique(column.every_value())
    least, most = map(float, distinct[[0, -1]] if len(distinct) else (0, 0))
    step = float(np.median(np.diff(distinct))) if len(distinct) > 1 else 1.0
    step = max(step, 2 * math.ulp(least), 2 * math.ulp(most))
    return variable, [Coding(own, value, least, most) for value in (least - step, most + step)]


def without_skipped_level(variable: Variable, coding: Coding) -> Variable:
    """The inverse of `codings_of`, for the variable."""
    if variable.kind != "nominal":
        return variable
    return variable._replace(levels=variable.levels[: int(coding.most) + 1])


def read_sources(
    sources: Mapping[str, Variable], named: Callable[[Variable], Column | None], n: int
) -> dict[str, Column]:
    """`named` gives a source in other rows, in its own terms. One that is absent is unknown."""
    return {
        name: named(variable) or Column(variable, np.full(n, np.nan))
        for name, variable in sources.items()
    }


def coded_predictors(
    skips: Skips, variables: Mapping[int, Variable], sources: Mapping[str, Column]
) -> dict[int, Column]:
    """Other rows of some predictors that have a coding, from `read_sources`."""
    found: dict[int, Column] = {}
    plain: dict[int, tuple[Skipped, Column]] = {}
    for v, variable in variables.items():
        coding = skips.codings[v]
        if coding.own not in plain:
            skipped = find_skipped(str(variable.column_name), sources)
            own = without_skipped_level(variable, coding)
            plain[coding.own] = skipped, matched(own, skipped.column)
        found[v] = coding.applied(*plain[coding.own])._replace(variable=variable)
    return found


def explaining_holes(
    auxiliaries: Iterable[Column], sources: Mapping[str, Column], others: Iterable[Column]
) -> list[Column]:
    """The auxiliaries, and the sources that are not among the `others` of an analysis.

    Only a row that was asked can fail to answer, so a condition's columns always bear on holes.
    """
    taken = {str(column.variable.column_name) for column in others}
    columns = {str(column.variable.name): column for column in auxiliaries}
    columns |= {name: column for name, column in sources.items() if name not in taken}
    for name in columns:
        if name in sources and gate_names(sources[name].variable):
            skipped = find_skipped(name, sources)
            variable, (low, *_) = codings_of(skipped.column, 0)
            columns[name] = skipped.filled(skipped.column, low.value)._replace(variable=variable)
    return list(columns.values())


def where_outcomes_apply(skipped: Sequence[Skipped], n: int, m: int) -> tuple[Flags, int]:
    """The rows to which all may apply, and the number of copies to which one does not."""
    kept, copies = np.ones(n, bool), np.zeros((n, m), bool)
    for one in skipped:
        kept &= ~one.rows
        if one.column.n_imputed:
            copies[one.column.rows] |= one.fills
    copies[~kept] = True
    return kept, int(copies.sum())


def in_rows(column: Column, kept: Flags) -> Column:
    if column.rows is None or column.fills is None:
        return Column(column.variable, column.values[kept])
    stays, places = kept[column.rows], np.cumsum(kept, dtype=np.intp) - 1
    return Column(
        column.variable, column.values[kept], places[column.rows[stays]], column.fills[stays]
    )
