"""A tree as partykit's users know it. Positions are in inches, so text never shrinks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ctreemi._tree.figures import FONT_SIZE, PALE, literal, new_figure, tidy
from ctreemi._tree.info import Info
from ctreemi._tree.render.conditions import edge_conditions
from ctreemi._tree.render.text import split_texts
from ctreemi._tree.responses.base import Summary
from ctreemi._tree.structure import Structure
from ctreemi._tree.value_text import size_text

_MOST_LEAVES = 200
_LEAF_WIDTH, _PANEL_HEIGHT, _PANEL_GAP = 1.3, 1.4, 0.25
_LEFT, _BOTTOM, _TITLE = 0.85, 0.5, 0.45


def plot_tree(structure: Structure, info: Info, summaries: Sequence[Summary]) -> Any:
    leaves, nodes = structure.leaves, structure.nodes
    if len(leaves) > _MOST_LEAVES:
        raise ValueError(
            f"A plot holds up to {_MOST_LEAVES} leaves, not {len(leaves):,}. Prune it."
        )
    edges = {
        child: literal(edge.values_text().replace("<=", "\u2264", 1), 17, 7)
        for child, edge in edge_conditions(structure).items()
    }
    names = {
        node: literal(structure.split_variable(node).name, 20) for node in structure.inner_nodes
    }
    extra_lines = sum(max((t.count("\n") for t in d.values()), default=0) for d in (edges, names))
    step = 1.0 + 0.14 * extra_lines
    has_legend = any(summary.has_legend for summary in summaries)
    floor = _BOTTOM + len(summaries) * (_PANEL_HEIGHT + _PANEL_GAP) - _PANEL_GAP + _TITLE
    depth = int(nodes["depth"].max())
    width = _LEFT + len(leaves) * _LEAF_WIDTH + (1.6 if has_legend else 0.3)
    height = floor + depth * step + (0.55 if depth else 0)
    figure = new_figure(width, height)
    canvas = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(0, height))
    canvas.axis("off")

    x, y = np.zeros(len(nodes)), floor + (depth - nodes["depth"]) * step
    x[leaves] = _LEFT + (np.arange(len(leaves)) + 0.5) * _LEAF_WIDTH
    for node in structure.inner_nodes[::-1]:
        children = list(structure.children(node))
        x[node] = (x[children[0]] + x[children[-1]]) / 2
    centred = {"ha": "center", "va": "center", "fontsize": FONT_SIZE}
    for child, text in edges.items():
        parent = nodes["parent"][child]
        # Down from a shared bar, so that each label has its own column.
        bend = y[parent]
        end = y[child] if nodes["variable"][child] >= 0 else floor
        canvas.plot(
            [x[parent], x[child], x[child]], [bend, bend, end], color="0.35", lw=0.8, zorder=1
        )
        plate = {"boxstyle": "square,pad=0.15", "fc": "white", "ec": "none"}
        canvas.text(x[child], y[parent] - step / 2, text, bbox=plate, **centred)
    for (node, name), test in zip(names.items(), split_texts(structure, info), strict=True):
        frame = {"boxstyle": "round,pad=0.4", "fc": PALE, "ec": "0.25", "lw": 0.8}
        canvas.text(
            x[node], y[node], f"[{node + 1}] {name}\n{test}", bbox=frame, zorder=4, **centred
        )
    for leaf in leaves:
        size = size_text(nodes["weight"][leaf] / info.m)
        canvas.text(x[leaf], floor - _TITLE / 2, f"[{leaf + 1}]\nn = {size}", **centred)
    if info.plot_note and depth:
        canvas.text(0.08, 0.06, info.plot_note, fontsize=FONT_SIZE - 1, color="0.35")

    for row, summary in enumerate(summaries):
        bottom = floor - _TITLE - _PANEL_HEIGHT - row * (_PANEL_HEIGHT + _PANEL_GAP)
        extent = (0.8 * _LEAF_WIDTH / width, _PANEL_HEIGHT / height)
        panels = [
            figure.add_axes(((centre - 0.4 * _LEAF_WIDTH) / width, bottom / height, *extent))
            for centre in x[leaves]
        ]
        _draw_panels(panels, summary)
    return figure


def _draw_panels(panels: list[Any], summary: Summary) -> None:
    for leaf, axes in enumerate(panels):
        summary.draw(axes, leaf)
        tidy(axes)
        axes.tick_params(labelleft=leaf == 0)
        axes.yaxis.offsetText.set(visible=leaf == 0, fontsize=FONT_SIZE - 1)
    summary.label_panels(panels)
