"""Outcomes as distances from their group's mean, so that a tree compares rows within groups."""

from typing import Any

import numpy as np
import pandas as pd

from ctreemi._data.columns import Floats, Variable
from ctreemi._data.design import Design
from ctreemi._data.survival import is_survival
from ctreemi._data.tables import as_array
from ctreemi._tree.responses.base import derived_columns


def centred(design: Design, labels: Any) -> Design:
    """Each imputation has its own means, over the rows that have every outcome."""
    if design.model is not None:
        raise ValueError(
            "center_by would centre the outcome but not the model's terms, which biases their "
            "effects. Make the groups a term, as in 'y ~ arm + factor(site) | x' with parm='arm'."
        )
    if is_survival(design.outcomes):
        raise ValueError(
            "center_by cannot centre a censored time, which has no mean. To compare rows only "
            "within groups, use blocks."
        )
    variables = [_as_quantity(outcome.variable) for outcome in design.outcomes]
    groups, found = pd.factorize(as_array(labels, design.n, "center_by"))
    if np.any(groups < 0):
        raise ValueError("center_by must be known, and not imputed, in every row.")
    stacked_groups = (len(found) * np.arange(design.m)[:, None] + groups).ravel()

    def distances(rows: Any, outcomes: Floats) -> Floats:
        own = pd.factorize(stacked_groups[rows])[0]
        pairs = zip(variables, outcomes, strict=True)
        return np.array([_from_means(variable, values, own) for variable, values in pairs])

    pairs = zip(variables, derived_columns(design.outcomes, design.m, distances), strict=True)
    return design._replace(outcomes=[y._replace(variable=variable) for variable, y in pairs])


def _as_quantity(variable: Variable) -> Variable:
    """Two classes count as 0 and 1. Their levels stay, so that new rows can be read alike."""
    if variable.kind in ("numeric", "duration"):
        return variable
    if len(variable.levels) == 2:
        return variable._replace(kind="numeric")
    has = f"{len(variable.levels)} levels" if variable.is_categorical else "dates"
    raise ValueError(
        f"center_by needs an outcome that is a number or has two levels, but {variable.name!r} "
        f"has {has}. To compare rows only within groups, use blocks."
    )


def _from_means(variable: Variable, values: Floats, groups: Any) -> Floats:
    if np.isinf(values).any():
        raise ValueError(f"Column {variable.name!r} holds an infinite value, so it has no mean.")
    # About one of each group's own values, so that a constant group gives exact zeros.
    origin = np.empty(groups.max() + 1)
    origin[groups] = values
    values = values - origin[groups]
    if not values.any():
        raise ValueError(
            f"The outcome {variable.name!r} is constant within every group of center_by, so "
            "centring leaves nothing. To compare the groups, call ctree_mi with cluster."
        )
    return np.asarray(values - (np.bincount(groups, values) / np.bincount(groups))[groups])
