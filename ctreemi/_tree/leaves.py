"""The outcome in each leaf, from the training rows that it holds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctreemi._base.pooling import rubin_table, wilson_interval
from ctreemi._data.columns import Column, Flags, Floats, Indices
from ctreemi._data.survival import is_survival
from ctreemi._tree.curves import Curve, kaplan_meier
from ctreemi._tree.structure import Records, Structure

BOX = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


class LeafSample(NamedTuple):
    """The values of one outcome, each with its leaf's number among the leaves, and its weight."""

    leaf: Indices
    value: Floats
    weight: Floats


class LeafRows(NamedTuple):
    """Every training row in every imputation."""

    leaf: Indices
    weight: Floats
    values: list[Floats]  # of each outcome
    imputation: Indices


class LeafSummary(NamedTuple):
    """One row for each leaf. A category has `shares`, and any other outcome has `sd`."""

    prediction: Floats  # the mean, or the code of the most common level
    sd: Floats | None = None
    shares: Floats | None = None
    curves: list[Curve] | None = None  # for survival, whose prediction is the median
    box: Floats | None = None  # the quantiles BOX of a quantity
    bounds: Floats | None = None  # leaves x (the mean, or each share) x (lower, upper)


def member_leaves(structure: Structure) -> Indices:
    """Each member's leaf, by its number among the leaves."""
    if not len(structure.members):
        raise ValueError("This needs the training rows, and the tree was saved without them.")
    leaves = structure.nodes[structure.leaves]
    order = np.argsort(leaves["members_start"])
    return np.repeat(order, (leaves["members_stop"] - leaves["members_start"])[order])


def copies_of(members: Records) -> tuple[Indices, Indices]:
    """For each copy that the members stand for: its member, and its imputation."""
    masks = np.ascontiguousarray(members["mask"], "<u8").view(np.uint8)
    bits: Flags = np.unpackbits(masks, bitorder="little").view(bool)
    member, bit = np.divmod(np.flatnonzero(bits), 64)
    return member, members["first"][member] + bit


def leaf_sample(structure: Structure, outcome: Column) -> LeafSample:
    members, leaf = structure.members, member_leaves(structure)
    value = outcome.values[members["row"]]
    weight = members["weight"] * np.bitwise_count(members["mask"])
    if outcome.rows is None or outcome.fills is None:
        return LeafSample(leaf, value, weight)
    observed = ~np.isnan(value)
    imputed = members[~observed]
    member, imputation = copies_of(imputed)
    slots = np.searchsorted(outcome.rows, imputed["row"])
    return LeafSample(
        np.append(leaf[observed], leaf[~observed][member]),
        np.append(value[observed], outcome.fills[slots[member], imputation]),
        np.append(weight[observed], imputed["weight"][member]),
    )


def leaf_rows(structure: Structure, outcomes: Sequence[Column]) -> LeafRows:
    member, imputation = copies_of(structure.members)
    rows, weight = (structure.members[name][member] for name in ("row", "weight"))
    values = [y.copies(structure.m)[imputation, rows] for y in outcomes]
    return LeafRows(member_leaves(structure)[member], weight, values, imputation)


def by_leaf(leaf: Indices) -> list[Indices]:
    """The positions that belong to each leaf."""
    return np.split(np.argsort(leaf, kind="stable"), np.cumsum(np.bincount(leaf))[:-1])


def leaf_quantiles(structure: Structure, outcome: Column, shares: Floats) -> Floats:
    """Leaves x shares: interpolated, as if each value were repeated by its weight."""
    leaf, value, weight = leaf_sample(structure, outcome)
    rows = []
    for own in by_leaf(leaf):
        own = own[np.argsort(value[own])]
        ends = np.cumsum(weight[own])
        place = max(ends[-1] - 1, 0) * shares
        low, high = (
            value[own][
                np.minimum(np.searchsorted(ends, np.floor(place) + k, "right"), len(own) - 1)
            ]
            for k in (0, 1)
        )
        rows.append(low + (high - low) * (place % 1))
    return np.array(rows)


def summarise(structure: Structure) -> list[LeafSummary]:
    """One summary for each of the structure's responses."""
    if not is_survival(structure.outcomes):
        return [_summarise(structure, outcome) for outcome in structure.outcomes]
    leaf, weight, (time, event), _ = leaf_rows(structure, structure.outcomes)
    curves = [
        kaplan_meier(time[own], event[own], weight[own] / structure.m) for own in by_leaf(leaf)
    ]
    return [LeafSummary(np.array([curve.median for curve in curves]), curves=curves)]


