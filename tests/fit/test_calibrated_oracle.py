"""Every figure in a calibrated tree's tables, against the plain oracle."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import mixed_table
from scipy import special, stats
from score_oracle import Node, Study, sidak

import ctreemi

PREDICTORS = ["x", "g", "o", "skew", "flag", "z"]


class Case(NamedTuple):
    outcomes: tuple[str, ...] = ("y",)
    n: int = 400
    # For each incomplete column, the log odds of a hole.
    holes: Any = (("x", "-1"), ("g", "-1"), ("o", "-1.5"), ("flag", "-1"))
    m: int = 3
    block_size: int = 0
    auxiliary: tuple[str, ...] = ()
    together: bool = False
    alpha: float = 0.5
    depth: int = 3


def on(causes, columns=("x", "g", "o")):
    return tuple((name, causes) for name in columns)


CASES = {
    "complete": Case(holes=()),
    "at random": Case(),
    "70 imputations": Case(m=70, n=200, depth=2),
    "small": Case(n=60, alpha=0.999, depth=2),
    "large": Case(n=4500, holes=on("s + z - 2"), depth=2),
    "heavy tails": Case(("heavy",)),
    "binary": Case(("b",)),
    "classes": Case(("k",), holes=on("s + z - 1") + on("z - 2", ["k"]), n=700),
    "ordered": Case(("r",)),
    "survival": Case(("log_rank",)),
    "two outcomes": Case(("y2", "y"), holes=on("-1") + on("s", ["y2"])),
    "number and classes": Case(("y", "k"), holes=on("-1") + on("-1", ["y", "k"]), n=600),
    "large blocks": Case(n=700, block_size=240),
    "small blocks": Case(block_size=7),
    "blocks and causes": Case(holes=on("s + 2.5 * is_c + z - 1.5", ["x", "o"]), block_size=200),
    "on y": Case(holes=on("1.5 * s - 1")),
    "on y and z": Case(holes=on("s + 1.5 * z - 1"), n=900),
    "steeply": Case(holes=on("3 * s + 3 * z - 2"), n=1500),
    "on a product": Case(holes=on("1.5 * s * z - 1"), n=600),
    "on squares": Case(holes=on("0.7 * s * s + 0.7 * z * z - 2.3"), n=600),
    "on an incomplete column": Case(
        holes=on("s + 2 * x - 1.5", ["g", "o"]) + on("z - 1.5", ["x"]), n=900
    ),
    "on many columns": Case(
        holes=on("s + 1.5 * (x + z + grade) - 2", ["g"]) + on("-2", ["x", "o", "z"]),
        n=1500,
    ),
    "faintly on an incomplete column": Case(holes=on("s + 0.2 * z - 1") + on("-2", ["z"])),
    "on a level": Case(holes=on("s + 2.5 * is_c - 1.5", ["x", "o"]), n=700),
    "together": Case(holes=on("s + z - 1"), together=True, n=700),
    "mostly missing": Case(holes=on("1.4", ["x", "g"]), n=900),
    "auxiliary": Case(holes=on("1.5 * extra - 1", ["x", "g", "y"]), auxiliary=("extra",), n=700),
    "off centre": Case(("peak",), n=900),
}


def complete_table(n, rng):
    table = mixed_table(3, n, ["y", "b", "k", "r"]).assign(z=rng.normal(size=n))
    table["y"] += 0.7 * (table["z"] > 0.5)
    y, noise = table["y"], rng.normal(size=(4, n))
    time, event = np.exp(noise[0] - y).round(2) + 0.01, rng.random(n) < 0.7
    hazards = event / (time.to_numpy() >= time.to_numpy()[:, None]).sum(axis=1)
    return table.assign(
        s=stats.zscore(y),
        is_c=1.0 * (table["g"] == "c"),
        grade=table["o"].cat.codes - 1.5,
        y2=y + noise[1] + table["x"],
        heavy=np.exp(y / 2 + noise[2]),
        extra=stats.zscore(y + table["x"] + noise[3]),
        peak=y + 8 * (table["x"] > 1.6),
        time=time,
        event=1.0 * event,
        log_rank=(time.to_numpy() <= time.to_numpy()[:, None]) @ hazards - event,
    )


def children_of(split, column):
    """The left child's rule, and the right one's."""
    if np.isnan(split.threshold):
        left = column.cat.categories.get_indexer(split.left_levels)
        return (lambda x: np.isin(x, left)), (lambda x: ~np.isin(x, left))
    return (lambda x: x <= split.threshold), (lambda x: x > split.threshold)


@cache
def fitted(name):
    """The tree, the oracle's view of its data, and the path to each node."""
    case, rng = CASES[name], np.random.default_rng(0)
    complete = complete_table(case.n, rng)
    table, draws = complete.copy(), rng.random(case.n)
    for column, log_odds in case.holes:
        draws = draws if case.together else rng.random(case.n)
        table[column] = table[column].mask(draws < special.expit(complete.eval(log_odds)))
    frames = []
    for _ in range(case.m):
        donors = np.where(rng.random(case.n) < 0.4, rng.permutation(case.n), np.arange(case.n))
        frames.append(table.where(table.notna(), complete.iloc[donors].reset_index(drop=True)))
    blocks = np.arange(case.n) // case.block_size if case.block_size else None
    left_side = " + ".join(case.outcomes).replace("log_rank", "Surv(time, event)")
    outcomes = ("time", "event") if "log_rank" in case.outcomes else case.outcomes
    used = [*outcomes, *PREDICTORS, *case.auxiliary]
    tree = ctreemi.ctree_mi(
        f"{left_side} ~ {' + '.join(PREDICTORS)}",
        ctreemi.Imputations.from_frames([frame[used] for frame in frames], table[used]),
        alpha=case.alpha,
        blocks=blocks,
        maxdepth=case.depth,
    )
    paths = {1: []}
    for split in tree.splits.itertuples():
        rules = children_of(split, table[split.variable])
        for child, rule in zip(split.children, rules, strict=True):
            paths[child] = [*paths[split.node_id], (split.variable, rule)]
    return tree, Study(table, frames, case.outcomes, PREDICTORS, case.auxiliary, blocks), paths


