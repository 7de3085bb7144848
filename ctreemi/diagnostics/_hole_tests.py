"""A node's quadratic test of each column's holes against each predictor, for all pairs at once.

The outcome is 0 or 1. Over the n rows that have the predictor, the statistic is then n - 1 times
the share of the outcome's squares that the predictor explains, and all its sums are products with
the matrix of holes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ctreemi._base.parallel import single_threaded_blas
from ctreemi._data.columns import Column, Flags, Floats

_CELLS_PER_BLOCK = 2**19
_MOST_SINGLE_COUNT = 2**24  # up to which a float32 counts exactly


def hole_statistics(holes: Flags, predictors: Sequence[Column]) -> tuple[Floats, Floats]:
    """The statistics, with a row for each row of `holes`, and each predictor's degrees of freedom.

    A statistic is NaN if either side is constant in the rows that have the predictor.
    """
    count, n = holes.shape
    statistics, df = np.empty((len(predictors), count)), np.ones(len(predictors))
    counting = np.float32 if n <= _MOST_SINGLE_COUNT else np.float64
    to_count, to_add = holes.T.astype(counting, order="C"), holes.T.astype(np.float64)
    numeric = []
    with single_threaded_blas, np.errstate(divide="ignore", invalid="ignore"):
        for k, column in enumerate(predictors):
            if column.variable.n_nominal_levels:
                statistics[k], df[k] = _of_levels(column.values, to_count)
            else:
                numeric.append(k)
        width = max(_CELLS_PER_BLOCK // max(n, count, 1), min(count, 32), 1)
        for start in range(0, len(numeric), width):
            block = numeric[start : start + width]
            values = np.stack([predictors[k].values for k in block])
            statistics[block] = _of_numbers(values, to_count, to_add)
    return statistics.T, df


def _of_numbers(values: Floats, to_count: NDArray[Any], to_add: Floats) -> Floats:
    """`values` has a row for each predictor, and is overwritten."""
    is_observed = ~np.isnan(values)
    n = np.count_nonzero(is_observed, axis=1, keepdims=True)
    values[~is_observed] = 0
    for _ in range(2):  # again, since the mean of a column far from 0 is rounded
        values -= values.sum(axis=1, keepdims=True) / n
        values *= is_observed
    values /= np.sqrt(np.einsum("ij,ij->i", values, values))[:, None]
    n_holes = is_observed.astype(to_count.dtype) @ to_count
    return _statistics((values @ to_add) ** 2, n_holes.astype(np.float64), n)


def _of_levels(codes: Floats, to_count: NDArray[Any]) -> tuple[Floats, int]:
    is_observed = ~np.isnan(codes)
    levels = pd.factorize(codes[is_observed].astype(np.intp))[0]  # without the unused ones
    n, sizes = len(levels), np.bincount(levels)[:, None]
    members = sparse.csc_array(
        (np.ones(n, to_count.dtype), levels, np.append(0, np.cumsum(is_observed))),
        (len(sizes), len(codes)),
    )
    by_level = (members @ to_count).astype(np.float64)
    n_holes = by_level.sum(axis=0)
    explained = ((by_level - sizes * n_holes / n) ** 2 / sizes).sum(axis=0)
    return _statistics(explained, n_holes, n), len(sizes) - 1


def _statistics(explained: Floats, n_holes: Floats, n: Any) -> Floats:
    squares = n_holes * (1 - n_holes / n)
    return np.where(squares > 0, (n - 1) * explained / squares, np.nan)
