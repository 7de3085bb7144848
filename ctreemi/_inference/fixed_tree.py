"""A fixed tree's leaves and splits, estimated on other rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctreemi._base.pooling import rubin_table
from ctreemi._data.columns import Column, Floats, Indices
from ctreemi._data.sampling import Sampling
from ctreemi._inference.equal_means import Covariance, differences
from ctreemi._inference.fixed_effects import adjusted_means, comparable
from ctreemi._inference.groups import (
    GroupMeans,
    each_once,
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
    sampling: Sampling | None
    fixed: Indices | None  # each row's level, if rows are compared only within those
    n: int
    m: int

    @property
    def h(self) -> list[Column]:
        return [column for _, column in self.outcomes]

    def alone(self, rows: Indices) -> "Holdout":
        """These rows as independent ones, with any weights that they have."""
        n, sampling = len(rows), None
        if self.sampling is not None and self.sampling.weights is not None:
            given = {"survey_weights": self.sampling.given["survey_weights"]}
            own = np.arange(n, dtype=np.int32)
            sampling = Sampling(own, 0 * own, self.sampling.weights[rows], given)
        return Holdout(
            {v: column.on_rows(rows) for v, column in self.predictors.items()},
            [(response, column.on_rows(rows)) for response, column in self.outcomes],
            [column.on_rows(rows) for column in self.auxiliaries],
            sampling,
            None,
            n,
            self.m,
        )

    def sampling_of(self, rows: Any) -> Sampling | None:
        return self.sampling and self.sampling.of_rows(rows)

    def estimator_for(self, rows: Any) -> Callable[..., GroupMeans]:
        return group_means if self.fixed is None else partial(adjusted_means, self.fixed[rows])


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
    sampling: Sampling | None

    def positions(self) -> list[Indices]:
        """For each subtree, where in `rows` are those that it holds in some imputation."""
        n = len(self.rows)
        is_new = self.number != self.number[0]
        is_new[0] = True
        cells = np.unique((self.number * n + np.arange(n))[is_new & (self.number >= 0)])
        bounds = np.searchsorted(cells, np.arange(1, self.n_groups) * n)
        return np.split(cells % max(n, 1), bounds)

    def means(self, outcome: Outcome, estimate: Callable[..., GroupMeans]) -> list[GroupMeans]:
        def in_imputation(j: int) -> GroupMeans:
            h, survey = outcome.h(j, self.rows), self.sampling and self.sampling.weights
            return estimate(self.number[j], h, self.n_groups, self.sampling, survey)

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
        if data.sampling is not None and data.sampling.weights is not None:
            self._nodes[:, data.sampling.weights == 0] = -1

    def splits(self) -> Iterator[tuple[Row, list[Row]]]:
        """For each split and outcome: its tests, and the contrasts of its children."""
        data, structure = self._data, self._structure
        follower = follow_splits(
            structure, data.predictors, data.h, data.auxiliaries, data.sampling
        )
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
            if data.fixed is not None:
                number = np.array([comparable(one, data.fixed[rows]) for one in groups.number])
                _, testable = self._sizes(groups._replace(number=number))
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
                found = groups.means(outcome, data.estimator_for(rows))
                row["p_pooled"] = test_equal_means(each_once(GroupMeans.widened, found)).p_value
                scored = own_scores.rows
                row["p_observed"] = observed_p_value(
                    own_scores,
                    outcome.h(0, scored),
                    len(children),
                    data.sampling_of(scored),
                    data.estimator_for(scored),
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
                groups, k = self._groups(tested, every_row), len(outcome.levels)
                found = groups.means(outcome, group_means)
                df = np.repeat(np.mean([one.df for one in found], axis=0), k)
                keys = [(leaf, level) for leaf in tested for level in outcome.levels]
                estimates = self._pool(
                    [one.means for one in found], found, Covariance.variances, df
                )
                for key, pooled in zip(keys, estimates, strict=True):
                    rows[key] |= pooled
            if len(tested) > 1:
                if self._data.fixed is not None:
                    found = groups.means(outcome, self._data.estimator_for(every_row))
                omnibus |= test_equal_means(found)._asdict()
            yield omnibus, list(rows.values())

    def _groups(self, subtrees: list[int], rows: Indices) -> Groups:
        nodes = self._nodes[:, rows]
        number = np.searchsorted(subtrees, nodes, side="right") - 1
        number[nodes >= self._structure.nodes["end"][subtrees][number]] = -1
        return Groups(rows, number, len(subtrees), self._data.sampling_of(rows))

    def _sizes(self, groups: Groups) -> tuple[Floats, Any]:
        size = groups.n_groups + 1
        counts = np.array([np.bincount(one + 1, minlength=size)[1:] for one in groups.number])
        testable = (counts.mean(axis=0) >= self._min_node) & (counts.min(axis=0) >= 2)
        if groups.sampling is not None:
            # One cluster shows nothing of how clusters vary.
            cells = np.unique(
                groups.sampling.clusters.astype(np.intp) * size + groups.number[0] + 1
            )
            testable &= np.bincount(cells % size, minlength=size)[1:] > 1
        return counts.mean(axis=0), testable

    def _contrasts(
        self, outcome: Outcome, found: list[GroupMeans], children: list[int]
    ) -> list[Row]:
        keys = [(child + 1, level) for child in children[1:] for level in outcome.levels]
        gaps = [differences(one.means) for one in found]
        pooled = self._pool(gaps, found, Covariance.variances_of_differences, welch_df(found))
        return [
            {"node_id": children[0], "outcome": outcome.name, "child": child, "level": level} | one
            for (child, level), one in zip(keys, pooled, strict=True)
        ]

    def _pool(
        self,
        estimates: list[Floats],
        found: list[GroupMeans],
        variances_of: Callable[[Covariance], Floats],
        df: Any,
    ) -> list[Row]:
        flat = np.reshape(estimates, (len(estimates), -1))

        def pooled(change: Callable[[GroupMeans], GroupMeans]) -> dict[str, Floats]:
            variances = [variances_of(one.covariance) for one in each_once(change, found)]
            return rubin_table(flat, np.maximum(variances, 0).reshape(flat.shape), df, self._level)

        table = pooled(GroupMeans.widened)
        if self._data.sampling is not None:
            table["std_error"] = pooled(GroupMeans.by_design)["std_error"]
        return [{name: table[name][i] for name in ESTIMATES} for i in range(flat.shape[1])]
