"""Reading the rows on which a tree is confirmed, in the terms of that tree."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctreemi._base.checks import in_command_line, option
from ctreemi._base.parallel import Seed
from ctreemi._data.columns import Column, Floats, Indices, Variable
from ctreemi._data.description import NO_DESCRIPTION, describe, descriptions_of
from ctreemi._data.design import ImputedColumns, imputations_or_table, reserved_name
from ctreemi._data.functions import matched
from ctreemi._data.guessed_holes import refuse_hidden_holes
from ctreemi._data.imputations import Imputations, Origin
from ctreemi._data.matching import recoded_table
from ctreemi._data.node_model import NodeModel
from ctreemi._data.other_columns import other_columns
from ctreemi._data.sampling import NO_PLAN, Sampling, SamplingPlan
from ctreemi._data.skips import (
    explaining_holes,
    find_skipped,
    in_rows,
    where_outcomes_apply,
)
from ctreemi._data.survival import has_late_entry, refuse_early_exits
from ctreemi._data.tables import (
    Array,
    Table,
    as_names,
    column_names,
    column_or_array,
    find_column,
    positions_by_name,
)
from ctreemi._fit.preparation import impute_variables
from ctreemi._inference.fixed_tree import Holdout
from ctreemi._inference.parts import as_plan, is_enough, read_part
from ctreemi._tree.prediction.placement import imputed_predictors
from ctreemi._tree.responses.kinds import responses_of
from ctreemi._tree.structure import Structure
from ctreemi._tree.tree import Tree


class OtherRows(NamedTuple):
    holdout: Holdout
    origin: Origin
    cluster_labels: Callable[[], Sequence[Any]]  # in the order of their numbers


def other_rows(
    tree: Tree,
    data: Table | Imputations | Sequence[Table],
    m: int | None,
    plan: SamplingPlan,
    fixed: Any,
    auxiliary: Hashable | Sequence[Hashable],
    imputation: Mapping[str, Any] | None,
    seed: Seed,
    n_jobs: int,
) -> OtherRows:
    """Imputed, if need be. What is not given is the tree's; a design may be the imputations'."""
    if not isinstance(tree, Tree):
        raise TypeError(f"tree must be a fitted Tree, not {type(tree).__name__}.")
    structure, source, auxiliary = tree.structure, imputations_or_table(data), as_names(auxiliary)
    values_of: Callable[[Any, str], Array]
    if isinstance(source, pd.DataFrame):
        present, n = list(column_names(source)), len(source)
        values_of = partial(column_or_array, source)
    elif imputation:
        raise ValueError("imputation holds settings for imputing, but data is already imputed.")
    else:
        given = ImputedColumns(source, m)
        present, n, values_of = list(given.names), given.n, given.labels
    predictors = usable_predictors(structure, present)
    if n == 0:
        raise ValueError("data has no rows.")
    if tree.info.sampled is not None:
        plan = plan.or_else(tree.info.sampled.given, "tree's", present)
    if isinstance(source, Imputations):
        plan = plan.or_else(source.origin.design, "imputations'", present)
    plan = plan.without_declined()
    sampling = read_part(plan, values_of)
    fixed = _groups_to_fix(tree, fixed, present)
    auxiliary = auxiliary or tuple(x for x in tree.info.origin.auxiliary if x in map(str, present))
    levels = None if fixed is None else label_numbers(values_of(fixed, "fixed"), "fixed")
    if isinstance(source, pd.DataFrame):
        outcomes = [outcome.variable for outcome in structure.outcomes]
        source, variables = ready_to_impute(source, structure, predictors)
        # These help to impute as factors, unless the imputer has them as its clusters.
        factors = {*reserved_name(fixed), *reserved_name(plan.cluster)}
        factors -= {*reserved_name(plan.cluster if is_enough(sampling) else None)}
        factors -= {
            str(variable.column_name) for variable in (*outcomes, *_terms(structure), *variables)
        }
        variables += [Variable(name, function="factor", source=name) for name in sorted(factors)]
        known = as_plan(sampling) if is_enough(sampling) else NO_PLAN
        source = impute_variables(
            source,
            outcomes,
            variables,
            auxiliary,
            m,
            seed,
            n_jobs,
            imputation,
            known,
            structure.model,
        )
    columns = ImputedColumns(source, m)
    holdout = _read_holdout(structure, columns, predictors, auxiliary, sampling, levels)
    columns.warn_of_holes()
    used = [*holdout.needed, *holdout.predictors.values()]
    if holdout.m < 2 and any(column.n_imputed for column in used):
        raise ValueError("confirm needs m of 2 or more, to measure how the imputations vary.")
    if not columns.origin.holes_known:
        refuse_hidden_holes(used, "confirm")
    return OtherRows(holdout, columns.origin, partial(_cluster_labels, plan, values_of))


def _groups_to_fix(tree: Tree, given: Any, names: Sequence[Hashable]) -> Any:
    """Across the groups within which a tree was grown, a contrast can even change its sign."""
    if given is not None:
        return None if given is False else given
    centred_by = tree.info.options.get("center_by")
    if not tree.info.blocked and (centred_by is None or centred_by in map(str, names)):
        return centred_by
    control = "blocks" if tree.info.blocked else "center_by"
    declining = "--no-fixed" if in_command_line.get() else "False"
    raise ValueError(
        f"The tree compared rows only within the groups of its {control}. Give these rows' own in "
        f"{option('fixed')}, or {declining} to compare across them."
    )


def label_numbers(labels: Array, argument: str) -> Indices:
    numbers = pd.factorize(labels)[0]
    if np.any(numbers < 0):
        raise ValueError(f"{argument} must be known for every row.")
    return numbers


def _cluster_labels(plan: SamplingPlan, values_of: Callable[[Any, str], Array]) -> Sequence[Any]:
    """Pairs of a stratum and a label, if labels recur among the strata."""
    labels = pd.Series(values_of(plan.cluster, "cluster")).tolist()
    strata = labels if plan.strata is None else pd.Series(values_of(plan.strata, "strata")).tolist()
    pairs, plain = (list(dict.fromkeys(x)) for x in (zip(strata, labels, strict=True), labels))
    return plain if len(plain) == len(pairs) else pairs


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


def _terms(structure: Structure) -> list[Variable]:
    return [column.variable for column in structure.model.columns] if structure.model else []


def _sources(structure: Structure, predictors: list[int]) -> dict[str, Variable]:
    outcomes = [y.variable for y in structure.outcomes]
    return structure.skips.read_for([*outcomes, *(structure.predictors[v] for v in predictors)])


def ready_to_impute(
    frame: pd.DataFrame, structure: Structure, predictors: list[int]
) -> tuple[pd.DataFrame, list[Variable]]:
    """The table with the tree's codes and conditions, and what to impute besides the outcomes."""
    sources = _sources(structure, predictors)
    plain = [structure.predictors[v] for v in predictors if v not in structure.skips.codings]
    variables, outcomes = [*plain, *sources.values()], [y.variable for y in structure.outcomes]
    frame = recoded_table(frame, [*outcomes, *_terms(structure), *variables])
    said = dict(descriptions_of(frame))
    for name, source in sources.items():
        said[name] = said.get(name, NO_DESCRIPTION)._replace(only_if=source.description.only_if)
    # As the formula has them, since `factor` changes how a column is imputed.
    variables += [structure.predictors[v] for v in predictors if v in structure.skips.codings]
    return describe(frame, said), variables


