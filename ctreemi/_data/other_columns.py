"""The columns that an imputer used and an analysis leaves out.

The imputer allowed for holes that depend on them, so the weights that take its place must too.
"""

import contextlib
from collections.abc import Iterable, Iterator

import numpy as np

from ctreemi._core import kernels
from ctreemi._data.columns import Column, Indices, Variable
from ctreemi._data.design import ImputedColumns
from ctreemi._data.screening import is_identifier, is_named_like_id


def other_columns(
    source: ImputedColumns, taken: Iterable[Column], reserved: Iterable[str | None]
) -> Iterator[Column]:
    """Their observed cells, in the order of their names."""
    origin = source.origin
    passed_over = {str(column.variable.column_name) for column in taken}
    passed_over.update(map(str, origin.unused), origin.design_columns, filter(None, reserved))
    for name in sorted(set(map(str, source.names)) - passed_over):
        with contextlib.suppress(ValueError):  # a column that nobody asked for may hold anything
            column = source.if_present(name)
            if column and not is_identifier(column, is_named_like_id(name)):
                observed = Column(column.variable, column.values)
                kernels.Columns([observed], source.n, 1)  # which refuses inf
                yield observed


def column_of_groups(name: str, numbers: Indices) -> Column:
    """Rows that are compared only within groups still stand for all, whose holes may differ."""
    levels = tuple(range(numbers.max(initial=0) + 1))
    return Column(Variable(name, "nominal", levels), numbers.astype(np.float64))
