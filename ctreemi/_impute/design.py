"""The clusters, survey weights and strata of a table to impute.

The chains see the table *prepared*: a cluster's value is copied to its other rows, and the log
weight and the stratum follow the table's own columns.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctreemi._base.checks import listing
from ctreemi._data.columns import Column, Floats, Indices, Variable
from ctreemi._data.encoding import encode_as, label
from ctreemi._data.imputations import Origin
from ctreemi._data.sampling import SamplingPlan, read_parts
from ctreemi._data.tables import Array, column_or_array
from ctreemi._impute.nesting import Nesting, is_cluster_level, with_one_fill_each, with_siblings

_MOST_STRATA = 50  # that enter as a predictor
_CLUSTERS_PER_STRATUM = 5  # on average, for that; or failing clusters,
_ROWS_PER_STRATUM = 20

Keys = NDArray[np.uint64]


class NewClusters(NamedTuple):
    """For each new row."""

    clusters: Indices
    trained: Indices  # its cluster's number in the imputed table, or -1
    keys: Keys  # of its cluster's label, or 0

    def of_rows(self, rows: Any) -> "NewClusters":
        return NewClusters(*(part[rows] for part in self))


class ImputerDesign(NamedTuple):
    """Columns are given by their position in the prepared table."""

    parts: Mapping[str, Array]  # by argument, the rows' values
    names: Mapping[str, str | None]  # each one's column, or None for an array
    strata_are_terms: bool = False  # if not, the clusters' effects take them up
    cluster_level: Sequence[int] = ()
    copied: Sequence[int] = ()  # of those, the ones that apply in every row
    clusters: Indices | None = None  # follows from the rest, by `numbered`

    @property
    def grouping(self) -> list[str]:
        """The arguments that make a cluster. A label counts within its stratum."""
        if "cluster" not in self.parts and self.strata_are_terms:
            return []
        return [argument for argument in ("strata", "cluster") if argument in self.parts]

    def numbered(self) -> Self:
        clusters = None
        for argument in self.grouping:
            own = pd.factorize(self.parts[argument])[0]
            clusters = own if clusters is None else pd.factorize(clusters * len(own) + own)[0]
        return self._replace(clusters=clusters)

    def positions(self, columns: Sequence[Column]) -> list[int]:
        """Of the design's own columns in the table."""
        return [i for i, x in enumerate(columns) if str(x.variable.name) in self.names.values()]

    def nesting(self, rows: Indices | None) -> Nesting | None:
        """None if there is one cluster, or one for each row."""
        if self.clusters is None:
            return None
        own = self.clusters if rows is None else self.clusters[rows]
        present = np.bincount(own) > 0
        if not 1 < np.count_nonzero(present) < len(own):
            return None
        numbers = (present.cumsum() - 1).astype(np.int32)
        return Nesting(numbers[own], np.flatnonzero(present), frozenset(self.cluster_level))

    def terms(self, columns: Sequence[Column], parts: Mapping[str, Array]) -> list[Column]:
        """The added columns, for rows with these `parts`. What they lack is a hole."""
        unknown, found = np.full(len(columns[0].values), np.nan), []
        if "survey_weights" in self.parts:
            own = _weights(self.parts["survey_weights"])
            given = _weights(parts["survey_weights"]) if "survey_weights" in parts else unknown
            if np.ptp(own):
                logs = np.log(np.maximum(given, own[own > 0].min()))
                found.append(Column(Variable(_unused("log weight", columns)), logs))
        if self.strata_are_terms:
            labels = list(dict.fromkeys(map(label, pd.factorize(self.parts["strata"])[1])))
            if "strata" in parts:
                codes, seen = pd.factorize(parts["strata"])
                places = [labels.index(x) if x in labels else np.nan for x in map(label, seen)]
                unknown = np.array([*places, np.nan])[codes]
            if len(labels) > 1:
                variable = Variable(_unused("its stratum", columns), "nominal", range(len(labels)))
                found.append(Column(variable, unknown))
        return found

    def prepared(self, columns: Sequence[Column]) -> list[Column]:
        return [*self.with_copies(columns, self.clusters), *self.terms(columns, self.parts)]

    def with_copies(self, columns: Sequence[Column], clusters: Indices | None) -> list[Column]:
        return [
            with_siblings(column, clusters) if clusters is not None and i in self.copied else column
            for i, column in enumerate(columns)
        ]

    def across_groups(self, imputed: Sequence[Column], clusters: Indices | None) -> list[Column]:
        """A cluster may lie in several groups of `by`, and has been drawn a value in each."""
        return [
            with_one_fill_each(x, clusters)
            if clusters is not None and i in self.cluster_level
            else x
            for i, x in enumerate(imputed)
        ]

    def restored(
        self, given: Sequence[Column], imputed: Sequence[Column], m: int, wanted: Mapping[int, Any]
    ) -> list[Column]:
        """Without the added columns, and with the copies as imputed cells where `wanted`."""
        result = list(imputed[: len(given)])
        for i in self.copied:
            variable, values, rows, fills = result[i]
            copies = np.flatnonzero(
                np.isnan(given[i].values) & ~np.isnan(values) & wanted.get(i, True)
            )
            cells = np.repeat(values[copies, None], m, axis=1)
            if rows is not None and fills is not None:
                copies, cells = np.append(copies, rows), np.vstack([cells, fills])
            order = np.argsort(copies)
            result[i] = Column(variable, given[i].values)
            if len(order):
                result[i] = result[i]._replace(rows=copies[order], fills=cells[order])
        return result

    def noted_in(self, origin: Origin, columns: Sequence[Column], two_level: bool) -> Origin:
        added = {column.variable.name for column in self.terms(columns, self.parts)}
        own = [columns[i] for i in self.cluster_level if i < len(columns)]
        return origin._replace(
            columns=tuple(name for name in origin.columns if name not in added),
            design=dict(self.names),
            two_level=two_level,
            cluster_level=tuple(column.variable.name for column in own if column.n_imputed),
        )

    def new_clusters(self, parts: Mapping[str, Array], n: int) -> NewClusters | None:
        """A row with no label is a new cluster of its own."""
        if self.clusters is None:
            return None
        if "cluster" in parts and "strata" in self.parts and "strata" not in parts:
            raise ValueError("A cluster's label counts within its stratum: give strata too.")
        keys = np.zeros(n, np.uint64)
        if set(self.grouping) <= set(parts):
            keys = _keys([parts[argument] for argument in self.grouping])
        own = _keys([self.parts[argument] for argument in self.grouping])
        distinct, first = np.unique(own, return_index=True)
        places = pd.Index(distinct).get_indexer(pd.Index(keys))
        numbers = pd.factorize(np.where(keys == 0, np.arange(n, dtype=np.uint64), keys))[0]
        return NewClusters(numbers, np.where(places < 0, -1, self.clusters[first][places]), keys)


