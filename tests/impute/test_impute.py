import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import validity
from numpy.testing import assert_allclose, assert_array_equal
from samples import mixed_table, with_holes
from scipy import special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import ctreemi

TABLE = with_holes(mixed_table(0, 300))


def fills(imputations, name):
    return imputations.columns[imputations.names.index(name)].fills


def events(imputations):
    return set(zip(imputations.events["column"], imputations.events["event"], strict=True))


def assert_complete(imputations):
    assert all(table.notna().all(axis=None) for table in imputations)


def test_defaults_follow_the_type():
    assert ctreemi.impute(TABLE, 1).methods == {
        "x": "match", "count": "match", "g": "polyreg", "o": "polr", "skew": "match",
        "flag": "logreg", "y": "match",
    }  # fmt: skip


@pytest.mark.parametrize("method", [None, "pmm", "norm", "cart", "forest", "sample"])
def test_a_seed_gives_one_result_for_any_threads_and_any_m(method):
    few, many = (ctreemi.impute(TABLE, m, method=method, seed=3, n_jobs=m - 2) for m in (3, 5))
    assert_complete(many)
    for one, other in zip(few, many, strict=False):
        pd.testing.assert_frame_equal(one, other, check_exact=True)
    assert not few[0].equals(few[1])
    assert not few[0].equals(ctreemi.impute(TABLE, 1, method=method, seed=4)[0])


@pytest.mark.parametrize("predictors", [None, {"y": ["a"]}])
def test_norm_draws_from_the_posterior_predictive(predictors):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(14, 4)), columns=["a", "b", "c", "y"])
    table.loc[13] = [3, -2, 1, np.nan]
    x = sm.add_constant(table[["a"] if predictors else ["a", "b", "c"]])
    fit = sm.OLS(table["y"][:13], x[:13]).fit()
    new = fit.get_prediction(x[13:])
    imputed = ctreemi.impute(table, 10_000, 1, method="norm", predictors=predictors, seed=1)
    expected = stats.t(fit.df_resid, new.predicted_mean[0], new.se_obs[0])
    assert stats.kstest(fills(imputed, "y")[0], expected.cdf).pvalue > 0.001


@pytest.mark.parametrize("donors", [1, 5, 12])
@pytest.mark.parametrize(("power", "n"), [(1, 600), (3, 600), (9, 600), (3, 21_000)])
def test_pmm_takes_the_nearest_donors_evenly(donors, power, n):
    """A high power crowds the donors into a few buckets, which are dealt again and again."""
    x = np.random.default_rng(0).normal(size=n) ** power
    table = pd.DataFrame({"x": x, "y": np.where(np.arange(n) < 40, np.nan, 2 * x)})
    drawn = fills(ctreemi.impute(table, 150, 1, method="pmm", donors=donors, seed=1), "y")
    n_clear = 0
    for own, values in zip(x[:40], drawn, strict=True):
        distances = np.abs(x[40:] - own)
        order = np.argsort(distances)
        last, following = distances[order[donors - 1 : donors + 1]]
        rounding = 3e-7 * abs(own - x.mean()) + 3e-8 * x.std()  # the terms are in single precision
        assert np.abs(values / 2 - own).max() <= last + rounding
        if following - last > rounding:
            assert set(values) == set(2 * x[40:][order[:donors]])
            n_clear += 1
    assert n_clear >= 10


@pytest.mark.parametrize("method", ["match", "pmm", "sample", "cart", "forest"])
def test_draws_among_tied_donors_carry_their_uncertainty(method):
    y = np.append(np.random.default_rng(0).normal(size=100), np.full(100, np.nan))
    means = fills(ctreemi.impute({"y": y}, 3000, 1, method=method, seed=1), "y").mean(axis=0)
    assert means.var() == pytest.approx(np.nanvar(y) * (1 / 100 + 1 / 100), rel=0.1)


