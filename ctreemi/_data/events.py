"""The event of a survival outcome, when a comparison gives it, as in `status == 2`."""

import numpy as np

from ctreemi._base.checks import is_number
from ctreemi._data.applicability import gate_on
from ctreemi._data.columns import Column
from ctreemi._data.conditions import Condition, read_condition
from ctreemi._data.encoding import look_up
from ctreemi._data.survival import event_indicator


def read_event(text: str) -> Condition:
    condition = read_condition(text, "the event")
    if len(condition.columns) != 1:
        raise ValueError(f"The event {text!r} must read one column. Put it in a column of its own.")
    return condition


def events_in(column: Column, comparison: str | None) -> Column:
    """1 for an event and 0 for a censored time. Without a comparison, the column marks them."""
    if comparison is None:
        return event_indicator(column)
    variable, condition = column.variable, read_event(comparison)
    # The imputer takes a status's codes as levels, and they must still compare as numbers.
    if variable.is_categorical and len(variable.levels) and all(map(is_number, variable.levels)):
        numbers = np.array(variable.levels, np.float64)
        column = column.mapped(lambda codes: look_up(numbers, codes))
        variable = variable._replace(kind="numeric", levels=())
    gate = gate_on(condition, {condition.columns[0]: variable})
    return column.mapped(lambda values: gate.is_open(lambda one: one.holds(values)))
