"""The calibrated rule in clustered and weighted samples, against full covariance matrices."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import ctreemi


def clustered(seed, n_clusters=25, size=12, icc=0.3, slope=0.0):
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(n_clusters), 1 + rng.poisson(size * rng.gamma(2, 0.5, n_clusters)))
    n = len(site)
    own, row = (lambda: rng.normal(size=n_clusters)[site]), (lambda: rng.normal(size=n))
    table = pd.DataFrame({"site": site, "top": own(), "low": row(), "both": own() + row()})
    table["kind"] = pd.Categorical(np.digitize(own() + row(), [-1, 0, 1]))
    table["y"] = icc**0.5 * own() + (1 - icc) ** 0.5 * row() + slope * own() * table["low"]
    return table.assign(w=np.exp(0.5 * row() + 0.2 * table["y"]), stratum=site % 3)


def functions_of(column):
    if isinstance(column.dtype, pd.CategoricalDtype):
        return [(1, (column == level).to_numpy(float)) for level in column.cat.categories[1:]]
    ranks = stats.rankdata(column)
    return [(1, ranks), (0.6, ranks**2)]


def variance_components(z, w, member, is_weighted):
    """The variances of a row and of a cluster, for a weight of 1."""
    n, count = member.shape
    by_cluster = member * w[:, None]
    leaves = np.eye(n) - by_cluster @ np.linalg.pinv(by_cluster)
    unit = w**2 / (w @ w)
    within = (z @ leaves @ z + 2 / n) / (np.diag(leaves) @ unit + 2 / n) / (w @ w)
    totals, sizes, own = z @ member, w @ member, within * (w**2 @ member)
    if is_weighted:
        centring = np.eye(count) - np.outer(sizes, np.ones(count)) / sizes.sum()
        kept = np.sum(centring**2, axis=0)
        return within, max(totals @ totals - kept @ own, 0) / (kept @ sizes**2)

    def deviance(between):
        precision = sizes**2 / (own + between * sizes**2)
        gaps = totals / sizes - np.average(totals / sizes, weights=precision)
        return precision @ gaps**2 - np.log(precision).sum() + np.log(precision.sum())

    options = {"xatol": 1e-12}
    return within, optimize.minimize_scalar(deviance, bounds=(0, 5 / n), options=options).x


def statistic(table, name, is_weighted, strata, in_full):
    member = pd.get_dummies(table["site"]).to_numpy(float)
    n, count = member.shape
    w = (table["w"] / table["w"].mean()).to_numpy() if is_weighted else np.ones(n)
    y = (table["y"] - table["y"].mean()).to_numpy()
    y = y.clip(-3 * y.std(), 3 * y.std())
    z = w * (y - np.average(y, weights=w))
    z /= np.sqrt(z @ z)
    within, between = variance_components(z, w, member, is_weighted)
    covariance = np.outer(w, w) * (within * np.eye(n) + between * member @ member.T)
    inverse = np.eye(n) if is_weighted else np.linalg.inv(covariance)
    stratum = np.zeros(count) if strata is None else table.groupby("site")[strata].first()
    same = np.equal.outer(np.asarray(stratum), np.asarray(stratum))
    total, earlier = 0, []
    for weight, x in functions_of(table[name]):
        g = inverse @ (x - (w @ inverse @ x) / (w @ inverse).sum())
        for other in earlier:
            g = g - other * (other @ covariance @ g)
        earlier.append(g := g / np.sqrt(g @ covariance @ g))
        parts, variances = (g * z) @ member, (g * (covariance @ g)) @ member
        mean_g = (g * w) @ member / (w @ member)
        share = min(mean_g**2 @ np.diag(member.T @ covariance @ member), 1)
        df = 1 / (share**2 / (count - 1) + (1 - share) ** 2 / (n - count))
        part = parts.sum() ** 2 / df
        value = df * (part + part**2 / 2 + part**3 / 3) / (1 + 1.5 / df)
        if in_full:
            reaches = (w * g**2) @ member if is_weighted else variances
            value = after_excess(value, parts, variances, reaches, same, is_weighted)
        total += weight * value
    return total


def after_excess(value, parts, variances, reaches, same, is_weighted):
    leaves = np.eye(len(parts)) - same * (reaches / (same @ reaches))[:, None]
    squares, expected = (leaves @ parts) ** 2, leaves**2 @ variances
    ratio, df = squares.sum() / expected.sum(), expected.sum() ** 2 / (expected @ variances)
    trust = np.clip((ratio - 1) * np.sqrt(df / 2) - 0.75, 0, 1)
    if is_weighted:
        trust, df = ratio > 1, min(df, 2 * squares.sum() ** 2 / (squares @ squares))
    if not trust:
        return value
    variance = 1 + trust * (ratio - 1)
    df *= (variance / (trust * ratio)) ** 2
    return (df - 0.5) * np.log1p(value / variance / df)


@pytest.mark.parametrize("slope", [0, 0.25, 0.6])
@pytest.mark.parametrize(
    "design", [{}, {"strata": "stratum"}, {"survey_weights": "w", "strata": "stratum"}]
)
@pytest.mark.parametrize("in_full", [False, True])
def test_the_statistic_is_that_of_the_full_matrices(slope, design, in_full):
    table, is_weighted = clustered(3, slope=slope), "survey_weights" in design
    table["y"] += 0.2 * (table["top"] + table["low"] + table["both"] + table["kind"].cat.codes)
    alpha = 1 - 1e-9 if in_full else 1e-200
    for name in ["top", "low", "both", "kind"]:
        tree = ctreemi.ctree_mi(
            f"y ~ {name}", table, 2, alpha, cluster="site", maxdepth=1, **design
        )
        expected = statistic(table, name, is_weighted, design.get("strata"), in_full)
        found = tree.structure.tests[0, 0]["statistic"]
        assert_allclose(found, expected, 1e-9 if is_weighted else 5e-3)


@pytest.mark.filterwarnings("ignore::ctreemi.ClusterWarning")
def test_cluster_level_noise_splits_only_if_the_clusters_are_ignored():
    tables = [clustered(seed, 30, 20) for seed in range(100)]
    split = [
        sum(ctreemi.ctree_mi("y ~ top + low + both", t, 2, **design).n_leaves > 1 for t in tables)
        for design in ({}, {"cluster": "site"})
    ]
    assert split[0] > 50
    assert split[1] <= 9


def test_two_outcomes_with_the_same_cluster_effects_count_as_one():
    p_values = []
    for seed in range(300):
        table = clustered(seed, 40, 20, icc=1)
        noise = np.random.default_rng([seed, 1]).normal(size=(2, len(table)))
        table = table.assign(a=table["y"] + noise[0], b=table["y"] + noise[1])
        tree = ctreemi.ctree_mi("a + b ~ top", table, 2, 1e-9, cluster="site")
        p_values.append(tree.structure.tests[0, 0]["p_observed"])
    assert 0.4 < np.mean(p_values) < 0.6
    assert np.mean(np.array(p_values) < 0.05) < 0.075


def selected(seed, n=6000):
    """x and y are independent in the population, but not among the rows that are drawn."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 2)), columns=["x", "y"])
    table["w"] = np.where(table["x"] * table["y"] > 0, 2.0, 6.0)
    return table[rng.random(n) < 1 / table["w"]]


