"""An outcome's means in some subtrees of a fixed tree, in each imputation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctreemi._core import kernels
from ctreemi._data.columns import Column, Flags, Floats, Indices
from ctreemi._data.domains import renumbered
from ctreemi._data.sampling import Sampling
from ctreemi._inference.effects import Effects, PseudoValues
from ctreemi._inference.groups import GroupMeans
from ctreemi._tree.responses.base import Response
from ctreemi._tree.responses.two_values import is_zero_or_one


class Outcome:
    """One column of a response's h, in each imputation."""

    def __init__(self, response: Response, column: Column, m: int) -> None:
        self.name, self.levels = column.variable.name, response.compared_levels()
        self._response, self._values = response, column.copies(m)
        self.are_shares = self.levels != [None] or is_zero_or_one(column)

    def varies(self, rows: Indices) -> bool:
        """Whether the imputations differ in these rows."""
        values = self._values.take(rows, axis=1)
        return bool(np.any(np.abs(values - values[0]) > 0))

    def h(self, imputation: int, rows: NDArray[np.integer]) -> Floats:
        return self._response.compared(self._values[imputation].take(rows))

    def observed(self, scores: kernels.SplitScores) -> Floats:
        return self.h(0, scores.rows)


class Groups(NamedTuple):
    """Some rows, divided among subtrees."""

    rows: Indices
    number: Indices  # m x rows: which subtree holds the row, or -1
    n_groups: int
    sampling: Sampling | None
    weights: Floats | None  # m x rows

    def positions(self) -> list[Indices]:
        """For each subtree, where in `rows` are those that it holds in some imputation."""
        n = len(self.rows)
        is_new = self.number != self.number[0]
        is_new[0] = True
        codes = (self.number * n + np.arange(n)).compress((is_new & (self.number >= 0)).ravel())
        cells, _ = renumbered(codes, self.n_groups * n)
        bounds = np.searchsorted(cells, np.arange(1, self.n_groups) * n)
        return [own - group * n for group, own in enumerate(np.split(cells, bounds))]

    def only(self, kept: Flags) -> "Groups":
        places = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
        return self._replace(number=places[self.number], n_groups=int(kept.sum()))

    def values_of(self, outcome: Outcome | Effects) -> Outcome | PseudoValues:
        if isinstance(outcome, Outcome):
            return outcome
        return outcome.in_groups(self.rows, self.number, self.n_groups, self.weights)

    def means(
        self, outcome: Outcome | PseudoValues, estimate: Callable[..., GroupMeans]
    ) -> list[GroupMeans]:
        def in_imputation(j: int) -> GroupMeans:
            h, weights = outcome.h(j, self.rows), None if self.weights is None else self.weights[j]
            found = estimate(self.number[j], h, self.n_groups, self.sampling, weights)
            if isinstance(outcome, Outcome):
                return found
            return found._replace(df=np.minimum(found.df, outcome.most_df))

        m = len(self.number)
        if outcome.varies(self.rows) or np.any(self.number != self.number[0]):
            return [in_imputation(j) for j in range(m)]
        return [in_imputation(0)] * m


class Means(NamedTuple):
    """In each imputation. They are one list where no weights are needed."""

    pooled: list[GroupMeans]  # of the imputations as they are
    weighted: list[GroupMeans]


class Comparison(NamedTuple):
    """One outcome in some subtrees: as imputed, and with the weights of the observed rows."""

    groups: Groups
    values: Outcome | PseudoValues
    weighted: Groups  # `groups` itself, where no weights are needed
    weighted_values: Outcome | PseudoValues

    @property
    def fits(self) -> PseudoValues | None:
        """A model's. A subtree is usable only if it is so both ways."""
        plain, weighted = self.values, self.weighted_values
        if isinstance(plain, Outcome) or isinstance(weighted, Outcome):
            return None
        return weighted._replace(usable=plain.usable & weighted.usable)

    def only(self, kept: Flags) -> "Comparison":
        groups = self.groups.only(kept)
        weighted = groups if self.weighted is self.groups else self.weighted.only(kept)
        values, weighted_values = (
            one if isinstance(one, Outcome) else one._replace(most_df=one.most_df[kept])
            for one in (self.values, self.weighted_values)
        )
        return Comparison(groups, values, weighted, weighted_values)

    def means(self, estimate: Callable[..., GroupMeans]) -> Means:
        pooled = self.groups.means(self.values, estimate)
        if self.weighted is self.groups:
            return Means(pooled, pooled)
        return Means(pooled, self.weighted.means(self.weighted_values, estimate))
