"""Where new rows go: by the tree's own splits and policies, or at a hole by a split's guide."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ctreemi._core import kernels
from ctreemi._data.columns import Floats
from ctreemi._data.tables import Table
from ctreemi._tree.info import Info
from ctreemi._tree.prediction.guides import Guide, learn_guides
from ctreemi._tree.prediction.placement import Reached, place, reach, read_if_present
from ctreemi._tree.prediction.stand_ins import with_stand_ins
from ctreemi._tree.responses.mixtures import Mixture
from ctreemi._tree.structure import Structure


class Router:
    """Guides are learnt when they are first needed, which complete rows seldom bring about."""

    def __init__(self, structure: Structure, info: Info) -> None:
        self.structure, self._info = structure, info
        self.is_guided = info.training is not None or bool(info.saved_guides)

    @cached_property
    def guides(self) -> dict[int, Guide]:
        """By node."""
        structure, known = self.structure, self._info.saved_guides or {}
        if self._info.training is not None and len(structure.inner_nodes):
            survey = self._info.sampling and self._info.sampling.weights
            known = learn_guides(structure, self._info.training, survey)
        keys = structure.nodes["tests"].tolist()
        inner = structure.inner_nodes.tolist()
        return {node: known[keys[node]] for node in inner if keys[node] in known}

    @cached_property
    def rules(self) -> Structure:
        """The tree that `apply` and the exports follow."""
        if not self.guides:
            return self.structure
        stand_ins = {node: guide.stand_ins for node, guide in self.guides.items()}
        return with_stand_ins(self.structure, stand_ins)

    def leaves(self, values: dict[int, Floats], n: int) -> NDArray[np.int64]:
        """Each row's one leaf, as a node counted from 0."""
        if not self.is_guided:
            return place(self.structure, values, n)
        found = self._without_guides(values, n)
        return place(self.rules, values, n) if found is None else found

    def reached(self, values: dict[int, Floats], n: int, data: Table) -> Reached:
        """The leaves that a prediction averages. `values` are those that `data` has to split on."""
        if not self.is_guided:
            return reach(self.structure, values, n)
        if (found := self._without_guides(values, n)) is not None:
            return found
        sharer = self.sharer(self.with_other_predictors(values, data), n)
        return Mixture(*sharer.parts(np.arange(n)), n)

    def with_other_predictors(self, values: dict[int, Floats], data: Table) -> dict[int, Floats]:
        """Add those that the guides can use and `data` has."""
        wanted = {v for one in self.guides.values() for v in one.model.terms.variables.tolist()}
        others = sorted(wanted - values.keys())
        return values | read_if_present(self.structure, data, others) if others else values

    def sharer(self, values: dict[int, Floats], n: int) -> kernels.RowSharer:
        """It gives a row's share in a leaf: the product of its chances at the splits on the way."""
        models = {node: guide.model for node, guide in self.guides.items()}
        return kernels.RowSharer(self.structure, models, self._sizes, values, n)

    def _without_guides(self, values: dict[int, Floats], n: int) -> NDArray[np.int64] | None:
        """Each row's leaf, or None if some split cannot place some row."""
        return kernels.find_leaves(self.structure, values, n, False)

    @cached_property
    def _sizes(self) -> Floats:
        """Of the nodes: their rows, or their share of any survey weights."""
        nodes = self.structure.nodes
        coverage = self._info.coverage(self.structure) if self._info.has_survey_weights else None
        if coverage is None:
            return np.asarray(nodes["weight"])
        sizes = np.zeros(len(nodes))
        sizes[self.structure.leaves] = coverage.weight_share
        for node in range(len(nodes) - 1, 0, -1):
            sizes[nodes["parent"][node]] += sizes[node]
        return sizes
