import calibration
import conditions
import numpy as np
import pandas as pd
import pytest
from conditions import Condition
from numpy.testing import assert_allclose, assert_array_equal
from samples import OUTCOMES, assert_same_tree, formula_for, mixed_table, with_holes
from scipy import stats

import ctreemi
from ctreemi.simulation import Split, score_tree

TABLE = with_holes(mixed_table(0, 500))
TREE = ctreemi.ctree_mi("y ~ .", TABLE, 10, seed=1)


def most_by_chance(rate, runs):
    """The count that a true rate exceeds in under one simulation in 500."""
    return stats.binom.isf(0.002, runs, rate)


def test_the_observed_test_never_sees_an_imputed_value():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 3)), columns=["a", "b", "y"])
    table["y"] += 5 * (table["a"] > 0)
    holed = table.mask(np.arange(600)[:, None] % 10 == [0, 1, 2])
    honest = [table] * 3
    leaky = [table.assign(b=holed["b"].fillna(3 * table["y"] + k)) for k in range(3)]
    trees = [
        ctreemi.ctree_mi("y ~ .", ctreemi.Imputations.from_frames(frames, holed))
        for frames in (honest, leaky)
    ]
    assert trees[1].splits["variable"].tolist() == ["a"]
    assert_array_equal(*(tree.tests["p_observed"] for tree in trees))
    assert "b" in ctreemi.ctree_stacked("y ~ .", leaky, verbose=False).splits["variable"].tolist()


@pytest.mark.parametrize("kind", OUTCOMES)
def test_without_holes_it_begins_as_ctree_does(kind):
    table, formula = mixed_table(2, 400, OUTCOMES[kind]), formula_for(OUTCOMES[kind])
    tree = ctreemi.ctree_mi(formula, table, 2, maxdepth=1)
    assert_array_equal(tree.apply(table), ctreemi.ctree(formula, table, maxdepth=1).apply(table))
    assert_allclose(tree.splits["fmi"], 0, atol=1e-12)
    assert not tree.node_table()["share_imputed"].any()


def test_a_u_shape_is_found():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(500, 4)), columns=["x", "u", "v", "y"])
    table["y"] += 1.5 * (table["x"].abs() > 0.7)
    splits = ctreemi.ctree_mi("y ~ .", with_holes(table), 5, seed=1).splits
    assert splits["variable"].tolist() == ["x", "x"]
    assert_allclose(np.sort(splits["threshold"]), [-0.7, 0.7], atol=0.1)
    assert ctreemi.ctree("y ~ .", table).n_leaves == 1


@pytest.mark.parametrize(("left", "right"), [(2.0, 1.0), (1.0, 2.0)])
@pytest.mark.parametrize("first", [-1, 1])
def test_a_u_shape_is_scored_whichever_cut_comes_first(left, right, first):
    x = np.linspace(-3, 3, 300)
    table = pd.DataFrame({"x": x, "y": left * (x <= -1) + right * (x > 1)})
    truth = Split("x", -1, left, Split("x", 1, 0.0, right))
    if first == 1:
        truth = Split("x", 1, Split("x", -1, left, 0.0), right)
    tree = ctreemi.ctree_mi("y ~ x", table, 2)
    assert tree.splits["threshold"][0] == pytest.approx(-1 if left > right else 1, abs=0.03)
    whole, stump = (
        score_tree(one, truth, table) for one in (tree, tree.prune(tree.splits["node_id"][1]))
    )
    assert (whole["exact"], whole["false_splits"]) == (1, 0)
    assert (stump["exact"], stump["false_splits"]) == (0, 0)


def tree_with_a_band(step, start):
    """A step at x = 1000, and a band of 30 rows that lies 2.5 above the right side."""
    x = np.arange(2000.0)
    y = step * (x >= 1000) + np.tile([-1, 1], 1000) + 2.5 * ((x >= start) & (x < start + 30))
    return ctreemi.ctree_mi("y ~ x", {"x": x, "y": y}, 2)


def test_a_sliver_that_only_repairs_a_cut_is_refused():
    tree = tree_with_a_band(step=0.7, start=1000)
    assert tree.splits["threshold"].tolist() == [pytest.approx(1000, abs=2)]
    assert tree.tests.query("node_id == 3")["p_value"].item() < 0.05


@pytest.mark.parametrize(("step", "start"), [(5, 1000), (0.7, 1970)])
def test_a_thin_band_is_kept_beside_a_sure_cut_or_far_from_any(step, start):
    cuts = tree_with_a_band(step, start).splits["threshold"]
    assert_allclose(np.sort(cuts), [1000, 1030 if start == 1000 else start], atol=2)


