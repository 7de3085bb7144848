"""`impute`: chained equations (van Buuren and Groothuis-Oudshoorn 2011)."""

from __future__ import annotations  # or each call would evaluate those of its inner functions

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctreemi._base.checks import ConvergenceWarning, IncompleteWarning, listing, warn, whole_number
from ctreemi._base.limits import MOST_IMPUTED_VALUES
from ctreemi._base.parallel import Progress, Report, Seed, run_shares, task_seeds
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Floats
from ctreemi._data.compacting import MOST_IMPUTATIONS
from ctreemi._data.design import refuse_stack
from ctreemi._data.encoding import encode_table
from ctreemi._data.imputations import Origin
from ctreemi._data.sampling import SamplingPlan
from ctreemi._data.tables import EncodedTable, Table, as_frame, positions_by_name
from ctreemi._impute.derived import Formula
from ctreemi._impute.design import ImputerDesign, read_design
from ctreemi._impute.fields import Event, names_of
from ctreemi._impute.gates import Gating
from ctreemi._impute.groups import Group, GroupError, joined, split_rows
from ctreemi._impute.methods import Method
from ctreemi._impute.mixing import WATCHED_CHAINS, feedback, unmixed
from ctreemi._impute.only_if import with_conditions
from ctreemi._impute.plan import Plan
from ctreemi._impute.result import ChainedImputations, Run, origin_of, with_omissions
from ctreemi._impute.rules import Rules
from ctreemi._impute.settings import Settings, SettingsReader
from ctreemi._impute.settling import kernel_rules
from ctreemi._impute.survival import put_times_in_order

DEFAULT_SWEEPS = 5
_SWEEPS_IF_SLOW = 50
_FEWEST_IN_GROUP = 5  # observed values, for a column's model


class Imputed(NamedTuple):
    columns: list[Column]
    runs: list[Run]  # one for each group
    origin: Origin