def adjusted(test, count):
    statistic, df, p_value = test
    return statistic, df, sidak(p_value, count)


def agree(found, expected):
    # The error of a small p-value is that of its statistic, times its logarithm.
    tolerance = 1e-8 * np.array([1, 1, 1 - np.log(max(expected[2], 1e-300))])
    return np.allclose(found, expected, rtol=tolerance, atol=1e-290)


@pytest.mark.parametrize("name", CASES)
def test_every_test_and_choice(name):
    tree, study, paths = fitted(name)
    alpha, chosen = CASES[name].alpha, tree.splits.set_index("node_id")["variable"]
    assert len(chosen) > 1
    for node_id, tests in tree.tests.groupby("node_id"):
        node = Node(study, paths[node_id])
        screens = {x: node.screen(x) for x in study.x.values()}
        screens = {x: screen for x, screen in screens.items() if screen[1] > 0}
        assert tests["variable"].tolist() == [x.name for x in screens]
        count, strongest = len(screens), min(screen[2] for screen in screens.values())
        for row, (x, screen) in zip(tests.itertuples(), screens.items(), strict=True):
            found, was_pooled = (row.statistic, row.df, row.p_observed), pd.notna(row.p_pooled)
            is_first = screen[2] == strongest and 1e-150 < strongest < (alpha / count) ** 0.75
            assert row.p_value == np.fmax(row.p_observed, row.p_pooled)
            if not (was_pooled or is_first) and agree(found, adjusted(screen, count)):
                continue
            assert screen[2] < (alpha / count) ** 0.35
            expected = adjusted(node.full_test(x), count)
            assert agree(found, expected), (node_id, x.name, found, expected)
            if was_pooled:
                p_pooled, fmi = node.pooled_test(x)
                assert row.fmi == pytest.approx(fmi, rel=1e-8, abs=1e-12)
                assert np.log(row.p_pooled + 1e-300) == pytest.approx(
                    np.log(p_pooled + 1e-300), rel=1e-8, abs=1e-7
                )
            elif row.p_observed < alpha:
                assert node.best_cut(x)[2] <= node.best_cut(study.x[chosen[node_id]])[2]


# In the small table, a cut on the scores leaves too few rows on the stack.
@pytest.mark.parametrize("name", [name for name in CASES if name != "small"])
def test_every_cut(name):
    tree, study, paths = fitted(name)
    for split in tree.splits.itertuples():
        x, node = study.x[split.variable], Node(study, paths[split.node_id])
        rows, left, _ = node.best_cut(x)
        assert_array_equal(paths[split.children[0]][-1][1](x.values[rows]), left)


def wilson(share, n):
    """The shares that a score test does not reject."""
    k = stats.norm.isf(0.025) ** 2 / n
    return np.sort(np.roots([1 + k, -2 * share - k, share**2]))


@pytest.mark.parametrize("name", [name for name in CASES if name != "survival"])
def test_every_leaf(name):
    tree, study, paths = fitted(name)
    study = study.for_leaves()
    used = [x for x in map(study.x.get, tree.splits["variable"]) if not x.complete]
    for _, leaf in tree.node_table().iterrows():
        node = Node(study, paths[leaf["node_id"]], for_estimates=True)
        for y in study.outcomes:
            suffix = f"_{y.name}" * (len(study.outcomes) > 1)
            column = study.frames[0][y.name]
            if column.dtype == float:
                mean, variance, df, n, _ = node.estimate(y, lambda values: values, used)
                bounds = stats.t.interval(0.95, df, mean, np.sqrt(variance * n / (n - 1)))
                bounds = bounds if n > 1.99 else (np.nan, np.nan)
                found = leaf[[part + suffix for part in ("mean", "lower", "upper")]]
                assert_allclose(found.astype(float), [mean, *bounds], rtol=1e-8, atol=1e-8)
                continue
            levels = list(enumerate(column.cat.categories, int(column.cat.ordered)))
            estimates = [node.estimate(y, lambda values, k=k: values == k, used) for k, _ in levels]
            if min(share for share, *_ in estimates) <= 0:
                continue  # such shares are mended, which the odd tables check
            for (_, level), (share, variance, _, n, spread) in zip(levels, estimates, strict=True):
                bounds = wilson(share, spread / variance if spread > 1e-12 else n)
                found = leaf[[f"{part}{suffix}_{level}" for part in ("share", "lower", "upper")]]
                assert_allclose(found.astype(float), [share, *bounds], rtol=1e-8, atol=1e-8)
