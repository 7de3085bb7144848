"""Comparing the means of h between fixed groups of rows, each with its own variance."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ctreemi._base.pooling import WaldTest
from ctreemi._core import kernels
from ctreemi._data.columns import Floats, Indices
from ctreemi._data.domains import Domains, renumbered
from ctreemi._data.sampling import Sampling
from ctreemi._inference.design_errors import sources_of_error
from ctreemi._inference.equal_means import Covariance, d1_of_means, stacked

_SKEWED = 1.0
_FEW_GROUPS = 8  # for which a sparse matrix costs more than it saves


class GroupMeans(NamedTuple):
    means: Floats  # groups x components
    covariance: Covariance
    df: Floats  # of each group's variance
    most_df: float = math.inf  # of a comparison, whose groups may share their clusters
    inflation: Floats | None = None  # by which each group's variance falls short, under a design
    interval_blocks: Floats | None = None  # if they differ; only their diagonals count

    def widened(self) -> "GroupMeans":
        """For tests."""
        if self.inflation is None:
            return self
        blocks, shared = self.covariance
        scale = np.sqrt(self.inflation).repeat(self.means.shape[1])
        shared = (
            shared * scale if isinstance(shared, np.ndarray) else shared.multiply(scale).tocsr()
        )
        return self._replace(covariance=Covariance(blocks, shared), inflation=None)

    def for_intervals(self) -> "GroupMeans":
        """A test may borrow the variances of all classes where a group lacks one, since it
        supposes that the groups are alike. An interval borrows only that class's.
        """
        if self.interval_blocks is None:
            return self.widened()
        covariance = self.covariance._replace(blocks=self.interval_blocks)
        return self._replace(covariance=covariance).widened()

    def by_design(self) -> "GroupMeans":
        """For the standard errors that are shown: under a design, nothing is borrowed."""
        blocks, shared = self.covariance
        return (
            self
            if self.inflation is None
            else self._replace(covariance=Covariance(0 * blocks, shared))
        )


def each_once(
    change: Callable[[GroupMeans], GroupMeans], found: list[GroupMeans]
) -> list[GroupMeans]:
    """Imputations that were alike stay one object, which `test_equal_means` reads only once."""
    changed = {key: change(one) for key, one in {id(one): one for one in found}.items()}
    return [changed[id(one)] for one in found]


def group_means(
    group: Indices,
    h: Floats,
    n_groups: int,
    sampling: Sampling | None,
    weights: Floats | None = None,
    common: bool = False,
) -> GroupMeans:
    """Every group needs two rows; a row in group -1 is left out.

    The covariance is the sandwich: HC2 for independent rows, which is each group's own variance,
    or that of the design, with each group as a domain. With `common`, or where a group shows no
    variance, the variance over all the groups stands in.
    """
    used, share, scores, means, products, inverse_size, overall = kernels.group_moments(
        group, h.T, weights, n_groups
    )
    blocks = products / np.maximum(1 - inverse_size, 1e-3)[:, None, None]
    stand_ins = overall * inverse_size[:, None, None]
    flat = (blocks < 1e-12 * stand_ins).diagonal(axis1=1, axis2=2)
    borrowed = flat.any(axis=1) | common
    if sampling is not None:
        blocks[:] = 0  # the design's sources of error take their place
    for_intervals = np.where(flat[:, :, None], stand_ins, blocks) if flat.any() else None
    blocks[borrowed] = stand_ins[borrowed]
    df = np.where(borrowed, (1 / inverse_size).sum(), 1 / inverse_size) - 1
    if sampling is None:
        covariance = Covariance(blocks, np.empty((0, means.size)))
        return GroupMeans(means, covariance, np.maximum(df, 0.1), interval_blocks=for_intervals)
    each = Domains(group.take(used), n_groups, sampling.clusters.take(used), share, sampling)
    totals = np.array([each.totals(one) for one in scores])
    clusters, number = renumbered(each.cluster, sampling.n_clusters)
    by_cluster = _cluster_totals(number, each.domain, totals, n_groups)
    shared = sources_of_error(by_cluster, clusters, sampling)
    inflation = each.inflation(np.sum(totals**2, axis=0))
    most_df = float(Domains(0 * number, 1, each.cluster, each.totals(share), sampling).df[0])
    return GroupMeans(means, Covariance(blocks, shared), each.df, most_df, inflation, for_intervals)


def _cluster_totals(cluster: Indices, group: Indices, scores: Floats, n_groups: int) -> Any:
    """Clusters x flattened means, from components x terms."""
    count, k = cluster.max() + 1, len(scores)
    if n_groups <= _FEW_GROUPS:
        return totals_by(cluster * n_groups + group, scores, count * n_groups).reshape(count, -1)
    cells = cluster.repeat(k), (group[:, None] * k + np.arange(k)).ravel()
    return sparse.csr_array((scores.T.ravel(), cells), shape=(count, n_groups * k))


def totals_by(cell: Indices, values: Floats, size: int) -> Floats:
    """From components x terms, to cells x components."""
    return np.array([np.bincount(cell, one, size) for one in values], np.float64).T


def welch_df(found: list[GroupMeans]) -> float:
    """Welch's (1951) degrees of freedom, which for two groups are Satterthwaite's."""
    n_groups = len(found[0].df)
    by_group = np.mean([one.covariance.variances() for one in found], axis=0).sum(axis=1)
    precision = 1 / np.maximum(by_group, 1e-12 * by_group.max() + 1e-300)
    df = np.mean([one.df for one in found], axis=0)
    welch = (n_groups**2 - 1) / (3 * np.sum((1 - precision / precision.sum()) ** 2 / df))
    return min(float(welch), found[0].most_df)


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
    scores: kernels.SplitScores,
    h: Floats,
    n_groups: int,
    sampling: Sampling | None,
    estimate: Callable[..., GroupMeans],
) -> float:
    """The test on the calibrated tree's weighted residuals of h, with its doubt of the weights.

    A small group's own variance misleads if the outcome is skewed or a class, since it rises and
    falls with the group's mean. Then the test with a common variance must pass too.
    `sampling` is of the scores' rows, and `estimate` is `group_means` or its like.
    """
    group = np.where(scores.weights != 0, scores.children, -1).astype(np.intp)
    used, residuals = group >= 0, scores.residuals
    sure = np.where(np.arange(len(group)) < scores.n_sure, group, -1)
    totals = np.bincount(group + 1, scores.weights, n_groups + 1)[1:]
    if np.bincount(sure + 1, minlength=n_groups + 1)[1:].min() < 2 or totals.min() <= 0:
        return 1.0
    survey = sampling and sampling.weights
    plain = group_means(sure, residuals, n_groups, None, survey)
    gaps = (residuals.T - plain.means.T.take(sure, axis=1)).compress(sure >= 0, axis=1)
    skewed = np.abs(np.mean(gaps**2 * gaps, axis=1)) > _SKEWED * np.std(gaps, axis=1) ** 3
    if estimate is not group_means:
        plain = estimate(sure, residuals, n_groups, None, survey)
    values, p_values = h[:, 0].compress(used), []
    two_valued = np.all((values == values.min()) | (values == values.max()))
    for common in [False, True] if two_valued or skewed.any() else [False]:
        design = None if common else sampling
        found = estimate(group, residuals, n_groups, design, scores.weights, common).widened()
        doubt = math.sqrt(scores.doubt) * (found.means - plain.means).ravel()
        p_values.append(test_equal_means([found], doubt).p_value)
    return max(p_values)
