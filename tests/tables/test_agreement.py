"""A tree's tables, figures and methods agree with the data and with each other."""

import re

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.proportion import proportion_confint

import ctreemi
from ctreemi import plots, tables
from ctreemi._data.description import Description, describe


def patients(n=400):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "dose", "y"])
    data["arm"] = rng.choice(["control", "drug"], n)
    data["time"] = rng.exponential(np.where(data["x"] > 0, 0.2, 1))
    data["start"] = data["time"] * rng.uniform(0, 0.3, n)
    data["dead"] = (rng.random(n) < 0.7).astype(int)
    data["ill"] = np.where(data["x"] > 0, 1, rng.random(n) < 0.02)
    return data


def numbers(text):
    return [float(x) for x in re.findall(r"-?[\d.]+", text)]


def test_events_are_counted_over_the_imputations_like_the_rows():
    data = patients()
    data.loc[(data["dead"] == 0) & (data.index % 2 == 0), "x"] = np.nan
    tree = ctreemi.ctree_mi("Surv(time, dead) ~ x", data, m=3, seed=1)
    counts = [data["dead"].groupby(tree.apply(one)).sum() for one in tree.info.imputations]
    assert tree.n_leaves > 1
    np.testing.assert_allclose(tree.node_table()["events"], np.mean(counts, axis=0))
    assert "Nothing here is imputed" in str(tables.subgroups(tree, data))
    assert "Nothing here is imputed" not in str(tables.subgroups(tree))


@pytest.mark.parametrize("kind", [int, str])
def test_two_values_are_a_percentage_with_wilsons_interval(kind):
    data = patients()
    tree = ctreemi.ctree("ill ~ x", data.astype({"ill": kind}), maxdepth=1)
    found = tables.leaves(tree).to_frame()["ill: 1, % (95% CI)"]
    for text, (_, ill) in zip(found, data["ill"].groupby(tree.apply(data)), strict=True):
        expected = [ill.mean(), *proportion_confint(ill.sum(), len(ill), method="wilson")]
        np.testing.assert_allclose(numbers(text), 100 * np.array(expected), atol=0.051)


def test_a_calibrated_share_stays_in_range_and_a_pure_leaf_has_doubt():
    data = patients().astype({"ill": float})
    data.loc[data.index[data["x"] > 1][:10], "ill"] = np.nan
    tree = ctreemi.ctree_mi("ill ~ x", data, m=3, seed=1, maxdepth=1)
    rare, pure = map(numbers, tables.leaves(tree).to_frame()["ill: 1, % (95% CI)"])
    assert 0 <= rare[1] < rare[0] < rare[2]
    assert pure[1] < 99 and pure[0] == pure[2] == 100


def test_log_rank_scores_are_named_with_late_entry_too():
    data = patients()
    found = ctreemi.confirm(ctreemi.ctree("Surv(start, time, dead) ~ x", data[::2]), data[1::2])
    assert "Survival, mean log-rank score (95% CI)" in tables.leaves(found).to_frame()


def test_a_models_terms_have_their_labels():
    data = patients()
    describe(data, {"arm": Description(label="Treatment"), "time": Description(label="Days")})
    tree = ctreemi.ctree("Surv(time, dead) ~ arm | x", data[::2], maxdepth=1)
    found = ctreemi.confirm(tree, data[1::2])
    for table in (tables.leaves(tree), tables.coefficients(tree), tables.leaves(found)):
        assert "Treatment = drug, hazard ratio" in str(table)
    assert "Treatment is compared with control." in str(tables.leaves(tree))
    assert "Survival, observed over expected events" in str(tables.splits(found))
    assert "from a Cox regression" in found.report()


@pytest.mark.parametrize(
    ("outcome", "scale", "keys"),
    [
        ("Surv(time, dead)", "log", ["ratio_lower", "ratio_upper"]),
        ("time", "linear", ["lower", "upper"]),
    ],
)
def test_a_confirmations_ratios_are_drawn_on_a_log_axis(outcome, scale, keys):
    data = patients()
    found = ctreemi.confirm(ctreemi.ctree(f"{outcome} ~ x", data[::2]), data[1::2])
    (axes,) = plots.confirmation(found).axes
    assert axes.get_xscale() == scale
    assert list(axes.lines[0].get_xdata()) == found.splits.loc[0, keys].tolist()
    assert axes.lines[-1].get_xdata()[0] == (scale == "log")


def test_a_model_trees_methods_name_its_terms_holes_and_not_each_product(tmp_path):
    data = patients()
    data.loc[:19, "dose"] = np.nan
    text = ctreemi.ctree("y ~ dose | x", data).report()
    assert "We dropped 20 rows that lacked the outcome or a term of the model." in text
    assert "lacked the outcome, a term of the model or a predictor: dose in 20" in text
    ctreemi.ctree_mi("y ~ dose | x", data, m=2, seed=1).save(tmp_path / "tree")
    text = ctreemi.load(tmp_path / "tree").report()
    assert "drew on dose, x and y, and on products of pairs of them," in text


@pytest.mark.parametrize("unit", [1e99, 1e-99])
def test_a_slope_whose_variance_no_float_holds_is_refused(unit):
    data = patients()
    plain = ctreemi.ctree("y ~ dose | x", data).coefficients["std_error"]
    data["y"] *= unit
    scaled = ctreemi.ctree("y ~ dose | x", data).coefficients["std_error"]
    np.testing.assert_allclose(scaled / unit, plain)
    data["dose"] /= unit
    with pytest.raises(ValueError, match="spreads of 'y' and 'dose' differ"):
        ctreemi.ctree("y ~ dose | x", data)
