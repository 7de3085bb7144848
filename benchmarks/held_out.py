"""How well do the trees predict on public tables? benchmarks/run held_out

Each run deletes 30% of the predictors' cells from two thirds of a table, imputes them 30 times, and
predicts the other third. That is complete in `held_out`, and has holes too in `with_holes`. The
tables come from R's packages.
"""

from functools import partial

import numpy as np
import pandas as pd
from harness import heading, in_r, row, run_sections

import ctreemi

RUNS = 100
RUNS_WITH_HOLES = 20
TABLES = {  # an expression in R, and the outcome
    "Boston": ("MASS::Boston", "medv"),
    "quakes": ("datasets::quakes", "mag"),
    "Pima": ("rbind(MASS::Pima.tr, MASS::Pima.te)", "glu"),
    "cpus": ("transform(MASS::cpus[2:8], perf = log(perf))", "perf"),
    "crabs": ("MASS::crabs[-3]", "FL"),
    "MathAchieve": ("as.data.frame(nlme::MathAchieve)[seq(1, 7185, 3), -1]", "MathAch"),
    "boys": ("na.omit(mice::boys[c('age', 'hgt', 'wgt', 'hc', 'reg')])", "wgt"),
    "flchain": (
        "na.omit(survival::flchain[1:2000 * 3, c(1:2, 4:5, 7:10)])",
        "age",
    ),
}


def public_table(expression: str) -> pd.DataFrame:
    table = pd.DataFrame(in_r(expression, pd.DataFrame({"unused": [0]}))["value"])
    return table.drop(columns="_row", errors="ignore")


def r_squared(table: pd.DataFrame, outcome: str, rng: np.random.Generator) -> list[float]:
    order, formula = rng.permutation(len(table)), f"{outcome} ~ ."
    test, train = (table.iloc[rows] for rows in np.split(order, [len(table) // 3]))
    holed = ctreemi.ampute(train, 0.3, columns=train.columns.drop(outcome), seed=rng)
    imputed = ctreemi.impute(holed, 30, seed=rng, progress=False)
    trees = [
        ctreemi.ctree(formula, train),
        ctreemi.ctree_mi(formula, imputed),
        ctreemi.ctree_stacked(formula, imputed, verbose=False),
    ]
    errors = [np.mean((tree.predict(test) - test[outcome]) ** 2) for tree in trees]
    return [1 - error / test[outcome].var(ddof=0) for error in errors]


def held_out() -> None:
    methods = ["`ctree` before deletion", "`ctree_mi`", "Stack/M"]
    heading(f"Held-out R², the mean of {RUNS} runs", ["Table", "Rows", *methods])
    means = []
    for name, (expression, outcome) in TABLES.items():
        table, rng = public_table(expression), np.random.default_rng(1)
        means.append(np.mean([r_squared(table, outcome, rng) for _ in range(RUNS)], axis=0))
        row(name, f"{len(table):,}", *(f"{value:.3f}" for value in means[-1]))
    row("Mean", "", *(f"{value:.3f}" for value in np.mean(means, axis=0)))


def r_squared_with_holes(
    table: pd.DataFrame, outcome: str, rng: np.random.Generator
) -> list[float]:
    order, formula = rng.permutation(len(table)), f"{outcome} ~ ."
    holed = ctreemi.ampute(table, 0.3, columns=table.columns.drop(outcome), seed=rng)
    test, train = (holed.iloc[rows] for rows in np.split(order, [len(table) // 3]))
    imputed, predictions = ctreemi.impute(train, 30, seed=rng, progress=False), []
    for fit in (ctreemi.ctree_mi, partial(ctreemi.ctree_stacked, verbose=False)):
        tree = fit(formula, imputed)
        means = tree.node_table().set_index("node_id")["mean"]
        predictions += [
            fit(formula, imputed, missing="majority").predict(test),
            means[tree.apply(test)].to_numpy(),
            tree.predict(test),
            tree.predict(test, imputer=imputed),
        ]
    errors = [np.mean((predicted - test[outcome]) ** 2) for predicted in predictions]
    return [1 - error / test[outcome].var(ddof=0) for error in errors]


def with_holes() -> None:
    ways = ["larger child", "leaf of `apply`", "default", "`imputer=`"]
    methods = [f"{tree}: {way}" for tree in ("`ctree_mi`", "Stack/M") for way in ways]
    heading(f"R² of rows with holes, the mean of {RUNS_WITH_HOLES} runs", ["Table", *methods])
    means = []
    for name, (expression, outcome) in TABLES.items():
        table, rng = public_table(expression), np.random.default_rng(1)
        runs = [r_squared_with_holes(table, outcome, rng) for _ in range(RUNS_WITH_HOLES)]
        means.append(np.mean(runs, axis=0))
        row(name, *(f"{value:.3f}" for value in means[-1]))
    row("Mean", *(f"{value:.3f}" for value in np.mean(means, axis=0)))


def oldest_boys() -> None:
    """The holes are the table's own: most boys have no puberty stage."""
    boys = public_table("mice::boys")
    tree = ctreemi.ctree_mi("tv ~ .", boys, seed=1)
    by_size = ctreemi.ctree_mi("tv ~ .", boys, seed=1, missing="majority")
    oldest = boys[boys["age"] > 17]
    unstaged = oldest[oldest["gen"].isna()]
    ways = {
        "larger child": by_size.predict(unstaged),
        "default": tree.predict(unstaged),
        "`imputer=`": tree.predict(unstaged, imputer=tree.info.imputations),
        "observed in their peers": oldest["tv"],
    }
    heading("Mean testicular volume of boys over 17 without a puberty stage", list(ways))
    row(*(f"{volumes.mean():.1f}" for volumes in ways.values()))


if __name__ == "__main__":
    run_sections(held_out, with_holes, oldest_boys)
