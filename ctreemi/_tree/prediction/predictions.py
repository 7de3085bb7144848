"""Predictions: averages over the leaves that a row reaches, by guide, policy or imputer."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from ctreemi._base.limits import check_result_size
from ctreemi._core import kernels
from ctreemi._data.columns import Floats
from ctreemi._data.encoding import decode
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import Table, as_frame
from ctreemi._tree.leaf_rows import LeafRows
from ctreemi._tree.prediction.by_model import place_with_terms
from ctreemi._tree.prediction.placement import (
    Reached,
    average_over_leaves,
    imputed_predictors,
    imputed_rows,
    is_matrix,
    leaf_shares,
    meets_a_hole,
    read_rows,
)
from ctreemi._tree.prediction.router import Router
from ctreemi._tree.responses.base import NEEDS_A_QUANTITY, Summary
from ctreemi._tree.responses.effects import Effects

NO_CLASSES = (
    "predict_proba needs a categorical outcome. To treat numbers as classes, "
    "fit with factor(y) in the formula."
)


class _Averages(NamedTuple):
    values: Floats  # a row for each row of the data
    index: Any  # the rows' labels; a range for an array


def leaf_ids(router: Router, data: Table) -> NDArray[np.int64]:
    values, index = read_rows(router.structure, data)
    leaves = router.leaves(values, len(index))
    leaves += 1
    return leaves


def leaf_probabilities(router: Router, data: Table, imputer: Imputations | None) -> pd.DataFrame:
    structure = router.structure
    check_result_size(_n_rows(data), len(structure.leaves), "leaves")
    shares, index = _averaged(router, partial(leaf_shares, structure), data, imputer)
    return pd.DataFrame(shares, index, structure.leaves + 1, copy=False)


def outcomes(
    router: Router, summaries: Sequence[Summary], data: Table, imputer: Imputations | None
) -> Any:
    if isinstance(summaries[0], Effects):
        return _outcome_by_model(router, summaries[0], data, imputer)
    structure = router.structure
    policies = structure.nodes["policy"].tolist()
    mixes_leaves = imputer is not None or kernels.Policy.DISTRIBUTE in policies
    parts = [summary.to_average(mixes_leaves) for summary in summaries]
    if imputer is None:
        values, index = read_rows(structure, data)
        found = router.reached(values, len(index), data)
        if isinstance(found, sparse.csr_array):
            return labelled({one.variable.name: one.of_mixture(found) for one in summaries}, index)
        averages = average_over_leaves(structure, np.hstack(parts), found)
    else:
        averages, index = _expected(router, np.hstack(parts), data, imputer)
    predictions, start = {}, 0
    for summary, part in zip(summaries, parts, strict=True):
        stop = start + part.shape[1]
        predictions[summary.variable.name] = summary.predicted(
            averages[:, start:stop], mixes_leaves
        )
        start = stop
    return labelled(predictions, index)


def _outcome_by_model(
    router: Router, effects: Effects, data: Table, imputer: Imputations | None
) -> Any:
    models, variable = effects.models, effects.variable
    parts, index = place_with_terms(router, models, data, imputer)
    found = parts.medians(models) if models.baselines else parts.mean(parts.expected)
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
        chances = parts.mean(parts.expected).clip(0, 1)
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
    grid = np.atleast_1d(np.asarray(times, np.float64))
    _check_size(router, data, len(grid), "times")
    by_leaf = np.array([curve.at(grid) for curve in summary.survival_curves()])
    if isinstance(summary, Effects):
        parts, index = place_with_terms(router, summary.models, data, imputer)
        return pd.DataFrame(parts.survival(summary.models, grid), index, grid)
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
) -> _Averages:
    """Each row's average of its leaves' rows of `by_leaf`."""
    average = partial(average_over_leaves, router.structure, by_leaf)
    return _averaged(router, lambda found, n: average(found), data, imputer)


def _averaged(
    router: Router,
    measure: Callable[[Reached | sparse.csr_array, int], Floats],
    data: Table,
    imputer: Imputations | None,
) -> _Averages:
    """`measure` of the leaves that the n rows reach, averaged over any imputations."""
    structure = router.structure
    if imputer is None:
        values, index = read_rows(structure, data)
        return _Averages(measure(router.reached(values, len(index), data), len(index)), index)

    def by_policy(values: dict[int, Floats], n: int) -> Floats:
        return measure(kernels.find_leaves(structure, values, n), n)

    frame = as_frame(data)
    values = read_rows(structure, frame).values
    found = by_policy(values, len(frame))
    rows = np.flatnonzero(meets_a_hole(structure, values, len(frame)))
    new = imputed_rows(structure, imputer, frame, rows)
    columns = imputed_predictors(structure, new, values)
    total = sum(
        by_policy({v: c.completed(j) for v, c in columns.items()}, new.n) for j in range(new.m)
    )
    found[rows] = np.asarray(total) / new.m
    return _Averages(found, range(len(frame)) if is_matrix(data) else frame.index)
