"""A node's splits in terms of the user's own columns, for writing as code."""

import datetime
import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ctreemi._base.limits import at_most
from ctreemi._core import kernels
from ctreemi._data.applicability import Range, condition_of, filler_range, gate_on
from ctreemi._data.columns import Variable
from ctreemi._data.encoding import encode, label
from ctreemi._data.functions import source_cut
from ctreemi._data.skips import without_skipped_level
from ctreemi._tree.structure import Structure

_NEAREST_TO_ZERO = 1e-300  # databases misread or refuse the floats that are nearer still
_MOST_WRITTEN = 10_000  # comparisons that say whether one column applies


class Cut(NamedTuple):
    """A date's `value` is in seconds from 1970, and a duration's in seconds."""

    variable: Variable
    value: float
    at_most: int  # the id of the child
    above: int

    @property
    def holes(self) -> list[tuple[float, float]]:
        """The ranges of numbers that are missing codes."""
        own = self.variable.description
        codes = [(code, code) for code in own.missing if not isinstance(code, str)]
        ranges = [*codes, *own.missing_ranges] if self.variable.kind == "numeric" else []
        return [(max(float(low), -1e308), min(float(high), 1e308)) for low, high in ranges]


class Levels(NamedTuple):
    variable: Variable
    children: dict[Any, int]  # the id for each level that the split has seen

    @property
    def is_of_times(self) -> bool:
        """Whether the levels are dates or durations, as `factor` makes of such a column."""
        kinds = (datetime.date, datetime.timedelta)
        return any(all(isinstance(level, kind) for level in self.children) for kind in kinds)

    def by_seconds(self) -> dict[float, int]:
        """The children by their levels' seconds, to the microsecond."""
        seconds = encode("level", np.array(list(self.children), object)).values.tolist()
        return {
            round(x, 6): child for x, child in zip(seconds, self.children.values(), strict=True)
        }


class Logic(NamedTuple):
    """A rule among its parts holds if it sends the row to child 1, which a hole never goes to."""

    operator: Literal["and", "or", "not"]
    parts: list["Cut | Levels | Logic"]


class Skip(NamedTuple):
    """The child for the rows to which a split's variable does not apply."""

    when: Logic
    child: int


Rule: TypeAlias = Cut | Levels | Skip


def node_rules(structure: Structure, node: int) -> tuple[list[Rule], int]:
    """The rules in the order in which they apply, and the child for what none places."""
    record, ids = structure.nodes[node], [child + 1 for child in structure.children(node)]
    if record["policy"] == kernels.Policy.RANDOM:
        raise ValueError("missing='random' cannot be exported: its draws depend on row positions.")
    if record["policy"] == kernels.Policy.DISTRIBUTE:
        raise ValueError(
            "missing='distribute' cannot be exported: it puts a row in several leaves."
        )
    splits = [(record, ids)]
    splits += [(one, ids[:: -1 if one["reversed"] else 1]) for one in structure.surrogates_of(node)]
    rules: list[Rule] = []
    for split, children in splits:
        if split["variable"] in structure.skips.codings:
            name = str(structure.predictors[split["variable"]].column_name)
            size, what = _n_written(name, structure.skips.sources, {}), f"Where {name!r} applies"
            at_most(f"{what}, in comparisons to export", size, _MOST_WRITTEN)
            when, side = _is_skipped(name, structure.skips.sources), structure.skipped_child(split)
            if side >= 0:  # or else no rule places them, as with a level that the node never saw
                rules.append(Skip(when, children[side]))
        rules.append(_rule(structure, split, children))
    return rules, ids[record["default_child"]]


def _rule(structure: Structure, split: Any, ids: list[int]) -> Cut | Levels:
    variable = structure.predictors[split["variable"]]
    if coding := structure.skips.codings.get(split["variable"]):
        variable = without_skipped_level(variable, coding)
    if variable.is_categorical:
        sides = structure.level_children(split)[: len(variable.levels)]
        return _levels(variable, {k: ids[sides[k]] for k in np.flatnonzero(sides >= 0).tolist()})
    if structure.parts_only_skipped(split):
        child = ids[1 - structure.skipped_child(split)]
        return Cut(variable, 0.0, child, child)
    if math.isinf(split["threshold"]):  # every value goes left, so any cut will do
        return Cut(variable, 0.0, ids[0], ids[0])
    return Cut(variable, source_cut(variable, float(split["threshold"])), ids[0], ids[1])


