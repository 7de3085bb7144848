"""How a table's rows were sampled: in clusters, in strata, and with unequal chances."""

from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctreemi._base.checks import listing
from ctreemi._data.columns import Column, Flags, Floats, Indices
from ctreemi._data.encoding import encode
from ctreemi._data.tables import Array

FEWEST_CLUSTERS = 5
ARGUMENTS = ("cluster", "survey_weights", "strata")
NOUNS = {"cluster": "clusters", "survey_weights": "survey weights", "strata": "strata"}


class SamplingPlan(NamedTuple):
    """As the user gave it: each is a column's name, an array, or None."""

    cluster: Any = None
    survey_weights: Any = None
    strata: Any = None

    @property
    def is_given(self) -> bool:
        return not (self.cluster is None and self.survey_weights is None and self.strata is None)

    @property
    def names(self) -> dict[str, str]:
        """By argument, the columns that it names."""
        return {
            argument: str(part)
            for argument, part in zip(ARGUMENTS, self, strict=True)
            if part is not None and pd.api.types.is_scalar(part)
        }

    def or_else(
        self, design: Mapping[str, str | None], owner: str, columns: Collection[Any]
    ) -> "SamplingPlan":
        """With the columns of the `owner`'s design for the parts that are None. False stays."""
        parts = self._asdict()
        for argument, name in design.items():
            if parts[argument] is not None:
                continue
            if name is None or name not in map(str, columns):
                source = "an array" if name is None else f"the column {name!r}, which data lacks"
                raise ValueError(
                    f"The {owner} {NOUNS[argument]} came from {source}. Give these rows' own as "
                    f"{argument}=, or pass {argument}=False if they have none."
                )
            parts[argument] = name
        return SamplingPlan(**parts)

    def without_declined(self) -> "SamplingPlan":
        """None in place of False."""
        return SamplingPlan(*(None if part is False else part for part in self))

    def of_rows(self, rows: Any) -> "SamplingPlan":
        """For part of the table."""
        return SamplingPlan(
            *(part if pd.api.types.is_scalar(part) else np.asarray(part)[rows] for part in self)
        )


NO_PLAN = SamplingPlan()


class Sampling(NamedTuple):
    """Without `cluster`, each row is a cluster of its own. Without `strata`, there is one."""

    clusters: NDArray[np.int32]  # of each row, from 0
    strata: NDArray[np.int32]  # of each cluster, from 0
    weights: Floats | None  # with a mean of 1; None if they are equal
    given: Mapping[str, str | None] = {}  # each argument's column, or None for an array
    n_before_pooling: int | None = None  # of the strata, if those with one cluster were pooled

    @property
    def n_clusters(self) -> int:
        return len(self.strata)

    @property
    def n_strata(self) -> int:
        return int(self.strata.max()) + 1

    @property
    def has_clusters(self) -> bool:
        return "cluster" in self.given

    @property
    def arrays(self) -> tuple[NDArray[np.int32], NDArray[np.int32], Floats | None]:
        """As the kernels take it."""
        return self.clusters, self.strata, self.weights

    def of_rows(self, rows: Flags) -> Self:
        """A domain: every cluster stays in the design, though it may have no row left."""
        weights = None if self.weights is None else self.weights[rows]
        return self._replace(clusters=self.clusters[rows], weights=weights)


def single_rows(n: int) -> Sampling:
    return Sampling(np.arange(n, dtype=np.int32), np.zeros(n, np.int32), None)


def read_sampling(
    plan: SamplingPlan, values_of: Callable[[Any, str], Array], check_counts: bool = True
) -> Sampling | None:
    """`values_of(given, argument)` has the rows' values of one part of the plan."""
    if not plan.is_given:
        return None
    given = {
        argument: (values_of(part, argument), _subject(argument, part))
        for argument, part in zip(ARGUMENTS, plan, strict=True)
        if part is not None
    }
    n = len(next(iter(given.values()))[0])
    by_row, labels = _numbered(*given["strata"]) if "strata" in given else (np.zeros(n, int), [])
    clusters = np.arange(n)
    if "cluster" in given:
        clusters = _numbered(*given["cluster"])[0]
        if len(labels):
            clusters = within_strata(clusters, by_row, "survey_weights" in given)
    strata = np.zeros(clusters.max(initial=-1) + 1, np.int32)
    strata[clusters] = by_row
    if check_counts:
        _check_counts(strata, labels, "cluster" in given)
    weights = _scaled(*given["survey_weights"]) if "survey_weights" in given else None
    names = {argument: plan.names.get(argument) for argument in given}
    return Sampling(clusters.astype(np.int32), strata, weights, names)


