"""Imputing a raw table for one analysis: its own columns, the outcome among them, and no others."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.parallel import Seed
from ctreemi._data.columns import Variable
from ctreemi._data.design import (
    Design,
    ImputedColumns,
    design_of_imputations,
    design_of_table,
    reserved_name,
)
from ctreemi._data.imputations import Imputations
from ctreemi._data.markers import without_markers, without_recodes
from ctreemi._data.node_model import NodeModel, settled
from ctreemi._data.other_columns import other_columns
from ctreemi._data.sampling import ARGUMENTS, NO_PLAN, SamplingPlan, read_sampling
from ctreemi._data.tables import (
    as_names,
    column_names,
    column_or_array,
    find_column,
    find_columns,
    positions_by_name,
)
from ctreemi._impute.derived import columns_of
from ctreemi._impute.gate_columns import with_gate_columns
from ctreemi._impute.interactions import impute_with_interactions
from ctreemi._impute.settings import AnalysisOrder
from ctreemi._tree.responses.kinds import imputation_options

DEFAULT_M = 30
_MOST_STATUSES = 20


def impute_variables(
    frame: pd.DataFrame,
    outcomes: Sequence[Variable],
    predictors: Iterable[Variable],
    auxiliary: tuple[str, ...],
    m: int | None,
    seed: Seed,
    n_jobs: int,
    imputation: Mapping[str, Any] | None,
    plan: SamplingPlan = NO_PLAN,
    model: NodeModel | None = None,
    reserved: Iterable[str] = (),
) -> Imputations:
    """A settled `model`'s columns are imputed too, with its tested terms' interactions.

    No `reserved` column is brought in to say where another applies.
    """
    if model is not None:
        predictors = [*predictors, *(column.variable for column in model.columns)]
    positions = positions_by_name(column_names(frame))
    sources = [
        (find_column(v.column_name, positions, "The tree"), v) for v in (*outcomes, *predictors)
    ]
    derived = (imputation or {}).get("derived")
    in_formulas = columns_of(derived, positions) if isinstance(derived, Mapping) else []
    helping = find_columns(auxiliary, positions, "auxiliary")
    helping += find_columns(in_formulas, positions, "derived")
    options = {**imputation_options(outcomes), **plan._asdict(), **(imputation or {})}
    design = SamplingPlan(*(options[argument] for argument in ARGUMENTS))
    of_design = [find_column(name, positions, part) for part, name in design.names.items()]
    if options.get("by") is not None:
        helping += find_columns(options["by"], positions, "by")
    used = {*dict(sources), *helping}
    if options.get("only_if") is not False:
        # A tree's own conditions hold for the rows that confirm it.
        known = {v.column_name: v.description.only_if for _, v in sources if v.description.only_if}
        given = options.get("only_if")
        if known and isinstance(given, Mapping | None):
            given = options["only_if"] = {**known, **(given or {})}
        own = find_columns(as_names(options["outcome"]), positions, "outcome")
        own += [positions[name] for name in reserved if name in positions]
        used = with_gate_columns(frame, used, given, own + of_design)
    used.update(of_design)
    table = frame if len(used) == len(positions) else frame.iloc[:, sorted(used)]
    for position, variable in sources:
        if variable.function in ("factor", "C") or _is_status(variable, frame, position):
            table = table.astype({frame.columns[position]: "category"})
    # Naming the columns keeps one that was asked for, though it looks like an id. Visiting them by
    # name makes a seed give one tree for any order of the table's columns.
    options["order"] = AnalysisOrder(
        options.get("order", ()), sorted(map(str, column_names(table)))
    )
    m, options = DEFAULT_M if m is None else m, {"n_jobs": n_jobs, **options}
    return impute_with_interactions(table, tested_columns(model), m, seed, options)


def _is_status(variable: Variable, frame: pd.DataFrame, position: int) -> bool:
    """Whether an event is read from a few codes. As levels, they tell the imputer that event."""
    if variable.function != "comparison":
        return False
    values = frame.iloc[:, position]
    return values.dtype.kind in "fiu" and 2 < values.nunique() <= _MOST_STATUSES


def tested_columns(model: NodeModel | None) -> list[Hashable]:
    if model is None:
        return []
    return [model.terms[t].variable.column_name for t in model.parm or range(len(model.terms))]


def impute_for_formula(
    formula: str,
    frame: pd.DataFrame,
    auxiliary: tuple[str, ...],
    m: int | None,
    seed: Seed,
    n_jobs: int,
    imputation: Mapping[str, Any] | None,
    reserved: tuple[str, ...] = (),
    blocks: Any = None,
    plan: SamplingPlan = NO_PLAN,
    family: Any = None,
    parm: Any = None,
) -> tuple[Design, Imputations]:
    """`.` leaves out the auxiliary, `reserved`, block and plan's columns. Blocks help to impute."""
    sampling = read_sampling(plan, partial(column_or_array, frame))
    imputers_own = SamplingPlan(*map((imputation or {}).get, ARGUMENTS))
    reserved += (*plan.names.values(), *imputers_own.names.values())
    raw = design_of_table(formula, frame, auxiliary + reserved, blocks)
    reserved += reserved_name(blocks)
    outcomes, others = (
        [column.variable for column in side] for side in (raw.outcomes, raw.predictors)
    )
    model = settled(raw.model, raw.outcomes, family, parm)
    others += [Variable(name, function="factor", source=name) for name in reserved_name(blocks)]
    imputations = impute_variables(
        frame, outcomes, others, auxiliary, m, seed, n_jobs, imputation, plan, model, reserved
    )
    names, imputed = tuple(column_names(frame)), dict.fromkeys(map(str, imputations.names))
    analysed = [*raw.outcomes, *raw.predictors, *(raw.model.columns if raw.model else ())]
    own = {str(column.variable.column_name) for column in analysed}
    imputations.origin = imputations.origin._replace(
        helpers=tuple(name for name in imputed if name not in own),
        auxiliary=tuple(map(str, auxiliary)),
        absent=tuple(name for name in map(str, names) if name not in imputed),
    )
    source = ImputedColumns(imputations, None)
    design = design_of_imputations(formula, source, auxiliary + reserved, names, raw.blocks)
    design = with_auxiliaries(design._replace(sampling=sampling), source, auxiliary, reserved)
    return design, imputations


def with_auxiliaries(
    design: Design, source: ImputedColumns, auxiliary: tuple[str, ...], reserved: tuple[str, ...]
) -> Design:
    """Those that are named, and the imputer's other columns but the `reserved` ones."""
    named = [source.named(name, "auxiliary") for name in auxiliary]
    analysed = [*design.outcomes, *design.predictors]
    analysed += design.model.columns if design.model else ()
    incomplete = [column for column in analysed if column.n_imputed]
    observed = [~np.isnan(column.values) for column in incomplete]
    others = other_columns(source, analysed + named, reserved) if observed else ()
    helping = without_recodes(named, incomplete) + without_markers(others, incomplete, observed)
    return design._replace(auxiliaries=helping)
