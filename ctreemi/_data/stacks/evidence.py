"""Whether blocks of matched rows are imputations, or repeated measures or a balanced design."""

import re
from collections.abc import Hashable, Iterable
from enum import Enum, IntEnum, auto
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from ctreemi._data.columns import Indices
from ctreemi._data.stacks.screen import FEWEST_CASES, value_codes
from ctreemi._data.tables import Array, column_array

_IMPUTATION_WORDS = re.compile(r"imps?|imput\w*|imp(no|nr|num|id)|draws?|mj|implicate|original")
_OCCASION_WORDS = re.compile(
    r"(a?visit|wave|time|year|month|week|day|hour|period|occasion|session|trial|round|phase)\w*"
    r"|t|tp|yr|wk|age|date|follow\w*|fu|pre|post|baseline|rater|item|eye|side|twin"
)


class Hint(Enum):
    """What the name and labels of the column that numbers some blocks suggest that they are."""

    IMPUTATIONS = auto()
    OCCASIONS = auto()
    NOTHING = auto()


class Verdict(IntEnum):
    TABLE = auto()
    EITHER = auto()
    STACK = auto()


def hint_of(texts: Iterable[Hashable]) -> Hint:
    """The first text that suggests anything decides."""
    return next((hint for hint in map(_hint, texts) if hint is not Hint.NOTHING), Hint.NOTHING)


@lru_cache(maxsize=4096)
def _hint(text: Hashable) -> Hint:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", str(text))]
    # Blimp's column has no name. A bare "mi" is more often a heart attack.
    is_short_form = text == "" or words == ["m"] or (len(words) > 1 and words[0] == "mi")
    if is_short_form or any(map(_IMPUTATION_WORDS.fullmatch, words)):
        return Hint.IMPUTATIONS
    return Hint.OCCASIONS if any(map(_OCCASION_WORDS.fullmatch, words)) else Hint.NOTHING


def cells_of(frame: pd.DataFrame, position: int, rows: Indices) -> Indices:
    """The codes of a column's values, in the shape of `rows`: usually blocks x cases."""
    return value_codes(column_array(frame, position).take(rows.ravel())).reshape(rows.shape)


def coded_holes(cells: Indices) -> Array:
    """Where the first block alone has one of a few values, such as 999, that stand for holes."""
    foreign = (cells[0] >= 0) & ~np.isin(cells[0], cells[1:])
    # A draw from a distribution is as foreign, but it is never made twice.
    repeats = 2 * len(np.unique(cells[0, foreign])) <= np.count_nonzero(foreign)
    others_vary = (cells[2:] != cells[1]).any(axis=0)
    return foreign & (repeats and not (others_vary & ~foreign & (cells[0] >= 0)).any())


class ColumnEvidence(NamedTuple):
    """How one column compares between the blocks. Shares are of the cases."""

    varying: float  # the share whose value is not the same in all blocks
    agreement: float  # the share on which the last two blocks agree, beyond chance
    room: float  # the most that `agreement` could be
    is_design: bool  # balanced or counted, so that it would agree in an experiment too
    is_sorted: bool  # so that its neighbours agree with a case, too
    varies_only_in_holes: bool  # of one block, which the others fill
    has_exact_repeats: bool  # of too many different values for chance, though other cases vary
    drifts: bool  # up or down from block to block, whereas imputations have no order

    @property
    def always_varies(self) -> bool:
        return self.varying > 0.85


