"""A node's splits in terms of the user's own columns, for writing as code."""

import datetime
import math
from typing import Any, NamedTuple

import numpy as np

from ctreemi._core import kernels
from ctreemi._data.columns import Variable
from ctreemi._data.encoding import encode, label
from ctreemi._data.functions import source_cut
from ctreemi._tree.structure import Structure


class Cut(NamedTuple):
    """A date's `value` is in seconds from 1970, and a duration's in seconds."""

    variable: Variable
    value: float
    at_most: int  # the id of the child
    above: int

    @property
    def holes(self) -> list[tuple[float, float]]:
        """The ranges of numbers that are missing codes."""
        own = self.variable.description
        codes = [(code, code) for code in own.missing if not isinstance(code, str)]
        ranges = [*codes, *own.missing_ranges] if self.variable.kind == "numeric" else []
        return [(max(float(low), -1e308), min(float(high), 1e308)) for low, high in ranges]


class Levels(NamedTuple):
    variable: Variable
    children: dict[Any, int]  # the id for each level that the split has seen

    @property
    def is_of_times(self) -> bool:
        """Whether the levels are dates or durations, as `factor` makes of such a column."""
        kinds = (datetime.date, datetime.timedelta)
        return any(all(isinstance(level, kind) for level in self.children) for kind in kinds)

    def by_seconds(self) -> dict[float, int]:
        """The children by their levels' seconds, to the microsecond."""
        seconds = encode("level", np.array(list(self.children), object)).values.tolist()
        return {
            round(x, 6): child for x, child in zip(seconds, self.children.values(), strict=True)
        }


def node_rules(structure: Structure, node: int) -> tuple[list[Cut | Levels], int]:
    """The rules in the order in which they apply, and the child for what none places."""
    record, ids = structure.nodes[node], [child + 1 for child in structure.children(node)]
    if record["policy"] == kernels.Policy.RANDOM:
        raise ValueError("missing='random' cannot be exported: its draws depend on row positions.")
    if record["policy"] == kernels.Policy.DISTRIBUTE:
        raise ValueError(
            "missing='distribute' cannot be exported: it puts a row in several leaves."
        )
    splits = [(record, ids)]
    splits += [(one, ids[:: -1 if one["reversed"] else 1]) for one in structure.surrogates_of(node)]
    return [_rule(structure, *split) for split in splits], ids[record["default_child"]]


def _rule(structure: Structure, split: Any, ids: list[int]) -> Cut | Levels:
    variable = structure.predictors[split["variable"]]
    if variable.is_categorical:
        sides = structure.level_children(split)
        seen = np.flatnonzero(sides >= 0).tolist()
        children = {_built_in(variable.levels[k]): ids[sides[k]] for k in seen}
        return Levels(variable, children | _by_code(variable, children))
    if math.isinf(split["threshold"]):  # every value goes left, so any cut will do
        return Cut(variable, 0.0, ids[0], ids[0])
    return Cut(variable, source_cut(variable, float(split["threshold"])), ids[0], ids[1])


def _by_code(variable: Variable, children: dict[Any, int]) -> dict[str, int]:
    """A labelled column may hold its codes, as whole numbers or as floats. Where a code is also a
    label, only the whole column tells which is meant, so the labels alone are exported.
    """
    codes = dict(variable.description.codes)
    if any(label(code) != level and label(code) in codes for level, code in codes.items()):
        return {}
    return {
        text: child
        for level, child in children.items()
        if (code := codes.get(level)) is not None
        for text in ([code] if isinstance(code, str) else [label(code), repr(float(code))])
    }


def _built_in(level: Any) -> Any:
    return level.item() if isinstance(level, np.generic) else level
