"""The result of every fit."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctreemi.data.columns import Floats
from ctreemi.data.encoding import decode
from ctreemi.data.tables import Table
from ctreemi.display import tables, text
from ctreemi.model.info import Info
from ctreemi.model.leaves import LeafSummary, summarise
from ctreemi.model.placement import place, read_rows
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
        return tables.leaf_table(self.structure, self.info, self._summaries)

    def apply(self, data: Table) -> NDArray[np.int64]:
        """Each row's leaf id. Only the columns that the tree splits on are needed."""
        values, index = read_rows(self.structure, data)
        leaves = place(self.structure, values, len(index))
        leaves += 1
        return leaves

    def predict(self, data: Table) -> Any:
        """The mean, or the most common class, of each row's leaf.

        A table gives a Series with its index (a frame, for several outcomes), and an array gives
        an array.
        """
        values, index = read_rows(self.structure, data)
        nodes = place(self.structure, values, len(index))
        predictions = {
            outcome.variable.name: decode(outcome.variable, self._by_node(one.prediction)).take(
                nodes
            )
            for outcome, one in zip(self.structure.outcomes, self._summaries, strict=True)
        }
        (name, first), *others = predictions.items()
        if isinstance(index, range):
            return np.column_stack(list(predictions.values())) if others else np.asarray(first)
        if others:
            return pd.DataFrame(predictions, index=index)
        return pd.Series(first, index=index, name=name, copy=False)

    def predict_proba(self, data: Table) -> Any:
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
        values, index = read_rows(self.structure, data)
        table = self._by_node(np.hstack([share for _, share in shares.values()]))
        result = table.take(place(self.structure, values, len(index)), axis=0)
        if isinstance(index, range):
            return result
        columns: Any = pd.MultiIndex.from_tuples(
            [(name, level) for name, (levels, _) in shares.items() for level in levels]
        )
        if len(self.structure.outcomes) == 1:
            columns = columns.get_level_values(1)
        return pd.DataFrame(result, index=index, columns=columns, copy=False)

    def __str__(self) -> str:
        return text.tree_text(self.structure, self.info, self._summaries)

    __repr__ = __str__

    @cached_property
    def _summaries(self) -> list[LeafSummary]:
        return [summarise(self.structure, outcome) for outcome in self.structure.outcomes]

    def _by_node(self, by_leaf: Floats) -> Floats:
        table = np.zeros((len(self.structure.nodes), *by_leaf.shape[1:]))
        table[self.structure.leaves] = by_leaf
        return table
