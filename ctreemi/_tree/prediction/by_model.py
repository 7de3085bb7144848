"""A model tree's predictions: each leaf's regression on the row's own terms."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ctreemi._data.columns import Floats
from ctreemi._data.functions import matched
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import Table
from ctreemi._tree.prediction.placement import (
    as_mixture,
    imputed_rows,
    meets_a_hole,
    reach,
    reach_in_imputations,
    read_rows,
    read_terms,
)
from ctreemi._tree.prediction.router import Router
from ctreemi._tree.responses.base import mixed_medians
from ctreemi._tree.responses.leaf_models import LeafModels
from ctreemi._tree.responses.mixtures import Mixture, joined


class ModelledRows(NamedTuple):
    """Parts of rows, each in one leaf and with one value of the terms."""

    models: LeafModels
    mixture: Mixture
    expected: Floats  # of each part, as `LeafModels.expected` gives it

    def means(self) -> Floats:
        return self.mixture.mean(self.expected)

    def survival(self, times: Floats) -> Floats:
        """Rows x times."""
        by_time = np.transpose([curve.at(times) for curve in self.models.baselines])
        found = np.empty((self.mixture.n, len(times)))
        for k, by_leaf in enumerate(by_time):
            found[:, k] = self.mixture.mean(by_leaf[self.mixture.leaves] ** self.expected)
        return found

    def medians(self) -> Floats:
        return mixed_medians(self.mixture, self.models.baselines, self.expected)


def with_terms(models: LeafModels, mixture: Mixture, terms: Sequence[Floats]) -> ModelledRows:
    """`terms` are by row."""
    return _modelled(models, mixture, [values[mixture.rows] for values in terms])


def _modelled(models: LeafModels, mixture: Mixture, by_part: Sequence[Floats]) -> ModelledRows:
    distances = models.distances(mixture.leaves, by_part)
    return ModelledRows(models, mixture, models.expected(mixture.leaves, distances))


def place_with_terms(
    router: Router, models: LeafModels, data: Table, imputer: Imputations | None
) -> tuple[ModelledRows, Any]:
    """With the rows' labels."""
    structure = router.structure
    terms, (values, index) = read_terms(structure, data), read_rows(structure, data)
    n = len(index)
    if imputer is None:
        found = as_mixture(structure, router.reached(values, n, data))
        return with_terms(models, found, terms), index
    has_hole = meets_a_hole(structure, values, n) | np.isnan([np.zeros(n), *terms]).any(axis=0)
    whole = as_mixture(structure, reach(structure, values, n)).of_rows(~has_hole)
    pieces, rows = [with_terms(models, whole, terms)], np.flatnonzero(has_hole)
    new = imputed_rows(structure, imputer, data, rows)
    variables = [column.variable for column in models.model.columns]
    columns = [matched(one, new.named(one.column_name, "The tree")) for one in variables]
    for j, own in enumerate(reach_in_imputations(structure, new, rows, n)):
        places = rows.searchsorted(own.rows)
        pieces.append(_modelled(models, own, [column.completed(j)[places] for column in columns]))
    expected = np.concatenate([piece.expected for piece in pieces])
    return ModelledRows(models, joined([piece.mixture for piece in pieces]), expected), index
