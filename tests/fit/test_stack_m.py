import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import OUTCOMES, assert_same_tree, formula_for, mixed_table, with_holes
from scipy import stats

import ctreemi
from ctreemi._base.checks import ReadingWarning


def imputed(kind="numeric", m=5, n=200):
    return ctreemi.impute(with_holes(mixed_table(m, n, OUTCOMES[kind])), m, seed=1)


def literal_tree(formula, frames):
    m = len(frames)
    stack = pd.concat(frames)
    limits = {"minsplit": 20 * m, "minbucket": 7 * m}
    with pytest.warns(ReadingWarning, match=f"{m} blocks"):
        return ctreemi.ctree(formula, stack, testtype="univariate", **limits)


@pytest.mark.parametrize("kind", OUTCOMES)
@pytest.mark.parametrize("m", [2, 7, 64, 65, 130])
def test_the_compact_form_is_the_literal_stack(kind, m):
    imputations, formula = imputed(kind, m), formula_for(OUTCOMES[kind])
    literal = literal_tree(formula, list(imputations))
    for data in (imputations, list(imputations)):
        tree = ctreemi.ctree_stacked(formula, data, prune=False)
        assert_same_tree(tree, literal)
    summaries = [
        t.node_table().filter(regex="^(mean|class|share|n_stacked)") for t in (tree, literal)
    ]
    pd.testing.assert_frame_equal(*summaries)


