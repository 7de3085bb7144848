"""How strongly columns go together, for choosing predictors."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctreemi._core import kernels
from ctreemi._data.columns import Floats
from ctreemi._impute.fields import Field

_TWIN_CORRELATION = 0.999
_FEWEST_FOR_TWINS = 10
_MOST_ROWS_FOR_TWINS = 5000


class Centred(NamedTuple):
    """Variables x rows, with 0 for a hole."""

    values: Floats
    seen: Floats


def _centred(rows: Floats) -> Centred:
    seen = rows == rows
    values = np.where(seen, rows, 0)
    values -= values.sum(axis=1, keepdims=True) / np.maximum(seen.sum(axis=1, keepdims=True), 1)
    values *= seen
    return Centred(values, seen.astype(np.float64))


def _spread(sums: Floats, squares: Floats, share: Floats) -> Floats:
    """The root of the centred sum of squares; infinite where there is none, so that r is 0."""
    centred = squares - sums * sums * share
    return np.sqrt(np.where(centred > 1e-9 * squares, centred, np.inf))


def _correlations(terms: Centred) -> tuple[Floats, Floats]:
    """|r| between each pair of variables where both are observed, and the count there."""
    x, seen = terms
    count = seen @ seen.T
    share, sums = 1 / np.maximum(count, 1), x @ seen.T
    spread = _spread(sums, (x * x) @ seen.T, share)
    return np.abs(x @ x.T - sums * sums.T * share) / spread / spread.T, count


def pairwise_correlations(rows: Floats) -> tuple[Floats, Floats]:
    """As `_correlations`, of variables x rows with NaN for a hole."""
    return _correlations(_centred(rows))


def _correlations_with_holes(holes: Floats, terms: Centred) -> Floats:
    x, seen = terms
    share, sums = 1 / np.maximum(seen.sum(axis=1), 1), holes @ seen.T
    spread = _spread(np.zeros(len(x)), np.einsum("ij,ij->i", x, x), share)
    return np.asarray(np.abs(holes @ x.T) / spread / _spread(sums, sums, share))


def find_twins(fields: Sequence[Field]) -> dict[int, list[int]]:
    """For each field that is nearly a copy of others, those others."""
    if len(fields) < 2:
        return {}
    stride = 1 + len(fields[0].values) // _MOST_ROWS_FOR_TWINS
    arrays = [field.values for field in fields]
    twins: dict[int, list[int]] = {}
    for i, j in kernels.near_copies(arrays, stride, _TWIN_CORRELATION, _FEWEST_FOR_TWINS):
        twins.setdefault(i, []).append(j)
        twins.setdefault(j, []).append(i)
    return twins


def relevance(fields: Sequence[Field]) -> Floats:
    """Targets x predictors: the largest |r| of the predictor with the target or with its holes.

    A nominal column counts by its best level.
    """
    blocks = [as_numbers(field) for field in fields]
    starts = np.cumsum([0] + [len(block) for block in blocks[:-1]])
    terms = _centred(np.vstack(blocks))
    holes = np.isnan([field.values for field in fields]).astype(np.float64)
    with_values = np.maximum.reduceat(_correlations(terms)[0], starts, axis=0)
    strongest = np.maximum(with_values, _correlations_with_holes(holes, terms))
    return np.maximum.reduceat(strongest, starts, axis=1)


def as_numbers(field: Field) -> Floats:
    """One row of values, or a row of indicators for each level of a nominal field."""
    if field.variable.kind != "nominal":
        return field.values[None]
    indicators = field.values == np.arange(len(field.codes))[:, None]
    return np.where(np.isnan(field.values), np.nan, indicators)


def strongest(
    fields: Sequence[Field],
    candidates: Sequence[int],
    strength: Floats,
    first: Sequence[int],
    room: int,
    most: float = math.inf,
) -> list[int]:
    """The candidates that come `first`, and then the strongest, while their terms find room."""
    strength, places = strength.copy(), np.array(candidates, np.intp)
    kept: list[int] = []
    strength[list(first)] = np.inf
    for i in places[np.argsort(-strength[places], kind="stable")].tolist():
        if not room or len(kept) == most:
            break
        if fields[i].n_terms <= room:
            kept.append(i)
            room -= fields[i].n_terms
    return sorted(kept)
