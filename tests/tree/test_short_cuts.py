import numpy as np
import pandas as pd
import pytest

import ctreemi


def stump(left, right):
    x = pd.Series([*left, *right]).repeat(10).reset_index(drop=True)
    frame = pd.DataFrame({"x": x, "y": (x.index >= 10 * len(left)).astype(float)})
    return ctreemi.ctree("y ~ x", frame, stump=True)


@pytest.mark.parametrize(
    ("left", "right", "shown"),
    [
        ([-1, -0.353509], [-0.31], "x <= -0.35"),
        ([-1, -0.353509], [0.2], "x <= 0"),
        ([0, 1.23456781], [1.23456792], "x <= 1.2345679"),
        ([0, 1.2345], [1.3], "x <= 1.24"),
        ([5, 6.9], [7.4], "x <= 6.9"),
        ([12345, 12346], [12400], "x <= 12346"),
        ([0, 1.2345e-9], [1.4e-9], "x <= 1.3e-09"),
        ([1], [2], "x = 1"),
        (
            pd.to_datetime(["2020-01-01 00:00", "2020-01-05 13:07"]),
            pd.to_datetime(["2020-01-06 09:00"]),
            "x <= 2020-01-06",
        ),
    ],
)
def test_the_fewest_digits(left, right, shown):
    assert stump(left, right).splits["left"][0] == shown


@pytest.mark.parametrize("fit", [ctreemi.ctree, ctreemi.ctree_mi, ctreemi.ctree_stacked])
def test_short_cuts_divide_the_rows_alike_and_are_saved(fit, tmp_path):
    a, b, noise = np.random.default_rng(1).normal(size=(3, 500))
    frame = pd.DataFrame({"a": a, "b": b, "y": a + b + noise / 4, "z": np.where(a > 2, np.nan, b)})
    data = frame.copy() if fit is ctreemi.ctree else ctreemi.impute(frame, 2, seed=1)
    tree = fit("y ~ a + b", data)
    if fit is ctreemi.ctree:
        data.loc[:, ["a", "b"]] = 0.0  # the user's table is theirs to change
    tree.save(tmp_path / "tree.ctreemi")
    for one in (tree, tree.prune(2), ctreemi.load(tmp_path / "tree.ctreemi").prune(2)):
        rows = {1: frame}
        for split in one.splits.itertuples():
            own, cut = rows[split.node_id], split.left.split()[-1]
            is_left = own[split.variable] <= split.threshold
            assert is_left.equals(own[split.variable] <= float(cut))
            assert len(cut.partition(".")[2]) <= 4
            assert split.threshold in own[split.variable].to_numpy()
            rows |= dict(zip(split.children, (own[is_left], own[~is_left]), strict=True))


def test_exports_keep_the_exact_cut():
    tree = stump([-1, -0.353509], [0.2])
    assert all("-0.353509" in text for text in (tree.to_rules(), tree.to_sql(), tree.to_python()))
    assert tree.apply({"x": [-0.1]}).tolist() == [3]
