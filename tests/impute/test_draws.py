"""The distribution of each method's draws, on tables small enough for a closed form."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import ctreemi


def fills(imputations, name):
    return imputations.columns[imputations.names.index(name)].fills


@pytest.mark.parametrize("point", [(2, 2), (1, -1)], ids=["along", "across"])
def test_norm_draws_the_coefficients_of_correlated_predictors_together(point):
    a, noise, y = np.random.default_rng(0).normal(size=(3, 15))
    table = pd.DataFrame({"a": a, "b": a + 0.2 * noise, "y": y})
    fit = sm.OLS(y, sm.add_constant(table[["a", "b"]].to_numpy())).fit()
    new = fit.get_prediction([[1, *point]])
    table.loc[15] = [*point, np.nan]
    drawn = fills(ctreemi.impute(table, 5000, 1, method="norm", seed=1), "y")[0]
    expected = stats.t(fit.df_resid, new.predicted_mean[0], new.se_obs[0])
    assert stats.kstest(drawn, expected.cdf).statistic < 0.03


def test_pmm_matches_a_drawn_prediction_to_the_donors_fitted_ones():
    """If both sides used the same coefficients, the donor with the same x would always win."""
    x = np.arange(12.0)
    y = x + 3 * np.random.default_rng(0).normal(size=12)
    fit = sm.OLS(y, sm.add_constant(x)).fit()
    new = fit.get_prediction([[1, 8]])
    order = np.argsort(fit.fittedvalues)
    fitted = fit.fittedvalues[order]
    borders = [-np.inf, *(fitted[1:] + fitted[:-1]) / 2, np.inf]
    expected = np.diff(stats.t.cdf(borders, fit.df_resid, new.predicted_mean[0], new.se_mean[0]))
    table = {"x": [*x, 8], "y": [*y, np.nan]}
    drawn = fills(ctreemi.impute(table, 5000, 1, method="pmm", donors=1, seed=1), "y")[0]
    assert_allclose([np.isclose(drawn, donor).mean() for donor in y[order]], expected, atol=0.025)


@pytest.mark.parametrize(("donors", "pool"), [(1, 1), (5, 3)])
@pytest.mark.parametrize("rank", [0, 2, 4])
def test_match_chooses_among_the_nearest_of_a_random_half(donors, pool, rank):
    """The recipient lies beyond all donors, and `rank` of them are nearer than the marked one.
    That is in the pool if it is kept, and fewer than `pool` of those are. Extremes never move.
    """
    x = np.arange(200.0)
    y = np.where((x < 100) | (x == 199 - rank), 0.0, 2.5)
    table = {"x": [*x, 1000], "y": [*y, np.nan]}
    drawn = fills(ctreemi.impute(table, 4000, 1, method="match", donors=donors, seed=1), "y")
    expected = 0.5 * stats.binom.cdf(pool - 1, rank, 0.5) / pool
    assert (drawn == 0).mean() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("ordered", [False, True])
def test_match_moves_a_distant_donor_to_the_nearest_observed_value(ordered):
    """y = a + b exactly, so the moved value is the row's own sum. The observed value nearest
    to that is 4, whose one row is left out of half of the fits.
    """
    y = np.repeat(np.arange(9.0), [9, 9, 1, 1, 1, 1, 1, 9, 9])
    a = np.random.default_rng(0).normal(size=len(y))
    table = pd.DataFrame({"a": [*a, 0, 0], "b": [*(y - a), 3.7, 4.2], "y": [*y, np.nan, np.nan]})
    if ordered:
        table["y"] = pd.Categorical(table["y"], ordered=True)
    imputed = ctreemi.impute(table, 200, 1, method={"y": "match"}, donors=1, seed=1)
    # The five middle rows are all left out of 1 fit in 32, and tied donors then do not move.
    assert (fills(imputed, "y") == 4).mean() > 0.9


@pytest.mark.parametrize("n", [3, 60, 3000])
@pytest.mark.parametrize("whole", [False, True])
def test_match_gives_only_observed_values(n, whole):
    x, noise = np.random.default_rng(0).normal(size=(2, n))
    y = np.exp(x + noise).round(0 if whole else 9)
    far = np.linspace(-8, 8, 50)
    table = {"x": [*x, *far], "y": [*y, *np.full(50, np.nan)]}
    assert np.isin(fills(ctreemi.impute(table, 50, 1, method="match", seed=1), "y"), y).all()


def test_match_keeps_the_share_of_a_floor():
    """Every donor near the recipients has 0, and lies well below them."""
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(0, 1, 100), rng.uniform(9, 10, 100))
    y = np.append(np.zeros(100), rng.uniform(0, 5, 100))
    table = {"x": [*x, 3, 4], "y": [*y, np.nan, np.nan]}
    assert (fills(ctreemi.impute(table, 50, 1, method="match", seed=1), "y") == 0).mean() > 0.95


@pytest.mark.parametrize("method", ["logreg", "polr"])
def test_half_a_row_keeps_a_separated_level_possible(method):
    """The model is saturated, so a group's chance is its weighted share. The group's four rows,
    all False, weigh a gamma variate together, and the added half row is True by 30 / 40.
    """
    table = {
        "group": ["a"] * 36 + ["b"] * 204,
        "y": [True] * 30 + [False] * 10 + [None] * 200,
    }
    expected = stats.gamma(4).expect(lambda weight: 0.5 * 0.75 / (weight + 0.5))
    drawn = fills(ctreemi.impute(table, 2000, 1, method=method, seed=1), "y")
    assert drawn.mean() == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize("delta", [-1, 1.5])
def test_bounds_truncate_the_shifted_distribution(delta):
    table = {"y": np.append(stats.norm.ppf((np.arange(1000) + 0.5) / 1000), [np.nan] * 100)}
    imputed = ctreemi.impute(
        table, 50, 1, method="norm", bounds={"y": (-1, 2)}, delta={"y": delta}, seed=1
    )
    expected = stats.truncnorm(-1 - delta, 2 - delta, loc=delta)
    assert stats.kstest(fills(imputed, "y").ravel(), expected.cdf).statistic < 0.03


def test_normal_draws_have_the_right_body_and_tails():
    """So many donors fix the mean and sigma. The last bins lie in the ziggurat's own tail."""
    observed = stats.norm.ppf((np.arange(400_000) + 0.5) / 400_000)
    table = {"y": np.append(observed, np.full(200_000, np.nan))}
    drawn = fills(ctreemi.impute(table, 20, 1, method="norm", seed=1), "y")
    drawn = (drawn - drawn.mean(axis=0)) / drawn.std(axis=0)
    edges = np.array([-np.inf, -4.3, -4, *np.linspace(-3.7, 3.7, 149), 4, 4.3, np.inf])
    counts = np.histogram(drawn, edges)[0]
    assert stats.chisquare(counts, drawn.size * np.diff(stats.norm.cdf(edges))).pvalue > 0.001


