"""The parser of formulas and other expressions. It makes a tree of text, and evaluates nothing.

What a name, an operator or a function means is for the caller to say, or to refuse. In every node,
`text[start:end]` is what the user typed for it.
"""

import re
from typing import NamedTuple, TypeAlias

DEEPEST = 100

# From the loosest to the tightest, as in R. A sign binds less tightly than a power.
_LEVELS = (
    ("~",),
    ("|",),
    ("&",),
    ("==", "!=", "<", "<=", ">", ">="),
    ("+", "-"),
    ("*", "/"),
    ("%in%",),
    (":",),
    ("**", "^"),
)
_LEVEL_OF = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators}
_POWER = _LEVEL_OF["**"]
_CLOSING = {"(": ")", "[": "]"}
_OPERATOR = "|".join(map(re.escape, sorted(_LEVEL_OF, key=len, reverse=True)))
_TOKEN = re.compile(
    rf"""
      (?P<number> (?: [0-9]+ (?: \.[0-9]* )? | \.[0-9]+ ) (?: [eE][+-]?[0-9]+ )? (?! [\w.] ) )
    | (?P<word> [\w.]+ )
    | (?P<backticked> `[^`]*` )
    | (?P<text> '[^']*' | "[^"]*" )
    | (?P<symbol> {_OPERATOR} | [()\[\],] )
    | (?P<stray> \S )
    """,
    re.VERBOSE,
)


class Name(NamedTuple):
    name: str  # without its backticks
    start: int
    end: int


class Number(NamedTuple):
    value: float
    start: int
    end: int


class Text(NamedTuple):
    value: str  # without its quotes
    start: int
    end: int


class Call(NamedTuple):
    function: str
    arguments: tuple["Expression", ...]
    start: int
    end: int


class Brackets(NamedTuple):
    inner: "Expression"
    start: int
    end: int


class Signed(NamedTuple):
    sign: str
    operand: "Expression"
    start: int
    end: int


class Step(NamedTuple):
    operator: str
    operand: "Expression"
    start: int  # of the operator


class Chain(NamedTuple):
    """Operators of one level, applied from the left. It is flat, so a long sum is not deep.

    Powers group from the right, so a chain of them has one step.
    """

    first: "Expression"
    steps: tuple[Step, ...]
    start: int
    end: int


Expression: TypeAlias = Name | Number | Text | Call | Brackets | Signed | Chain


def parse(text: str, what: str) -> Expression:
    """`what` names the text in errors, as in "the formula"."""
    return _Parser(text, what).whole()


def place(text: str, position: int) -> str:
    """Words for a position, which quote the text before it."""
    before = text[:position].rstrip()
    if not before:
        return "at the start"
    return f"at character {position + 1:,}, after {before[-20:]!r}"


class _Token(NamedTuple):
    kind: str  # a group of _TOKEN, or "end"
    text: str
    start: int
    end: int


class _Parser:
    def __init__(self, text: str, what: str) -> None:
        self.text, self.what = text, what
        self.tokens = (
            _Token(str(found.lastgroup), found[0], *found.span()) for found in _TOKEN.finditer(text)
        )
        self.end = _Token("end", "", len(text), len(text))
        self.next = next(self.tokens, self.end)

    def whole(self) -> Expression:
        tree = self.expression(0, -1)  # so that the sides of a formula are at depth 0
        self.expect("")
        return tree

    def take(self) -> _Token:
        taken, self.next = self.next, next(self.tokens, self.end)
        return taken

    def expression(self, loosest: int, depth: int) -> Expression:
        return self.joined(self.operand(depth), loosest, depth)

    def joined(self, first: Expression, loosest: int, depth: int) -> Expression:
        """`first` with all that follows it by operators of level `loosest` or tighter."""
        while (level := _LEVEL_OF.get(self.next.text, -1)) >= loosest:
            steps = []
            while _LEVEL_OF.get(self.next.text) == level:
                operator = self.take()
                operand = self.joined(self.operand(depth), min(level + 1, _POWER), depth + 1)
                steps.append(Step(operator.text, operand, operator.start))
            first = Chain(first, tuple(steps), first.start, steps[-1].operand.end)
        return first

    def operand(self, depth: int) -> Expression:
        token = self.take()
        if depth > DEEPEST:
            raise self.error(f"it may nest {DEEPEST} brackets or operators at most", token)
        if token.text in ("+", "-"):
            operand = self.expression(_POWER, depth + 1)
            return Signed(token.text, operand, token.start, operand.end)
        if token.text in _CLOSING:
            inner = self.expression(0, depth + 1)
            return Brackets(inner, token.start, self.expect(_CLOSING[token.text]).end)
        match token.kind:
            case "word" if self.next.text == "(" and self.next.start == token.end:
                return self.call(token, depth + 1)
            case "word":
                return Name(token.text, token.start, token.end)
            case "backticked":
                return Name(token.text[1:-1], token.start, token.end)
            case "number":
                return Number(float(token.text), token.start, token.end)
            case "text":
                return Text(token.text[1:-1], token.start, token.end)
        raise self.unexpected(token, "a name is missing")

    def call(self, function: _Token, depth: int) -> Call:
        self.expect("(")
        arguments = [] if self.next.text == ")" else [self.expression(0, depth)]
        while self.next.text == ",":
            self.take()
            arguments.append(self.expression(0, depth))
        return Call(function.text, tuple(arguments), function.start, self.expect(")").end)

    def expect(self, text: str) -> _Token:
        """Take this bracket or, for an empty text, the end."""
        token = self.take()
        if token.text == text:
            return token
        if token.text in ("", *_CLOSING.values()):
            raise self.error("the brackets do not match", token)
        raise self.unexpected(token, f"{token.text!r} is not expected")

    def unexpected(self, token: _Token, problem: str) -> ValueError:
        if token.text in ("`", "'", '"'):
            problem = f"a {token.text} is never closed"
        elif token.kind == "stray":
            problem = f"it cannot hold {token.text!r}"
        return self.error(problem, token, " Put a name with spaces or symbols in backticks.")

    def error(self, problem: str, token: _Token, advice: str = "") -> ValueError:
        where = place(self.text, token.start)
        return ValueError(f"Cannot read {self.what} {self.text!r}: {problem} {where}.{advice}")