def test_weights_undo_informative_sampling():
    assert ctreemi.ctree_mi("y ~ x", selected(0), 2).n_leaves > 1
    trees = [ctreemi.ctree_mi("y ~ .", selected(i), 2, survey_weights="w") for i in range(60)]
    assert sum(tree.n_leaves > 1 for tree in trees) <= 6


def test_a_strong_effect_is_found_though_one_cluster_has_much_of_the_weight():
    for seed in range(10):
        table = clustered(seed, 40, 2, icc=0.5)
        table["y"] += 3 * table["both"]
        weights = np.where(table["site"] == 0, 12, 1 + 3 * (table["site"] < 8))
        tree = ctreemi.ctree_mi("y ~ both", table, 2, cluster="site", survey_weights=weights)
        assert tree.n_leaves > 1


def test_a_strong_step_is_not_lost_to_its_noisy_copy():
    for seed in range(30):
        table = clustered(seed, n_clusters=40, size=60, icc=0.2)
        rng = np.random.default_rng(100 + seed)
        table["copy"] = table["both"] + 0.8 * rng.normal(size=len(table))
        table["y"] += 1.5 * (table["both"] > 0)
        tree = ctreemi.ctree_mi(
            "y ~ both + copy", table, 2, cluster="site", survey_weights="w", maxdepth=1
        )
        assert tree.splits["variable"].tolist() == ["both"]


