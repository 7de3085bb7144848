import numpy as np
import pandas as pd
import pytest

import ctreemi
from ctreemi.simulation import Split, draw_sample

TABLE = draw_sample(
    Split("x1", 0, 0.0, 1.5), 400, 3, clusters=8, icc=0.5, between={"x2": 1}, seed=1
).rename(columns={"cluster": "site"})
HOLED = ctreemi.ampute(TABLE, 0.2, columns=["x1", "y"], seed=1)
FRAMES = list(ctreemi.impute(HOLED, 3, seed=1))


def stacked(formula, data, **options):
    return ctreemi.ctree_stacked(formula, data, verbose=False, **options)


def by_hand(frame, *outcomes):
    means = frame.groupby("site")[list(outcomes)].transform("mean")
    return frame.assign(**{y: frame[y] - means[y] for y in outcomes}).drop(columns="site")


def assert_same(tree, expected):
    assert expected.n_leaves > 1
    pd.testing.assert_frame_equal(tree.splits, expected.splits)
    np.testing.assert_allclose(tree.predict(TABLE), expected.predict(TABLE), atol=1e-12)


@pytest.mark.parametrize("outcomes", [["y"], ["y", "x3"]])
def test_each_imputation_is_centred_on_its_own_means(outcomes):
    formula = " + ".join(outcomes) + " ~ ."
    expected = stacked(formula, [by_hand(frame, *outcomes) for frame in FRAMES])
    assert_same(stacked(formula, FRAMES, center_by="site"), expected)
    imputations = ctreemi.Imputations.from_frames(FRAMES, HOLED)
    assert_same(stacked(formula + " - site", imputations, center_by=TABLE["site"]), expected)


def test_arrays_are_centred_alike():
    X = np.array([frame[["x1", "x2", "x3"]] for frame in FRAMES])
    y = np.array([frame["y"] for frame in FRAMES])
    tree = ctreemi.arrays.ctree_stacked(X, y, center_by=TABLE["site"].to_numpy())
    expected = stacked("y ~ .", FRAMES, center_by="site")
    np.testing.assert_allclose(tree.node_table()["mean"], expected.node_table()["mean"])
    assert "centred on its mean in each group," in str(tree)


def test_two_levels_count_as_0_and_1_in_new_rows_too(tmp_path):
    numbers = [frame.assign(y=1.0 * (frame["y"] > 1)) for frame in FRAMES]
    words = [frame.assign(y=np.where(frame["y"], "yes", "no")) for frame in numbers]
    stacked("y ~ .", words, center_by="site").save(tmp_path / "tree.ctreemi")
    tree = ctreemi.load(tmp_path / "tree.ctreemi")
    expected = stacked("y ~ .", [by_hand(frame, "y") for frame in numbers])
    assert_same(tree, expected)
    pd.testing.assert_frame_equal(
        ctreemi.confirm(tree, words[0]).splits,
        ctreemi.confirm(expected, numbers[0], fixed="site").splits,
    )


def test_one_table_is_centred_on_its_observed_outcomes():
    with pytest.warns(ctreemi.SingleTableWarning):
        tree = stacked("y ~ .", HOLED, center_by="site")
    assert_same(tree, ctreemi.ctree("y ~ .", by_hand(HOLED, "y")))
    assert "centred" in str(tree)


def test_every_account_of_the_tree_says_so(tmp_path):
    tree = ctreemi.prune_stack_m(stacked("y ~ .", FRAMES, center_by="site", prune=False))
    tree.save(tmp_path / "tree.ctreemi")
    for one in (tree, tree.prune([1]), ctreemi.load(tmp_path / "tree.ctreemi")):
        for text in (str(one), one.report()):
            assert "centred on its mean in each group of site, in each imputation" in text
    assert "centred" not in stacked("y ~ .", FRAMES).report()


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("y ~ x1", {"y": list("abcd") * 100}, "'y' has 4 levels"),
        ("y ~ x1", {"y": pd.date_range("2020", periods=400)}, "'y' has dates"),
        ("y ~ x1", {"y": np.inf}, "infinite"),
        ("Surv(y, event) ~ x1", {"y": TABLE["y"].abs(), "event": 1}, "censored time"),
        ("x2 ~ x1", {}, "'x2' is constant within every group"),
        ("y ~ x1", {"site": TABLE["site"].shift()}, "center_by must be known"),
    ],
)
@pytest.mark.filterwarnings("ignore::ctreemi.IncompleteWarning")
def test_what_cannot_be_centred(formula, change, message):
    with pytest.raises(ValueError, match=message):
        stacked(formula, [frame.assign(**change) for frame in FRAMES], center_by="site")
