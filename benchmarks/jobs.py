"""The jobs that release.py times. Each runs on the last release too, in a process of its own.

`python jobs.py NAME FOLDER` prints its seconds; the folder is for files that both releases read.
"""

import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
from harness import seconds
from workload import SIZES, Size, complete_table, with_holes

import ctreemi
from ctreemi import diagnostics, simulation

MEDIUM = SIZES["medium"]
REPLICATES = 200
Job = Callable[[], float]


def replicate() -> float:
    n, p, m = SIZES["small"]
    condition = {"n": n, "p": p, "m": m, "mixed": True, "rate": 0.3}
    method = {"calibrated": simulation.METHODS["calibrated"]}
    return seconds(partial(ctreemi.simulate, condition, REPLICATES, analyse=method)) / REPLICATES


def imputing(size: Size, method: str | None, levels: int = 0) -> float:
    table = with_holes(complete_table(size.n, size.p, levels=levels))
    return seconds(partial(ctreemi.impute, table, size.m, method=method, progress=False))


def shared_imputations(table: pd.DataFrame, m: int, number: int) -> ctreemi.Imputations:
    """The release that runs first makes them, so that both grow trees on the same values."""
    path = Path(sys.argv[2], f"{number}.ctreemi")
    if not path.exists():
        ctreemi.impute(table, m, 1, seed=1).save(path)
    return ctreemi.load(path)


def growing(fit: Callable[..., object], size: Size, rate: float) -> float:
    """On several tables in turn, so that the processor cannot learn one's branches."""
    seeds = range(1, 3 + 10_000 // size.n)
    tables = [with_holes(complete_table(size.n, size.p, seed=seed), rate, seed) for seed in seeds]
    if fit is not ctreemi.ctree:
        tables = [shared_imputations(table, size.m, k) for k, table in enumerate(tables)]
    first, *others = (partial(fit, "y ~ .", table) for table in tables)
    return seconds(first, others)


def monte_carlo() -> float:
    complete = complete_table(MEDIUM.n, MEDIUM.p)
    table = with_holes(complete).assign(y=complete["y"])
    options = {"testtype": "montecarlo", "nresample": 999, "missing": "random", "seed": 1}
    return seconds(partial(ctreemi.ctree, "y ~ .", table, **options))


def reading(n: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        with_holes(complete_table(n, 10)).to_csv(path, index=False, float_format="%.5f")
        return seconds(partial(ctreemi.read_table, path))


def hole_predictors() -> float:
    return seconds(partial(diagnostics.hole_predictors, with_holes(complete_table(1000, 2000))))


def command_line() -> float:
    def in_python(*arguments: object) -> float:
        command = [sys.executable, "-P", *arguments]
        return seconds(partial(subprocess.run, command, check=True, capture_output=True), (), 30)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "air.csv")
        ctreemi.datasets.airquality().to_csv(path, index=False)
        whole = in_python("-m", "ctreemi", "fit", path, "-f", "Ozone ~ .")
        return whole - in_python("-c", "import pandas")


_stack_m = partial(ctreemi.ctree_stacked, verbose=False)
_TREES = [
    *((name, size, 0.2) for name, size in SIZES.items()),
    ("long", Size(30_000, 4, 5), 0.4),
    ("longer", Size(300_000, 4, 5), 0.4),
]
_NUMERIC = {
    "medium": MEDIUM,
    "n 300,000": Size(300_000, 10, 5),
    "n 1,000,000": Size(1_000_000, 10, 2),
}
JOBS: dict[str, Job] = {
    "a small replicate": replicate,
    **{
        f"{method or 'the default imputer'}, {name}": partial(imputing, size, method)
        for name, size in _NUMERIC.items()
        for method in ("pmm", "norm", None)
    },
    **{
        f"mixed columns, {name}": partial(imputing, SIZES[name], None, 4)
        for name in ("small", "medium")
    },
    "cart, medium": partial(imputing, MEDIUM._replace(m=5), "cart", 4),
    **{f"Stack/M, {name}": partial(growing, _stack_m, *case) for name, *case in _TREES},
    **{f"ctree, {name}": partial(growing, ctreemi.ctree, size, 0) for name, size, _ in _TREES},
    **{f"ctree_mi, {name}": partial(growing, ctreemi.ctree_mi, *case) for name, *case in _TREES},
    "Monte Carlo tests with holes": monte_carlo,
    **{f"read_table, n {n:,}": partial(reading, n) for n in (1000, 30_000, 1_000_000)},
    "hole_predictors, p 2,000": hole_predictors,
    "ctreemi fit, beyond importing pandas": command_line,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(JOBS[sys.argv[1]]())
