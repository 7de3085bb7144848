"""The sections of the validity study that have clusters.

y depends on the row-level x, on the cluster-level w, and on a random intercept. x and y each lack
25% of their values, at random given z, and w is missing for 20% of the clusters. With "sites",
x and y are each wholly missing from a further 20% of the clusters.
"""

import itertools

import numpy as np
import pandas as pd
from harness import heading, in_r, row

import ctreemi
from ctreemi._base.pooling import rubin_table

M = 10
SLOPES = {"x": 0.5, "w": 0.4}
SHAPES = [(50, 20), (250, 4)]  # clusters, and their mean size


def two_level_in_r(table: str, m: int, cluster_level: str = "NULL") -> str:
    """`2l.pan` with cluster means, and `2lonly.pmm`, for a table whose clusters are `site`."""
    return f"""local({{
      upper <- {cluster_level}; how <- make.method({table}); uses <- make.predictorMatrix({table})
      how[how != ""] <- "2l.pan"; how[upper] <- "2lonly.pmm"
      uses <- 3 * uses; uses[, upper] <- 1; uses[upper, ] <- 1; uses[, "site"] <- -2
      diag(uses) <- 0; uses["site", ] <- 0
      suppressWarnings(mice({table}, m = {m}, method = how, predictorMatrix = uses, print = FALSE))
    }})"""


def tables(
    kind: str, holes: str, shape: tuple[int, int], rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Complete, and with holes."""
    count, size = shape
    site = np.repeat(np.arange(count), rng.integers(size // 4, 2 * size - size // 4 + 1, count))
    n = len(site)
    w, of_x, of_y = rng.normal(size=(3, count))[:, site]
    z = rng.normal(size=n)
    x = 0.3 * w + 0.4 * z + 0.6 * of_x + rng.normal(size=n)
    if kind == "binary":
        x = (0.5 * w + 0.6 * z + of_x + rng.logistic(size=n) > 0).astype(float)
    y = SLOPES["x"] * x + SLOPES["w"] * w + 0.3 * z + 0.6 * of_y + rng.normal(size=n)
    full = pd.DataFrame({"site": site, "x": x, "w": w, "z": z, "y": y})
    holed = full.assign(w=full["w"].mask((rng.random(count) < 0.2)[site]))
    for name in ("x", "y"):
        lost = z + rng.logistic(size=n) > 1.3
        if holes == "sites":
            lost |= (rng.random(count) < 0.2)[site]
        holed[name] = holed[name].mask(lost)
    return full, holed.astype({"x": "category"}) if kind == "binary" else holed


def random_intercept_fit(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, float]:
    """The slopes, their variances and the intraclass correlation, by restricted likelihood."""
    site = table["site"].to_numpy()
    terms = np.column_stack(
        [np.ones(len(site)), *(np.asarray(table[name], float) for name in "xwzy")]
    )
    sizes = np.bincount(site)
    sums = np.column_stack([np.bincount(site, term) for term in terms.T])
    ratios = np.geomspace(0.03, 2, 60)
    distinct, counts = np.unique(sizes, return_counts=True)
    shares = ratios[:, None] / (1 + ratios[:, None] * sizes)
    products = (sums[:, :, None] * sums[:, None]).reshape(len(sizes), -1)
    grams = terms.T @ terms - (shares @ products).reshape(-1, 5, 5)
    roots, df = np.linalg.cholesky(grams).diagonal(axis1=1, axis2=2), len(site) - 4
    deviance = np.log1p(ratios[:, None] * distinct) @ counts + 2 * np.log(roots) @ [1, 1, 1, 1, df]
    best = deviance.argmin()
    inverse = np.linalg.inv(grams[best, :4, :4])
    variances = inverse.diagonal() * roots[best, 4] ** 2 / df
    return (inverse @ grams[best, :4, 4])[1:3], variances[1:3], ratios[best] / (1 + ratios[best])


def errors(full: pd.DataFrame, completed: list[pd.DataFrame]) -> list[float]:
    """Whether each slope is covered, its error, and the correlation less the full table's."""
    slopes, variances, correlations = zip(*map(random_intercept_fit, completed), strict=True)
    df = np.array([len(full) - 4, full["site"].nunique() - 2])
    pooled, truth = rubin_table(np.array(slopes), np.array(variances), df), list(SLOPES.values())
    covered = (pooled["lower"] < truth) & (truth < pooled["upper"])
    gap = np.mean(correlations) - random_intercept_fit(full)[2]
    return [*covered, *(pooled["estimate"] - truth), gap]


def our_errors(full: pd.DataFrame, holed: pd.DataFrame, seed: int, m: int = M) -> list[float]:
    return errors(full, list(ctreemi.impute(holed, m, cluster="site", seed=seed)))


def in_clusters(replicates: int = 500) -> None:
    header = ["x", "Holes", "Clusters", "slope of x", "slope of w", "correlation"]
    heading(f"Two levels, {replicates:,} replicates", header)
    rng = np.random.default_rng(2027)
    for kind, holes, shape in itertools.product(["numeric", "binary"], ["rows", "sites"], SHAPES):
        found = [our_errors(*tables(kind, holes, shape, rng), r) for r in range(replicates)]
        means = np.mean(found, axis=0)
        slopes = (f"{means[k]:.1%}, {means[2 + k]:+.3f}" for k in range(2))
        row(kind, holes, "{} of {}".format(*shape), *slopes, f"{means[4]:+.3f}")


def beside_pan(replicates: int = 15, m: int = 2) -> None:
    header = ["Holes", "Clusters", "ours", "`2l.pan`", "no `cluster`", "error of the difference"]
    heading(f"Bias of the intraclass correlation on the same {replicates} tables", header)
    code = (
        "do.call(rbind, lapply(split(data[-1], data$replicate), function(table) "
        f"complete({two_level_in_r('table', m, repr('w'))}, 'long')))"
    )
    rng = np.random.default_rng(2028)
    for holes, shape in itertools.product(["rows", "sites"], SHAPES):
        pairs = [tables("numeric", holes, shape, rng) for _ in range(replicates)]
        stack = pd.concat(dict(enumerate(holed for _, holed in pairs)), names=["replicate"])
        theirs = pd.DataFrame(in_r(code, stack.reset_index(level=0))["value"])
        gaps, start = [], 0
        for r, (full, holed) in enumerate(pairs):
            own, start = theirs[start : start + m * len(full)], start + m * len(full)
            plain = ctreemi.impute(holed.drop(columns="site"), M, only_if=False, seed=r)
            gaps.append(
                [
                    our_errors(full, holed, r)[4],
                    errors(full, [table for _, table in own.groupby(".imp")])[4],
                    errors(full, [table.assign(site=full["site"]) for table in plain])[4],
                ]
            )
        error = np.std([ours - pan for ours, pan, _ in gaps], ddof=1) / replicates**0.5
        means = (f"{mean:+.3f}" for mean in np.mean(gaps, axis=0))
        row(holes, "{} of {}".format(*shape), *means, f"{error:.3f}")
