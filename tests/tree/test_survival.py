"""Survival outcomes: bands, comparisons and late entry. recorded/survfit.R wrote R's values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ctreemi
from ctreemi._data.survival import log_rank_scores
from ctreemi.cli import main

RECORDED = Path(__file__).parents[1] / "recorded"
ROWS = pd.read_csv(RECORDED / "survfit_rows.csv")
CURVES = pd.read_csv(RECORDED / "survfit_curves.csv")
RIGHT, LATE = "Surv(stop, status == 2) ~ x", "Surv(start, stop, status == 2) ~ x"


def cohort(n=300, seed=0, holes=("x",)):
    rng = np.random.default_rng(seed)
    x, start = rng.normal(size=n), rng.uniform(0, 2, n)
    stop = start + rng.exponential(np.exp(1.5 * (x > 0)))
    status = rng.choice([0.0, 1, 2, 3], n, p=[0.1, 0.1, 0.7, 0.1])
    data = pd.DataFrame({"start": start, "stop": stop, "status": status, "x": x})
    for name in holes:
        data[name] = data[name].mask(rng.random(n) < 0.2)
    return data.assign(z=x + rng.normal(size=n))


def root_curve(fit, formula, data, **options):
    return fit(formula, data, minsplit=10**6, **options).survival_curves()


@pytest.mark.parametrize(
    ("case", "fit", "formula", "design"),
    [
        ("right", ctreemi.ctree, RIGHT, {}),
        ("right", ctreemi.ctree_mi, RIGHT, {}),
        ("late", ctreemi.ctree, LATE, {}),
        ("late", ctreemi.ctree_mi, LATE, {}),
        ("weights", ctreemi.ctree_mi, RIGHT, {"survey_weights": "w"}),
        ("cluster", ctreemi.ctree_mi, RIGHT, {"cluster": "site"}),
        ("late_cluster", ctreemi.ctree_mi, LATE, {"cluster": "site"}),
    ],
)
def test_bands_are_those_of_r(case, fit, formula, design):
    tree = fit(
        formula, ROWS[["start", "stop", "status", "x", *design.values()]], minsplit=999, **design
    )
    expected = CURVES[CURVES["case"] == case].query("survival > 0").dropna().set_index("time")
    columns = [
        "survival",
        "lower",
        "upper",
        *([] if case == "weights" else ["at_risk", "censored"]),
    ]
    found = tree.survival_curves().set_index("time").loc[expected.index]
    assert len(found) > 20
    np.testing.assert_allclose(found[columns], expected[columns], rtol=1e-6)
    bounds = tree.node_table().loc[0, ["lower", "upper"]].tolist()
    assert bounds == expected.iloc[0][["median_lower", "median_upper"]].tolist()


def test_scores_are_minus_the_martingale_residuals():
    stop, start = ROWS["stop"].to_numpy(float), ROWS["start"].to_numpy(float)
    scores = log_rank_scores(stop, (ROWS["status"] == 2).to_numpy(float), np.ones(120), start)
    np.testing.assert_allclose(scores, -ROWS["martingale"], atol=1e-10)


def test_few_clusters_in_strata_follow_a_numerical_derivative():
    data = ROWS[["stop", "status", "x"]].assign(site=np.arange(120) % 12, region=np.arange(120) % 3)

    def log_survival(weights):
        times = np.unique(data["stop"][data["stop"] <= 8])
        events = [weights[(data["stop"] == t) & (data["status"] == 2)].sum() for t in times]
        return np.log(
            1 - np.divide(events, [weights[data["stop"] >= t].sum() for t in times])
        ).sum()

    centre = log_survival(np.ones(120))
    slopes = [(log_survival(1 + 1e-6 * (data["site"] == k)) - centre) / 1e-6 for k in range(12)]
    variance = 4 * np.reshape(slopes, (4, 3)).var(axis=0, ddof=1).sum() * 11 / 12
    margin = stats.t.ppf(0.975, 9) * np.sqrt(variance * (1 + 1 / 9))
    curve = root_curve(ctreemi.ctree_mi, RIGHT, data, cluster="site", strata="region")
    lower = curve["lower"][curve["time"] <= 8].iloc[-1]
    assert lower == pytest.approx(np.exp(centre * np.exp(margin / -centre)), rel=1e-4)


def test_bands_follow_rubins_rules():
    imputations = ctreemi.impute(cohort(holes=("stop", "status")).drop(columns="start"), 10, seed=1)

    def at_two(curve):
        return np.log(-np.log(curve[curve["time"] <= 2].iloc[-1][["survival", "lower", "upper"]]))

    each = pd.DataFrame([at_two(root_curve(ctreemi.ctree, RIGHT, one)) for one in imputations])
    pooled = ctreemi.pool(
        list(each["survival"]), list(((each["lower"] - each["survival"]) / 1.96) ** 2)
    )
    found, expected = (
        at_two(root_curve(ctreemi.ctree_stacked, RIGHT, imputations)),
        pooled.table.iloc[0],
    )
    assert expected["riv"] > 0.1
    width = expected["upper"] - expected["lower"]
    assert found["lower"] - found["upper"] == pytest.approx(width, rel=0.01)


def test_a_median_that_is_not_reached_is_said_so():
    tree = ctreemi.ctree(
        "Surv(stop, status == 0 ) ~ x",
        ROWS[ROWS["stop"] < 12].assign(stop=lambda d: d["stop"].clip(upper=7)),
    )
    assert "median survival not reached" in str(tree)
    assert "inf" not in tree.to_rules() + tree.to_graphviz()
    assert tree.node_table()["upper"][0] == np.inf


def test_a_comparison_is_its_column_of_events():
    data = cohort(holes=("status",))
    data["cause"] = data["status"].map({0: "none", 1: "moved", 2: "heart", 3: "stroke"})
    data["event"] = (data["status"] >= 2).astype(float).mask(data["status"].isna())
    expected = ctreemi.ctree("Surv(stop, event) ~ x", data).survival_curves()
    for event in ("status >= 2", "1 < status", "cause %in% c('heart', 'stroke')"):
        found = ctreemi.ctree(f"Surv(stop, {event}) ~ x", data).survival_curves()
        pd.testing.assert_frame_equal(found, expected)


def test_a_model_tree_takes_a_comparison():
    data = cohort()
    data["event"] = data["status"] == 2
    found, expected = (
        ctreemi.ctree(f"Surv(stop, {event}) ~ z | x", data).coefficients
        for event in ("status == 2", "event")
    )
    pd.testing.assert_frame_equal(found, expected)
    imputed = ctreemi.ctree_mi("Surv(stop, status == 2) ~ z | x", data, m=3, seed=1)
    assert imputed.coefficients["estimate"].notna().all()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Surv(stop, start, status == 2) ~ x", "'start' must be later than 'stop'"),
        ("Surv(start, stop, status == 2) ~ z | x", "cannot take late entry"),
        ("Surv(stop, status == 2 & z > 0) ~ x", "must read one column"),
        ("Surv(stop, status == 'dead') ~ x", "cannot be 'dead'"),
        ("Surv(stop, status == 2) + z ~ x", "must stand alone"),
        ("Surv(stop) ~ x", "Write Surv"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(ValueError, match=message):
        ctreemi.ctree_mi(formula, cohort(), m=2)


def test_late_entry_from_imputing_to_confirming(tmp_path):
    holes = ("x", "start", "stop", "status")
    formula, data = "Surv(start, stop, status >= 2) ~ .", cohort(500, holes=holes)
    tree = ctreemi.ctree_mi(formula, data, m=5, seed=1)
    assert all((one["stop"] > one["start"]).all() for one in tree.info.imputations)
    assert tree.splits["variable"][0] == "x"
    assert ctreemi.ctree_stacked(formula, tree.info.imputations).splits["variable"][0] == "x"
    tree.save(tmp_path / "tree.ctreemi", with_rows=True)
    loaded, others = ctreemi.load(tmp_path / "tree.ctreemi"), cohort(500, 1, holes)
    pd.testing.assert_frame_equal(loaded.survival_curves(), tree.survival_curves())
    assert (str(loaded), loaded.report()) == (str(tree), tree.report())
    chances = loaded.predict_survival({"x": [-1, 1], "z": [0, 0]}, [1.0])[1.0]
    np.testing.assert_allclose(chances, np.exp([-0.8, -0.8 / np.exp(1.5)]), atol=0.2)
    assert loaded.variable_importance(others, 2, seed=1).index[0] == "x"
    confirmation = ctreemi.confirm(loaded, others, m=5, seed=1)
    assert 1 in confirmation.confirmed
    assert "ratio" not in confirmation.splits
    assert "no hazard ratios" in confirmation.report()


def test_late_entry_on_the_command_line(tmp_path, capsys):
    cohort().to_csv(tmp_path / "cohort.csv", index=False)
    main(["fit", str(tmp_path / "cohort.csv"), "--formula", LATE, "--seed", "1"])
    assert "split on x" in capsys.readouterr().out
