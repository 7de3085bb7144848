"""The formulas of `derived`: arithmetic on columns, worked out from the parser's tree."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from ctreemi._base.checks import listing, suggestion
from ctreemi._data import expressions
from ctreemi._data.columns import Floats
from ctreemi._data.expressions import Brackets, Call, Chain, Expression, Name, Number, Signed

_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "^": np.power,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}
_OF_ONE: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "exp": np.exp,
    "floor": np.floor,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "round": np.round,
    "sqrt": np.sqrt,
}
_OF_SEVERAL: dict[str, Callable[..., Any]] = {"max": np.maximum, "min": np.minimum}


class Formula:
    """One column's formula, checked against the names of a table's columns."""

    def __init__(self, column: object, text: str, names: Mapping[str, int]) -> None:
        self.text, self._what, self._known = text, f"derived[{column!r}]", names
        if not isinstance(text, str):
            raise TypeError(f"{self._what} must be a formula in a string, not {text!r}.")
        self.sources: dict[str, int] = {}  # each column that it reads, with its number in `names`
        self._tree = expressions.parse(text, self._what)
        self._check(self._tree)
        if not self.sources:
            raise self._error("it names no column", 0)

    def evaluate(self, values: Floats) -> Floats:
        """`values` is columns x rows. The result is not finite where the formula is undefined."""
        with np.errstate(all="ignore"):
            return self._value(self._tree, values)

    def _check(self, node: Expression) -> None:
        match node:
            case Name(name=name):
                if name not in self._known:
                    advice = suggestion(name, self._known)
                    raise self._error(f"the table has no column {name!r}", node.start, advice)
                self.sources[name] = self._known[name]
            case Brackets(inner=inner) | Signed(operand=inner):
                self._check(inner)
            case Chain():
                self._check(node.first)
                for k, step in enumerate(node.steps):
                    if step.operator not in _OPERATORS:
                        raise self._error(f"it cannot hold {step.operator!r}", step.start)
                    if k and step.operator[0] in "=!<>":
                        raise self._error("two comparisons need & between them", step.start)
                    self._check(step.operand)
            case Call():
                self._check_call(node)
            case expressions.Text():
                raise self._error("it cannot hold text", node.start, " Put a name in backticks.")

    def _check_call(self, call: Call) -> None:
        name, count = call.function, len(call.arguments)
        if name not in _OF_ONE and name not in _OF_SEVERAL:
            advice = f" The functions are {', '.join(sorted([*_OF_ONE, *_OF_SEVERAL]))}."
            raise self._error(f"there is no function {listing([name])}", call.start, advice)
        if count != 1 if name in _OF_ONE else count < 2:
            wanted = "one argument" if name in _OF_ONE else "two arguments or more"
            raise self._error(f"{name} takes {wanted}", call.start)
        for argument in call.arguments:
            self._check(argument)

    def _error(self, problem: str, position: int, advice: str = "") -> ValueError:
        where = expressions.place(self.text, position)
        return ValueError(f"Cannot read {self._what} {self.text!r}: {problem} {where}.{advice}")

    def _value(self, node: Expression, values: Floats) -> Floats:
        result: Any
        match node:
            case Name():
                result = values[self.sources[node.name]]
            case Number():
                result = node.value
            case Brackets():
                result = self._value(node.inner, values)
            case Signed():
                result = self._value(node.operand, values) * (-1 if node.sign == "-" else 1)
            case Chain():
                result = self._value(node.first, values)
                for operator, operand, _ in node.steps:
                    result = 1.0 * _OPERATORS[operator](result, self._value(operand, values))
            case Call():
                arguments = [self._value(argument, values) for argument in node.arguments]
                if node.function in _OF_ONE:
                    result = _OF_ONE[node.function](*arguments)
                else:
                    result = reduce(_OF_SEVERAL[node.function], arguments)
        return np.asarray(result, np.float64)


def columns_of(derived: Mapping[Any, str | None], names: Mapping[str, int]) -> list[Any]:
    """The columns that these formulas give or read."""
    formulas = [Formula(name, text, names) for name, text in derived.items() if text is not None]
    return [*derived, *(source for formula in formulas for source in formula.sources)]
