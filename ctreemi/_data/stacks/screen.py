"""A look at a few pairs of rows, which clears an ordinary table before every fit.

Take a stack of K blocks, and a prime p that divides K. If it is sorted by block, rows N/p apart
are one case. If it is sorted by case, so are rows pi and pi + 1. K is unknown, but it divides N,
so the few primes of N give every pairing that there could be.
"""

import operator
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import numpy as np
import pandas as pd

from ctreemi._core import kernels
from ctreemi._data.columns import Indices
from ctreemi._data.tables import Array, column_array

FEWEST_CASES = 8  # with fewer, blocks may agree by chance
MOST_BLOCKS = 1_000
_PAIRS = 32
_FEW_MATCHES = 5  # of the pairs; a column would have to be mostly holes to give so few in a stack
_MOST_AGAINST = 3  # more columns than are for
_MOST_COLUMNS = 40
_FIRST_COLUMNS = 8  # among which a measured one is sought


def rows_may_repeat(frame: pd.DataFrame) -> bool:
    """False if the table is plainly no stack that is sorted by block or by case."""
    rows = _pairings(len(frame.index))
    if rows is None or _a_measurement_differs(frame, rows):
        return False
    leads = dict.fromkeys(range(rows.shape[1] - 1), 0)  # columns for each pairing, less against
    in_order = np.arange(rows.size).reshape(rows.shape)
    for cells in islice(_sampled_columns(frame, rows), _MOST_COLUMNS):
        *matches, by_chance = kernels.count_matches(cells.ravel(), in_order)
        room = _PAIRS - by_chance
        for pairing in list(leads):
            count = matches[pairing]
            if count == 0 and _could_be_index(cells[:, pairing]):
                continue
            if room >= _PAIRS / 8:
                if count - by_chance >= room / 2:
                    leads[pairing] += 1
                elif count - by_chance < room / 4:
                    leads[pairing] -= 1
            if count <= _FEW_MATCHES or leads[pairing] <= -_MOST_AGAINST:
                del leads[pairing]
        if not leads:
            return False
    return max(leads.values()) > 0


def _a_measurement_differs(frame: pd.DataFrame, rows: Indices) -> bool:
    """Whether the first column with fractions rules out every pairing. No index has fractions."""
    for position in range(min(len(frame.columns), _FIRST_COLUMNS)):
        if kernels.is_measured(array := column_array(frame, position)):
            return max(kernels.count_matches(array, rows)) <= _FEW_MATCHES
    return False


def _could_be_index(pairs: Array) -> bool:
    """An index or a row number differs by a few whole steps. A category's codes have any order."""
    if pairs.dtype.kind != "f" and pairs.itemsize < 4:
        return True
    if not float(pairs[1, 0]).is_integer():
        return False
    first, second = pairs[:, : _PAIRS // 2].tolist()
    return len(set(map(operator.sub, first, second))) <= _PAIRS // 8


def spread(count: int, below: int) -> Indices:
    """Multiples of the golden ratio, which spread evenly and keep in step with no design."""
    return (np.arange(1, count + 1) * 0.6180339887498949 % 1 * below).astype(np.intp)


@lru_cache(maxsize=256)
def _pairings(n_rows: int) -> Indices | None:
    """2 x pairings x pairs. The last pairing is of unrelated rows."""
    pairings, rest = [], n_rows
    for prime in range(2, min(MOST_BLOCKS, n_rows // FEWEST_CASES) + 1):
        if rest % prime == 0:
            cases = spread(_PAIRS, n_rows // prime)
            pairings += [(cases, cases + n_rows // prime), (cases * prime, cases * prime + 1)]
            while rest % prime == 0:
                rest //= prime
    if not pairings:
        return None
    pairings.append((spread(_PAIRS, n_rows), np.sort(spread(_PAIRS, n_rows))))
    return np.stack(pairings, axis=1)


def _sampled_columns(frame: pd.DataFrame, rows: Indices) -> Iterator[Array]:
    """Those that are slow to sample come last, since the others usually decide."""
    slow = []
    for position in range(frame.shape[1]):
        array = column_array(frame, position)
        if isinstance(array, np.ndarray) and array.dtype.kind in "fiub" and array.itemsize <= 8:
            yield array[rows]
        elif isinstance(array, pd.Categorical):
            yield array.codes[rows]
        else:
            slow.append(array)
    for array in slow:
        taken = array.take(rows.ravel())
        if array.dtype.kind in "fiu":
            yield pd.Series(taken).to_numpy(np.float64, na_value=np.nan).reshape(rows.shape)
        else:
            yield value_codes(taken).astype(np.int16).reshape(rows.shape)


def value_codes(array: Array) -> Indices:
    """A code for each value, in their order if they are quantities, and -1 for a hole."""
    try:
        return pd.factorize(array, sort=array.dtype.kind in "fiumM")[0]
    except (TypeError, NotImplementedError):  # lists and the like, which no fit can use
        return np.zeros(len(array), np.intp)