def impute(
    data: Table,
    m: int = 30,
    maxit: int = DEFAULT_SWEEPS,
    *,
    method: Method | Mapping[Any, Method | None] | None = None,
    predictors: Sequence[Any] | Mapping[Any, Sequence[Any]] | pd.DataFrame | None = None,
    outcome: Hashable | Sequence[Hashable] = (),
    order: Sequence[Any] = (),
    donors: int = 5,
    bounds: Mapping[Any, tuple[Any, Any]] | None = None,
    delta: Mapping[Any, Any] | None = None,
    where: Mapping[Any, Any] | pd.DataFrame | None = None,
    derived: Mapping[Any, str | None] | None = None,
    only_if: Mapping[Any, str | None] | Literal[False] | None = None,
    by: Hashable | Sequence[Hashable] = None,
    cluster: Any = None,
    survey_weights: Any = None,
    strata: Any = None,
    survival: Sequence[Hashable] | None = None,
    seed: Seed = None,
    n_jobs: int = 1,
    progress: bool | None = None,
) -> ChainedImputations:
    """Impute a table's holes m times, by chained equations.

    Parameters
    ----------
    data
        The table with its holes. It is not changed.
    m, maxit
        The number of imputations, and of sweeps over the columns for each. Chains that have not
        mixed by then run for 50 sweeps.
    method
        A name, for every column that it suits, or a mapping by column. docs/imputation.md lists the
        names, such as "pmm", "norm", "cart" and "forest". In place of a name you may give a
        function(y_observed, X_observed, X_missing, rng). None in a mapping leaves that column's
        holes alone. The defaults follow the columns' types.
    predictors
        A list for every column, a mapping by column such as `quickpred` gives, or mice's matrix.
        The default is every other column; or, if there are over 200, the 50 most related.
    outcome
        The outcomes of your analysis, which stay in a model whose predictors are screened.
    order
        Columns to visit first in each sweep. The rest follow from left to right.
    donors
        How many near donors "match" and "pmm" choose among, and the smallest leaf of "cart".
        That of "forest" is half as large.
    bounds, delta
        By column: (lowest, highest) for its imputed values, and a shift to add to them (to the log
        odds, for a category) inside the chain.
    where
        By column, False in the rows whose holes are to be left alone.
    derived
        By column, the formula that computes it, such as "weight / (height / 100) ** 2". Sums, means
        and other linear functions are found without it; None keeps a column out of that search.
    only_if
        By column, the condition under which it applies, such as "smoker == 'yes'". Elsewhere it is
        not imputed. A column that some group of rows never has gets its condition unasked; None
        imputes it there anyway, and False in place of the mapping does so for all columns.
    by
        A column, or several, whose groups each get their own models.
    cluster
        Each row's site, school or person, as a column's name or an array. The models then have a
        random intercept, and a column that is constant within clusters gets one value in each.
    survey_weights, strata
        Likewise given. They inform every model. The design's own columns are never changed.
    survival
        The columns (time, event) or (start, stop, event) of a survival outcome. The event may be a
        comparison, such as "status == 2".
    seed, n_jobs, progress
        A seed gives one result for any number of threads. A long run shows a bar on a terminal.

    Returns
    -------
    Imputations
        `result[k]` is completed table k. `methods`, `predictors` and `events` say what was done.

    Examples
    --------
    >>> import ctreemi
    >>> air = ctreemi.datasets.airquality()
    >>> imputations = ctreemi.impute(air, m=5, method={"Ozone": "cart"}, seed=1)
    >>> imputations.methods
    {'Ozone': 'cart', 'Solar.R': 'match'}
    """
    m, maxit = whole_number("m", m, 1, MOST_IMPUTATIONS), whole_number("maxit", maxit, 1, 100_000)
    table, columns = _read_table(data)
    variables = [column.variable for column in columns]
    names = [variable.name for variable in variables]
    reader = SettingsReader(positions_by_name(names), variables, len(table))
    settings = reader.read(
        method=method,
        predictors=predictors,
        donors=donors,
        bounds=bounds,
        delta=delta,
        where=where,
        derived=derived,
        only_if=only_if,
        by=by,
        survival=survival,
        order=order,
        outcome=outcome,
    )
    plan, seeds = SamplingPlan(cluster, survey_weights, strata), task_seeds(seed, m)
    if not (plan.is_given and columns and len(table)):
        imputed = impute_columns(columns, settings, maxit, seeds, n_jobs, progress)
        return ChainedImputations(table, *imputed)
    frame = as_frame(table)
    design = read_design(plan, frame, columns, _conditional(columns, settings))
    prepared = design.prepared(columns)
    settings = _with_design(settings, design, columns, len(prepared))
    filled, runs, origin = impute_columns(prepared, settings, maxit, seeds, n_jobs, progress)
    wanted = {**settings.where, **dict.fromkeys(runs[0].plan.left_alone, False)}
    filled = design.restored(columns, filled, m, wanted)
    for i in design.cluster_level:
        if i < len(columns) and filled[i].n_imputed:
            detail = "It has one value in each cluster, from a sibling row if one has it."
            runs[0].plan.events.append(Event(names[i], "cluster level", detail))
    return ChainedImputations(frame, filled, runs, origin, design)


def _read_table(data: Table) -> tuple[pd.DataFrame | EncodedTable, Sequence[Column]]:
    """A table that the user cannot change, and its columns."""
    if isinstance(data, EncodedTable):
        return data, data.columns
    frame = as_frame(data).copy()
    columns = encode_table(frame)
    refuse_stack(frame, [column.variable.name for column in columns])
    # Each kernel would otherwise copy the columns of a table that is held by rows.
    values = kernels.unstrided([column.values for column in columns])
    return frame, [Column(x.variable, own) for x, own in zip(columns, values, strict=True)]


def _conditional(columns: Sequence[Column], settings: Settings) -> list[int]:
    """The columns that have a condition, or may take one from their formula."""
    return [
        i
        for i, column in enumerate(columns)
        if settings.only_if.get(i, column.variable.description.only_if) or settings.derived.get(i)
    ]


def _with_design(
    settings: Settings, design: ImputerDesign, columns: Sequence[Column], n_prepared: int
) -> Settings:
    own, added = design.positions(columns), range(len(columns), n_prepared)
    never_gates = [*settings.never_gates, *own, *added]
    return settings._replace(design=design, set_aside=own, added=added, never_gates=never_gates)


