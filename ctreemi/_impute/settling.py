"""After each sweep: make missing parts add up to observed totals, and compute what follows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ctreemi._core import kernels
from ctreemi._data.columns import Flags, Floats
from ctreemi._impute.decisions import Step
from ctreemi._impute.fields import Field
from ctreemi._impute.rules import Rules
from ctreemi._impute.totals import Total, decimals_of


class Settler:
    """For the rows with these `holes`, fields x rows. Their `keys` fix their random numbers."""

    def __init__(
        self,
        fields: Sequence[Field],
        steps: Sequence[Step],
        rules: Rules,
        holes: Flags,
        keys: NDArray[np.uint64],
    ) -> None:
        self._fields, self._formulas = fields, rules.formulas
        self._totals = {total.target: total for total in rules.totals}
        roots = rules.roots()
        self._rows = {i: np.flatnonzero(holes[i]) for i in roots}
        groups = _overlapping([total for total in rules.totals if total.informs])
        draws = [_PartsDraw(fields, steps, group, set(roots), holes, keys) for group in groups]
        self._draws = [draw for draw in draws if len(draw.rows)]

    def __call__(self, own: Floats, values: Floats, model_seed: int, stream: int) -> Floats:
        """Settle `values`, by models of the chain's `own` completed table."""
        for k, draw in enumerate(self._draws):
            rng = np.random.default_rng([model_seed, k])
            draw.fill(own, values, rng, (stream + k * 0x9E3779B97F4A7C15) % 2**64)
        for i, rows in self._rows.items():
            if len(rows):
                values[i, rows] = self._compute(i, values[:, rows])
        return values

    def _compute(self, i: int, values: Floats) -> Floats:
        if i not in self._formulas:
            total = self._totals[i]
            sums = total.constant + _combined(np.array([total.weights]).T, values[total.parts])[0]
            return np.asarray(sums if total.decimals is None else sums.round(total.decimals))
        formula = self._formulas[i]
        result = formula.evaluate(values)
        if len(undefined := np.flatnonzero(~(np.abs(result) < 1e100))):
            cells = (f"{name} = {values[j, undefined[0]]:g}" for name, j in formula.sources.items())
            raise ValueError(
                f"derived[{self._fields[i].variable.name!r}] {formula.text!r} is not defined at "
                f"{', '.join(cells)}. Change the formula, or give those columns bounds."
            )
        return result


def settler_for(
    fields: Sequence[Field],
    steps: Sequence[Step],
    rules: Rules,
    values: Sequence[Floats],
    keys: NDArray[np.uint64] | None = None,
) -> Settler | None:
    if not rules.totals and not rules.formulas:
        return None
    keys = np.arange(len(values[0]), dtype=np.uint64) if keys is None else keys
    return Settler(fields, steps, rules, np.isnan(values), keys)


def _combined(weights: Floats, terms: Floats) -> Floats:
    """weights.T @ terms, by a sum whose rounding in one row depends on no other row."""
    result = np.zeros((weights.shape[1], terms.shape[1]))
    for weight, term in zip(weights[:, :, None], terms, strict=True):
        result += weight * term
    return result


def _overlapping(totals: Sequence[Total]) -> list[list[Total]]:
    """Groups that have no part in common."""
    groups: list[list[Total]] = []
    for total in totals:
        parts = set(total.parts)
        joined = [g for g in groups if any(parts.intersection(other.parts) for other in g)]
        groups = [g for g in groups if g not in joined]
        groups.append([*(other for g in joined for other in g), total])
    return groups


