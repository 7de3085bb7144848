"""The columns that the kernel sees, where they are not the user's own: scores and ytrafo."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ctreemi._data.columns import Column, Floats
from ctreemi._data.encoding import decode, look_up
from ctreemi._data.tables import find_column, positions_by_name
from ctreemi._tree.responses.base import NEEDS_CLASSES, Response, derived_columns
from ctreemi._tree.responses.kinds import responses_of


def by_variable(
    given: Any, columns: Sequence[Column], argument: str, twins: Mapping[int, int] = {}
) -> dict[int, Any]:
    """Read a mapping whose keys are variables of the formula, or their source columns."""
    if not isinstance(given, Mapping):
        raise TypeError(f"{argument} must map variables to values, not be {given!r}.")
    own = [i for i in range(len(columns)) if i not in twins]
    positions = {str(columns[i].variable.column_name): k for k, i in enumerate(own)}
    positions |= positions_by_name([columns[i].variable.name for i in own])
    found = {own[find_column(name, positions, argument)]: value for name, value in given.items()}
    return found | {high: found[low] for high, low in twins.items() if low in found}


def read_scores(
    given: Any, outcomes: list[Column], predictors: list[Column], twins: Mapping[int, int]
) -> dict[int, Floats]:
    """Each ordered variable's scores, by its place among the predictors and then the outcomes.

    They run from the code -1 to one past the last level, where twins hold their skipped cells.
    """
    columns, found = predictors + outcomes, {}
    for i, values in by_variable(given, columns, "scores", twins).items():
        variable, scores = columns[i].variable, np.asarray(values, np.float64)
        if variable.kind != "ordered" or scores.shape != (len(variable.levels),):
            raise ValueError(
                f"scores needs {variable.name!r} to be ordered, with one for each level."
            )
        if not np.isfinite(scores).all() or (i < len(predictors) and np.any(np.diff(scores) <= 0)):
            raise ValueError(f"The scores of {variable.name!r} must be finite, and increase.")
        step = np.ptp(scores) / max(len(scores) - 1, 1) or 1
        found[i] = np.array([scores[0] - step, *scores, scores[-1] + step])
    return found


def scored(column: Column, scores: Floats | None) -> Column:
    return column if scores is None else column.mapped(lambda codes: look_up(scores, codes + 1))


def influence_columns(
    outcomes: Sequence[Column], m: int, weights: Floats | None, ytrafo: Any = None
) -> list[Column]:
    """Each response's h, or what `ytrafo` gives in its place."""
    responses = responses_of(outcomes)
    functions = {} if ytrafo is None else _read_ytrafo(ytrafo, responses)
    columns: list[Column] = []
    for i, response in enumerate(responses):
        if i in functions:
            columns += _transformed(response.columns[0], m, functions[i])
        else:
            columns += response.influence(m, weights)
    return columns


def _read_ytrafo(ytrafo: Any, responses: Sequence[Response]) -> dict[int, Any]:
    """The function for each response that has one, by its place."""
    for response in responses:
        if response.why_no_ytrafo:
            raise ValueError(response.why_no_ytrafo)
    if callable(ytrafo):
        return dict.fromkeys(range(len(responses)), ytrafo)
    return by_variable(ytrafo, [response.columns[0] for response in responses], "ytrafo")


def _transformed(outcome: Column, m: int, function: Callable[..., Any]) -> list[Column]:
    def apply(_: Any, stacked: Floats) -> Floats:
        (values,) = stacked
        h = np.asarray(function(decode(outcome.variable, values)), np.float64)
        if h.ndim not in (1, 2) or len(h) != len(values) or not h.size or not np.isfinite(h).all():
            raise ValueError(
                f"ytrafo must give one finite number, or a row of them, for each value of "
                f"{outcome.variable.name!r}."
            )
        return h.reshape(len(values), -1).T

    return derived_columns([outcome], m, apply)


def prior_factors(
    priors: Any, outcomes: Sequence[Column], m: int, weights: Floats | None
) -> Floats:
    response, *others = responses_of(outcomes)
    if others:
        raise ValueError(NEEDS_CLASSES)
    return response.factors_for(priors, m, weights)
