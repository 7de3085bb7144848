import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import ctreemi
from ctreemi.simulation import Split, draw_sample, draw_table

TRUTH = Split("x1", 0, -1.0, 1.0)
OUTCOMES = {"gaussian": "numeric", "binomial": "binary", "poisson": "count", "cox": "survival"}


def trial(family, seed, truth=TRUTH, n=800, slope=0.5):
    table = draw_table(
        truth, n, 3, outcome=OUTCOMES[family], treated=0.4, baseline={"x2": slope}, seed=seed
    )
    return table.assign(y=table["y"].cat.codes) if family == "binomial" else table


def stump(family, parm="arm", table=None):
    table = trial(family, 0) if table is None else table
    formula = f"{'Surv(y, event)' if family == 'cox' else 'y'} ~ arm + x3 | x1"
    return ctreemi.ctree(formula, table, family=family, parm=parm, maxdepth=1)


def cox(table, terms):
    return sm.PHReg(table["y"], table[terms].astype(float), table["event"]).fit()


@pytest.mark.parametrize("family", OUTCOMES)
def test_the_children_s_effects_agree_with_statsmodels(family):
    tree, rows = stump(family), trial(family, 1)
    found, sides = ctreemi.confirm(tree, [rows]), [own for _, own in rows.groupby(tree.apply(rows))]
    if family == "cox":
        fits = [cox(own, ["arm", "x3"]) for own in sides]
        effects, errors = np.transpose([(fit.params[0], fit.bse[0]) for fit in fits])
    else:
        kind = getattr(sm.families, family.title())()
        fits = [smf.glm("y ~ arm + x3", own, family=kind).fit(cov_type="HC1") for own in sides]
        effects, errors = np.transpose([(fit.params["arm"], fit.bse["arm"]) for fit in fits])
    split, closeness = found.splits.iloc[0], 0.1 if family == "cox" else 0.01
    assert_allclose(found.effects["estimate"], effects, 1e-5)
    assert_allclose(found.leaves["std_error"], errors, closeness)
    assert split["estimate"] == pytest.approx(effects[0] - effects[1], 1e-5)
    assert split["std_error"] == pytest.approx(np.hypot(*errors), closeness)
    assert found.confirmed == [1]
    assert "for arm" in str(found)
    word = {"gaussian": "linear", "binomial": "logistic", "poisson": "Poisson", "cox": "Cox"}[
        family
    ]
    assert f"{word} regression" in found.report()
    if family != "gaussian":
        assert split["ratio_upper"] == pytest.approx(np.exp(split["upper"]))


@pytest.mark.parametrize("family", OUTCOMES)
def test_only_parm_tells_a_prognostic_split_from_a_modifier(family):
    rows = trial(family, 2, 0.5, slope=1).rename(columns={"x1": "x2", "x2": "x1"})
    rows = ctreemi.ampute(rows, 0.2, columns=["x1", "y", "arm"], seed=1)
    assert ctreemi.confirm(stump(family), rows, 5, seed=1).confirmed == []
    everything = ctreemi.confirm(stump(family, None), rows, 5, seed=1)
    assert everything.confirmed == [1]
    assert everything.splits["level"][0] == "(baseline)"


def test_other_rows_are_coded_as_the_tree_s_were():
    def named(table, levels):
        return table.assign(arm=pd.Categorical(np.where(table["arm"], "b", "a"), levels))

    tree, rows = (
        stump("gaussian", table=named(trial("gaussian", 0), ["a", "b"])),
        trial("gaussian", 1),
    )
    expected = ctreemi.confirm(stump("gaussian"), rows, 2).splits["estimate"]
    assert_allclose(ctreemi.confirm(tree, named(rows, ["b", "a"]), 2).splits["estimate"], expected)


