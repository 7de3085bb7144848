"""What a code object does, and the names that it reads, whatever its comments and line numbers.

The source would not serve: a prompt keeps none, and a file may be edited after it was imported.
"""

import dis
import re
from bisect import bisect_left
from collections.abc import Iterator
from inspect import CO_VARARGS, CO_VARKEYWORDS
from itertools import takewhile
from types import CodeType
from typing import Any, NamedTuple

_PADDING = ("NOP", "NOT_TAKEN", "EXTENDED_ARG")
_JUMPS = frozenset(dis.hasjrel + dis.hasjabs)
_ALWAYS_JUMPS = ("JUMP_FORWARD", "JUMP_BACKWARD")
# Python 3.13 and later fuse two instructions, if they are on one line.
_FUSED = re.compile(r"((?:LOAD|STORE)_FAST(?:_BORROW)?)_((?:LOAD|STORE)_FAST(?:_BORROW)?)")


class Import(NamedTuple):
    module: str  # with the dots of a relative import
    names: tuple[str, ...]  # none for `import module`


def operations(code: CodeType) -> list[Any]:
    """The signature, the instructions with their operands, and the handlers of exceptions."""
    steps = _instructions(code)
    offsets = [step.offset for step in steps]

    def destination(offset: int) -> int:
        # The compiler shortens a jump to a jump only if both are on one line.
        place = bisect_left(offsets, offset)
        while steps[place].opname in _ALWAYS_JUMPS and steps[place].argval > offsets[place]:
            place = bisect_left(offsets, steps[place].argval)
        return place

    listed = []
    for step in steps:
        if step.opcode in _JUMPS:
            listed.append((step.opname, destination(step.argval)))
        elif step.opcode in dis.hasconst:
            listed.append((step.opname, code.co_consts[step.arg or 0]))
        else:
            listed.append((step.opname, step.argval))
    handlers = {
        place: bisect_left(offsets, entry.target)
        for entry in dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
        for place in range(bisect_left(offsets, entry.start), bisect_left(offsets, entry.end))
    }
    counts = code.co_posonlyargcount, code.co_argcount, code.co_kwonlyargcount
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return [counts, arguments, code.co_flags & (CO_VARARGS | CO_VARKEYWORDS), listed, handlers]


def global_reads(code: CodeType) -> Iterator[list[str]]:
    """Each global name that is read, followed by the attributes that are taken from it."""
    for steps in map(_instructions, _with_inner(code)):
        for k, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                taken = takewhile(
                    lambda one: one.opname in ("LOAD_ATTR", "LOAD_METHOD"), steps[k + 1 :]
                )
                yield [step.argval, *(one.argval for one in taken)]


def imports(code: CodeType) -> Iterator[Import]:
    for steps in map(_instructions, _with_inner(code)):
        for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                yield Import("." * level.argval + step.argval, names.argval or ())


def texts(code: CodeType) -> Iterator[str]:
    for steps in map(_instructions, _with_inner(code)):
        for step in steps:
            if step.opname == "LOAD_CONST" and isinstance(step.argval, str):
                yield step.argval


def _instructions(code: CodeType) -> list[dis.Instruction]:
    steps = []
    for step in dis.get_instructions(code):
        if fused := _FUSED.fullmatch(step.opname):
            halves = zip(fused.groups(), step.argval, strict=True)
            steps += [step._replace(opname=name, argval=operand) for name, operand in halves]
        elif step.opname not in _PADDING:
            steps.append(step)
    return steps


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)
