import numpy as np
import pandas as pd
import pytest
from samples import mixed_table, with_holes

import ctreemi
from ctreemi import alternatives
from ctreemi._data.description import Description, describe, descriptions_of

TABLE = pd.DataFrame(
    {
        "x": [1.0, 1, 2, 8, np.nan],
        "g": pd.Categorical(["a", None, "b", "b", "c"]),
        "o": pd.Categorical([0, 0, 1, 2, 2], ordered=True),
        "rare": [np.nan, np.nan, np.nan, 4, 6],
    }
)


def test_deletion():
    assert alternatives.listwise(TABLE).index.tolist() == [3]
    assert alternatives.listwise(TABLE, ["x", "g"]).index.tolist() == [0, 2, 3]
    assert list(alternatives.drop_sparse_columns(TABLE)) == ["x", "g", "o"]


def test_pairwise():
    found = alternatives.pairwise(TABLE)
    assert found.n.to_numpy().tolist() == [[4, 1], [1, 2]]
    assert found.covariance["rare"]["rare"] == 2


@pytest.mark.parametrize(("strategy", "x"), [("mean", 3), ("median", 1.5), ("mode", 1)])
def test_fills(strategy, x):
    filled = alternatives.fill(TABLE, strategy)
    assert (filled["x"][4], filled["g"][1]) == (x, "b")
    pd.testing.assert_series_equal(filled.dtypes, TABLE.dtypes)
    with pytest.warns(ctreemi.IncompleteWarning, match="'empty'"):
        alternatives.fill(TABLE.assign(empty=np.nan), strategy)


def test_constants_and_indicators():
    marked = alternatives.add_indicators(TABLE)
    filled = alternatives.fill(marked, "constant", {"x": -1, "g": "unknown"})
    assert (filled["x"][4], filled["g"][1]) == (-1, "unknown")
    assert list(filled)[4:] == ["x_missing", "g_missing", "rare_missing"]
    assert filled["x_missing"].tolist() == [False] * 4 + [True]
    assert TABLE["x"].isna().any()


@pytest.mark.parametrize("fill", [alternatives.fill_by_neighbours, alternatives.fill_by_regression])
def test_models_recover_what_other_columns_determine(fill):
    full = mixed_table(0, 500)[["x", "o", "flag"]]
    full = full.assign(twice=2e9 * full["x"], rank=full["o"].cat.codes, same=full["flag"])
    filled = fill(with_holes(full, columns=["twice", "o", "same"]))
    assert np.corrcoef(filled["twice"], full["twice"])[0, 1] > 0.99
    assert (filled[["o", "same"]] == full[["o", "same"]]).mean().min() > 0.98


@pytest.mark.parametrize(("values", "constant"), [([1.0, 2.0], "none"), (["2020-01-01"] * 2, 0)])
def test_a_constant_cannot_turn_numbers_or_dates_into_objects(values, constant):
    column = pd.Series(values, dtype=float if constant else "datetime64[s]").reindex(range(3))
    with pytest.raises(ValueError, match="'a' cannot hold"):
        alternatives.fill({"a": column}, "constant", constant)


@pytest.mark.parametrize("fill", [alternatives.fill, alternatives.fill_by_neighbours])
def test_a_filled_table_keeps_its_labels(fill):
    said = {"Ozone": Description(label="Ozone, ppb")}
    assert descriptions_of(fill(describe(ctreemi.datasets.airquality(), said))) == said
