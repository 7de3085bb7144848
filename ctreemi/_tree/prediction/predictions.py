"""Every prediction: an average over the leaves that a row reaches, by policy or by imputation."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ctreemi._core import kernels
from ctreemi._data.columns import Floats
from ctreemi._data.design import ImputedColumns
from ctreemi._data.encoding import decode
from ctreemi._data.functions import matched
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import Table, as_frame
from ctreemi._impute.new_rows import impute_new
from ctreemi._tree.leaf_rows import LeafRows
from ctreemi._tree.prediction.placement import (
    average_over_leaves,
    is_matrix,
    leaf_shares,
    meets_a_hole,
    place,
    read_rows,
)
from ctreemi._tree.responses.base import NEEDS_A_QUANTITY, Summary
from ctreemi._tree.structure import Structure


class _Averages(NamedTuple):
    values: Floats  # a row for each row of the data
    index: Any  # the rows' labels; a range for an array


def leaf_ids(structure: Structure, data: Table) -> NDArray[np.int64]:
    values, index = read_rows(structure, data)
    leaves = place(structure, values, len(index))
    leaves += 1
    return leaves


def leaf_probabilities(
    structure: Structure, data: Table, imputer: Imputations | None
) -> pd.DataFrame:
    shares, index = _averaged(structure, partial(leaf_shares, structure), data, imputer)
    return pd.DataFrame(shares, index, structure.leaves + 1, copy=False)


def outcomes(
    structure: Structure, summaries: Sequence[Summary], data: Table, imputer: Imputations | None
) -> Any:
    mixes_leaves = imputer is not None or kernels.Policy.DISTRIBUTE in structure.nodes["policy"]
    parts = [summary.to_average(mixes_leaves) for summary in summaries]
    averages, index = _expected(structure, np.hstack(parts), data, imputer)
    predictions, start = {}, 0
    for summary, part in zip(summaries, parts, strict=True):
        stop = start + part.shape[1]
        predictions[summary.variable.name] = summary.predicted(
            averages[:, start:stop], mixes_leaves
        )
        start = stop
    (name, first), *others = predictions.items()
    if isinstance(index, range):
        return np.column_stack(list(predictions.values())) if others else np.asarray(first)
    if others:
        return pd.DataFrame(predictions, index=index)
    return pd.Series(first, index=index, name=name, copy=False)


def class_probabilities(
    structure: Structure, summaries: Sequence[Summary], data: Table, imputer: Imputations | None
) -> Any:
    shares = _class_shares(summaries)
    if not shares:
        raise ValueError(
            "predict_proba needs a categorical outcome. To treat numbers as classes, "
            "fit with factor(y) in the formula."
        )
    by_leaf = np.transpose(list(shares.values()))
    averages, index = _expected(structure, by_leaf, data, imputer)
    if isinstance(index, range):
        return averages
    columns: Any = pd.MultiIndex.from_tuples(list(shares))
    if len(summaries) == 1:
        columns = columns.get_level_values(1)
    return pd.DataFrame(averages, index=index, columns=columns, copy=False)


def quantiles(
    structure: Structure, rows: LeafRows, data: Table, given: ArrayLike, imputer: Imputations | None
) -> pd.DataFrame:
    shares = np.atleast_1d(np.asarray(given, np.float64))
    response, *others = structure.responses
    if others:
        raise ValueError(NEEDS_A_QUANTITY)
    if shares.ndim != 1 or not np.all((shares >= 0) & (shares <= 1)):
        raise ValueError("quantiles must lie from 0 to 1.")
    averages, index = _expected(structure, response.quantiles(rows, shares), data, imputer)
    pairs = zip(shares, averages.T, strict=True)
    return pd.DataFrame({share: decode(response.variable, x) for share, x in pairs}, index)


def survival(
    structure: Structure,
    summary: Summary,
    data: Table,
    times: ArrayLike,
    imputer: Imputations | None,
) -> pd.DataFrame:
    grid = np.atleast_1d(np.asarray(times, np.float64))
    by_leaf = np.array([curve.at(grid) for curve in summary.survival_curves()])
    averages, index = _expected(structure, by_leaf, data, imputer)
    return pd.DataFrame(averages, index, grid)


def flat_table(
    structure: Structure,
    summaries: Sequence[Summary],
    data: pd.DataFrame,
    imputer: Imputations | None,
) -> pd.DataFrame:
    """Each row's leaf, predictions and any class shares, under names that suit a file."""
    parts = [
        pd.DataFrame({"leaf": leaf_ids(structure, data)}, data.index),
        pd.DataFrame(outcomes(structure, summaries, data, imputer)).add_prefix("predicted_"),
    ]
    if _class_shares(summaries):
        shares = class_probabilities(structure, summaries, data, imputer)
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


def _expected(
    structure: Structure, by_leaf: Floats, data: Table, imputer: Imputations | None
) -> _Averages:
    """Each row's average of its leaves' rows of `by_leaf`."""
    return _averaged(structure, partial(average_over_leaves, structure, by_leaf), data, imputer)


def _averaged(
    structure: Structure,
    measure: Callable[[dict[int, Floats], int], Floats],
    data: Table,
    imputer: Imputations | None,
) -> _Averages:
    """`measure(values, n)` of the rows, averaged over any imputations."""
    if imputer is None:
        values, index = read_rows(structure, data)
        return _Averages(measure(values, len(index)), index)
    frame = as_frame(data)
    values = read_rows(structure, frame).values
    found = measure(values, len(frame))
    rows = np.flatnonzero(meets_a_hole(structure, values, len(frame)))
    outcome_names = {str(outcome.variable.column_name) for outcome in structure.outcomes}
    unknown = [name for name in getattr(imputer, "names", ()) if str(name) in outcome_names]
    new = ImputedColumns(impute_new(imputer, frame.iloc[rows], outcome=unknown), None)
    variables = {v: structure.predictors[v] for v in values}
    columns = {v: matched(x, new.named(x.column_name, "The tree")) for v, x in variables.items()}
    total = sum(
        measure({v: c.completed(j) for v, c in columns.items()}, new.n) for j in range(new.m)
    )
    found[rows] = np.asarray(total) / new.m
    return _Averages(found, range(len(frame)) if is_matrix(data) else frame.index)
