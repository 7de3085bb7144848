"""Matching the cases of blocks by their content, when the blocks may be in different orders."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ctreemi._data.columns import Indices
from ctreemi._data.stacks.blocks import Blocks
from ctreemi._data.stacks.evidence import cells_of
from ctreemi._data.stacks.screen import FEWEST_CASES, MOST_BLOCKS, spread
from ctreemi._data.tables import column_array

_PROBES = 16
_STANDARD_ERRORS = 5  # so many, because every key and pair of blocks is tested


def matched_by_content(frame: pd.DataFrame, blocks: Blocks) -> Blocks:
    """Match by a key if there is one, and else by position, unless the content is against it."""
    rows, (count, cases) = blocks.rows, blocks.rows.shape
    if cases < FEWEST_CASES or not 1 < count <= MOST_BLOCKS:
        return blocks
    columns = [cells_of(frame, position, rows) + 1 for position in range(frame.shape[1])]
    places, is_displaced = np.empty((count, 0), np.intp), False
    for key, is_steady in _keys(columns):
        # Finer keys take in imputed cells, and so match only the cases that vary least.
        if is_steady or places.shape[1] < cases / 2:
            places = max(places, _places_of_singles(key), key=np.size)
        if places.shape[1] == cases:
            # A few imputed values can change places by chance, and pass for part of a key.
            if sum(_gain(cells, places) for cells in columns) <= 0:
                return blocks
            matched = np.take_along_axis(rows, places, axis=1)
            return blocks._replace(rows=matched, comparable=_listed(rows, places, columns))
        is_displaced = is_displaced or _is_displaced(key, is_steady)
    if not is_displaced:
        return blocks
    comparable = _listed(rows, places, columns) if places.shape[1] >= cases / 4 else None
    return blocks._replace(is_matched=False, comparable=comparable)


def has_near_copies(frame: pd.DataFrame, rows: Indices) -> bool:
    """Whether a few cases are nearer to a row of another block than to any of their own."""
    probes = spread(_PROBES, rows.shape[1])
    agreements = np.zeros((_PROBES, 2, rows.shape[1]), np.int16)
    for position in range(frame.shape[1]):
        array = column_array(frame, position)
        is_plain = isinstance(array, np.ndarray) and array.dtype.kind in "fiub"
        cells = array[rows[-2:]] if is_plain else cells_of(frame, position, rows[-2:])
        agreements += cells == cells[1, probes, None, None]
    agreements[np.arange(_PROBES), 1, probes] = 0
    other, own = agreements.max(axis=2).T
    return bool(np.sign(other - own).sum() >= _PROBES / 4)


def _listed(rows: Indices, places: Indices, columns: list[Indices]) -> Indices:
    """The cases, sorted as a design is listed, so that its factors are not taken for evidence."""
    moved = (np.take_along_axis(cells, places, axis=1) for cells in columns)
    fixed = [cells[0] for cells in moved if (cells == cells[0]).all()]
    if fixed:
        places = places[:, np.lexsort(sorted(fixed, key=np.max, reverse=True))]
    return np.take_along_axis(rows, places, axis=1)


def _keys(columns: list[Indices]) -> Iterator[tuple[Indices, bool]]:
    """Ever finer codes of the cases, and whether each is steady: the same set in every block.

    Columns without imputed cells are steady, so steady ones come first, the most varied ahead.
    """
    ranks = [(_is_steady(cells), len(_shared(cells))) for cells in columns]
    key, n_shared = np.zeros_like(columns[0]), 1
    for position in sorted(range(len(columns)), key=ranks.__getitem__, reverse=True):
        cells, (was_steady, n_values) = columns[position], ranks[position]
        if n_values < 2:
            continue
        finer = pd.factorize((key * (cells.max() + 1) + cells).ravel())[0].reshape(key.shape)
        if was_steady and not _is_steady(finer):
            continue
        yield finer, was_steady
        if (n_finer := len(_shared(finer))) > n_shared:
            key, n_shared = finer, n_finer


def _is_steady(codes: Indices) -> bool:
    sums = codes.sum(axis=1)
    return bool((sums == sums[0]).all() and (np.sort(codes) == np.sort(codes[0])).all())


def _shared(codes: Indices) -> Indices:
    """The codes that every block has."""
    shared = np.unique(codes[0])
    for block in codes[1:]:
        shared = shared[np.isin(shared, block, kind="table")]
    return shared


def _places_of_singles(key: Indices) -> Indices:
    """Where each block has the codes that all have just once, in the order of the first block."""
    shared = _shared(key)
    singles = shared[np.bincount(key.ravel())[shared] == len(key)]
    places = np.nonzero(np.isin(key, singles))[1].reshape(len(key), -1)
    by_code = np.argsort(np.take_along_axis(key, places, axis=1))
    return np.take_along_axis(places, by_code[:, np.argsort(by_code[0])], axis=1)


def _gain(cells: Indices, places: Indices) -> int:
    """How many more cells agree with the block before, once they are taken from these places."""
    moved = np.take_along_axis(cells, places, axis=1)
    return int(np.sum(moved[1:] == moved[:-1]) - np.sum(cells[1:] == cells[:-1]))


def _is_displaced(key: Indices, is_steady: bool) -> bool:
    """Whether the codes that some rows lose between two blocks turn up in others too often.

    If the rows are matched, each change is as likely as its reverse. The squared changes in the
    codes' counts then add up to twice the number of changed rows, on average. Moving rows changes
    no count.
    """
    differs = key[1:] != key[:-1]
    if is_steady and len(np.unique(key[1:][differs])) >= FEWEST_CASES:
        return True
    for before, after, changed in zip(key[:-1], key[1:], differs, strict=True):
        codes, found = pd.factorize(np.append(before[changed], after[changed]))
        lost, gained = (np.bincount(half, minlength=len(found)) for half in np.split(codes, 2))
        shortfall = changed.sum() - np.sum((gained - lost) ** 2) / 2
        variance = np.sum((gained + lost) * (gained + lost - 1)) / 2
        if shortfall > _STANDARD_ERRORS * np.sqrt(variance):
            return True
    return False
