"""Time the trees beside partykit and scikit-learn: benchmarks/run trees [section ...]"""

from functools import partial

import conditions
import numpy as np
import pandas as pd
from harness import duration, extra_megabytes, heading, in_r, ratio, row, run_sections, seconds
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from workload import SIZES, Size, as_numbers, complete_table, formula_of, with_holes

import ctreemi

CASES = [
    *((name, size, "numeric", 0.2) for name, size in SIZES.items()),
    ("medium", SIZES["medium"], "2 classes", 0.2),
    ("medium", SIZES["medium"], "3 classes", 0.2),
    ("medium", SIZES["medium"], "bivariate", 0.2),
    ("wide", Size(300, 60, 20), "numeric", 0.1),
    ("long", Size(30_000, 4, 5), "numeric", 0.4),
    ("many imputations", Size(500, 8, 100), "5 classes", 0.3),
]


def label(name: str, size: Size, outcome: str, rate: float) -> str:
    return f"{name} ({size.n:,}, {size.p}, {size.m}), {outcome}, {rate:.0%}"


def other_tables(size: Size, outcome: str, rate: float) -> list[pd.DataFrame]:
    seeds = range(10, 11 + 10_000 // size.n)
    tables = [complete_table(size.n, size.p, outcome, seed=seed) for seed in seeds]
    return [with_holes(table, rate, seed) for seed, table in enumerate(tables)]


def stacked() -> None:
    heading(
        "Stack/M",
        [
            "Case",
            "partykit",
            "CART",
            "`Imputations`",
            "vs partykit",
            "vs CART",
            "Frames",
            "vs partykit",
            "Leaves grown: ours, R",
            "Peak MB: ours, R",
        ],
    )
    for name, size, outcome, rate in CASES:
        table = with_holes(complete_table(size.n, size.p, outcome), rate)
        formula, m = formula_of(table), size.m
        imputations = ctreemi.impute(table, m, seed=1)
        frames = [frame.copy() for frame in imputations]
        stack = pd.concat(frames)
        limits = f"minsplit = {20 * m}, minbucket = {7 * m}"
        peer = in_r(f"ctree({formula}, data, testtype = 'Univariate', {limits})", stack)
        kind = DecisionTreeClassifier if "classes" in outcome else DecisionTreeRegressor
        cart = kind(min_samples_split=20 * m, min_samples_leaf=7 * m)
        numbers = as_numbers(stack)
        x, y = np.asfortranarray(numbers[:, : size.p], np.float32), numbers[:, size.p :].squeeze()
        greedy = seconds(partial(cart.fit, x, y))
        fit = partial(ctreemi.ctree_stacked, formula, verbose=False)
        others = [
            ctreemi.impute(other, m, 1, seed=1) for other in other_tables(size, outcome, rate)
        ]
        decoys = [partial(fit, other) for other in others]
        ours, listed = (seconds(partial(fit, data), decoys) for data in (imputations, frames))
        row(
            label(name, size, outcome, rate),
            *map(duration, (peer["seconds"], greedy, ours)),
            ratio(peer["seconds"], ours),
            ratio(greedy, ours),
            duration(listed),
            ratio(peer["seconds"], listed),
            f"{fit(imputations).info.n_splits_before + 1}, {peer['leaves']}",
            f"{extra_megabytes(fit, imputations):.1f}, {peer['megabytes']:.0f}",
        )


def single() -> None:
    heading("One table", ["Case", "partykit", "`ctree`", "Ratio", "Leaves: ours, R"])
    for name, size, outcome, rate in CASES:
        complete = complete_table(size.n, size.p, outcome)
        for holes in (0, rate) if name in SIZES and outcome == "numeric" else (0,):
            table = with_holes(complete, holes)
            formula = formula_of(table)
            peer = in_r(f"ctree({formula}, data, majority = TRUE)", table[table["y"].notna()])
            fit = partial(ctreemi.ctree, formula)
            decoys = [partial(fit, other) for other in other_tables(size, outcome, holes)]
            ours = seconds(partial(fit, table), decoys)
            row(
                label(name, size._replace(m=1), outcome, holes),
                duration(peer["seconds"]),
                duration(ours),
                ratio(peer["seconds"], ours),
                f"{fit(table).n_leaves}, {peer['leaves']}",
            )


def options() -> None:
    heading("Options, at n = 1,000 and p = 10", ["Option", "partykit", "`ctree`", "Ratio"])
    table, rng = complete_table(1000, 10), np.random.default_rng(1)
    holed = with_holes(table).assign(y=table["y"])
    timed = table.assign(y=rng.exponential(np.exp(-table["y"])), d=rng.integers(2, size=1000))
    blocked = table.assign(b=pd.Categorical(rng.integers(20, size=1000).astype(str)))
    by_level = table.assign(y=table["y"] + table["x5"].cat.codes)
    ordered = table.assign(x5=table["x5"].cat.as_ordered())
    rest = " + ".join(table.columns[:-1])
    carlo = {"testtype": "montecarlo", "nresample": 999}
    for data, formula, control, spelt in [
        (holed, "y ~ .", {"missing": "random"}, "majority = FALSE"),
        (holed, "y ~ .", {"maxsurrogate": 3}, "maxsurrogate = 3"),
        (timed, "Surv(y, d) ~ .", {}, ""),
        (blocked, f"y ~ {rest}", {"blocks": "b"}, "cluster = b"),
        (by_level, "y ~ .", {"multiway": True}, "multiway = TRUE"),
        (table, "y ~ .", {"teststat": "maximum"}, "teststat = 'maximum'"),
        (table, "y ~ .", {"intersplit": True}, "intersplit = TRUE"),
        (table, "y ~ .", {"stump": True}, "stump = TRUE"),
        (table, "y ~ .", {"maxvar": 2}, "maxvar = 2"),
        (table, "y ~ .", {"mtry": 9}, "mtry = 9"),
        (ordered, "y ~ .", {"scores": {"x5": [1, 2, 4, 8]}}, "scores = list(x5 = c(1, 2, 4, 8))"),
        (table, "y ~ .", {"ytrafo": np.tanh}, "ytrafo = list(y = tanh)"),
        (
            table,
            "y ~ .",
            {"testtype": "teststatistic", "mincriterion": 8},
            "testtype = 'Teststatistic', mincriterion = 8",
        ),
        (table, "y ~ .", carlo, "testtype = 'MonteCarlo', nresample = 999"),
        (holed, "y ~ .", carlo | {"missing": "random"}, "testtype = 'MonteCarlo', nresample = 999"),
        (
            table,
            "y ~ .",
            carlo | {"splittest": True, "stump": True},
            "testtype = 'MonteCarlo', nresample = 999, splittest = TRUE, stump = TRUE",
        ),
    ]:
        peer = in_r(f"ctree({', '.join(filter(None, [formula, 'data', spelt]))})", data)["seconds"]
        own = seconds(partial(ctreemi.ctree, formula, data, seed=1, **control))
        name = (", ".join(control) or "Surv") + " (20% holes)" * (data is holed)
        row(name, duration(peer), duration(own), ratio(peer, own))


def calibrated() -> None:
    heading(
        "The calibrated tree", ["Case", "`ctree_stacked`", "`ctree_mi`", "Its share of the time"]
    )
    cases = [(label(*c), complete_table(*c[1][:2], c[2]), c[1].m, c[3]) for c in CASES]
    tables = [(name, with_holes(table, rate), m) for name, table, m, rate in cases]
    for n, p in [(200, 6), (1000, 10), (5000, 20)]:
        factors = conditions.Condition(1, n, p, cause="x and y")._asdict()
        table = conditions.generate(factors, np.random.default_rng(1)).data
        tables.append((f"({n:,}, {p}, 30), 30% MAR on x and y", table, 30))
    for name, table, m in tables:
        data = formula_of(table), ctreemi.impute(table, m, seed=1)
        published = seconds(partial(ctreemi.ctree_stacked, *data, verbose=False))
        own = seconds(partial(ctreemi.ctree_mi, *data))
        row(name, duration(published), duration(own), f"{own / published:.2f}")


def prediction() -> None:
    heading("Predicting 1,000,000 rows", ["Input", "Leaves", "scikit-learn", "`predict`", "Ratio"])
    for n in (1000, 100_000):
        table, new = complete_table(n, 10), complete_table(1_000_000, 10, seed=3).drop(columns="y")
        x, y = as_numbers(table.drop(columns="y")), table["y"].to_numpy()
        matrix = np.ascontiguousarray(as_numbers(new))
        coded = pd.DataFrame(matrix)
        for name, tree, ours, theirs in [
            ("frame", ctreemi.ctree("y ~ .", table), new, coded),
            ("array", ctreemi.arrays.ctree(x, y, nominal=[4, 9]), matrix, matrix),
        ]:
            cart = DecisionTreeRegressor(max_leaf_nodes=tree.n_leaves).fit(x, y)
            peer, own = seconds(partial(cart.predict, theirs)), seconds(partial(tree.predict, ours))
            row(name, tree.n_leaves, duration(peer), duration(own), ratio(peer, own))


def scale() -> None:
    heading("Stack/M at scale (p = 20, M = 50)", ["n", "Time", "Extra MB", "The stack, MB"])
    for n in (10_000, 100_000):
        imputations = ctreemi.impute(with_holes(complete_table(n, 20)), 50, 1, seed=1)
        fit = partial(ctreemi.ctree_stacked, "y ~ .", imputations, verbose=False)
        memory = extra_megabytes(fit)
        row(f"{n:,}", duration(seconds(fit)), f"{memory:.0f}", f"{n * 21 * 50 * 8 / 2**20:.0f}")


if __name__ == "__main__":
    run_sections(stacked, single, options, calibrated, prediction, scale)
