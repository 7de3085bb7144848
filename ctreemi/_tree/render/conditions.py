"""A tree's conditions as a reader sees them."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ctreemi._core import kernels
from ctreemi._data.columns import Variable
from ctreemi._tree.structure import ShortCut, Structure
from ctreemi._tree.value_text import cut_text, level_text, value_label, value_text, variable_label


class Condition(NamedTuple):
    """The values of one predictor that lead to a node: low < x <= high, or a set of levels."""

    variable: Variable
    low: float = -math.inf
    high: float = math.inf
    levels: frozenset[int] | None = None
    or_missing: bool = False
    or_skipped: bool = False  # the rows to which the variable does not apply come too
    applies: bool = False  # it keeps just those rows out
    only: float | None = None  # the one value that comes, of a column that has two
    is_short: bool = False  # its cuts are short ones, so every digit counts

    def narrowed(self, other: "Condition") -> "Condition":
        return Condition(
            self.variable,
            max(self.low, other.low),
            min(self.high, other.high),
            None if self.levels is None or other.levels is None else self.levels & other.levels,
            self.or_missing and other.or_missing,
            self.or_skipped and other.or_skipped,
            self.applies or other.applies,
            self.only if other.only is None else other.only,
            self.is_short or other.is_short,
        )

    def values_text(self, labelled: bool = False) -> str:
        """The condition without the variable's name. `labelled` gives codes their file's labels."""
        low, high = (
            self._cut_text(cut, labelled) if math.isfinite(cut) else None
            for cut in (self.low, self.high)
        )
        or_missing = " or is missing" if self.or_missing else ""
        if self.is_of_no_value:
            return f"does not apply{or_missing}" if self.or_skipped else "is missing"
        if self.levels is None and low is None and high is None:
            if self.applies:
                return f"applies{or_missing}"
            return "is not missing"
        if self.levels is not None:
            labels = [level_text(self.variable, code, labelled) for code in sorted(self.levels)]
            text = f"= {labels[0]}" if len(labels) == 1 else f"in {{{', '.join(labels)}}}"
        elif self.only is not None:
            own = value_label(self.variable, self.only) if labelled else None
            text = f"= {own or cut_text(self.variable, self.only)}"
        elif low is not None and high is not None:
            text = f"in ({low}, {high}]"
        else:
            text = f"> {low}" if high is None else f"<= {high}"
        text = f"{text} or missing" if self.or_missing else text
        return f"{text}, or does not apply" if self.or_skipped else text

    def text(self, labelled: bool = False) -> str:
        name = variable_label(self.variable) if labelled else self.variable.name
        return f"{name} {self.values_text(labelled)}"

    def _cut_text(self, cut: float, labelled: bool) -> str:
        if self.variable.is_categorical:
            return level_text(self.variable, int(cut), labelled)
        text = cut_text(self.variable, cut) if self.is_short else value_text(self.variable, cut)
        own = value_label(self.variable, cut) if labelled else None
        return f"{text} ({own})" if own else text

    @property
    def is_of_no_value(self) -> bool:
        return self.levels == frozenset() or self.low == math.inf

    @property
    def has_alternatives(self) -> bool:
        return self.or_missing or (self.or_skipped and not self.is_of_no_value)

    def __str__(self) -> str:
        return self.text()


def _shortened(condition: Condition, cut: ShortCut, which: int) -> Condition:
    only = None if math.isnan(cut.other) else cut[which]
    condition = condition._replace(only=only, is_short=True)
    return condition._replace(low=cut.value) if which else condition._replace(high=cut.value)


def split_condition(structure: Structure, split: Any, which: int) -> Condition:
    """The values that a node's or a surrogate's record sends to child number `which`."""
    variable = structure.predictors[split["variable"]]
    takes_skipped = bool(structure.skipped_child(split) == which)
    condition = Condition(variable, or_skipped=takes_skipped)
    if variable.kind == "nominal":
        codes = set(np.flatnonzero(structure.level_children(split) == which).tolist())
        if takes_skipped:
            codes.remove(int(structure.skips.codings[split["variable"]].value))
        return condition._replace(levels=frozenset(codes))
    if structure.parts_only_skipped(split):
        return (
            condition._replace(low=math.inf) if takes_skipped else Condition(variable, applies=True)
        )
    cut = split["threshold"]
    return condition._replace(low=cut) if which else condition._replace(high=cut)


def edge_conditions(structure: Structure) -> dict[int, Condition]:
    """For each node but the root, the condition on the edge that leads to it."""
    conditions = {}
    for node in structure.inner_nodes.tolist():
        record = structure.nodes[node]
        shared = record["policy"] in (kernels.Policy.RANDOM, kernels.Policy.DISTRIBUTE)
        has_default = record["unplaced"] > 0 and not shared and not record["n_surrogates"]
        short = structure.short_cuts.get(int(record["tests"]))
        for which, child in enumerate(structure.children(node)):
            takes_holes = bool(has_default and which == record["default_child"])
            condition = split_condition(structure, record, which)
            if short is not None:
                condition = _shortened(condition, short, which)
            or_skipped = condition.or_skipped and record["tests"] in structure.skips.met
            conditions[child] = condition._replace(or_missing=takes_holes, or_skipped=or_skipped)
    return conditions


def surrogate_texts(structure: Structure, node: int) -> list[str]:
    """For each of a node's surrogates, the values that it sends to the left child."""
    return [
        str(split_condition(structure, one, one["reversed"]))
        for one in structure.surrogates_of(node)
    ]


def leaf_conditions(structure: Structure, labelled: bool = False) -> Iterator[str]:
    """For each leaf, all that leads there, with one condition for each variable."""
    edges, variables = edge_conditions(structure), structure.own_variables.tolist()
    paths: list[dict[int, Condition]] = [{}]
    for node, parent in enumerate(structure.nodes["parent"].tolist()[1:], start=1):
        v, path = variables[parent], paths[parent]
        paths.append(path | {v: path[v].narrowed(edges[node]) if v in path else edges[node]})
    for leaf in structure.leaves:
        parts = paths[leaf].values()
        texts = [
            f"({part.text(labelled)})"
            if part.has_alternatives and len(parts) > 1
            else part.text(labelled)
            for part in parts
        ]
        yield " and ".join(texts) or "all rows"
