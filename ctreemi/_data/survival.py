"""Right-censored times, perhaps with late entry."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ctreemi._data.columns import Column, Floats, Indices
from ctreemi._data.encoding import look_up


def event_indicator(column: Column) -> Column:
    """1 for an event and 0 for a censored time, from those, from booleans, or from R's 2 and 1."""
    name, levels = column.variable.name, column.variable.levels
    if column.variable.is_categorical:
        if not set(levels) <= {0, 1, "0", "1"}:
            raise ValueError(f"Column {name!r} must mark events with 1 or True, not {levels[0]!r}.")
        column = column.mapped(lambda codes: look_up([float(level) for level in levels], codes))
    values = column.every_value()
    if len(values) and values.max() == 2 and values.min() == 1:
        column, values = column.mapped(lambda codes: codes - 1), values - 1
    if np.any((values != 0) & (values != 1)):
        raise ValueError(f"Column {name!r} must hold 1 for an event and 0 for a censored time.")
    return column


class RiskSets(NamedTuple):
    """Who is at risk when: a row is from just after its start, if it has one, up to its time."""

    times: Floats  # the distinct times and starts
    exits: Indices  # each row's place among those
    entries: Indices | None

    @classmethod
    def of(cls, time: Floats, start: Floats | None = None) -> Self:
        every = time if start is None else np.append(time, start)
        times, places = np.unique(every, return_inverse=True)
        return cls(times, places[: len(time)], None if start is None else places[len(time) :])

    def leaving(self, weight: Floats) -> Floats:
        return np.asarray(np.bincount(self.exits, weight, len(self.times)), np.float64)

    def at_risk(self, weight: Floats) -> Floats:
        leaving = self.leaving(weight)
        if self.entries is None:
            return leaving[::-1].cumsum()[::-1]
        net = leaving - np.bincount(self.entries, weight, len(self.times))
        # Rounding in the differences must not leave fewer at risk than leave.
        return np.asarray(np.maximum(net[::-1].cumsum()[::-1], leaving))

    def hazards(self, event: Floats, weight: Floats) -> Floats:
        """At each time, the share of those at risk who have an event."""
        at_risk, events = self.at_risk(weight), self.leaving(weight * event)
        return np.asarray(np.divide(events, at_risk, out=np.zeros(len(events)), where=at_risk > 0))


def nelson_aalen(
    time: Floats, event: Floats, weight: Floats, start: Floats | None = None
) -> tuple[Floats, Floats]:
    """The distinct times and starts, and the cumulative hazard at each."""
    sets = RiskSets.of(time, start)
    return sets.times, np.cumsum(sets.hazards(event, weight))


def log_rank_scores(
    time: Floats, event: Floats, weight: Floats, start: Floats | None = None
) -> Floats:
    """Expected less observed events: minus the martingale residuals of the null Cox model."""
    sets = RiskSets.of(time, start)
    hazard = np.cumsum(sets.hazards(event, weight))
    scores: Floats = hazard[sets.exits] - event
    return scores if sets.entries is None else scores - hazard[sets.entries]


def refuse_early_exits(time: Column, start: Column) -> None:
    """In every imputation, a row's time must come after its start."""
    m = max((x.fills.shape[1] for x in (time, start) if x.fills is not None), default=1)
    is_early = (time.copies(m) <= start.copies(m)).any(axis=0)
    if is_early.any():
        raise ValueError(
            f"Column {time.variable.column_name!r} must be later than "
            f"{start.variable.column_name!r}, and is not in {is_early.sum():,} of the rows, first "
            f"in row {is_early.argmax() + 1:,}. Such a row is never at risk: correct or remove it."
        )


def is_survival(outcomes: Sequence[Column]) -> bool:
    """`Surv(time, event)` is held as two outcomes, whose functions are "Surv", and "event" or
    "comparison". `Surv(start, stop, event)` is held as "stop", its event, and "start".
    """
    return outcomes[0].variable.function in ("Surv", "stop")


def has_late_entry(outcomes: Sequence[Column]) -> bool:
    return outcomes[0].variable.function == "stop"
