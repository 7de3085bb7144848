"""Formulas. formulaic parses them, and nothing in one is ever evaluated as Python."""

import re
from collections.abc import Hashable
from functools import lru_cache
from typing import Any, NamedTuple

from ctreemi._base.checks import listing
from ctreemi._data.functions import FUNCTIONS
from ctreemi._data.screening import is_named_like_id
from ctreemi._data.tables import find_column, positions_by_name

_DEEPEST = 100
_NAME = r"\s*(`[^`]+`|[\w.]+)\s*"
_CALL = re.compile(rf"(\w+)\({_NAME}\)")
_SURV = re.compile(rf"Surv\({_NAME},{_NAME}\)")


class Term(NamedTuple):
    position: int  # of its column
    function: str | None = None
    from_dot: bool = False
    named_like_id: bool = False


class Terms(NamedTuple):
    outcomes: tuple[Term, ...]
    predictors: tuple[Term, ...]


def quoted(name: Hashable) -> str:
    """A column's name as a formula needs it."""
    text = str(name)
    return text if re.fullmatch(r"[^\W\d][\w.]*", text) else f"`{text}`"


@lru_cache(maxsize=256)
def read_formula(formula: str, names: tuple[Hashable, ...], reserved: tuple[str, ...]) -> Terms:
    """Resolve a formula against a table's columns. `.` leaves out the `reserved` ones."""
    tree = _parse(formula)
    if getattr(getattr(tree, "operator", None), "symbol", None) != "~" or len(tree.args) != 2:
        raise ValueError(f"formula must look like 'y ~ a + b' or 'y ~ .', not {formula!r}.")
    positions = positions_by_name(names)
    outcomes = _expand(tree.args[0], positions, dot=[])
    if not outcomes:
        raise ValueError(f"The formula {formula!r} names no outcome.")
    taken = {term.position for term in outcomes}
    dot = [
        Term(i, None, True, is_named_like_id(name))
        for i, name in enumerate(names)
        if i not in taken and str(name) not in reserved
    ]
    predictors = _expand(tree.args[1], positions, dot)
    n_survival = [sum(t.function == "Surv" for t in terms) for terms in (outcomes, predictors)]
    if n_survival[1] or (n_survival[0] and len(outcomes) != 2):
        raise ValueError("Surv(time, event) must stand alone, on the left of the formula.")
    for term in predictors:
        if term.position in taken:
            raise ValueError(f"Column {names[term.position]!r} is on both sides of the formula.")
    return Terms(tuple(outcomes), tuple(predictors))


def _parse(formula: str) -> Any:
    # formulaic takes longer to import than the rest of the package.
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser
    from formulaic.parser.algos.tokenize import tokenize

    parser = DefaultFormulaParser(include_intercept=False)
    try:
        # The parser's own token step would read a column named 0 as "no intercept".
        return parser.get_ast_from_tokens(tokenize(formula), context={})
    except AttributeError:  # which is how formulaic meets "(]"
        raise ValueError(f"The brackets of the formula {formula!r} do not match.") from None
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(
            f"Cannot read the formula {formula!r}: {str(error).splitlines()[0]} "
            "Put a name with spaces or symbols in backticks."
        ) from None


def _expand(node: Any, positions: dict[str, int], dot: list[Term], depth: int = 0) -> list[Term]:
    if depth > _DEEPEST:
        raise ValueError(f"A formula may nest {_DEEPEST} brackets at most.")
    # A long sum nests to the left, so that side is walked by a loop.
    steps = []
    while hasattr(node, "operator") and len(node.args) == 2:
        steps.append((node.operator.symbol, node.args[1]))
        node = node.args[0]
    terms = {term[:2]: term for term in _operand(node, positions, dot, depth)}
    for symbol, operand in reversed(steps):
        if symbol not in ("+", "-"):
            raise ValueError(
                f"A formula joins columns with + and -, not {symbol}. "
                "A tree finds interactions by itself."
            )
        for term in _expand(operand, positions, dot, depth + 1):
            if symbol == "-":
                terms.pop(term[:2], None)
            elif not term.from_dot or term[:2] not in terms:
                terms[term[:2]] = term
    return list(terms.values())


def _operand(node: Any, positions: dict[str, int], dot: list[Term], depth: int) -> list[Term]:
    if hasattr(node, "operator"):
        if node.operator.symbol == ".":
            return dot
        inner = _expand(node.args[0], positions, dot, depth + 1)
        return inner if node.operator.symbol == "+" else []
    text, kind = node.token, node.kind.value
    if kind == "python":
        if pair := _SURV.fullmatch(text):
            time, event = (
                find_column(n.strip("`"), positions, "The formula") for n in pair.groups()
            )
            return [Term(time, "Surv"), Term(event, "event")]
        call = _CALL.fullmatch(text)
        if call is None or call[1] not in FUNCTIONS:
            raise ValueError(
                f"A formula cannot hold {text}. It may apply {listing(FUNCTIONS)} to one column."
            )
        return [Term(find_column(call[2].strip("`"), positions, "The formula"), call[1])]
    if text == "." and text not in positions:
        return dot
    if kind == "value" and text in ("0", "1") and text not in positions:
        return []
    return [Term(find_column(text, positions, "The formula"))]
