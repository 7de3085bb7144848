"""A column as the kernels take it: what it is, and its values in compact form."""

from collections.abc import Callable, Hashable, Sequence
from datetime import tzinfo
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ctreemi._core import kernels
from ctreemi._data.description import NO_DESCRIPTION, Description

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Flags: TypeAlias = NDArray[np.bool_]
Kind: TypeAlias = Literal["numeric", "nominal", "ordered", "date", "duration"]


class Variable(NamedTuple):
    """What a column's numbers mean.

    A category is held as its level's position from 0, and a date or a duration in seconds.
    """

    name: Hashable
    kind: Kind = "numeric"
    levels: Sequence[Any] = ()
    timezone: tzinfo | None = None
    function: str | None = None  # that the formula applied to the column `source`
    source: Hashable = None
    description: Description = NO_DESCRIPTION  # of the column, before any function

    @property
    def is_categorical(self) -> bool:
        return self.kind in ("nominal", "ordered")

    @property
    def n_levels(self) -> int:
        return len(self.levels) if self.is_categorical else 0

    @property
    def n_nominal_levels(self) -> int:
        return len(self.levels) if self.kind == "nominal" else 0

    @property
    def column_name(self) -> Hashable:
        return self.name if self.function is None else self.source


class Column(NamedTuple):
    """One column of M imputations. An observed cell is held once, and an imputed cell M times."""

    variable: Variable
    values: Floats  # NaN where the cell is imputed, or missing
    rows: Indices | None = None  # of the imputed cells, in order
    fills: Floats | None = None  # len(rows) x M; NaN where a hole remains

    @property
    def n_imputed(self) -> int:
        return 0 if self.rows is None else len(self.rows)

    def completed(self, imputation: int) -> Floats:
        if self.fills is None:
            return self.values
        values = self.values.copy()
        values[self.rows] = self.fills[:, imputation]
        return values

    def copies(self, m: int) -> Floats:
        """All m versions, as m x n."""
        values = np.tile(self.values, (m, 1))
        if self.fills is not None:
            values[:, self.rows] = self.fills.T
        return values

    def every_value(self) -> Floats:
        """The values of all imputations, with each observed cell once and no NaN."""
        values = self.values if self.fills is None else np.append(self.values, self.fills)
        return values[~np.isnan(values)]

    def has_holes_left(self) -> bool:
        if kernels.count_nan(self.values) > self.n_imputed:
            return True
        return self.fills is not None and kernels.count_nan(self.fills) > 0

    def own_copy(self) -> "Column":
        """Its values may be a view of the user's table, which a fit must not keep."""
        return Column(self.variable, self.values.copy(), self.rows, self.fills)

    def mapped(self, function: Callable[[Floats], Floats]) -> Self:
        fills = None if self.fills is None else function(self.fills)
        return self._replace(values=function(self.values), fills=fills)

    def on_rows(self, rows: Indices) -> Self:
        """`rows` are in order."""
        if self.rows is None or self.fills is None:
            return self._replace(values=self.values[rows])
        _, places, kept = np.intersect1d(rows, self.rows, assume_unique=True, return_indices=True)
        return self._replace(values=self.values[rows], rows=places, fills=self.fills[kept])

    def only_if(self, condition: str | None) -> Self:
        """With this condition in its description."""
        if self.variable.description.only_if == condition:
            return self
        description = self.variable.description._replace(only_if=condition, fillers=())
        return self._replace(variable=self.variable._replace(description=description))

    def first_imputations(self, m: int) -> Self:
        return self if self.fills is None else self._replace(fills=self.fills[:, :m].copy())
