"""New rows that are shared among leaves: by a split's guide, by a policy, or by imputations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctreemi._core import kernels
from ctreemi._data.columns import Flags, Floats, Indices


class Mixture(NamedTuple):
    """Parts of n rows, in any order. A row's shares add up to 1."""

    rows: Indices
    leaves: Indices  # counted among the leaves, from 0
    shares: Floats
    n: int

    def average(self, by_leaf: Floats) -> Floats:
        """Each row's mean of its leaves' rows of `by_leaf`."""
        return kernels.average_of_parts(self.rows, self.leaves, self.shares, by_leaf, self.n)

    def mean(self, by_part: Floats) -> Floats:
        return np.bincount(self.rows, self.shares * by_part, self.n).astype(np.float64)

    def of_rows(self, kept: Flags) -> "Mixture":
        """Without the other rows' parts. The rows keep their numbers."""
        own = kept[self.rows]
        return Mixture(self.rows[own], self.leaves[own], self.shares[own], self.n)

    def spread_over(self, rows: Indices, n: int, factor: float) -> "Mixture":
        """As these `rows` of n, with their shares multiplied."""
        return Mixture(rows[self.rows], self.leaves, self.shares * factor, n)


def joined(pieces: Sequence[Mixture]) -> Mixture:
    rows, leaves, shares, sizes = zip(*pieces, strict=True)
    return Mixture(np.concatenate(rows), np.concatenate(leaves), np.concatenate(shares), sizes[0])