def _read_holdout(
    structure: Structure,
    columns: ImputedColumns,
    predictors: list[int],
    auxiliary: Sequence[str],
    sampling: Sampling | None,
    fixed: Indices | None,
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
    if has_late_entry(outcomes):
        refuse_early_exits(outcomes[0], outcomes[2])
    terms = [matched(x, columns.named(x.column_name, "The tree")) for x in _terms(structure)]
    auxiliaries = [columns.named(name, "auxiliary") for name in auxiliary]
    if sources:
        auxiliaries = explaining_holes(
            auxiliaries, sources, [*outcomes, *terms, *placed_by.values()]
        )
    kept = None
    if skipped:
        kept, _ = where_outcomes_apply(skipped, n, m)
        if not (n := int(kept.sum())):
            raise ValueError("data has no row to which the tree's outcome applies.")
        placed_by = {v: in_rows(column, kept) for v, column in placed_by.items()}
        outcomes, terms, auxiliaries = (
            [in_rows(c, kept) for c in own] for own in (outcomes, terms, auxiliaries)
        )
        sampling = sampling and sampling.of_rows(kept)
        fixed = None if fixed is None else fixed[kept]
    weights = None if sampling is None or sampling.weights is None else np.tile(sampling.weights, m)
    h = [(one, column) for one in responses_of(outcomes) for column in one.influence(m, weights)]
    model = structure.model and _on_other_rows(structure.model, terms)
    is_shifted = bool(columns.origin.shifts)
    holdout = Holdout(placed_by, h, auxiliaries, sampling, fixed, n, m, outcomes, model, is_shifted)
    if not holdout.is_weighted(structure):
        return holdout
    taken = [*outcomes, *terms, *placed_by.values(), *auxiliaries]
    helpers = other_columns(columns, taken, sampling.given.values() if sampling else ())
    return holdout.with_helpers(
        structure, (x if kept is None else in_rows(x, kept) for x in helpers)
    )


def _on_other_rows(model: NodeModel, columns: list[Column]) -> NodeModel:
    """A level after the reference that has no coefficient would pass for that, so it is a hole."""
    for t, column in enumerate(columns):
        if levels := [x.level for x in model.coefficients if x.term == t and x.level is not None]:
            known = [*range(levels[0]), *levels]
            columns[t] = column.mapped(partial(_only, known))
    return model.with_columns(columns)


def _only(known: list[int], codes: Floats) -> Floats:
    return np.where(np.isin(codes, known), codes, np.nan)
