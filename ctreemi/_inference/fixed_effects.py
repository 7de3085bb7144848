"""Comparing groups of rows only within the levels of a factor, such as their site."""

import numpy as np
from scipy import sparse

from ctreemi._data.columns import Floats, Indices
from ctreemi._data.domains import Domains
from ctreemi._data.sampling import Sampling
from ctreemi._inference.design_errors import root_of, sources_of_error
from ctreemi._inference.equal_means import Covariance
from ctreemi._inference.groups import GroupMeans
from ctreemi._tree.chances import mostly_cancel


def comparable(group: Indices, level: Indices) -> Indices:
    """`group`, with -1 in the levels that hold only one, and so compare nothing."""
    level, size = np.unique(level, return_inverse=True)[1], group.max(initial=0) + 1
    pairs = np.unique((level * size + group)[group >= 0])
    return np.where(np.bincount(pairs // size, minlength=len(level))[level] > 1, group, -1)


def adjusted_means(
    level: Indices,
    group: Indices,
    h: Floats,
    n_groups: int,
    sampling: Sampling | None,
    weights: Floats | None = None,
    common: bool = False,
) -> GroupMeans:
    """As `group_means`, by least squares with an effect for each level. The means add up to 0."""
    group = comparable(group, level)
    used, k = group >= 0, h.shape[1]
    blocks, ones = np.zeros((n_groups, k, k)), np.ones(n_groups)
    if not used.any():
        return GroupMeans(
            np.zeros((n_groups, k)), Covariance(blocks, np.empty((0, n_groups * k))), ones
        )
    level = np.unique(level[used], return_inverse=True)[1]
    w = np.ones(len(level)) if weights is None else weights[used]
    w = np.where(mostly_cancel(level, w)[level], np.maximum(w, 0), w)
    share = w / np.maximum(np.bincount(level, w), 1e-300)[level]
    x, h = (
        values - _sums(level, values * share[:, None])[level]
        for values in (np.eye(n_groups)[group[used]], h[used] - h[used.argmax()])
    )
    pulls = (x * w[:, None]) @ np.linalg.pinv(x.T @ (x * w[:, None]), 1e-10, hermitian=True)
    means = pulls.T @ h
    residuals, strength = h - x @ means, np.sum(pulls**2, axis=1)
    free = max(len(h) - level.max() - n_groups, 1)
    df = min(max(strength.sum() ** 2 / max(strength @ strength, 1e-300) - 1, 1), free)
    inflation = None
    if common or np.sum(residuals**2) <= 1e-12 * np.sum(h**2):
        spread = h.T @ (h * np.abs(w)[:, None]) / np.abs(w).mean() / (free + n_groups - 1)
        shared, df = np.kron(root_of(pulls.T @ pulls), root_of(spread)), free
    elif sampling is None:
        left = np.maximum(1 - share - np.sum(pulls * x, axis=1), 1e-3)
        scores = _products(pulls, residuals / np.sqrt(left)[:, None])
        shared = root_of(scores.T @ scores)
    else:
        clusters, cluster = np.unique(sampling.clusters[used], return_inverse=True)
        totals = _sums(cluster, _products(pulls, residuals))
        shared = sources_of_error(totals, clusters, sampling)
        whole = Domains(0 * level, 1, sampling.clusters[used], strength, sampling)
        kept = _left_by_levels(level, cluster, pulls)
        inflation = ones * whole.inflation(np.sum(totals**2, axis=1), kept)
        df = min(float(whole.df[0]), free)
    return GroupMeans(means, Covariance(blocks, shared), ones * df, df, inflation)


def _sums(cell: Indices, values: Floats) -> Floats:
    n = len(cell)
    return np.asarray(sparse.csr_array((np.ones(n), (cell, np.arange(n)))) @ values)


def _products(pulls: Floats, residuals: Floats) -> Floats:
    """Rows x flattened means."""
    return (pulls[:, :, None] * residuals[:, None]).reshape(len(pulls), -1)


def _left_by_levels(level: Indices, cluster: Indices, pulls: Floats) -> Floats:
    """The share of each cluster's variance that the levels' effects leave, among like rows."""
    sizes = np.bincount(level)
    cells, cell = np.unique(cluster * len(sizes) + level, return_inverse=True)
    taken = np.sum(_sums(cell, pulls) ** 2, axis=1) / sizes[cells % len(sizes)]
    whole = np.maximum(np.bincount(cluster, np.sum(pulls**2, axis=1)), 1e-300)
    return np.asarray(1 - np.bincount(cells // len(sizes), taken) / whole)
