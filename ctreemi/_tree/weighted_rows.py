"""A calibrated tree's leaves, estimated from observed cells, which no imputer can bias."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import special

from ctreemi._core import kernels
from ctreemi._data.columns import Column, Flags, Floats, Indices
from ctreemi._data.sampling import Sampling, single_rows
from ctreemi._tree.chances import Chances, ObservedCases, mostly_cancel, tested_and_others, trust_in
from ctreemi._tree.design_precision import between_imputations, design_precision
from ctreemi._tree.leaf_rows import LeafSample, Precision, Quantities, TracedSample
from ctreemi._tree.members import Members
from ctreemi._tree.regressions import Cases
from ctreemi._tree.structure import Records, Structure


class Observed(NamedTuple):
    """The cells of the training table that are not in a tree's structure, with NaN for a hole."""

    predictors: Floats  # columns x rows
    auxiliaries: Sequence[Column]


class _Weights(NamedTuple):
    positive: Records  # of a weight, a leaf and a row, for the holes on the leaf's path
    signed: Records
    chance: Floats  # for each row, of having the outcome
    support: Floats  # for each row, the share of it that observed values stand for


class _Terms(NamedTuple):
    """A sample of observed rows, followed by the copies that fill in for rows without support."""

    sample: LeafSample
    rows: Indices
    imputations: Indices  # of those copies
    n_observed: Floats  # in each leaf: the number of equal weights that would be as precise

    @property
    def trust(self) -> Floats:
        return trust_in(self.n_observed)


class WeightedRows:
    """`LeafRows` weighted for the chance of being observed, as docs/calibration.md describes."""

    row_weight = 1.0

    def __init__(self, structure: Structure, observed: Observed, sampling: Sampling | None) -> None:
        self._structure, self._observed, self._sampling = structure, observed, sampling
        self._members = Members(structure, sampling)
        self._sizes = structure.nodes["weight"][structure.leaves] / structure.m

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
        """The rows that have the path, the outcome and the tested terms stand for the others."""
        structure = self._structure
        if not self._has_imputed_cases:
            yield from self._members.cases()
            return
        (response,), (tested, others) = structure.responses, tested_and_others(structure.model)
        observed = ObservedCases(
            structure,
            self._predictors,
            [response.influence(structure.m, None)[0], *tested],
            [*others, *response.causes_of_holes()],
            self._observed.auxiliaries,
            self._sampling,
            self._aside,
            structure.nodes["variable"] < 0,
        )
        for leaf, cases in zip(structure.leaves.tolist(), self._members.cases(), strict=True):
            yield [observed.reweighted(leaf, own) for own in cases]

    @cached_property
    def design_of_cases(self) -> Sampling | None:
        if self._sampling is None and self._has_imputed_cases:
            return single_rows(len(self._structure.outcomes[0].values))
        return self._sampling

    @cached_property
    def _has_imputed_cases(self) -> bool:
        structure = self._structure
        needed = [*structure.outcomes, *tested_and_others(structure.model)[0]]
        paths = self._observed.predictors[structure.split_predictors]
        return any(one.n_imputed for one in needed) or bool(np.isnan(paths).any())

    @property
    def _predictors(self) -> dict[int, Column]:
        return dict(enumerate(map(Column, self._structure.predictors, self._observed.predictors)))

    @cached_property
    def _aside(self) -> Flags:
        """The rows that holes left out of the tree, or that a split's policy may have placed."""
        structure, survey = self._structure, self._sampling and self._sampling.weights
        nodes, aside = structure.nodes, np.ones(len(structure.outcomes[0].values), bool)
        aside[structure.members["row"]] = False
        if survey is not None:
            aside &= np.asarray(survey) > 0
        for v in set(nodes["variable"][nodes["unplaced"] > 0].tolist()) - {-1}:
            aside |= np.isnan(self._observed.predictors[v])
        return aside

    @cached_property
    def _weights(self) -> dict[Hashable, _Weights]:
        """For each outcome. The models behind them are not kept, since they cannot be pickled."""
        structure, survey = self._structure, self._sampling and self._sampling.weights
        responses, auxiliaries = structure.responses, self._observed.auxiliaries
        outcomes = [one.influence(structure.m, None)[0] for one in responses]
        outcomes += [cause for one in responses for cause in one.causes_of_holes()]
        chances = Chances(
            structure, self._predictors, outcomes, auxiliaries, self._sampling, self._aside
        )
        found, both = {}, zip(chances.leaf_weights(0), chances.leaf_weights(1), strict=True)
        for c, (positive, signed) in enumerate(islice(both, len(responses))):
            for weights in () if survey is None else (positive, signed):
                weights["weight"] *= np.asarray(survey)[weights["row"]]
            cancels = mostly_cancel(signed["leaf"], signed["weight"], len(self._sizes))
            if np.count_nonzero(cancels):
                kept = signed[~cancels[signed["leaf"]]]
                signed = np.append(kept, positive[cancels[positive["leaf"]]])
            chance = chances.of_outcomes([c])
            name = responses[c].variable.name
            found[name] = _Weights(positive, signed, chance, chances.support(chance))
        return found

    def _weights_of(self, columns: Sequence[Column]) -> _Weights:
        return self._weights[columns[0].variable.name]

    def _totals(self, leaf: Records, values: Records) -> Floats:
        return np.bincount(leaf, values, len(self._sizes)).astype(np.float64)

    def _terms(self, weights: Records, columns: Sequence[Column]) -> _Terms:
        """A leaf's weights add up to its size, unless it has no observed row."""
        *_, chance, support = self._weights_of(columns)
        observed = weights["row"].astype(np.intp)
        copies, rows, imputations = self._members.copies(columns, support < 1)
        filling = copies.weight * (1 - support[rows]) / self._structure.m
        left = self._sizes - self._totals(copies.leaf, filling)
        leaf, weight, n_observed = kernels.scaled_to_totals(
            weights, support[observed] / chance[observed], left
        )
        own = LeafSample(leaf, weight, np.array([x.values[observed] for x in columns]))
        sample = own.followed_by(LeafSample(copies.leaf, filling, copies.values))
        return _Terms(sample, np.concatenate([observed, rows]), imputations, n_observed)

    def _steadied(self, terms: _Terms, columns: Sequence[Column]) -> LeafSample:
        own, members, trust = terms.sample, self._members.sample(columns), terms.trust
        prior = members.weight * (1 - trust[members.leaf]) / self._structure.m
        own = LeafSample(own.leaf, own.weight * trust[own.leaf], own.values)
        return own.followed_by(LeafSample(members.leaf, prior, members.values))
