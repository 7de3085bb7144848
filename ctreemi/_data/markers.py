"""Columns that were made from another's holes. They seem to explain those, and explain nothing."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from ctreemi._core import kernels
from ctreemi._data.columns import Column, Flags, Floats, Indices

_NONRESPONSE = re.compile(
    r"(is)?(miss(ing)?|nan?|null|obs(erved)?)(flag)?|nonresponse|responded|attrit[a-z]*|ltfu"
    r"|lost(tofollowup)?|(is|was)?imputed|completecases?"
)
# These may also say whether a question applies, such as the cause of a death.
_LOSS = re.compile(r"cens(or|ored|oring)?|drop(ped)?out|withdr(ew|awn)|complete[dr]")
_GLANCE = 12  # holes, at which a recode is first looked for
_FEWEST_ROWS = 10  # with another value than the filler
_LEAST_SURPRISE = 7.0  # minus the log of the chance that all holes have one value


def marks_holes(column: Column, target: Column, of_outcome: bool) -> bool:
    """Whether it is a filled copy of the target, or has a name like `missing` or `bmi_na`."""
    seen = ~np.isnan(target.values)
    if np.array_equal(column.values[seen], target.values[seen]) and np.ptp(target.values[seen]):
        return True
    own, other = (re.sub(r"[\W_]", "", str(x.variable.name).lower()) for x in (column, target))
    patterns = (_NONRESPONSE, _LOSS) if of_outcome else (_NONRESPONSE,)
    rests = (own, own.removeprefix(other), own.removesuffix(other))
    return any(pattern.fullmatch(rest) for pattern in patterns for rest in rests)


def without_markers(
    columns: Iterable[Column], targets: Sequence[Column], observed: Sequence[Flags]
) -> list[Column]:
    """One that is constant where the targets are `observed` only marks their holes."""
    places = list(map(np.flatnonzero, observed))
    varying = [one for one in columns if all(_varies(one.values, rows) for rows in places)]
    return without_recodes(varying, targets)


def without_recodes(columns: Sequence[Column], targets: Sequence[Column]) -> list[Column]:
    recodes = dict(filled_recodes(dict(enumerate(columns)), targets))
    return [one for i, one in enumerate(columns) if i not in recodes]


def _varies(values: Floats, rows: Indices) -> bool:
    """The first rows nearly always settle it."""
    return any(kernels.glance_at(values[some], 0)[2] for some in (rows[:64], rows))


def filled_recodes(
    candidates: Mapping[int, Column], targets: Sequence[Column]
) -> Iterator[tuple[int, Column]]:
    """The key of each candidate that recodes a target and fills its holes, with that target."""
    complete = {i: one for i, one in candidates.items() if not kernels.count_nan(one.values)}
    if not (complete and targets):
        return
    first_holes = [np.flatnonzero(np.isnan(target.values))[:_GLANCE].copy() for target in targets]
    rows = np.unique(np.concatenate(first_holes))
    keys, table = list(complete), np.array([one.values[rows] for one in complete.values()]).T.copy()
    for target, holes in zip(targets, first_holes, strict=True):
        if len(holes) > 1:
            glimpse = table[rows.searchsorted(holes)]
            for k in np.flatnonzero((glimpse == glimpse[0]).all(axis=0)):
                if _is_filled_recode(complete[keys[k]], target):
                    yield keys[k], target


def _is_filled_recode(column: Column, target: Column) -> bool:
    """Such as `y.fillna(0)`, or `y > 7`, which is false at a hole.

    A flag that rules out only one value is knowledge: only smokers fail to say how much they smoke.
    """
    holes = np.isnan(target.values)
    fills, own, given = column.values[holes], column.values[~holes], target.values[~holes]
    if not (len(fills) and len(own) and np.all(fills == fills[0]) and own.min() < own.max()):
        return False
    n_others = np.count_nonzero(own != fills[0])
    share = (len(own) - n_others + 0.5) / (len(own) + 1)
    if n_others < _FEWEST_ROWS or -len(fills) * np.log(share) < _LEAST_SURPRISE:
        return False
    order = np.argsort(given)
    steps, rises = np.diff(own[order]), np.diff(given[order]) > 0
    if steps[~rises].any():
        return False
    n_values, variable, others = len(np.unique(own)), column.variable, given[own != fills[0]]
    fill = variable.levels[int(fills[0])] if variable.is_categorical else fills[0]
    is_plain = (
        n_values == np.count_nonzero(rises) + 1
        or fills[0] not in own
        or (n_values == 2 and fill == 0)
    )
    is_band = np.count_nonzero(steps) <= 2 and len(own) - n_others >= _FEWEST_ROWS
    if is_band or np.all(steps >= 0) or np.all(steps <= 0):
        return bool(is_plain or others.min() < others.max())
    # Without ties, any column would follow from the target.
    n_ties = np.count_nonzero(~rises & (own[order[1:]] != fills[0]))
    return bool(is_plain and n_ties >= _FEWEST_ROWS)
