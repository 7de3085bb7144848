"""Testing a fixed tree on rows that did not choose it."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.checks import proportion, whole_number
from ctreemi._base.parallel import Seed
from ctreemi._data.columns import Floats, Variable
from ctreemi._data.imputations import Imputations, Origin
from ctreemi._data.sampling import SamplingPlan
from ctreemi._data.survival import has_late_entry
from ctreemi._data.tables import Table
from ctreemi._inference.effects import BASELINE, MEASURES
from ctreemi._inference.fixed_tree import ESTIMATES, POOLED, RATIOS, FixedTree, Holdout, Row
from ctreemi._inference.other_rows import other_rows
from ctreemi._inference.times import difference_text, time_outcomes, with_times
from ctreemi._tree.info import ConfirmationInfo
from ctreemi._tree.render.methods_paragraph import REGRESSIONS, confirmation_report
from ctreemi._tree.sampled import Sampled
from ctreemi._tree.tree import Tree
from ctreemi._tree.value_text import number_text, p_text


@dataclasses.dataclass(eq=False, repr=False)
class Confirmation:
    """What other rows say of a tree. Get one from `confirm`.

    Intervals are at the level 1 - alpha. Estimates rest on the observed rows, weighted for their
    holes, unless the imputations had a `delta`. Beside them, `estimate_pooled`, `std_error_pooled`,
    `lower_pooled` and `upper_pooled` are of the imputations as they are, by Rubin's rules alone.

    Attributes
    ----------
    tree : Tree
        The tree that was tested.
    info
        The settings and sizes, such as `n`, `m` and `alpha`.
    splits : pandas.DataFrame
        For each split and outcome: its largest contrast, tests and verdict.
    contrasts : pandas.DataFrame
        The first child less each other, for each class.
    leaves : pandas.DataFrame
        Each leaf's estimates in these rows. Dates and durations are as in `Tree.node_table`,
        while their differences in `splits` and `contrasts` are in seconds.
    omnibus : pandas.DataFrame
        For each outcome, the D1 test that all leaves are alike.
    effects : pandas.DataFrame
        In a model tree, the tested coefficients in each split's children.

    Examples
    --------
    >>> air = ctreemi.datasets.airquality()
    >>> found = ctreemi.discover_confirm("Ozone ~ Temp + Wind", air, m=5, seed=1)
    >>> confirmation = found.confirmation
    >>> confirmation.confirmed[0]
    1
    """

    tree: Tree
    info: ConfirmationInfo
    splits: pd.DataFrame
    contrasts: pd.DataFrame
    leaves: pd.DataFrame
    omnibus: pd.DataFrame
    effects: pd.DataFrame
    _leaves_in_numbers: pd.DataFrame  # with dates and durations in seconds
    _share_outcomes: set[Hashable]  # classes, and numbers that are all 0 or 1

    @property
    def confirmed(self) -> list[int]:
        """The ids of the splits that were confirmed, for some outcome."""
        return sorted(set(self.splits["node_id"][self.splits["confirmed"]].tolist()))

    def report(self) -> str:
        """Write a methods paragraph.

        Returns
        -------
        str
            The paragraph, with the true settings, and its references.

        Examples
        --------
        >>> "Holm" in confirmation.report()
        True
        """
        return confirmation_report(self.info, self.splits, self._model_sentences())

    def _model_sentences(self) -> list[str]:
        model = self.tree.structure.model
        if model is not None:
            return [
                f"The contrasts were of the tested coefficients, from {REGRESSIONS[model.family]} "
                "in each child, and their variances were sandwiches. The test without imputed "
                "values compared the children's efficient scores."
            ]
        if "ratio" in self.splits:
            return ["The tests were of log-rank scores, and hazard ratios came from Cox models."]
        if has_late_entry(self.tree.structure.outcomes):
            return [
                "The tests were of log-rank scores. With late entry there are no hazard ratios."
            ]
        return []

    def __str__(self) -> str:
        info, several = self.info, len(self.omnibus) > 1
        lines = [
            f"Confirmation on {info.n:,} rows, {info.m} imputations, alpha = {info.alpha:g}",
            "",
        ]
        if info.sampled is not None:
            lines[0] += f"; it allows for {info.sampled.text}"
        if info.n_fixed:
            lines[0] += f"; rows are compared within {info.n_fixed:,} groups"
        lacking = "rows" if info.n_clusters is None else "rows or clusters"
        lacking += " beside the other's" if info.n_fixed else ""
        for split in self.splits.to_dict("records"):
            subject = f"[{split['node_id']}] {split['variable']}"
            if several:
                subject += f" for {split['outcome']}"
            if not split["testable"]:
                reason = split.get("note") or f"a child has too few {lacking}"
                lines.append(f"{subject}: untestable, as {reason}")
                continue
            lines.append(
                f"{subject}: {'confirmed' if split['confirmed'] else 'not confirmed'}, "
                f"{p_text(split['p_adjusted'])}; {self._contrast_text(split)}"
            )
            if split.get("note"):
                lines.append(f"    Note: {split['note']}.")
        return "\n".join(lines if len(self.splits) else [*lines, "The tree has no split."])

    __repr__ = __str__

    def _contrast_text(self, split: Mapping[Any, Any]) -> str:
        model, level, is_ratio = self.tree.structure.model, split["level"], _is_ratio(split)
        contrast = "left over right" if is_ratio else "left less right"
        if time := time_outcomes(self.tree.structure).get(split["outcome"]):
            return f"{contrast} {_interval_text(split, time)}"
        if model is None:
            share = "" if pd.isna(level) else f" in the share of {level}"
            return f"{'hazard ratio of ' * is_ratio}{contrast}{share} {_interval_text(split)}"
        own = (self.effects["node_id"] == split["node_id"]) & (self.effects["level"] == level)
        children = ", ".join(
            f"{_interval_text(child)} in node {child['child']}"
            for child in self.effects[own].to_dict("records")
        )
        subject = "baseline" if level == BASELINE else f"{MEASURES[model.family]} for {level}"
        return f"{subject} {children}; {contrast} {_interval_text(split)}"


def _is_ratio(row: Mapping[Any, Any]) -> bool:
    return not pd.isna(row.get("ratio"))


def _interval_text(row: Mapping[Any, Any], time: Variable | None = None) -> str:
    keys = RATIOS if _is_ratio(row) else ("estimate", "lower", "upper")
    estimate, lower, upper = (
        number_text(row[key], 3) if time is None else difference_text(time, row[key])
        for key in keys
    )
    return f"{estimate} [{lower}, {upper}]"


def confirm(
    tree: Tree,
    data: Table | Imputations | Sequence[Table],
    m: int | None = None,
    alpha: float = 0.05,
    *,
    cluster: Any = None,
    survey_weights: Any = None,
    strata: Any = None,
    fixed: Any = None,
    min_node: int = 5,
    auxiliary: Hashable | Sequence[Hashable] = (),
    imputation: Mapping[str, Any] | None = None,
    seed: Seed = None,
    n_jobs: int = 1,
) -> Confirmation:
    """Test each split of a tree on rows that played no part in growing or imputing for it.

    A split is confirmed if its children differ both in the pooled imputations and in the observed
    rows, after Holm's adjustment over the splits. A model tree's children are compared in their
    tested coefficients, and a survival tree's get a hazard ratio.

    Parameters
    ----------
    tree : Tree
        Of any kind.
    data : table, Imputations or list of tables
        The other rows, as for `ctree_mi`.
    m : int, optional
        How many imputations to make (30 by default), or to take from the start of `data`.
    alpha : float
        The most that the chance of confirming any false split may be.
    cluster, survey_weights, strata : column name or array, optional
        The rows' design. By default they are the tree's own columns, or else the imputations';
        False says that these rows have none.
    fixed : column name or array, optional
        Rows are compared only within its groups. A tree that had `blocks` or `center_by` needs
        them here, and finds the column of `center_by` itself; False compares across them.
    min_node : int
        A child with fewer rows makes its split untestable.
    auxiliary : column name or list of them
        As for `ctree_mi`. By default, those with which the tree imputed its own table.
    imputation, seed, n_jobs
        As for `ctree_mi`.

    Returns
    -------
    Confirmation
        Each split's contrast, tests and verdict.

    Examples
    --------
    >>> air = ctreemi.datasets.airquality()
    >>> discovery, held_out = ctreemi.split_holdout(air, seed=1)
    >>> tree = ctreemi.ctree_mi("Ozone ~ Temp", discovery, m=5, seed=1)
    >>> confirmation = ctreemi.confirm(tree, held_out, m=5, seed=2)
    >>> confirmation.confirmed[0]
    1
    """
    alpha, min_node = proportion("alpha", alpha), whole_number("min_node", min_node, 2)
    plan = SamplingPlan(cluster, survey_weights, strata)
    rows = other_rows(tree, data, m, plan, fixed, auxiliary, imputation, seed, n_jobs)
    return confirm_on(tree, rows.holdout, rows.origin, alpha, min_node)


def confirm_on(
    tree: Tree, holdout: Holdout, origin: Origin, alpha: float, min_node: int
) -> Confirmation:
    sampled = holdout.sampling and Sampled.of(holdout.sampling)
    n_clusters = sampled.n_clusters if sampled and "cluster" in sampled.given else None
    n_fixed = None if holdout.fixed is None else len(np.unique(holdout.fixed))
    weighted = holdout.is_weighted(tree.structure)
    info = ConfirmationInfo(
        holdout.n, holdout.m, alpha, min_node, n_clusters, origin, sampled, n_fixed, weighted
    )
    return _assemble(tree, info, holdout)


def _assemble(tree: Tree, info: ConfirmationInfo, holdout: Holdout) -> Confirmation:
    fixed = FixedTree(tree.structure, holdout, info.min_node, 1 - info.alpha)
    ratios = RATIOS if holdout.has_ratios else ()
    notes = ["note"] if ratios or holdout.model else []
    reference = ["reference"] if ratios and not holdout.model else []

    def size(contrast: Row) -> float:
        """Coefficients have different units."""
        unit = max(contrast["std_error"], 1e-100) if holdout.model else 1
        return float(abs(contrast["estimate"]) / unit)

    def table(rows: list[Row], keys: list[str], further: list[str]) -> pd.DataFrame:
        found = pd.DataFrame(rows, columns=[*keys, *ESTIMATES, *ratios, *further, *POOLED])
        return (
            found.assign(note=[row.get("note") or "" for row in rows]) if "note" in found else found
        )

    split_rows, contrast_rows, effect_rows = [], [], []
    for row, contrasts, effects in fixed.splits():
        split_rows.append(max(contrasts, key=size, default={}) | row)
        contrast_rows += contrasts
        effect_rows += effects
    described = ["node_id", "variable", "outcome", "level", "n_left", "n_right"]
    splits = table(split_rows, described, ["p_pooled", "p_observed", "testable", *notes])
    splits["p_value"] = np.maximum(splits["p_pooled"], splits["p_observed"]).astype(float)
    # The observed rows hold the level, and the pooled test is only a guard.
    splits["p_adjusted"] = np.maximum(holm(splits["p_observed"].to_numpy(float)), splits["p_value"])
    splits["confirmed"] = splits["p_adjusted"] < info.alpha
    omnibus, leaves = zip(*fixed.leaves(), strict=True)
    tests = ["outcome", "n_leaves", "statistic", "df1", "df2", "p_value", "riv"]
    leaf_table = table(
        [row for rows in leaves for row in rows],
        ["node_id", "outcome", "level", "n"],
        [*reference, *notes],
    )
    return Confirmation(
        tree,
        info,
        splits,
        table(contrast_rows, ["node_id", "outcome", "child", "level"], []),
        with_times(leaf_table, tree.structure),
        pd.DataFrame(list(omnibus), columns=tests),
        table(effect_rows, ["node_id", "child", "level"], []),
        leaf_table,
        fixed.share_outcomes,
    )


def holm(p_values: Floats) -> Floats:
    """Holm's adjustment over the values that are not NaN."""
    order = np.argsort(p_values)
    remaining = np.count_nonzero(~np.isnan(p_values)) - np.arange(len(order))
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * remaining), 1)
    return adjusted


def prune_unconfirmed(tree: Tree, confirmation: Confirmation) -> Tree:
    """Remove each split that was not confirmed, unless one below it was.

    Parameters
    ----------
    tree : Tree
        The tree that was tested.
    confirmation : Confirmation
        What `confirm` gave for it.

    Returns
    -------
    Tree
        A new tree. Its leaves still describe the rows that grew it.

    Examples
    --------
    >>> air = ctreemi.datasets.airquality()
    >>> discovery, held_out = ctreemi.split_holdout(air, seed=1)
    >>> tree = ctreemi.ctree_mi("Ozone ~ Temp", discovery, m=5, seed=1)
    >>> confirmation = ctreemi.confirm(tree, held_out, m=5, seed=2)
    >>> ctreemi.prune_unconfirmed(tree, confirmation).splits["variable"][0]
    'Temp'
    """
    nodes = tree.structure.nodes
    if confirmation.tree.structure.nodes.tobytes() != nodes.tobytes():
        raise ValueError("confirmation belongs to another tree.")
    passed = np.cumsum(np.isin(np.arange(len(nodes) + 1), confirmation.confirmed))
    keep = passed[nodes["end"]] > passed[:-1]
    return tree.keeping(keep, confirmation=confirmation.info)
