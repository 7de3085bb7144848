import numpy as np
import pandas as pd
import pytest

import ctreemi
from ctreemi.sklearn import MICEImputer

SMOKERS = {"cigs": "smoker == 'yes'"}


def survey(n=1500, seed=0):
    """The whole truth: cigs is empty only for non-smokers."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    smokes = rng.random(n) < 1 / (1 + np.exp(0.7 - x))
    cigs = np.where(smokes, 15 + 3 * x + 3 * rng.normal(size=n), np.nan)
    y = x + np.nan_to_num(cigs) / 10 + rng.normal(size=n)
    smoker = pd.Categorical(np.where(smokes, "yes", "no"))
    return pd.DataFrame({"x": x, "smoker": smoker, "cigs": cigs, "y": y})


def holed(table, seed=1, **shares):
    rng = np.random.default_rng(seed)
    return table.assign(**{k: table[k].mask(rng.random(len(table)) < x) for k, x in shares.items()})


def assert_follows(imputations, column, applies):
    for table in imputations:
        assert table[column].notna().equals(applies(table))
    assert not any(imputations.has_holes_left)


def smokes(table):
    return table["smoker"] == "yes"


@pytest.mark.parametrize("together", [False, True])
def test_a_missing_gate_keeps_its_share_and_its_follow_up(together):
    truth = survey(4000)
    data = holed(truth, smoker=0.4, cigs=0.2)
    if together:
        data.loc[data["smoker"].isna(), "cigs"] = np.nan
    imp = ctreemi.impute(data, 8, only_if=SMOKERS, seed=1)
    assert_follows(imp, "cigs", smokes)
    long = imp.to_long(False)
    assert smokes(long).mean() == pytest.approx(smokes(truth).mean(), abs=0.012)
    assert long["cigs"].mean() == pytest.approx(truth["cigs"].mean(), abs=0.25)
    assert "cigs" not in imp.predictors["smoker"]
    assert imp.columns[2].n_imputed == (data["cigs"].isna() & (data["smoker"] != "no")).sum()


def test_a_skip_is_found_and_can_be_overruled():
    data = holed(survey(), cigs=0.2)
    with pytest.warns(ctreemi.SkippedWarning, match="'cigs' only if smoker == 'yes'"):
        imp = ctreemi.impute(data, 2, seed=1)
    assert_follows(imp, "cigs", smokes)
    assert_follows(ctreemi.impute(imp.data, 2, seed=1), "cigs", smokes)
    for only_if in (False, {"cigs": None}):
        assert not ctreemi.impute(imp.data, 1, only_if=only_if)[0]["cigs"].hasnans
    assert not MICEImputer().fit_transform(imp.data)["cigs"].hasnans


def test_a_sharp_tail_is_found_and_a_steep_one_is_not():
    rng = np.random.default_rng(2)
    age = rng.uniform(5, 80, 2000)
    data = pd.DataFrame({"age": age, "pay": rng.normal(size=2000)})
    with pytest.warns(ctreemi.SkippedWarning, match="only if age >= 18[.] "):
        ctreemi.impute(data.assign(pay=data["pay"].mask(age < 18)), 1)
    for slope in (1, 3, 6):
        lost = rng.random(2000) < 1 / (1 + np.exp(slope * (age - 40) / age.std()))
        assert not ctreemi.impute(data.assign(pay=data["pay"].mask(lost)), 1)[0]["pay"].hasnans


def test_an_answer_opens_a_chain_of_conditions():
    truth = survey().assign(brand=lambda t: t["x"].where(t["cigs"] > 15) + t["y"] ** 2)
    data = holed(truth, smoker=0.4, cigs=0.4, brand=0.2)
    imp = ctreemi.impute(data, 4, only_if=SMOKERS | {"brand": "cigs > 15"}, seed=1)
    new = ctreemi.impute_new(imp, data[:300], outcome="y")
    for result in (imp, new, ctreemi.impute_new(imp.first(2), data[:300], outcome="y")):
        assert_follows(result, "cigs", smokes)
        assert_follows(result, "brand", lambda table: table["cigs"] > 15)
    assert ctreemi.impute_new(imp, data[100:200], outcome="y")[1].equals(new[1][100:200])


def test_a_code_stays_out_of_the_model(tmp_path):
    data = holed(survey().fillna({"cigs": 97}).drop(columns="smoker"), cigs=0.3)
    imp = ctreemi.impute(data, 5, method="norm", only_if={"cigs": "cigs != 97"}, seed=1)
    drawn = imp.columns[1].fills
    assert np.mean(drawn == 97) == pytest.approx((data["cigs"].dropna() == 97).mean(), abs=0.05)
    assert drawn[drawn != 97].max() < 40
    imp.save(tmp_path / "i.ctreemi")
    again = ctreemi.impute_new(ctreemi.load(tmp_path / "i.ctreemi"), data, outcome="y")
    assert again[2].equals(ctreemi.impute_new(imp, data, outcome="y")[2])


def test_a_filler_stays_and_closes_its_gate():
    data = holed(survey().fillna({"cigs": 0}), smoker=0.3, cigs=0.2)
    table = ctreemi.impute(data, 1, only_if=SMOKERS, seed=1)[0]
    assert (table["cigs"] == 0).equals(data["cigs"] == 0)
    assert (table["cigs"] > 0).equals(smokes(table))


def test_totals_and_formulas_under_a_gate():
    truth = survey().round(1)
    truth = truth.assign(
        pipes=np.random.default_rng(3).integers(0, 9, len(truth)).astype(float),
        cost=truth["cigs"] ** 2,
    )
    truth["all"] = truth["cigs"].fillna(0) + truth["pipes"]
    data = holed(truth, smoker=0.1, cigs=0.2, pipes=0.2, all=0.5)
    data["cost"] = data["cigs"] ** 2
    imp = ctreemi.impute(data, 3, only_if=SMOKERS, derived={"cost": "cigs^2"}, seed=1)
    for table in imp:
        np.testing.assert_allclose(table["cost"], table["cigs"] ** 2)
        computed = table[data["all"].isna()]
        np.testing.assert_allclose(computed["all"], computed["cigs"].fillna(0) + computed["pipes"])


def test_a_condition_may_read_a_total():
    rng = np.random.default_rng(4)
    data = pd.DataFrame(rng.integers(0, 4, (600, 3)), columns=list("abc"), dtype=float)
    data["more"] = np.where(data.sum(axis=1) > 4, rng.normal(size=600), np.nan)
    data = holed(data, a=0.3, b=0.3, more=0.1).assign(total=lambda t: t.a + t.b + t.c)
    imp = ctreemi.impute(data, 3, only_if={"more": "total > 4"}, seed=1)
    assert_follows(imp, "more", lambda table: table["a"] + table["b"] + table["c"] > 4)


@pytest.mark.parametrize(
    ("only_if", "message"),
    [
        ({"cigs": "smoker == 'no'"}, "disagrees with most observed values"),
        ({"cigs": "x > 0", "x": "cigs > 0"}, "in a circle"),
        ({"cigs": "cigs != 97 & x > 0"}, "cannot name another column at character 14"),
        ({"cigs": "smokr == 'yes'"}, "Did you mean 'smoker'"),
    ],
)
def test_bad_conditions(only_if, message):
    with pytest.raises(ValueError, match=message):
        ctreemi.impute(survey(100), only_if=only_if)


def test_a_tree_finds_a_gate_outside_its_formula():
    with pytest.warns(ctreemi.SkippedWarning, match="smoker"):
        tree = ctreemi.ctree_mi("y ~ x + cigs", holed(survey(), cigs=0.2), m=3, seed=1)
    assert "did not apply: cigs only if smoker == 'yes'" in tree.report()


@pytest.mark.parametrize("n_values", [7, 10_000])
def test_a_steep_curve_is_no_skip_but_an_edge_on_a_gentle_one_is(n_values):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x, y, chance = rng.integers(0, n_values, 400), rng.normal(size=400), rng.random(400)
        z = (x - x.mean()) / x.std()
        steep = {"x": x, "y": np.where(chance < 1 / (1 + np.exp(3 - 8 * z)), np.nan, y)}
        assert ctreemi.impute(steep, 1, 1, seed=1)[0]["y"].notna().all()
        gated = np.where((z > 0.7) | (chance < 1 / (1 + np.exp(1.5 - z))), np.nan, y)
        with pytest.warns(ctreemi.SkippedWarning):
            completed = ctreemi.impute({"x": x, "y": gated}, 1, 1, seed=1)[0]
        assert completed["y"][z > 0.7].isna().all()


def test_no_condition_is_found_on_a_column_that_later_waves_did_not_ask():
    rng = np.random.default_rng(0)
    wave, ever = np.repeat([0.0, 1, 2], 300), rng.integers(0, 2, 900).astype(float)
    lately = np.where((wave == 0) & (ever == 0), np.nan, rng.integers(0, 2, 900))
    table = pd.DataFrame({"wave": wave, "ever": np.where(wave, np.nan, ever), "lately": lately})
    with pytest.warns(ctreemi.SkippedWarning, match="'ever' only if wave"):
        completed = ctreemi.impute(table, 1, seed=1)[0]
    assert completed["ever"].isna().sum() == 600
    assert completed["lately"].notna().all()
