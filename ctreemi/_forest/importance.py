"""Permutation importance, and its standard error."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from ctreemi._base.parallel import Progress, Report, run_shares, task_seeds
from ctreemi._core import kernels
from ctreemi._data.columns import Floats, Indices
from ctreemi._forest.filling import Filler
from ctreemi._forest.parts import DRAWS, FOLDS, Training


def importance_table(
    grove: kernels.Grove,
    training: Training,
    m: int,
    filler: Filler | None,
    cell_trees: kernels.Grove | None,
    n_jobs: int,
    progress: bool | None,
) -> pd.DataFrame:
    """`filler` is needed only if the rows have holes. `cell_trees` make it conditional."""
    x, ntree, seen = training.observed(), grove.count, training.seen()
    holes = np.isnan(x)
    fills = np.empty((0, DRAWS)) if filler is None else filler.draw(x, training.asked)[1]
    places, known = np.flatnonzero(holes), np.ascontiguousarray(~holes.T)
    seeds = task_seeds(int(training.seeds[0]), ntree)  # not those that drew the bags
    by_tree = np.empty((ntree, grove.p))
    # Whole multiples of this add without rounding, so their order cannot matter.
    grain = (training.targets.var(axis=0).sum() or 1) / 2**20

    def permute(share: range, report: Report) -> Floats:
        table, total, cells = x.copy(), np.zeros(known.shape), None
        for draw in share:
            trees = range(draw, ntree, DRAWS)
            table.put(places, fills[:, draw])
            if cell_trees is not None and (cells is None or len(places)):
                cells = cell_trees.leaves(range(grove.p), table)
            by_tree[draw::DRAWS], by_row = grove.rises(
                trees, table, training.targets, known, seen, seeds, cells, report
            )
            total += np.rint(by_row / grain)
        return total

    shares = run_shares(permute, min(DRAWS, ntree), n_jobs, Progress(ntree, "Permuting", progress))
    times_out = training.times_out()
    if not times_out.any():
        raise ValueError("Importance needs out-of-bag rows, but every tree grew on all of them.")
    by_row = np.sum(shares, axis=0) / times_out.clip(1)
    judged = known & (times_out > 0)
    variances = [
        _variance_of_mean(rises[own], training.units[own])
        for rises, own in zip(by_row, judged, strict=True)
    ]
    # A row has two parts, and its own rise shows one: it is judged, and it serves the others,
    # as a training row and as a source of permuted values. That doubles its influence.
    n_folds = 1 if training.folds is None else FOLDS
    from_trees = _variance_from_trees(by_tree / grain, training.imputations(m), m, n_folds)
    errors = grain * np.sqrt(4 * np.array(variances) + from_trees)
    importance = by_tree.mean(axis=0)
    margin = special.stdtrit(max(int(training.units.max()), 1), 0.975) * errors
    table = pd.DataFrame(
        {
            "importance": importance,
            "std_error": errors,
            "lower": importance - margin,
            "upper": importance + margin,
            "observed": known.mean(axis=1),
        },
        pd.Index([x.variable.name for x in training.predictors], name="variable"),
    )
    return table.sort_values("importance", ascending=False, kind="stable")


def _variance_of_mean(values: Floats, units: NDArray[np.int32]) -> float:
    """From the clusters' totals."""
    count = np.count_nonzero(np.bincount(units))
    if count < 2:
        return np.nan
    totals = np.bincount(units, values - values.mean())
    return float(np.sum(totals**2) * count / (count - 1) / len(values) ** 2)


def _variance_from_trees(by_tree: Floats, imputations: Indices, m: int, n_folds: int) -> Floats:
    """Chance in the trees; and by Rubin's rule, what the imputations differ by beyond that.

    Imputations are compared within their fold, since other rows judge those of other folds.
    """
    ntree = len(by_tree)
    if ntree < 2:
        return np.full(by_tree.shape[1], np.nan)
    if m == 1 or np.bincount(imputations, minlength=m).min() < 2:
        return np.asarray(by_tree.var(axis=0, ddof=1) / ntree)
    groups = [by_tree[imputations == j] for j in range(m)]
    chance = np.mean([group.var(axis=0, ddof=1) / len(group) for group in groups], axis=0)
    means = np.reshape([group.mean(axis=0) for group in groups], (m // n_folds, n_folds, -1))
    between = means.var(axis=0, ddof=1).mean(axis=0) - chance
    return np.asarray(chance / m + (1 + 1 / m) * between.clip(0))
