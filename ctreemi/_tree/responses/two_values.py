"""The interval of a share for an outcome of two values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ctreemi._base.pooling import wilson_interval
from ctreemi._data.columns import Column, Floats
from ctreemi._tree.leaf_rows import LeafRows


def is_zero_or_one(column: Column) -> bool:
    values = column.every_value()
    return column.variable.kind == "numeric" and bool(np.all((values == 0) | (values == 1)))


def share_bounds(rows: LeafRows, columns: Sequence[Column], shares: Floats) -> Floats:
    """Leaves x Wilson's bounds for the share of ones, on the effective number of rows."""
    sizes: Any
    if rows.row_weight == 1:  # one table, whose weights are counts
        leaf, weight, _ = rows.sample(columns)
        sizes = np.bincount(leaf, weight)
    else:
        sizes = rows.precision(columns, lambda values: values, shares[:, None]).effective_n[:, 0]
    return wilson_bounds(shares, sizes)


def wilson_bounds(shares: Floats, sizes: Floats) -> Floats:
    pairs = zip(shares, sizes, strict=True)
    return np.array(
        [wilson_interval(share, n) if n > 0 else (np.nan, np.nan) for share, n in pairs]
    )
