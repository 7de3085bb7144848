import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from samples import mixed_table
from scipy import stats

import ctreemi
from ctreemi import simulation
from ctreemi.simulation import Split
from ctreemi.simulation._truth import OUTCOMES

TABLE = mixed_table(0, 20_000)
TRUTH = Split("x1", 0, 0.0, Split("x2", {"a", "c"}, 3.0, 6.0))
GRID = {"n": [60, 100], "mechanism": ["mcar", "mar"], "m": 3}


@pytest.mark.parametrize("mechanism", ["mcar", "mar", "mnar"])
def test_holes_have_their_rate_and_their_cause(mechanism):
    causes = ["y"] if mechanism == "mar" else None
    holed = ctreemi.ampute(TABLE, 0.2, mechanism, columns=["x", "g"], causes=causes, seed=1)
    holes = holed.isna()
    pd.testing.assert_frame_equal(holed, TABLE.mask(holes))
    assert holes.mean().tolist() == pytest.approx([0.2, 0, 0.2, 0, 0, 0, 0], abs=0.01)
    design = np.column_stack([np.ones(20_000), TABLE["y"], TABLE["x"]])
    slopes = np.linalg.lstsq(design, holes["x"])[0][1:]
    assert (np.abs(slopes) > 0.03).tolist() == [mechanism == "mar", mechanism == "mnar"]


def test_patterns_and_shapes():
    patterns = [["x", "y"], ["count"]]
    holed = ctreemi.ampute(
        TABLE, 0.4, "mar", patterns=patterns, causes={"o": 2}, shape="tail", seed=1
    )
    found = ctreemi.diagnostics.patterns(holed)
    assert (found.index / 20_000).tolist() == pytest.approx([0.6, 0.2, 0.2], abs=0.012)
    by_level = holed.isna().any(axis=1).groupby(TABLE["o"], observed=True).mean()
    assert by_level[["none", "high"]].min() > by_level[["low", "mid"]].max() + 0.1
    with pytest.raises(ValueError, match="get no holes"):
        ctreemi.ampute(TABLE, mechanism="mar")


@pytest.mark.parametrize("outcome", [kind for kind in OUTCOMES if kind != "count"])
def test_the_true_tree_is_found_in_its_own_tables(outcome):
    table = simulation.draw_table(
        TRUTH, 8000, 4, nominal=["x2"], ordered=["x3"], outcome=outcome, seed=1
    )
    assert table["x1"].corr(table["x4"]) == pytest.approx(0.3, abs=0.03)
    formula = "Surv(y, event) ~ ." if outcome == "survival" else "y ~ ."
    scores = simulation.score_tree(ctreemi.ctree(formula, table, alpha=1e-4), TRUTH, table)
    assert (scores["exact"], scores["leaves"]) == (1, 3)
    assert scores["ari"] > 0.98
    if outcome in ("numeric", "skewed"):
        assert scores["error"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("shape", "false", "exact"),
    [
        (0.0, 0, 0),
        (Split("x1", 0, 0, 50), 0, 0),
        (Split("x1", 0, Split("x2", {"a"}, 0, 5), 50), 1, 0),
        (Split("x1", 0, 0, Split("x1", 1, 50, 55)), 1, 0),
        (Split("x2", {"a", "c"}, Split("x1", 0, 0, 5), Split("x1", 0, 50, 55)), 0, 1),
    ],
)
def test_false_splits(shape, false, exact):
    table = simulation.draw_table(shape, 4000, 3, nominal=["x2"], correlation=0, seed=1)
    scores = simulation.score_tree(ctreemi.ctree("y ~ .", table, alpha=1e-6), TRUTH, table)
    assert (scores["false_splits"], scores["exact"]) == (false, exact)


def normal_sample(condition, rng):
    return rng.normal(condition["mu"], size=25)


def t_test(sample, rng):
    found, interval = (
        stats.ttest_1samp(sample, 0),
        stats.ttest_1samp(sample, 0).confidence_interval(),
    )
    return {
        "estimate": sample.mean(),
        "lower": interval.low,
        "upper": interval.high,
        "p_value": found.pvalue,
    }


def test_performance_agrees_with_theory():
    study = ctreemi.simulate({"mu": [0, 0.5]}, 600, normal_sample, t_test)
    found = study.performance(lambda condition: condition["mu"]).set_index(["mu", "measure"])
    power = stats.nct.sf(stats.t.ppf(0.975, 24), 24, 2.5)
    expected = [0, 0.2, 0.04, 0.95, 0.05, 0, 0.2, 0.04, 0.95, power]
    assert (np.abs(found["mean"] - expected) < 3.5 * found["mcse"]).all()
    assert found["mcse"][0, "bias"] == pytest.approx(0.2 / np.sqrt(600), rel=0.1)
    assert ctreemi.plots.study(study.summary(), "estimate", "mu").axes[0].has_data()


