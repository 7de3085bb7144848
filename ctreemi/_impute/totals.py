"""Finding the columns that are linear functions of others, but for rounding."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ctreemi._core import kernels
from ctreemi._data.columns import Flags, Floats
from ctreemi._impute.association import pairwise_correlations
from ctreemi._impute.fields import Field

_MOST_UNEXPLAINED = 0.01  # the share of a total's variance that rounding may be
_SPARE_ROWS = 10  # that must bear a relation out, beyond those that fix its weights
_MOST_ROWS = 1000  # in which to search; what is found is checked in all
_SMALLEST_T = 4  # of a part's weight
_MOST_SLIPS = 0.05  # the share of rows in which an exact sum or mean may be wrong
_MOST_DECIMALS = 6
_RIDGE = 1e-10  # so that correlations have an inverse


class Total(NamedTuple):
    """target = constant + weights . parts, to within the tolerance. Columns are fields' places."""

    target: int | None  # None stands for 0: the parts are shares of a fixed whole
    parts: list[int]
    weights: list[float]
    constant: float
    tolerance: float
    decimals: int | None = None  # to which it was rounded
    informs: bool = True  # False if it was scored from whichever parts were there


def find_totals(fields: Sequence[Field], eligible: Sequence[int]) -> list[Total]:
    """No total is a part of another: a sum of subtotals is given by their items."""
    usable = [i for i in eligible if _is_quantity(fields[i])]
    if len(usable) < 3:
        return []
    search = _Search(fields)
    for columns, values in _complete_blocks(fields, usable):
        search.look_in(columns, values)
    return search.result()


def decimals_of(values: Floats) -> int | None:
    """How many the observed values have, or None if they seem not to be rounded."""
    seen = values[~np.isnan(values)]
    for decimals in range(_MOST_DECIMALS + 1):
        scaled = seen * 10.0**decimals
        if np.all(np.abs(scaled - scaled.round()) <= np.minimum(2e-7 * np.abs(scaled), 1e-3)):
            return decimals
    return None


def _is_quantity(field: Field) -> bool:
    return field.knots is None and (field.variable.kind != "nominal" or len(field.codes) == 2)


