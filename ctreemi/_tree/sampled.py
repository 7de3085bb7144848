"""What a tree remembers of its sampling design, even without its rows, and how it says so."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from ctreemi._data.columns import Floats
from ctreemi._data.sampling import NOUNS, Sampling
from ctreemi._tree.leaf_rows import Merger


class Sampled(NamedTuple):
    given: Mapping[str, str | None]  # each argument's column, or None for an array
    n_clusters: int
    n_strata: int  # before any pooling
    is_pooled: bool = False  # whether the strata with a single cluster were

    @classmethod
    def of(cls, sampling: Sampling) -> Self:
        before = sampling.n_before_pooling
        n_strata = before or sampling.n_strata
        return cls(dict(sampling.given), sampling.n_clusters, n_strata, before is not None)

    @property
    def text(self) -> str:
        """Such as "30 clusters (school) and survey weights (w)"."""
        counts = {"cluster": self.n_clusters, "strata": self.n_strata}
        parts = []
        for argument, name in self.given.items():
            count = counts.get(argument)
            if count != 1:
                words = NOUNS[argument] if count is None else f"{count:,} {NOUNS[argument]}"
                notes = [] if name is None else [name]
                if argument == "strata" and self.is_pooled:
                    notes.append(f"pooled where they had only one {self.unit}")
                parts.append(f"{words} ({'; '.join(notes)})" if notes else words)
        return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]])) or "one stratum"

    @property
    def unit(self) -> str:
        return "cluster" if "cluster" in self.given else "row"


class LeafCoverage(NamedTuple):
    """How much of the sample each leaf holds, on average over the imputations."""

    n_clusters: Floats
    weight_share: Floats

    def merged(self, merger: Merger) -> "LeafCoverage":
        """Leaves may share clusters, so a merged leaf's number is unknown."""
        n_clusters = np.asarray(merger.where_unmerged(self.n_clusters, np.nan))
        return LeafCoverage(n_clusters, np.asarray(np.bincount(merger.into, self.weight_share)))
