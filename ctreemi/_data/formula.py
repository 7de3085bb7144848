"""The columns that a formula names. Nothing in one is ever evaluated as Python."""

import re
from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

from ctreemi._base.checks import listing
from ctreemi._data.events import read_event
from ctreemi._data.expressions import (
    Brackets,
    Call,
    Chain,
    Expression,
    Name,
    Number,
    Signed,
    parse,
    place,
)
from ctreemi._data.functions import FUNCTIONS
from ctreemi._data.screening import is_named_like_id
from ctreemi._data.tables import find_column, positions_by_name

_SURVIVAL_COLUMNS: dict[str | None, int] = {"Surv": 2, "stop": 3}  # by the first one's function


class Term(NamedTuple):
    position: int  # of its column
    function: str | None = None
    from_dot: bool = False
    named_like_id: bool = False
    is_offset: bool = False
    comparison: str | None = None  # that gives a survival outcome's event


class Terms(NamedTuple):
    outcomes: tuple[Term, ...]
    predictors: tuple[Term, ...]
    model: tuple[Term, ...] | None  # the terms before a |, if there is one
    offset: Term | None
    # What every fit needs of those, worked out once for each formula.
    every: tuple[Term, ...]  # the outcomes, the model's terms, its offset and the predictors
    positions: tuple[int, ...]  # of their columns
    has_unused: bool  # whether the table has other columns


def quoted(name: Hashable) -> str:
    """A column's name as a formula needs it."""
    text = str(name)
    return text if re.fullmatch(r"[^\W\d][\w.]*", text) else f"`{text}`"


@lru_cache(maxsize=256)
def read_formula(formula: str, names: tuple[Hashable, ...], reserved: tuple[str, ...]) -> Terms:
    """Resolve a formula against a table's columns. `.` leaves out the `reserved` ones."""
    left, right = _sides(formula)
    positions = positions_by_name(names)
    outcomes = _Side(formula, positions, dot=[]).terms(left)
    if not outcomes:
        raise ValueError(f"The formula {formula!r} names no outcome.")
    before, right = _model_and_splits(formula, right)
    model, offset = (None, None) if before is None else _model(formula, positions, before)
    in_model = [*(model or ()), *([offset] if offset else [])]
    taken = {term.position for term in outcomes}
    left_out = taken | {term.position for term in in_model}
    dot = [
        Term(i, from_dot=True, named_like_id=is_named_like_id(name))
        for i, name in enumerate(names)
        if i not in left_out and str(name) not in reserved
    ]
    predictors = _Side(formula, positions, dot).terms(right)
    _check_survival(outcomes, in_model + predictors, has_model=model is not None)
    for term in in_model + predictors:
        if term.position in taken:
            raise ValueError(f"Column {names[term.position]!r} is on both sides of the formula.")
    every = (*outcomes, *in_model, *predictors)
    read = tuple(term.position for term in every)
    has_unused = len(set(read)) < len(names)
    return Terms(tuple(outcomes), tuple(predictors), model, offset, every, read, has_unused)


def _model_and_splits(formula: str, right: Expression) -> tuple[Expression | None, Expression]:
    if not (isinstance(right, Chain) and right.steps[0].operator == "|"):
        return None, right
    if len(right.steps) > 1:
        raise ValueError(
            f"A formula takes one |, as in 'y ~ arm | x1 + x2', and this has a second "
            f"({place(formula, right.steps[1].start)})."
        )
    return right.first, right.steps[0].operand


def _model(
    formula: str, positions: dict[str, int], node: Expression
) -> tuple[tuple[Term, ...], Term | None]:
    """Its terms, and its offset."""
    terms = _Side(formula, positions, dot=None, takes_offset=True).terms(node)
    offsets = [term for term in terms if term.is_offset]
    if len(offsets) > 1:
        raise ValueError("A model takes one offset. Add them up in a new column.")
    return tuple(term for term in terms if not term.is_offset), next(iter(offsets), None)


def _sides(formula: str) -> tuple[Expression, Expression]:
    text = formula.strip()
    if text and not text.startswith("~"):
        tree = parse(formula, "the formula")
        while isinstance(tree, Brackets):
            tree = tree.inner
        if isinstance(tree, Chain) and [step.operator for step in tree.steps] == ["~"]:
            return tree.first, tree.steps[0].operand
    raise ValueError(f"formula must look like 'y ~ a + b' or 'y ~ .', not {formula!r}.")


