"""Estimates with their intervals, in words and as a panel."""

from collections.abc import Callable

import numpy as np

from ctreemi._data.columns import Floats
from ctreemi._tree.drawing.panels import Intervals
from ctreemi._tree.drawing.scales import Percent
from ctreemi._tree.drawing.style import Style

INTERVALS_NOTE = "Intervals are 95%, and conditional on the tree."


def estimate_parts(values: Floats, write: Callable[[float], str], unit: str = "") -> list[str]:
    """From an estimate and its bounds, which are NaN if it has none."""
    estimate, lower, upper = values
    interval = [f"[{write(lower)}, {write(upper)}]"] if lower <= upper else []
    return [f"{write(estimate)}{unit}", *interval]


def share_panel(style: Style, title: str, shares: Floats, bounds: Floats | None) -> Intervals:
    values = np.column_stack(
        [shares, np.full((len(shares), 2), np.nan) if bounds is None else bounds]
    )
    return Intervals(
        style=style,
        title=f"{title} (%)",
        captions=[estimate_parts(own, style.percent, "%") for own in values],
        caption_title="Share",
        notes=[] if np.isnan(values[:, 1]).all() else [INTERVALS_NOTE],
        scale=Percent(0, min(1, 1.1 * np.nanmax(values)) if 0 < np.nanmax(values) < 0.4 else 1),
        values=values[:, None],
        has_bars=True,
    )
