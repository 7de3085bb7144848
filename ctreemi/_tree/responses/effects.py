"""The coefficients in a model tree's leaves, as text, tables and panels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._data.columns import Floats, Indices, Variable
from ctreemi._tree.drawing.estimates import INTERVALS_NOTE, estimate_parts
from ctreemi._tree.drawing.panels import Intervals, KeyEntry, Lines, Panel
from ctreemi._tree.drawing.scales import Ratios, Scale
from ctreemi._tree.drawing.style import Style
from ctreemi._tree.regressions import PRIOR_SD
from ctreemi._tree.responses.base import ClassShare, Curve, Summary
from ctreemi._tree.responses.leaf_models import LeafModels
from ctreemi._tree.value_text import level_text, number_text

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
        return self.reference_notes(lambda variable: str(variable.name), labelled=False)

    def reference_notes(self, name: Callable[[Variable], str], labelled: bool) -> list[str]:
        model, notes = self.models.model, []
        for t in model.parm or range(len(model.terms)):
            variable, own = model.terms[t].variable, [c for c in model.coefficients if c.term == t]
            seen = np.flatnonzero(self.models.levels_seen(t).any(axis=0)).tolist()
            for level in set(seen) - {one.level for one in own}:
                reference = level_text(variable, level, labelled)
                notes.append(f"{name(variable)} is compared with {reference}.")
        if self.variable.is_categorical:
            second = level_text(self.variable, 1, labelled)
            notes.append(f"The model is for the chance that {name(self.variable)} is {second}.")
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

    def panels(self, style: Style) -> dict[str, Panel]:
        if not (drawn := self._drawn):
            return {}
        effects = np.stack([one[:, drawn] for one in self._effects], axis=2)
        write = style.writer([0, 1] if self._is_ratio else np.append(effects, 0))
        names, measure = [self._label(k, style) for k in drawn], self._measure(drawn[0])
        words: dict[str, Any] = {
            "style": style,
            "captions": [_captions(own, write) for own in effects],
            "caption_title": measure.capitalize(),
            "remarks": [
                ", ".join(dict.fromkeys(note.split(":")[0] for note in self._notes_of(leaf)))
                for leaf in range(len(effects))
            ],
            "notes": [*self.reference_notes(style.name, style.labelled), INTERVALS_NOTE],
        }
        values = np.stack([self.table[x][:, drawn] for x in ("estimate", "lower", "upper")], axis=2)
        key = list(map(KeyEntry, names, style.fills(len(names)), range(len(names))))
        outcome = "Survival" if self.models.baselines else style.name(self.variable)
        term = f" for {names[0]}" if len(names) == 1 else ""
        forest = Intervals(
            title=f"{outcome}: {measure}{term}",
            key=key if len(key) > 1 else (),
            scale=(Ratios if self._is_ratio else Scale).around(np.append(values, 0)),
            values=values,
            reference=0,
            **words,
        )
        if self.spans is None:
            return {"interval": forest}
        return {"line": self._lines(style, self.spans, words), "interval": forest}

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

    def _lines(self, style: Style, spans: Floats, words: dict[str, Any]) -> Lines:
        """With the other terms at the leaf's means."""
        models, leaves = self.models, np.repeat(np.arange(len(spans)), _POINTS)
        k, x = self._drawn[0], np.linspace(spans[:, 0], spans[:, 1], _POINTS, axis=1)
        values = np.full((len(models.model.columns), len(leaves)), np.nan)
        values[models.model.coefficients[k - 1].term] = x.ravel()
        heights = models.expected(leaves, models.distances(leaves, list(values))).reshape(x.shape)
        heights[np.isnan(self.table["estimate"][:, k])] = np.nan
        is_ratio = bool(models.baselines)
        heights = np.log(heights) if is_ratio else heights
        if not self._is_ratio:
            words = words | {"caption_title": "Slope"}
        return Lines(
            title="Hazard ratio" if is_ratio else style.name(self.variable),
            scale=(Ratios if is_ratio else Scale).around(heights),
            across=Scale.around(spans),
            across_title=self._label(k, style),
            points=np.stack([x, heights], axis=1),
            **words,
        )

    def _label(self, k: int, style: Style) -> str:
        if not k:
            return "the intercept"
        one = self.models.model.coefficients[k - 1]
        variable = self.models.model.terms[one.term].variable
        if one.level is None:
            return style.name(variable)
        return f"{style.name(variable)} = {level_text(variable, one.level, style.labelled)}"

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


def _captions(effects: Floats, write: Callable[[float], str]) -> list[str]:
    """Of one leaf's terms."""
    texts = ["unknown" if np.isnan(x[0]) else " ".join(estimate_parts(x, write)) for x in effects]
    return [*(f"{text};" for text in texts[:-1]), texts[-1]]
