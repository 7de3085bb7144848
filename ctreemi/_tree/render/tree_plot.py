"""A tree's figure: the first layout that fits the page. Text is never scaled."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ctreemi._base.checks import listing, number, one_of, require, suggestion, whole_number
from ctreemi._tree.drawing.panels import Panel
from ctreemi._tree.drawing.sheet import SMALLEST_FONT, Sheet
from ctreemi._tree.drawing.style import GREYS, PALETTE, Style
from ctreemi._tree.figures import FONT_SIZE, new_figure
from ctreemi._tree.info import Info
from ctreemi._tree.render.figure_words import Content, content_of
from ctreemi._tree.render.sideways import Sideways
from ctreemi._tree.render.top_down import TopDown
from ctreemi._tree.responses.base import Summary
from ctreemi._tree.structure import Structure

LAYOUTS = ("auto", "top-down", "sideways")
_POINTS = 72  # in an inch
_PAGE_WIDTH, _PAGE_HEIGHT = 6.85 * _POINTS, 9.2 * _POINTS  # 174 x 234 mm
_MOST_LEAVES, _MOST_TOP_DOWN = 200, 8


class _Attempt(NamedTuple):
    layout: TopDown | Sideways
    font_size: float
    may_break_words: bool


def plot_tree(
    structure: Structure,
    info: Info,
    summaries: Sequence[Summary],
    *,
    size: float | tuple[float, float] | None = None,
    layout: str = "auto",
    panel: str | None = None,
    labels: bool | Mapping[Any, str] = True,
    digits: int | None = None,
    colors: str | Sequence[Any] | None = None,
    figure: Any = None,
    whole: Structure | None = None,
) -> Any:
    """The keywords are those of `Tree.plot`. `structure` may be the top levels of `whole`."""
    if (n_leaves := len(structure.leaves)) > _MOST_LEAVES:
        raise ValueError(
            f"A plot holds up to {_MOST_LEAVES} leaves, not {n_leaves:,}. Prune it, or give depth."
        )
    layout = one_of("layout", layout, LAYOUTS)
    width, height = _room(size, figure)
    style = Style(
        _colours(colors),
        None if digits is None else whole_number("digits", digits, 0, 12),
        labels is not False,
        _own_labels(labels, structure),
    )
    whole = structure if whole is None else whole
    ids = (np.flatnonzero(whole.nodes["depth"] <= structure.nodes["depth"].max()) + 1).tolist()
    content = content_of(structure, info, _panels(summaries, style, panel), style, whole, ids)
    sheet = _fitted(list(_attempts(content, layout)), width, height)
    width, height = width or sheet.width, height or sheet.height
    if figure is None:
        figure = new_figure(width / _POINTS, height / _POINTS, dpi=150)
    sheet.paint(figure, width, height)
    return figure


def _attempts(content: Content, layout: str) -> Iterator[_Attempt]:
    """From the most readable to the most compact."""
    if layout == "auto" and len(content.sizes) <= _MOST_TOP_DOWN:
        for font_size in (FONT_SIZE, FONT_SIZE - 1):
            yield _Attempt(TopDown(content, True), font_size, False)
    kind = TopDown if layout == "top-down" else Sideways
    for font_size in range(FONT_SIZE, SMALLEST_FONT - 1, -1):
        yield _Attempt(kind(content, True), font_size, False)
    brief = content.with_column_names()
    for own, has_captions in ((content, True), (brief, True), (content, False), (brief, False)):
        yield _Attempt(kind(own, has_captions), SMALLEST_FONT, True)


def _fitted(attempts: list[_Attempt], width: float | None, height: float | None) -> Sheet:
    """If nothing fits, the page grows in the directions that the user left open."""
    most_width, most_height = width or _PAGE_WIDTH, height or _PAGE_HEIGHT
    too_tall: list[tuple[TopDown | Sideways, Sheet]] = []
    for layout, font_size, may_break_words in attempts:
        own_width = width or min(most_width, layout.natural_width())
        sheet = layout.draw(Sheet(own_width, font_size), 0)
        if sheet.is_cramped or (sheet.broke_a_word and not may_break_words):
            continue
        # Until the text is at its smallest, it gives way to the panels.
        wanted = layout.welcome_height / 2 if font_size > SMALLEST_FONT else 0
        if sheet.height + wanted > most_height:
            too_tall.append((layout, sheet))
            continue
        extra = min(most_height - sheet.height, math.inf if height else layout.welcome_height)
        return layout.draw(Sheet(own_width, font_size), extra) if extra else sheet
    if too_tall and height is None:
        layout, sheet = min(too_tall, key=lambda pair: pair[1].size)  # the first with small text
        return layout.draw(Sheet(sheet.width, sheet.size), layout.welcome_height / 2)
    if too_tall:
        least = math.ceil(10 * min(sheet.height for _, sheet in too_tall) / _POINTS) / 10
        raise ValueError(
            f"At this width the tree needs a height of {least:g} inches, for text of "
            f"{SMALLEST_FONT} pt. Give it more room, or a depth."
        )
    if width is None:
        return _widened(next(x.layout for x in attempts if x.may_break_words), most_width)
    sheet = _widened(attempts[-1].layout, width)
    raise ValueError(
        f"The tree is too wide for {width / _POINTS:g} inches; {math.ceil(sheet.width / _POINTS)} "
        "would do. Give it more room, a depth, or another layout."
    )


def _widened(layout: TopDown | Sideways, width: float) -> Sheet:
    while (sheet := layout.draw(Sheet(width, SMALLEST_FONT), 0)).is_cramped:
        width *= 1.15
    return sheet


def _room(size: Any, figure: Any) -> tuple[float | None, float | None]:
    """In points."""
    if figure is not None:
        if not isinstance(figure, require("matplotlib.figure", "plot").FigureBase):
            raise TypeError(
                f"figure must be a matplotlib Figure or SubFigure, not {type(figure).__name__}."
            )
        if size is not None:
            raise ValueError("Give size or figure, not both: a figure has its own size.")
        width, height = figure.bbox.size * _POINTS / figure.dpi
        return width, height
    if size is None:
        return None, None
    if not isinstance(size, tuple | list):
        return _POINTS * number("size, a width in inches,", size, 1, 200), None
    if len(size) != 2:
        raise ValueError(f"size must be a width, or a width and a height, not {size!r}.")
    width, height = (_POINTS * number("size, in inches,", one, 1, 200) for one in size)
    return width, height


def _colours(colors: Any) -> tuple[Any, ...]:
    if colors is None:
        return PALETTE
    if isinstance(colors, str) and colors in ("grey", "gray"):
        return GREYS
    is_colour = require("matplotlib.colors", "plot").is_color_like
    is_several = isinstance(colors, list | tuple | np.ndarray) and not is_colour(colors)
    given = list(colors) if is_several else [colors]
    if not given or not all(map(is_colour, given)):
        raise ValueError(f"colors must be 'grey', a colour or a list of colours, not {colors!r}.")
    return tuple(map(require("matplotlib.colors", "plot").to_rgb, given))


def _own_labels(labels: Any, structure: Structure) -> dict[str, str]:
    if isinstance(labels, bool):
        return {}
    if not isinstance(labels, Mapping):
        raise TypeError("labels must be True, False, or a mapping from columns to their labels.")
    columns = [*structure.outcomes, *(structure.model.columns if structure.model else ())]
    variables = [*structure.predictors, *(column.variable for column in columns)]
    known = {str(name) for one in variables for name in (one.name, one.column_name)}
    for name in labels:
        if str(name) not in known:
            raise ValueError(
                f"labels names {name!r}, which the tree lacks.{suggestion(name, known)}"
            )
    return {str(name): str(text) for name, text in labels.items()}


def _panels(summaries: Sequence[Summary], style: Style, name: str | None) -> list[Panel]:
    """An outcome that lacks the panel which was asked for keeps its first."""
    offered = [one.panels(style) | {"text": one.text_panel(style)} for one in summaries]
    known = dict.fromkeys(kind for own in offered for kind in own)
    if name is not None and (not isinstance(name, str) or name not in known):
        raise ValueError(f"For this tree, panel must be one of {listing(known)}, not {name!r}.")
    return [own.get(name or "", next(iter(own.values()))) for own in offered]
