"""Saved forests, the command line and the estimators."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import mixed_table, with_holes
from sklearn.inspection import partial_dependence
from sklearn.utils.estimator_checks import check_estimator

import ctreemi
from ctreemi import cforest
from ctreemi._io.saved import archive
from ctreemi.cli import main
from ctreemi.sklearn import CForestClassifier, CForestRegressor

STORED = Path(__file__).parents[1] / "stored"
TABLE = with_holes(mixed_table(0, 150, ["y", "k"]), 0.1).assign(event=np.arange(150) % 4 > 0)
TABLE = TABLE.assign(time=np.exp(TABLE["y"]), start=np.exp(TABLE["y"]) / 3).rename("row {}".format)


@pytest.mark.parametrize("outcome", ["y", "k", "Surv(time, event)", "Surv(start, time, k == 'q')"])
def test_a_saved_forest_is_the_same(outcome, tmp_path):
    forest, path = cforest(f"{outcome} ~ x + g + o", TABLE, 20, m=2, seed=1), tmp_path / "forest"
    forest.save(path, with_rows=True)
    loaded = ctreemi.load(path)
    assert loaded.predict().equals(forest.predict())
    assert loaded.variable_importance(True).equals(forest.variable_importance(True))
    forest.save(path)
    loaded = ctreemi.load(path)
    predict = ctreemi.Forest.predict_risk if "Surv" in outcome else ctreemi.Forest.predict
    assert predict(loaded, TABLE).equals(predict(forest, TABLE))
    assert (repr(loaded), loaded.oob_error) == (repr(forest), forest.oob_error)
    with pytest.raises(ValueError, match="with_rows=True"):
        loaded.variable_importance()


def test_format_1_opens():
    """cforest("Ozone ~ Solar.R + Temp + factor(Month)", air, 8, m=2, seed=1), with its rows."""
    forest, air = ctreemi.load(STORED / "forest-1.ctreemi"), ctreemi.datasets.airquality()
    assert_allclose(forest.predict(air)[3:7], [24.0639297, 17.4721762, 22.4605644, 24.0639297])
    assert forest.oob_error == pytest.approx(np.mean((forest.predict() - air["Ozone"]) ** 2))
    assert forest.variable_importance().index[0] == "Temp"


def test_format_2_opens():
    """As format 1's, but with 10 trees and the default m."""
    forest, air = ctreemi.load(STORED / "forest-2.ctreemi"), ctreemi.datasets.airquality()
    assert_allclose(forest.predict(air)[3:7], [21.065354, 18.311297, 20.8218186, 22.3409096])
    assert np.mean((forest.predict() - air["Ozone"]) ** 2) == pytest.approx(539.689251)


@pytest.mark.parametrize(
    ("keys", "change"),
    [
        (["twigs", "first_child"], np.zeros_like),
        (["twigs", "variable"], lambda x: x + 3),
        (["twigs", "threshold"], lambda x: x + 1e6),
        (["sizes"], lambda x: x[1:]),
        (["means"], lambda x: x * np.nan),
        (["means"], lambda x: np.hstack([x, x])),
        (["outcomes"], lambda x: x * 2),
        (["m"], lambda x: 3),
        (["filler", "precision"], np.negative),
        (["filler", "knots"], lambda x: x + 50),
        (["filler", "codes"], lambda x: x[1:]),
        (["rows", "bags"], lambda x: x[:, 1:]),
        (["rows", "asked"], lambda x: x[:, 1:]),
        (["rows", "units"], np.negative),
        (["rows", "folds"], lambda x: x + 1),
        (["rows", "folds"], lambda x: x[1:]),
        (["rows", "outcomes", 0], lambda x: x * np.nan),
        (["rows", "predictors", 2, "values"], lambda x: x + 9),
    ],
)
def test_an_edited_file_is_refused(keys, change, tmp_path):
    with archive.opened(STORED / "forest-2.ctreemi") as (_, content):
        part = content
    for key in keys[:-1]:
        part = part[key]
    part[keys[-1]] = change(part[keys[-1]])
    archive.save(tmp_path / "edited", "forest", content)
    with pytest.raises(ValueError, match="not a readable ctreemi file"):
        ctreemi.load(tmp_path / "edited")


def test_the_command_line_agrees(tmp_path, capsys):
    file, saved = str(tmp_path / "table.csv"), str(tmp_path / "forest.ctreemi")
    TABLE.to_csv(file, index=False)
    table = ctreemi.read_table(file)
    forest = cforest("k ~ x + g + skew", table, 20, seed=0, minbucket=9)
    command = ["forest", file, "-f", "k ~ x + g + skew", "--ntree", "20", "--save", saved]
    assert main([*command, "--conditional", "--json", "--control", "minbucket=9"]) == 0
    printed = pd.DataFrame(json.loads(capsys.readouterr().out)["importance"])
    assert_allclose(printed.set_index("variable"), forest.variable_importance(True))
    assert main(["predict", saved, file]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert printed.pop("predicted_k").tolist() == forest.predict(table).tolist()
    assert_allclose(printed[["share_k_p", "share_k_q", "share_k_r"]], forest.predict_proba(table))
    assert main(["confirm", saved, file]) == main(["missing", saved]) == 1
    assert capsys.readouterr().err.count("a forest") == 2


@pytest.mark.parametrize("estimator", [CForestRegressor(5, m=2), CForestClassifier(5, m=2)])
def test_estimator_checks(estimator):
    check_estimator(estimator, on_skip=None)


def test_partial_dependence_and_importance():
    table = mixed_table(0, 300)
    X = with_holes(table[["flag", "g", "x"]], 0.1, columns=["flag", "x"])
    model = CForestRegressor(20, m=2, random_state=0).fit(X, table["y"])
    (by_level,) = partial_dependence(model, X, ["g"], categorical_features=["g"])["average"]
    assert by_level[[1, 3]].min() > by_level[[0, 2, 4]].max() + 0.7
    at_two_values = X.assign(x=np.where(table["x"] > 0, 1.0, -1.0))
    (by_x,) = partial_dependence(model, at_two_values, ["x"])["average"]
    assert by_x[1] - by_x[0] == pytest.approx(1, abs=0.4)
    assert model.feature_importances_.argmin() == 0
