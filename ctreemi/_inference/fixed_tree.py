"""A fixed tree's leaves and splits, estimated on other rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ctreemi._base.limits import MOST_CELLS, at_most
from ctreemi._base.pooling import rubin_table, share_interval
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Floats, Indices
from ctreemi._data.domains import renumbered
from ctreemi._data.markers import without_markers, without_recodes
from ctreemi._data.node_model import NodeModel, kernel_model
from ctreemi._data.other_columns import column_of_groups
from ctreemi._data.sampling import Sampling, single_rows
from ctreemi._data.survival import has_late_entry, is_survival
from ctreemi._inference.comparisons import Comparison, Groups, Means, Outcome
from ctreemi._inference.effects import Effects, cases_of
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
from ctreemi._inference.hazard_ratios import as_ratio, hazard_ratio
from ctreemi._tree.chances import ObservedCases, follow_splits, tested_and_others
from ctreemi._tree.prediction.placement import place_imputed
from ctreemi._tree.regressions import Cases
from ctreemi._tree.responses.base import Response
from ctreemi._tree.structure import Structure

Row = dict[str, Any]
ESTIMATES = ("estimate", "std_error", "lower", "upper", "df", "fmi")
RATIOS = ("ratio", "ratio_lower", "ratio_upper")
# By Rubin's rules alone, each with its name among the ESTIMATES.
POOLED = {f"{name}_pooled": name for name in ("estimate", "std_error", "lower", "upper")}
_MOST_LINKED = 2_000  # estimates with a full covariance, whose test takes time in their cube


class Holdout(NamedTuple):
    """Imputations of other rows, in the terms of a tree's own variables."""

    predictors: dict[int, Column]  # by their number in the tree; at least those that it splits on
    outcomes: list[tuple[Response, Column]]  # each column of h, with the response that gave it
    auxiliaries: list[Column]
    sampling: Sampling | None
    fixed: Indices | None  # each row's level, if rows are compared only within those
    n: int
    m: int
    given: list[Column]  # the outcomes as the formula has them
    model: NodeModel | None  # the tree's, on these rows
    is_shifted: bool  # so the holes are not at random, and observed rows cannot stand for them
    helpers: Sequence[Column] = ()  # the imputer's other columns, which may explain the holes

    @property
    def h(self) -> list[Column]:
        return [column for _, column in self.outcomes]

    @property
    def needed(self) -> list[Column]:
        """A row takes part only where it has all of these."""
        return [*self.h, *(self.model.columns if self.model else ())]

    @property
    def has_hazards(self) -> bool:
        """Whether sides get a hazard ratio. Our Cox model cannot take late entry."""
        return self.model is None and is_survival(self.given) and not has_late_entry(self.given)

    @property
    def has_ratios(self) -> bool:
        return self.model.family != "gaussian" if self.model else self.has_hazards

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
            [column.on_rows(rows) for column in self.given],
            self.model and self.model.with_columns([x.on_rows(rows) for x in self.model.columns]),
            self.is_shifted,
            [column.on_rows(rows) for column in self.helpers],
        )

    def sampling_of(self, rows: Any) -> Sampling | None:
        return self.sampling and self.sampling.of_rows(rows)

    def estimator_for(self, rows: Any) -> Callable[..., GroupMeans]:
        return group_means if self.fixed is None else partial(adjusted_means, self.fixed[rows])

    def diluting(self, structure: Structure) -> list[Column]:
        """The columns whose imputed cells would dilute the estimates."""
        paths = [self.predictors[v] for v in structure.split_predictors]
        return [*self.h, *tested_and_others(self.model)[0], *paths]

    def is_weighted(self, structure: Structure) -> bool:
        """Whether observed rows must stand for the others."""
        return not self.is_shifted and any(one.n_imputed for one in self.diluting(structure))

    def with_helpers(self, structure: Structure, columns: Iterable[Column]) -> "Holdout":
        diluting = self.diluting(structure)
        observed = ~np.isnan(np.sum([one.values for one in diluting], axis=0))
        targets = [*diluting, *self.given]
        return self._replace(
            auxiliaries=without_recodes(self.auxiliaries, targets),
            helpers=without_markers(columns, targets, [observed]),
        )

    def observed_cases(self, structure: Structure, outcome: int) -> ObservedCases:
        h, (tested, others) = self.h, tested_and_others(self.model)
        needed = [h.pop(outcome), *tested]
        causes = [*h, *others, *self.outcomes[outcome][0].causes_of_holes()]
        aside, nodes = np.zeros(self.n, bool), np.ones(len(structure.nodes), bool)
        for column in [*self.needed, *(self.predictors[v] for v in structure.split_predictors)]:
            aside |= np.isnan(column.copies(self.m)).all(axis=0)
        groups = [] if self.fixed is None else [column_of_groups("fixed", self.fixed)]
        return ObservedCases(
            structure,
            self.predictors,
            needed,
            causes,
            [*self.auxiliaries, *self.helpers, *groups],
            self.sampling,
            aside,
            nodes,
        )

    def follower(self, structure: Structure) -> kernels.Follower:
        """Of the observed cells."""
        if self.model is None:
            return follow_splits(
                structure, self.predictors, self.h, self.auxiliaries, self.sampling
            )
        given, terms = (
            [Column(column.variable, column.values) for column in part]
            for part in (self.given, self.model.columns)
        )
        model, marker = kernel_model(self.model.with_columns(terms), given, self.n, 1)
        units = self.sampling or single_rows(self.n)
        return follow_splits(structure, self.predictors, [marker], self.auxiliaries, units, model)


