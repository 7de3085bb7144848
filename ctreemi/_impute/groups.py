"""The groups of `impute(by=)`, each of which has its own models."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctreemi._base.limits import at_most
from ctreemi._data.columns import Column, Indices
from ctreemi._data.encoding import decode, label

_MOST_GROUPS = 10_000


class GroupError(ValueError):
    """The groups cannot have their own models, though the whole table may."""


class Group(NamedTuple):
    key: tuple[float, ...]  # its values in the columns of `by`
    name: str  # such as "arm = control"; empty for a whole table
    rows: Indices | None  # None for a whole table

    def part_of(self, columns: Sequence[Column]) -> list[Column]:
        rows = self.rows
        return list(columns) if rows is None else [column.on_rows(rows) for column in columns]


def split_rows(by: Sequence[Column]) -> list[Group]:
    if not by:
        return [Group((), "", None)]
    numbers = np.zeros(len(by[0].values), np.intp)
    for column in by:
        if holes := np.count_nonzero(np.isnan(column.values)):
            raise ValueError(
                f"by needs every row's group, but column {column.variable.name!r} is missing or "
                f"new in {holes:,} of them. Drop those rows, or give them a level of their own."
            )
        values, codes = np.unique(column.values, return_inverse=True)
        numbers = np.unique(numbers * len(values) + codes, return_inverse=True)[1]
    at_most("The groups of by", numbers.max(initial=0) + 1, _MOST_GROUPS, "Give them as cluster.")
    groups = []
    for rows in np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum())[:-1]:
        key = tuple(float(column.values[rows[0]]) for column in by)
        name = ", ".join(_named(column, value) for column, value in zip(by, key, strict=True))
        groups.append(Group(key, name, rows))
    return groups


def _named(column: Column, value: float) -> str:
    variable = column.variable
    if variable.is_categorical:
        return f"{variable.name} = {label(variable.levels[int(value)])}"
    return f"{variable.name} = {label(decode(variable, np.array([value]))[0])}"


def joined(
    columns: Sequence[Column], groups: Sequence[Group], parts: Sequence[Sequence[Column]]
) -> list[Column]:
    """The whole table's columns, with the fills of each group's part."""
    if len(groups) == 1:
        return list(parts[0])
    result = list(columns)
    for i, column in enumerate(columns):
        found = [
            (group.rows[own.rows], own.fills)
            for group, own in zip(groups, (part[i] for part in parts), strict=True)
            if group.rows is not None and own.rows is not None and own.fills is not None
        ]
        if found:
            rows, fills = (np.concatenate(arrays) for arrays in zip(*found, strict=True))
            order = np.argsort(rows)
            result[i] = column._replace(rows=rows[order], fills=fills[order])
    return result
