"""What pooling needs from a statsmodels result."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]


class Fitted(NamedTuple):
    estimates: "pd.Series[float]"
    covariance: Any  # a frame with the estimates' names, or a matrix in their order
    df: float  # that its tests would have without holes


def read_fit(fit: Any) -> Fitted:
    values, covariance = np.ravel(fit.params, "F"), fit.cov_params()
    names = _term_names(fit, covariance)
    if hasattr(fit, "cov_re_unscaled"):
        values, covariance = _on_variance_scale(fit, values, np.asarray(covariance))
    return Fitted(pd.Series(values, names), covariance, _degrees_of_freedom(fit))


def _term_names(fit: Any, covariance: Any) -> Any:
    """Some results, such as Cox's, are plain arrays whose names stay with the model."""
    if isinstance(fit.params, pd.Series):
        return fit.params.index
    if isinstance(covariance, pd.DataFrame):  # a multinomial model names its outcomes only here
        return covariance.index
    names = getattr(getattr(getattr(fit, "model", None), "data", None), "param_names", ())
    if len(names) != len(fit.params):
        return None
    if np.ndim(fit.params) == 2:
        return pd.MultiIndex.from_product([range(fit.params.shape[1]), names])
    return names


def _degrees_of_freedom(fit: Any) -> float:
    model = getattr(fit, "model", None)
    df = getattr(fit, "df_resid_inference", getattr(fit, "df_resid", math.inf))
    if _is_a(model, "PHReg"):
        df = max(np.sum(fit.model.status) - len(fit.params), 1)
        groups = getattr(fit, "groups", fit.model.groups)  # older statsmodels has only the model's
        if groups is not None:
            df = min(df, len(np.unique(groups)) - 1)
    elif _is_a(model, "GEE") and fit.cov_type != "naive":
        df = min(df, fit.model.num_group - 1)
    return float(df)


def _is_a(model: Any, name: str) -> bool:
    """By name, since statsmodels need not be installed."""
    return any(kind.__name__ == name for kind in type(model).__mro__)


def _on_variance_scale(fit: Any, values: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """MixedLM's `params` hold each variance as a ratio to the residual variance, `scale`.

    The products' covariance is by the delta method. `scale` is profiled out of the likelihood, so
    it moves with the ratios, and has the variance 2 scale^2 / df when they are held fixed.
    """
    is_ratio = np.arange(len(values)) >= fit.k_fe
    steps = 1e-6 * np.sqrt(np.abs(np.diag(covariance)))
    slopes = np.zeros(len(values))
    for k in np.flatnonzero(is_ratio & (steps > 0)):
        moved = values.copy()
        moved[k] += steps[k]
        parts = fit.params_object.from_packed(moved, fit.k_fe, fit.k_re, False, True)
        scale = fit.model.get_scale(parts.fe_params, parts.cov_re, parts.vcomp)
        slopes[k] = (scale - fit.scale) / steps[k]
    factors, ratios = np.where(is_ratio, fit.scale, 1), np.where(is_ratio, values, 0)
    jacobian = np.diag(factors) + np.outer(ratios, slopes)
    df = fit.model.n_totobs - (fit.k_fe if fit.reml else 0)
    from_scale = np.outer(ratios, ratios) * 2 * fit.scale**2 / df
    return values * factors, jacobian @ covariance @ jacobian.T + from_scale
