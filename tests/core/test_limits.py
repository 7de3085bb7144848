"""Input at a stated limit works, and input past it is refused. benchmarks/limits.py times that."""

import numpy as np
import pandas as pd
import pytest
from limits import discontinued, ladder, past_limits
from numpy.testing import assert_array_equal

import ctreemi
from ctreemi._io.saved import archive


def test_input_past_a_limit_is_refused(tmp_path):
    for _, call, message in past_limits(tmp_path):
        with pytest.raises(ValueError, match=message):
            call()


def test_the_deepest_tree_prints_predicts_and_saves(tmp_path):
    ladder(10_001).save(tmp_path / "deep")
    tree = ctreemi.load(tmp_path / "deep")
    assert tree.depth == 10_000
    assert_array_equal(tree.predict({"x": range(10_001)}).round(), np.arange(10_001) % 2)
    assert str(tree).count("mean") == len(tree.node_table()) == 10_001


def test_conditions_that_each_read_two_others():
    """The last reaches the first by a hundred million ways."""
    leaves = discontinued(40).node_table()
    assert leaves.loc[leaves["mean"] == 9, "effective_n"].tolist() == [10]


def test_the_most_imputations():
    table = pd.DataFrame({"x": [np.nan, *range(29)], "y": np.arange(30) > 14})
    assert ctreemi.ctree_mi("y ~ x", table, 10_000, seed=1).n_leaves == 2


def test_a_hundred_thousand_levels():
    level = np.arange(400_000) % 100_000
    tree = ctreemi.arrays.ctree(level[:, None], level % 2, nominal=[0])
    assert_array_equal(tree.predict(level[:, None]), level % 2)


def test_a_file_too_large_to_open_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MOST_BYTES", 10_000)
    with pytest.raises(ValueError, match="a file holds at most"):
        ctreemi.impute(ctreemi.datasets.airquality(), seed=1).save(tmp_path / "large")
    assert not list(tmp_path.iterdir())
