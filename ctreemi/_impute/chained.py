"""`impute`: chained equations (van Buuren and Groothuis-Oudshoorn 2011)."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctreemi._base.checks import ConvergenceWarning, IncompleteWarning, listing, warn, whole_number
from ctreemi._base.parallel import Progress, Report, Seed, run_shares, task_seeds
from ctreemi._core import kernels
from ctreemi._data.columns import Column
from ctreemi._data.compacting import MOST_IMPUTATIONS
from ctreemi._data.design import refuse_stack
from ctreemi._data.encoding import encode_table
from ctreemi._data.tables import Table, as_frame, column_names, positions_by_name
from ctreemi._impute.fields import Event, names_of
from ctreemi._impute.methods import Method
from ctreemi._impute.mixing import WATCHED_CHAINS, feedback, unmixed
from ctreemi._impute.plan import Plan
from ctreemi._impute.result import ChainedImputations, Run
from ctreemi._impute.rules import Rules
from ctreemi._impute.settings import SettingsReader
from ctreemi._impute.settling import settler_for

DEFAULT_SWEEPS = 5
_SWEEPS_IF_SLOW = 50
_MOST_STORED = 10**10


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
    survival: tuple[Hashable, Hashable] | None = None,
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
        names, such as "pmm", "norm" and "cart". In place of a name you may give a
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
    bounds, delta
        By column: (lowest, highest) for its imputed values, and a shift to add to them (to the log
        odds, for a category) inside the chain.
    where
        By column, False in the rows whose holes are to be left alone.
    derived
        By column, the formula that computes it, such as "weight / (height / 100) ** 2". Sums, means
        and other linear functions are found without it; None keeps a column out of that search.
    survival
        The columns (time, event) of a survival outcome.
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
    frame = as_frame(data).copy()
    names = column_names(frame)
    positions = positions_by_name(names)
    refuse_stack(frame, names)
    columns = encode_table(frame)
    reader = SettingsReader(positions, [column.variable for column in columns], len(frame))
    settings = reader.read(
        method=method,
        predictors=predictors,
        donors=donors,
        bounds=bounds,
        delta=delta,
        where=where,
        derived=derived,
        survival=survival,
        order=order,
        outcome=outcome,
    )
    run = run_chains(Plan(columns, settings), maxit, task_seeds(seed, m), n_jobs, progress)
    return ChainedImputations(frame, imputed_columns(columns, run), run)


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
    if stored > _MOST_STORED:
        raise ValueError(
            f"The imputed values and their traces would be {stored:,} numbers, and the limit is "
            f"{_MOST_STORED:,}. Lower m or maxit."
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
        settler = settler_for(fields, steps, rules, [field.values for field in fields])
        chains = kernels.Chains(fields, steps, len(fields[0].values), settler)

        def run(share: range, report: Report) -> NDArray[np.uint8]:
            return chains.run(share, seeds, fills, earlier, traces, report)

        bar = Progress(m * maxit * len(steps), "Imputing", progress)
        for found in run_shares(run, m, n_jobs, bar):
            flags |= found
        stuck = unmixed(fields, fills, earlier, maxit)
    return Run(plan, steps, maxit, seeds, fills, traces, decisions, flags, rules, stuck)


def imputed_columns(columns: Sequence[Column], run: Run) -> list[Column]:
    plan, m = run.plan, len(run.seeds)
    drawn = {
        field.position: (field.holes, field.from_chain(values))
        for field, values in zip(plan.fields, run.fills, strict=True)
    }
    result, failures = list(columns), []
    for position, column in enumerate(columns):
        if position in plan.left_alone:
            continue
        if position in drawn:
            rows, fills = drawn[position]
        else:
            rows = np.flatnonzero(np.isnan(column.values))
            fills = np.full((len(rows), m), plan.constants.get(position, np.nan))
        if position in plan.where:
            wanted = plan.where[position][rows]
            rows, fills = rows[wanted], fills[wanted]
        if len(rows) == 0:
            continue
        if position in plan.unimputable:
            failures.append(f"{column.variable.name!r} ({plan.unimputable[position]})")
        else:
            result[position] = column._replace(rows=rows, fills=fills)
    if failures:
        warn(f"These columns keep their holes: {', '.join(failures)}.", IncompleteWarning)
    return result
