"""A row that judges a tree has had no part in it, not even through the imputer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import mixed_table, with_holes

import ctreemi
from ctreemi import cforest
from ctreemi._forest.parts import DRAWS, FOLDS


def noise(n=150):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(n, 3))).add_prefix("x")
    return x.mask(rng.random(x.shape) < 0.3).assign(y=rng.normal(size=n))


def test_a_fold_s_outcomes_do_not_reach_its_own_predictions():
    table = noise()
    forest = cforest("y ~ .", table, 40, seed=1)
    own, is_whole = forest._rows.folds == 2, table.notna().all(axis=1)
    table.loc[own, "y"] = table.loc[own, "y"].to_numpy()[::-1]
    before, after = forest.predict(), cforest("y ~ .", table, 40, seed=1).predict()
    assert_allclose(after[own & is_whole], before[own & is_whole])
    assert not np.isclose(after[~own], before[~own]).all()


def test_each_row_is_judged_by_its_fold_s_trees_alone():
    table = noise().assign(site=np.arange(150) // 5)
    forest = cforest("y ~ .", table, 100, cluster="site", seed=1)
    rows, whole = forest._rows, np.flatnonzero(table.notna().all(axis=1))
    assert pd.Series(rows.folds).groupby(table["site"]).nunique().max() == 1
    of_trees = rows.imputations(forest.structure.m) % FOLDS
    for tree, fold in enumerate(of_trees):
        assert rows.in_bag(tree).sum() == 5 * int(0.632 * 30)
        assert fold not in rows.folds[rows.in_bag(tree)]
    leaves = forest._grove.leaves(range(100), rows.observed()[whole])
    means = np.array([forest.structure.trees[t][2][own, 0] for t, own in enumerate(leaves)])
    expected = np.average(means, 0, of_trees[:, None] == rows.folds[whole])
    assert_allclose(forest.predict().iloc[whole], expected)
    # With only some of the draws, a row with holes would be predicted worse than a new one.
    assert len(set(zip(of_trees, np.arange(100) % DRAWS, strict=True))) == FOLDS * DRAWS


def test_a_level_that_one_fold_holds_alone_shifts_no_other():
    table = noise()[["y"]].assign(g=np.where(np.arange(150) % 2, "b", "c").astype(object))
    table["y"] += 20 * (table["g"] == "c")
    table.loc[0, "g"], table.loc[100:, "g"] = "a", None
    (column,) = cforest("y ~ g", table, 10, seed=1)._rows.predictors
    filled = np.array(column.variable.levels)[column.fills.astype(int)]
    assert np.mean(filled == np.where(column.rows % 2, "b", "c")[:, None]) > 0.85


def test_every_kind_of_column_keeps_its_observed_values():
    table = mixed_table(0, 120).assign(day=pd.date_range("2020", periods=120, tz="CET"))
    table = with_holes(table.assign(count=pd.array(np.arange(120) % 9, "Int64")), 0.2)
    forest = cforest("y ~ .", table, 10, seed=1)
    assert forest._rows.folds is not None
    for column in forest._rows.predictors:
        whole = ctreemi.impute(table[[column.variable.name]], 1).columns[0]
        assert np.isin(column.fills, whole.values).all()


@pytest.mark.parametrize("options", [{"fraction": 0.9}, {"imputation": {"by": "arm"}}])
def test_where_no_fold_can_be_spared_the_bags_alone_count(options):
    table = noise().assign(arm=np.arange(150) < 5)
    table.loc[:4, ["x0", "x1", "x2"]] = np.eye(5, 3)
    forest = cforest("y ~ .", table, 10, seed=1, **options)
    assert_array_equal(forest._rows.seen(), forest._rows.bags)