@pytest.mark.parametrize("kind", ["numeric", "two"])
def test_remaining_holes_follow_the_policy_with_a_warning(kind):
    formula = formula_for(OUTCOMES[kind])
    frames = [with_holes(frame, 0.1, k // 2) for k, frame in enumerate(imputed(kind))]
    with pytest.warns(ctreemi.IncompleteWarning, match="'x'"):
        tree = ctreemi.ctree_stacked(formula, frames, prune=False)
    assert_same_tree(tree, literal_tree(formula, frames))
    assert tree.info.n_dropped == pd.concat(frames)[OUTCOMES[kind]].isna().any(axis=1).sum()


@pytest.mark.parametrize("kind", ["numeric", "two"])
def test_the_correction_follows_its_definition(kind):
    imputations, formula = imputed(kind, 10, 400), formula_for(OUTCOMES[kind])
    grown = ctreemi.ctree_stacked(formula, imputations, prune=False)
    tree = ctreemi.ctree_stacked(formula, imputations, verbose=False)
    tests = grown.tests
    tests["p"] = stats.chi2.sf(tests["statistic"] / 10, tests["df"])
    tests["k"] = tests.groupby("node_id")["p"].transform("size")
    tests["adjusted"] = -np.expm1(tests["k"] * np.log1p(-tests["p"]))
    found = tree.info.node_stats.set_index("node_id")
    best = tests.loc[tests.groupby("node_id")["p"].idxmin()].set_index("node_id").loc[found.index]
    own = tests.merge(grown.splits[["node_id", "variable"]])
    assert_allclose(found["p_min"], best["adjusted"])
    assert_array_equal(found["variable_min"], best["variable"])
    assert_allclose(
        found[["n_tested", "statistic", "df", "p_raw", "p_rescaled", "p_rescaled_bonferroni"]],
        own[["k", "statistic", "df", "p_value", "p", "adjusted"]],
    )
    children = grown.splits.set_index("node_id")["children"]

    def kept(node):
        return node in children and (
            best["adjusted"][node] < 0.05 or any(map(kept, children[node]))
        )

    assert found["retained"].tolist() == [kept(node) for node in found.index]
    assert tree.splits["variable"].tolist() == found["variable"][found["retained"]].tolist()
    assert (
        0 < tree.info.n_splits_after == len(tree.splits) < tree.info.n_splits_before == len(found)
    )
    assert_same_tree(tree, ctreemi.prune_stack_m(grown, 10, 0.05))
    sizes = pd.Series(tree.apply(ctreemi.stack_imputations(imputations))).value_counts()
    assert tree.node_table().set_index("node_id")["n_stacked"].to_dict() == sizes.to_dict()


def test_a_split_stays_if_one_below_it_passes():
    a, b = np.tile([0.0, 0, 1, 1], 50), np.tile([0.0, 1, 0, 1], 50)
    frame = pd.DataFrame({"a": a, "b": b, "y": (a != b) + 0.1 * a})
    stats = ctreemi.ctree_stacked("y ~ .", [frame] * 10, verbose=False).info.node_stats
    assert stats["p_min"][0] > 0.05
    assert stats["retained"].all()


def test_the_steps_one_by_one():
    imputations = imputed()
    stack = ctreemi.stack_imputations(list(imputations))
    assert stack[".imp"].value_counts().to_dict() == dict.fromkeys(range(1, 6), 200)
    grown = literal_tree("y ~ .", list(imputations))
    tree = ctreemi.prune_stack_m(grown, m=5)
    assert_same_tree(tree, ctreemi.ctree_stacked("y ~ .", stack, verbose=False))
    assert tree.node_table()["effective_n"].sum() == pytest.approx(200)
    assert ctreemi.rescale_statistic(115.2, 30, 1).p_value > 0.05
    assert ctreemi.rescale_statistic(115.3, 30, 1).p_value < 0.05
    with pytest.raises(ValueError, match="uncorrected"):
        ctreemi.prune_stack_m(tree, 5)


def test_info(capsys):
    tree = ctreemi.ctree_stacked("y + k ~ .", imputed("two"), m=3, alpha=0.01, minbucket=10)
    info = tree.info
    assert (info.m, info.n_original, info.n_stacked, info.alpha) == (3, 200, 600, 0.01)
    assert (info.minsplit, info.minbucket, info.outcome_dim) == (60, 30, 3)
    assert (info.correction, info.formula) == ("statistic/M", "y + k ~ .")
    assert info.call.startswith("ctree_stacked('y + k ~ .', data, m=3, alpha=0.01")
    assert f"{info.n_splits_after} of {info.n_splits_before}" in capsys.readouterr().err
    assert "approximate" in str(tree)
    first = ctreemi.ctree_stacked("y + k ~ .", list(imputed("two"))[:3], alpha=0.01, minbucket=10)
    assert_same_tree(tree, first)
    assert ctreemi.ctree_stacked("y ~ .", imputed(), scale_minsize=False).info.minsplit == 20


def test_a_single_table_gives_a_plain_tree():
    table = mixed_table(0)
    with pytest.warns(ctreemi.SingleTableWarning):
        tree = ctreemi.ctree_stacked("y ~ .", table, m=30)
    assert_same_tree(tree, ctreemi.ctree("y ~ .", table))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"teststat": "maximum"}, "chi-square"),
        ({"alpha": 1}, "alpha must lie strictly"),
        ({"m": 6}, "m must be .* to 5"),
        ({"weights": "count"}, "weights"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ctreemi.ctree_stacked("y ~ .", imputed(), **options)


def test_arrays_give_the_tree_of_frames():
    frames = list(imputed("nominal"))
    cube = np.array(
        [f.apply(lambda c: c.cat.codes if c.dtype == "category" else c) for f in frames]
    )
    tree = ctreemi.arrays.ctree_stacked(
        cube[:, :, :-1], cube[:, :, -1], nominal=[2, 5], classes=True
    )
    expected = ctreemi.ctree_stacked("k ~ .", frames, verbose=False)
    assert_allclose(tree.predict_proba(cube[0, :, :-1]), expected.predict_proba(frames[0]))


def test_the_report_credits_the_stacking_and_the_correction_apart():
    imputations = ctreemi.impute(ctreemi.datasets.airquality(), 3, seed=1)
    report = ctreemi.ctree_stacked("Ozone ~ .", imputations, verbose=False).report()
    assert "stacked imputations (Rodgers et al. 2021)" in report
    assert "Stack/M correction (Sherlock et al. 2026)" in report
    assert "doi:10.1080/00273171.2026.2661244" in report