def _both_ways(rows_of: Callable[[list[GroupMeans]], list[Row]], found: Means) -> list[Row]:
    """The weighted estimates, with the pooled ones beside them."""
    weighted = rows_of(found.weighted)
    pooled = weighted if found.pooled is found.weighted else rows_of(found.pooled)
    return [
        row | {column: other[name] for column, name in POOLED.items()}
        for row, other in zip(weighted, pooled, strict=True)
    ]


class SplitRows(NamedTuple):
    tests: Row
    contrasts: list[Row]
    effects: list[Row]  # a model's, in each child


class FixedTree:
    def __init__(self, structure: Structure, data: Holdout, min_node: int, level: float) -> None:
        self._structure, self._data, self._min_node, self._level = structure, data, min_node, level
        self._outcomes: list[Outcome | Effects] = (
            [Outcome(response, column, data.m) for response, column in data.outcomes]
            if data.model is None
            else [Effects(data.model, data.given, data.sampling, min_node)]
        )
        self._refuse_too_many_estimates()
        self.share_outcomes = {
            one.name for one in self._outcomes if isinstance(one, Outcome) and one.are_shares
        }
        self._has_hazards, self._observed_cases = data.has_hazards, {}
        if data.is_weighted(structure):
            self._observed_cases = {
                outcome: data.observed_cases(structure, k)
                for k, outcome in enumerate(self._outcomes)
            }
        self._nodes = np.array(list(place_imputed(structure, data.predictors, data.n, data.m)))
        for column in data.needed:
            self._nodes[np.isnan(column.copies(data.m))] = -1
        if data.sampling is not None and data.sampling.weights is not None:
            self._nodes[:, data.sampling.weights == 0] = -1

    def _refuse_too_many_estimates(self) -> None:
        data, advice = self._data, "Prune the tree."
        count = len(self._structure.leaves) * max(len(one.levels) for one in self._outcomes)
        if data.fixed is not None or (data.sampling and "strata" in data.sampling.given):
            at_most("With strata or fixed, the leaves' estimates", count, _MOST_LINKED, advice)
        if data.fixed is not None:
            at_most("With fixed, rows by the leaves' estimates", data.n * count, MOST_CELLS, advice)

    def splits(self) -> Iterator[SplitRows]:
        """For each split and outcome: its tests, and the contrasts of its children."""
        data, structure = self._data, self._structure
        follower = data.follower(structure)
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
                if row["testable"]:
                    yield self._tested(row, outcome, groups, children, own_scores)
                else:
                    yield SplitRows(row, [], [])

    def _tested(
        self,
        row: Row,
        outcome: Outcome | Effects,
        groups: Groups,
        children: list[int],
        scores: kernels.SplitScores | None,
    ) -> SplitRows:
        data, compared, effects = self._data, self._compared(outcome, groups, children), []
        if (fits := compared.fits) is not None:
            notes = zip(children, fits.notes, strict=True)
            row["note"] = "; ".join(f"in node {child + 1}, {note}" for child, note in notes if note)
            if not fits.usable.all():
                return SplitRows(row | {"testable": False}, [], [])
        found = compared.means(data.estimator_for(groups.rows))
        if fits is not None:
            unadjusted = found if data.fixed is None else compared.means(group_means)
            effects = [
                {"node_id": children[0], "child": child + 1, "level": level} | one
                for (child, level), one in self._estimates(outcome, unadjusted, children).items()
            ]
        row["p_pooled"] = test_equal_means(each_once(GroupMeans.widened, found.pooled)).p_value
        row["p_observed"] = 1.0
        if scores is not None:
            row["p_observed"] = observed_p_value(
                scores,
                outcome.observed(scores),
                len(children),
                data.sampling_of(scores.rows),
                data.estimator_for(scores.rows),
            )
        contrasts = self._contrasts(outcome, found, children)
        for k, contrast in enumerate(contrasts if self._has_hazards else (), 1):
            contrast |= self._hazard_ratio(compared.weighted, 0, k, data.fixed)
        return SplitRows(row, contrasts, effects)

    def leaves(self) -> Iterator[tuple[Row, list[Row]]]:
        """For each outcome: the omnibus test, and the estimate in each leaf."""
        leaves, every_row = self._structure.leaves, np.arange(self._data.n)
        sizes, testable = self._sizes(self._groups(leaves.tolist(), every_row))
        for outcome in self._outcomes:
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
            tested = leaves[testable].tolist()
            if tested:
                compared = self._compared(outcome, self._groups(tested, every_row), tested)
                if (fits := compared.fits) is not None:
                    notes = dict(zip(tested, fits.notes, strict=True))
                    for (leaf, _), row in rows.items():
                        row["note"] = notes.get(leaf)
                    tested = np.compress(fits.usable, tested).tolist()
                    compared = compared.only(fits.usable)
            omnibus: Row = {"outcome": outcome.name, "n_leaves": len(tested)}
            if tested:
                found = compared.means(group_means)
                for key, estimates in self._estimates(outcome, found, tested).items():
                    rows[key] |= estimates
                    if outcome.name in self.share_outcomes:
                        rows[key] |= self._share_bounds(rows[key])
                if self._has_hazards:
                    ratios = self._against_largest(compared.weighted, tested, sizes[testable])
                    for leaf, ratio in ratios:
                        rows[leaf, outcome.levels[0]] |= ratio
            if len(tested) > 1:
                pooled = found.pooled
                if self._data.fixed is not None:
                    adjusted = self._data.estimator_for(every_row)
                    pooled = compared.groups.means(compared.values, adjusted)
                omnibus |= test_equal_means(pooled)._asdict()
            yield omnibus, list(rows.values())

    def _estimates(
        self, outcome: Outcome | Effects, found: Means, nodes: list[int]
    ) -> dict[tuple[int, Any], Row]:
        def rows_of(means: list[GroupMeans]) -> list[Row]:
            df = np.repeat(np.mean([one.df for one in means], axis=0), len(outcome.levels))
            return self._pool([one.means for one in means], means, Covariance.variances, df)

        keys = [(node, level) for node in nodes for level in outcome.levels]
        return dict(zip(keys, _both_ways(rows_of, found), strict=True))

    def _share_bounds(self, leaf: Row) -> Row:
        bounds = {}
        for way in ("", "_pooled"):
            share, margin = leaf[f"estimate{way}"], leaf[f"upper{way}"] - leaf[f"estimate{way}"]
            interval = share_interval(share, margin, leaf["n"], self._level)
            bounds[f"lower{way}"], bounds[f"upper{way}"] = interval
        return bounds

    def _against_largest(
        self, groups: Groups, leaves: list[int], sizes: Floats
    ) -> Iterator[tuple[int, Row]]:
        largest, places = int(sizes.argmax()), groups.positions()
        for k, leaf in enumerate(leaves):
            ratio: Row = {"ratio": 1.0}
            if k != largest:
                own = np.union1d(places[k], places[largest])
                pair = groups._replace(
                    rows=groups.rows[own],
                    number=groups.number[:, own],
                    weights=None if groups.weights is None else groups.weights[:, own],
                )
                ratio = self._hazard_ratio(pair, k, largest, None)
            yield leaf, ratio | {"reference": leaves[largest] + 1}

    def _hazard_ratio(self, groups: Groups, first: int, second: int, fixed: Indices | None) -> Row:
        data, sides = self._data, (groups.number == first, groups.number == second)
        cases = cases_of(groups.rows, sides[0] | sides[1], groups.weights)
        design = data.sampling or (single_rows(data.n) if self._observed_cases else None)
        return hazard_ratio(data.given, groups.rows, sides[0], cases, design, fixed, self._level)

    def _compared(
        self, outcome: Outcome | Effects, groups: Groups, subtrees: list[int]
    ) -> Comparison:
        values = groups.values_of(outcome)
        if not self._observed_cases:
            return Comparison(groups, values, groups, values)
        weighted = self._weighted(outcome, groups, subtrees)
        return Comparison(groups, values, weighted, weighted.values_of(outcome))

    def _weighted(self, outcome: Outcome | Effects, groups: Groups, subtrees: list[int]) -> Groups:
        observed, weights = self._observed_cases[outcome], np.ones(groups.number.shape)
        if groups.weights is not None:
            weights *= groups.weights
        for group, places in enumerate(groups.positions()):
            for number, own in zip(groups.number, weights, strict=True):
                held = places[number[places] == group]
                cases = Cases(groups.rows[held], own[held])
                own[held] = observed.reweighted(subtrees[group], cases).weights
        return groups._replace(weights=weights)

    def _groups(self, subtrees: list[int], rows: Indices) -> Groups:
        ends = self._structure.nodes["end"]
        subtree_of = np.full(len(ends) + 1, -1)  # the last is for a row in no node
        for place, root in enumerate(subtrees):
            subtree_of[root : ends[root]] = place
        number = subtree_of.take(self._nodes.take(rows, axis=1))
        sampling, weights = self._data.sampling_of(rows), None
        if sampling is not None and sampling.weights is not None:
            weights = np.broadcast_to(sampling.weights, number.shape)
        return Groups(rows, number, len(subtrees), sampling, weights)

    def _sizes(self, groups: Groups) -> tuple[Floats, Any]:
        size = groups.n_groups + 1
        counts = np.array([np.bincount(one + 1, minlength=size)[1:] for one in groups.number])
        testable = (counts.mean(axis=0) >= self._min_node) & (counts.min(axis=0) >= 2)
        if groups.sampling is not None:
            # One cluster shows nothing of how clusters vary.
            codes = groups.sampling.clusters.astype(np.intp) * size + groups.number[0] + 1
            cells, _ = renumbered(codes, groups.sampling.n_clusters * size)
            testable &= np.bincount(cells % size, minlength=size)[1:] > 1
        return counts.mean(axis=0), testable

    def _contrasts(
        self, outcome: Outcome | Effects, found: Means, children: list[int]
    ) -> list[Row]:
        def rows_of(means: list[GroupMeans]) -> list[Row]:
            gaps = [differences(one.means) for one in means]
            return self._pool(gaps, means, Covariance.variances_of_differences, welch_df(means))

        keys = [(child + 1, level) for child in children[1:] for level in outcome.levels]
        return [
            {"node_id": children[0], "outcome": outcome.name, "child": child, "level": level} | one
            for (child, level), one in zip(keys, _both_ways(rows_of, found), strict=True)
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

        table = pooled(GroupMeans.for_intervals)
        if self._data.sampling is not None:
            table["std_error"] = pooled(GroupMeans.by_design)["std_error"]
        rows = [{name: table[name][i] for name in ESTIMATES} for i in range(flat.shape[1])]
        are_logs = self._data.model is not None and self._data.has_ratios
        return [row | as_ratio(row) for row in rows] if are_logs else rows
