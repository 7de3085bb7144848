"""What each split of a tree on imputations learns from them, to place new rows that have holes."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ctreemi._data.columns import Column, Floats, Indices
from ctreemi._tree.prediction.side_models import SideModel, fit_side_model
from ctreemi._tree.prediction.stand_ins import StandIn, find_stand_ins
from ctreemi._tree.structure import Structure

_ENOUGH_COPIES = 20_000  # further imputations are not read
_MOST_IN_A_NODE = 5_000  # a larger node learns from a sample


class Guide(NamedTuple):
    model: SideModel
    stand_ins: list[StandIn]


# By the split's row in the table of tests, which pruning does not change.
Guides: TypeAlias = dict[int, Guide]


def learn_guides(
    structure: Structure, predictors: Sequence[Column], survey: Floats | None
) -> Guides:
    """A split that met holes as it grew gets none: new holes go where its own went. Nor does
    one that only parts the rows to which its variable applies, since a hole is one of those.
    """
    n = len(predictors[0].values)
    m = min(structure.m, math.ceil(_ENOUGH_COPIES / n))
    stack = [np.concatenate([column.completed(j) for j in range(m)]) for column in predictors]
    used, guides = structure.split_predictors, {}
    owners = list(map(structure.skips.own, range(len(stack))))  # twins lack the same cells
    pending = [(0, np.arange(n * m) if survey is None else np.flatnonzero(np.tile(survey, m)))]
    while pending:
        node, copies = pending.pop()
        split = structure.nodes[node]
        own, default, key = int(split["variable"]), int(split["default_child"]), int(split["tests"])
        if own < 0 or not len(copies):
            continue
        sides = structure.sides_of(node, stack[own][copies])
        sides[sides < 0] = default
        pending += [(child, copies[sides == k]) for k, child in enumerate(structure.children(node))]
        if split["unplaced"] > 0 or structure.parts_only_skipped(split):
            continue
        n_rows = min(len(copies) / m, _MOST_IN_A_NODE)
        if survey is not None:
            weights = survey[copies % n]
            n_rows = min(weights.sum() ** 2 / (weights @ weights) / m, n_rows)
            drawn = _in_proportion(weights, key)
            copies, sides = copies[drawn], sides[drawn]
        elif len(copies) > _MOST_IN_A_NODE:
            drawn = np.random.default_rng(key).choice(len(copies), _MOST_IN_A_NODE, replace=False)
            copies, sides = copies[drawn], sides[drawn]
        values = {v: column[copies] for v, column in enumerate(stack) if owners[v] != owners[own]}
        model = fit_side_model(structure.predictors, values, sides, split["n_children"], n_rows)
        rivals = {v: values[v] for v in used if v in values and split["n_children"] == 2}
        guides[key] = Guide(model, find_stand_ins(structure.predictors, rivals, sides, default))
    return guides


def _in_proportion(weights: Floats, seed: int) -> Indices:
    """A systematic sample, in which each position occurs as often as its weight says."""
    order = np.random.default_rng(seed).permutation(len(weights))
    ends = np.cumsum(weights[order])
    points = (np.arange(_MOST_IN_A_NODE) + 0.5) * ends[-1] / _MOST_IN_A_NODE
    return np.asarray(order[np.searchsorted(ends, points)])
