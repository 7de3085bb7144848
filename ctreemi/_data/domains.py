"""The error of weighted means in domains: groups of rows that cut across a sampling design."""

from functools import cached_property
from typing import Any

import numpy as np

from ctreemi._data.columns import Floats, Indices
from ctreemi._data.sampling import Sampling

_TINY = 1e-300


def sum_by(groups: Indices, values: Any, n_groups: int) -> Floats:
    if n_groups == 1:  # counting would make each term wait for the last
        return np.sum(values, dtype=np.float64, keepdims=True).ravel()
    return np.bincount(groups, values, n_groups).astype(np.float64, copy=False)


class Domains:
    """Terms, each in one domain and one cluster, gathered into cells by both.

    A domain's `shares` add up to 1: they are the terms' weights in its mean.
    """

    def __init__(
        self, domain: Indices, n_domains: int, clusters: Any, shares: Floats, sampling: Sampling
    ) -> None:
        self._n_domains, self._sampling = n_domains, sampling
        cells, self._cell = np.unique(domain * sampling.n_clusters + clusters, return_inverse=True)
        self.domain, self.cluster = np.divmod(cells, sampling.n_clusters)
        self._stratum, self._sizes = sampling.strata[self.cluster], np.bincount(sampling.strata)
        sizes = np.abs(self.totals(shares))
        self._shares = sizes / np.maximum(self.sums(sizes), _TINY)[self.domain]

    @property
    def n_clusters(self) -> Floats:
        return self.sums(np.ones(len(self.domain)))

    @property
    def effective_clusters(self) -> Floats:
        """Half-way between what independent rows and a cluster of equal rows would give."""
        powers = self._shares * np.sqrt(self._shares)
        return self.sums(powers) ** 2 / np.maximum(self.sums(powers**2), _TINY)

    @property
    def df(self) -> Floats:
        """Of each domain's variance: its effective clusters, less those that the strata take."""
        count, free = self.effective_clusters, 1 - 1 / self._sizes[self._stratum]
        return np.maximum(np.minimum(count - 1, count * self.sums(self._shares * free)), 1)

    def totals(self, values: Floats) -> Floats:
        """From terms to cells."""
        return sum_by(self._cell, values, len(self.domain))

    def sums(self, values: Any) -> Floats:
        """From cells to domains."""
        return sum_by(self.domain, values, self._n_domains)

    def variances(self, totals: Floats) -> Floats:
        """By linearisation. A cluster with no row in the domain counts as a total of 0."""
        n_strata = len(self._sizes)
        parts, part = np.unique(self.domain * n_strata + self._stratum, return_inverse=True)
        size = self._sizes[parts % n_strata]
        centres = np.bincount(part, totals) / size
        squares = np.bincount(part, (totals - centres[part]) ** 2)
        squares += (size - np.bincount(part)) * centres**2
        squares *= size / np.maximum(size - 1, 1)
        return np.bincount(parts // n_strata, squares, self._n_domains).astype(np.float64)

    def inflation(self, squares: Floats, kept: Floats | float = 1.0) -> Floats:
        """By what factor those variances fall short, since a large cluster pulls the mean its way.

        `squares` are of the cells' totals, and `kept` is what other fitted terms leave of each.
        """
        left = np.maximum(kept * self._left_by_the_mean, 1e-3)
        ratio = self.sums(squares / left) / np.maximum(self.sums(squares), _TINY)
        return np.maximum(ratio * (1 - 1 / self._sampling.n_clusters), 1)

    @cached_property
    def _left_by_the_mean(self) -> Floats:
        return 1 - 2 * self._shares + self.sums(self._shares**2)[self.domain]
