"""A drawn table gives the same results whether or not it has become a frame."""

import copy
import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest

import ctreemi
from ctreemi import simulation


def drawn(**levels):
    condition = {"n": 150, "p": 5, "m": 3, "mixed": True, "effect": 2} | levels
    return simulation.generate(condition, np.random.default_rng(1))


@pytest.mark.parametrize(
    "levels",
    [
        {"mechanism": "mar"},
        {"outcome": "survival"},
        {"outcome": "nominal", "mechanism": "mnar"},
        {"outcome": "ordered", "holes": "outcome"},
        {"outcome": "binary", "treated": 0.5},
    ],
)
def test_frames_give_the_same_results(levels):
    encoded, framed = drawn(**levels), dataclasses.replace(drawn(**levels))
    assert all(isinstance(vars(framed)[name], pd.DataFrame) for name in ("data", "test"))
    for formula in (encoded.formula, encoded.formula.replace(".", "x4")):
        encoded.formula = framed.formula = formula
        for method in (simulation.METHODS[name] for name in ("calibrated", "uncorrected")):
            assert method(encoded, None) == method(framed, None)
    assert not any(isinstance(one, pd.DataFrame) for one in vars(encoded).values())
    pd.testing.assert_frame_equal(encoded.imputations.to_long(), framed.imputations.to_long())


def test_the_default_tables_are_those_of_the_public_functions():
    sample, rng = drawn(mechanism="mar", outcome="survival"), np.random.default_rng(1)
    both = simulation.draw_table(sample.truth, 300, 5, nominal=["x4"], outcome="survival", seed=rng)
    data = ctreemi.ampute(both[:150], 0.3, "mar", columns=["x1", "x2", "x3", "x4"], seed=rng)
    for found, expected in [(sample.data, data), (sample.test, both[150:])]:
        pd.testing.assert_frame_equal(found, expected)


def test_a_changed_frame_is_the_sample_s_table_and_no_copy_s():
    sample = drawn()
    twin, pickled = copy.deepcopy(sample), pickle.loads(pickle.dumps(sample))
    sample.data.loc[:9, "x5"] = np.nan
    assert "x5" in sample.imputations.methods
    assert all(x["x5"].notna().all() for x in (sample.complete, twin.data, pickled.data))


def test_imputations_of_a_drawn_table_can_be_saved(tmp_path):
    imputations = drawn(outcome="survival").imputations
    imputations.save(tmp_path / "drawn.ctreemi")
    pd.testing.assert_frame_equal(ctreemi.load(tmp_path / "drawn.ctreemi")[1], imputations[1])


def test_a_remembered_condition_hides_no_mistake():
    drawn(n=1)
    for n in (True, [100, 200]):
        with pytest.raises(ValueError, match=r"\bn\b"):
            drawn(n=n)
