"""Leaks, and the refusal of input past a limit: benchmarks/run limits [section ...] (Linux only)"""

import contextlib
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import duration, heading, megabytes, row, run_sections
from workload import complete_table, with_holes

import ctreemi
from ctreemi.simulation import draw_sample, draw_table

SPARE_MEGABYTES = 500
# What is too large, a call that is given it, and what its refusal must say.
Case = tuple[str, Callable[[], object], str]


def ladder(n: int, **control: int) -> ctreemi.Tree:
    """Each split takes one row off the end, so the depth is n - 1."""
    x = np.arange(float(n))
    control |= {"alpha": 1, "minsplit": 2, "minbucket": 1, "minprob": 0}
    return ctreemi.ctree("y ~ x", {"x": x, "y": x % 2 - 1e-6 * x}, **control)


def discontinued(n_items: int) -> ctreemi.Tree:
    """It splits on the last item of a test that goes on while either of two is passed."""
    items = pd.DataFrame(np.random.default_rng(0).integers(1, 4, (40, n_items))).add_prefix("v")
    items = items.mask(np.outer(np.arange(40) < 10, np.arange(n_items) > 1))
    items.iloc[:10, :2] = 0
    rule = {f"v{k}": f"v{k - 1} > 0 | v{k - 2} > 0" for k in range(2, n_items)}
    table, last = items.assign(y=items.iloc[:, -1].fillna(9)), items.columns[-1]
    return ctreemi.ctree_mi(f"y ~ {last}", table, 2, imputation={"only_if": rule}, seed=1)


def oversized_file(folder: str) -> Path:
    """Its directory claims more than may be unpacked."""
    with zipfile.ZipFile(path := Path(folder, "large.ctreemi"), "w") as archive:
        archive.writestr("manifest.npy", b"")
        archive.infolist()[0].file_size = 2**35
    return path


def past_limits(folder: str) -> Iterator[Case]:
    small = with_holes(complete_table(1000, 5))
    many = pd.Categorical(np.arange(30_000) % 5000)
    wide = pd.DataFrame({"g": many, "y": np.arange(30_000) % 7, "k": many.codes % 400})
    yield "10,001 imputations", partial(ctreemi.impute, small, 10_001), "m must be"
    yield "10,001 tables", partial(ctreemi.ctree_mi, "y ~ .", [small] * 10_001), "10,000 imput"
    yield "Imputed values", partial(ctreemi.impute, small, 10_000, 100_000), "Lower m or maxit"
    yield "5,000 classes", partial(ctreemi.ctree, "g ~ y", wide), "too wide"
    yield "5,000 levels by 400 classes", partial(ctreemi.ctree, "C(k) ~ g", wide), "limit is 2,500"
    monte_carlo = partial(ctreemi.ctree, "y ~ g", wide, testtype="montecarlo")
    yield "5,000 levels in a Monte Carlo test", monte_carlo, "2,000"
    yield "A depth of 10,001", partial(ladder, 10_002), "too deep"
    yield "1,002 leaves in a plot", ladder(1002).plot, "200"
    yield "A file that unpacks to 32 GiB", partial(ctreemi.load, oversized_file(folder)), "16 GiB"
    yield from past_limits_of_forests(small)
    yield from past_limits_of_imputing(small)
    yield from past_limits_of_results()
    yield from past_limits_of_studies()


def past_limits_of_forests(small: pd.DataFrame) -> Iterator[Case]:
    grow = partial(ctreemi.cforest, "y ~ .", small)
    yield "100,001 trees", partial(grow, 100_001), "ntree must be"
    yield (
        "100,001 samples",
        partial(grow, samples=np.broadcast_to(1, (1000, 100_001))),
        "in samples",
    )
    yield "An mtry of 10^10", partial(grow, mtry=10**10), "mtry must be"
    yield "A forest on 10,001 imputations", partial(grow, m=10_001), "not 10001"
    long = np.eye(20_000, 2)
    yield "A forest's nodes", partial(ctreemi.cforest, "x0 ~ .", long, 100_000), "nodes"


