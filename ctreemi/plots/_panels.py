"""Empty figures of one panel or several."""

import math
from collections.abc import Sequence
from typing import Any

from ctreemi._base.limits import at_most
from ctreemi._tree.figures import FONT_SIZE, literal, new_figure, tidy

_MOST_PANELS = 1_000


def single_panel(width: float, height: float) -> Any:
    axes = new_figure(width, height, layout="constrained").subplots()
    tidy(axes)
    return axes


def panel_grid(titles: Sequence[Any]) -> tuple[Any, list[Any]]:
    """A panel for every title: three across, or more once that would be longer than a page."""
    at_most("The panels of the plot", len(titles), _MOST_PANELS, "Plot a part at a time.")
    columns = max(min(len(titles), 3), math.ceil(math.sqrt(len(titles) / 1.7)), 1)
    rows = max(-(-len(titles) // columns), 1)
    figure, panels = new_figure(0.3 + 2.5 * columns, 2.1 * rows, layout="constrained"), []
    for k, title in enumerate(titles):
        panels.append(figure.add_subplot(rows, columns, k + 1))
        panels[-1].set_title(literal(title, 32, 3), fontsize=FONT_SIZE + 1)
        tidy(panels[-1])
    if not titles:
        figure.suptitle("No column was imputed", fontsize=FONT_SIZE)
    return figure, panels
