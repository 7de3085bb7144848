"""Comparing groups of rows only within the levels of a factor, such as their site."""

import numpy as np

from ctreemi._data.columns import Floats, Indices
from ctreemi._data.domains import Domains, renumbered, sum_by
from ctreemi._data.sampling import Sampling
from ctreemi._inference.design_errors import root_of, sources_of_error
from ctreemi._inference.equal_means import Covariance
from ctreemi._inference.groups import GroupMeans, totals_by
from ctreemi._tree.chances import mostly_cancel


def comparable(group: Indices, level: Indices) -> Indices:
    """`group`, with -1 in the levels that hold only one, and so compare nothing."""
    n_levels, size = level.max(initial=0) + 1, group.max(initial=0) + 1
    pairs, _ = renumbered((level * size + group).compress(group >= 0), n_levels * size)
    compares = np.bincount(pairs // size, minlength=n_levels) > 1
    return np.where(compares.take(level), group, -1)


def adjusted_means(
    level: Indices,
    group: Indices,
    h: Floats,
    n_groups: int,
    sampling: Sampling | None,
    weights: Floats | None = None,
    common: bool = False,
) -> GroupMeans:
    """As `group_means`, by least squares with an effect for each level. The means add up to 0.

    The rows of one level and group, a *cell*, share their terms. So a row pulls the means by its
    weight times its cell's `pulls`.
    """
    group = comparable(group, level)
    used, k = (group >= 0).nonzero()[0], h.shape[1]
    blocks, ones = np.zeros((n_groups, k, k)), np.ones(n_groups)
    if not len(used):
        return GroupMeans(
            np.zeros((n_groups, k)), Covariance(blocks, np.empty((0, n_groups * k))), ones
        )
    levels, level = renumbered(level.take(used), level.max() + 1)
    cells, cell = renumbered(level * n_groups + group.take(used), len(levels) * n_groups)
    (cell_level, cell_group), n_cells = np.divmod(cells, n_groups), len(cells)
    w = np.ones(len(level)) if weights is None else weights.take(used)
    if w.min() < 0:
        w = np.where(mostly_cancel(level, w).take(level), np.maximum(w, 0), w)
    cell_weights = np.bincount(cell, w)
    level_weights = np.maximum(np.bincount(cell_level, cell_weights), 1e-300)
    share, shares = w / level_weights.take(level), np.zeros((len(levels), n_groups))
    shares[cell_level, cell_group] = cell_weights / level_weights[cell_level]
    x = np.eye(n_groups)[cell_group] - shares[cell_level]
    h = h.T.take(used, axis=1) - h[used[0], :, None]
    h -= totals_by(level, h * share, len(levels)).T.take(level, axis=1)
    pulls = x @ np.linalg.pinv(x.T * cell_weights @ x, 1e-10, hermitian=True)
    means = pulls.T @ totals_by(cell, h * w, n_cells)
    residuals = h - (x @ means).T.take(cell, axis=1)
    strength = w**2 * np.sum(pulls**2, axis=1).take(cell)
    free = max(len(used) - len(levels) + 1 - n_groups, 1)
    df = min(max(strength.sum() ** 2 / max(strength @ strength, 1e-300) - 1, 1), free)
    inflation = None
    if common or np.sum(residuals**2) <= 1e-12 * np.sum(h**2):
        spread = h * np.abs(w) @ h.T / np.abs(w).mean() / (free + n_groups - 1)
        squares = pulls.T * sum_by(cell, w**2, n_cells) @ pulls
        shared, df = np.kron(root_of(squares), root_of(spread)), free
    elif sampling is None:
        left = np.maximum(1 - share - w * np.sum(pulls * x, axis=1).take(cell), 1e-3)
        shared = root_of(_sandwich(cell, pulls, residuals * (w / np.sqrt(left))))
    else:
        parts = Domains(cell, n_cells, sampling.clusters.take(used), strength, sampling)
        clusters, cluster = renumbered(parts.cluster, sampling.n_clusters)
        own, errors = pulls[parts.domain].T, np.array([parts.totals(w * r) for r in residuals])
        totals = totals_by(cluster, (own[:, None] * errors).reshape(n_groups * k, -1), 0)
        shared, strength = sources_of_error(totals, clusters, sampling), parts.totals(strength)
        whole = Domains(0 * cluster, 1, parts.cluster, strength, sampling)
        taken = _taken_by_levels(
            cell_level[parts.domain], cluster, own * parts.totals(w), np.bincount(level)
        )
        kept = 1 - taken / np.maximum(np.bincount(cluster, strength), 1e-300)
        inflation = ones * whole.inflation(np.sum(totals**2, axis=1), kept)
        df = min(float(whole.df[0]), free)
    return GroupMeans(means, Covariance(blocks, shared), ones * df, df, inflation)


def _sandwich(cell: Indices, pulls: Floats, errors: Floats) -> Floats:
    """The covariance of the flattened means, from independent rows' errors: components x rows."""
    (n_cells, n_groups), k = pulls.shape, len(errors)
    found = np.empty((n_groups, k, n_groups, k))
    for a, one in enumerate(errors):
        products = totals_by(cell, errors * one, n_cells)
        scaled = (pulls[:, :, None] * products[:, None]).reshape(n_cells, -1)
        found[:, a] = (pulls.T @ scaled).reshape(n_groups, n_groups, k)
    return found.reshape(n_groups * k, -1)


def _taken_by_levels(level: Indices, cluster: Indices, pulls: Floats, sizes: Indices) -> Floats:
    """The part of each cluster's variance that the levels' effects take, among like rows.

    `pulls` is groups x terms, and `sizes` are the levels' numbers of rows.
    """
    pairs, pair = renumbered(cluster * len(sizes) + level, (cluster.max() + 1) * len(sizes))
    taken = np.sum(totals_by(pair, pulls, 0) ** 2, axis=1) / sizes[pairs % len(sizes)]
    return np.asarray(np.bincount(pairs // len(sizes), taken), np.float64)