def test_an_absent_arm_is_untestable_and_separation_is_shrunk():
    tree, rows = stump("binomial"), trial("binomial", 1)
    treated_left = (tree.apply(rows) == 2) & (rows["arm"] == 1)
    absent = ctreemi.confirm(tree, rows[~treated_left], 2)
    assert "untestable, as in node 2, arm varies in too few rows" in str(absent)
    assert absent.leaves["estimate"].isna().tolist() == [True, False]
    separated = ctreemi.confirm(tree, rows.assign(y=rows["y"].mask(treated_left, 0)), 2)
    assert "shrunk" in str(separated)
    assert -8 < separated.effects["estimate"][0] < -2
    assert separated.effects["std_error"][0] > 0.8


def test_a_design_s_errors_agree_with_statsmodels():
    rows = draw_sample(TRUTH, 3000, 3, clusters=150, treated=0.5, informative=0.3, seed=1)
    tree = stump("gaussian")
    found = ctreemi.confirm(tree, [rows], cluster="cluster", survey_weights="weight").splits
    rows["left"] = 1.0 * (tree.apply(rows) == 2)
    fit = smf.wls("y ~ left * (arm + x3)", rows, weights=rows["weight"])
    fit = fit.fit(cov_type="cluster", cov_kwds={"groups": rows["cluster"]})
    assert found["estimate"][0] == pytest.approx(fit.params["left:arm"])
    assert found["std_error"][0] == pytest.approx(fit.bse["left:arm"], 0.01)


@pytest.mark.parametrize(
    ("clusters", "method"), [(12, "calibrated"), (3, "calibrated"), (3, "stacked")]
)
def test_a_modifier_is_confirmed_within_clusters(clusters, method):
    rows = draw_sample(TRUTH, 1200, 2, clusters=clusters, treated=0.5, seed=1)
    rows = ctreemi.ampute(rows, 0.1, columns=["y", "x1"], seed=1)
    options = {"cluster": "cluster", "within": True, "method": method, "maxdepth": 1}
    found = ctreemi.discover_confirm("y ~ arm | .", rows, 3, parm="arm", seed=1, **options)
    assert found.within.summary["estimate_within"][0] == pytest.approx(-2, abs=0.6)
    assert found.within.summary["clusters_same_sign"][0] >= 0.6 * clusters
    assert found.confirmation.info.origin.by == ("arm",)


def test_a_survival_tree_has_hazard_ratios():
    truth = Split("x1", 0, 0.0, Split("x2", 0, 1.0, 2.0))
    first, rows = (draw_table(truth, 900, 2, outcome="survival", seed=seed) for seed in (1, 2))
    tree = ctreemi.ctree("Surv(y, event) ~ .", first, maxdepth=2)
    found, leaf = ctreemi.confirm(tree, [rows]), tree.apply(rows)
    rows = rows.assign(left=rows["x1"] <= tree.structure.nodes["threshold"][0], site=rows.index % 2)
    fit = cox(rows, ["left"])
    expected = np.exp([fit.params[0], *fit.conf_int()[0]])
    assert_allclose(
        found.splits.loc[0, ["ratio", "ratio_lower", "ratio_upper"]].tolist(), expected, 1e-5
    )
    assert f"hazard ratio of left over right {expected[0]:.3g}" in str(found)
    reference = np.bincount(leaf).argmax()
    for row in found.leaves.query("node_id != @reference").itertuples():
        pair = rows.assign(own=leaf == row.node_id)[np.isin(leaf, [row.node_id, reference])]
        assert row.reference == reference
        assert row.ratio == pytest.approx(np.exp(cox(pair, ["own"]).params[0]), 1e-5)
    adjusted = ctreemi.confirm(tree, [rows], fixed="site").splits["ratio"][0]
    assert adjusted == pytest.approx(np.exp(cox(rows, ["left", "site"]).params[0]), 1e-5)
    holed = ctreemi.ampute(rows, 0.1, columns=["x1", "y"], seed=1)
    assert ctreemi.confirm(tree, holed, 5, seed=1).splits["ratio"][0] == pytest.approx(
        expected[0], 0.25
    )
