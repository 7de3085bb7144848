"""What explains the panels: their axes, keys and notes."""

from collections.abc import Sequence

from ctreemi._tree.drawing.panels import Cell, Panel, draw_fill, draw_marker
from ctreemi._tree.drawing.scales import Scale, Tick
from ctreemi._tree.drawing.sheet import FAINT, MUTED, Sheet, tied

MARGIN = 4
_TICK, _GAP, _SWATCH = 2, 4, 13


def upright_ticks(sheet: Sheet, scale: Scale, height: float) -> list[Tick]:
    return scale.ticks(height, lambda _: sheet.leading * (1.4 if height > 30 else 1))


def level_ticks(sheet: Sheet, panel: Panel, width: float) -> list[Tick]:
    """Of the scale that runs from left to right, with room for any counts under them."""
    scale = panel.across or panel.scale
    if scale is None:
        return []
    start = [Tick(scale.low, "")]
    counts = (text for leaf in range(len(panel.captions)) for text in panel.counts(leaf, start))
    least = sheet.widest(counts, small=True)
    return scale.ticks(width, lambda text: max(sheet.measure(text, small=True), least) + _GAP)


def axis_width(sheet: Sheet, ticks: Sequence[Tick]) -> float:
    return sheet.widest((tick.text for tick in ticks), small=True) + _TICK + 2


def draw_grid(sheet: Sheet, scale: Scale, ticks: Sequence[Tick], cell: Cell) -> None:
    for tick in ticks:
        sheet.line(*cell.at(scale.place(tick.value), [0, 1]), FAINT, 0.4, layer=0)


def draw_upright_axis(sheet: Sheet, scale: Scale, ticks: Sequence[Tick], cell: Cell) -> None:
    sheet.line(*cell.at([0, 1], 0))
    for tick in ticks:
        x, y = cell.at(scale.place(tick.value), 0)
        sheet.line([x - _TICK, x], y)
        sheet.write(x - _TICK - 1, y - sheet.leading / 2, [tick.text], "right", small=True)


def draw_level_axis(sheet: Sheet, scale: Scale, ticks: Sequence[Tick], cell: Cell) -> float:
    """Under the cell. Return where it ends."""
    y = cell.top + cell.height
    sheet.line([cell.left, cell.left + cell.width], y)
    for tick in ticks:
        sheet.line(cell.left + scale.place(tick.value) * cell.width, [y, y + _TICK])
    return write_at_ticks(sheet, scale, ticks, [one.text for one in ticks], cell, y + _TICK)


def write_at_ticks(
    sheet: Sheet, scale: Scale, ticks: Sequence[Tick], texts: Sequence[str], cell: Cell, top: float
) -> float:
    for tick, text in zip(ticks, texts, strict=False):
        width = sheet.measure(text, small=True)
        sheet.is_cramped |= width > cell.width + 10
        start, end = scale.span(tick, cell.width, width)
        sheet.write(cell.left + (start + end) / 2, top, [text], "center", small=True, colour=MUTED)
    return top + sheet.leading if texts else top


def caption_lines(sheet: Sheet, parts: Sequence[str], width: float) -> list[str]:
    """A part is broken only if it is longer than a line."""
    fitting = (tied(part) if sheet.measure(part, small=True) <= width else part for part in parts)
    return sheet.wrap(" ".join(fitting), width, small=True)


def finish_sheet(sheet: Sheet, top: float, panels: Sequence[Panel], notes: Sequence[str]) -> Sheet:
    """Add the keys and the notes."""
    for panel in panels:
        if panel.key:
            top = _draw_key(sheet, panel, top + _GAP)
    said = dict.fromkeys([*(note for panel in panels for note in panel.notes), *notes])
    lines = sheet.wrap(" ".join(said), sheet.width - 2 * MARGIN, small=True)
    sheet.height = sheet.write(MARGIN, top + _GAP, lines, small=True, colour=MUTED) + MARGIN
    return sheet


def _draw_key(sheet: Sheet, panel: Panel, top: float) -> float:
    x, bottom, right = float(MARGIN), top, sheet.width - MARGIN
    for text, fill, marker in panel.key:
        lines = sheet.wrap(text, right - MARGIN - _SWATCH - 3, small=True)
        width = _SWATCH + 3 + sheet.widest(lines, small=True)
        if x + width > right and x > MARGIN:
            x, top = MARGIN, bottom + 1.5
        cell = Cell(x, top - 0.5, _SWATCH, sheet.leading + 1, is_upright=False)
        if marker is None:
            draw_fill(sheet, *cell.block(0, 1, sheet.leading), fill)
        else:
            draw_marker(sheet, *cell.at(0.7, 0.5), marker, fill.colour)
        bottom = max(bottom, sheet.write(x + _SWATCH + 3, top, lines, small=True))
        x += width + 2 * _GAP
    return bottom
