"""Imputing new rows by the models of earlier imputations, held fixed."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctreemi._base.parallel import Progress, Report, run_shares, task_seeds
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Flags, Floats, Variable
from ctreemi._data.encoding import decode, encode, encode_as, encode_column, label
from ctreemi._data.functions import new_values
from ctreemi._data.imputations import Imputations
from ctreemi._data.matching import recoded_table
from ctreemi._data.tables import (
    Array,
    Table,
    as_frame,
    column_array,
    column_names,
    find_column,
    find_columns,
    frame_of_arrays,
    positions_by_name,
)
from ctreemi._impute.decisions import Decisions
from ctreemi._impute.fields import Field
from ctreemi._impute.plan import Plan
from ctreemi._impute.result import ChainedImputations, LoadedImputations
from ctreemi._impute.settings import MOST_PREDICTORS, Settings
from ctreemi._impute.settling import settler_for


class _Models(NamedTuple):
    """What fixes the models: each is drawn again from its completed table, by its own seed."""

    plan: Decisions
    fills: list[Floats]  # for each field, on the chain's scale
    seeds: NDArray[np.uint64]
    maxit: int  # of the chains that completed the table, or 0 if there is no record of them


class _Drawn(NamedTuple):
    holes: Flags
    fills: Floats


def impute_new(
    imputations: Imputations,
    data: Table,
    *,
    outcome: Hashable | Sequence[Hashable],
    n_jobs: int = 1,
    progress: bool | None = None,
) -> Imputations:
    """Impute new rows once for each of the `imputations`, with their models held fixed.

    A row's imputations depend on no other new row.

    Parameters
    ----------
    imputations
        From `impute`, or any others with no holes left, which then get the default models.
    data
        The new rows. They need every column that the models use, except the outcomes.
    outcome
        The outcome columns, or None if there are none. They are treated as unknown, and come back
        as they were, so a held-out fold leaks nothing.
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
    models = _models_of(imputations)
    plan, m = models.plan, imputations.m
    arrays = [column_array(frame, i).copy() for i in range(frame.shape[1])]
    known = {
        field.position: new_values(
            field.variable, arrays[find_column(field.variable.name, given, "The imputer")]
        )
        for field in plan.fields
        if field.position not in unknown
    }
    drawn = _run(models, known, len(frame), n_jobs, progress)
    columns = []
    for i, name in enumerate(frame.columns):
        position = own.get(str(name), -1)
        missing = np.asarray(pd.isna(arrays[i]))
        if position in plan.constants and position not in unknown:
            drawn[position] = _Drawn(missing, np.full((missing.sum(), m), plan.constants[position]))
        if position not in drawn or position in plan.left_alone:
            columns.append(encode_column(frame, i, name))
            continue
        arrays[i], column = _in_terms_of(imputations.columns[position].variable, arrays[i])
        holes, cells = drawn[position]
        # A level that the models never saw was a hole to them, but stays as it is.
        columns.append(column._replace(rows=np.flatnonzero(missing), fills=cells[missing[holes]]))
    template = frame_of_arrays(arrays, frame.columns, frame.index)
    return Imputations(template, columns, m, imputations.origin._replace(holes_known=True))


def plan_without_chains(imputations: Imputations) -> Decisions:
    """For imputations that come with no record of their models."""
    if isinstance(imputations, LoadedImputations):
        return imputations.plan
    return Plan(imputations.columns, Settings(most_predictors=MOST_PREDICTORS))


def _models_of(imputations: Imputations) -> _Models:
    if isinstance(imputations, ChainedImputations):
        run = imputations.run
        return _Models(run.plan, run.fills, ~run.seeds, run.maxit)
    plan = plan_without_chains(imputations)
    fills = []
    for field in plan.fields:
        column = imputations.columns[field.position]
        cells = np.empty((0, imputations.m)) if column.fills is None else column.fills
        fills.append(np.ascontiguousarray(field.to_chain(cells)))
        if len(cells) < len(field.holes) or np.isnan(fills[-1]).any():
            raise ValueError(
                f"The imputer's column {field.variable.name!r} still has holes, or an imputed "
                "level that was never observed, so it gives no model for new rows."
            )
    return _Models(plan, fills, task_seeds(0, imputations.m), maxit=0)


def _run(
    models: _Models, known: Mapping[int, Floats], n: int, n_jobs: int, progress: bool | None
) -> dict[int, _Drawn]:
    """Impute each known column."""
    plan, fills, seeds, maxit = models
    fields, m = plan.fields, len(seeds)
    values = [_chain_values(field, known.get(field.position), n) for field in fields]
    holes = [np.isnan(column) for column in values]
    # Only a row with a hole in a known column need go through the chains.
    wanted = np.zeros(n, bool)
    for field, rows in zip(fields, holes, strict=True):
        if field.position in known:
            wanted |= rows
    values = [column[wanted] for column in values]
    results = [np.empty((np.count_nonzero(rows[wanted]), m)) for rows in holes]
    if wanted.any():
        planned, fewest_sweeps, rules = plan.for_new_rows()
        sweeps = max(maxit, fewest_sweeps)
        # A shift describes the values that go missing, and an unknown outcome has not.
        steps = [
            step if fields[step.target].position in known else step._replace(shift=0)
            for step in planned
        ]
        # Adding 0 turns -0.0 into 0.0, so that equal rows hash alike.
        contents = pd.DataFrame(np.nan_to_num(values, nan=np.inf).T + 0.0)
        keys = np.asarray(pd.util.hash_pandas_object(contents, index=False), np.uint64)
        settler = settler_for(fields, steps, rules, values, keys)
        chains = kernels.Chains(fields, steps, len(fields[0].values), settler)

        def run(share: range, report: Report) -> None:
            chains.run_on_new(share, seeds, fills, values, keys, results, sweeps, report)

        run_shares(run, m, n_jobs, Progress(m * sweeps * len(steps), "Imputing", progress))
    return {
        field.position: _Drawn(rows, field.from_chain(result))
        for field, rows, result in zip(fields, holes, results, strict=True)
        if field.position in known
    }


def _chain_values(field: Field, values: Floats | None, n: int) -> Floats:
    if values is None:
        return np.full(n, np.nan)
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
