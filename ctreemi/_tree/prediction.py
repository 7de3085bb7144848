"""Averages over the leaves that new rows reach, by the tree's policy or by imputation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.checks import whole_number
from ctreemi._base.parallel import Seed, generator
from ctreemi._data.columns import Floats
from ctreemi._data.design import ImputedColumns
from ctreemi._data.encoding import encode_column
from ctreemi._data.functions import matched
from ctreemi._data.imputations import Imputations
from ctreemi._data.survival import is_survival, log_rank_scores
from ctreemi._data.tables import Table, as_frame, column_names, find_column, positions_by_name
from ctreemi._impute.new_rows import impute_new
from ctreemi._tree.leaves import leaf_rows
from ctreemi._tree.placement import average_over_leaves, is_matrix, meets_a_hole, read_rows
from ctreemi._tree.structure import Structure


def expected(
    structure: Structure, by_leaf: Floats, data: Table, imputer: Imputations | None
) -> tuple[Floats, Any]:
    """Each row's average of its leaves' rows of `by_leaf`; and the rows' labels."""
    return averaged(structure, partial(average_over_leaves, structure, by_leaf), data, imputer)


def averaged(
    structure: Structure,
    measure: Callable[[dict[int, Floats], int], Floats],
    data: Table,
    imputer: Imputations | None,
) -> tuple[Floats, Any]:
    """`measure(values, n)` of the rows, averaged over any imputations; and the rows' labels."""
    if imputer is None:
        values, index = read_rows(structure, data)
        return measure(values, len(index)), index
    frame = as_frame(data)
    values = read_rows(structure, frame)[0]
    found = measure(values, len(frame))
    rows = np.flatnonzero(meets_a_hole(structure, values, len(frame)))
    outcomes = {str(outcome.variable.column_name) for outcome in structure.outcomes}
    unknown = [name for name in getattr(imputer, "names", ()) if str(name) in outcomes]
    new = ImputedColumns(impute_new(imputer, frame.iloc[rows], outcome=unknown), None)
    columns = {
        v: matched(variable, new.named(variable.column_name, "The tree"))
        for v in values
        for variable in [structure.predictors[v]]
    }
    total = sum(
        measure({v: c.completed(j) for v, c in columns.items()}, new.n) for j in range(new.m)
    )
    found[rows] = np.asarray(total) / new.m
    return found, range(len(frame)) if is_matrix(data) else frame.index


def permutation_importance(
    structure: Structure, data: Table, permutations: int, seed: Seed
) -> "pd.Series[float]":
    """How much the mean squared error of h rises when one predictor's values are shuffled."""
    frame, rng = as_frame(data), generator(seed)
    permutations = whole_number("permutations", permutations, 1)
    sources = [y.variable.column_name for y in structure.outcomes]
    positions = positions_by_name(column_names(frame))
    given = np.array(
        [
            matched(
                y.variable, encode_column(frame, find_column(name, positions, "The tree"), name)
            ).values
            for y, name in zip(structure.outcomes, sources, strict=True)
        ]
    )
    known = ~np.isnan(given).any(axis=0)
    if not known.any():
        raise ValueError("data needs rows with an outcome.")
    leaf, weight, trained, _ = leaf_rows(structure, structure.outcomes)
    h = _influence(structure, np.array(trained), weight)
    means = np.array([np.bincount(leaf, weight * one) / np.bincount(leaf, weight) for one in h]).T
    # Several outcomes count alike, whatever their units.
    scale = np.where(h.var(axis=1) > 0, h.var(axis=1), 1) if len(sources) > 1 and len(h) > 1 else 1
    truth = _influence(structure, given[:, known], np.ones(known.sum())).T
    values = {v: column[known] for v, column in read_rows(structure, frame)[0].items()}

    def error(columns: dict[int, Floats]) -> float:
        predicted = average_over_leaves(structure, means, columns, len(truth))
        return float(np.sum((predicted - truth) ** 2 / scale) / len(truth))

    rises, base = np.zeros(len(structure.predictors)), error(values)
    for v, column in values.items():
        shuffled = (values | {v: rng.permutation(column)} for _ in range(permutations))
        rises[v] = np.mean([error(columns) for columns in shuffled]) - base
    names = [variable.name for variable in structure.predictors]
    return pd.Series(rises, names, name="importance").sort_values(ascending=False, kind="stable")


def _influence(structure: Structure, values: Floats, weight: Floats) -> Floats:
    if is_survival(structure.outcomes):
        return log_rank_scores(values[0], values[1], weight)[None]
    return np.vstack(
        [
            one == np.arange(levels)[:, None] if (levels := y.variable.n_nominal_levels) else one
            for y, one in zip(structure.outcomes, values, strict=True)
        ],
        dtype=np.float64,
    )
