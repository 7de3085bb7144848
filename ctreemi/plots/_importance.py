"""The plot of a forest's variable importance."""

from typing import Any

import pandas as pd

from ctreemi._base.checks import whole_number
from ctreemi._base.limits import at_most
from ctreemi._base.writing import PathLike
from ctreemi._forest.forest import Forest
from ctreemi._tree.figures import COLOURS, FONT_SIZE, finish, literal
from ctreemi.plots._panels import single_panel

_MOST_SHOWN = 1_000


def importance(result: Forest | pd.DataFrame, path: PathLike | None = None, most: int = 30) -> Any:
    """Each predictor's importance with its interval. A point is filled if that lies above 0.

    Parameters
    ----------
    result
        A forest, or the table from its `variable_importance`.
    path
        A file to save the figure to. Its ending gives the format.
    most
        How many predictors to show, from the top of the table.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> forest = ctreemi.cforest("Ozone ~ .", ctreemi.datasets.airquality(), 50)
    >>> figure = ctreemi.plots.importance(forest.variable_importance(conditional=True))
    """
    table = result.variable_importance() if isinstance(result, Forest) else result
    if not isinstance(table, pd.DataFrame) or not {"importance", "lower", "upper"} <= set(table):
        raise TypeError("result must be a forest, or the table from its variable_importance.")
    shown = table.head(whole_number("most", most, 1))
    at_most("The predictors in the plot", len(shown), _MOST_SHOWN, "Lower most.")
    axes, places = single_panel(5.5, 1 + 0.24 * len(shown)), range(len(shown))
    axes.axvline(0, color="0.5", lw=0.8)
    axes.hlines(places, shown["lower"], shown["upper"], color=COLOURS[0])
    faces = [COLOURS[0] if lower > 0 else "white" for lower in shown["lower"]]
    axes.scatter(shown["importance"], places, 24, faces, edgecolors=COLOURS[0], zorder=3)
    names = [literal(name, 30, 1) for name in shown.index]
    axes.set(yticks=places, yticklabels=names, ylim=(max(len(shown), 1) - 0.5, -0.5))
    axes.set_xlabel("Rise in squared error when permuted, with 95% interval", fontsize=FONT_SIZE)
    if len(shown) < len(table):
        axes.set_title(f"{len(shown)} of {len(table)} predictors", fontsize=FONT_SIZE)
    return finish(axes.figure, path)
