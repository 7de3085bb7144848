"""What saved imputations mean does not depend on the rules of the release that opens them."""

import json

import numpy as np
import pandas as pd
import pytest
from stored.write_plans import FOLDER, cases, results

import ctreemi

pytestmark = pytest.mark.filterwarnings("ignore::ctreemi.IncompleteWarning")

OF_RELEASE_020 = json.loads((FOLDER / "results.json").read_text(encoding="utf-8"))
OTHER_RULES = {
    "plan.is_identifier": lambda column, named_like_id: column.variable.name == "z",
    "plan.on_hazard_scale": lambda fields, columns, survival: fields,
    "plan.find_twins": lambda fields: {},
    "plan.relevance": lambda fields: np.tile(np.arange(len(fields), dtype=float), (len(fields), 1)),
    "plan._MOST_POLYREG_COEFFICIENTS": 0,
    "plan._FEWEST_SWEEPS_FOR_NEW_ROWS": 13,
    "fields.MOST_ORDERED_INDICATORS": 2,
}


def change_the_rules(monkeypatch):
    for name, value in OTHER_RULES.items():
        monkeypatch.setattr(f"ctreemi._impute.{name}", value)


def test_a_file_keeps_its_plan_when_the_rules_change(tmp_path, monkeypatch):
    before = {}
    for name, imputations in cases():
        imputations.save(tmp_path / name)
        before[name] = results(imputations)
    change_the_rules(monkeypatch)
    for name, imputations in cases():
        assert results(imputations) != before[name]
        assert results(ctreemi.load(tmp_path / name)) == before[name]


@pytest.mark.parametrize("name", OF_RELEASE_020)
def test_files_of_release_020_give_its_results(name, tmp_path, monkeypatch):
    change_the_rules(monkeypatch)
    opened = ctreemi.load(FOLDER / f"{name}.ctreemi")
    opened.save(tmp_path / "again.ctreemi")
    expected = OF_RELEASE_020[name]
    for imputations in (opened, ctreemi.load(tmp_path / "again.ctreemi")):
        found = results(imputations)
        for table, known in zip(found["new rows"], expected["new rows"], strict=True):
            pd.testing.assert_frame_equal(pd.DataFrame(table), pd.DataFrame(known), atol=1e-6)
        assert found.get("events") == expected.get("events")
        assert found.get("predictors") == expected.get("predictors")


def test_imputations_that_give_no_model_for_new_rows_are_still_saved(tmp_path):
    table = pd.DataFrame({"x": [np.nan, *range(19)], "g": list("ab") * 10})
    refused = {
        "'norm' does not suit column 'g'": ctreemi.impute(table, 2, method={"g": "norm"}),
        "'x' holds inf": ctreemi.Imputations.from_frames([table.fillna(np.inf)] * 2),
    }
    for message, imputations in refused.items():
        imputations.save(tmp_path / "saved.ctreemi")
        loaded = ctreemi.load(tmp_path / "saved.ctreemi")
        pd.testing.assert_frame_equal(loaded[1], imputations[1])
        with pytest.raises(ValueError, match=message):
            ctreemi.impute_new(loaded, table, outcome=None)
