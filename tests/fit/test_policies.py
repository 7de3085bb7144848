"""Trees on missing values, without imputation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Oracle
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

PREDICTORS = ["x", "count", "g", "o", "skew", "flag"]
TABLE = with_holes(mixed_table(0, 600), columns=PREDICTORS)


@pytest.mark.parametrize("policy", ["majority", "search", "distribute", "smallresidual"])
@pytest.mark.parametrize("kind", ["numeric", "binary", "nominal", "two"])
@pytest.mark.parametrize("seed", range(4))
def test_each_policy_matches_brute_force(policy, kind, seed):
    outcomes = OUTCOMES[kind]
    table = with_holes(mixed_table(seed, 110, outcomes), 0.25, seed, PREDICTORS)
    control = {"missing": policy, "alpha": 0.4, "mincatsize": 12 * (seed == 3)}
    if seed == 2 and kind in ("binary", "nominal"):
        control["priors"] = [5, 1, 2][: 2 + (kind == "nominal")]
    tree, oracle = (
        ctreemi.ctree(formula_for(outcomes), table, **control),
        Oracle(table, outcomes, **control),
    )
    assert_matches_oracle(tree, oracle)
    shares = tree.leaf_probabilities(table)
    assert_allclose(shares.T, [oracle.weights[leaf] for leaf in shares], atol=1e-12)
    assert_array_equal(tree.apply(table), shares.idxmax(axis=1))


@pytest.mark.parametrize("splitstat", ["gini", "entropy"])
@pytest.mark.parametrize("outcome", ["b", "k"])
@pytest.mark.parametrize("seed", range(4))
def test_impurities_match_brute_force(splitstat, outcome, seed):
    table = with_holes(mixed_table(seed, 150, [outcome]), 0.1, seed)
    control = {"splitstat": splitstat, "alpha": 0.4, "missing": ["majority", "search"][seed % 2]}
    assert_matches_oracle(
        ctreemi.ctree(f"{outcome} ~ .", table, **control), Oracle(table, [outcome], **control)
    )


def test_random_follows_the_observed_shares_and_its_seed():
    x = np.repeat([0, 1, np.nan], [300, 100, 4000])
    table = {"x": x, "y": np.nan_to_num(x)}
    tree, same, other = (ctreemi.ctree("y ~ x", table, missing="random", seed=s) for s in (1, 1, 2))
    leaves = tree.apply(table)
    assert np.mean(leaves[400:] == 2) == pytest.approx(0.75, abs=0.02)
    assert tree.node_table()["n_stacked"].tolist() == np.bincount(leaves)[2:].tolist()
    assert_array_equal(same.apply(table), leaves)
    assert (other.apply(table) != leaves).any()


def test_below_a_random_split_the_tree_is_that_of_the_rows_drawn():
    tree = ctreemi.ctree("y ~ .", TABLE, missing="random", seed=1, maxdepth=2)
    left = tree.prune(tree.splits["children"][0]).apply(TABLE) == 2
    oracle = Oracle(TABLE[left], ["y"], maxdepth=1)
    assert_allclose(
        tree.tests.query("node_id == 2")["statistic"], [t[0] for t in oracle.tests.values()]
    )


@pytest.mark.parametrize("name", ["skew", "flag"])
def test_search_finds_a_variable_that_matters_only_by_being_missing(name):
    table = TABLE.assign(y=3 * TABLE[name].isna() + np.random.default_rng(9).normal(size=600))
    tree = ctreemi.ctree("y ~ .", table, missing={name: "search"}, maxdepth=1, intersplit=True)
    assert tree.node_table()["conditions"][1] == f"{name} is missing"
    assert tree.apply({name: [1e9 if name == "skew" else "yes", None]}).tolist() == [2, 3]
    assert ctreemi.ctree("y ~ .", table).n_leaves == 1


def test_search_does_not_favour_variables_with_holes():
    rng, chosen = np.random.default_rng(0), []
    for _ in range(3000):
        x = np.where(
            rng.random((150, 6)) < np.linspace(0, 0.5, 6), np.nan, rng.normal(size=(150, 6))
        )
        tree = ctreemi.arrays.ctree(x, rng.normal(size=150), missing="search", alpha=1, stump=True)
        chosen.append(tree.structure.nodes["variable"][0])
    assert stats.chisquare(np.bincount(chosen)).pvalue > 0.01


def test_distribute_mixes_predictions():
    tree = ctreemi.ctree("y ~ .", TABLE, missing="distribute")
    assert tree.predict(TABLE).mean() == pytest.approx(TABLE["y"].mean())
    empty = TABLE.head(1).mask(np.ones((1, 7), bool))
    assert tree.predict(empty).item() == pytest.approx(TABLE["y"].mean())


def test_priors_change_predictions_and_no_split():
    table = mixed_table(0, 300, ["k"])
    plain, tilted = (
        ctreemi.ctree("k ~ .", table, priors=p) for p in (None, {"r": 2, "p": 5, "q": 1})
    )
    assert_same_tree(plain, tilted)
    expected = plain.predict_proba(table) * [5, 1, 2] / np.bincount(table["k"].cat.codes)
    assert_allclose(tilted.predict_proba(table), expected.div(expected.sum(axis=1), axis=0))


@pytest.mark.parametrize("outcome", ["y", "k"])
def test_nodesize_searches_a_sample(outcome):
    table = mixed_table(0, 20_000, [outcome])[["x", outcome]]
    trees = [
        ctreemi.ctree(f"{outcome} ~ x", table, nodesize=500, stump=True, seed=s) for s in range(8)
    ]
    cuts = [tree.splits["threshold"].item() for tree in trees]
    assert len(set(cuts)) > 1
    assert abs(np.median(cuts)) < 0.1
    assert trees[0].node_table()["n_stacked"][0] == np.sum(table["x"] <= cuts[0])


def test_surrogates_place_holes_before_the_policy():
    x = np.arange(200.0)
    table = pd.DataFrame(
        {"x": x, "near": -x + 30 * (x % 7 == 0), "g": np.where(x % 150 < 60, "a", "b")}
    )
    table["y"] = 1.0 * (x >= 60)
    tree = ctreemi.ctree("y ~ .", table, maxsurrogate=2, missing="distribute")
    assert tree.surrogates["variable"].tolist() == ["near", "g"]
    assert tree.surrogates["agreement"][1] == 0.75
    new = {"x": [0, None, None, None], "near": [-199, 0, None, None], "g": ["b", "b", "b", "new"]}
    with pytest.warns(ctreemi.ReadingWarning, match="match none of its levels"):
        assert tree.predict(new).tolist() == [0, 0, 1, 0.7]
    assert "surrogate for the left: g = a" in tree.to_text(surrogates=True)
    assert "surrogate" not in str(tree)
    numeric = ctreemi.ctree("y ~ .", table, maxsurrogate=2, numsurrogate=True)
    assert numeric.surrogates["variable"].tolist() == ["near"]


@pytest.mark.parametrize(
    "control",
    [
        {"missing": "search"},
        {"missing": "distribute", "maxsurrogate": 1},
        {"missing": "smallresidual", "multiway": True},
        {"maxsurrogate": 2, "mincatsize": 15},
        {"blocks": np.arange(300) % 3, "maxvar": 3},
    ],
    ids=str,
)
def test_imputations_with_holes_left_give_the_tree_of_their_stack(control):
    imputations = ctreemi.impute(TABLE.head(300), 3, seed=1)
    frames = [with_holes(frame, 0.1, k // 2) for k, frame in enumerate(imputations)]
    with pytest.warns(ctreemi.IncompleteWarning):
        tree = ctreemi.ctree_stacked("y ~ .", frames, prune=False, **control)
    limits = {"minsplit": 60, "minbucket": 21, "mincatsize": 3 * control.get("mincatsize", 0)}
    if "blocks" in control:
        limits["blocks"] = np.tile(control["blocks"], 3)
    with pytest.warns(ctreemi.ReadingWarning, match="3 blocks"):
        literal = ctreemi.ctree(
            "y ~ .", pd.concat(frames), testtype="univariate", **control | limits
        )
    assert_same_tree(tree, literal)
