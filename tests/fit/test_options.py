"""The rest of ctree's options. test_partykit.py compares them with R."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import assert_same_tree, mixed_table, with_holes
from scipy import stats

import ctreemi

TABLE = mixed_table(0, 500)
RNG = np.random.default_rng(0)
SURVIVAL = TABLE.drop(columns="y").assign(
    time=np.ceil(100 * RNG.exponential(np.exp(-TABLE["y"]))), dead=RNG.random(500) < 0.8
)


def test_leaves_hold_kaplan_meier_curves():
    tree = ctreemi.ctree("Surv(time, dead) ~ .", SURVIVAL)
    leaves, curves = tree.node_table().set_index("node_id"), tree.survival_curves()
    assert len(leaves) > 2
    for leaf, rows in SURVIVAL.groupby(tree.apply(SURVIVAL)):
        curve = stats.ecdf(stats.CensoredData.right_censored(rows["time"], ~rows["dead"])).sf
        assert_allclose(curves.query(f"node_id == {leaf}")["survival"], curve.probabilities)
        assert_allclose(
            tree.predict_survival(rows.head(1), [0, 9.5]).iloc[0], curve.evaluate([0, 9.5])
        )
        median = curve.quantiles[curve.probabilities <= 0.5 + 1e-12][0]
        assert (tree.predict(rows) == median).all()
        assert leaves.loc[leaf, ["events", "median"]].tolist() == [rows["dead"].sum(), median]
    assert_same_tree(
        tree, ctreemi.ctree("Surv(time, dead) ~ .", SURVIVAL.assign(dead=SURVIVAL["dead"] + 1))
    )
    assert "not reached" in str(ctreemi.ctree("Surv(time, dead) ~ .", SURVIVAL.assign(dead=0)))


@pytest.mark.parametrize("method", ["calibrated", "stacked"])
def test_survival_through_imputation_and_confirmation(method):
    table = with_holes(pd.concat([SURVIVAL] * 2, ignore_index=True), 0.1)
    found = ctreemi.discover_confirm("Surv(time, dead) ~ .", table, 3, method=method, seed=1)
    assert {"x", "g"} <= set(found.pruned.splits["variable"])
    assert "median survival" in str(found.pruned)
    assert "log-rank" in found.report()


@pytest.mark.parametrize("fit", [ctreemi.ctree_mi, ctreemi.ctree_stacked])
def test_blocks_remove_what_only_differs_between_them(fit):
    rng = np.random.default_rng(1)
    site, (a, b, e) = np.arange(600) % 4, rng.normal(size=(3, 600))
    table = pd.DataFrame({"site": site, "a": a + 2 * site, "b": b, "y": 3 * site + (b > 0) + e})
    imputations = ctreemi.impute(with_holes(table, columns=["a", "b"]), 10, seed=1)
    assert fit("y ~ . - site", imputations).splits["variable"][0] == "a"
    assert set(fit("y ~ .", imputations, blocks="site").splits["variable"]) == {"b"}
    assert set(
        ctreemi.ctree_mi("y ~ .", imputations.data, blocks="site", seed=1).splits["variable"]
    ) == {"b"}


@pytest.mark.parametrize("blocks", [None, [0, 0, 0, 0, 1, 1, 1]])
def test_monte_carlo_p_values_approach_the_exact_ones(blocks):
    x, y = np.array([1.0, 2, 4, 9, 3, 5, 20]), np.array([0.0, 3, 1, 8, 2, 7, 6])
    group = np.zeros(7, int) if blocks is None else np.array(blocks)
    centred = y - pd.Series(y).groupby(group).transform("mean").to_numpy()
    orders = [list(o) for o in itertools.permutations(range(7)) if (group[list(o)] == group).all()]
    exact = np.mean(np.abs(centred[orders] @ x) >= abs(centred @ x) - 1e-9)
    control = {"testtype": "montecarlo", "nresample": 50_000, "minsplit": 2, "stump": True}
    tree = ctreemi.ctree("y ~ x", {"x": x, "y": y}, blocks=blocks, seed=1, **control)
    assert tree.tests["p_value"].item() == pytest.approx(exact, abs=0.006)


def test_splittest_finds_a_step_that_has_no_linear_trend():
    x = np.linspace(-1, 1, 300)
    table = {"x": x, "y": 1.0 * (np.abs(x) > 0.5)}
    assert ctreemi.ctree("y ~ x", table).n_leaves == 1
    tree = ctreemi.ctree(
        "y ~ x", table, splittest=True, testtype="montecarlo", nresample=199, seed=1
    )
    assert tree.n_leaves == 3


def test_mtry_tests_an_even_random_subset():
    roots = [ctreemi.ctree("y ~ .", TABLE, mtry=2, maxdepth=1, seed=s).tests for s in range(300)]
    assert {len(tests) for tests in roots} == {2}
    assert stats.chisquare(pd.concat(roots)["variable"].value_counts()).pvalue > 0.01


def test_ytrafo_changes_the_tests_and_not_the_leaves():
    tree = ctreemi.ctree(
        "y ~ .", TABLE, ytrafo={"y": lambda y: np.column_stack([stats.rankdata(y), y**2])}
    )
    by_hand = TABLE.assign(y=TABLE["y"].rank(), square=TABLE["y"] ** 2)
    assert_same_tree(tree, ctreemi.ctree("y + square ~ .", by_hand))
    assert tree.predict(TABLE).mean() == pytest.approx(TABLE["y"].mean())


def test_quantiles():
    weights = np.arange(500) % 3
    tree, repeated = (
        ctreemi.ctree("y ~ .", TABLE, weights=weights),
        TABLE.loc[TABLE.index.repeat(weights)],
    )
    found = tree.predict_quantiles(repeated, [0, 0.37, 1])
    for share in found:
        assert_allclose(
            found[share], repeated["y"].groupby(tree.apply(repeated)).transform("quantile", share)
        )


def test_pruning_by_id():
    tree = ctreemi.ctree("y ~ .", TABLE)
    pruned, stump = (
        tree.prune(tree.splits["children"][0]),
        ctreemi.ctree("y ~ .", TABLE, stump=True),
    )
    pd.testing.assert_frame_equal(pruned.node_table(), stump.node_table())
    assert tree.n_leaves > 2
    with pytest.raises(ValueError, match="node id"):
        tree.prune(99)


@pytest.mark.parametrize("formula", ["y ~ .", "k ~ .", "Surv(time, dead) ~ ."])
def test_variable_importance(formula):
    table = {"y": TABLE, "k": mixed_table(0, 500, ["k"]), "S": SURVIVAL}[formula[0]]
    importance = ctreemi.ctree(formula, table, maxdepth=2).variable_importance(table, seed=1)
    assert set(importance.index[:2]) == {"x", "g"}
    assert importance["flag"] == 0


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ .", {"splittest": True}, "needs testtype='montecarlo'"),
        ("y ~ .", {"testtype": "teststatistic"}, "needs mincriterion"),
        ("y ~ .", {"alpha": 0.1, "mincriterion": 0.9}, "only one"),
        ("y ~ .", {"multiway": True, "maxsurrogate": 1}, "excludes multiway"),
        ("y ~ .", {"splitstat": "entropy"}, "nominal outcome"),
        ("y ~ .", {"priors": "equal"}, "categorical outcome"),
        ("g ~ .", {"priors": [1, 2]}, "positive number for each"),
        ("y ~ .", {"missing": {"xx": "search"}}, "Did you mean 'x'"),
        ("y ~ .", {"missing": "mia"}, "missing must be one of"),
        ("y ~ .", {"scores": {"o": [3, 2, 1, 0]}}, "increase"),
        ("y ~ .", {"ytrafo": lambda y: y[:3]}, "ytrafo must give"),
        ("y ~ g + x", {"blocks": TABLE["g"]}, "'g' is constant within every block"),
        ("y ~ .", {"blocks": "g", "missing": "search"}, "blocks centres"),
        ("Surv(skew, count) ~ .", {}, "'count' must hold 1 for an event"),
        ("Surv(skew, count) + y ~ .", {}, "stand alone"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(ValueError, match=message):
        ctreemi.ctree(formula, TABLE, **options)


@pytest.mark.parametrize("fit", [ctreemi.ctree_mi, ctreemi.ctree_stacked])
@pytest.mark.parametrize("options", [{"testtype": "montecarlo"}, {"nodesize": 50}])
def test_refusals_on_imputations(fit, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fit("y ~ .", [TABLE, TABLE], **options)
