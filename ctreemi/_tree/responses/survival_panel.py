"""Survival curves in a figure, with their bands, censoring marks and numbers at risk."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctreemi._data.columns import Floats, Variable
from ctreemi._tree.drawing.estimates import estimate_parts
from ctreemi._tree.drawing.panels import Cell, Panel
from ctreemi._tree.drawing.scales import Percent, Scale, Tick
from ctreemi._tree.drawing.sheet import INK, Sheet
from ctreemi._tree.drawing.style import Style
from ctreemi._tree.responses.base import Curve

_STEPS = 400  # across a panel: finer than print
_MARK_SPACING = 1.2  # points


def survival_panel(curves: Sequence[Curve], time: Variable, style: Style) -> Panel:
    first = min(curve.times[0] for curve in curves)
    last = max(curve.times[-1] for curve in curves)
    has_bands = curves[0].lower is not None
    # With late entry, nobody is at risk before the first start.
    is_late = any(curve.at_risk is not None and curve.at_risk[0] == 0 for curve in curves)
    start, number = first if is_late else min(first, 0), style.writer([first, last])

    def write(median: float) -> str:
        return number(median) if median < math.inf else "NR"

    medians = np.array([[curve.median, *curve.median_bounds] for curve in curves])
    notes = ["NR: not reached."] if np.isinf(medians).any() else []
    if has_bands:
        notes.insert(
            0,
            "Bands and intervals are 95%, and conditional on the tree. Ticks on a curve mark "
            "censoring; the numbers under it are at risk.",
        )
    return Steps(
        style=style,
        title="Survival (%)",
        captions=[
            estimate_parts(own, write) if own[1] < math.inf or own[0] < math.inf else ["NR"]
            for own in medians
        ],
        caption_title="Median",
        notes=notes,
        scale=Percent(0, 1),
        across=Scale(start, last if last > start else start + 1),
        across_title=style.name(time),
        curves=curves,
    )


@dataclass(frozen=True, kw_only=True)
class Steps(Panel):
    across: Scale
    curves: Sequence[Curve]

    @property
    def least_breadth(self) -> float:
        return 9

    def counts(self, leaf: int, ticks: Sequence[Tick]) -> list[str]:
        at_risk = self.curves[leaf].at_risk_at(np.array([tick.value for tick in ticks]))
        return [] if at_risk is None else [f"{count:.0f}" for count in at_risk]

    def draw(self, sheet: Sheet, leaf: int, cell: Cell) -> None:
        curve, is_tall = self.curves[leaf], cell.height > 30
        places = self.across.place(curve.times)
        kept = _last_of_each(np.floor(places * _STEPS))
        across = np.append(0, np.repeat(places[kept], 2))

        def heights(values: Floats) -> Any:
            known = np.where(np.isnan(values), curve.survival, values)
            return np.repeat(np.append(1, known[kept]), 2)[:-1]

        if curve.lower is not None and curve.upper is not None:
            around = np.append(heights(curve.lower), heights(curve.upper)[::-1])
            sheet.shape(*cell.at(around, np.append(across, across[::-1])), self.style.pale, layer=1)
        points = cell.at(heights(curve.survival), across)
        sheet.line(*points, self.style.colours[0], 1 if is_tall else 0.7)
        if curve.censored is not None and (marked := curve.censored > 0).any():
            x, y = cell.at(curve.survival[marked], places[marked])
            apart = _last_of_each(np.floor(x / _MARK_SPACING))
            reach = np.array([-1, 1, np.nan]) * (1.8 if is_tall else 1.1)
            sheet.line(np.repeat(x[apart], 3), (y[apart, None] + reach).ravel(), INK, 0.3)


def _last_of_each(ordered: Floats) -> Any:
    return np.diff(ordered, append=np.inf) > 0
