"""Imputing new rows by the models of earlier imputations, held fixed."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctreemi._base.parallel import Progress, Report, run_shares, task_seeds
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Flags, Floats, Indices, Variable
from ctreemi._data.encoding import decode, encode, encode_as, encode_column, label
from ctreemi._data.functions import new_values
from ctreemi._data.imputations import Imputations
from ctreemi._data.matching import recoded_table
from ctreemi._data.sampling import ARGUMENTS, SamplingPlan
from ctreemi._data.tables import (
    Array,
    Table,
    as_frame,
    column_array,
    column_names,
    column_or_array,
    find_column,
    find_columns,
    frame_of_arrays,
    positions_by_name,
)
from ctreemi._impute.decisions import Decisions
from ctreemi._impute.design import ImputerDesign, NewClusters
from ctreemi._impute.fields import Field
from ctreemi._impute.gates import Findings, Gating
from ctreemi._impute.groups import joined, split_rows
from ctreemi._impute.nesting import Nesting
from ctreemi._impute.plan import Plan
from ctreemi._impute.result import ChainedImputations, LoadedImputations
from ctreemi._impute.settings import MOST_PREDICTORS, Settings
from ctreemi._impute.settling import kernel_rules


class _Models(NamedTuple):
    """What fixes the models: each is drawn again from its completed table, by its own seed."""

    plan: Decisions
    fills: list[Floats]  # for each field, on the chain's scale
    seeds: NDArray[np.uint64]
    maxit: int  # of the chains that completed the table, or 0 if there is no record of them


class _Cells(NamedTuple):
    values: Floats
    skipped: Flags | None


class _KernelClusters(NamedTuple):
    clusters: NDArray[np.int32]  # of each row
    ids: Indices  # this and the rest, for each cluster
    known: NDArray[np.int32]  # its number in the plan's rows, or -1
    keys: NDArray[np.uint64]


def impute_new(
    imputations: Imputations,
    data: Table,
    *,
    outcome: Hashable | Sequence[Hashable],
    cluster: Any = None,
    survey_weights: Any = None,
    strata: Any = None,
    n_jobs: int = 1,
    progress: bool | None = None,
) -> Imputations:
    """Impute new rows once for each of the `imputations`, with their models held fixed.

    A row's imputations depend on no other new row, but for those in its own cluster.

    Parameters
    ----------
    imputations
        From `impute`, or any others with no holes left, which then get the default models.
    data
        The new rows. They need every column that the models use, except the outcomes.
    outcome
        The outcome columns, or None if there are none. They are treated as unknown, and come back
        as they were, so a held-out fold leaks nothing.
    cluster, survey_weights, strata
        The new rows' design, if the imputations had one. By default, the columns of the same names.
        A row with no cluster is a new cluster of its own.
    n_jobs, progress
        As in `impute`.

    Returns
    -------
    Imputations
        As many completed versions of `data` as there are `imputations`.

    Examples
    --------
    >>> import ctreemi
    >>> air = ctreemi.datasets.airquality()
    >>> imputations = ctreemi.impute(air[30:], m=5, seed=1)
    >>> new = ctreemi.impute_new(imputations, air[:30], outcome="Ozone")
    >>> int(new[0]["Solar.R"].isna().sum())
    0
    """
    if not isinstance(imputations, Imputations):
        raise TypeError("The imputer must be an Imputations, such as impute returns.")
    own = positions_by_name(imputations.names)
    unknown = set() if outcome is None else set(find_columns(outcome, own, "outcome"))
    variables = [c.variable for i, c in enumerate(imputations.columns) if i not in unknown]
    frame = recoded_table(as_frame(data), variables)
    given = positions_by_name(column_names(frame))
    m, n = imputations.m, len(frame)
    arrays = [column_array(frame, i).copy() for i in range(frame.shape[1])]
    by = [own[str(name)] for name in imputations.origin.by]
    by = [i for i in by if not imputations.columns[i].n_imputed]  # or its groups were not fixed
    if unknown.intersection(by):
        raise ValueError("The imputer's groups are by an outcome, which is unknown in new rows.")
    design = _design_of(imputations)
    parts = _new_parts(design, SamplingPlan(cluster, survey_weights, strata), as_frame(data))
    models = _models_by_group(imputations, by)
    needed, read = _columns_used(models)
    new = []
    for position, (variable, *_) in enumerate(imputations.columns):
        is_there = position in read and str(variable.name) in given
        if position not in unknown and (position in needed or position in by or is_there):
            array = arrays[find_column(variable.name, given, "The imputer")]
            new.append(Column(variable, new_values(variable, array)))
        else:
            new.append(Column(variable, np.full(n, np.nan)))
    if design is None:
        drawn = _run_groups(models, new, by, unknown, None, n_jobs, progress)
    else:
        nested = design.new_clusters(parts, n)
        clusters = None if nested is None else nested.clusters
        prepared = [*design.with_copies(new, clusters), *design.terms(new, parts)]
        unwanted = unknown.union(range(len(new), len(prepared)))
        drawn = _run_groups(models, prepared, by, unwanted, nested, n_jobs, progress)
        drawn = design.restored(new, design.across_groups(drawn, clusters) if by else drawn, m, {})
    plans = [one.plan for one in models.values()]
    imputed = needed.union(*(plan.constants for plan in plans)) - unknown - plans[0].left_alone
    columns = []
    for i, name in enumerate(frame.columns):
        position = own.get(str(name), -1)
        if position not in imputed:
            column = encode_column(frame, i, name).own_copy()
            if position >= 0:
                column = column.only_if(new[position].variable.description.only_if)
            columns.append(column)
            continue
        missing = np.asarray(pd.isna(arrays[i]))
        variable, _, rows, fills = drawn[position]
        arrays[i], column = _in_terms_of(variable, arrays[i])
        if rows is None or fills is None:
            rows, fills = np.empty(0, np.intp), np.empty((0, m))
        # A level that the models never saw was a hole to them, but stays as it is.
        columns.append(column._replace(rows=rows[missing[rows]], fills=fills[missing[rows]]))
    template = frame_of_arrays(arrays, frame.columns, frame.index)
    return Imputations(template, columns, m, imputations.origin._replace(holes_known=True))


def _design_of(imputations: Imputations) -> ImputerDesign | None:
    if isinstance(imputations, ChainedImputations):
        return imputations.design
    if imputations.origin.design:
        raise ValueError(
            "These imputations had a design, and no longer hold its models. Use what impute "
            "returned; a file keeps them too, unless a method was a function. A model tree's own "
            "imputations may lack them: predict without an imputer."
        )
    return None


def _new_parts(
    design: ImputerDesign | None, plan: SamplingPlan, frame: pd.DataFrame
) -> dict[str, Array]:
    names, parts = {} if design is None else design.names, {}
    present = set(map(str, frame.columns))
    for argument, given in zip(ARGUMENTS, plan, strict=True):
        if given is not None and argument not in names:
            raise ValueError(f"The imputations were made without {argument}, so it has no use.")
        if given is not None or names.get(argument) in present:
            source = names[argument] if given is None else given
            parts[argument] = column_or_array(frame, source, argument)
    return parts


def _run_groups(
    models: Mapping[tuple[float, ...], _Models],
    new: Sequence[Column],
    by: list[int],
    unknown: set[int],
    nested: NewClusters | None,
    n_jobs: int,
    progress: bool | None,
) -> list[Column]:
    groups, parts = split_rows([new[i] for i in by]), []
    for group in groups:
        if group.key not in models:
            raise ValueError(f"The imputer has no models for the group {group.name}.")
        own = nested if nested is None or group.rows is None else nested.of_rows(group.rows)
        parts.append(_run(models[group.key], group.part_of(new), unknown, own, n_jobs, progress))
    return joined(new, groups, parts)


def plan_without_chains(imputations: Imputations) -> Decisions:
    """For imputations that come with no record of their models."""
    if isinstance(imputations, LoadedImputations):
        return imputations.plan
    return _default_plan(imputations.columns)


def _default_plan(columns: Sequence[Column]) -> Plan:
    return Plan(columns, Settings(most_predictors=MOST_PREDICTORS), Gating(columns))


def _models_by_group(imputations: Imputations, by: list[int]) -> dict[tuple[float, ...], _Models]:
    groups = split_rows([imputations.columns[i] for i in by])
    if isinstance(imputations, ChainedImputations):
        return {
            group.key: _Models(run.plan, run.fills, ~run.seeds, run.maxit)
            for group, run in zip(groups, imputations.runs, strict=True)
        }
    models = {}
    for group in groups:
        columns = group.part_of(imputations.columns)
        plan = _default_plan(columns) if by else plan_without_chains(imputations)
        fills = [
            _fills_of(field, (plan.gating.columns or columns)[field.position], imputations.m)
            for field in plan.fields
        ]
        models[group.key] = _Models(plan, fills, task_seeds(0, imputations.m), maxit=0)
    return models


def _fills_of(field: Field, column: Column, m: int) -> Floats:
    cells = np.ascontiguousarray(field.to_chain(column.on_rows(field.holes).copies(m).T))
    if field.skipped is not None:  # where it does not apply, the chain reads no value
        cells[np.isnan(cells)] = np.nanmin(field.values)
    if np.isnan(cells).any():
        raise ValueError(
            f"The imputer's column {field.variable.name!r} still has holes, or an imputed "
            "level that was never observed, so it gives no model for new rows."
        )
    return cells


def _columns_used(models: Mapping[tuple[float, ...], _Models]) -> tuple[set[int], set[int]]:
    """Those that the models need, and the others that have a condition or stand in one."""
    plans = [one.plan for one in models.values()]
    blocks = plans[0].gating.blocks
    return (
        {field.position for plan in plans for field in plan.fields},
        {i for block in blocks for i in (*block.sources, *block.members)},
    )


def _run(
    models: _Models,
    new: Sequence[Column],
    unknown: set[int],
    nested: NewClusters | None,
    n_jobs: int,
    progress: bool | None,
) -> list[Column]:
    """The new columns, with fills for their holes."""
    plan, fills, seeds, maxit = models
    fields, m = plan.fields, len(seeds)
    gating = Gating(new, plan.gating, unknown)
    result, blanked = list(gating.columns), gating.for_models()
    values = [_chain_values(field, blanked[field.position].values) for field in fields]
    skipped = [gating.skipped.get(field.position) for field in fields]
    holes = [
        np.isnan(x) if s is None else np.isnan(x) & ~s for x, s in zip(values, skipped, strict=True)
    ]
    # Only a row with a hole in a known column, or in a condition, need go through the chains.
    wanted = np.zeros(len(new[0].values), bool)
    for field, rows in zip(fields, holes, strict=True):
        if field.position not in unknown:
            wanted |= rows
    for opening in gating.openings.values():
        wanted |= np.isnan(opening)
    if nested is not None:
        wanted = np.isin(nested.clusters, nested.clusters[wanted])
    cells = [
        _Cells(column[wanted], None if rows is None else rows[wanted])
        for column, rows in zip(values, skipped, strict=True)
    ]
    results = [np.empty((np.count_nonzero(rows[wanted]), m)) for rows in holes]
    if fields and wanted.any():
        planned, fewest_sweeps, rules = plan.for_new_rows()
        sweeps = max(maxit, fewest_sweeps)
        # A shift describes the values that go missing, and an unknown outcome has not.
        steps = [
            step._replace(shift=0) if fields[step.target].position in unknown else step
            for step in planned
        ]
        # Adding 0 turns -0.0 into 0.0, so that equal rows hash alike.
        contents = pd.DataFrame(np.nan_to_num([x.values for x in cells], nan=np.inf).T + 0.0)
        keys = np.asarray(pd.util.hash_pandas_object(contents, index=False), np.uint64)
        clusters = None
        if nested is not None and plan.nesting is not None:
            keys = keys + nested.keys[wanted]
            clusters = _for_kernel(nested.of_rows(wanted), plan.nesting, keys)
        evidence = [Findings(states[wanted], known[:, wanted]) for states, known in gating.findings]
        settling = kernel_rules(plan, steps, rules)
        chains = kernels.Chains(fields, steps, len(fields[0].values), settling, plan.nesting)

        def run(share: range, report: Report) -> None:
            chains.run_on_new(
                share, seeds, fills, cells, evidence, keys, results, sweeps, report, clusters
            )

        run_shares(run, m, n_jobs, Progress(m * sweeps * len(steps), "Imputing", progress))
    for field, rows, drawn in zip(fields, holes, results, strict=True):
        result[field.position] = result[field.position]._replace(
            rows=np.flatnonzero(rows & wanted), fills=field.from_chain(drawn)
        )
    for position, value in plan.constants.items():
        empty = np.flatnonzero(gating.holes(position))
        result[position] = result[position]._replace(
            rows=empty, fills=np.full((len(empty), m), value)
        )
    gating.close(result, m)
    return result[: len(new)]


def _for_kernel(
    new: NewClusters, trained: Nesting, row_keys: NDArray[np.uint64]
) -> _KernelClusters:
    ids, first, clusters = np.unique(new.clusters, return_index=True, return_inverse=True)
    known = pd.Index(trained.ids).get_indexer(pd.Index(new.trained[first]))
    keys = np.zeros(len(ids), np.uint64)
    np.add.at(keys, clusters, row_keys)
    return _KernelClusters(clusters.astype(np.int32), ids, known.astype(np.int32), keys)


def _chain_values(field: Field, values: Floats) -> Floats:
    if np.any(np.abs(values) > 1e100):
        raise ValueError(f"Column {field.variable.name!r} holds inf, or a value beyond 1e100.")
    return field.to_chain(values)


def _in_terms_of(variable: Variable, array: Array) -> tuple[Array, Column]:
    """Encode a new column so that it can hold both its own values and the imputed ones."""
    own = encode(variable.name, array).variable
    if variable.is_categorical:
        seen = {*variable.levels, *map(label, variable.levels)}
        present = pd.Series(array).dropna().unique().tolist()
        unseen = [x for x in present if x not in seen and label(x) not in seen]
        variable = variable._replace(levels=[*variable.levels, *unseen])
    values = encode_as(variable, array)
    if own.kind != variable.kind or isinstance(array, pd.Categorical):
        array = decode(variable, values)
    return array, Column(variable, values)
