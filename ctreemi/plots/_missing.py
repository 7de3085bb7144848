"""Plots of holes and of what was imputed in them."""

from typing import Any

import numpy as np

from ctreemi import diagnostics
from ctreemi._base.checks import require
from ctreemi._base.writing import PathLike
from ctreemi._data.encoding import label
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import Table
from ctreemi._tree.figures import COLOURS, FONT_SIZE, PALE, finish, literal
from ctreemi.diagnostics._chains import imputed_columns
from ctreemi.plots._panels import panel_grid, single_panel

_MOST_PATTERNS = 25


def patterns(data: Table, path: PathLike | None = None) -> Any:
    """The most common patterns of holes, with the number of rows that have each.

    Parameters
    ----------
    data
        A table with holes.
    path
        A file to save the figure to. Its ending gives the format.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> figure = ctreemi.plots.patterns(ctreemi.datasets.airquality(), "holes.svg")
    """
    table = diagnostics.patterns(data)
    shown = table.head(_MOST_PATTERNS).iloc[:, :100]
    axes = single_panel(2 + 0.32 * shown.shape[1], 1.8 + 0.22 * len(shown))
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
    """The mean of each column's imputed values in each chain. The lines should mix, not drift.

    Parameters
    ----------
    imputations
        The result of `impute`.
    path
        A file to save the figure to. Its ending gives the format.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> imputations = ctreemi.impute(ctreemi.datasets.airquality(), m=5, seed=1)
    >>> figure = ctreemi.plots.traces(imputations)
    """
    groups = list(diagnostics.traces(imputations).groupby("column", sort=False))
    figure, panels = panel_grid([name for name, _ in groups])
    for axes, (_, rows) in zip(panels, groups, strict=False):
        chains = rows.pivot_table("mean", "sweep", "chain")
        axes.plot(chains.index, chains, color=COLOURS[0], alpha=0.45, lw=0.7)
        axes.locator_params(axis="x", integer=True)
        axes.set_xlabel("Sweep", fontsize=FONT_SIZE)
    figure.supylabel("Mean of the imputed values", fontsize=FONT_SIZE)
    return finish(figure, path)


def distributions(imputations: Imputations, path: PathLike | None = None) -> Any:
    """Observed against imputed values: cumulative distributions, or the shares of levels.

    Parameters
    ----------
    imputations
        Several imputations of one table.
    path
        A file to save the figure to. Its ending gives the format.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> imputations = ctreemi.impute(ctreemi.datasets.airquality(), m=5, seed=1)
    >>> figure = ctreemi.plots.distributions(imputations)
    """
    columns = list(imputed_columns(imputations))
    figure, panels = panel_grid([column.variable.name for column, _, _ in columns])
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


def _two_colours() -> Any:
    return require("matplotlib.colors", "plot").ListedColormap([PALE, COLOURS[0]])
