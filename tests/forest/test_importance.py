import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import mixed_table, with_holes
from scipy import stats

import ctreemi
from ctreemi import cforest
from ctreemi._core import kernels
from ctreemi._forest.cells import association_p_values
from ctreemi._forest.importance import _variance_from_trees


def goes_right(twig, sides, levels, x):
    values = x[:, twig["variable"]]
    if levels[twig["variable"]]:
        return sides[int(twig["threshold"]) + values.astype(int)] == 1
    return values > twig["threshold"]


def losses(tree, levels, x, targets, at=0):
    twig = tree[0][at]
    if twig["variable"] < 0:
        return ((targets - tree[2][-1 - twig["variable"]]) ** 2).sum(axis=1)
    left, right = (losses(tree, levels, x, targets, twig["first_child"] + k) for k in (0, 1))
    return np.where(goes_right(twig, tree[1], levels, x), right, left)


@pytest.mark.parametrize("conditional", [False, True])
@pytest.mark.parametrize("outcome", ["y", "k"])
def test_rises_average_to_their_expectation(outcome, conditional):
    """Over permutations, a row takes the value of each row of its cell equally often."""
    forest = cforest(f"{outcome} ~ .", mixed_table(0, 240, [outcome]), 1, seed=3)
    (tree,), rows, count = forest.structure.trees, forest._rows, 3000
    x, levels = rows.observed(), np.array([0, 0, 5, 0, 0, 2], np.int32)
    rng = np.random.default_rng(0)
    known = rng.random((6, 240)) < 0.8
    cells = rng.integers(30 if conditional else 1, size=(6, 240), dtype=np.int32)
    by_tree, by_row = kernels.Grove([tree] * count, levels, tree[2].shape[1]).rises(
        range(count),
        x,
        rows.targets,
        known,
        rows.bags.repeat(count, axis=0),
        np.arange(count, dtype=np.uint64),
        cells if conditional else None,
    )
    for v in range(6):
        own = np.flatnonzero(known[v] & ~rows.in_bag(0))
        takers, givers = own[np.argwhere(cells[v, own, None] == cells[v, own])].T
        changed, targets = x[takers], rows.targets[takers]
        changed[:, v] = x[givers, v]
        rises = losses(tree, levels, changed, targets) - losses(tree, levels, x[takers], targets)
        by_taker = pd.Series(rises).groupby(takers)
        expected, spread = (
            part.reindex(range(240), fill_value=0)
            for part in (by_taker.mean(), by_taker.std(ddof=0))
        )
        assert np.all(abs(by_row[v] / count - expected) <= 4.5 * spread / count**0.5 + 1e-9)
        assert by_tree[:, v].sum() == pytest.approx(by_row[v].sum() / len(own))
    assert np.count_nonzero(by_row.any(axis=1)) >= 3


def linear_table(n=600):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "noise"])
    table["levels"] = pd.Categorical(rng.integers(30, size=n))
    return table.assign(y=table["a"] + table["b"] + rng.normal(size=n))


def test_holes_and_levels_do_not_distort_importance():
    table = linear_table()
    whole = cforest("y ~ .", table, 100, seed=1).variable_importance()
    holed = cforest("y ~ .", with_holes(table, 0.4, columns=["a", "noise"]), 100, seed=1)
    found = holed.variable_importance()
    assert 0.8 < found.loc["a", "importance"] / whole.loc["a", "importance"] < 1.2
    assert found.loc["a", "std_error"] > whole.loc["a", "std_error"]
    assert found.loc["a", "observed"] == pytest.approx(0.6, abs=0.05)
    for name in ("noise", "levels"):
        assert found.loc[name, "lower"] < 0 < found.loc[name, "upper"] < 0.15


def test_the_standard_error_is_the_spread_over_tables():
    rng, found = np.random.default_rng(0), []
    for seed in range(40):
        x = rng.normal(size=(200, 2))
        x[:, 1] += x[:, 0]
        found.append(cforest("x1 ~ x0", x, 20, seed=seed).variable_importance().iloc[0])
    found = pd.DataFrame(found)
    assert 0.75 < found["std_error"].mean() / found["importance"].std() < 1.4


def test_copies_of_rows_in_a_cluster_add_no_precision():
    table = linear_table(150).drop(columns="levels")
    copies = table.loc[table.index.repeat(6)].reset_index(names="person")
    clustered = cforest("y ~ .", copies, 40, cluster="person", minbucket=42, minsplit=120, seed=1)
    plain = cforest("y ~ .", table, 40, seed=1)
    errors = [one.variable_importance().loc["a", "std_error"] for one in (clustered, plain)]
    assert errors[0] == pytest.approx(errors[1], rel=0.3)


@pytest.mark.parametrize("unit", [2.0**-300, 2.0**300])
def test_the_outcome_s_unit_only_scales_the_errors(unit):
    table = linear_table(100)
    plain, scaled = (
        cforest("y ~ a + b", table.assign(y=table["y"] * k), 10, seed=1).variable_importance()
        for k in (1, unit)
    )
    assert_allclose(scaled["std_error"], plain["std_error"] * unit**2)


