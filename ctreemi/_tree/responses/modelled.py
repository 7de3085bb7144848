"""An outcome with a regression in each leaf. docs/model-trees.md gives the methods."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ctreemi._data.columns import Column, Flags, Floats, Variable
from ctreemi._data.node_model import NodeModel
from ctreemi._tree.leaf_rows import LeafRows
from ctreemi._tree.regressions import Cases, GroupFit, fit_group, pooled, values_of
from ctreemi._tree.responses.base import Curve, Response
from ctreemi._tree.responses.effects import OVERDISPERSED, STATISTICS, WEAK_PRIOR, Effects
from ctreemi._tree.responses.leaf_models import LeafModels

_MANY_VALUES = 10  # a term with more is drawn as a line


class Modelled(Response):
    """The formula gives an outcome this kind, so it claims none, and its h is the kernel's."""

    def __init__(self, columns: Sequence[Column], model: NodeModel) -> None:
        super().__init__(columns)
        self.model = model

    @staticmethod
    def claims(variable: Variable) -> bool:
        return False

    def h(self, values: Floats, weight: Floats) -> Floats:
        raise TypeError("A model's scores differ from node to node.")

    def quantiles(self, rows: LeafRows, shares: Floats) -> Floats:
        raise ValueError("A model tree has no quantiles: its leaves hold regressions. Use predict.")

    def summarise(self, rows: LeafRows) -> Effects:
        drawn, leaves = self._drawn_term(), []
        for cases in rows.cases():
            fit = fit_group(self.model, self.columns, cases, rows.design_of_cases)
            leaves.append(self._leaf(fit, cases[: len(fit.working)], drawn))

        def gathered(name: str) -> Any:
            return np.array([leaf[name] for leaf in leaves])

        models = LeafModels(
            self.model,
            gathered("working"),
            gathered("means"),
            gathered("seen"),
            [leaf["curve"] for leaf in leaves if "curve" in leaf],
        )
        table = {name: gathered(name) for name in STATISTICS}
        spans = None if drawn is None else gathered("span")
        notes = [leaf["notes"] for leaf in leaves]
        return Effects(self, models.typical(), models, table, notes, spans)

    def read_summary(self, saved: Mapping[str, Any]) -> Effects:
        curves = [Curve(times, chances, events) for times, chances, events in saved["baselines"]]
        models = LeafModels(self.model, saved["working"], saved["means"], saved["seen"], curves)
        table = {name: saved["coefficients"][name] for name in STATISTICS}
        return Effects(self, saved["prediction"], models, table, saved["notes"], saved["spans"])

    def _drawn_term(self) -> int | None:
        """The one tested term, if it is a number with many values."""
        model = self.model
        tested = range(len(model.terms)) if model.parm is None else model.parm
        if len(tested) != 1 or model.terms[tested[0]].variable.kind != "numeric":
            return None
        n_values = len(np.unique(model.terms[tested[0]].every_value()))
        return tested[0] if n_values > _MANY_VALUES else None

    def _leaf(self, fit: GroupFit, cases: Sequence[Cases], drawn: int | None) -> dict[str, Any]:
        model, present = self.model, [j for j, own in enumerate(cases) if len(own.rows)]
        working = fit.working[present].mean(axis=0)
        weights = np.concatenate([cases[j].weights for j in present])

        def stacked(column: Column) -> Floats:
            return np.concatenate([values_of(column, cases[j].rows, j) for j in present])

        means, linear = np.zeros(len(working)), np.zeros(len(weights))
        seen, varies, leaf = [np.zeros(0, bool)], [], dict[str, Any](pooled(fit))
        for t, column in enumerate(model.columns):
            values, n_levels = stacked(column), len(column.variable.levels)
            varies.append(values.min() < values.max())
            if column.variable.is_categorical:
                seen.append(np.bincount(values.astype(np.intp), minlength=n_levels) > 0)
            if t == drawn:
                leaf["span"] = np.quantile(values, [0.05, 0.95])
            if t == len(model.terms):
                means[0] = np.average(values, weights=weights)
                linear += values - means[0]
            for k, one in enumerate(model.coefficients, 1):
                if one.term == t:
                    coded = one.column(values)
                    means[k] = coded @ weights / weights.sum()
                    linear += working[k] * (coded - means[k])
        if model.family == "cox":
            time, event = map(stacked, self.columns)
            leaf["curve"] = _breslow(time, event, weights, linear, len(present))
        leaf |= {"working": working, "means": means, "seen": np.concatenate(seen)}
        return leaf | {"notes": _notes(model, fit, leaf["std_error"], varies, seen[1:])}


def _breslow(time: Floats, event: Floats, weights: Floats, linear: Floats, m: int) -> Curve:
    """Where `linear` is 0, at the times of events and at the last of all."""
    times, position = np.unique(time, return_inverse=True)
    at_risk = np.bincount(position, weights * np.exp(linear.clip(-300, 300)))[::-1].cumsum()[::-1]
    events = np.bincount(position, weights * event)
    kept = np.append(events[:-1] > 0, True)
    return Curve(times[kept], np.exp(-np.cumsum(events / at_risk))[kept], float(events.sum() / m))


def _notes(
    model: NodeModel, fit: GroupFit, errors: Floats, varies: list[bool], seen: list[Flags]
) -> list[str]:
    """For the intercept and each coefficient. The words before a colon go into the plot."""
    categorical = [t for t, term in enumerate(model.terms) if term.variable.is_categorical]
    levels, shared = dict(zip(categorical, seen, strict=True)), []
    if fit.has_prior:
        shared.append(f"{WEAK_PRIOR} without one, some estimate in this leaf is infinite")
    if fit.dispersion > 1:
        shared.append(f"{OVERDISPERSED} variances were multiplied by {fit.dispersion:.1f}")
    notes = []
    for k, one in enumerate([None, *model.coefficients]):
        is_lacking = np.isnan(fit.estimates[:, k])
        if not is_lacking.any():
            few = ["no interval: too few rows or clusters"] if np.isnan(errors[k]) else []
            notes.append("; ".join([*shared, *few]))
            continue
        why = "this leaf cannot tell it from the other terms"
        if not is_lacking.all():
            why += f" in {is_lacking.sum()} of {len(is_lacking)} imputations"
        elif model.family == "cox" and np.isnan(fit.estimates).all() and all(varies):
            why = "this leaf has too few events"
        if one is not None and not varies[one.term]:
            why = "the term is constant in this leaf"
        elif one is not None and one.level is not None:
            others = [other.level for other in model.coefficients if other.term == one.term]
            if not levels[one.term][one.level]:
                why = "the level is absent from this leaf"
            elif not np.delete(levels[one.term], np.array(others)).any():
                why = "the reference level is absent from this leaf"
        notes.append(f"no estimate: {why}")
    return notes
