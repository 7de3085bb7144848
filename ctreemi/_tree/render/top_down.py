"""The root at the top, and a column for each leaf. Text keeps to the columns of its own leaves."""

from typing import Any

import numpy as np

from ctreemi._tree.drawing import legends
from ctreemi._tree.drawing.legends import MARGIN
from ctreemi._tree.drawing.panels import Cell, Panel
from ctreemi._tree.drawing.sheet import MUTED, Sheet, tied
from ctreemi._tree.render.figure_words import Content

_NARROWEST, _WIDEST, _LEAST_WIDTH = 44, 105, 210  # a column, and a sheet
_PANEL_HEIGHT, _PAD, _STEM = 84, 3, 7


class TopDown:
    def __init__(self, content: Content, has_captions: bool) -> None:
        self._content, self._has_captions = content, has_captions

    @property
    def welcome_height(self) -> float:
        """What it could use beyond its least."""
        return 0

    def natural_width(self) -> float:
        return max(_LEAST_WIDTH, 40 + _WIDEST * len(self._content.sizes))

    def draw(self, sheet: Sheet, extra_height: float) -> Sheet:
        content = self._content
        scales = [panel.scale for panel in content.panels if panel.scale]
        height = _PANEL_HEIGHT + extra_height / max(len(scales), 1)
        ticks = [tick for one in scales for tick in legends.upright_ticks(sheet, one, height)]
        left = MARGIN + legends.axis_width(sheet, ticks)
        column = (sheet.width - left - MARGIN) / len(content.sizes)
        if column < _NARROWEST:
            sheet.is_cramped = True
            return sheet
        centres = left + column * (np.arange(len(content.sizes)) + 0.5)
        top = self._draw_leaves(sheet, centres, column, self._draw_splits(sheet, centres, column))
        for panel in content.panels:
            top = self._draw_panel(sheet, panel, centres, column, top + _STEM, height)
        return legends.finish_sheet(sheet, top, content.panels, content.notes)

    def _draw_splits(self, sheet: Sheet, centres: Any, column: float) -> float:
        content, structure = self._content, self._content.structure
        x, first, last = np.zeros((3, len(structure.nodes)))
        x[structure.leaves] = first[structure.leaves] = last[structure.leaves] = centres
        for node in reversed(content.names):
            left, *_, right = structure.children(node)
            x[node], first[node], last[node] = (x[left] + x[right]) / 2, first[left], last[right]
        room = np.minimum(2 * np.minimum(x - first, last - x) + column - 4, 190)
        top, depths = float(MARGIN), structure.nodes["depth"]
        starts: dict[int, float] = {}  # of the lines that have yet to reach their nodes
        for depth in range(depths.max()):
            level = [node for node in content.names if depths[node] == depth]
            boxes = {node: self._box_lines(sheet, node, room[node] - 4 * _PAD) for node in level}
            tallest = max(len(name) + len(test) for name, test in boxes.values())
            middle = top + tallest * sheet.leading / 2 + _PAD
            children = {child: node for node in level for child in structure.children(node)}
            edges = {k: sheet.wrap(content.edges[k], room[k], small=True) for k in children}
            for node, (name, test) in boxes.items():
                self._draw_box(sheet, x[node], middle, name, test)
                sheet.line(x[node], [starts.pop(node, middle), middle])
            top = 2 * middle - top + _STEM / 2
            for child, node in children.items():
                sheet.line([x[node], x[child], x[child]], [middle, middle, top])
                starts[child] = sheet.write(x[child], top, edges[child], "center", small=True) + 1
            top = max(starts.values()) + _STEM
        for leaf, start in starts.items():
            sheet.line(x[leaf], [start, top])
        return top

    def _box_lines(self, sheet: Sheet, node: int, width: float) -> tuple[list[str], list[str]]:
        content = self._content
        name = sheet.wrap(f"[{content.ids[node]}] {content.names[node]}", width)
        return name, sheet.wrap(", ".join(content.tests[node]), width, small=True)

    def _draw_box(self, sheet: Sheet, x: float, y: float, name: list[str], test: list[str]) -> None:
        width = max(sheet.widest(name), sheet.widest(test, small=True))
        height = (len(name) + len(test)) * sheet.leading
        sheet.plate(x, y, width + 3 * _PAD, height + 2 * _PAD, self._content.style.pale, MUTED, 4)
        top = sheet.write(x, y - height / 2, name, "center")
        sheet.write(x, top, test, "center", small=True)

    def _draw_leaves(self, sheet: Sheet, centres: Any, column: float, top: float) -> float:
        content, bottom = self._content, top
        for x, (node, size) in zip(centres, content.sizes.items(), strict=True):
            lines = sheet.wrap(f"[{content.ids[node]}] {tied(f'n = {size}')}", column - 4)
            remark = sheet.wrap(content.remarks[node], column - 4, small=True)
            end = sheet.write(x, top + 1, lines, "center")
            bottom = max(bottom, sheet.write(x, end, remark, "center", small=True, colour=MUTED))
        return bottom - _PAD

    def _draw_panel(
        self, sheet: Sheet, panel: Panel, centres: Any, column: float, top: float, height: float
    ) -> float:
        top = sheet.write(MARGIN, top, self._title(sheet, panel.title, bold=True), bold=True)
        if panel.scale is not None:
            top += sheet.leading / 2 + 1
            width = column - min(22, column / 4) if panel.across else column
            cells = [Cell(x - width / 2, top, width, height, True) for x in centres]
            ticks = legends.upright_ticks(sheet, panel.scale, height)
            legends.draw_upright_axis(sheet, panel.scale, ticks, cells[0])
            for leaf, cell in enumerate(cells):
                legends.draw_grid(sheet, panel.scale, ticks, cell)
                panel.draw(sheet, leaf, cell)
            top = self._draw_under(sheet, panel, cells)
        if not self._has_captions and panel.scale is not None:
            return top
        if panel.caption_title:
            top = self._write_heading(sheet, panel.caption_title, top)
        return max(
            sheet.write(x, top, legends.caption_lines(sheet, own, column - 4), "center", small=True)
            for x, own in zip(centres, panel.captions, strict=True)
        )

    def _draw_under(self, sheet: Sheet, panel: Panel, cells: list[Cell]) -> float:
        """Any second axis, and its counts."""
        if (scale := panel.across) is None:
            return cells[0].top + cells[0].height + sheet.leading / 2 + 1
        ticks = legends.level_ticks(sheet, panel, cells[0].width)
        top = max(legends.draw_level_axis(sheet, scale, ticks, cell) for cell in cells)
        title = self._title(sheet, panel.across_title)
        top = sheet.write(sheet.width / 2, top + 1, title, "center", small=True)
        if not panel.counts(0, ticks):
            return top
        top = self._write_heading(sheet, "At risk", top)
        return max(
            legends.write_at_ticks(sheet, scale, ticks, panel.counts(leaf, ticks), cell, top)
            for leaf, cell in enumerate(cells)
        )

    def _write_heading(self, sheet: Sheet, text: str, top: float) -> float:
        lines = self._title(sheet, text, bold=True)
        return sheet.write(MARGIN, top + 2, lines, small=True, bold=True)

    @staticmethod
    def _title(sheet: Sheet, text: str, bold: bool = False) -> list[str]:
        return sheet.wrap(text, sheet.width - 2 * MARGIN, bold=bold)
