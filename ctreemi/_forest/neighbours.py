"""The training rows that share a new row's leaves, from which come its quantiles and its curve."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ctreemi._core import kernels
from ctreemi._data.columns import Floats, Indices
from ctreemi._forest.parts import Training, Woods


class Neighbours:
    """Each tree spreads a weight of 1 over the rows that it grew on in the new row's leaf.

    Each `leaves` is trees x new rows; -1 skips a tree.
    """

    def __init__(self, woods: Woods, grove: kernels.Grove, training: Training) -> None:
        # The kernel numbers the rows in the order of the outcome, so that it need not sort.
        y = training.outcomes[0].values
        self._order = order = y.argsort()
        self._sorted = np.append(y[order], np.nan)
        parts, imputations = {}, training.imputations(woods.m)
        for j in np.unique(imputations).tolist():
            x = training.completed(j).take(order, axis=0)
            for t in np.flatnonzero(imputations == j).tolist():
                rows = np.flatnonzero(training.in_bag(t).take(order)).astype(np.int32)
                (leaves,) = grove.leaves([t], x.take(rows, axis=0))
                shape = (len(woods.trees[t][2]), woods.n)
                parts[t] = sparse.csr_array((np.ones(len(rows), bool), (leaves, rows)), shape)
        members = sparse.vstack([parts[t] for t in range(grove.count)], format="csr")
        first_leaves = np.cumsum([0, *(len(means) for _, _, means in woods.trees)])
        rows = members.indices.astype(np.int32, copy=False)
        self._company = kernels.LeafCompany(rows, members.indptr, first_leaves, woods.n)

    def of(self, leaves: NDArray[np.int32]) -> Iterator[tuple[Indices, Floats]]:
        """Each new row's, with their weights."""
        for places, weights in self._company.each(leaves):
            yield self._order.take(places), weights

    def quantiles(self, leaves: NDArray[np.int32], shares: Floats) -> Floats:
        """The least outcome at or below which each share of the weight lies, or NaN."""
        return self._sorted[self._company.quantile_rows(leaves, shares)]