def table_in_blocks(rng, kind, effect):
    """x differs between the blocks far more than within them."""
    block = np.arange(400) // 20
    if kind == "nominal":
        x = np.where(rng.random(400) < 0.2, rng.integers(3, size=400), block % 3)
        x, signal = pd.Categorical(x), 3.0 * (x == 0)
    else:
        x = signal = 3 * rng.normal(size=20)[block] + rng.normal(size=400)
    y = effect * signal + rng.normal(size=20)[block] + rng.normal(size=400)
    return {"x": x, "u": rng.normal(size=400), "y": y, "block": block}


@pytest.mark.parametrize("kind", ["numeric", "nominal"])
def test_a_predictor_that_goes_with_the_blocks_is_tested_within_them(kind):
    rng = np.random.default_rng(0)

    def n_split(effect, runs):
        tables = (table_in_blocks(rng, kind, effect) for _ in range(runs))
        return sum(
            ctreemi.ctree_mi("y ~ x + u", one, 2, blocks="block").n_leaves > 1 for one in tables
        )

    assert n_split(0.3, 40) >= 30
    assert n_split(0, 200) <= most_by_chance(0.05, 200)


def test_the_blocks_own_means_are_not_missing_information():
    rng = np.random.default_rng(0)
    block, x = np.arange(400) // 20, rng.normal(size=400)
    table = with_holes(pd.DataFrame({"x": x, "y": 0.4 * x + rng.normal(size=400)}), columns=["x"])
    imputations, fmi = ctreemi.impute(table, 10, seed=1), []
    for offsets in (0, 10 * block):
        original, *frames = (one.assign(y=one["y"] + offsets) for one in (table, *imputations))
        shifted = ctreemi.Imputations.from_frames(frames, original)
        fmi.append(ctreemi.ctree_mi("y ~ x", shifted, blocks=block).tests["fmi"][0])
    assert fmi[1] == pytest.approx(fmi[0], abs=0.02)


def test_a_heavy_tail_does_not_pass_for_a_subgroup():
    rng = np.random.default_rng(0)
    splits = np.zeros(2)
    for _ in range(600):
        x, y = rng.lognormal(0, 1.5, size=(200, 10)), rng.random(200) < 0.04
        splits += [
            fit(x, y).n_leaves > 1 for fit in (ctreemi.arrays.ctree, ctreemi.arrays.ctree_mi)
        ]
    assert splits[1] <= most_by_chance(0.052, 600) < splits[0]


@pytest.mark.parametrize(
    "condition",
    [
        Condition(0, 200, m=5),
        Condition(0, 300, rate=0.45, cause="y", outcome="skewed", m=5),
        Condition(0, 2000, rate=0.45, cause="x and y", link="step", outcome_holes=True, m=5),
    ],
    ids=str,
)
def test_it_holds_its_level_where_stack_m_does_not(condition):
    ours, stacked = calibration.shares(condition, 200, ["calibrated", "stacked"])["any_false"]
    assert ours <= most_by_chance(0.05, 200) / 200
    assert stacked > ours


def test_it_recovers_the_tree_when_holes_depend_on_both_sides():
    condition = Condition(1, 10_000, cause="x and y", m=5)
    ours, stacked = calibration.shares(condition, 20, ["calibrated", "stacked"])["exact"]
    assert ours >= 0.8
    assert stacked <= 0.2


def test_columns_that_go_missing_together_do_not_hide_the_cause():
    condition, false = Condition(1, 20_000), 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        table = conditions.complete_table(condition, rng)
        holed = table.copy()
        holed.loc[rng.logistic(size=20_000) < table["y"] + table["z"] - 2, "x1":"x5"] = np.nan
        tree = ctreemi.ctree_mi("y ~ .", holed, 3, seed=1)
        false += score_tree(tree, condition.truth, table)["any_false"]
    assert false <= most_by_chance(0.14, 10)


def test_an_imputer_that_misses_an_interaction_does_not_bias_the_leaves():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.integers(2, size=8000), "b": rng.integers(2, size=8000)})
    table["y"] = 3 * table["a"] * table["b"] + rng.normal(size=8000)
    tree = ctreemi.ctree_mi(
        "y ~ .", with_holes(table, 0.3), 5, 0.001, seed=1, imputation={"method": {"y": "norm"}}
    )
    leaves = tree.node_table().set_index("node_id")
    assert_allclose(leaves["mean"], [0, 0, 3], atol=0.1)
    pooled = [one["y"][tree.apply(one) == leaves.index[-1]].mean() for one in tree.info.imputations]
    assert np.mean(pooled) < 2.8


def test_shifted_imputations_move_the_leaves():
    table = with_holes(mixed_table(0, 500), 0.4, columns=["y"])
    plain, shifted = (
        ctreemi.ctree_mi("y ~ g", table, 10, seed=1, maxdepth=1, imputation=settings).node_table()
        for settings in ({}, {"delta": {"y": 2}})
    )
    assert_allclose(shifted["mean"] - plain["mean"], 2 * plain["share_imputed"], atol=0.1)


