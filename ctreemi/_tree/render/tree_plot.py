"""A tree as partykit's users know it. Positions are in inches, so text never shrinks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ctreemi._data.columns import Floats, Variable
from ctreemi._data.encoding import label
from ctreemi._tree.info import Info, StackedInfo
from ctreemi._tree.leaves import LeafSummary
from ctreemi._tree.render.figures import COLOURS, FONT_SIZE, PALE, literal, new_figure, tidy
from ctreemi._tree.render.text import split_texts
from ctreemi._tree.render.wording import edge_conditions, size_text, value_text
from ctreemi._tree.structure import Structure

_MOST_LEAVES = 200
_LEAF_WIDTH, _PANEL_HEIGHT, _PANEL_GAP = 1.3, 1.4, 0.25
_LEFT, _BOTTOM, _TITLE = 0.85, 0.5, 0.45


def plot_tree(structure: Structure, info: Info, summaries: Sequence[LeafSummary]) -> Any:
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
    has_legend = any(summary.shares is not None for summary in summaries)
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
    if isinstance(info, StackedInfo) and depth:
        canvas.text(0.08, 0.06, "p-values are approximate", fontsize=FONT_SIZE - 1, color="0.35")

    for row, (variable, summary) in enumerate(zip(structure.responses, summaries, strict=True)):
        bottom = floor - _TITLE - _PANEL_HEIGHT - row * (_PANEL_HEIGHT + _PANEL_GAP)
        extent = (0.8 * _LEAF_WIDTH / width, _PANEL_HEIGHT / height)
        panels = [
            figure.add_axes(((centre - 0.4 * _LEAF_WIDTH) / width, bottom / height, *extent))
            for centre in x[leaves]
        ]
        _draw_panels(panels, variable, summary)
    return figure


def _draw_panels(panels: list[Any], variable: Variable, summary: LeafSummary) -> None:
    for leaf, axes in enumerate(panels):
        if summary.curves is not None:
            curve, longest = summary.curves[leaf], max(one.times[-1] for one in summary.curves)
            times, survival = np.append(0, curve.times), np.append(1, curve.survival)
            axes.step(times, survival, where="post", color=COLOURS[0], lw=1.2)
            axes.set(xlim=(0, longest or 1), ylim=(0, 1.03))
            axes.locator_params(axis="x", nbins=3)
            axes.set_xlabel(literal(variable.source, 20, 1), fontsize=FONT_SIZE - 1, labelpad=1)
        elif summary.shares is not None:
            _draw_shares(axes, summary.shares[leaf])
        elif summary.box is not None:
            _draw_box(axes, summary.box[leaf], summary.prediction[leaf])
            low, high = (
                min(summary.box.min(), summary.prediction.min()),
                max(summary.box.max(), summary.prediction.max()),
            )
            margin = 0.06 * (high - low) or 1
            axes.set_ylim(low - margin, high + margin)
        tidy(axes)
        axes.tick_params(labelleft=leaf == 0)
        axes.yaxis.offsetText.set(visible=leaf == 0, fontsize=FONT_SIZE - 1)
    first, name = panels[0], "Survival" if summary.curves else variable.name
    first.set_ylabel(literal(name, 24, 2), fontsize=FONT_SIZE)
    if variable.kind in ("date", "duration"):
        first.yaxis.set_major_formatter(lambda value, _: value_text(variable, value)[:10])
    if summary.shares is not None:
        shown = slice(None, 12)
        panels[-1].legend(
            panels[-1].patches[shown][::-1],
            [literal(label(level), 20, 1) for level in list(variable.levels)[shown]][::-1],
            loc="center left",
            bbox_to_anchor=(1.02, 0.5),
            fontsize=FONT_SIZE - 1,
            frameon=False,
            labelspacing=0.2,
        )


def _draw_shares(axes: Any, shares: Floats) -> None:
    for k, (share, below) in enumerate(zip(shares, np.cumsum(shares) - shares, strict=True)):
        turn, colour = divmod(k, len(COLOURS))
        hatch = ("", "///", "...", "xx")[turn % 4]
        axes.bar(
            0, share, 0.7, below, color=COLOURS[colour], hatch=hatch, edgecolor="white", lw=0.5
        )
    axes.set(xlim=(-0.5, 0.5), ylim=(0, 1), xticks=[])


def _draw_box(axes: Any, box: Floats, mean: float) -> None:
    parts = dict(zip(("whislo", "q1", "med", "q3", "whishi"), box, strict=True), mean=mean)
    axes.bxp(
        [parts],
        widths=0.5,
        showfliers=False,
        showmeans=True,
        patch_artist=True,
        boxprops={"facecolor": PALE, "linewidth": 0.8},
        medianprops={"color": "black"},
        meanprops={"marker": "D", "markersize": 3.5, "mfc": COLOURS[5], "mec": "none"},
    )
    axes.set_xticks([])
