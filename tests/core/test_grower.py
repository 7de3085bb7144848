"""The compiled grower against the literal oracle, and its invariances."""

import importlib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Oracle, linear_statistic, statistic, transform
from samples import (
    OUTCOMES,
    assert_matches_oracle,
    assert_same_tree,
    formula_for,
    mixed_table,
    with_holes,
)
from scipy import stats

import ctreemi
from ctreemi import _core

CONTROLS = [
    {},
    {"alpha": 0.6, "minsplit": 10, "minbucket": 3},
    {"alpha": 0.3, "splitstat": "maximum", "minprob": 0.2, "splittry": 1},
    {"testtype": "univariate", "maxdepth": 3, "minbucket": 18, "splittry": 4},
]


@pytest.mark.parametrize("kind", OUTCOMES)
@pytest.mark.parametrize("seed", range(12))
def test_matches_the_oracle(kind, seed):
    outcomes, control = OUTCOMES[kind], CONTROLS[seed % 4]
    table = with_holes(mixed_table(seed, 120, outcomes), 0.15 * (seed % 3 > 0), seed)
    weights = np.random.default_rng(seed).integers(4, size=120) if seed % 3 == 2 else None
    tree = ctreemi.ctree(formula_for(outcomes), table, weights=weights, **control)
    oracle = Oracle(table, outcomes, weights, **control)
    assert_matches_oracle(tree, oracle)
    used = oracle.leaves > 0
    assert_array_equal(tree.apply(table)[used], oracle.leaves[used])


SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy tail": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "ties": lambda rng, n: rng.integers(7, size=n) * 1.0,
    "every scale": lambda rng, n: 2.0 ** rng.integers(-1070, 300, size=n),
    "clusters": lambda rng, n: rng.integers(3, size=n) * 1e6 + rng.normal(size=n),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("signal", [0, 0.5])
def test_bucket_search_finds_the_cut_of_a_full_sort(shape, signal):
    for seed in range(10):
        rng, n = np.random.default_rng(seed), 20_000
        x = SHAPES[shape](rng, n)
        y = signal * (x > np.quantile(x, 0.3)) + rng.standard_t(3, size=n)
        order, left = np.argsort(x), np.arange(1, n)
        scores = np.cumsum(y[order] - y.mean())[:-1] ** 2 / (left * (n - left))
        scores *= (np.diff(x[order]) > 0) & (left >= 7) & (n - left >= 7)
        tree = ctreemi.arrays.ctree(x[:, None], y, alpha=1, maxdepth=1, minprob=0)
        assert tree.splits["threshold"].item() == x[order][scores.argmax()]


def test_the_first_of_tied_cuts_and_the_later_of_tied_columns_win():
    x = np.repeat([1.0, 2, 3], 30)
    table = pd.DataFrame({"a": x, "b": 0.1 * x + 7, "y": x / 3})
    split = ctreemi.ctree("y ~ .", table).splits.iloc[0]
    assert (split["variable"], split["threshold"]) == ("b", 7.1)


@pytest.mark.parametrize("kind", OUTCOMES)
def test_row_order_does_not_matter(kind):
    table = with_holes(mixed_table(1, 400, OUTCOMES[kind]))
    formula = formula_for(OUTCOMES[kind])
    shuffled = table.sample(frac=1, random_state=0)
    assert_same_tree(ctreemi.ctree(formula, table), ctreemi.ctree(formula, shuffled))


@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize(
    ("unit", "origin"), [(1e-12, 0), (1e12, 0), (1, 1e9), (1e-80, 0), (1e80, 0)]
)
def test_units_do_not_matter(column, unit, origin):
    table = with_holes(mixed_table(2, 500, ["y", "k"]))
    table[column] = (table[column] * 64).round() / 64
    moved = table.assign(**{column: table[column] * unit + origin})
    for formula in ("y ~ . - k", "y + k ~ ."):
        tree, other = ctreemi.ctree(formula, table), ctreemi.ctree(formula, moved)
        assert_same_tree(tree, other, thresholds=False)
        assert_array_equal(tree.apply(table), other.apply(moved))


@pytest.mark.parametrize("column", ["x", "y"])
def test_a_far_group_costs_the_rest_no_precision(column):
    table = with_holes(mixed_table(3, 300), columns=["x", "g"])
    table.loc[:29, column] += 1e11
    table.loc[:29, "y"] += 50
    table.loc[:29, "count"] = 9
    table.loc[:29, "skew"] = np.nan
    assert_matches_oracle(ctreemi.ctree("y ~ .", table), Oracle(table, ["y"]))


def test_weights_are_repeated_rows():
    table = with_holes(mixed_table(4, 200))
    weights = np.random.default_rng(0).integers(4, size=200)
    weighted = ctreemi.ctree("y ~ .", table.assign(w=weights), weights="w")
    repeated = ctreemi.ctree("y ~ .", table.loc[table.index.repeat(weights)])
    assert_same_tree(weighted, repeated)
    pd.testing.assert_frame_equal(weighted.node_table(), repeated.node_table())


