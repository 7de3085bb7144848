"""Whether the chains have forgotten their random start, and which columns hold them to it.

The traces of a few short chains are too noisy to decide by. So each imputed cell is a witness: if
chains mix, it moves as far in one sweep as it lies from the same cell in another chain.
"""

from collections.abc import Collection, Sequence

import numpy as np

from ctreemi._core import kernels
from ctreemi._data.columns import Floats
from ctreemi._impute.fields import Field

WATCHED_CHAINS = 4
FEWEST_SWEEPS = 3  # before which the cells are still leaving their start
_MOST_REMEMBERED = 0.3  # of the start, after all sweeps
_SMALLEST_SHARE = 0.05  # of a column's variance, that is worth a remedy
_FEWEST_WITNESSES = 20
_FEWEST_FAR_APART = 10
_TIGHT = 0.7  # a partial correlation


def unmixed(
    fields: Sequence[Field], fills: Sequence[Floats], earlier: Sequence[Floats], sweeps: int
) -> list[int]:
    """`earlier` has the first chains' fills, a sweep before the end."""
    watched = earlier[0].shape[1]
    if sweeps < FEWEST_SWEEPS:
        return []
    kept = _MOST_REMEMBERED ** (1 / sweeps)  # in each sweep
    found, holes_by_row = [], None
    for i, (cells, before) in enumerate(zip(fills, earlier, strict=True)):
        if len(cells) * (watched - 1) < _FEWEST_WITNESSES:
            continue
        moved, apart = kernels.chain_distances(cells, before)
        apart /= watched - 1
        if moved / watched >= (1 - kept) * apart:
            continue
        last = cells[:, :watched]
        moves, gaps = last - before, last[:, 1:] - last[:, :-1]
        # Only a row with a second hole can hand a value back. Other cells stay put by chance, as
        # do a few that lie far apart, such as those of a rare level.
        if holes_by_row is None:
            holes_by_row = np.bincount(np.concatenate([field.holes for field in fields]))
        shared = holes_by_row[fields[i].holes] > 1
        squares = gaps[shared] ** 2 / apart
        held = squares.sum() / (watched - 1) - np.sum(moves[shared] ** 2) / watched / apart
        large = apart / len(cells) / 2 > _SMALLEST_SHARE * np.nanvar(fields[i].values)
        if held > kept and large and squares.sum() ** 2 >= _FEWEST_FAR_APART * np.sum(squares**2):
            found.append(i)
    return found


def feedback(
    fields: Sequence[Field],
    fills: Sequence[Floats],
    stuck: Sequence[int],
    computed: Collection[int],
) -> dict[int, list[int]]:
    """For some columns, those that nearly follow from them and are missing too.

    Of a tight set, the follower is the one with most holes, or else the best predicted.
    """
    table = np.array([field.values for field in fields])
    holes = np.zeros(table.shape, bool)
    for i, field in enumerate(fields):
        holes[i, field.holes], table[i, field.holes] = True, fills[i][:, 0]
        if field.skipped is not None:
            table[i, field.skipped] = np.nanmean(field.values)
    drawn = [i for i in range(len(fields)) if i not in computed]
    inverse = np.linalg.inv(np.corrcoef(table[drawn]) + 1e-8 * np.eye(len(drawn)))
    inflation = inverse.diagonal()
    partial = np.abs(inverse) / np.sqrt(np.outer(inflation, inflation))
    rank = {i: (len(fields[i].holes), inflation[k], k) for k, i in enumerate(drawn)}
    followers: dict[int, list[int]] = {}
    for follower in sorted(set(stuck) & set(drawn), key=rank.__getitem__, reverse=True):
        if follower in followers:
            continue
        for i, strength in zip(drawn, partial[drawn.index(follower)], strict=True):
            together = (holes[i] & holes[follower]).any()
            if strength > _TIGHT and together and rank[i] < rank[follower]:
                followers.setdefault(i, []).append(follower)
    return followers
