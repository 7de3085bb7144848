"""A fixed tree's leaves and splits, estimated on other rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ctreemi._core import kernels
from ctreemi.data.columns import Column, Floats, Indices
from ctreemi.data.encoding import label
from ctreemi.inference.groups import (
    GroupMeans,
    differences,
    group_means,
    observed_p_value,
    test_equal_means,
    welch_df,
)
from ctreemi.model.placement import place_imputed
from ctreemi.model.structure import Structure
from ctreemi.pooling import rubin_table

Row = dict[str, Any]
ESTIMATES = ("estimate", "std_error", "lower", "upper", "df", "fmi")


class Holdout(NamedTuple):
    """Imputations of other rows, in the terms of a tree's own variables."""

    predictors: dict[int, Column]  # by their number in the tree; at least those that it splits on
    outcomes: list[Column]
    auxiliaries: list[Column]
    cluster: Indices | None
    n: int
    m: int


class Outcome:
    """h(y) in each imputation: a number, an ordered level's score, or class indicators."""

    def __init__(self, column: Column, m: int) -> None:
        self.name, variable = column.variable.name, column.variable
        self._values = column.copies(m) + (variable.kind == "ordered")
        self._codes = np.arange(variable.n_nominal_levels)[int(len(variable.levels) == 2) :]
        labels: list[str | None] = [label(variable.levels[int(code)]) for code in self._codes]
        self.levels = labels or [None]

    def h(self, imputation: int) -> Floats:
        values = self._values[imputation, :, None]
        return (values == self._codes).astype(np.float64) if len(self._codes) else values


class FixedTree:
    def __init__(self, structure: Structure, data: Holdout, min_node: int, level: float) -> None:
        self._structure, self._data, self._min_node, self._level = structure, data, min_node, level
        self._outcomes = [Outcome(column, data.m) for column in data.outcomes]
        self._nodes = np.array(list(place_imputed(structure, data.predictors, data.n, data.m)))
        for column in data.outcomes:
            self._nodes[np.isnan(column.copies(data.m))] = -1

    def splits(self) -> Iterator[tuple[Row, list[Row]]]:
        """For each split and outcome: its tests, and the contrasts of its children."""
        data, structure = self._data, self._structure
        observed = kernels.ObservedRows(
            list(data.predictors.values()), data.outcomes, data.auxiliaries, data.n, data.m
        )
        pending = {0: observed.root_weights}
        for node in structure.inner_nodes.tolist():
            children = list(structure.children(node))
            group = self._groups(children)
            v = list(data.predictors).index(structure.nodes["variable"][node])
            weights = observed.after_split(pending.pop(node), v)
            for k, child in enumerate(children):
                if structure.nodes["variable"][child] >= 0:
                    pending[child] = weights * (group[0] == k)
            sizes, testable = self._sizes(group, len(children))
            for outcome in self._outcomes:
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
                found = self._means(outcome, group, len(children))
                row["p_pooled"] = test_equal_means(found).p_value
                row["p_observed"] = observed_p_value(
                    group[0], outcome.h(0), len(children), data.cluster, weights
                )
                yield row, self._contrasts(outcome, found, children)

    def leaves(self) -> Iterator[tuple[Row, list[Row]]]:
        """For each outcome: the omnibus test, and the estimate in each leaf."""
        leaves = self._structure.leaves
        sizes, testable = self._sizes(self._groups(leaves.tolist()), len(leaves))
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
                found, k = (
                    self._means(outcome, self._groups(tested), len(tested)),
                    len(outcome.levels),
                )
                df = np.repeat(np.mean([one.df for one in found], axis=0), k)
                keys = [(leaf, level) for leaf in tested for level in outcome.levels]
                for key, pooled in zip(keys, self._pool(found, np.eye(len(keys)), df), strict=True):
                    rows[key] |= pooled
            if len(tested) > 1:
                omnibus |= test_equal_means(found)._asdict()
            yield omnibus, list(rows.values())

    def _groups(self, subtrees: list[int]) -> Indices:
        """m x n: which of these subtrees holds the row, or -1."""
        group = np.full(len(self._structure.nodes) + 1, -1)
        for k, node in enumerate(subtrees):
            group[node : self._structure.nodes["end"][node]] = k
        return np.asarray(group[self._nodes])

    def _sizes(self, group: Indices, n_groups: int) -> tuple[Floats, Any]:
        counts = np.array([np.bincount(one + 1, minlength=n_groups + 1)[1:] for one in group])
        testable = (counts.mean(axis=0) >= self._min_node) & (counts.min(axis=0) >= 2)
        if (cluster := self._data.cluster) is not None:
            # One cluster shows nothing of how clusters vary.
            testable &= [
                np.ptp(cluster[group[0] == g]) > 0 if testable[g] else False
                for g in range(n_groups)
            ]
        return counts.mean(axis=0), testable

    def _means(self, outcome: Outcome, group: Indices, n_groups: int) -> list[GroupMeans]:
        cluster = self._data.cluster
        return [group_means(one, outcome.h(j), n_groups, cluster) for j, one in enumerate(group)]

    def _contrasts(
        self, outcome: Outcome, found: list[GroupMeans], children: list[int]
    ) -> list[Row]:
        keys = [(child + 1, level) for child in children[1:] for level in outcome.levels]
        pooled = self._pool(found, differences(*found[0].means.shape), welch_df(found))
        return [
            {"node_id": children[0], "outcome": outcome.name, "child": child, "level": level} | one
            for (child, level), one in zip(keys, pooled, strict=True)
        ]

    def _pool(self, found: list[GroupMeans], contrasts: Floats, df: Any) -> list[Row]:
        estimates = np.array([contrasts @ one.means.ravel() for one in found])
        variances = np.array([np.sum(contrasts @ one.covariance * contrasts, 1) for one in found])
        table = rubin_table(estimates, np.maximum(variances, 0), df, self._level)
        return [{name: table[name][i] for name in ESTIMATES} for i in range(len(contrasts))]