@pytest.mark.parametrize("kind", ["binary", "nominal", "ordered"])
def test_logistic_draws_centre_on_the_fit_and_spread_by_its_error(kind):
    table = validity.complete_table(kind, 1500, np.random.default_rng(0))
    x, codes, point = table[["z", "w", "y"]].to_numpy(), table["x"].cat.codes, [1.0, -1, 1.5]
    rng = np.random.default_rng(1)
    if kind == "ordered":
        fit, at = OrderedModel(codes, x, distr="logit").fit(method="bfgs", disp=0), [point]
    else:
        fit, at = sm.MNLogit(codes.to_numpy(), sm.add_constant(x)).fit(disp=0), [[1, *point]]
    shape = np.shape(fit.params)
    draws = rng.multivariate_normal(np.ravel(fit.params, "F"), fit.cov_params(), 2000)
    expected = np.array(
        [fit.model.predict(d.reshape(shape, order="F"), np.array(at))[0] for d in draws]
    )
    holes = pd.DataFrame([point] * 3000, columns=["z", "w", "y"])
    both = pd.concat([table, holes]).astype({"x": table["x"].dtype})
    drawn = fills(ctreemi.impute(both, 300, 1, seed=1), "x")
    shares = np.array([(drawn == code).mean(axis=0) for code in range(expected.shape[1])]).T
    mean = expected.mean(axis=0)
    assert_allclose(shares.mean(axis=0), mean, atol=0.007)
    assert_allclose(shares.var(axis=0), expected.var(axis=0) + mean * (1 - mean) / 3000, rtol=0.3)


@pytest.mark.parametrize("kind", validity.KINDS)
def test_pooled_intervals_cover(kind):
    found = validity.our_study(kind, "MAR", 120).performance(0).set_index("measure")
    assert (found["runs"] == 120).all()
    assert (found.loc["coverage", "mean"] >= 0.88).all()
    assert (found.loc["bias", "mean"].abs() < 0.02 + 3 * found.loc["bias", "mcse"]).all()


def test_cart_keeps_an_interaction_that_pmm_loses():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 2000))
    y = np.sign(a * b) + 0.3 * rng.normal(size=2000)
    table = pd.DataFrame({"a": a, "b": b, "y": np.where(np.arange(2000) < 500, np.nan, y)})
    cart, pmm = (fills(ctreemi.impute(table, 5, method=m, seed=1), "y") for m in ("cart", "pmm"))
    assert np.mean(cart.T * y[:500]) > 0.8
    assert abs(np.mean(pmm.T * y[:500])) < 0.3


@pytest.mark.parametrize("method", ["pmm", "cart", "forest", "polyreg"])
def test_a_nominal_column_follows_its_predictor_in_any_order_of_levels(method):
    x = np.random.default_rng(0).uniform(size=900)
    truth = np.array(["b", "c", "a"])[(3 * x).astype(int)]
    table = pd.DataFrame({"x": x, "g": pd.Series(truth).mask(np.arange(900) < 200)})
    assert (
        np.mean(ctreemi.impute(table, 1, method=method, seed=1)[0]["g"][:200] == truth[:200]) > 0.85
    )


def test_a_function_as_the_method():
    def nearest(y, observed, missing, rng):
        assert observed.shape == (len(y), 11)
        return y[np.argmin(((missing[:, None] - observed) ** 2).sum(axis=2), axis=1)] + rng.random()

    runs = [ctreemi.impute(TABLE, 2, method={"x": nearest}, seed=1, n_jobs=k) for k in (1, 2)]
    assert_array_equal(*(fills(run, "x") for run in runs))
    assert not np.isin(fills(runs[0], "x"), TABLE["x"]).any()
    with pytest.raises(ValueError, match=r"column 'g' must return \d+ codes from 0 to 4"):
        ctreemi.impute(TABLE, 2, method={"g": lambda y, a, b, rng: b[:, 0]}, n_jobs=2)


@pytest.mark.parametrize("method", ["match", "pmm", "norm", "cart"])
@pytest.mark.parametrize(("unit", "origin"), [(2.0**-40, 0), (2.0**40, 0), (1, 1e9)])
def test_units_do_not_matter(method, unit, origin):
    table = TABLE.assign(x=(TABLE["x"] * 64).round() / 64)
    plain = ctreemi.impute(table, 30, method=method, seed=1)
    moved = ctreemi.impute(table.assign(x=table["x"] * unit + origin), 30, method=method, seed=1)
    means = [fills(plain, "x").mean(axis=1), (fills(moved, "x").mean(axis=1) - origin) / unit]
    assert np.abs(means[0] - means[1]).mean() < (0.2 if origin else 1e-9)


