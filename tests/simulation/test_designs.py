import numpy as np
import pytest

import ctreemi
from ctreemi.simulation import METHODS, draw_sample, generate, score_tree


def share_between(table, name):
    return 1 - table.groupby("cluster")[name].var().mean() / table[name].var()


def test_variance_lies_where_it_was_put():
    between = {"x2": 1, "x3": 0.5}
    table = draw_sample(0.0, 40_000, 3, clusters=2000, icc=0.3, between=between, seed=1)
    shares = [share_between(table, name) for name in ("x1", "x2", "x3", "y")]
    assert shares == pytest.approx([0, 1, 0.5, 0.3], abs=0.03)
    sizes = table["cluster"].value_counts()
    assert len(sizes) == 2000
    assert np.log(sizes).std() == pytest.approx(0.53, abs=0.04)  # 0.5, and the rows' own chance


def test_slopes_vary_around_zero():
    table = draw_sample(0.0, 100_000, 1, clusters=400, icc=0, slope=0.5, seed=1)
    slopes = (table["x1"] * table["y"]).groupby(table["cluster"]).mean()
    assert [slopes.mean(), slopes.std()] == pytest.approx([0, 0.5], abs=0.06)


def test_strata_hold_whole_clusters_and_differ():
    table = draw_sample(0.0, 20_000, 1, clusters=40, icc=0, strata=2, seed=1)
    assert table.groupby("cluster")["stratum"].nunique().max() == 1
    assert table.groupby("stratum")["y"].mean().tolist() == pytest.approx([-0.25, 0.25], abs=0.04)


def test_weights_undo_informative_sampling():
    table = draw_sample(0.0, 20_000, 1, informative=0.5, seed=1)
    product = table["x1"] * table["y"]
    assert len(table) == 20_000
    assert product.mean() > 0.25
    assert np.average(product, weights=table["weight"]) == pytest.approx(0, abs=0.04)
    assert table["weight"].mean() == pytest.approx(4, rel=0.02)


@pytest.mark.parametrize("options", [{}, {"patterns": [["x1"]]}, {"mechanism": "mnar"}])
def test_a_hole_takes_a_whole_cluster(options):
    table = draw_sample(0.0, 5000, 1, clusters=1000, between=0.5, seed=1)
    holed = ctreemi.ampute(table, 0.3, cluster="cluster", seed=1, **options)
    lost = holed["x1"].isna().groupby(table["cluster"]).mean()
    assert set(lost) == {0, 1}
    assert lost.mean() == pytest.approx(0.3, abs=0.04)
    assert holed["cluster"].equals(table["cluster"])
    tie = lost.corr(table.groupby("cluster")["x1"].mean())
    assert tie == pytest.approx(0.38 if "mechanism" in options else 0, abs=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"slope": 1}, "need clusters"),
        ({"clusters": 101}, "clusters must"),
        ({"clusters": 5, "strata": 6}, "strata must"),
        ({"clusters": 5, "between": {"x9": 1}}, "between must"),
    ],
)
def test_bad_designs(options, message):
    with pytest.raises(ValueError, match=message):
        draw_sample(0.0, 100, 2, **options)


def test_default_methods_use_the_design():
    condition = {"n": 300, "m": 3, "clusters": 20, "strata": 2, "informative": 0.5, "icc": 0.5}
    sample, rng = generate(condition, np.random.default_rng(1)), np.random.default_rng(2)
    design = {"cluster": "cluster", "survey_weights": "weight", "strata": "stratum"}
    imputations = ctreemi.impute(sample.data, 3, only_if=False, seed=sample.seed, **design)
    assert sample.imputations[0].equals(imputations[0])
    expected = ctreemi.ctree_mi("y ~ .", imputations, **design)
    scores = {name: method(sample, rng) for name, method in METHODS.items()}
    assert scores["calibrated"] == score_tree(expected, sample.truth, sample.test)
