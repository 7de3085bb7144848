"""The methods paragraph is true to the run, and so are a tree's own imputations."""

import numpy as np
import pandas as pd
import pytest

import ctreemi


def table(n=200):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, 4)), columns=["y", "a", "b", "helper"])
    data["y"] += 2 * (data["a"] > 0) + data["helper"]
    data["inst"] = rng.normal(size=n)
    data.loc[:19, "a"], data.loc[10:39, "b"] = np.nan, np.nan
    return data


@pytest.mark.parametrize("fit", [ctreemi.ctree, ctreemi.ctree_mi])
def test_it_says_how_much_was_missing(fit):
    assert (
        "Of 200 rows, 40 (20.0%) lacked an outcome or a predictor: b in 30 (15.0%) and a in 20 "
        "(10.0%)."
    ) in fit("y ~ a + b", table()).report()


def test_many_incomplete_columns_get_a_range():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 10))).add_prefix("x")
    data = data.mask(np.arange(100)[:, None] < np.arange(10))
    assert "9 variables, each in 1.0% to 9.0% (x9)" in ctreemi.ctree("x0 ~ .", data).report()


def test_it_names_what_no_model_held():
    data = table().assign(id=[f"p{i}" for i in range(200)], same=1.0)
    report = ctreemi.ctree_mi("y ~ a + b", ctreemi.impute(data, 3, seed=1)).report()
    assert "Each model held the other variables among y, a, b, helper and inst." in report
    assert "No model held or imputed id and same." in report


def test_it_says_when_models_held_fewer_variables():
    doubled = table().assign(twice=lambda data: 2 * data["inst"])
    for data, options in (
        (doubled, {"derived": {"twice": None}}),
        (table(), {"predictors": ["y"]}),
    ):
        report = ctreemi.ctree_mi("y ~ a", ctreemi.impute(data, 3, seed=1, **options)).report()
        assert "not every model held them all" in report


def test_a_computed_column_is_not_said_to_be_in_every_model():
    data = table().assign(square=lambda data: data["a"] ** 2)
    imputations = ctreemi.impute(data, 3, derived={"square": "a ** 2"}, seed=1)
    assert "among y, a, b, helper and inst." in ctreemi.ctree_mi("y ~ a", imputations).report()


def test_it_says_which_holes_were_kept():
    imputations = ctreemi.impute(table(), 3, method={"b": None}, seed=1)
    assert "holes in b were afterwards emptied" in ctreemi.ctree_mi("y ~ a", imputations).report()


def test_it_mentions_case_weights():
    assert (
        "400 times in all"
        in ctreemi.ctree(
            "y ~ a", table(), weights=np.full(200, 2), weights_are_counts=True
        ).report()
    )
    assert "weight" not in ctreemi.ctree("y ~ a", table()).report()


def test_a_formula_gives_the_same_tree_on_its_imputations(tmp_path):
    tree = ctreemi.ctree_mi("y ~ . - inst", table(), m=5, auxiliary="helper", seed=1)
    tree.info.imputations.save(tmp_path / "imputations.ctreemi")
    for imputations in (tree.info.imputations, ctreemi.load(tmp_path / "imputations.ctreemi")):
        again = ctreemi.ctree_mi("y ~ . - inst", imputations)
        pd.testing.assert_frame_equal(again.tests, tree.tests)
        pd.testing.assert_frame_equal(again.node_table(), tree.node_table())
        stacked = ctreemi.ctree_stacked("y ~ . - inst", imputations)
        assert set(stacked.tests["variable"]) == {"a", "b"}
    for formula in ("y ~ . - insst", "y ~ a + inst"):
        with pytest.raises(ValueError, match=r"ins+t"):
            ctreemi.ctree_mi(formula, tree.info.imputations)
