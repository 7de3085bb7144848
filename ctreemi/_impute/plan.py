"""From a table and its settings to the steps of one sweep."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ctreemi._base.checks import listing
from ctreemi._data.columns import Column, Floats, Indices
from ctreemi._data.screening import is_identifier, is_named_like_id, refuse_numbers_as_text
from ctreemi._impute.association import find_twins, relevance
from ctreemi._impute.fields import MOST_LEVELS, Event, Field, make_field, names_of, with_hazard
from ctreemi._impute.settings import Method, Settings

_MOST_POLYREG_COEFFICIENTS = 20_000
_SCREENED_PREDICTORS = 50


class Step(NamedTuple):
    """Columns are given by their place among the fields. See `_core/impute/plan.pxi`."""

    target: int
    method: Method
    predictors: Sequence[int]
    donors: int
    shift: float
    bounds: tuple[float, float]
    twins: Sequence[int] = ()
    where_twin_observed: bool = False


class Plan:
    """Sorts the columns into fields, constants and those that cannot be imputed."""

    def __init__(self, columns: Sequence[Column], settings: Settings) -> None:
        self.settings = settings
        self.fields: list[Field] = []
        self.constants: dict[int, float] = {}
        self.events: list[Event] = []
        self.unimputable: dict[int, str] = {}  # each with the reason
        self.holes: dict[int, Indices] = {}
        named = {*settings.methods, *(settings.every_predictors or ()), *(settings.survival or ())}
        named.update(settings.named, *settings.predictors.values())
        for position in dict.fromkeys([*settings.order, *range(len(columns))]):
            self._admit(position, columns[position], position in named)
        self._place = {field.position: i for i, field in enumerate(self.fields)}
        if settings.survival is not None and settings.survival[0] in self._place:
            time = self._place[settings.survival[0]]
            if settings.survival[0] in {*settings.shifts, *settings.bounds}:
                raise ValueError("A survival time takes no delta and no bounds.")
            self.fields[time] = with_hazard(self.fields[time], columns[settings.survival[1]])

    def _admit(self, position: int, column: Column, named: bool) -> None:
        name, missing = column.variable.name, np.isnan(column.values)
        holes, observed = missing.nonzero()[0], column.values[~missing]
        self.holes[position] = holes
        refuse_numbers_as_text(column)
        if not len(observed):
            reason = "it has no observed value"
        elif np.isinf(observed).any():
            raise ValueError(f"Column {name!r} holds inf. Correct it, or mark it as missing.")
        elif (observed == observed[0]).all():
            self.constants[position] = observed[0]
            self.events.append(Event(name, "constant", "Not a predictor; holes take its value."))
            return
        elif not named and is_identifier(column, is_named_like_id(name)):
            reason = "it looks like an id or free text"
        elif len((field := make_field(position, column, holes, observed)).codes) > MOST_LEVELS:
            reason = f"it has more than {MOST_LEVELS:,} levels"
        else:
            self.fields.append(field)
            if len(field.codes) and (once := (np.bincount(observed.astype(np.intp)) == 1)).any():
                levels = listing(
                    column.variable.levels[code] for code in once.nonzero()[0].tolist()
                )
                self.events.append(Event(name, "rare level", f"Observed only once: {levels}."))
            return
        self.unimputable[position] = reason
        self.events.append(Event(name, "left out", f"Not imputed and not a predictor: {reason}."))

    def steps(self, targets: Iterable[int]) -> tuple[list[Step], list[Event]]:
        """The steps that impute the given fields, and what was decided on the way."""
        chosen = list(targets)
        twins = find_twins([self.fields[i] for i in chosen])
        steps: list[Step] = []
        events: list[Event] = []
        for k, target in enumerate(chosen):
            step = self._step(target, events)
            copies = [chosen[j] for j in twins.get(k, ()) if chosen[j] in step.predictors]
            if copies:
                detail = f"Nearly a copy of {listing(names_of(self.fields, copies))}."
                events.append(Event(self.fields[target].variable.name, "collinear", detail))
            if copies and target < min(copies):
                # Copies that are missing together would only hand their starting values around.
                others = [i for i in step.predictors if i not in copies]
                steps.append(step._replace(predictors=others, twins=copies))
                step = step._replace(twins=copies, where_twin_observed=True)
            steps.append(step)
        return steps, events

    def _step(self, target: int, events: list[Event]) -> Step:
        field, settings = self.fields[target], self.settings
        predictors = self._predictors(target, events)
        method = settings.methods.get(field.position)
        if method is not None and not _suits(method, field):
            raise ValueError(
                f"The method {method!r} does not suit column {field.variable.name!r}, which is "
                f"{field.variable.kind}"
                + (f" with {len(field.codes)} levels." if len(field.codes) else ".")
            )
        if method is None and settings.every_method and _suits(settings.every_method, field):
            method = settings.every_method
        method = method or self._default_method(field, predictors, events)
        shift = settings.shifts.get(field.position, 0.0)
        if shift and len(field.codes) and method not in ("logreg", "polr"):
            raise ValueError(
                f"delta shifts a category's log odds, so column {field.variable.name!r} needs "
                f"the method 'logreg' or 'polr', not {method!r}."
            )
        if callable(method):
            method = _UserMethod(method, field)
        bounds = settings.bounds.get(field.position, (-math.inf, math.inf))
        return Step(target, method, predictors, settings.donors, shift, bounds)

    def _default_method(self, field: Field, predictors: list[int], events: list[Event]) -> str:
        if len(field.codes) == 2:
            return "logreg"
        if not len(field.codes) or not field.indicators:
            return "pmm"
        if field.variable.kind == "ordered":
            return "polr"
        if field.n_terms * self._count_terms(predictors) <= _MOST_POLYREG_COEFFICIENTS:
            return "polyreg"
        events.append(Event(field.variable.name, "method", "Too many levels for polyreg: pmm."))
        return "pmm"

    def _predictors(self, target: int, events: list[Event]) -> list[int]:
        field = self.fields[target]
        named = self.settings.predictors.get(field.position, self.settings.every_predictors)
        if named is None:
            predictors = [*range(target), *range(target + 1, len(self.fields))]
        else:
            predictors = [i for i in map(self._place.get, named) if i is not None and i != target]
        # A regression with nearly as many terms as rows would impute noise, and the cost of a
        # sweep grows with the square of their number.
        too_wide = named is None and len(predictors) > (self.settings.most_predictors or math.inf)
        if not too_wide and self._count_terms(predictors) <= max(2 * field.n_observed / 3, 2):
            return predictors
        kept = self._screen(target, predictors, _SCREENED_PREDICTORS if too_wide else math.inf)
        detail = f"It takes the {len(kept)} most related of {len(predictors)} predictors."
        events.append(Event(field.variable.name, "too many predictors", detail))
        return kept

    def _screen(self, target: int, predictors: list[int], most: float) -> list[int]:
        """The outcomes, and then the most related, with terms for a quarter of the rows."""
        strength = self._relevance[target].copy()
        strength[[self._place[y] for y in self.settings.outcomes if y in self._place]] = np.inf
        candidates = np.array(predictors)
        kept: list[int] = []
        room = max(self.fields[target].n_observed // 4, 1)
        for i in candidates[np.argsort(-strength[candidates])].tolist():
            if not room or len(kept) == most:
                break
            if self._terms[i] <= room:
                kept.append(i)
                room -= self._terms[i]
        return sorted(kept)

    def _count_terms(self, predictors: Sequence[int]) -> int:
        return 1 + sum(map(self._terms.__getitem__, predictors))

    @cached_property
    def _terms(self) -> list[int]:
        return [field.n_terms for field in self.fields]

    @cached_property
    def _relevance(self) -> Floats:
        return relevance(self.fields)


def _suits(method: Method, field: Field) -> bool:
    n_levels = len(field.codes)
    if method == "norm":
        return n_levels == 0
    if method == "logreg":
        return n_levels == 2
    if method == "polr":
        return n_levels == 2 or field.variable.kind == "ordered"
    return n_levels > 0 or method != "polyreg"


class _UserMethod:
    """Gives a user's function its generator, and checks what it returns."""

    def __init__(self, function: Callable[..., Any], field: Field) -> None:
        self.function, self._name, self._n_levels = function, field.variable.name, len(field.codes)

    def __call__(self, y: Floats, observed: Floats, missing: Floats, seed: int) -> Floats:
        values = np.asarray(self.function(y, observed, missing, np.random.default_rng(seed)), float)
        valid = np.isin(values, range(self._n_levels)) if self._n_levels else np.isfinite(values)
        if values.shape != (len(missing),) or not valid.all():
            wanted = f"codes from 0 to {self._n_levels - 1}" if self._n_levels else "finite numbers"
            raise ValueError(
                f"The method of column {self._name!r} must return {len(missing)} {wanted}."
            )
        return values
