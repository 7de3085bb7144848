"""Checks of finished imputations."""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from ctreemi._base.pooling import rubin_table, suggested_m
from ctreemi._data.columns import Column, Floats
from ctreemi._data.encoding import label
from ctreemi._data.imputations import Imputations
from ctreemi._data.skips import find_skipped, with_gates
from ctreemi._impute.result import ChainedImputations, Run

_QUANTILES = {"min": 0, "q25": 0.25, "median": 0.5, "q75": 0.75, "max": 1}


def traces(imputations: Imputations) -> pd.DataFrame:
    """The mean and sd of each column's imputed values, after each sweep of each chain.

    A category is traced by its codes, a date in seconds, and a survival time by its hazard.

    Parameters
    ----------
    imputations
        The result of `impute`.

    Returns
    -------
    pandas.DataFrame
        A row for each column, chain and sweep.

    Examples
    --------
    >>> imputations = ctreemi.impute(ctreemi.datasets.airquality(), m=5, seed=1)
    >>> table = ctreemi.diagnostics.traces(imputations)
    """
    tables = [_traces(run, group) for group, run in _runs_of(imputations)]
    return pd.concat(tables, ignore_index=True)


def _traces(run: Run, group: str) -> pd.DataFrame:
    imputed = [i for i, field in enumerate(run.plan.fields) if len(field.holes)]
    index = pd.MultiIndex.from_product(
        [
            [name for i, name in enumerate(_names(run, group)) if i in imputed],
            range(len(run.seeds)),
            range(1, run.maxit + 1),
        ],
        names=["column", "chain", "sweep"],
    )
    values = run.traces[:, :, imputed].transpose(2, 0, 1, 3).reshape(-1, 2)
    return pd.DataFrame(values, index, ["mean", "sd"]).reset_index()


def convergence(imputations: Imputations) -> pd.DataFrame:
    """The split R-hat of each trace, over the later half of the sweeps (at least four).

    Near 1, the chains agree and have stopped drifting. Above about 1.2, raise `maxit`.

    Parameters
    ----------
    imputations
        The result of `impute`.

    Returns
    -------
    pandas.DataFrame
        A row for each imputed column.

    Examples
    --------
    >>> imputations = ctreemi.impute(ctreemi.datasets.airquality(), m=5, seed=1)
    >>> table = ctreemi.diagnostics.convergence(imputations)
    """
    return pd.concat([_convergence(run, group) for group, run in _runs_of(imputations)])


def _names(run: Run, group: str) -> list[Hashable]:
    names = [field.variable.name for field in run.plan.fields]
    return [f"{name} ({group})" for name in names] if group else names


def _convergence(run: Run, group: str) -> pd.DataFrame:
    if run.maxit < 4:
        raise ValueError("R-hat needs imputations made with a maxit of 4 or more.")
    length = max(2, run.maxit // 4)
    halves = np.concatenate(np.split(run.traces[:, -2 * length :], 2, axis=1))
    within = halves.var(axis=1, ddof=1).mean(axis=0)
    between = (halves - halves[0, 0]).mean(axis=1).var(axis=0, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        rhat = np.where(between == 0, 1, np.sqrt(1 - 1 / length + between / within))
    names = pd.Index(_names(run, group), name="column")
    table = pd.DataFrame(rhat, names, ["rhat_mean", "rhat_sd"])
    return table.loc[[len(field.holes) > 0 for field in run.plan.fields]]


def distributions(imputations: Imputations) -> pd.DataFrame:
    """Each column's observed values beside its imputed ones: moments and quantiles, or shares.

    They differ for good reason if the holes depend on other columns. Look for the implausible.
    Dates and durations are in seconds. Cells that do not apply are left out.

    Parameters
    ----------
    imputations
        Several imputations of one table.

    Returns
    -------
    pandas.DataFrame
        The summaries of the imputed columns.

    Examples
    --------
    >>> imputations = ctreemi.impute(ctreemi.datasets.airquality(), m=5, seed=1)
    >>> table = ctreemi.diagnostics.distributions(imputations)
    """
    rows = []
    for column, observed, fills in imputed_columns(imputations):
        sides = [_describe(column, values) for values in (observed, fills.ravel())]
        rows += [(column.variable.name, key, sides[0][key], sides[1][key]) for key in sides[0]]
    return pd.DataFrame(rows, columns=["column", "statistic", "observed", "imputed"])


def missing_information(imputations: Imputations) -> pd.DataFrame:
    """The fraction of missing information (fmi) in each column's mean, or its worst level's share,
    and the number of imputations that this calls for.

    Parameters
    ----------
    imputations
        Several imputations of one table.

    Returns
    -------
    pandas.DataFrame
        A row for each imputed column.

    Examples
    --------
    >>> imputations = ctreemi.impute(ctreemi.datasets.airquality(), m=5, seed=1)
    >>> table = ctreemi.diagnostics.missing_information(imputations)
    """
    if imputations.m < 2:
        raise ValueError("The fraction of missing information needs two imputations or more.")
    rows = []
    for column, observed, fills in imputed_columns(imputations):
        n = len(observed) + len(fills)
        if column.variable.kind == "nominal":
            parts = [(observed == code, fills == code) for code in np.unique(observed)]
        else:
            parts = [(observed - observed[0], fills - observed[0])]
        means = np.array([seen.sum() + drawn.sum(axis=0) for seen, drawn in parts]).T / n
        squares = np.array([np.sum(a * a) + np.sum(b * b, axis=0) for a, b in parts]).T / n
        fmi = rubin_table(means, np.maximum(squares - means**2, 0) / (n - 1))["fmi"].max()
        rows.append((column.variable.name, len(fills) / n, fmi, suggested_m(fmi)))
    table = pd.DataFrame(rows, columns=["column", "share_imputed", "fmi", "suggested_m"])
    return table.set_index("column")


def _runs_of(imputations: Imputations) -> list[tuple[str, Run]]:
    if not isinstance(imputations, ChainedImputations):
        raise ValueError("These imputations were not made by impute, so they have no traces.")
    return imputations.runs_by_group


def imputed_columns(imputations: Imputations) -> Iterator[tuple[Column, Floats, Floats]]:
    """Each with its observed values and its fills, without the cells that do not apply."""
    named = {str(column.variable.name): column for column in imputations.columns}
    for name, column in named.items():
        if column.n_imputed and (sources := with_gates(column, named.get)):
            column = find_skipped(name, sources).column
        observed = column.values[~np.isnan(column.values)]
        if column.fills is not None and len(observed):
            fills = column.fills[~np.isnan(column.fills).any(axis=1)]
            if len(fills):
                yield column, observed, fills


def _describe(column: Column, values: Floats) -> dict[str, float]:
    if column.variable.is_categorical:
        levels = column.variable.levels
        shares = np.bincount(values.astype(np.intp), minlength=len(levels)) / len(values)
        return {f"share {label(level)}": x for level, x in zip(levels, shares, strict=True)}
    quantiles = np.quantile(values, list(_QUANTILES.values()))
    moments = {"mean": float(values.mean()), "sd": float(pd.Series(values).std())}
    return moments | dict(zip(_QUANTILES, quantiles, strict=True))