def spoil(sample, rng):
    if sample[0] > 1:
        raise ArithmeticError("too large")
    sample[:] = 0
    return rng.random()


def test_failures_are_recorded_and_methods_see_the_same_data():
    study = ctreemi.simulate({"mu": 0}, 40, normal_sample, {"a": spoil, "b": lambda x, _: x[0]})
    firsts = study.results.query("method == 'b'")["value"].to_numpy()
    assert firsts.tolist() == [study.replay({"mu": 0}, r)[0] for r in range(40)]
    assert study.failures["replicate"].tolist() == np.flatnonzero(firsts > 1).tolist()
    assert set(study.failures["error"]) == {"ArithmeticError: too large"}
    assert study.summary()["failed"].tolist() == [np.sum(firsts > 1), 0]
    with pytest.raises(ArithmeticError):
        study.replay({"mu": 0}, int(np.argmax(firsts)), "a")


def test_replicates_that_run_in_step_give_what_each_gives_alone():
    condition = {"n": 12, "p": 4, "m": 3, "rate": 0.5}
    methods = {name: simulation.METHODS[name] for name in ("listwise", "calibrated", "stacked")}
    study = ctreemi.simulate(condition, 23, analyse=methods)
    assert 0 < len(study.failures) < 23
    assert study.results.groupby(["replicate", "method"]).ngroups == 69
    for (replicate, method), rows in study.results.groupby(["replicate", "method"]):
        if rows["error"].notna().any():
            with pytest.raises(ValueError, match="no row"):
                study.replay(condition, replicate, method)
        else:
            found = dict(zip(rows["measure"], rows["value"], strict=True))
            assert found == study.replay(condition, replicate, method)


@pytest.fixture(scope="module")
def serial():
    return ctreemi.simulate(GRID, 12, seed=5).results


def test_more_conditions_and_replicates_change_no_earlier_result(serial, tmp_path):
    few = ctreemi.simulate(
        {"m": 3, "mechanism": "mar", "n": 100}, 5, seed=5, folder=tmp_path
    ).results
    expected = serial.query("mechanism == 'mar' and n == 100 and replicate < 5")
    pd.testing.assert_frame_equal(few, expected.reset_index(drop=True), check_exact=True)
    extended = ctreemi.simulate(GRID, 12, seed=5, folder=tmp_path, n_jobs=2)
    pd.testing.assert_frame_equal(extended.results, serial, check_exact=True)
    for changed in ({"seed": 6}, {"seed": 5, "analyse": spoil}):
        with pytest.raises(ValueError, match="different design"):
            ctreemi.simulate(GRID, 12, folder=tmp_path, **changed)


def test_a_killed_study_resumes(serial, tmp_path):
    script = f"import ctreemi; ctreemi.simulate({GRID}, 3000, seed=5, folder='.')"
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as process:
        while (
            not (tmp_path / "study.sqlite").exists()
            or simulation.open_study(tmp_path).results.empty
        ):
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    resumed = ctreemi.simulate(GRID, 12, seed=5, folder=tmp_path)
    pd.testing.assert_frame_equal(resumed.results, serial, check_exact=True)


@pytest.mark.filterwarnings("ignore")
def test_dask_gives_the_same_results_though_a_worker_dies(serial, tmp_path):
    def generate_or_die(condition, rng):
        try:
            if condition["n"] == 100:
                (tmp_path / "died").touch(exist_ok=False)
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        except FileExistsError:
            pass
        return simulation.generate(condition, rng)

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(
        n_workers=2, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options
    ) as client:
        study = ctreemi.simulate(GRID, 12, generate_or_die, seed=5, client=client)
    assert (tmp_path / "died").exists()
    pd.testing.assert_frame_equal(study.results, serial, check_exact=True)


def test_a_version_1_study_opens(tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "study-1.sqlite"
    (tmp_path / "study.sqlite").write_bytes(stored.read_bytes())
    summary = simulation.open_study(tmp_path).summary()
    assert summary[["mu", "mean", "runs"]].to_numpy().tolist() == [[1, 1, 2], [2, 2, 2]]


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"rte": [0.1]}, "Did you mean 'rate'"),
        ({"method": [1]}, "own column"),
        ({"n": [[1]]}, "numbers or text"),
        ({"n": []}, "at least one"),
    ],
)
def test_bad_designs(conditions, message):
    with pytest.raises(ValueError, match=message):
        ctreemi.simulate(conditions, 1)
