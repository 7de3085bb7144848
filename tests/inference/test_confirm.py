import json
from pathlib import Path

import calibration
import numpy as np
import pandas as pd
import pytest
from conditions import Condition
from numpy.testing import assert_allclose
from samples import OUTCOMES, formula_for, mixed_table, with_holes
from scipy import stats
from sklearn.metrics import adjusted_rand_score
from statsmodels.stats.multitest import multipletests

import ctreemi

RECORDED = Path(__file__).parents[1] / "recorded"
TABLE = with_holes(mixed_table(0, 800))


def stump(y):
    """A tree that splits x at 0, for an outcome with the two values y."""
    return ctreemi.ctree("y ~ x", {"x": np.repeat([0, 1], 20), "y": np.repeat(y, 20)})


@pytest.mark.parametrize("kind", ["independent", "clustered"])
def test_pooled_numbers_agree_with_r(kind):
    """As recorded by recorded/confirmation.R."""
    expected = json.loads((RECORDED / "confirmation.json").read_text(encoding="utf-8"))[kind]
    grid = pd.DataFrame({"age": np.repeat([50, 60], 40), "score": np.tile([0, 1], 40)})
    tree = ctreemi.ctree("y ~ .", grid.assign(y=(grid["age"] > 50) * (5 + grid["score"])))
    cluster = np.arange(1, 81) % 16 if kind == "clustered" else None
    found = ctreemi.confirm(tree, pd.read_csv(RECORDED / "imputed.csv"), cluster=cluster)
    pooled = ["estimate_pooled", "std_error_pooled"]
    assert_allclose(found.leaves[pooled], expected["leaves"])
    assert_allclose(found.splits[pooled].iloc[0], expected["root"])
    assert_allclose(found.omnibus[["statistic", "riv"]].iloc[0], expected["omnibus"])
    assert_allclose(
        found.splits["p_adjusted"], multipletests(found.splits["p_value"], method="holm")[1]
    )


def test_without_holes_it_is_welch_s_test():
    x = np.repeat([0, 1], [12, 60])
    y = (
        stats.norm.ppf(np.append(np.linspace(0.05, 0.95, 12), np.linspace(0.02, 0.98, 60)))
        * (3 - 2 * x)
        + x
    )
    found = ctreemi.confirm(stump([0, 1]), {"x": x, "y": y}, m=2).splits.iloc[0]
    assert found["p_value"] == pytest.approx(
        stats.ttest_ind(y[:12], y[12:], equal_var=False).pvalue, rel=0.05
    )


NULLS = {
    "a small noisy leaf": lambda rng, x: rng.normal(size=len(x)) * (5 - 4 * x),
    "skewed": lambda rng, x: rng.lognormal(size=len(x)),
    "rare": lambda rng, x: rng.random(len(x)) < 0.1,
}


@pytest.mark.parametrize("name", NULLS)
def test_a_false_split_is_rarely_confirmed(name):
    rng, x = np.random.default_rng(0), np.repeat([0, 1], [18, 200])
    tree = stump([False, True] if name == "rare" else [0, 1])
    tables = (
        with_holes(pd.DataFrame({"x": x, "y": NULLS[name](rng, x)}), 0.1, s) for s in range(200)
    )
    assert np.mean([bool(ctreemi.confirm(tree, t, 3, seed=1).confirmed) for t in tables]) <= 0.075


def test_the_imputer_s_leak_is_not_confirmed():
    found = calibration.confirmations(Condition(1, 4000, cause="x and y", m=3), 30)
    assert found["false"] <= 0.1
    assert found["true"] == 1


def test_clusters_widen_the_test():
    rng = np.random.default_rng(3)
    school = np.repeat(np.arange(20), 30)
    table = pd.DataFrame({"school": school, "x": school % 2, "y": rng.normal(size=20)[school]})
    plain, robust = (ctreemi.confirm(stump([0, 1]), table, cluster=c) for c in (None, "school"))
    assert robust.splits["std_error"][0] > 5 * plain.splits["std_error"][0]
    assert "20 clusters" in robust.report()
    assert not ctreemi.confirm(stump([0, 1]), table, cluster="x").splits["testable"][0]


@pytest.mark.parametrize("right", [[True] * 40, [False, True] * 20])
def test_a_pure_leaf_is_confirmed(right):
    table = {"x": [0] * 15 + [1] * 40, "y": [False] * 15 + right}
    assert ctreemi.confirm(stump([False, True]), table).confirmed == [1]


def test_a_small_child_is_untestable_and_pruned():
    tree, table = stump([0, 1]), {"x": [0] * 4 + [1] * 40, "y": [9.0] * 4 + [0.0, 1] * 20}
    found = ctreemi.confirm(tree, table)
    assert (found.splits["testable"].tolist(), found.confirmed) == ([False], [])
    assert "untestable" in str(found)
    assert ctreemi.prune_unconfirmed(tree, found).n_leaves == 1
    assert ctreemi.confirm(tree, table, min_node=4).confirmed == [1]


