"""What all plots share."""

import textwrap
from typing import Any

from ctreemi._base.checks import require
from ctreemi._base.writing import PathLike, replacing

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#666666")
PALE = "#CFE3F0"
FONT_SIZE = 8


def new_figure(width: float, height: float, **options: Any) -> Any:
    return require("matplotlib.pyplot", "plot").figure(figsize=(width, height), **options)


def literal(text: object, width: int = 24, lines: int = 3) -> str:
    """Wrapped, cut short if need be, and with no dollar sign read as mathematics."""
    wrapped = textwrap.fill(str(text), width, max_lines=lines, placeholder=" \u2026")
    if lines == 1 and len(str(text)) > width:
        wrapped = str(text)[: width - 1] + "\u2026"
    return wrapped.replace("$", r"\$")


def tidy(axes: Any) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=FONT_SIZE - 1, length=2)


def finish(figure: Any, path: PathLike | None) -> Any:
    if path is not None:
        with replacing(path) as draft:
            dpi = min(300, 16_000 / max(figure.get_size_inches()))
            kind = draft.suffix[1:].lower() or "png"
            quick = {"pil_kwargs": {"compress_level": 2}} if kind == "png" else {}
            figure.savefig(draft, dpi=dpi, format=kind, **quick)
    return figure
