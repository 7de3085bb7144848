"""Which rows and weights a leaf has, whatever the kind of outcome.

A leaf is given by its number among the leaves. `members.py` has the rows that grew the tree.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from ctreemi._data.columns import Column, Floats, Indices
from ctreemi._data.sampling import Sampling
from ctreemi._tree.regressions import Cases

# From the values of a sample, each quantity whose mean is wanted.
Quantities: TypeAlias = Callable[[Floats], Iterable[Floats]]


class LeafSample(NamedTuple):
    """Weighted values, of which every leaf has some."""

    leaf: Indices
    weight: Floats
    values: Floats  # columns x the length of the sample

    def followed_by(self, other: "LeafSample") -> "LeafSample":
        if not len(other.leaf):
            return self
        return LeafSample(
            *[np.concatenate(pair, axis=-1) for pair in zip(self, other, strict=True)]
        )


class TracedSample(NamedTuple):
    """A sample whose terms say where they came from, for errors that are not those of a mean."""

    leaf: Indices
    weight: Floats  # 1 stands for one original row
    values: Floats
    rows: Indices
    imputations: Indices  # -1 for a term that belongs to no single one
    counts: Floats  # the rows that each term counts as, whatever its weight in an estimate
    m: int
    sampling: Sampling | None
    has_counts: bool  # whether the weights are those counts


class Precision(NamedTuple):
    """Of some means, as leaves x quantities. NaN where a leaf has too few rows."""

    half_width: Floats  # of the 95% interval
    effective_n: Floats  # the number of complete rows that would be as precise
    std_error: Floats


class LeafRows(Protocol):
    """A source of each leaf's estimates and of their error. The kind of fit chooses it."""

    @property
    def row_weight(self) -> float:
        """The weight in a sample that stands for one original row."""

    def sample(self, columns: Sequence[Column]) -> LeafSample:
        """With positive weights, as a distribution needs."""

    def sample_for_means(self, columns: Sequence[Column]) -> LeafSample:
        """Perhaps with more rows, and some negative weights."""

    def traced(self, columns: Sequence[Column]) -> TracedSample:
        """The distribution that `sample` gives."""

    def precision(
        self, columns: Sequence[Column], quantities: Quantities, means: Floats
    ) -> Precision:
        """`means` are the quantities' means in `sample_for_means`, as leaves x quantities."""

    def cases(self) -> Iterator[list[Cases]]:
        """For each leaf's regression, its rows in each imputation."""

    @property
    def design_of_cases(self) -> Sampling | None:
        """None if their weights are counts."""


class Merger(NamedTuple):
    """How pruning joins the leaves of a tree whose rows are gone."""

    into: Indices  # each old leaf's new one
    sizes: Floats  # of the old leaves
    weights: Floats  # of the old leaves; they add up to the size of each new one
    row_weight: float

    def mean(self, values: Floats) -> Floats:
        totals = np.bincount(self.into, self.weights * values)
        return np.asarray(totals / np.bincount(self.into, self.weights))

    def where_unmerged(self, values: Floats | None, otherwise: Floats | float) -> Floats | None:
        """For each new leaf, its old row of `values` if it joins no others."""
        if values is None:
            return None
        _, first, n_joined = np.unique(self.into, return_index=True, return_counts=True)
        is_single = np.expand_dims(n_joined == 1, tuple(range(1, values.ndim)))
        return np.where(is_single, values[first], otherwise)


def by_leaf(leaf: Indices) -> list[Indices]:
    """The positions that belong to each leaf."""
    return np.split(np.argsort(leaf, kind="stable"), np.cumsum(np.bincount(leaf))[:-1])
