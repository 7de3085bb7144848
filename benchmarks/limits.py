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

SPARE_MEGABYTES = 500


def ladder(n: int, **control: int) -> ctreemi.Tree:
    """Each split takes one row off the end, so the depth is n - 1."""
    x = np.arange(float(n))
    control |= {"alpha": 1, "minsplit": 2, "minbucket": 1, "minprob": 0}
    return ctreemi.ctree("y ~ x", {"x": x, "y": x % 2 - 1e-6 * x}, **control)


def oversized_file(folder: str) -> Path:
    """Its directory claims more than may be unpacked."""
    with zipfile.ZipFile(path := Path(folder, "large.ctreemi"), "w") as archive:
        archive.writestr("manifest.npy", b"")
        archive.infolist()[0].file_size = 2**35
    return path


def past_limits(folder: str) -> Iterator[tuple[str, Callable[[], object], str]]:
    """What is too large, a call that is given it, and what its refusal must say."""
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
