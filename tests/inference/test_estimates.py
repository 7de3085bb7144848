"""What a confirmation's estimates rest on, and what it takes over from the tree."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.proportion import proportion_confint

import ctreemi
from ctreemi import tables

NUMBERS = ["estimate", "std_error", "lower", "upper"]
POOLED = [f"{name}_pooled" for name in NUMBERS]


def steps(n=3000):
    """The table before and after deletion. The holes in y follow z, and so does y."""
    rng = np.random.default_rng(0)
    x, z, noise, chance = rng.normal(size=(4, n))
    whole = pd.DataFrame({"x": x, "z": z, "y": 4 * (x > 0) + z + noise / 2})
    return whole, whole.assign(y=whole["y"].mask(z + 1.5 * chance > 0.5))


WHOLE, HOLED = steps()
TREE = ctreemi.ctree("y ~ x", WHOLE, maxdepth=1)
MEANS = TREE.node_table()["mean"]
IMPUTED = ctreemi.impute(HOLED, 3, method="norm", seed=1)


def pooled_by_hand(tree, imputations):
    groups = [table["y"].groupby(tree.apply(table)) for table in imputations]
    return ctreemi.pool([one.mean() for one in groups], [one.sem() ** 2 for one in groups]).table


@pytest.mark.parametrize(
    "data",
    [
        IMPUTED,
        IMPUTED.to_long(),
        [
            one.assign(odd=np.inf, note=[[]] * len(one), lacks_y=HOLED["y"].isna())
            for one in IMPUTED
        ],
    ],
    ids=["imputations", "a stack", "tables with odd columns"],
)
def test_finished_imputations_give_the_means_before_deletion(data):
    """The tree lacks z, which the imputer had."""
    found, rubin = ctreemi.confirm(TREE, data), pooled_by_hand(TREE, IMPUTED)
    assert_allclose(found.leaves["estimate"], MEANS, atol=0.07)
    assert found.splits["estimate"][0] == pytest.approx(MEANS[0] - MEANS[1], abs=0.1)
    assert np.all(np.abs(rubin["estimate"].to_numpy() - MEANS) > 0.2)
    assert_allclose(found.leaves[POOLED[:2]], rubin[NUMBERS[:2]])
    assert found.splits["estimate_pooled"][0] == pytest.approx(-np.diff(rubin["estimate"])[0])
    for text in (found.report(), tables.leaves(found), tables.splits(found)):
        assert "inverse probability weights" in str(text)


def test_a_raw_table_and_its_imputations_agree():
    tree = ctreemi.ctree_mi("y ~ x", HOLED, 3, auxiliary="z", maxdepth=1, seed=1)
    raw, finished = (ctreemi.confirm(tree, x, 3, seed=1) for x in (HOLED, tree.info.imputations))
    assert_allclose(raw.leaves["estimate"], MEANS, atol=0.07)  # by the tree's auxiliary column
    pd.testing.assert_frame_equal(raw.leaves, finished.leaves)
    pd.testing.assert_frame_equal(raw.splits, finished.splits)
    assert ctreemi.confirm(tree, HOLED[["x", "y"]], 3, seed=1).confirmed == [1]


def test_shifted_imputations_are_believed():
    shifted = ctreemi.impute(HOLED, 3, delta={"y": 5}, seed=1)
    found = ctreemi.confirm(TREE, shifted)
    assert_allclose(found.leaves[NUMBERS[:2]], pooled_by_hand(TREE, shifted)[NUMBERS[:2]])
    assert_allclose(found.leaves[POOLED], found.leaves[NUMBERS])
    assert "inverse probability weights" not in str(tables.leaves(found))
    with pytest.raises(ValueError, match="already imputed"):
        ctreemi.confirm(TREE, IMPUTED, imputation={"delta": {"y": 5}})


@pytest.mark.parametrize("fixed", [None, np.arange(len(WHOLE)) % 3])
def test_a_model_s_pooled_effects_are_rubin_s(fixed):
    tree = ctreemi.ctree("y ~ z | x", WHOLE, parm="z", alpha=1, maxdepth=1, minbucket=500)
    slopes = [
        [np.polyfit(own["z"], own["y"], 1)[0] for _, own in table.groupby(tree.apply(table))]
        for table in IMPUTED
    ]
    found = ctreemi.confirm(tree, IMPUTED, fixed=fixed)
    for table in (found.effects, found.leaves):
        assert_allclose(table["estimate_pooled"], np.mean(slopes, axis=0))


def test_pooled_dates_are_dates():
    dated = WHOLE.assign(y=pd.Timestamp("2020-01-01") + pd.to_timedelta(WHOLE["y"].round(), "D"))
    leaves = ctreemi.confirm(ctreemi.ctree("y ~ x", dated, maxdepth=1), [dated]).leaves
    assert leaves[POOLED].to_numpy().tolist() == leaves[NUMBERS].to_numpy().tolist()


def test_a_class_that_a_leaf_lacks_leaves_the_others_their_own_intervals():
    counts, sizes = np.array([0, 40, 60, 823, 45, 32]), np.repeat([100, 900], 3)
    table = pd.DataFrame({"x": np.repeat([0, 1], [100, 900]), "y": np.repeat([*"abcabc"], counts)})
    tree = ctreemi.ctree("y ~ x", table)
    leaves = ctreemi.confirm(tree, [table]).leaves
    wilson = np.transpose(proportion_confint(counts, sizes, method="wilson"))
    assert_allclose(leaves[["lower", "upper"]][1:], wilson[1:], atol=0.002)
    assert leaves["lower"][0] == 0
    assert wilson[0, 1] <= leaves["upper"][0] < 0.1
    # Clusters of one row are independent rows.
    clustered = ctreemi.confirm(tree, [table], cluster=np.arange(1000)).leaves
    assert_allclose(clustered[["lower", "upper"]], leaves[["lower", "upper"]], atol=0.003)


def test_a_rare_class_s_absence_has_wilson_s_interval_at_least():
    x = np.repeat([0, 1], [50, 950])
    tree = ctreemi.ctree("y ~ x", {"x": x, "y": x})
    found = ctreemi.confirm(tree, [{"x": x, "y": 1 * (np.arange(1000) > 995)}])
    assert found.leaves["upper"][0] == pytest.approx(proportion_confint(0, 50, method="wilson")[1])
    assert tables.leaves(found).to_frame()["y: 1, % (95% CI)"][0] == "0.0 (0.0 to 7.1)"


def sites():
    """y rises with x in each site, and falls with it across them."""
    rng = np.random.default_rng(0)
    site = np.arange(1200) % 4
    x = site + rng.normal(size=1200)
    return pd.DataFrame({"site": site, "x": x, "y": (x > 1.5) - 2 * site + rng.normal(size=1200)})


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize(("method", "option"), [("calibrated", "blocks"), ("stacked", "center_by")])
def test_a_tree_grown_within_groups_is_confirmed_within_them(method, option, as_array):
    table = sites()
    groups = {option: table["site"].to_numpy() if as_array else "site"}
    found = ctreemi.discover_confirm("y ~ x", table, 2, method=method, maxdepth=1, seed=1, **groups)
    rows = table[found.held_out]
    rows = rows.assign(left=1 * (found.tree.apply(rows) == 2))
    expected = smf.ols("y ~ left + C(site)", rows).fit().params["left"]
    assert found.confirmation.splits["estimate"][0] == pytest.approx(expected)
    assert expected < 0 < ctreemi.confirm(found.tree, [rows], fixed=False).splits["estimate"][0]
    if option == "center_by" and not as_array:
        assert ctreemi.confirm(found.tree, [rows]).splits["estimate"][0] == pytest.approx(expected)
    else:
        with pytest.raises(ValueError, match=f"groups of its {option}.*fixed"):
            ctreemi.confirm(found.tree, [rows])


def test_refitting_a_tree_s_imputations_keeps_its_auxiliary_columns():
    first = ctreemi.ctree_mi("y ~ .", HOLED, 2, auxiliary="z", maxdepth=1, seed=1)
    data, options = first.info.imputations, {"m": 2, "maxdepth": 1, "seed": 1}
    stable = ctreemi.stability("y ~ .", data, 2, **options)
    assert stable.variables.index.tolist() == ["x"]
    for tree in (
        stable.trees[0],
        ctreemi.sensitivity("y ~ x", data, {"y": [1]}, **options).baseline,
    ):
        assert_allclose(tree.node_table()["mean"], MEANS, atol=0.1)


def test_sensitivity_keeps_a_shift_of_another_column():
    table = HOLED[:300].assign(z=HOLED["z"][:250])
    settings = {"delta": {"z": 3}}
    found = ctreemi.sensitivity("y ~ .", table, {"y": [0, 1]}, imputation=settings, m=2, seed=1)
    assert [tree.info.origin.shifts for tree in found.trees] == [{"z": 3}, {"z": 3, "y": 1}]


def test_a_bootstrap_sample_takes_the_imputer_s_arrays_along():
    table = HOLED[:300].assign(site=np.arange(300) // 15)
    options = {"resample": "bootstrap", "method": "stacked", "m": 2, "seed": 1}
    named, given = (
        ctreemi.stability("y ~ x", table, 2, imputation=settings, **options).trees[0].node_table()
        for settings in (
            {"cluster": "site"},
            {"cluster": table["site"].to_numpy(), "where": {"y": table["y"].isna()}},
        )
    )
    pd.testing.assert_frame_equal(named, given)
