"""Where new rows go: by the tree's own splits and policies, or at a hole by a split's guide."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ctreemi._core import kernels
from ctreemi._data.columns import Floats, Indices
from ctreemi._data.tables import Table
from ctreemi._tree.info import Info
from ctreemi._tree.prediction.guides import Guide, learn_guides
from ctreemi._tree.prediction.placement import Reached, place, read_if_present
from ctreemi._tree.prediction.stand_ins import with_stand_ins
from ctreemi._tree.structure import Structure

_LEAST_SHARE = 1e-4  # of a row, that is followed further down


class Router:
    """Guides are learnt when they are first needed, which complete rows seldom bring about."""

    def __init__(self, structure: Structure, info: Info) -> None:
        self.structure, self._info = structure, info
        self._is_guided = info.training is not None or bool(info.saved_guides)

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
        if not self._is_guided:
            return place(self.structure, values, n)
        found = self.unguided(values, n)
        return place(self.rules, values, n) if found is None else found

    def reached(self, values: dict[int, Floats], n: int, data: Table) -> Reached | sparse.csr_array:
        """The leaves that a prediction averages. `values` are those that `data` has to split on."""
        found = self.unguided(values, n)
        return self.mixture(self.with_other_predictors(values, data), n) if found is None else found

    def unguided(self, values: dict[int, Floats], n: int) -> Reached | None:
        """Where the rows go, or None if some row needs a guide."""
        return kernels.find_leaves(self.structure, values, n, not self._is_guided)

    def with_other_predictors(self, values: dict[int, Floats], data: Table) -> dict[int, Floats]:
        """Add those that the guides can use and `data` has."""
        wanted = {v for one in self.guides.values() for v in one.model.terms.variables.tolist()}
        return values | read_if_present(self.structure, data, sorted(wanted - values.keys()))

    def mixture(self, values: Mapping[int, Floats], n: int) -> sparse.csr_array:
        """Rows x leaves: the product of a row's chances at the splits on the way."""
        structure, parts = self.structure, []
        pending = [(0, np.arange(n), np.ones(n))]
        while pending:
            node, rows, shares = pending.pop()
            if structure.nodes["variable"][node] < 0:
                parts.append((rows, np.full(len(rows), node), shares))
                continue
            chances = self._chances(node, values, rows)
            # The likeliest child is always followed, so that no row is lost.
            least = np.minimum(chances.max(axis=0) * shares, _LEAST_SHARE)
            for child, chance in zip(structure.children(node), chances * shares, strict=True):
                if len(kept := np.flatnonzero(chance >= least)):
                    pending.append((child, rows[kept], chance[kept]))
        rows, nodes, shares = map(np.concatenate, zip(*parts, strict=True))
        shares /= np.bincount(rows, shares)[rows]
        leaves = structure.leaves
        return sparse.csr_array((shares, (rows, np.searchsorted(leaves, nodes))), (n, len(leaves)))

    @cached_property
    def _sizes(self) -> Floats:
        """Of the nodes: their rows, or their share of any survey weights."""
        nodes = self.structure.nodes
        shares = self._info.design_columns(self.structure).get("weight_share")
        if shares is None:
            return np.asarray(nodes["weight"])
        sizes = np.zeros(len(nodes))
        sizes[self.structure.leaves] = shares
        for node in range(len(nodes) - 1, 0, -1):
            sizes[nodes["parent"][node]] += sizes[node]
        return sizes

    def _chances(self, node: int, values: Mapping[int, Floats], rows: Indices) -> Floats:
        """Children x rows."""
        structure, split = self.structure, self.structure.nodes[node]
        sides = structure.sides_of(node, values[split["variable"]][rows])
        holes = np.flatnonzero(sides < 0)
        sides[holes] = split["default_child"]
        chances: Floats = (sides == np.arange(split["n_children"])[:, None]).astype(np.float64)
        if len(holes) and node in self.guides:
            model, lacking = self.guides[node].model, rows[holes]
            given = {v: values[v][lacking] for v in values.keys() & model.terms.variables.tolist()}
            sizes = self._sizes[list(structure.children(node))]
            chances[:, holes] = model.chances(given, len(holes), sizes)
        return chances
