import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import ctreemi


def as_lists(table):
    return {name: ["hole" if pd.isna(x) else x for x in column] for name, column in table.items()}


def test_spss_labels_order_and_missing_codes(tmp_path):
    table = pd.DataFrame({"health": [3.0, 1, 9, 2], "age": [30.0, 99, 50, 60]})
    labels = {"health": {1: "poor", 2: "fair", 3: "good", 9: "refused"}, "age": {99: "unknown"}}
    pyreadstat.write_sav(
        table,
        path := str(tmp_path / "survey.sav"),
        variable_value_labels=labels,
        missing_ranges={"health": [9], "age": [99]},
        variable_measure={"health": "ordinal", "age": "scale"},
    )
    found = ctreemi.read_table(path)
    assert as_lists(found) == {
        "health": ["good", "poor", "hole", "fair"],
        "age": [30, "hole", 50, 60],
    }
    assert found["health"].dtype == pd.CategoricalDtype(["poor", "fair", "good"], ordered=True)


def test_sas(tmp_path):
    pyreadstat.write_xport(
        pd.DataFrame({"a": [1.5, np.nan], "g": ["u", ""]}), str(tmp_path / "t.xpt")
    )
    assert as_lists(ctreemi.read_table(tmp_path / "t.xpt")) == {
        "a": [1.5, "hole"],
        "g": ["u", "hole"],
    }


def test_labels_never_become_formulas(tmp_path):
    table = pd.DataFrame(
        {"=head": ["=1+1", "@SUM(A1)", "-x", "+", "it's"], "n": [-1.5, 2, 3, 4, 5]}
    )
    for name in ("t.csv", "t.xlsx"):
        ctreemi.write_table(table, tmp_path / name)
        assert as_lists(ctreemi.read_table(tmp_path / name)) == as_lists(table)
    assert (tmp_path / "t.csv").read_text(encoding="utf-8").startswith("'=head,n\n'=1+1,-1.5\n")
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]} == {
        "s"
    }


@pytest.mark.parametrize("ending", ["xlsx", "sav", "dta", "rds", "parquet"])
def test_a_damaged_file(ending, tmp_path):
    (path := tmp_path / f"t.{ending}").write_text("not what its name says", encoding="utf-8")
    with pytest.raises(ValueError, match=r"Cannot read .*t\."):
        ctreemi.read_table(path)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "t.sav").write_text("old", encoding="utf-8")
    with pytest.raises(ValueError, match="Cannot write"):
        ctreemi.write_table(pd.DataFrame({"1st": [1]}), path)
    assert [(file.name, file.read_text(encoding="utf-8")) for file in tmp_path.iterdir()] == [
        ("t.sav", "old")
    ]
