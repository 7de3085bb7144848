"""Trees that R's partykit grew, as recorded by recorded/trees.R."""

import json
from pathlib import Path

import pandas as pd
import pytest

import ctreemi

RECORDED = Path(__file__).parents[1] / "recorded"
CASES = json.loads((RECORDED / "trees.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    "case", CASES, ids=lambda case: f"{case['formula'][:12]} {case['options']}"
)
def test_agrees_with_partykit(case):
    table = pd.read_csv(RECORDED / "table.csv")
    table["stage"] = pd.Categorical(table["stage"], ordered=True)
    options = dict(case["options"])
    tree = ctreemi.ctree(case["formula"], table, seed=1, **options)
    assert tree.apply(table).tolist() == case["leaves"]
    root = tree.tests.query("node_id == 1").set_index("variable")
    assert root["statistic"].to_dict() == pytest.approx(case["statistic"], rel=1e-8)
    if options.get("testtype") != "teststatistic":
        is_random = options.get("teststat") == "maximum" or "testtype" in options
        slack = 0.02 if is_random else 1e-300
        assert root["p_value"].to_dict() == pytest.approx(case["p_value"], rel=1e-6, abs=slack)
