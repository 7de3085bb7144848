"""Columns that were made from another's holes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ctreemi

RECODES = {
    "a comparison": lambda y: y > 7,
    "as a number": lambda y: (y > 7).astype(int),
    "three bands": lambda y: np.select([y > 8, y > 5], [2, 1]),
    "coded 1 and 2": lambda y: np.where(y > 7, 2, 1),
    "in words": lambda y: np.where(y > 7, "high", "low"),
    "with holes on top": lambda y: np.digitize(y, [5, 8]),
    "a band": lambda y: y.between(5, 7),
    "clipped": lambda y: y.clip(4, 9).fillna(4),
    "filled with 0": lambda y: y.fillna(0),
    "with a code": lambda y: y.fillna(-99),
    "with the mean": lambda y: y.fillna(y.mean()),
    "with a common value": lambda y: y.fillna(6),
}
# No observed row has their fillers, so they may as well say that the column does not apply.
GATES = {
    "its log": lambda y: np.log(y + 20).fillna(0),
    "bands": lambda y: pd.cut(y, 3, labels=False).map(dict(enumerate("abc"))).fillna("unknown"),
}
RECODES |= GATES


def scores(decimals=0):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, 3000)
    y = (5 + 2 * x + 1.5 * rng.normal(size=3000)).round(decimals)
    return pd.DataFrame({"y": np.where(rng.random(3000) < 0.3, np.nan, y), "x": x})


@pytest.mark.parametrize("decimals", [0, 9])
@pytest.mark.parametrize("recode", RECODES)
def test_a_recode_that_fills_the_holes_changes_no_imputation(recode, decimals):
    table, only_if = scores(decimals), False if recode in GATES else None
    padded = table.assign(made=RECODES[recode](table["y"]))
    with pytest.warns(ctreemi.CtreemiWarning, match="'made' is no predictor.*recodes 'y'"):
        found = ctreemi.impute(padded, 2, seed=1, only_if=only_if)
    assert_allclose(found[1]["y"], ctreemi.impute(table, 2, seed=1)[1]["y"])


@pytest.mark.parametrize("recode", RECODES)
def test_nor_the_leaves_on_imputations_from_elsewhere(recode):
    table = scores()
    made = {"made": RECODES[recode](table["y"])}
    frames = [frame.assign(**made) for frame in ctreemi.impute(table, 3, seed=1)]
    imputations = ctreemi.Imputations.from_frames(frames, table.assign(**made))
    tree = ctreemi.ctree_mi("y ~ x", imputations)
    assert_allclose(tree.node_table()["mean"], [5, 7], atol=0.1)
    assert_allclose(ctreemi.confirm(tree, imputations).leaves["estimate"], [5, 7], atol=0.1)


@pytest.mark.parametrize("recode", ["a comparison", "filled with 0", "with the mean"])
def test_nor_the_leaves_if_it_is_named_as_auxiliary(recode):
    table = scores()
    table["made"] = RECODES[recode](table["y"])
    with pytest.warns(ctreemi.CtreemiWarning, match="'made' is no predictor"):
        tree = ctreemi.ctree_mi("y ~ x", table, 3, auxiliary="made", seed=1)
    with pytest.warns(ctreemi.CtreemiWarning, match="'made' is no predictor"):
        confirmed = ctreemi.confirm(tree, table, m=3, seed=1)
    assert_allclose(tree.node_table()["mean"], [5, 7], atol=0.1)
    assert_allclose(confirmed.leaves["estimate"], [5, 7], atol=0.1)


def test_a_recode_among_the_predictors_changes_no_imputation_of_its_source():
    table = scores().rename(columns={"y": "dose", "x": "y"})
    padded = table.assign(high=table["dose"] > 7)
    with pytest.warns(ctreemi.CtreemiWarning, match="'high' is no predictor"):
        found = ctreemi.ctree_mi("y ~ .", padded, 2, seed=1).info.imputations
    plain = ctreemi.ctree_mi("y ~ .", table, 2, seed=1).info.imputations
    assert_allclose(found[1]["dose"], plain[1]["dose"])


def test_a_row_number_is_no_condition_under_any_name():
    table = scores().assign(uid=np.arange(3000) + 1001)
    table.loc[2500:, "y"] = np.nan
    assert ctreemi.impute(table, 1, seed=1)[0]["y"].notna().all()


@pytest.mark.parametrize(("smoker", "options"), [(1, {}), (0, {"order": "flag"})])
def test_a_flag_that_is_known_at_the_holes_is_used(smoker, options):
    rng = np.random.default_rng(1)
    smokes = rng.random(1000) < 0.4
    cigs = np.where(smokes, np.where(rng.random(1000) < 0.3, np.nan, rng.integers(5, 30, 1000)), 0)
    table = pd.DataFrame({"cigs": cigs, "flag": np.where(smokes, smoker, 1 - smoker)})
    assert ctreemi.impute(table, 2, seed=1, **options)[0]["cigs"][smokes].min() >= 5


@pytest.mark.parametrize(
    "name", ["y_missing", "is_na_y", "Missing", "attrition", "LTFU", "y_imputed"]
)
def test_a_mark_of_holes_is_not_their_condition(name):
    table = scores()
    imputations = ctreemi.impute(table.assign(**{name: table["y"].isna()}), 2, seed=1)
    assert imputations[0]["y"].notna().all()


def test_a_log_does_not_apply_where_its_number_is_0():
    table = pd.DataFrame({"pay": np.arange(-50.0, 150).clip(0)})
    table["log_pay"] = np.log(table["pay"].where(table["pay"] > 0))
    with pytest.warns(ctreemi.SkippedWarning, match="'log_pay' only if pay"):
        assert ctreemi.impute(table, 1, seed=1)[0]["log_pay"].isna().sum() == 51


def test_an_outcome_applies_to_the_censored_but_another_column_may_not():
    table = scores()
    table["censored"] = table["y"].isna().astype(int)
    assert ctreemi.ctree_mi("y ~ x", table, 2, seed=1).info.n_skipped == 0
    with pytest.warns(ctreemi.SkippedWarning, match="only if censored == 0"):
        ctreemi.impute(table, 2, seed=1)
