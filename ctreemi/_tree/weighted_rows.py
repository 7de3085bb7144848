"""A calibrated tree's leaves, estimated from observed cells, which no imputer can bias."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from ctreemi._core import kernels
from ctreemi._data.columns import Column, Flags, Floats, Indices, Variable
from ctreemi._data.sampling import Sampling, single_rows
from ctreemi._tree.design_precision import between_imputations, design_precision
from ctreemi._tree.leaf_rows import LeafSample, Precision, Quantities, TracedSample
from ctreemi._tree.members import Members
from ctreemi._tree.regressions import Cases
from ctreemi._tree.structure import Records, Structure

# Negative weights may cancel all but this share of a leaf's weights. If more, it uses none.
_LEAST_LEFT = 0.25
# The imputed members count as this many observed rows, which steadies a small leaf.
_PRIOR_ROWS = 10
# A row is weighted in full if its chance of being observed is above this over the root of n.
_FULL_SUPPORT = 6


class Observed(NamedTuple):
    """The cells of the training table that are not in a tree's structure, with NaN for a hole."""

    predictors: Floats  # columns x rows
    auxiliaries: Sequence[Column]


class _Weights(NamedTuple):
    positive: Records  # of a weight, a leaf and a row
    signed: Records
    support: Floats  # for each row, the share of it that observed values stand for


class _Terms(NamedTuple):
    """A sample of observed rows, followed by the copies that fill in for rows without support."""

    sample: LeafSample
    rows: Indices
    imputations: Indices  # of those copies
    n_observed: Floats  # in each leaf: the number of equal weights that would be as precise

    @property
    def trust(self) -> Floats:
        """Their share of each leaf's weight. The imputed members have the rest."""
        return self.n_observed / (self.n_observed + _PRIOR_ROWS)


def follow_splits(
    structure: Structure,
    predictors: Mapping[int, Column],
    outcomes: Sequence[Column],
    auxiliaries: Sequence[Column],
    sampling: Sampling | None,
    model: kernels.TreeModel | None = None,
) -> kernels.Follower:
    """`predictors` are keyed by their numbers in the tree, and include those that it splits on.

    With a `model`, the one outcome is its marker.
    """
    nodes, places = structure.nodes.copy(), np.full(len(structure.predictors) + 1, -1)
    places[list(predictors)] = np.arange(len(predictors))
    nodes["variable"] = places[nodes["variable"]]
    n = len(outcomes[0].values)
    divided, known, helping = (
        kernels.Columns([Column(column.variable, column.values) for column in part], n, 1)
        for part in (predictors.values(), outcomes, auxiliaries)
    )
    arrays = sampling and sampling.arrays
    return kernels.Follower(nodes, structure.routes, divided, known, helping, arrays, model)


