"""Confirming and refitting under a sampling design, and within clusters."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from samples import with_holes

import ctreemi

STUMP = ctreemi.ctree("y ~ x", {"x": np.repeat([0, 1], 20), "y": np.repeat([0, 1], 20)})
DESIGN = {"cluster": "psu", "survey_weights": "w", "strata": "stratum"}


def sites(seed, count=24, effect=1.0):
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(count), rng.lognormal(3.3, 0.7, count).astype(int) + 4)
    level, n = rng.normal(size=count)[site], len(site)
    x = (rng.random(n) < 0.5 + 0.1 * level).astype(int)
    y = effect * x + level + rng.normal(size=n)
    return pd.DataFrame({"site": site, "x": x, "y": y, "w": rng.uniform(1, 4, n)})


SITES = sites(0)
SURVEY = SITES.assign(stratum=SITES["site"] // 2, psu=SITES["site"] % 2).drop(columns="site")


@pytest.mark.parametrize("cluster", [None, "site"])
@pytest.mark.parametrize("weighted", [False, True])
def test_fixed_effects_agree_with_statsmodels(cluster, weighted):
    model = smf.wls("y ~ x + C(site)", SITES, weights=SITES["w"] if weighted else 1.0)
    if cluster:
        fit = model.fit(
            cov_type="cluster", cov_kwds={"groups": SITES["site"], "use_correction": False}
        )
    else:
        fit = model.fit(cov_type="HC0" if weighted else "HC2")
    count = 24 if cluster else len(SITES)
    error = fit.bse["x"] * (np.sqrt(count / (count - 1)) if cluster or weighted else 1)
    design = {"cluster": cluster, "survey_weights": "w" if weighted else None}
    found = ctreemi.confirm(STUMP, SITES, 2, fixed="site", **design)
    assert_allclose(found.splits[["estimate", "std_error"]].iloc[0], [-fit.params["x"], error])
    assert found.omnibus["statistic"][0] == pytest.approx((fit.params["x"] / error) ** 2)
    assert found.leaves.equals(ctreemi.confirm(STUMP, SITES, 2, **design).leaves)
    assert "fixed effects for 24 groups" in found.report()


def test_the_tree_s_design_is_used_or_missed():
    tree = ctreemi.ctree_mi("y ~ x", SURVEY, 2, **DESIGN)
    assert (
        "24 clusters (psu), survey weights (w) and 12 strata"
        in ctreemi.confirm(tree, SURVEY).report()
    )
    with pytest.raises(ValueError, match="'psu', which data lacks"):
        ctreemi.confirm(tree, SURVEY.drop(columns="psu"))
    by_array = ctreemi.ctree_mi("y ~ x", SITES, 2, cluster=SITES["site"])
    with pytest.raises(ValueError, match="came from an array"):
        ctreemi.confirm(by_array, SITES)
    assert ctreemi.confirm(by_array, SITES, cluster=False).info.sampled is None


def test_few_unequal_clusters_rarely_confirm_a_false_split():
    tables = (sites(seed, 10, 0).assign(x=lambda t: t["site"] % 2) for seed in range(150))
    found = [ctreemi.confirm(STUMP, t, 2, cluster="site", survey_weights="w") for t in tables]
    assert np.mean([bool(one.confirmed) for one in found]) <= 0.06


def test_a_survey_with_two_clusters_in_a_stratum_is_halved(tmp_path):
    table = SURVEY.assign(y=with_holes(SURVEY[["y"]])["y"])
    found = ctreemi.discover_confirm("y ~ .", table, 3, seed=1, **DESIGN)
    held = table[found.held_out]
    assert held.groupby("stratum")["psu"].nunique().tolist() == [1] * 12
    assert found.tree.info.sampled == (DESIGN, 12, 12, True)
    assert set(found.tree.tests["variable"]) == {"x"}
    assert found.confirmation.confirmed == [1]
    found.pruned.save(tmp_path / "tree.ctreemi")
    assert ctreemi.load(tmp_path / "tree.ctreemi").info.confirmation.sampled == (
        DESIGN,
        12,
        12,
        True,
    )
    _, held = ctreemi.split_holdout(table, strata="stratum", cluster="psu", seed=1)
    assert held.groupby("stratum")["psu"].nunique().tolist() == [1] * 12
    plain = ctreemi.discover_confirm("y ~ x", table, 3, strata="stratum", cluster="psu", seed=1)
    assert plain.confirmation.info.n_clusters == plain.tree.info.sampled.n_clusters == 12


def test_clusters_that_the_tree_cannot_take_still_reach_the_confirmation():
    stacked = ctreemi.discover_confirm("y ~ x", SITES, 3, method="stacked", cluster="site", seed=1)
    assert (stacked.tree.info.sampled, stacked.confirmation.info.n_clusters) == (None, 12)
    with pytest.warns(ctreemi.CtreemiWarning, match="within=True"):
        few = ctreemi.discover_confirm("y ~ x", sites(0, 8), 3, cluster="site", seed=1)
    assert few.confirmation.info.n_clusters == 4


def test_the_bootstrap_draws_whole_clusters_within_strata():
    found = ctreemi.stability("y ~ .", SURVEY, 3, resample="bootstrap", m=2, seed=1, **DESIGN)
    assert list(found.variables.index) == ["x"]
    own = {tuple(y): stratum for (stratum, _), y in SURVEY.groupby(["stratum", "psu"])["y"]}
    for tree in found.trees:
        y = pd.Series(tree.structure.outcomes[0].values).groupby(tree.info.sampling.clusters)
        drawn = [tuple(values) for _, values in y]
        assert sorted(own[one] for one in drawn) == sorted(own.values())
        assert len(set(drawn)) < 24
        assert tree.info.sampled == (DESIGN, 24, 12, False)


def test_sensitivity_keeps_the_design():
    table = SURVEY.assign(y=with_holes(SURVEY[["y"]])["y"])
    found = ctreemi.sensitivity("y ~ .", table, {"y": [0.01]}, m=5, seed=1, **DESIGN)
    for tree in (found.baseline, *found.trees):
        leaves = tree.node_table()
        assert tree.info.sampled == (DESIGN, 24, 12, False)
        assert np.all(leaves["std_error"] > 1.5 * leaves["sd"] / np.sqrt(leaves["effective_n"]))


def test_confirm_within_tells_a_difference_between_clusters():
    table = SITES.assign(site="s" + SITES["site"].astype(str))
    real = ctreemi.confirm_within(STUMP, [table, table], "site")
    alone = table.groupby(["site", "x"])["y"].agg(["mean", "size"]).unstack()
    alone = alone[alone["size"].min(axis=1, skipna=False) >= 5]["mean"]
    row = real.summary.iloc[0]
    assert row["reading"] == "confirmed within clusters"
    assert (row["clusters_tested"], row["clusters_same_sign"]) == (
        len(alone),
        sum(alone[0] < alone[1]),
    )
    found = [real.by_cluster[site].splits["estimate"][0] for site in alone.index]
    assert_allclose(found, alone[0] - alone[1])
    sorting = SITES.assign(x=SITES["site"] % 2, y=SITES["y"] + 5 * (SITES["site"] % 2))
    between = ctreemi.confirm_within(STUMP, sorting, "site", by_cluster=False)
    assert between.summary["reading"].tolist() == ["between-cluster difference"]
    assert (between.robust.confirmed, between.confirmed) == ([1], [])
    assert ctreemi.prune_unconfirmed(STUMP, between).n_leaves == 1


@pytest.mark.parametrize("count", [4, 12])
def test_discovery_within_clusters(count):
    table = sites(1, count, 3).drop(columns="w")
    table[["x", "y"]] = with_holes(table[["x", "y"]], 0.1)
    found = ctreemi.discover_confirm("y ~ .", table, 5, cluster="site", within=True, seed=1)
    halves = table[found.held_out].groupby("site").size() - table.groupby("site").size() / 2
    assert halves.abs().max() < 1
    assert found.within.summary["variable"].tolist() == ["x"]
    assert found.within.summary["estimate_within"][0] == pytest.approx(-3, abs=0.6)
    assert "fixed effect for each cluster" in found.report()
    assert "reading" in repr(found)
