"""A survival outcome among the columns that are imputed."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ctreemi._data.columns import Column, Floats
from ctreemi._data.events import events_in, read_event
from ctreemi._data.survival import RiskSets, nelson_aalen, refuse_early_exits
from ctreemi._data.tables import find_columns
from ctreemi._impute.fields import Field


class SurvivalColumns(NamedTuple):
    """By their positions."""

    time: int
    event: int
    start: int | None = None
    comparison: str | None = None  # which gives the event from its column

    @property
    def times(self) -> list[int]:
        return [self.time] if self.start is None else [self.time, self.start]

    @property
    def positions(self) -> list[int]:
        return [*self.times, self.event]


def read_survival(given: Any, positions: Mapping[str, int]) -> SurvivalColumns:
    if isinstance(given, str) or len(given) not in (2, 3):
        raise ValueError("survival must name two columns, (time, event), or (start, stop, event).")
    *times, event = given
    comparison = None
    if isinstance(event, str) and event not in positions and set(event) & set("=<>%"):
        comparison, event = event, read_event(event).columns[0]
    *start, time, event = find_columns([*times, event], positions, "survival")
    return SurvivalColumns(time, event, start[0] if start else None, comparison)


def on_hazard_scale(
    fields: Iterable[Field], columns: Sequence[Column], survival: SurvivalColumns
) -> list[Field]:
    """A time enters as its Nelson-Aalen hazard (White and Royston 2009).

    So does a start, since a row bears the difference of the two.
    """
    fields, own = list(fields), [columns[i] for i in survival.times]
    if not any(field.position in survival.times for field in fields):
        return fields
    for variable, *_ in own:
        if variable.kind not in ("numeric", "duration"):
            raise ValueError(f"survival needs times, but {variable.name!r} is not numeric.")
    if survival.start is not None:
        refuse_early_exits(own[0], own[1])
    happened = np.nan_to_num(events_in(columns[survival.event], survival.comparison).values)
    values = np.array([column.values for column in own])
    known = ~np.isnan(values).any(axis=0)
    time, *start = values[:, known]
    steps, hazards = nelson_aalen(time, happened[known], np.ones(len(time)), *start)
    for i, field in enumerate(fields):
        if field.position in survival.times:
            times = np.unique(field.values[~np.isnan(field.values)])
            hazard = np.append(0.0, hazards)[np.searchsorted(steps, times, side="right")]
            # The slight slope lets an imputed hazard be turned back into its donor's time.
            field = field._replace(knots=(times, hazard + np.linspace(0, 1e-6, len(times))))
            fields[i] = field._replace(values=field.to_chain(field.values))
    return fields


def put_times_in_order(
    columns: Sequence[Column], survival: SurvivalColumns, seeds: Sequence[int]
) -> None:
    """Draw again any imputed time that is not after its start, or start not before its time."""
    if survival.start is None:
        return
    time, start = columns[survival.time], columns[survival.start]
    known = ~np.isnan(time.values + start.values)
    if not (time.n_imputed or start.n_imputed):
        return
    if not known.any():
        raise ValueError("survival needs some rows that have both their start and their stop.")
    redraw = _Redraw(time.values[known], start.values[known])
    for j, seed in enumerate(seeds):
        rng, times, starts = np.random.default_rng(seed), time.completed(j), start.completed(j)
        if time.rows is not None and time.fills is not None:
            wrong = time.fills[:, j] <= starts[time.rows]
            time.fills[wrong, j] = redraw.time_after(starts[time.rows][wrong], rng)
            times = time.completed(j)
        if start.rows is not None and start.fills is not None:
            wrong = start.fills[:, j] >= times[start.rows]
            start.fills[wrong, j] = redraw.start_before(times[start.rows][wrong], rng)


class _Redraw:
    """From the rows that have both. Beyond their range, the follow-up is their shortest."""

    def __init__(self, time: Floats, start: Floats) -> None:
        sets, ones = RiskSets.of(time, start), np.ones(len(time))
        leaving = sets.hazards(ones, ones)
        self._times, self._hazard = sets.times[leaving > 0], leaving[leaving > 0].cumsum()
        self._starts, self._shortest = np.sort(start), (time - start).min()

    def time_after(self, starts: Floats, rng: np.random.Generator) -> Floats:
        """By the hazard of leaving, for any reason, from each start on."""
        first = np.searchsorted(self._times, starts, side="right")
        reached = np.append(0.0, self._hazard)[first] + rng.exponential(size=len(starts))
        drawn = self._times[np.searchsorted(self._hazard, reached).clip(max=len(self._times) - 1)]
        return np.asarray(np.where(drawn > starts, drawn, starts + self._shortest))

    def start_before(self, times: Floats, rng: np.random.Generator) -> Floats:
        earlier = np.searchsorted(self._starts, times)
        drawn = self._starts[rng.integers(np.maximum(earlier, 1))]
        return np.asarray(np.where(earlier > 0, drawn, times - self._shortest))
