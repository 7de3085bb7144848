"""Skipped questions, from a survey's file through the imputer to trees and their exports."""

import io
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import ctreemi
from ctreemi.cli import main

SMOKERS = {"only_if": {"cigs": "smoker == 1"}}


def survey(n=800, seed=0, code=np.nan):
    """The whole truth, and the table with holes in both the question and its condition."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    smokes = x + rng.logistic(size=n) > 0
    cigs = np.round(14 + 2 * x + 4 * rng.normal(size=n)).clip(1)
    y = 3 * (smokes & (cigs > 15)) + 0.5 * smokes + rng.normal(size=n)
    truth = pd.DataFrame(
        {"x": x, "arm": np.arange(n) % 2, "smoker": 1.0 * smokes, "cigs": cigs, "y": y}
    )
    truth["cigs"] = truth["cigs"].where(smokes, code)
    chance = rng.random(n)
    return truth, truth.assign(
        smoker=truth["smoker"].mask(chance < 0.2),
        cigs=truth["cigs"].mask((chance > 0.1) & (chance < 0.3)),
    )


def assert_exports_agree(tree, table):
    leaves, scope = tree.apply(table).tolist(), {}
    with closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("t", database)
        assert [leaf for (leaf,) in database.execute(f"SELECT {tree.to_sql()} FROM t")] == leaves
    exec(tree.to_python("leaf"), scope)
    assert [scope["leaf"](row) for row in table.to_dict("records")] == leaves


@pytest.mark.parametrize("by", [None, "arm"])
@pytest.mark.parametrize("code", [0, 97])
def test_a_filler_is_no_answer_to_a_tree(code, by, tmp_path):
    truth, data = survey(code=code)
    options = SMOKERS | {"by": by}
    tree = ctreemi.ctree_mi("y ~ cigs", data, 5, imputation=options, maxdepth=1, seed=1)
    assert tree.splits["left"][0] == "cigs <= 15, or does not apply"
    tree.save(tmp_path / "tree")
    assert set(ctreemi.load(tmp_path / "tree").apply(data[data["cigs"] == code])) == {2}
    assert_exports_agree(tree, data)
    assert ctreemi.confirm(tree, survey(seed=1, code=code)[1], m=5, seed=1).splits["confirmed"][0]

    tree = ctreemi.ctree_mi("cigs ~ x", data, 5, imputation=options, alpha=1e-99, seed=1)
    smokers = truth.query("smoker == 1")
    assert tree.node_table()["mean"][0] == pytest.approx(smokers["cigs"].mean(), abs=0.4)
    assert tree.info.n_skipped / 5 == pytest.approx(len(truth) - len(smokers), abs=15)

    tree = ctreemi.ctree_mi("cigs ~ x", data, 5, imputation=options, seed=1)
    found = tree.variable_importance(truth, seed=1)
    assert found.equals(tree.variable_importance(smokers, seed=1))
    assert found["x"] > 1


@pytest.mark.parametrize("condition", ["cigs != 97", "smoker == 1"])
def test_a_code_is_not_more_than_zero(condition):
    truth, data = survey(code=97)
    brand = (truth["x"] + np.sin(truth.index)).where(truth["smoker"] == 1)
    data = data.assign(brand=brand.mask(truth.index % 5 == 0), z=3.0 * (brand > 1))
    data["z"] += np.cos(3 * truth.index)
    imp = ctreemi.impute(data, 4, only_if={"cigs": condition, "brand": "cigs > 0"}, seed=1)
    for table in imp:
        assert table["brand"].notna().equals(table["cigs"] < 97)
    tree = ctreemi.ctree_mi("z ~ brand", imp, maxdepth=1)
    assert tree.splits["left"][0].endswith("or does not apply")
    assert_exports_agree(tree, data)


def test_a_condition_may_ask_for_the_code_itself():
    truth, data = survey(code=97)
    data["why_not"] = (truth["x"] + np.sin(truth.index)).where(data["cigs"] == 97)
    only_if = {"cigs": "cigs != 97", "why_not": "cigs == 97"}
    for table in ctreemi.impute(data, 2, only_if=only_if, seed=1):
        assert table["why_not"].notna().equals(table["cigs"] == 97)


def test_the_methods_count_the_rows_that_skip_the_outcome():
    truth, data = survey()
    data["smoker"] = truth["smoker"]
    report = ctreemi.ctree_mi("cigs ~ x", data, 3, imputation=SMOKERS, seed=1).report()
    assert f"Of these, {(truth['smoker'] == 0).sum()} rows were left out because the" in report


def write_survey(path, declared):
    """As its makers would: 97 for not applicable and 99 for refused, or Stata's .a and .b."""
    readstat = pytest.importorskip("pyreadstat")
    data = survey(code=97)[1].drop(columns="smoker").assign(age=97.0).fillna({"cigs": 99})
    codes = "ab" if path.suffix == ".dta" else (97, 99)
    labels = {"cigs": dict(zip(codes, ["not applicable", "refused"], strict=True))}
    if path.suffix == ".dta":
        letters = data.assign(cigs=[{97: "a", 99: "b"}.get(x, x) for x in data["cigs"]])
        options = {"missing_user_values": {"cigs": declared}}
        readstat.write_dta(letters, str(path), variable_value_labels=labels, **options)
    else:
        options = {"missing_ranges": {"cigs": declared}}
        readstat.write_sav(data, str(path), variable_value_labels=labels, **options)
    return data


