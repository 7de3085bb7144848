import numpy as np
import pandas as pd
import pytest
from samples import mixed_table, with_holes
from scipy import stats

import ctreemi
from ctreemi import diagnostics

AIR = ctreemi.datasets.airquality()


def test_counts_and_patterns():
    assert diagnostics.complete_share(AIR) == 111 / 153
    assert diagnostics.hole_counts(AIR)["missing"].tolist() == [37, 7, 0, 0, 0, 0]
    patterns = diagnostics.patterns(ctreemi.impute(AIR, 1))
    assert patterns.index.tolist() == [111, 35, 5, 2]
    assert patterns["Solar.R"].tolist() == [False, False, True, True]


def test_little_s_statistic_has_a_closed_form_for_one_incomplete_column():
    x, y = np.random.default_rng(0).normal(size=(2, 200))
    missing = x + y > 1
    found = diagnostics.little_test({"x": x, "y": np.where(missing, np.nan, x + y)})
    assert found.statistic == pytest.approx(200 * np.corrcoef(x, missing)[0, 1] ** 2, rel=1e-4)
    assert (found.df, found.n_patterns) == (1, 2)


def test_little_s_test_holds_its_level():
    tables = (with_holes(mixed_table(seed, 300)[["x", "g", "y"]], seed=seed) for seed in range(100))
    assert (
        stats.kstest([diagnostics.little_test(t).p_value for t in tables], "uniform").pvalue > 0.01
    )
    assert diagnostics.little_test(AIR).df == 14
    assert diagnostics.little_test(mixed_table(0)).p_value == 1


def test_the_cause_of_holes_is_found():
    table = mixed_table(0, 500)
    table.loc[(table["g"] == "c") & (table["count"] > 0), "x"] = np.nan
    found = diagnostics.hole_predictors(table)
    assert set(found["column"]) == {"x"}
    assert found["predictor"][:2].tolist() == ["g", "count"]
    pearson = stats.chi2_contingency(pd.crosstab(table["g"], table["x"].isna())).statistic
    assert found["statistic"][0] == pytest.approx(pearson * 499 / 500)


def test_traces_and_r_hat():
    imputed = ctreemi.impute(AIR, 20, 12, seed=1)
    last = diagnostics.traces(imputed).query("column == 'Ozone' and chain == 3 and sweep == 12")
    drawn = imputed[3]["Ozone"][AIR["Ozone"].isna()]
    assert last[["mean", "sd"]].iloc[0].tolist() == pytest.approx([drawn.mean(), drawn.std()])
    assert diagnostics.convergence(imputed).max(axis=None) < 1.15
    slow = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["a", "b"])
    slow[:150] = np.nan
    slow = (slow - slow.mean()) / slow.std(ddof=0)

    def random_walk(y, observed, missing, rng):
        return missing[:, 0] + rng.normal(0, 0.01, len(missing))

    with pytest.warns(ctreemi.ConvergenceWarning, match="'a', 'b'"):
        stuck = ctreemi.impute(slow, 20, method=random_walk, seed=1)
    assert diagnostics.convergence(stuck)["rhat_mean"].min() > 1.3
    with pytest.raises(ValueError, match="no traces"):
        diagnostics.traces(ctreemi.Imputations.from_frames(list(imputed)))


def test_distributions():
    table = with_holes(mixed_table(0))
    imputed = ctreemi.impute(table, 3, seed=1)
    found = diagnostics.distributions(imputed).set_index(["column", "statistic"])
    drawn = pd.concat([one["g"][table["g"].isna()] for one in imputed])
    assert found.loc[("x", "median"), "observed"] == table["x"].median()
    assert found.loc[("g", "share b"), "imputed"] == pytest.approx(np.mean(drawn == "b"))


def test_without_predictors_the_missing_information_is_the_missing_share():
    y = np.append(np.random.default_rng(0).normal(size=600), np.full(400, np.nan))
    found = diagnostics.missing_information(ctreemi.impute({"y": y}, 2000, 1, seed=1)).loc["y"]
    assert found["fmi"] == pytest.approx(0.4, abs=0.02)
    assert 30 <= found["suggested_m"] <= 37


@pytest.mark.parametrize("condition", ["smoker == 1", "cigs != 97"])
def test_a_code_for_does_not_apply_is_no_observed_value(condition):
    rng = np.random.default_rng(0)
    smoker = np.arange(300) % 2
    table = pd.DataFrame({"smoker": smoker, "cigs": np.where(smoker, rng.poisson(10, 300), 97.0)})
    table.loc[:59, "cigs"] = np.nan
    imputations = ctreemi.impute(table, 5, only_if={"cigs": condition}, seed=1)
    found = diagnostics.distributions(imputations).set_index("statistic")
    assert found["observed"]["mean"] == pytest.approx(table["cigs"][smoker == 1].mean())
    assert found["imputed"]["max"] < 97
    share = diagnostics.missing_information(imputations)["share_imputed"]["cigs"]
    assert share == pytest.approx(0.2, abs=0.02)
