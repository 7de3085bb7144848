"""Monte Carlo p-values, against every permutation of a few rows."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ctreemi

TABLE = pd.DataFrame(
    {
        "x": [1, 2, 4, 9, 3, 5, 20, np.nan],
        "g": pd.Categorical([None, *"aabcbcc"]),
        "y": [0.0, 3, 1, 8, 2, 7, 6, 4],
        "k": pd.Categorical([*"uuvwuwwv"]),
    }
)
ANY_SPLIT = {"testtype": "montecarlo", "minsplit": 2, "minbucket": 1, "stump": True, "seed": 1}


def as_matrix(column):
    return (column.to_frame() if column.dtype == float else pd.get_dummies(column)).to_numpy(float)


def statistics(g, h, form):
    """In proportion to the statistic, for every order of h. The observed one comes first."""
    g, h = g - g.mean(axis=0), h - h.mean(axis=0)
    sums = np.einsum("ia,pib->pab", g, h[list(itertools.permutations(range(len(h))))])
    sums, covariance = sums.reshape(len(sums), -1), np.kron(g.T @ g, h.T @ h)
    if form == "maximum":
        return (sums**2 / np.diag(covariance)).max(axis=1)
    return (sums @ np.linalg.pinv(covariance, 1e-10) * sums).sum(axis=1)


def divisions(column):
    if column.dtype == float:
        return [column <= cut for cut in np.sort(column)[:-1]]
    return [column == level for level in column.cat.categories]  # there are three


@pytest.mark.parametrize("splittest", [False, True])
@pytest.mark.parametrize("form", ["quadratic", "maximum"])
@pytest.mark.parametrize("outcome", ["y", "k"])
def test_p_values_approach_the_exact_ones(outcome, form, splittest):
    control = {"teststat": form, "splitstat": form, "splittest": splittest, "nresample": 50_000}
    tests = ctreemi.ctree(f"{outcome} ~ x + g", TABLE, **control, **ANY_SPLIT).tests
    for name, found in zip("xg", tests["p_value"], strict=True):
        rows = TABLE.dropna(subset=name)
        scores = [1.0 * side for side in divisions(rows[name])] if splittest else [rows[name]]
        h = as_matrix(rows[outcome])
        best = np.max([statistics(as_matrix(g), h, form) for g in scores], axis=0)
        exact = np.mean(best >= best[0] * (1 - 1e-9))
        assert found == pytest.approx(exact, abs=4 * np.sqrt(exact * (1 - exact) / 50_000))


def p_values_of(predictors, y, nresample):
    """A hole gives each predictor its own permutations."""
    table = pd.DataFrame(np.vstack([predictors, np.full(predictors.shape[1], np.nan)]))
    table = table.add_prefix("x").assign(y=[*y, 0.0])
    return ctreemi.ctree("y ~ .", table, nresample=nresample, **ANY_SPLIT).tests["p_value"]


@pytest.mark.parametrize("nresample", [1, 4, 9, 19])
def test_with_no_effect_every_rank_is_as_likely(nresample):
    rng = np.random.default_rng(nresample)
    found = p_values_of(rng.normal(size=(12, 2000)), rng.normal(size=12), nresample)
    counts = np.bincount(np.rint(found * (nresample + 1)).astype(int))
    assert counts[0] == 0
    assert len(counts) == nresample + 2
    assert stats.chisquare(counts[1:]).pvalue > 0.001


def test_p_values_vary_as_those_of_independent_permutations_do():
    x, y = np.random.default_rng(0).normal(size=(2, 15))
    found = p_values_of(np.tile(x[:, None], 1000), y + 0.5 * x, 199)
    assert 0.02 < found.mean() < 0.98
    assert found.var() == pytest.approx(found.mean() * (1 - found.mean()) / 199, rel=0.2)


@pytest.mark.parametrize("seed", range(5))
def test_a_statistic_of_zero_is_reached_by_every_order(seed):
    """Each pair shares its outcome, so the arms' sums differ only by rounding."""
    y = np.random.default_rng(seed).integers(4, size=20).repeat(2) * 0.1 + 1 / 3
    arm = np.tile([0.3, 1.1], 20)[:, None]
    tree = ctreemi.arrays.ctree(arm, y, testtype="montecarlo", nresample=999, seed=1)
    assert tree.tests["p_value"].tolist() == [1]
