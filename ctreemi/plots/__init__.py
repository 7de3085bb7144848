"""Plots of holes, imputations and inference. Each returns its figure, saved to any `path`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ctreemi import diagnostics
from ctreemi._base.checks import require
from ctreemi._base.writing import PathLike
from ctreemi._data.encoding import label
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import Table
from ctreemi._inference.confirmation import Confirmation
from ctreemi._inference.refitting import Sensitivity, Stability
from ctreemi._tree.figures import COLOURS, FONT_SIZE, PALE, finish, literal, new_figure, tidy
from ctreemi.diagnostics._chains import imputed_columns

__all__ = [
    "confirmation",
    "distributions",
    "patterns",
    "sensitivity",
    "stability",
    "study",
    "traces",
]

_MOST_PANELS = 24
_MOST_PATTERNS = 25


def patterns(data: Table, path: PathLike | None = None) -> Any:
    """The most common patterns of holes, with the number of rows that have each."""
    table = diagnostics.patterns(data)
    shown = table.head(_MOST_PATTERNS).iloc[:, :100]
    axes = _single(2 + 0.32 * shown.shape[1], 1.8 + 0.22 * len(shown))
    axes.pcolormesh(shown, cmap=_two_colours(), vmin=0, vmax=1, edgecolors="white", lw=1)
    axes.set_xticks(
        np.arange(shown.shape[1]) + 0.5, [literal(n, 24, 1) for n in shown], rotation=45, ha="right"
    )
    axes.set_yticks(np.arange(len(shown)) + 0.5, [f"{count:,}" for count in shown.index])
    axes.invert_yaxis()
    axes.set_ylabel("Rows", fontsize=FONT_SIZE)
    axes.set_title(f"{len(shown)} of {len(table):,} patterns; dark is missing", fontsize=FONT_SIZE)
    return finish(axes.figure, path)


def traces(imputations: Imputations, path: PathLike | None = None) -> Any:
    """The mean of each column's imputed values in each chain. The lines should mix, not drift."""
    groups = list(diagnostics.traces(imputations).groupby("column", sort=False))
    figure, panels = _grid([name for name, _ in groups])
    for axes, (_, rows) in zip(panels, groups, strict=False):
        chains = rows.pivot_table("mean", "sweep", "chain")
        axes.plot(chains.index, chains, color=COLOURS[0], alpha=0.45, lw=0.7)
        axes.locator_params(axis="x", integer=True)
        axes.set_xlabel("Sweep", fontsize=FONT_SIZE)
    figure.supylabel("Mean of the imputed values", fontsize=FONT_SIZE)
    return finish(figure, path)


def distributions(imputations: Imputations, path: PathLike | None = None) -> Any:
    """Observed against imputed values: cumulative distributions, or the shares of levels."""
    columns = list(imputed_columns(imputations))
    figure, panels = _grid([column.variable.name for column, _, _ in columns])
    for axes, (column, observed, fills) in zip(panels, columns, strict=False):
        levels = [literal(label(level), 12, 1) for level in column.variable.levels]
        for side, (name, values) in enumerate(
            {"observed": observed, "imputed": fills.ravel()}.items()
        ):
            style = {"color": COLOURS[side], "label": name}
            if levels:
                shares = np.bincount(values.astype(int), minlength=len(levels)) / len(values)
                axes.bar(np.arange(len(levels)) + 0.4 * side - 0.2, shares, 0.4, **style)
            else:
                grid = np.linspace(0, 1, 200)
                cuts = np.quantile(values, grid)
                axes.plot(
                    cuts.astype("M8[s]") if column.variable.kind == "date" else cuts,
                    grid,
                    ls=("-", "--")[side],
                    **style,
                )
        if 0 < len(levels) <= 12:
            axes.set_xticks(range(len(levels)), levels, rotation=30, ha="right")
    if columns:
        panels[0].legend(fontsize=FONT_SIZE - 1, frameon=False)
    figure.supylabel("Share, or cumulative share", fontsize=FONT_SIZE)
    return finish(figure, path)


def confirmation(result: Confirmation, path: PathLike | None = None) -> Any:
    """Each split's contrast with its interval. A filled point is a confirmed split."""
    splits = result.splits.to_dict("records")
    axes = _single(5.5, 1.1 + 0.32 * len(splits))
    for position, split in enumerate(splits):
        if split["testable"]:
            axes.plot([split["lower"], split["upper"]], [position] * 2, color=COLOURS[0])
            face = COLOURS[0] if split["confirmed"] else "white"
            axes.plot(split["estimate"], position, "o", color=COLOURS[0], mfc=face)
    names = [
        literal(
            f"[{s['node_id']}] {s['variable']}"
            + f" for {s['outcome']}" * (len(result.omnibus) > 1),
            30,
            1,
        )
        + " (untestable)" * (not s["testable"])
        for s in splits
    ]
    axes.axvline(0, color="0.5", lw=0.8)
    axes.set(yticks=range(len(splits)), yticklabels=names, ylim=(max(len(splits), 1) - 0.5, -0.5))
    level = f"{1 - result.info.alpha:.0%}"
    axes.set_xlabel(
        f"Left less right, with {level} interval; filled if confirmed", fontsize=FONT_SIZE
    )
    return finish(axes.figure, path)


