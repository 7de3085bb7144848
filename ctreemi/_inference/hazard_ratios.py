"""The hazard ratio of two groups of rows, by a Cox model in each imputation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ctreemi._base.pooling import rubin_table
from ctreemi._data.columns import Column, Flags, Indices, Variable
from ctreemi._data.node_model import MOST_COEFFICIENTS, Coefficient, NodeModel
from ctreemi._data.sampling import Sampling
from ctreemi._inference.effects import SHRUNK
from ctreemi._tree.regressions import Cases, fit_group


def hazard_ratio(
    outcomes: Sequence[Column],
    rows: Indices,
    first: Flags,
    cases: Sequence[Cases],
    sampling: Sampling | None,
    fixed: Indices | None,
    level: float,
) -> dict[str, Any]:
    """Of the `first` group, which is imputations x `rows`, over the rest of the `cases`.

    Each level of `fixed` gets a term. Empty if those are too many, or the rows show no ratio.
    """
    n = len(outcomes[0].values)
    side, varies = np.zeros(n), np.any(first != first[0], axis=0)
    side[rows] = np.where(varies, np.nan, first[0])
    terms = [Column(Variable("side"), side, rows[varies], first[:, varies].T.astype(np.float64))]
    coefficients = [Coefficient(0, None, 0.5, 1.0)]
    if fixed is not None:
        terms.append(Column(Variable("fixed"), fixed.astype(np.float64)))
        coefficients += [Coefficient(1, k, 0.0, 1.0) for k in np.unique(fixed[rows])[1:].tolist()]
        if len(coefficients) > MOST_COEFFICIENTS:
            return {}
    model = NodeModel(tuple(terms), None, "cox", None, tuple(coefficients))
    fit = fit_group(model, outcomes, cases, sampling)
    logs, variances = fit.estimates[:, 1:2], fit.covariances[:, 1, 1:2] * fit.widening[:, 1:2]
    if np.isnan(logs + variances).any():
        return {}
    table = rubin_table(logs, variances, min(fit.df[:, 1].mean(), 1e10), level)
    found = as_ratio({name: values[0] for name, values in table.items()})
    return found | {"note": SHRUNK if fit.has_prior else ""}


def as_ratio(logs: dict[str, Any]) -> dict[str, Any]:
    """From an estimate and its interval."""
    with np.errstate(over="ignore"):
        ratio, lower, upper = np.exp([logs["estimate"], logs["lower"], logs["upper"]])
    return {"ratio": ratio, "ratio_lower": lower, "ratio_upper": upper}
