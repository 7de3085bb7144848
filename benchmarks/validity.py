"""Do pooled intervals cover? benchmarks/run validity [ours | beside_mice]

x is of the kind under study, and has 30% holes: at random, or where y + z is high. Another
predictor, w, lacks 30% at random. The estimands are x's mean (its last level's share) and its
coefficient (its last level's) in the regression of y on x, z and w.
"""

import itertools
from functools import cache

import numpy as np
import pandas as pd
from harness import heading, in_r, row, run_sections
from scipy.special import expit

import ctreemi
from ctreemi.pooling import rubin_table

KINDS = ["numeric", "skewed", "binary", "nominal", "ordered"]
CONDITIONS = list(itertools.product(KINDS, ["MCAR", "MAR"]))
ESTIMANDS = ["mean", "slope"]
N, M = 400, 10

MICE = f"""
set.seed(1)
do.call(rbind, lapply(split(data[-1], data$replicate), function(table) {{
  imputed <- mice(table, m = {M}, printFlag = FALSE)
  last <- function(x) if (is.factor(x)) as.numeric(x == tail(levels(x), 1)) else x
  plain <- function(x) if (is.factor(x)) factor(x, ordered = FALSE) else x
  fits <- list(with(imputed, lm(last(x) ~ 1)), with(imputed, lm(y ~ z + w + plain(x))))
  do.call(rbind, lapply(fits, function(fit) {{
    pooled <- tail(summary(pool(fit), conf.int = TRUE), 1)
    data.frame(estimate = pooled$estimate, lower = pooled$`2.5 %`, upper = pooled$`97.5 %`)
  }}))
}}))
"""


def complete_table(kind: str, n: int, rng: np.random.Generator) -> pd.DataFrame:
    z, w = rng.normal(size=(2, n))
    w = 0.3 * z + w
    if kind in ("numeric", "skewed"):
        x = 0.5 * z + rng.normal(size=n)
        x = np.exp(0.6 * x) if kind == "skewed" else x
        effect = 0.5 * x
    else:
        if kind == "nominal":
            codes = np.argmax(np.outer(z, [0, 0.8, -0.5, 0.4]) + rng.gumbel(size=(n, 4)), axis=1)
        else:
            cuts = [0.5] if kind == "binary" else [-1.2, 0, 1.2]
            codes = np.digitize(0.8 * z + rng.logistic(size=n), cuts)
        effects = {
            "binary": [0, 0.8],
            "nominal": [0, 0.6, -0.4, 0.8],
            "ordered": [0, 0.3, 0.6, 0.9],
        }
        effect = np.take(effects[kind], codes)
        x = pd.Categorical.from_codes(codes, list("abcd")[: len(effects[kind])], kind == "ordered")
    y = effect + 0.4 * z + 0.3 * w + rng.normal(size=n)
    return pd.DataFrame({"x": x, "z": z, "w": w, "y": y})


def incomplete_table(kind: str, mechanism: str, replicate: int) -> pd.DataFrame:
    rng = np.random.default_rng([CONDITIONS.index((kind, mechanism)), replicate])
    table = complete_table(kind, N, rng)
    score = table["y"] + table["z"]
    chance = 0.3 if mechanism == "MCAR" else expit((score - score.mean()) / score.std() - 1.02)
    return table.assign(
        x=table["x"].mask(rng.random(N) < chance), w=table["w"].mask(rng.random(N) < 0.3)
    )


def analyse(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two estimates, their variances and their degrees of freedom."""
    x, n = table["x"].array, len(table)
    terms = np.eye(len(x.categories))[x.codes, 1:] if x.dtype == "category" else np.asarray(x)
    design = np.column_stack([np.ones(n), table["z"], table["w"], terms])
    inverse, y = np.linalg.inv(design.T @ design), table["y"].to_numpy()
    beta = inverse @ design.T @ y
    df = n - design.shape[1]
    slope_variance = inverse[-1, -1] * np.sum((y - design @ beta) ** 2) / df
    last = design[:, -1]
    return np.array([[last.mean(), beta[-1]], [last.var(ddof=1) / n, slope_variance], [n - 1, df]])


@cache
def truth(kind: str) -> np.ndarray:
    return analyse(complete_table(kind, 2_000_000, np.random.default_rng(0)))[0]


def our_intervals(kind: str, mechanism: str, replicates: int) -> np.ndarray:
    """Replicates x estimands x (estimate, lower, upper)."""
    results = []
    for replicate in range(replicates):
        imputations = ctreemi.impute(
            incomplete_table(kind, mechanism, replicate), M, seed=replicate
        )
        estimates, variances, df = np.array([analyse(table) for table in imputations]).swapaxes(
            0, 1
        )
        pooled = rubin_table(estimates, variances, df[0])
        results.append(np.column_stack([pooled[name] for name in ("estimate", "lower", "upper")]))
    return np.array(results)


def mice_intervals(kind: str, mechanism: str, replicates: int) -> np.ndarray:
    tables = [incomplete_table(kind, mechanism, replicate) for replicate in range(replicates)]
    stack = pd.concat(tables, keys=range(replicates), names=["replicate"]).reset_index(level=0)
    found = pd.DataFrame(in_r(MICE, stack)["value"])
    return found[["estimate", "lower", "upper"]].to_numpy().reshape(replicates, 2, 3)


def score(intervals: np.ndarray, kind: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each estimand: the coverage, the bias, and the bias's Monte Carlo error."""
    estimate, lower, upper = np.moveaxis(intervals - truth(kind)[:, None], 2, 0)
    error = estimate.std(axis=0, ddof=1) / np.sqrt(len(estimate))
    return np.mean((lower <= 0) & (upper >= 0), axis=0), estimate.mean(axis=0), error


def cells(intervals: np.ndarray, kind: str) -> list[str]:
    return [f"{c:.1%}, {b:+.3f}" for c, b, _ in zip(*score(intervals, kind), strict=True)]


def ours() -> None:
    heading("Coverage and bias, 1,000 replicates", ["x", "Holes", *ESTIMANDS])
    for kind, mechanism in CONDITIONS:
        row(kind, mechanism, *cells(our_intervals(kind, mechanism, 1000), kind))


def beside_mice() -> None:
    names = [f"{who}: {estimand}" for who in ("ours", "mice") for estimand in ESTIMANDS]
    heading("Coverage and bias on the same 200 tables", ["x", "Holes", *names])
    for kind, mechanism in CONDITIONS:
        both = our_intervals(kind, mechanism, 200), mice_intervals(kind, mechanism, 200)
        row(kind, mechanism, *(cell for intervals in both for cell in cells(intervals, kind)))


if __name__ == "__main__":
    run_sections(ours, beside_mice)
