"""The formulas of `derived`: arithmetic on columns, worked out from the parser's tree."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ctreemi._base.checks import listing, suggestion
from ctreemi._base.limits import MOST_CHARACTERS, at_most
from ctreemi._core import kernels
from ctreemi._data import expressions
from ctreemi._data.columns import Floats
from ctreemi._data.expressions import Brackets, Call, Chain, Expression, Name, Number, Signed

_OPERATORS = {
    "+": "ADD",
    "-": "SUBTRACT",
    "*": "MULTIPLY",
    "/": "DIVIDE",
    "**": "POWER",
    "^": "POWER",
    "==": "EQUAL",
    "!=": "UNEQUAL",
    "<": "BELOW",
    "<=": "AT_MOST",
    ">": "ABOVE",
    ">=": "AT_LEAST",
    "&": "BOTH",
    "|": "EITHER",
}
_OF_ONE = ("abs", "exp", "floor", "log", "log10", "log1p", "round", "sqrt")
_OF_SEVERAL = {"max": "LARGER", "min": "SMALLER"}


class Program(NamedTuple):
    """Operations on a stack of numbers, which `_core/impute/formulas.pxi` carries out."""

    sources: list[int]
    operations: list[int]
    numbers: list[float]

    def add(self, operation: str, number: float = 0) -> None:
        self.operations.append(int(kernels.Operation[operation]))
        self.numbers.append(number)

    def read(self, source: int) -> None:
        if source not in self.sources:
            self.sources.append(source)
        self.add("INPUT", self.sources.index(source))

    def apply(self, operation: str, constant: float) -> None:
        self.add("CONSTANT", constant)
        self.add(operation)


class Formula:
    """One column's formula, checked against the names of a table's columns."""

    def __init__(self, column: object, text: str, names: Mapping[str, int]) -> None:
        self.text, self._what, self._known = text, f"derived[{column!r}]", names
        if not isinstance(text, str):
            raise TypeError(f"{self._what} must be a formula in a string, not {text!r}.")
        at_most(f"The characters of {self._what}", len(text), MOST_CHARACTERS)
        self.sources: dict[str, int] = {}  # each column that it reads, with its number in `names`
        self.program = Program([], [], [])
        self._compile(expressions.parse(text, self._what))
        if not self.sources:
            raise self._error("it names no column", 0)

    def evaluate(self, values: Floats) -> Floats:
        """`values` is columns x rows. The result is not finite where the formula is undefined."""
        return kernels.evaluate_program(self.program, values[self.program.sources])

    def _compile(self, node: Expression) -> None:
        match node:
            case Name(name=name):
                if name not in self._known:
                    advice = suggestion(name, self._known)
                    raise self._error(f"the table has no column {name!r}", node.start, advice)
                self.sources[name] = self._known[name]
                self.program.read(self._known[name])
            case Number(value=value):
                self.program.add("CONSTANT", value)
            case Brackets():
                self._compile(node.inner)
            case Signed():
                self._compile(node.operand)
                self.program.apply("MULTIPLY", -1 if node.sign == "-" else 1)
            case Chain():
                self._compile(node.first)
                for k, step in enumerate(node.steps):
                    if step.operator not in _OPERATORS:
                        raise self._error(f"it cannot hold {step.operator!r}", step.start)
                    if k and step.operator[0] in "=!<>":
                        raise self._error("two comparisons need & between them", step.start)
                    self._compile(step.operand)
                    self.program.add(_OPERATORS[step.operator])
            case Call():
                self._compile_call(node)
            case expressions.Text():
                raise self._error("it cannot hold text", node.start, " Put a name in backticks.")

    def _compile_call(self, call: Call) -> None:
        name, count = call.function, len(call.arguments)
        if name not in _OF_ONE and name not in _OF_SEVERAL:
            advice = f" The functions are {', '.join(sorted([*_OF_ONE, *_OF_SEVERAL]))}."
            raise self._error(f"there is no function {listing([name])}", call.start, advice)
        if name in _OF_ONE and count != 1:
            raise self._error(f"{name} takes one argument", call.start)
        if name in _OF_SEVERAL and count < 2:
            raise self._error(f"{name} takes two arguments or more", call.start)
        for argument in call.arguments:
            self._compile(argument)
        if name in _OF_ONE:
            self.program.add(name.upper())
        for _ in call.arguments[1:]:
            self.program.add(_OF_SEVERAL[name])

    def _error(self, problem: str, position: int, advice: str = "") -> ValueError:
        where = expressions.place(self.text, position)
        return ValueError(f"Cannot read {self._what} {self.text!r}: {problem} {where}.{advice}")


def columns_of(derived: Mapping[Any, str | None], names: Mapping[str, int]) -> list[Any]:
    """The columns that these formulas give or read."""
    formulas = [Formula(name, text, names) for name, text in derived.items() if text is not None]
    return [*derived, *(source for formula in formulas for source in formula.sources)]
