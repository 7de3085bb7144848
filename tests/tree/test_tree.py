"""What a fitted tree tells and predicts."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import mixed_table, with_holes

import ctreemi

TABLE = mixed_table(0, 400, ["y", "k"])
TREE = ctreemi.ctree("y ~ . - k", TABLE)


def test_leaves_hold_the_means_of_their_rows():
    groups = TABLE["y"].groupby(TREE.apply(TABLE))
    assert_allclose(TREE.predict(TABLE), groups.transform("mean"))
    leaves = TREE.node_table().set_index("node_id")
    assert_allclose(leaves[["effective_n", "mean", "sd"]], groups.agg(["size", "mean", "std"]))


@pytest.mark.parametrize("ordered", [False, True])
def test_classes(ordered):
    table = TABLE.assign(k=TABLE["k"].cat.set_categories(["r", "q", "p"], ordered=ordered))
    tree = ctreemi.ctree("k ~ . - y", table)
    shares = pd.get_dummies(table["k"]).groupby(tree.apply(table)).transform("mean")
    assert_allclose(tree.predict_proba(table)[["r", "q", "p"]], shares)
    assert tree.predict(table).tolist() == shares.idxmax(axis=1).tolist()
    assert tree.predict(table).dtype == table["k"].dtype


def test_several_outcomes():
    tree = ctreemi.ctree("y + k ~ .", TABLE)
    assert list(tree.predict(TABLE)) == ["y", "k"]
    assert list(tree.predict_proba(TABLE)["k"]) == ["p", "q", "r"]
    assert {"mean_y", "class_k", "share_k_q"} < set(tree.node_table())
    with pytest.raises(ValueError, match="categorical outcome"):
        TREE.predict_proba(TABLE)


def test_new_data_is_matched_by_name():
    new = TABLE.iloc[:, ::-1].drop(columns="y").assign(extra="x")
    new["g"] = new["g"].cat.reorder_categories(list("edcba"))
    new["o"] = new["o"].astype(str)
    assert_array_equal(TREE.apply(new), TREE.apply(TABLE))
    assert_array_equal(TREE.apply(new.iloc[[7]]), TREE.apply(TABLE)[[7]])
    assert len(TREE.predict(new.head(0))) == 0
    many = pd.concat([new] * 30)
    assert_array_equal(TREE.apply(many), np.tile(TREE.apply(TABLE), 30))


def test_unseen_levels_and_holes_go_to_the_larger_child():
    table = pd.DataFrame({"g": ["a"] * 30 + ["b"] * 50, "x": np.arange(80.0)})
    table["y"] = 1.0 * (table["g"] == "b")
    with pytest.warns(ctreemi.ReadingWarning, match="'new' in 1 of 3 rows"):
        found = ctreemi.ctree("y ~ g", table).predict({"g": ["new", None, "a"]})
    assert found.tolist() == [1, 1, 0]
    assert ctreemi.ctree("y ~ x", table).predict({"x": [None]}).tolist() == [1]


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (TABLE.drop(columns="x"), "column 'x', which the table lacks"),
        (TABLE.assign(x=np.inf), "'x' holds inf"),
        (TABLE.assign(x="tall"), "'x' should hold numbers"),
        (TABLE.assign(x=pd.Timestamp("2020-01-01")), "'x' was of the kind 'numeric'"),
        (np.zeros((3, 2)), "6 predictors"),
    ],
)
def test_bad_new_data(new, message):
    with pytest.raises(ValueError, match=message):
        TREE.predict(new)


def test_a_tree_is_independent_of_the_table_and_pickles():
    table = with_holes(TABLE).astype({"g": object})
    tree, expected = (ctreemi.ctree("y ~ .", table) for _ in range(2))
    text = str(expected)
    table.loc[:, "y"] = 0.0
    assert str(tree) == text
    stacked = ctreemi.ctree_stacked("k ~ .", ctreemi.impute(table, 3, seed=1), verbose=False)
    copy = pickle.loads(pickle.dumps(stacked))
    assert str(copy) == str(stacked)
    pd.testing.assert_frame_equal(copy.info.node_stats, stacked.info.node_stats)


def test_printing():
    x = np.repeat([1.0, 2, 3, np.nan], [30, 20, 40, 10])
    tree = ctreemi.ctree("y ~ x", {"x": x, "y": np.nan_to_num(x, nan=3) ** 2})
    assert str(tree).splitlines() == [
        "Conditional inference tree: y ~ x",
        "100 rows, alpha = 0.05, 3 leaves",
        "",
        "[1] all rows: split on x, p < 0.001",
        "|   [2] x <= 2 or missing: split on x, p < 0.001",
        "|   |   [3] x <= 1 or missing: mean 3, sd 3.51 (n = 40)",
        "|   |   [4] x > 1: mean 4, sd 0 (n = 20)",
        "|   [5] x > 2: mean 9, sd 0 (n = 40)",
    ]
    assert tree.node_table()["conditions"].tolist() == ["x <= 1 or missing", "x in (1, 2]", "x > 2"]


@pytest.mark.parametrize("field", ["end", "parent", "variable", "route", "n_children"])
def test_damaged_arrays_give_an_error(field):
    nodes = TREE.structure.nodes.copy()
    nodes[field][0] = 10_000
    with pytest.raises((ValueError, IndexError)):
        ctreemi.Tree(TREE.structure._replace(nodes=nodes), TREE.info).apply(TABLE)
