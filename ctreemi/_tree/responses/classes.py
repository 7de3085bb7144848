"""Classes as the outcome, nominal or ordered."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ctreemi._base.checks import listing
from ctreemi._base.pooling import wilson_interval
from ctreemi._data.columns import Column, Floats, Variable
from ctreemi._data.encoding import decode, label
from ctreemi._tree.drawing.estimates import share_panel
from ctreemi._tree.drawing.panels import KeyEntry, Panel, Stacks
from ctreemi._tree.drawing.scales import Percent
from ctreemi._tree.drawing.style import Style
from ctreemi._tree.leaf_rows import LeafRows, Merger
from ctreemi._tree.responses.base import (
    NEEDS_ROWS_TO_PRUNE,
    ClassShare,
    Response,
    Summary,
    saved_errors,
)
from ctreemi._tree.responses.mixtures import Mixture
from ctreemi._tree.responses.two_values import share_bounds
from ctreemi._tree.value_text import level_text, value_text


class Classes(Response):
    @staticmethod
    def claims(variable: Variable) -> bool:
        return variable.kind in ("nominal", "ordered")

    def h(self, values: Floats, weight: Floats) -> Floats:
        """An indicator for each nominal class, or an ordered level's position."""
        if self.variable.kind == "ordered":
            return values
        return np.asarray(values == np.arange(len(self.variable.levels))[:, None], np.float64)

    def influence(self, m: int, weights: Floats | None) -> list[Column]:
        """The kernel reads a nominal code as its indicators, and never builds them."""
        return list(self.columns)

    def compared(self, values: Floats) -> Floats:
        if self.variable.kind == "ordered":
            return values[:, None] + 1  # scores run from 1
        indicators = self.h(values[None], np.ones(len(values)))
        return np.ascontiguousarray(indicators[self._first_compared :].T)

    def compared_levels(self) -> Sequence[str | None]:
        if self.variable.kind == "ordered":
            return [None]
        return [label(level) for level in self.variable.levels][self._first_compared :]

    @property
    def _first_compared(self) -> int:
        """Of two classes, the second's share says all."""
        return 1 if len(self.variable.levels) == 2 else 0

    def factors_for(self, priors: Any, m: int, weights: Floats | None) -> Floats:
        """Each class's prior over its weight at the root."""
        labels = [label(level) for level in self.variable.levels]
        shares = _read_priors(priors, labels)
        codes = self.columns[0].copies(m).ravel()
        known = ~np.isnan(codes)
        sizes = np.bincount(
            codes[known].astype(np.intp), None if weights is None else weights[known], len(labels)
        )
        return np.asarray(shares / np.maximum(sizes, 1), np.float64)

    def summarise(self, rows: LeafRows) -> "Shares":
        leaf, weight, (code,) = rows.sample_for_means(self.columns)
        n_leaves, n_levels = leaf.max() + 1, len(self.variable.levels)
        counts = np.bincount(leaf * n_levels + code.astype(np.intp), weight, n_leaves * n_levels)
        counts = counts.reshape(-1, n_levels).clip(0)
        shares = counts / counts.sum(axis=1, keepdims=True)
        if self.prior_factors is not None:
            shares *= self.prior_factors
            shares /= shares.sum(axis=1, keepdims=True)
        return Shares(self, _most_likely(shares), shares)

    def prediction_error(self, predicted: Any, given: Any) -> float:
        """The share that is misclassified."""
        return float(np.mean(predicted != np.asarray(given)))

    def read_summary(self, saved: Mapping[str, Any]) -> "Shares":
        bounds, errors = saved["bounds"], saved_errors(saved)
        return Shares(
            self, saved["prediction"], saved["shares"], bounds, errors, saved.get("share_bounds")
        )


