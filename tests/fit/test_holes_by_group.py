"""Holes that follow clusters, or a column of many levels, against the table before deletion."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ctreemi

WAYS = {
    "auxiliary": {"auxiliary": "site", "cluster": False},
    "cluster": {"cluster": "site"},
    "blocks": {"blocks": "site"},
    "strata": {"strata": "site"},
}


def sites(seed, n_sites=40, n=4000):
    rng = np.random.default_rng(seed)
    site, x = rng.integers(n_sites, size=n), rng.normal(size=n)
    effect = np.linspace(-1.7, 1.7, n_sites)[rng.permutation(n_sites)][site]
    y = 2 * (x > 0) + effect + rng.normal(size=n)
    table = pd.DataFrame({"y": y, "x": x, "site": pd.Categorical(site)})
    return table, effect, rng.logistic(size=n)


def with_holes(table, name, holes):
    return table.assign(**{name: table[name].mask(holes)})


def true_means(tree, table):
    return table["y"].groupby(tree.apply(table)).mean()


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ["y", "x"])
def test_the_leaves_stand_for_all_sites(way, name):
    table, effect, noise = sites(1)
    holes = noise < 1.2 * effect - 0.9
    tree = ctreemi.ctree_mi(
        "y ~ x", with_holes(table, name, holes), 3, seed=1, maxdepth=1, **WAYS[way]
    )
    truth = true_means(tree, table)
    assert (true_means(tree, table[~holes]) < truth - 0.25).all()
    assert_allclose(tree.node_table()["mean"], truth, atol=0.08)


@pytest.mark.parametrize("given", [WAYS["auxiliary"], WAYS["cluster"], {"fixed": "site"}])
def test_so_do_confirmed_ones(given):
    tree = ctreemi.ctree("y ~ x", sites(2)[0][["y", "x"]], maxdepth=1)
    table, effect, noise = sites(3)
    other = with_holes(table, "y", noise < 1.2 * effect - 0.9)
    found = ctreemi.confirm(tree, other, m=3, seed=1, **given)
    assert_allclose(found.leaves["estimate"], true_means(tree, table), atol=0.08)


def test_holes_that_follow_the_site_and_the_arm_make_no_effect():
    table, effect, noise = sites(4, n=8000)
    table["arm"] = np.arange(len(table)) % 2
    table = with_holes(table, "y", noise < 1.2 * effect + 2 * table["arm"] - 2)
    assert table.groupby("arm")["y"].mean().diff()[1] < -0.25
    tree = ctreemi.ctree_mi("y ~ arm | x", table, 3, parm="arm", seed=1, **WAYS["auxiliary"])
    assert abs(tree.coefficients.set_index("term")["estimate"]["arm"]) < 0.1


def test_a_cause_within_sites_is_found_beside_them():
    table, effect, noise = sites(5, n=8000)
    holes = noise < effect + table["y"] - 2
    tree = ctreemi.ctree_mi(
        "y ~ x", with_holes(table, "x", holes), 3, cluster="site", seed=1, maxdepth=1
    )
    assert_allclose(tree.node_table()["mean"], true_means(tree, table), atol=0.08)


def test_sites_that_measured_nothing_leave_the_others_as_they_are():
    table, *_ = sites(6)
    holes = table["site"].cat.codes % 4 == 0
    tree = ctreemi.ctree_mi(
        "y ~ x", with_holes(table, "y", holes), 3, cluster="site", seed=1, maxdepth=1
    )
    assert_allclose(tree.node_table()["mean"], true_means(tree, table[~holes]), atol=0.01)


def test_the_observed_test_undoes_a_link_that_the_holes_made():
    rng = np.random.default_rng(7)
    u, v = rng.integers(-2, 3, (2, 6000))
    table = pd.DataFrame({"y": u, "x": v}) + rng.normal(size=(6000, 2))
    table["site"] = pd.Categorical(5 * u + v)
    table = with_holes(table, "y", rng.logistic(size=6000) < 0.6 * (u + v) - 0.5)
    assert table["y"].corr(table["x"]) < -0.1
    tree = ctreemi.ctree_mi("y ~ x", table, 3, seed=1, **WAYS["auxiliary"])
    assert tree.tests["p_observed"].min() > 0.01


@pytest.mark.parametrize("way", WAYS)
def test_empty_sites_do_not_hide_that_the_others_differ(way):
    table, effect, noise = sites(8, n_sites=80, n=8000)
    is_empty, holes = table["site"].cat.codes % 5 < 2, noise < 1.2 * effect - 0.9
    holed = with_holes(table, "y", is_empty | holes)
    tree = ctreemi.ctree_mi(
        "y ~ x", holed, 3, seed=1, maxdepth=1, imputation={"only_if": False}, **WAYS[way]
    )
    truth = true_means(tree, table[~is_empty])
    assert (true_means(tree, holed.dropna()) < truth - 0.25).all()
    assert_allclose(tree.node_table()["mean"], truth, atol=0.08)


@pytest.mark.parametrize("design", [{"strata": "site"}, {"cluster": "site", "survey_weights": "w"}])
def test_holes_that_follow_the_site_and_a_predictor_make_no_split(design):
    table, effect, noise = sites(9, n_sites=200, n=20_000)
    table["z"], table["w"] = np.random.default_rng(0).uniform(1, 4, (2, len(table)))
    table = with_holes(table, "y", noise < 1.2 * effect + 1.4 * table["z"] - 4)
    assert table["y"].corr(table["z"]) < -0.1
    assert ctreemi.ctree_mi("y ~ z", table, 3, seed=1, **design).splits.empty


def test_a_site_s_own_value_that_does_not_apply_to_every_site():
    table, _, noise = sites(10)
    code = table["site"].cat.codes
    table["kind"] = np.where(code < 20, "clinic", "school")
    table["beds"] = (10.0 * (code % 5)).where((code < 20) & (code != 3) & (noise > -1))
    table["y"] += 4 * (code < 20) * (code % 5 > 1)
    table["kind"] = table["kind"].mask(code == 3)
    options = {"only_if": {"beds": "kind == 'clinic'"}}
    tree = ctreemi.ctree_mi("y ~ beds", table, 3, cluster="site", seed=1, imputation=options)
    assert tree.splits["variable"].iloc[0] == "beds"


def test_a_few_sites_that_lack_a_predictor_whose_holes_follow_the_outcome():
    table, _, noise = sites(11, n_sites=150, n=9000)
    is_empty = table["site"].cat.codes % 5 == 0
    holed = with_holes(table, "x", is_empty | (noise < 0.6 * table["y"] - 1.6))
    tree = ctreemi.ctree_mi("y ~ x", holed, 3, cluster="site", seed=1, maxdepth=1)
    assert_allclose(tree.node_table()["mean"], true_means(tree, table), atol=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_the_sites_are_no_condition_where_they_are_too_few_for_the_design(seed):
    table, *_ = sites(seed, n_sites=8, n=800)
    holed = with_holes(table, "x", table["site"].cat.codes < 3)
    with pytest.warns(ctreemi.CtreemiWarning):
        found = ctreemi.discover_confirm("y ~ x", holed, 3, cluster="site", seed=seed)
    assert not found.tree.info.origin.only_if