@pytest.mark.parametrize("source", ["array", "frame", "imputations"])
def test_changing_the_data_after_a_fit_does_not_change_the_leaves(source):
    def fit(values):
        if source == "array":
            return ctreemi.arrays.ctree_mi(values[:, :3], values[:, 3], 3, seed=1)
        data = pd.DataFrame(values, columns=["x", "count", "skew", "y"], copy=False)
        data = data if source == "frame" else ctreemi.impute(data, 3, seed=1)
        return ctreemi.ctree_mi("y ~ x + count", data, 3, auxiliary="skew", seed=1)

    values = np.array(TABLE[["x", "count", "skew", "y"]], order="F")
    expected, tree = fit(values.copy()).node_table(), fit(values)
    values[:] = values[::-1] + 1
    assert len(expected) > 1
    pd.testing.assert_frame_equal(tree.node_table(), expected)


def test_each_leaf_tells_its_share_of_imputed_rows():
    leaves = TREE.node_table().set_index("node_id")
    for leaf, row in leaves.iterrows():
        used = [name for name in TABLE if f"{name} " in row["conditions"]]
        observed = np.sum(TREE.apply(TABLE.dropna(subset=["y", *used])) == leaf)
        assert row["share_imputed"] == pytest.approx(1 - observed / row["effective_n"])
    assert "conditional on the tree" in str(TREE)


def test_a_pure_leaf_has_an_interval():
    x = np.arange(100.0)
    leaves = ctreemi.ctree_mi("y ~ x", {"x": x, "y": x >= 50}).node_table()
    assert leaves["lower_True"][1] == pytest.approx(
        stats.binomtest(50, 50).proportion_ci(method="wilson").low
    )


def test_only_the_formula_s_columns_and_the_auxiliary_ones_are_imputed():
    table = TABLE.assign(id=range(500), notes=[[1]] * 500)
    assert_same_tree(ctreemi.ctree_mi("y ~ . - id - notes", table, 10, seed=1, n_jobs=2), TREE)
    tree = ctreemi.ctree_mi(
        "y ~ x + factor(count)", table, 3, auxiliary="g", imputation={"maxit": 2}
    )
    assert tree.info.imputations.methods == {
        "x": "match",
        "count": "polyreg",
        "g": "polyreg",
        "y": "match",
    }
    assert (
        "g" not in ctreemi.ctree_mi("y ~ .", TABLE, 3, auxiliary=["g"]).tests["variable"].tolist()
    )
    report = tree.report()
    assert "imputed 3 times" in report
    assert "2 sweeps" in report
    assert "Rubin DB (1987)" in report


def holes_that_follow_a_third_column():
    rng = np.random.default_rng(0)
    x, noise = rng.integers(0, 2, 4000), rng.normal(size=4000)
    z = noise + x + 0.7 * rng.normal(size=4000)
    y = np.where(rng.logistic(size=4000) < 1.5 * (z - 1), np.nan, 2 * x + noise)
    return pd.DataFrame({"y": y, "x": x, "z": z})


def test_a_column_that_the_imputer_used_explains_holes_though_the_formula_leaves_it_out():
    table = holes_that_follow_a_third_column()
    assert table.groupby("x")["y"].mean()[1] < 1.6
    imputations = ctreemi.impute(table, 5, seed=1)
    for data in (imputations, imputations.to_long(include_original=True)):
        assert_allclose(ctreemi.ctree_mi("y ~ x", data).node_table()["mean"], [0, 2], atol=0.1)


def test_ids_and_marks_of_holes_explain_no_holes():
    table = holes_that_follow_a_third_column()
    imputations = ctreemi.impute(table, 5, seed=1)
    idle = {"answered": table["y"].notna(), "id": table["z"].rank(), "far": np.inf}
    frames = [frame.assign(**idle) for frame in imputations]
    padded = ctreemi.Imputations.from_frames(frames, table.assign(**idle))
    plain = ctreemi.ctree_mi("y ~ x", imputations, auxiliary="z")
    pd.testing.assert_frame_equal(
        ctreemi.ctree_mi("y ~ x", padded).node_table(), plain.node_table()
    )


def test_other_ways_in():
    assert_same_tree(ctreemi.ctree_mi("y ~ .", TREE.info.imputations.to_long()), TREE)
    guessed = ctreemi.ctree_mi("y ~ .", list(TREE.info.imputations))
    assert (TREE.info.holes_known, guessed.info.holes_known) == (True, False)
    assert "Without the original table" in str(guessed)
    numeric = TABLE[["count", "x", "y"]]
    from_arrays = ctreemi.arrays.ctree_mi(numeric.to_numpy()[:, :2], numeric["y"], 5, seed=1)
    assert_allclose(
        from_arrays.tests["p_value"], ctreemi.ctree_mi("y ~ .", numeric, 5, seed=1).tests["p_value"]
    )


