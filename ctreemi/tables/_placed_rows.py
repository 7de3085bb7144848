"""A table's rows in a tree's leaves, in every imputation, with their weights."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctreemi._data.columns import Column, Flags, Floats, Indices, Variable
from ctreemi._data.design import ImputedColumns, imputations_or_table
from ctreemi._data.encoding import encode_table
from ctreemi._data.imputations import Imputations, Origin
from ctreemi._data.sampling import SamplingPlan, read_sampling
from ctreemi._data.skips import find_skipped, with_gates
from ctreemi._data.tables import Table
from ctreemi._inference.other_rows import ready_to_impute
from ctreemi._tree.info import UNNAMED_GROUPS
from ctreemi._tree.prediction.placement import imputed_predictors
from ctreemi._tree.tree import Tree


class Cells(NamedTuple):
    """One column in every copy of the placed rows."""

    variable: Variable
    values: Floats  # NaN where it is missing or does not apply
    skipped: Flags


class PlacedRows:
    """Each row has a copy in each imputation. Copies without an outcome or a weight are left out."""

    def __init__(self, tree: Tree, data: Table | Imputations, survey_weights: Any) -> None:
        structure, source = tree.structure, imputations_or_table(data)
        if isinstance(source, pd.DataFrame):
            frame, _ = ready_to_impute(source, structure, structure.split_predictors)
            source = Imputations(frame, encode_table(frame), 1, Origin())
        self.columns = columns = ImputedColumns(source, None)
        self.m, n = columns.m, columns.n
        counts = _case_weights(tree, columns)
        survey = _survey_weights(tree, data, columns, survey_weights)
        self.is_weighted = survey is not None
        weights = counts if survey is None else counts * survey
        self._kept = np.tile(weights > 0, self.m)
        self.n_without_outcome = 0.0
        for needed in (*structure.outcomes, *(structure.model.columns if structure.model else ())):
            if column := columns.if_present(needed.variable.column_name):
                lacking = self._kept & np.isnan(self._every_copy(column).values)
                self.n_without_outcome += np.tile(counts, self.m) @ lacking / self.m
                self._kept &= ~lacking
        if not self._kept.any():
            raise ValueError("data has no row with an outcome.")
        predictors = imputed_predictors(structure, columns, structure.split_predictors)
        nodes = [
            tree.router.leaves({v: column.completed(j) for v, column in predictors.items()}, n)
            for j in range(self.m)
        ]
        self.leaf: Indices = np.searchsorted(structure.leaves, np.concatenate(nodes)[self._kept])
        self.size: Floats = np.tile(counts / self.m, self.m)[self._kept]
        self.weight: Floats = np.tile(weights, self.m)[self._kept]

    def cells(self, name: Any) -> Cells:
        variable, values, skipped = self._every_copy(self.columns.named(name, "variables"))
        return Cells(variable, values[self._kept], skipped[self._kept])

    def _every_copy(self, column: Column) -> Cells:
        skipped = np.zeros(self.m * self.columns.n, bool)
        if sources := with_gates(column, self.columns.if_present):
            found = find_skipped(str(column.variable.name), sources)
            column = found.column
            skipped = found.filled(column.mapped(np.zeros_like), 1).copies(self.m).ravel() == 1
        return Cells(column.variable, column.copies(self.m).ravel(), skipped)


def _case_weights(tree: Tree, columns: ImputedColumns) -> Floats:
    name = tree.info.options.get("weights")
    if name is None:
        return np.ones(columns.n)
    if not isinstance(name, str) or name == UNNAMED_GROUPS:
        raise ValueError(
            "The tree's case weights came from an array, so its subgroups cannot be described. "
            "Grow it with weights= the name of a column."
        )
    return np.asarray(columns.labels(name, "The tree's weights"), np.float64)


def _survey_weights(tree: Tree, data: Any, columns: ImputedColumns, given: Any) -> Floats | None:
    info = tree.info
    if given is None and data is info.imputations and info.sampling is not None:
        return info.sampling.weights
    plan = SamplingPlan(False, given, False)
    if info.sampled is not None:
        plan = plan.or_else(info.sampled.given, "tree's", columns.names)
    sampling = read_sampling(plan.without_declined(), columns.labels, check_counts=False)
    return None if sampling is None else sampling.weights
