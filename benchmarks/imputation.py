"""Time `impute` beside other imputers: benchmarks/run imputation [section ...]"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from harness import duration, extra_megabytes, heading, in_r, ratio, row, run_sections, seconds
from two_level import two_level_in_r
from workload import SIZES, Size, complete_table, with_holes

import ctreemi

MEDIUM = SIZES["medium"]


def table_of(size: Size, levels: int = 4, outcome: str = "numeric") -> pd.DataFrame:
    return with_holes(complete_table(size.n, size.p, outcome, levels))


def ours(table: pd.DataFrame, m: int, **options: object) -> float:
    """Each call has a fresh seed, so the processor cannot learn its branches."""
    return seconds(partial(ctreemi.impute, table, m, **options))


def mice() -> None:
    heading("Beside mice, 5 sweeps", ["Case", "mice", "`impute`", "Ratio", "Peak MB: ours, R"])
    ordered = table_of(MEDIUM)
    ordered[["x5", "x10"]] = ordered[["x5", "x10"]].apply(lambda column: column.cat.as_ordered())
    for name, table, m, method in [
        ("small, mixed", table_of(SIZES["small"]), 10, None),
        ("medium, mixed", table_of(MEDIUM), 30, None),
        ("medium, numeric", table_of(MEDIUM, 0), 30, None),
        ("medium, numeric, `norm`", table_of(MEDIUM, 0), 30, "norm"),
        ("medium, two binary columns", table_of(MEDIUM, 2), 30, None),
        ("medium, two ordered columns", ordered, 30, None),
        ("medium, mixed, `cart`, M = 5", table_of(MEDIUM), 5, "cart"),
        ("large, mixed, M = 2", table_of(SIZES["large"]), 2, None),
        ("n = 100,000, p = 10, numeric, M = 1", table_of(Size(100_000, 10, 1), 0), 1, None),
        ("n = 1,000, p = 200, numeric, M = 1", table_of(Size(1000, 200, 1), 0), 1, None),
        ("n = 2,000, p = 5, 50 levels, M = 1", table_of(Size(2000, 5, 1), 50), 1, None),
    ]:
        chosen = f", method = '{method}'" if method else ""
        peer = in_r(f"suppressWarnings(mice(data, m = {m}, printFlag = FALSE{chosen}))", table)
        own = ours(table, m, method=method)
        memory = extra_megabytes(ctreemi.impute, table, m, method=method)
        row(
            name,
            duration(peer["seconds"]),
            duration(own),
            ratio(peer["seconds"], own),
            f"{memory:.0f}, {peer['megabytes']:.0f}",
        )


def questionnaires() -> None:
    heading("Beside mice with passive imputation", ["Case", "mice", "`impute`", "Ratio"])
    full, m = complete_table(MEDIUM.n, MEDIUM.p, "numeric", 0), MEDIUM.m
    holed = with_holes(full)
    items = ["x1", "x2", "x3", "x4"]
    passive = "how['z'] <- '~I({})'; uses[c('x1', 'x2', 'x3', 'x4'), 'z'] <- 0"
    gate = (
        "uses['x1', 'x2'] <- 0; "
        "after['x2'] <- 'imp[[j]][data$x1[!r[, j]] <= 0, i] <- 0'; "
        "data$x2[which(data$x1 <= 0)] <- 0"
    )
    for name, table, setup, options in [
        (
            "a total",
            holed.assign(z=holed[items].sum(axis=1, skipna=False)),
            passive.format(" + ".join(items)),
            {},
        ),
        (
            "`derived`",
            holed.assign(z=holed["x1"] * holed["x2"]),
            passive.format("x1 * x2"),
            {"derived": {"z": "x1 * x2"}},
        ),
        (
            "`only_if`",
            holed.assign(x2=holed["x2"].where(full["x1"] > 0)),
            gate,
            {"only_if": {"x2": "x1 > 0"}},
        ),
    ]:
        peer = in_r(
            "local({how <- make.method(data); uses <- make.predictorMatrix(data); "
            f"after <- make.post(data); {setup}; suppressWarnings(mice(data, m = {m}, "
            "method = how, predictorMatrix = uses, post = after, printFlag = FALSE))})",
            table,
        )
        own = ours(table, m, **options)
        row(name, duration(peer["seconds"]), duration(own), ratio(peer["seconds"], own))


def clusters() -> None:
    header = ["Case", "`2l.pan`", "`impute`", "Ratio", "Without `cluster`"]
    heading("Beside mice's two-level models, M = 5", header)
    rng = np.random.default_rng(1)
    for count in (50, 250):
        table = complete_table(MEDIUM.n, MEDIUM.p, "numeric", 0)
        sites = np.arange(MEDIUM.n) % count
        table = with_holes(table + 0.5 * rng.normal(size=(count, table.shape[1]))[sites])
        peer = in_r(two_level_in_r("data", 5), table.assign(site=sites))["seconds"]
        own, plain = ours(table, 5, cluster=sites), ours(table, 5)
        name = f"medium, numeric, {count} clusters"
        row(name, duration(peer), duration(own), ratio(peer, own), duration(plain))


def others() -> None:
    import miceforest
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer
    from statsmodels.imputation.mice import MICEData

    table, m = table_of(MEDIUM, 0), MEDIUM.m

    def iterative() -> None:
        for _ in range(m):
            IterativeImputer(sample_posterior=True, max_iter=5).fit_transform(table.to_numpy())

    def statsmodels() -> None:
        for _ in range(m):
            MICEData(table, k_pmm=5).update_all(5)

    def forest() -> None:
        miceforest.ImputationKernel(table, num_datasets=1).mice(5, num_threads=1)

    heading("Beside other imputers: medium, numeric", ["Peer", "Its time", "`impute`", "Ratio"])
    warnings.simplefilter("ignore")
    for name, peer, own in [
        ("IterativeImputer (`norm`)", iterative, partial(ours, table, m, method="norm")),
        ("statsmodels (`pmm`)", statsmodels, partial(ours, table, m, method="pmm")),
        ("miceforest, M = 1 (`cart`)", forest, partial(ours, table, 1, method="cart")),
    ]:
        theirs, mine = seconds(peer), own()
        row(name, duration(theirs), duration(mine), ratio(theirs, mine))


# miceFast fills one column once, so we chain its calls. Its data is changed by reference.
CHAINED_MICEFAST = """
for (k in seq_len({m})) {{
  x <- cbind(as.matrix(data), 1)
  holes <- is.na(x)
  for (j in seq_along(data)) x[holes[, j], j] <- sample(x[!holes[, j], j], sum(holes[, j]), TRUE)
  model <- new(miceFast)
  model$set_data(x)
  for (sweep in 1:5) for (j in seq_along(data)) {{
    model$update_var(j, data[[j]])
    model$update_var(j, model$impute_N("{model}", j, seq_len(ncol(x))[-j], {k})$imputations)
  }}
}}
"""


def fastest() -> None:
    from pystatistics.mice import mice as pystatistics

    header = ["Case", "`impute`", "miceFast", "Ratio", "pystatistics", "Ratio"]
    heading("Beside the fastest imputers: numeric columns, 5 sweeps", header)
    for size in (MEDIUM, Size(50_000, 10, 2)):
        table = table_of(size, 0)
        for method, model, k in [("pmm", "pmm", 5), ("norm", "lm_bayes", 1)]:
            code = CHAINED_MICEFAST.format(m=size.m, model=model, k=k)
            first = in_r(code, table, setup="library(miceFast)")["seconds"]
            options = {"seed": 1, "n_imputations": size.m, "method": method}
            second = seconds(partial(pystatistics, table.to_numpy(), **options))
            own = ours(table, size.m, method=method, progress=False)
            row(
                f"n = {size.n:,}, M = {size.m}, `{method}`",
                duration(own),
                *(cell for peer in (first, second) for cell in (duration(peer), ratio(peer, own))),
            )


def threads() -> None:
    heading("Two threads", ["Case", "One", "Two", "Ratio"])
    for name in ("medium", "large"):
        table, m = table_of(SIZES[name]), SIZES[name].m
        one, two = (ours(table, m, n_jobs=n_jobs) for n_jobs in (1, 2))
        row(name, duration(one), duration(two), f"{one / two:.2f}x")


if __name__ == "__main__":
    run_sections(mice, questionnaires, clusters, others, fastest, threads)
