"""Plots of holes and of what was imputed in them."""

from typing import Any

import numpy as np

from ctreemi import diagnostics
from ctreemi._base.checks import require
from ctreemi._base.writing import PathLike
from ctreemi._data.columns import Floats, Variable
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import Table
from ctreemi._tree.figures import COLOURS, FONT_SIZE, PALE, finish, literal
from ctreemi.diagnostics._chains import imputed_columns
from ctreemi.plots._panels import panel_grid, single_panel
from ctreemi.tables._wording import level_of

_MOST_PATTERNS = 25
_MOST_COLUMNS = 40  # beyond which the complete ones are only counted
_MOST_LEVELS = 12
_SIDES = ("observed", "imputed")


def patterns(data: Table, path: PathLike | None = None) -> Any:
    """The patterns of holes, with the number of rows that have each. The rarest share a line.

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
    lines = [f"Patterns: {len(table):,}; dark is missing"]
    if table.shape[1] > _MOST_COLUMNS and (is_holed := table.any().to_numpy()).any():
        lines.append(f"Complete columns, not shown: {np.sum(~is_holed):,}")
        table = table.loc[:, is_holed]
    shown, rest = table.iloc[:_MOST_PATTERNS].astype(float), table.iloc[_MOST_PATTERNS:]
    counts = [f"{count:,}" for count in shown.index]
    grid = shown.to_numpy()
    if len(rest):
        grid = np.vstack([grid, np.average(rest, axis=0, weights=rest.index)])
        counts.append(f"other {rest.index.to_numpy().sum():,}")
        lines.append(f"The last line joins the rarest {len(rest):,}, shaded by the share missing")
    axes = single_panel(max(2 + 0.25 * grid.shape[1], 4.5), 2 + 0.22 * len(grid))
    axes.pcolormesh(grid, cmap=_shades(), vmin=0, vmax=1, edgecolors="white", lw=1)
    axes.set_xticks(
        np.arange(shown.shape[1]) + 0.5, [literal(n, 24, 1) for n in shown], rotation=45, ha="right"
    )
    axes.set_yticks(np.arange(len(grid)) + 0.5, counts)
    axes.invert_yaxis()
    axes.set_ylabel("Rows", fontsize=FONT_SIZE)
    axes.set_title("\n".join(lines), fontsize=FONT_SIZE)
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
        draw = _draw_shares if column.variable.is_categorical else _draw_curves
        draw(axes, column.variable, observed, fills.ravel())
    drawn = {column.variable.name for column, _, _ in columns}
    imputed = [column.variable.name for column in imputations.columns if column.n_imputed]
    if others := ", ".join(str(name) for name in imputed if name not in drawn):
        text = f"Not drawn, as no cell is observed, or none is imputed in every copy: {others}"
        width = int(14 * figure.get_figwidth())
        figure.suptitle(literal(text, width, len(text)), fontsize=FONT_SIZE)
    if columns:
        panels[0].legend(fontsize=FONT_SIZE - 1, frameon=False)
    figure.supylabel("Share, or cumulative share", fontsize=FONT_SIZE)
    return finish(figure, path)


def level_shares(
    variable: Variable, observed: Floats, imputed: Floats
) -> list[tuple[str, float, float]]:
    """Each level's name and its share on both sides. Of many, the rarest are joined as one."""
    names = [level_of(variable, level) for level in variable.levels]
    shares = np.array(
        [np.bincount(x.astype(int), minlength=len(names)) / len(x) for x in (observed, imputed)]
    )
    if len(names) > _MOST_LEVELS:
        kept = np.sort(np.argsort(-shares.max(axis=0), kind="stable")[: _MOST_LEVELS - 1])
        names = [*(names[k] for k in kept), f"{len(names) - len(kept):,} others"]
        shares = np.column_stack([shares[:, kept], np.delete(shares, kept, axis=1).sum(axis=1)])
    return list(zip(names, *shares.tolist(), strict=True))


def _draw_shares(axes: Any, variable: Variable, observed: Floats, imputed: Floats) -> None:
    names, *sides = zip(*level_shares(variable, observed, imputed), strict=True)
    places = np.arange(len(names))
    for side, shares in enumerate(sides):
        axes.bar(places + 0.4 * side - 0.2, shares, 0.4, color=COLOURS[side], label=_SIDES[side])
    turn = 30 if len(names) <= 6 else 60
    axes.set_xticks(places, [literal(name, 14, 1) for name in names], rotation=turn, ha="right")


def _draw_curves(axes: Any, variable: Variable, observed: Floats, imputed: Floats) -> None:
    grid = np.linspace(0, 1, 200)
    for side, values in enumerate((observed, imputed)):
        cuts = np.quantile(values, grid)
        cuts = cuts.astype("M8[s]") if variable.kind == "date" else cuts
        axes.plot(cuts, grid, ls=("-", "--")[side], color=COLOURS[side], label=_SIDES[side])


def _shades() -> Any:
    colours = require("matplotlib.colors", "plot")
    return colours.LinearSegmentedColormap.from_list("holes", [PALE, COLOURS[0]])
