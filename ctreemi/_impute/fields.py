"""The columns that take part in the chain, on the scale on which it works."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ctreemi._core import kernels
from ctreemi._data.columns import Column, Flags, Floats, Indices, Variable
from ctreemi._data.encoding import look_up

MOST_LEVELS = 1000
MOST_ORDERED_INDICATORS = 20  # an ordered column with more levels enters by its scores
_NO_CODES: Indices = np.empty(0, np.intp)


class Event(NamedTuple):
    column: Hashable
    event: str
    detail: str


class Field(NamedTuple):
    """A column with two values or more. Unused levels are left out of its coding."""

    position: int  # in the table
    variable: Variable
    values: Floats
    holes: Indices
    codes: Indices = _NO_CODES  # of the levels that are observed
    indicators: bool = False  # whether it enters as an indicator for each level but the first
    knots: tuple[Floats, Floats] | None = None  # a survival time's values, and their hazards
    skipped: Flags | None = None  # where it is known not to apply: no value, and no hole

    @property
    def target_kind(self) -> kernels.Target:
        if len(self.codes) == 0:
            return kernels.Target.NUMBERS
        if len(self.codes) == 2:
            return kernels.Target.TWO_LEVELS
        if self.variable.kind == "ordered":
            return kernels.Target.ORDERED_LEVELS
        return kernels.Target.NOMINAL_LEVELS

    @property
    def n_terms(self) -> int:
        return len(self.codes) - 1 if self.indicators else 1

    @property
    def n_observed(self) -> int:
        skipped = 0 if self.skipped is None else int(np.count_nonzero(self.skipped))
        return len(self.values) - len(self.holes) - skipped

    def to_chain(self, values: Floats) -> Floats:
        """A level that was never observed becomes a hole."""
        if self.knots is not None:
            return np.asarray(np.interp(values, *self.knots))
        if len(self.codes) in (0, len(self.variable.levels)):
            return values
        table = np.full(len(self.variable.levels), np.nan)
        table[self.codes] = np.arange(len(self.codes))
        return look_up(table, values)

    def from_chain(self, values: Floats) -> Floats:
        if self.knots is not None:
            times, hazards = self.knots
            return np.asarray(np.interp(values, hazards, times))
        if len(self.codes) in (0, len(self.variable.levels)):
            return values
        return look_up(self.codes.astype(np.float64), values)


def make_field(
    position: int, column: Column, holes: Indices, sizes: Sequence[int], skipped: Flags | None
) -> Field:
    """`sizes` are those of a category's levels."""
    variable, values = column.variable, column.values
    if not sizes:
        return Field(position, variable, values, holes, skipped=skipped)
    codes = np.array([code for code, size in enumerate(sizes) if size], np.intp)
    indicators = variable.kind == "nominal" or len(codes) <= MOST_ORDERED_INDICATORS
    field = Field(position, variable, values, holes, codes, indicators, skipped=skipped)
    return field if len(codes) == len(sizes) else field._replace(values=field.to_chain(values))


def names_of(fields: Sequence[Field], chosen: Sequence[int] | Indices) -> list[Hashable]:
    return [fields[i].variable.name for i in chosen]
