"""Rubin's rules, and the D1 test."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from ctreemi._base.checks import listing, number, proportion
from ctreemi._base.fitted_models import Floats, read_fit
from ctreemi._core import kernels

_NORMAL_DF = 1e10  # stands in for infinity
NEGLIGIBLE_VARIANCE = 1e-10  # as a share of the largest


class WaldTest(NamedTuple):
    statistic: float  # F
    df1: int
    df2: float
    p_value: float
    riv: float  # the average relative increase in variance


def rubin_table(
    estimates: Floats, variances: Floats, df_complete: Any = math.inf, level: float = 0.95
) -> dict[str, Floats]:
    """Pool M x k estimates one by one, with Barnard and Rubin's (1999) degrees of freedom."""
    m = len(estimates)
    estimate, within = estimates.mean(axis=0), variances.mean(axis=0)
    between = (estimates - estimates[0]).var(axis=0, ddof=1) if m > 1 else np.zeros_like(within)
    added = (1 + 1 / m) * between
    total = within + added
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(added > 0, added / total, 0)
        observed = np.where(np.isinf(df_complete), np.inf, _observed_df(df_complete) * (1 - share))
        df = 1 / (share**2 / max(m - 1, 1) + 1 / observed)
        statistic = np.where(estimate == 0, 0, estimate / np.sqrt(total))
        riv = share / (1 - share)
    bounded = np.clip(df, 1e-3, _NORMAL_DF)
    margin = special.stdtrit(bounded, (1 + level) / 2) * np.sqrt(total)
    return {
        "estimate": estimate,
        "std_error": np.sqrt(total),
        "statistic": statistic,
        "df": df,
        "p_value": 2 * special.stdtr(bounded, -np.abs(statistic)),
        "lower": estimate - margin,
        "upper": estimate + margin,
        "within": within,
        "between": between,
        "riv": riv,
        "lambda": share,
        "fmi": share + (1 - share) * 2 / (df + 3),
    }


def _observed_df(df_complete: Any) -> Any:
    return (df_complete + 1) / (df_complete + 3) * df_complete


def d1_test(estimates: Floats, within: Floats, df_complete: float = math.inf) -> WaldTest:
    """Test that k quantities are all 0, from M x k estimates and their mean covariance."""
    m = len(estimates)
    scale = np.sqrt(np.diag(within))
    scale = np.where(scale > 0, scale, np.inf)
    values, vectors = np.linalg.eigh(within / np.outer(scale, scale))
    independent = values > NEGLIGIBLE_VARIANCE * values.max(initial=0)
    z = estimates / scale @ (vectors[:, independent] / np.sqrt(values[independent]))
    spread = m * np.sum((z - z[0]).var(axis=0))
    return d1_from_lengths(np.sum(z.mean(axis=0) ** 2), spread, z.shape[1], m, df_complete)


def d1_from_lengths(mean: float, spread: float, k: int, m: int, df_complete: float) -> WaldTest:
    """D1 from squared lengths in the metric of the within covariance, whose rank is k: that of the
    mean estimate, and the sum of those of the M deviations from it.
    """
    if k == 0:
        return WaldTest(math.nan, 0, math.nan, math.nan, math.nan)
    riv = float((1 + 1 / m) * spread / ((m - 1) * k)) if m > 1 else 0.0
    statistic = float(mean / (k * (1 + riv)))
    df2 = d1_df(k, m, riv, df_complete)
    p_value = float(special.fdtrc(k, min(df2, _NORMAL_DF), statistic))
    return WaldTest(statistic, k, df2, p_value, riv)