def column_evidence(frame: pd.DataFrame, position: int, rows: Indices) -> ColumnEvidence:
    cells = cells_of(frame, position, rows)
    fullest_last = np.argsort(-np.count_nonzero(cells < 0, axis=1), kind="stable")
    cells = cells[fullest_last]
    holes = (cells[0] < 0) | coded_holes(cells)
    cells[0, holes] = -1
    highest = cells.max(axis=0)
    varies = ((cells != highest) & (cells >= 0)).any(axis=0)
    seen_twice = np.count_nonzero(cells >= 0, axis=0) > 1
    steady = highest[seen_twice & ~varies]
    varying = int(varies.sum()) / max(int(seen_twice.sum()), 1)

    one, other = cells[-2:, (cells[-2:] >= 0).all(axis=0)]
    counts = np.unique(other, return_counts=True)[1]
    share, chance = len(other) / len(highest), np.sum((counts / max(len(other), 1)) ** 2)
    steady_counts = np.unique(steady, return_counts=True)[1]
    early, late = cells[1 if holes.any() and len(cells) > 2 else 0], cells[-1]
    signs = np.sign(late - early)[(early >= 0) & (late >= 0)]
    return ColumnEvidence(
        varying=varying,
        agreement=np.count_nonzero(one == other) / len(highest) - share * chance,
        room=share * (1 - chance),
        is_design=not varies.any() and is_design(frame, position, rows[fullest_last[-1]]),
        is_sorted=bool(np.sum(one[1:] == other[:-1]) > len(one) * (1 + chance) / 2),
        varies_only_in_holes=bool(
            holes.any()
            and (cells[1:] >= 0).all()
            and not (varies & ~holes).any()
            and len(np.unique(cells[0, ~holes])) > 1
        ),
        has_exact_repeats=bool(
            0 < varying < (0.7 if len(cells) > 2 else 0.5)
            and (cells[-1] >= 0).all()  # an imputer would have filled them
            and len(steady_counts) >= FEWEST_CASES
            and steady_counts.max() < len(steady) / 2
        ),
        drifts=bool(abs(signs.sum()) > 3 * np.sqrt(np.count_nonzero(signs)) + abs(signs).sum() / 4),
    )


def is_design(frame: pd.DataFrame, position: int, block: Indices) -> bool:
    """Whether a block has each value of a column equally often, or merely counts its rows in it."""
    counts = np.unique(cells_of(frame, position, block), return_counts=True)[1]
    if len(np.unique(counts)) > 1:
        return False
    array = column_array(frame, position)
    if len(counts) < len(block) or array.dtype.kind not in "fiu":
        return True
    numbers = np.sort(np.asarray(array.take(block), np.float64))
    return bool(np.isfinite(numbers).all() and len(np.unique(np.diff(numbers))) == 1)


def blocks_agree(columns: list[ColumnEvidence], cases: int) -> bool:
    """Whether they repeat measured values, in the columns that do not change throughout."""
    measured = [one for one in columns if not one.is_design and not one.always_varies]
    agreement = sum(one.agreement for one in measured)
    return agreement * cases >= 2 and agreement >= 0.4 * sum(one.room for one in measured)


def _agree_beyond_doubt(columns: list[ColumnEvidence], cases: int) -> bool:
    """Not by being sorted, and by some four standard errors more than chance gives."""
    telling = [c for c in columns if not (c.is_sorted or c.is_design or c.always_varies)]
    agreement, room = sum(c.agreement for c in telling), sum(c.room for c in telling)
    return blocks_agree(telling, cases) and agreement**2 * cases >= 8 * room


def runs_are_uneven(frame: pd.DataFrame, rows: Indices) -> bool:
    """Whether cases vary only by running into their neighbours, as in resampled rows."""
    for position in range(frame.shape[1]):
        cells = cells_of(frame, position, rows)
        varies = (cells != cells[0]).any(axis=0)
        joined = cells[-1, :-1] == cells[0, 1:]
        touches = np.append(joined, False) | np.append(False, joined)
        if varies.any() and not varies.all() and touches[varies].mean() < 0.5:
            return False
    return True


def weigh(columns: list[ColumnEvidence], blocks: int, cases: int, hint: Hint) -> Verdict:
    """docs/imputation-files.md has these rules as a table."""
    varying = [one for one in columns if one.varying]
    is_faithful = all(one.varies_only_in_holes for one in varying)
    if hint is Hint.IMPUTATIONS and is_faithful and any(one.agreement > 0 for one in columns):
        return Verdict.STACK  # however few the cases
    if not blocks_agree(columns, cases):
        return Verdict.TABLE
    has_outcome = any(one.always_varies or one.drifts for one in varying)
    filled = [one for one in columns if one.varies_only_in_holes]
    exact = any(one.has_exact_repeats for one in varying)
    if hint is Hint.IMPUTATIONS:
        return Verdict.STACK if filled or exact or not has_outcome else Verdict.EITHER
    if cases < FEWEST_CASES or not _agree_beyond_doubt(columns, cases):
        return Verdict.TABLE
    if filled and is_faithful:
        # A visit at which nothing changes but that a hole is filled is no visit.
        return Verdict.STACK
    if has_outcome:
        return Verdict.EITHER if any(one.varying for one in filled) else Verdict.TABLE
    if hint is Hint.OCCASIONS:
        return Verdict.EITHER if exact else Verdict.TABLE
    scattered = blocks >= 5 and len(varying) >= 3 and max(one.varying for one in varying) < 0.5
    return Verdict.STACK if exact or scattered else Verdict.EITHER
