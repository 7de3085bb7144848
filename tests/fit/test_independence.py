import itertools

import numpy as np
import pandas as pd
import pytest

import ctreemi
from ctreemi.simulation import draw_sample, draw_table

RNG = np.random.default_rng(1)
PEOPLE = draw_table(0.0, 600, 2, nominal=["x2"], outcome="binary", seed=1)
SURVEY_WEIGHTS = RNG.lognormal(9, 0.8, 600)
FITS = {
    "ctree": ctreemi.ctree,
    "raw": lambda formula, table, **more: ctreemi.ctree_mi(formula, table, 2, **more),
    "imputed": lambda formula, table, **more: ctreemi.ctree_mi(
        formula, ctreemi.Imputations.from_frames([table] * 2, table), **more
    ),
    "stacked": lambda formula, table, **more: ctreemi.ctree_stacked(
        formula, [table, table], verbose=False, **more
    ),
}


def schools(name="sch", shuffled=True, **design):
    table = draw_sample(0.0, 600, 2, **{"clusters": 40, "icc": 0.4} | design, seed=2)
    table = table.rename(columns={"cluster": name})
    return table.sample(frac=1, random_state=1) if shuffled else table


@pytest.mark.parametrize("weights", [SURVEY_WEIGHTS, SURVEY_WEIGHTS.round()])
@pytest.mark.parametrize("columns", [["x1", "x2", "y"], ["x2", "y"]])
def test_survey_weights_are_refused_unless_one_insists(weights, columns):
    table = PEOPLE[columns].assign(w=weights, id=range(600))
    with pytest.raises(ValueError, match="ctree_mi as survey_weights"):
        ctreemi.ctree("y ~ x2", table, weights="w")
    tree = ctreemi.ctree("y ~ x2", table, weights="w", weights_are_counts=True, maxdepth=0)
    share = np.average(table["y"] == "b", weights=weights)
    assert tree.predict_proba(table)["b"].iloc[0] == pytest.approx(share)


def test_arrays_refuse_survey_weights_too():
    X, y, weights = PEOPLE[["x1"]], PEOPLE["y"], SURVEY_WEIGHTS.round()
    with pytest.raises(ValueError, match="rounded survey weights"):
        ctreemi.arrays.ctree(X, y, weights=weights)
    assert ctreemi.arrays.ctree(X, y, weights=weights, weights_are_counts=True).n_leaves > 1


@pytest.mark.parametrize("control", [{"testtype": "montecarlo"}, {"nodesize": 50}])
def test_parts_of_cases_cannot_be_drawn(control):
    with pytest.raises(ValueError, match="whole cases"):
        ctreemi.ctree("y ~ .", PEOPLE, weights=SURVEY_WEIGHTS, weights_are_counts=True, **control)


@pytest.mark.parametrize("formula", ["y ~ age + sex + region", "y ~ sex"])
@pytest.mark.parametrize(("ages", "kept"), [(2, 1), (5, 1), (90, 1), (90, 0.4)])
def test_census_counts_pass_unasked(formula, ages, kept):
    cells = itertools.product(range(ages), "fm", "NESW", "ab")
    table = pd.DataFrame(cells, columns=["age", "sex", "region", "y"])
    table["count"] = np.random.default_rng(1).integers(1000, 900_000, len(table))
    table = table.assign(old=table["age"] > 64, share=table["count"] / table["count"].sum())
    table = table.sample(frac=kept, random_state=1)
    tree = ctreemi.ctree(formula, table, weights="count", maxdepth=0)
    assert f"n = {table['count'].sum():,}" in str(tree)


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
@pytest.mark.parametrize("formula", ["y ~ x1", "y ~ . - sch"])
def test_an_ignored_cluster_is_named(fit, formula):
    with pytest.warns(ctreemi.ClusterWarning, match="cluster='sch'") as caught:
        fit(formula, schools())
    assert [warning.filename for warning in caught] == [__file__]
    fit(formula, schools(icc=0))
    fit(formula, schools(), blocks="sch")


@pytest.mark.parametrize("outcome", ["binary", "nominal", "ordered", "survival"])
def test_every_outcome_is_checked(outcome):
    formula = "Surv(y, event) ~ x1" if outcome == "survival" else "y ~ x1"
    with pytest.warns(ctreemi.ClusterWarning):
        ctreemi.ctree(formula, schools(outcome=outcome))
    ctreemi.ctree(formula, schools(outcome=outcome, icc=0))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_clusters_are_found_by_their_shape(dtype):
    in_runs, shuffled = schools("tank", shuffled=False), schools("tank")
    coded = shuffled.assign(tank=("T" + shuffled["tank"].astype(str)).astype(dtype))
    coded.loc[5, "tank"] = None
    for table in (in_runs, in_runs.astype({"tank": "Int64"}), coded):
        with pytest.warns(ctreemi.ClusterWarning, match="'tank'"):
            ctreemi.ctree("y ~ x1", table)


@pytest.mark.filterwarnings("error")
def test_other_unused_columns_bring_no_warning():
    score = np.repeat(np.arange(30), 20)
    table = PEOPLE.assign(
        y=score / 10 + np.random.default_rng(3).normal(size=600),
        score=score,
        school=score,  # years of it
        group=score // 5,
        id=range(600),
        notes=[[]] * 600,
        empty=np.nan,
    )
    ctreemi.ctree("y ~ x1", table)
    ctreemi.ctree("y ~ x1", schools("year", shuffled=False))
    ctreemi.ctree("y ~ .", schools())
    FITS["imputed"]("y ~ x1", schools(), cluster="sch")
    FITS["stacked"]("y ~ x1", schools(), center_by="sch")


@pytest.mark.parametrize("fit", ["ctree", "stacked"])
@pytest.mark.parametrize("argument", ["cluster", "survey_weights", "strata"])
def test_a_design_is_sent_to_ctree_mi(fit, argument):
    with pytest.raises(TypeError, match=f"Call ctree_mi with {argument}"):
        FITS[fit]("y ~ x1", schools(), **{argument: "sch"})
