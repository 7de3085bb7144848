"""Does the calibrated tree hold its level? benchmarks/run calibration [section ...]

The rule's constants were set on other conditions and seeds than these.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from conditions import Condition, complete_table, generate, spread_conditions
from harness import heading, row, run_sections

import ctreemi
from ctreemi import simulation

TITLES = {
    "before deletion": "`ctree` before deletion",
    "calibrated": "`ctree_mi`",
    "stacked": "Stack/M",
    "listwise": "Listwise",
    "single": "Single imputation",
}
simulate = partial(ctreemi.simulate, seed=2027, progress=False)


def replicates_for(condition: Condition) -> int:
    """Fewer where imputing takes long."""
    n, p, m = condition.n, condition.p, condition.m
    cost = (n + 1000 * (condition.predictors == "mixed")) * p * p * m
    return int(np.clip(1.2e9 / cost, 100, 1000) // 20 * 20)


def shares(
    condition: Condition, count: int, methods: Iterable[str], n_jobs: int = 1
) -> pd.DataFrame:
    """Methods by measures. Listwise deletion finds nothing where it leaves no row."""
    analyse = {name: simulation.METHODS[name] for name in methods}
    study = simulate([condition._asdict()], count, generate, analyse, n_jobs=n_jobs)
    if len(failed := study.failures.query("method != 'listwise'")):
        raise RuntimeError(f"{condition}: {failed['error'].iloc[0]}")
    totals = study.results.pivot_table("value", "method", "measure", "sum")
    return totals.reindex(list(analyse), fill_value=0) / count


def with_error(share: float, count: int) -> str:
    return f"{share:.3f} ± {np.sqrt(share * (1 - share) / count):.3f}"


def no_structure() -> None:
    methods, results = dict(list(TITLES.items())[:3]), []
    heading("No structure: the share of trees that split", ["Condition", "Runs", *methods.values()])
    for condition in spread_conditions([0], 30, seed=11):
        count = replicates_for(condition)
        results.append(shares(condition, count, methods, -1)["any_false"])
        before, ours, stacked = results[-1]
        row(condition, count, f"{before:.3f}", with_error(ours, count), f"{stacked:.3f}")
    row("Mean", "", *(f"{share:.3f}" for share in np.mean(results, axis=0)))


def recovery() -> None:
    heading("A true tree: false splits / exact recovery", ["Condition", "Runs", *TITLES.values()])
    results = []
    for condition in spread_conditions([0.5, 1], 40, seed=12):
        count = replicates_for(condition)
        results.append(shares(condition, count, TITLES, -1)[["any_false", "exact"]].to_numpy())
        row(condition, count, *(f"{false:.2f} / {exact:.2f}" for false, exact in results[-1]))
    row("Mean", "", *(f"{false:.2f} / {exact:.2f}" for false, exact in np.mean(results, axis=0)))


def overgrown_tree(condition: Condition) -> ctreemi.Tree:
    """The true splits, and a false one below each true leaf: on x3, or on z, which drives holes."""
    grid = complete_table(condition._replace(n=20_000), np.random.default_rng(0))
    right = grid["x1"] > 0
    high = grid["x2"].isin(["c", "d"]) if condition.predictors == "mixed" else grid["x2"] > 0
    extra = np.where(right, grid["z"] > 0, grid["x3"] > grid["x3"].quantile(0.85))
    tree = ctreemi.ctree("y ~ .", grid.assign(y=100 * right + 10 * (right & high) + extra))
    outcome = ctreemi.ctree("y ~ 1", grid).structure.outcomes
    return ctreemi.Tree(tree.structure._replace(outcomes=outcome), tree.info)


def false_confirmations(condition: Condition, count: int, n_jobs: int = 1) -> float:
    """The share of replicates in which `confirm` passes a false split."""
    tree = overgrown_tree(condition)
    false = set(tree.splits.query("variable in ['x3', 'z']")["node_id"])
    assert len(false) == 3

    def passes(sample: simulation.Sample, rng: np.random.Generator) -> bool:
        return not false.isdisjoint(
            ctreemi.confirm(tree, sample.data, sample.m, seed=rng).confirmed
        )

    study = simulate([condition._asdict()], count, generate, passes, n_jobs=n_jobs)
    return study.results["value"].mean(skipna=False)


def confirmation() -> None:
    heading(
        "The share of runs that confirm any of three false splits", ["Condition", "Runs", "Share"]
    )
    for i, condition in enumerate(spread_conditions([1], 12, seed=13)):
        condition = condition._replace(n=[500, 4000][i % 2], p=6, m=[3, 5, 10][i % 3])
        row(condition, 400, with_error(false_confirmations(condition, 400, -1), 400))


def small_subgroup(factors: dict[str, Any], rng: np.random.Generator) -> simulation.Sample:
    table = pd.DataFrame(rng.normal(size=(factors["n"], 4)), columns=["a", "b", "c", "y"])
    level = rng.integers(factors["levels"], size=len(table))
    table = table.assign(g=pd.Categorical(level), y=table["y"] + factors["effect"] * (level == 0))
    truth = simulation.Split("g", [0], factors["effect"], 0.0)
    return simulation.Sample(truth, "y ~ .", table, table, table, m=2, seed=0)


def no_holes() -> None:
    heading("No missing cell, 1,000 runs: exact recovery", ["Condition", "`ctree`", "`ctree_mi`"])
    methods = {name: simulation.METHODS[name] for name in ("before deletion", "calibrated")}
    for outcome in ("numeric", "skewed", "rare", "three"):
        for effect, n in [(0.5, 500), (1, 200)]:
            condition = Condition(effect, n, rate=0, predictors="mixed", outcome=outcome, m=2)
            row(condition, *shares(condition, 1000, methods, -1)["exact"].map("{:.2f}".format))
    for n, levels, effect in [(500, 20, 1.2), (500, 40, 2.0), (400, 40, 4.0)]:
        factors = {"n": n, "levels": levels, "effect": effect}
        summary = simulate(factors, 1000, small_subgroup, methods, n_jobs=-1).summary()
        exact = summary.query("measure == 'exact'")["mean"].map("{:.2f}".format)
        row(f"one of {levels} levels is {effect:g} sd apart; n {n}", *exact)


if __name__ == "__main__":
    run_sections(no_structure, recovery, confirmation, no_holes)
