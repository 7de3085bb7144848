"""Estimates that an imputer, or holes left in place, could bias."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.stats.proportion import proportion_confint

import ctreemi
from ctreemi.simulation import Split, draw_table

STEP = Split("x1", 0, -2.0, 2.0)


def test_a_share_s_interval_is_wilson_s():
    table = pd.DataFrame({"x": np.arange(90) // 30, "y": np.arange(90) > 30})
    table.loc[0, "y"] = True
    leaves = ctreemi.ctree_mi("y ~ x", table.astype(float), 2, seed=1).node_table()
    as_classes = ctreemi.ctree_mi("y ~ x", table, 2, seed=1)._shown_summaries[0].bounds[:, 1]
    assert_allclose(leaves[["lower", "upper"]], as_classes)
    expected = proportion_confint([1, 59], [30, 60], method="wilson")
    assert_allclose(leaves[["lower", "upper"]].T, expected, atol=0.005)
    confirmed = ctreemi.confirm(ctreemi.ctree("y ~ x", table * 1, maxdepth=1), [table * 1]).leaves
    assert_allclose(confirmed[["lower", "upper"]].T, expected, atol=0.015)


def effects_by_side(table, cut):
    return [np.polyfit(own["arm"], own["y"], 1)[0] for _, own in table.groupby(table["x1"] > cut)]


@pytest.mark.parametrize(("column", "cause"), [("y", "x2"), ("arm", "y")])
def test_a_model_s_effects_are_those_before_deletion(column, cause):
    whole = draw_table(STEP, 6000, 2, treated=0.5, seed=1)
    holed = ctreemi.ampute(whole, 0.4, "mar", columns=[column], causes=[cause], seed=1)
    tree = ctreemi.ctree_mi("y ~ arm | .", holed, 3, parm="arm", maxdepth=1, seed=1)
    expected = effects_by_side(whole, tree.splits["threshold"][0])
    found = ctreemi.confirm(tree, holed, 3, seed=1, imputation={"method": {"y": "norm"}})
    for table in (tree.coefficients.query("tested"), found.leaves, found.effects):
        assert_allclose(table["estimate"], expected, atol=0.09)
    assert found.splits["estimate"][0] == pytest.approx(expected[0] - expected[1], abs=0.12)


def test_confirmed_means_are_those_before_deletion():
    whole = draw_table(STEP, 4000, 2, baseline={"x2": 1}, seed=1)
    holed = ctreemi.ampute(whole, 0.4, "mar", columns=["y"], causes=["x2"], seed=1)
    tree = ctreemi.ctree("y ~ .", whole, maxdepth=1)
    found = ctreemi.confirm(tree, holed, 3, seed=1, imputation={"method": "norm"})
    assert_allclose(found.leaves["estimate"], tree.node_table()["mean"], atol=0.07)
    assert "inverse probability weights" in found.report()
    shifted = ctreemi.confirm(tree, holed, 3, seed=1, imputation={"delta": {"y": 5}})
    assert np.all(shifted.leaves["estimate"] > found.leaves["estimate"] + 1)


def test_a_confirmed_hazard_ratio_is_that_before_deletion():
    whole = draw_table(Split("x1", 0, -1.0, 1.0), 2000, 1, outcome="survival", seed=1)
    tree = ctreemi.ctree("Surv(y, event) ~ x1", whole, maxdepth=1)
    holed = whole.assign(y=whole["y"].mask(np.random.default_rng(0).random(2000) < 0.4))
    (expected,) = sm.PHReg(whole["y"], 1.0 * (tree.apply(whole) == 2), whole["event"]).fit().params
    found = ctreemi.confirm(tree, holed, 3, seed=1)
    assert np.log(found.splits["ratio"][0]) == pytest.approx(expected, abs=0.1)


def test_a_curve_allows_for_holes_that_follow_the_time():
    rng = np.random.default_rng(0)
    x, followed = rng.integers(0, 2, 8000), rng.uniform(0, 4, 8000)
    life = rng.exponential(np.where(x, 3.0, 1.0))
    whole = pd.DataFrame({"x": x, "time": np.minimum(life, followed), "event": life <= followed})
    is_hole = rng.random(8000) < np.where(whole["time"] < 0.8, 0.6, 0.1)
    holed = whole.assign(x=whole["x"].mask(is_hole))
    formula, new, times = "Surv(time, event) ~ x", {"x": [0, 1]}, [0.4, 0.8, 1.5]
    found = ctreemi.ctree_mi(formula, holed, 2, seed=1).predict_survival(new, times)
    assert_allclose(found, ctreemi.ctree(formula, whole).predict_survival(new, times), atol=0.015)


@pytest.mark.parametrize("column", ["x", "y"])
def test_a_leaf_is_of_its_own_rows_where_holes_are_left_in_place(column, tmp_path):
    rng = np.random.default_rng(0)
    x, z = rng.integers(0, 4, 600) * 1.0, rng.normal(size=600)
    table = pd.DataFrame({"x": x, "z": z, "y": 4 * (x > 0) + z + rng.normal(size=600)})
    table[column] = table[column].mask(z + rng.normal(size=600) > 0.5)
    with pytest.warns(ctreemi.IncompleteWarning):
        tree = ctreemi.ctree_mi("y ~ x + z", [table, table], maxdepth=2)
    tree.save(tmp_path / "tree", with_rows=True)
    for own in (tree, ctreemi.load(tmp_path / "tree").prune([2])):
        assert_allclose(own.node_table()["mean"], table["y"].groupby(own.apply(table)).mean())
