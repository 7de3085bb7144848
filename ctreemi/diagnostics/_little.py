"""Little's (1988) test that holes fall completely at random."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ctreemi._data.columns import Flags, Floats, Indices
from ctreemi._data.encoding import encode_table
from ctreemi._data.tables import Table
from ctreemi._impute.association import as_numbers
from ctreemi._impute.plan import Plan
from ctreemi._impute.settings import Settings
from ctreemi._tree.info import chi_square_p
from ctreemi.diagnostics._holes import distinct_patterns, incomplete_table

_MOST_ITERATIONS = 500
_CELLS_AT_ONCE = 2**22


class LittleTest(NamedTuple):
    statistic: float
    df: int
    p_value: float
    n_patterns: int


class Batch(NamedTuple):
    """Patterns with equally many rows, and equally many holes."""

    rows: Indices  # patterns x rows
    missing: Indices  # patterns x columns


def little_test(data: Table) -> LittleTest:
    """Compare each pattern's observed means with those of a multivariate normal fit.

    A nominal column enters by indicators. A large p-value does not show that the holes are random:
    the test sees only differences in observed means.

    Parameters
    ----------
    data
        A table with holes.

    Returns
    -------
    LittleTest
        The statistic, with its degrees of freedom and p-value.

    Examples
    --------
    >>> round(ctreemi.diagnostics.little_test(ctreemi.datasets.airquality()).statistic, 1)
    35.1
    """
    fields = Plan(encode_table(incomplete_table(data)), Settings()).fields
    if not any(len(field.holes) for field in fields):
        return LittleTest(0.0, 0, 1.0, 1)
    x = np.vstack([as_numbers(field)[-field.n_terms :] for field in fields]).T
    x = x[~np.isnan(x).all(axis=1)]
    x = (x - np.nanmean(x, axis=0)) / np.nanstd(x, axis=0)
    if len(x) <= x.shape[1]:
        raise ValueError(f"Little's test needs more rows than the table's {x.shape[1]} terms.")
    holes, pattern, counts = distinct_patterns(np.isnan(x))
    mean, precision = _fit_normal(x, list(_batches(holes, pattern, counts)))
    gaps = np.column_stack([np.bincount(pattern, np.nan_to_num(v)) / counts for v in (x - mean).T])
    # With its holes at their conditional means, a vector keeps the distance of its observed part.
    _complete(gaps, _batches(holes, np.arange(len(holes)), np.ones_like(counts)), precision)
    statistic = float(counts @ np.sum(gaps @ precision * gaps, axis=1))
    df = int(np.count_nonzero(~holes)) - x.shape[1]
    p_value = float(chi_square_p(statistic, df)) if df else 1.0
    return LittleTest(statistic, df, p_value, len(holes))


def _fit_normal(x: Floats, batches: list[Batch]) -> tuple[Floats, Floats]:
    """The maximum-likelihood mean and inverse covariance of standardised columns, by EM."""
    holes, identity = np.isnan(x), np.eye(x.shape[1])
    mean, covariance = np.zeros(x.shape[1]), identity
    for _ in range(_MOST_ITERATIONS):
        precision = np.asarray(np.linalg.inv(covariance + 1e-8 * identity), np.float64)
        centred = np.where(holes, 0, x - mean)
        unexplained = _complete(centred, batches, precision)
        step = centred.mean(axis=0)
        updated = (centred.T @ centred + unexplained) / len(x) - np.outer(step, step)
        change = max(np.abs(step).max(), np.abs(updated - covariance).max())
        mean, covariance = mean + step, updated
        if change < 1e-6:
            break
    return mean, precision


def _complete(centred: Floats, batches: Iterable[Batch], precision: Floats) -> Floats:
    """Put conditional means in the holes, which hold 0. Return their summed covariance."""
    p = len(precision)
    pull, total = centred @ precision, np.zeros(p * p)
    for rows, missing in batches:
        places = missing[:, :, None] * p + missing[:, None, :]
        covariance = np.linalg.inv(precision.take(places))
        cells = rows[:, :, None], missing[:, None, :]
        centred[cells] = -pull[cells] @ covariance
        total += rows.shape[1] * np.bincount(places.ravel(), covariance.ravel(), p * p)
    return total.reshape(p, p)


def _batches(holes: Flags, pattern: Indices, counts: Indices) -> Iterator[Batch]:
    by_pattern, starts = np.argsort(pattern, kind="stable"), np.cumsum(counts) - counts
    n_holes = holes.sum(axis=1)
    for count, size in sorted(set(zip(n_holes.tolist(), counts.tolist(), strict=True))):
        alike = np.flatnonzero((n_holes == count) & (counts == size))
        parts = min(1 + len(alike) * count**2 // _CELLS_AT_ONCE, len(alike))
        for batch in np.array_split(alike, parts) if count else ():
            rows = by_pattern[starts[batch, None] + np.arange(size)]
            yield Batch(rows, holes[batch].nonzero()[1].reshape(-1, count))
