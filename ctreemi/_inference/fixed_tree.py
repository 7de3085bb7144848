"""A fixed tree's leaves and splits, estimated on other rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctreemi._base.pooling import rubin_table
from ctreemi._data.columns import Column, Floats, Indices
from ctreemi._inference.equal_means import differences
from ctreemi._inference.groups import (
    GroupMeans,
    group_means,
    observed_p_value,
    test_equal_means,
    welch_df,
)
from ctreemi._tree.prediction.placement import place_imputed
from ctreemi._tree.responses.base import Response
from ctreemi._tree.structure import Structure
from ctreemi._tree.weighted_rows import follow_splits

Row = dict[str, Any]
ESTIMATES = ("estimate", "std_error", "lower", "upper", "df", "fmi")


class Holdout(NamedTuple):
    """Imputations of other rows, in the terms of a tree's own variables."""

    predictors: dict[int, Column]  # by their number in the tree; at least those that it splits on
    outcomes: list[tuple[Response, Column]]  # each column of h, with the response that gave it
    auxiliaries: list[Column]
    cluster: Indices | None
    n: int
    m: int

    @property
    def h(self) -> list[Column]:
        return [column for _, column in self.outcomes]


class Outcome:
    """One column of a response's h, in each imputation."""

    def __init__(self, response: Response, column: Column, m: int) -> None:
        self.name, self.levels = column.variable.name, response.compared_levels()
        self._response, self._values = response, column.copies(m)

    def varies(self, rows: Indices) -> bool:
        """Whether the imputations differ in these rows."""
        values = self._values[:, rows]
        return bool(np.any(np.abs(values - values[0]) > 0))

    def h(self, imputation: int, rows: NDArray[np.integer]) -> Floats:
        return self._response.compared(self._values[imputation, rows])


class Groups(NamedTuple):
    """Some rows, divided among subtrees."""

    rows: Indices
    number: Indices  # m x rows: which subtree holds the row, or -1
    n_groups: int
    cluster: Indices | None

    def positions(self) -> list[Indices]:
        """For each subtree, where in `rows` are those that it holds in some imputation."""
        n = len(self.rows)
        is_new = self.number != self.number[0]
        is_new[0] = True
        cells = np.unique((self.number * n + np.arange(n))[is_new & (self.number >= 0)])
        bounds = np.searchsorted(cells, np.arange(1, self.n_groups) * n)
        return np.split(cells % max(n, 1), bounds)

    def means(self, outcome: Outcome) -> list[GroupMeans]:
        def in_imputation(j: int) -> GroupMeans:
            return group_means(self.number[j], outcome.h(j, self.rows), self.n_groups, self.cluster)

        m = len(self.number)
        if outcome.varies(self.rows) or np.any(self.number != self.number[0]):
            return [in_imputation(j) for j in range(m)]
        return [in_imputation(0)] * m


