"""Does the calibrated tree hold its level? benchmarks/run calibration [section ...]

The rule's constants were set on other conditions and seeds than these.
"""

import dataclasses
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from conditions import Condition, complete_table, generate, spread_conditions
from harness import heading, row, run_sections

import ctreemi
from ctreemi import simulation
from ctreemi.simulation._defaults import fit_tree

TITLES = {
    "before deletion": "`ctree` before deletion",
    "calibrated": "`ctree_mi`",
    "stacked": "Stack/M",
}
simulate = partial(ctreemi.simulate, seed=2027, progress=False)


def runs_for(condition: Condition) -> int:
    """Enough for a Monte Carlo error under 0.02, at the shares that are found at each size."""
    if condition.n > 1000:
        return 320 if condition.effect else 300
    return 640 if condition.effect else 1000


def affordable(conditions: list[Condition]) -> list[Condition]:
    """Large tables get few columns and imputations, and wide ones at most ten imputations."""
    return [
        one._replace(p=6, m=5)
        if one.n > 1000
        else one._replace(m=min(one.m, 180 // one.p // 10 * 10))
        for one in conditions
    ]


def shares(
    condition: Condition, count: int, methods: Iterable[str], n_jobs: int = 1
) -> pd.DataFrame:
    """Methods by measures."""
    analyse = {name: simulation.METHODS[name] for name in methods}
    study = simulate([condition._asdict()], count, generate, analyse, n_jobs=n_jobs)
    if len(failed := study.failures):
        raise RuntimeError(f"{condition}: {failed['error'].iloc[0]}")
    totals = study.results.pivot_table("value", "method", "measure", "sum")
    return totals.reindex(list(analyse), fill_value=0) / count


def no_structure() -> None:
    heading("No structure: the share of trees that split", ["Condition", "Runs", *TITLES.values()])
    results = []
    for condition in affordable(spread_conditions(24, 21, effect=[0])):
        count = runs_for(condition)
        results.append(shares(condition, count, TITLES, -1)["any_false"])
        row(condition, count, *(f"{share:.3f}" for share in results[-1]))
    row("Mean", "", *(f"{share:.3f}" for share in np.mean(results, axis=0)))


def _recovery(title: str, conditions: list[Condition]) -> None:
    heading(f"{title}: false splits / exact recovery", ["Condition", "Runs", *TITLES.values()])
    results = []
    for condition in affordable(conditions):
        count = runs_for(condition)
        results.append(shares(condition, count, TITLES, -1)[["any_false", "exact"]].to_numpy())
        row(condition, count, *(f"{false:.2f} / {exact:.2f}" for false, exact in results[-1]))
    row("Mean", "", *(f"{false:.2f} / {exact:.2f}" for false, exact in np.mean(results, axis=0)))


def small_tables() -> None:
    sizes = [250, 400, 700, 1000]
    _recovery("Up to 1,000 rows", spread_conditions(32, 22, effect=[0.7, 1], n=sizes))


def large_tables() -> None:
    shapes, sizes = ["central", "off-centre", "U"], [4000, 4000, 20_000]
    _recovery("More rows", spread_conditions(9, 23, effect=[0.5, 1], n=sizes, shape=shapes))


def with_second_outcome(factors: dict[str, Any], rng: np.random.Generator) -> simulation.Sample:
    """One split, which moves the outcomes by `first` and `second`."""
    table = simulation.draw_table(0.0, factors["n"], 6, seed=rng)
    first, second = (factors[name] * (table["x1"] > 0) for name in ("first", "second"))
    other = 0.3 * table["y"] + np.sqrt(0.91) * rng.normal(size=len(table))
    table = table.assign(y=table["y"] + first, y2=other + second)
    holed = ctreemi.ampute(table, 0.2, columns=table.columns[:5], seed=rng)
    holed = ctreemi.ampute(holed, 0.5, columns=["y2"], seed=rng)
    truth, seed = simulation.Split("x1", 0, 0.0, 1.0), int(rng.integers(2**62))
    return simulation.Sample(truth, "y + y2 ~ .", table, holed, table, 20, seed)


def finds_x1(method: str, sample: simulation.Sample, rng: np.random.Generator) -> bool:
    return bool((fit_tree(method, sample).splits["variable"] == "x1").any())


def second_outcome() -> None:
    heading(
        "A second outcome lacks half its values: the share of 1,000 runs that split on x1",
        ["Effects on the two", "Rows", *TITLES.values()],
    )
    methods = {name: partial(finds_x1, name) for name in TITLES}
    for effects in [(0.5, 0), (0.5, 0.5), (0, 0.7), (0, 0)]:
        for n in (250, 400):
            grid = [{"n": n, "first": effects[0], "second": effects[1]}]
            results = simulate(grid, 1000, with_second_outcome, methods, n_jobs=-1).results
            found = results.groupby("method")["value"].mean()
            row("{:g} and {:g}".format(*effects), n, *(f"{found[name]:.2f}" for name in TITLES))


def covered(
    population: pd.DataFrame, sample: simulation.Sample, rng: np.random.Generator
) -> dict[str, float]:
    """If the true tree was found: the share of its intervals that hold their leaf's true mean."""
    tree = ctreemi.ctree_mi(sample.formula, sample.imputations)
    if not simulation.score_tree(tree, sample.truth, sample.test)["exact"]:
        return {"found": 0}
    y, found = population["y"], {"found": 1.0}
    means = y.astype(float).groupby(tree.apply(population)).mean().to_numpy()
    suffix = "_1" * (y.dtype == "category")
    pooled = ctreemi.Tree(tree.structure, dataclasses.replace(tree.info, observed=None))
    for name, one in [("weighted", tree), ("pooled", pooled)]:
        lower, upper = one.node_table()[[f"lower{suffix}", f"upper{suffix}"]].to_numpy().T
        found[name] = np.mean((lower <= means) & (means <= upper))
    return found


def coverage() -> None:
    heading(
        "The coverage of the leaves' 95% intervals, in the runs of 400 that found the true tree",
        ["Condition", "Runs", "`ctree_mi`", "Pooled over the imputations"],
    )
    fixed = {"n": [400, 1000, 4000], "p": [6], "m": [10], "shape": ["central", "off-centre"]}
    outcomes = ["numeric", "numeric", "skewed", "binary"]
    for condition in affordable(
        spread_conditions(12, 24, effect=[1, 2], outcome=outcomes, **fixed)
    ):
        population = complete_table(condition._replace(n=200_000), np.random.default_rng(0))
        analyse = partial(covered, population[["x1", "x2", "y"]])
        results = simulate([condition._asdict()], 400, generate, analyse, n_jobs=-1).results
        found = results.groupby("measure")["value"].agg(["mean", "size"])
        row(condition, found["size"]["weighted"], *found["mean"][["weighted", "pooled"]].round(2))


def overgrown_tree(condition: Condition) -> ctreemi.Tree:
    """The true splits, and a false one below each true leaf: on x3, or on z, which drives holes."""
    grid = complete_table(condition._replace(n=20_000), np.random.default_rng(0))
    right = grid["x1"] > condition.cut(0)
    high = (
        grid["x2"].isin(["c", "d"])
        if condition.predictors == "mixed"
        else grid["x2"] > condition.cut(0)
    )
    extra = np.where(right, grid["z"] > 0, grid["x3"] > grid["x3"].quantile(0.85))
    tree = ctreemi.ctree("y ~ .", grid.assign(y=100 * right + 10 * (right & high) + extra))
    outcome = ctreemi.ctree("y ~ 1", grid).structure.outcomes
    return ctreemi.Tree(tree.structure._replace(outcomes=outcome), tree.info)


def confirmed(
    tree: ctreemi.Tree, sample: simulation.Sample, rng: np.random.Generator
) -> dict[str, float]:
    splits = tree.splits
    is_false = splits["variable"].isin(["x3", "z"])
    found = {}
    for name, data in [("", sample.imputations), (" before deletion", sample.complete)]:
        passed = splits["node_id"].isin(ctreemi.confirm(tree, data).confirmed)
        found |= {f"false{name}": passed[is_false].any(), f"true{name}": passed[~is_false].mean()}
    return found


def confirmations(condition: Condition, count: int, n_jobs: int = 1) -> "pd.Series[float]":
    """The share of runs that confirm a false split, and the share of true splits confirmed."""
    analyse = partial(confirmed, overgrown_tree(condition))
    study = simulate([condition._asdict()], count, generate, analyse, n_jobs=n_jobs)
    if len(study.failures):
        raise RuntimeError(f"{condition}: {study.failures['error'].iloc[0]}")
    return study.results.groupby("measure")["value"].mean()


def confirmation() -> None:
    heading(
        "`confirm` on a tree of two true splits and three false ones, in 400 runs",
        ["Condition", "Any false one", "True ones", "True ones, before deletion"],
    )
    fixed = {"n": [200, 400, 400, 2000], "p": [6], "m": [5], "shape": ["central"]}
    outcomes = ["numeric", "skewed", "binary", "three"]
    for condition in spread_conditions(8, 25, effect=[0.5, 0.7], outcome=outcomes, **fixed):
        found = confirmations(condition, 400, -1)
        row(condition, *found[["false", "true", "true before deletion"]].map("{:.2f}".format))


def binary_table(factors: dict[str, Any], rng: np.random.Generator) -> simulation.Sample:
    """Binary predictors, whose imputations most often agree by chance."""
    sample, cuts = generate(factors, rng), {"x1": 0, "x2": 0, "x3": 0, "x4": 0.8, "x5": 0.8}
    data = sample.data
    binary = {x: (data[x] > cut).astype(float).where(data[x].notna()) for x, cut in cuts.items()}
    return dataclasses.replace(sample, data=data.assign(**binary))


def with_guessed_holes(sample: simulation.Sample, rng: np.random.Generator) -> dict[str, bool]:
    """Whether the tree splits. To get past the refusal, the guess is given as the original."""
    tables = list(sample.imputations)
    guessed = ctreemi.Imputations.from_frames(tables)
    forced = ctreemi.Imputations.from_frames(tables, guessed.data)
    found = {
        "known": ctreemi.ctree_mi("y ~ .", sample.imputations).n_leaves > 1,
        "guessed": ctreemi.ctree_mi("y ~ .", forced).n_leaves > 1,
    }
    try:
        ctreemi.ctree_mi("y ~ .", guessed)
    except ValueError:
        return found | {"refused": True}
    return found | {"refused": False}


def without_original() -> None:
    heading(
        "No structure; n 500, 30% MCAR: the share of 600 trees that split",
        ["Predictors", "M", "Holes known", "Holes guessed", "Runs refused"],
    )
    for name, table in [("continuous", generate), ("binary", binary_table)]:
        for m in (2, 5, 20):
            grid = [Condition(0, m=m)._asdict()]
            results = simulate(grid, 600, table, with_guessed_holes, n_jobs=-1).results
            found = results.groupby("measure")["value"].mean()
            row(name, m, *found[["known", "guessed", "refused"]].map("{:.3f}".format))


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
    run_sections(
        no_structure,
        small_tables,
        large_tables,
        second_outcome,
        coverage,
        confirmation,
        without_original,
        no_holes,
    )
