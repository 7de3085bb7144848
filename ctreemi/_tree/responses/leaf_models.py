"""What the regressions in a tree's leaves predict."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from ctreemi._data.columns import Flags, Floats, Indices
from ctreemi._data.node_model import NodeModel
from ctreemi._tree.responses.base import Curve

_LARGEST_LOG = 300


class LeafModels(NamedTuple):
    """Arrays have a row for each leaf. Terms are as `Coefficient.column` codes them."""

    model: NodeModel
    working: Floats  # the intercept and the slopes, with 0 for one that a leaf left out
    means: Floats  # of the offset, and then of each slope's column
    seen: Flags  # whether each level of each categorical term occurs
    baselines: list[Curve]  # for Cox, at the means

    def levels_seen(self, term: int) -> Flags:
        counts = [
            len(one.variable.levels) * one.variable.is_categorical for one in self.model.terms
        ]
        return self.seen[:, sum(counts[:term]) : sum(counts[: term + 1])]

    def distances(self, leaves: Indices, values: Sequence[Floats]) -> Floats:
        """Of the linear predictor from that at the leaf's means, for values of the model's columns.

        A hole adds nothing, nor does a level that the leaf lacks.
        """
        model, values = self.model, list(values)
        found = np.zeros(len(leaves))
        if model.offset is not None:
            found += np.nan_to_num(values[-1] - self.means[leaves, 0])
        for t, term in enumerate(model.terms):
            if term.variable.is_categorical:
                is_seen = self.levels_seen(t)[leaves, np.nan_to_num(values[t]).astype(np.intp)]
                values[t] = np.where(is_seen, values[t], np.nan)
        for k, one in enumerate(model.coefficients, 1):
            gaps = np.nan_to_num(one.column(values[one.term]) - self.means[leaves, k])
            found += self.working[leaves, k] * gaps
        return found

    def expected(self, leaves: Indices, distances: Floats) -> Floats:
        """The mean outcome; for Cox, the hazard over that at the leaf's means."""
        family = self.model.family
        if family == "cox":
            return np.exp(np.minimum(distances, _LARGEST_LOG))
        slopes = np.sum(self.working[:, 1:] * self.means[:, 1:], axis=1)
        linear = (self.working[:, 0] + self.means[:, 0] + slopes)[leaves] + distances
        if family == "poisson":
            return np.asarray(np.exp(np.minimum(linear, _LARGEST_LOG)))
        return np.asarray(special.expit(linear) if family == "binomial" else linear)

    def typical(self) -> Floats:
        """Each leaf's mean outcome, or its median survival, at its means."""
        if self.baselines:
            return np.array([curve.median for curve in self.baselines])
        return self.expected(np.arange(len(self.means)), np.zeros(len(self.means)))
