"""Rubin's rules against R's mice and mitml, as recorded by recorded/pooling.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import ctreemi

RECORDED = Path(__file__).parent / "recorded"
R = json.loads((RECORDED / "pooling.json").read_text())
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
