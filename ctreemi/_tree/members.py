"""The rows that grew a tree, in every imputation, as the source of its leaves' estimates."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ctreemi._base.pooling import rubin_table
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Flags, Floats, Indices
from ctreemi._data.sampling import Sampling
from ctreemi._tree.design_precision import design_precision
from ctreemi._tree.leaf_rows import LeafSample, Merger, Precision, Quantities, TracedSample
from ctreemi._tree.regressions import Cases, values_of
from ctreemi._tree.sampled import LeafCoverage
from ctreemi._tree.structure import Records, Structure


class _Copies(NamedTuple):
    """A member stands for a copy of its row in each imputation of its mask."""

    member: Indices
    imputation: Indices


class Members:
    """`LeafRows` in which a row counts once in each imputation, with Rubin's rules for errors.

    Survey weights are scaled in each leaf, so that they add up to its size.
    """

    def __init__(self, structure: Structure, sampling: Sampling | None = None) -> None:
        self._structure, self._sampling = structure, sampling

    @property
    def row_weight(self) -> float:
        return self._structure.m

    def sample(self, columns: Sequence[Column]) -> LeafSample:
        return self._compact(columns[0]) if len(columns) == 1 else self.stacked(columns)

    def sample_for_means(self, columns: Sequence[Column]) -> LeafSample:
        return self.sample(columns)

    def stacked(self, columns: Sequence[Column]) -> LeafSample:
        """With a value for every copy."""
        return self._at(_copies_of(self._structure.members), columns)

    def traced(self, columns: Sequence[Column]) -> TracedSample:
        members, m, sampling = self._structure.members, self._structure.m, self._sampling
        # A row that is observed, and in one leaf throughout, needs only one term.
        is_steady = np.bitwise_count(members["mask"]) == m
        for column in columns:
            is_steady &= ~np.isnan(column.values[members["row"]])
        steady, others = np.flatnonzero(is_steady), np.flatnonzero(~is_steady)
        member, imputation = _copies_of(members[others])
        member = np.append(steady, others[member])
        imputation = np.append(np.full(len(steady), -1), imputation)
        leaf, weight, values = self._at(_Copies(member, imputation), columns)
        share, own = np.where(imputation < 0, 1, 1 / m), members[member]
        terms = leaf, weight * share, values, own["row"], imputation, own["weight"] * share
        return TracedSample(*terms, m, sampling, has_counts=sampling is None)

    def precision(
        self, columns: Sequence[Column], quantities: Quantities, means: Floats
    ) -> Precision:
        copies, m, n_leaves = _copies_of(self._structure.members), self._structure.m, len(means)
        leaf, _, values = sample = self._at(copies, columns)
        if self._sampling is not None:
            rows = self._structure.members["row"][copies.member]
            return design_precision(
                sample, rows, copies.imputation, m, self._sampling, quantities, means
            )
        cell = leaf * m + copies.imputation

        def totals(weights: Floats | None) -> Floats:
            return np.bincount(cell, weights, n_leaves * m).reshape(n_leaves, m).astype(np.float64)

        counts = totals(None)
        found = Precision(*np.full((3, *means.shape), np.nan))
        for k, quantity in enumerate(quantities(values)):
            gaps = quantity - means[leaf, k]
            sums, squares = totals(gaps), totals(gaps**2)
            for i in np.flatnonzero((counts > 1).any(axis=1)):
                n, total, square = (one[i, counts[i] > 1] for one in (counts, sums, squares))
                variances = np.maximum(square - total**2 / n, 0) / (n * (n - 1))
                pooled = rubin_table(total / n, variances, n.mean() - 1)
                found.half_width[i, k] = pooled["upper"] - pooled["estimate"]
                found.effective_n[i, k] = n.mean() * float(1 - pooled["lambda"])
                found.std_error[i, k] = pooled["std_error"]
        return found

    def cases(self) -> Iterator[list[Cases]]:
        structure, leaves = self._structure, self._structure.nodes[self._structure.leaves]
        for start, stop in zip(leaves["members_start"], leaves["members_stop"], strict=True):
            members, weights = structure.members[start:stop], self._weights[start:stop]
            rows, masks, firsts = (members[name].copy() for name in ("row", "mask", "first"))
            shifts = ((j - firsts).astype(np.uint64) for j in range(structure.m))
            there = (np.flatnonzero(masks >> shift & np.uint64(1)) for shift in shifts)
            yield [Cases(rows[own], weights[own]) for own in there]

    @property
    def design_of_cases(self) -> Sampling | None:
        return self._sampling

    def copies(
        self, columns: Sequence[Column], wanted: Flags
    ) -> tuple[LeafSample, Indices, Indices]:
        """Every copy of the wanted rows, with its row and its imputation."""
        members = self._structure.members
        chosen = wanted.take(members["row"]).nonzero()[0]
        if not len(chosen):
            return LeafSample(chosen, np.empty(0), np.empty((len(columns), 0))), chosen, chosen
        member, imputation = _copies_of(members.take(chosen))
        copies = _Copies(chosen[member], imputation)
        return self._at(copies, columns), members["row"][copies.member], imputation

    def coverage(self, sampling: Sampling) -> LeafCoverage:
        members, leaf = self._structure.members, self._leaves()
        weights = members["weight"] * np.bitwise_count(members["mask"])
        if sampling.weights is not None:
            weights = weights * sampling.weights[members["row"]]
        # In how many imputations each cluster has a row in each leaf.
        cell = leaf * sampling.n_clusters + sampling.clusters[members["row"]]
        cell = cell * self._structure.m + members["first"]
        order = np.argsort(cell)
        starts = np.flatnonzero(np.diff(cell[order], prepend=-1))
        counts = np.bitwise_count(np.bitwise_or.reduceat(members["mask"][order], starts))
        return LeafCoverage(
            np.bincount(leaf[order[starts]], counts) / self._structure.m,
            np.bincount(leaf, weights) / weights.sum(),
        )

    @cached_property
    def _weights(self) -> Floats:
        """Each member's."""
        members = self._structure.members
        weights: Floats = members["weight"]
        if self._sampling is None or self._sampling.weights is None:
            return weights
        survey, leaf = self._sampling.weights[members["row"]], self._leaves()
        sizes = weights * np.bitwise_count(members["mask"])
        scale = np.bincount(leaf, sizes) / np.bincount(leaf, sizes * survey)
        return np.asarray(weights * survey * scale[leaf])

    def _leaves(self) -> Indices:
        """Each member's leaf."""
        structure = self._structure
        if not len(structure.members):
            raise ValueError("This needs the training rows, and the tree was saved without them.")
        return kernels.leaves_of_members(structure.nodes, len(structure.members))

    def _at(self, copies: _Copies, columns: Sequence[Column]) -> LeafSample:
        members = self._structure.members
        leaf, rows = self._leaves()[copies.member], members["row"][copies.member]
        values = np.array([values_of(column, rows, copies.imputation) for column in columns])
        return LeafSample(leaf, self._weights[copies.member], values)

    def _compact(self, column: Column) -> LeafSample:
        """An observed value is held once, with the weight of all its copies."""
        members, leaf = self._structure.members, self._leaves()
        value = column.values[members["row"]]
        weight = self._weights * np.bitwise_count(members["mask"])
        if column.rows is None or column.fills is None:
            return LeafSample(leaf, weight, value[None])
        observed = ~np.isnan(value)
        imputed = members.compress(~observed)
        member, imputation = _copies_of(imputed)
        fills = values_of(column, imputed["row"][member], imputation)
        return LeafSample(
            np.append(leaf[observed], leaf[~observed][member]),
            np.append(weight[observed], self._weights[~observed][member]),
            np.append(value[observed], fills)[None],
        )


