"""Leaves under a sampling design. R's answers are as recorded by recorded/survey.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.duration.survfunc import SurvfuncRight

import ctreemi

RECORDED = Path(__file__).parents[1] / "recorded"
TABLE = pd.read_csv(RECORDED / "survey.csv")
EXPECTED = json.loads((RECORDED / "survey.json").read_text(encoding="utf-8"))
DESIGNS = {
    "weights": {"survey_weights": "w"},
    "clusters": {"cluster": "id"},
    "all": {"cluster": "psu", "survey_weights": "w", "strata": "stratum"},
}


def grown(design, formula="y + k ~ x", table=TABLE, **options):
    parts = {"cluster": False} | DESIGNS[design]
    return ctreemi.ctree_mi(formula, table, 3, seed=1, **parts, **options)


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
def test_means_shares_and_errors_agree_with_survey(design, pooled):
    tree = grown(design)
    if pooled:  # as after a delta
        tree.info.origin = tree.info.origin._replace(shifts={"y": 1.0})
    leaves = tree.node_table()
    means = leaves[["mean_y", "share_k_a", "share_k_b", "share_k_c"]]
    assert_allclose(means, EXPECTED[design]["means"], atol=1e-10, rtol=0)
    assert_allclose(leaves.filter(like="std_error"), EXPECTED[design]["errors"], atol=1e-10, rtol=0)
    assert np.all(leaves["upper_y"] - leaves["mean_y"] > 1.96 * leaves["std_error_y"])


@pytest.mark.parametrize("design", DESIGNS)
def test_a_confirmation_s_leaves_agree_with_survey(design):
    leaves = ctreemi.confirm(grown(design), TABLE, 2).leaves.sort_values("node_id", kind="stable")
    for column, key in (("estimate", "means"), ("std_error", "errors")):
        assert_allclose(leaves[column], np.ravel(EXPECTED[design][key]), atol=1e-10, rtol=0)


def test_without_a_design_the_error_is_the_usual_one():
    leaves = ctreemi.ctree_mi("y ~ x", TABLE, 2, cluster=False).node_table()
    assert_allclose(leaves["std_error"], TABLE.groupby("x")["y"].sem())
    assert "n_clusters" not in leaves


def test_sizes_count_rows_and_the_design_is_named():
    tree, sample = grown("all"), TABLE[TABLE["w"] > 0].groupby("x")
    leaves, n_weightless = tree.node_table(), sum(TABLE["w"] == 0)
    assert_allclose(leaves["effective_n"], sample.size())
    assert_allclose(leaves["n_clusters"], sample["id"].nunique())
    assert_allclose(leaves["weight_share"], sample["w"].sum() / TABLE["w"].sum())
    assert (tree.info.n_dropped, tree.info.n_weightless) == (0, n_weightless)
    assert f"{n_weightless} left out for a weight of 0" in str(tree)
    assert (
        f"{leaves['n_clusters'][2]:g} clusters, {leaves['weight_share'][2]:.1%} of the weight"
        in str(tree)
    )
    for text in (str(tree), tree.report(), leaves.attrs["design"]):
        assert "24 clusters (psu), survey weights (w) and 8 strata (stratum)" in text
    assert "random intercept" in grown("clusters").report()
    assert "random intercept" not in tree.report()


def test_curves_and_quantiles_are_weighted():
    table = TABLE.assign(time=TABLE["y"] + 9, event=TABLE["k"] != "b")
    tree = grown("weights", "Surv(time, event) ~ x", table, maxdepth=0)
    table = table[table["w"] > 0]
    expected = SurvfuncRight(table["time"], table["event"], freq_weights=table["w"])
    assert_allclose(
        tree.predict_survival(table[:1], expected.surv_times).iloc[0],
        expected.surv_prob,
        atol=1e-12,
    )
    tilted = TABLE.assign(w=1 + 9 * (TABLE["x"] == 2))
    median = grown("weights", "y ~ x", tilted, maxdepth=0).predict_quantiles(tilted[:1], [0.5])
    assert median.iloc[0, 0] == pytest.approx(tilted["y"].repeat(tilted["w"]).median(), abs=0.1)


@pytest.mark.parametrize("with_rows", [False, True])
def test_a_saved_tree_keeps_its_design_and_prunes_by_the_weights(with_rows, tmp_path):
    tree = grown("all")
    tree.save(tmp_path / "tree.ctreemi", with_rows)
    loaded = ctreemi.load(tmp_path / "tree.ctreemi")
    assert (str(loaded), loaded.report()) == (str(tree), tree.report())
    assert loaded.node_table().equals(tree.node_table())
    assert (loaded.info.sampling is not None) == with_rows
    assert str(ctreemi.confirm(loaded, TABLE, 2)) == str(ctreemi.confirm(tree, TABLE, 2))
    node, columns = tree.splits["node_id"][1], ["mean_y", "sd_y", "share_k_a", "weight_share"]
    loaded.prune(node).save(tmp_path / "pruned.ctreemi", with_rows)
    pruned = ctreemi.load(tmp_path / "pruned.ctreemi")
    assert_allclose(pruned.node_table()[columns], tree.prune(node).node_table()[columns])


def test_holes_and_importance_follow_the_weights():
    rng = np.random.default_rng(0)
    x, z = rng.integers(2, size=(2, 2000))
    # z tells nothing of x in the sample, but much in the population.
    table = pd.DataFrame({"x": x, "z": z, "y": 10.0 * x, "w": 1 + 8 * (x == z) + 10 * x * z})
    tree = grown("weights", "y ~ x + z", table, maxdepth=1)
    new = pd.DataFrame({"x": np.nan, "z": [0, 1, np.nan]})
    found = tree.predict(new)
    assert found[0] < 2 < 8 < found[1]
    assert found[2] == pytest.approx(np.average(table["y"], weights=table["w"]))
    share = np.average(x, weights=table["w"])
    rise = tree.variable_importance(table, seed=1)["x"]
    assert rise == pytest.approx(200 * share * (1 - share), rel=0.04)
    with pytest.raises(ValueError, match="survey_weights=False"):
        tree.variable_importance(table.drop(columns="w"))


def test_intervals_cover_with_ten_unequal_clusters():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        site = np.repeat(np.arange(10), rng.lognormal(2.5, 0.8, 10).astype(int) + 1)
        y = rng.normal(size=10)[site] + rng.normal(size=len(site))
        tree = ctreemi.ctree_mi("y ~ x", {"y": y, "x": site % 2}, 2, cluster=site, maxdepth=0)
        leaf = tree.node_table().iloc[0]
        covered.append(leaf["lower"] < 0 < leaf["upper"])
    assert 0.92 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize("fit", [ctreemi.ctree, ctreemi.ctree_stacked, ctreemi.stability])
def test_other_trees_point_to_ctree_mi(fit):
    options = {"method": "stacked"} if fit is ctreemi.stability else {}
    with pytest.raises((TypeError, ValueError), match="ctree_mi"):
        fit("y ~ x", TABLE, cluster="id", **options)
