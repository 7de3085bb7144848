"""The training rows that share a new row's leaves, from which come its quantiles and its curve."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ctreemi._core import kernels
from ctreemi._data.columns import Floats, Indices
from ctreemi._forest.parts import Training, Woods


class Neighbours:
    """Each tree spreads a weight of 1 over the rows that it grew on in the new row's leaf."""

    def __init__(self, woods: Woods, grove: kernels.Grove, training: Training) -> None:
        parts, imputations = {}, training.imputations(woods.m)
        for j in np.unique(imputations).tolist():
            x = training.completed(j)
            for t in np.flatnonzero(imputations == j).tolist():
                rows = np.flatnonzero(training.in_bag(t)).astype(np.int32)
                (leaves,) = grove.leaves([t], x[rows])
                shape = (len(woods.trees[t][2]), woods.n)
                parts[t] = sparse.csr_array(
                    (1 / np.bincount(leaves)[leaves], (leaves, rows)), shape
                )
        self._starts = np.cumsum([0, *(len(means) for _, _, means in woods.trees[:-1])])
        self._members = sparse.vstack([parts[t] for t in range(grove.count)], format="csr")

    def of(self, leaves: NDArray[np.int32]) -> Iterator[tuple[Indices, Floats]]:
        """Each new row's, with their weights. `leaves` is new rows x trees; -1 skips a tree."""
        rows, trees = np.nonzero(leaves >= 0)
        reached = sparse.csr_array(
            (np.ones(len(rows)), (rows, leaves[rows, trees] + self._starts[trees])),
            (len(leaves), self._members.shape[0]),
        )
        # With wider indices than the members', the product would copy those.
        index_type = self._members.indices.dtype
        reached.indices = reached.indices.astype(index_type)
        reached.indptr = reached.indptr.astype(index_type)
        weights = reached @ self._members
        for start, stop in zip(weights.indptr[:-1], weights.indptr[1:], strict=True):
            yield weights.indices[start:stop], weights.data[start:stop]


def weighted_quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    """The least value at or below which each share of the weight lies."""
    order = values.argsort()
    ends = weights[order].cumsum()
    places = ends.searchsorted(shares * ends[-1] * (1 - 1e-12))
    return np.asarray(values[order[places]])
