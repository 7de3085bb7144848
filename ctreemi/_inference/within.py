"""Confirming a tree on other rows of the same clusters."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.checks import flag, proportion, whole_number
from ctreemi._base.limits import at_most
from ctreemi._base.parallel import Seed
from ctreemi._data.imputations import Imputations
from ctreemi._data.sampling import SamplingPlan
from ctreemi._data.tables import Table
from ctreemi._inference.confirmation import Confirmation, confirm_on
from ctreemi._inference.other_rows import other_rows
from ctreemi._tree.leaf_rows import by_leaf
from ctreemi._tree.render.methods_paragraph import confirmation_report
from ctreemi._tree.tree import Tree

_MOST_ALONE = 10_000


@dataclasses.dataclass(eq=False, repr=False)
class WithinConfirmation(Confirmation):
    """Three confirmations. The tables are `robust`'s, but a split must pass `within` too."""

    robust: Confirmation
    within: Confirmation
    by_cluster: dict[Hashable, Confirmation | None]  # None where a cluster has too few rows
    summary: pd.DataFrame

    def report(self) -> str:
        further = [
            "The rows came from the clusters that grew the tree, so a split also had to pass both "
            "tests with a fixed effect for each cluster."
        ]
        return confirmation_report(self.info, self.splits, [*self._model_sentences(), *further])

    def __str__(self) -> str:
        heading = str(self.robust).partition("\n")[0]
        if self.summary.empty:
            return str(self.robust)
        return f"{heading}\n\n{self.summary.to_string(index=False, float_format='{:.3g}'.format)}"

    __repr__ = __str__


def confirm_within(
    tree: Tree,
    data: Table | Imputations | Sequence[Table],
    cluster: Any = None,
    m: int | None = None,
    alpha: float = 0.05,
    *,
    by_cluster: bool = True,
    survey_weights: Any = None,
    strata: Any = None,
    min_node: int = 5,
    auxiliary: Hashable | Sequence[Hashable] = (),
    imputation: Mapping[str, Any] | None = None,
    seed: Seed = None,
    n_jobs: int = 1,
) -> WithinConfirmation:
    """Confirm a tree three ways, on other rows of the clusters that grew it.

    Parameters
    ----------
    tree : Tree
        Grown on part of each cluster.
    data : table, Imputations or list of tables
        The other rows. A table is imputed once, for all three.
    cluster : column name or array
        By default, the tree's own.
    by_cluster : bool
        False leaves out the confirmations in each cluster alone, which take the longest.
    m, alpha, survey_weights, strata, min_node, auxiliary, imputation, seed, n_jobs
        As for `confirm`.

    Returns
    -------
    WithinConfirmation
        `robust` allows for the clusters, `within` adds their fixed effects, and `by_cluster` has
        each alone. `summary` sets them side by side, with a `reading` of each split.

    Examples
    --------
    >>> import ctreemi
    >>> air = ctreemi.datasets.airquality()
    >>> first, second = ctreemi.split_holdout(air, strata="Month", seed=1)
    >>> tree = ctreemi.ctree_mi("Ozone ~ Temp + Wind", first, blocks="Month", seed=1)
    >>> sorted(ctreemi.confirm_within(tree, second, "Month", seed=2).by_cluster)
    [5, 6, 7, 8, 9]
    """
    alpha, min_node = proportion("alpha", alpha), whole_number("min_node", min_node, 2)
    plan = SamplingPlan(cluster, survey_weights, strata)
    rows = other_rows(tree, data, m, plan, False, auxiliary, imputation, seed, n_jobs)
    holdout, sampling = rows.holdout, rows.holdout.sampling
    if sampling is None or not sampling.has_clusters:
        raise ValueError("confirm_within needs cluster, since the tree has none of its own.")
    clusters = sampling.clusters.astype(np.intp)
    if flag("by_cluster", by_cluster):
        count = int(np.sum(np.bincount(clusters) >= 2 * min_node))
        at_most("Clusters to confirm one by one", count, _MOST_ALONE, "Pass by_cluster=False.")
    robust, within = (
        confirm_on(tree, holdout._replace(fixed=fixed), rows.origin, alpha, min_node)
        for fixed in (None, clusters)
    )
    alone: dict[Hashable, Confirmation | None] = {}
    if by_cluster:
        for label, own in zip(rows.cluster_labels(), by_leaf(clusters), strict=False):
            alone[label] = None
            if len(own) >= 2 * min_node:
                alone[label] = confirm_on(tree, holdout.alone(own), rows.origin, alpha, min_node)
    splits = robust.splits.assign(confirmed=robust.splits["confirmed"] & within.splits["confirmed"])
    summary = _side_by_side(robust, within, [one for one in alone.values() if one is not None])
    fields: dict[str, Any] = vars(robust) | {"splits": splits}
    return WithinConfirmation(
        **fields, robust=robust, within=within, by_cluster=alone, summary=summary
    )


def _side_by_side(
    robust: Confirmation, within: Confirmation, alone: list[Confirmation]
) -> pd.DataFrame:
    splits = robust.splits
    keys = ["node_id", "outcome", "child", "level"]
    # The contrast that `robust` shows for each split.
    marks, contrasts = ["node_id", "outcome", "estimate"], robust.contrasts[::-1]
    shown = dict(zip(_tuples(contrasts[marks]), _tuples(contrasts[keys]), strict=True))
    wanted = [shown.get(mark) for mark in _tuples(splits[marks])]

    def estimates(one: Confirmation) -> list[float]:
        known: dict[Any, float] = dict(
            zip(_tuples(one.contrasts[keys]), one.contrasts["estimate"], strict=True)
        )
        return [known.get(key, np.nan) for key in wanted]

    signs = np.sign(np.reshape([estimates(one) for one in alone], (len(alone), len(splits))))
    passed = splits["confirmed"].to_numpy(bool)
    return splits[["node_id", "variable", "outcome", "level"]].assign(
        estimate=splits["estimate"],
        **{name: splits[name] for name in ["ratio"] if name in splits},
        p_robust=splits["p_adjusted"],
        estimate_within=estimates(within),
        p_within=within.splits["p_adjusted"],
        clusters_same_sign=np.sum(signs == np.sign(estimates(robust)), axis=0),
        clusters_tested=np.sum(~np.isnan(signs), axis=0),
        reading=np.select(
            [passed & within.splits["confirmed"].to_numpy(bool), passed],
            ["confirmed within clusters", "between-cluster difference"],
            "not confirmed",
        ),
    )


def _tuples(table: pd.DataFrame) -> list[tuple[str, ...]]:
    """As text, in which a missing level equals itself."""
    return [tuple(map(str, row)) for row in table.itertuples(index=False)]