def test_a_failed_split_stays_above_a_confirmed_one():
    a, b = np.tile([0, 0, 1, 1], 50), np.tile([0, 1, 0, 1], 50)
    tree = ctreemi.ctree("y ~ .", {"a": a, "b": b, "y": 5 * a + b})
    found = ctreemi.confirm(tree, {"a": a, "b": b, "y": a * (2 * b - 1) + np.arange(200) // 4 % 2})
    pruned = ctreemi.prune_unconfirmed(tree, found)
    assert found.confirmed == [5]
    assert pruned.splits["node_id"].tolist() == [1, 3]
    assert pruned.node_table()["mean"].tolist() == [0.5, 5, 6]
    assert "did not confirm" in pruned.report()
    with pytest.raises(ValueError, match="another tree"):
        ctreemi.prune_unconfirmed(pruned, found)


@pytest.mark.parametrize("method", ["calibrated", "stacked"])
@pytest.mark.parametrize("kind", OUTCOMES)
def test_the_whole_sequence(kind, method):
    table = with_holes(mixed_table(0, 800, OUTCOMES[kind]))
    found = ctreemi.discover_confirm(formula_for(OUTCOMES[kind]), table, 10, method=method, seed=1)
    assert found.tree.info.n_original == found.confirmation.info.n == 400
    assert 1 in found.confirmation.confirmed
    assert set(found.confirmation.splits["outcome"]) == set(OUTCOMES[kind])
    assert 2 <= found.pruned.n_leaves <= found.tree.n_leaves
    assert "400 other rows" in found.report()


def test_the_held_out_rows_cannot_reach_the_tree():
    first = ctreemi.discover_confirm("y ~ .", TABLE, 3, seed=1)
    spoiled = TABLE.assign(y=TABLE["y"].mask(first.held_out, -TABLE["y"]))
    assert str(ctreemi.discover_confirm("y ~ .", spoiled, 3, seed=1).tree) == str(first.tree)
    with pytest.raises(TypeError, match="raw table"):
        ctreemi.split_holdout(first.tree.info.imputations)


def test_strata_and_clusters():
    table = TABLE.assign(school=np.arange(800) // 10, region=np.arange(800) // 200)
    discovery, held = ctreemi.split_holdout(table, 0.25, strata="g", seed=1)
    assert sorted([*discovery.index, *held.index]) == list(range(800))
    gaps = held["g"].value_counts(dropna=False) - table["g"].value_counts(dropna=False) / 4
    assert gaps.abs().max() < 1
    discovery, held = ctreemi.split_holdout(table, strata="region", cluster="school", seed=1)
    assert set(discovery["school"]).isdisjoint(held["school"])
    assert held["region"].value_counts().tolist() == [100] * 4
    found = ctreemi.discover_confirm("y ~ . - region", table, 3, cluster="school", seed=1)
    assert "school" not in found.tree.tests["variable"].tolist()
    with pytest.raises(ValueError, match="within one of the strata"):
        ctreemi.split_holdout(table, strata="g", cluster="school")


@pytest.mark.parametrize("resample", ["imputations", "bootstrap"])
def test_stability(resample):
    found = ctreemi.stability("y ~ .", TABLE, 6, resample=resample, m=3, seed=1)
    assert found.variables["chosen"][["x", "g"]].tolist() == [1, 1]
    assert found.variables["at_root"].sum() == pytest.approx(1)
    assert abs(found.cuts["median"]["x"]) < 0.1
    assert "g" not in found.cuts.index
    assert 0.5 < found.mean_ari <= 1
    assert "6 trees" in repr(found)


def test_adjusted_rand_index():
    a, b = np.random.default_rng(0).integers(4, size=(2, 50))
    for pair in [(a, b), (a, a * 7), (a, a // 2), (a * 0, b * 0), (a, b * 0)]:
        found = ctreemi._inference.refitting.adjusted_rand_index(*pair)
        assert found == pytest.approx(adjusted_rand_score(*pair))


@pytest.mark.parametrize("method", ["calibrated", "stacked"])
def test_sensitivity_finds_the_shift_that_explains_a_split_away(method):
    rng = np.random.default_rng(0)
    x = np.repeat([0.0, 1], 200)
    y = np.where((x == 1) & (rng.random(400) < 0.5), np.nan, x + rng.normal(size=400))
    found = ctreemi.sensitivity("y ~ x", {"x": x, "y": y}, {"y": [-2, 0, 2]}, method=method, seed=1)
    assert found.table["n_leaves"].tolist() == [1, 2, 2]
    assert found.changes["delta_y"].tolist() == [-2]
    assert str(found.trees[1]) == str(found.baseline)
    assert "y by 2" in found.trees[2].report()


def test_a_list_of_one_complete_table_is_that_table():
    air = ctreemi.datasets.airquality().dropna()
    tree = ctreemi.ctree("Ozone ~ .", air)
    assert ctreemi.confirm(tree, [air]).confirmed == ctreemi.confirm(tree, air).confirmed != []