def test_whole_numbers_stay_whole_except_under_norm_or_a_shift():
    table = TABLE.astype({"count": "Int64"})
    assert ctreemi.impute(table, 1)[0]["count"].dtype == "Int64"
    for options in ({"method": "norm"}, {"delta": {"count": 0.5}}):
        assert ctreemi.impute(table, 1, **options)[0]["count"].dtype == "Float64"


def test_bounds_truncate():
    table = pd.DataFrame(
        {"y": np.append(stats.norm.ppf(np.linspace(0.001, 0.999, 999)), [np.nan] * 99)}
    )
    drawn = fills(ctreemi.impute(table, 50, method="norm", bounds={"y": (0, None)}, seed=1), "y")
    assert drawn.min() > 0
    assert drawn.mean() == pytest.approx(np.sqrt(2 / np.pi), abs=0.04)
    assert fills(ctreemi.impute(table, bounds={"y": (-1, 1)}), "y").max() == 1


def test_delta_acts_inside_the_chain():
    rng = np.random.default_rng(0)
    a = rng.normal(size=3000)
    table = pd.DataFrame({"a": a, "b": a + 2 * rng.normal(size=3000)})
    table.loc[:149, "a"] = table.loc[100:149, "b"] = np.nan
    plain, shifted = (ctreemi.impute(table, method="norm", delta={"a": d}, seed=1) for d in (0, 1))
    assert np.mean(fills(shifted, "a")[:100] - fills(plain, "a")[:100]) == pytest.approx(
        1, abs=0.02
    )
    assert np.mean(fills(shifted, "b") - fills(plain, "b")) > 0.8


@pytest.mark.parametrize("method", ["logreg", "polr"])
def test_delta_shifts_a_category_s_log_odds(method):
    table = {"b": [False, True] * 1000 + [None] * 500}
    drawn = fills(ctreemi.impute(table, method=method, delta={"b": 1}, seed=1), "b")
    assert drawn.mean() == pytest.approx(special.expit(1), abs=0.015)


def test_cells_and_columns_left_alone_still_serve_as_predictors():
    wanted = np.arange(300) < 150
    some = ctreemi.impute(TABLE, 2, method={"g": None}, where={"x": wanted}, seed=1)[1]
    every = ctreemi.impute(TABLE, 2, seed=1)[1]
    expected = every.assign(g=TABLE["g"], x=every["x"].where(wanted, TABLE["x"]))
    pd.testing.assert_frame_equal(some, expected)


def test_predictors_in_each_form():
    matrix = pd.DataFrame([[0, 1, 1]], index=["x"], columns=["g", "y", "o"])
    for given in (["y", "o"], {"x": ["y", "o"]}, matrix):
        assert ctreemi.impute(TABLE, 1, predictors=given).predictors["x"] == ["y", "o"]
    with pytest.raises(ValueError, match=r"-2 in row 'x' and column 'g'.*give cluster"):
        ctreemi.impute(TABLE, 1, predictors=matrix.assign(g=-2))


def test_quickpred():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        rng.normal(size=(3000, 5)), columns=["x", "cause", "noise", "y", "unusable"]
    )
    table["g"] = np.where(table["x"].abs() > 1, np.where(table["x"] > 0, "b", "c"), "a")
    table["unusable"] += table["x"]
    table.loc[table["cause"] > 0.5, ["x", "unusable"]] = np.nan
    assert ctreemi.quickpred(table)["x"] == ["cause", "unusable", "g"]
    assert ctreemi.quickpred(table, minpuc=0.2, include="y", exclude=["g"])["x"] == ["cause", "y"]
    assert ctreemi.quickpred(table, most=1)["x"] == ["cause"]


def test_a_survival_time_enters_by_its_hazard():
    rng = np.random.default_rng(0)
    x = rng.normal(size=800)
    time = rng.exponential(np.exp(-x))
    table = pd.DataFrame({"x": x, "time": time, "dead": rng.random(800) < 0.8})
    table = with_holes(table, columns=["x", "time"])
    plain, warped = (
        ctreemi.impute(data, 5, survival=("time", "dead"), seed=1)
        for data in (table, table.assign(time=table["time"] ** 7))
    )
    assert_array_equal(fills(plain, "x"), fills(warped, "x"))
    assert np.isin(fills(plain, "time"), time).all()
    assert np.corrcoef(fills(plain, "x").mean(axis=1), x[table["x"].isna()])[0, 1] > 0.3


