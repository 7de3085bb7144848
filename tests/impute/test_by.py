from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ctreemi


def trial(n=600):
    """The slope of y on x is 2 in one arm, and -2 in the other."""
    rng = np.random.default_rng(0)
    arm, x = rng.choice(["a", "b"], n), rng.normal(size=n)
    y = np.where(arm == "a", 2, -2) * x + rng.normal(size=n) / 2
    return pd.DataFrame({"arm": arm, "x": x, "y": np.where(rng.random(n) < 0.4, np.nan, y)})


def slopes(table):
    return [np.polyfit(part["x"], part["y"], 1)[0] for _, part in table.groupby("arm")]


def test_each_group_keeps_its_slope(tmp_path):
    imp = ctreemi.impute(trial(), 3, by="arm", seed=1)
    imp.save(tmp_path / "i.ctreemi")
    loaded = ctreemi.load(tmp_path / "i.ctreemi")
    new = [ctreemi.impute_new(one, trial(), outcome=None)[1] for one in (imp, loaded, imp.first(2))]
    assert new[0].equals(new[1])
    for table in (imp[0], *new):
        assert slopes(table) == pytest.approx([2, -2], abs=0.3)
    assert ctreemi.diagnostics.convergence(loaded).index.tolist() == ["y (arm = a)", "y (arm = b)"]
    assert loaded.events.empty


def test_a_tree_imputes_by_a_column_outside_its_formula():
    tree = ctreemi.ctree_mi("x ~ y", trial(), m=3, imputation={"by": "arm"}, seed=1)
    assert "Each group of arm had its own models" in tree.report()


def test_groups_that_cannot_be_modelled():
    data = trial()
    with pytest.raises(ValueError, match="'arm' is missing or new in 1 of them"):
        ctreemi.impute(data.assign(arm=data["arm"].mask(data.index == 3)), by="arm")
    with pytest.raises(ValueError, match="arm = c is too small"):
        ctreemi.impute(data.assign(arm=data["arm"].mask(data.index < 6, "c")), by="arm")
    with pytest.warns(ctreemi.IncompleteWarning, match="no observed value, where arm = b"):
        ctreemi.impute(data.assign(y=data["y"].mask(data["arm"] == "b")), by="arm", only_if=False)
    numbered = data.assign(arm=(data["arm"] == "a") * 1)
    with pytest.raises(ValueError, match="no models for the group arm = 2"):
        ctreemi.impute_new(ctreemi.impute(numbered, 2, by="arm"), data.assign(arm=2), outcome=None)


def test_stored_imputations_with_groups_and_a_condition_open():
    imp = ctreemi.load(Path(__file__).parents[1] / "stored" / "imputations-4.ctreemi")
    assert (imp.origin.by, imp.origin.only_if) == (("arm",), {"y": "x > -1"})
    for table in (imp[1], ctreemi.impute_new(imp, imp.data, outcome=None)[1]):
        assert table["y"].notna().equals(table["x"] > -1)
