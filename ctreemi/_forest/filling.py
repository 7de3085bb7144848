"""Draws for the holes of rows whose outcome is unknown, or must not be seen.

The model is a normal one for the coded predictors. A quantity is coded by its normal score among
a few of its quantiles, and a category by indicators, whose chances are those of a discriminant.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from ctreemi._base.parallel import single_threaded_blas
from ctreemi._core import kernels
from ctreemi._data.columns import Flags, Floats, Variable
from ctreemi._forest.parts import DRAWS, Training, Woods

_KNOTS = 64
_MOST_ROWS, _MOST_TABLES = 10_000, 5  # that the model is fitted on
_MOST_COLUMNS = 10_000  # once coded; the model grows with their square
_CELLS_AT_ONCE = 2**21


class Code(NamedTuple):
    """One predictor's. A hole is filled with one of its knots."""

    knots: Floats  # its quantiles, or its commonest levels
    by_level: bool
    skipped: float  # the value of a cell that does not apply, or NaN

    @property
    def width(self) -> int:
        return len(self.knots) if self.by_level else 1

    def applied(self, values: Floats) -> Floats:
        if self.by_level:
            return np.asarray(values[:, None] == self.knots, np.float64)
        ranks = self.knots.searchsorted(values, "left") + self.knots.searchsorted(values, "right")
        size = 2 * len(self.knots) + 2
        scores: Floats = special.ndtri(np.arange(1, size) / size)
        return scores[ranks, None]

    def levels_drawn(self, log_chances: Floats, uniforms: Floats, asked: Flags) -> Floats:
        barred = asked[:, None] & (self.knots == self.skipped)
        ends = special.softmax(np.where(barred, -1e300, log_chances), axis=1).cumsum(axis=1)
        places = (uniforms[..., None] > ends[:, None]).sum(axis=2)
        return np.asarray(self.knots.take(places, mode="clip"))

    def quantiles_at(self, scores: Floats, asked: Flags) -> Floats:
        """Skipped cells are the lowest, so the normal of a row that was asked is cut above them."""
        size, n_skipped = len(self.knots), np.count_nonzero(self.knots == self.skipped)
        if n_skipped:
            centres, spreads = scores.mean(axis=1)[:, None], scores.std(axis=1)[:, None]
            above = special.log_ndtr((centres - special.ndtri(n_skipped / size)) / spreads)
            tails = above + special.log_ndtr((centres - scores) / spreads)
            scores = np.where(asked[:, None], centres - spreads * special.ndtri_exp(tails), scores)
        return self.knots.take((special.ndtr(scores) * size).astype(np.intp), mode="clip")