def test_intersplit_moves_cuts_to_the_next_value_of_the_whole_column():
    table = mixed_table(5, 300)
    plain, moved = (ctreemi.ctree("y ~ x + g", table, intersplit=flag) for flag in (False, True))
    cuts = plain.splits["threshold"].dropna()
    expected = [(cut + table["x"][table["x"] > cut].min()) / 2 for cut in cuts]
    assert len(cuts)
    assert_allclose(moved.splits["threshold"].dropna(), expected)


@pytest.mark.parametrize("kind", ["numeric", "nominal", "two"])
def test_maximum_statistic_and_its_p_value(kind):
    table, rng = mixed_table(6, 70, OUTCOMES[kind]), np.random.default_rng(0)
    control = {"teststat": "maximum", "testtype": "univariate", "maxdepth": 1}
    tests = ctreemi.ctree(formula_for(OUTCOMES[kind]), table, **control).tests
    h = np.hstack([transform(table[name]) for name in OUTCOMES[kind]])
    for name, found, p_value in tests[["variable", "statistic", "p_value"]].to_numpy():
        t, v = linear_statistic(transform(table[name]), h, np.ones(70))
        assert found == pytest.approx(statistic(t, v, "maximum")[0])
        draws = rng.multivariate_normal(0 * t, v, 200_000) / np.sqrt(np.diag(v))
        assert p_value == pytest.approx(np.mean(np.abs(draws).max(axis=1) > found), abs=0.007)


def test_chi_square_tail_keeps_its_digits():
    df = np.array([1, 2, 3, 10, 57, 400, 7999])[:, None]
    statistics = df * np.array([1e-6, 0.5, 1, 1.2]) + np.array([0, 0, 30, 1200])
    found = ctreemi.rescale_statistic(statistics, 1, df).p_value
    assert_allclose(found, stats.chi2.sf(statistics, df), rtol=1e-9, atol=1e-305)


def test_the_strongest_of_underflowing_predictors_wins():
    rng = np.random.default_rng(0)
    y = rng.normal(size=20_000)
    noises = {"a": 0.8, "b": 0.3, "c": 0.5}
    table = {name: y + sd * rng.normal(size=len(y)) for name, sd in noises.items()}
    tree = ctreemi.ctree("y ~ .", table | {"y": y}, maxdepth=1)
    assert (tree.tests["p_value"] == 0).all()
    assert tree.splits["variable"].item() == "b"


@pytest.mark.parametrize("n_levels", [40, 400])
@pytest.mark.parametrize("classes", [False, True])
def test_many_levels(n_levels, classes):
    rng = np.random.default_rng(0)
    level = rng.integers(n_levels, size=40 * n_levels)
    y = np.where(level % 3 == 0, 0, 1 + rng.integers(2, size=len(level)))
    tree = ctreemi.arrays.ctree(level[:, None], y, nominal=[0], classes=classes, maxdepth=1)
    assert tree.splits["left_levels"].item() == tuple(range(0, n_levels, 3))


def test_a_very_deep_tree():
    x = np.arange(300.0)
    control = {"alpha": 1, "minsplit": 2, "minbucket": 1, "minprob": 0}
    tree = ctreemi.arrays.ctree(x[:, None], 2**x, **control)
    assert tree.depth > 100
    assert_allclose(tree.predict(x[:, None]), 2**x)
    assert len(tree.node_table()) == str(tree).count("mean") == 300


@pytest.mark.parametrize("kind", OUTCOMES)
def test_every_build_gives_the_same_tree(kind, monkeypatch):
    builds = _core.available_builds()
    if len(builds) < 2:
        pytest.skip("this processor runs one build")
    assert _core.kernels.__name__ == builds[-1]
    imputations = ctreemi.impute(with_holes(mixed_table(7, 500, OUTCOMES[kind])), 8, seed=1)
    results = []
    for build in builds:
        monkeypatch.setattr("ctreemi._fit.growth.kernels", importlib.import_module(build))
        formula = formula_for(OUTCOMES[kind])
        grown = ctreemi.ctree_stacked(formula, imputations, prune=False).structure
        results.append([array.tobytes() for array in (grown.nodes, grown.routes, grown.tests)])
    assert results[0] == results[1]


@pytest.mark.parametrize("effect", [0.3, 0.5, 0.8, 1.5])
def test_a_maximum_over_three_levels_has_the_tail_of_a_hexagon(effect):
    """Three components that sum to 0 lie in a plane, where the tail is an integral over angles."""
    g = np.repeat([0, 1, 2], [20, 30, 50])
    y = effect * (g == 0) + np.random.default_rng(0).normal(size=100)
    control = {"teststat": "maximum", "maxdepth": 1}
    test = ctreemi.ctree("y ~ g", {"y": y, "g": pd.Categorical(g)}, **control).tests.iloc[0]
    variances, axes = np.linalg.eigh(np.corrcoef(np.eye(3)[g].T))
    angle = np.linspace(0, np.pi, 5000, endpoint=False)
    reach = np.abs(axes[:, 1:] * np.sqrt(variances[1:]) @ [np.cos(angle), np.sin(angle)]).max(0)
    expected = np.exp(-((test["statistic"] / reach) ** 2) / 2).mean()
    assert test["p_value"] == pytest.approx(expected, rel=0.02)
