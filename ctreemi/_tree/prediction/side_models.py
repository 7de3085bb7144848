"""A split's model of which side a row is on, given whichever other predictors the row has.

It is a linear discriminant: on each side the terms are normal, with one covariance. Leaving out a
term leaves the same kind of model, so one fit serves every pattern of holes. It is fitted
here, and `_core/fitted/sharing.pxi` applies it.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ctreemi._core import kernels
from ctreemi._data.columns import Floats, Indices, Variable

MOST_TERMS = kernels.N_SIDE_TERMS
_MOST_LEVELS = 30  # of one nominal predictor: its commonest
_REDUNDANCY = 0.3  # the share of a chosen term's variance that is left for others to back up
_LEAST_GAIN = 2.0  # of a term, as chi-square for each degree of freedom: Akaike's criterion


class Terms(NamedTuple):
    """Each is a number, or the indicator of one level, standardised within the node."""

    variables: Indices
    levels: Indices  # -1 for a number
    centres: Floats
    scales: Floats

    def scores(self, values: Mapping[int, Floats], n: int) -> Floats:
        """Terms x rows, with NaN for a hole."""
        cells = np.array([values[v] for v in self.variables.tolist()]).reshape(-1, n)
        kernels.standardise_terms(cells, self.levels, self.centres, self.scales)
        return cells


class SideModel(NamedTuple):
    terms: Terms
    means: Floats  # terms x children
    covariance: Floats  # of the terms, within a child


def fit_side_model(
    predictors: Sequence[Variable],
    values: Mapping[int, Floats],
    sides: Indices,
    n_children: int,
    n_rows: float,
) -> SideModel:
    """`values` and `sides` are of imputed copies, which are worth `n_rows` independent rows."""
    candidates = _candidate_terms(predictors, values)
    scores = np.nan_to_num(candidates.scores(values, len(sides)), copy=False)
    on_side = (sides == np.arange(n_children)[:, None]).astype(np.float64)
    chosen = _choose_terms(scores, on_side, n_rows)
    scores = scores[chosen]
    means = scores @ on_side.T / np.maximum(on_side.sum(axis=1), 1)
    gaps = scores - means[:, sides]
    # One more row's worth of variance keeps a small node, or two equal columns, from certainty.
    covariance = gaps @ gaps.T / len(sides) + np.eye(len(chosen)) / n_rows
    return SideModel(Terms._make(part[chosen] for part in candidates), means, covariance)


def _candidate_terms(predictors: Sequence[Variable], values: Mapping[int, Floats]) -> Terms:
    found = []
    for v, column in values.items():
        seen = column[~np.isnan(column)]
        if not len(seen) or not (width := np.ptp(seen)):
            continue
        if predictors[v].kind != "nominal":
            found.append((v, -1, seen.mean(), (seen / width).std() * width))
            continue
        shares = np.bincount(seen.astype(np.intp)) / len(seen)
        n_present = np.count_nonzero(shares)
        n_terms = 1 if n_present == 2 else min(n_present, _MOST_LEVELS)
        for level in np.argsort(-shares, kind="stable")[:n_terms]:
            found.append((v, level, shares[level], np.sqrt(shares[level] * (1 - shares[level]))))
    variables, levels, centres, scales = np.reshape(found, (-1, 4)).T
    return Terms(variables.astype(np.intp), levels.astype(np.intp), centres, scales)


def _choose_terms(scores: Floats, on_side: Floats, n_rows: float) -> list[int]:
    """Forward selection. Each term counts as noisy, since a new row may lack it, so a second
    measure of the same thing is still worth having.
    """
    n, shares = scores.shape[1], on_side.mean(axis=1, keepdims=True)
    targets = (on_side - shares) / np.sqrt(np.maximum(shares, 1 / n))
    # Of each term with the sides, and with itself, given the chosen terms.
    covariances = scores @ targets.T / n
    variances = np.mean(scores**2, axis=1) + _REDUNDANCY
    chosen: list[int] = []
    factors = np.empty((0, len(scores)))  # the chosen terms' rows of the Cholesky factor
    while len(chosen) < min(MOST_TERMS, len(scores)):
        gains = np.sum(covariances**2, axis=1) / variances
        gains[chosen] = 0
        best, root = int(gains.argmax()), np.sqrt(variances[gains.argmax()])
        if gains[best] * n_rows < _LEAST_GAIN * (len(on_side) - 1):
            break
        factor = (scores @ scores[best] / n - factors[:, best] @ factors) / root
        covariances -= np.outer(factor, covariances[best] / root)
        variances -= factor**2
        factors = np.vstack([factors, factor])
        chosen.append(best)
    return chosen
