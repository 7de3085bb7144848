"""A drawing in points from its top left corner. It is laid out in full before any of it is painted,
so a layout that does not fit costs little, and a few collections hold all its lines and shapes.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ctreemi._base.checks import require

SMALLEST_FONT = 6
INK, MUTED, FAINT = "0.1", "0.35", "0.85"
_LEADING = 1.22
_SLACK = 1.05  # letters are wider on a coarse grid of pixels
_TIE = "\u00a0"
_ARCS = np.exp(0.5j * np.pi * (np.arange(4)[:, None] + np.linspace(0, 1, 5)))


class Words(NamedTuple):
    x: float
    baseline: float
    text: str
    size: float
    align: str
    colour: Any
    weight: str


class Stroke(NamedTuple):
    points: Any
    colour: Any
    width: float
    layer: int


class Shape(NamedTuple):
    points: Any
    fill: Any
    edge: Any
    hatch: str
    layer: int


def tied(text: str) -> str:
    """Never broken at its spaces."""
    return text.replace(" ", _TIE)


class Sheet:
    def __init__(self, width: float, font_size: float) -> None:
        self.width, self.height = width, 0.0
        self.size, self.small = font_size, max(font_size - 1, SMALLEST_FONT)
        self.leading = _LEADING * font_size
        self.is_cramped = False  # something lacks the width that it needs
        self.broke_a_word = False
        self.words: list[Words] = []
        self.strokes: list[Stroke] = []
        self.shapes: list[Shape] = []
        fonts = require("matplotlib.font_manager", "plot")
        kinds = (fonts.FontProperties(weight=weight) for weight in ("normal", "bold"))
        self._widths = [_letter_widths(font, fonts.findfont(font)) for font in kinds]

    def measure(self, text: str, small: bool = False, bold: bool = False) -> float:
        return sum(map(self._widths[bold].__getitem__, text)) * (self.small if small else self.size)

    def widest(self, lines: Iterable[str], small: bool = False) -> float:
        return max((self.measure(line, small) for line in lines), default=0)

    def wrap(self, text: str, width: float, small: bool = False, bold: bool = False) -> list[str]:
        """Lines that hold all of the text."""
        lines: list[str] = []
        for word in filter(None, re.split(r"[\x00-\x20]+", text)):
            if lines and self.measure(joined := f"{lines[-1]} {word}", small, bold) <= width:
                lines[-1] = joined
                continue
            lines.append("")
            for letter in word:
                if lines[-1] and self.measure(lines[-1] + letter, small, bold) > width:
                    lines.append("")
                    self.broke_a_word = True
                lines[-1] += letter
        return lines

    def write(
        self,
        x: float,
        top: float,
        lines: Sequence[str],
        align: str = "left",
        *,
        small: bool = False,
        bold: bool = False,
        colour: Any = INK,
    ) -> float:
        """Return where the lines end."""
        size, weight = self.small if small else self.size, "bold" if bold else "normal"
        for k, line in enumerate(lines):
            baseline = top + (k + 0.5) * self.leading + 0.33 * size
            self.words.append(
                Words(x, baseline, line.replace(_TIE, " "), size, align, colour, weight)
            )
        return top + len(lines) * self.leading

    def line(
        self, x: ArrayLike, y: ArrayLike, colour: Any = MUTED, width: float = 0.6, layer: int = 2
    ) -> None:
        """A NaN lifts the pen."""
        self.strokes.append(Stroke(_points(x, y), colour, width, layer))

    def shape(
        self,
        x: ArrayLike,
        y: ArrayLike,
        fill: Any,
        edge: Any = "none",
        hatch: str = "",
        layer: int = 3,
    ) -> None:
        self.shapes.append(Shape(_points(x, y), fill, edge, hatch, layer))

    def plate(
        self, x: float, y: float, width: float, height: float, fill: Any, edge: Any, radius: float
    ) -> None:
        """A box with round corners, about its centre."""
        across, down = width / 2 - radius, height / 2 - radius
        centres = across * np.array([1, -1, -1, 1]) + 1j * down * np.array([1, 1, -1, -1])
        outline = (centres[:, None] + radius * _ARCS).ravel()
        self.shape(x + outline.real, y + outline.imag, fill, edge)

    def paint(self, figure: Any, width: float, height: float) -> None:
        """In the middle of the top of a figure, whose size is given in points."""
        collections = require("matplotlib.collections", "plot")
        margin = (width - self.width) / 2
        axes = figure.add_axes((0, 0, 1, 1), xlim=(-margin, width - margin), ylim=(height, 0))
        axes.set_axis_off()
        for layer, strokes in groupby(sorted(self.strokes, key=_layer), _layer):
            points, colours, widths, _layers = zip(*strokes, strict=True)
            lines = collections.LineCollection(points, colors=colours, linewidths=widths)
            axes.add_collection(lines, autolim=False).set_zorder(layer)
        unhatched = sorted((one for one in self.shapes if not one.hatch), key=_layer)
        for layer, shapes in groupby(unhatched, _layer):
            points, fills, edges, _hatches, _layers = zip(*shapes, strict=True)
            polygons = collections.PolyCollection(points, facecolors=fills, edgecolors=edges)
            axes.add_collection(polygons, autolim=False).set(zorder=layer, linewidth=0.5)
        _paint_hatched(axes, [one for one in self.shapes if one.hatch])
        plain = {"parse_math": False, "usetex": False, "zorder": 5}
        for x, y, text, size, align, colour, weight in self.words:
            axes.text(x, y, text, size=size, ha=align, color=colour, weight=weight, **plain)


def _points(x: ArrayLike, y: ArrayLike) -> Any:
    points = np.empty((max(np.size(x), np.size(y)), 2))
    points[:, 0], points[:, 1] = x, y
    return points


def _layer(mark: Stroke | Shape) -> int:
    return mark.layer


def _paint_hatched(axes: Any, shapes: list[Shape]) -> None:
    """Shapes that look alike make one path, since a pattern is rendered anew for each path."""
    path, patches = require("matplotlib.path", "plot").Path, require("matplotlib.patches", "plot")
    alike = defaultdict(list)
    for points, *look in shapes:
        alike[tuple(look)].append(path(np.vstack([points, points[0]]), closed=True))
    for (fill, edge, hatch, layer), paths in alike.items():
        whole = path.make_compound_path(*paths)
        axes.add_artist(patches.PathPatch(whole, fc=fill, ec=edge, hatch=hatch, lw=0, zorder=layer))


class _Widths(dict[str, float]):
    """Of each letter at a size of 1, measured when it is first met."""

    def __init__(self, font: Any) -> None:
        self._font = font

    def __missing__(self, letter: str) -> float:
        measure = require("matplotlib.textpath", "plot").text_to_path.get_text_width_height_descent
        # Between two others, so that its margins count.
        around, bare = (measure(text, self._font, False)[0] for text in (f"|{letter}|", "||"))
        self[letter] = width = float(_SLACK * (around - bare) / self._font.get_size())
        return width


@lru_cache(maxsize=8)
def _letter_widths(font: Any, file: str) -> _Widths:
    """By the file too, since a family such as "sans-serif" can come to mean another."""
    return _Widths(font)
