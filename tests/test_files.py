from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from samples import assert_same_tree

import ctreemi

RECORDED = Path(__file__).parent / "recorded"
STAGES = {"stage": ["none", "low", "mid", "high"]}
MIDS = ctreemi.read_imputations(RECORDED / "mids.rds")
TREE = ctreemi.ctree_mi("y ~ .", MIDS, alpha=0.3)
LONG = MIDS.to_long()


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


def assert_same_imputations(found, original=True):
    for one, expected in zip(found, MIDS, strict=True):
        assert as_lists(one) == as_lists(expected)
    assert found.holes_known == original
    if original:
        assert_same_tree(ctreemi.ctree_mi("y ~ .", found, alpha=0.3), TREE)


@pytest.mark.parametrize("name", ["mice_long.csv", "mice_broad.csv"])
def test_files_that_mice_wrote_give_one_tree(name):
    """As written by recorded/mice.R."""
    assert TREE.n_leaves > 2
    assert_same_imputations(ctreemi.read_imputations(RECORDED / name, ordered=STAGES))


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx", "parquet", "sav", "dta"])
def test_written_imputations_come_back(ending, tmp_path):
    ctreemi.write_imputations(MIDS, path := tmp_path / f"imputed.{ending}")
    keeps_order = ending in ("parquet", "sav")
    assert_same_imputations(ctreemi.read_imputations(path, ordered=None if keeps_order else STAGES))


def stata_mlong():
    incomplete = LONG[".id"].isin(1 + np.flatnonzero(MIDS.data.isna().any(axis=1)))
    return LONG[(LONG[".imp"] == 0) | incomplete].rename(columns={".imp": "_mi_m", ".id": "_mi_id"})


COMPLETED = LONG[LONG[".imp"] > 0].drop(columns=".id")
LAYOUTS = {
    "mlong": (stata_mlong(), True),
    "wide": (
        pd.concat([MIDS.data, *(t.add_prefix(f"_{k + 1}_") for k, t in enumerate(MIDS))], axis=1),
        True,
    ),
    "SAS": (COMPLETED.rename(columns={".imp": "_Imputation_"}), False),
    "Amelia": (COMPLETED.iloc[:, [1, 2, 3, 4, 0]].rename(columns={".imp": "imp"}), False),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_other_layouts(name, tmp_path):
    table, original = LAYOUTS[name]
    ctreemi.write_table(table, path := tmp_path / "imputed.dta")
    assert_same_imputations(ctreemi.read_imputations(path, ordered=STAGES), original)
    assert_same_imputations(ctreemi.read_imputations(path, MIDS.data, ordered=STAGES))


def test_mice_s_repeated_layout(tmp_path):
    tables = [MIDS.data, *MIDS]
    columns = {f"{name}.{k}": t[name] for name in MIDS.names for k, t in enumerate(tables)}
    pd.DataFrame(columns).to_csv(path := tmp_path / "repeated.csv")
    assert_same_imputations(ctreemi.read_imputations(path, ordered=STAGES))


def test_one_file_for_each_imputation(tmp_path):
    paths = [tmp_path / f"amelia{k + 1}.csv" for k in range(MIDS.m)]
    for path, table in zip(paths, MIDS, strict=True):
        table.to_csv(path)
    assert_same_imputations(ctreemi.read_imputations(paths, ordered=STAGES), False)


def test_blimp_and_mplus(tmp_path):
    options = {"names": list(MIDS.names), "missing": ["*", 999], "ordered": STAGES}
    COMPLETED.to_csv(tmp_path / "blimp.dat", sep=" ", header=False, index=False)
    assert_same_imputations(ctreemi.read_imputations(tmp_path / "blimp.dat", **options), False)
    for k, table in enumerate([MIDS.data, *MIDS]):
        text = table.fillna({"y": 999}).to_csv(sep=" ", na_rep="*", header=False, index=False)
        (tmp_path / f"imp{k}.dat").write_text(text)
    (tmp_path / "list.dat").write_text("imp1.dat\nimp2.dat\nimp3.dat\n")
    assert_same_imputations(
        ctreemi.read_imputations(tmp_path / "list.dat", tmp_path / "imp0.dat", **options)
    )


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
        ctreemi.write_table(pd.DataFrame({"1st": [1]}), path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("t.sav", "old")]