def _check_survival(outcomes: list[Term], others: list[Term], has_model: bool) -> None:
    size = sum(_SURVIVAL_COLUMNS.get(term.function, 0) for term in outcomes)
    if size not in (0, len(outcomes)) or any(x.function in _SURVIVAL_COLUMNS for x in others):
        raise ValueError("Surv(time, event) must stand alone, on the left of the formula.")
    if size > 3:
        raise ValueError("A formula takes one Surv.")
    if size == 3 and has_model:
        raise ValueError(
            "A model tree cannot take late entry, as in Surv(start, stop, event). "
            "Leave out the model before the |."
        )


class _Side(NamedTuple):
    """Reads one side of a formula."""

    formula: str
    positions: dict[str, int]
    dot: list[Term] | None  # what `.` stands for; None in a model, which must name its terms
    takes_offset: bool = False

    def terms(self, node: Expression) -> list[Term]:
        chosen: dict[tuple[int, str | None, bool], Term] = {}
        for sign, operand in self._summands(node):
            adds = sign == "+"
            while isinstance(operand, Signed):  # "a + -b" is "a - b"
                adds, operand = adds == (operand.sign == "+"), operand.operand
            if self.takes_offset and not adds and isinstance(operand, Number):
                raise ValueError("A model always has an intercept.")
            for term in self._operand(operand):
                key = term.position, term.function, term.is_offset
                if not adds:
                    chosen.pop(key, None)
                elif not term.from_dot or key not in chosen:
                    chosen[key] = term
        return list(chosen.values())

    def _summands(self, node: Expression) -> list[tuple[str, Expression]]:
        if not isinstance(node, Chain):
            return [("+", node)]
        step = node.steps[0]
        if step.operator not in ("+", "-"):
            advice = (
                "Put a product in a column of its own"
                if self.takes_offset
                else "A tree finds interactions by itself"
            )
            raise ValueError(
                f"A formula joins columns with + and -, not {step.operator} "
                f"({place(self.formula, step.start)}). {advice}, and a name with symbols goes in "
                "backticks."
            )
        return [("+", node.first), *((step.operator, step.operand) for step in node.steps)]

    def _operand(self, node: Expression) -> list[Term]:
        if isinstance(node, Brackets):
            return self.terms(node.inner)
        if isinstance(node, Chain):
            return self.terms(node)
        if isinstance(node, Call):
            return self._call(node)
        name = self._name(node)
        if name not in self.positions:
            if name == "." and self.dot is not None:
                return self.dot
            if self.dot is None and name in (".", "0"):
                raise ValueError("Before the |, name each term. A model always has an intercept.")
            if isinstance(node, Number) and name in ("0", "1"):  # R's marks for an intercept
                return []
        return [Term(self._position(node))]

    def _call(self, call: Call) -> list[Term]:
        match call.function, call.arguments:
            case "Surv", (Name() | Number() as time, event):
                return [Term(self._position(time), "Surv"), self._event(event)]
            case "Surv", (Name() | Number() as start, Name() | Number() as stop, event):
                first, last = self._position(start), self._position(stop)
                return [Term(last, "stop"), self._event(event), Term(first, "start")]
            case "Surv", _:
                raise ValueError(
                    f"A formula cannot hold {self.formula[call.start : call.end]}. Write "
                    "Surv(time, event) or Surv(start, stop, event), with a column for each time."
                )
            case "offset", (Name() | Call() as inner,) if self.takes_offset:
                return [term._replace(is_offset=True) for term in self._operand(inner)]
            case function, (Name() | Number() as column,) if function in FUNCTIONS:
                return [Term(self._position(column), function)]
        raise ValueError(
            f"A formula cannot hold {self.formula[call.start : call.end]}. "
            f"It may apply {listing(FUNCTIONS)} to one column."
        )

    def _event(self, node: Expression) -> Term:
        if isinstance(node, Name | Number):
            return Term(self._position(node), "event")
        text = self.formula[node.start : node.end]
        position = find_column(read_event(text).columns[0], self.positions, "The formula")
        return Term(position, "comparison", comparison=text)

    def _name(self, node: Expression) -> str:
        """A column may be named like a number."""
        return node.name if isinstance(node, Name) else self.formula[node.start : node.end]

    def _position(self, node: Expression) -> int:
        return find_column(self._name(node), self.positions, "The formula")
