"""Growing model trees, against partykit's record, statsmodels, and the formulas themselves."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import ctreemi
from ctreemi._core import kernels

RECORDED = Path(__file__).parents[1] / "recorded"
TRIAL = pd.read_csv(RECORDED / "trial.csv")
CASES = json.loads((RECORDED / "model_trees.json").read_text("utf-8"))
MODELS = {
    "gaussian": "y ~ arm + age",
    "binomial": "cured ~ arm + age",
    "poisson": "falls ~ arm + age + offset(log(years))",
    "cox": "Surv(time, event) ~ arm + age",
}


def splits_of(tree):
    structure = tree.structure
    return [structure.split_variable(node).name for node in structure.inner_nodes]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['formula'][:22]} {case['parm']}")
def test_the_tree_is_partykit_s(case):
    options = {"parm": case["parm"], "weights": case["weights"], "minbucket": 40}
    tree = ctreemi.ctree(case["formula"], TRIAL, **options)
    assert max(case["leaves"]) > 1
    assert_array_equal(tree.apply(TRIAL), case["leaves"])
    assert_allclose(tree.structure.tests[0]["statistic"], list(case["statistic"].values()), 1e-6)


@pytest.mark.parametrize("family", MODELS)
def test_a_regression_is_that_of_statsmodels(family):
    terms = np.array([TRIAL["arm"], TRIAL["age"] / 40, TRIAL["marker"]]) - [[0.4], [1.2], [0]]
    y = TRIAL[{"gaussian": "y", "binomial": "cured", "poisson": "falls", "cox": "event"}[family]]
    offset, counts = np.log(TRIAL["years"].to_numpy()), TRIAL["count"].to_numpy()
    ours = kernels.fit_regression(
        kernels.Family[family.upper()], terms, y, offset, counts, TRIAL["time"], scores=True
    )
    rows = np.repeat(np.arange(len(y)), counts)
    x, first = terms.T[rows], int(family == "cox")
    if family == "cox":
        time = TRIAL["time"].to_numpy()[rows]
        model = sm.PHReg(time, x, y.to_numpy()[rows], offset=offset[rows], ties="breslow")
        theirs = model.fit()
    else:
        kind = getattr(sm.families, family.title())()
        model = sm.GLM(y.to_numpy()[rows], sm.add_constant(x), kind, offset=offset[rows])
        theirs = model.fit(tol=1e-12, scale=1.0)
    assert_allclose(ours.coefficients[first:], theirs.params, 1e-6)
    assert_allclose(ours.covariance[first:, first:], theirs.cov_params(), 1e-5)


def test_a_cox_case_s_score_is_its_pull_on_the_estimate():
    terms = np.array([TRIAL["arm"] - 0.4, TRIAL["marker"]])

    def fit(weights):
        return kernels.fit_regression(
            kernels.Family.COX, terms, TRIAL["event"], 0 * weights, weights, TRIAL["time"], 0, True
        )

    ones = np.ones(len(TRIAL))
    whole = fit(ones)
    for row in range(8):
        nudge = 0.01 * (np.arange(len(ones)) == row)
        change = (fit(ones + nudge).coefficients - fit(ones - nudge).coefficients)[1:] / 0.02
        assert_allclose(whole.covariance[1:, 1:] @ whole.scores[1:, row], change, 2e-3, 2e-6)


@pytest.mark.parametrize("family", ["binomial", "poisson", "cox"])
def test_an_arm_without_events_is_flagged_and_a_prior_keeps_it_finite(family):
    arm, y = TRIAL["arm"].to_numpy(float), (TRIAL["cured"] * (1 - TRIAL["arm"])).to_numpy(float)
    terms = np.array([arm - 0.4, 2 * arm - 0.8])
    plain, shrunk = (
        kernels.fit_regression(
            kernels.Family[family.upper()], terms, y, 0 * y, 1 + 0 * y, TRIAL["time"], precision
        )
        for precision in (0, 0.16)
    )
    assert plain.separated
    assert np.isnan(plain.coefficients).all()
    assert not shrunk.separated
    assert np.isnan(shrunk.coefficients[2])
    assert_allclose(shrunk.residuals @ terms[0], 0.16 * shrunk.coefficients[1], 1e-5)


@pytest.mark.parametrize("model", MODELS.values())
def test_the_stack_s_tree_is_ctree_s_on_the_stacked_table(model):
    rng, columns = np.random.default_rng(0), ["y", "cured", "age", "marker", "arm"]
    holed = TRIAL.assign(**{c: TRIAL[c].mask(rng.random(len(TRIAL)) < 0.15) for c in columns})
    imputations = ctreemi.impute(holed, 4, seed=0)
    formula = f"{model} | marker + clinic + noise"
    ours = ctreemi.ctree_stacked(formula, imputations, verbose=False, prune=False, parm="arm")
    stack = pd.concat(list(imputations)).sample(frac=1, random_state=0).reset_index(drop=True)
    stack = stack.assign(noise=stack["noise"] + 1e-9 * rng.random(len(stack)))
    plain = ctreemi.ctree(formula, stack, parm="arm", minbucket=120, testtype="univariate")
    assert_allclose(
        ours.structure.tests[0]["statistic"], plain.structure.tests[0]["statistic"], 1e-6
    )
    assert_array_equal(ours.structure.nodes["weight"], plain.structure.nodes["weight"])


def trial(seed, n=800, modifier=0.0, family="gaussian"):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 3)), columns=["risk", "marker", "noise"])
    table["arm"] = 1.0 * (rng.random(n) < 0.25)
    linear = 1.5 * table["risk"] + table["arm"] * (0.7 + modifier * np.sign(table["marker"]))
    if family == "binomial":
        return table.assign(y=1.0 * (rng.random(n) < special.expit(linear)))
    return table.assign(y=linear + rng.normal(size=n))


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_parm_finds_the_modifier_and_not_the_prognostic_variable(family):
    table = trial(0, 2000, 1, family)
    table = table.assign(marker=table["marker"].mask(table["noise"] > 0.6))
    table.loc[::50, "marker"] = trial(0, 2000, 1, family)["marker"]
    assert splits_of(ctreemi.ctree_mi("y ~ arm | .", table, 5, parm="arm", seed=0)) == ["marker"]
    assert splits_of(ctreemi.ctree_mi("y ~ arm | .", table, 5, seed=0))[0] == "risk"
    trees = [
        ctreemi.ctree_mi("y ~ arm | .", trial(i, family=family), 2, parm="arm") for i in range(200)
    ]
    assert sum(tree.n_leaves > 1 for tree in trees) <= 15


def test_the_calibrated_statistic_is_the_adjusted_score_test():
    table = trial(1, modifier=0.3)
    tree = ctreemi.ctree_mi("y ~ arm | risk + marker", table, 2, parm="arm", maxdepth=1)

    def feature(name):
        rank = (2 * stats.rankdata(table[name]) - 1) / len(table) - 1
        return stats.zscore(rank * (1 + rank**4)), rank

    (risk, _), (own, rank) = feature("risk"), feature("marker")
    others = np.column_stack([np.ones(len(table)), risk, own, own**2, own**3])
    scores = sm.OLS(table["arm"], others).fit().resid.to_numpy()
    scores = scores * sm.OLS(table["y"], np.column_stack([others, table["arm"]])).fit().resid
    line, bend = np.linalg.qr(np.column_stack([others[:, 0], rank, rank**2]))[0].T[1:]
    expected, n = 0, len(table)
    for weight, g in ((1, line), (0.6, bend)):
        parts = g * scores / np.sqrt(np.mean(scores**2))
        value = parts.sum() ** 2
        squares = (parts - g**2 * parts.sum()) ** 2
        ratio = squares.sum() / np.sum(g**2 * (1 - g**2))
        value = -(n - 2.5) * np.log1p(-value / (n - 1))
        if ratio > 1:
            df = min(1 / np.sum(g**4), 2 * squares.sum() ** 2 / np.sum(squares**2))
            value = (df - 0.5) * np.log1p(value / ratio / df)
        expected += weight * value * (1 - 6 / n)
    assert splits_of(tree) == ["marker"]
    assert_allclose(tree.structure.tests[0, 1]["statistic"], expected, 1e-3)


def test_holes_that_depend_on_the_outcome_make_no_modifier():
    splits = 0
    for seed in range(40):
        table, rng = trial(seed, 4000), np.random.default_rng([seed, 1])
        table["y"] += 1.5 * table["arm"]
        table["risk"] = table["risk"].mask(rng.random(4000) < special.expit(table["y"] - 2))
        tree = ctreemi.ctree_mi("y ~ arm | risk", table, 2, parm="arm", seed=0, maxdepth=1)
        splits += tree.structure.tests[0, 0]["p_observed"] < 0.05
    assert splits <= 6


def test_a_huge_modifier_is_found_though_the_outcome_has_holes():
    for seed in range(5):
        table, rng = trial(seed), np.random.default_rng([seed, 1])
        table["dose"] = rng.normal(size=len(table))
        table["y"] += 6 * table["dose"] * np.sign(table["marker"])
        table["y"] = table["y"].mask(rng.random(len(table)) < 0.2)
        tree = ctreemi.ctree_mi("y ~ dose | marker + noise", table, 4, parm="dose", seed=0)
        assert splits_of(tree)[:1] == ["marker"]


def test_clusters_that_differ_in_effect_make_no_modifier():
    splits = {None: 0, "site": 0}
    for seed in range(50):
        table, rng = trial(seed, 1200), np.random.default_rng([seed, 1])
        site = np.arange(1200) // 40
        table = table.assign(size=rng.normal(size=30)[site])
        table["y"] += rng.normal(size=30)[site] * table["arm"]
        for name in splits:
            options = {"cluster": site} if name else {}
            tree = ctreemi.ctree_mi("y ~ arm | size + risk", table, 2, parm="arm", **options)
            splits[name] += tree.n_leaves > 1
    assert splits[None] > 15
    assert splits["site"] <= 6


@pytest.mark.parametrize("grow", [ctreemi.ctree, ctreemi.ctree_mi])
def test_no_child_lacks_an_arm_or_an_event(grow):
    table = trial(2, 600).sort_values("risk", ignore_index=True)
    one_arm = table.assign(
        arm=table["arm"] * (table.index < 500), y=table["y"] + 9 * (table.index >= 500)
    )
    no_event = table.assign(y=1.0 * (table.index >= 200) * (table["noise"] > -1))
    for own, column in ((one_arm, "arm"), (no_event, "y")):
        tree = grow("y ~ arm | risk", own)
        assert tree.n_leaves > 1
        assert own.groupby(tree.apply(own))[column].nunique().min() == 2


@pytest.mark.parametrize("grow", [ctreemi.ctree, ctreemi.ctree_mi])
def test_an_exact_fit_or_an_arm_without_events_leaves_nothing_to_test(grow):
    table = trial(3, 3000, family="binomial")
    assert (
        grow("y ~ arm + risk | .", table.assign(y=0.1 * table["risk"] + table["arm"])).n_leaves == 1
    )
    assert grow("y ~ arm | .", table.assign(y=table["y"] * table["arm"]), parm="arm").n_leaves == 1


def test_default_sizes_grow_with_the_coefficients():
    sizes = [
        (info.minbucket, info.minsplit)
        for info in (
            ctreemi.ctree("y ~ arm | marker", TRIAL).info,
            ctreemi.ctree("y ~ arm + dose | marker", TRIAL).info,
            ctreemi.ctree("y ~ arm + dose | marker", TRIAL, minbucket=15).info,
        )
    ]
    assert sizes == [(20, 40), (40, 80), (15, 30)]


def test_a_rate_needs_no_term():
    rng = np.random.default_rng(0)
    years = rng.uniform(0.1, 5, 1000)
    table = pd.DataFrame({"years": years, "long": years > 2, "x": rng.normal(size=1000)})
    table["falls"] = rng.poisson(years * np.where(table["x"] > 0, 1, 2))
    assert splits_of(ctreemi.ctree("falls ~ offset(log(years)) | .", table, alpha=0.01)) == ["x"]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ arm | marker | noise", {}, "takes one |"),
        ("y ~ . | marker", {}, "name each term"),
        ("y ~ arm - 1 | marker", {}, "always has an intercept"),
        ("y ~ arm * age | marker", {}, "product in a column of its own"),
        ("y ~ y | marker", {}, "on both sides"),
        ("y ~ marker", {"parm": "marker"}, "parm needs a model"),
        ("y ~ arm | marker", {"parm": "Arm"}, "Did you mean 'arm'"),
        ("y ~ arm | marker", {"family": "binomial"}, "needs two levels"),
        ("y ~ arm | marker", {"family": "poisson"}, "not negative"),
        ("y ~ arm | marker", {"family": "cox"}, "needs Surv"),
        ("dose ~ arm | marker", {}, "outcome must be a number"),
        ("y + falls ~ arm | marker", {}, "one outcome"),
        ("y ~ arm + offset(dose) | marker", {}, "offset 'dose' must be numbers"),
        ("y ~ factor(noise) | marker", {}, "the limit is 60"),
        ("y ~ arm | marker", {"splitstat": "gini"}, "takes no splitstat"),
    ],
)
def test_a_bad_model_is_refused(formula, options, message):
    with pytest.raises(ValueError, match=message.replace("|", r"\|")):
        ctreemi.ctree(formula, TRIAL, **options)
