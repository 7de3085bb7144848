"""The coefficients in a model tree's leaves, as text, tables and panels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.checks import require
from ctreemi._data.columns import Floats, Indices
from ctreemi._data.encoding import label
from ctreemi._tree.figures import COLOURS, FONT_SIZE, literal
from ctreemi._tree.regressions import PRIOR_SD
from ctreemi._tree.responses.base import ClassShare, Curve, Summary
from ctreemi._tree.responses.leaf_models import LeafModels
from ctreemi._tree.value_text import number_text

STATISTICS = ("estimate", "std_error", "lower", "upper", "p_value", "fmi")  # a file format too
_POINTS = 30  # on a fitted line
# What the intercept and a slope are, on the scale of the outcome.
_MEASURES = {
    "gaussian": ("mean", "difference"),
    "binomial": ("odds", "odds ratio"),
    "poisson": ("rate", "rate ratio"),
    "cox": ("", "hazard ratio"),
}
WEAK_PRIOR, OVERDISPERSED = "weak prior:", "overdispersed:"  # with which those notes start
_REMEDIES = {
    WEAK_PRIOR: f"A leaf with an infinite estimate was refitted under a normal prior with a "
    f"standard deviation of {PRIOR_SD} on each slope, scaled as by Gelman et al. 2008.",
    OVERDISPERSED: "Where counts were overdispersed, variances were multiplied by Pearson's ratio.",
}


@dataclass(frozen=True, eq=False)
class Effects(Summary):
    """Columns stand for the intercept and the slopes. The prediction is at the leaf's means."""

    models: LeafModels
    table: dict[str, Floats]  # by STATISTICS
    notes: list[list[str]]
    spans: Floats | None  # if lines are drawn: the term's 5% and 95% quantiles

    def coefficients(self, node_ids: Indices) -> pd.DataFrame:
        model, n_leaves = self.models.model, len(node_ids)
        first = int(model.family == "cox")
        effect, lower, upper = self._effects

        def repeated(values: Sequence[Any]) -> list[Any]:
            return list(values[first:]) * n_leaves

        return pd.DataFrame(
            {
                "node_id": np.repeat(node_ids, len(self._names) - first),
                "term": repeated(self._names),
                **{name: values[:, first:].ravel() for name, values in self.table.items()},
                "measure": repeated([self._measure(k) for k in range(len(self._names))]),
                "effect": effect[:, first:].ravel(),
                "effect_lower": lower[:, first:].ravel(),
                "effect_upper": upper[:, first:].ravel(),
                "tested": repeated(model.tested),
                "note": [note for own in self.notes for note in own[first:]],
            }
        )

    def text(self, leaf: int) -> str:
        parts = []
        for k in self._tested:
            effect, lower, upper = (number_text(x[leaf, k], 3) for x in self._effects)
            value = "unknown" if effect == "nan" else effect
            interval = "" if lower == "nan" else f" [{lower}, {upper}]"
            measure = f" {self._measure(k)}" if k or self._is_ratio else ""
            parts.append(f"{self._names[k]}{measure} {value}{interval}")
        return "; ".join([*parts, *self._notes_of(leaf)]) or "no coefficients"

    def footnotes(self) -> list[str]:
        model, notes = self.models.model, []
        for t in model.parm or range(len(model.terms)):
            variable, own = model.terms[t].variable, [c for c in model.coefficients if c.term == t]
            seen = np.flatnonzero(self.models.levels_seen(t).any(axis=0)).tolist()
            for level in set(seen) - {one.level for one in own}:
                notes.append(f"{variable.name} is compared with {label(variable.levels[level])}.")
        if self.variable.is_categorical:
            second = label(self.variable.levels[1])
            notes.append(f"The model is for the chance that {self.variable.name} is {second}.")
        return notes

    def methods_sentences(self) -> list[str]:
        """Of what was done in only some leaves."""
        said = " ".join(note for own in self.notes for note in own)
        return [sentence for words, sentence in _REMEDIES.items() if words in said]

    def table_columns(self, suffix: str) -> dict[str, Any]:
        columns: dict[str, Any] = {}
        for k in self._tested:
            for name, values in zip(("effect", "lower", "upper"), self._effects, strict=True):
                columns[f"{name}_{self._names[k]}"] = values[:, k]
        return columns | {"note": ["; ".join(self._notes_of(i)) for i in range(len(self.notes))]}

    def class_shares(self) -> list[ClassShare]:
        if not self.variable.is_categorical and self.models.model.family != "binomial":
            return []
        first, second = self.variable.levels or (0, 1)
        return [ClassShare(first, 1 - self.prediction), ClassShare(second, self.prediction)]

    def survival_curves(self) -> list[Curve]:
        return self.models.baselines or super().survival_curves()

    def draw(self, axes: Any, leaf: int) -> None:
        if self.spans is None:
            self._draw_forest(axes, leaf)
        else:
            self._draw_line(axes, leaf, self.spans)
        words = "\n".join(dict.fromkeys(note.split(":")[0] for note in self._notes_of(leaf)))
        place = {"transform": axes.transAxes, "ha": "center", "va": "top"}
        plate = {"fc": "white", "ec": "none", "pad": 1, "alpha": 0.8}
        axes.text(0.5, 1, words, color=COLOURS[5], fontsize=FONT_SIZE - 1, bbox=plate, **place)

    def label_panels(self, panels: Sequence[Any]) -> None:
        if self.spans is None or self.models.baselines:
            name = self._measure(max(self._drawn, default=1)).capitalize()
            panels[0].set_ylabel(name, fontsize=FONT_SIZE)
        else:
            super().label_panels(panels)

    def saved_fields(self) -> dict[str, Any]:
        _, working, means, seen, baselines = self.models
        return {
            "prediction": self.prediction,
            "coefficients": self.table,
            "notes": self.notes,
            "working": working,
            "means": means,
            "seen": seen,
            "baselines": [(curve.times, curve.survival, curve.events) for curve in baselines],
            "spans": self.spans,
        }

    def _draw_forest(self, axes: Any, leaf: int) -> None:
        drawn, places = self._drawn, np.arange(len(self._drawn))
        effect, lower, upper = (x[leaf, drawn] for x in self._effects)
        axes.axhline(float(self._is_ratio), color="0.5", lw=0.8, ls="--")
        axes.vlines(places, lower, upper, color=COLOURS[0], lw=1.4)
        axes.plot(places, effect, "s", color=COLOURS[0], markersize=4)
        width, turn = (18, 0) if len(drawn) == 1 else (10, 35)
        names = [literal(_end_of(self._names[k], width), width, 1) for k in drawn]
        axes.set_xticks(places, names, rotation=turn, ha="right" if turn else "center")
        axes.set_xlim(-0.6, len(drawn) - 0.4)
        shown = np.array([self.table[name][:, drawn] for name in ("estimate", "lower", "upper")])
        _set_scale(axes, np.append(shown, 0), self._is_ratio)

    def _draw_line(self, axes: Any, leaf: int, spans: Floats) -> None:
        """With the other terms at the leaf's means."""
        models, leaves = self.models, np.repeat(np.arange(len(spans)), _POINTS)
        term = models.model.coefficients[self._drawn[0] - 1].term
        values = np.full((len(models.model.columns), len(leaves)), np.nan)
        values[term] = np.linspace(spans[:, 0], spans[:, 1], _POINTS, axis=1).ravel()
        heights = models.expected(leaves, models.distances(leaves, list(values)))
        if not np.isnan(self.table["estimate"][leaf, self._drawn[0]]):
            own = leaves == leaf
            axes.plot(values[term, own], heights[own], color=COLOURS[0], lw=1.4)
        axes.set_xlim(spans.min(), spans.max() + (np.ptp(spans) == 0))
        axes.locator_params(axis="x", nbins=3)
        name = literal(self._names[self._drawn[0]], 20, 1)
        axes.set_xlabel(name, fontsize=FONT_SIZE - 1, labelpad=1)
        is_ratio = bool(models.baselines)
        _set_scale(axes, np.log(heights) if is_ratio else heights, is_ratio)

    @cached_property
    def _names(self) -> list[str]:
        return ["Intercept", *map(self.models.model.name_of, self.models.model.coefficients)]

    @cached_property
    def _effects(self) -> list[Floats]:
        """With their lower and upper bounds."""
        parts = [self.table[name] for name in ("estimate", "lower", "upper")]
        with np.errstate(over="ignore"):
            return [np.exp(part) for part in parts] if self._is_ratio else parts

    @cached_property
    def _tested(self) -> list[int]:
        model = self.models.model
        return [k for k, tested in enumerate(model.tested) if tested and self._measure(k)]

    @property
    def _drawn(self) -> list[int]:
        """An intercept is on another scale than the slopes."""
        return [k for k in self._tested if k] or self._tested

    @property
    def _is_ratio(self) -> bool:
        return self.models.model.family != "gaussian"

    def _measure(self, k: int) -> str:
        return _MEASURES[self.models.model.family][k > 0]

    def _notes_of(self, leaf: int) -> list[str]:
        notes = (note for k in self._tested for note in self.notes[leaf][k].split("; "))
        return list(filter(None, dict.fromkeys(notes)))


def _end_of(name: str, width: int) -> str:
    """A long name of a level loses its term first, since the level tells it from its neighbours."""
    return name[name.index("[") :] if len(name) > width and "[" in name else name


def _set_scale(axes: Any, values: Floats, are_logs: bool) -> None:
    """One that holds the values of every leaf."""
    values = values[np.isfinite(values)]
    margin = 0.1 * np.ptp(values) or 1
    limits = np.array([values.min() - margin, values.max() + margin])
    if not are_logs:
        axes.set_ylim(limits)
        return
    limits = np.exp(limits.clip(-30, 30))
    axes.set(yscale="log", ylim=limits)
    ratio = limits[1] / limits[0]
    if ratio < 4:
        axes.yaxis.set_major_locator(require("matplotlib.ticker", "plot").MaxNLocator(4))
    elif ratio < 300:
        axes.yaxis.get_major_locator().set_params(subs=(1, 2, 5))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
