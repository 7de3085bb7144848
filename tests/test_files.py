import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import ctreemi

CLEAN = """day,town,pay,ok
2024-01-13,Zürich,1234.5,TRUE
2024-02-01,None,,FALSE
2024-03-02,Zürich,-2.25,TRUE
"""
EXPECTED = {
    "day": list(pd.to_datetime(["2024-01-13", "2024-02-01", "2024-03-02"])),
    "town": ["Zürich", "None", "Zürich"],
    "pay": [1234.5, "hole", -2.25],
    "ok": [True, False, True],
}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SPELLINGS = {
    "clean": CLEAN,
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "semicolons": SEMICOLONS,
    "thousands": SEMICOLONS.replace("1234,5", "1.234,50 €"),
    "title and empty rows": "Wages, 2024\n\n"
    + CLEAN.replace("FALSE\n", "FALSE\n,,,\n\n")
    + "Source: a survey\n",
    "units": CLEAN.replace("ok\n", "ok\n,,(EUR),\n").replace("None,,", "None,NA,") + "\n",
    "day first": CLEAN.replace("2024-01-13", "13/01/2024")
    .replace("2024-02-01", "01/02/2024")
    .replace("2024-03-02", "02/03/2024"),
    "case and spaces": CLEAN.replace("02,Zürich", "02, zürich ").replace("TRUE", "true"),
    "total": CLEAN + "Total,,1232.25,\n",
}


def read(tmp_path, content, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return ctreemi.read_table(path, **options)


def as_lists(table):
    return {name: ["hole" if pd.isna(x) else x for x in column] for name, column in table.items()}


@pytest.mark.parametrize("name", SPELLINGS)
def test_text_as_people_save_it(name, tmp_path):
    assert as_lists(read(tmp_path, SPELLINGS[name])) == EXPECTED


@pytest.mark.parametrize(
    ("cells", "option", "value"),
    [
        (["01/02/2024", "03/04/2024"], {"dayfirst": True}, pd.Timestamp("2024-02-01")),
        (["1,234", "2,500"], {"decimal": ","}, 1.234),
        (["Aa", "aa"], {"merge_case": False}, "Aa"),
    ],
)
def test_an_ambiguous_column_asks_for_an_option(cells, option, value, tmp_path):
    content = "n;c\n" + "".join(f"{i};{cell}\n" for i, cell in enumerate(cells * 3))
    with pytest.raises(ValueError, match=f"'c' holds.*{cells[0]}.*{next(iter(option))}"):
        read(tmp_path, content)
    assert read(tmp_path, content, **option)["c"][0] == value


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("1.5,2.5\n3.5,4.5\n", "no row of column names"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Row 2"),
        ("a,a\n1,2\n", "named 'a'"),
    ],
)
def test_bad_text(content, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content)


def test_a_workbook_with_a_title_and_a_cover_sheet(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as writer:
        pd.DataFrame({"Read me": []}).to_excel(writer, sheet_name="Notes", index=False)
        read(tmp_path, CLEAN).to_excel(
            writer, sheet_name="Data", index=False, startrow=2, startcol=1
        )
        writer.book["Data"]["A1"] = "Wages"
    assert as_lists(ctreemi.read_table(path)) == EXPECTED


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
    assert (tmp_path / "t.csv").read_text().startswith("'=head,n\n'=1+1,-1.5\n")
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]} == {
        "s"
    }


@pytest.mark.parametrize("ending", ["xlsx", "sav", "dta", "rds", "parquet"])
def test_a_damaged_file(ending, tmp_path):
    (path := tmp_path / f"t.{ending}").write_text("not what its name says")
    with pytest.raises(ValueError, match=r"Cannot read .*t\."):
        ctreemi.read_table(path)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "t.sav").write_text("old")
    with pytest.raises(ValueError, match="Cannot write"):
        ctreemi.write_table(pd.DataFrame({"a b": [1]}), path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("t.sav", "old")]
