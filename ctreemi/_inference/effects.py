"""A model tree's tested coefficients in groups of other rows, as means of pseudo-values.

A row's pseudo-value is its group's estimate plus its own influence on that. Their mean is the
estimate, and the variance of that mean is the sandwich, so groups are compared as for any outcome.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ctreemi._core import kernels
from ctreemi._data.columns import Column, Flags, Floats, Indices
from ctreemi._data.node_model import NodeModel
from ctreemi._data.sampling import Sampling, single_rows
from ctreemi._tree.regressions import PRIOR_SD, Cases, coded_terms, fit_group, values_of

MEASURES = {
    "gaussian": "difference",
    "binomial": "odds ratio",
    "poisson": "rate ratio",
    "cox": "hazard ratio",
}
BASELINE = "(baseline)"
SHRUNK = "an estimate would be infinite, so it is shrunk"


class PseudoValues(NamedTuple):
    values: Floats  # imputations x rows x tested coefficients
    usable: Flags  # for each group
    most_df: Floats
    notes: list[str]  # empty for a group with nothing to note

    def varies(self, rows: Indices) -> bool:
        return bool(np.any(self.values != self.values[0]))

    def h(self, imputation: int, rows: Indices) -> Floats:
        """`rows` are those that were grouped."""
        return np.asarray(self.values[imputation])


def cases_of(rows: Indices, held: Flags, weights: Floats | None) -> list[Cases]:
    """`held` and `weights` are imputations x `rows`."""
    return [
        Cases(rows[own], np.ones(own.sum()) if weights is None else weights[j, own])
        for j, own in enumerate(held)
    ]


class Effects:
    """Takes the place of an `Outcome`. The model holds the other rows' columns."""

    def __init__(
        self, model: NodeModel, outcomes: Sequence[Column], sampling: Sampling | None, fewest: int
    ) -> None:
        self._model, self._outcomes, self._sampling = model, outcomes, sampling
        self._fewest, self._tested = fewest, np.flatnonzero(model.tested)
        self._each_row = single_rows(len(outcomes[0].values))
        names = [BASELINE, *map(model.name_of, model.coefficients)]
        self.name, self.levels = outcomes[0].variable.name, [names[k] for k in self._tested]
        self._tests_hazard = model.family == "cox" and model.parm is None

    def observed(self, scores: kernels.SplitScores) -> Floats:
        return np.asarray(scores.residuals)

    def in_groups(
        self, rows: Indices, number: Indices, n_groups: int, weights: Floats | None
    ) -> PseudoValues:
        """`number` is imputations x `rows`, and -1 for a row in no group."""
        values = np.zeros((*number.shape, len(self._tested)))
        found = PseudoValues(values, np.ones(n_groups, bool), np.ones(n_groups), [""] * n_groups)
        expected = self._expected_events(rows, number >= 0, weights) if self._tests_hazard else None
        for group in range(n_groups):
            held = number == group
            if fault := self._fill(found, group, cases_of(rows, held, weights), held, expected):
                found.usable[group], found.notes[group] = False, fault
        return found

    def _fill(
        self,
        found: PseudoValues,
        group: int,
        cases: list[Cases],
        held: Flags,
        expected: Floats | None,
    ) -> str | None:
        """Or else say why the group cannot show its coefficients."""
        tested = self._tested
        if fault := self._lack(cases):
            return fault
        fit = fit_group(self._model, self._outcomes, cases, self._each_row, with_totals=True)
        variances = np.diagonal(fit.covariances, axis1=1, axis2=2)
        for k, name in zip(tested, self.levels, strict=True):
            if (k or expected is None) and np.isnan(fit.estimates[:, k] + variances[:, k]).any():
                return f"the effect of {name} cannot be estimated"
        for j, (own, weights) in enumerate(cases):
            source = min(j, len(fit.estimates) - 1)
            pulls = fit.totals[source].influence[:, tested] * (weights.sum() / weights[:, None])
            pulls -= np.average(pulls, axis=0, weights=weights)  # a prior leaves them off centre
            spread = np.sum((pulls * weights[:, None] / weights.sum()) ** 2, axis=0)
            wanted = variances[source, tested] * self._allowance(own)
            pulls *= np.sqrt(wanted / np.maximum(spread, 1e-300))
            cells = fit.estimates[source, tested] + pulls
            if expected is not None:
                events = values_of(self._outcomes[1], own, j)
                cells[:, 0] = _log_ratio(events, expected[j, held[j]], weights)
            found.values[j, held[j]] = cells
        found.most_df[group] = fit.df[:, tested].mean(axis=0).min()
        found.notes[group] = SHRUNK if fit.has_prior else ""
        return None

    def _lack(self, cases: Sequence[Cases]) -> str | None:
        """A sandwich sees no doubt in an arm of one row, or of one cluster."""
        model, sampling = self._model, self._sampling
        for j, (rows, _) in enumerate(cases):
            if len(rows) <= 2 + len(model.coefficients):
                return "there are too few rows for the model"
            for one in (model.coefficients[k - 1] for k in self._tested if k):
                values = one.column(values_of(model.terms[one.term], rows, j))
                for rest in (values != values.min(), values != values.max()):
                    if rest.sum() < self._fewest:
                        return f"{model.name_of(one)} varies in too few rows"
                    if sampling is not None and not np.ptp(sampling.clusters[rows[rest]]):
                        return f"{model.name_of(one)} varies in too few clusters"
        return None

    def _allowance(self, rows: Indices) -> float:
        """For the variance that the slopes take from the rows, and an arm's from the clusters."""
        n = len(rows)
        allowance = (n - 1) / (n - 1 - len(self._model.coefficients))
        if self._sampling is None or not self._sampling.has_clusters:
            return allowance
        count = len(np.unique(self._sampling.clusters[rows]))
        return max(allowance, (count - 1) / max(count - 2, 1))

    def _expected_events(self, rows: Indices, held: Flags, all_weights: Floats | None) -> Floats:
        """By one Cox model of all the groups, which has no intercept to compare."""
        model, expected = self._model, np.zeros(held.shape)
        for j, (own, weights) in enumerate(cases_of(rows, held, all_weights)):
            values = [values_of(column, own, j) for column in model.columns]
            terms: Any = coded_terms(model, values).reshape(-1, len(own))
            offset = np.zeros(len(own)) if model.offset is None else values[-1]
            time, events = (values_of(column, own, j) for column in self._outcomes)
            fit = kernels.fit_regression(
                kernels.Family.COX, terms, events, offset, weights, time, PRIOR_SD**-2
            )
            expected[j, held[j]] = events - fit.residuals
        return expected


def _log_ratio(events: Floats, expected: Floats, weights: Floats) -> Floats:
    """Pseudo-values of the log of observed over expected events, each with half an event more."""
    observed, due = (
        np.average(one, weights=weights) + 0.5 / len(weights) for one in (events, expected)
    )
    pulls = events / observed - expected / due
    return np.asarray(np.log(observed / due) + pulls - np.average(pulls, weights=weights))
