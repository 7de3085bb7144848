"""A tree's conditions as a reader sees them."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ctreemi._core import kernels
from ctreemi._data.columns import Variable
from ctreemi._data.encoding import label
from ctreemi._tree.structure import Structure
from ctreemi._tree.value_text import value_text


class Condition(NamedTuple):
    """The values of one predictor that lead to a node: low < x <= high, or a set of levels."""

    variable: Variable
    low: float = -math.inf
    high: float = math.inf
    levels: frozenset[int] | None = None
    or_missing: bool = False

    def narrowed(self, other: "Condition") -> "Condition":
        return Condition(
            self.variable,
            max(self.low, other.low),
            min(self.high, other.high),
            None if self.levels is None or other.levels is None else self.levels & other.levels,
            self.or_missing and other.or_missing,
        )

    def values_text(self) -> str:
        """The condition without the variable's name."""
        low, high = (
            value_text(self.variable, cut) if math.isfinite(cut) else None
            for cut in (self.low, self.high)
        )
        if self.levels == frozenset() or self.low == math.inf:
            return "is missing"
        if self.levels is None and low is None and high is None:
            return "is not missing"
        if self.levels is not None:
            labels = [label(self.variable.levels[code]) for code in sorted(self.levels)]
            text = f"= {labels[0]}" if len(labels) == 1 else f"in {{{', '.join(labels)}}}"
        elif low is not None and high is not None:
            text = f"in ({low}, {high}]"
        else:
            text = f"> {low}" if high is None else f"<= {high}"
        return f"{text} or missing" if self.or_missing else text

    def __str__(self) -> str:
        return f"{self.variable.name} {self.values_text()}"


def split_condition(structure: Structure, split: Any, which: int) -> Condition:
    """The values that a node's or a surrogate's record sends to child number `which`."""
    variable = structure.predictors[split["variable"]]
    if variable.kind == "nominal":
        codes = np.flatnonzero(structure.level_children(split) == which)
        return Condition(variable, levels=frozenset(codes.tolist()))
    cut = split["threshold"]
    return Condition(variable, low=cut) if which else Condition(variable, high=cut)


def edge_conditions(structure: Structure) -> dict[int, Condition]:
    """For each node but the root, the condition on the edge that leads to it."""
    conditions = {}
    for node in structure.inner_nodes.tolist():
        record = structure.nodes[node]
        shared = record["policy"] in (kernels.Policy.RANDOM, kernels.Policy.DISTRIBUTE)
        has_default = record["unplaced"] > 0 and not shared and not record["n_surrogates"]
        for which, child in enumerate(structure.children(node)):
            takes_holes = bool(has_default and which == record["default_child"])
            condition = split_condition(structure, record, which)
            conditions[child] = condition._replace(or_missing=takes_holes)
    return conditions


def surrogate_texts(structure: Structure, node: int) -> list[str]:
    """For each of a node's surrogates, the values that it sends to the left child."""
    return [
        str(split_condition(structure, one, one["reversed"]))
        for one in structure.surrogates_of(node)
    ]


def leaf_conditions(structure: Structure) -> Iterator[str]:
    """For each leaf, all that leads there, with one condition for each variable."""
    edges = edge_conditions(structure)
    paths: list[dict[int, Condition]] = [{}]
    for node, parent in enumerate(structure.nodes["parent"].tolist()[1:], start=1):
        v, path = int(structure.nodes["variable"][parent]), paths[parent]
        paths.append(path | {v: path[v].narrowed(edges[node]) if v in path else edges[node]})
    for leaf in structure.leaves:
        parts = paths[leaf].values()
        texts = [f"({part})" if part.or_missing and len(parts) > 1 else str(part) for part in parts]
        yield " and ".join(texts) or "all rows"
