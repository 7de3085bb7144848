"""How much each predictor adds to a tree's predictions."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ctreemi._base.checks import whole_number
from ctreemi._base.parallel import Seed, generator
from ctreemi._data.columns import Floats, Indices, Variable
from ctreemi._data.description import descriptions_of
from ctreemi._data.encoding import encode_column
from ctreemi._data.functions import matched
from ctreemi._data.sampling import SamplingPlan, read_sampling
from ctreemi._data.skips import Skips, find_skipped, read_sources
from ctreemi._data.tables import (
    Table,
    as_frame,
    column_array,
    column_names,
    column_or_array,
    find_column,
    positions_by_name,
)
from ctreemi._tree.info import UNNAMED_GROUPS, Info
from ctreemi._tree.members import Members
from ctreemi._tree.prediction.by_model import ModelledRows, with_terms
from ctreemi._tree.prediction.placement import (
    Reached,
    as_mixture,
    average_over_leaves,
    column_reader,
    reach,
    read_rows,
    read_terms,
)
from ctreemi._tree.prediction.router import Router
from ctreemi._tree.responses.base import Response
from ctreemi._tree.responses.leaf_models import LeafModels
from ctreemi._tree.responses.mixtures import Mixture
from ctreemi._tree.responses.survival import kaplan_meier
from ctreemi._tree.structure import Structure

_MOST_PERMUTATIONS = 10_000
_ROWS_AT_ONCE = 8192  # whose cells stay in the cache while each predictor takes its turn

# From some rows and the leaves that they reach, each one's squared error.
_Losses: TypeAlias = Callable[[Indices, Reached], Floats]


class _Placed:
    """All the rows go down the tree after each shuffle, as a policy may read a row's position."""

    def __init__(self, structure: Structure, values: dict[int, Floats], n: int) -> None:
        self._structure, self._values = structure, values
        self.blocks = [np.arange(n)]

    def reached(self, rows: Indices) -> Reached:
        return reach(self._structure, self._values, len(rows))

    def shuffled(self, rows: Indices, twins: list[int], donors: Indices) -> tuple[Indices, Reached]:
        values = self._values | {v: self._values[v].take(donors) for v in twins}
        return rows, reach(self._structure, values, len(rows))


class _Shared:
    """A row goes down again only if it gets another value in a cell that a split or guide read."""

    def __init__(self, router: Router, values: dict[int, Floats], n: int) -> None:
        self._sharer, self._values = router.sharer(values, n), values
        self._reads = self._sharer.cells_read()
        self.blocks = np.split(np.arange(n), range(_ROWS_AT_ONCE, n, _ROWS_AT_ONCE))

    def reached(self, rows: Indices) -> Reached:
        return Mixture(*self._sharer.parts(rows), len(rows))

    def shuffled(self, rows: Indices, twins: list[int], donors: Indices) -> tuple[Indices, Reached]:
        block, bits = slice(rows[0], rows[-1] + 1), self._values[twins[0]].view(np.int64)
        may_move = self._reads[twins, block].any(axis=0) & (bits[block] != bits.take(donors[block]))
        rows = rows.compress(may_move)
        return rows, Mixture(*self._sharer.parts(rows, twins, donors.take(rows)), len(rows))


def permutation_importance(
    router: Router,
    info: Info,
    models: LeafModels | None,
    data: Table,
    permutations: int,
    seed: Seed,
    survey_weights: Any,
) -> "pd.Series[float]":
    """How much the mean squared error rises when one predictor's values are shuffled."""
    structure = router.structure
    frame, rng = as_frame(data), generator(seed)
    permutations = whole_number("permutations", permutations, 1, _MOST_PERMUTATIONS)
    given = np.array(
        [_values_in(frame, outcome.variable, structure.skips) for outcome in structure.outcomes]
    )
    if (groups := info.options.get("center_by")) is not None:
        given = _centred(given, frame, groups)
    known = ~np.isnan(given).any(axis=0)
    survey = _survey_weights(info, frame, survey_weights)
    if survey is not None:
        known &= survey > 0
        survey = survey[known]
    if not known.any():
        raise ValueError("data needs rows with an outcome.")
    n = int(known.sum())
    weights = np.ones(n) if survey is None else survey
    if models is None:
        losses = _losses_of_h(structure, info, given[:, known], weights)
    else:
        terms = [values[known] for values in read_terms(structure, frame)]
        losses = _losses_of_model(structure, models, terms, given[:, known], weights)
    values = read_rows(structure, frame).values
    if router.is_guided:
        values = router.with_other_predictors(values, frame)
    values = {v: column[known] for v, column in values.items()}
    tree = _Shared(router, values, n) if router.is_guided else _Placed(structure, values, n)
    base = np.concatenate([losses(rows, tree.reached(rows)) for rows in tree.blocks])
    twins_of: dict[int, list[int]] = {}
    for v in values:
        twins_of.setdefault(structure.skips.own(v), []).append(v)
    rises, shares = np.zeros(structure.n_candidates), weights / weights.sum()
    for _ in range(permutations):
        # Under weights, a row's new value is drawn from the population's.
        donors = rng.permutation(n) if survey is None else rng.choice(n, n, p=shares)
        for block, (own, twins) in product(tree.blocks, twins_of.items()):
            rows, found = tree.shuffled(block, twins, donors)
            gaps = losses(rows, found) - base.take(rows)
            rises[own] += np.sum(gaps * shares.take(rows)) / permutations
    names = [variable.name for variable in structure.predictors[: len(rises)]]
    return pd.Series(rises, names, name="importance").sort_values(ascending=False, kind="stable")