def test_constant_empty_and_id_columns_are_kept_and_named():
    notes = [None] + [f"note {i}" for i in range(299)]
    table = TABLE.assign(same=[np.nan] + [3.0] * 299, empty=np.nan, id=range(300), notes=notes)
    table.iloc[5, :7] = np.nan
    with pytest.warns(
        ctreemi.IncompleteWarning, match="'empty' .*no observed.*'notes' .*free text"
    ):
        imputed = ctreemi.impute(table, 2, seed=1)
    assert list(imputed[0]) == list(table)
    assert imputed[0].columns[imputed[0].isna().any()].tolist() == ["empty", "notes"]
    assert (imputed[0]["same"] == 3).all()
    assert "id" not in imputed.predictors["x"]
    assert {("same", "constant"), ("id", "left out"), ("empty", "left out")} <= events(imputed)


def test_an_unused_level_is_never_imputed():
    table = TABLE.assign(o=TABLE["o"].cat.set_categories(["none", "?", "low", "mid", "high"]))
    assert set(pd.concat(ctreemi.impute(table, 5))["o"]) == {"none", "low", "mid", "high"}


@pytest.mark.parametrize("method", [None, "norm", "cart"])
@pytest.mark.parametrize(
    "table",
    [
        mixed_table(0),
        mixed_table(0).mask(np.arange(1050).reshape(150, 7) == 9),
        TABLE[["x", "g"]],
        TABLE[["g"]],
        TABLE.head(8),
        TABLE.head(0),
        with_holes(pd.DataFrame(np.random.default_rng(0).normal(size=(20, 60)))),
    ],
    ids=["no hole", "one hole", "two columns", "one column", "few rows", "no rows", "wide"],
)
def test_small_and_odd_shapes(table, method):
    assert_complete(ctreemi.impute(table, 3, method=method, seed=1))


@pytest.mark.parametrize("noise", [0, 1e-6])
def test_copies_that_are_missing_together_still_follow_the_other_columns(noise):
    rng = np.random.default_rng(0)
    z = rng.normal(size=500)
    x = np.where(np.arange(500) < 150, np.nan, z + 0.5 * rng.normal(size=500))
    table = pd.DataFrame({"x": x, "copy": 2 * x + noise * rng.normal(size=500), "z": z})
    table.loc[150:199, "x"] = np.nan
    imputed = ctreemi.impute(table, 10, seed=1)
    assert ("x", "collinear") in events(imputed)
    assert np.corrcoef(fills(imputed, "copy").mean(axis=1), z[:150])[0, 1] > 0.9
    assert np.corrcoef(fills(imputed, "x")[150:, 0], x[150:200])[0, 1] > 0.99


def test_collinearity_separation_and_a_level_seen_once_are_logged():
    full = mixed_table(0, 300)
    table = full.assign(
        twice=2 * full["count"],
        sign=pd.Series(np.where(full["x"] > 0, "up", "down")).mask(full["x"].abs() < 0.3),
        rare=["once", None, None] + ["usual", "other"] * 148 + ["usual"],
    )
    table.loc[:40, ["y", "sign"]] = np.nan
    imputed = ctreemi.impute(table, 5, seed=1)
    assert_complete(imputed)
    assert {("y", "collinear"), ("sign", "separation"), ("rare", "rare level")} <= events(imputed)
    clear = full["x"][:41].abs() > 0.5
    assert np.mean((imputed[0]["sign"][:41] == "up")[clear] == (full["x"][:41] > 0)[clear]) > 0.85


@pytest.mark.parametrize("levels", [40, 400])
@pytest.mark.parametrize("ordered", [False, True])
def test_many_levels(levels, ordered):
    rng = np.random.default_rng(0)
    code = rng.integers(levels, size=2000)
    y = code / levels + 0.1 * rng.normal(size=2000)
    table = with_holes(pd.DataFrame({"g": pd.Categorical(code, ordered=ordered), "y": y}))
    imputed = ctreemi.impute(table, 1, seed=1)[0]
    assert np.corrcoef(imputed["g"].astype(int), imputed["y"])[0, 1] > 0.9


