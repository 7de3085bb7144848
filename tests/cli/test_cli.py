import io
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import ctreemi
from ctreemi.cli import main

AIR = ctreemi.datasets.airquality()
FIT = ["fit", "air.csv", "--formula", "Ozone ~ ."]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    AIR.to_csv("air.csv", index=False)

    def run(*arguments, status=0):
        assert main(arguments) == status
        printed = capsys.readouterr()
        assert not (printed.out if status else printed.err)
        return printed.err if status else printed.out

    return run


def test_fit_prints_the_library_s_tree(run):
    expected = f"{ctreemi.ctree_mi('Ozone ~ .', AIR, seed=1)}\n"
    assert run(*FIT, "--seed", "1") == run("demo") == expected
    AIR.iloc[:, ::-1].rename(columns={"Ozone": "OZONE"}).to_excel("air.xlsx", index=False)
    assert run("fit", "air.xlsx", "-f", "Ozone ~ .", "--seed", "1") == expected
    assert "2 leaves" in run(*FIT, "--method", "ctree", "--control", "stump=True", "missing=search")


def test_outputs(run):
    found = json.loads(
        run(*FIT, "--json", "--plot", "t.png", "--report", "r.html", "--save", "t.ctreemi")
    )
    tree = ctreemi.load("t.ctreemi")
    assert [split["p_value"] for split in found["splits"]] == tree.splits["p_value"].tolist()
    assert Path("t.png").read_bytes().startswith(b"\x89PNG")
    assert "Methods" in Path("r.html").read_text("utf-8")
    predicted = pd.read_csv(io.StringIO(run("predict", "t.ctreemi", "air.csv")))
    assert predicted["predicted_Ozone"].tolist() == pytest.approx(tree.predict(AIR).tolist())
    assert "[1] Temp: confirmed" in run(
        "confirm", "t.ctreemi", "air.csv", "--save", "pruned.ctreemi"
    )
    assert ctreemi.load("pruned.ctreemi").n_leaves > 1


@pytest.mark.parametrize("name", ["imputed.csv", "imputed.sav", "imputed.ctreemi"])
def test_impute_then_fit(run, name):
    run("impute", "air.csv", "-m", "4", "--seed", "2", "-o", name)
    expected = ctreemi.ctree_stacked("Ozone ~ .", ctreemi.impute(AIR, 4, seed=2), verbose=False)
    assert run("fit", name, "-f", "Ozone ~ .", "--method", "stacked") == f"{expected}\n"


def test_missing(run):
    printed = run("missing", "air.csv")
    assert "72.5% of the rows are complete" in printed
    assert "Holes in Ozone depend on Month" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "none.csv", "-f", "y ~ ."], "There is no file none.csv"),
        (["fit", "air.csv", "-f", "Ozon ~ ."], "Did you mean 'Ozone'"),
        ([*FIT, "--save", "./air.csv"], "is an input"),
        ([*FIT, "--plot", "a.svg", "--report", "a.svg"], "named twice"),
        ([*FIT, "--plot", "t.xyz"], "'xyz' is not supported"),
        ([*FIT, "--control", "maxdept=2"], "Did you mean 'maxdepth'"),
        (["impute", "air.csv", "-o", "no/where.csv"], "there is no folder"),
        (["predict", "air.csv", "air.csv"], "not a readable ctreemi file"),
    ],
)
def test_bad_input_gives_one_line_and_changes_no_file(run, arguments, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    (line,) = run(*arguments, status=1).splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.filterwarnings("default")
def test_impute_says_when_an_order_of_levels_is_lost(run, capsys):
    assert main(["impute", "air.csv", "-m", "1", "--ordered", "Month", "-o", "a.csv"]) == 0
    assert "'Month' are ordered" in capsys.readouterr().err


def test_a_control_keeps_its_case(run):
    assert "random" in run(*FIT, "--json", "--control", 'missing={"Solar.R":"random"}')


def test_a_listed_file_is_an_input_too(run):
    for k, table in enumerate(ctreemi.impute(AIR, 2, seed=1)):
        table.to_csv(f"i{k}.csv", index=False)
    Path("list.dat").write_text("i0.csv\ni1.csv\n", "utf-8")
    assert "is an input" in run("fit", "list.dat", *FIT[2:], "--report", "i0.csv", status=1)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a POSIX shell and a full device")
@pytest.mark.parametrize(
    "command",
    [
        "{} demo >&-",
        "{} demo > /dev/full",
        "{} impute air.csv -m 200 | head -c 1 > /dev/null",
        *(f"ulimit -f 8; {{}} impute air.csv -o out.{x}" for x in ("sav", "xlsx", "ctreemi")),
    ],
)
def test_output_that_cannot_be_written_gives_one_line(run, command):
    line = command.format(f"'{sys.executable}' -B -m ctreemi")
    done = subprocess.run(line, shell=True, capture_output=True, encoding="utf-8", check=False)
    (message,) = done.stderr.splitlines()
    assert message.startswith("ctreemi: Cannot")
    assert [path.name for path in Path().iterdir()] == ["air.csv"]


def test_a_missing_extra_names_its_install_command(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    assert 'pip install ".[files]"' in run("impute", "air.csv", "-o", "a.sav", status=1)


def test_the_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"ctreemi {ctreemi.__version__}\n"


def test_a_control_without_its_leading_zero(run):
    assert run(*FIT, "--control", "minprob=.3") == run(*FIT, "--control", "minprob=0.3")


def test_bad_options_are_refused_before_any_work(run):
    saving = [*FIT, "--save", "t.ctreemi"]
    assert "needs --plot" in run(*saving, "--plot-options", "depth=1", status=1)
    assert "layout" in run(*saving, "--plot", "t.png", "--plot-options", "layot=x", status=1)
    assert not Path("t.ctreemi").exists()
    assert ".parquet" in run("predict", "t.ctreemi", "air.csv", "-o", "p.pdf", status=1)


def test_a_saved_file_that_is_not_there(run):
    assert "There is no file t.ctreemi" in run("predict", "t.ctreemi", "air.csv", status=1)


def test_auxiliary_columns_where_nothing_is_imputed(run):
    assert "'. - Day'" in run(*FIT, "--method", "ctree", "--auxiliary", "Day", status=1)


def test_confirm_finds_an_auxiliary_column_in_another_case(run):
    run("fit", "air.csv", "-f", "Ozone ~ Temp", "--save", "t.ctreemi")
    confirm = ["confirm", "t.ctreemi", "air.csv", "--auxiliary"]
    assert run(*confirm, "wind") == run(*confirm, "Wind")


def test_predictions_that_would_read_as_holes_are_not_printed(run):
    table = AIR.assign(zone=AIR["Temp"].gt(80).map({True: "NA", False: "EU"}))
    ctreemi.ctree("zone ~ Temp", table).save("t.ctreemi")
    assert "'NA'" in run("predict", "t.ctreemi", "air.csv", status=1)


def test_the_program_starts_without_the_heavy_libraries(tmp_path):
    script = (
        "import runpy, sys\n"
        "try: runpy.run_module('ctreemi', run_name='__main__')\n"
        "finally: print(*sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "demo"],
        cwd=tmp_path,
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    assert "Calibrated tree" in done.stdout
    heavy = {"scipy.stats", "scipy.optimize", "matplotlib", "sklearn", "ctreemi.simulation"}
    assert heavy.isdisjoint(done.stdout.split())


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"ctreemi {ctreemi.__version__}\n"
