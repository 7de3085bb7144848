"""From a table and its settings to the steps of one sweep."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from ctreemi._base.checks import CtreemiWarning, holds_inf, listing, warn
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Floats
from ctreemi._data.markers import filled_recodes
from ctreemi._data.screening import is_identifier, is_named_like_id, refuse_numbers_as_text
from ctreemi._impute.association import find_twins, relevance, strongest
from ctreemi._impute.decisions import Decisions, NewRowSteps, Step, steps_around_twins
from ctreemi._impute.derived import Formula
from ctreemi._impute.fields import MOST_LEVELS, Event, Field, make_field, names_of
from ctreemi._impute.gated_steps import GatedSteps
from ctreemi._impute.gates import Gating
from ctreemi._impute.methods import TREE_METHODS, UserMethod, check_shifts, check_suits, suits
from ctreemi._impute.nesting import NestedSteps, Nesting
from ctreemi._impute.rules import Rules, read_formulas
from ctreemi._impute.settings import Settings
from ctreemi._impute.survival import on_hazard_scale
from ctreemi._impute.totals import Total, find_totals

_MOST_POLYREG_COEFFICIENTS = 20_000
_SCREENED_PREDICTORS = 50
# A new row starts without its outcome, so it is further from equilibrium than the table was.
_FEWEST_SWEEPS_FOR_NEW_ROWS = 10


class Plan(Decisions):
    """Sorts the columns into fields, constants and those that cannot be imputed."""

    def __init__(
        self,
        columns: Sequence[Column],
        settings: Settings,
        gating: Gating | None = None,
        nesting: Nesting | None = None,
    ) -> None:
        super().__init__(gating)
        if self.gating.blocks:
            columns = self.gating.for_models()
        self.settings, self.nesting = settings, nesting
        self.where = settings.where
        self.left_alone = {i for i, method in settings.methods.items() if method is None}
        named = {*settings.methods, *(settings.every_predictors or ())}
        named.update(settings.survival.positions if settings.survival else ())
        named.update(settings.named, *settings.predictors.values())
        read = [i for block in self.gating.blocks for i in block.sources]
        named.update(read)
        recodes = self._recodes(columns, named)
        named.update(settings.order)
        for position in dict.fromkeys([*settings.order, *range(len(columns))]):
            if position in settings.by:
                self.constants[position] = columns[position].values[0]
            elif position in settings.set_aside:
                self.unimputable[position] = "it is a part of the design"
            elif position in recodes:
                self._leave_out(position, columns[position].variable.name, recodes[position])
            else:
                self._admit(position, columns[position], position in named)
        for i in read:
            if i in self.unimputable and self.gating.holes(i).any():
                name, reason = columns[i].variable.name, self.unimputable[i]
                raise ValueError(f"only_if cannot read column {name!r}, which has holes: {reason}.")
        self._place = {field.position: i for i, field in enumerate(self.fields)}
        if settings.survival is not None:
            if {*settings.shifts, *settings.bounds}.intersection(settings.survival.times):
                raise ValueError("A survival time takes no delta and no bounds.")
            self.fields[:] = on_hazard_scale(self.fields, columns, settings.survival)
        self._terms = [field.n_terms for field in self.fields]
        self._formulas = self._read_formulas(columns)
        self.followers: Mapping[int, list[int]] = {}  # as `mixing.feedback` finds them
        self._nested = nesting and NestedSteps(self.fields, nesting, settings.outcomes)

    def _recodes(self, columns: Sequence[Column], named: set[int]) -> dict[int, str]:
        """Each with its reason. As a predictor, one would pull the imputations to its filler."""
        settings = self.settings
        kept = named.union(settings.added, settings.derived, settings.by, settings.set_aside)
        free = {i: column for i, column in enumerate(columns) if i not in kept}
        ungated = [column for i, column in enumerate(columns) if i not in self.gating.skipped]
        reasons = {
            i: f"it recodes {source.variable.name!r}, with one value at all its holes"
            for i, source in filled_recodes(free, ungated)
        }
        for i, reason in reasons.items():
            warn(
                f"Column {columns[i].variable.name!r} is no predictor for the imputer: {reason}. "
                "If that value is really known, name the column in `order`. If not, drop it.",
                CtreemiWarning,
            )
        return reasons

    def _read_formulas(self, columns: Sequence[Column]) -> dict[int, Formula]:
        settings, texts = self.settings, {}
        for position, text in settings.derived.items():
            if text is None:
                continue
            name = columns[position].variable.name
            if position in self._own_models:
                raise ValueError(
                    f"Column {name!r} is derived: it takes no method, bounds or delta."
                )
            names = {str(column.variable.name): i for i, column in enumerate(columns)}
            for i in (position, *Formula(name, text, names).sources.values()):
                if i not in self._place or self.fields[self._place[i]].knots is not None:
                    timed = i in self._place
                    reason = "it is a survival time" if timed else "it is constant"
                    raise ValueError(
                        f"derived[{name!r}] cannot use column {columns[i].variable.name!r}: "
                        f"{self.unimputable.get(i, reason)}."
                    )
            texts[self._place[position]] = text
        return read_formulas(self.fields, texts) if texts else {}

    @property
    def _own_models(self) -> set[int]:
        """The positions of columns for which the user has said how to draw."""
        settings = self.settings
        return {*settings.methods, *settings.bounds, *settings.shifts} - self.left_alone

    @cached_property
    def rules(self) -> Rules:
        derived, own = self.settings.derived, self._own_models
        barred = {*derived, *self.settings.added}
        eligible = [i for i, field in enumerate(self.fields) if field.position not in barred]
        totals = [
            total
            for total in find_totals(self.fields, eligible)
            if total.target is None or self.fields[total.target].position not in own
        ]
        if self._nested:
            totals = [total for total in totals if self._nested.keeps(total, self.events)]
        if self.gating.blocks:
            totals = [one for total in totals for one in self._under_gates(total)]
        return Rules(totals, self._formulas)

    def _under_gates(self, total: Total) -> Iterator[Total]:
        """A total holds if its parts apply wherever it does, or else are seen to count as 0."""
        openings = self.gating.openings
        parts = [self.fields[i] for i in total.parts]
        whole = parts[0] if total.target is None else self.fields[total.target]
        own = openings.get(whole.position)
        apart = [x for x in parts if openings.get(x.position, own) is not own]
        if total.target is None:
            if all(openings.get(x.position) is own for x in parts):
                yield total
            return
        sources = {i for b in self.gating.blocks for i in b.sources}
        if apart:
            values = np.array(
                [x.values if x.skipped is None else np.where(x.skipped, 0, x.values) for x in parts]
            )
            gaps = whole.values - total.constant - np.array(total.weights) @ values
            rows = np.any([self.gating.skipped[x.position] for x in apart], axis=0) & ~np.isnan(
                gaps
            )
            agrees = rows.any() and np.mean(np.abs(gaps[rows]) <= total.tolerance) > 0.95
            if not agrees or whole.position in sources:
                detail = "Imputed like any other column, as its parts apply in different rows."
                self.events.append(Event(whole.variable.name, "total", detail))
                return
        yield total

    def _admit(self, position: int, column: Column, named: bool) -> None:
        name, n_levels = column.variable.name, column.variable.n_levels
        holes, first, varies, has_inf, sizes = kernels.glance_at(column.values, n_levels)
        if (skipped := self.gating.skipped.get(position)) is not None:
            holes = holes[~skipped[holes]]
        if n_levels:
            refuse_numbers_as_text(column)
        if math.isnan(first):
            self._leave_out(position, name, "it has no observed value")
        elif has_inf:
            raise holds_inf(name)
        elif not varies:
            self.constants[position] = first
            self.events.append(Event(name, "constant", "Not a predictor; holes take its value."))
        elif not named and is_identifier(column, is_named_like_id(name)):
            self._leave_out(position, name, "it looks like an id or free text")
        else:
            self._admit_field(make_field(position, column, holes, sizes, skipped), sizes)

    def _admit_field(self, field: Field, sizes: Sequence[int]) -> None:
        name = field.variable.name
        if len(field.codes) > MOST_LEVELS:
            self._leave_out(field.position, name, f"it has more than {MOST_LEVELS:,} levels")
            return
        self.fields.append(field)
        if 1 in sizes:
            once = (level for level, n in zip(field.variable.levels, sizes, strict=True) if n == 1)
            self.events.append(Event(name, "rare level", f"Observed only once: {listing(once)}."))

    def _leave_out(self, position: int, name: Hashable, reason: str) -> None:
        self.unimputable[position] = reason
        self.events.append(Event(name, "left out", f"Not imputed and not a predictor: {reason}."))

    @property
    def calls_functions(self) -> bool:
        return any(map(callable, [self.settings.every_method, *self.settings.methods.values()]))

    def for_new_rows(self) -> NewRowSteps:
        steps, _ = self.steps(range(len(self.fields)), self.rules)
        return NewRowSteps(steps, _FEWEST_SWEEPS_FOR_NEW_ROWS, self.rules)

    def steps(self, targets: Sequence[int], rules: Rules) -> tuple[list[Step], list[Event]]:
        """The steps that impute the given fields, and what was decided on the way."""
        roots = rules.roots()
        parts = {i for behind in roots.values() for i in behind}
        following = {i for followers in self.followers.values() for i in followers}
        # Columns are computed between sweeps. With their parts last, the rest see them up to date.
        chosen = [i for i in targets if i not in roots]
        chosen.sort(key=lambda i: (i in parts, i in following))
        gated = GatedSteps(self.fields, self.gating, roots) if self.gating.blocks else None
        if gated is not None:
            chosen = gated.ordered(chosen, parts)
        twins = find_twins([self.fields[i] for i in chosen])
        steps: list[Step] = []
        events = list(rules.events(self.fields))
        for k, target in enumerate(chosen):
            step = self._step(target, events)
            if roots:
                step = _beside_computed(step, rules)
            if gated is not None:
                step = gated.restricted(step)
            copies = [chosen[j] for j in twins.get(k, ()) if chosen[j] in step.predictors]
            if copies:
                detail = f"Nearly a copy of {listing(names_of(self.fields, copies))}."
                events.append(Event(self.fields[target].variable.name, "collinear", detail))
            # Columns that fix one another, and are missing together, would only hand their starting
            # values around.
            echoes = copies if copies and target < min(copies) else []
            echoes += [i for i in self.followers.get(target, ()) if i in step.predictors]
            echoes += [i for i in rules.formulas if target in roots[i] and i in step.predictors]
            if gated is not None:
                echoes += gated.not_yet_drawn(step, chosen)
            steps += steps_around_twins(step, echoes) if echoes else [step]
        return steps, events

    def _step(self, target: int, events: list[Event]) -> Step:
        field, settings = self.fields[target], self.settings
        predictors = self._predictors(target, events)
        if self._nested:
            predictors = self._nested.predictors(target, predictors, events)
        method = settings.methods.get(field.position)
        if method is not None:
            check_suits(method, field)
        elif settings.every_method is not None and suits(settings.every_method, field):
            method = settings.every_method
        else:
            method = self._default_method(field, predictors, events)
        shift = settings.shifts.get(field.position, 0.0)
        if shift:
            check_shifts(method, field)
        if callable(method):
            method = UserMethod(method, field)
        bounds = settings.bounds.get(field.position, (-math.inf, math.inf))
        return Step(target, method, predictors, settings.donors, shift, bounds)

    def _default_method(self, field: Field, predictors: list[int], events: list[Event]) -> str:
        if len(field.codes) == 2:
            return "logreg"
        if not len(field.codes) or not field.indicators:
            return "match"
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
            named = [*named, *self.settings.added]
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
        """The outcomes, the design, then the most related: terms for a quarter of the rows."""
        first = (*self.settings.outcomes, *self.settings.added)
        places = [self._place[position] for position in first if position in self._place]
        room = max(self.fields[target].n_observed // 4, 1)
        return strongest(self.fields, predictors, self._relevance[target], places, room, most)

    def _count_terms(self, predictors: Sequence[int]) -> int:
        return 1 + sum([self._terms[i] for i in predictors])

    @cached_property
    def _relevance(self) -> Floats:
        return relevance(self.fields)


def _beside_computed(step: Step, rules: Rules) -> Step:
    """A total's parts stand in for it in their own models. It adds nothing to all of them."""
    predictors, deciding = dict.fromkeys(step.predictors), []
    for total in rules.totals:
        if total.target is None:
            continue
        if step.target in total.parts and total.informs:
            deciding.append(total.target)
        if total.target in predictors and step.target in total.parts:
            predictors |= dict.fromkeys(i for i in total.parts if i != step.target)
    for total in rules.totals:
        spanned = all(i in predictors for i in total.parts) and step.method not in TREE_METHODS
        if total.target is not None and (spanned or step.target in total.parts):
            predictors.pop(total.target, None)
    # Where one of its totals is observed, the settler draws it.
    return step._replace(predictors=list(predictors), twins=deciding)
