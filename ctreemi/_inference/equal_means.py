"""The D1 test that groups have one mean, without a matrix of every pair of groups.

The covariance of the means is a block for each group, plus S'S, where the sparse S has a row for
each cluster in each imputation. The test needs only the rank of the differences' covariance, and
the squared lengths of a few vectors in its metric. Where it is singular, the metric is the
pseudo-inverse of the correlations, as in `d1_test`.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from ctreemi._base.pooling import NEGLIGIBLE_VARIANCE, WaldTest, d1_from_lengths, d1_test
from ctreemi._data.columns import Floats

_SMALL = 200  # a full matrix of this order is quick to decompose
_MOST_STEPS = 500  # of conjugate gradients


class Covariance(NamedTuple):
    """Of means that are flattened by group: the blocks on the diagonal, plus shared' shared."""

    blocks: Floats  # groups x components x components
    shared: Any  # sources of error x flattened means; dense or sparse

    def variances(self) -> Floats:
        """Groups x components."""
        own = self.blocks.diagonal(axis1=1, axis2=2)
        return np.asarray(own + (self.shared**2).sum(axis=0).reshape(own.shape))

    def variances_of_differences(self) -> Floats:
        """Of the first group less each other one."""
        n_groups, k, _ = self.blocks.shape
        with_first = self.shared.T @ (self.shared @ np.eye(n_groups * k, k))
        crossed = with_first.reshape(n_groups, k, k).diagonal(axis1=1, axis2=2)
        variances = self.variances()
        return np.asarray(variances[0] + variances[1:] - 2 * crossed[1:])


def differences(values: Floats) -> Floats:
    """The first group less each other one, for an array of ... x groups x components."""
    return values[..., :1, :] - values[..., 1:, :]


def stacked(parts: list[Any]) -> Any:
    """Sources of error, one set below another."""
    if any(map(sparse.issparse, parts)):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.vstack(parts)


def d1_of_means(means: Floats, within: Covariance, df_complete: float) -> WaldTest:
    """From imputations x groups x components, and their mean covariance."""
    gaps = differences(means)
    m, order, n_sources = len(gaps), gaps[0].size, within.shared.shape[0]
    deviations = gaps - gaps[0]
    vectors = np.concatenate([gaps.mean(axis=0)[None], deviations - deviations.mean(axis=0)])
    found = _by_iteration(vectors, within) if min(order, n_sources) > _SMALL else None
    if found is None and order > max(n_sources, _SMALL):
        found = _by_low_rank(vectors, within)
    if found is None:
        return d1_test(gaps.reshape(m, order), _full_matrix(within), df_complete)
    lengths, rank = found
    return d1_from_lengths(lengths[0], lengths[1:].sum(), rank, m, df_complete)


def dense(matrix: Any) -> Floats:
    return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray())


def _full_matrix(within: Covariance) -> Floats:
    """The covariance of the differences."""
    n_groups, k, _ = within.blocks.shape
    full = dense(within.shared.T @ within.shared).reshape(n_groups, k, n_groups, k)
    full[np.arange(n_groups), :, np.arange(n_groups)] += within.blocks
    by_column = differences(full)
    return (by_column[:1] - by_column[1:]).reshape((n_groups - 1) * k, -1)


def _inverse_scale(within: Covariance) -> Floats:
    variances = within.variances_of_differences()
    return np.asarray(1 / np.sqrt(np.where(variances > 0, variances, np.inf)))


def _by_low_rank(vectors: Floats, within: Covariance) -> tuple[Floats, int]:
    """For fewer sources than differences, whose covariance is then a diagonal plus L L'."""
    n_groups, k, _ = within.blocks.shape
    scale = _inverse_scale(within)
    diagonal, axes = np.linalg.eigh(within.blocks[1:] * scale[:, :, None] * scale[:, None, :])

    def on_axes(gaps: Floats) -> Floats:
        turned = np.einsum("rgi,gij->gjr", gaps, scale[:, :, None] * axes)
        return np.asarray(turned.reshape(diagonal.size, len(gaps)))

    # The first group's own error is in every difference, and so is k more sources.
    values, directions = np.linalg.eigh(within.blocks[0])
    first = (directions * np.sqrt(np.maximum(values, 0))).T[:, None].repeat(n_groups - 1, axis=1)
    shared = differences(dense(within.shared).reshape(-1, n_groups, k))
    loadings, targets = on_axes(np.concatenate([first, shared])), on_axes(vectors)

    # An axis with no error of its own shows some combinations of the sources exactly.
    own = diagonal.ravel() > NEGLIGIBLE_VARIANCE
    exact = loadings[~own]
    strengths, combinations = np.linalg.eigh(exact.T @ exact)
    shown = strengths > NEGLIGIBLE_VARIANCE * max(strengths[-1], 1)
    known = combinations[:, shown].T @ (exact.T @ targets[~own]) / strengths[shown, None]

    # The other combinations come from a ridge regression on the other axes.
    errors = np.sqrt(diagonal.ravel()[own, None])
    rest = (targets[own] - loadings[own] @ (combinations[:, shown] @ known)) / errors
    design = loadings[own] @ combinations[:, ~shown] / errors
    fitted = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T @ rest)
    lengths = np.sum(np.vstack([known, fitted, rest - design @ fitted]) ** 2, axis=0)
    return lengths, int(own.sum() + shown.sum())


def _by_iteration(vectors: Floats, within: Covariance) -> tuple[Floats, int] | None:
    """For many clusters, by conjugate gradients. None if the covariance is singular."""
    n_groups, k, _ = within.blocks.shape
    shared = sparse.csr_array(within.shared)

    # Class shares add to 1, so only some directions of the components vary at all.
    by_component = shared @ np.tile(np.eye(k), (n_groups, 1))
    total = within.blocks.sum(axis=0) + by_component.T @ by_component
    values, directions = np.linalg.eigh(total)
    varies = values > NEGLIGIBLE_VARIANCE * values[-1]
    basis = directions[:, varies] / np.sqrt(values[varies])
    shape = (n_groups - 1, basis.shape[1])
    rank, sizes = shape[0] * shape[1], within.variances()[1:].sum(axis=1)
    if rank == 0 or not sizes.all():
        return None

    def times(flat: Floats) -> Floats:
        weights = flat.reshape(shape) @ basis.T
        weights = np.vstack([weights.sum(axis=0), -weights])
        found = (shared.T @ (shared @ weights.ravel())).reshape(n_groups, k)
        found += np.einsum("gij,gj->gi", within.blocks, weights)
        return np.asarray((differences(found) @ basis).ravel())

    operator: Any = LinearOperator((rank, rank), matvec=times, dtype=np.float64)
    jacobi = sparse.diags_array(1 / sizes.repeat(shape[1]))
    # A vector in general position has a solution only if the rank is full.
    probe = np.random.default_rng(0).normal(size=rank)
    lengths = []
    for target in [probe, *(vectors @ basis).reshape(len(vectors), rank)]:
        with np.errstate(all="ignore"):
            solution = cg(operator, target, rtol=1e-9, maxiter=_MOST_STEPS, M=jacobi)[0]
            if not np.linalg.norm(times(solution) - target) <= 1e-7 * np.linalg.norm(target):
                return None
        lengths.append(target @ solution)
    return np.array(lengths[1:]), rank