def read_design(
    plan: SamplingPlan, frame: pd.DataFrame, columns: Sequence[Column], conditional: Collection[int]
) -> ImputerDesign:
    """The `conditional` columns may not apply in all of a cluster's rows."""
    parts = read_parts(plan, partial(column_or_array, frame))
    names = {argument: plan.names.get(argument) for argument in parts}
    design = ImputerDesign({name: part.copy() for name, part in parts.items()}, names).numbered()
    if "strata" in parts and design.clusters is not None:
        room = len(frame) // _ROWS_PER_STRATUM
        if "cluster" in parts:
            room = (design.clusters.max() + 1) // _CLUSTERS_PER_STRATUM
        are_few = len(pd.factorize(parts["strata"])[1]) <= min(room, _MOST_STRATA)
        design = design._replace(strata_are_terms=bool(are_few)).numbered()
    if design.clusters is None:
        return design
    own = design.positions(columns)
    found = [
        i
        for i, column in enumerate(design.prepared(columns))
        if i not in own and is_cluster_level(column.values, design.clusters)
    ]
    copied = [i for i in found if i < len(columns) and i not in conditional]
    return design._replace(cluster_level=found, copied=copied)


def design_sentences(origin: Origin) -> str:
    """For a methods paragraph. It starts with a space, unless it is empty."""
    text, design = "", origin.design
    if origin.two_level:
        unit = "cluster" if "cluster" in design else "stratum"
        text += (
            f" The imputation models had a random intercept for each {unit}, and its means of the "
            "predictors as further terms (Schafer and Yucel 2002)."
        )
        if origin.cluster_level:
            text += f" Each {unit} took one value of {listing(origin.cluster_level)}."
    wordings = {"survey_weights": "the log of the survey weights", "strata": "the strata"}
    if used := [wording for argument, wording in wordings.items() if argument in design]:
        text += f" The imputations took account of {' and '.join(used)}."
    return text


def _weights(values: Array) -> Floats:
    return encode_as(Variable("survey_weights"), values)


def _unused(name: str, columns: Sequence[Column]) -> str:
    while any(str(column.variable.name) == name for column in columns):
        name += "?"
    return name


def _keys(parts: Sequence[Array]) -> Keys:
    """A hash of each row's labels, the same for 2 as for 2.0; 0 if one is missing."""
    keys, labelled = np.zeros(len(parts[0]), np.uint64), np.ones(len(parts[0]), bool)
    for part in parts:
        codes, labels = pd.factorize(part)
        hashes = pd.util.hash_array(np.array([*map(label, labels), ""], object))
        keys, labelled = keys * np.uint64(1_000_003) + hashes[codes], labelled & (codes >= 0)
    return np.where(labelled, keys, np.uint64(0))
