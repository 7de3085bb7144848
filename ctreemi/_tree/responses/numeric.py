"""A quantity as the outcome: a number, a date or a duration."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ctreemi._core import kernels
from ctreemi._data.columns import Column, Floats, Variable
from ctreemi._data.encoding import decode
from ctreemi._tree.drawing.estimates import INTERVALS_NOTE, estimate_parts, share_panel
from ctreemi._tree.drawing.panels import Boxes, Intervals, Panel
from ctreemi._tree.drawing.scales import scale_of
from ctreemi._tree.drawing.style import Style
from ctreemi._tree.leaf_rows import LeafRows, Merger, by_leaf
from ctreemi._tree.responses.base import Response, Summary, saved_errors
from ctreemi._tree.responses.two_values import is_zero_or_one, share_bounds, wilson_bounds
from ctreemi._tree.value_text import value_label, value_text

_BOX = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_BOX_NOTE = "Boxes span the quartiles, and whiskers 5% to 95%. Diamonds are means."


class Numeric(Response):
    @staticmethod
    def claims(variable: Variable) -> bool:
        return variable.kind in ("numeric", "date", "duration")

    def h(self, values: Floats, weight: Floats) -> Floats:
        return values

    def influence(self, m: int, weights: Floats | None) -> list[Column]:
        return list(self.columns)

    def summarise(self, rows: LeafRows) -> "Means":
        leaf, weight, (value,) = rows.sample_for_means(self.columns)
        size, mean, squares = kernels.moments_by_leaf(leaf, weight, value)
        return Means(self, mean, _standard_deviation(squares, size, rows.row_weight))

    def quantiles(self, rows: LeafRows, shares: Floats) -> Floats:
        """Interpolated, as if each value were repeated by its weight."""
        leaf, weight, (value,) = rows.sample(self.columns)
        found = []
        for own in by_leaf(leaf):
            own = own[np.argsort(value[own])]
            ends = np.cumsum(weight[own])
            place = max(ends[-1] - 1, 0) * shares
            ranks = np.searchsorted(ends, [np.floor(place), np.floor(place) + 1], "right")
            low, high = value[own][np.minimum(ranks, len(own) - 1)]
            found.append(low + (high - low) * (place % 1))
        return np.array(found)

    def read_summary(self, saved: Mapping[str, Any]) -> "Means":
        bounds, errors = saved["bounds"], saved_errors(saved)
        return Means(
            self,
            saved["prediction"],
            saved["sd"],
            saved["box"],
            bounds,
            errors,
            saved.get("share_bounds"),
        )


@dataclass(frozen=True, eq=False)
class Means(Summary):
    sd: Floats
    box: Floats | None = None  # the quantiles _BOX
    bounds: Floats | None = None  # leaves x 1 x (lower, upper)
    std_error: Floats | None = None  # leaves x 1
    share_bounds: Floats | None = None  # for figures and tables, if every value is 0 or 1

    @property
    def _is_share(self) -> bool:
        return is_zero_or_one(self.response.columns[0])

    def with_intervals(self, rows: LeafRows) -> Self:
        means = self.prediction[:, None]
        half_width, sizes, errors = rows.precision(self.response.columns, lambda x: x, means)
        if self._is_share:
            bounds = wilson_bounds(self.prediction, sizes[:, 0])[:, None]
        else:
            bounds = np.stack([means - half_width, means + half_width], axis=2)
        return replace(self, bounds=bounds, std_error=errors)

    def completed(self, rows: LeafRows) -> Self:
        if self.box is not None:
            return self
        columns, bounds = self.response.columns, None
        if self._is_share:
            bounds = share_bounds(rows, columns, self.prediction)
        return replace(self, box=self.response.quantiles(rows, _BOX), share_bounds=bounds)

    def merged(self, merger: Merger) -> Self:
        """A merged leaf has no interval, and its box is only its mean."""
        into, weights = merger.into, merger.weights
        mean = merger.mean(self.prediction)
        within = np.maximum(merger.sizes - merger.row_weight, 0) * np.nan_to_num(self.sd) ** 2
        within *= weights / merger.sizes
        squares = np.bincount(into, within + weights * (self.prediction - mean[into]) ** 2)
        return replace(
            self,
            prediction=mean,
            sd=_standard_deviation(squares, np.bincount(into, weights), merger.row_weight),
            box=merger.where_unmerged(self.box, mean[:, None]),
            bounds=merger.where_unmerged(self.bounds, np.nan),
            std_error=merger.where_unmerged(self.std_error, np.nan),
            share_bounds=merger.where_unmerged(self.share_bounds, np.nan),
        )

    def text(self, leaf: int) -> str:
        variable = self.variable
        text = f"mean {value_text(variable, self.prediction[leaf], digits=4)}"
        if self.bounds is not None:
            lower, upper = self.bounds[leaf, 0]
            if lower <= upper:
                text += f" [{value_text(variable, lower, 4)}, {value_text(variable, upper, 4)}]"
        elif variable.kind == "numeric" and self.sd[leaf] >= 0:
            text += f", sd {value_text(variable, self.sd[leaf], digits=3)}"
        return text

    def table_columns(self, suffix: str) -> dict[str, Any]:
        variable = self.variable
        spread = variable._replace(kind="duration") if variable.kind == "date" else variable
        columns = {
            f"mean{suffix}": decode(variable, self.prediction),
            f"sd{suffix}": decode(spread, self.sd),
        }
        if self.std_error is not None:
            columns[f"std_error{suffix}"] = decode(spread, self.std_error[:, 0])
        if self.bounds is not None:
            columns[f"lower{suffix}"] = decode(variable, self.bounds[:, 0, 0])
            columns[f"upper{suffix}"] = decode(variable, self.bounds[:, 0, 1])
        return columns

    def share_intervals(self) -> Floats:
        """Of a 0/1 outcome. In a tree saved before 0.3, `bounds` may pass 0 or 1, or be a point."""
        wilson = np.asarray(self.share_bounds)
        if self.bounds is None:
            return wilson
        bounds = self.bounds[:, 0]
        has_spread = (np.diff(bounds) > 0) & (self.sd[:, None] > 0)
        return np.where(has_spread, bounds.clip(0, 1), wilson)

    def panels(self, style: Style) -> dict[str, Panel]:
        variable, box, title = self.variable, np.asarray(self.box), style.name(self.variable)
        if self.share_bounds is not None:
            title += f" = {(value_label(variable, 1) if style.labelled else None) or 1}"
            return {"interval": share_panel(style, title, self.prediction, self.share_intervals())}
        bounds = np.full((len(box), 2), np.nan) if self.bounds is None else self.bounds[:, 0]
        means = np.column_stack([self.prediction, bounds])
        write = style.writer(np.append(box, means), variable)
        notes = [] if self.bounds is None else [INTERVALS_NOTE]
        captions = [estimate_parts(own, write) for own in means]
        words: dict[str, Any] = {"title": title, "captions": captions, "caption_title": "Mean"}
        return {
            "box": Boxes(
                style=style,
                notes=[_BOX_NOTE, *notes],
                scale=scale_of(variable, np.append(box, self.prediction)),
                quantiles=box,
                means=self.prediction,
                **words,
            ),
            "interval": Intervals(
                style=style,
                notes=notes,
                scale=scale_of(variable, means),
                values=means[:, None],
                **words,
            ),
        }

    def saved_fields(self) -> dict[str, Any]:
        return {
            "prediction": self.prediction,
            "sd": self.sd,
            "box": self.box,
            "bounds": self.bounds,
            "std_error": self.std_error,
            "share_bounds": self.share_bounds,
        }


def _standard_deviation(squares: Any, size: Any, row_weight: float) -> Floats:
    freedom = np.where(size > row_weight, size - row_weight, np.nan)
    return np.asarray(np.sqrt(squares / freedom))