def impute_columns(
    columns: Sequence[Column],
    settings: Settings,
    maxit: int,
    seeds: NDArray[np.uint64],
    n_jobs: int,
    progress: bool | None,
) -> Imputed:
    groups = split_rows([columns[i] for i in settings.by])
    columns, gating, events = with_conditions(columns, settings)
    plans = [_plan_of(group, columns, settings, gating) for group in groups]
    runs, parts, failures = [], [], []
    for k, (group, plan) in enumerate(zip(groups, plans, strict=True)):
        own_seeds = seeds ^ task_seeds(k, 1) if k else seeds
        runs.append(run_chains(plan, maxit, own_seeds, n_jobs, progress))
        parts.append(_imputed_columns(runs[-1]))
        for i, reason in plan.unimputable.items():
            left = plan.gating.holes(i) & plan.where.get(i, True)
            if i not in plan.left_alone and left.any():
                place = f", where {group.name}" if group.name else ""
                failures.append(f"{plan.gating.columns[i].variable.name!r} ({reason}{place})")
    if failures:
        warn(f"These columns keep their holes: {', '.join(failures)}.", IncompleteWarning)
    plans[0].events[:0] = events
    result = joined(columns, groups, parts)
    if settings.design is not None and len(groups) > 1:
        result = _agreed_across_groups(result, settings.design, settings, gating)
    if settings.survival is not None:
        put_times_in_order(result, settings.survival, seeds.tolist())
    origin = origin_of(runs, columns, tuple(columns[i].variable.name for i in settings.by))
    return Imputed(result, runs, with_omissions(origin, columns, settings))


def _agreed_across_groups(
    columns: list[Column], design: ImputerDesign, settings: Settings, gating: Gating
) -> list[Column]:
    agreed = design.across_groups(columns, design.clusters)
    positions = {str(column.variable.name): i for i, column in enumerate(columns)}
    read = {i for block in gating.blocks for i in block.sources}
    for i, text in settings.derived.items():
        if text is not None and i not in design.cluster_level:
            read.update(Formula(columns[i].variable.name, text, positions).sources.values())
    for i in sorted(read.intersection(design.cluster_level)):
        before, after = columns[i].every_value(), agreed[i].every_value()
        if not np.array_equal(before, after):
            raise GroupError(
                f"Column {columns[i].variable.name!r} is missing for a whole cluster that lies in "
                "several groups of by, and only_if or derived reads it. Leave out one of these."
            )
    return agreed


def _plan_of(group: Group, columns: Sequence[Column], settings: Settings, whole: Gating) -> Plan:
    nesting = None if settings.design is None else settings.design.nesting(group.rows)
    if group.rows is None:
        return Plan(columns, settings, whole, nesting)
    part, where = group.part_of(columns), {i: x[group.rows] for i, x in settings.where.items()}
    try:
        plan = Plan(part, settings._replace(where=where), Gating(part), nesting)
    except ValueError as error:
        raise GroupError(f"Where {group.name}: {error}") from None
    for i, column in enumerate(plan.gating.for_models()[: len(columns)]):
        observed = np.count_nonzero(~np.isnan(column.values))
        wanted = i not in plan.left_alone and plan.gating.holes(i).any()
        if 0 < observed < _FEWEST_IN_GROUP and wanted:
            raise GroupError(
                f"The group {group.name} is too small for its own models: column "
                f"{column.variable.name!r} is observed in {observed} of its rows, and needs "
                f"{_FEWEST_IN_GROUP}. Merge groups, or leave out by."
            )
    return plan


