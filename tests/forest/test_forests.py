import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import mixed_table, with_holes

import ctreemi
from ctreemi import cforest
from ctreemi._core import kernels
from ctreemi._data.skips import Coding, Skips
from ctreemi._fit.preparation import impute_for_formula
from ctreemi._forest.growing import on_low_twins

RECORDED = Path(__file__).parents[1] / "recorded"
R = json.loads((RECORDED / "forests.json").read_text(encoding="utf-8"))
HOLED = with_holes(mixed_table(0, 200), 0.15)


def beside_partykit(outcome):
    table = pd.read_csv(RECORDED / "table.csv")
    for name, source in (("stage", "stage"), ("grade", "group")):
        table[name] = pd.Categorical(table[source], ordered=True)
    samples = np.array([list(map(int, tree)) for tree in R["samples"]]).T
    formula = f"{outcome} ~ age + dose + score + clinic + stage + marker"
    return cforest(formula, table[:230], samples=samples, mtry=6), table[230:]


def test_partykit_s_means_and_quantiles():
    forest, new = beside_partykit("y")
    assert_allclose(forest.predict(new), R["means"], atol=1e-8)
    assert_allclose(forest.predict()[:40], np.array(R["out_of_bag"], float), atol=1e-8)
    assert_allclose(forest.predict_quantiles(new, [0.13, 0.52, 0.91]), R["quantiles"])


@pytest.mark.parametrize("outcome", ["group", "grade"])
def test_partykit_s_shares(outcome):
    forest, new = beside_partykit(outcome)
    assert_allclose(forest.predict_proba(new), R[outcome], atol=1e-8)
    assert forest.predict(new).tolist() == ["abc"[k] for k in np.argmax(R[outcome], axis=1)]


def test_partykit_s_curves():
    forest, new = beside_partykit("Surv(time, event)")
    assert_allclose(forest.predict_survival(new, [5, 20, 60]), R["survival"], atol=1e-8)
    curves = forest.predict_survival(new, np.arange(2000.0))
    assert_array_equal(forest.predict(new), curves.le(0.5 + 1e-12).idxmax(axis=1))
    assert np.corrcoef(forest.predict_risk(new), curves[20])[0, 1] < -0.8


def test_late_entry_and_an_event_that_is_a_comparison():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"arm": np.arange(200) % 2, "status": rng.integers(3, size=200)})
    table["start"] = rng.exponential(size=200)
    table["stop"] = table["start"] + rng.exponential(1 + 2 * table["arm"])
    forest = cforest("Surv(start, stop, status == 2) ~ .", table, samples=np.ones((200, 1)))
    assert [variable.name for variable in forest.structure.predictors] == ["arm"]
    for arm, own in table.groupby("arm"):
        deaths = own.query("status == 2 and stop <= 2")["stop"]
        at_risk = np.array([((own["start"] < t) & (t <= own["stop"])).sum() for t in deaths])
        found = forest.predict_survival({"arm": [arm]}, [2])
        assert_allclose(found, np.prod(1 - 1 / at_risk))
    assert np.diff(forest.predict_risk({"arm": [0, 1]})) < 0


def test_two_classes_are_a_number_that_is_0_or_1():
    table = mixed_table(0, 200, ["b"])
    classes = cforest("b ~ .", table, 20, seed=1)
    numbers = cforest("b ~ .", table.assign(b=table["b"].cat.codes), 20, seed=1)
    assert_allclose(classes.predict_proba(table)["ill"], numbers.predict(table))
    assert classes.oob_error == pytest.approx(
        np.mean((numbers.predict() - (table.b == "ill")) ** 2)
    )


def test_threads_and_pickling_change_nothing():
    one, three = (cforest("y ~ .", HOLED, 45, m=4, seed=1, n_jobs=jobs) for jobs in (1, 3))
    for other in (three, pickle.loads(pickle.dumps(three))):
        assert other.predict(HOLED).equals(one.predict(HOLED))
        assert other.predict_quantiles().equals(one.predict_quantiles())
        assert other.variable_importance(True).equals(one.variable_importance(True))


def test_tree_t_grows_on_imputation_t_mod_m_and_on_observed_outcomes():
    imputations, seen = ctreemi.impute(HOLED, 2, seed=1), HOLED["y"].notna()
    samples = np.random.default_rng(0).random((200, 4)) < 0.7
    forest, new = cforest("y ~ .", imputations, samples=samples, mtry=6), mixed_table(1, 50)
    trees = [
        cforest("y ~ .", imputations[t % 2][seen], samples=samples[seen, t, None], mtry=6)
        for t in range(4)
    ]
    assert_allclose(forest.predict(new), np.mean([tree.predict(new) for tree in trees], axis=0))
    assert forest.predict().index.equals(HOLED.index[seen])


