"""A model tree's regression in a group of rows, fitted in each imputation and pooled."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from ctreemi._base.pooling import rubin_table
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Flags, Floats, Indices
from ctreemi._data.domains import Domains, sum_by
from ctreemi._data.node_model import NodeModel
from ctreemi._data.sampling import Sampling

PRIOR_SD = 2.5  # of a slope, as `Coefficient.column` scales it (Gelman et al. 2008)
_OVERDISPERSED = 0.01  # the p-value of Pearson's statistic below which counts are taken to be
_NEGLIGIBLE = 1e-6  # a column's part in a combination of others


class Cases(NamedTuple):
    """A group's rows in one imputation. Each has all the model's columns, and a positive weight."""

    rows: Indices
    weights: Floats  # counts; or under a `Sampling`, weights on any scale


class Totals(NamedTuple):
    """How far each cluster that has a case moves the estimates."""

    clusters: Indices  # in order
    influence: Floats  # clusters x coefficients


class GroupFit(NamedTuple):
    """In the terms' own units, with the intercept first. Arrays have a row for each imputation, or
    one row if the imputations do not differ in the group.
    """

    estimates: Floats  # NaN for what the group cannot show, and for Cox's intercept
    covariances: Floats
    df: Floats  # of each variance, had there been no holes
    widening: Floats  # by which few or unequal clusters multiply a variance, for its interval
    working: Floats  # to predict with: no NaN, and on the columns of `Coefficient.column`
    has_prior: bool  # since some imputation had no finite estimate without it
    dispersion: float  # by which the covariances of overdispersed counts were multiplied, or 1
    totals: list[Totals]  # if they were asked for


class _Fit(NamedTuple):
    coefficients: Floats
    covariance: Floats
    is_shown: Flags
    df: Floats
    widening: Floats
    pearson: tuple[float, float] = (0, 0)  # the statistic of counts, and its degrees of freedom
    totals: Totals | None = None


def fit_group(
    model: NodeModel,
    outcomes: Sequence[Column],
    cases: Sequence[Cases],
    sampling: Sampling | None = None,
    with_totals: bool = False,
) -> GroupFit:
    """`cases` has an entry for each imputation. One in which the group is empty gives NaN.

    With `sampling` the covariances are by linearisation, and the caller has put any survey weights
    into the cases' own. `single_rows` gives a plain sandwich.
    """
    if _are_alike(cases, [*outcomes, *model.columns]):
        cases = cases[:1]
    to_own, fits = _to_own_units(model), list[_Fit]()
    for precision in (0, PRIOR_SD**-2):
        fits.clear()
        for j, own in enumerate(cases):
            fit = _fit_once(model, outcomes, own, j, sampling, precision, to_own)
            if fit is None and not precision:
                break
            fit = fit or _no_fit(len(to_own))
            fits.append(fit if with_totals else fit._replace(totals=None))
        else:
            break
    statistic, df = np.mean([fit.pearson for fit in fits], axis=0)
    is_overdispersed = df > 0 and special.chdtrc(df, statistic) < _OVERDISPERSED
    dispersion = float(statistic / df) if is_overdispersed else 1.0
    working = np.array([fit.coefficients for fit in fits])
    shown = np.array([fit.is_shown for fit in fits])
    covariances = dispersion * np.array([fit.covariance for fit in fits])
    return GroupFit(
        np.where(shown, working @ to_own.T, np.nan),
        np.where(shown[:, None] & shown[:, :, None], covariances, np.nan),
        np.minimum([fit.df for fit in fits], df if is_overdispersed else np.inf),
        np.array([fit.widening for fit in fits]),
        working,
        precision > 0,
        dispersion,
        [fit.totals for fit in fits if fit.totals is not None],
    )


def pooled(fit: GroupFit) -> dict[str, Floats]:
    """By Rubin's rules. A coefficient that some imputation cannot show is NaN."""
    variances, complete_df = np.diagonal(fit.covariances, axis1=1, axis2=2), fit.df.mean(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        table = rubin_table(fit.estimates, variances, complete_df)
        estimate, is_pooled = table["estimate"], len(variances) > 1
        df = np.clip(table["df"] if is_pooled else complete_df, 1e-3, 1e10)
        added = table["std_error"] ** 2 - table["within"]
        error = np.sqrt((variances * fit.widening).mean(axis=0) + added)
        margin = special.stdtrit(df, 0.975) * error
        return {
            "estimate": estimate,
            "std_error": table["std_error"],
            "lower": estimate - margin,
            "upper": estimate + margin,
            "p_value": 2 * special.stdtr(df, -np.abs(estimate / error)),
            "fmi": np.where(np.isnan(error), np.nan, table["fmi"] if is_pooled else 0),
        }


def design_covariance(totals: Totals, sampling: Sampling) -> Floats:
    """Of a group's estimates in one imputation."""
    sizes, influence = np.bincount(sampling.strata), totals.influence.T
    factors = sizes / np.maximum(sizes - 1, 1)
    strata = sampling.strata[totals.clusters].astype(np.intp)
    sums = np.array([sum_by(strata, one, len(sizes)) for one in influence])
    products = influence * factors[strata] @ influence.T
    return np.asarray(products - sums * (factors / sizes) @ sums.T)


def values_of(column: Column, rows: Indices, imputation: int | Indices) -> Floats:
    """Of rows that have it observed or imputed, in one imputation or each in its own."""
    values = column.values[rows]
    if column.rows is not None and column.fills is not None:
        holes = np.flatnonzero(np.isnan(values))
        which = imputation[holes] if isinstance(imputation, np.ndarray) else imputation
        values[holes] = column.fills[np.searchsorted(column.rows, rows[holes]), which]
    return values


def coded_terms(model: NodeModel, values: Sequence[Floats]) -> Floats:
    """Coefficients x rows, without the intercept, from the values of the model's columns."""
    return np.array([one.column(values[one.term]) for one in model.coefficients])


def _are_alike(cases: Sequence[Cases], columns: Iterable[Column]) -> bool:
    rows, weights = cases[0]
    return not any(np.isnan(c.values[rows]).any() for c in columns if c.n_imputed) and all(
        np.array_equal(own.rows, rows) and np.array_equal(own.weights, weights) for own in cases[1:]
    )


def _to_own_units(model: NodeModel) -> Floats:
    matrix = np.diag([1.0, *(1 / one.scale for one in model.coefficients)])
    matrix[0, 1:] = [-one.centre / one.scale for one in model.coefficients]
    return matrix


def _no_fit(size: int) -> _Fit:
    zeros, nothing = np.zeros(size), Totals(np.empty(0, np.intp), np.empty((0, size)))
    return _Fit(zeros, np.diag(zeros), zeros > 0, zeros + np.inf, zeros + 1, totals=nothing)


def _fit_once(
    model: NodeModel,
    outcomes: Sequence[Column],
    cases: Cases,
    imputation: int,
    sampling: Sampling | None,
    precision: float,
    to_own: Floats,
) -> _Fit | None:
    """None if an estimate would be infinite."""
    (rows, weights), size = cases, len(to_own)
    if not len(rows):
        return _no_fit(size)
    values = [values_of(column, rows, imputation) for column in model.columns]
    terms = coded_terms(model, values).reshape(size - 1, len(rows))
    offset = np.zeros(len(rows)) if model.offset is None else values[-1]
    time, y = (values_of(outcomes[c], rows, imputation) for c in (0, -1))
    if sampling is not None:  # the prior is then as weak as the weights are precise
        weights = weights * (weights.sum() / (weights @ weights))
    family = kernels.Family[model.family.upper()]
    found = kernels.fit_regression(
        family, terms, y, offset, weights, time, precision, sampling is not None
    )
    if found.separated:
        return None
    is_used = ~np.isnan(found.coefficients)
    if model.family == "cox":  # who leaves before the first event shows nothing
        terms = terms[:, time >= time[y > 0].min(initial=np.inf)]
    is_shown = _are_shown(terms, is_used, to_own, has_intercept=model.family != "cox")
    to_own_errors = to_own @ np.nan_to_num(found.covariance)
    covariance, df = to_own_errors @ to_own.T, weights.sum() - is_used.sum()
    fit = _Fit(
        np.nan_to_num(found.coefficients),
        covariance,
        is_shown,
        np.full(size, np.inf),
        np.ones(size),
    )
    if sampling is not None:
        influence = to_own_errors @ np.asarray(found.scores) * weights
        fit = _by_design(fit, influence, Cases(rows, weights), sampling)
        # Where the outcome is all but separated, the scores are near 0 and hide the doubt.
        return fit._replace(covariance=fit.covariance + covariance) if precision else fit
    if model.family == "gaussian":
        scale = weights @ found.residuals**2 / df if df > 0 else np.nan
        return fit._replace(covariance=covariance * scale, df=np.full(size, max(df, 1)))
    if model.family == "poisson":
        means = np.maximum(y - found.residuals, 1e-12)
        return fit._replace(pearson=(float(weights @ (found.residuals**2 / means)), df))
    return fit


def _are_shown(terms: Floats, is_used: Flags, to_own: Floats, has_intercept: bool) -> Flags:
    """A column that was left out also changes the meaning of those that it is a combination of."""
    if is_used[1:].all():
        return is_used
    columns = np.vstack([np.ones(terms.shape[1]), terms])
    kept = np.append(True, is_used[1:])
    parts = np.zeros((len(kept), np.count_nonzero(~kept)))
    parts[~kept] = -np.eye(parts.shape[1])
    parts[kept] = np.linalg.lstsq(columns[kept].T, columns[~kept].T)[0]
    if has_intercept:
        parts[0] = to_own[0] @ parts
    return np.asarray(is_used & (np.abs(parts).max(axis=1) < _NEGLIGIBLE))


def _by_design(fit: _Fit, influence: Floats, cases: Cases, sampling: Sampling) -> _Fit:
    """With the allowances of `design_precision` for few or unequal clusters."""
    rows, weights = cases
    domain = Domains(
        np.zeros(len(rows), np.intp), 1, sampling.clusters[rows], weights / weights.sum(), sampling
    )
    totals = Totals(domain.cluster, np.array([domain.totals(one) for one in influence]).T)
    covariance = design_covariance(totals, sampling)
    squares = totals.influence.T**2
    whole = squares.sum(axis=1)
    shares = squares / np.maximum(whole, 1e-300)[:, None]
    df = np.minimum(domain.df, 3 / np.maximum(np.vecdot(shares, shares), 1e-300))
    # Totals that the fit has set to 0, as when each arm is one cluster, show no variance.
    spread = np.vecdot(influence, influence)
    is_blind = (whole < _NEGLIGIBLE**2 * spread) | (len(domain.cluster) < 2)
    covariance[is_blind] = covariance[:, is_blind] = np.nan
    widening = np.concatenate([domain.inflation(one) for one in squares])
    return fit._replace(covariance=covariance, df=df, widening=widening, totals=totals)
