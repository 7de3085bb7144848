import numpy as np
import pytest

import ctreemi
from ctreemi.simulation import Split, draw_sample, draw_table

TRUTH = Split("x1", 0, -1.0, 1.0)
TRIAL = draw_table(TRUTH, 2000, 3, treated=0.4, seed=1).assign(x1=lambda t: 1.0 * (t["x1"] > 0))
FORMULA = "y ~ arm + x3 | x1 + x2"


def holed(table, *columns):
    return ctreemi.ampute(table, 0.3, columns=list(columns), seed=1)


def imputed(table, formula=FORMULA, **options):
    options = {"parm": "arm", "seed": 1, "maxdepth": 1} | options
    return ctreemi.ctree_mi(formula, table, 4, **options).info.imputations


def kept_share(imputations, complete):
    def gap(table):
        low, high = (np.polyfit(own["arm"], own["y"], 1)[0] for _, own in table.groupby("x1"))
        return high - low

    return np.mean([gap(table) for table in imputations]) / gap(complete)


@pytest.mark.parametrize("columns", [["y"], ["arm"], ["x1"], ["y", "arm", "x1", "x3"]])
def test_holes_do_not_attenuate_a_difference_in_effect(columns):
    table = holed(TRIAL, *columns)
    assert kept_share(imputed(table), TRIAL) == pytest.approx(1, abs=0.1)
    assert kept_share(imputed(table, imputation={"by": None}), TRIAL) < 0.85
    assert imputed(table).data.equals(table)


@pytest.mark.parametrize("parm", ["arm", None])
@pytest.mark.parametrize("columns", [["x2"], ["x2", "arm"]])
def test_the_imputations_serve_new_rows(parm, columns):
    table = holed(TRIAL, *columns)
    new = ctreemi.impute_new(imputed(table, parm=parm), table[:30], outcome="y")
    assert new[0].notna().all(axis=None)


def test_a_dose_keeps_its_interactions_by_products():
    rng = np.random.default_rng(1)
    dose = rng.normal(size=2000)
    complete = TRIAL.assign(arm=dose, y=dose * (2 * TRIAL["x1"] - 1) + rng.normal(size=2000))
    found = imputed(holed(complete, "y"))
    assert kept_share(found, complete) == pytest.approx(1, abs=0.1)
    assert (found.origin.by, set(found.names)) == ((), set(TRIAL))


def test_groups_are_used_as_far_as_their_sizes_allow():
    table = holed(TRIAL, "y").assign(rare=TRIAL.index < 8, sex=TRIAL.index % 2)
    assert imputed(table, "y ~ arm + rare + sex | x1", parm=None).origin.by == ("arm", "sex")
    assert imputed(table, imputation={"by": "sex"}).origin.by == ("sex",)


@pytest.mark.parametrize("columns", [["y"], ["y", "arm"]])
def test_a_column_that_one_arm_never_has(columns):
    table = holed(TRIAL.assign(dose=TRIAL["x2"].abs().where(TRIAL["arm"] == 1)), *columns)
    options = {"imputation": {"only_if": {"dose": "arm == 1"}}}
    found = imputed(table, "y ~ arm | x1 + dose", **options)
    assert found.origin.by == ("arm",)
    assert all(one["dose"].notna().equals(one["arm"] == 1) for one in found)
    with pytest.raises(ValueError, match="'dose' applies only if arm == 1, but the model"):
        imputed(table, "y ~ arm + dose | x1", **options)


@pytest.mark.parametrize("whole_clusters", [False, True])
@pytest.mark.parametrize("columns", [["x1"], ["x1", "y", "arm"]])
def test_a_design_and_a_survival_outcome(whole_clusters, columns):
    table = draw_sample(
        TRUTH, 900, 2, clusters=30, informative=0.2, treated=0.5, outcome="survival", seed=1
    )
    if whole_clusters:
        table["arm"] = table["cluster"] % 2
    table["arm"] = table["arm"].map({0: "control", 1: "drug"})
    design = {"cluster": "cluster", "survey_weights": "weight"}
    found = imputed(holed(table, *columns), "Surv(y, event) ~ arm | x1 + x2", **design)
    assert (found.origin.by, found.origin.two_level) == (("arm",), True)
    assert not any(found.has_holes_left)
    assert not whole_clusters or found[0]["arm"].equals(table["arm"])


def test_a_bad_model_fails_before_anything_is_imputed():
    with pytest.raises(ValueError, match="parm names 'army'"):
        imputed(holed(TRIAL, "y"), parm="army", imputation={"method": lambda *_: 1 / 0})
    with pytest.raises(ValueError, match="center_by would centre the outcome but not"):
        ctreemi.ctree_stacked(FORMULA, [TRIAL, TRIAL], center_by=TRIAL.index % 3)


def test_a_term_is_not_taken_for_an_ignored_cluster():
    table = draw_sample(0.0, 400, 1, clusters=8, icc=0.5, treated=0.5, seed=1)
    with pytest.warns(ctreemi.ClusterWarning):
        ctreemi.ctree("y ~ arm | x1", table)
    assert ctreemi.ctree("y ~ arm + factor(cluster) | x1", table, parm="arm").n_leaves == 1


def test_refitting_imputes_each_arm():
    table, options = holed(TRIAL[:600], "y"), {"m": 3, "parm": "arm", "seed": 1}
    trees = ctreemi.stability(FORMULA, table, 2, resample="bootstrap", **options).trees
    trees += ctreemi.sensitivity(FORMULA, table, {"y": [0.1]}, **options).trees
    assert {tree.info.origin.by for tree in trees} == {("arm",)}