def _complete_blocks(
    fields: Sequence[Field], usable: list[int]
) -> Iterator[tuple[list[int], Floats]]:
    """Sets of columns, with their values in rows where all are observed.

    If too few rows are complete, a set is one column with those most related to it. Since parts go
    best with their total, that column must be the most related one for two others.
    """
    most = max(_MOST_ROWS, 4 * len(usable))
    stride = max(len(fields[0].values) // (5 * most), 1)
    complete = kernels.complete_rows([fields[i].values for i in usable], stride, most)
    if complete.shape[1] >= len(usable) + _SPARE_ROWS:
        yield usable, complete
        if complete.shape[1] >= 2 * len(usable) + _SPARE_ROWS:
            return
    values = np.array([fields[i].values[::stride] for i in usable])
    if values.shape[1] < 3 * _SPARE_ROWS:
        return
    tried, seen = set(), values == values
    related = pairwise_correlations(values)[0]
    nearest_to = np.bincount((related - 2 * np.eye(len(usable))).argmax(axis=1))
    for strengths in related[np.flatnonzero(nearest_to >= 2)]:
        nearest = np.argsort(-strengths, kind="stable")
        ordered = seen[nearest]
        reach = np.where(ordered.all(axis=0), len(usable), ordered.argmin(axis=0))  # of each row
        rows_by_size = np.bincount(reach)[::-1].cumsum()[::-1]
        size = np.count_nonzero(rows_by_size >= np.arange(len(rows_by_size)) + 2 * _SPARE_ROWS) - 1
        chosen = tuple(sorted(nearest[:size].tolist()))
        if size >= 3 and chosen not in tried:
            tried.add(chosen)
            rows = np.flatnonzero(reach >= size)[:most]
            yield [usable[i] for i in chosen], values[np.ix_(chosen, rows)]


def _related_to_last(correlations: Floats, n: int) -> list[int]:
    """The columns that the last one's regression needs, if one of them all is nearly determined."""
    inverse, kept = np.linalg.inv(correlations), np.arange(len(correlations))
    while len(kept) > 1:
        explained = inverse[-1] ** 2 / inverse[-1, -1]  # each column's inflation by this relation
        if explained.max() * _MOST_UNEXPLAINED < 1:
            break
        rest = np.maximum(inverse.diagonal() - explained, 1)[:-1]
        squared_t = explained[:-1] / rest * max(n - len(kept), 1)
        weakest = int(squared_t.argmin())
        if squared_t[weakest] > _SMALLEST_T**2:
            return [int(i) for i in kept]
        inverse = inverse - np.outer(inverse[weakest], inverse[weakest] / inverse[weakest, weakest])
        others = np.arange(len(kept)) != weakest
        inverse, kept = inverse[others][:, others], kept[others]
    return []


class _Search:
    def __init__(self, fields: Sequence[Field]) -> None:
        self._fields = fields
        self._totals: dict[int, Total] = {}
        self._wholes: dict[int, Total] = {}  # by the share that the search then leaves out
        self._tried: set[tuple[int, ...]] = set()

    def look_in(self, columns: list[int], values: Floats) -> None:
        """Take in the columns one by one, and set a total aside whenever one comes to light."""
        correlations = kernels.ridged_correlations(values, _RIDGE)
        # It is NaN for values so large that the chains will refuse them.
        if not kernels.largest_inflation(correlations) * _MOST_UNEXPLAINED > 1:
            return
        free: list[int] = []
        for j in range(len(columns)):
            free = [
                i
                for i in [*free, j]
                if columns[i] not in self._totals and columns[i] not in self._wholes
            ]
            if j in free:
                related = _related_to_last(correlations[np.ix_(free, free)], values.shape[1])
                members = tuple(columns[free[i]] for i in related)
                if members and members not in self._tried:
                    self._tried.add(members)
                    self._consider(list(members))

    def result(self) -> list[Total]:
        """A copy of one column counts only if that is a part. Others are left to `find_twins`."""
        totals = [*self._totals.values(), *self._wholes.values()]
        parts = {part for total in totals if len(total.parts) > 1 for part in total.parts}
        return [self._with_scoring(total) for total in totals if parts.issuperset(total.parts)]

    def _complete(self, members: list[int]) -> Floats:
        values = np.array([self._fields[i].values for i in members])
        return np.asarray(values[:, ~np.isnan(values).any(axis=0)])

    def _consider(self, members: list[int]) -> None:
        values = self._complete(members)
        loadings = np.linalg.eigh(kernels.ridged_correlations(values, _RIDGE))[1][:, 0]
        target = self._choose_target(members, loadings)
        total = self._fit(target, [i for i in members if i != target])
        if total is None:
            return
        if len(members) > 2 and max(total.weights) < 0:
            weights = [1.0, *(-weight for weight in total.weights)]
            whole = Total(None, [target, *total.parts], weights, -total.constant, total.tolerance)
            self._wholes[target] = whole
        elif not len(self._fields[target].codes):
            self._set_aside(target, total)

    def _choose_target(self, members: list[int], loadings: Floats) -> int:
        """A difference, or else the sum of the rest, or else the column that weighs most."""
        fields = [self._fields[i] for i in members]
        if len(members) == 2:
            return members[0 if len(fields[1].codes) else 1]
        lacking = len(np.unique(np.concatenate([field.holes for field in fields])))
        follows = np.array([len(field.holes) == lacking for field in fields])
        signed = np.array([np.nanmin(field.values) < 0 for field in fields])
        alike = np.sign(loadings)[:, None] == np.sign(loadings)
        difference = follows & (len(members) == 3) & (signed & (signed.sum() == 1))
        numeric = [not len(field.codes) for field in fields]
        keys = (np.abs(loadings).round(6), alike.sum(axis=1) == 1, difference, numeric)
        return members[int(np.lexsort(np.array(keys))[-1])]

    def _set_aside(self, target: int, total: Total) -> None:
        """Totals that had it as a part are given by its parts instead."""
        if any(target in whole.parts for whole in self._wholes.values()):
            return
        self._totals[target] = total
        for other, earlier in self._totals.items():
            if target in earlier.parts:
                weights = np.zeros(len(self._fields))
                weights[earlier.parts] = earlier.weights
                factor, weights[target] = float(weights[target]), 0
                weights[total.parts] += factor * np.array(total.weights)
                parts = np.flatnonzero(np.abs(weights) > 1e-9 * np.abs(weights).max()).tolist()
                self._totals[other] = self._fit(other, parts) or earlier._replace(
                    parts=parts,
                    weights=weights[parts].tolist(),
                    constant=earlier.constant + factor * total.constant,
                    tolerance=earlier.tolerance + abs(factor) * total.tolerance,
                )

    def _fit(self, target: int, parts: list[int]) -> Total | None:
        """The simplest weights that leave only rounding, in every row that has all the columns."""
        values = self._complete([target, *parts])
        y, x = values[0], values[1:]
        # Rows that repeat one another, as in columns of mostly zeros, bear nothing out.
        distinct = np.unique(values[:, : 5 * _MOST_ROWS], axis=1).shape[1]
        if len(y) < len(parts) + _SPARE_ROWS or distinct < len(parts) + 1:
            return None
        centred = x - x.mean(axis=1, keepdims=True)
        scales = centred.std(axis=1) + 1e-100
        fitted = np.linalg.lstsq(centred.T / scales, y - y.mean(), rcond=None)[0] / scales
        noise = 1e-12 * float(np.abs(y).max() + np.abs(fitted) @ np.abs(x).max(axis=1))
        if not np.array_equal(y, y.round()) and np.array_equal(
            y, y.clip(-1e38, 1e38).astype(np.float32)
        ):
            noise *= 2e5  # it was stored in single precision
        decimals = decimals_of(y)
        half = 0 if decimals is None or distinct < len(parts) + _SPARE_ROWS else 10.0**-decimals / 2
        for weights, plain in _simple_weights(fitted):
            residuals = y - weights @ x
            usual = np.abs(residuals - (constant := float(np.median(residuals)))) <= noise
            if plain and not usual.all() and _has_only_slips(values, usual):
                return Total(target, parts, weights.tolist(), round(constant, 9), 2 * noise)
            middle = float(residuals.max() + residuals.min()) / 2
            if residuals.var() > _MOST_UNEXPLAINED * y.var() / (1 if plain else 10):
                continue
            allowed = half if plain else 1.2 * half
            if plain and half and all(_may_be_rounded(part, decimals) for part in x):
                allowed *= 1 + np.abs(weights).sum()  # all may have been rounded after adding
            for constant in (0.0, float(round(middle)), round(middle, 6), middle):
                worst = float(np.abs(residuals - constant).max())
                if worst <= noise:
                    return Total(target, parts, weights.tolist(), constant, 2 * noise)
                if worst <= allowed + noise and np.ptp(residuals) > 2 * noise:
                    tolerance = max(worst, half) + noise
                    return Total(target, parts, weights.tolist(), constant, tolerance, decimals)
        return None

    def _with_scoring(self, total: Total) -> Total:
        """A sum that skips holes, or is prorated over them, says nothing of what they hold."""
        if total.target is None:
            return total
        y, x = self._fields[total.target].values, [self._fields[i].values for i in total.parts]
        seen: Flags = ~np.isnan(x)
        rows = np.zeros(len(y), bool)
        rows[np.concatenate([self._fields[i].holes for i in total.parts])] = True
        rows &= ~np.isnan(y)
        weights = np.array(total.weights)
        skipping = weights @ np.nan_to_num(x)[:, rows]
        answered = np.abs(weights) @ seen[:, rows] / np.abs(weights).sum()
        prorated = skipping / np.where(answered > 0, answered, 1)
        decimals = decimals_of(y)
        rounding = 0 if decimals is None else 10.0**-decimals / 2
        for score, slack in ((skipping, 0), (prorated, rounding)):
            agrees = np.abs(y[rows] - total.constant - score) <= total.tolerance + slack
            if len(total.parts) > 1 and rows.any() and agrees.mean() > 0.95:
                return total._replace(informs=False)
        return total


def _has_only_slips(values: Floats, exact: Flags) -> bool:
    """A few totals were mistyped or added up wrongly, which is not rounding."""
    if exact.mean() < 1 - _MOST_SLIPS:
        return False
    distinct = np.unique(values[:, exact][:, : 5 * _MOST_ROWS], axis=1).shape[1]
    return bool(distinct >= len(values) + _SPARE_ROWS)


def _may_be_rounded(part: Floats, decimals: int | None) -> bool:
    """Unlike the few whole numbers of an answer scale."""
    return decimals_of(part) == decimals and bool(decimals or np.ptp(part) > 20)


def _simple_weights(fitted: Floats) -> Iterator[tuple[Floats, bool]]:
    """Each with whether it is that of a plain sum or mean."""
    signs, size = np.sign(fitted), float(np.abs(fitted).mean())
    yield signs, True
    yield signs / len(fitted), True
    for largest in (10, 1000):
        yield signs * float(Fraction(size).limit_denominator(largest)), False
        fractions = np.array([float(Fraction(w).limit_denominator(largest)) for w in fitted])
        if fractions.all():
            yield fractions, False
    yield fitted, False
