"""The calls for designs, models, survival, forests and papers, far from the workload:
benchmarks/run studies

Set CASES or CALLS to a pattern, to time only those whose names match it.
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from cases import CASES, Case
from everywhere import command, time_calls
from harness import run_sections

import ctreemi
from ctreemi import tables
from ctreemi.sklearn import CForestRegressor, CTreeRegressor

Calls = dict[str, Callable[[], object]]
TREES = 100
STUDIES = {
    "n 60": Case(60, 5, 10),
    "n 200,000": Case(200_000, 10, 2),
    "p 300": Case(1000, 300, 2),
    **{name: CASES[name] for name in ("70% holes", "400 levels", "text")},
    "ties": CASES["ties"]._replace(n=20_000),
}


def uncached(tree: ctreemi.Tree) -> ctreemi.Tree:
    return ctreemi.Tree(tree.structure, tree.info)


def designs(table: pd.DataFrame, m: int, folder: Path) -> Calls:
    rows, fit = np.arange(len(table)), partial(ctreemi.ctree_mi, "y ~ .")
    sites, pairs, weights = rows % 12, rows // 2, 1 + rows % 7 / 3
    survey = {"cluster": sites, "strata": sites % 3, "survey_weights": weights}
    imputed = ctreemi.impute(table, m, seed=1, progress=False)
    tree, csv = fit(imputed, **survey), folder / "sites.csv"
    ctreemi.write_table(table.assign(site=sites), csv)
    sited = ctreemi.impute(table.assign(site=sites.astype(str)), m, 1, seed=1, progress=False)
    centred = partial(ctreemi.ctree_stacked, "y ~ . - site", sited, center_by="site", verbose=False)
    x, y = table.drop(columns="y"), table["y"]
    return {
        "`impute`, 12 clusters": partial(ctreemi.impute, table, m, cluster=sites),
        "`impute`, pairs": partial(ctreemi.impute, table, m, cluster=pairs),
        "`ctree_mi`, pairs": partial(fit, imputed, cluster=pairs),
        "`ctree_mi`, a survey": partial(fit, imputed, **survey),
        "Its `node_table`": lambda: uncached(tree).node_table(),
        "Its `confirm`": partial(ctreemi.confirm, tree, imputed, **survey),
        "`center_by`": centred,
        "`confirm_within`": partial(ctreemi.confirm_within, centred(), sited, cluster="site"),
        "Estimator `fit`, `groups`": partial(CTreeRegressor(m=m).fit, x, y, groups=sites),
        "Command `fit --cluster`": partial(
            command, "fit", csv, "-f", "y ~ .", "-m", m, "--cluster", "site"
        ),
    }


def questionnaires(table: pd.DataFrame, m: int) -> Calls:
    rng, impute = np.random.default_rng(1), partial(ctreemi.impute, m=m)
    items = pd.DataFrame(rng.integers(5, size=(len(table), 4)), columns=list("abcd"))
    holed = items.mask(rng.random(items.shape) < 0.1)
    asked = table.assign(a=holed["a"], b=holed["b"].where(items["a"] > 1))
    return {
        "`impute`, a total": partial(impute, table.join(holed).assign(z=items.sum(axis=1))),
        "`impute`, `derived`": partial(
            impute, table.join(holed).assign(z=holed["a"] * holed["b"]), derived={"z": "a * b"}
        ),
        "`impute`, `only_if`": partial(impute, asked, only_if={"b": "a > 1"}),
        "`impute`, `by`": partial(impute, table.assign(g=np.arange(len(table)) % 2), by="g"),
        "`impute`, `forest`, M = 1": partial(impute, table, m=1, method="forest"),
    }


def models(table: pd.DataFrame, m: int) -> Calls:
    rng, y = np.random.default_rng(1), table["y"]
    arm, event = rng.integers(2, size=(2, len(table)))
    trial = table.assign(y=y * arm, arm=arm, t=rng.exponential(np.exp(-y * arm / 2)), d=event)
    imputed = ctreemi.impute(trial, m, 1, seed=1, progress=False)
    rest = " + ".join(table.columns[:-1])
    linear = partial(ctreemi.ctree_mi, f"y ~ arm | {rest}", imputed)
    cox = partial(ctreemi.ctree_mi, f"Surv(t, d) ~ arm | {rest}", imputed)
    survival = partial(ctreemi.ctree_mi, f"Surv(t, d) ~ {rest}", imputed)
    by_line, by_hazard, curves = linear(), cox(), survival()
    return {
        "A linear model tree, by `ctree`": partial(ctreemi.ctree, f"y ~ arm | {rest}", trial),
        "By `ctree_mi`": linear,
        "Its `coefficients`": lambda: uncached(by_line).coefficients,
        "`confirm` of its effects": partial(ctreemi.confirm, by_line, imputed),
        "A Cox model tree": cox,
        "Its hazard ratios": lambda: uncached(by_hazard).coefficients,
        "A survival tree": survival,
        "Its `node_table`, with medians": lambda: uncached(curves).node_table(),
    }


def forests(table: pd.DataFrame, m: int, folder: Path) -> Calls:
    grow = partial(ctreemi.cforest, "y ~ .", table, TREES, m=m, seed=1)
    forest, csv, saved = grow(), folder / "table.csv", folder / "forest.ctreemi"
    ctreemi.write_table(table, csv)
    x, y = table.drop(columns="y"), table["y"]
    return {
        f"`cforest`, {TREES} trees": grow,
        "`Forest.predict`": partial(forest.predict, table),
        "`predict_quantiles`": partial(forest.predict_quantiles, table),
        "Importance": forest.variable_importance,
        "Conditional importance": partial(forest.variable_importance, conditional=True),
        "`Forest.save`, `load`": lambda: (forest.save(saved), ctreemi.load(saved)),
        "`CForestRegressor.fit`": partial(CForestRegressor(TREES, m=m).fit, x, y),
        "Command `forest`": partial(
            command, "forest", csv, "-f", "y ~ .", "-m", m, "--ntree", TREES
        ),
    }


def papers(table: pd.DataFrame, m: int, folder: Path) -> Calls:
    imputed = ctreemi.impute(table, m, 1, seed=1, progress=False)
    tree = ctreemi.ctree_mi("y ~ .", imputed, maxdepth=4)
    return {
        "`tables.leaves`, for Word": lambda: tables.leaves(tree).save(folder / "leaves.docx"),
        "`tables.subgroups`": partial(tables.subgroups, tree, imputed),
        "`plot`, as PNG": lambda: plt.close(tree.plot(folder / "tree.png")),
    }


def calls(case: Case, folder: Path) -> Calls:
    table, m = case.table(), case.m
    return (
        designs(table, m, folder)
        | questionnaires(table, m)
        | models(table, m)
        | forests(table, m, folder)
        | papers(table, m, folder)
    )


def every_call() -> None:
    time_calls(STUDIES, calls)


if __name__ == "__main__":
    plt.switch_backend("agg")
    warnings.simplefilter("ignore", ctreemi.CtreemiWarning)
    run_sections(every_call)