def stability(result: Stability, path: PathLike | None = None) -> Any:
    """The share of trees that use each variable, anywhere and at the root."""
    table = result.variables.head(30)
    axes = _single(5, 1.2 + 0.25 * len(table))
    for column, colour, name in [
        ("chosen", COLOURS[4], "anywhere"),
        ("at_root", COLOURS[0], "at the root"),
    ]:
        axes.barh(range(len(table)), table[column], color=colour, label=name)
    axes.set(
        yticks=range(len(table)), yticklabels=[literal(n, 30, 1) for n in table.index], xlim=(0, 1)
    )
    axes.invert_yaxis()
    axes.set_xlabel(f"Share of {len(result.trees)} trees that split on it", fontsize=FONT_SIZE)
    axes.figure.legend(loc="outside upper center", ncols=2, fontsize=FONT_SIZE, frameon=False)
    return finish(axes.figure, path)


def sensitivity(result: Sensitivity, path: PathLike | None = None) -> Any:
    """For each shift, the agreement of its tree's partition with that of the unshifted tree."""
    table = result.table
    shifts = table.filter(regex="^delta_")
    axes = _single(5, 1.3 + 0.22 * len(table))
    for changed, marker, name in [(False, "o", "same variables and shape"), (True, "X", "changed")]:
        rows = table[table["changed"] == changed]
        axes.plot(rows["ari"], rows.index, marker, color=COLOURS[5 * changed], label=name)
    ticks = [literal(", ".join(map(label, point)), 30, 1) for point in shifts.to_numpy().tolist()]
    axes.set(
        yticks=table.index, yticklabels=ticks, xlim=(-0.05, 1.05), ylim=(len(table) - 0.5, -0.5)
    )
    names = ", ".join(str(name).removeprefix("delta_") for name in shifts)
    axes.set_ylabel(literal(f"Shift of {names}"), fontsize=FONT_SIZE)
    axes.set_xlabel("Adjusted Rand index with the unshifted tree", fontsize=FONT_SIZE)
    axes.figure.legend(loc="outside upper center", ncols=2, fontsize=FONT_SIZE, frameon=False)
    return finish(axes.figure, path)


def study(
    summary: pd.DataFrame,
    measure: str,
    x: str,
    panels: str | None = None,
    path: PathLike | None = None,
) -> Any:
    """One measure of a study's summary against a factor, with a line for each method.

    The bars are two Monte Carlo errors. Other factors must have one level, or make the `panels`.
    """
    rows = summary[summary["measure"] == measure]
    if rows.empty or rows.duplicated([x, "method", *[panels] * (panels is not None)]).any():
        raise ValueError(f"summary needs one row of {measure!r} for each method, x and panel.")
    groups = list(rows.groupby(panels, sort=False)) if panels else [("", rows)]
    figure, frames = _grid([f"{panels} {level}" if panels else "" for level, _ in groups])
    methods = rows["method"].unique().tolist()
    for axes, (_, own) in zip(frames, groups, strict=False):
        for k, method in enumerate(methods):
            line = own[own["method"] == method].sort_values(x)
            style = {"color": COLOURS[k % 8], "marker": "osD^vPX*"[k % 8], "ms": 4, "lw": 1}
            axes.errorbar(line[x], line["mean"], 2 * line["mcse"], label=literal(method), **style)
        axes.sharey(frames[0])
        axes.set_xlabel(literal(x), fontsize=FONT_SIZE)
    frames[0].set_ylabel(literal(measure), fontsize=FONT_SIZE)
    figure.set_size_inches(figure.get_size_inches() + np.array([1.4, 0.5]))
    handles = frames[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside right center", fontsize=FONT_SIZE, frameon=False)
    return finish(figure, path)


def _two_colours() -> Any:
    return require("matplotlib.colors", "plot").ListedColormap([PALE, COLOURS[0]])


def _single(width: float, height: float) -> Any:
    axes = new_figure(width, height, layout="constrained").subplots()
    tidy(axes)
    return axes


def _grid(titles: Sequence[Any]) -> tuple[Any, list[Any]]:
    shown = titles[:_MOST_PANELS]
    columns = min(max(len(shown), 1), 3)
    rows = max(-(-len(shown) // columns), 1)
    figure, panels = new_figure(0.3 + 2.5 * columns, 2.1 * rows, layout="constrained"), []
    for k, title in enumerate(shown):
        panels.append(figure.add_subplot(rows, columns, k + 1))
        panels[-1].set_title(literal(title, 36, 1), fontsize=FONT_SIZE + 1)
        tidy(panels[-1])
    if len(shown) < len(titles) or not titles:
        figure.suptitle(f"{len(shown)} of {len(titles)} imputed columns", fontsize=FONT_SIZE)
    return figure, panels
