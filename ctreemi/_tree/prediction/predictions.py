"""Predictions: averages over the leaves that a row reaches, by guide, policy or imputer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ctreemi._base.limits import check_result_size
from ctreemi._data.columns import Floats
from ctreemi._data.encoding import decode
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import Table, as_frame
from ctreemi._tree.leaf_rows import LeafRows
from ctreemi._tree.prediction.by_model import place_with_terms
from ctreemi._tree.prediction.placement import (
    Reached,
    as_mixture,
    average_over_leaves,
    imputed_rows,
    is_matrix,
    meets_a_hole,
    reach,
    reach_in_imputations,
    read_rows,
)
from ctreemi._tree.prediction.router import Router
from ctreemi._tree.responses.base import NEEDS_A_QUANTITY, Summary
from ctreemi._tree.responses.effects import Effects
from ctreemi._tree.responses.mixtures import Mixture, joined

NO_CLASSES = (
    "predict_proba needs a categorical outcome. To treat numbers as classes, "
    "fit with factor(y) in the formula."
)


def leaf_ids(router: Router, data: Table) -> NDArray[np.int64]:
    values, index = read_rows(router.structure, data)
    leaves = router.leaves(values, len(index))
    leaves += 1
    return leaves


def leaf_probabilities(router: Router, data: Table, imputer: Imputations | None) -> pd.DataFrame:
    structure = router.structure
    check_result_size(_n_rows(data), len(structure.leaves), "leaves")
    found, index = _reached(router, data, imputer)
    (rows, leaves, parts, n), width = as_mixture(structure, found), len(structure.leaves)
    shares = np.bincount(rows * width + leaves, parts, n * width).astype(np.float64, copy=False)
    shares = shares.reshape(n, width)
    return pd.DataFrame(shares, index, structure.leaves + 1, copy=False)


def outcomes(
    router: Router, summaries: Sequence[Summary], data: Table, imputer: Imputations | None
) -> Any:
    if isinstance(summaries[0], Effects):
        return _outcome_by_model(router, summaries[0], data, imputer)
    (found, index), predictions = _reached(router, data, imputer), {}
    for summary in summaries:
        if isinstance(found, Mixture):
            values = summary.of_mixture(found)
        else:
            values = average_over_leaves(router.structure, summary.prediction, found)
        predictions[summary.variable.name] = decode(summary.variable, values)
    return labelled(predictions, index)


def _outcome_by_model(
    router: Router, effects: Effects, data: Table, imputer: Imputations | None
) -> Any:
    models, variable = effects.models, effects.variable
    parts, index = place_with_terms(router, models, data, imputer)
    found = parts.medians() if models.baselines else parts.means()
    if variable.is_categorical:
        found = decode(variable, (found > 0.5).astype(np.float64))
    return labelled({variable.name: found}, index)


def labelled(predictions: dict[Any, Any], index: Any) -> Any:
    (name, first), *others = predictions.items()
    if isinstance(index, range):
        return np.column_stack(list(predictions.values())) if others else np.asarray(first)
    if others:
        return pd.DataFrame(predictions, index=index)
    return pd.Series(first, index=index, name=name, copy=False)


def class_probabilities(
    router: Router, summaries: Sequence[Summary], data: Table, imputer: Imputations | None
) -> Any:
    shares = _class_shares(summaries)
    if not shares:
        raise ValueError(NO_CLASSES)
    if isinstance(summaries[0], Effects):
        parts, index = place_with_terms(router, summaries[0].models, data, imputer)
        chances = parts.means().clip(0, 1)
        averages = np.column_stack([1 - chances, chances])
    else:
        averages, index = _expected(router, np.transpose(list(shares.values())), data, imputer)
    if isinstance(index, range):
        return averages
    columns: Any = pd.MultiIndex.from_tuples(list(shares))
    if len(summaries) == 1:
        columns = columns.get_level_values(1)
    return pd.DataFrame(averages, index=index, columns=columns, copy=False)


def read_quantiles(given: ArrayLike) -> Floats:
    shares = np.atleast_1d(np.asarray(given, np.float64))
    if shares.ndim != 1 or not np.all((shares >= 0) & (shares <= 1)):
        raise ValueError("quantiles must lie from 0 to 1.")
    return shares


def read_times(given: ArrayLike) -> Floats:
    times = np.atleast_1d(np.asarray(given, np.float64))
    if times.ndim != 1 or np.isnan(times).any():
        raise ValueError("times must be a list of numbers.")
    return times


def quantiles(
    router: Router, rows: LeafRows, data: Table, given: ArrayLike, imputer: Imputations | None
) -> pd.DataFrame:
    response, *others = router.structure.leaf_responses
    if others:
        raise ValueError(NEEDS_A_QUANTITY)
    shares = read_quantiles(given)
    _check_size(router, data, len(shares), "quantiles")
    averages, index = _expected(router, response.quantiles(rows, shares), data, imputer)
    pairs = zip(shares, averages.T, strict=True)
    return pd.DataFrame({share: decode(response.variable, x) for share, x in pairs}, index)


def survival(
    router: Router,
    summary: Summary,
    data: Table,
    times: ArrayLike,
    imputer: Imputations | None,
) -> pd.DataFrame:
    grid = read_times(times)
    _check_size(router, data, len(grid), "times")
    by_leaf = np.array([curve.at(grid) for curve in summary.survival_curves()])
    if isinstance(summary, Effects):
        parts, index = place_with_terms(router, summary.models, data, imputer)
        return pd.DataFrame(parts.survival(grid), index, grid)
    averages, index = _expected(router, by_leaf, data, imputer)
    return pd.DataFrame(averages, index, grid)


def flat_table(
    router: Router,
    summaries: Sequence[Summary],
    data: pd.DataFrame,
    imputer: Imputations | None,
) -> pd.DataFrame:
    """Each row's leaf, predictions and any class shares, under names that suit a file."""
    parts = [
        pd.DataFrame({"leaf": leaf_ids(router, data)}, data.index),
        pd.DataFrame(outcomes(router, summaries, data, imputer)).add_prefix("predicted_"),
    ]
    if _class_shares(summaries):
        shares = class_probabilities(router, summaries, data, imputer)
        keys = [key if isinstance(key, tuple) else (key,) for key in shares]
        parts.append(shares.set_axis(["_".join(["share", *map(str, k)]) for k in keys], axis=1))
    return pd.concat(parts, axis=1)


