"""Each row's chance of being observed, by which observed rows stand for a node's other rows."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ctreemi._core import kernels
from ctreemi._data.columns import Column, Flags, Floats, Indices, Variable
from ctreemi._data.node_model import NodeModel
from ctreemi._data.sampling import Sampling
from ctreemi._tree.regressions import Cases
from ctreemi._tree.structure import Records, Structure

# The imputed members count as this many observed rows, which steadies a small leaf.
_PRIOR_ROWS = 10
# A row is weighted in full if its chance of being observed is above this over the root of n.
_FULL_SUPPORT = 6
# Negative weights may cancel all but this share of a group's weights.
_LEAST_LEFT = 0.25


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


class Chances:
    """Models of the holes in a tree's split variables and outcomes.

    Rows that are `aside` have holes that were left in place. No other row stands for them, so they
    are in no model, and their chance is 0.
    """

    def __init__(
        self,
        structure: Structure,
        predictors: Mapping[int, Column],
        outcomes: Sequence[Column],
        auxiliaries: Sequence[Column],
        sampling: Sampling | None,
        aside: Flags,
    ) -> None:
        self._outcomes, self._n_predictors, self._aside = outcomes, len(predictors), aside
        self._survey = None if sampling is None else sampling.weights
        self._rows: Indices | None = None  # those in the models, if some are not
        if 0 < np.count_nonzero(aside) < len(aside):  # the kernel needs a row
            self._rows = rows = np.flatnonzero(~aside)
            predictors = {v: column.on_rows(rows) for v, column in predictors.items()}
            outcomes, auxiliaries = (
                [column.on_rows(rows) for column in part] for part in (outcomes, auxiliaries)
            )
            sampling = sampling and sampling.of_rows(~aside)
        self._follower = follow_splits(structure, predictors, outcomes, auxiliaries, sampling)
        places, highest_odds = {v: i for i, v in enumerate(predictors)}, np.zeros(len(aside))
        for v in structure.split_predictors:
            np.maximum(highest_odds, self._odds(places[v]), out=highest_odds)
        self._least = np.where(aside, 0, 1 / (1 + highest_odds))

    def of_outcomes(self, places: Sequence[int]) -> Floats:
        """Each row's chance of having all of these."""
        lacking = [c for c in places if kernels.count_nan(self._outcomes[c].values)]
        if not lacking:
            return np.ones(len(self._aside))
        known = ~np.isnan(np.sum([self._outcomes[c].values for c in lacking], axis=0))
        logs = np.log1p([self._odds(self._n_predictors + c) for c in lacking]).sum(axis=0)
        counted = ~self._aside if self._survey is None else ~self._aside & (self._survey > 0)
        chance = np.ones(len(known))
        if any(self._follower.is_in_two_stages(self._n_predictors + c) for c in lacking):
            # Empty groups have a middling risk, and would pull down the rows that really have it.
            chance[counted] = np.exp(-logs[counted])
        elif not known[counted].all():
            chance[counted] = _calibrated(logs[counted], known[counted])
        return chance

    def support(self, chance: Floats) -> Floats:
        """The share of each row that observed values stand for, given `of_outcomes`."""
        needed = min(_FULL_SUPPORT / math.sqrt(len(chance)), 0.5)
        return np.minimum(np.minimum(self._least, chance) / needed, 1)

    def leaf_weights(self, softness: float) -> list[Records]:
        """For each outcome, the weights that undo the holes on each leaf's path."""
        found = self._follower.leaf_weights(softness)
        if self._rows is not None:
            for weights in found:
                weights["row"] = self._rows[weights["row"]]
        return found

    def node_weights(self, wanted: Flags, outcome: int) -> dict[int, tuple[Indices, Floats]]:
        """Likewise, of the rows that are sure to be in each wanted node, in their order."""
        found = self._follower.node_weights(wanted.view(np.uint8), outcome)
        places = np.arange(len(self._aside)) if self._rows is None else self._rows
        return {node: (places[rows], weights) for node, (rows, weights) in found.items()}

    def _odds(self, place: int) -> Floats:
        if self._rows is None:
            return self._follower.odds_of_holes(place)
        odds = np.zeros(len(self._aside))
        odds[self._rows] = self._follower.odds_of_holes(place)
        return odds


class ObservedCases:
    """Weights by which the rows that have a node's path, and the `needed` columns, stand for it.

    The `causes` are further columns on the outcome's side, which may explain holes.
    """

    def __init__(
        self,
        structure: Structure,
        predictors: Mapping[int, Column],
        needed: Sequence[Column],
        causes: Sequence[Column],
        auxiliaries: Sequence[Column],
        sampling: Sampling | None,
        aside: Flags,
        nodes: Flags,
    ) -> None:
        # With it, the holes of predictors are modelled in all rows, as those of outcomes are.
        outcomes = [*needed, *causes, Column(Variable("row"), np.zeros(len(aside)))]
        chances = Chances(structure, predictors, outcomes, auxiliaries, sampling, aside)
        chance = chances.of_outcomes(range(len(needed)))
        known = ~np.isnan(np.sum([column.values for column in needed], axis=0))
        self._support = chances.support(chance)
        self._factors = np.divide(self._support, chance, out=np.zeros(len(known)), where=known)
        self._on_paths = chances.node_weights(nodes, len(outcomes) - 1)

    def reweighted(self, node: int, cases: Cases) -> Cases:
        """From the node's rows in one imputation. The weights keep their sum, and stay above 0."""
        (rows, weights), (sure, on_path) = cases, self._on_paths[node]
        if not len(sure):
            return cases
        places = sure.searchsorted(rows).clip(max=len(sure) - 1)
        observed = (
            weights * self._factors[rows] * np.where(sure[places] == rows, on_path[places], 0)
        )
        if not observed.any():
            return cases
        trust, support = trust_in(observed.sum() ** 2 / (observed @ observed)), self._support[rows]
        observed *= weights @ support / observed.sum()
        return Cases(rows, trust * observed + weights * (1 - trust * support))


def tested_and_others(model: NodeModel | None) -> tuple[list[Column], list[Column]]:
    """An imputed cell of a tested term dilutes its effect. One of another term does not."""
    if model is None:
        return [], []
    tested = range(len(model.terms)) if model.parm is None else model.parm
    others = [column for t, column in enumerate(model.columns) if t not in tested]
    return [model.terms[t] for t in tested], others


def trust_in(n_observed: Floats) -> Floats:
    """The observed rows' share of a node's weight. Its imputed members have the rest."""
    return n_observed / (n_observed + _PRIOR_ROWS)


def mostly_cancel(group: Indices, weights: Floats, n_groups: int = 0) -> Flags:
    """For each group, whether its negative weights leave so little that it must do without them."""
    left, whole = (np.bincount(group, x, n_groups) for x in (weights, np.abs(weights)))
    return np.asarray(left < _LEAST_LEFT * whole)


def _calibrated(risks: Floats, known: Flags) -> Floats:
    """Each row's chance of being known, as the share that is among rows at like risk of a hole.

    Unlike a logistic curve, this reaches 0 where a column was never measured.
    """
    _, group, sizes = np.unique(risks, return_inverse=True, return_counts=True)
    shares = np.bincount(group, known) / sizes
    return np.asarray(kernels.falling_fit(shares, sizes.astype(np.float64))[group])