def test_out_of_bag_rows_never_see_their_imputed_cells():
    """These imputations are the outcome itself, and the observed cells are noise."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=400), "y": rng.normal(size=400)})
    table.loc[:299, "x"] = np.nan
    leaky = ctreemi.Imputations.from_frames([table.fillna({"x": table["y"]})] * 2, table)
    forest = cforest("y ~ x", leaky, 40, seed=1)
    assert forest.oob_error > table["y"].var()
    assert np.mean((forest.predict(leaky[0]) - table["y"]) ** 2) < 0.6


def test_an_out_of_bag_row_is_predicted_as_a_new_one():
    samples = np.tile(np.arange(200)[:, None] >= 60, 25)
    forest = cforest("y ~ .", HOLED, samples=samples, m=3, seed=1)
    left_out = HOLED[:60].dropna(subset="y")
    assert forest.predict().dropna().equals(forest.predict(left_out))
    assert forest.predict_quantiles().dropna().equals(forest.predict_quantiles(left_out))


def test_the_helpers_of_a_tree_s_imputations_are_not_predictors():
    frame = HOLED[["y", "x", "g", "skew"]]
    _, imputations = impute_for_formula("y ~ .", frame, ("skew",), 2, 1, 1, None)
    assert set(cforest("y ~ .", imputations, 5).variable_importance().index) == {"x", "g"}


def test_whole_clusters_are_sampled():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(30, 3)), columns=["a", "b", "y"])
    table = table.loc[table.index.repeat(15)].reset_index(names="site")
    by_site = cforest("y ~ .", table, 30, cluster="site", seed=1)
    assert by_site.oob_error > 0.8 * table["y"].var()
    assert cforest("y ~ a + b", table, 30, seed=1).oob_error < 0.4 * table["y"].var()
    table.loc[::50, "a"] = np.nan
    imputations = ctreemi.impute(table, 2, cluster="site", seed=1)
    assert cforest("y ~ .", imputations, 30, seed=1).oob_error > 0.8 * table["y"].var()


def test_new_rows_with_inf_are_refused():
    table = mixed_table(0, 200)
    with pytest.raises(ValueError, match="'x' holds inf"):
        cforest("y ~ g + x", table, 5, seed=1).predict(table.assign(x=-np.inf))


def test_holes_in_new_rows_are_filled_from_the_other_predictors():
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    kind = pd.Categorical.from_codes(np.digitize(x, [-0.5, 0.5]), list("abc"))
    table = pd.DataFrame({"x": np.exp(x), "kind": kind, "near": x + 0.3 * rng.normal(size=600)})
    table["y"] = x + 2.0 * (kind == "c")
    forest, new = cforest("y ~ .", table, 40, mtry=3, seed=1), table.assign(x=np.nan, kind=None)
    found = forest.predict(new)
    assert np.mean((found - table["y"]) ** 2) < 0.17 * table["y"].var()
    assert found[::-7].equals(forest.predict(new[::-7]))
    with pytest.warns(ctreemi.ReadingWarning, match="lacks 'x', 'kind'"):
        assert found.equals(forest.predict(table[["near"]]))
    with pytest.warns(ctreemi.ReadingWarning, match="match none"):
        assert found.equals(forest.predict(new.assign(kind="z")))
    # With nothing to go by, the draws follow the table.
    assert forest.predict(new[:1].assign(near=np.nan))[0] == pytest.approx(table.y.mean(), abs=0.3)


def test_the_draws_have_the_conditional_normal_s_moments():
    covariance = np.array([[1, 0.7, 0.5], [0.7, 1, 0.1], [0.5, 0.1, 1]])
    x = np.random.default_rng(0).multivariate_normal(np.zeros(3), covariance, 3000)
    filler = cforest("x3 ~ .", np.column_stack([x, x[:, 0]]), 1, stump=True)._fitted_filler
    _, fills = filler.draw(np.where([True, True, False], np.nan, x), np.zeros(x.shape, bool))
    slopes = covariance[:2, 2]
    residuals = fills.reshape(3000, 2, -1) - (x[:, 2:] * slopes)[..., None]
    found = np.cov(residuals[:, 0].ravel(), residuals[:, 1].ravel())
    assert_allclose(found, covariance[:2, :2] - np.outer(slopes, slopes), atol=0.07)


def test_a_level_s_chance_is_bayes_s():
    rng = np.random.default_rng(0)
    is_b = rng.random(4000) < 0.2
    table = pd.DataFrame({"g": np.where(is_b, "b", "a"), "x": is_b + rng.normal(size=4000)})
    filler = cforest("y ~ .", table.assign(y=0.0), 1)._fitted_filler
    x = np.column_stack([np.full(4000, np.nan), table["x"]])
    _, fills = filler.draw(x, np.zeros(x.shape, bool))
    chances = 1 / (1 + 4 * np.exp(0.5 - table["x"]))
    assert np.mean(abs(fills.mean(axis=1) - chances)) < 0.03


def test_cuts_on_a_high_twin_are_restated_exactly():
    rng = np.random.default_rng(0)
    value, other, skipped = rng.random(500), rng.random(500), rng.random(500) < 0.3
    x = np.column_stack([np.where(skipped, -1, value), other, np.where(skipped, 2, value)])
    table = pd.DataFrame(x).add_prefix("x").assign(y=np.sin(9 * x[:, 2]) + other)
    trees = cforest("y ~ .", table, 10, mtry=1, seed=1).structure.trees
    assert any((twigs["variable"] == 2).sum() > 3 for twigs, _, _ in trees)
    skips = Skips({}, {0: Coding(0, -1, 0, 1), 2: Coding(0, 2, 0, 1)})
    restated = [(on_low_twins(twigs, skips), *rest) for twigs, *rest in trees]
    assert_array_equal(
        kernels.Grove(restated, np.zeros(2, np.int32), 1).leaves(range(10), x[:, :2].copy()),
        kernels.Grove(trees, np.zeros(3, np.int32), 1).leaves(range(10), x),
    )


@pytest.mark.parametrize("is_ordered", [False, True])
def test_skipped_questions(is_ordered, tmp_path):
    rng = np.random.default_rng(0)
    smokes, cigs = rng.random(400) < 0.6, rng.integers(1, 9, 400)
    table = pd.DataFrame({"smokes": smokes * 1, "cigs": np.where(smokes, cigs, np.nan)})
    table["y"] = np.where(smokes, cigs, 9) + 0.1 * rng.normal(size=400)
    table.loc[:30, "cigs"] = np.nan
    if is_ordered:
        table["cigs"] = pd.Categorical(table["cigs"], ordered=True)
    options = {"imputation": {"only_if": {"cigs": "smokes == 1"}}, "m": 2, "seed": 1}
    forest = cforest("y ~ cigs", table, 20, **options)
    assert_allclose(forest.predict(table)[31:], table["y"][31:], atol=0.7)
    assert forest.variable_importance().index.tolist() == ["cigs"]
    # Those who were asked are not taken for those who were not.
    unanswered = forest.predict(table)[:31][smokes[:31]]
    assert unanswered.mean() == pytest.approx(4.5, abs=0.7)
    assert forest.predict()[:31][smokes[:31]].mean() == pytest.approx(4.5, abs=0.7)
    unknown = forest.predict(table[:1].assign(smokes=np.nan))[0]
    assert unknown == pytest.approx(table["y"].mean(), abs=0.7)
    with pytest.raises(ValueError, match="The forest needs 'smokes' for the rows without"):
        forest.predict(table[["cigs"]])
    answered = table.dropna(subset="cigs")
    assert forest.predict(answered[["cigs"]]).equals(forest.predict(answered))
    forest.save(tmp_path / "forest.ctreemi", with_rows=True)
    loaded = ctreemi.load(tmp_path / "forest.ctreemi")
    assert loaded.predict(table).equals(forest.predict(table))
    assert loaded.predict().equals(forest.predict())


def test_a_condition_may_not_read_the_outcome():
    table = mixed_table(0, 200, ["k"])[["k", "x", "g"]]
    table.loc[table["k"] == "p", "x"] = np.nan
    imputations = ctreemi.impute(table, 2, only_if={"x": "k != 'p'"}, seed=1)
    with pytest.raises(ValueError, match=r"'x' applies only if .* give the outcome away"):
        cforest("k ~ .", imputations, 5)
    assert cforest("k ~ g", imputations, 5).ntree == 5


def test_odd_columns_and_tables():
    table = HOLED.assign(same=1.0, empty=np.nan, nothing=None)
    with pytest.warns(ctreemi.IncompleteWarning):
        forest = cforest("y ~ .", table, 20, m=2, seed=1)
    assert forest.predict(table).notna().all()
    assert not forest.variable_importance(True).loc[["same", "empty"], "importance"].any()
    assert len(forest.predict(table[:0])) == len(forest.predict_quantiles(table[:0])) == 0
    assert cforest("y ~ x", {"x": [1.0], "y": [3.0]}, 2).predict(np.array([[np.nan]])) == [3]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ .", {"multiway": True}, "takes no 'multiway'"),
        ("y ~ .", {"missing": "search"}, "takes no 'missing'"),
        ("y ~ .", {"testtype": "montecarlo"}, "testtype must"),
        ("y ~ .", {"splitstat": "entropy"}, "nominal outcome"),
        ("y ~ .", {"mtry": 0}, "mtry must"),
        ("y ~ .", {"fraction": 0}, "fraction must"),
        ("y ~ .", {"samples": np.full((200, 2), 2)}, "0 and 1"),
        ("y ~ .", {"samples": np.zeros((200, 2))}, "each tree a row"),
        ("y ~ x | g", {}, "no model"),
        ("y + x ~ g", {}, "one outcome"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cforest(formula, mixed_table(0, 200), **options)
