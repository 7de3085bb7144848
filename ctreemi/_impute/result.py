"""Imputations together with the record of the chains that made them."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctreemi._base.checks import listing
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Floats
from ctreemi._data.imputations import Imputations, Origin
from ctreemi._impute.decisions import Decisions, Step
from ctreemi._impute.fields import Event, names_of
from ctreemi._impute.methods import name_of
from ctreemi._impute.rules import Rules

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
            every_predictor=all(
                len(drawn.intersection(step.predictors)) == len(drawn) - 1
                for step in steps.values()
            ),
            computed=computed,
            unmixed=tuple(names[i] for i in self.unmixed),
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

    def __init__(self, template: pd.DataFrame, columns: Sequence[Column], run: Run) -> None:
        super().__init__(template, columns, len(run.seeds), run.origin())
        self.run = run

    @property
    def maxit(self) -> int:
        return self.run.maxit

    @property
    def methods(self) -> dict[Hashable, str]:
        """The method of each column that the chain imputed."""
        return dict(self.origin.methods)

    @property
    def predictors(self) -> dict[Hashable, list[Hashable]]:
        """The predictors of each column that the chain imputed."""
        fields = self.run.plan.fields
        return {
            fields[step.target].variable.name: names_of(fields, step.predictors)
            for step in self.run.steps
        }

    @property
    def events(self) -> pd.DataFrame:
        """What was out of the ordinary, in any sweep of any chain: column, event and detail."""
        fields = self.run.plan.fields
        events = self.run.plan.events + self.run.decisions
        for step, flags in zip(self.run.steps, self.run.flags, strict=True):
            name = fields[step.target].variable.name
            if dropped := names_of(fields, np.flatnonzero(flags & kernels.Event.COLLINEAR)):
                detail = f"Left out as constant or collinear: all or part of {listing(dropped)}."
                events.append(Event(name, "collinear", detail))
            for flag, (event, detail) in _STEP_EVENTS.items():
                if flags[step.target] & flag:
                    events.append(Event(name, event, detail))
        return pd.DataFrame(list(dict.fromkeys(events)), columns=list(Event._fields))
