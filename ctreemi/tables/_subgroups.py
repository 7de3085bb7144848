"""Who is in each leaf: the table that a paper prints first."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from ctreemi._base.limits import at_most
from ctreemi._data.columns import Flags, Floats, Indices
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import Table, as_names
from ctreemi._tree.tree import Tree
from ctreemi._tree.value_text import variable_label
from ctreemi.tables import _cells as cells
from ctreemi.tables._layout import Row
from ctreemi.tables._placed_rows import Cells, PlacedRows
from ctreemi.tables._results import Result, parts_of
from ctreemi.tables._text_table import TextTable
from ctreemi.tables._wording import leaf_texts, level_of

_FEWEST_ROWS = 3  # the mean and SD of fewer would give their values away
_MOST_LEVELS = 100
_MOST_SUMMARIES = 100_000


def subgroups(
    result: Result,
    data: Table | Imputations = None,
    variables: Hashable | Sequence[Hashable] = None,
    *,
    medians: Hashable | Sequence[Hashable] = (),
    weights: Any = None,
    survey_weights: Any = None,
    decimals: int | None = None,
) -> TextTable:
    """Describe the rows in each leaf: mean (SD), median [quartiles] or n (%).

    Parameters
    ----------
    result : Tree, Confirmation or the result of `discover_confirm`
        Its tree gives the subgroups.
    data : table or Imputations, optional
        The rows to describe. By default, the imputations that `ctree_mi` made.
    variables : column names, optional
        By default, those that the tree splits on; if there are none, its outcomes.
    medians : column names, optional
        Those that get a median and quartiles. They are added to `variables`.
    weights : column name or array, optional
        Case counts, which a `ctree` that had them needs again; False for none.
    survey_weights : column name or array, optional
        By default the tree's own, if it had any; False for none.
    decimals : int, optional
        Of means, medians and their spreads. By default they suit each variable.

    Returns
    -------
    TextTable
        A column for all rows, and one for each leaf.

    Examples
    --------
    >>> air = ctreemi.datasets.airquality()
    >>> table = ctreemi.tables.subgroups(ctreemi.ctree("Ozone ~ .", air), air, ["Temp", "Wind"])
    >>> table.to_frame()["All"].tolist()
    ['116', '77.9 (9.5)', '9.86 (3.57)']
    """
    (tree, _), decimals = parts_of(result), cells.checked_decimals(decimals)
    whose = ["These are the rows that grew the tree."] if data is None else []
    data = tree.info.imputations if data is None else data
    if data is None:
        raise ValueError("This tree holds no table. Pass the rows to describe as data.")
    placed, by_median = PlacedRows(tree, data, weights, survey_weights), as_names(medians)
    names = _default_variables(tree) if variables is None else as_names(variables)
    names = list(dict.fromkeys([*names, *by_median]))
    at_most("Variables by leaves", len(names) * tree.n_leaves, _MOST_SUMMARIES, "Name fewer.")
    groups = _Groups(placed, tree.n_leaves)
    rows = [Row(["n", *map(cells.count, groups.sizes)])]
    if placed.is_weighted:
        shares = groups.totals(placed.weight) / placed.weight.sum()
        rows.append(Row(["Weighted %", *map(cells.percent, shares)]))
    for name in names:
        rows += groups.describe(placed.cells(name), name in by_median, decimals)
    nodes = [f"Node {leaf + 1}" for leaf in tree.structure.leaves]
    notes = [f"{node}: {text}." for node, text in zip(nodes, leaf_texts(tree), strict=True)]
    if placed.m == 1 and tree.info.m > 1 and (holes := tree.info.holes) and holes.counts:
        whose.append("Nothing here is imputed, so n can differ from that in the tree's leaves.")
    return TextTable(
        "Who is in each subgroup", ["Variable", "All", *nodes], rows, notes + whose + groups.notes()
    )


def _default_variables(tree: Tree) -> Sequence[str]:
    structure = tree.structure
    used = [structure.split_variable(node) for node in structure.inner_nodes]
    return [str(one.column_name) for one in used or [y.variable for y in structure.outcomes]]


class _Groups:
    """All the copies, and then those of each leaf."""

    def __init__(self, placed: PlacedRows, n_leaves: int) -> None:
        self._placed, self._n_leaves = placed, n_leaves
        self.sizes = self.totals(placed.size)
        self._has_dashes = False

    def totals(self, values: Floats) -> Floats:
        by_leaf = np.bincount(self._placed.leaf, values, self._n_leaves)
        return np.append(by_leaf.sum(), by_leaf)

    def describe(self, column: Cells, by_median: bool, decimals: int | None) -> Iterator[Row]:
        name, known = variable_label(column.variable), ~np.isnan(column.values)
        if by_median and column.variable.is_categorical:
            raise ValueError(f"medians needs numbers, but {column.variable.name!r} holds classes.")
        levels = None if by_median else _levels(column)
        if levels is None:
            summary = "median [quartiles]" if by_median else "mean (SD)"
            texts = (self._medians if by_median else self._means)(column, known, decimals)
            yield Row([f"{name}, {summary}", *self._unless_few(texts, known)])
        else:
            yield Row([f"{name}, n (%)", *[""] * len(self.sizes)])
            for value, text in levels.items():
                shares = self._shares(column.values == value, known)
                yield Row([text, *self._unless_few(shares, known)], True)
        for text, rows in [
            ("Does not apply", column.skipped),
            ("Missing", ~known & ~column.skipped),
        ]:
            if rows.any():
                counts = self.totals(self._placed.size * rows)
                yield Row([f"{text}, n", *map(cells.count, counts)], True)

    def notes(self) -> list[str]:
        placed, notes = self._placed, []
        if placed.m > 1:
            notes.append(f"Pooled over {placed.m} imputations; counts are rounded averages.")
        if placed.is_weighted:
            notes.append("Counts are of rows; all else is survey-weighted.")
        if placed.n_without_outcome:
            left_out = cells.count(placed.n_without_outcome)
            notes.append(f"Rows left out for lack of an outcome or a model's term: {left_out}.")
        if self._has_dashes:
            notes.append(f"A dash stands for fewer than {_FEWEST_ROWS} rows.")
        return notes

    def _unless_few(self, texts: list[str], known: Flags) -> list[str]:
        is_few = self.totals(self._placed.size * known).round(6) < _FEWEST_ROWS
        self._has_dashes |= bool(is_few.any())
        return [cells.NOTHING if few else text for text, few in zip(texts, is_few, strict=True)]

    def _mean_of(self, values: Floats | Flags, known: Flags) -> Floats:
        weights = self._placed.weight * known
        totals = self.totals(weights)
        sums = self.totals(weights * np.where(known, values, 0))
        return sums / np.where(totals > 0, totals, np.nan)

    def _shares(self, chosen: Flags, known: Flags) -> list[str]:
        pairs = zip(
            self.totals(self._placed.size * chosen), self._mean_of(chosen, known), strict=True
        )
        return [f"{cells.count(size)} ({cells.percent(share)})" for size, share in pairs]

    def _means(self, column: Cells, known: Flags, decimals: int | None) -> list[str]:
        if np.isinf(column.values).any():
            raise ValueError(f"Column {column.variable.name!r} holds inf, so it has no mean.")
        means, n = self._mean_of(column.values, known), self.totals(self._placed.size * known)
        variances = self._mean_of((column.values - means[1:][self._placed.leaf]) ** 2, known)
        variances[0] = self._mean_of((column.values - means[0]) ** 2, known)[0]
        sds = np.sqrt(variances * n / np.where(n > 1, n - 1, np.nan))
        formats = cells.value_formats(column.variable, sds[:1] / 5, means, decimals)
        return [cells.with_spread(formats, mean, sd) for mean, sd in zip(means, sds, strict=True)]

    def _medians(self, column: Cells, known: Flags, decimals: int | None) -> list[str]:
        order = np.flatnonzero(known)[np.argsort(column.values[known])]
        leaf = self._placed.leaf[order]
        groups = [order, *(order[leaf == k] for k in range(self._n_leaves))]
        found = np.array([self._quartiles(column.values, own) for own in groups])
        if decimals is None and np.all(np.nan_to_num(found) % 1 == 0):
            decimals = 0
        text, _ = cells.value_formats(column.variable, np.ptp(found[0]) / 5, found, decimals)
        return [
            cells.NOTHING if np.isnan(median) else f"{text(median)} [{text(low)}, {text(high)}]"
            for low, median, high in found
        ]

    def _quartiles(self, values: Floats, ordered: Indices) -> Floats:
        """Where the weighted distribution passes each share, or the middle of a flat step there."""
        if not len(ordered):
            return np.full(3, np.nan)
        ends = np.cumsum(self._placed.weight[ordered])
        wanted = ends[-1] * (np.array([0.25, 0.5, 0.75]) + np.array([[-1e-10], [1e-10]]))
        return np.asarray(values[ordered[np.searchsorted(ends, wanted)]].mean(axis=0))


def _levels(column: Cells) -> dict[float, str] | None:
    """Each class that occurs, by its value. Numbers are classes if all are labelled, or 0 and 1."""
    variable, seen = column.variable, np.unique(column.values[~np.isnan(column.values)]).tolist()
    if variable.is_categorical:
        if len(seen) > _MOST_LEVELS:
            raise ValueError(
                f"Column {variable.name!r} has {len(seen):,} classes, and a table takes "
                f"{_MOST_LEVELS}. Name the variables to describe."
            )
        return {code: level_of(variable, variable.levels[int(code)]) for code in seen}
    codes = set(dict(variable.description.value_labels)) or {0, 1}
    if variable.kind == "numeric" and seen and codes.issuperset(seen):
        return {code: level_of(variable, code) for code in seen}
    return None