@dataclass(frozen=True, eq=False)
class Shares(Summary):
    shares: Floats  # leaves x classes
    bounds: Floats | None = None  # leaves x classes x (lower, upper)
    std_error: Floats | None = None  # leaves x classes
    share_bounds: Floats | None = None  # the second of two classes', if there are no `bounds`

    def with_intervals(self, rows: LeafRows) -> Self:
        """Wilson's, on the effective number of rows. Shares under priors have none."""
        if self.response.prior_factors is not None:
            return self

        def indicators(codes: Floats) -> Iterator[Any]:
            return (codes[0] == k for k in range(self.shares.shape[1]))

        _, effective_n, errors = rows.precision(self.response.columns, indicators, self.shares)
        bounds = np.full((*self.shares.shape, 2), np.nan)
        for leaf, k in np.argwhere(~np.isnan(effective_n)):
            bounds[leaf, k] = wilson_interval(self.shares[leaf, k], effective_n[leaf, k])
        return replace(self, bounds=bounds, std_error=errors)

    def completed(self, rows: LeafRows) -> Self:
        response, has_rows = self.response, len(self.response.columns[0].values) > 0
        is_wanted = self.shares.shape[1] == 2 and self.bounds is None and self.share_bounds is None
        if not (is_wanted and has_rows and response.prior_factors is None):
            return self
        return replace(self, share_bounds=share_bounds(rows, response.columns, self.shares[:, 1]))

    def merged(self, merger: Merger) -> Self:
        """A merged leaf has no interval."""
        if self.response.prior_factors is not None:
            raise ValueError(NEEDS_ROWS_TO_PRUNE)
        shares = np.column_stack([merger.mean(share) for share in self.shares.T])
        bounds, errors = (merger.where_unmerged(x, np.nan) for x in (self.bounds, self.std_error))
        return replace(
            self,
            prediction=_most_likely(shares),
            shares=shares,
            bounds=bounds,
            std_error=errors,
            share_bounds=merger.where_unmerged(self.share_bounds, np.nan),
        )

    def of_mixture(self, mixture: Mixture) -> Floats:
        return _most_likely(mixture.average(self.shares))

    def class_shares(self) -> list[ClassShare]:
        pairs = zip(self.variable.levels, self.shares.T, strict=True)
        return [ClassShare(level, by_leaf) for level, by_leaf in pairs]

    def text(self, leaf: int) -> str:
        code = self.prediction[leaf]
        text = f"{value_text(self.variable, code)}, {self.shares[leaf].max():.0%}"
        if self.bounds is not None:
            lower, upper = self.bounds[leaf, int(code)]
            if lower <= upper:
                text += f" [{lower:.0%}, {upper:.0%}]"
        return text

    def table_columns(self, suffix: str) -> dict[str, Any]:
        columns = {f"class{suffix}": decode(self.variable, self.prediction)}
        for level, by_leaf in self.class_shares():
            columns[f"share{suffix}_{label(level)}"] = by_leaf
        if self.std_error is not None:
            for level, errors in zip(self.variable.levels, self.std_error.T, strict=True):
                columns[f"std_error{suffix}_{label(level)}"] = errors
        if self.bounds is not None:
            for k, level in enumerate(self.variable.levels):
                columns[f"lower{suffix}_{label(level)}"] = self.bounds[:, k, 0]
                columns[f"upper{suffix}_{label(level)}"] = self.bounds[:, k, 1]
        return columns

    def panels(self, style: Style) -> dict[str, Panel]:
        title = style.name(self.variable)
        names = [level_text(self.variable, k, style.labelled) for k in range(self.shares.shape[1])]
        bars = self._stacks(style, title, names)
        if len(names) != 2:
            return {"bars": bars}
        bounds = self.share_bounds if self.bounds is None else self.bounds[:, 1]
        second = share_panel(style, f"{title} = {names[1]}", self.shares[:, 1], bounds)
        return {"interval": second, "bars": bars}

    def _stacks(self, style: Style, title: str, names: list[str]) -> Stacks:
        """With more classes than fills, those that matter least to any leaf share the last."""
        captions = [
            [names[int(code)], f"({style.percent(own.max())}%)"]
            for code, own in zip(self.prediction, self.shares, strict=True)
        ]
        shares = self.shares
        if len(names) > style.n_fills:
            ranked = np.argsort(-shares.max(axis=0), kind="stable")
            kept, rest = np.sort(ranked[: style.n_fills - 1]), ranked[style.n_fills - 1 :]
            shares = np.column_stack([shares[:, kept], shares[:, rest].sum(axis=1)])
            names = [*(names[k] for k in kept), f"{len(rest)} other classes"]
        fills = style.fills(len(names), self.variable.kind == "ordered")
        return Stacks(
            style=style,
            title=f"{title} (%)",
            captions=captions,
            caption_title="Most often",
            key=list(map(KeyEntry, names, fills)),
            scale=Percent(0, 1),
            shares=shares,
        )

    def saved_fields(self) -> dict[str, Any]:
        return {
            "prediction": self.prediction,
            "shares": self.shares,
            "bounds": self.bounds,
            "std_error": self.std_error,
            "share_bounds": self.share_bounds,
        }


def _most_likely(shares: Floats) -> Floats:
    return np.asarray(shares.argmax(axis=1), np.float64)


def _read_priors(priors: Any, labels: list[str]) -> Any:
    """A positive number for each class, in order."""
    if isinstance(priors, Mapping | pd.Series):
        named = {label(level): prior for level, prior in priors.items()}
        if set(named) != set(labels):
            raise ValueError(f"priors must name each class: {listing(labels)}.")
        priors = [named[name] for name in labels]
    shares = np.ones(len(labels)) if isinstance(priors, str) and priors == "equal" else priors
    if (
        isinstance(shares, str)
        or np.shape(shares) != (len(labels),)
        or not all(0 < share < np.inf for share in shares)
    ):
        raise ValueError(
            f"priors must be 'equal', or a positive number for each of {listing(labels)}."
        )
    return shares
