"""The root at the left, and a row for each leaf.

A split stands between its children's rows, where no line crosses on its right. So each node has the
whole width for its condition, and a level of the tree costs only a small indent.
"""

import math
from typing import NamedTuple

from ctreemi._tree.drawing import legends
from ctreemi._tree.drawing.legends import MARGIN
from ctreemi._tree.drawing.panels import Cell, Panel
from ctreemi._tree.drawing.scales import Tick
from ctreemi._tree.drawing.sheet import FAINT, MUTED, SMALLEST_FONT, Sheet
from ctreemi._tree.render.figure_words import Content

_GAP, _PAD = 8, 1.5
_LEAST_TEXT, _LEAST_PANEL, _WIDEST_CAPTION = 70, 48, 95
_TREE_SHARE, _TIGHT_TREE_SHARE = 0.52, 0.6  # of the width, at most, unless the tree is deep


class _Column(NamedTuple):
    panel: Panel
    left: float
    width: float
    ticks: list[Tick]
    captions: list[list[str]]
    caption_left: float
    caption_width: float


class Sideways:
    def __init__(self, content: Content, has_captions: bool) -> None:
        self._content, self._has_captions = content, has_captions

    @property
    def welcome_height(self) -> float:
        """What it could use beyond its least."""
        has_curves = any(panel.across for panel in self._content.panels)
        return len(self._content.sizes) * (26 if has_curves else 3)

    def natural_width(self) -> float:
        return math.inf

    def draw(self, sheet: Sheet, extra_height: float) -> Sheet:
        content, depths = self._content, self._content.structure.nodes["depth"].tolist()
        badge = sheet.measure(str(content.ids[-1]), small=True) + 4
        is_tight = sheet.size == SMALLEST_FONT
        roomy = 0 if is_tight else min(badge + 4, 0.15 * sheet.width / max(*depths, 1))
        indent = max(badge / 2 + 2.5, roomy)
        x = [MARGIN + badge / 2 + depth * indent for depth in depths]
        starts = [one + badge / 2 + 3 for one in x]
        texts = [self._text(node) for node in range(len(x))]
        size_width = sheet.widest(["n", *content.sizes.values()]) + _GAP
        ends = [start + sheet.measure(" ".join(t)) for start, t in zip(starts, texts, strict=True)]
        wanted = max(e - size_width if k in content.names else e for k, e in enumerate(ends)) + 4
        most = min(
            (_TIGHT_TREE_SHARE if is_tight else _TREE_SHARE) * sheet.width,
            sheet.width - size_width - len(content.panels) * self._panel_width,
        )
        tree_end = max(min(wanted, most), max(starts) + _LEAST_TEXT)
        size_end = tree_end + size_width
        columns = self._columns(sheet, size_end)
        if sheet.is_cramped:
            return sheet
        lines = [
            sheet.wrap(" ".join(text), (size_end if node in content.names else tree_end) - start)
            for node, (start, text) in enumerate(zip(starts, texts, strict=True))
        ]
        top = self._draw_headings(sheet, columns, size_end)
        row = max(self._least_row(sheet, column) for column in columns)
        y, row, bottom = self._places(sheet, lines, top, row, extra_height)
        for node, own in enumerate(lines):
            self._draw_node(sheet, node, x, y, badge)
            end = self._write_condition(sheet, starts[node], y[node], own, texts[node])
            if node in content.sizes:
                sheet.line([min(end + 3, tree_end + 3), tree_end + 3], y[node], FAINT, 0.4)
                sheet.write(size_end, y[node] - sheet.leading / 2, [content.sizes[node]], "right")
        rows = [y[node] for node in content.sizes]
        end = max(self._draw_column(sheet, column, rows, row, top, bottom) for column in columns)
        notes = content.notes
        if content.names:
            notes = ["A test is that of the split which follows it.", *notes]
        return legends.finish_sheet(sheet, end, content.panels, notes)

    @property
    def _panel_width(self) -> float:
        """What the tree leaves to each, if it can."""
        return _LEAST_PANEL * (2.8 if self._has_captions else 1.8)

    def _text(self, node: int) -> tuple[str, str]:
        """The condition that leads to a node, and what is said of it."""
        content = self._content
        parent = int(content.structure.nodes["parent"][node])
        condition = f"{content.names[parent]} {content.edges[node]}" if node else "All rows"
        said = ", ".join(content.tests[node]) if node in content.tests else content.remarks[node]
        return condition, said and f"({said})"

    def _columns(self, sheet: Sheet, left: float) -> list[_Column]:
        panels = self._content.panels
        share = (sheet.width - MARGIN - left) / len(panels)
        columns = []
        for k, panel in enumerate(panels):
            start, end = left + k * share + _GAP, left + (k + 1) * share
            captions, caption_width = [], 0.0
            if self._has_captions or panel.scale is None:
                most = end - start
                if panel.scale is not None:
                    most = min(_WIDEST_CAPTION * sheet.small / 6, 0.5 * most)
                most = max(most, 25)
                captions = [legends.caption_lines(sheet, own, most) for own in panel.captions]
                caption_width = max(25, *(sheet.widest(own, small=True) for own in captions))
            if panel.scale is None:
                sheet.is_cramped |= end - start < _LEAST_PANEL
                columns.append(_Column(panel, start, end - start, [], captions, start, 0))
                continue
            if panel.across is not None:
                start += legends.axis_width(sheet, legends.upright_ticks(sheet, panel.scale, 60))
            width = end - start - caption_width - (_GAP if captions else 5)
            sheet.is_cramped |= width < _LEAST_PANEL
            ticks = legends.level_ticks(sheet, panel, max(width, _LEAST_PANEL))
            columns.append(
                _Column(panel, start, width, ticks, captions, end - caption_width, caption_width)
            )
        return columns

    def _draw_headings(self, sheet: Sheet, columns: list[_Column], size_end: float) -> float:
        headings = [(size_end - sheet.measure("n", bold=True), ["n"])]
        for panel, left, width, _, _, caption_left, caption_width in columns:
            headings.append((left, sheet.wrap(panel.title, width, bold=True)))
            if caption_width:
                title = sheet.wrap(panel.caption_title, caption_width + MARGIN - 1, bold=True)
                headings.append((caption_left, title))
        bottom = MARGIN + sheet.leading * max(len(lines) for _, lines in headings)
        for left, lines in headings:
            sheet.write(left, bottom - len(lines) * sheet.leading, lines, bold=True)
        sheet.line([MARGIN, sheet.width - MARGIN], bottom + 1.5)
        return bottom + 5

    @staticmethod
    def _least_row(sheet: Sheet, column: _Column) -> float:
        drawn = column.panel.least_breadth + _under(sheet, column)
        return max(drawn, sheet.leading * max(map(len, column.captions), default=1)) + _PAD

    def _places(
        self, sheet: Sheet, lines: list[list[str]], top: float, row: float, extra_height: float
    ) -> tuple[list[float], float, float]:
        """Each node's middle, the height of a leaf's row, and where the rows end."""
        y, end, row_end = [0.0] * len(lines), top, top
        extra, between = extra_height / len(self._content.sizes), None
        heights = [len(own) * sheet.leading + _PAD for own in lines]
        for node in self._from_top():
            if node in self._content.names:
                between = node
                continue
            needed = heights[node] / 2 + (0 if between is None else heights[between])
            y[node] = max(end + needed, row_end + row / 2) + (extra if end > top else extra / 2)
            if between is not None:
                y[between], between = (end + y[node] - heights[node] / 2) / 2, None
            end, row_end = y[node] + heights[node] / 2, y[node] + row / 2
        return y, row + extra, max(end, row_end) + extra / 2

    def _from_top(self) -> list[int]:
        structure, order, pending = self._content.structure, [], [(0, False)]
        while pending:
            node, is_open = pending.pop()
            if is_open or node not in self._content.names:
                order.append(node)
                continue
            parts = [(child, False) for child in structure.children(node)]
            parts.insert(len(parts) // 2, (node, True))
            pending += reversed(parts)
        return order

    def _draw_node(
        self, sheet: Sheet, node: int, x: list[float], y: list[float], badge: float
    ) -> None:
        content, height = self._content, sheet.leading + 0.5
        if node:
            parent = content.structure.nodes["parent"][node]
            sheet.line([x[parent], x[parent], x[node]], [y[parent], y[node], y[node]])
        fill, radius = (content.style.pale, 3.5) if node in content.names else ("white", 0.5)
        sheet.plate(x[node], y[node], badge, height, fill, MUTED, radius)
        top = y[node] - sheet.leading / 2
        sheet.write(x[node], top, [str(content.ids[node])], "center", small=True)

    @staticmethod
    def _write_condition(
        sheet: Sheet, x: float, y: float, lines: list[str], text: tuple[str, str]
    ) -> float:
        """What is said of the node is paler, if it stays on one line. Return the right edge."""
        top, said = y - len(lines) * sheet.leading / 2, text[1]
        if said and lines[-1].endswith(said):
            rest = lines[-1].removesuffix(said)
            last = top + (len(lines) - 1) * sheet.leading
            sheet.write(x + sheet.measure(rest), last, [said], small=True, colour=MUTED)
            sheet.write(x, top, list(filter(None, [*lines[:-1], rest.rstrip()])))
        else:
            sheet.write(x, top, lines)
        return x + sheet.widest(lines)

    @staticmethod
    def _draw_column(
        sheet: Sheet, column: _Column, rows: list[float], row: float, top: float, bottom: float
    ) -> float:
        panel, left, width, ticks, captions, caption_left, _ = column
        for y, lines in zip(rows, captions, strict=False):
            sheet.write(caption_left, y - len(lines) * sheet.leading / 2, lines, small=True)
        if panel.scale is None:
            return bottom
        whole = Cell(left, top, width, bottom - top + 1, is_upright=False)
        height = row - _PAD - _under(sheet, column) - (3 if row > 30 else 0)
        upright = legends.upright_ticks(sheet, panel.scale, height) if panel.across else []
        for leaf, y in enumerate(rows):
            if panel.across is None:
                panel.draw(sheet, leaf, Cell(left, y - row / 2, width, row, is_upright=False))
                continue
            cell = Cell(left, y - row / 2 + _PAD, width, height, is_upright=True)
            legends.draw_grid(sheet, panel.scale, upright, cell)
            legends.draw_upright_axis(sheet, panel.scale, [] if leaf else upright, cell)
            panel.draw(sheet, leaf, cell)
            counts = panel.counts(leaf, ticks)
            legends.write_at_ticks(sheet, panel.across, ticks, counts, cell, cell.top + height)
        if panel.across is None:
            legends.draw_grid(sheet, panel.scale, ticks, whole)
        end = legends.draw_level_axis(sheet, panel.across or panel.scale, ticks, whole)
        title = sheet.wrap(panel.across_title, width + _GAP, small=True)
        return sheet.write(left + width / 2, end, title, "center", small=True)


def _under(sheet: Sheet, column: _Column) -> float:
    """The height of the counts under a curve."""
    return sheet.leading if column.panel.counts(0, column.ticks) else 0