def d1_df(k: int, m: int, riv: float, df_complete: float) -> float:
    """Reiter's (2007) degrees of freedom where they are defined. Elsewhere, those of Li,
    Raghunathan and Rubin (1991), combined with the observed data's as Barnard and Rubin do.
    """
    t = k * (m - 1)
    large_sample = kernels.multiple_imputation_df(k, m, riv)
    if math.isinf(df_complete):
        return large_sample
    observed: float = _observed_df(df_complete)
    a = riv * t / (t - 2) if t > 4 else math.inf
    u, v = observed - 2 * (1 + a), observed - 4 * (1 + a)
    if not v > 0:
        return 1 / (1 / large_sample + (1 + riv) / observed)
    terms = u / ((1 + a) ** 2 * v) + (8 * u / v + 4) / ((1 + a) * v)
    terms += 4 / (u * v) + 16 * u / v**3 + 8 / v**2
    return 4 + 1 / (1 / v + a**2 * terms / (t - 4))


def wilson_interval(share: float, n: float, level: float = 0.95) -> tuple[float, float]:
    """Unlike the estimate plus or minus its error, this has a width where a class is absent."""
    added = special.ndtri((1 + level) / 2) ** 2
    centre = (n * share + added / 2) / (n + added)
    margin = math.sqrt(added * (n * share * (1 - share) + added / 4)) / (n + added)
    return max(centre - margin, 0), min(centre + margin, 1)


def share_interval(share: float, margin: float, n: float, level: float) -> tuple[float, float]:
    """Wilson's, for as many independent rows as would have this margin of error, but at most n.

    A share of 0 or 1 tells nothing of that number, and keeps at least its margin.
    """
    spread = share * (1 - share)
    if spread < NEGLIGIBLE_VARIANCE:
        share = float(round(share))
        lower, upper = wilson_interval(share, n, level)
        return max(min(lower, share - margin), 0), min(max(upper, share + margin), 1)
    variance = (margin / special.ndtri((1 + level) / 2)) ** 2
    return wilson_interval(share, spread / max(variance, spread / n), level)


def suggested_m(fmi: float) -> int:
    """Enough imputations that a standard error would vary by 5% on imputing again
    (von Hippel 2020), and at least five.
    """
    return max(5, math.ceil(1 + (fmi / 0.05) ** 2 / 2))


class Pooled:
    """Estimates from M imputations, combined. `table` has a row for each."""

    def __init__(
        self, estimates: Floats, covariances: Floats, names: pd.Index, df: float, level: float
    ) -> None:
        self.m, self.df_complete, self.level = len(estimates), df, level
        self._estimates, self._within = estimates, covariances.mean(axis=0)
        variances = np.diagonal(covariances, axis1=1, axis2=2)
        self.table = pd.DataFrame(rubin_table(estimates, variances, df, level), index=names)

    @property
    def covariance(self) -> pd.DataFrame:
        total = self._within + (1 + 1 / self.m) * np.cov(self._estimates, rowvar=False)
        return pd.DataFrame(total, index=self.table.index, columns=self.table.index)

    @property
    def suggested_m(self) -> int:
        """How many imputations the largest fraction of missing information calls for."""
        return suggested_m(self.table["fmi"].max())

    def d1(
        self, terms: Sequence[Hashable] | None = None, *, contrasts: ArrayLike | None = None
    ) -> WaldTest:
        """Test that the named terms (all, by default), or rows of contrasts, are jointly 0."""
        names = self.table.index
        if contrasts is None:
            wanted = list(names) if terms is None else [terms] if isinstance(terms, str) else terms
            if unknown := [term for term in wanted if term not in names]:
                raise ValueError(f"terms names {listing(unknown)}, not one of {listing(names)}.")
            contrasts = np.eye(len(names))[names.get_indexer(pd.Index(list(wanted)))]
        matrix = np.atleast_2d(np.asarray(contrasts, np.float64))
        if matrix.ndim != 2 or matrix.shape[1] != len(names):
            raise ValueError(f"contrasts must have a column for each of the {len(names)} terms.")
        within = matrix @ self._within @ matrix.T
        return d1_test(self._estimates @ matrix.T, within, self.df_complete)

    def __repr__(self) -> str:
        shown = self.table[["estimate", "std_error", "lower", "upper", "df", "p_value", "fmi"]]
        return f"Pooled over {self.m} imputations, with {100 * self.level:g}% intervals\n{shown}"


