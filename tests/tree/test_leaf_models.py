"""What a model tree shows and predicts, against statsmodels and R's survey."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import ctreemi
from ctreemi._tree.drawing.style import Style

TESTS = Path(__file__).parents[1]
RECORDED = json.loads((TESTS / "recorded" / "leaf_models.json").read_text("utf-8"))
TABLE = pd.DataFrame(RECORDED["table"])
HOLES = TABLE.mask(
    (np.random.default_rng(0).random(TABLE.shape) < 0.1) & TABLE.columns.isin(["x", "age"])
)
FORMULAS = {
    "gaussian": "y ~ arm + age | x",
    "binomial": "sick ~ arm + age | x",
    "poisson": "visits ~ arm + age + offset(log(years)) | x",
    "cox": "Surv(time, died) ~ arm + age | x",
}
families = pytest.mark.parametrize("family", FORMULAS)


def grown(family, table=TABLE, **options):
    tree = ctreemi.ctree(FORMULAS[family], table, parm="arm", **options)
    assert tree.n_leaves == 2
    return tree


def oracle(family, rows):
    terms = sm.add_constant(rows[["arm", "age"]])
    if family == "gaussian":
        return sm.OLS(rows["y"], terms).fit()
    if family == "cox":
        return sm.PHReg(rows["time"].to_numpy(), terms.to_numpy()[:, 1:], rows["died"]).fit()
    if family == "binomial":
        return sm.GLM(rows["sick"], terms, sm.families.Binomial()).fit(tol=1e-13)
    offset = np.log(rows["years"])
    return sm.GLM(rows["visits"], terms, sm.families.Poisson(), offset).fit(tol=1e-13)


def by_leaf(tree):
    return [part for _, part in tree.coefficients.groupby("node_id")]


@families
@pytest.mark.parametrize("weighted", [False, True])
def test_coefficients_agree_with_statsmodels(family, weighted):
    counts = 1 + weighted * (TABLE.index.to_numpy() % 3)
    table = TABLE.assign(visits=np.round(TABLE["years"] * (1 + 3 * TABLE["arm"] * TABLE["x"])))
    tree, rows = grown(family, table, weights=counts), table.loc[table.index.repeat(counts)]
    for side, found in enumerate(by_leaf(tree)):
        fit = oracle(family, rows[rows["x"] == side].reset_index())
        expected = np.column_stack([fit.params, fit.bse, fit.conf_int(), fit.pvalues])
        columns = ["estimate", "std_error", "lower", "upper", "p_value"]
        np.testing.assert_allclose(found[columns], expected, rtol=1e-4, atol=1e-7)
        shown = expected[:, [0, 2, 3]] if family == "gaussian" else np.exp(expected[:, [0, 2, 3]])
        np.testing.assert_allclose(found[["effect", "effect_lower", "effect_upper"]], shown, 1e-4)
        assert not found["note"].any()


@families
def test_a_design_agrees_with_survey(family):
    design = {"cluster": "site", "strata": "region", "survey_weights": "w"}
    tree = ctreemi.ctree_mi(FORMULAS[family], TABLE, 2, 0.5, parm="arm", **design)
    for found, recorded in zip(by_leaf(tree), RECORDED["leaves"], strict=True):
        for name, values in recorded[family].items():
            np.testing.assert_allclose(found[name], values, rtol=1e-5)
        assert np.all(found["upper"] - found["estimate"] > 2.07 * found["std_error"])  # t on 21 df
    assert "by linearisation" in tree.report()


@pytest.mark.parametrize("m", [3, 66])
def test_leaves_are_pooled_by_rubins_rules(m):
    imputed = ctreemi.impute(HOLES[["y", "arm", "age", "x"]], m, by="arm", seed=1)
    tree = ctreemi.ctree_stacked(FORMULAS["gaussian"], imputed, parm="arm", verbose=False)
    tables = [imputed[j] for j in range(m)]
    for side, found in enumerate(by_leaf(tree)):
        fits = [oracle("gaussian", one[one["x"] == side]) for one in tables]
        expected = ctreemi.pool(fits, df_complete=np.mean([fit.df_resid for fit in fits])).table
        columns = ["estimate", "std_error", "lower", "upper", "p_value", "fmi"]
        np.testing.assert_allclose(found[columns], expected[columns], rtol=1e-6)
    assert "inverse probability" not in tree.report()


def test_an_imputer_without_the_interaction_does_not_dilute_the_effects():
    rng, n = np.random.default_rng(1), 20_000
    arm, x = rng.integers(0, 2, (2, n))
    y = arm * (2 * x - 1) + rng.normal(size=n)
    table = pd.DataFrame({"y": y, "arm": arm, "x": np.where(rng.random(n) < expit(y), np.nan, x)})
    imputed = ctreemi.impute(table, 3, seed=1)
    tree = ctreemi.ctree_mi("y ~ arm | x", imputed, parm="arm")
    np.testing.assert_allclose(tree.node_table()["effect_arm"], [-1, 1], atol=0.1)
    stacked = ctreemi.ctree_stacked("y ~ arm | x", imputed, parm="arm", verbose=False)
    assert np.ptp(stacked.node_table()["effect_arm"]) < 1.7
    assert "inverse probability weights" in tree.report()


def test_imputed_terms_are_pooled_in_a_calibrated_tree():
    table = TABLE[["y", "arm", "x"]].assign(age=HOLES["age"])
    imputed = ctreemi.impute(table, 3, by="arm", seed=1)
    tree = ctreemi.ctree_mi(FORMULAS["gaussian"], imputed, parm="arm")
    for side, found in enumerate(by_leaf(tree)):
        fits = [oracle("gaussian", one[one["x"] == side]) for one in imputed]
        expected = ctreemi.pool(fits, df_complete=fits[0].df_resid).table
        columns = ["estimate", "std_error", "fmi"]
        np.testing.assert_allclose(found[columns], expected[columns], rtol=1e-6)


@pytest.mark.parametrize("holed", [["y"], ["x"], ["x", "y"]])
def test_an_imputer_that_smooths_a_step_does_not_dilute_a_ratio(holed):
    rng, n = np.random.default_rng(1), 6000
    arm, x = rng.integers(0, 2, n), rng.integers(0, 20, n)
    y = rng.poisson(np.exp(arm * np.where(x > 9, 1.5, -1.5)))
    table = pd.DataFrame({"y": y, "arm": arm, "x": x}, dtype=float)
    table[holed] = table[holed].mask(rng.random((n, len(holed))) < 0.3)
    tree = ctreemi.ctree_mi("y ~ arm | x", table, 3, family="poisson", parm="arm", seed=1)
    np.testing.assert_allclose(tree.coefficients.query("tested")["estimate"], [-1.5, 1.5], atol=0.2)


def test_observed_outcomes_are_weighted_for_the_causes_of_their_holes():
    rng, n = np.random.default_rng(1), 6000
    arm, x, z = rng.integers(0, 2, (3, n))
    y = (arm - 0.5) * (2 * x - 1 + 2 * z - 1) + rng.normal(size=n)
    table = pd.DataFrame({"y": y, "arm": arm, "x": x, "z": z})
    table["y"] = table["y"].mask(rng.random(n) < 0.7 * z)  # the rest alone give -1.54 and 0.46
    tree = ctreemi.ctree_mi("y ~ arm | x", table, 3, auxiliary="z", parm="arm", seed=1)
    np.testing.assert_allclose(tree.node_table()["effect_arm"], [-1, 1], atol=0.15)


def test_rows_that_lack_a_term_are_counted_as_such():
    tree = grown("gaussian", TABLE.assign(age=HOLES["age"]))
    assert f"{HOLES['age'].isna().sum()} dropped for a missing outcome or term" in str(tree)


def test_overdispersed_counts_get_wider_intervals():
    table = TABLE.assign(visits=5 * TABLE["visits"])
    tree, fit = grown("poisson", table), oracle("poisson", table[table["x"] == 0])
    errors = fit.bse * np.sqrt(fit.pearson_chi2 / fit.df_resid)
    np.testing.assert_allclose(by_leaf(tree)[0]["std_error"], errors, rtol=1e-5)
    assert "overdispersed" in str(tree)
    assert "Pearson" in tree.report()


@pytest.mark.parametrize(
    ("family", "column"), [("binomial", "sick"), ("poisson", "visits"), ("cox", "died")]
)
def test_an_arm_without_events_gets_a_prior_and_a_note(family, column):
    table = TABLE.assign(**{column: TABLE[column].mask(TABLE["arm"] > TABLE["x"], 0)})
    tree = grown(family, table)
    first, second = (part.set_index("term").loc["arm"] for part in by_leaf(tree))
    assert -7 < first["estimate"] < -2
    assert first["std_error"] < 2.5
    assert "weak prior" in first["note"]
    assert "weak prior" not in second["note"]
    assert "weak prior" in str(tree)
    assert "Gelman A" in tree.report()


@families
def test_what_a_leaf_cannot_show_is_missing_and_explained(family):
    dose = np.where(TABLE["x"], TABLE["site"] % 3, 1 + TABLE["site"] % 2)
    table = TABLE.assign(dose=np.array(list("abc"))[dose], age=TABLE["age"] * TABLE["x"] + 7)
    tree = ctreemi.ctree(FORMULAS[family].replace("age", "age + dose"), table, parm="arm")
    first, second = (part.set_index("term") for part in by_leaf(tree))
    assert first["estimate"].dropna().index.tolist() == ["arm"]
    assert "constant" in first.loc["age", "note"]
    assert "reference level is absent" in first.loc["dose[b]", "note"]
    assert second["estimate"].notna().all()
    if family == "gaussian":
        own = table[table["x"] == 0]
        fit = sm.OLS.from_formula("y ~ arm + dose", own).fit()
        np.testing.assert_allclose(tree.predict(own), fit.fittedvalues)
        absent, hole = (tree.predict(own.assign(dose=level)) for level in ("a", None))
        np.testing.assert_allclose(absent, hole)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_predictions_are_the_leafs_fitted_values(family):
    tree = grown(family)
    fitted = [oracle(family, rows).fittedvalues for _, rows in TABLE.groupby("x")]
    np.testing.assert_allclose(tree.predict(TABLE), pd.concat(fitted).sort_index(), rtol=1e-6)
    array = TABLE[["x", "arm", "age", *["years"] * (family == "poisson")]].to_numpy()
    np.testing.assert_allclose(tree.predict(array), tree.predict(TABLE))
    assert tree.apply(array[:, :1]).tolist() == tree.apply(TABLE[["x"]]).tolist()
    assert tree.predict(TABLE[:0]).empty
    with pytest.raises(ValueError, match="and then 'arm'"):
        tree.predict(array[:, :1])
    with pytest.raises(ValueError, match="'age'"):
        tree.predict(TABLE.drop(columns="age"))


def test_classes():
    tree = grown("binomial", TABLE.assign(sick=np.where(TABLE["sick"], "yes", "no")))
    chances = grown("binomial").predict(TABLE)
    np.testing.assert_allclose(tree.predict_proba(TABLE)["yes"], chances)
    assert (tree.predict(TABLE) == "yes").tolist() == (chances > 0.5).tolist()
    assert "the chance that sick is yes" in str(tree)


def test_survival_is_by_breslows_baseline():
    tree, rows = grown("cox"), TABLE[TABLE["x"] == 1]
    risks, times = np.exp(rows[["arm", "age"]] @ oracle("cox", rows).params), np.arange(1, 400)
    steps = [
        rows["died"][rows["time"] == t].sum() / (risks[rows["time"] >= t].sum() or 1) for t in times
    ]
    expected = np.exp(-np.outer(risks, np.cumsum(steps)))
    np.testing.assert_allclose(tree.predict_survival(rows, times), expected, atol=1e-6)
    np.testing.assert_array_equal(tree.predict(rows), times[(expected <= 0.5).argmax(axis=1)])


def test_rows_with_holes():
    tree = ctreemi.ctree_mi(FORMULAS["gaussian"], HOLES, 4, parm="arm", seed=1)
    known = HOLES.dropna(subset="age")
    sides = np.transpose([tree.predict(known.assign(x=side)) for side in (0, 1)])
    mixed = (tree.leaf_probabilities(known) * sides).sum(axis=1)
    np.testing.assert_allclose(tree.predict(known), mixed)
    new = ctreemi.impute_new(tree.info.imputations, HOLES[HOLES.isna().any(axis=1)], outcome="y")
    expected = sum(tree.predict(new[j]) for j in range(4)) / 4
    found = tree.predict(HOLES, tree.info.imputations)
    np.testing.assert_allclose(found[expected.index], expected)
    np.testing.assert_allclose(found[HOLES.dropna().index], tree.predict(HOLES.dropna()))
    assert tree.predict(TABLE, tree.info.imputations).equals(tree.predict(TABLE))


def test_a_hole_in_a_term_counts_as_the_leafs_mean():
    tree, means = grown("gaussian"), TABLE.groupby("x")["age"].transform("mean")
    found, expected = (tree.predict(TABLE.assign(age=age)) for age in (np.nan, means))
    np.testing.assert_allclose(found, expected)


@families
def test_importance_and_pruning(family):
    tree = ctreemi.ctree(FORMULAS[family] + " + w", TABLE, parm="arm", maxdepth=1)
    importance = tree.variable_importance(TABLE, seed=1)
    assert importance["x"] > 0.02
    assert importance["w"] == 0
    root = tree.prune(1).coefficients
    np.testing.assert_allclose(root["estimate"], oracle(family, TABLE).params, rtol=1e-5)


@families
@pytest.mark.parametrize("with_rows", [False, True])
def test_saving(family, with_rows, tmp_path):
    tree = ctreemi.ctree_mi(FORMULAS[family], HOLES, 3, 0.5, parm="arm", seed=1)
    tree.save(tmp_path / "tree", with_rows)
    loaded = ctreemi.load(tmp_path / "tree")
    for other in (loaded, pickle.loads(pickle.dumps(tree))):
        pd.testing.assert_frame_equal(other.coefficients, tree.coefficients)
        pd.testing.assert_series_equal(other.predict(HOLES), tree.predict(HOLES))
        assert (str(other), other.report()) == (str(tree), tree.report())
    if with_rows:
        pd.testing.assert_frame_equal(loaded.prune(1).coefficients, tree.prune(1).coefficients)
        return
    assert not any(len(column.values) for column in loaded.structure.model.columns)
    with pytest.raises(ValueError, match="with_rows=True"):
        loaded.prune(1)


def test_a_stored_model_tree_opens():
    stored, tree = ctreemi.load(TESTS / "stored" / "tree-3-model.ctreemi"), grown("cox")
    pd.testing.assert_frame_equal(stored.coefficients, tree.coefficients, check_like=True)
    np.testing.assert_allclose(*(one.predict_survival(TABLE, [5, 20]) for one in (stored, tree)))


@pytest.mark.parametrize(
    "change", [{"family": "cox"}, {"parm": (5,)}, {"coefficients": ()}, {"family": "gamma"}]
)
def test_an_unsound_model_is_refused(change, tmp_path):
    tree = grown("gaussian")
    structure = tree.structure._replace(model=tree.structure.model._replace(**change))
    ctreemi.Tree(structure, tree.info, tree.summaries).save(tmp_path / "tree")
    with pytest.raises(ValueError, match="its model"):
        ctreemi.load(tmp_path / "tree")


def test_text_shows_the_tested_effects(tmp_path):
    tree, fit = grown("binomial"), oracle("binomial", TABLE[TABLE["x"] == 0])
    ratios = np.exp([fit.params["arm"], *fit.conf_int().loc["arm"]])
    shown = "arm odds ratio {:.3g} [{:.3g}, {:.3g}]".format(*ratios)
    ctreemi.write_report(tree, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(shown in text for text in (str(tree), tree.to_rules(), tree.to_graphviz(), page))
    assert "age odds" not in str(tree)
    assert "age odds" in str(ctreemi.ctree(FORMULAS["binomial"], TABLE))
    assert "conditional on the tree" in str(tree)
    assert "logistic regression on arm and age" in tree.report()
    assert "efficient scores of arm" in tree.report()


def test_panels_hold_the_effects_and_the_fitted_lines():
    tree = grown("cox")
    drawn = tree.summaries[0].panels(Style())["interval"].values[:, 0, 0]
    np.testing.assert_allclose(np.exp(drawn), tree.node_table()["effect_arm"])
    slopes = ctreemi.ctree("y ~ age | x", TABLE)
    x, y = slopes.summaries[0].panels(Style())["line"].points[0]
    np.testing.assert_allclose(y, slopes.predict(pd.DataFrame({"age": x, "x": 0})))


def test_what_makes_no_sense_is_refused():
    with pytest.raises(AttributeError, match="model in each node"):
        _ = ctreemi.ctree("y ~ x", TABLE).coefficients
    tree = grown("gaussian")
    with pytest.raises(ValueError, match="no quantiles"):
        tree.predict_quantiles(TABLE)
    with pytest.raises(ValueError, match="categorical outcome"):
        tree.predict_proba(TABLE)
    with pytest.raises(ValueError, match="Surv"):
        tree.predict_survival(TABLE, [1])
    with pytest.raises(ValueError, match="'age' holds inf"):
        tree.predict(TABLE.assign(age=np.inf))
