"""The columns that the kernel sees, where they are not the user's own: scores, ytrafo, survival."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.checks import listing
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Floats, Variable
from ctreemi._data.encoding import decode, label, look_up
from ctreemi._data.survival import is_survival, log_rank_scores
from ctreemi._data.tables import find_column, positions_by_name


def by_variable(given: Any, columns: Sequence[Column], argument: str) -> dict[int, Any]:
    """Read a mapping whose keys are variables of the formula, or their source columns."""
    if not isinstance(given, Mapping):
        raise TypeError(f"{argument} must map variables to values, not be {given!r}.")
    positions = {str(column.variable.column_name): i for i, column in enumerate(columns)}
    positions |= positions_by_name([column.variable.name for column in columns])
    return {find_column(name, positions, argument): value for name, value in given.items()}


def read_scores(given: Any, outcomes: list[Column], predictors: list[Column]) -> dict[int, Floats]:
    """Each ordered variable's scores, by its place among the predictors and then the outcomes."""
    columns, found = predictors + outcomes, {}
    for i, values in by_variable(given, columns, "scores").items():
        variable, scores = columns[i].variable, np.asarray(values, np.float64)
        if variable.kind != "ordered" or scores.shape != (len(variable.levels),):
            raise ValueError(
                f"scores needs {variable.name!r} to be ordered, with one for each level."
            )
        if not np.isfinite(scores).all() or (i < len(predictors) and np.any(np.diff(scores) <= 0)):
            raise ValueError(f"The scores of {variable.name!r} must be finite, and increase.")
        found[i] = scores
    return found


def scored(column: Column, scores: Floats | None) -> Column:
    return column if scores is None else column.mapped(lambda codes: look_up(scores, codes))


def influence_columns(
    outcomes: Sequence[Column], m: int, weights: Floats | None, ytrafo: Any = None
) -> list[Column]:
    if is_survival(outcomes):
        if ytrafo is not None:
            raise ValueError("ytrafo cannot be used with Surv, which has its log-rank scores.")
        counts = np.ones(m * len(outcomes[0].values)) if weights is None else weights
        return _derived(outcomes, m, lambda rows, t, d: log_rank_scores(t, d, counts[rows]))
    if ytrafo is None:
        return list(outcomes)
    functions = dict.fromkeys(range(len(outcomes)), ytrafo)
    if not callable(ytrafo):
        functions = by_variable(ytrafo, outcomes, "ytrafo")
    result = []
    for i, outcome in enumerate(outcomes):
        result += _transformed(outcome, m, functions[i]) if i in functions else [outcome]
    return result


def _transformed(outcome: Column, m: int, function: Callable[..., Any]) -> list[Column]:
    def apply(_: Any, values: Floats) -> Floats:
        h = np.asarray(function(decode(outcome.variable, values)), np.float64)
        if h.ndim not in (1, 2) or len(h) != len(values) or not h.size or not np.isfinite(h).all():
            raise ValueError(
                f"ytrafo must give one finite number, or a row of them, for each value of "
                f"{outcome.variable.name!r}."
            )
        return h

    return _derived([outcome], m, apply)


def _derived(sources: Sequence[Column], m: int, function: Callable[..., Floats]) -> list[Column]:
    """Apply function(rows, *values) once, to the stacked rows in which every source has a value."""
    stack = np.array([source.copies(m).ravel() for source in sources])
    rows = ~np.isnan(stack).any(axis=0)
    if not rows.any():
        return list(sources)
    h = function(rows, *stack[:, rows]).reshape(rows.sum(), -1)
    holes: Any = np.isnan([source.values for source in sources]).any(axis=0)
    columns = []
    for component in h.T:
        values = np.full(len(rows), np.nan)
        values[rows] = component
        compact = kernels.compact(values.reshape(m, -1), len(holes), holes)
        columns.append(Column(Variable(sources[0].variable.name), *compact))
    return columns


def prior_factors(
    priors: Any, outcomes: Sequence[Column], m: int, weights: Floats | None
) -> Floats:
    """Each class's prior over its weight at the root."""
    variable = outcomes[0].variable
    if len(outcomes) > 1 or not variable.is_categorical:
        raise ValueError("priors needs one categorical outcome.")
    labels = [label(level) for level in variable.levels]
    if isinstance(priors, Mapping | pd.Series):
        named = {label(level): prior for level, prior in priors.items()}
        if set(named) != set(labels):
            raise ValueError(f"priors must name each class: {listing(labels)}.")
        priors = [named[name] for name in labels]
    shares = np.ones(len(labels)) if isinstance(priors, str) and priors == "equal" else priors
    if (
        isinstance(shares, str)
        or np.shape(shares) != (len(labels),)
        or not all(0 < share < np.inf for share in shares)
    ):
        raise ValueError(
            f"priors must be 'equal', or a positive number for each of {listing(labels)}."
        )
    codes = outcomes[0].copies(m).ravel()
    known = ~np.isnan(codes)
    sizes = np.bincount(
        codes[known].astype(np.intp), None if weights is None else weights[known], len(labels)
    )
    return np.asarray(shares / np.maximum(sizes, 1), np.float64)
