"""The arrays of a fitted tree. `_core/fitted/types.pxi` describes their fields."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ctreemi._data.columns import Column, Floats, Indices, Variable
from ctreemi._data.node_model import NodeModel
from ctreemi._data.skips import NO_SKIPS, Skips
from ctreemi._tree.responses.base import Response
from ctreemi._tree.responses.kinds import responses_of
from ctreemi._tree.responses.modelled import Modelled

Records: TypeAlias = NDArray[Any]


class ShortCut(NamedTuple):
    """A cut as it is shown. A column of just two values has the lower here, and the `other`."""

    value: float
    other: float = math.nan


class ShortCuts(Protocol):
    def get(self, key: int, /) -> ShortCut | None:
        """By the split's row of tests, which pruning does not change."""


NO_SHORT_CUTS: ShortCuts = {}


class Structure(NamedTuple):
    """Nodes are counted from 0 here, and from 1 wherever a user sees them."""

    nodes: Records
    routes: NDArray[np.int32]
    surrogates: Records
    tests: Records  # tested nodes x predictors
    members: Records  # the training rows of each leaf
    predictors: tuple[Variable, ...]  # the formula's, and then any twins: see `_data/skips.py`
    outcomes: tuple[Column, ...]
    m: int
    seed: int = 0  # of the policy "random"
    prior_factors: Floats | None = None  # by which each class's count is multiplied
    skips: Skips = NO_SKIPS
    model: NodeModel | None = None  # in each node
    short_cuts: ShortCuts = NO_SHORT_CUTS

    @property
    def n_candidates(self) -> int:
        """The number of predictors in the formula."""
        return len(self.predictors) - len(self.skips.twins)

    @property
    def own_variables(self) -> Indices:
        """Each node's predictor by its place in the formula, or -1."""
        return np.array([self.skips.own(v) for v in self.nodes["variable"].tolist()], np.intp)

    @property
    def leaves(self) -> Indices:
        return (self.nodes["variable"] < 0).nonzero()[0]

    @property
    def inner_nodes(self) -> Indices:
        return (self.nodes["variable"] >= 0).nonzero()[0]

    @property
    def split_predictors(self) -> list[int]:
        """Those that some split uses, or one of its surrogates."""
        used = set(self.nodes["variable"].tolist()) - {-1}
        if len(self.surrogates):
            for node in np.flatnonzero(self.nodes["n_surrogates"]).tolist():
                used.update(self.surrogates_of(node)["variable"].tolist())
        return sorted(used)

    @property
    def responses(self) -> list[Response]:
        """The outcomes as a reader counts them: a time and its event are one."""
        return responses_of(self.outcomes, self.prior_factors)

    @property
    def leaf_responses(self) -> list[Response]:
        """What the leaves describe: the outcomes, or the model of one."""
        return self.responses if self.model is None else [Modelled(self.outcomes, self.model)]

    def surrogates_of(self, node: int) -> Records:
        start = self.nodes["surrogates"][node]
        return self.surrogates[start : start + self.nodes["n_surrogates"][node]]

    def children(self, node: int) -> Iterator[int]:
        ends = self.nodes["end"]
        child = node + 1
        while child < ends[node]:
            yield child
            child = int(ends[child])

    def split_variable(self, node: int) -> Variable:
        return self.predictors[int(self.nodes["variable"][node])]

    def level_children(self, split: Any) -> NDArray[np.int32]:
        """For a node's or a surrogate's record: each level's child from 0, or -1 if it has none."""
        n_levels, start = len(self.predictors[split["variable"]].levels), split["route"]
        if start < 0:
            return np.array(np.arange(n_levels) > split["threshold"], np.int32)
        return self.routes[start : start + n_levels]

    def skipped_child(self, split: Any) -> int:
        """For such a record: the child from 0 for the cells that do not apply, or -1."""
        coding = self.skips.codings.get(split["variable"])
        if coding is None:
            return -1
        if split["route"] < 0:
            return int(coding.value > split["threshold"])
        return int(self.level_children(split)[int(coding.value)])

    def parts_only_skipped(self, split: Any) -> bool:
        """For such a record: whether one child has those cells alone, and the other the rest."""
        child = self.skipped_child(split)
        if child < 0 or split["route"] < 0:
            coding = self.skips.codings.get(split["variable"])
            return coding is not None and coding.parts_only_skipped(split["threshold"])
        children = self.level_children(split)
        return bool(np.count_nonzero(children == child) == 1 and children.max() == 1)

    def sides_of(self, node: int, values: Floats) -> Indices:
        """The child from 0 for each value of the node's variable, or -1 if it has none."""
        split, holes = self.nodes[node], np.isnan(values)
        if split["route"] < 0:
            return np.where(holes, -1, values > split["threshold"])
        codes = np.where(holes, -1, values).astype(np.intp)
        return np.append(self.level_children(split).astype(np.intp), -1)[codes]