def _levels(variable: Variable, by_position: dict[int, int]) -> Levels:
    children = {_built_in(variable.levels[k]): child for k, child in by_position.items()}
    return Levels(variable, children | _by_code(variable, children))


def _n_written(name: str, sources: Mapping[str, Variable], found: dict[str, int]) -> int:
    """Code has to repeat a column's own condition wherever another condition reads it."""
    if (text := sources[name].description.only_if) is None:
        return 0
    if name not in found:
        read = [one.column for own in condition_of(name, text).clauses for one in own]
        found[name] = len(read) + sum(_n_written(x, sources, found) for x in read if x != name)
    return found[name]


def _is_skipped(name: str, sources: Mapping[str, Variable]) -> Logic:
    """`does_not_apply`, as rules."""
    gate = gate_on(condition_of(name, str(sources[name].description.only_if)), sources)
    is_code = name in gate.columns

    def is_false(one: Range) -> list[Cut | Levels | Logic]:
        ways = _outside(one, sources[one.column])
        if not is_code and sources[one.column].description.only_if is not None:
            empty = [_is_empty(sources[one.column])] if one.is_equality else []
            ways.append(Logic("and", [*empty, _is_skipped(one.column, sources)]))
        return ways

    def is_true(one: Range) -> Logic:
        return Logic("not", [_is_empty(sources[one.column]), *is_false(one)])

    closed = [Logic("or", [way for one in own for way in is_false(one)]) for own in gate.clauses]
    if is_code:
        return Logic("and", [*closed])
    empty = _is_empty(sources[name])
    skipped = Logic("and", [empty, *closed])
    if (filler := filler_range(name, sources[name])) is None:
        return skipped
    is_filler = Logic("not", [empty, *_outside(filler, sources[name])])
    not_open = Logic("not", [Logic("and", [*map(is_true, own)]) for own in gate.clauses])
    return Logic("or", [skipped, Logic("and", [is_filler, not_open])])


def _is_empty(variable: Variable) -> Logic:
    if not variable.is_categorical:
        return Logic("not", [Cut(variable, 0.0, 1, 1)])
    every_level = dict.fromkeys(range(len(variable.levels)), 1)
    return Logic("not", [_levels(variable, every_level)] if every_level else [])


def _outside(one: Range, variable: Variable) -> list[Cut | Levels | Logic]:
    """The ways in which a value can fail a comparison."""
    if variable.is_categorical:
        failing = np.flatnonzero(one.holds(np.arange(float(len(variable.levels)))) == 0).tolist()
        return [_levels(variable, dict.fromkeys(failing, 1))] if failing else []

    def cut(value: float, at_most: int) -> Cut:
        value = -_NEAREST_TO_ZERO if -_NEAREST_TO_ZERO < value < 0 else value
        return Cut(variable, value, at_most, 1 - at_most)

    lows, highs = zip(*one.spans, strict=True)
    ways: list[Cut | Levels | Logic] = []
    for above, below in zip((-math.inf, *highs), (*lows, math.inf), strict=True):
        if above < below:
            bounds = [cut(above, 0)] if above > -math.inf else []
            bounds += [cut(math.nextafter(below, -math.inf), 1)] if below < math.inf else []
            ways.append(Logic("and", [*bounds]))
    return ways


def _by_code(variable: Variable, children: dict[Any, int]) -> dict[str, int]:
    """A labelled column may hold its codes, as whole numbers or as floats. Where a code is also a
    label, only the whole column tells which is meant, so the labels alone are exported.
    """
    codes = dict(variable.description.codes)
    if any(label(code) != level and label(code) in codes for level, code in codes.items()):
        return {}
    return {
        text: child
        for level, child in children.items()
        if (code := codes.get(level)) is not None
        for text in ([code] if isinstance(code, str) else [label(code), repr(float(code))])
    }


def _built_in(level: Any) -> Any:
    return level.item() if isinstance(level, np.generic) else level
