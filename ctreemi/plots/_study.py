"""The plot of a simulation study."""

from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.writing import PathLike
from ctreemi._tree.figures import COLOURS, FONT_SIZE, finish, literal
from ctreemi.plots._panels import panel_grid


def study(
    summary: pd.DataFrame,
    measure: str,
    x: str,
    panels: str | None = None,
    path: PathLike | None = None,
) -> Any:
    """One measure of a study's summary against a factor, with a line for each method.

    The bars are two Monte Carlo errors. Other factors must have one level, or make the `panels`.

    Parameters
    ----------
    summary
        From `Study.summary`.
    measure
        The one to draw.
    x
        The factor on the horizontal axis.
    panels
        A factor with a panel for each level.
    path
        A file to save the figure to. Its ending gives the format.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> study = ctreemi.simulate({"n": [100, 200], "m": [2]}, 2)
    >>> figure = ctreemi.plots.study(study.summary(), "ari", "n")
    """
    rows = summary[summary["measure"] == measure]
    if rows.empty or rows.duplicated([x, "method", *([] if panels is None else [panels])]).any():
        raise ValueError(f"summary needs one row of {measure!r} for each method, x and panel.")
    # pandas 2.2 cannot count groups if one's key is missing, and `list` would ask it to.
    groups = list(iter(rows.groupby(panels, sort=False, dropna=False))) if panels else [("", rows)]
    figure, frames = panel_grid([f"{panels} {level}" if panels else "" for level, _ in groups])
    methods = rows["method"].unique().tolist()
    is_numeric = pd.api.types.is_numeric_dtype(rows[x]) and not rows[x].hasnans
    for axes, (_, own) in zip(frames, groups, strict=False):
        for k, method in enumerate(methods):
            line = own[own["method"] == method].sort_values(x)
            style = {"color": COLOURS[k % 8], "marker": "osD^vPX*"[k % 8], "ms": 4, "lw": 1}
            places = line[x] if is_numeric else [literal(level, 24, 99) for level in line[x]]
            axes.errorbar(places, line["mean"], 2 * line["mcse"], label=literal(method), **style)
        axes.sharey(frames[0])
        axes.set_xlabel(literal(x), fontsize=FONT_SIZE)
    frames[0].set_ylabel(literal(measure), fontsize=FONT_SIZE)
    figure.set_size_inches(figure.get_size_inches() + np.array([1.4, 0.5]))
    handles = frames[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside right center", fontsize=FONT_SIZE, frameon=False)
    return finish(figure, path)
