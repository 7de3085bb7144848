"""The migration of imputations 1 and 2, which hold no plan.

With a record of the chains, such a file names its fields, and has the settings and the steps of the
columns with holes. All else followed from the rules of release 0.2.0. Those rules are thus part of
the two formats, and are fixed here: they must not follow a change to `Plan`.
"""

import math
import re
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ctreemi._base.checks import listing
from ctreemi._data.columns import Column, Floats
from ctreemi._data.survival import event_indicator, nelson_aalen
from ctreemi._impute.association import pairwise_correlations, relevance
from ctreemi._impute.decisions import Decisions, NewRowSteps, Step, steps_around_twins
from ctreemi._impute.fields import Event
from ctreemi._impute.methods import check_shifts, check_suits, suits
from ctreemi._io.saved.plans import restored_field, unpack_steps

_ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?id|id[ _.-].*|(row|case|record|subject|patient|participant|person)"
    r"[ _.-]?(id|no|nr|num|number)|unnamed: 0|index|rownames|seqn)|.*[a-z]I[Dd]"
)
_FEWEST_IDS = 10
_MOST_LEVELS = 1000
_MOST_ORDERED_INDICATORS = 20
_MOST_POLYREG_COEFFICIENTS = 20_000
_SCREENED_PREDICTORS = 50
_TWIN_CORRELATION = 0.999
_FEWEST_FOR_TWINS = 10
_MOST_ROWS_FOR_TWINS = 5000
_HAZARD_SLOPE = 1e-6
_FEWEST_SWEEPS = 10

_ADDED_IN_VERSION_2 = {"outcomes": (), "named": (), "most_predictors": None}
_SETTINGS_WITHOUT_CHAINS: dict[str, Any] = {
    "every_method": None,
    "methods": {},
    "every_predictors": None,
    "predictors": {},
    "donors": 5,
    "bounds": {},
    "shifts": {},
    "where": {},
    "survival": None,
    "order": (),
    "most_predictors": 200,
}


