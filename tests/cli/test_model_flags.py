import json

import pandas as pd
import pytest

import ctreemi
from ctreemi.cli import main
from ctreemi.simulation import Split, draw_table

FORMULA = "y ~ arm + x2 | x1"
FIT = ["fit", "rows.csv", "-f", FORMULA, "-m", "3", "--family", "poisson", "--parm", "arm"]


@pytest.fixture(autouse=True)
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = draw_table(Split("x1", 0, -1.0, 1.0), 600, 2, outcome="count", treated=0.5, seed=1)
    ctreemi.ampute(table, 0.1, columns=["x1"], seed=1).to_csv("rows.csv", index=False)
    table = ctreemi.read_table("rows.csv")
    return ctreemi.ctree_mi(FORMULA, table, 3, family="poisson", parm="arm", seed=0)


def test_the_flags_give_the_same_tree(tree, capsys):
    assert main(FIT) == 0
    assert capsys.readouterr().out == f"{tree}\n"


def test_the_coefficients_are_written(tree, capsys):
    assert main([*FIT, "--coefficients", "out.csv", "--json"]) == 0
    expected = pytest.approx(tree.coefficients["estimate"].tolist())
    assert pd.read_csv("out.csv")["estimate"].tolist() == expected
    assert [x["estimate"] for x in json.loads(capsys.readouterr().out)["coefficients"]] == expected


def test_a_saved_model_tree_is_confirmed(tree, capsys):
    tree.save("tree.ctreemi")
    assert main(["confirm", "tree.ctreemi", "rows.csv", "-m", "3"]) == 0
    assert "rate ratio for arm" in capsys.readouterr().out


def test_the_coefficients_need_a_model_and_a_file_of_their_own(capsys):
    assert main([*FIT, "--coefficients", "rows.csv"]) == 1
    assert "is an input" in capsys.readouterr().err
    assert main(["fit", "rows.csv", "-f", "y ~ x1", "--coefficients", "out.csv"]) == 1
    assert "needs a model" in capsys.readouterr().err
