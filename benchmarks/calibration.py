"""Does the calibrated tree hold its level? benchmarks/run calibration [section ...]

The rule's constants were set on other conditions and seeds than these.
"""

import warnings
import zlib
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from conditions import (
    Condition,
    complete_table,
    false_splits,
    is_exact,
    spread_conditions,
    with_holes,
)
from harness import heading, row, run_sections

import ctreemi

METHODS = ["`ctree` before deletion", "`ctree_mi`", "Stack/M", "Listwise", "Single imputation"]


def replicates_for(condition: Condition) -> int:
    """Fewer where imputing takes long."""
    n, p, m = condition.n, condition.p, condition.m
    cost = (n + 1000 * (condition.predictors == "mixed")) * p * p * m
    return int(np.clip(1.2e9 / cost, 20, 1000) // 20 * 20)


def draws(condition: Condition, count: int) -> Iterator[tuple[pd.DataFrame, pd.DataFrame, int]]:
    """Each replicate's table before and after deletion, and a seed."""
    for replicate in range(count):
        rng = np.random.default_rng([zlib.crc32(str(condition).encode()), replicate])
        table = complete_table(condition, rng)
        yield table, with_holes(table, condition, rng), int(rng.integers(2**62))


def fit_each(table: pd.DataFrame, holed: pd.DataFrame, m: int, seed: int) -> list[ctreemi.Tree]:
    imputations, kept = ctreemi.impute(holed, m, seed=seed), holed.dropna()
    return [
        ctreemi.ctree("y ~ .", table),
        ctreemi.ctree_mi("y ~ .", imputations),
        ctreemi.ctree_stacked("y ~ .", imputations, verbose=False),
        ctreemi.ctree("y ~ .", kept if len(kept) else table.head(1)),
        ctreemi.ctree("y ~ .", imputations[0]),
    ]


def shares(condition: Condition, count: int, *measures: Callable) -> np.ndarray:
    """Methods x measures."""
    fits = (
        fit_each(table, holed, condition.m, seed) for table, holed, seed in draws(condition, count)
    )
    return np.mean(
        [[[bool(f(tree)) for f in measures] for tree in trees] for trees in fits], axis=0
    )


def with_error(share: float, count: int) -> str:
    return f"{share:.3f} ± {np.sqrt(share * (1 - share) / count):.3f}"


def no_structure() -> None:
    heading("No structure: the share of trees that split", ["Condition", "Runs", *METHODS[:3]])
    results = []
    for condition in spread_conditions([0], 30, seed=11):
        count = replicates_for(condition)
        results.append(shares(condition, count, lambda tree: tree.n_leaves > 1)[:3, 0])
        before, ours, stacked = results[-1]
        row(condition, count, f"{before:.3f}", with_error(ours, count), f"{stacked:.3f}")
    row("Mean", "", *(f"{share:.3f}" for share in np.mean(results, axis=0)))


def recovery() -> None:
    heading("A true tree: false splits / exact recovery", ["Condition", "Runs", *METHODS])
    results = []
    for condition in spread_conditions([0.5, 1], 40, seed=12):
        count = replicates_for(condition)
        results.append(shares(condition, count, false_splits, is_exact))
        row(condition, count, *(f"{false:.2f} / {exact:.2f}" for false, exact in results[-1]))
    row("Mean", "", *(f"{false:.2f} / {exact:.2f}" for false, exact in np.mean(results, axis=0)))


def false_confirmations(condition: Condition, count: int) -> np.ndarray:
    """For each replicate, whether `confirm` passed a split within one leaf of the true tree.

    The tree under test has the true splits, and below each true leaf a false one: on x3, or on z,
    which drives the holes.
    """
    grid = complete_table(condition._replace(n=20_000), np.random.default_rng(0))
    right, high = grid["x1"] > 0, grid["x2"].to_numpy(float) > (condition.predictors == "mixed")
    extra = np.where(right, grid["z"] > 0, grid["x3"] > grid["x3"].quantile(0.85))
    tree = ctreemi.ctree("y ~ .", grid.assign(y=100 * right + 10 * (right & high) + extra))
    false, outcome = set(false_splits(tree)), ctreemi.ctree("y ~ 1", grid).structure.outcomes
    tree = ctreemi.Tree(tree.structure._replace(outcomes=outcome), tree.info)
    return np.array(
        [
            not false.isdisjoint(ctreemi.confirm(tree, holed, condition.m, seed=seed).confirmed)
            for _, holed, seed in draws(condition, count)
        ]
    )


def confirmation() -> None:
    heading(
        "The share of runs that confirm any of three false splits", ["Condition", "Runs", "Share"]
    )
    for i, condition in enumerate(spread_conditions([1], 12, seed=13)):
        condition = condition._replace(n=[500, 4000][i % 2], p=6, m=[3, 5, 10][i % 3])
        row(condition, 400, with_error(false_confirmations(condition, 400).mean(), 400))


def small_subgroup(n: int, levels: int, effect: float, rng: np.random.Generator) -> pd.DataFrame:
    table = pd.DataFrame(rng.normal(size=(n, 4)), columns=["a", "b", "c", "y"])
    level = rng.integers(levels, size=n)
    return table.assign(g=pd.Categorical(level), y=table["y"] + effect * (level == 0))


def no_holes() -> None:
    heading("No missing cell, 1,000 runs: exact recovery", ["Condition", "`ctree`", "`ctree_mi`"])
    for outcome in ("numeric", "skewed", "rare", "three"):
        for effect, n in [(0.5, 500), (1, 200)]:
            condition = Condition(effect, n, rate=0, predictors="mixed", outcome=outcome, m=2)
            row(condition, *_both((table for table, _, _ in draws(condition, 1000)), is_exact))
    for n, levels, effect in [(500, 20, 1.2), (500, 40, 2.0), (400, 40, 4.0)]:
        rng = np.random.default_rng(n + levels)
        tables = (small_subgroup(n, levels, effect, rng) for _ in range(1000))
        found = _both(tables, lambda tree: tree.structure.nodes["variable"].tolist() == [3, -1, -1])
        row(f"one of {levels} levels is {effect:g} sd apart; n {n}", *found)


def _both(tables: Iterator[pd.DataFrame], measure: Callable) -> list[str]:
    fits = ((ctreemi.ctree("y ~ .", t), ctreemi.ctree_mi("y ~ .", t, m=2)) for t in tables)
    return [
        f"{share:.2f}" for share in np.mean([list(map(measure, pair)) for pair in fits], axis=0)
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore", ctreemi.IncompleteWarning)
    run_sections(no_structure, recovery, confirmation, no_holes)