def by_least_squares(y, observed, missing, rng):
    *slopes, intercept = np.linalg.lstsq(np.c_[observed, np.ones(len(y))], y)[0]
    return intercept + missing @ slopes


@pytest.mark.parametrize(
    "method", ["match", "pmm", "norm", "logreg", "polr", "polyreg", by_least_squares]
)
def test_predictors_with_many_levels(method):
    rng = np.random.default_rng(0)
    g, h, x = rng.integers(40, size=6000), rng.integers(20, size=6000), rng.normal(size=6000)
    signal = rng.normal(size=40)[g] + rng.normal(size=20)[h] + x
    truth = pd.Series(signal + 0.1 * rng.normal(size=6000))
    if classes := {"logreg": 2, "polr": 3, "polyreg": 3}.get(method):
        truth = pd.qcut(truth, classes, labels=range(classes))
    table = pd.DataFrame({"g": pd.Categorical(g), "x": x, "h": pd.Categorical(h), "y": truth})
    holed = table.assign(y=truth.mask(np.arange(6000) < 500))
    imputed = ctreemi.impute(holed, 1, method={"y": method}, seed=1)
    for result in (imputed, ctreemi.impute_new(imputed, holed[:500], outcome=())):
        drawn, true = (y[:500].astype(float) for y in (result[0]["y"], truth))
        assert np.mean(drawn == true) > 0.88 if classes else np.std(drawn - true) < 0.2


def test_a_wide_table_is_screened_and_keeps_its_outcome():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1000, 250))).add_prefix("x")
    table["x0"] = (table["x0"] + table["x7"] + table["x249"]).mask(np.arange(1000) < 100)
    plain = ctreemi.impute(table, 1).predictors["x0"]
    assert len(plain) == 50
    assert {"x7", "x249"} < set(plain)
    unrelated = next(name for name in table.columns[1:] if name not in plain)
    assert unrelated in ctreemi.impute(table, 1, outcome=unrelated).predictors["x0"]
    tree = ctreemi.ctree_mi(f"{unrelated} ~ .", table, 2)
    assert unrelated in tree.info.imputations.predictors["x0"]
    assert len(ctreemi.impute(table, 1, predictors=list(table)).predictors["x0"]) == 249
    weights = rng.uniform(1, 2, 1000)
    assert "log weight" in ctreemi.impute(table, 1, survey_weights=weights).predictors["x0"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": TABLE.assign(x=TABLE["x"].fillna(np.inf))}, "'x' holds inf"),
        ({"data": TABLE.assign(x=TABLE["x"].map(str).replace("nan", "."))}, "'x' holds numbers"),
        ({"data": TABLE.rename(columns={"x": "y"})}, "Several columns are named 'y'"),
        ({"data": ctreemi.impute(TABLE, 2).to_long()}, "stacks several imputations"),
        ({"m": 0}, "m must be"),
        ({"maxit": 0}, "maxit must be"),
        ({"method": "pnm"}, "Did you mean 'pmm'"),
        ({"method": {"g": "norm"}}, "'norm' does not suit column 'g'"),
        ({"method": {"xx": "norm"}}, "method names the column 'xx'"),
        ({"predictors": {"x": ["nope"]}}, "'nope'"),
        ({"bounds": {"x": (2, 1)}}, r"bounds\['x'\]"),
        ({"delta": {"g": 1}}, "'g' needs the method"),
        ({"delta": {"x": np.nan}}, "finite"),
        ({"where": {"x": [True]}}, r"where\['x'\]"),
        ({"survival": ("y", "x")}, "'x' must hold 1 for an event"),
        ({"seed": -1}, "seed must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        ctreemi.impute(**{"data": TABLE} | options)


def test_progress_bar(capsys):
    ctreemi.impute(TABLE, 2)
    assert not capsys.readouterr().err
    ctreemi.impute(TABLE, 200, progress=True)
    assert "Imputing" in capsys.readouterr().err
