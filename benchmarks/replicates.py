"""The speed of whole replicates: benchmarks/run replicates [section ...]"""

import tempfile
import time
from functools import partial

import numpy as np
from harness import duration, extra_megabytes, heading, in_r, ratio, row, run_sections
from workload import SIZES

import ctreemi
from ctreemi import simulation

METHOD = {"stacked": simulation.METHODS["stacked"]}
IN_R = """
imputed <- mice(data, m = {m}, printFlag = FALSE)
ctree(y ~ ., complete(imputed, "long")[names(data)], testtype = "Univariate",
      minsplit = 20 * {m}, minbucket = 7 * {m})
"""


def condition_of(name: str) -> dict[str, object]:
    """The workload's sizes, with a fifth of all cells missing."""
    n, p, m = SIZES[name]
    rate = 0.2 * (p + 1) / (p - 1)  # the outcome and the last predictor are complete
    return {"n": n, "p": p, "m": m, "mixed": True, "rate": round(rate, 2)}


def each(condition: dict[str, object], count: int, **options: object) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        ctreemi.simulate(condition, count, analyse=METHOD, folder=folder, **options)
        return (time.perf_counter() - start) / count


def replicates() -> None:
    heading(
        "One whole replicate", ["Condition", "mice and partykit", "`simulate`", "Ratio", "An hour"]
    )
    for name, count in [("small", 2000), ("medium", 100)]:
        condition = condition_of(name)
        each(condition, 5)  # R's first run is not timed either
        sample = simulation.generate(condition, np.random.default_rng(1))
        peer, own = in_r(IN_R.format(m=sample.m), sample.data)["seconds"], each(condition, count)
        shown = ", ".join(f"{key} {condition[key]}" for key in ("n", "p", "m", "rate"))
        row(shown, duration(peer), duration(own), ratio(peer, own), f"{3600 / own:,.0f}")


def harness() -> None:
    heading("The harness, at the small size", ["Run", "Each replicate", "Against the row above"])
    condition, rng, start = condition_of("small"), np.random.default_rng(1), time.perf_counter()
    for _ in range(4000):
        METHOD["stacked"](simulation.generate(condition, rng), rng)
    bare, one = (time.perf_counter() - start) / 4000, each(condition, 4000)
    each(condition, 100, n_jobs=2)  # starts the workers
    two = each(condition, 8000, n_jobs=2)
    row("A bare loop", duration(bare), "")
    row("`simulate`, writing to disk", duration(one), f"{one / bare - 1:+.1%}")
    row("Two workers", duration(two), f"{one / two:.2f}x")


def memory() -> None:
    heading("Memory, with a tiny table", ["Replicates", "Extra MB"])
    run = partial(
        ctreemi.simulate, {"n": 30, "p": 3}, analyse={"search": simulation.METHODS["search"]}
    )
    for count in (10_000, 100_000):
        row(f"{count:,}", f"{extra_megabytes(run, count):.1f}")


if __name__ == "__main__":
    run_sections(replicates, harness, memory)
