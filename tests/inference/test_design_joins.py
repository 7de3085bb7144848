"""A design on its way from one step to the next."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ctreemi
from ctreemi import ClusterWarning, arrays

STORED = Path(__file__).parents[1] / "stored"
DESIGN = {"cluster": "school", "survey_weights": "w", "strata": "region"}


def pupils():
    rng, school = np.random.default_rng(0), np.repeat(np.arange(30), 12)
    x, budget = rng.normal(size=360), rng.normal(size=30)[school]
    y = 2 * (x > 0) + 3 * (budget > 0) + rng.normal(size=30)[school] + rng.normal(size=360)
    table = pd.DataFrame({"x": x, "budget": budget, "y": y, "school": school})
    table.loc[::7, ["x", "budget"]] = np.nan
    return table.assign(region=school % 3, w=rng.uniform(1, 5, 360))


TABLE = pupils()
IMPUTED = ctreemi.impute(TABLE, 3, seed=1, **DESIGN)


def candidates(tree):
    return set(tree.tests["variable"])


def test_a_tree_takes_the_design_of_its_imputations():
    expected = ctreemi.ctree_mi("y ~ x + budget", IMPUTED, **DESIGN)
    pd.testing.assert_frame_equal(ctreemi.ctree_mi("y ~ .", IMPUTED).tests, expected.tests)
    unweighted = ctreemi.ctree_mi("y ~ .", IMPUTED, survey_weights=False)
    assert set(unweighted.info.sampled.given) == {"cluster", "strata"}
    plain = ctreemi.ctree_mi("y ~ .", IMPUTED, **dict.fromkeys(DESIGN, False))
    assert plain.info.sampled is None
    assert candidates(plain) == candidates(unweighted) == {"x", "budget"}


def test_a_design_of_arrays_is_asked_for_again():
    imputed = ctreemi.impute(TABLE[["x", "y"]], 2, cluster=TABLE["school"], seed=1)
    for use in (ctreemi.ctree_mi, ctreemi.stability):
        with pytest.raises(ValueError, match="imputations' clusters came from an array"):
            use("y ~ x", imputed)
    tree = ctreemi.ctree_mi("y ~ x", imputed, cluster=TABLE["school"])
    assert tree.info.sampled.n_clusters == 30


def test_a_confirmation_takes_the_design_of_its_imputations():
    tree = ctreemi.ctree("y ~ x", TABLE[["x", "y"]], maxdepth=1)
    expected = ctreemi.confirm(tree, IMPUTED, **DESIGN).splits
    pd.testing.assert_frame_equal(ctreemi.confirm(tree, IMPUTED).splits, expected)
    assert ctreemi.confirm(tree, IMPUTED, **dict.fromkeys(DESIGN, False)).info.sampled is None


@pytest.mark.parametrize("resample", ["imputations", "bootstrap"])
def test_refits_take_the_design_of_their_imputations(resample):
    options = {"resample": resample, "m": 2, "seed": 1}
    found = ctreemi.stability("y ~ .", IMPUTED, 2, **options)
    expected = ctreemi.stability("y ~ .", TABLE, 2, **options, **DESIGN)
    assert list(map(str, found.trees)) == list(map(str, expected.trees))
    declined = ctreemi.stability("y ~ .", IMPUTED, 2, survey_weights=False, **options).trees[0]
    assert set(declined.info.sampled.given) == {"cluster", "strata"}
    assert candidates(declined) == {"x", "budget"}
    shifted = ctreemi.sensitivity("y ~ .", IMPUTED, {"x": [1]}, m=2, seed=1)
    assert shifted.trees[0].info.sampled.given == DESIGN


def test_a_stacked_tree_says_that_it_ignores_the_design():
    with pytest.warns(ClusterWarning, match="made with cluster and survey_weights and strata"):
        assert candidates(ctreemi.ctree_stacked("y ~ .", IMPUTED, verbose=False)) == {"x", "budget"}
    with pytest.warns(ClusterWarning, match="made with survey_weights, but"):
        ctreemi.ctree_stacked("y ~ .", IMPUTED, verbose=False, center_by="school")
    with pytest.warns(ClusterWarning, match="made with cluster"):
        found = ctreemi.stability("y ~ .", IMPUTED, 2, method="stacked", m=2, seed=1)
    assert candidates(found.trees[0]) == {"x", "budget"}


def test_a_design_for_the_imputer_alone_must_be_meant():
    options = {"m": 2, "imputation": {"survey_weights": "w"}, "seed": 1}
    table = TABLE[["x", "y", "w"]]
    for use in (ctreemi.ctree_mi, ctreemi.stability):
        with pytest.raises(ValueError, match="only the imputer"):
            use("y ~ .", table, **options)
    assert candidates(ctreemi.ctree_mi("y ~ .", table, survey_weights=False, **options)) == {"x"}


def test_the_design_of_imputations_is_read_by_its_labels_and_not_its_codes():
    table = TABLE.assign(w=TABLE["w"].round().astype("category"))
    table["region"] = np.where(table["school"] == 0, "north", "south")
    imputed = ctreemi.impute(table, 2, seed=1)
    with pytest.raises(ValueError, match="must be numbers"):
        ctreemi.ctree_mi("y ~ x", imputed, cluster="school", survey_weights="w")
    with pytest.raises(ValueError, match="only one in 'north'"):
        ctreemi.ctree_mi("y ~ x", imputed, cluster="school", strata="region")


def test_every_step_refuses_a_cluster_that_crosses_the_strata():
    design = {"cluster": "school", "strata": np.arange(360) % 2}
    tree = ctreemi.ctree("y ~ x", TABLE[["x", "y"]])
    for step in (
        lambda: ctreemi.impute(TABLE, 2, **design),
        lambda: ctreemi.ctree_mi("y ~ x", TABLE, 2, **design),
        lambda: ctreemi.confirm(tree, TABLE, 2, **design),
        lambda: ctreemi.split_holdout(TABLE, **design),
        lambda: ctreemi.discover_confirm("y ~ x", TABLE, 2, **design),
    ):
        with pytest.raises(ValueError, match="within one of the strata"):
            step()


def test_strata_that_tell_clusters_apart_stay_out_of_the_dot():
    table = TABLE.drop(columns="w").assign(school=TABLE["school"] % 3, region=TABLE["school"] // 3)
    found = ctreemi.discover_confirm("y ~ .", table, 2, cluster="school", strata="region", seed=1)
    assert candidates(found.tree) == {"x", "budget"}
    assert found.tree.info.sampled.n_clusters + found.confirmation.info.n_clusters == 30


def test_a_prediction_imputes_a_hole_from_the_rest_of_its_cluster():
    tree = ctreemi.ctree_mi("y ~ budget", IMPUTED, maxdepth=1)
    new = pd.DataFrame({"school": [90, 90, 91, 91], "budget": [2, np.nan, np.nan, -2]})
    found = tree.predict(new.assign(x=0.0, region=0, w=2.0), imputer=IMPUTED)
    assert_allclose(found, tree.predict({"budget": [2, 2, -2, -2]}))
    assert found[0] > found[3]


def test_arrays_take_a_design():
    parts = {argument: TABLE[name].to_numpy() for argument, name in DESIGN.items()}
    complete = IMPUTED[0]
    X = complete[["x", "budget"]].to_numpy()
    found = arrays.ctree_mi(X, complete["y"], 2, **parts)
    expected = ctreemi.ctree_mi("y ~ .", complete, 2, **DESIGN)
    assert_allclose(found.node_table()["std_error"], expected.node_table()["std_error"])
    assert_allclose(found.predict(X), expected.predict(complete))
    X = np.column_stack([TABLE["x"], TABLE["region"]])
    found = arrays.ctree_mi(X, TABLE["y"].round() > 2, 2, nominal=[1], classes=True, **parts)
    assert found.info.origin.two_level
    assert found.predict_proba(X).shape == (360, 2)


def test_a_stacked_discovery_within_clusters_centres_the_outcome():
    found = ctreemi.discover_confirm(
        "y ~ x + budget", TABLE, 3, method="stacked", cluster="school", within=True, seed=1
    )
    assert set(TABLE[found.held_out].groupby("school").size()) == {6}
    leaves = found.tree.node_table()
    assert np.average(leaves["mean"], weights=leaves["n_stacked"]) == pytest.approx(0, abs=1e-10)
    root = found.within.summary.iloc[0]
    assert (root["variable"], root["reading"]) == ("x", "confirmed within clusters")
    assert root["estimate_within"] == pytest.approx(-2, abs=0.6)


def test_a_bootstrap_sample_takes_each_row_s_own_block():
    table = IMPUTED[0]
    named, given = (
        ctreemi.stability("y ~ x", table, 2, resample="bootstrap", blocks=blocks, m=2, seed=1)
        for blocks in ("school", table["school"].to_numpy())
    )
    for one, other in zip(named.trees, given.trees, strict=True):
        assert_allclose(one.tests["statistic"], other.tests["statistic"])


def test_the_two_level_imputer_is_among_the_references():
    assert "\nSchafer JL, Yucel RM (2002)" in ctreemi.ctree_mi("y ~ .", IMPUTED).report()


def test_stored_files_with_a_design_open():
    imputed = ctreemi.load(STORED / "imputations-4-design.ctreemi")
    assert (imputed.origin.design, imputed.origin.cluster_level) == (DESIGN, ("budget",))
    table = imputed[0]
    new = ctreemi.impute_new(imputed, table[1:2].assign(budget=np.nan), outcome="y")
    assert new[0]["budget"].item() == table["budget"][1]
    for name in ("tree-3-design", "tree-3-design-rows"):
        tree = ctreemi.load(STORED / f"{name}.ctreemi")
        assert tree.info.sampled == (DESIGN, 30, 3, False)
        root = tree.prune(1).node_table()
        assert root["mean"].item() == pytest.approx(
            np.average(table["y"], weights=table["w"]), abs=0.05
        )
        assert ctreemi.confirm(tree, table, 2).info.n_clusters == 30