def run_chains(
    plan: Plan, maxit: int, seeds: NDArray[np.uint64], n_jobs: int, progress: bool | None
) -> Run:
    """If the chains do not mix, run them again without the feedback, and then for longer."""
    fields, remedies = plan.fields, []
    run = _run_once(plan, maxit, seeds, n_jobs, progress)
    if run.unmixed:
        plan.followers = feedback(fields, run.fills, run.unmixed, run.rules.sources())
        for i, followers in plan.followers.items():
            detail = f"Imputed without {listing(names_of(fields, followers))} where both are holes."
            remedies.append(Event(fields[i].variable.name, "feedback", detail))
        if remedies:
            run = _run_once(plan, maxit, seeds, n_jobs, progress)
    if run.unmixed and maxit < _SWEEPS_IF_SLOW:
        detail = f"Not mixed after {maxit} sweeps, so the chains ran for {_SWEEPS_IF_SLOW}."
        remedies += [Event(name, "slow mixing", detail) for name in names_of(fields, run.unmixed)]
        run = _run_once(plan, _SWEEPS_IF_SLOW, seeds, n_jobs, progress)
    if stuck := names_of(fields, run.unmixed):
        detail = f"Its imputations still depend on their start after {run.maxit} sweeps."
        remedies += [Event(name, "not mixed", detail) for name in stuck]
        warn(
            f"After {run.maxit} sweeps, the imputations of {listing(stuck)} still depend on their "
            "random start, which weakens their associations. If a column is computed from others, "
            "give its formula in derived, or leave it out. Otherwise raise maxit.",
            ConvergenceWarning,
        )
    return run._replace(decisions=run.decisions + remedies)


def _run_once(
    plan: Plan, maxit: int, seeds: NDArray[np.uint64], n_jobs: int, progress: bool | None
) -> Run:
    fields, m = plan.fields, len(seeds)
    stored = m * sum(len(field.holes) + 2 * maxit for field in fields)
    if stored > MOST_IMPUTED_VALUES:
        raise ValueError(
            f"The imputed values and their traces would be {stored:,} numbers, and the limit is "
            f"{MOST_IMPUTED_VALUES:,}. Lower m or maxit."
        )
    incomplete = [i for i, field in enumerate(fields) if len(field.holes)]
    rules = plan.rules.touching(incomplete) if incomplete else Rules()
    steps, decisions = plan.steps(incomplete, rules)
    fills = [np.empty((len(field.holes), m)) for field in fields]
    traces = np.full((m, maxit, len(fields), 2), np.nan)
    flags = np.zeros((len(steps), len(fields)), np.uint8)
    stuck = []
    if incomplete:
        earlier = [np.empty((len(field.holes), min(m, WATCHED_CHAINS))) for field in fields]
        settling = kernel_rules(plan, steps, rules)
        chains = kernels.Chains(fields, steps, len(fields[0].values), settling, plan.nesting)

        def run(share: range, report: Report) -> NDArray[np.uint8]:
            return chains.run(share, seeds, fills, earlier, traces, report)

        bar = Progress(m * maxit * len(steps), "Imputing", progress)
        for found in run_shares(run, m, n_jobs, bar):
            flags |= found
        stuck = _unmixed(plan, fills, earlier, maxit)
    return Run(plan, steps, maxit, seeds, fills, traces, decisions, flags, rules, stuck)


def _unmixed(plan: Plan, fills: list[Floats], earlier: list[Floats], maxit: int) -> list[int]:
    fields = plan.fields
    if plan.nesting is not None:
        kept = [plan.nesting.witnesses(field) for field in fields]
        fields = [x._replace(holes=x.holes[own]) for x, own in zip(fields, kept, strict=True)]
        fills, earlier = (
            [cells[own, :WATCHED_CHAINS] for cells, own in zip(one, kept, strict=True)]
            for one in (fills, earlier)
        )
    return unmixed(fields, fills, earlier, maxit)


def _imputed_columns(run: Run) -> list[Column]:
    plan, m, gating = run.plan, len(run.seeds), run.plan.gating
    result = list(gating.columns)
    for field, values in zip(plan.fields, run.fills, strict=True):
        if len(field.holes):
            column = result[field.position]
            result[field.position] = Column(*column[:2], field.holes, field.from_chain(values))
    for position, value in plan.constants.items():
        if len(rows := np.flatnonzero(gating.holes(position))):
            result[position] = Column(*result[position][:2], rows, np.full((len(rows), m), value))
    gating.close(result, m)
    for position, wanted in plan.where.items():
        variable, values, holes, fills = result[position]
        if holes is not None and fills is not None:
            kept = wanted[holes]
            result[position] = Column(variable, values, holes[kept], fills[kept])
            if not kept.any():
                result[position] = gating.columns[position]
    for position in plan.left_alone:
        result[position] = gating.columns[position]
    return result[: gating.n_given]
