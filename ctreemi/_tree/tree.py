"""The result of every fit."""

import dataclasses
import html
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ctreemi._base.checks import whole_number
from ctreemi._base.parallel import Seed
from ctreemi._base.writing import PathLike
from ctreemi._core import kernels
from ctreemi._data.columns import Flags
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import Table
from ctreemi._tree.figures import finish
from ctreemi._tree.info import Info
from ctreemi._tree.leaf_rows import LeafRows
from ctreemi._tree.members import merger_of
from ctreemi._tree.prediction import predictions
from ctreemi._tree.prediction.importance import permutation_importance
from ctreemi._tree.prediction.router import Router
from ctreemi._tree.render import node_tables, outlines, text
from ctreemi._tree.render.methods_paragraph import tree_report
from ctreemi._tree.render.python_code import as_python
from ctreemi._tree.render.sql import as_sql
from ctreemi._tree.render.tree_plot import plot_tree
from ctreemi._tree.responses.base import Summary
from ctreemi._tree.responses.effects import Effects
from ctreemi._tree.structure import Structure


class Tree:
    """A fitted tree. Nodes are numbered depth-first from 1, left first.

    Get one from `ctree_mi`, `ctree_stacked`, `ctree` or `load`. Tables and text are built when they
    are asked for. The examples of its methods go on from the one here.

    Attributes
    ----------
    info : Info
        How it was fitted: `formula`, `controls`, `call`, `m`, `n_original` and `n_dropped`. It has
        any `imputations` that `ctree_mi` made, and a Stack/M tree's `node_stats`.

    Examples
    --------
    >>> import ctreemi
    >>> air = ctreemi.datasets.airquality()
    >>> tree = ctreemi.ctree("Ozone ~ .", air)
    >>> tree.n_leaves, tree.depth
    (5, 3)
    """

    def __init__(
        self, structure: Structure, info: Info, summaries: list[Summary] | None = None
    ) -> None:
        self.structure = structure
        self.info = info
        if summaries is not None:  # as saved, perhaps without the rows that they came from
            self.summaries = self._shown_summaries = summaries

    @property
    def n_leaves(self) -> int:
        """The number of leaves."""
        return len(self.structure.leaves)

    @property
    def depth(self) -> int:
        """The depth of the deepest leaf. The root's is 0."""
        return int(self.structure.nodes["depth"].max())

    @property
    def splits(self) -> pd.DataFrame:
        """A row for each inner node: its variable, cut, children and test.

        Examples
        --------
        >>> tree.splits["left"][0]
        'Temp <= 82'
        """
        return node_tables.splits_table(self.structure, self.info)

    @property
    def tests(self) -> pd.DataFrame:
        """A row for each variable that was tested in each node, with its adjusted p-value.

        Examples
        --------
        >>> list(tree.tests)
        ['node_id', 'variable', 'statistic', 'df', 'p_value']
        """
        return node_tables.tests_table(self.structure, self.info)

    @property
    def surrogates(self) -> pd.DataFrame:
        """Each surrogate split, with the share of rows on which it agrees with its primary.

        Examples
        --------
        >>> list(tree.surrogates)
        ['node_id', 'rank', 'variable', 'left', 'agreement']
        """
        return node_tables.surrogates_table(self.structure)

    @property
    def coefficients(self) -> pd.DataFrame:
        """A model tree's estimates, with a row for each leaf and coefficient.

        `estimate` has its `std_error`, 95% interval, `p_value` and `fmi`. `effect` and its interval
        are the same as a difference or a ratio, which `measure` names. `note` says why a value is
        missing or was found in another way. See docs/model-trees.md.

        Examples
        --------
        >>> slopes = ctreemi.ctree("Ozone ~ Wind | Temp", air).coefficients
        >>> slopes["term"].tolist()[:2]
        ['Intercept', 'Wind']
        """
        if self._effects is None:
            raise AttributeError(
                "Only a tree with a model in each node has coefficients, as from the formula "
                "'y ~ arm | x1 + x2'. See node_table for this one's leaves."
            )
        return self._effects.coefficients(self.structure.leaves + 1)

    def node_table(self) -> pd.DataFrame:
        """Describe each leaf.

        Returns
        -------
        DataFrame
            A row for each leaf: its size, its outcome and the conditions that lead there. A
            calibrated tree adds standard errors and intervals. Its design, which `attrs["design"]`
            names, adds `n_clusters` and `weight_share`.

        Examples
        --------
        >>> tree.node_table()["effective_n"].tolist()
        [10.0, 48.0, 21.0, 30.0, 7.0]
        """
        return node_tables.leaf_table(self.structure, self.info, self._shown_summaries)

    def apply(self, data: Table) -> NDArray[np.int64]:
        """Find each row's leaf, as the exports do.

        Where `predict` shares a row with a hole between leaves, this gives it one: by a stand-in
        rule on another of the tree's split variables, or else the larger child. `to_rules` lists
        them.

        Parameters
        ----------
        data : table or array
            New rows. A table needs only the columns that the tree splits on; an array needs every
            predictor, in order.

        Returns
        -------
        ndarray
            The leaf ids.

        Examples
        --------
        >>> tree.apply({"Temp": [90], "Wind": [5]}).tolist()
        [8]
        """
        return predictions.leaf_ids(self.router, data)

    def leaf_probabilities(self, data: Table, imputer: Imputations | None = None) -> pd.DataFrame:
        """Find each row's share in each leaf.

        Parameters
        ----------
        data : table or array
            New rows. A table needs only the columns that the tree splits on; an array needs every
            predictor, in order.
        imputer : Imputations, optional
            Imputations of the training table. The result is then averaged over imputations of the
            new rows, made without their outcome. Otherwise see `predict` for holes.

        Returns
        -------
        DataFrame
            A column for each leaf id. Each row adds up to 1.

        Examples
        --------
        >>> list(tree.leaf_probabilities(air))
        [3, 5, 6, 8, 9]
        """
        return predictions.leaf_probabilities(self.router, data, imputer)

    def predict(self, data: Table, imputer: Imputations | None = None) -> Any:
        """The mean, the most likely class or the median survival of each row's leaf.

        In a tree grown on imputations, a row that lacks a split's variable is shared between the
        sides by their chances, given whichever other predictors it has. In a tree from `ctree`, or
        one that was given `missing` or `maxsurrogate`, it follows those.

        A model tree applies the leaf's regression to the row's own terms and offset, so `data`
        needs those too: in an array, after the predictors. A hole in one counts as the leaf's mean.

        Parameters
        ----------
        data : table or array
            New rows. A table needs only the columns that the tree splits on; an array needs every
            predictor, in order.
        imputer : Imputations, optional
            Imputations of the training table. The result is then averaged over imputations of the
            new rows, made without their outcome. A class or a median is that of the mixed leaves.

        Returns
        -------
        Series, DataFrame or ndarray
            A table gives a Series with its index, or a frame for several outcomes. An array gives
            an array.

        Examples
        --------
        >>> tree.predict({"Temp": [90], "Wind": [5]}).round(1).tolist()
        [81.6]
        """
        return predictions.outcomes(self.router, self.summaries, data, imputer)

    def predict_proba(self, data: Table, imputer: Imputations | None = None) -> Any:
        """The class shares of each row's leaf.

        Parameters
        ----------
        data : table or array
            New rows. A table needs only the columns that the tree splits on; an array needs every
            predictor, in order.
        imputer : Imputations, optional
            Imputations of the training table. The result is then averaged over imputations of the
            new rows, made without their outcome. Otherwise see `predict` for holes.

        Returns
        -------
        DataFrame or ndarray
            A column for each level. With several outcomes, the columns are (outcome, level) for
            each categorical one.

        Examples
        --------
        >>> list(ctreemi.ctree("factor(Month) ~ Temp", air).predict_proba(air))
        [5, 6, 7, 8, 9]
        """
        return predictions.class_probabilities(self.router, self.summaries, data, imputer)

    def predict_quantiles(
        self,
        data: Table,
        quantiles: ArrayLike = (0.1, 0.5, 0.9),
        imputer: Imputations | None = None,
    ) -> pd.DataFrame:
        """Quantiles of one numeric outcome in each row's leaf.

        Parameters
        ----------
        data : table or array
            New rows. A table needs only the columns that the tree splits on; an array needs every
            predictor, in order.
        quantiles : array-like
            Numbers from 0 to 1.
        imputer : Imputations, optional
            Imputations of the training table. The result is then averaged over imputations of the
            new rows, made without their outcome. Otherwise see `predict` for holes.

        Returns
        -------
        DataFrame
            A column for each quantile.

        Examples
        --------
        >>> tree.predict_quantiles(air, [0.25, 0.75]).shape
        (153, 2)
        """
        return predictions.quantiles(self.router, self._rows, data, quantiles, imputer)

    def predict_survival(
        self, data: Table, times: ArrayLike, imputer: Imputations | None = None
    ) -> pd.DataFrame:
        """The Kaplan-Meier chance of surviving past each time, in each row's leaf.

        In a model tree it is the chance by the leaf's Cox model, for the row's own terms.

        Parameters
        ----------
        data : table or array
            New rows. A table needs only the columns that the tree splits on; an array needs every
            predictor, in order.
        times : array-like
            In the units of the outcome.
        imputer : Imputations, optional
            Imputations of the training table. The result is then averaged over imputations of the
            new rows, made without their outcome. Otherwise see `predict` for holes.

        Returns
        -------
        DataFrame
            A column for each time.

        Examples
        --------
        >>> lives = ctreemi.ctree("Surv(Wind, hot) ~ Month", air.assign(hot=air["Temp"] > 80))
        >>> list(lives.predict_survival(air, [5, 10]))
        [5.0, 10.0]
        """
        return predictions.survival(self.router, self.summaries[0], data, times, imputer)

    def survival_curves(self) -> pd.DataFrame:
        """Each leaf's Kaplan-Meier curve; in a model tree, its Cox model's at its mean terms.

        Returns
        -------
        DataFrame
            A row for each time in each leaf, with the chance of surviving past it. A Kaplan-Meier
            curve adds its 95% band, and the numbers of rows at risk and censored at that time.

        Examples
        --------
        >>> lives = ctreemi.ctree("Surv(Wind, hot) ~ Month", air.assign(hot=air["Temp"] > 80))
        >>> list(lives.survival_curves())
        ['node_id', 'time', 'survival', 'lower', 'upper', 'at_risk', 'censored']
        """
        return node_tables.curves_table(self.structure, self._shown_summaries[0])

    def variable_importance(
        self, data: Table, permutations: int = 10, seed: Seed = None, *, survey_weights: Any = None
    ) -> "pd.Series[float]":
        """How much shuffling each predictor raises the squared error.

        The error is the Brier score for classes, and that of the levels' positions for ordered
        ones, or of the log-rank scores for survival. In a model tree it is that of the model's
        predictions. Its terms are not shuffled. Under `center_by`, the outcome is centred first.

        Parameters
        ----------
        data : table
            Rows with their outcome, best held out.
        permutations : int
            How often each predictor is shuffled.
        seed : int or Generator, optional
            Makes the shuffles repeatable.
        survey_weights : column name or array, optional
            Those of `data`. By default the tree's own column, if it had one; False for none.
            Counts of cases go here too.

        Returns
        -------
        Series
            The rise for each predictor, largest first.

        Examples
        --------
        >>> tree.variable_importance(air, seed=1).index[0]
        'Temp'
        """
        models = self._effects.models if self._effects else None
        return permutation_importance(
            self.router, self.info, models, data, permutations, seed, survey_weights
        )

    def prune(self, node_ids: int | Iterable[int]) -> "Tree":
        """Turn some nodes into leaves.

        Parameters
        ----------
        node_ids : int or iterable of int
            The nodes whose subtrees are removed.

        Returns
        -------
        Tree
            A new tree, with its nodes numbered afresh.

        Examples
        --------
        >>> tree.prune([2, 7]).n_leaves
        2
        """
        keep = np.ones(len(self.structure.nodes), bool)
        for node_id in node_ids if isinstance(node_ids, Iterable) else [node_ids]:
            keep[whole_number("A node id", node_id, 1, len(keep)) - 1] = False
        return self.keeping(keep, pruned_by_hand=True)

    def keeping(self, splits: Flags, **notes: Any) -> "Tree":
        """For ctreemi's own use; `prune` does the same by node ids.

        Parameters
        ----------
        splits : array of bool
            For each node, whether its split stays.
        **notes
            Fields to replace in `info`.

        Returns
        -------
        Tree
            A new tree with the marked splits.

        Examples
        --------
        >>> tree.keeping(tree.structure.nodes["depth"] == 0).n_leaves
        2
        """
        pruned = self.structure._replace(nodes=kernels.prune(self.structure.nodes, splits))
        info = dataclasses.replace(self.info.after_pruning(pruned), **notes)
        if len(pruned.members):
            return Tree(pruned, info)
        merger = merger_of(self.structure, pruned, coverage := info.saved_coverage)
        info.saved_coverage = coverage and coverage.merged(merger)
        return Tree(pruned, info, [summary.merged(merger) for summary in self.summaries])

    def report(self) -> str:
        """Write a methods paragraph.

        Returns
        -------
        str
            The paragraph, with this tree's settings, and its references.

        Examples
        --------
        >>> tree.report()[:36]
        'We grew a conditional inference tree'
        """
        said = [sentence for summary in self.summaries for sentence in summary.methods_sentences()]
        return tree_report(self.structure, self.info, said)

    def plot(
        self,
        path: PathLike | None = None,
        *,
        size: float | tuple[float, float] | None = None,
        layout: str = "auto",
        panel: str | None = None,
        labels: bool | Mapping[Any, str] = True,
        digits: int | None = None,
        colors: str | Sequence[Any] | None = None,
        depth: int | None = None,
        figure: Any = None,
    ) -> Any:
        """Draw the tree, to fit a journal's page with text of 6 pt or more. See docs/figures.md.

        Parameters
        ----------
        path : str or Path, optional
            A file to write, in the format that its ending names.
        size : float or (float, float), optional
            The width, or the width and the height, in inches. By default, what the tree needs.
        layout : str
            "top-down", or "sideways" with a row for each leaf. "auto" is top-down for up to 8
            leaves, if their words fit.
        panel : str, optional
            What each leaf shows: "box", "interval", "bars", "curve", "line" or "text". The default
            suits the outcome.
        labels : bool or mapping
            Whether to use the file's labels of variables and values; or labels of your own by
            column, which come before the file's.
        digits : int, optional
            The decimal places of the leaves' estimates.
        colors : str or list, optional
            "grey", or matplotlib colours: one for each class or term. The first is the main one.
        depth : int, optional
            Draw the nodes at this depth as leaves. Every node keeps its id.
        figure : matplotlib Figure or SubFigure, optional
            Draw into this one, and fill it.

        Returns
        -------
        matplotlib.figure.Figure
            The drawing, or `figure` if that was given.

        Examples
        --------
        >>> figure = tree.plot("tree.png", size=5, labels={"Temp": "Temperature"})
        """
        shown = self
        if depth is not None and whole_number("depth", depth, 0) < self.depth:
            shown = self.keeping(self.structure.nodes["depth"] < depth)
        drawing = plot_tree(
            shown.structure,
            shown.info,
            shown._completed_summaries,
            size=size,
            layout=layout,
            panel=panel,
            labels=labels,
            digits=digits,
            colors=colors,
            figure=figure,
            whole=self.structure,
        )
        finish(drawing.figure, path)  # a SubFigure's is the whole
        return drawing

    def save(self, path: PathLike, with_rows: bool = False) -> None:
        """Write a file for `load`. docs/files.md says exactly what it holds.

        Parameters
        ----------
        path : str or Path
            The file to write.
        with_rows : bool
            Add each training row's outcome and leaf, which `predict_quantiles` and
            `variable_importance` need.

        Examples
        --------
        >>> tree.save("tree.ctreemi")
        >>> ctreemi.load("tree.ctreemi").n_leaves
        5
        """
        from ctreemi._io.saved.trees import save_tree  # files are a layer above trees

        summaries = self._completed_summaries
        save_tree(path, self.structure, self.info, summaries, self.router.guides, with_rows)

    def to_text(self, surrogates: bool = False) -> str:
        """The tree as `print` shows it.

        Parameters
        ----------
        surrogates : bool
            Also list each split's surrogates.

        Returns
        -------
        str
            A heading, a line for each node, and any footnotes.

        Examples
        --------
        >>> tree.to_text().splitlines()[3]
        '[1] all rows: split on Temp, p < 0.001'
        """
        return text.tree_text(self.structure, self.info, self._shown_summaries, surrogates)

    def to_rules(self) -> str:
        """The tree as rules in words.

        Returns
        -------
        str
            A line for each leaf, and then how each split places a missing value.

        Examples
        --------
        >>> tree.to_rules().splitlines()[0]
        '[3] if Temp <= 82 and Wind <= 6.9: mean 55.6, sd 49.4 (n = 10)'
        """
        return outlines.as_rules(self.router.rules, self.info, self._shown_summaries)

    def to_sql(self, dialect: str = "standard") -> str:
        """The tree as SQL. docs/trees.md says how each kind of column may be stored.

        Parameters
        ----------
        dialect : str
            "sqlite", "duckdb", "postgresql", "mariadb" or its synonym "mysql". The default,
            "standard", runs on the first three, and is a syntax error on MariaDB.

        Returns
        -------
        str
            An expression for the leaf id, as `apply` gives it.

        Examples
        --------
        >>> query = f"SELECT {tree.to_sql('sqlite')} AS leaf FROM air"
        """
        return as_sql(self.router.rules, dialect)

    def to_python(self, name: str = "leaf_of") -> str:
        """The tree as Python that needs no library.

        Parameters
        ----------
        name : str
            The name of the function.

        Returns
        -------
        str
            The source of a function from one row, as a mapping, to its leaf id.

        Examples
        --------
        >>> exec(tree.to_python(), namespace := {})
        >>> namespace["leaf_of"]({"Temp": 90, "Wind": 5})
        8
        """
        return as_python(self.router.rules, name)

    def to_graphviz(self) -> str:
        """The tree for Graphviz.

        Returns
        -------
        str
            A graph in the DOT language.

        Examples
        --------
        >>> tree.to_graphviz().splitlines()[0]
        'digraph tree {'
        """
        return outlines.as_graphviz(self.structure, self.info, self._shown_summaries)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.to_text())}</pre>"

    @cached_property
    def summaries(self) -> list[Summary]:
        """Each outcome in every leaf. Like `structure`, it is for ctreemi's own use."""
        return [response.summarise(self._rows) for response in self.structure.leaf_responses]

    @cached_property
    def router(self) -> Router:
        """It places new rows, and is for ctreemi's own use too."""
        return Router(self.structure, self.info)

    @cached_property
    def _shown_summaries(self) -> list[Summary]:
        """With any intervals, which a prediction should not wait for."""
        return [
            one.with_intervals(self._rows) if one.shows_intervals(self.info.has_intervals) else one
            for one in self.summaries
        ]

    @cached_property
    def _completed_summaries(self) -> list[Summary]:
        """With all that a figure, a paper's table or a file needs."""
        return [one.completed(self._rows) for one in self._shown_summaries]

    @property
    def _effects(self) -> Effects | None:
        """A model tree's one summary."""
        return None if self.structure.model is None else cast(Effects, self.summaries[0])

    @cached_property
    def _rows(self) -> LeafRows:
        return self.info.leaf_rows(self.structure)
