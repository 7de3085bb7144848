"""A level that the search for a split never met is no hole."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ctreemi

N, M = 300, 3
STRAYS = np.arange(6)  # rows of the smaller side


def imputations(hidden, stray_level="stray"):
    """The rows with the stray level lack `hidden`. Other rows lack g, and z tells their side."""
    rng, row = np.random.default_rng(0), np.arange(N)
    is_low, arm = row < 100, row % 2
    full = pd.DataFrame({"g": np.where(is_low, "low", "high"), "arm": arm, "site": row % 20})
    full["z"] = np.where(is_low, -0.4, 0.4) + rng.normal(size=N)
    full["y"] = np.where(is_low, 0, 5 + 5 * arm) + rng.normal(size=N)
    full["label"] = np.where(is_low, row % 2, 2).astype(str)
    full["w"] = 1 + row % 3
    full.loc[STRAYS, "g"] = stray_level
    full["g"] = pd.Categorical(full["g"], ["high", "low", "stray"])
    holed = full.copy()
    holed.loc[STRAYS, hidden] = np.nan
    holed.loc[10::10, "g"] = np.nan
    return ctreemi.Imputations.from_frames([full] * M, holed)


@pytest.mark.parametrize(
    ("formula", "hidden", "options", "with_stray"),
    [
        ("y ~ g + z", "g", {}, "g in {low, stray}"),
        ("y ~ g + z", "y", {}, "g in {low, stray}"),
        ("label ~ g + z", "g", {}, "g in {low, stray}"),
        ("y + label ~ g + z", "g", {}, "g in {low, stray}"),
        ("y ~ g + z", "g", {"cluster": "site", "survey_weights": "w"}, "g in {low, stray}"),
        ("y ~ arm | g + z", "g", {}, "g in {high, stray}"),
    ],
)
def test_a_level_of_imputed_rows_gets_a_child(formula, hidden, options, with_stray, tmp_path):
    grown = ctreemi.ctree_mi(formula, imputations(hidden), maxdepth=1, **options)
    grown.save(tmp_path / "tree.ctreemi")
    for tree in (grown, ctreemi.load(tmp_path / "tree.ctreemi")):
        conditions = tree.node_table()["conditions"].tolist()
        assert with_stray in conditions
        assert "missing" not in " ".join(conditions)
        new = pd.DataFrame({"g": [None, None, "stray"], "z": [-6.0, 6.0, 0.0], "arm": 0})
        high, low = tree.leaf_probabilities(new).to_numpy().T
        assert low[0] > 0.5  # though it is the smaller child
        assert high[1] > 0.9
        assert low[2] == ("low" in with_stray)
        assert "'stray'" in tree.to_sql()


def test_the_leaves_are_as_if_the_rows_had_been_given_the_level_that_it_joins():
    stray, plain = (
        ctreemi.ctree_mi("y ~ g + z", imputations("g", level), maxdepth=1).node_table()
        for level in ("stray", "low")
    )
    columns = ["effective_n", "share_imputed", "mean", "lower", "upper"]
    assert_allclose(stray[columns], plain[columns])


def test_a_level_that_the_sample_of_nodesize_missed_gets_the_nearest_child():
    row = np.arange(2000)
    g = np.where(row < 600, "low", "high").astype(object)
    g[:5], g[-5:] = [f"low{k}" for k in range(5)], [f"high{k}" for k in range(5)]
    table = pd.DataFrame({"g": g, "y": 10 * (row >= 600) + np.sin(row)})
    tree = ctreemi.ctree("y ~ g", table, nodesize=50, maxdepth=1, seed=1)
    assert "missing" not in str(tree)
    assert tree.node_table()["effective_n"].tolist() == [1400, 600]