class FixedTree:
    def __init__(self, structure: Structure, data: Holdout, min_node: int, level: float) -> None:
        self._structure, self._data, self._min_node, self._level = structure, data, min_node, level
        self._outcomes = [Outcome(response, column, data.m) for response, column in data.outcomes]
        self._nodes = np.array(list(place_imputed(structure, data.predictors, data.n, data.m)))
        for column in data.h:
            self._nodes[np.isnan(column.copies(data.m))] = -1

    def splits(self) -> Iterator[tuple[Row, list[Row]]]:
        """For each split and outcome: its tests, and the contrasts of its children."""
        data, structure = self._data, self._structure
        follower = follow_splits(structure, data.predictors, data.h, data.auxiliaries)
        pending = {0: np.arange(data.n)}
        for node, scores in zip(
            structure.inner_nodes.tolist(), follower.split_scores(), strict=True
        ):
            children, rows = list(structure.children(node)), pending.pop(node)
            groups = self._groups(children, rows)
            for child, own in zip(children, groups.positions(), strict=True):
                if structure.nodes["variable"][child] >= 0:
                    pending[child] = rows[own]
            sizes, testable = self._sizes(groups)
            for outcome, own_scores in zip(self._outcomes, scores, strict=True):
                row: Row = {
                    "node_id": node + 1,
                    "variable": structure.split_variable(node).name,
                    "outcome": outcome.name,
                    "n_left": sizes[0],
                    "n_right": sizes[1:].sum(),
                    "testable": bool(testable.all()),
                }
                if not row["testable"]:
                    yield row, []
                    continue
                found = groups.means(outcome)
                row["p_pooled"] = test_equal_means(found).p_value
                row["p_observed"] = observed_p_value(
                    own_scores, outcome.h(0, own_scores.rows), len(children), data.cluster
                )
                yield row, self._contrasts(outcome, found, children)

    def leaves(self) -> Iterator[tuple[Row, list[Row]]]:
        """For each outcome: the omnibus test, and the estimate in each leaf."""
        leaves, every_row = self._structure.leaves, np.arange(self._data.n)
        sizes, testable = self._sizes(self._groups(leaves.tolist(), every_row))
        tested = leaves[testable].tolist()
        for outcome in self._outcomes:
            omnibus: Row = {"outcome": outcome.name, "n_leaves": len(tested)}
            rows = {
                (leaf, level): {
                    "node_id": leaf + 1,
                    "outcome": outcome.name,
                    "level": level,
                    "n": n,
                }
                for leaf, n in zip(leaves.tolist(), sizes, strict=True)
                for level in outcome.levels
            }
            if tested:
                found, k = self._groups(tested, every_row).means(outcome), len(outcome.levels)
                df = np.repeat(np.mean([one.df for one in found], axis=0), k)
                keys = [(leaf, level) for leaf in tested for level in outcome.levels]
                variances = [one.covariance.variances() for one in found]
                estimates = self._pool([one.means for one in found], variances, df)
                for key, pooled in zip(keys, estimates, strict=True):
                    rows[key] |= pooled
            if len(tested) > 1:
                omnibus |= test_equal_means(found)._asdict()
            yield omnibus, list(rows.values())

    def _groups(self, subtrees: list[int], rows: Indices) -> Groups:
        nodes, cluster = self._nodes[:, rows], self._data.cluster
        number = np.searchsorted(subtrees, nodes, side="right") - 1
        number[nodes >= self._structure.nodes["end"][subtrees][number]] = -1
        return Groups(rows, number, len(subtrees), None if cluster is None else cluster[rows])

    def _sizes(self, groups: Groups) -> tuple[Floats, Any]:
        size = groups.n_groups + 1
        counts = np.array([np.bincount(one + 1, minlength=size)[1:] for one in groups.number])
        testable = (counts.mean(axis=0) >= self._min_node) & (counts.min(axis=0) >= 2)
        if groups.cluster is not None:
            # One cluster shows nothing of how clusters vary.
            cells = np.unique(groups.cluster * size + groups.number[0] + 1)
            testable &= np.bincount(cells % size, minlength=size)[1:] > 1
        return counts.mean(axis=0), testable

    def _contrasts(
        self, outcome: Outcome, found: list[GroupMeans], children: list[int]
    ) -> list[Row]:
        keys = [(child + 1, level) for child in children[1:] for level in outcome.levels]
        variances = [one.covariance.variances_of_differences() for one in found]
        pooled = self._pool([differences(one.means) for one in found], variances, welch_df(found))
        return [
            {"node_id": children[0], "outcome": outcome.name, "child": child, "level": level} | one
            for (child, level), one in zip(keys, pooled, strict=True)
        ]

    def _pool(self, estimates: list[Floats], variances: list[Floats], df: Any) -> list[Row]:
        flat = np.reshape(estimates, (len(estimates), -1))
        table = rubin_table(flat, np.maximum(variances, 0).reshape(flat.shape), df, self._level)
        return [{name: table[name][i] for name in ESTIMATES} for i in range(flat.shape[1])]