def merger_of(whole: Structure, pruned: Structure, coverage: LeafCoverage | None) -> Merger:
    """A pruned leaf's range of members covers those of the leaves that it joins."""
    starts = whole.nodes["members_start"][whole.leaves]
    pruned_starts = pruned.nodes["members_start"][pruned.leaves]
    order = np.argsort(pruned_starts)
    into = order[np.searchsorted(pruned_starts[order], starts, side="right") - 1]
    weights = sizes = whole.nodes["weight"][whole.leaves]
    if coverage is not None:
        shares = coverage.weight_share
        weights = shares * (np.bincount(into, sizes) / np.bincount(into, shares))[into]
    return Merger(into, sizes, weights, whole.m)


def values_in(structure: Structure, node: int, column: Column) -> Floats:
    """A column among a node's members: each observed cell once, and each imputed copy."""
    record = structure.nodes[node]
    members = structure.members[record["members_start"] : record["members_stop"]]
    is_imputed = np.isin(members["row"], [] if column.rows is None else column.rows)
    member, imputation = _copies_of(members[is_imputed])
    fills = values_of(column, members["row"][is_imputed][member], imputation)
    return np.append(column.values[members["row"][~is_imputed]], fills)


def _copies_of(members: Records) -> _Copies:
    masks = np.ascontiguousarray(members["mask"], "<u8").view(np.uint8)
    bits: Flags = np.unpackbits(masks, bitorder="little").view(bool)
    member, bit = np.divmod(np.flatnonzero(bits), 64)
    return _Copies(member, members["first"][member] + bit)
