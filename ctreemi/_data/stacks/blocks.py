"""The ways in which a table's rows could fall into equal blocks of the same cases."""

import re
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ctreemi._data.columns import Indices
from ctreemi._data.stacks.evidence import cells_of
from ctreemi._data.stacks.screen import FEWEST_CASES, MOST_BLOCKS, spread, value_codes
from ctreemi._data.tables import Array, column_array

_SAMPLED_CASES = 64


class Blocks(NamedTuple):
    rows: Indices  # blocks x cases: each one's position in the table
    labels: list[Hashable]
    label_column: int | None = None
    row_id: int | None = None  # a column that only names the cases
    is_matched: bool = True  # if not, `rows` has some cases in different places
    comparable: Indices | None = None  # the rows to judge by, if not `rows`

    @property
    def compared_rows(self) -> Indices:
        return self.rows if self.comparable is None else self.comparable


def grouped_rows(array: Array) -> dict[Hashable, Indices]:
    """The rows of each label, in the order of the labels' numbers. One with none comes first."""
    codes, labels = pd.factorize(array, use_na_sentinel=False)
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return dict(sorted(zip(labels.tolist(), groups, strict=True), key=lambda g: _number(g[0])))


def _number(label: Hashable) -> float:
    found = re.search(r"(^-)?\d+(\.\d+)?", str(label))
    return float(found[0]) if found else -np.inf


def repeats_of_last(array: Array) -> int:
    """How often the last value occurs: a quick sign of whether a column could be balanced."""
    if not (isinstance(array, np.ndarray) and array.dtype.kind in "fiub"):
        array = value_codes(array)
    return int(np.count_nonzero(array == array[-1]))


def blocks_by_column(frame: pd.DataFrame, index: int) -> Blocks | None:
    """None unless the column has several values, equally often."""
    array = column_array(frame, index)
    cases = repeats_of_last(array)
    if not 1 < cases < len(frame) or len(frame) % cases:
        return None
    groups = grouped_rows(array)
    if any(len(rows) != cases for rows in groups.values()):
        return None
    return Blocks(np.stack(list(groups.values())), list(groups), index)


def matched_by(frame: pd.DataFrame, position: int, rows: Indices) -> Indices | None:
    """The rows with each case in one place in all blocks; None if the column cannot match them."""
    ids = cells_of(frame, position, rows)
    if (ids == ids[0]).all():
        return rows
    if column_array(frame, position).dtype.kind not in "fiu":
        ids = pd.factorize(column_array(frame, position).take(rows.ravel()), sort=True)[0]
        ids = ids.reshape(rows.shape)
    order = np.argsort(ids, axis=1, kind="stable")
    ids = np.take_along_axis(ids, order, axis=1)
    if (ids != ids[0]).any() or (np.diff(ids[0]) == 0).any():
        return None
    return np.take_along_axis(rows, order, axis=1)


def matched_by_any(frame: pd.DataFrame, blocks: Blocks, repeats: list[int]) -> Blocks | None:
    """Match the cases by a column that has each of its values once in every block, if any has."""
    for position, count in enumerate(repeats):
        if count == len(blocks.rows) and position != blocks.label_column:
            rows = matched_by(frame, position, blocks.rows)
            if rows is not None and pd.Series(cells_of(frame, position, rows[0])).is_unique:
                return blocks._replace(rows=rows)
    return None


def sample_of(rows: Indices) -> Indices:
    """A few cases of the last two blocks."""
    cases = rows.shape[1]
    return rows[-2:] if cases <= _SAMPLED_CASES else rows[-2:, spread(_SAMPLED_CASES, cases)]


def blocks_by_position(frame: pd.DataFrame) -> Iterator[Blocks]:
    """The likeliest blocks if they lie one after another, and if the cases do."""
    n = len(frame)
    counts = [k for k in range(2, min(MOST_BLOCKS, n // FEWEST_CASES) + 1) if n % k == 0]
    if not counts:
        return
    positions = np.arange(n)
    for order in ("C", "F"):
        layouts = [positions.reshape((k, -1), order=order) for k in counts]
        samples = np.stack([_ends_and_next(rows) for rows in layouts], axis=1)
        agreements, gains, rooms = np.zeros((3, len(counts)))
        for position in range(frame.shape[1]):
            first, last, following = cells_of(frame, position, samples)
            # Neighbours are the yardstick, since they agree in any sorted table.
            within = ((first == last) | (first < 0)).mean(axis=1)
            between = ((following == last) | (following < 0)).mean(axis=1)
            agreements += within
            gains += np.where(within > 0, within - between, 0)
            rooms += np.where(within > 0, 1 - between, 0)
        fits = (gains > 0.25) & (gains >= 0.3 * rooms)
        if fits.any():
            # Six blocks also make two or three that agree as well, so the most blocks win.
            noise = 0.2 * np.sqrt(frame.shape[1])
            fits &= agreements >= agreements[fits].max() - noise
            rows = layouts[np.flatnonzero(fits)[-1]]
            yield Blocks(rows, list(range(1, len(rows) + 1)))


def _ends_and_next(rows: Indices) -> Indices:
    """For some cases: the row in the first block, that in the last, and the next case's first."""
    cases = spread(_SAMPLED_CASES, rows.shape[1] - 1)
    return rows[[[0], [-1], [0]], [cases, cases, cases + 1]]
