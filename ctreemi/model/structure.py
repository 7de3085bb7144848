"""The arrays of a fitted tree. `_core/tree/records.pxi` describes their fields."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ctreemi.data.columns import Column, Indices, Variable

Records: TypeAlias = NDArray[Any]


class Structure(NamedTuple):
    """Nodes are counted from 0 here, and from 1 wherever a user sees them."""

    nodes: Records
    routes: NDArray[np.int32]
    tests: Records  # tested nodes x predictors
    members: Records  # the training rows of each leaf
    predictors: tuple[Variable, ...]
    outcomes: tuple[Column, ...]
    m: int

    @property
    def leaves(self) -> Indices:
        return np.flatnonzero(self.nodes["variable"] < 0)

    @property
    def inner_nodes(self) -> Indices:
        return np.flatnonzero(self.nodes["variable"] >= 0)

    @property
    def split_predictors(self) -> list[int]:
        return sorted(set(self.nodes["variable"].tolist()) - {-1})

    def children(self, node: int) -> Iterator[int]:
        ends = self.nodes["end"]
        child = node + 1
        while child < ends[node]:
            yield child
            child = int(ends[child])

    def split_variable(self, node: int) -> Variable:
        return self.predictors[int(self.nodes["variable"][node])]

    def level_children(self, node: int) -> NDArray[np.int32]:
        """For a split on a category, each level's child from 0, or -1 if it cannot be placed."""
        n_levels = len(self.split_variable(node).levels)
        start = self.nodes["route"][node]
        if start < 0:
            return np.array(np.arange(n_levels) > self.nodes["threshold"][node], np.int32)
        return self.routes[start : start + n_levels]
