"""Comparing the means of h between fixed groups of rows, each with its own variance."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ctreemi._base.pooling import WaldTest
from ctreemi._core import kernels
from ctreemi._data.columns import Floats, Indices
from ctreemi._inference.equal_means import Covariance, d1_of_means, stacked

_SKEWED = 1.0
_FEW_GROUPS = 8  # for which a sparse matrix costs more than it saves


class GroupMeans(NamedTuple):
    means: Floats  # groups x components
    covariance: Covariance
    df: Floats  # of each group's variance


def group_means(
    group: Indices,
    h: Floats,
    n_groups: int,
    cluster: Indices | None,
    weights: Floats | None = None,
    common: bool = False,
) -> GroupMeans:
    """Every group needs two rows; a row in group -1 is left out.

    The covariance is the sandwich: HC2 for independent rows, which is each group's own variance,
    and HC1 for clusters. With `common`, or where a group shows no variance, the variance over all
    the groups stands in.
    """
    used = group >= 0
    origin, k = h[used.argmax()], h.shape[1]
    group, h = group[used], h[used] - origin
    weights = np.ones(len(h)) if weights is None else weights[used]
    share = weights / np.bincount(group, weights, n_groups)[group]
    means = _totals(group, h * share[:, None], n_groups)
    scores = (h - means[group]) * share[:, None]
    overall = np.atleast_2d(np.cov(h, rowvar=False, aweights=np.abs(weights)))
    inverse_size = np.bincount(group, share**2, n_groups)
    blocks = np.stack([_totals(group, scores * one[:, None], n_groups) for one in scores.T], 1)
    blocks /= np.maximum(1 - inverse_size, 1e-3)[:, None, None]
    stand_ins = overall * inverse_size[:, None, None]
    flat = np.diagonal(blocks < 1e-12 * stand_ins, axis1=1, axis2=2)
    borrowed = flat.any(axis=1) | common
    blocks[borrowed] = stand_ins[borrowed]
    df = np.where(borrowed, np.sum(1 / inverse_size), 1 / inverse_size) - 1
    shared = np.empty((0, n_groups * k))
    if cluster is not None:
        _, number = np.unique(cluster[used], return_inverse=True)
        count = number.max() + 1
        factor = count / max(count - 1, 1) * (len(h) - 1) / (len(h) - n_groups)
        shared = _cluster_totals(number, group, scores * math.sqrt(factor), n_groups)
        blocks[~borrowed] = 0
        df = np.bincount(np.unique(number * n_groups + group) % n_groups, minlength=n_groups) - 1.0
    return GroupMeans(means + origin, Covariance(blocks, shared), np.maximum(df, 0.1))


def _cluster_totals(cluster: Indices, group: Indices, scores: Floats, n_groups: int) -> Any:
    """Clusters x flattened means."""
    count, k = cluster.max() + 1, scores.shape[1]
    if n_groups <= _FEW_GROUPS:
        return _totals(cluster * n_groups + group, scores, count * n_groups).reshape(count, -1)
    cells = cluster.repeat(k), (group[:, None] * k + np.arange(k)).ravel()
    return sparse.csr_array((scores.ravel(), cells), shape=(count, n_groups * k))


def _totals(cell: Indices, values: Floats, size: int) -> Floats:
    return np.column_stack([np.bincount(cell, column, size) for column in values.T])


def welch_df(found: list[GroupMeans]) -> float:
    """Welch's (1951) degrees of freedom, which for two groups are Satterthwaite's."""
    n_groups = len(found[0].df)
    by_group = np.mean([one.covariance.variances() for one in found], axis=0).sum(axis=1)
    precision = 1 / np.maximum(by_group, 1e-12 * by_group.max() + 1e-300)
    df = np.mean([one.df for one in found], axis=0)
    return float((n_groups**2 - 1) / (3 * np.sum((1 - precision / precision.sum()) ** 2 / df)))


def test_equal_means(found: list[GroupMeans], doubt: Floats | None = None) -> WaldTest:
    """D1 over the imputations, or Welch's test for one table. `doubt` adds to the error."""
    alike = all(one is found[0] for one in found)
    parts = [one.covariance for one in (found[:1] if alike else found)]
    shared = [part.shared / math.sqrt(len(parts)) for part in parts]
    if doubt is not None:
        shared.append(doubt[None])
    within = Covariance(np.mean([part.blocks for part in parts], axis=0), stacked(shared))
    test = d1_of_means(np.array([one.means for one in found]), within, welch_df(found))
    return test if test.df1 else test._replace(p_value=1.0)


def observed_p_value(
    scores: kernels.SplitScores, h: Floats, n_groups: int, cluster: Indices | None
) -> float:
    """The test on the calibrated tree's weighted residuals of h, with its doubt of the weights.

    A small group's own variance misleads if the outcome is skewed or a class, since it rises and
    falls with the group's mean. Then the test with a common variance must pass too.
    """
    group = np.where(scores.weights != 0, scores.children, -1).astype(np.intp)
    used, residuals = group >= 0, scores.residuals
    sure = np.where(np.arange(len(group)) < scores.n_sure, group, -1)
    totals = np.bincount(group[used], scores.weights[used], n_groups)
    if np.bincount(sure[sure >= 0], minlength=n_groups).min() < 2 or totals.min() <= 0:
        return 1.0
    plain = group_means(sure, residuals, n_groups, None)
    gaps = (residuals - plain.means[sure])[sure >= 0]
    skewed = np.abs(np.mean(gaps**3, axis=0)) > _SKEWED * np.std(gaps, axis=0) ** 3
    two_valued, p_values = len(np.unique(h[used, 0])) <= 2, []
    for common in [False, True] if two_valued or skewed.any() else [False]:
        clusters = None if common or cluster is None else cluster[scores.rows]
        found = group_means(group, residuals, n_groups, clusters, scores.weights, common)
        doubt = math.sqrt(scores.doubt) * (found.means - plain.means).ravel()
        p_values.append(test_equal_means([found], doubt).p_value)
    return max(p_values)