def pool(
    estimates: Any,
    covariances: Any = None,
    *,
    df_complete: float | None = None,
    level: float = 0.95,
) -> Pooled:
    """Combine the results of one analysis of each imputation, by Rubin's rules.

    Terms are matched by name. See docs/imputation.md for each kind of model.

    Parameters
    ----------
    estimates
        M fitted statsmodels results, or M estimates: numbers, vectors or Series.
    covariances
        The estimates' M variances or covariance matrices.
    df_complete
        The degrees of freedom that the analysis would have without holes: by default the results'
        own, or else infinite.
    level
        Of the intervals.

    Returns
    -------
    Pooled
        The estimates, with their errors, intervals and tests.

    Examples
    --------
    >>> pooled = ctreemi.pool([1.0, 1.2, 0.8], [0.04, 0.05, 0.04])
    """
    each = _by_imputation(estimates, "estimates")
    if covariances is None:
        if not all(hasattr(fit, "params") and hasattr(fit, "cov_params") for fit in each):
            raise ValueError("covariances is needed, unless the estimates are statsmodels results.")
        fits = [read_fit(fit) for fit in each]
        if df_complete is None and fits:
            df_complete = min(fit.df for fit in fits)
        each, covariances = [fit.estimates for fit in fits], [fit.covariance for fit in fits]
    spreads = _by_imputation(covariances, "covariances")
    if len(each) < 2 or len(spreads) != len(each):
        raise ValueError(
            "estimates and covariances need one entry for each of 2 or more imputations."
        )
    series = [pd.Series(one.unstack() if isinstance(one, pd.DataFrame) else one) for one in each]
    names = series[0].index
    matrices = []
    for k, (one, spread) in enumerate(zip(series, spreads, strict=True)):
        if one.index.has_duplicates:
            repeated = listing(one.index[one.index.duplicated()].unique())
            raise ValueError(f"The estimates of imputation {k} name {repeated} more than once.")
        if unshared := [*one.index.difference(names, False), *names.difference(one.index, False)]:
            raise ValueError(
                f"The estimates of imputation {k} have other terms than those of 0: "
                f"only one of them has {listing(unshared)}."
            )
        order = one.index.get_indexer(names)
        matrices.append(_covariance_matrix(spread, one.index, k)[np.ix_(order, order)])
    values = np.array([one.reindex(names) for one in series], np.float64)
    if not (np.isfinite(values).all() and np.isfinite(matrices).all()):
        raise ValueError("estimates and covariances must be finite.")
    df = math.inf if df_complete is None else number("df_complete", df_complete, 1e-3, math.inf)
    return Pooled(values, np.array(matrices), names, df, proportion("level", level))


def _by_imputation(given: Any, argument: str) -> list[Any]:
    if isinstance(given, Mapping):
        raise TypeError(
            f"{argument} must be a list with an entry for each imputation, and not a mapping, "
            "whose keys could be either the imputations or the terms."
        )
    return [row for _, row in given.iterrows()] if isinstance(given, pd.DataFrame) else list(given)


def _covariance_matrix(spread: Any, names: pd.Index, k: int) -> Floats:
    if isinstance(spread, pd.DataFrame | pd.Series) and set(spread.index) == set(names):
        spread = spread.loc[names, names] if spread.ndim == 2 else spread.loc[names]
    matrix = np.atleast_1d(np.asarray(spread, np.float64))
    matrix = np.diag(matrix) if matrix.ndim == 1 else matrix
    if matrix.shape != (len(names),) * 2 or np.any(np.diag(matrix) < 0):
        raise ValueError(
            f"covariances must hold, for imputation {k}, {len(names)} variances that are not "
            "negative, or their covariance matrix."
        )
    return matrix
