import numpy as np
import pytest

import ctreemi
from ctreemi.simulation import Split, draw_table


def test_a_trial_has_its_arms_effects_and_baseline():
    truth = Split("x1", 0, -1.0, 2.0)
    table = draw_table(truth, 20_000, 2, treated=0.25, baseline={"x2": 0.5}, seed=1)
    terms = [table["arm"] * (table["x1"] <= 0), table["arm"] * (table["x1"] > 0), table["x2"]]
    assert table["arm"].mean() == pytest.approx(0.25, abs=0.01)
    assert np.linalg.lstsq(np.transpose(terms), table["y"])[0] == pytest.approx([-1, 2, 0.5], 0.06)
    counts = draw_table(0.0, 20_000, 1, outcome="count", baseline=truth, seed=1)
    assert counts.groupby(counts["x1"] > 0)["y"].mean().tolist() == pytest.approx(
        np.exp([-1, 2]), 0.05
    )


@pytest.mark.parametrize("outcome", ["numeric", "binary", "count", "survival"])
def test_every_method_is_scored_on_a_trial(outcome):
    factors = {"n": 1500, "p": 3, "treated": 0.4, "effect": 1.5, "rate": 0.1, "m": 3}
    study = ctreemi.simulate(factors | {"outcome": outcome, "prognosis": 0.5}, 1, seed=1)
    assert study.failures.empty
    agreement = study.results.query("measure == 'ari'").set_index("method")["value"]
    assert set(agreement.index) == set(ctreemi.simulation.METHODS)
    assert agreement["calibrated"] > 0.4
