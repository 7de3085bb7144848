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


def test_an_unknown_option_for_imputations(tmp_path):
    with pytest.raises(TypeError, match=r"no option 'mising'\. Did you mean 'missing'"):
        ctreemi.read_imputations(tmp_path / "t.csv", mising=[9])


def test_saved_imputations_take_no_options_of_reading(tmp_path):
    air = ctreemi.datasets.airquality()
    ctreemi.impute(air, 2, seed=1).save(path := tmp_path / "i.ctreemi")
    with pytest.warns(ctreemi.ReadingWarning, match="missing and .*nominal and .*original"):
        ctreemi.read_imputations(path, original=air, missing=[9], nominal=["Month"])


def test_a_list_of_files_in_another_encoding(tmp_path):
    names = [f"\u00e9{k}.dat" for k in (1, 2)]
    for k, name in enumerate(names):
        (tmp_path / name).write_text(f"1.5 2\n{k}.5 3\n", "ascii")
    (path := tmp_path / "list.dat").write_text("\n".join(names), "cp850")
    assert ctreemi.read_imputations(path, names=["a", "b"], encoding="cp850").m == 2


def test_a_long_row_is_not_taken_for_a_file_s_name(tmp_path):
    rows = [f"{m} {'x' * 300}/{k} {k or m / 2}\n" for m in (1, 2) for k in range(30)]
    (path := tmp_path / "t.dat").write_text("".join(rows), "ascii")
    assert ctreemi.read_imputations(path, names=["text", "y"]).m == 2


@pytest.mark.parametrize("ending", ["parquet", "sav", "dta"])
def test_a_value_that_was_once_a_missing_code_is_written(ending, tmp_path):
    (source := tmp_path / "t.csv").write_text("a,b\n9,9\n1,2\n", "ascii")
    table = ctreemi.read_table(source, missing=[9])
    table["a"] = table["a"].fillna(9)
    ctreemi.write_table(table, path := tmp_path / f"t.{ending}")
    assert ctreemi.read_table(path)["a"].tolist() == [9, 1]


@pytest.mark.parametrize(("first", "kind"), [(10**17, int), (10**25, str)])
def test_parquet_keeps_long_levels_apart(first, kind, tmp_path):
    ids = [first + 1, first + 2]
    ctreemi.write_table(pd.DataFrame({"id": pd.Categorical(ids)}), path := tmp_path / "t.parquet")
    assert ctreemi.read_table(path)["id"].tolist() == list(map(kind, ids))
