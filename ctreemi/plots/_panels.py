"""Empty figures of one panel or several."""

from collections.abc import Sequence
from typing import Any

from ctreemi._tree.figures import FONT_SIZE, literal, new_figure, tidy

_MOST_PANELS = 24


def single_panel(width: float, height: float) -> Any:
    axes = new_figure(width, height, layout="constrained").subplots()
    tidy(axes)
    return axes


def panel_grid(titles: Sequence[Any]) -> tuple[Any, list[Any]]:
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
