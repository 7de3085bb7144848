"""Reading the rows on which a tree is confirmed, in the terms of that tree."""

from collections.abc import Hashable, Sequence

import pandas as pd

from ctreemi._data.columns import Indices, Variable
from ctreemi._data.description import NO_DESCRIPTION, describe, descriptions_of
from ctreemi._data.design import ImputedColumns
from ctreemi._data.functions import matched
from ctreemi._data.matching import recoded_table
from ctreemi._data.skips import (
    explaining_holes,
    find_skipped,
    in_rows,
    where_outcomes_apply,
)
from ctreemi._data.tables import find_column, positions_by_name
from ctreemi._inference.fixed_tree import Holdout
from ctreemi._tree.prediction.placement import imputed_predictors
from ctreemi._tree.responses.kinds import responses_of
from ctreemi._tree.structure import Structure


def usable_predictors(structure: Structure, names: Sequence[Hashable]) -> list[int]:
    """Those that the tree splits on, and any others that a table with these columns can give."""
    positions, skips, needed = positions_by_name(names), structure.skips, structure.split_predictors
    for name in _sources(structure, needed):
        find_column(name, positions, "The tree")
    return [
        v
        for v, variable in enumerate(structure.predictors)
        if v in needed
        or positions.keys() >= {str(variable.column_name), *skips.read_for([variable])}
    ]


def _sources(structure: Structure, predictors: list[int]) -> dict[str, Variable]:
    outcomes = [y.variable for y in structure.outcomes]
    return structure.skips.read_for([*outcomes, *(structure.predictors[v] for v in predictors)])


def ready_to_impute(
    frame: pd.DataFrame, structure: Structure, predictors: list[int]
) -> tuple[pd.DataFrame, list[Variable]]:
    """The table with the tree's codes and conditions, and what to impute besides the outcomes."""
    sources = _sources(structure, predictors)
    plain = [structure.predictors[v] for v in predictors if v not in structure.skips.codings]
    variables = [*plain, *sources.values()]
    frame = recoded_table(frame, [*(y.variable for y in structure.outcomes), *variables])
    said = dict(descriptions_of(frame))
    for name, source in sources.items():
        said[name] = said.get(name, NO_DESCRIPTION)._replace(only_if=source.description.only_if)
    # As the formula has them, since `factor` changes how a column is imputed.
    variables += [structure.predictors[v] for v in predictors if v in structure.skips.codings]
    return describe(frame, said), variables


def read_holdout(
    structure: Structure,
    columns: ImputedColumns,
    predictors: list[int],
    auxiliary: Sequence[str],
    clusters: Indices | None,
) -> Holdout:
    """Without the rows to which an outcome does not apply."""
    n, m = columns.n, columns.m
    sources = {
        name: matched(variable, column)
        for name, variable in _sources(structure, predictors).items()
        if (column := columns.if_present(name))
    }
    columns.expect_skipped(sources)
    placed_by, outcomes, skipped = imputed_predictors(structure, columns, predictors), [], []
    for variable, *_ in structure.outcomes:
        column = columns.named(variable.column_name, "The tree")
        if structure.skips.has_condition(variable):
            skipped.append(find_skipped(str(variable.column_name), sources))
            column = skipped[-1].column
        outcomes.append(matched(variable, column))
    auxiliaries = [columns.named(name, "auxiliary") for name in auxiliary]
    if sources:
        auxiliaries = explaining_holes(auxiliaries, sources, [*outcomes, *placed_by.values()])
    if skipped:
        kept, _ = where_outcomes_apply(skipped, n, m)
        if not (n := int(kept.sum())):
            raise ValueError("data has no row to which the tree's outcome applies.")
        placed_by = {v: in_rows(column, kept) for v, column in placed_by.items()}
        outcomes, auxiliaries = ([in_rows(c, kept) for c in own] for own in (outcomes, auxiliaries))
        clusters = None if clusters is None else pd.factorize(clusters[kept])[0]
    h = [(one, column) for one in responses_of(outcomes) for column in one.influence(m, None)]
    return Holdout(placed_by, h, auxiliaries, clusters, n, m)