def _class_shares(summaries: Sequence[Summary]) -> dict[tuple[Any, Any], Floats]:
    """By outcome and level."""
    return {
        (summary.variable.name, level): by_leaf
        for summary in summaries
        for level, by_leaf in summary.class_shares()
    }


def _n_rows(data: Table) -> int:
    return len(data if is_matrix(data) else as_frame(data))


def _check_size(router: Router, data: Table, width: int, columns: str) -> None:
    """Each node gets a row of the result too."""
    check_result_size(max(_n_rows(data), len(router.structure.nodes)), width, columns)


def _expected(
    router: Router, by_leaf: Floats, data: Table, imputer: Imputations | None
) -> tuple[Floats, Any]:
    """Each row's average of its leaves' rows of `by_leaf`, and the rows' labels."""
    found, index = _reached(router, data, imputer)
    return average_over_leaves(router.structure, by_leaf, found), index


def _reached(router: Router, data: Table, imputer: Imputations | None) -> tuple[Reached, Any]:
    """With the rows' labels, which are a range for an array."""
    structure = router.structure
    values, index = read_rows(structure, data)
    n = len(index)
    if imputer is None:
        return router.reached(values, n, data), index
    has_hole = meets_a_hole(structure, values, n)
    whole = as_mixture(structure, reach(structure, values, n)).of_rows(~has_hole)
    rows = np.flatnonzero(has_hole)
    new = imputed_rows(structure, imputer, data, rows)
    return joined([whole, *reach_in_imputations(structure, new, rows, n)]), index
