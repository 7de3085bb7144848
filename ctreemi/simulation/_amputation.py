"""Making holes in a complete table."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from ctreemi._base.checks import number, one_of
from ctreemi._base.parallel import Seed, generator
from ctreemi._data.columns import Flags, Floats, Indices
from ctreemi._data.design import reserved_name
from ctreemi._data.encoding import encode, with_cells
from ctreemi._data.tables import (
    Table,
    as_frame,
    column_array,
    column_names,
    column_or_array,
    find_column,
    find_columns,
    frame_of_arrays,
    positions_by_name,
)

_SHAPES: dict[str, Callable[[Floats], Floats]] = {
    "right": np.positive,
    "left": np.negative,
    "tail": np.abs,
    "mid": lambda score: -np.abs(score),
}


def ampute(
    data: Table,
    rate: float = 0.3,
    mechanism: str = "mcar",
    *,
    columns: Sequence[Any] | None = None,
    patterns: Sequence[Sequence[Any]] | None = None,
    causes: Sequence[Any] | Mapping[Any, float] | None = None,
    shape: str = "right",
    cluster: Any = None,
    seed: Seed = None,
) -> pd.DataFrame:
    """Return a copy of the table with holes.

    Each of `columns` (all but the causes, by default) loses a share `rate` of its cells. Or, with
    `patterns`, that share of the rows each lose all the columns of one pattern, drawn evenly.

    Under "mcar" every row has the same chance. Otherwise its log odds rise by one for each standard
    deviation of a score: the sum of the standardised `causes` (a mapping gives them weights). They
    default to the columns that are kept under "mar", and to those that are lost under "mnar".
    `shape` says where the holes gather: at the score's "right", "left", "tail" or "mid".

    Parameters
    ----------
    data
        A table.
    rate
        The share of cells, or with `patterns` of rows, to lose.
    mechanism
        "mcar", "mar" or "mnar".
    columns, patterns
        Where the holes fall, as above.
    causes, shape
        What makes them likelier, as above.
    cluster
        A column's name or an array. A hole then takes all the rows of a cluster, `rate` is a share
        of the clusters, and a cluster's score is its rows' mean. The column gets no holes, and
        causes none, unless it is named for that.
    seed
        The same seed gives the same result.

    Returns
    -------
    pandas.DataFrame

    Examples
    --------
    >>> complete = ctreemi.datasets.airquality().dropna()
    >>> holed = ctreemi.ampute(complete, 0.2, "mar", columns=["Wind"], seed=1)
    """
    frame, rng, rate = as_frame(data), generator(seed), number("rate", rate, 0, 1)
    mechanism = one_of("mechanism", str(mechanism).lower(), ("mcar", "mar", "mnar"))
    bend = _SHAPES[one_of("shape", shape, _SHAPES)]
    names, n = column_names(frame), len(frame)
    positions = positions_by_name(names)
    encoded = [encode(name, column_array(frame, i)) for i, name in enumerate(names)]
    weights = _weights(causes, positions, mechanism)
    unit, n_units = _units(frame, cluster)
    ordinary = [i for name, i in positions.items() if name not in reserved_name(cluster)]
    if patterns is not None and (columns is not None or not len(patterns)):
        raise ValueError("Give either columns, or at least one pattern.")
    if patterns is not None:
        groups = [find_columns(pattern, positions, "patterns") for pattern in patterns]
    elif columns is not None:
        groups = [[i] for i in find_columns(columns, positions, "columns")]
    else:
        groups = [[i] for i in ordinary if mechanism == "mnar" or i not in weights]
    assigned = None if patterns is None else rng.integers(len(groups), size=n_units)
    holes: Flags = np.zeros((len(names), n), bool)
    for k, group in enumerate(groups):
        chance: Any = rate
        if mechanism != "mcar" and 0 < rate < 1 and n:
            lost = set(group) if patterns is not None else {i for one in groups for i in one}
            kept = [i for i in ordinary if i not in lost]
            own = weights or dict.fromkeys(group if mechanism == "mnar" else kept, 1.0)
            if mechanism == "mar" and (not own or not lost.isdisjoint(own)):
                raise ValueError("Under 'mar' the causes must be columns that get no holes.")
            score = sum(weight * standardised(encoded[i].values) for i, weight in own.items())
            if cluster is not None:
                score = np.bincount(unit, score) / np.bincount(unit)
            chance = logistic_chances(bend(standardised(np.asarray(score))), rate)
        hit = (rng.random(n_units) < chance) & (True if assigned is None else assigned == k)
        holes[group] |= hit if cluster is None else hit[unit]
    arrays = []
    for i, column in enumerate(encoded):
        array, rows = column_array(frame, i), holes[i].nonzero()[0]
        blank = np.full(len(rows), np.nan)
        arrays.append(
            with_cells(array, column.variable, rows, blank) if len(rows) else array.copy()
        )
    return frame_of_arrays(arrays, frame.columns, frame.index)


def _units(frame: pd.DataFrame, cluster: Any) -> tuple[Indices, int]:
    """For each row, the number of what a hole takes; and how many of those there are."""
    if cluster is None:
        return np.arange(len(frame)), len(frame)
    unit, labels = pd.factorize(column_or_array(frame, cluster, "cluster"))
    if np.any(unit < 0):
        raise ValueError("cluster must be known for every row.")
    return unit, len(labels)


def _weights(causes: Any, positions: Mapping[str, int], mechanism: str) -> dict[int, float]:
    if causes is None:
        return {}
    if mechanism == "mcar":
        raise ValueError("causes needs the mechanism 'mar' or 'mnar'.")
    if not isinstance(causes, Mapping):
        return dict.fromkeys(find_columns(causes, positions, "causes"), 1.0)
    return {
        find_column(name, positions, "causes"): number(f"causes[{name!r}]", weight, -1e9, 1e9)
        for name, weight in causes.items()
    }


def standardised(values: Floats) -> Floats:
    """A hole counts as the mean."""
    seen = values == values
    centred = np.where(seen, values - values[seen].sum() / max(seen.sum(), 1), 0)
    result: Floats = centred / (np.sqrt(centred @ centred / len(values)) or 1)
    return result


def logistic_chances(score: Floats, rate: float) -> Floats:
    """Logistic chances whose mean is the rate."""
    shift = np.log(rate / (1 - rate))
    for _ in range(50):
        chance: Floats = expit(score + shift)
        gap = chance.sum() - rate * len(score)
        if abs(gap) < 1e-6 * len(score):
            break
        shift -= min(max(gap / (chance @ (1 - chance)), -1), 1)
    return chance