@pytest.mark.parametrize(
    ("name", "declared", "code"),
    [
        ("a.sav", [97, 99], 97),
        ("a.sav", [{"lo": 90, "hi": 99}], "not applicable"),
        ("a.dta", ["a", "b"], ".a"),
        ("a.dta", ["a", "b"], "not applicable"),
    ],
)
def test_a_declared_missing_code_can_be_kept(name, declared, code, tmp_path, capsys):
    path, saved = tmp_path / name, str(tmp_path / "tree")
    data = write_survey(path, declared)
    table = ctreemi.read_table(path, not_applicable=[code])
    assert table["cigs"].isna().equals(data["cigs"] == 99)
    assert list(ctreemi.impute(table, 1).origin.only_if) == ["cigs"]

    ctreemi.write_table(table, again := tmp_path / f"again{path.suffix}")
    assert ctreemi.read_table(again, not_applicable=code)["cigs"].equals(table["cigs"])

    fit = ["fit", str(path), "-f", "y ~ cigs", "--control", "maxdepth=1", "--save", saved]
    assert main([*fit, "--not-applicable", str(code)]) == 0
    assert "cigs <= 15, or does not apply" in capsys.readouterr().out
    assert main(["predict", saved, str(path)]) == 0
    predicted = pd.read_csv(io.StringIO(capsys.readouterr().out)).iloc[:, -1]
    np.testing.assert_allclose(predicted, ctreemi.load(saved).predict(table))


def test_a_code_that_became_a_hole_or_is_not_there_is_refused(tmp_path):
    write_survey(tmp_path / "a.sav", [97, 99])
    with pytest.raises(ValueError, match=r"declares 97 missing in column 'cigs'.*not_applicable"):
        ctreemi.impute(ctreemi.read_table(tmp_path / "a.sav"), only_if={"cigs": "cigs != 97"})
    with pytest.raises(ValueError, match="No column labels 96"):
        ctreemi.read_table(tmp_path / "a.sav", not_applicable=96)


def test_the_command_line_takes_conditions_and_groups(tmp_path, monkeypatch, capsys):
    def run(*arguments):
        assert main(arguments) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    data = survey()[1].round(3)
    data["smoker"] = data["smoker"].map({0: "never", 1: "daily"})
    data.to_csv("a.csv", index=False)
    shouted = data.assign(smoker=data["smoker"].str.upper()).rename(columns={"smoker": "SMOKER"})
    shouted.to_csv("b.csv", index=False)
    fit = ["fit", "a.csv", "-f", "y ~ cigs", "--seed", "1"]
    for flags, imputation in [
        (["--impute-all"], {"only_if": False}),
        (["--only-if", "cigs="], {"only_if": False}),
        (
            ["--only-if", "cigs=smoker == 'daily'", "--by", "arm", "--save", "tree"],
            {"only_if": {"cigs": "smoker == 'daily'"}, "by": "arm"},
        ),
    ]:
        expected = ctreemi.ctree_mi("y ~ cigs", data, imputation=imputation, seed=1)
        assert run(*fit, *flags) == f"{expected}\n"
    assert run("predict", "tree", "b.csv") == run("predict", "tree", "a.csv")
    assert "[1] cigs: confirmed" in run("confirm", "tree", "b.csv")


def test_a_written_stack_gets_its_conditions_back(tmp_path):
    imp = ctreemi.impute(survey()[1], 4, seed=1, **SMOKERS)
    ctreemi.write_imputations(imp, tmp_path / "stack.csv")
    with pytest.warns(ctreemi.SkippedWarning, match="'cigs' only if smoker == 1"):
        read = ctreemi.read_imputations(tmp_path / "stack.csv")
    assert str(ctreemi.ctree_mi("y ~ cigs", read)) == str(ctreemi.ctree_mi("y ~ cigs", imp))


def test_confirm_counts_skipped_rows_on_their_side():
    tree = ctreemi.ctree_mi("y ~ cigs", survey()[1], 5, imputation=SMOKERS, maxdepth=1, seed=1)
    truth, data = survey(3000, seed=1)
    leaves = ctreemi.confirm(tree, data, m=5, seed=1).leaves
    sides = truth["y"].groupby(truth["cigs"] > 15)
    np.testing.assert_allclose(leaves["n"], sides.size(), atol=40)
    np.testing.assert_allclose(leaves["estimate"], sides.mean(), atol=0.25)


def test_stack_m_prunes_a_tree_saved_without_rows(tmp_path):
    imp = ctreemi.impute(ctreemi.datasets.airquality(), 5, seed=1)
    grown = ctreemi.ctree_stacked("Ozone ~ .", imp, prune=False)
    grown.save(tmp_path / "tree")
    pruned = ctreemi.prune_stack_m(ctreemi.load(tmp_path / "tree"))
    assert str(pruned) == str(ctreemi.prune_stack_m(grown))
