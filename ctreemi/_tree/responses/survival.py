"""A right-censored time as the outcome: `Surv(time, event)`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ctreemi._data.columns import Floats, Variable
from ctreemi._data.survival import log_rank_scores, risk_table
from ctreemi._tree.figures import COLOURS, FONT_SIZE, literal
from ctreemi._tree.leaf_rows import LeafRows, by_leaf
from ctreemi._tree.responses.base import HALF, Curve, Response, Summary
from ctreemi._tree.value_text import size_text, value_text


class Survival(Response):
    n_columns = 2
    methods_sentences = ("Survival entered by its log-rank scores.",)
    why_no_ytrafo = "ytrafo cannot be used with Surv, which has its log-rank scores."

    @staticmethod
    def claims(variable: Variable) -> bool:
        return variable.function == "Surv"

    @staticmethod
    def imputation_options(variables: Sequence[Variable]) -> dict[str, Any]:
        return {"survival": tuple(variable.column_name for variable in variables)}

    def h(self, values: Floats, weight: Floats) -> Floats:
        time, event = values
        return log_rank_scores(time, event, weight)[None]

    def summarise(self, rows: LeafRows) -> "Curves":
        leaf, weight, (time, event) = rows.sample(self.columns)
        curves = [
            kaplan_meier(time[own], event[own], weight[own] / rows.row_weight)
            for own in by_leaf(leaf)
        ]
        return Curves(self, np.array([curve.median for curve in curves]), curves)

    def read_summary(self, saved: Mapping[str, Any]) -> "Curves":
        curves = [Curve(times, survival, events) for times, survival, events in saved["curves"]]
        return Curves(self, saved["prediction"], curves)


@dataclass(frozen=True, eq=False)
class Curves(Summary):
    """The prediction is the median."""

    curves: list[Curve]

    def survival_curves(self) -> list[Curve]:
        return self.curves

    def of_mixture(self, shares: sparse.csr_array) -> Floats:
        """The median of each row's mixed curve, by bisection. A mean of the leaves' medians would
        be infinite at the least chance of a leaf that never reaches its own.
        """
        times = np.unique(np.concatenate([curve.times for curve in self.curves]))
        times, parts = np.append(times, np.inf), shares.tocoo()
        survival = np.array([curve.at(times) for curve in self.curves])
        low, high = np.zeros(shares.shape[0], np.intp), np.full(shares.shape[0], len(times) - 1)
        while np.any(low < high):
            middle = (low + high) // 2
            mixed = np.bincount(parts.row, parts.data * survival[parts.col, middle[parts.row]])
            low = np.where(mixed <= HALF, low, np.minimum(middle + 1, high))
            high = np.where(mixed <= HALF, middle, high)
        return np.asarray(times[low])

    def text(self, leaf: int) -> str:
        median = self.prediction[leaf]
        shown = value_text(self.variable, median, digits=4) if median < math.inf else "not reached"
        return f"median survival {shown}, {size_text(self.curves[leaf].events)} events"

    def table_columns(self, suffix: str) -> dict[str, Any]:
        return {
            f"events{suffix}": [curve.events for curve in self.curves],
            f"median{suffix}": self.prediction,
        }

    def draw(self, axes: Any, leaf: int) -> None:
        curve, longest = self.curves[leaf], max(one.times[-1] for one in self.curves)
        times, survival = np.append(0, curve.times), np.append(1, curve.survival)
        axes.step(times, survival, where="post", color=COLOURS[0], lw=1.2)
        axes.set(xlim=(0, longest or 1), ylim=(0, 1.03))
        axes.locator_params(axis="x", nbins=3)
        axes.set_xlabel(literal(self.variable.source, 20, 1), fontsize=FONT_SIZE - 1, labelpad=1)

    def label_panels(self, panels: Sequence[Any]) -> None:
        panels[0].set_ylabel("Survival", fontsize=FONT_SIZE)

    def saved_fields(self) -> dict[str, Any]:
        curves = [(curve.times, curve.survival, curve.events) for curve in self.curves]
        return {"prediction": self.prediction, "curves": curves}


def kaplan_meier(time: Floats, event: Floats, weight: Floats) -> Curve:
    times, hazards = risk_table(time, event, weight)
    return Curve(times, np.cumprod(1 - hazards, dtype=np.float64), float(weight @ event))
