"""Plots of how well a tree's splits hold up."""

from collections.abc import Mapping
from typing import Any

from ctreemi._base.writing import PathLike
from ctreemi._data.encoding import label
from ctreemi._inference.confirmation import Confirmation
from ctreemi._inference.fixed_tree import RATIOS
from ctreemi._inference.refitting import Sensitivity, Stability
from ctreemi._inference.times import time_outcomes
from ctreemi._tree.figures import COLOURS, FONT_SIZE, finish, literal
from ctreemi.plots._panels import single_panel

_MOST_BARS = 30  # beyond which the empty ones are only counted


def confirmation(result: Confirmation, path: PathLike | None = None) -> Any:
    """Each split's contrast with its interval. A filled point is a confirmed split.

    Hazard, odds and rate ratios are drawn on a logarithmic axis.

    Parameters
    ----------
    result
        What `confirm` returned.
    path
        A file to save the figure to. Its ending gives the format.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> air = ctreemi.datasets.airquality().dropna()
    >>> tree = ctreemi.ctree("Ozone ~ .", air[::2])
    >>> figure = ctreemi.plots.confirmation(ctreemi.confirm(tree, air[1::2]))
    """
    splits = result.splits.to_dict("records")
    axes = single_panel(5.5, 1.1 + 0.32 * len(splits))
    tested = result.splits[result.splits["testable"].astype(bool)]
    are_ratios = "ratio" in tested and len(tested) > 0 and tested["ratio"].notna().all()
    estimate, lower, upper = RATIOS if are_ratios else ("estimate", "lower", "upper")
    for position, split in enumerate(splits):
        if split["testable"]:
            axes.plot([split[lower], split[upper]], [position] * 2, color=COLOURS[0])
            face = COLOURS[0] if split["confirmed"] else "white"
            axes.plot(split[estimate], position, "o", color=COLOURS[0], mfc=face)
    names = [_split_name(split, len(result.omnibus) > 1) for split in splits]
    axes.axvline(1 if are_ratios else 0, color="0.5", lw=0.8)
    if are_ratios:
        _log_axis(axes)
    axes.set(yticks=range(len(splits)), yticklabels=names, ylim=(max(len(splits), 1) - 0.5, -0.5))
    level = f"{100 * (1 - result.info.alpha):g}%"
    contrast = "Ratio of left to right" if are_ratios else "Left less right"
    if time_outcomes(result.tree.structure):
        contrast += " (times in seconds)"
    axes.set_xlabel(f"{contrast}, with {level} interval; filled if confirmed", fontsize=FONT_SIZE)
    return finish(axes.figure, path)


def _log_axis(axes: Any) -> None:
    from matplotlib.ticker import LogLocator

    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()


def _split_name(split: Mapping[Any, Any], with_outcome: bool) -> str:
    name = f"[{split['node_id']}] {split['variable']}"
    if with_outcome:
        name += f" for {split['outcome']}"
    if isinstance(split["level"], str):  # the class or the coefficient that differs most
        name += f": {split['level']}"
    name = literal(name, 40, 2)
    return name if split["testable"] else f"{name} (untestable)"


def stability(result: Stability, path: PathLike | None = None) -> Any:
    """The share of trees that use each variable, anywhere and at the root.

    Parameters
    ----------
    result
        What `ctreemi.stability` returned.
    path
        A file to save the figure to. Its ending gives the format.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> air = ctreemi.datasets.airquality()
    >>> figure = ctreemi.plots.stability(ctreemi.stability("Ozone ~ .", air, m=5, seed=1))
    """
    table = result.variables
    n_unused = len(table)
    if len(table) > _MOST_BARS:
        table = table[table["chosen"] > 0]
    n_unused -= len(table)
    axes = single_panel(5, 1.2 + 0.25 * len(table))
    for column, colour, name in [
        ("chosen", COLOURS[4], "anywhere"),
        ("at_root", COLOURS[0], "at the root"),
    ]:
        axes.barh(range(len(table)), table[column], color=colour, label=name)
    axes.set(
        yticks=range(len(table)), yticklabels=[literal(n, 30, 1) for n in table.index], xlim=(0, 1)
    )
    axes.invert_yaxis()
    unused = f"\nVariables that no tree split on, not shown: {n_unused:,}" if n_unused else ""
    axes.set_xlabel(
        f"Share of {len(result.trees)} trees that split on it{unused}", fontsize=FONT_SIZE
    )
    axes.figure.legend(loc="outside upper center", ncols=2, fontsize=FONT_SIZE, frameon=False)
    return finish(axes.figure, path)


def sensitivity(result: Sensitivity, path: PathLike | None = None) -> Any:
    """For each shift, the agreement of its tree's partition with that of the unshifted tree.

    Parameters
    ----------
    result
        What `ctreemi.sensitivity` returned.
    path
        A file to save the figure to. Its ending gives the format.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> air = ctreemi.datasets.airquality()
    >>> result = ctreemi.sensitivity("Ozone ~ .", air, {"Ozone": [-10, 10]}, m=5, seed=1)
    >>> figure = ctreemi.plots.sensitivity(result)
    """
    table = result.table
    shifts = table.filter(regex="^delta_")
    axes = single_panel(5, 1.3 + 0.22 * len(table))
    kinds = [
        (False, "o", COLOURS[0], "same variables and shape"),
        (True, "X", COLOURS[5], "changed"),
    ]
    for changed, marker, colour, name in kinds:
        rows = table[table["changed"] == changed]
        axes.plot(rows["ari"], rows.index, marker, color=colour, label=name)
    ticks = [", ".join(map(label, point)) for point in shifts.to_numpy().tolist()]
    axes.set(
        yticks=table.index,
        yticklabels=ticks,
        xlim=(min(table["ari"].min(), 0) - 0.05, 1.05),
        ylim=(len(table) - 0.5, -0.5),
    )
    names = ", ".join(str(name).removeprefix("delta_") for name in shifts)
    axes.set_ylabel(literal(f"Shift of {names}", 24, len(names)), fontsize=FONT_SIZE)
    axes.set_xlabel("Adjusted Rand index with the unshifted tree", fontsize=FONT_SIZE)
    axes.figure.legend(loc="outside upper center", ncols=2, fontsize=FONT_SIZE, frameon=False)
    return finish(axes.figure, path)
