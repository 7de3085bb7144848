import calibration
import conditions
import numpy as np
import pandas as pd
import pytest
from conditions import Condition
from numpy.testing import assert_allclose, assert_array_equal
from oracle import linear_statistic, statistic, transform
from samples import OUTCOMES, assert_same_tree, formula_for, mixed_table, with_holes
from scipy import stats

import ctreemi

TABLE = with_holes(mixed_table(0, 500))
TREE = ctreemi.ctree_mi("y ~ .", TABLE, 10, seed=1)


@pytest.mark.parametrize("kind", OUTCOMES)
@pytest.mark.parametrize("name", ["x", "g"])
@pytest.mark.parametrize("m", [3, 70])
def test_the_pooled_test_follows_its_definition(kind, name, m):
    table = with_holes(mixed_table(1, 400, OUTCOMES[kind]))
    imputations = ctreemi.impute(table, m, seed=1)
    found = ctreemi.ctree_mi(" + ".join(OUTCOMES[kind]) + f" ~ {name}", imputations).splits.iloc[0]
    parts = [
        linear_statistic(
            transform(one[name]),
            np.hstack([transform(one[y]) for y in OUTCOMES[kind]]),
            np.ones(400),
        )
        for one in imputations
    ]
    t, v = np.array([t for t, _ in parts]), np.mean([v for _, v in parts], axis=0)
    wald, d = statistic(t.mean(axis=0), v, "quadratic")
    inverse = np.linalg.pinv(v, rtol=1e-9, hermitian=True)
    r = (1 + 1 / m) * np.trace(np.atleast_2d(np.cov(t.T)) @ inverse) / d
    df = (
        (m - 1) * (1 + 1 / r) ** 2
        if d == 1
        else 4 + (d * (m - 1) - 4) * (1 + (1 - 2 / d / (m - 1)) / r) ** 2
    )
    if d > 1 and d * (m - 1) <= 4:
        df = (d + 1) * (m - 1) * (1 + 1 / r) ** 2 / 2
    # The kernel centres each imputation on the stack's means, which differs by O(1 / n).
    assert found["fmi"] == pytest.approx(r / (1 + r), rel=0.06)
    assert np.log(found["p_pooled"]) == pytest.approx(
        stats.f.logsf(wald / d / (1 + r), d, df), rel=0.08
    )
    assert found["p_value"] == max(found["p_pooled"], found["p_observed"])


def test_the_observed_test_never_sees_an_imputed_value():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 3)), columns=["a", "b", "y"])
    table["y"] += 5 * (table["a"] > 0)
    holed = table.mask(np.arange(600)[:, None] % 10 == [0, 1, 2])
    frames = [holed.fillna(table).assign(b=holed["b"].fillna(3 * table["y"] + k)) for k in range(3)]
    tree = ctreemi.ctree_mi("y ~ .", ctreemi.Imputations.from_frames(frames, holed))
    assert tree.splits["variable"].tolist() == ["a"]
    left = holed.dropna().query(f"a <= {tree.splits['threshold'][0]}")
    found = tree.tests.query("node_id == 2 and variable == 'b'")["statistic"].item()
    assert found == pytest.approx((len(left) - 1) * left["b"].corr(left["y"]) ** 2, rel=0.05)
    assert "b" in ctreemi.ctree_stacked("y ~ .", frames, verbose=False).splits["variable"].tolist()


@pytest.mark.parametrize("kind", OUTCOMES)
def test_without_holes_it_is_ctree(kind):
    table, formula = (
        mixed_table(2, 400, OUTCOMES[kind]).drop(columns="skew"),
        formula_for(OUTCOMES[kind]),
    )
    tree = ctreemi.ctree_mi(formula, table, 2)
    assert_array_equal(tree.apply(table), ctreemi.ctree(formula, table).apply(table))
    assert_allclose(tree.splits["fmi"], 0, atol=1e-12)
    assert not tree.node_table()["share_imputed"].any()


def test_a_heavy_tail_does_not_pass_for_a_subgroup():
    rng = np.random.default_rng(0)
    splits = np.zeros(2)
    for _ in range(600):
        x, y = rng.lognormal(0, 1.5, size=(200, 10)), rng.random(200) < 0.04
        splits += [
            fit(x, y).n_leaves > 1 for fit in (ctreemi.arrays.ctree, ctreemi.arrays.ctree_mi)
        ]
    assert splits[0] / 600 > 0.12
    assert splits[1] / 600 < 0.06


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
    assert ours <= 0.085 < stacked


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
        false += ctreemi.simulation.score_tree(tree, condition.truth, table)["any_false"]
    assert false <= 2


def test_leaves_are_pooled_by_rubin_s_rules():
    leaves = TREE.node_table().set_index("node_id")
    groups = [one["y"].groupby(TREE.apply(one)) for one in TREE.info.imputations]
    pooled = ctreemi.pool([g.mean() for g in groups], [g.sem() ** 2 for g in groups]).table
    assert_allclose(leaves["mean"], pooled["estimate"], atol=0.01)
    assert_allclose(
        leaves["upper"] - leaves["mean"], pooled["upper"] - pooled["estimate"], rtol=0.1
    )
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
        "x": "pmm",
        "count": "polyreg",
        "g": "polyreg",
        "y": "pmm",
    }
    assert (
        "g" not in ctreemi.ctree_mi("y ~ .", TABLE, 3, auxiliary=["g"]).tests["variable"].tolist()
    )
    report = tree.report()
    assert "imputed 3 times" in report
    assert "2 sweeps" in report
    assert "Rubin DB (1987)" in report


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
    assert_array_equal(TREE.leaf_probabilities(new).idxmax(axis=1), TREE.apply(new))


def test_classes_with_an_imputer():
    table = with_holes(mixed_table(0, 400, ["k"]))
    tree = ctreemi.ctree_mi("k ~ .", table, 5, seed=1)
    shares = tree.predict_proba(table, tree.info.imputations)
    assert_allclose(shares.sum(axis=1), 1)
    assert tree.predict(table, tree.info.imputations).tolist() == shares.idxmax(axis=1).tolist()
