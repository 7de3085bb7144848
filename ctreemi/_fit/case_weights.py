"""Case counts, and how they are told from survey weights, which would inflate every test."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ctreemi._base.checks import flag
from ctreemi._data.columns import Flags, Floats
from ctreemi._data.encoding import encode
from ctreemi._data.tables import Array

_FEWEST_ROWS = 50
_LARGE_WEIGHT = 100
_MANY_WEIGHTS = 200  # different ones
_CELLS_PER_ROW = 10  # a frequency table may leave out its empty cells
_ADVICE = (
    "Survey weights would inflate every test, even if they are rounded: give them to "
    "ctree_mi as survey_weights. If each does count cases, pass weights_are_counts=True."
)


def case_counts(weights: Array, columns: Iterable[Array], are_counts: bool) -> Floats:
    """`columns` are the table's, and are read only if the weights look like a survey's."""
    variable, counts, *_ = encode("weights", weights)
    is_boolean = tuple(variable.levels) == (False, True)
    if not (variable.kind == "numeric" or is_boolean) or not np.isfinite(counts).all():
        raise ValueError("weights must be finite numbers, with no holes.")
    if np.any(counts < 0):
        raise ValueError("weights must not be negative.")
    if flag("weights_are_counts", are_counts):
        return counts
    if has_fractions(counts):
        raise ValueError(f"weights must be whole numbers, since they count cases. {_ADVICE}")
    if _are_large_and_varied(counts) and not _is_frequency_table(columns, counts > 0):
        raise ValueError(
            f"weights look like rounded survey weights: they turn {len(counts):,} rows into "
            f"{counts.sum():,.0f} cases, and the rows are not the cells of a frequency table. "
            + _ADVICE
        )
    return counts


def has_fractions(counts: Floats) -> bool:
    return bool(np.any(counts != np.floor(counts)))


def _are_large_and_varied(counts: Floats) -> bool:
    n = np.count_nonzero(counts)
    return bool(
        n >= _FEWEST_ROWS
        and np.count_nonzero(counts >= _LARGE_WEIGHT) >= n / 2
        and len(pd.unique(counts)) >= min(n / 2, _MANY_WEIGHTS)
    )


def _is_frequency_table(columns: Iterable[Array], rows: Flags) -> bool:
    """Whether a few columns cross into a grid, in which each row has a cell to itself.

    Sampled people share cells, unless the grid is far larger than the sample.
    """
    n = np.count_nonzero(rows)
    numbered = []
    for column in columns:
        try:
            codes, levels = pd.factorize(column[rows], use_na_sentinel=False)
        except (TypeError, NotImplementedError):  # cells such as lists are no labels
            continue
        if len(levels) <= n / 2:
            numbered.append((len(levels), codes))
    cells, n_filled, n_cells = np.zeros(n, np.intp), 1, 1
    for n_levels, codes in sorted(numbered, key=lambda pair: pair[0]):
        cells, filled = pd.factorize(cells * n_levels + codes)
        if len(filled) > n_filled:
            # A county needs no crossing with its region.
            n_cells = n_levels if len(filled) == n_levels else n_cells * n_levels
            n_filled = len(filled)
        if n_filled == n or n_cells > _CELLS_PER_ROW * n:
            break
    return bool(n_filled == n and n_cells <= _CELLS_PER_ROW * n)