class EarlyPlan(Decisions):
    def __init__(self, saved: dict[str, Any], columns: Sequence[Column]) -> None:
        super().__init__()
        run = saved.get("run")
        settings = _SETTINGS_WITHOUT_CHAINS if run is None else run["settings"]
        self._settings: dict[str, Any] = _ADDED_IN_VERSION_2 | settings
        # The later of a column's two steps, if it has twins, is the full one.
        self._recorded = {} if run is None else {s.target: s for s in unpack_steps(run["steps"])}
        self.where = self._settings["where"]
        self.left_alone = {i for i, method in self._settings["methods"].items() if method is None}
        used = None if run is None else set(map(str, saved["origin"]["columns"]))
        named = self._named()
        for position in dict.fromkeys([*self._settings["order"], *range(len(columns))]):
            column = columns[position]
            name, observed = column.variable.name, column.values[~np.isnan(column.values)]
            reason = _reason_to_leave_out(column, observed, position in named)
            is_field = reason is None if used is None else str(name) in used
            if len(observed) and (observed == observed[0]).all():
                self.constants[position] = observed[0]
                self._note(name, "constant", "Not a predictor; holes take its value.")
            elif is_field:
                self._add_field(position, columns, observed)
            else:
                reason = reason or "it looks like an id or free text"
                self.unimputable[position] = reason
                self._note(name, "left out", f"Not imputed and not a predictor: {reason}.")
        self._place = {field.position: i for i, field in enumerate(self.fields)}

    def _named(self) -> set[int]:
        named: set[int] = set()
        for argument in ("methods", "every_predictors", "survival", "named"):
            named.update(self._settings[argument] or ())
        return named.union(*self._settings["predictors"].values())

    def _note(self, name: Hashable, event: str, detail: str) -> None:
        self.events.append(Event(column=name, event=event, detail=detail))

    def _add_field(self, position: int, columns: Sequence[Column], observed: Floats) -> None:
        column, survival = columns[position], self._settings["survival"]
        variable = column.variable
        codes, indicators, knots = np.empty(0, np.intp), False, None
        if variable.is_categorical:
            codes, counts = np.unique(observed.astype(np.intp), return_counts=True)
            indicators = variable.kind == "nominal" or len(codes) <= _MOST_ORDERED_INDICATORS
            if once := codes[counts == 1].tolist():
                levels = listing(variable.levels[code] for code in once)
                self._note(variable.name, "rare level", f"Observed only once: {levels}.")
        elif survival is not None and position == survival[0]:
            happened = np.nan_to_num(event_indicator(columns[survival[1]]).values)
            happened = happened[~np.isnan(column.values)]
            times, hazards = nelson_aalen(observed, happened, np.ones(len(observed)))
            knots = times, hazards + np.linspace(0, _HAZARD_SLOPE, len(times))
        self.fields.append(restored_field(position, column, codes, indicators, knots))

    def for_new_rows(self) -> NewRowSteps:
        steps = []
        for target, twins in enumerate(self._twins()):
            if target in self._recorded:
                step = self._recorded[target]._replace(twins=(), where_twin_observed=False)
            else:
                step = self._unrecorded_step(target)
            copies = [i for i in twins if i != target and i in step.predictors]
            if copies and target < min(copies):
                steps += steps_around_twins(step, copies)
            else:
                steps.append(step)
        return NewRowSteps(steps, _FEWEST_SWEEPS)

    def _twins(self) -> list[list[int]]:
        if not self.fields:
            return []
        stride = 1 + len(self.fields[0].values) // _MOST_ROWS_FOR_TWINS
        values = np.array([field.values[::stride] for field in self.fields])
        correlation, count = pairwise_correlations(values)
        close = (correlation > _TWIN_CORRELATION) & (count >= _FEWEST_FOR_TWINS)
        return [np.flatnonzero(row).tolist() for row in close]

    def _unrecorded_step(self, target: int) -> Step:
        field, settings = self.fields[target], self._settings
        predictors = self._predictors(target)
        method = settings["methods"].get(field.position)
        if method is not None:
            check_suits(method, field)
        elif settings["every_method"] is not None and suits(settings["every_method"], field):
            method = settings["every_method"]
        elif len(field.codes) == 2:
            method = "logreg"
        elif not field.indicators:
            method = "pmm"
        elif field.variable.kind == "ordered":
            method = "polr"
        elif field.n_terms * self._count_terms(predictors) <= _MOST_POLYREG_COEFFICIENTS:
            method = "polyreg"
        else:
            method = "pmm"
        shift = settings["shifts"].get(field.position, 0.0)
        if shift:
            check_shifts(method, field)
        bounds = settings["bounds"].get(field.position, (-math.inf, math.inf))
        return Step(target, method, predictors, settings["donors"], shift, bounds)

    def _predictors(self, target: int) -> list[int]:
        field, settings = self.fields[target], self._settings
        listed = settings["predictors"].get(field.position, settings["every_predictors"])
        positions = self._place if listed is None else listed
        predictors = [self._place[i] for i in positions if i in self._place and i != field.position]
        if listed is None and len(predictors) > (settings["most_predictors"] or math.inf):
            return self._screened(target, predictors, _SCREENED_PREDICTORS)
        if self._count_terms(predictors) > max(2 * field.n_observed / 3, 2):
            return self._screened(target, predictors, len(predictors))
        return predictors

    def _screened(self, target: int, predictors: list[int], most: int) -> list[int]:
        strength = self._relevance[target].copy()
        strength[[self._place[y] for y in self._settings["outcomes"] if y in self._place]] = np.inf
        room = max(self.fields[target].n_observed // 4, 1)
        kept: list[int] = []
        for rank in np.argsort(-strength[predictors]).tolist():
            n_terms = self.fields[predictors[rank]].n_terms
            if n_terms <= room and len(kept) < most:
                kept.append(predictors[rank])
                room -= n_terms
        return sorted(kept)

    def _count_terms(self, predictors: Sequence[int]) -> int:
        return 1 + sum(self.fields[i].n_terms for i in predictors)

    @cached_property
    def _relevance(self) -> Floats:
        return relevance(self.fields)


def _reason_to_leave_out(column: Column, observed: Floats, named: bool) -> str | None:
    variable = column.variable
    if len(observed) == 0:
        return "it has no observed value"
    may_be_id = _ID_NAME.fullmatch(str(variable.name)) or variable.n_nominal_levels >= _FEWEST_IDS
    if (
        may_be_id
        and not named
        and variable.kind in ("numeric", "nominal")
        and len(observed) >= _FEWEST_IDS
        and len(np.unique(observed)) > 0.9 * len(observed)
        and np.all(observed == np.round(observed))
    ):
        return "it looks like an id or free text"
    if variable.is_categorical and len(np.unique(observed)) > _MOST_LEVELS:
        return f"it has more than {_MOST_LEVELS:,} levels"
    return None
