"""Imputations that keep the interactions of some terms, such as a trial's arm, with all else."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.parallel import Seed, task_seeds
from ctreemi._data.columns import Column, Indices
from ctreemi._data.encoding import encode_table
from ctreemi._data.imputations import Imputations
from ctreemi._data.sampling import FEWEST_CLUSTERS
from ctreemi._data.tables import Table, as_frame, as_names, column_array, column_or_array
from ctreemi._impute.chained import impute
from ctreemi._impute.groups import GroupError
from ctreemi._impute.products import products_for

# A group needs this many observed values of a column to impute, and two more for each column.
_FEWEST_OBSERVED = 20


def impute_with_interactions(
    data: Table, terms: Sequence[Hashable], m: int, seed: Seed, options: Mapping[str, Any]
) -> Imputations:
    """`options` are keywords for `impute`, with the `outcome` among them.

    The terms' groups get their own models where they can. Other terms enter by their products.
    """
    if not terms or "by" in options:
        return impute(data, m, seed=seed, **options)
    table = as_frame(data).copy()  # whose columns the result may share
    imputer = _Imputer(table, terms, options)
    by = imputer.grouping_terms()
    try:
        if any(np.isnan(imputer.columns[name].values).any() for name in by):
            return imputer.groups_first(by, m, seed)
        return imputer.run(table, by, m, seed)
    except GroupError:  # such as from a formula that reads the term
        return imputer.run(table, [], m, seed)


class _Imputer:
    def __init__(
        self, table: pd.DataFrame, terms: Sequence[Hashable], options: Mapping[str, Any]
    ) -> None:
        self._table, self._options = table, dict(options)
        self.columns = {column.variable.name: column for column in encode_table(table)}
        self._terms = list(dict.fromkeys(terms))
        self._holed = [name for name, one in self.columns.items() if np.isnan(one.values).any()]

    @cached_property
    def _pilot(self) -> Imputations:
        """One sweep shows which columns take part, and where they apply.

        Later runs are told those conditions, so that they agree, and none reads a product.
        """
        options: dict[str, Any] = self._options | {"maxit": 1, "progress": False}
        pilot = impute(self._table, 1, seed=0, **options)
        self._options["only_if"] = self._conditions_of(pilot)
        return pilot

    def grouping_terms(self) -> list[Hashable]:
        """In their order, the categories and two-valued numbers that leave every group enough."""
        chosen, groups = [], np.zeros(len(self._table))
        for name in self._terms if self._holed else ():
            column = self.columns[name]
            distinct = np.unique(column.every_value())
            if column.variable.is_categorical or len(distinct) == 2:
                finer = groups * len(distinct) + np.searchsorted(distinct, column.values)
                finer[np.isnan(column.values)] = np.nan
                keys = np.unique(finer[~np.isnan(finer)])
                if all(self._is_enough(np.flatnonzero(finer == key)) for key in keys):
                    chosen.append(name)
                    groups = finer
        return chosen

    def _is_enough(self, rows: Indices) -> bool:
        if (cluster := self._options.get("cluster")) is not None:
            parts = [part for part in (cluster, self._options.get("strata")) if part is not None]
            labels = [column_or_array(self._table, part, "cluster")[rows] for part in parts]
            if len(set(zip(*labels, strict=True))) < FEWEST_CLUSTERS:
                return False
        for name in self._holed:
            observed = np.count_nonzero(~np.isnan(self.columns[name].values[rows]))
            if observed < min(_FEWEST_OBSERVED + 2 * len(self.columns), len(rows)):
                imputed = self._pilot.columns[self._pilot.names.index(name)].on_rows(rows)
                if len(imputed.every_value()) > observed:  # or else it does not apply there
                    return False
        return len(rows) >= _FEWEST_OBSERVED

    def run(self, table: pd.DataFrame, by: Sequence[Hashable], m: int, seed: Seed) -> Imputations:
        """With products, the result is plain `Imputations`, since new rows would lack them."""
        others = [name for name in self._terms if name not in by]
        if not (others and self._holed) or self._options.get("predictors") is not None:
            return impute(table, m, by=by or None, seed=seed, **self._options)
        used = [*self._pilot.origin.columns]
        options = dict(self._options)
        products = products_for(
            [column for column in encode_table(table) if column.variable.name in used],
            as_names(others),
            as_names(options["outcome"]),
            options.get("survival"),
        )
        wider = table.copy()
        wider[list(products.values)] = pd.DataFrame(products.values, index=table.index)
        options["predictors"] = {
            name: [*used, *products.by_target.get(str(name), ())] for name in self.columns
        }
        options["derived"] = {**(options.get("derived") or {}), **dict.fromkeys(products.values)}
        found = impute(wider, m, by=by or None, seed=seed, **options)
        own = tuple(name for name in found.origin.columns if name not in products.values)
        origin = found.origin._replace(columns=own, has_products=own != found.origin.columns)
        return Imputations(table.copy(), found.columns[: len(self.columns)], m, origin)

    def groups_first(self, by: Sequence[Hashable], m: int, seed: Seed) -> Imputations:
        """Impute the terms that make the groups. Then, for each draw, impute each group's rest."""
        first_seed, *seeds = task_seeds(seed, 1 + m).tolist()
        first = self.run(self._table, [], m, first_seed)
        places = [first.names.index(name) for name in by]
        if any(first.columns[i].has_holes_left() for i in places) or set(self._holed) <= set(by):
            return first
        self._options |= {"maxit": first.origin.maxit, "only_if": self._conditions_of(first)}
        draws = []
        for completed, own_seed in zip(first, seeds, strict=True):
            table = self._table.copy()
            for i in places:
                table.isetitem(i, column_array(completed, i))
            draws.append(self.run(table, by, 1, own_seed))
        columns = [
            x if i in places else _side_by_side(draws, i) for i, x in enumerate(first.columns)
        ]
        origin = first.origin._replace(by=tuple(by))
        return Imputations(self._table.copy(), columns, m, origin)

    def _conditions_of(self, imputations: Imputations) -> dict[Hashable, str | None]:
        return {name: imputations.origin.only_if.get(name) for name in self.columns}


def _side_by_side(draws: Sequence[Imputations], position: int) -> Column:
    """One column of several single imputations."""
    own = [draw.columns[position] for draw in draws]
    if not (imputed := [one.rows for one in own if one.rows is not None]):
        return own[0]
    rows = np.unique(np.concatenate(imputed))
    fills = np.column_stack([one.completed(0)[rows] for one in own])
    return own[0]._replace(rows=rows, fills=fills)
