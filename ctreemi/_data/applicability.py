"""Where a column applies: its description's `only_if`, worked out on a table's values."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from ctreemi._base.checks import listing, suggestion
from ctreemi._data.columns import Column, Flags, Floats, Variable
from ctreemi._data.conditions import Comparison, Condition, read_condition
from ctreemi._data.encoding import encode, label


class Range(NamedTuple):
    """One comparison, on a column's floats."""

    column: str
    spans: tuple[tuple[float, float], ...]  # closed; a value must lie in one of them

    @property
    def is_equality(self) -> bool:
        """Only such a comparison can hold for the code or filler of a cell that does not apply."""
        return all(low == high for low, high in self.spans)

    def holds(self, values: Floats) -> Floats:
        """1 or 0, and NaN for a hole."""
        inside = np.zeros(values.shape, bool)
        for low, high in self.spans:
            inside |= (low <= values) & (values <= high)
        return np.where(np.isnan(values), np.nan, inside)


class Gate(NamedTuple):
    """A condition on the floats of particular variables."""

    text: str
    clauses: tuple[tuple[Range, ...], ...]  # it is open if all the ranges of any one clause hold

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(one.column for clause in self.clauses for one in clause))

    def is_open(self, holds: Callable[[Range], Floats]) -> Floats:
        """1 or 0, and NaN where holes leave it undecided."""
        # With a half for unknown, "and" is the least and "or" the greatest.
        clauses = [
            np.min([np.nan_to_num(holds(one), nan=0.5) for one in clause], axis=0)
            for clause in self.clauses
        ]
        best = np.max(clauses, axis=0)
        return np.where(best == 0.5, np.nan, best)


def condition_of(name: Hashable, text: str) -> Condition:
    return read_condition(text, f"only_if[{name!r}]")


def gate_on(condition: Condition, variables: Mapping[str, Variable]) -> Gate:
    """`variables` are by their names as text."""
    return Gate(
        condition.text,
        tuple(
            tuple(_range(one, condition, variables) for one in clause)
            for clause in condition.clauses
        ),
    )


def _range(one: Comparison, condition: Condition, variables: Mapping[str, Variable]) -> Range:
    if one.column not in variables:
        advice = suggestion(one.column, variables)
        raise condition.error(f"the table has no column {one.column!r}", one.start, advice)
    variable = variables[one.column]
    if variable.kind == "nominal" and one.operator not in ("==", "!="):
        raise condition.error(f"the levels of {one.column!r} have no order", one.start)
    points = sorted({_point(value, variable, one, condition) for value in one.values})
    below = [math.nextafter(point, -math.inf) for point in points]
    above = [math.nextafter(point, math.inf) for point in points]
    spans = {
        "==": list(zip(points, points, strict=True)),
        "!=": list(zip([-math.inf, *above], [*below, math.inf], strict=True)),
        "<": [(-math.inf, below[0])],
        "<=": [(-math.inf, points[0])],
        ">": [(above[0], math.inf)],
        ">=": [(points[0], math.inf)],
    }
    return Range(one.column, tuple(spans[one.operator]))


def _point(
    value: bool | float | str, variable: Variable, one: Comparison, condition: Condition
) -> float:
    """A value as the column's floats hold it. A code and its label stand for each other."""
    description = variable.description
    if variable.is_categorical:
        labels = [label(level) for level in variable.levels]
        by_code = {label(code): name for name, code in description.codes}
        by_label = {name: label(code) for code, name in description.value_labels}
        given = label(value)
        for spelling in (given, by_code.get(given), by_label.get(given)):
            if spelling in labels:
                return labels.index(spelling)
        if not isinstance(value, str) and value in variable.levels:  # as 1 is True
            return list(variable.levels).index(value)
        advice = f" Its levels are {listing(labels)}."
        raise condition.error(f"{one.column!r} has no level {given!r}", one.start, advice)
    if variable.kind == "numeric":
        code = {name: code for code, name in description.value_labels}.get(str(value), value)
        if not isinstance(code, str):
            return float(code)
    elif isinstance(value, str):
        try:
            moment = pd.Timedelta(value) if variable.kind == "duration" else pd.Timestamp(value)
            if isinstance(moment, pd.Timestamp) and moment.tz is None:
                moment = moment.tz_localize(variable.timezone)
            return float(encode(None, pd.array([moment])).values[0])
        except ValueError:
            pass
    raise condition.error(f"{one.column!r} is {variable.kind}, and cannot be {value!r}", one.start)


def filler_range(name: str, variable: Variable) -> Range | None:
    fillers = variable.description.fillers
    if variable.is_categorical:
        points = [float(k) for k, level in enumerate(variable.levels) if label(level) in fillers]
    else:
        points = [float(value) for value in fillers if not isinstance(value, str)]
    return Range(name, tuple((point, point) for point in points)) if points else None


def does_not_apply(
    name: str, variables: Mapping[str, Variable], values: Callable[[str], Floats]
) -> Flags:
    """The cells of a column that are known not to apply.

    They are the holes whose condition is false, and the fillers whose condition is not true; or, if
    that names the column itself, its codes. A comparison is false where its own column does not
    apply, unless it asks for the very code that is there. `values` gives any column's floats, in
    one shape for all, with NaN for a column that is not there.
    """
    return _skipped_cells(name, variables, values, {})


def _skipped_cells(
    name: str,
    variables: Mapping[str, Variable],
    values: Callable[[str], Floats],
    found: dict[str, Flags],
) -> Flags:
    """Conditions may reach a column by very many ways, so `found` keeps what is known."""
    variable = variables[name]
    if variable.description.only_if is None:
        return np.zeros(values(name).shape, bool)
    gate = gate_on(condition_of(name, variable.description.only_if), variables)
    if name in gate.columns:
        return np.asarray(gate.is_open(lambda one: one.holds(values(name))) == 0)

    def holds(one: Range) -> Floats:
        if one.column not in found:
            found[one.column] = _skipped_cells(one.column, variables, values, found)
        cells, skipped = values(one.column), found[one.column]
        return np.where(skipped & (np.isnan(cells) | (not one.is_equality)), 0, one.holds(cells))

    opening, cells = gate.is_open(holds), values(name)
    skipped = (opening == 0) & np.isnan(cells)
    if filler := filler_range(name, variable):
        skipped |= (opening != 1) & (filler.holds(cells) == 1)
    return np.asarray(skipped)


def has_holes_that_apply(column: Column, columns: Sequence[Column], m: int) -> bool:
    """Whether any imputation leaves a cell empty, where the column is not known not to apply."""
    if not column.has_holes_left():
        return False
    if column.variable.description.only_if is None:
        return True
    name, by_name = str(column.variable.name), {str(one.variable.name): one for one in columns}
    variables = {key: one.variable for key, one in by_name.items()}
    try:
        empty = np.isnan(column.values)
        empty &= ~does_not_apply(name, variables, lambda key: by_name[key].values)
    except (ValueError, RecursionError):  # the table has changed since its description was written
        return True
    if column.fills is not None:
        empty[column.rows] = np.isnan(column.fills).any(axis=1)
    rows = np.flatnonzero(empty)
    copies = cache(lambda key: by_name[key].on_rows(rows).copies(m))
    return bool(np.any(np.isnan(copies(name)) & ~does_not_apply(name, variables, copies)))
