"""A condition on a table's rows, such as "smoker == 'yes' & age >= 18", read from its text."""

import math
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from ctreemi._data import expressions
from ctreemi._data.expressions import Brackets, Call, Chain, Expression, Name, Number, Signed, Text

MOST_COMPARISONS = 200  # once its brackets are multiplied out
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_TRUTHS = {"TRUE": True, "True": True, "FALSE": False, "False": False}


class Comparison(NamedTuple):
    column: str
    operator: str  # "==" and "!=" take any number of values: it is one of them, or none of them
    values: tuple[bool | float | str, ...]
    start: int  # in the text


class Condition(NamedTuple):
    """It holds if all the comparisons of any one clause do."""

    text: str
    what: str  # names it in errors
    clauses: tuple[tuple[Comparison, ...], ...]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(one.column for clause in self.clauses for one in clause))

    def error(self, problem: str, position: int, advice: str = "") -> ValueError:
        where = expressions.place(self.text, position)
        return ValueError(f"Cannot read {self.what} {self.text!r}: {problem} {where}.{advice}")


@lru_cache(maxsize=256)
def read_condition(text: str, what: str) -> Condition:
    empty = Condition(text, what, ())
    return empty._replace(clauses=tuple(_clauses(expressions.parse(text, what), empty)))


def _clauses(node: Expression, condition: Condition) -> list[tuple[Comparison, ...]]:
    if isinstance(node, Brackets):
        return _clauses(node.inner, condition)
    if isinstance(node, Name):
        return [(Comparison(node.name, "==", (True,), node.start),)]
    if not isinstance(node, Chain) or node.steps[0].operator not in ("&", "|"):
        return [(_comparison(node, condition),)]
    clauses = _clauses(node.first, condition)
    for step in node.steps:
        more = _clauses(step.operand, condition)
        clauses = (
            clauses + more if step.operator == "|" else [a + b for a, b in product(clauses, more)]
        )
        if sum(map(len, clauses)) > MOST_COMPARISONS:
            problem = f"multiplied out, it has over {MOST_COMPARISONS} comparisons"
            raise condition.error(problem, step.start, " List a column's values with %in% c(...).")
    return clauses


def _comparison(node: Expression, condition: Condition) -> Comparison:
    if not isinstance(node, Chain) or node.steps[0].operator not in (*_MIRRORED, "%in%"):
        raise condition.error("it must compare a column with a value", node.start)
    if len(node.steps) > 1:
        raise condition.error("two comparisons need & between them", node.steps[1].start)
    left, (operator, right, _) = node.first, node.steps[0]
    if operator in _MIRRORED and not isinstance(left, Name):
        left, operator, right = right, _MIRRORED[operator], left
    if not isinstance(left, Name):
        raise condition.error("it must compare a column with a value", node.start)
    if operator != "%in%":
        return Comparison(left.name, operator, (_value(right, condition),), left.start)
    if not (isinstance(right, Call) and right.function == "c" and right.arguments):
        raise condition.error("%in% needs a list such as c(1, 2)", right.start)
    values = tuple(_value(argument, condition) for argument in right.arguments)
    return Comparison(left.name, "==", values, left.start)


def _value(node: Expression, condition: Condition) -> bool | float | str:
    match node:
        case Text(value=text):
            return text
        case Number(value=number) if math.isfinite(number):
            return number
        case Signed(sign=sign, operand=Number(value=number)) if math.isfinite(number):
            return -number if sign == "-" else number
        case Name(name=name) if name in _TRUTHS:
            return _TRUTHS[name]
    raise condition.error("a number or a text is missing", node.start, " Put text in quotes.")
