"""Comparing the means of h between fixed groups of rows, each with its own variance."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from ctreemi._core import kernels
from ctreemi.data.columns import Floats, Indices
from ctreemi.pooling import WaldTest, d1_test

_SKEWED = 1.0


class GroupMeans(NamedTuple):
    means: Floats  # groups x components
    covariance: Floats  # of the flattened means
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
    overall = np.atleast_2d(np.cov(h, rowvar=False, aweights=weights))
    inverse_size = np.bincount(group, share**2, n_groups)
    blocks, borrowed = [], []
    for g in range(n_groups):
        own = scores[group == g]
        block = own.T @ own / max(1 - inverse_size[g], 1e-3)
        flat = np.diag(block) < 1e-12 * inverse_size[g] * np.diag(overall)
        borrowed.append(common or flat.any())
        blocks.append(overall * inverse_size[g] if borrowed[g] else block)
    df = np.where(borrowed, np.sum(1 / inverse_size), 1 / inverse_size) - 1
    covariance = block_diag(*blocks)
    if cluster is not None:
        _, number = np.unique(cluster[used], return_inverse=True)
        count = number.max() + 1
        sums = _totals(number * n_groups + group, scores, count * n_groups).reshape(count, -1)
        factor = count / max(count - 1, 1) * (len(h) - 1) / (len(h) - n_groups)
        covariance = factor * sums.T @ sums + covariance * np.repeat(borrowed, k)
        df = np.bincount(np.unique(number * n_groups + group) % n_groups, minlength=n_groups) - 1.0
    return GroupMeans(means + origin, covariance, np.maximum(df, 0.1))


def _totals(cell: Indices, values: Floats, size: int) -> Floats:
    return np.column_stack([np.bincount(cell, column, size) for column in values.T])


def differences(n_groups: int, k: int) -> Floats:
    """The contrasts of the first group less each other one, for means flattened by group."""
    by_group = np.column_stack([np.ones(n_groups - 1), -np.eye(n_groups - 1)])
    return np.asarray(np.kron(by_group, np.eye(k)), np.float64)


def welch_df(found: list[GroupMeans]) -> float:
    """Welch's (1951) degrees of freedom, which for two groups are Satterthwaite's."""
    n_groups = len(found[0].df)
    variances = np.mean([np.diag(one.covariance) for one in found], axis=0)
    by_group = variances.reshape(n_groups, -1).sum(axis=1)
    precision = 1 / np.maximum(by_group, 1e-12 * by_group.max() + 1e-300)
    df = np.mean([one.df for one in found], axis=0)
    return float((n_groups**2 - 1) / (3 * np.sum((1 - precision / precision.sum()) ** 2 / df)))


def test_equal_means(found: list[GroupMeans], doubt: Floats | None = None) -> WaldTest:
    """D1 over the imputations, or Welch's test for one table. `doubt` adds to the error."""
    contrasts = differences(*found[0].means.shape)
    estimates = np.array([one.means.ravel() for one in found]) @ contrasts.T
    within = contrasts @ np.mean([one.covariance for one in found], axis=0) @ contrasts.T
    if doubt is not None:
        within = within + np.outer(contrasts @ doubt, contrasts @ doubt)
    test = d1_test(estimates, within, welch_df(found))
    return test if test.df1 else test._replace(p_value=1.0)


def observed_p_value(
    group: Indices, h: Floats, n_groups: int, cluster: Indices | None, weights: Floats
) -> float:
    """The test on weighted observed rows, with the calibrated tree's doubt of the weights.

    A small group's own variance misleads if the outcome is skewed or a class, since it rises and
    falls with the group's mean. Then the test with a common variance must pass too.
    """
    group = np.where(weights > 0, group, -1)
    if np.bincount(group[group >= 0], minlength=n_groups).min() < 2:
        return 1.0
    plain = group_means(group, h, n_groups, cluster)
    used, p_values = group >= 0, []
    residuals = h[used] - plain.means[group[used]]
    skewed = np.abs(np.mean(residuals**3, axis=0)) > _SKEWED * np.std(residuals, axis=0) ** 3
    two_valued = len(np.unique(h[used, 0])) <= 2
    for common in [False, True] if two_valued or skewed.any() else [False]:
        found = group_means(group, h, n_groups, None if common else cluster, weights, common)
        doubt = math.sqrt(kernels.WEIGHT_DOUBT) * (found.means - plain.means).ravel()
        p_values.append(test_equal_means([found], doubt).p_value)
    return max(p_values)
