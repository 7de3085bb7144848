"""Making holes in a complete table."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import expit

from ctreemi._base.checks import number, one_of
from ctreemi._base.parallel import Seed, generator
from ctreemi._data.columns import Column, Flags, Floats, Indices
from ctreemi._data.design import reserved_name
from ctreemi._data.encoding import encode, with_cells
from ctreemi._data.tables import (
    EncodedTable,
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

_Causes: TypeAlias = tuple[tuple[int, float], ...]  # each column's position and weight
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
    frame, rng = as_frame(data), generator(seed)
    names = column_names(frame)
    plan = Amputation(names, rate, mechanism, columns, patterns, causes, shape, cluster)
    arrays = [column_array(frame, i) for i in range(len(names))]
    encoded = list(map(encode, names, arrays))
    holes = plan.holes(encoded, len(frame), rng, _clusters(frame, cluster))
    for i, array in enumerate(arrays):
        if i in holes and len(rows := holes[i].nonzero()[0]):
            arrays[i] = with_cells(array, encoded[i].variable, rows, np.full(len(rows), np.nan))
        else:
            arrays[i] = array.copy()
    return frame_of_arrays(arrays, frame.columns, frame.index)


class Amputation:
    """The arguments of `ampute`, checked once for any number of tables with these columns."""

    def __init__(
        self,
        names: Sequence[Hashable],
        rate: float,
        mechanism: str,
        columns: Sequence[Any] | None = None,
        patterns: Sequence[Sequence[Any]] | None = None,
        causes: Sequence[Any] | Mapping[Any, float] | None = None,
        shape: str = "right",
        cluster: Any = None,
    ) -> None:
        self._rate = number("rate", rate, 0, 1)
        mechanism = one_of("mechanism", str(mechanism).lower(), ("mcar", "mar", "mnar"))
        self._bend = _SHAPES[one_of("shape", shape, _SHAPES)]
        positions, reserved = positions_by_name(names), reserved_name(cluster)
        weights = _weights(causes, positions, mechanism)
        ordinary = [i for name, i in positions.items() if name not in reserved]
        if patterns is not None and (columns is not None or not len(patterns)):
            raise ValueError("Give either columns, or at least one pattern.")
        if patterns is not None:
            groups = [find_columns(pattern, positions, "patterns") for pattern in patterns]
        elif columns is not None:
            groups = [[i] for i in find_columns(columns, positions, "columns")]
        else:
            groups = [[i] for i in ordinary if mechanism == "mnar" or i not in weights]
        self._groups, self._by_pattern = groups, patterns is not None
        self._causes: list[_Causes] = []  # of each group; none if all rows have one chance
        if mechanism == "mcar" or not 0 < rate < 1:
            return
        every_lost = {i for group in groups for i in group}
        for group in groups:
            lost = set(group) if self._by_pattern else every_lost
            kept = [i for i in ordinary if i not in lost]
            own = weights or dict.fromkeys(group if mechanism == "mnar" else kept, 1.0)
            if mechanism == "mar" and (not own or not lost.isdisjoint(own)):
                raise ValueError("Under 'mar' the causes must be columns that get no holes.")
            self._causes.append(tuple(own.items()))

    def holes(
        self,
        columns: Sequence[Column],
        n: int,
        rng: np.random.Generator,
        clusters: Indices | None = None,
    ) -> dict[int, Flags]:
        """By the column's position. `clusters` numbers each row's from 0."""
        n_units = n if clusters is None else int(clusters.max(initial=-1)) + 1
        assigned = rng.integers(len(self._groups), size=n_units) if self._by_pattern else None
        distinct = dict.fromkeys(self._causes if n else ())
        chances = {own: self._chances(own, columns, clusters) for own in distinct}
        holes: dict[int, Flags] = {}
        for k, group in enumerate(self._groups):
            hit = rng.random(n_units) < (chances[self._causes[k]] if chances else self._rate)
            if assigned is not None:
                hit &= assigned == k
            if clusters is not None:
                hit = hit[clusters]
            for i in group:
                holes[i] = holes[i] | hit if i in holes else hit
        return holes

    def applied_to(self, table: EncodedTable, rng: np.random.Generator) -> EncodedTable:
        columns = list(table.columns)
        for i, hit in self.holes(columns, len(table), rng).items():
            columns[i] = Column(columns[i].variable, np.where(hit, np.nan, columns[i].values))
        return EncodedTable(columns, table.labels, table.dtypes)

    def _chances(
        self, causes: _Causes, columns: Sequence[Column], clusters: Indices | None
    ) -> Floats:
        score: Any = sum(weight * standardised(columns[i].values) for i, weight in causes)
        if clusters is not None:
            score = np.bincount(clusters, score) / np.bincount(clusters)
        return logistic_chances(self._bend(standardised(np.asarray(score))), self._rate)


def _clusters(frame: pd.DataFrame, cluster: Any) -> Indices | None:
    if cluster is None:
        return None
    numbers = pd.factorize(column_or_array(frame, cluster, "cluster"))[0]
    if np.any(numbers < 0):
        raise ValueError("cluster must be known for every row.")
    return numbers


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
