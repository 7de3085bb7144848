"""What a forest keeps: its trees, the meaning of their columns, and the training rows."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctreemi._base.checks import ReadingWarning, holds_inf, listing, warn
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Flags, Floats, Indices, Variable
from ctreemi._data.description import descriptions_of
from ctreemi._data.skips import Skips, coded_predictors, gate_names
from ctreemi._data.tables import Table, as_frame, column_array, column_names, positions_by_name
from ctreemi._tree.prediction.placement import column_reader, is_matrix, read_conditions

Sapling: TypeAlias = tuple[NDArray[Any], NDArray[np.uint8], Floats]  # twigs, sides, leaves' means
Folds: TypeAlias = NDArray[np.uint8]  # each row's: see `folds.py`

DRAWS = 20  # of a hole in a row to predict. Tree t takes draw t mod DRAWS
FOLDS = 5


class Woods(NamedTuple):
    """The trees, which hold no rows."""

    formula: str
    predictors: Sequence[Variable]
    outcomes: Sequence[Column]  # of no rows
    skips: Skips  # with no high twins
    trees: Sequence[Sapling]
    n: int
    m: int
    mtry: int


class Training(NamedTuple):
    """The rows whose outcome was observed."""

    predictors: Sequence[Column]
    asked: Flags  # see `asked_cells`
    outcomes: Sequence[Column]
    targets: Floats  # rows x what the leaves average
    units: NDArray[np.int32]  # each row's cluster, or its own number
    bags: NDArray[np.uint8]  # for each tree, a bit for each row
    seeds: NDArray[np.uint64]
    labels: pd.Index
    folds: Folds | None = None

    def observed(self) -> Floats:
        """Rows x predictors, with NaN for what was imputed."""
        return np.column_stack([column.values for column in self.predictors])

    def completed(self, imputation: int) -> Floats:
        return np.column_stack([column.completed(imputation) for column in self.predictors])

    def imputations(self, m: int) -> Indices:
        """The one that each tree grew on."""
        return imputations_of_trees(len(self.seeds), m, self.folds)

    def in_bag(self, tree: int) -> Flags:
        return self.flags_of(self.bags[tree])

    def flags_of(self, bits: NDArray[np.uint8]) -> Flags:
        return np.unpackbits(bits, count=len(self.units), bitorder="little").view(bool)

    def seen(self) -> NDArray[np.uint8]:
        """Like `bags`: the rows that may not judge each tree."""
        if self.folds is None:
            return self.bags
        others = np.packbits(self.folds != np.arange(FOLDS)[:, None], axis=1, bitorder="little")
        return np.ascontiguousarray(others[self.imputations(FOLDS)])

    def times_out(self) -> Indices:
        """How many trees each row judges."""
        times = np.full(len(self.units), len(self.seeds))
        for bits in self.seen():
            times -= self.flags_of(bits)
        return times


def grove_of(trees: Sequence[Sapling], predictors: Sequence[Variable], width: int) -> kernels.Grove:
    levels = np.array([variable.n_nominal_levels for variable in predictors], np.int32)
    return kernels.Grove(trees, levels, width)


def imputations_of_trees(ntree: int, m: int, folds: Folds | None) -> Indices:
    """Under folds the turn shifts after each round of draws, so that a fold meets every draw."""
    trees = np.arange(ntree)
    return (trees if folds is None else trees + trees // DRAWS) % m


def n_targets(outcome: Variable) -> int:
    """Of two classes, the second's share says all."""
    return len(outcome.levels) if len(outcome.levels) > 2 else 1


def asked_cells(
    predictors: Sequence[Variable], skips: Skips, sources: Mapping[str, Column], n: int
) -> Flags:
    """Rows x predictors: where a condition's columns are known, so that a hole is not a skip."""
    asked = np.zeros((n, len(predictors)), bool)
    for v in skips.codings.keys() - skips.twins.keys():
        gates = gate_names(sources[str(predictors[v].column_name)].variable)
        asked[:, v] = ~np.isnan([sources[name].values for name in gates]).any(axis=0)
    return asked


def read_rows(woods: Woods, data: Table) -> tuple[Floats, Flags, pd.Index | range]:
    """Rows x predictors, with NaN for holes; `asked_cells`; and labels, a range for an array."""
    names = list(dict.fromkeys(str(variable.column_name) for variable in woods.predictors))
    if is_matrix(data) and data.shape[1:] != (len(names),):
        raise ValueError(
            f"An array must have the forest's {len(names)} predictors as its columns, not the "
            f"shape {data.shape}."
        )
    frame = pd.DataFrame(data, columns=names, copy=False) if is_matrix(data) else as_frame(data)
    positions = positions_by_name(column_names(frame))
    if not any(name in positions for name in names):
        raise ValueError(f"The table has none of the forest's predictors: {listing(names)}.")
    coded = {v: woods.predictors[v] for v in woods.skips.codings}
    column_of = column_reader(positions, partial(column_array, frame), descriptions_of(frame))
    sources = read_conditions(woods.skips, coded, column_of, len(frame), "The forest")
    if absent := [name for name in names if name not in positions]:
        warn(f"The table lacks {listing(absent)}, whose cells count as holes.", ReadingWarning)
    columns = coded_predictors(woods.skips, coded, sources)
    x = np.empty((len(frame), len(woods.predictors)))
    for v, variable in enumerate(woods.predictors):
        column = columns.get(v) or column_of(variable)
        x[:, v] = np.nan if column is None else column.values
    if np.isinf(x).any():
        raise holds_inf(woods.predictors[int(np.isinf(x).any(axis=0).argmax())].name)
    asked = asked_cells(woods.predictors, woods.skips, sources, len(frame))
    return x, asked, range(len(frame)) if is_matrix(data) else frame.index
