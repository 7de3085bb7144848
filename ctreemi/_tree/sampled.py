"""What a tree remembers of its sampling design, even without its rows, and how it says so."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from ctreemi._data.columns import Floats
from ctreemi._data.sampling import Sampling
from ctreemi._tree.leaf_rows import Merger

_NOUNS = {"cluster": "clusters", "survey_weights": "survey weights", "strata": "strata"}


class Sampled(NamedTuple):
    given: Mapping[str, str | None]  # each argument's column, or None for an array
    n_clusters: int
    n_strata: int

    @classmethod
    def of(cls, sampling: Sampling) -> Self:
        return cls(dict(sampling.given), sampling.n_clusters, sampling.n_strata)

    @property
    def text(self) -> str:
        """Such as "30 clusters (school) and survey weights (w)"."""
        counts = {"cluster": self.n_clusters, "strata": self.n_strata}
        parts = []
        for argument, name in self.given.items():
            count = counts.get(argument)
            if count != 1:
                words = _NOUNS[argument] if count is None else f"{count:,} {_NOUNS[argument]}"
                parts.append(words if name is None else f"{words} ({name})")
        return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]])) or "one stratum"

    @property
    def unit(self) -> str:
        return "cluster" if "cluster" in self.given else "row"


def for_other_rows(
    sampled: Sampled | None, argument: str, given: Any, columns: Collection[Any]
) -> Any:
    """One part of other rows' design: as given, none for False, or else the tree's own column."""
    if given is not None or sampled is None or argument not in sampled.given:
        return None if given is False else given
    name = sampled.given[argument]
    if name is None or name not in map(str, columns):
        source = "an array" if name is None else f"the column {name!r}, which data lacks"
        raise ValueError(
            f"The tree's {_NOUNS[argument]} came from {source}. Give these rows' own as "
            f"{argument}=, or pass {argument}=False if they have none."
        )
    return name


class LeafCoverage(NamedTuple):
    """How much of the sample each leaf holds, on average over the imputations."""

    n_clusters: Floats
    weight_share: Floats

    def merged(self, merger: Merger) -> "LeafCoverage":
        """Leaves may share clusters, so a merged leaf's number is unknown."""
        n_clusters = np.asarray(merger.where_unmerged(self.n_clusters, np.nan))
        return LeafCoverage(n_clusters, np.asarray(np.bincount(merger.into, self.weight_share)))