def _summarise(structure: Structure, outcome: Column) -> LeafSummary:
    leaf, value, weight = leaf_sample(structure, outcome)
    size = np.bincount(leaf, weight)
    if outcome.variable.is_categorical:
        n_levels = len(outcome.variable.levels)
        counts = np.bincount(leaf * n_levels + value.astype(np.intp), weight, len(size) * n_levels)
        shares = counts.reshape(-1, n_levels) / size[:, None]
        if structure.prior_factors is not None:
            shares *= structure.prior_factors
            shares /= shares.sum(axis=1, keepdims=True)
        return LeafSummary(shares.argmax(axis=1).astype(np.float64), shares=shares)
    # About one of each leaf's own values, so that an offset costs no digits.
    origin = np.empty(len(size))
    origin[leaf] = value
    mean = origin + np.bincount(leaf, weight * (value - origin[leaf])) / size
    squares = np.bincount(leaf, weight * (value - mean[leaf]) ** 2)
    freedom = np.where(size > structure.m, size - structure.m, np.nan)
    return LeafSummary(mean, sd=np.sqrt(squares / freedom))


def with_intervals(structure: Structure, outcome: Column, summary: LeafSummary) -> LeafSummary:
    """Add 95% intervals by Rubin's rules. They are conditional on the tree."""
    if summary.curves is not None or structure.prior_factors is not None:
        return summary
    leaf, _, (values,), imputation = leaf_rows(structure, [outcome])
    n_leaves = len(summary.prediction)
    cell, shape = leaf * structure.m + imputation, (n_leaves, structure.m)

    def totals(weights: Floats | None) -> Floats:
        return np.bincount(cell, weights, n_leaves * structure.m).reshape(shape).astype(np.float64)

    centres = summary.prediction[:, None] if summary.shares is None else summary.shares
    counts, bounds = totals(None), np.full((*centres.shape, 2), np.nan)
    for k, centre in enumerate(centres.T):
        gaps = (values if summary.shares is None else values == k) - centre[leaf]
        sums, squares = totals(gaps), totals(gaps**2)
        for i in np.flatnonzero((counts > 1).any(axis=1)):
            n, total, square = (one[i, counts[i] > 1] for one in (counts, sums, squares))
            variances = np.maximum(square - total**2 / n, 0) / (n * (n - 1))
            pooled = rubin_table(total / n, variances, n.mean() - 1)
            if summary.shares is None:
                bounds[i, k] = centre[i] + np.array([-1, 1]) * (
                    pooled["upper"] - pooled["estimate"]
                )
            else:
                bounds[i, k] = wilson_interval(centre[i], n.mean() * float(1 - pooled["lambda"]))
    return summary._replace(bounds=bounds)


def with_box(structure: Structure, outcome: Column, summary: LeafSummary) -> LeafSummary:
    if summary.sd is None or summary.box is not None:
        return summary
    return summary._replace(box=leaf_quantiles(structure, outcome, BOX))


def merge_summaries(
    old: Structure, new: Structure, summaries: Sequence[LeafSummary]
) -> list[LeafSummary]:
    """The summaries of a pruned tree, from those of the whole, when its rows are gone.

    A merged leaf has no interval, and its box is only its mean.
    """
    starts = old.nodes["members_start"][old.leaves]
    new_starts = new.nodes["members_start"][new.leaves]
    order = np.argsort(new_starts)
    into = order[np.searchsorted(new_starts[order], starts, side="right") - 1]
    weights = old.nodes["weight"][old.leaves]
    _, first, n_merged = np.unique(into, return_index=True, return_counts=True)
    size, single = np.bincount(into, weights), n_merged == 1
    merged = []
    for one in summaries:
        if one.curves is not None or old.prior_factors is not None:
            raise ValueError("Pruning this tree needs its training rows: save it with_rows=True.")
        bounds = (
            None
            if one.bounds is None
            else np.where(single[:, None, None], one.bounds[first], np.nan)
        )
        if one.shares is not None:
            counts = [np.bincount(into, weights * share) for share in one.shares.T]
            shares = np.column_stack(counts) / size[:, None]
            merged.append(LeafSummary(shares.argmax(axis=1) * 1.0, shares=shares, bounds=bounds))
            continue
        mean = np.bincount(into, weights * one.prediction) / size
        within = np.maximum(weights - old.m, 0) * np.nan_to_num(np.asarray(one.sd)) ** 2
        squares = np.bincount(into, within + weights * (one.prediction - mean[into]) ** 2)
        sd = np.sqrt(squares / np.where(size > old.m, size - old.m, np.nan))
        box = np.where(single[:, None], np.asarray(one.box)[first], mean[:, None])
        merged.append(LeafSummary(mean, sd, box=box, bounds=bounds))
    return merged