def within_strata(labels: Indices, strata: Indices, is_weighted: bool) -> Indices:
    """Each row's cluster, from the numbers of its label and its stratum.

    Surveys often number their clusters afresh in each stratum. Elsewhere a label that recurs is as
    likely one cluster that crosses the strata, and to part it would overstate the evidence.
    """
    n_labels, n_strata = labels.max(initial=-1) + 1, strata.max(initial=-1) + 1
    clusters, pairs = pd.factorize(strata * n_labels + labels)
    is_survey = is_weighted or n_labels < min(FEWEST_CLUSTERS, n_strata)
    if len(pairs) > n_labels and not is_survey:
        raise ValueError(
            "Each cluster must lie within one of the strata. If the strata only reuse labels, "
            "give each cluster its own."
        )
    return np.asarray(clusters)


def read_parts(plan: SamplingPlan, values_of: Callable[[Any, str], Array]) -> dict[str, Array]:
    """By argument, the rows' values. They are checked, but any number of clusters will do."""
    parts, numbers = {}, {}
    for argument, part in zip(ARGUMENTS, plan, strict=True):
        if part is not None:
            parts[argument], subject = values_of(part, argument), _subject(argument, part)
            if argument == "survey_weights":
                _scaled(parts[argument], subject)
            else:
                numbers[argument] = _numbered(parts[argument], subject)[0]
    if len(numbers) == 2:
        within_strata(numbers["cluster"], numbers["strata"], "survey_weights" in parts)
    return parts


def _subject(argument: str, given: Hashable | Array) -> str:
    return f"{argument}={given!r}" if pd.api.types.is_scalar(given) else argument


def _numbered(values: Array, subject: str) -> tuple[Indices, Any]:
    numbers, labels = pd.factorize(values)
    if unknown := np.count_nonzero(numbers < 0):
        raise ValueError(
            f"{subject} must be known for every row, but {unknown:,} lack it. It cannot be "
            "imputed: fill it in, or leave those rows out."
        )
    return numbers, labels


def _check_counts(strata: NDArray[np.int32], labels: Any, has_clusters: bool) -> None:
    unit = "cluster" if has_clusters else "row"
    if len(labels) and (alone := np.flatnonzero(np.bincount(strata) == 1).tolist()):
        advice = (
            " Before either, give each cluster a label of its own, if the strata reuse labels."
            if has_clusters
            else ""
        )
        raise ValueError(
            f"Each of the strata needs two {unit}s, to show how they vary, but there is only one "
            f"in {listing(np.asarray(labels[alone]).tolist())}. Merge such strata with others "
            f"like them, or pass strata=False, which errs on the safe side.{advice} If "
            "split_holdout left them so, discover_confirm pools them for you."
        )
    if len(strata) < FEWEST_CLUSTERS:
        advice = (
            " To compare rows only within them, use blocks, with cluster=False."
            if has_clusters
            else ""
        )
        if has_clusters and not len(labels):
            advice += " If they are numbered afresh in each stratum, give strata too."
        raise ValueError(
            f"There are {len(strata)} {unit}s, and it takes {FEWEST_CLUSTERS} to show how they "
            f"vary.{advice}"
        )


def _scaled(values: Array, subject: str) -> Floats | None:
    variable, weights, *_ = encode(subject, values)
    if variable.kind != "numeric":
        raise ValueError(f"{subject} must be numbers, but it is {variable.kind}.")
    for wrong, fault in (
        (np.isnan(weights), "missing"),
        (weights < 0, "negative"),
        (np.isinf(weights), "infinite"),
    ):
        if wrong.any():
            raise ValueError(
                f"{subject} is {fault} in {np.count_nonzero(wrong):,} rows, the first at position "
                f"{wrong.argmax():,}. A row that is not in the sample takes the weight 0."
            )
    if not weights.any():
        raise ValueError(f"{subject} is 0 in every row.")
    if np.all(weights == weights[0]):
        return None
    weights = weights / weights.max()
    return np.asarray(weights / weights.mean())


def known_from_siblings(column: Column, sampling: Sampling) -> Column:
    """A cluster's own value is observed in all its rows, if one has it and imputations agree."""
    if column.rows is None or column.fills is None or not sampling.has_clusters:
        return column
    any_one, clusters = np.empty(sampling.n_clusters), sampling.clusters.astype(np.intp)
    any_one[clusters] = column.values
    if (column.values > any_one[clusters]).any():  # this settles most columns, and needs no mask
        return column
    seen, of_cluster = ~np.isnan(column.values), np.full(sampling.n_clusters, np.nan)
    of_cluster[sampling.clusters[seen]] = column.values[seen]
    copied = of_cluster[sampling.clusters[column.rows]]
    known = ~np.isnan(copied)
    if not (
        np.array_equal(column.fills[known, 0], copied[known])
        and np.array_equal(of_cluster[sampling.clusters[seen]], column.values[seen])
        and np.all(column.fills[known] == copied[known, None])
    ):
        return column
    values = column.values.copy()
    values[column.rows] = copied
    return Column(column.variable, values, column.rows[~known], column.fills[~known])
