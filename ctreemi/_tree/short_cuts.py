"""Cuts for a reader: the fewest digits that divide a node's training rows as the exact cut does."""

import math
from collections.abc import Iterator, Sequence
from decimal import ROUND_CEILING, Decimal
from functools import cached_property

import numpy as np

from ctreemi._data.columns import Column, Variable
from ctreemi._tree.members import values_in
from ctreemi._tree.structure import ShortCut, Structure

_PLAIN_DIGITS = 3  # a cut with no more is shown as it is
_UNITS_OF_TIME = (86_400, 3_600, 60, 1)


def with_short_cuts(structure: Structure, predictors: Sequence[Column]) -> Structure:
    """Keep the columns that were cut, to shorten the cuts when they are first read.

    Imputations own their values. One table's may be views of the user's, so they are copied.
    """
    columns = {}
    for v in set(structure.nodes["variable"].tolist()):
        if v >= 0:
            columns[v] = predictors[v] if structure.m > 1 else predictors[v].own_copy()
    return structure._replace(short_cuts=_FromRows(structure, columns))


class _FromRows:
    def __init__(self, grown: Structure, columns: dict[int, Column]) -> None:
        self._grown, self._columns = grown, columns
        self._found: dict[int, ShortCut | None] = {}
        self._pairs: dict[int, tuple[float, float] | None] = {}

    def get(self, key: int, /) -> ShortCut | None:
        if key not in self._found:
            self._found[key] = self._shortened(self._nodes[key])
        return self._found[key]

    @cached_property
    def _nodes(self) -> dict[int, int]:
        return {key: node for node, key in enumerate(self._grown.nodes["tests"].tolist())}

    def _shortened(self, node: int) -> ShortCut | None:
        grown, split = self._grown, self._grown.nodes[node]
        v, cut = int(split["variable"]), float(split["threshold"])
        column = self._columns.get(v)
        if column is None or column.variable.is_categorical:
            return None
        if not math.isfinite(cut) or grown.parts_only_skipped(split):
            return None
        if v not in self._pairs:
            self._pairs[v] = self._two_values(v)
        if (pair := self._pairs[v]) is not None:
            return ShortCut(*pair)
        if _is_plain(column.variable, cut):
            return ShortCut(cut)
        _, right = grown.children(node)
        values = values_in(grown, right, column)
        following = float(np.min(values, where=values > cut, initial=math.inf))
        shorter = (one for one in _rounded_up(column.variable, cut) if cut <= one < following)
        return ShortCut(next(shorter, cut))

    def _two_values(self, v: int) -> tuple[float, float] | None:
        values = self._columns[v].every_value()
        if coding := self._grown.skips.codings.get(v):
            values = values[values != coding.value]
        low, high = float(values.min()), float(values.max())
        return (low, high) if low < high and np.all((values == low) | (values == high)) else None


def _is_plain(variable: Variable, cut: float) -> bool:
    if variable.kind != "numeric":
        return cut % _UNITS_OF_TIME[0] == 0
    return cut.is_integer() or float(f"{cut:.{_PLAIN_DIGITS}g}") == cut


def _rounded_up(variable: Variable, cut: float) -> Iterator[float]:
    """Ever more finely."""
    if variable.kind != "numeric":
        yield from (float(math.ceil(cut / unit) * unit) for unit in _UNITS_OF_TIME)
        return
    exact = Decimal(repr(cut))
    for places in range(-int(exact.as_tuple().exponent)):
        yield float(exact.quantize(Decimal(1).scaleb(-places), ROUND_CEILING))
