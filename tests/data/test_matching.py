"""New rows are read by the description of the table that a tree was grown on."""

import io
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_array_equal

import ctreemi
from ctreemi.cli import main

RNG = np.random.default_rng(0)
CODES = pd.DataFrame({"sex": RNG.choice([1.0, 2, 9], 300), "age": RNG.integers(20, 80, 300) * 1.0})
CODES["y"] = 4 * (CODES["sex"] == 2) + 3 * (CODES["age"] > 65) + RNG.normal(size=300)
CODES.loc[:19, "age"] = 999
HOLES = CODES.replace({"sex": {9: np.nan}, "age": {999: np.nan}})


def labelled(tmp_path, labels=("m", "f")):
    pyreadstat.write_sav(
        CODES,
        path := tmp_path / "train.sav",
        variable_value_labels={
            "sex": {1: labels[0], 2: labels[1], 9: "refused"},
            "age": {999: "no"},
        },
        missing_ranges={"sex": [9], "age": [999]},
    )
    return ctreemi.read_table(path)


def test_codes_and_missing_codes_mean_what_they_meant(tmp_path):
    table = labelled(tmp_path)
    grown = ctreemi.ctree_mi("y ~ .", table, 3, seed=1)
    grown.save(tmp_path / "t.ctreemi")
    tree, imputer = ctreemi.load(tmp_path / "t.ctreemi"), grown.info.imputations
    assert set(tree.splits["variable"]) == {"sex", "age"}
    as_text = CODES.assign(sex=CODES["sex"].map({1: "m", 2: "f", 9: "refused"}))
    as_text["age"] = CODES["age"].astype(str).replace("999.0", "no")
    for new in (CODES, as_text, CODES.astype({"sex": int}).astype({"sex": str})):
        assert_array_equal(tree.apply(new), tree.apply(table))
        assert_array_equal(tree.predict(new, imputer), tree.predict(table, imputer))
        pd.testing.assert_frame_equal(
            *(ctreemi.confirm(tree, rows, 3, seed=1).splits for rows in (new, table))
        )


def test_exports_read_codes_as_the_tree_does(tmp_path):
    table = labelled(tmp_path)
    tree, namespace = ctreemi.ctree("y ~ .", table), {}
    exec(tree.to_python(), namespace)
    expected = tree.apply(table).tolist()
    for rows in (CODES, CODES.astype({"sex": int}), table):
        assert [namespace["leaf_of"](row) for row in rows.to_dict("records")] == expected
        with closing(sqlite3.connect(":memory:")) as database:
            rows.to_sql("t", database)
            assert [x for (x,) in database.execute(f"SELECT {tree.to_sql()} FROM t")] == expected


def test_labels_for_a_tree_that_was_grown_on_codes(tmp_path):
    for formula in ("y ~ .", "y ~ factor(sex) + age"):
        tree = ctreemi.ctree(formula, HOLES)
        assert_array_equal(tree.apply(labelled(tmp_path)), tree.apply(HOLES))


def test_labels_that_are_other_levels_codes(tmp_path):
    table = labelled(tmp_path, ("2", "1"))
    tree = ctreemi.ctree("y ~ sex", table)
    assert_array_equal(tree.apply({"sex": table["sex"].astype(object)}), tree.apply(table))
    with pytest.raises(ValueError, match=r"'sex' holds .*one level's code and another's label"):
        tree.apply(CODES)


def test_values_that_match_no_level_are_counted(tmp_path):
    tree = ctreemi.ctree("y ~ sex", labelled(tmp_path))
    with pytest.warns(ctreemi.ReadingWarning, match="'sex' holds '3' in 2 of 5 rows"):
        tree.apply({"sex": [1, 3, 9, 3, None]})


def test_a_code_that_the_column_now_holds_is_no_hole(tmp_path):
    table = labelled(tmp_path)
    table["age"] = np.where(table["age"] > 65, 999.0, 0.0)
    tree = ctreemi.ctree("y ~ age", table)
    assert tree.apply({"age": [0, 999]}).tolist() == [2, 3]


def test_the_user_s_missing_codes_come_before_labels(tmp_path):
    labels = {"sex": {1: "m", 2: "f", 9: "refused"}}
    pyreadstat.write_dta(CODES, path := tmp_path / "t.dta", variable_value_labels=labels)
    for code in (9, "9", "refused"):
        found = ctreemi.read_table(path, missing=[code])["sex"]
        assert found.cat.categories.tolist() == ["m", "f"]
        assert_array_equal(found.isna(), CODES["sex"] == 9)


def test_the_command_reads_new_rows_as_it_read_the_old(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = ["250.10,Leeds,0", "250.1,Leeds,5", "250.10,York,10", "250.1,York,15"] * 30 + [
        "?,York,10"
    ]
    (tmp_path / "old.csv").write_text("\n".join(["code,town,y", *rows]), "utf-8")
    (tmp_path / "new.csv").write_text("CODE,town\n250.10,LEEDS\n250.1,york\n?,LEEDS\n", "utf-8")
    reading = ["--nominal", "code", "--missing", "?"]
    output = ["--method", "ctree", "--save", "t"]
    assert not main(["fit", "old.csv", "-f", "y ~ .", *reading, *output])
    capsys.readouterr()
    assert not main(["predict", "t", "new.csv"])
    printed = capsys.readouterr()
    assert not printed.err
    assert pd.read_csv(io.StringIO(printed.out))["predicted_y"].round().tolist()[:2] == [0, 15]