class Filler(NamedTuple):
    codes: Sequence[Code]
    means: Floats  # of the coded columns
    scales: Floats
    precision: Floats  # the inverse of their shrunken correlations
    offsets: Floats  # for Bayes's rule: a level's log share, less its log density given nothing

    def draw(self, x: Floats, asked: Flags) -> tuple[Flags, Floats]:
        """The holes, and holes x DRAWS. A row's draws depend on nothing but its own cells."""
        holes = np.isnan(x)
        step = max(_CELLS_AT_ONCE // (DRAWS * len(self.means)), 1)
        lacking = np.flatnonzero(holes.any(axis=1))
        blocks = (lacking[i : i + step] for i in range(0, len(lacking), step))
        with single_threaded_blas:
            parts = [self._fills(x[rows], asked[rows]) for rows in blocks]
        return holes, np.vstack([np.empty((0, DRAWS)), *parts])

    @property
    def _is_score(self) -> Flags:
        """For each coded column."""
        return np.array([not code.by_level for code in self.codes for _ in range(code.width)])

    def _fills(self, x: Floats, asked: Flags) -> Floats:
        holes, widths = np.isnan(x), [code.width for code in self.codes]
        starts = np.cumsum([0, *widths])
        unknown = np.repeat(holes, widths, axis=1)
        known = np.where(unknown, 0, (_coded(self.codes, x) - self.means) / self.scales)
        uniforms, noise = _uniforms(x, holes), np.zeros((*known.shape, DRAWS))
        rows, predictors = np.nonzero(holes)
        is_score = self._is_score[starts[predictors]]
        noise[rows[is_score], starts[predictors[is_score]]] = special.ndtri(uniforms[is_score])
        log_chances, scores = self._conditional(known, unknown, noise)
        fills = np.empty(uniforms.shape)
        for v in np.unique(predictors).tolist():
            own, code = predictors == v, self.codes[v]
            was_asked = asked[rows[own], v]
            if code.by_level:
                by_level = log_chances[rows[own], starts[v] : starts[v + 1]]
                fills[own] = code.levels_drawn(by_level, uniforms[own], was_asked)
            else:
                fills[own] = code.quantiles_at(scores[rows[own], starts[v]], was_asked)
        return fills

    def _conditional(self, known: Floats, unknown: Flags, noise: Floats) -> tuple[Floats, Floats]:
        """Given the known columns: the log chances of unknown levels, and draws of scores."""
        pulls, sizes = -known @ self.precision, unknown.sum(axis=1)
        owners = np.repeat(np.arange(len(self.codes)), [code.width for code in self.codes])
        groups = np.where(self._is_score, -1, owners)  # the scores, and each category
        log_chances, draws = np.zeros(known.shape), np.zeros(noise.shape)
        for size in np.unique(sizes).tolist():
            alike, step = np.flatnonzero(sizes == size), max(_CELLS_AT_ONCE // size**2, 1)
            for rows in np.split(alike, range(step, len(alike), step)):
                columns = np.nonzero(unknown[rows])[1].reshape(-1, size)
                patterns, which = np.unique(columns, axis=0, return_inverse=True)
                spreads = np.linalg.inv(self.precision[patterns[:, :, None], patterns[:, None]])
                cells, which = (rows[:, None], columns), which.ravel()
                centres = spreads[which] @ pulls[cells][..., None]
                spreads *= groups[patterns][:, :, None] == groups[patterns][:, None]
                draws[cells] = centres + np.linalg.cholesky(spreads)[which] @ noise[cells]
                means, scales = self.means[columns], self.scales[columns]
                log_chances[cells] = self.offsets[columns] + _log_densities(
                    means / scales + centres[..., 0], scales, np.linalg.inv(spreads)[which]
                )
        return log_chances, draws


def _log_densities(centres: Floats, scales: Floats, precision: Floats) -> Floats:
    """Of a normal at each level, where its indicator is 1 / scale and the others are 0."""
    own = np.diagonal(precision, axis1=-2, axis2=-1)
    return np.asarray((precision @ centres[..., None])[..., 0] / scales - own / scales**2 / 2)


def fit_filler(woods: Woods, training: Training) -> Filler:
    rows = np.argsort(kernels.first_bits(np.arange(woods.n, dtype=np.uint64)))[:_MOST_ROWS]
    n_tables = min(woods.m, _MOST_TABLES, _MOST_ROWS // len(rows))
    x = np.vstack([training.completed(j)[rows] for j in range(n_tables)])
    codes = [
        Code(*_knots(variable, x[:, v]), skipped_value(woods, v))
        for v, variable in enumerate(woods.predictors)
    ]
    if (width := sum(code.width for code in codes)) > _MOST_COLUMNS:
        raise ValueError(
            f"To fill holes, to be saved or for conditional importance, a forest may have "
            f"{_MOST_COLUMNS:,} numeric predictors and levels in all. This one has {width:,}."
        )
    coded = _coded(codes, x)
    means, scales = coded.mean(axis=0), coded.std(axis=0).clip(1e-3)
    coded = (coded - means) / scales
    shrinkage = len(means) / (len(means) + len(rows))
    offsets, start = np.zeros(len(means)), 0
    with single_threaded_blas:
        correlations = coded.T @ coded * ((1 - shrinkage) / len(x))
        np.fill_diagonal(correlations, 1)
        for code in codes:
            own, start = slice(start, start + code.width), start + code.width
            if code.by_level:
                alone = np.linalg.inv(correlations[own, own])
                offsets[own] = np.log(means[own])
                offsets[own] -= _log_densities(means[own] / scales[own], scales[own], alone)
        precision = np.asarray(np.linalg.inv(correlations), np.float64)
    return Filler(codes, means, scales, precision, offsets)


def skipped_value(woods: Woods, v: int) -> float:
    return woods.skips.codings[v].value if v in woods.skips.codings else np.nan


def _knots(variable: Variable, values: Floats) -> tuple[Floats, bool]:
    distinct, counts = np.unique(values, return_counts=True)
    if variable.kind == "nominal" or len(distinct) <= 2:
        return distinct[np.argsort(-counts, kind="stable")[:_KNOTS]], True
    middles = (np.arange(_KNOTS) + 0.5) / _KNOTS * len(values)
    return distinct[np.searchsorted(counts.cumsum(), middles)], False


def _coded(codes: Sequence[Code], x: Floats) -> Floats:
    return np.hstack([code.applied(values) for code, values in zip(codes, x.T, strict=True)])


def _uniforms(x: Floats, holes: Flags) -> Floats:
    """Holes x DRAWS: a number in each equal part of (0, 1), in an order keyed by the row."""
    salts = kernels.first_bits(np.arange(x.shape[1], dtype=np.uint64))
    # In single precision, so that a row keeps its key on its way through a text file.
    cells = np.where(holes, np.inf, x.clip(-1e38, 1e38) + 0.0).astype(np.float32).view(np.uint32)
    keys = kernels.first_bits(cells + salts).sum(axis=1)
    starts = kernels.first_bits((keys[:, None] + salts)[holes])
    bits = kernels.first_bits(np.add.outer(starts, np.arange(DRAWS, dtype=np.uint64)))
    return np.asarray((bits.argsort(axis=1) + (bits % 4096 + 0.5) / 4096) / DRAWS, np.float64)
