"""What a user may say about each column, read into mappings by the column's position."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctreemi._base.checks import is_number, one_of, whole_number
from ctreemi._data.columns import Flags, Variable
from ctreemi._data.encoding import encode
from ctreemi._data.tables import as_array, column_array, find_column, find_columns
from ctreemi._impute.derived import Formula
from ctreemi._impute.design import ImputerDesign
from ctreemi._impute.methods import METHODS, Method
from ctreemi._impute.survival import SurvivalColumns, read_survival

MOST_PREDICTORS = 200


class AnalysisOrder(NamedTuple):
    """An `order` in two parts. An analysis needs the `rest`, but does not vouch for them."""

    given: Any
    rest: Sequence[str] = ()


class Settings(NamedTuple):
    every_method: Method | None = None  # for each column that it suits
    methods: Mapping[int, Method | None] = {}  # None leaves the column's holes alone
    every_predictors: Sequence[int] | None = None
    predictors: Mapping[int, Sequence[int]] = {}
    donors: int = 5
    bounds: Mapping[int, tuple[float, float]] = {}
    shifts: Mapping[int, float] = {}
    where: Mapping[int, Flags] = {}
    survival: SurvivalColumns | None = None
    derived: Mapping[int, str | None] = {}  # None says that a column is no total
    only_if: Mapping[int, str | None] = {}  # None says that a column applies in every row
    never_gates: Sequence[int] = ()  # no condition that is found may read these
    by: Sequence[int] = ()
    order: Sequence[int] = ()  # kept though they look like ids
    outcomes: Sequence[int] = ()  # kept whenever predictors are screened
    named: Sequence[int] = ()  # kept though they look like ids or recodes
    most_predictors: int | None = None  # past which those that were not listed are screened
    design: ImputerDesign | None = None
    set_aside: Sequence[int] = ()  # the design's columns: neither imputed nor predictors
    added: Sequence[int] = ()  # the design's terms, which are predictors in every model


class SettingsReader:
    def __init__(self, positions: Mapping[str, int], variables: Sequence[Variable], n: int) -> None:
        self._positions, self._variables, self._n = positions, variables, n

    def read(
        self,
        *,
        method: Any,
        predictors: Any,
        donors: int,
        bounds: Any,
        delta: Any,
        where: Any,
        derived: Any,
        only_if: Any,
        by: Any,
        survival: Any,
        order: Any,
        outcome: Any,
    ) -> Settings:
        if isinstance(predictors, pd.DataFrame):
            predictors = _marked_in(predictors)
        if isinstance(where, pd.DataFrame):
            where = dict(where.items())
        order = order if isinstance(order, AnalysisOrder) else AnalysisOrder(order)
        first, outcomes = self._columns(order.given, "order"), self._columns(outcome, "outcome")
        timed = None if survival is None else read_survival(survival, self._positions)
        settings = Settings(
            donors=whole_number("donors", donors, 1, 10**6),
            bounds=self._each("bounds", bounds, self._bounds),
            shifts=self._each("delta", delta, self._shift),
            where=self._each("where", where, self._cells),
            derived=self._each("derived", derived, self._formula),
            survival=timed,
            only_if=dict.fromkeys(range(len(self._variables)))
            if only_if is False
            else self._each("only_if", only_if, self._condition),
            never_gates=outcomes + (timed.positions if timed else []),
            by=[] if by is None else list(dict.fromkeys(self._columns(by, "by"))),
            order=first + self._columns(order.rest, "order"),
            outcomes=outcomes,
            named=first + outcomes,
            most_predictors=MOST_PREDICTORS,
        )
        if isinstance(method, Mapping):
            settings = settings._replace(methods=self._each("method", method, self._method))
        elif method is not None:
            settings = settings._replace(every_method=_method("method", method))
        if isinstance(predictors, Mapping):
            by_column = self._each("predictors", predictors, self._predictors)
            settings = settings._replace(predictors=by_column)
        elif predictors is not None:
            settings = settings._replace(every_predictors=self._columns(predictors, "predictors"))
        return settings

    def _columns(self, names: Any, argument: str) -> list[int]:
        return find_columns(names, self._positions, argument)

    def _each(
        self, argument: str, given: Mapping[Hashable, Any] | None, read: Callable[..., Any]
    ) -> dict[int, Any]:
        if given is None:
            return {}
        if not isinstance(given, Mapping):
            raise TypeError(f"{argument} must map column names to values, not be {given!r}.")
        result = {}
        for name, value in given.items():
            position = find_column(name, self._positions, argument)
            result[position] = read(f"{argument}[{name!r}]", value, self._variables[position])
        return result

    def _method(self, argument: str, value: Any, _: Variable) -> Method | None:
        return None if value is None or value == "" else _method(argument, value)

    def _predictors(self, argument: str, value: Any, _: Variable) -> list[int]:
        return self._columns(value, argument)

    def _formula(self, argument: str, value: Any, variable: Variable) -> str | None:
        if value is None:
            return None
        sources = Formula(variable.name, value, self._positions).sources.values()
        for used in (variable, *(self._variables[i] for i in sources)):
            if used.kind != "numeric":
                raise ValueError(
                    f"{argument} needs numbers, but column {used.name!r} is {used.kind}."
                )
        return str(value)

    def _condition(self, argument: str, value: Any, _: Variable) -> str | None:
        if value is not None and not isinstance(value, str):
            raise TypeError(f"{argument} must be a condition in a string, not {value!r}.")
        return value

    def _bounds(self, argument: str, value: Any, variable: Variable) -> tuple[float, float]:
        if variable.is_categorical or not pd.api.types.is_list_like(value) or len(value) != 2:
            raise ValueError(f"{argument} must be (lowest, highest), for a column of quantities.")
        low, high = (
            default if limit is None else _quantity(argument, limit, variable.kind)
            for limit, default in zip(value, (-math.inf, math.inf), strict=True)
        )
        if not (low <= high and low < 1e100 and high > -1e100):
            raise ValueError(f"{argument} must be (lowest, highest), not {value!r}.")
        return low, high

    def _shift(self, argument: str, value: Any, variable: Variable) -> float:
        in_time = variable.kind in ("date", "duration")
        shift = _quantity(argument, value, "duration" if in_time else "numeric")
        if not abs(shift) < 1e90:
            raise ValueError(f"{argument} must be finite.")
        return shift

    def _cells(self, argument: str, value: Any, _: Variable) -> Flags:
        cells = np.asarray(as_array(value, self._n, argument))
        if cells.dtype != bool:
            raise ValueError(f"{argument} must be True or False in every row.")
        return cells


def _method(argument: str, value: Any) -> Method:
    method: Method = value if callable(value) else one_of(argument, value, METHODS)
    return method


def _quantity(argument: str, value: Any, kind: str) -> float:
    if kind == "numeric" and is_number(value):
        return float(value)
    if kind == "date" and isinstance(value, str):
        value = pd.Timestamp(value)
    column = encode(argument, column_array(pd.DataFrame([value]), 0))
    if column.variable.kind != kind:
        raise ValueError(f"{argument} needs a value of the kind {kind!r}, not {value!r}.")
    return float(column.values[0])


def _marked_in(matrix: pd.DataFrame) -> dict[Hashable, Any]:
    """mice's other codes ask for a two-level model, which a plain predictor would not give."""
    marked = {}
    for name, row in matrix.iterrows():
        if len(odd := row[~row.isin([0, 1, False, True])]):
            raise ValueError(
                f"predictors holds {odd.iloc[0]} in row {name!r} and column {odd.index[0]!r}, "
                "but takes only 0 and 1. For mice's two-level codes, such as -2, give cluster."
            )
        marked[name] = matrix.columns[row != 0]
    return marked