@pytest.mark.parametrize("p", [1, 2, 3, 7, 30, 31])
@pytest.mark.parametrize("n_holes", [1, 8, 300])
def test_norm_finds_an_exact_fit_at_every_width_and_count(p, n_holes):
    """The Gram matrix is made of blocks of columns, and tiles of padded rows."""
    rng = np.random.default_rng(p)
    x = rng.normal(size=(700, p))
    y = x @ rng.normal(size=p) + 3
    table = pd.DataFrame(x).add_prefix("x").assign(y=np.where(np.arange(700) < n_holes, np.nan, y))
    imputed = ctreemi.impute(table, 2, 2, method="norm", derived={"y": None}, seed=1)
    assert_allclose(fills(imputed, "y").T, [y[:n_holes]] * 2, atol=1e-5 * y.std())


@pytest.mark.parametrize("method", ["match", "pmm"])
@pytest.mark.parametrize("far", [1e25, 1e60, -1e80])
def test_values_past_single_precision_still_find_a_donor(method, far):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    table = pd.DataFrame({"x": x, "z": noise, "y": x + noise**2}).mask(np.eye(200, 3, dtype=bool))
    shifted = ctreemi.impute(table, 3, method=method, delta={"x": far}, seed=1)
    assert np.isin(fills(shifted, "y"), table["y"]).all()
    row = pd.DataFrame({"x": [far], "z": [0.0], "y": [np.nan]})
    new = ctreemi.impute_new(ctreemi.impute(table, 3, method=method, seed=1), row, outcome=())
    assert np.isin(fills(new, "y"), table["y"]).all()
    assert (np.sign(fills(new, "y") - table["y"].mean()) == np.sign(far)).all()
