"""Imputation with clusters, survey weights and strata."""

import numpy as np
import pandas as pd
import pytest

import ctreemi
from ctreemi._impute.design import design_sentences
from ctreemi._impute.nesting import is_cluster_level


def schools(count=60, size=12, seed=0):
    rng = np.random.default_rng(seed)
    school, n = np.repeat(np.arange(count), size), count * size

    def latent():
        return rng.normal(size=count)[school] + rng.normal(size=n)

    z, w = rng.normal(size=n), rng.normal(size=count)[school]
    return pd.DataFrame(
        {
            "school": school,
            "z": z,
            "y": latent() + 0.5 * z,
            "binary": latent() > 0,
            "ordered": pd.Categorical(np.digitize(latent(), [-1, 0, 1]), ordered=True),
            "nominal": pd.Categorical(np.argmax([latent(), latent(), latent()], axis=0)),
            "w": w,
            "kind": pd.Categorical(rng.choice(list("abc"), count)[school]),
        }
    ).astype({"binary": "boolean"})


def holed(table, names, share=0.4, seed=1):
    rng = np.random.default_rng(seed)
    return table.assign(**{x: table[x].mask(rng.random(len(table)) < share) for x in names})


def without(table, name, clusters):
    return table.assign(**{name: table[name].mask(table["school"].isin(clusters))})


def correlation(table, name):
    """Within schools of one size, by the analysis of variance."""
    values = table[name] == 2 if name == "nominal" else table[name]
    groups = values.astype(float).groupby(table["school"])
    within = groups.var().mean()
    between = groups.mean().var() - within / groups.size().mean()
    return between / (between + within)


def has_one_value(imputations, name):
    groups = (table.groupby("school")[name] for table in imputations)
    return all((x.nunique() == 1).all() and x.count().equals(x.size()) for x in groups)


