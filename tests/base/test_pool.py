"""Rubin's rules against R's mice and mitml, as recorded by recorded/pooling.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import ctreemi

RECORDED = Path(__file__).parents[1] / "recorded"
R = json.loads((RECORDED / "pooling.json").read_text(encoding="utf-8"))
IMPUTED = ctreemi.Imputations.from_long(pd.read_csv(RECORDED / "imputed.csv"))
FITS = [smf.ols("y ~ age + score + clinic", table).fit() for table in IMPUTED]
CLINICS = [name for name in FITS[0].params.index if "clinic" in name]
R_ORDER = ["Intercept", "age", "score", *CLINICS]


def test_table():
    names = {"ubar": "within", "b": "between", "std.error": "std_error", "p.value": "p_value"}
    expected = pd.DataFrame(R["table"]).rename(
        columns=names | {"2.5 %": "lower", "97.5 %": "upper"}
    )
    assert_allclose(ctreemi.pool(FITS).table.loc[R_ORDER, expected.columns], expected, rtol=1e-7)
    large_sample = ctreemi.pool(FITS, df_complete=np.inf).table.loc[R_ORDER, "df"]
    assert_allclose(large_sample, R["large_sample_df"])


@pytest.mark.parametrize(
    ("case", "m", "terms", "df"),
    [
        ("reiter", 5, CLINICS, None),
        ("li", 5, CLINICS, np.inf),
        ("few", 2, ["age", "score"], np.inf),
    ],
)
def test_d1(case, m, terms, df):
    assert_allclose(ctreemi.pool(FITS[:m], df_complete=df).d1(terms), list(R[case].values()))


def test_d1_of_one_term_with_few_imputations_is_the_t_test():
    pooled = ctreemi.pool(FITS[:3])
    assert pooled.d1(["age"]).p_value == pytest.approx(pooled.table["p_value"]["age"])


def test_every_form_of_input_gives_one_result():
    expected = ctreemi.pool(FITS)
    estimates, covariances = [fit.params for fit in FITS], [fit.cov_params() for fit in FITS]
    estimates[2] = estimates[2][::-1]
    named = ctreemi.pool(estimates, covariances, df_complete=73)
    pd.testing.assert_frame_equal(named.table, expected.table)
    pd.testing.assert_frame_equal(named.covariance, expected.covariance)
    scalars = ctreemi.pool([f.params["age"] for f in FITS], [f.bse["age"] ** 2 for f in FITS])
    assert scalars.table["std_error"].item() == pytest.approx(expected.table["std_error"]["age"])
    doubled = np.vstack([np.eye(7)[1:5], np.eye(7)[1:5] * 2])
    assert_allclose(expected.d1(contrasts=doubled), expected.d1(CLINICS))


def test_identical_estimates_lose_no_information():
    table = ctreemi.pool([0.1] * 3, [4.0] * 3).table.iloc[0]
    assert (table["std_error"], table["df"], table["fmi"]) == (2, np.inf, 0)
    assert table["upper"] == pytest.approx(0.1 + 2 * 1.959964)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2],), "covariances is needed"),
        (([1], [1]), "2 or more"),
        (([1, 2], [1, -1]), "imputation 1"),
        (([[1, 2], [1]], [[1, 1], [1]]), "other terms"),
        (([1, np.nan], [1, 1]), "finite"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        ctreemi.pool(*arguments)


@pytest.fixture(scope="module")
def clustered():
    """Twelve groups of five, with 20 events."""
    rng, group = np.random.default_rng(3), np.repeat(np.arange(12), 5)
    table = pd.DataFrame(rng.normal(size=(60, 2)), columns=["x", "z"])
    return table.assign(
        group=group,
        y=10 * (rng.normal(size=12)[group] + rng.normal(size=60)),
        time=np.arange(1.0, 61),
        event=(table.index % 3 == 0) * 1,
        kind=rng.integers(3, size=60) * 10,
    )


def test_each_model_s_degrees_of_freedom(clustered):
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": clustered["group"]}}
    expected = [
        (smf.ols("y ~ x", clustered).fit(cov_type="HC3"), 58),
        (smf.ols("y ~ x", clustered).fit(**robust), 11),
        (smf.glm("y ~ x", clustered).fit(), 58),
        (smf.logit("event ~ x", clustered).fit(disp=0, **robust), 11),
        (smf.gee("y ~ x", "group", clustered).fit(), 11),
        (smf.gee("y ~ x", "group", clustered).fit(cov_type="naive"), 58),
        (smf.mixedlm("y ~ x", clustered, groups="group").fit(), 58),
        (smf.phreg("time ~ x + z", clustered, status="event").fit(), 18),
        (smf.phreg("time ~ x", clustered, status="event").fit(groups=clustered["group"]), 11),
    ]
    for fit, df in expected:
        assert ctreemi.pool([fit] * 2).df_complete == df
        assert ctreemi.pool([fit] * 2, df_complete=5).df_complete == 5


def test_terms_are_matched_by_name_though_the_results_are_arrays(clustered):
    first, swapped, other = (
        smf.phreg(f"time ~ {terms}", clustered, status="event").fit()
        for terms in ("x + z", "z + x", "x + y")
    )
    table = ctreemi.pool([first, swapped]).table
    assert table.index.tolist() == ["x", "z"]
    assert_allclose(table[["estimate", "std_error"]].T, [first.params, first.bse])
    with pytest.raises(ValueError, match="only one of them has 'y', 'z'"):
        ctreemi.pool([first, other])


def test_a_multinomial_model_s_terms_name_their_outcome(clustered):
    fit = smf.mnlogit("kind ~ x", clustered).fit(disp=0)
    row = ctreemi.pool([fit] * 2).table.loc[("20", "Intercept")]
    assert_allclose(row[["estimate", "std_error"]], [fit.params.iloc[0, 1], fit.bse.iloc[0, 1]])


def test_a_mixed_model_s_variance_is_that_of_the_analysis_of_variance(clustered):
    groups = clustered.groupby("group")["y"]
    between, within = 5 * groups.mean().var(), groups.var().mean()
    error = np.sqrt(2 * (between**2 / 11 + within**2 / 48)) / 5
    fit = smf.mixedlm("y ~ 1", clustered, groups="group").fit(gtol=1e-9)
    table = ctreemi.pool([fit] * 2).table[["estimate", "std_error"]]
    assert_allclose(table.loc["group Var"], [(between - within) / 5, error], rtol=1e-4)
    assert_allclose(table.loc["Intercept"], [clustered["y"].mean(), np.sqrt(between / 60)], 1e-4)


def test_a_mapping_s_keys_are_not_taken_for_estimates():
    with pytest.raises(TypeError, match="estimates must be a list"):
        ctreemi.pool({1: 10.0, 2: 12.0}, [0.4, 0.5])
    with pytest.raises(TypeError, match="covariances must be a list"):
        ctreemi.pool([10.0, 12.0], {1: 0.4, 2: 0.5})


def test_the_level_prints_in_full():
    assert "97.5% intervals" in repr(ctreemi.pool([1.0, 2.0], [0.4, 0.5], level=0.975))
