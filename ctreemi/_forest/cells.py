"""The cells within which conditional importance permutes a predictor.

They are the leaves of a tree that predicts it from the related predictors, and never sees the
outcome. docs/forests.md says why the forest's own cuts are not used.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ctreemi._base.parallel import Progress, Report, run_shares, single_threaded_blas
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Flags, Floats, Variable
from ctreemi._fit.influence import influence_columns
from ctreemi._forest.filling import Code, Filler
from ctreemi._forest.parts import Sapling, Training, grove_of
from ctreemi._tree.controls import Controls

_JUDGES_IN_A_CELL = 5  # the out-of-bag rows that a tree can expect in the smallest


def cell_trees(
    training: Training, filler: Filler, level: float, n_jobs: int, progress: bool | None
) -> kernels.Grove:
    """One for each predictor. `level` is that of the tests which relate predictors, and split."""
    x, variables = training.observed(), [column.variable for column in training.predictors]
    (n, p), related = x.shape, association_p_values(x, filler) < level
    np.fill_diagonal(related, False)
    holes, fills = filler.draw(x, training.asked)
    x[holes] = fills[:, 0]
    columns = [Column(*pair) for pair in zip(variables, np.ascontiguousarray(x.T), strict=True)]
    share_out = max(training.times_out().mean() / len(training.seeds), 1 / n)
    least = math.ceil(_JUDGES_IN_A_CELL / share_out)
    controls = Controls(
        testtype="bonferroni", alpha=level, minbucket=least, minsplit=2 * least, minprob=0
    )

    def grow(v: int) -> Sapling:
        others = np.flatnonzero(related[v])
        if not len(others):
            return _one_leaf()
        h = influence_columns([_as_outcome(filler.codes[v], x[:, v])], 1, None)
        planter = kernels.Planter(
            kernels.Columns([columns[u] for u in others], n, 1),
            kernels.Columns(h, n, 1),
            controls._replace(mtry=len(others)),
            kernels.SampledSelector(),
        )
        rows = _rows_to_learn_from(x[:, v], ~holes[:, v], training.units)
        bag = np.packbits(rows[None], axis=1, bitorder="little")
        twigs, sides, means = planter.plant([0], bag, training.seeds[:1], np.zeros((n, 1)), None)[0]
        splits = twigs["variable"] >= 0
        twigs["variable"][splits] = others[twigs["variable"][splits]]
        return twigs, sides, means

    def grow_share(share: range, report: Report) -> list[Sapling]:
        trees = []
        for v in share:
            trees.append(grow(v))
            report(1)
        return trees

    shares = run_shares(grow_share, p, n_jobs, Progress(p, "Conditioning", progress))
    return grove_of([shares[v % len(shares)][v // len(shares)] for v in range(p)], variables, 1)


def _one_leaf() -> Sapling:
    return np.array([(0, -1, 0)], kernels.TWIG), np.empty(0, np.uint8), np.zeros((1, 1))


def _as_outcome(code: Code, values: Floats) -> Column:
    """Normal scores; or the commonest levels, with all the others as one more."""
    coded = code.applied(values)
    if not code.by_level:
        return Column(Variable("scores"), coded[:, 0])
    levels = range(code.width + 1)
    return Column(Variable("levels", "nominal", levels), coded @ np.array(levels[1:]))


def _rows_to_learn_from(values: Floats, known: Flags, units: NDArray[np.int32]) -> Flags:
    """The observed ones. A trait of whole clusters counts once for each, or its cells would
    shrink to single clusters, in which it does not vary.
    """
    own = np.flatnonzero(known)
    _, firsts, clusters = np.unique(units[own], return_index=True, return_inverse=True)
    if np.any(values[own] != values[own[firsts]][clusters]):
        return known
    return np.bincount(own[firsts], minlength=len(known)) > 0


def association_p_values(x: Floats, filler: Filler) -> Floats:
    """Of each pair of predictors: the quadratic test of their codes, in the rows that have both."""
    known, blocks = ~np.isnan(x), []
    with single_threaded_blas:
        for code, values, own in zip(filler.codes, x.T, known.T, strict=True):
            coded, count = code.applied(values) * own[:, None], max(own.sum(), 1)
            coded[own] -= coded.sum(axis=0) / count
            variances, axes = np.linalg.eigh(coded.T @ coded / count)
            kept = variances > 1e-9
            blocks.append(coded @ (axes[:, kept] / np.sqrt(variances[kept])))
        ranks, white = np.array([block.shape[1] for block in blocks]), np.hstack(blocks)
        owners = np.repeat(np.eye(len(ranks)), ranks, axis=0)
        pairs = known.T.astype(np.float64) @ known
        statistics = owners.T @ (white.T @ white) ** 2 @ owners / pairs.clip(1)
    return np.asarray(special.chdtrc(np.outer(ranks, ranks).clip(1), statistics))