class _PartsDraw:
    """Draws parts together, from their normal regression on the other columns given the totals."""

    def __init__(
        self,
        fields: Sequence[Field],
        steps: Sequence[Step],
        totals: Sequence[Total],
        computed: set[int],
        holes: Flags,
        keys: NDArray[np.uint64],
    ) -> None:
        self._fields, self._totals = fields, totals
        self._parts = parts = sorted({part for total in totals for part in total.parts})
        self._weights = np.zeros((len(totals), len(parts)))
        for row, total in zip(self._weights, totals, strict=True):
            row[np.searchsorted(parts, total.parts)] = total.weights
        self._tolerances = np.array([total.tolerance for total in totals])
        never = np.zeros(len(keys), bool)
        unknown = np.array([never if t.target is None else holes[t.target] for t in totals])
        wanted = holes[parts] & ((self._weights != 0).T @ ~unknown)
        self.rows = np.flatnonzero(wanted.any(axis=0))
        self._blank, self._keys = np.vstack([wanted, unknown])[:, self.rows].T, keys[self.rows]
        own = {step.target: step for step in steps if step.target in parts}
        used = {i for step in own.values() for i in step.predictors}
        self._predictors = sorted(used - computed - set(parts))
        bounds = [own[i].bounds if i in own else (-np.inf, np.inf) for i in parts]
        self._decimals = [decimals_of(fields[i].values) for i in parts]
        grids = map(_grid, (fields[i] for i in parts), self._decimals, bounds)
        self._lowest, self._highest, self._spacing = np.array(list(grids)).T.copy()

    def fill(self, own: Floats, values: Floats, rng: np.random.Generator, stream: int) -> None:
        block, k = values[:, self.rows], len(self._parts)
        means, covariance = self._draw_model(own, block, rng)
        to_all = np.hstack([np.eye(k), self._weights.T])
        covariance = to_all.T @ covariance @ to_all
        covariance[k:, k:] += np.diag(self._tolerances**2 / 3)
        sums = [
            (np.zeros(len(self.rows)) if t.target is None else block[t.target]) - t.constant
            for t in self._totals
        ]
        cells = np.ascontiguousarray(np.vstack([block[self._parts], *sums]).T)
        cells[self._blank] = np.nan
        kernels.draw_parts(
            cells,
            np.vstack([means, _combined(self._weights.T, means)]).T.copy(),
            covariance,
            self._weights,
            self._tolerances,
            self._lowest,
            self._highest,
            self._spacing,
            self._keys + np.uint64(stream),
        )
        for i, decimals, drawn in zip(self._parts, self._decimals, cells.T, strict=False):
            if levels := len(self._fields[i].codes):
                drawn[:] = drawn.round().clip(0, levels - 1)
            elif decimals:  # so that 3 * 0.1 is 0.3
                rounded = drawn.round(decimals)
                np.copyto(drawn, rounded, where=np.abs(rounded - drawn) < 1e-9)
        drawn_cells = np.where(self._blank[:, :k], cells[:, :k], block[self._parts].T)
        values[np.array(self._parts)[:, None], self.rows] = drawn_cells.T

    def _draw_model(
        self, own: Floats, block: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """The parts' means in the block's rows, and their covariance, by the Bayesian bootstrap."""
        weights = rng.standard_exponential(size=len(own.T))
        weights /= weights.sum()
        table = np.vstack([self._terms(own), own[self._parts]])
        centres: Floats = table @ weights
        q = len(table) - len(self._parts)
        table -= centres[:, None]
        moments = (table * weights) @ table.T
        ridge = np.diag(1e-8 * moments.diagonal()[:q] + 1e-100)
        slopes = np.linalg.solve(moments[:q, :q] + ridge, moments[:q, q:]).astype(np.float64)
        means = centres[q:, None] + _combined(slopes, self._terms(block) - centres[:q, None])
        shrinkage = max(1 - (q + 1) / own.shape[1], 0.1)  # of residuals, by fitting
        return means, (moments[q:, q:] - moments[q:, :q] @ slopes) / shrinkage

    def _terms(self, values: Floats) -> Floats:
        terms = [
            values[i] == np.arange(1, len(self._fields[i].codes))[:, None]
            if self._fields[i].indicators
            else values[i]
            for i in self._predictors
        ]
        return np.vstack([values[:0], *terms])


def _grid(
    field: Field, decimals: int | None, bounds: tuple[float, float]
) -> tuple[float, float, float]:
    """The lowest and highest values that a part takes, and the spacing of those between."""
    seen = field.values[(field.values >= bounds[0]) & (field.values <= bounds[1])]
    if not len(seen):
        return max(bounds[0], -1e100), min(bounds[1], 1e100), 0
    if decimals is None or np.ptp(seen) > 1e12:
        return seen.min(), seen.max(), 0
    units = ((seen - seen.min()) * 10**decimals).round().astype(np.int64)
    return seen.min(), seen.max(), np.gcd.reduce(units) / 10**decimals
