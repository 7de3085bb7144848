"""How strongly columns go together, for choosing predictors."""

from collections.abc import Sequence

import numpy as np

from ctreemi.data.columns import Floats
from ctreemi.imputation.fields import Field

_TWIN_CORRELATION = 0.999
_FEWEST_FOR_TWINS = 10
_MOST_ROWS_FOR_TWINS = 5000


def pairwise_correlation(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """|r| between each row of `a` and each of `b` where both are observed, and the count there."""
    (x, seen_x), (y, seen_y) = (_centred(a),) * 2 if a is b else (_centred(a), _centred(b))
    count = seen_x @ seen_y.T
    share = 1 / np.maximum(count, 1)
    sum_x, sum_y = x @ seen_y.T, seen_x @ y.T
    raw_x, raw_y = (x * x) @ seen_y.T, seen_x @ (y * y).T
    squares_x, squares_y = raw_x - sum_x * sum_x * share, raw_y - sum_y * sum_y * share
    varies = (squares_x > 1e-9 * raw_x) & (squares_y > 1e-9 * raw_y)
    scale = np.sqrt(np.abs(squares_x)) * np.sqrt(np.abs(squares_y))
    cross = np.abs(x @ y.T - sum_x * sum_y * share)
    return np.divide(cross, scale, out=np.zeros(count.shape), where=varies), count


def _centred(rows: Floats) -> tuple[Floats, Floats]:
    seen = rows == rows
    values = np.where(seen, rows, 0)
    mean = values.sum(axis=1, keepdims=True) / np.maximum(seen.sum(axis=1, keepdims=True), 1)
    return (values - mean) * seen, seen.astype(np.float64)


def find_twins(fields: Sequence[Field]) -> dict[int, list[int]]:
    """For each field that is nearly a copy of others, those others."""
    if len(fields) < 2:
        return {}
    stride = 1 + len(fields[0].values) // _MOST_ROWS_FOR_TWINS
    values = np.array([field.values[::stride] for field in fields])
    correlation, count = pairwise_correlation(values, values)
    twins: dict[int, list[int]] = {}
    close = (correlation > _TWIN_CORRELATION) & (count >= _FEWEST_FOR_TWINS)
    for i, j in zip(*(side.tolist() for side in close.nonzero()), strict=True):
        if i != j:
            twins.setdefault(i, []).append(j)
    return twins


def relevance(fields: Sequence[Field]) -> Floats:
    """Targets x predictors: the largest |r| of the predictor with the target or with its holes.

    A nominal column counts by its best level.
    """
    blocks = [as_numbers(field) for field in fields]
    starts = np.cumsum([0] + [len(block) for block in blocks[:-1]])
    terms = np.vstack(blocks)
    holes = np.isnan([field.values for field in fields]).astype(np.float64)
    with_values = np.maximum.reduceat(pairwise_correlation(terms, terms)[0], starts, axis=0)
    strongest = np.maximum(with_values, pairwise_correlation(holes, terms)[0])
    return np.maximum.reduceat(strongest, starts, axis=1)


def as_numbers(field: Field) -> Floats:
    """One row of values, or a row of indicators for each level of a nominal field."""
    if field.variable.kind != "nominal":
        return field.values[None]
    indicators = field.values == np.arange(len(field.codes))[:, None]
    return np.where(np.isnan(field.values), np.nan, indicators)