class WeightedRows:
    """`LeafRows` weighted for the chance of being observed, as docs/calibration.md describes."""

    row_weight = 1.0

    def __init__(self, structure: Structure, observed: Observed, sampling: Sampling | None) -> None:
        self._structure, self._observed, self._sampling = structure, observed, sampling
        self._members = Members(structure, sampling)
        self._sizes = structure.nodes["weight"][structure.leaves] / structure.m
        self._places = {one.variable.name: i for i, one in enumerate(structure.responses)}

    def sample(self, columns: Sequence[Column]) -> LeafSample:
        return self._steadied(self._terms(self._weights_of(columns).positive, columns), columns)

    def sample_for_means(self, columns: Sequence[Column]) -> LeafSample:
        return self._steadied(self._terms(self._weights_of(columns).signed, columns), columns)

    def traced(self, columns: Sequence[Column]) -> TracedSample:
        terms = self._terms(self._weights_of(columns).positive, columns)
        own, members, trust = terms.sample, self._members.traced(columns), terms.trust
        observed = np.full(len(own.leaf) - len(terms.imputations), -1)
        return members._replace(
            leaf=np.append(own.leaf, members.leaf),
            weight=np.append(
                own.weight * trust[own.leaf], members.weight * (1 - trust[members.leaf])
            ),
            values=np.hstack([own.values, members.values]),
            rows=np.append(terms.rows, members.rows),
            imputations=np.concatenate([observed, terms.imputations, members.imputations]),
            counts=np.append(np.zeros(len(own.leaf)), members.counts),
            has_counts=False,
        )

    def precision(
        self, columns: Sequence[Column], quantities: Quantities, means: Floats
    ) -> Precision:
        """By the sandwich variance, which for equal weights is the usual one."""
        terms = self._terms(self._weights_of(columns).signed, columns)
        m = self._structure.m
        if self._sampling is not None:
            return design_precision(
                terms.sample, terms.rows, terms.imputations, m, self._sampling, quantities, means
            )
        leaf, weight, values = terms.sample
        share = weight / np.maximum(self._totals(leaf, weight), 1e-300)[leaf]
        n_rows = len(columns[0].values)
        # The terms of one row in one leaf go together.
        cells, cell = leaf * n_rows + terms.rows, np.arange(len(leaf))
        if len(terms.imputations):
            cells, cell = np.unique(cells, return_inverse=True)
        cell_leaf = cells // n_rows
        inverse_n = self._totals(cell_leaf, np.bincount(cell, share) ** 2)
        n = 1 / np.where((inverse_n > 0) & (inverse_n < 0.501), inverse_n, np.nan)
        found = Precision(*np.empty((3, *means.shape)))
        for k, quantity in enumerate(quantities(values)):
            gaps = quantity - means[leaf, k]
            squares = np.bincount(cell, share * gaps) ** 2
            between = between_imputations(leaf, share * gaps, terms.imputations, m, len(means))
            variance = self._totals(cell_leaf, squares) + between
            # Satterthwaite's degrees of freedom, which a few large terms bring down.
            whole = np.maximum(variance, 1e-300)
            unevenness = self._totals(cell_leaf, (squares / whole[cell_leaf]) ** 2) / 3
            unevenness += (between / whole) ** 2 / (m - 1)
            df = np.minimum(n - 1, 1 / np.maximum(unevenness, 1e-300))
            found.std_error[:, k] = np.sqrt(variance * n / (n - 1))
            found.half_width[:, k] = special.stdtrit(df, 0.975) * found.std_error[:, k]
            spread = self._totals(leaf, share * gaps**2)
            varies = (spread > 1e-12) & (variance > 0) & ~np.isnan(n)
            found.effective_n[:, k] = np.divide(spread, variance, out=n.copy(), where=varies)
        return found

    def cases(self) -> Iterator[list[Cases]]:
        """The rows whose path and outcome are observed stand for the leaf's other rows."""
        structure, model = self._structure, self._structure.model
        if model is None or not self._has_imputed_cases:
            yield from self._members.cases()
            return
        (response,), n = structure.responses, len(structure.outcomes[0].values)
        every_row = Column(Variable("row"), np.zeros(n))
        causes = [response.influence(structure.m, None)[0], *model.columns, every_row]
        follower, least_chance = self._follow(causes)
        found, chance = follower.leaf_weights(0)[-1], self._chance_of(follower, 0, causes[0])
        found = found[~np.isnan(causes[0].values[found["row"]])]
        weights = found["weight"] / chance[found["row"]]
        inverse_chance = np.bincount(found["row"], weights, n).astype(np.float64)
        support = _support(np.minimum(least_chance, chance))
        for cases in self._members.cases():
            yield [_reweighted(own, inverse_chance[own.rows], support[own.rows]) for own in cases]

    @cached_property
    def design_of_cases(self) -> Sampling | None:
        if self._sampling is None and self._has_imputed_cases:
            return single_rows(len(self._structure.outcomes[0].values))
        return self._sampling

    @cached_property
    def _has_imputed_cases(self) -> bool:
        paths = self._observed.predictors[self._structure.split_predictors]
        return any(one.n_imputed for one in self._structure.outcomes) or bool(np.isnan(paths).any())

    def _chance_of(self, follower: kernels.Follower, c: int, outcome: Column) -> Floats:
        """Each row's chance of having the follower's outcome c."""
        known, survey = ~np.isnan(outcome.values), self._sampling and self._sampling.weights
        chance = np.ones(len(known))
        if not known.all():
            odds = follower.odds_of_holes(len(self._structure.predictors) + c)
            rows = slice(None) if survey is None else survey > 0
            chance[rows] = _calibrated(odds[rows], known[rows])
        return chance

    def _follow(self, outcomes: Sequence[Column]) -> tuple[kernels.Follower, Floats]:
        """With each row's least chance of having a variable that the tree splits on."""
        structure, observed = self._structure, self._observed
        predictors = dict(enumerate(map(Column, structure.predictors, observed.predictors)))
        follower = follow_splits(
            structure, predictors, outcomes, observed.auxiliaries, self._sampling
        )
        highest_odds = np.zeros(len(outcomes[0].values))
        for v in structure.split_predictors:
            np.maximum(highest_odds, follower.odds_of_holes(v), out=highest_odds)
        return follower, 1 / (1 + highest_odds)

    @cached_property
    def _weights(self) -> list[_Weights]:
        """For each outcome."""
        structure, survey = self._structure, self._sampling and self._sampling.weights
        outcomes = [one.influence(structure.m, None)[0] for one in structure.responses]
        follower, least = self._follow(outcomes)
        found, both = [], (follower.leaf_weights(0), follower.leaf_weights(1))
        for c, (positive, signed) in enumerate(zip(*both, strict=True)):
            for weights in () if survey is None else (positive, signed):
                weights["weight"] *= np.asarray(survey)[weights["row"]]
            leaf, weight = signed["leaf"], signed["weight"]
            cancels = self._totals(leaf, weight) < _LEAST_LEFT * self._totals(leaf, np.abs(weight))
            if np.count_nonzero(cancels):
                signed = np.append(signed[~cancels[leaf]], positive[cancels[positive["leaf"]]])
            chance = self._chance_of(follower, c, outcomes[c])
            support = _support(np.minimum(least, chance))
            for weights in (positive, signed):
                weights["weight"] *= support[weights["row"]] / chance[weights["row"]]
            found.append(_Weights(positive, signed, support))
        return found

    def _weights_of(self, columns: Sequence[Column]) -> _Weights:
        return self._weights[self._places[columns[0].variable.name]]

    def _totals(self, leaf: Records, values: Records) -> Floats:
        return np.bincount(leaf, values, len(self._sizes)).astype(np.float64)

    def _terms(self, weights: Records, columns: Sequence[Column]) -> _Terms:
        """A leaf's weights add up to its size, unless it has no observed row."""
        support = self._weights_of(columns).support
        copies, rows, imputations = self._members.copies(columns, support < 1)
        filling = copies.weight * (1 - support[rows]) / self._structure.m
        left = self._sizes - self._totals(copies.leaf, filling)
        leaf, weight, n_observed = kernels.scaled_to_totals(weights, left)
        own = LeafSample(leaf, weight, np.array([x.values.take(weights["row"]) for x in columns]))
        sample = own.followed_by(LeafSample(copies.leaf, filling, copies.values))
        return _Terms(sample, np.concatenate([weights["row"], rows]), imputations, n_observed)

    def _steadied(self, terms: _Terms, columns: Sequence[Column]) -> LeafSample:
        own, members, trust = terms.sample, self._members.sample(columns), terms.trust
        prior = members.weight * (1 - trust[members.leaf]) / self._structure.m
        own = LeafSample(own.leaf, own.weight * trust[own.leaf], own.values)
        return own.followed_by(LeafSample(members.leaf, prior, members.values))


def _support(chance: Floats) -> Floats:
    """The share of each row that observed values stand for, from its chance of having them."""
    return np.minimum(chance / min(_FULL_SUPPORT / math.sqrt(len(chance)), 0.5), 1)


def _reweighted(cases: Cases, inverse_chance: Floats, support: Floats) -> Cases:
    """As `_terms` and `_steadied` weight a mean. `inverse_chance` is 0 for an imputed row."""
    rows, weights = cases
    observed = weights * inverse_chance * support
    if not observed.any():
        return cases
    n_observed = observed.sum() ** 2 / (observed @ observed)
    trust = n_observed / (n_observed + _PRIOR_ROWS)
    observed *= weights @ support / observed.sum()
    return Cases(rows, trust * observed + weights * (1 - trust * support))


def _calibrated(odds: Floats, known: Flags) -> Floats:
    """Each row's chance of being known, as the share that is among rows of like odds.

    Unlike a logistic curve, this reaches 0 where a column was never measured.
    """
    _, group, sizes = np.unique(odds, return_inverse=True, return_counts=True)
    shares = np.bincount(group, known) / sizes
    return np.asarray(kernels.falling_fit(shares, sizes.astype(np.float64))[group])
