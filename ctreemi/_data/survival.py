"""Right-censored times."""

from collections.abc import Sequence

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


def _hazards(position: Indices, event: Floats, weight: Floats) -> Floats:
    """`position` is the rank of each row's time among the distinct ones."""
    at_risk = np.bincount(position, weight)[::-1].cumsum()[::-1]
    events = np.bincount(position, weight * event)
    return np.asarray(np.divide(events, at_risk, out=np.zeros(len(events)), where=at_risk > 0))


def risk_table(time: Floats, event: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The distinct times, and at each the share of those at risk who have an event."""
    times, position = np.unique(time, return_inverse=True)
    return times, _hazards(position, event, weight)


def nelson_aalen(time: Floats, event: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The distinct times, and the cumulative hazard at each."""
    times, hazards = risk_table(time, event, weight)
    return times, np.cumsum(hazards)


def log_rank_scores(time: Floats, event: Floats, weight: Floats) -> Floats:
    position = np.unique(time, return_inverse=True)[1]
    return np.cumsum(_hazards(position, event, weight))[position] - event


def is_survival(outcomes: Sequence[Column]) -> bool:
    """`Surv(time, event)` is held as two outcomes, marked by the functions "Surv" and "event"."""
    return outcomes[0].variable.function == "Surv"
