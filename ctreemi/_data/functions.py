"""The functions that a formula may apply to a column."""

from collections.abc import Callable, Hashable

import numpy as np

from ctreemi._base.checks import holds_inf
from ctreemi._data.columns import Column, Floats, Variable
from ctreemi._data.description import NO_DESCRIPTION, Description
from ctreemi._data.encoding import decode, encode_as
from ctreemi._data.events import events_in
from ctreemi._data.matching import recoded, warn_of_unmatched
from ctreemi._data.survival import event_indicator
from ctreemi._data.tables import Array

_NUMERIC: dict[str, Callable[[Floats], Floats]] = {
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
}
NUMERIC_FUNCTIONS = tuple(_NUMERIC)
FUNCTIONS = (*_NUMERIC, "factor", "C")


def apply_function(function: str, column: Column) -> Column:
    name, kind = column.variable.name, column.variable.kind
    if function == "event":
        column = event_indicator(column)._replace(
            variable=Variable(name, description=column.variable.description)
        )
    elif function in ("Surv", "start", "stop"):
        if kind != "numeric":
            raise ValueError(f"Surv needs its times as numbers, but column {name!r} is {kind}.")
    elif function not in _NUMERIC:
        column = as_nominal(column)
    elif kind == "numeric":
        column = column.mapped(lambda values: _evaluate(function, values, name))
    else:
        raise ValueError(f"{function}({name}) needs numbers, but column {name!r} is {kind}.")
    variable = column.variable._replace(name=f"{function}({name})", function=function, source=name)
    return column._replace(variable=variable)


def compared(column: Column, comparison: str) -> Column:
    """An event, named by the comparison that gives it."""
    name, description = column.variable.name, column.variable.description
    variable = Variable(comparison, function="comparison", source=name, description=description)
    return events_in(column, comparison)._replace(variable=variable)


def as_nominal(column: Column) -> Column:
    """Make each distinct value a level."""
    variable = column.variable
    if variable.is_categorical:
        return column._replace(variable=variable._replace(kind="nominal"))
    distinct = np.unique(column.every_value())
    if np.isinf(distinct).any():
        raise holds_inf(variable.name)
    levels = decode(variable, distinct).tolist()
    if variable.kind == "numeric" and all(level.is_integer() for level in levels):
        levels = [int(level) for level in levels]
    coded = column.mapped(lambda x: np.where(np.isnan(x), np.nan, np.searchsorted(distinct, x)))
    return coded._replace(variable=variable._replace(kind="nominal", levels=levels))


def new_values(variable: Variable, array: Array, own: Description = NO_DESCRIPTION) -> Floats:
    """A predictor's values in new data, from its source column and that column's description."""
    array = recoded(variable, array, own)
    values = encode_as(variable, array)
    warn_of_unmatched(variable, array, values)
    return _transformed(variable, values)


def matched(variable: Variable, column: Column) -> Column:
    """Imputations of a variable's source column, in that variable's own terms."""
    own = column.variable
    if own is variable and variable.function is None:
        return column
    if variable.function == "event":
        return event_indicator(column)._replace(variable=variable)
    if variable.function == "comparison":
        return events_in(column, str(variable.name))._replace(variable=variable)
    values = new_values(variable, decode(own, column.values), own.description)
    if column.fills is None:
        return Column(variable, values)
    cells = recoded(variable, decode(own, column.fills.ravel()), own.description)
    fills = _transformed(variable, encode_as(variable, cells)).reshape(column.fills.shape)
    return Column(variable, values, column.rows, fills)


def _transformed(variable: Variable, values: Floats) -> Floats:
    if variable.function in _NUMERIC:
        return _evaluate(variable.function, values, variable.source)
    return values


def source_cut(variable: Variable, cut: float) -> float:
    """The largest value of the source column whose transform is at most `cut`."""
    if variable.function not in _NUMERIC:
        return cut
    low, high = -1.0 if variable.function == "log1p" else 0.0, 1e300
    while low < (middle := low + (high - low) / 2) < high:
        low, high = (
            (middle, high)
            if _NUMERIC[variable.function](np.array([middle])) <= cut
            else (low, middle)
        )
    return low


def _evaluate(function: str, values: Floats, name: Hashable) -> Floats:
    with np.errstate(all="ignore"):
        result = _NUMERIC[function](values)
    outside = ~np.isfinite(result) & ~np.isnan(values)
    if outside.any():
        raise ValueError(
            f"{function}({name}) is not defined: column {name!r} holds {values[outside][0]:g}."
        )
    return result
