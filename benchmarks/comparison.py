"""Every method on the same tables: benchmarks/run comparison. It redraws the figures in docs/."""

import dataclasses
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import heading, row, run_sections

import ctreemi
from ctreemi import plots, simulation
from ctreemi._inference.refitting import adjusted_rand_index
from ctreemi.simulation._defaults import fit_tree

DOCS = Path(__file__).parent.parent / "docs"
RATES, MECHANISMS = [0.15, 0.3, 0.45], ["mcar", "mar", "mnar"]
simulate = partial(ctreemi.simulate, seed=2027, n_jobs=-1)


def show(title: str, summary: pd.DataFrame, measure: str, factors: list[str]) -> None:
    rows = summary[summary["measure"] == measure]
    table = rows.pivot_table("mean", factors, "method", sort=False).reset_index()
    failed = rows["failed"].sum()
    note = f"{rows['runs'].max():,} runs, Monte Carlo error up to {rows['mcse'].max():.3f}"
    heading(f"{title} ({note}{f', {failed} failed' * bool(failed)})", list(table))
    for cells in table.astype(object).to_numpy():
        row(*cells[: len(factors)], *(f"{value:.2f}" for value in cells[len(factors) :]))


def recovery() -> None:
    grid = {"n": [500, 2000], "mechanism": MECHANISMS, "rate": RATES, "m": 20}
    summary = simulate(grid, 300).summary()
    show("Exact recovery", summary, "exact", ["n", "mechanism", "rate"])
    show(
        "Prediction error at 30% missing", summary.query("rate == 0.3"), "error", ["n", "mechanism"]
    )
    for n in grid["n"]:
        figure = plots.study(summary.query(f"n == {n}"), "exact", "rate", "mechanism")
        figure.savefig(DOCS / f"recovery-{n}.png", dpi=110)


def twice(method: str, sample: simulation.Sample, rng: np.random.Generator) -> dict[str, float]:
    """The tree's size, and its agreement with the tree from other imputations."""
    again = dataclasses.replace(sample, seed=int(rng.integers(2**63)))
    first, second = fit_tree(method, sample), fit_tree(method, again)
    agreement = adjusted_rand_index(first.apply(sample.test), second.apply(sample.test))
    return {"leaves": first.n_leaves, "agreement": agreement}


def stability() -> None:
    methods = {
        name: partial(twice, name) for name in ("calibrated", "stacked", "uncorrected", "single")
    }
    summary = simulate({"n": [500, 2000], "m": [5, 20, 50]}, 200, analyse=methods).summary()
    show("Agreement between independent imputations", summary, "agreement", ["n", "m"])
    show("Leaves, where the truth has 3", summary, "leaves", ["n", "m"])


def stack_m_with(options: dict, sample: simulation.Sample, rng: np.random.Generator) -> dict:
    imputations = ctreemi.impute(sample.data, sample.m, seed=rng, **options)
    return {
        "any_false": ctreemi.ctree_stacked(sample.formula, imputations, verbose=False).n_leaves > 1
    }


def no_structure() -> None:
    methods = simulation.METHODS | {
        "stacked, imputed without y": partial(
            stack_m_with, {"predictors": [f"x{j}" for j in range(1, 7)]}
        ),
        "stacked, marginal imputer": partial(stack_m_with, {"method": "sample"}),
    }
    del methods["before deletion"], methods["uncorrected"]
    grid = {"effect": 0, "mechanism": MECHANISMS[:2], "rate": RATES, "m": 20}
    show(
        "Trees that split with no structure",
        simulate(grid, 1000, analyse=methods).summary(),
        "any_false",
        ["mechanism", "rate"],
    )


if __name__ == "__main__":
    run_sections(recovery, stability, no_structure)
