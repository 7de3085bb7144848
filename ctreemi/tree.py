"""The result of every fit."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctreemi.data.columns import Floats
from ctreemi.data.design import ImputedColumns
from ctreemi.data.encoding import decode
from ctreemi.data.functions import matched
from ctreemi.data.imputations import Imputations
from ctreemi.data.tables import Table, as_frame
from ctreemi.display import tables, text
from ctreemi.display.report import tree_report
from ctreemi.imputation.new_rows import impute_new
from ctreemi.model.info import CalibratedInfo, Info
from ctreemi.model.leaves import LeafSummary, summarise, with_intervals
from ctreemi.model.placement import is_matrix, place, place_imputed, read_rows
from ctreemi.model.structure import Structure


class Tree:
    """A fitted tree. Nodes are numbered depth-first from 1, left first.

    `info` says how it was fitted. Tables and text are built when they are asked for.
    """

    def __init__(self, structure: Structure, info: Info) -> None:
        self.structure = structure
        self.info: Any = info  # its fields depend on the method

    @property
    def n_leaves(self) -> int:
        return len(self.structure.leaves)

    @property
    def depth(self) -> int:
        return int(self.structure.nodes["depth"].max())

    @property
    def splits(self) -> pd.DataFrame:
        """A row for each inner node."""
        return tables.splits_table(self.structure, self.info)

    @property
    def tests(self) -> pd.DataFrame:
        """A row for each variable that was tested in each node, with its adjusted p-value."""
        return tables.tests_table(self.structure, self.info)

    def node_table(self) -> pd.DataFrame:
        """A row for each leaf: its size, its outcome and the conditions that lead there."""
        return tables.leaf_table(self.structure, self.info, self._shown_summaries)

    def apply(self, data: Table) -> NDArray[np.int64]:
        """Each row's leaf id. Only the columns that the tree splits on are needed."""
        values, index = read_rows(self.structure, data)
        leaves = place(self.structure, values, len(index))
        leaves += 1
        return leaves

    def leaf_probabilities(self, data: Table, imputer: Imputations | None = None) -> pd.DataFrame:
        """For each row, its share in each leaf, with the leaf ids as the columns."""
        shares, index = self._expected(np.eye(self.n_leaves), data, imputer)
        return pd.DataFrame(shares, index, self.structure.leaves + 1)

    def predict(self, data: Table, imputer: Imputations | None = None) -> Any:
        """The mean, or the most likely class, of each row's leaf.

        Holes follow the tree's policy. With an `imputer`, the result is instead averaged over
        imputations of the rows, made by its models and without their outcome.

        A table gives a Series with its index (a frame, for several outcomes), and an array gives
        an array.
        """
        if imputer is None:
            values, index = read_rows(self.structure, data)
            nodes = place(self.structure, values, len(index))
            found = [self._by_node(one.prediction).take(nodes) for one in self._summaries]
        else:
            parts = [
                s.prediction[:, None] if s.shares is None else s.shares for s in self._summaries
            ]
            expected, index = self._expected(np.hstack(parts), data, imputer)
            blocks = np.split(expected, np.cumsum([part.shape[1] for part in parts[:-1]]), axis=1)
            found = [
                block[:, 0] if one.shares is None else block.argmax(axis=1).astype(np.float64)
                for one, block in zip(self._summaries, blocks, strict=True)
            ]
        predictions = {
            outcome.variable.name: decode(outcome.variable, codes)
            for outcome, codes in zip(self.structure.outcomes, found, strict=True)
        }
        (name, first), *others = predictions.items()
        if isinstance(index, range):
            return np.column_stack(list(predictions.values())) if others else np.asarray(first)
        if others:
            return pd.DataFrame(predictions, index=index)
        return pd.Series(first, index=index, name=name, copy=False)

    def predict_proba(self, data: Table, imputer: Imputations | None = None) -> Any:
        """The class shares of each row's leaf, with a column for each level.

        With several outcomes, the columns are (outcome, level) for each categorical one.
        """
        shares = {
            outcome.variable.name: (outcome.variable.levels, summary.shares)
            for outcome, summary in zip(self.structure.outcomes, self._summaries, strict=True)
            if summary.shares is not None
        }
        if not shares:
            raise ValueError(
                "predict_proba needs a categorical outcome. To treat numbers as classes, "
                "fit with factor(y) in the formula."
            )
        result, index = self._expected(np.hstack([s for _, s in shares.values()]), data, imputer)
        if isinstance(index, range):
            return result
        columns: Any = pd.MultiIndex.from_tuples(
            [(name, level) for name, (levels, _) in shares.items() for level in levels]
        )
        if len(self.structure.outcomes) == 1:
            columns = columns.get_level_values(1)
        return pd.DataFrame(result, index=index, columns=columns, copy=False)

    def report(self) -> str:
        """A methods paragraph with this tree's settings, and its references."""
        return tree_report(self.structure, self.info)

    def __str__(self) -> str:
        return text.tree_text(self.structure, self.info, self._shown_summaries)

    __repr__ = __str__

    @cached_property
    def _summaries(self) -> list[LeafSummary]:
        return [summarise(self.structure, outcome) for outcome in self.structure.outcomes]

    @cached_property
    def _shown_summaries(self) -> list[LeafSummary]:
        if not isinstance(self.info, CalibratedInfo):
            return self._summaries
        pairs = zip(self.structure.outcomes, self._summaries, strict=True)
        return [with_intervals(self.structure, outcome, summary) for outcome, summary in pairs]

    def _expected(
        self, by_leaf: Floats, data: Table, imputer: Imputations | None
    ) -> tuple[Floats, Any]:
        """Each row's average of its leaves' rows of `by_leaf`; and the rows' labels."""
        structure, table = self.structure, self._by_node(by_leaf)
        if imputer is None:
            values, index = read_rows(structure, data)
            return table.take(place(structure, values, len(index)), axis=0), index
        outcomes = {str(outcome.variable.column_name) for outcome in structure.outcomes}
        unknown = [name for name in getattr(imputer, "names", ()) if str(name) in outcomes]
        new = ImputedColumns(impute_new(imputer, data, outcome=unknown), None)
        columns = {
            v: matched(variable, new.named(variable.column_name, "The tree"))
            for v in structure.split_predictors
            for variable in [structure.predictors[v]]
        }
        total = sum(table[nodes] for nodes in place_imputed(structure, columns, new.n, new.m))
        return np.asarray(total) / new.m, range(new.n) if is_matrix(data) else as_frame(data).index

    def _by_node(self, by_leaf: Floats) -> Floats:
        table = np.zeros((len(self.structure.nodes), *by_leaf.shape[1:]))
        table[self.structure.leaves] = by_leaf
        return table