def past_limits_of_imputing(small: pd.DataFrame) -> Iterator[Case]:
    rows = np.arange(100_010)
    long = pd.DataFrame({"site": rows // 10, "x0": rows % 7, "y": rows % 7 // 3})
    yield "10,001 groups", partial(ctreemi.impute, long, by="site"), "groups of by"
    impute, sums = partial(ctreemi.impute, small), " + ".join(["x1"] * 30_000)
    yield "A long formula", partial(impute, derived={"y": sums}), "characters of derived"
    listed = f"x1 %in% c({', '.join(map(str, range(30_000)))})"
    yield "A long condition", partial(impute, only_if={"y": listed}), "characters of only_if"
    either = " | ".join(f"x1 == {k}" for k in range(201))
    yield "201 comparisons", partial(impute, only_if={"y": either}), "200 comparisons"
    items, chain = np.eye(102), {k + 1: f"`{k}` >= 0" for k in range(101)}
    chained = partial(ctreemi.impute, pd.DataFrame(items), only_if=chain)
    yield "101 conditions in a chain", chained, "chain of conditions"
    yield "A condition of over 10^8 comparisons, as SQL", discontinued(40).to_sql, "to export"
    coded = long[:2010].assign(g=pd.Categorical(rows[:2010] % 201))
    yield "200 coefficients", partial(ctreemi.ctree, "y ~ g | x0", coded), "limit is 60"
    clustered = partial(ctreemi.ctree_mi, "y ~ g", coded, 2, cluster="site")
    yield "201 levels in clusters", clustered, "limit is 200"
    stump = ctreemi.ctree("y ~ x0", coded, maxdepth=1)
    within = partial(ctreemi.confirm_within, stump, [long], "site")
    yield "10,001 clusters, each confirmed alone", within, "one by one"


def past_limits_of_results() -> Iterator[Case]:
    x, grid = np.arange(2001.0), np.linspace(0, 1, 2001)
    table, new = pd.DataFrame({"x": x, "y": x + 1, "e": 1, "g": x % 2}), np.zeros((500_000, 1))
    tree = ctreemi.ctree("y ~ x", table, alpha=1, minsplit=2, minbucket=1, minprob=0)
    yield "Rows by quantiles", partial(tree.predict_quantiles, new, grid), "Rows by quantiles"
    yield "Rows by leaves", partial(tree.leaf_probabilities, new), "Rows by leaves"
    for name, grow in {"tree": ctreemi.ctree, "forest": partial(ctreemi.cforest, ntree=1)}.items():
        lives = grow("Surv(y, e) ~ x", table, maxdepth=1)
        yield f"Rows by times in a {name}", partial(lives.predict_survival, new, grid), "by times"
    yield "10,001 permutations", partial(tree.variable_importance, table, 10_001), "permutations"
    for name in ("fixed", "strata"):
        confirm = partial(ctreemi.confirm, tree, [table], **{name: "g"})
        yield f"2,001 leaves with {name}", confirm, "limit is 2,000"
    wide = table.join(pd.DataFrame(np.eye(2001, 50)).add_prefix("v"))
    described = partial(ctreemi.tables.subgroups, tree, wide, list(wide))
    yield "A table of 54 variables by 2,001 leaves", described, "Variables by leaves"
    rises = pd.DataFrame(0.0, range(1001), ["importance", "lower", "upper"])
    yield "1,001 predictors in a plot", partial(ctreemi.plots.importance, rises, most=1001), "most"
    summary = pd.DataFrame({"n": 1, "p": range(1001), "method": "a", "measure": "ari"})
    yield "1,001 panels", partial(ctreemi.plots.study, summary, "ari", "n", "p"), "panels"
    yield "A figure of 201 inches", partial(ladder(3).plot, size=201), "size"


def past_limits_of_studies() -> Iterator[Case]:
    yield "A table of 10^10 cells", partial(draw_table, 0.0, 10**9, 10), "n times p"
    yield "10^9 predictors", partial(draw_sample, 0.0, 10, 10**9), "p must be"
    yield "A study of 10^9 rows", partial(ctreemi.simulate, {"n": 10**9}, 1), "n times p"
    for name in ("clusters", "strata"):
        yield f"More {name} than rows", partial(ctreemi.simulate, {name: 10**9}, 1), f"{name} must"
    factors = dict.fromkeys("abcde", range(100))
    yield "10^10 conditions", partial(ctreemi.simulate, factors, 1), "combinations"


def refusals() -> None:
    import resource  # Windows lacks it, and the tests import this file

    heading(f"Refusals, with {SPARE_MEGABYTES} MB of address space to spare", ["Input", "Time"])
    usual = resource.getrlimit(resource.RLIMIT_AS)
    with tempfile.TemporaryDirectory() as folder:
        for name, call, message in past_limits(folder):
            cap = int(megabytes("VmSize") + SPARE_MEGABYTES) << 20
            resource.setrlimit(resource.RLIMIT_AS, (cap, usual[1]))
            start, outcome = time.perf_counter(), "not refused"
            try:
                call()
            except ValueError as error:
                outcome = duration(time.perf_counter() - start) if message in str(error) else error
            resource.setrlimit(resource.RLIMIT_AS, usual)
            row(name, outcome)


def leaks() -> None:
    heading("Resident memory", ["Call", "After 1,000 calls, MB", "After 101,000"])
    table = with_holes(complete_table(60, 5))
    imputations, unusable = ctreemi.impute(table, 3, seed=1), table.assign(x4=np.inf)

    def refused() -> None:
        with contextlib.suppress(ValueError):
            ctreemi.ctree("y ~ .", unusable)

    for name, call in {
        "`ctree`, then `apply`": lambda: ctreemi.ctree("y ~ .", table, maxsurrogate=2).apply(table),
        "`ctree_stacked`": lambda: ctreemi.ctree_stacked("y ~ .", imputations, verbose=False),
        "`ctree_mi`, imputing": lambda: ctreemi.ctree_mi("y ~ .", table, 2),
        "A fit that the kernel refuses": refused,
    }.items():
        sizes = []
        for count in (1000, 100_000):
            for _ in range(count):
                call()
            sizes.append(f"{megabytes('VmRSS'):.1f}")
        row(name, *sizes)


if __name__ == "__main__":
    run_sections(refusals, leaks)
