import numpy as np
import pandas as pd
import pytest
from samples import mixed_table, with_holes

import ctreemi

TRAIN = with_holes(mixed_table(0, 400), columns=["x", "g", "y", "flag"])
NEW = with_holes(mixed_table(1, 100), seed=1)


def assert_same(first, second):
    for one, other in zip(first, second, strict=True):
        pd.testing.assert_frame_equal(one, other, check_exact=True)


@pytest.mark.parametrize("method", [None, "norm", "cart", "forest", "sample"])
def test_a_row_depends_on_neither_its_outcome_nor_other_rows(method):
    imputer = ctreemi.impute(TRAIN, 3, method=method, seed=1)
    imputed = ctreemi.impute_new(imputer, NEW, outcome="y")
    pd.testing.assert_frame_equal(imputed.data, NEW)
    assert imputed[0].columns[imputed[0].isna().any()].tolist() == ["y"]
    without = ctreemi.impute_new(imputer, NEW.drop(columns="y"), outcome="y", n_jobs=2)
    assert_same(without, [table.drop(columns="y") for table in imputed])
    rows = [50, 3, 7]
    few = ctreemi.impute_new(imputer, NEW.iloc[rows], outcome="y")
    assert_same(few, [table.iloc[rows] for table in imputed])
    assert len(ctreemi.impute_new(imputer, NEW.head(0), outcome="y")[0]) == 0


@pytest.mark.parametrize("foreign", [False, True])
def test_draws_follow_the_distribution_without_the_outcome(foreign):
    rng = np.random.default_rng(0)
    z, e, f = rng.normal(size=(3, 5000))
    train = pd.DataFrame({"z": z, "x": z + e, "y": z + e + f})
    imputer = ctreemi.impute(with_holes(train, columns=["y"]), 40, seed=1)
    if foreign:
        imputer = ctreemi.Imputations.from_frames(list(imputer))
    new = pd.DataFrame({"z": np.linspace(0.99, 1.01, 100), "x": np.nan, "y": 9.0})
    drawn = pd.concat(ctreemi.impute_new(imputer, new, outcome="y"))["x"]
    assert (drawn.mean(), drawn.std()) == pytest.approx((1, 1), abs=0.1)


def test_unseen_levels_stay_and_an_empty_column_gets_its_type():
    imputer = ctreemi.impute(TRAIN, 2, seed=1)
    new = NEW.head(3).assign(g=["new", None, "b"], o=None, extra=[1, None, 3])
    with pytest.warns(ctreemi.ReadingWarning, match="'new' in 1 of 3 rows"):
        table = ctreemi.impute_new(imputer, new, outcome="y")[0]
    assert table["g"][[0, 2]].tolist() == ["new", "b"]
    assert table["g"][1] in set("abcde")
    assert table["o"].dtype == TRAIN["o"].dtype
    assert table["o"].notna().all()
    assert table["extra"].isna().sum() == 1
    with pytest.raises(ValueError, match="column 'x', which the table lacks"):
        ctreemi.impute_new(imputer, NEW.drop(columns="x"), outcome="y")


@pytest.mark.parametrize("control", [{}, {"maxsurrogate": 2}, {"missing": "distribute"}])
def test_a_prediction_is_the_mean_over_a_row_s_imputations(control):
    imputer, tree = ctreemi.impute(TRAIN, 4, seed=1), ctreemi.ctree("y ~ .", TRAIN, **control)
    tables = ctreemi.impute_new(imputer, NEW, outcome="y")
    expected = sum(map(tree.predict, tables)) / 4
    pd.testing.assert_series_equal(tree.predict(NEW, imputer), expected)
    complete = NEW.dropna()
    pd.testing.assert_series_equal(tree.predict(complete, imputer), tree.predict(complete))
