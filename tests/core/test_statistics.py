"""Statistics, p-values and splits, on tables small enough for a closed form or a full count."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import StratifiedTable

import ctreemi


def root_test(table, **control):
    return ctreemi.ctree("y ~ x", table, stump=True, minsplit=2, **control).tests.iloc[0]


def squared_statistic(g, y):
    return (len(y) - 1) * np.corrcoef(g, y)[0, 1] ** 2


def test_the_maximum_form_takes_the_larger_of_the_values_and_the_holes():
    x, noise = np.random.default_rng(0).normal(size=(2, 60))
    holes = np.arange(60) < 20
    y = 0.4 * x + 0.6 * holes + noise
    centred = np.where(holes, 0, x - x[~holes].mean())
    expected = np.sqrt(max(squared_statistic(g, y) for g in (centred, holes)))
    found = root_test(
        {"x": np.where(holes, np.nan, x), "y": y}, teststat="maximum", missing="search"
    )
    assert found["statistic"] == pytest.approx(expected)
    assert found["p_value"] == pytest.approx(1 - (1 - 2 * stats.norm.sf(expected)) ** 2, rel=1e-3)


def test_two_binary_columns_in_blocks_give_the_mantel_haenszel_test():
    counts = np.array([[[4, 1], [2, 3]], [[2, 2], [1, 6]], [[3, 0], [1, 2]]])
    cells = np.repeat(list(np.ndindex(counts.shape)), counts.ravel(), axis=0)
    expected = StratifiedTable(list(counts)).test_null_odds(correction=False)
    found = root_test(pd.DataFrame(cells, columns=["block", "x", "y"]), blocks="block")
    assert found["statistic"] == pytest.approx(expected.statistic)
    assert found["p_value"] == pytest.approx(expected.pvalue)


def test_the_observed_order_counts_as_one_more_permutation():
    x = np.arange(30.0)
    found = root_test({"x": x, "y": x}, testtype="montecarlo", nresample=19, seed=1)
    assert found["p_value"] == pytest.approx(1 / 20)


def test_permutations_within_pairs_give_the_sign_test():
    """A shuffle that must move a case would swap every pair, and always match the statistic."""
    table = {"pair": np.repeat(range(8), 2), "x": [0, 1] * 8, "y": [0, 1] * 7 + [1, 0]}
    found = root_test(table, blocks="pair", testtype="montecarlo", nresample=20_000, seed=1)
    assert found["p_value"] == pytest.approx(stats.binomtest(7, 8).pvalue, abs=0.01)


def test_splittest_reports_the_statistic_of_the_best_admissible_cut():
    x, y = np.random.default_rng(0).normal(size=(2, 30))
    expected = max(squared_statistic(x <= cut, y) for cut in np.sort(x)[6:-7])
    found = root_test({"x": x, "y": y}, splittest=True, testtype="montecarlo", nresample=9, seed=1)
    assert found["statistic"] == pytest.approx(expected)


def test_minprob_rounds_a_child_s_least_size_up():
    x = np.arange(50.0)
    tree = ctreemi.ctree("y ~ x", {"x": x, "y": 1.0 * (x < 10)}, minprob=0.21, stump=True)
    assert tree.node_table()["n_stacked"].tolist() == [11, 39]


def test_a_small_level_with_a_far_mean_is_split_off():
    """Level b has the largest sum about the mean, so an order by sums would never put a alone."""
    x, y = np.repeat(["a", "b", "c"], [8, 200, 200]), np.repeat([6.0, 1, 0], [8, 200, 200])
    assert max("abc", key=lambda level: squared_statistic(x == level, y)) == "a"
    tree = ctreemi.ctree("y ~ x", {"x": x, "y": y}, stump=True)
    assert tree.splits["left_levels"].item() == ("a",)


def test_of_tied_sets_the_one_with_the_last_level_on_the_left_wins():
    """Level c lies midway between a and b, so it fits as well with either."""
    table = {"x": np.repeat(["a", "b", "c"], 10), "y": np.repeat([-1.0, 1, 0], 10)}
    assert ctreemi.ctree("y ~ x", table, stump=True).splits["left_levels"].item() == ("a", "c")


def test_nodesize_weighs_its_sample_back_to_the_classes_sizes():
    """If the classes weighed the same, the cut would be at 0, below all of the rare class."""
    x = np.repeat([0, 1, 1, 2], [1000, 1000, 25, 25])
    y = np.repeat([False, True], [2000, 50])
    assert squared_statistic(x <= 1, y) > squared_statistic(x <= 0, y)
    for seed in range(5):
        tree = ctreemi.ctree("y ~ x", {"x": x, "y": y}, nodesize=100, stump=True, seed=seed)
        assert tree.splits["threshold"].item() == 1