def test_units_and_row_order_do_not_matter():
    def changed(table):
        return table.assign(x=table["x"] * 1e12, y=table["y"] * 1e-12).iloc[::-1]

    moved = ctreemi.Imputations.from_frames(map(changed, TREE.info.imputations), changed(TABLE))
    assert_same_tree(ctreemi.ctree_mi("y ~ .", moved), TREE, thresholds=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"m": 1}, "m of 2 or more"),
        ({"teststat": "maximum"}, "chi-square"),
        ({"auxiliary": "z"}, "'z'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        ctreemi.ctree_mi("y ~ .", TABLE, **options)


@pytest.mark.parametrize("table", [TABLE.head(6), TABLE.assign(y=1.0), TABLE[["y"]]])
def test_a_tree_of_one_node(table):
    assert "1 leaf" in str(ctreemi.ctree_mi("y ~ .", table, 3, seed=1))


def test_prediction_with_an_imputer_averages_over_imputations_without_the_outcome():
    new, imputer = with_holes(mixed_table(5, 60)), TREE.info.imputations
    copies = ctreemi.impute_new(imputer, new, outcome="y")
    predicted = TREE.predict(new.assign(y=99.0), imputer=imputer)
    assert_allclose(predicted, np.mean([TREE.predict(one) for one in copies], axis=0))
    shares = TREE.leaf_probabilities(new, imputer)
    assert_allclose(shares @ TREE.node_table().set_index("node_id")["mean"], predicted)
    assert (shares.max(axis=1) < 1).any()
    copy = copies[0]
    assert_array_equal(TREE.leaf_probabilities(copy).idxmax(axis=1), TREE.apply(copy))


def test_classes_with_an_imputer():
    table = with_holes(mixed_table(0, 400, ["k"]))
    tree = ctreemi.ctree_mi("k ~ .", table, 5, seed=1)
    shares = tree.predict_proba(table, tree.info.imputations)
    assert_allclose(shares.sum(axis=1), 1)
    assert tree.predict(table, tree.info.imputations).tolist() == shares.idxmax(axis=1).tolist()


# "match" would carry the straight line on past the bend, to where nothing was observed.
EVERYWHERE = {"only_if": False, "method": "pmm"}


def never_measured_when_young(seed):
    rng = np.random.default_rng(seed)
    age = rng.uniform(0, 20, 800)
    table = pd.DataFrame({"age": age, "y": np.maximum(age - 8, 0) + rng.normal(size=800)})
    return table, table.assign(y=table["y"].mask((age < 6) | (rng.random(800) < 0.3)))


def test_rows_whose_outcome_was_never_measured_count_through_their_imputations():
    table, holed = never_measured_when_young(0)
    tree = ctreemi.ctree_mi("y ~ age", holed, 10, maxdepth=1, imputation=EVERYWHERE, seed=1)
    young = table["age"] <= tree.splits["threshold"][0]
    assert holed["y"][young].mean() > table["y"][young].mean() + 0.6
    assert tree.node_table()["mean"][0] == pytest.approx(table["y"][young].mean(), abs=0.3)


def test_the_pooled_test_does_not_bend_back_where_nothing_was_observed():
    for seed in range(5):
        holed = never_measured_when_young(seed)[1].query("age < 12")
        tree = ctreemi.ctree_mi("y ~ age", holed, 10, maxdepth=1, imputation=EVERYWHERE, seed=1)
        assert tree.splits["p_pooled"][0] < 0.01


def test_imputations_of_a_discrete_column_need_their_original():
    tables = list(TREE.info.imputations)
    for call in (
        lambda: ctreemi.ctree_mi("y ~ x + g", tables[:3]),
        lambda: ctreemi.confirm(TREE, tables[:3]),
    ):
        with pytest.raises(ValueError, match=r"'g'.*original"):
            call()
    assert ctreemi.ctree_mi("y ~ x", tables[:3]).n_leaves > 1


def test_a_near_copy_that_goes_missing_with_a_split_variable_does_not_bias_the_leaves():
    rng = np.random.default_rng(0)
    x = rng.normal(size=6000)
    table = pd.DataFrame({"x": x, "copy": x + 0.2 * rng.normal(size=6000)})
    holed = table.mask(np.tile(rng.random((6000, 1)) < 0.4, 2))
    y = 2.0 * (x > 0) + rng.normal(size=6000)
    tree = ctreemi.ctree_mi("y ~ x", holed.assign(y=y), 3, auxiliary="copy", maxdepth=1, seed=1)
    assert_allclose(tree.node_table()["mean"], [0, 2], atol=0.06)
