"""Draws for the holes of rows whose outcome is unknown, or must not be seen.

The model is a normal one for the coded predictors. A quantity is coded by its normal score among
a few of its quantiles, and a category by indicators.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ctreemi._base.parallel import single_threaded_blas
from ctreemi._data.columns import Flags, Floats, Variable
from ctreemi._forest.parts import Training

DRAWS = 20  # tree t takes draw t mod DRAWS
_KNOTS = 64
_MOST_ROWS, _MOST_TABLES = 10_000, 5  # that the model is fitted on
_CELLS_AT_ONCE = 2**21


class Code(NamedTuple):
    """One predictor's. A hole is filled with one of its knots."""

    knots: Floats  # its quantiles, or its commonest levels
    by_level: bool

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


class Filler(NamedTuple):
    codes: Sequence[Code]
    means: Floats  # of the coded columns
    scales: Floats
    precision: Floats  # the inverse of their shrunken correlations

    def completions(self, x: Floats) -> Iterator[Floats]:
        """`x` with each draw in its holes. One array is used for all."""
        holes, fills = self.draw(x)
        x = x.copy()
        for fill in fills.T:
            x[holes] = fill
            yield x

    def draw(self, x: Floats) -> tuple[Flags, Floats]:
        """The holes, and holes x DRAWS. A row's draws depend on nothing but its own cells."""
        holes = np.isnan(x)
        step = max(_CELLS_AT_ONCE // (DRAWS * len(self.means)), 1)
        lacking = x[holes.any(axis=1)]
        with single_threaded_blas:
            parts = [self._fills(lacking[i : i + step]) for i in range(0, len(lacking), step)]
        return holes, np.vstack([np.empty((0, DRAWS)), *parts])

    def _fills(self, x: Floats) -> Floats:
        holes, widths = np.isnan(x), [code.width for code in self.codes]
        starts = np.cumsum([0, *widths])
        unknown = np.repeat(holes, widths, axis=1)
        known = np.where(unknown, 0, (_coded(self.codes, x) - self.means) / self.scales)
        uniforms, noise = _uniforms(x, holes), np.zeros((*known.shape, DRAWS))
        rows, predictors = np.nonzero(holes)
        is_score = ~np.array([code.by_level for code in self.codes])[predictors]
        noise[rows[is_score], starts[predictors[is_score]]] = special.ndtri(uniforms[is_score])
        centres, scores = self._conditional(known, unknown, noise)
        fills = np.empty(uniforms.shape)
        for v in np.unique(predictors).tolist():
            own, knots, span = predictors == v, self.codes[v].knots, slice(*starts[v : v + 2])
            if self.codes[v].by_level:
                chances = self.means[span] + self.scales[span] * centres[rows[own], span]
                ends = chances.clip(1e-9).cumsum(axis=1)[:, None]
                places = (uniforms[own, :, None] > ends / ends[..., -1:]).sum(axis=2)
            else:
                places = (special.ndtr(scores[rows[own], span.start]) * len(knots)).astype(np.intp)
            fills[own] = knots.take(places, mode="clip")
        return fills

    def _conditional(self, known: Floats, unknown: Flags, noise: Floats) -> tuple[Floats, Floats]:
        """The unknown columns' means given the known ones, and their draws."""
        pulls, sizes = -known @ self.precision, unknown.sum(axis=1)
        centres, draws = np.zeros(known.shape), np.zeros(noise.shape)
        for size in np.unique(sizes).tolist():
            alike, step = np.flatnonzero(sizes == size), max(_CELLS_AT_ONCE // size**2, 1)
            for rows in np.split(alike, range(step, len(alike), step)):
                columns = np.nonzero(unknown[rows])[1].reshape(-1, size)
                patterns, which = np.unique(columns, axis=0, return_inverse=True)
                spreads = np.linalg.inv(self.precision[patterns[:, :, None], patterns[:, None]])
                cells, which = (rows[:, None], columns), which.ravel()
                centres[cells] = (spreads[which] @ pulls[cells][..., None])[..., 0]
                # The indicators take no noise here, so the scores' own block is the one to factor.
                is_score = noise[cells].any(axis=2)[np.unique(which, return_index=True)[1]]
                both = is_score[:, :, None] & is_score[:, None]
                roots = np.linalg.cholesky(np.where(both, spreads, np.eye(size)))
                draws[cells] = centres[cells][..., None] + roots[which] @ noise[cells]
        return centres, draws


def fit_filler(training: Training, m: int) -> Filler:
    n = len(training.units)
    rows = np.argsort(_mixed(np.arange(n, dtype=np.uint64)))[:_MOST_ROWS]
    x = np.vstack([training.completed(j)[rows] for j in range(min(m, _MOST_TABLES))])
    pairs = zip(training.predictors, x.T, strict=True)
    codes = [_code_of(column.variable, values) for column, values in pairs]
    coded = _coded(codes, x)
    means, scales = coded.mean(axis=0), coded.std(axis=0).clip(1e-6)
    coded = (coded - means) / scales
    shrinkage = len(means) / (len(means) + len(rows))
    with single_threaded_blas:
        correlations = coded.T @ coded * ((1 - shrinkage) / len(x))
        np.fill_diagonal(correlations, 1)
        return Filler(codes, means, scales, np.asarray(np.linalg.inv(correlations), np.float64))


def _code_of(variable: Variable, values: Floats) -> Code:
    distinct, counts = np.unique(values, return_counts=True)
    if variable.kind == "nominal" or len(distinct) <= 2:
        return Code(distinct[np.argsort(-counts, kind="stable")[:_KNOTS]], True)
    middles = (np.arange(_KNOTS) + 0.5) / _KNOTS * len(values)
    return Code(distinct[np.searchsorted(counts.cumsum(), middles)], False)


def _coded(codes: Sequence[Code], x: Floats) -> Floats:
    return np.hstack([code.applied(values) for code, values in zip(codes, x.T, strict=True)])


def _uniforms(x: Floats, holes: Flags) -> Floats:
    """Holes x DRAWS: the middle of each equal part of (0, 1), in an order keyed by the row."""
    salts = _mixed(np.arange(x.shape[1], dtype=np.uint64))
    # In single precision, so that a row keeps its key on its way through a text file.
    cells = np.where(holes, np.inf, x.clip(-1e38, 1e38) + 0.0).astype(np.float32).view(np.uint32)
    keys = _mixed(cells + salts).sum(axis=1)
    starts = _mixed((keys[:, None] + salts)[holes])
    orders = _mixed(starts[:, None] + np.arange(DRAWS, dtype=np.uint64)).argsort(axis=1)
    return np.asarray((orders + 0.5) / DRAWS, np.float64)


def _mixed(numbers: NDArray[Any]) -> NDArray[np.uint64]:
    """SplitMix64's hash."""
    numbers = numbers + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        numbers = (numbers ^ (numbers >> np.uint64(shift))) * np.uint64(factor)
    return numbers
