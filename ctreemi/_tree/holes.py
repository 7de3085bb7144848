"""How much of a tree's own columns was missing, for its methods paragraph."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from ctreemi._core import kernels
from ctreemi._data.columns import Column


class Holes(NamedTuple):
    n_rows: int
    n_incomplete: int  # rows with a hole
    counts: Mapping[str, int]  # for each column that has any

    @classmethod
    def of(cls, columns: Sequence[Column], n_rows: int) -> Self:
        found, n_incomplete = kernels.count_holes(columns, n_rows)
        pairs = zip(columns, found, strict=True) if n_incomplete else ()
        counts = {str(column.variable.column_name): count for column, count in pairs if count}
        return cls(n_rows, n_incomplete, counts)
