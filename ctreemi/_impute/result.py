"""Imputations together with the record of the chains that made them."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctreemi._base.checks import listing
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Floats
from ctreemi._data.imputations import Imputations, Origin
from ctreemi._data.tables import EncodedTable
from ctreemi._impute.decisions import Decisions, Step
from ctreemi._impute.design import ImputerDesign
from ctreemi._impute.fields import Event, names_of
from ctreemi._impute.groups import split_rows
from ctreemi._impute.methods import name_of
from ctreemi._impute.rules import Rules
from ctreemi._impute.settings import Settings

_COLLINEAR = kernels.Event.COLLINEAR.value
_STEP_EVENTS = {
    kernels.Event.EXACT_FIT: ("exact fit", "Its predictors determine it, so it mixes slowly."),
    kernels.Event.SEPARATION: ("separation", "Its predictors separate its levels."),
    kernels.Event.NOT_CONVERGED: ("not converged", "A fit stopped at its limit of iterations."),
}


class Run(NamedTuple):
    plan: Decisions
    steps: list[Step]
    maxit: int
    seeds: NDArray[np.uint64]
    fills: list[Floats]  # for each field, on the chain's scale, with the cells left alone too
    traces: Floats  # m x maxit x fields x (mean, sd)
    decisions: list[Event]
    flags: NDArray[np.uint8]  # steps x fields
    rules: Rules = Rules()
    unmixed: Sequence[int] = ()  # the fields that still remember their start

    def origin(self) -> Origin:
        names = [field.variable.name for field in self.plan.fields]
        # The later of a column's two steps, if it has twins, is the full one.
        steps = {names[step.target]: step for step in self.steps}
        computed = self.rules.texts(self.plan.fields)
        drawn = set(range(len(names))).difference(self.rules.sources())
        return Origin(
            maxit=self.maxit,
            methods={name: name_of(step.method) for name, step in steps.items()},
            shifts={name: step.shift for name, step in steps.items() if step.shift},
            columns=tuple(names),
            every_predictor=not any(flags & _COLLINEAR for flags in set(self.flags.tobytes()))
            and all(
                len(drawn.intersection(step.predictors)) == len(drawn) - 1
                for step in steps.values()
            ),
            computed=computed,
            unmixed=tuple(names[i] for i in self.unmixed),
        )

    def events(self) -> Iterator[Event]:
        fields = self.plan.fields
        yield from self.plan.events + self.decisions
        for step, flags in zip(self.steps, self.flags, strict=True):
            name = fields[step.target].variable.name
            if dropped := names_of(fields, np.flatnonzero(flags & _COLLINEAR)):
                detail = f"Left out as constant or collinear: all or part of {listing(dropped)}."
                yield Event(name, "collinear", detail)
            for flag, (event, detail) in _STEP_EVENTS.items():
                if flags[step.target] & flag:
                    yield Event(name, event, detail)


def origin_of(runs: Sequence[Run], columns: Sequence[Column], by: tuple[Hashable, ...]) -> Origin:
    """Where groups differ, a column is listed with the last one's method."""
    origin = runs[0].origin()
    for run in runs[1:]:
        own = run.origin()
        origin = Origin(
            maxit=max(origin.maxit or 0, run.maxit),
            methods={**origin.methods, **own.methods},
            shifts={**origin.shifts, **own.shifts},
            columns=tuple(dict.fromkeys(origin.columns + own.columns)),
            every_predictor=origin.every_predictor
            and own.every_predictor
            and set(origin.columns) == set(own.columns),
            computed={**origin.computed, **own.computed},
            unmixed=tuple(dict.fromkeys(origin.unmixed + own.unmixed)),
        )
    conditions = {x.name: text for x, *_ in columns if (text := x.description.only_if)}
    return origin._replace(only_if=conditions, by=by) if conditions or by else origin


def with_omissions(origin: Origin, columns: Sequence[Column], settings: Settings) -> Origin:
    """Noting the columns that were in no model, and those that kept holes by request."""
    names = [column.variable.name for column in columns]
    used = {
        *origin.columns,
        *(names[i] for i in (*settings.by, *settings.set_aside, *settings.added)),
    }
    kept = {i for i, method in settings.methods.items() if method is None}
    kept.update(
        i for i, wanted in settings.where.items() if np.isnan(columns[i].values[~wanted]).any()
    )
    return origin._replace(
        unused=tuple(name for name in names if name not in used),
        unfilled=tuple(names[i] for i in sorted(kept) if names[i] in origin.methods),
    )


class LoadedImputations(Imputations):
    """Saved imputations with no record of chains. The file fixes their plan for new rows."""

    def __init__(
        self,
        template: pd.DataFrame,
        columns: Sequence[Column],
        m: int,
        origin: Origin,
        plan: Decisions,
    ) -> None:
        super().__init__(template, columns, m, origin)
        self.plan = plan


class ChainedImputations(Imputations):
    """What `impute` returns."""

    def __init__(
        self,
        template: pd.DataFrame | EncodedTable,
        columns: Sequence[Column],
        runs: Sequence[Run],
        origin: Origin,
        design: ImputerDesign | None = None,
    ) -> None:
        if design is not None:
            two_level = any(run.plan.nesting is not None for run in runs)
            origin = design.noted_in(origin, columns, two_level)
        self.design = design
        super().__init__(template, columns, len(runs[0].seeds), origin)
        self.runs = runs  # one for each group of `by`

    @property
    def runs_by_group(self) -> list[tuple[str, Run]]:
        """Each with its group's name, which is empty without `by`."""
        groups = split_rows([self.columns[self.names.index(name)] for name in self.origin.by])
        return [(group.name, run) for group, run in zip(groups, self.runs, strict=True)]

    @property
    def maxit(self) -> int:
        return max(run.maxit for run in self.runs)

    @property
    def methods(self) -> dict[Hashable, str]:
        """The method of each column that the chain imputed."""
        return dict(self.origin.methods)

    @property
    def predictors(self) -> dict[Hashable, list[Hashable]]:
        """The predictors of each column that the chain imputed, in any group."""
        found: dict[Hashable, list[Hashable]] = {}
        for run in self.runs:
            fields = run.plan.fields
            for step in {step.target: step for step in run.steps}.values():
                own = found.setdefault(fields[step.target].variable.name, [])
                own += [name for name in names_of(fields, step.predictors) if name not in own]
        return found

    @property
    def events(self) -> pd.DataFrame:
        """What was out of the ordinary, in any sweep of any chain: column, event and detail."""
        events = [
            event._replace(detail=f"Where {group}: {event.detail}")
            if group and event.event != "only if"
            else event
            for group, run in self.runs_by_group
            for event in run.events()
        ]
        return pd.DataFrame(list(dict.fromkeys(events)), columns=list(Event._fields))
