"""Trees under a sampling design: benchmarks/run clusters [size | power | speed]

The environment variable RUNS replaces the numbers of runs, for a quick look.
"""

import os
import warnings
from functools import partial

import numpy as np
from harness import duration, heading, row, run_sections, seconds

import ctreemi
from ctreemi.simulation import Split, draw_sample, generate

M, P = 5, 4
NULL_RUNS, POWER_RUNS = (int(os.environ.get("RUNS", runs)) for runs in (1000, 500))

# Of the predictors, x1 and x4 are a row's, x2 is a cluster's, and x3 is half of each.
NULL = {
    "n": 400,
    "p": P,
    "effect": 0,
    "m": M,
    "clusters": 30,
    "imbalance": 0.7,
    "icc": 0.2,
    "slope": 0,
    "strata": 0,
    "informative": 0,
    "outcome": "numeric",
    "rate": 0,
    "mechanism": "mcar",
    "holes": "predictors",
}
HOLES = {"rate": 0.2}
NULL_CASES = {
    "No correlation": {"clusters": 10, "icc": 0},
    "Few clusters": {"clusters": 10},
    "Few clusters; MCAR holes": {"clusters": 10, "icc": 0.5} | HOLES,
    "Weak correlation; MCAR holes": {"icc": 0.05} | HOLES,
    "Very unequal sizes": {"icc": 0.5, "imbalance": 1.2},
    "Many small clusters; MCAR holes": {"clusters": 500, "n": 1500, "icc": 0.5} | HOLES,
    "Random slopes, few clusters": {"clusters": 10, "slope": 0.5},
    "Random slopes; MCAR holes": {"clusters": 50, "slope": 0.5} | HOLES,
    "Informative weights alone": {"clusters": 0, "icc": 0, "informative": 0.5},
    "Informative weights, 10 strata; MCAR holes": (
        {"clusters": 50, "strata": 10, "informative": 0.5} | HOLES
    ),
    "Binary outcome; MCAR holes": {"outcome": "binary", "icc": 0.3} | HOLES,
    "Binary outcome, informative weights": {"outcome": "binary", "informative": 0.5},
    "Survival outcome": {"outcome": "survival", "icc": 0.3},
    "Holes that depend on the outcome": {"mechanism": "mar"} | HOLES,
    "Holes in the outcome, at random": {"holes": "outcome", "mechanism": "mar"} | HOLES,
    "Holes that take whole clusters": {"clusters": 100, "holes": "clusters"} | HOLES,
}

ROWS_PER_CLUSTER = 10
# By the number of clusters, the step at x1 = 0 that gives the peer a power of 0.5 to 0.8.
CLUSTER_STEPS = {10: 6.0, 30: 1.1, 200: 0.32}
ROW_STEPS = {10: 0.75, 30: 0.42, 200: 0.18}


def splits(sample, rng, *, with_design: bool) -> float:
    """The design's columns are out of the formula, so without it they reach no step of the fit."""
    design = sample.design if with_design else {}
    with warnings.catch_warnings(action="ignore", category=ctreemi.CtreemiWarning):
        tree = ctreemi.ctree_mi(sample.formula, sample.data, M, maxdepth=1, seed=rng, **design)
    return float(tree.n_leaves > 1)


def shares(condition, runs, draw, methods) -> list[str]:
    """Each method's mean over the runs, and how many of them failed."""
    study = ctreemi.simulate([condition], runs, draw, methods, seed=1, progress=False)
    means = study.results.groupby("method")["value"].mean()
    cells = []
    for method in methods:
        failed = np.count_nonzero(study.failures["method"] == method)
        cells.append(f"{means.get(method, np.nan):.3f}" + (f" ({failed} failed)" if failed else ""))
    return cells


def size() -> None:
    methods = {
        "With the design": partial(splits, with_design=True),
        "Without": partial(splits, with_design=False),
    }
    heading(
        f"Trees that split with no structure ({NULL_RUNS:,} runs, M = {M})",
        ["Condition", "Clusters", "Rows", "Intraclass correlation", *methods],
    )
    for name, changes in NULL_CASES.items():
        case = NULL | changes
        found = shares(case, NULL_RUNS, generate, methods)
        row(name, case["clusters"] or "none", f"{case['n']:,}", case["icc"], *found)


def with_a_step(condition, rng):
    """All the predictors are at one level, so that each method has the same candidates."""
    k, truth = condition["clusters"], Split("x1", 0, 0.0, condition["step"])
    between = condition["between"]
    return draw_sample(truth, k * ROWS_PER_CLUSTER, P, clusters=k, between=between, seed=rng)


def finds_x1(tree) -> float:
    return float(tree.splits["variable"].tolist() == ["x1"])


def clustered(table, rng) -> float:
    return finds_x1(ctreemi.ctree_mi("y ~ .", table, M, cluster="cluster", maxdepth=1, seed=rng))


def on_means(table, rng) -> float:
    """The default size limits would forbid any split of 10 means."""
    means = table.groupby("cluster").mean()
    return finds_x1(ctreemi.ctree("y ~ .", means, maxdepth=1, minsplit=2, minbucket=1))


def in_blocks(table, rng) -> float:
    return finds_x1(ctreemi.ctree("y ~ .", table, blocks="cluster", maxdepth=1))


def power() -> None:
    for level, between, steps, peer in (
        ("cluster", 1, CLUSTER_STEPS, {"`ctree` on cluster means": on_means}),
        ("row", 0, ROW_STEPS, {"`ctree` with `blocks`": in_blocks}),
    ):
        methods = {"`ctree_mi` with `cluster`": clustered} | peer
        heading(
            f"Roots that split on the true one of {P} {level}-level predictors "
            f"({POWER_RUNS:,} runs, intraclass correlation 0.2)",
            ["Clusters", "Step", *methods],
        )
        for clusters, step in steps.items():
            case = {"clusters": clusters, "step": step, "between": between}
            row(clusters, step, *shares(case, POWER_RUNS, with_a_step, methods))


def speed() -> None:
    heading(
        f"Time of `ctree_mi` (6 predictors, 20% holes, M = {M}, depth 2)",
        ["Clusters", "Rows", "From", "Plain", "With `cluster`", "Ratio"],
    )
    for clusters in (30, 300, 3000, 30_000, 100_000):
        n = max(5 * clusters, 1000)
        case = {"n": n, "clusters": clusters, "rate": 0.2, "m": M}
        sample = generate(case, np.random.default_rng(1))
        with warnings.catch_warnings(action="ignore", category=ctreemi.CtreemiWarning):
            # The plain tree gets no cluster column, or its time would include the check for one.
            raw = sample.data.drop(columns="cluster")
            for source, plain, data in (
                ("imputations", ctreemi.impute(raw, M, seed=1, progress=False), sample.imputations),
                ("the raw table", raw, sample.data),
            ):
                fit = partial(ctreemi.ctree_mi, "y ~ .", m=M, maxdepth=2, seed=1)
                times = seconds(partial(fit, plain)), seconds(partial(fit, data, cluster="cluster"))
                ratio = f"{times[1] / times[0]:.2f}"
                row(f"{clusters:,}", f"{n:,}", source, *map(duration, times), ratio)


if __name__ == "__main__":
    run_sections(size, power, speed)