def test_the_cut_is_the_weighted_one():
    rng = np.random.default_rng(0)
    x = rng.random(4000)
    is_heavy = rng.random(4000) < 0.2
    y = 3.0 * (x > np.where(is_heavy, 0.7, 0.3)) + rng.normal(size=4000)
    table = pd.DataFrame({"x": x, "y": y})
    cuts = [
        ctreemi.ctree_mi("y ~ x", table, 2, maxdepth=1, **design).structure.nodes["threshold"][0]
        for design in ({}, {"survey_weights": np.where(is_heavy, 50, 1)})
    ]
    assert_allclose(cuts, [0.3, 0.7], atol=0.02)


def test_sizes_count_rows_and_never_weights():
    rng = np.random.default_rng(1)
    x = np.arange(1000.0)
    table = pd.DataFrame({"x": x, "y": 30 * (x >= 700) + rng.normal(size=1000)})
    light = np.where(x >= 700, 0.01, 1)
    light[:50] = 0
    tree = ctreemi.ctree_mi("y ~ x", table, 2, survey_weights=light, minbucket=200, maxdepth=1)
    assert tree.structure.nodes["weight"].tolist() == [1900, 1300, 600]
    narrow = ctreemi.ctree_mi("y ~ x", table, 2, survey_weights=1 / (light + 0.01), minbucket=320)
    assert narrow.n_leaves == 2
    assert narrow.structure.nodes["weight"].min() >= 640


def test_a_cut_never_sets_one_cluster_apart():
    table = clustered(2, 40)
    table["y"] += 2 * table["top"] + 6 * (table["top"] == table["top"].max())
    tree = ctreemi.ctree_mi("y ~ top", table, 2, cluster="site", minbucket=1, minprob=0)
    assert tree.n_leaves > 1
    assert table.groupby(np.asarray(tree.apply(table)))["site"].nunique().min() >= 2


def test_labels_row_order_and_the_weights_scale_change_nothing():
    table = clustered(4, 60)
    table["y"] += (table["low"] > 0) + 1.5 * (table["top"] > 0)
    other = table.assign(site="s" + (table["site"] // 3).astype(str), w=1e6 * table["w"])
    design = {"cluster": "site", "survey_weights": "w", "strata": "stratum"}
    first, second = (
        ctreemi.ctree_mi("y ~ .", one, 2, **design).splits
        for one in (table, other.sample(frac=1, random_state=0))
    )
    assert set(first["variable"]) == {"low", "top"}
    pd.testing.assert_frame_equal(first, second, rtol=1e-7)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(site=t["site"].where(t.index != 5)), "cluster='site' must be known"),
        (lambda t: t.assign(w=t["w"].where(t.index != 5)), "survey_weights='w' is missing in 1"),
        (lambda t: t.assign(w=t["w"] - 1), "survey_weights='w' is negative"),
        (lambda t: t.assign(w="heavy"), "survey_weights='w' must be numbers"),
        (lambda t: t.assign(stratum=np.where(t["site"] == 3, "x", "y")), "only one in 'x'"),
        (lambda t: t.assign(site=t["site"] % 4, stratum=1), "There are 4 clusters"),
    ],
)
def test_a_bad_design_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        ctreemi.ctree_mi(
            "y ~ .", change(clustered(0)), cluster="site", survey_weights="w", strata="stratum"
        )


def test_a_dozen_outcomes_can_be_tested():
    values = np.random.default_rng(0).normal(size=(300, 13))
    values[:, :12] += values[:, 12:] > 0
    table = pd.DataFrame(values).add_prefix("v")
    tree = ctreemi.ctree_mi(f"{' + '.join(table.columns[:12])} ~ v12", table, 2, maxdepth=1)
    assert abs(tree.structure.nodes["threshold"][0]) < 0.05


@pytest.mark.parametrize("minbucket", [37, 47, 61])
def test_a_cut_below_the_root_goes_right_up_to_the_smallest_leaf(minbucket):
    """In each half, the step sets off only the 30 rows that are highest in b."""
    rng = np.random.default_rng(0)
    half, b = np.arange(1000) // 500, np.tile(np.arange(500.0), 2)
    y = 20 * half + 3 * (b >= 470) + b / 500 + 0.01 * rng.normal(size=1000)
    table = pd.DataFrame({"half": half, "b": b + rng.random(1000) / 2, "y": y})
    options = {"cluster": rng.integers(100, size=1000), "minbucket": minbucket, "maxdepth": 2}
    tree = ctreemi.ctree_mi("y ~ half + b", table, 2, **options)
    assert tree.node_table()["effective_n"].tolist() == [500 - minbucket, minbucket] * 2
