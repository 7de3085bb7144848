import json

import pytest

import ctreemi
from ctreemi.cli import main
from ctreemi.simulation import Split, draw_sample

FLAGS = ["--cluster", "cluster", "--survey-weights", "weight", "--strata", "stratum"]
DESIGN = {"cluster": "cluster", "survey_weights": "weight", "strata": "stratum"}
FORMULA = "y ~ x1 + x2"
FIT = ["fit", "rows.csv", "-f", FORMULA, "-m", "3"]
CONFIRM = ["confirm", "tree.ctreemi", "rows.csv", "-m", "3"]


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth = Split("x1", 0, 0.0, 2.0)
    complete = draw_sample(truth, 600, 2, clusters=20, icc=0.4, strata=2, informative=0.3, seed=1)
    ctreemi.ampute(complete, 0.1, columns=["x1"], seed=1).to_csv("rows.csv", index=False)
    return ctreemi.read_table("rows.csv")


@pytest.fixture
def tree(table):
    tree = ctreemi.ctree(FORMULA, table[["x1", "x2", "y"]], maxdepth=1)
    tree.save("tree.ctreemi")
    return tree


@pytest.fixture
def run(table, capsys):
    def run(*arguments, status=0):
        assert main(arguments) == status
        printed = capsys.readouterr()
        return printed.err + printed.out.removesuffix("\n")

    return run


def test_fit_takes_the_design(run, table):
    assert run(*FIT, *FLAGS) == str(ctreemi.ctree_mi(FORMULA, table, 3, seed=0, **DESIGN))


@pytest.mark.filterwarnings("default::ctreemi.ClusterWarning")
@pytest.mark.parametrize("method", ["calibrated", "stacked", "ctree"])
def test_fit_names_an_ignored_cluster(run, method):
    assert run(*FIT, "--method", method).count("use --cluster cluster") == 1


def test_center_by_on_imputations(run, table):
    imputations = ctreemi.impute(table, 3, seed=1)
    imputations.save("imputed.ctreemi")
    expected = ctreemi.ctree_stacked(FORMULA, imputations, verbose=False, center_by="cluster")
    flags = ["--method", "stacked", "--center-by", "cluster"]
    assert run("fit", "imputed.ctreemi", "-f", FORMULA, *flags) == str(expected)


def test_center_by_on_a_raw_table(run):
    found = json.loads(run(*FIT, "--method", "stacked", "--center-by", "cluster", "--json"))
    assert "centred on its mean in each group of cluster" in found["methods"]
    total = sum(leaf["mean"] * leaf["effective_n"] for leaf in found["leaves"])
    assert total == pytest.approx(0, abs=1e-8)


@pytest.mark.usefixtures("tree")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*FIT, "--method", "ctree", *FLAGS[2:]], "--survey-weights needs --method calibrated"),
        ([*FIT, "--method", "stacked", *FLAGS], "--cluster needs --method calibrated"),
        ([*FIT, "--center-by", "cluster"], "--center-by needs --method stacked"),
        ([*FIT, "--cluster", "clustre"], "Did you mean 'cluster'?"),
        ([*CONFIRM, "--within", "--fixed", "cluster"], "drop --fixed"),
        ([*CONFIRM, "--within", "--no-fixed"], "drop --no-fixed"),
    ],
)
def test_flags_that_do_not_fit(run, arguments, message):
    assert message in run(*arguments, status=1)


def test_impute_takes_the_design(run, table):
    run("impute", "rows.csv", "-m", "3", "-o", "imputed.ctreemi", *FLAGS)
    assert ctreemi.load("imputed.ctreemi")[2].equals(ctreemi.impute(table, 3, seed=0, **DESIGN)[2])


def test_confirm_takes_the_design(run, table, tree):
    assert run(*CONFIRM, *FLAGS) == str(ctreemi.confirm(tree, table, 3, seed=0, **DESIGN))


def test_confirm_with_fixed_effects(run, table, tree):
    expected = ctreemi.confirm(tree, table, 3, seed=0, fixed="cluster")
    assert run(*CONFIRM, "--fixed", "cluster") == str(expected)


def test_confirm_across_the_groups_that_grew_the_tree(run, table):
    run(*FIT, "--method", "stacked", "--center-by", "cluster", "--save", "tree.ctreemi")
    tree = ctreemi.load("tree.ctreemi")
    across = str(ctreemi.confirm(tree, table, 3, seed=0, fixed=False))
    assert run(*CONFIRM, "--no-fixed") == across != run(*CONFIRM)
    with pytest.raises(SystemExit, match="2"):
        run(*CONFIRM, "--no-fixed", "--fixed", "cluster")


def test_confirm_within(run, table, tree):
    expected = ctreemi.confirm_within(tree, table, m=3, seed=0, cluster="cluster")
    arguments = [*CONFIRM, "--within", "--cluster", "cluster"]
    assert run(*arguments) == str(expected)
    assert len(json.loads(run(*arguments, "--json"))["summary"]) == len(expected.summary)
