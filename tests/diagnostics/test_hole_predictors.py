import numpy as np
import pandas as pd
import pytest

from ctreemi import diagnostics
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Variable
from ctreemi._data.encoding import encode_table
from ctreemi._tree.controls import Controls
from ctreemi.diagnostics import _hole_tests


def odd_table(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(7, n))
    table = pd.DataFrame(
        {
            "plain": x[0],
            "far": 1e12 + x[1],
            "tiny": 1e-12 * x[2],
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta((100 * x[3]).round(), "D"),
            "group": pd.Categorical(rng.choice(list("abde"), n), list("abcde")),
            "grade": pd.Categorical(rng.choice(list("xz"), n), list("xyz"), ordered=True),
            "truth": pd.array(x[4] > 0, "boolean"),
        }
    )
    table = table.mask(rng.random(table.shape) < 0.3)
    # One has the very holes of another column, and one is observed only in those holes.
    return table.assign(
        along=np.where(table["plain"].isna(), np.nan, x[5]),
        instead=np.where(table["plain"].isna(), x[6], np.nan),
        whole=x[0] + x[1],
    )


def root_tests(table):
    """What a tree finds in its root, with each column's holes as the outcome."""
    columns, n = encode_table(table), len(table)
    predictors = kernels.Columns(columns, n, 1)
    for name in table.columns[table.isna().any()]:
        outcome = Column(Variable(name), table[name].isna().to_numpy(float))
        outcomes = kernels.Columns([outcome], n, 1)
        grower = kernels.TreeGrower(predictors, outcomes, Controls(), kernels.TestSelector())
        tests = pd.DataFrame(grower.test_node()).assign(column=name, predictor=table.columns)
        yield tests.dropna().sort_values(["p_value", "statistic"], ascending=[True, False])


@pytest.mark.parametrize("n", [40, 500])
def test_the_tests_are_a_tree_s(n, monkeypatch):
    monkeypatch.setattr(_hole_tests, "_CELLS_PER_BLOCK", 1)
    table = odd_table(n, seed=n)
    table = table.join(table[["plain", "tiny"]].pow(2).add_suffix(" squared"))
    table = table.join(pd.DataFrame(np.random.default_rng(0).normal(size=(n, 9))).add_prefix("z"))
    found = diagnostics.hole_predictors(table)
    expected = pd.concat(root_tests(table), ignore_index=True)[found.columns]
    pd.testing.assert_frame_equal(found, expected, rtol=1e-8, atol=1e-12)


def test_equal_tests_keep_the_columns_order():
    table = odd_table(60, seed=1)
    copies = {f"copy {k}": table["group"] for k in range(40)}
    found = diagnostics.hole_predictors(table.assign(**copies)).query("column == 'plain'")
    assert [name for name in found["predictor"] if name in copies] == list(copies)


@pytest.mark.parametrize("columns", [{"a": [1.0, 2, 3]}, {"a": [1, None, 1]}, {"a": []}])
def test_nothing_to_test(columns):
    found = diagnostics.hole_predictors(columns)
    assert found.empty
    assert list(found) == ["column", "predictor", "statistic", "df", "p_value"]


def test_a_huge_value_is_refused():
    with pytest.raises(ValueError, match="'b' holds inf, or a value beyond"):
        diagnostics.hole_predictors({"a": [1, None, 3], "b": [1e300, 2, 3]})
