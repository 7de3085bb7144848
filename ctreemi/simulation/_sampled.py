"""Tables from a known tree whose rows come in clusters, in strata, or with unequal chances."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from ctreemi._base.checks import number, one_of, whole_number
from ctreemi._base.parallel import Seed, generator
from ctreemi._data.columns import Floats, Indices
from ctreemi._data.encoding import encode
from ctreemi.simulation._amputation import logistic_chances, standardised
from ctreemi.simulation._truth import OUTCOMES, Baseline, Population, Truth, predictor_names

DESIGN_COLUMNS = {"cluster": "cluster", "survey_weights": "weight", "strata": "stratum"}
_POPULATION_PER_ROW = 4
# Of the noise on the scale of the tree's means: logistic for classes, and Gumbel for a log time.
# For counts it is that of a lognormal with the mean and variance of a Poisson count of 1.
_NOISE_VARIANCE = {"numeric": 1, "skewed": 1, "count": np.log(2), "survival": np.pi**2 / 6}


def draw_sample(
    truth: Truth,
    n: int,
    p: int,
    *,
    clusters: int | None = None,
    imbalance: float = 0.5,
    icc: float = 0.2,
    slope: float = 0.0,
    between: float | Mapping[str, float] = 0.0,
    strata: int | None = None,
    informative: float = 0.0,
    correlation: float = 0.3,
    nominal: Collection[str] = (),
    ordered: Collection[str] = (),
    outcome: str = "numeric",
    treated: float | None = None,
    baseline: Baseline = 0.0,
    seed: Seed = None,
) -> pd.DataFrame:
    """As `draw_table`, for rows that are not a simple random sample.

    The columns `cluster`, `weight` and `stratum` are added, each if the design has it.

    Parameters
    ----------
    truth, n, p, correlation, nominal, ordered, outcome, treated, baseline, seed
        As for `draw_table`. Rows are given their arms one by one.
    clusters
        How many there are. The next four need it.
    imbalance
        The standard deviation of the logarithm of their expected sizes.
    icc
        The random intercepts' share of the variance of intercept and noise. For classes and
        survival that is on the latent scale.
    slope
        The standard deviation of the clusters' slopes on x1, whose mean is 0.
    between
        The share of a predictor's variance that lies between clusters: 0 for a row's own, and 1
        for a cluster's. One number for all, or a mapping by name, with 0 for the others.
    strata
        How many. The clusters, or else the rows, are dealt among them. Their shifts of the mean
        are evenly spaced between -0.5 and 0.5.
    informative
        The rows are a quarter of a population. Their log odds of being sampled rise by this much
        with the product of the standardised ranks of x1 and y, which ties the two in the sample.
        `weight` is one over that chance. A small cluster may get no row.

    Returns
    -------
    pandas.DataFrame
        A complete table.

    Examples
    --------
    >>> table = ctreemi.simulation.draw_sample(0.0, 300, 2, clusters=20, between={"x2": 1}, seed=1)
    >>> list(table), table["x2"].nunique()
    (['x1', 'x2', 'y', 'cluster'], 20)
    """
    rng, n, names = generator(seed), whole_number("n", n, 1), predictor_names(p)
    informative = number("informative", informative, -5, 5)
    size = n * _POPULATION_PER_ROW if informative else n
    population = Population(truth, p, correlation, nominal, ordered, outcome, treated, baseline)
    x = population.normals(size, rng)
    shares, slope = _shares(between, names), number("slope", slope, 0, 100)
    unit, shift, design = np.arange(size), np.zeros(size), {}
    if clusters is not None:
        k = whole_number("clusters", clusters, 1, n)
        unit = design["cluster"] = _members(size, k, number("imbalance", imbalance, 0, 5), rng)
        of_cluster = population.normals(k, rng)
        x = np.sqrt(1 - shares) * x + np.sqrt(shares) * of_cluster[:, unit]
        intercepts, slopes = rng.standard_normal((2, k))[:, unit]
        shift += _intercept_sd(icc, outcome) * intercepts + slope * slopes * x[0]
    elif slope or shares.any():
        raise ValueError("slope and between need clusters.")
    if strata is not None:
        count = whole_number("strata", strata, 1, clusters or n)
        design["stratum"] = unit % count
        shift += (design["stratum"] + 0.5) / count - 0.5
    table = population.around(x, rng, shift).to_frame().assign(**design)
    return _sampled(table, n, informative, rng) if informative else table


def _shares(between: float | Mapping[str, float], names: list[str]) -> Floats:
    given = between if isinstance(between, Mapping) else dict.fromkeys(names, between)
    for name in given:
        one_of("Each name in between", name, names)
    return np.array([[number("between", given.get(name, 0), 0, 1)] for name in names])


def _members(n: int, k: int, imbalance: float, rng: np.random.Generator) -> Indices:
    """Each row's cluster. None is empty."""
    expected = rng.lognormal(0, imbalance, k)
    return np.repeat(np.arange(k), 1 + rng.multinomial(n - k, expected / expected.sum()))


def _intercept_sd(icc: float, outcome: str) -> float:
    icc = number("icc", icc, 0, 0.99)
    noise = _NOISE_VARIANCE.get(one_of("outcome", outcome, OUTCOMES), np.pi**2 / 3)
    return float(np.sqrt(noise * icc / (1 - icc)))


def _sampled(
    population: pd.DataFrame, n: int, informative: float, rng: np.random.Generator
) -> pd.DataFrame:
    """Systematic sampling gives exactly n rows, each by its own chance."""
    columns = (pd.Series(encode(name, population[name].array).values) for name in ("x1", "y"))
    x, y = (standardised(np.asarray(column.rank(), np.float64)) for column in columns)
    chance = logistic_chances(informative * x * y, n / len(population))
    ends = np.cumsum(chance)
    rows = ends.searchsorted((rng.random() + np.arange(n)) * ends[-1] / n)
    return population.take(rows).reset_index(drop=True).assign(weight=1 / chance[rows])
