"""A right-censored time as the outcome: `Surv(time, event)` or `Surv(start, stop, event)`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ctreemi._data.columns import Column, Floats, Variable
from ctreemi._data.survival import RiskSets, log_rank_scores
from ctreemi._tree.drawing.panels import Panel
from ctreemi._tree.drawing.style import Style
from ctreemi._tree.leaf_rows import LeafRows, by_leaf
from ctreemi._tree.responses.base import Curve, Response, Summary, mixed_medians
from ctreemi._tree.responses.mixtures import Mixture
from ctreemi._tree.responses.survival_panel import survival_panel
from ctreemi._tree.survival_bands import banded_curve
from ctreemi._tree.value_text import size_text, value_text

_STEPS = np.arange(1, 8) / 8  # quantiles of the time, at which the chance of a hole may jump


class Survival(Response):
    n_columns = 2
    methods_sentences = ("Survival entered by its log-rank scores.",)
    why_no_ytrafo = "ytrafo cannot be used with Surv, which has its log-rank scores."

    @staticmethod
    def claims(variable: Variable) -> bool:
        return variable.function == "Surv"

    @staticmethod
    def imputation_options(variables: Sequence[Variable]) -> dict[str, Any]:
        time, event, *start = variables
        happened = event.name if event.function == "comparison" else event.column_name
        return {"survival": (*(one.column_name for one in start), time.column_name, happened)}

    def h(self, values: Floats, weight: Floats) -> Floats:
        time, event, *start = values
        return log_rank_scores(time, event, weight, *start)[None]

    def causes_of_holes(self) -> list[Column]:
        """A log-rank score does not tell a short follow-up from a late event."""
        time, event, *start = values = np.array([column.values for column in self.columns])
        is_known = ~np.isnan(values).any(axis=0)
        if not is_known.any():
            return []
        causes = [event, *start]
        for times in [time, *(time - one for one in start)]:
            causes += [times > step for step in np.unique(np.quantile(times[is_known], _STEPS))]
        return [Column(Variable("cause"), np.where(is_known, one, np.nan)) for one in causes]

    def summarise(self, rows: LeafRows) -> "Curves":
        leaf, weight, (time, event, *start) = rows.sample(self.columns)
        curves = [
            kaplan_meier(
                time[own], event[own], weight[own] / rows.row_weight, *(x[own] for x in start)
            )
            for own in by_leaf(leaf)
        ]
        return Curves(self, np.array([curve.median for curve in curves]), curves)

    def read_summary(self, saved: Mapping[str, Any]) -> "Curves":
        curves = [Curve(times, survival, events) for times, survival, events in saved["curves"]]
        if saved.get("bands") is None:  # trees 1 and 2
            return Curves(self, saved["prediction"], curves, predates_bands=True)
        curves = [
            curve._replace(lower=lower, upper=upper, at_risk=at_risk, censored=censored)
            for curve, (lower, upper, at_risk, censored) in zip(curves, saved["bands"], strict=True)
        ]
        return Curves(self, saved["prediction"], curves)


class LateEntry(Survival):
    """Its columns are the stop, the event and the start."""

    n_columns = 3
    methods_sentences = (
        "Survival entered by its log-rank scores, with each row at risk only after its start.",
    )

    @staticmethod
    def claims(variable: Variable) -> bool:
        return variable.function == "stop"


@dataclass(frozen=True, eq=False)
class Curves(Summary):
    """The prediction is the median."""

    curves: list[Curve]
    predates_bands: bool = False  # it was saved without them

    @property
    def bounds(self) -> Floats | None:
        """Of the medians, as leaves x 1 x (lower, upper), with inf for one that is not reached."""
        if self.curves[0].lower is None:
            return None
        return np.array([[curve.median_bounds] for curve in self.curves])

    def methods_sentences(self) -> list[str]:
        bands = (
            "Each leaf's Kaplan-Meier curve had a pointwise 95% band on the log-log scale, from "
            "Greenwood's variance, or a robust one if rows were clustered or had unequal sampling "
            "or inverse probability weights, plus any variance between imputations. The median's "
            "interval was read from that band."
        )
        return [] if self.predates_bands else [bands]

    def shows_intervals(self, fit_has_them: bool) -> bool:
        return not self.predates_bands

    def with_intervals(self, rows: LeafRows) -> Self:
        if self.predates_bands or self.curves[0].lower is not None:
            return self
        traced = rows.traced(self.response.columns)
        return replace(self, curves=[banded_curve(traced, own) for own in by_leaf(traced.leaf)])

    def completed(self, rows: LeafRows) -> Self:
        return self.with_intervals(rows)

    def survival_curves(self) -> list[Curve]:
        return self.curves

    def of_mixture(self, mixture: Mixture) -> Floats:
        return mixed_medians(mixture, self.curves)

    def text(self, leaf: int) -> str:
        curve = self.curves[leaf]
        text, (lower, upper) = self.time_text(self.prediction[leaf]), curve.median_bounds
        if lower < math.inf:
            text += f" [{self.time_text(lower)}, {self.time_text(upper)}]"
        events = size_text(curve.events)
        return f"median survival {text}, {events} {'event' if events == '1' else 'events'}"

    def time_text(self, time: float) -> str:
        return value_text(self.variable, time, digits=4) if time < math.inf else "not reached"

    def table_columns(self, suffix: str) -> dict[str, Any]:
        columns: dict[str, Any] = {
            f"events{suffix}": [curve.events for curve in self.curves],
            f"median{suffix}": self.prediction,
        }
        if (bounds := self.bounds) is not None:
            columns |= {f"lower{suffix}": bounds[:, 0, 0], f"upper{suffix}": bounds[:, 0, 1]}
        return columns

    def panels(self, style: Style) -> dict[str, Panel]:
        return {"curve": survival_panel(self.curves, self.variable, style)}

    def saved_fields(self) -> dict[str, Any]:
        curves = [(curve.times, curve.survival, curve.events) for curve in self.curves]
        bands = [(x.lower, x.upper, x.at_risk, x.censored) for x in self.curves]
        has_bands = self.curves[0].lower is not None
        return {
            "prediction": self.prediction,
            "curves": curves,
            "bands": bands if has_bands else None,
        }


def kaplan_meier(time: Floats, event: Floats, weight: Floats, start: Floats | None = None) -> Curve:
    sets = RiskSets.of(time, start)
    survival = np.cumprod(1 - sets.hazards(event, weight), dtype=np.float64)
    return Curve(sets.times, survival, float(weight @ event))
