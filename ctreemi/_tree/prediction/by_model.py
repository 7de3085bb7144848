"""A model tree's predictions: each leaf's regression on the row's own terms."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ctreemi._core import kernels
from ctreemi._data.columns import Floats, Indices
from ctreemi._data.functions import matched
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import Table, as_frame
from ctreemi._tree.prediction.placement import (
    Reached,
    imputed_predictors,
    imputed_rows,
    meets_a_hole,
    read_rows,
    read_terms,
)
from ctreemi._tree.prediction.router import Router
from ctreemi._tree.responses.base import HALF
from ctreemi._tree.responses.leaf_models import LeafModels
from ctreemi._tree.structure import Structure


class Mixture(NamedTuple):
    """Parts of rows, each in one leaf and with one value of the terms. A row's shares add to 1."""

    rows: Indices
    leaves: Indices
    shares: Floats
    expected: Floats  # as `LeafModels.expected` gives it

    def mean(self, values: Floats) -> Floats:
        return np.bincount(self.rows, self.shares * values).astype(np.float64)

    def survival(self, models: LeafModels, times: Floats) -> Floats:
        """Rows x times."""
        by_time = np.transpose([curve.at(times) for curve in models.baselines])
        found = np.empty((self.rows.max(initial=-1) + 1, len(times)))
        for k, by_leaf in enumerate(by_time):
            found[:, k] = self.mean(by_leaf[self.leaves] ** self.expected)
        return found

    def medians(self, models: LeafModels) -> Floats:
        """Of each row's mixed curve, by bisection; inf if it stays above a half."""
        times = np.unique(np.concatenate([*(curve.times for curve in models.baselines), [np.inf]]))
        survival = np.array([curve.at(times) for curve in models.baselines])
        low = np.zeros(self.rows.max(initial=-1) + 1, np.intp)
        high = low + len(times) - 1
        while np.any(low < high):
            middle = (low + high) // 2
            has_fallen = (
                self.mean(survival[self.leaves, middle[self.rows]] ** self.expected) <= HALF
            )
            low = np.where(has_fallen, low, np.minimum(middle + 1, high))
            high = np.where(has_fallen, middle, high)
        return np.asarray(times[low])


def mixture_of(
    structure: Structure,
    models: LeafModels,
    found: Reached | sparse.csr_array,
    terms: Sequence[Floats],
) -> Mixture:
    rows: Indices
    leaves: Indices
    if isinstance(found, sparse.csr_array):
        parts = found.tocoo()
        rows, leaves, shares = parts.row.astype(np.intp), parts.col.astype(np.intp), parts.data
    elif found.dtype == kernels.PLACED:
        rows, shares = found["row"], found["weight"]
        leaves = np.searchsorted(structure.leaves, found["node"])
    else:
        rows, shares = np.arange(len(found)), np.ones(len(found))
        leaves = np.searchsorted(structure.leaves, found)
    distances = models.distances(leaves, [values[rows] for values in terms])
    return Mixture(rows, leaves, shares, models.expected(leaves, distances))


def place_with_terms(
    router: Router, models: LeafModels, data: Table, imputer: Imputations | None
) -> tuple[Mixture, Any]:
    """With the rows' labels."""
    structure = router.structure
    terms, (values, index) = read_terms(structure, data), read_rows(structure, data)
    n = len(index)
    if imputer is None:
        return mixture_of(structure, models, router.reached(values, n, data), terms), index
    has_hole = meets_a_hole(structure, values, n) | np.isnan([np.zeros(n), *terms]).any(axis=0)
    whole = mixture_of(structure, models, kernels.find_leaves(structure, values, n), terms)
    parts, rows = [[part[~has_hole[whole.rows]] for part in whole]], np.flatnonzero(has_hole)
    new = imputed_rows(structure, imputer, as_frame(data), rows)
    predictors = imputed_predictors(structure, new, values)
    variables = [column.variable for column in models.model.columns]
    columns = [matched(one, new.named(one.column_name, "The tree")) for one in variables]
    for j in range(new.m):
        completed = {v: column.completed(j) for v, column in predictors.items()}
        found = kernels.find_leaves(structure, completed, new.n)
        own = mixture_of(structure, models, found, [column.completed(j) for column in columns])
        parts.append([rows[own.rows], own.leaves, own.shares / new.m, own.expected])
    return Mixture(*map(np.concatenate, zip(*parts, strict=True))), index
