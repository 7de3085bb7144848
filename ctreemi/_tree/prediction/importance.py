"""How much each predictor adds to a tree's predictions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ctreemi._base.checks import whole_number
from ctreemi._base.parallel import Seed, generator
from ctreemi._data.columns import Floats, Variable
from ctreemi._data.encoding import encode_column
from ctreemi._data.functions import matched
from ctreemi._data.sampling import SamplingPlan, read_sampling
from ctreemi._data.skips import Skips, find_skipped, gate_names, read_sources
from ctreemi._data.tables import (
    Table,
    as_frame,
    column_names,
    column_or_array,
    find_column,
    positions_by_name,
)
from ctreemi._tree.info import Info
from ctreemi._tree.members import Members
from ctreemi._tree.prediction.by_model import mixture_of
from ctreemi._tree.prediction.placement import average_over_leaves, read_rows, read_terms
from ctreemi._tree.prediction.router import Router
from ctreemi._tree.responses.base import Response
from ctreemi._tree.responses.leaf_models import LeafModels
from ctreemi._tree.responses.survival import kaplan_meier
from ctreemi._tree.structure import Structure

_MOST_PERMUTATIONS = 10_000

# From the leaves that the rows reach, each row's squared errors.
_Losses: TypeAlias = Callable[[Any], Floats]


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
    if router.unguided(values, len(frame)) is None:
        values = router.with_other_predictors(values, frame)
    values = {v: column[known] for v, column in values.items()}

    def error(columns: dict[int, Floats]) -> float:
        found = router.unguided(columns, n)
        reached = router.mixture(columns, n) if found is None else found
        return float(np.average(losses(reached), 0, survey).sum())

    def donors() -> Any:
        """Under weights, a row's new value is drawn from the population's."""
        return rng.permutation(n) if survey is None else rng.choice(n, n, p=survey / survey.sum())

    rises, base = np.zeros(structure.n_candidates), error(values)
    for own in dict.fromkeys(map(structure.skips.own, values)):
        twins = [v for v in values if structure.skips.own(v) == own]
        orders = (donors() for _ in range(permutations))
        shuffled = (values | {v: values[v][order] for v in twins} for order in orders)
        rises[own] = np.mean([error(columns) for columns in shuffled]) - base
    names = [variable.name for variable in structure.predictors[: len(rises)]]
    return pd.Series(rises, names, name="importance").sort_values(ascending=False, kind="stable")


def _losses_of_h(structure: Structure, info: Info, given: Floats, weights: Floats) -> _Losses:
    responses = structure.responses
    leaf, weight, trained = Members(structure, info.sampling).stacked(structure.outcomes)
    h = _joint_h(responses, trained, weight)
    means = np.array([np.bincount(leaf, weight * one) / np.bincount(leaf, weight) for one in h]).T
    # Several outcomes count alike, whatever their units.
    scale = np.where(h.var(axis=1) > 0, h.var(axis=1), 1) if len(responses) > 1 else 1
    truth = _joint_h(responses, given, weights).T
    return lambda reached: (average_over_leaves(structure, means, reached) - truth) ** 2 / scale


def _losses_of_model(
    structure: Structure, models: LeafModels, terms: list[Floats], given: Floats, weights: Floats
) -> _Losses:
    """For Cox, the Brier score at the quartiles of the events' times (Graf et al. 1999)."""
    placed = partial(mixture_of, structure, models, terms=terms)
    if not models.baselines:
        return lambda reached: ((parts := placed(reached)).mean(parts.expected) - given[0]) ** 2
    time, event = given
    if not event.any():
        raise ValueError("data needs rows with an event.")
    grid = np.quantile(time[event > 0], [0.25, 0.5, 0.75])
    survives, followed = time[:, None] > grid, kaplan_meier(time, 1 - event, weights)
    until = np.where(survives, grid, np.nextafter(time, -np.inf)[:, None])
    counts = (survives | (event[:, None] > 0)) / np.maximum(followed.at(until), 1e-12) / len(grid)
    return lambda reached: counts * (placed(reached).survival(models, grid) - survives) ** 2


def _survey_weights(info: Info, frame: pd.DataFrame, given: Any) -> Floats | None:
    plan = SamplingPlan(cluster=False, survey_weights=given, strata=False)
    if info.sampled is not None:
        plan = plan.or_else(info.sampled.given, "tree's", column_names(frame))
    given = plan.without_declined().survey_weights
    plan = SamplingPlan(survey_weights=given)
    sampling = read_sampling(plan, partial(column_or_array, frame), check_counts=False)
    return sampling and sampling.weights


def _values_in(frame: pd.DataFrame, variable: Variable, skips: Skips) -> Floats:
    name = variable.column_name
    position = find_column(name, positions_by_name(column_names(frame)), "The tree")
    column, source = encode_column(frame, position, name), skips.sources.get(str(name))
    if source is not None and str(name) in gate_names(source):  # a code stands for "does not apply"
        given = read_sources(skips.read_for([variable]), lambda _: None, len(frame))
        column = find_skipped(str(name), given | {str(name): matched(source, column)}).column
    return matched(variable, column).values


def _joint_h(responses: Sequence[Response], values: Floats, weight: Floats) -> Floats:
    parts = np.split(values, np.cumsum([response.n_columns for response in responses])[:-1])
    return np.vstack([one.h(own, weight) for one, own in zip(responses, parts, strict=True)])
