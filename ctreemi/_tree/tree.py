"""The result of every fit."""

import dataclasses
import html
from collections.abc import Iterable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ctreemi._base.checks import whole_number
from ctreemi._base.parallel import Seed
from ctreemi._base.writing import PathLike
from ctreemi._core import kernels
from ctreemi._data.columns import Flags
from ctreemi._data.encoding import decode
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import Table
from ctreemi._io.saved import archive
from ctreemi._io.saved.trees import pack_tree
from ctreemi._tree.curves import Curve
from ctreemi._tree.info import CalibratedInfo, Info, StackedInfo
from ctreemi._tree.leaves import (
    LeafSummary,
    leaf_quantiles,
    merge_summaries,
    summarise,
    with_box,
    with_intervals,
)
from ctreemi._tree.placement import leaf_shares, place, read_rows
from ctreemi._tree.prediction import averaged, expected, permutation_importance
from ctreemi._tree.render import node_tables, outlines, text
from ctreemi._tree.render.figures import finish
from ctreemi._tree.render.methods_paragraph import tree_report
from ctreemi._tree.render.python_code import as_python
from ctreemi._tree.render.sql import as_sql
from ctreemi._tree.render.tree_plot import plot_tree
from ctreemi._tree.structure import Structure


class Tree:
    """A fitted tree. Nodes are numbered depth-first from 1, left first.

    `info` says how it was fitted. Tables and text are built when they are asked for.
    """

    def __init__(
        self, structure: Structure, info: Info, summaries: list[LeafSummary] | None = None
    ) -> None:
        self.structure = structure
        self.info: Any = info  # its fields depend on the method
        if summaries is not None:  # as saved, perhaps without the rows that they came from
            self._summaries = self._shown_summaries = summaries

    @property
    def n_leaves(self) -> int:
        return len(self.structure.leaves)

    @property
    def depth(self) -> int:
        return int(self.structure.nodes["depth"].max())

    @property
    def splits(self) -> pd.DataFrame:
        """A row for each inner node."""
        return node_tables.splits_table(self.structure, self.info)

    @property
    def tests(self) -> pd.DataFrame:
        """A row for each variable that was tested in each node, with its adjusted p-value."""
        return node_tables.tests_table(self.structure, self.info)

    @property
    def surrogates(self) -> pd.DataFrame:
        """Each surrogate split, with the share of rows on which it agrees with its primary."""
        return node_tables.surrogates_table(self.structure)

    def node_table(self) -> pd.DataFrame:
        """A row for each leaf: its size, its outcome and the conditions that lead there."""
        return node_tables.leaf_table(self.structure, self.info, self._shown_summaries)

    def apply(self, data: Table) -> NDArray[np.int64]:
        """Each row's leaf id. Only the columns that the tree splits on are needed."""
        values, index = read_rows(self.structure, data)
        leaves = place(self.structure, values, len(index))
        leaves += 1
        return leaves

    def leaf_probabilities(self, data: Table, imputer: Imputations | None = None) -> pd.DataFrame:
        """For each row, its share in each leaf, with the leaf ids as the columns."""
        shares, index = averaged(
            self.structure, partial(leaf_shares, self.structure), data, imputer
        )
        return pd.DataFrame(shares, index, self.structure.leaves + 1, copy=False)

    def predict(self, data: Table, imputer: Imputations | None = None) -> Any:
        """The mean, the most likely class or the median survival of each row's leaf.

        Holes follow the tree's policy. With an `imputer`, the result is instead averaged over
        imputations of the rows, made by its models and without their outcome.

        A table gives a Series with its index (a frame, for several outcomes), and an array gives
        an array.
        """
        structure = self.structure
        mixes = imputer is not None or kernels.Policy.DISTRIBUTE in structure.nodes["policy"]
        parts = [
            one.shares if mixes and one.shares is not None else one.prediction[:, None]
            for one in self._summaries
        ]
        found, index = expected(structure, np.hstack(parts), data, imputer)
        blocks = np.split(found, np.cumsum([part.shape[1] for part in parts])[:-1], axis=1)
        predictions = {
            variable.name: decode(
                variable,
                1.0 * block.argmax(axis=1) if mixes and variable.is_categorical else block[:, 0],
            )
            for variable, block in zip(structure.responses, blocks, strict=True)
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
            variable.name: (variable.levels, summary.shares)
            for variable, summary in zip(self.structure.responses, self._summaries, strict=True)
            if summary.shares is not None
        }
        if not shares:
            raise ValueError(
                "predict_proba needs a categorical outcome. To treat numbers as classes, "
                "fit with factor(y) in the formula."
            )
        result, index = expected(
            self.structure, np.hstack([s for _, s in shares.values()]), data, imputer
        )
        if isinstance(index, range):
            return result
        columns: Any = pd.MultiIndex.from_tuples(
            [(name, level) for name, (levels, _) in shares.items() for level in levels]
        )
        if len(self.structure.responses) == 1:
            columns = columns.get_level_values(1)
        return pd.DataFrame(result, index=index, columns=columns, copy=False)

    def predict_quantiles(
        self,
        data: Table,
        quantiles: ArrayLike = (0.1, 0.5, 0.9),
        imputer: Imputations | None = None,
    ) -> pd.DataFrame:
        """Quantiles of the outcome in each row's leaf, one in each column."""
        shares = np.atleast_1d(np.asarray(quantiles, np.float64))
        variable, *others = (outcome.variable for outcome in self.structure.outcomes)
        if others or variable.is_categorical:
            raise ValueError("predict_quantiles needs one numeric outcome.")
        if shares.ndim != 1 or not np.all((shares >= 0) & (shares <= 1)):
            raise ValueError("quantiles must lie from 0 to 1.")
        found, index = expected(
            self.structure,
            leaf_quantiles(self.structure, self.structure.outcomes[0], shares),
            data,
            imputer,
        )
        return pd.DataFrame(
            {q: decode(variable, x) for q, x in zip(shares, found.T, strict=True)}, index
        )

    def predict_survival(
        self, data: Table, times: ArrayLike, imputer: Imputations | None = None
    ) -> pd.DataFrame:
        """The Kaplan-Meier chance of surviving past each time, one in each column."""
        grid = np.atleast_1d(np.asarray(times, np.float64))
        by_leaf = np.array([curve.at(grid) for curve in self._curves()])
        return pd.DataFrame(*expected(self.structure, by_leaf, data, imputer), grid)

    def survival_curves(self) -> pd.DataFrame:
        """Each leaf's Kaplan-Meier curve: node_id, time and survival."""
        return pd.concat(
            [
                pd.DataFrame({"node_id": leaf + 1, "time": curve.times, "survival": curve.survival})
                for leaf, curve in zip(self.structure.leaves, self._curves(), strict=True)
            ],
            ignore_index=True,
        )

    def variable_importance(
        self, data: Table, permutations: int = 10, seed: Seed = None
    ) -> "pd.Series[float]":
        """How much shuffling each predictor raises the squared error on `data`, best held out.

        The error is the Brier score for classes, and that of the log-rank scores for survival.
        """
        return permutation_importance(self.structure, data, permutations, seed)

    def prune(self, node_ids: int | Iterable[int]) -> "Tree":
        """A new tree in which these nodes are leaves. Its nodes are numbered afresh."""
        keep = np.ones(len(self.structure.nodes), bool)
        for node_id in node_ids if isinstance(node_ids, Iterable) else [node_ids]:
            keep[whole_number("A node id", node_id, 1, len(keep)) - 1] = False
        return self.keeping(keep, pruned_by_hand=True)

    def keeping(self, splits: Flags, **notes: Any) -> "Tree":
        """A new tree with only the marked splits, and with `notes` set in its info."""
        structure = self.structure._replace(nodes=kernels.prune(self.structure.nodes, splits))
        if isinstance(self.info, StackedInfo):
            notes["n_splits_after"] = len(structure.inner_nodes)
        has_rows = len(structure.members) > 0
        summaries = (
            None if has_rows else merge_summaries(self.structure, structure, self._summaries)
        )
        return Tree(structure, dataclasses.replace(self.info, **notes), summaries)

    def report(self) -> str:
        """A methods paragraph with this tree's settings, and its references."""
        return tree_report(self.structure, self.info)

    def plot(self, path: PathLike | None = None) -> Any:
        """Draw the tree, save it to any `path`, and return the matplotlib figure.

        A box spans the quartiles, its whiskers 5% to 95%, and its diamond is the mean.
        """
        return finish(plot_tree(self.structure, self.info, self._with_boxes(self._summaries)), path)

    def save(self, path: PathLike, with_rows: bool = False) -> None:
        """Write a file for `load`. docs/files.md says exactly what it holds.

        `with_rows` adds each training row's outcome and leaf, which `predict_quantiles` and
        `variable_importance` need.
        """
        summaries = self._with_boxes(self._shown_summaries)
        archive.save(path, "tree", pack_tree(self.structure, self.info, summaries, with_rows))

    def to_text(self, surrogates: bool = False) -> str:
        return text.tree_text(self.structure, self.info, self._shown_summaries, surrogates)

    def to_rules(self) -> str:
        """A line for each leaf, and then how each split places a missing value."""
        return outlines.as_rules(self.structure, self.info, self._shown_summaries)

    def to_sql(self, dialect: str = "standard") -> str:
        """Return an SQL expression for the leaf id, as `apply` gives it.

        `dialect` is "sqlite", "duckdb", "postgresql", "mariadb" or its synonym "mysql". The
        default, "standard", runs on the first three, and is a syntax error on MariaDB.
        docs/trees.md says how each kind of column may be stored. For example:

            connection.execute(f"SELECT {tree.to_sql('sqlite')} AS leaf FROM patients")
        """
        return as_sql(self.structure, dialect)

    def to_python(self, name: str = "leaf_of") -> str:
        """The source of a function from one row to its leaf id, which needs no library."""
        return as_python(self.structure, name)

    def to_graphviz(self) -> str:
        return outlines.as_graphviz(self.structure, self.info, self._shown_summaries)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.to_text())}</pre>"

    def _with_boxes(self, summaries: list[LeafSummary]) -> list[LeafSummary]:
        pairs = zip(self.structure.outcomes, summaries, strict=False)
        return [with_box(self.structure, outcome, summary) for outcome, summary in pairs]

    @cached_property
    def _summaries(self) -> list[LeafSummary]:
        return summarise(self.structure)

    @cached_property
    def _shown_summaries(self) -> list[LeafSummary]:
        if not isinstance(self.info, CalibratedInfo):
            return self._summaries
        pairs = zip(self.structure.outcomes, self._summaries, strict=False)
        return [with_intervals(self.structure, outcome, summary) for outcome, summary in pairs]

    def _curves(self) -> list[Curve]:
        if self._summaries[0].curves is None:
            raise ValueError("This needs a tree whose outcome is Surv(time, event).")
        return self._summaries[0].curves