def _losses_of_h(structure: Structure, info: Info, given: Floats, weights: Floats) -> _Losses:
    responses = structure.responses
    leaf, weight, trained = Members(structure, info.sampling).sample(structure.outcomes)
    h = _joint_h(responses, trained, weight)
    means = np.array([np.bincount(leaf, weight * one) / np.bincount(leaf, weight) for one in h]).T
    # Several outcomes count alike, whatever their units.
    factors = np.ones(len(h))
    if len(responses) > 1:
        factors /= np.where(h.var(axis=1) > 0, h.var(axis=1), 1)
    truth = np.ascontiguousarray(_joint_h(responses, given, weights).T)

    def losses(rows: Indices, found: Reached) -> Floats:
        gaps = average_over_leaves(structure, means, found) - truth.take(rows, axis=0)
        return np.asarray(np.einsum("ij,ij,j->i", gaps, gaps, factors))

    return losses


def _losses_of_model(
    structure: Structure, models: LeafModels, terms: list[Floats], given: Floats, weights: Floats
) -> _Losses:
    """For Cox, the Brier score at the quartiles of the events' times (Graf et al. 1999)."""

    def modelled(rows: Indices, found: Reached) -> ModelledRows:
        return with_terms(models, as_mixture(structure, found), [x.take(rows) for x in terms])

    if not models.baselines:
        return lambda rows, found: (modelled(rows, found).means() - given[0].take(rows)) ** 2
    time, event = given
    if not event.any():
        raise ValueError("data needs rows with an event.")
    grid = np.quantile(time[event > 0], [0.25, 0.5, 0.75])
    survives, followed = time[:, None] > grid, kaplan_meier(time, 1 - event, weights)
    until = np.where(survives, grid, np.nextafter(time, -np.inf)[:, None])
    counts = (survives | (event[:, None] > 0)) / np.maximum(followed.at(until), 1e-12) / len(grid)
    return lambda rows, found: np.sum(
        counts[rows] * (modelled(rows, found).survival(grid) - survives[rows]) ** 2, axis=1
    )


def _survey_weights(info: Info, frame: pd.DataFrame, given: Any) -> Floats | None:
    plan = SamplingPlan(cluster=False, survey_weights=given, strata=False)
    if info.sampled is not None:
        plan = plan.or_else(info.sampled.given, "tree's", column_names(frame))
    given = plan.without_declined().survey_weights
    plan = SamplingPlan(survey_weights=given)
    sampling = read_sampling(plan, partial(column_or_array, frame), check_counts=False)
    return sampling and sampling.weights


def _values_in(frame: pd.DataFrame, variable: Variable, skips: Skips) -> Floats:
    """An outcome, with NaN where it does not apply, even if a code or a filler stands there."""
    name, positions = variable.column_name, positions_by_name(column_names(frame))
    column = encode_column(frame, find_column(name, positions, "The tree"), name)
    if skips.has_condition(variable):
        column_of = column_reader(positions, partial(column_array, frame), descriptions_of(frame))
        sources = read_sources(skips.read_for([variable]), column_of, len(frame))
        column = find_skipped(str(name), sources).column
    return matched(variable, column).values


def _centred(outcomes: Floats, frame: pd.DataFrame, groups: str) -> Floats:
    """Distances from the groups' means, which are what a tree with `center_by` predicts."""
    by_row = pd.DataFrame(outcomes.T).dropna().reindex(range(len(frame)))
    if (position := positions_by_name(column_names(frame)).get(groups)) is not None:
        codes = pd.factorize(frame.iloc[:, position])[0]
        means = by_row.groupby(np.where(codes < 0, np.nan, codes)).transform("mean")
        return np.asarray((by_row - means).to_numpy().T)
    if (by_row.mean().abs() > 1e-6 * by_row.std()).any():
        column = "" if groups == UNNAMED_GROUPS else f", or add the column {groups!r}"
        raise ValueError(
            "The tree predicts distances from each group's mean. Centre the outcome of data on "
            f"those means{column}."
        )
    return outcomes


def _joint_h(responses: Sequence[Response], values: Floats, weight: Floats) -> Floats:
    parts = np.split(values, np.cumsum([response.n_columns for response in responses])[:-1])
    return np.vstack([one.h(own, weight) for one, own in zip(responses, parts, strict=True)])