def test_imputations_that_disagree_add_rubin_s_variance():
    shifts = np.array([0.0, 1, 2, 5])
    found = _variance_from_trees(np.tile(shifts, 6)[:, None], np.arange(24) % 4, 4, 1)
    assert_allclose(found, 1.25 * shifts.var(ddof=1))
    by_folds = _variance_from_trees(np.tile(shifts, 6)[:, None], np.arange(24) % 4, 4, 2)
    assert_allclose(by_folds, 1.25 * np.mean([np.var([0, 2], ddof=1), np.var([1, 5], ddof=1)]))


def test_conditioning_takes_away_what_a_proxy_borrows():
    table = linear_table().drop(columns="levels")
    table["proxy"] = table["a"] + 0.4 * table.pop("noise")
    forest = cforest("y ~ .", table, 60, seed=1)
    plain, given = (forest.variable_importance(flag)["importance"] for flag in (False, True))
    assert given["proxy"] < 0.25 * plain["proxy"]
    assert given["b"] > 0.8 * plain["b"]
    assert forest.variable_importance(True, threshold=1)["importance"].equals(plain)


def correlated_table(n):
    """Ten predictors correlate by 0.5, and the proxy by 0.9 with `a`."""
    rng = np.random.default_rng(n)
    x = (rng.normal(size=(n, 1)) + rng.normal(size=(n, 10))) / 2**0.5
    table = pd.DataFrame(x, columns=list("abcdefghij"))
    table["proxy"] = 0.9 * table["a"] + 0.19**0.5 * rng.normal(size=n)
    return table.assign(y=table["a"] + table["b"] + rng.normal(size=n))


@pytest.mark.parametrize(("n", "holes"), [(500, 0), (5000, 0), (1000, 0.15)])
def test_conditional_importance_keeps_its_size_as_rows_are_added(n, holes):
    """Given the rest, b has the variance 0.55 and a 0.14. The true model would lose twice that."""
    table = with_holes(correlated_table(n), holes, columns=["a", "proxy"])
    forest = cforest("y ~ .", table, 60, seed=1)
    plain, given = (forest.variable_importance(flag)["importance"] for flag in (False, True))
    assert given.index[:2].tolist() == ["b", "a"]
    assert given["b"] == pytest.approx(1.1, rel=0.45)
    assert given["a"] == pytest.approx(0.28, rel=0.6)
    assert plain["proxy"] > 0.15
    assert given.drop(["a", "b"]).abs().max() < 0.04
    forest.n_jobs = 2
    assert forest.variable_importance(True)["importance"].equals(given)


def test_a_category_that_stands_in_for_another_gets_no_credit():
    rng, n = np.random.default_rng(0), 1500
    kind = rng.integers(6, size=n)
    proxy = np.where(rng.random(n) < 0.8, kind, rng.integers(6, size=n))
    table = pd.DataFrame({"noise": rng.normal(size=n), "kind": kind, "proxy": proxy})
    table = table.astype({"kind": "category", "proxy": "category"})
    forest = cforest("y ~ .", table.assign(y=2 * (kind % 2) + rng.normal(size=n)), 40, seed=1)
    plain, given = (forest.variable_importance(flag)["importance"] for flag in (False, True))
    assert abs(given["proxy"]) < 0.2 * plain["proxy"]
    assert given["kind"] > 0.4


def test_a_trait_of_whole_clusters_keeps_its_conditional_importance():
    rng, school = np.random.default_rng(0), np.arange(60).repeat(40)
    table = pd.DataFrame(rng.normal(size=(60, 4))[school], columns=list("abcd"))
    table = table.assign(school=school, y=table["a"] + rng.normal(size=len(school)))
    forest = cforest("y ~ .", table, 30, cluster="school", seed=1)
    plain, given = (forest.variable_importance(flag)["importance"] for flag in (False, True))
    assert given["a"] > 0.7 * plain["a"]


def test_two_categories_are_related_by_pearson_s_test():
    table = mixed_table(0, 200)
    forest = cforest("y ~ g + flag", table, 1)
    found = association_p_values(forest._rows.observed(), forest._fitted_filler)
    assert found[0, 1] == pytest.approx(stats.chi2_contingency(pd.crosstab(table.g, table.flag))[1])


def test_the_plot_shows_the_table():
    table = cforest("y ~ .", mixed_table(0), 20, seed=1).variable_importance()
    (axes,) = ctreemi.plots.importance(table, most=4).axes
    assert [text.get_text() for text in axes.get_yticklabels()] == table.index[:4].tolist()
    lines, points = axes.collections
    assert_allclose(points.get_offsets()[:, 0], table["importance"][:4])
    assert_allclose(np.array(lines.get_segments())[..., 0], table[["lower", "upper"]][:4])
