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
from ctreemi._fit.case_weights import case_counts
from ctreemi._inference.other_rows import ready_to_impute
from ctreemi._tree.prediction.placement import imputed_predictors
from ctreemi._tree.tree import Tree


class Cells(NamedTuple):
    """One column in every copy of the placed rows."""

    variable: Variable
    values: Floats  # NaN where it is missing or does not apply
    skipped: Flags


class PlacedRows:
    """Each row has a copy in each imputation. Those without an outcome or a weight are left out."""

    def __init__(
        self, tree: Tree, data: Table | Imputations, weights: Any, survey_weights: Any
    ) -> None:
        structure, source = tree.structure, imputations_or_table(data)
        if isinstance(source, pd.DataFrame):
            frame, _ = ready_to_impute(source, structure, structure.split_predictors)
            source = Imputations(frame, encode_table(frame), 1, Origin())
        self.columns = columns = ImputedColumns(source, None)
        self.m, n = columns.m, columns.n
        counts = _case_weights(tree, columns, weights)
        survey = _survey_weights(tree, data, columns, survey_weights)
        self.is_weighted = survey is not None
        by_row = counts if survey is None else counts * survey
        self._kept = np.tile(by_row > 0, self.m)
        self.n_without_outcome = 0.0
        for needed in (*structure.outcomes, *(structure.model.columns if structure.model else ())):
            if column := columns.if_present(needed.variable.column_name):
                lacking = self._kept & np.isnan(self._every_copy(column).values)
                self.n_without_outcome += float(np.tile(counts, self.m) @ lacking) / self.m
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
        self.weight: Floats = np.tile(by_row, self.m)[self._kept]

    def cells(self, name: str) -> Cells:
        if self.m > 1 and self.columns.if_present(name) is None:
            raise ValueError(
                f"The imputations have no column {name!r}. Those that a fit makes hold only its "
                "formula's columns and its auxiliary ones."
            )
        variable, values, skipped = self._every_copy(self.columns.named(name, "variables"))
        return Cells(variable, values[self._kept], skipped[self._kept])

    def _every_copy(self, column: Column) -> Cells:
        skipped = np.zeros(self.m * self.columns.n, bool)
        if sources := with_gates(column, self.columns.if_present):
            found = find_skipped(str(column.variable.name), sources)
            column = found.column
            skipped = found.filled(column.mapped(np.zeros_like), 1).copies(self.m).ravel() == 1
        return Cells(column.variable, column.copies(self.m).ravel(), skipped)


def _case_weights(tree: Tree, columns: ImputedColumns, given: Any) -> Floats:
    if given is None and _has_case_weights(tree):
        raise ValueError(
            "The tree was grown with case weights. Give these rows' own to tables.subgroups as "
            "weights=, or pass weights=False if they have none."
        )
    if given is None or given is False:
        return np.ones(columns.n)
    return case_counts(columns.labels(given, "weights"), (), are_counts=True)


def _has_case_weights(tree: Tree) -> bool:
    """A tree does not record them, but they show in its sizes."""
    structure, info = tree.structure, tree.info
    if info.method != "ctree":
        return False
    n_placed = info.n_original - info.n_dropped - info.n_skipped
    return bool(np.any(structure.members["weight"] > 1) or structure.nodes["weight"][0] != n_placed)


def _survey_weights(tree: Tree, data: Any, columns: ImputedColumns, given: Any) -> Floats | None:
    info, plan = tree.info, SamplingPlan(False, given, False)
    own = info.sampling if given is None and data is info.imputations else None
    if own is not None and len(own.clusters) == columns.n:
        return own.weights
    if info.sampled is not None:
        plan = plan.or_else(info.sampled.given, "tree's", columns.names)
    sampling = read_sampling(plan.without_declined(), columns.labels, check_counts=False)
    return None if sampling is None else sampling.weights