def same(first, second):
    return all(a.equals(b) for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize("shape", [(150, 20), (1200, 3)])
@pytest.mark.parametrize("name", ["y", "binary", "ordered", "nominal"])
def test_the_intraclass_correlation_is_kept(name, shape):
    full = schools(*shape)[["school", "z", name]]
    table = without(holed(full, [name]), name, range(shape[0] // 10))
    imputations = ctreemi.impute(table, 10, cluster="school", seed=1)
    found = np.mean([correlation(one, name) for one in imputations])
    assert found == pytest.approx(correlation(full, name), abs=0.045)
    assert imputations.maxit == 5
    assert imputations[0][name].isin(table[name].dropna()).all()


def last_term(y, observed, missing, rng):
    slope, intercept = np.polyfit(observed[:, -1], y, 1)
    residuals = y - intercept - slope * observed[:, -1]
    return intercept + slope * missing[:, -1] + rng.choice(residuals, len(missing))


@pytest.mark.parametrize("method", ["norm", "pmm", "cart", "forest", last_term])
def test_other_methods_keep_it_too(method):
    full = schools(100, 20)[["school", "z", "y", "w"]]
    table = without(holed(full, ["y"]), "w", range(9))
    imputations = ctreemi.impute(table, 5, method=method, cluster="school", seed=1)
    found = np.mean([correlation(one, "y") for one in imputations])
    assert found == pytest.approx(correlation(full, "y"), abs=0.04)
    assert has_one_value(imputations, "w")


def test_a_hole_has_the_normal_models_predictive_distribution():
    table = holed(schools(3000, 2)[["school", "y"]], ["y"], 0.25)
    imputations = ctreemi.impute(table, 20, method="norm", cluster="school", seed=1)
    sibling = table["y"].to_numpy()[np.arange(len(table)) ^ 1]
    rows = table["y"].isna().to_numpy() & ~np.isnan(sibling)
    drawn = np.array([one["y"].to_numpy()[rows] for one in imputations])
    slope, variance = table["y"].corr(pd.Series(sibling)), table["y"].var()
    assert np.polyfit(sibling[rows], drawn.mean(axis=0), 1)[0] == pytest.approx(slope, abs=0.025)
    assert drawn.var(axis=0, ddof=1).mean() == pytest.approx(variance * (1 - slope**2), rel=0.07)


@pytest.mark.parametrize("binary", [False, True])
def test_slopes_within_and_between_clusters_stay_apart(binary):
    rng = np.random.default_rng(0)
    school = np.repeat(np.arange(300), 15)
    mean, own = 2 * rng.normal(size=300)[school], rng.normal(size=len(school))
    y = own - 0.5 * mean + 0.5 * rng.normal(size=300)[school] + rng.logistic(size=len(school))
    full = pd.DataFrame({"school": school, "x": mean + own, "y": y > 0 if binary else y})
    table = without(holed(full.astype({"y": "boolean"}) if binary else full, ["y"]), "y", range(90))

    def slopes(one):
        return np.linalg.lstsq(np.c_[own, mean, own**0], one["y"].astype(float), rcond=None)[0][:2]

    found = np.mean(
        [slopes(x) for x in ctreemi.impute(table, 10, cluster="school", seed=1)], axis=0
    )
    assert found == pytest.approx(slopes(full), rel=0.12)


def test_a_cluster_gets_one_value_from_a_sibling_or_from_its_means():
    full = schools(200)
    full["w"] = full.groupby("school")["y"].transform("mean") + 0.3 * full["w"]
    table = holed(full, ["w", "kind", "y"], 0.2)
    table = without(without(table, "w", range(40)), "kind", range(30, 50))
    imputations = ctreemi.impute(table, 5, cluster="school", seed=1)
    assert has_one_value(imputations, "w")
    assert has_one_value(imputations, "kind")
    lost = table["school"] < 40
    assert imputations[0]["w"][~lost].equals(full["w"][~lost])
    assert imputations[0]["w"][lost].corr(full["w"][lost]) > 0.75
    assert imputations.data.equals(table)
    assert imputations.origin.cluster_level == ("w", "kind")
    assert "one value of 'w'" in design_sentences(imputations.origin)


def test_copies_respect_where_and_a_method_of_none():
    table = holed(schools(), ["w", "kind"])
    wanted = np.arange(len(table)) < 100
    found = ctreemi.impute(table, 2, cluster="school", method={"kind": None}, where={"w": wanted})
    assert found[0]["kind"].equals(table["kind"])
    assert found[0]["w"].isna().equals(table["w"].isna() & ~wanted)


def test_chance_agreement_makes_no_cluster_level_column():
    clusters = np.r_[np.arange(500), np.repeat(np.arange(500, 600), 5)]
    rare = (np.arange(1000) < 12).astype(float)
    assert not is_cluster_level(rare, clusters)
    assert is_cluster_level((clusters == 550).astype(float), clusters)
    few_pairs = np.r_[0, 0, 1, 1, 2, 2, np.arange(3, 97)]
    assert not is_cluster_level(few_pairs % 2.0, few_pairs)


def test_a_site_that_lacks_a_column_is_no_gate_but_many_like_clusters_are():
    table = schools(8, 100)[["school", "z", "y", "w"]]
    table = without(table, "y", [table["school"][table["w"].idxmax()]])
    imputations = ctreemi.impute(table, 30, cluster="school", seed=1)
    drawn = [one["y"][table["y"].isna()].mean() for one in imputations]
    assert np.std(drawn) > 0.5  # each draws the site a new effect
    assert "whole clusters" in set(imputations.events["event"])

    table = schools(200, 3)[["school", "z", "y", "kind"]]
    table["y"] = table["y"].where(table["kind"] != "a")
    with pytest.warns(ctreemi.SkippedWarning, match="kind != 'a'"):
        ctreemi.impute(table, 2, cluster="school", seed=1)


def test_a_column_too_short_to_prove_cluster_level_is_no_gate_either():
    table = without(schools(2, 10)[["school", "z", "y", "w"]], "y", [0])
    with pytest.warns(ctreemi.SkippedWarning):
        ctreemi.impute(table.drop(columns="school"), 2)
    assert ctreemi.impute(table, 2, cluster="school", seed=1)[0]["y"].notna().all()


def test_it_composes_with_totals_formulas_gates_and_groups():
    table = schools(80).assign(arm=np.arange(960) % 2)
    table["boys"], table["girls"] = np.random.default_rng(0).integers(9, 99, (2, 80))[
        :, table["school"]
    ]
    table = table.assign(pupils=table["boys"] + table["girls"], product=table["w"] * table["z"])
    table["y"] = table["y"].where(table["kind"] == "a")
    table = holed(table, ["boys", "pupils", "y", "product", "kind"], 0.2)
    for name in ("boys", "girls", "w", "product", "kind"):
        table = without(table, name, range(12))
    options = {"derived": {"product": "w * z"}, "only_if": {"y": "kind == 'a'"}, "seed": 1}
    imputations = ctreemi.impute(table, 3, cluster="school", **options)
    assert all(has_one_value(imputations, name) for name in ("boys", "girls", "w", "kind"))
    for one in imputations:
        assert np.allclose(one["pupils"], one["boys"] + one["girls"])
        assert np.allclose(one["product"], one["w"] * one["z"])
        assert one["y"].notna().equals(one["kind"] == "a")
    with pytest.raises(ValueError, match="several groups of by"):
        ctreemi.impute(table, 3, cluster="school", by="arm", **options)
    table = table[["school", "arm", "z", "w"]]
    by_arm = ctreemi.impute(table, 3, cluster="school", by="arm", seed=1)
    assert has_one_value(by_arm, "w")
    new = table.assign(school=table["school"] + 100)
    assert has_one_value(ctreemi.impute_new(by_arm, new, outcome=None), "w")


@pytest.mark.parametrize("count", [1, 2, 3, 40, 119, 120])
def test_any_number_of_clusters_will_do(count):
    table = holed(schools(10), ["y", "binary", "ordered", "nominal"], 0.2).drop(columns="school")
    table["many"] = pd.Categorical(np.arange(120) % 17)
    imputations = ctreemi.impute(table, 3, cluster=np.arange(120) % count, seed=1)
    assert imputations[2].notna().all(axis=None)
    assert imputations.origin.design == {"cluster": None}
    assert ctreemi.impute_new(imputations, table, outcome=None)[0].notna().all(axis=None)


@pytest.mark.parametrize("n_strata", [4, 200])
def test_weights_and_strata_inform_the_models(n_strata):
    rng = np.random.default_rng(0)
    strata, weights = np.arange(3000) % n_strata, rng.lognormal(size=3000)
    effects = np.linspace(-2, 2, n_strata)[strata]
    full = pd.DataFrame({"y": np.log(weights) + effects + 0.3 * rng.normal(size=3000), "h": strata})
    table = holed(full, ["y"])
    imputations = ctreemi.impute(table, 2, survey_weights=weights, strata="h", seed=1)
    assert (imputations[0]["y"] - full["y"])[table["y"].isna()].std() < 0.55
    assert imputations.origin.design == {"survey_weights": None, "strata": "h"}
    assert imputations.origin.columns == ("y",)
    new = ctreemi.impute_new(imputations, table, outcome=None, survey_weights=weights)
    assert (new[0]["y"] - full["y"])[table["y"].isna()].std() < 0.55


def test_a_bad_design_is_named():
    table = holed(schools(), ["y"])
    with pytest.raises(ValueError, match="cluster='y' must be known"):
        ctreemi.impute(table, cluster="y")
    with pytest.raises(ValueError, match="survey_weights='z' is negative"):
        ctreemi.impute(table, survey_weights="z")


@pytest.fixture(scope="module")
def trained():
    table = without(holed(schools(), ["y", "binary", "ordered", "nominal", "w"], 0.3), "w", [0])
    return table, ctreemi.impute(
        table, 8, cluster="school", survey_weights=np.exp(table["z"]), seed=1
    )


@pytest.mark.parametrize("name", ["y", "binary", "ordered", "nominal"])
@pytest.mark.parametrize("shift", [0, 1000])
def test_new_rows_take_their_clusters_effect(trained, name, shift):
    full = schools()
    new = holed(full, [name], 0.3 if shift else 1, seed=2).assign(school=full["school"] + shift)
    filled, rows = ctreemi.impute_new(trained[1], new, outcome=None), new[name].isna()

    def means(table):
        values = table[name] == 2 if name == "nominal" else table[name]
        return values.astype(float).groupby(full["school"]).mean()

    assert (sum(means(one[rows]) for one in filled) / 8).corr(means(full)) > 0.7


def test_new_rows_depend_on_no_other_cluster_and_on_no_outcome(trained):
    table, imputations = trained
    new = table.assign(school=table["school"] + 30, w=np.nan)
    filled = ctreemi.impute_new(imputations, new, outcome="y")
    assert has_one_value(filled, "w")
    assert filled[0]["w"][0] == schools()["w"][30 * 12]
    rows = new["school"].isin([31, 70])
    alone = ctreemi.impute_new(imputations, new[rows].assign(y=9.0), outcome="y")
    assert same((x.drop(columns="y") for x in alone), (x[rows].drop(columns="y") for x in filled))
    assert len(ctreemi.impute_new(imputations, new[:0], outcome="y")[0]) == 0


def test_saving_and_threads_change_nothing(trained, tmp_path):
    table, imputations = trained
    imputations.save(tmp_path / "file")
    loaded = ctreemi.load(tmp_path / "file")
    assert loaded.origin == imputations.origin
    assert same(loaded, imputations)
    new = table.assign(school=table["school"] + 30)
    assert same(*(ctreemi.impute_new(x, new, outcome="y") for x in (loaded, imputations)))
    weights = np.exp(table["z"])
    threaded = ctreemi.impute(table, 8, cluster="school", survey_weights=weights, seed=1, n_jobs=2)
    assert same(threaded, imputations)


def test_a_tree_hands_its_design_to_the_imputer():
    table = holed(schools(), ["z", "w"])
    tree = ctreemi.ctree_mi("y ~ z + w", table, m=3, cluster="school", seed=1)
    assert tree.info.origin.design == {"cluster": "school"}
    assert tree.info.origin.cluster_level == ("w",)
