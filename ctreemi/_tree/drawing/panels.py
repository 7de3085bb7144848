"""The ways to show an outcome in each leaf. Each works upright and on its side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ctreemi._data.columns import Floats
from ctreemi._tree.drawing.scales import Scale, Tick
from ctreemi._tree.drawing.sheet import INK, MUTED, Sheet
from ctreemi._tree.drawing.style import Fill, Style

_MARKERS = ((4, 0.125), (12, 0), (3, 0.25), (4, 0), (3, 0.75))  # corners, and a part of a turn


class Cell(NamedTuple):
    """A leaf's place on the sheet. Its values run upwards, or else to the right."""

    left: float
    top: float
    width: float
    height: float
    is_upright: bool

    @property
    def breadth(self) -> float:
        return self.width if self.is_upright else self.height

    def at(self, along: ArrayLike, across: ArrayLike) -> tuple[Any, Any]:
        """From shares of its length and of its breadth."""
        along, across = np.asarray(along), np.asarray(across)
        if self.is_upright:
            return self.left + across * self.width, self.top + (1 - along) * self.height
        return self.left + along * self.width, self.top + across * self.height

    def block(self, low: float, high: float, thickness: float) -> tuple[Any, Any]:
        half = min(0.4, thickness / self.breadth / 2)
        return self.at([low, high, high, low], 0.5 + half * np.array([-1, -1, 1, 1]))


class KeyEntry(NamedTuple):
    text: str
    fill: Fill
    marker: int | None = None


@dataclass(frozen=True, kw_only=True)
class Panel:
    """By itself, it has only words."""

    style: Style
    title: str
    captions: Sequence[Sequence[str]]  # each leaf's, in parts that may share a line
    caption_title: str = ""
    remarks: Sequence[str] = ()  # on each leaf; unlike captions, they are never left out
    scale: Scale | None = None
    across: Scale | None = None  # with one, a panel stays upright
    across_title: str = ""
    key: Sequence[KeyEntry] = ()
    notes: Sequence[str] = ()

    @property
    def least_breadth(self) -> float:
        return 8

    def counts(self, leaf: int, ticks: Sequence[Tick]) -> list[str]:
        """A number to write under each tick of `across`, if any."""
        return []

    def draw(self, sheet: Sheet, leaf: int, cell: Cell) -> None:
        pass


@dataclass(frozen=True, kw_only=True)
class Boxes(Panel):
    scale: Scale
    quantiles: Floats  # leaves x 5
    means: Floats

    def draw(self, sheet: Sheet, leaf: int, cell: Cell) -> None:
        least, low, median, high, most = self.scale.place(self.quantiles[leaf])
        thickness = 24 if cell.is_upright else 9
        sheet.line(*cell.at([least, most], 0.5), INK)
        sheet.shape(*cell.block(low, high, thickness), self.style.pale, INK)
        sheet.line(*cell.block(median, median, thickness), INK, 1, layer=4)
        x, y = cell.at(self.scale.place(self.means[leaf]), 0.5)
        draw_marker(sheet, x, y, 3, self.style.colours[0])


@dataclass(frozen=True, kw_only=True)
class Intervals(Panel):
    scale: Scale
    values: Floats  # leaves x series x (estimate, lower, upper)
    reference: float | None = None
    has_bars: bool = False

    @property
    def least_breadth(self) -> float:
        return max(8, 4.5 * self.values.shape[1])

    def draw(self, sheet: Sheet, leaf: int, cell: Cell) -> None:
        if self.reference is not None:
            sheet.line(*cell.at(self.scale.place(self.reference), [0, 1]), MUTED)
        own, colours = self.scale.place(self.values[leaf]), self.style.colours
        for k, (estimate, lower, upper) in enumerate(own):
            across, colour = (k + 1) / (len(own) + 1), colours[k % len(colours)]
            if self.has_bars:
                sheet.shape(*cell.block(0, estimate, 24 if cell.is_upright else 9), self.style.pale)
            if lower <= upper:
                sheet.line(*cell.at([lower, upper], across), colour, 1.1, layer=4)
            if not np.isnan(estimate):
                draw_marker(sheet, *cell.at(estimate, across), k, colour)


@dataclass(frozen=True, kw_only=True)
class Stacks(Panel):
    shares: Floats  # leaves x the entries of the key

    def draw(self, sheet: Sheet, leaf: int, cell: Cell) -> None:
        ends, thickness = np.cumsum(self.shares[leaf]), 34 if cell.is_upright else 14
        for entry, share, end in zip(self.key, self.shares[leaf], ends, strict=True):
            if share > 0:
                draw_fill(sheet, *cell.block(end - share, end, thickness), entry.fill)


@dataclass(frozen=True, kw_only=True)
class Lines(Panel):
    scale: Scale
    across: Scale
    points: Floats  # leaves x (x, y) x points

    @property
    def least_breadth(self) -> float:
        return 15

    def draw(self, sheet: Sheet, leaf: int, cell: Cell) -> None:
        x, y = self.points[leaf]
        points = cell.at(self.scale.place(y), self.across.place(x))
        sheet.line(*points, self.style.colours[0], 1.2)


def draw_marker(sheet: Sheet, x: float, y: float, kind: int, colour: Any) -> None:
    corners, turn = _MARKERS[kind % len(_MARKERS)]
    outline = 2.5 * np.exp(2j * np.pi * (np.arange(corners) / corners - turn))
    sheet.shape(x + outline.real, y + outline.imag, colour, INK, layer=5)


def draw_fill(sheet: Sheet, x: ArrayLike, y: ArrayLike, fill: Fill) -> None:
    sheet.shape(x, y, fill.colour, fill.hatch_colour if fill.hatch else "none", fill.hatch)
    sheet.shape(x, y, "none", "white", layer=4)
