"""Performance measures with their Monte Carlo errors (Morris, White and Crowther 2019)."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri


def mean_and_error(given: ArrayLike) -> tuple[float, float]:
    values = np.asarray(given, np.float64)
    values = values[~np.isnan(values)]
    count = len(values)
    if count < 2:
        return float(values[0]) if count else math.nan, math.nan
    return float(values.mean()), float(values.std(ddof=1) / math.sqrt(count))


def performance(
    runs: pd.DataFrame, truth: float, alpha: float
) -> Iterator[tuple[str, float, float]]:
    """From one method's replicates in one condition, with a column for each measure."""
    errors = runs["estimate"].to_numpy() - truth
    count, spread = int(runs["estimate"].count()), float(runs["estimate"].std())
    yield "bias", *mean_and_error(errors)
    yield "empirical_se", spread, spread / math.sqrt(2 * (count - 1)) if count > 1 else math.nan
    yield "mse", *mean_and_error(errors**2)
    if "std_error" in runs and "lower" not in runs:
        margin = ndtri(1 - alpha / 2) * runs["std_error"]
        runs = runs.assign(lower=runs["estimate"] - margin, upper=runs["estimate"] + margin)
    if "lower" in runs and "upper" in runs:
        known = runs.dropna(subset=["lower", "upper"])
        yield (
            "coverage",
            *mean_and_error((known["lower"] <= truth) & (truth <= known["upper"])),
        )
    if "p_value" in runs:
        yield "rejection_rate", *mean_and_error(runs["p_value"].dropna() < alpha)
