"""Rows in clusters: which columns belong to the cluster, and what that does to a plan."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctreemi._data.columns import Column, Floats, Indices
from ctreemi._impute.association import as_numbers, pairwise_correlations, strongest
from ctreemi._impute.fields import Event, Field
from ctreemi._impute.totals import Total

_LEAST_SURPRISE = 7.0  # minus the log of the chance that so many siblings agree
_FIRST_ROWS = 200  # in which most row-level columns already show that they vary
_FEWEST_LEVELS_CODED = 16  # as in `_core/impute/field.pxi`; such a column has no cluster means
_MOST_SUMS = 5 * 10**7  # of a factor's levels in each cluster
_SPARE_CLUSTERS = 10  # beyond a total's parts, to show that it is no accident


class Nesting(NamedTuple):
    """The clusters of the rows that one plan imputes."""

    clusters: NDArray[np.int32]  # of each row, from 0
    ids: Indices  # each one's number in the whole table, in order
    cluster_level: Collection[int]  # the positions of columns with one value in each

    def lacks(self, field: Field) -> NDArray[np.bool_]:
        """For each cluster, whether the field is never observed in it."""
        return np.asarray(np.bincount(self.clusters, ~np.isnan(field.values)) == 0)

    def witnesses(self, field: Field) -> Indices:
        """The holes that move apart from one another. Those of a wholly missing cluster do not."""
        own = self.clusters[field.holes]
        first = np.zeros(len(self.ids), np.intp)
        first[own[::-1]] = np.arange(len(own))[::-1]
        return np.flatnonzero(~self.lacks(field)[own] | (first[own] == np.arange(len(own))))


def one_of_each(values: Floats, clusters: Indices) -> Floats:
    """One of each cluster's observed values, or NaN."""
    found, seen = np.full(clusters.max(initial=-1) + 1, np.nan), ~np.isnan(values)
    found[clusters[seen]] = values[seen]
    return found


def siblings_agree(values: Floats, clusters: Indices) -> bool:
    for rows in (slice(_FIRST_ROWS), slice(None)):
        copies = one_of_each(values[rows], clusters[rows])[clusters[rows]]
        if np.any(~np.isnan(values[rows]) & (copies != values[rows])):
            return False
    return True


def is_cluster_level(values: Floats, clusters: Indices) -> bool:
    """Whether siblings always agree, and too often for chance.

    Agreeing on the commonest value is no evidence, or a rare column of 0 and 1 would pass.
    """
    seen = ~np.isnan(values)
    if not (seen.any() and siblings_agree(values, clusters)):
        return False
    own = one_of_each(values, clusters)
    sizes = np.bincount(clusters[seen])
    _, kinds = np.unique(own[: len(sizes)][sizes > 0], return_inverse=True)
    counts = np.bincount(kinds, sizes[sizes > 0])
    surprise = (counts - np.bincount(kinds)) * np.log(counts.sum() / counts)
    return bool(surprise.sum() - surprise[counts.argmax()] >= _LEAST_SURPRISE)


def with_siblings(column: Column, clusters: Indices) -> Column:
    """A hole takes a value that is observed in its cluster."""
    values = column.values
    copies = one_of_each(values, clusters)[clusters]
    return Column(column.variable, np.where(np.isnan(values), copies, values))


def with_one_fill_each(column: Column, clusters: Indices) -> Column:
    """In each imputation, a cluster's filled cells all take the value of the first."""
    if column.rows is None or column.fills is None:
        return column
    own, fills = clusters[column.rows], column.fills.copy()
    for cells in fills.T:
        copies = one_of_each(cells[::-1], own[::-1])[own]
        np.copyto(cells, copies, where=~np.isnan(cells))
    return column._replace(fills=fills)


class NestedSteps:
    """Fits each model to the number of clusters. Columns are given by their place among fields."""

    def __init__(
        self, fields: Sequence[Field], nesting: Nesting, outcomes: Collection[int]
    ) -> None:
        self._fields, self._nesting = fields, nesting
        self._upper = {i for i, x in enumerate(fields) if x.position in nesting.cluster_level}
        self._outcomes = [i for i, field in enumerate(fields) if field.position in outcomes]

    def predictors(self, target: int, candidates: list[int], events: list[Event]) -> list[int]:
        fields, name = self._fields, self._fields[target].variable.name
        lacking = self._nesting.lacks(fields[target])
        n_seen = len(lacking) - int(np.count_nonzero(lacking))
        if target in self._upper:
            usable = [i for i in candidates if i in self._upper or not _is_coded(fields[i])]
            limited, room = usable, n_seen // 3
        else:
            usable = [i for i in candidates if fields[i].n_terms * len(lacking) <= _MOST_SUMS]
            limited, room = [i for i in usable if i in self._upper], n_seen // 2
            if count := len(np.unique(self._holes_in(fields[target], lacking))):
                detail = f"Never observed in {count:,} of {len(lacking):,}, and imputed there too."
                events.append(Event(name, "whole clusters", detail))
        if sum(fields[i].n_terms for i in limited) > room:
            kept = strongest(fields, limited, self._relevance[target], self._outcomes, room)
            dropped = set(limited).difference(kept)
            usable = [i for i in usable if i not in dropped]
        if len(usable) < len(candidates):
            detail = f"With {n_seen:,} clusters, it takes {len(usable)} of {len(candidates)}."
            events.append(Event(name, "too many predictors", detail))
        return usable

    def keeps(self, total: Total, events: list[Event]) -> bool:
        """Parts are drawn row by row, so a cluster's own can only add up with others like it."""
        members = [*total.parts, *([] if total.target is None else [total.target])]
        upper = [self._fields[i] for i in members if i in self._upper]
        if len(upper) == len(members):
            lacking = np.any([self._nesting.lacks(field) for field in upper], axis=0)
            return int(np.count_nonzero(~lacking)) >= len(total.parts) + _SPARE_CLUSTERS
        if any(len(field.holes) for field in upper):
            detail = "Imputed like any other column, as it mixes cluster-level and row-level ones."
            events.append(Event(self._fields[members[-1]].variable.name, "total", detail))
            return False
        return True

    def _holes_in(self, field: Field, chosen: NDArray[np.bool_]) -> NDArray[np.int32]:
        own = self._nesting.clusters[field.holes]
        return own[chosen[own]]

    @cached_property
    def _relevance(self) -> Floats:
        """The largest |r| between two fields' cluster means."""
        blocks = [[self._means(row) for row in as_numbers(field)] for field in self._fields]
        starts = np.cumsum([0] + [len(block) for block in blocks[:-1]])
        correlations = pairwise_correlations(np.vstack(blocks))[0]
        by_target = np.maximum.reduceat(correlations, starts, axis=0)
        return np.maximum.reduceat(by_target, starts, axis=1)

    def _means(self, values: Floats) -> Floats:
        clusters, seen = self._nesting.clusters, ~np.isnan(values)
        counts = np.bincount(clusters, seen)
        totals = np.bincount(clusters, np.where(seen, values, 0))
        return np.asarray(totals / np.where(counts, counts, np.nan))


def _is_coded(field: Field) -> bool:
    return field.indicators and len(field.codes) >= _FEWEST_LEVELS_CODED
