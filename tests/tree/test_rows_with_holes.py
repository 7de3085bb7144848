"""New rows with holes, in trees that were grown on imputations."""

import io
import json
import pickle
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import ctreemi
from ctreemi._core import kernels
from ctreemi._data.columns import Variable
from ctreemi._tree.prediction.side_models import fit_side_model
from ctreemi._tree.prediction.stand_ins import find_stand_ins
from ctreemi._tree.responses.mixtures import Mixture
from ctreemi.cli import main


def table(n, seed):
    """`echo` has no effect of its own, but tells of `a`."""
    rng = np.random.default_rng(seed)
    a, noise = rng.normal(size=n), rng.normal(size=(5, n))
    b = -0.8 * a + 0.6 * noise[0]
    kind = np.array(["p", "q", "r"])[np.digitize(a + noise[1], [-0.5, 0.5])]
    y = 4 * (a > 0.3) + 1.5 * (b > 0) + (kind == "q") + 0.5 * noise[2]
    whole = pd.DataFrame({"a": a, "b": b, "kind": kind, "echo": a + 0.4 * noise[3], "y": y})
    return ctreemi.ampute(whole, 0.3, columns=["a", "b", "kind", "echo"], seed=seed)


TRAIN, NEW = table(900, 1), table(1500, 2)
IMPUTED = ctreemi.impute(TRAIN, 10, seed=1)
FORMULA = "y ~ a + b + kind + echo"
FITS = {"calibrated": ctreemi.ctree_mi, "stacked": partial(ctreemi.ctree_stacked, verbose=False)}


@pytest.fixture(params=FITS)
def fit(request):
    return FITS[request.param]


def r_squared(predicted):
    return 1 - np.mean((predicted - NEW["y"]) ** 2) / NEW["y"].var(ddof=0)


def leaf_means(tree, rows):
    return tree.node_table().set_index("node_id")["mean"][tree.apply(rows)].to_numpy()


def reloaded(tree, folder):
    tree.save(folder / "tree.ctreemi")
    return ctreemi.load(folder / "tree.ctreemi")


@pytest.mark.parametrize("control", [{}, {"multiway": True}])
def test_the_default_is_as_good_as_imputing(fit, control):
    tree = fit(FORMULA, IMPUTED, **control)
    by_size = fit(FORMULA, IMPUTED, missing="majority", **control)
    assert r_squared(tree.predict(NEW)) > r_squared(tree.predict(NEW, IMPUTED)) - 0.02
    assert r_squared(tree.predict(NEW)) > r_squared(by_size.predict(NEW)) + 0.2
    assert r_squared(leaf_means(tree, NEW)) > r_squared(by_size.predict(NEW)) + 0.05


def test_chances_follow_bayes_rule_for_each_pattern_of_holes():
    rng, sizes = np.random.default_rng(1), np.array([0.5, 0.3, 0.2])
    means = np.array([[0, 0, 0], [1, -1, 0.5], [2, 0.5, -1]])
    spread = np.array([[1, 0.5, 0.2], [0.5, 1, 0], [0.2, 0, 1]])
    sides = rng.choice(3, 50_000, p=sizes)
    x = means[sides] + rng.multivariate_normal(np.zeros(3), spread, len(sides))
    model = fit_side_model([Variable("x")] * 3, dict(enumerate(x.T)), sides, 3, len(sides))
    patterns = np.array(list(np.ndindex(2, 2, 2)), bool)
    rows = np.where(patterns, [1.2, -0.4, 0.3], np.nan)
    three_ways = pd.DataFrame({"y": sides, "side": sides.astype(str), "a": 0, "b": 0, "c": 0})[:200]
    stump = ctreemi.ctree("y ~ a + b + c + side", three_ways, multiway=True).structure
    values = dict(enumerate([*rows.T, np.full(8, np.nan)]))
    sharer = kernels.RowSharer(stump, {0: model}, np.append(1, sizes), values, 8)
    found = Mixture(*sharer.parts(np.arange(8)), 8).average(np.eye(3))
    np.testing.assert_allclose(found[0], sizes)
    for row, has, chances in list(zip(rows, patterns, found, strict=True))[1:]:
        own = spread[np.ix_(has, has)]
        joint = sizes * [stats.multivariate_normal.pdf(row[has], mean[has], own) for mean in means]
        np.testing.assert_allclose(chances, joint / joint.sum(), atol=0.015)


def plain_shares(tree, row, node=0):
    """One row's share in each leaf, by Bayes's rule at each split that cannot place it."""
    structure = tree.structure
    if not (children := list(structure.children(node))):
        return (structure.leaves == node).astype(float)
    (side,) = structure.sides_of(node, row[[structure.nodes["variable"][node]]])
    if side >= 0:
        return plain_shares(tree, row, children[side])
    (variables, levels, centres, scales), means, covariance = tree.router.guides[node].model
    cells, has = row[variables], ~np.isnan(row[variables])
    scores = (np.where(levels < 0, cells, cells == levels) - centres) / scales
    gaps = np.where(levels < 0, scores.clip(-3, 3), scores)[has, None] - means[has]
    distances = np.sum(gaps * np.linalg.solve(covariance[np.ix_(has, has)], gaps), axis=0)
    chances = special.softmax(np.log(structure.nodes["weight"][children]) - distances / 2)
    return chances @ [plain_shares(tree, row, child) for child in children]


@pytest.mark.parametrize("control", [{}, {"multiway": True}])
def test_a_rows_shares_are_the_products_of_its_chances(control):
    tree = FITS["stacked"](FORMULA, IMPUTED, **control)
    new = NEW.assign(echo=NEW["echo"] * 3)  # many lie beyond a term's reach
    codes = new.assign(kind=new["kind"].map({"p": 0, "q": 1, "r": 2})).to_numpy(float)
    expected = [plain_shares(tree, row) for row in codes[::10]]
    found = tree.leaf_probabilities(new)[::10]
    np.testing.assert_allclose(found, expected, atol=4e-4)  # the least shares are dropped
    assert (found > 0).sum(axis=1).max() > 4


@pytest.mark.parametrize("rows", ["with holes", "complete", "weighted"])
def test_importance_is_the_rise_in_the_error_of_predict(rows, monkeypatch):
    monkeypatch.setattr("ctreemi._tree.prediction.importance._ROWS_AT_ONCE", 1100)
    tree = FITS["stacked"](FORMULA, IMPUTED)
    new, rng = NEW.dropna() if rows == "complete" else NEW, np.random.default_rng(5)
    n, weights = len(new), 1 + new["y"].to_numpy() ** 2 if rows == "weighted" else None

    def error(table):
        return np.average((tree.predict(table) - new["y"]) ** 2, weights=weights)

    orders = [
        rng.permutation(n) if weights is None else rng.choice(n, n, p=weights / weights.sum())
        for _ in range(2)
    ]
    found = tree.variable_importance(new, 2, np.random.default_rng(5), survey_weights=weights)
    for name, rise in found.items():
        shuffled = [new.assign(**{name: new[name].to_numpy()[order]}) for order in orders]
        assert rise == pytest.approx(np.mean(list(map(error, shuffled))) - error(new), abs=1e-9)


def test_the_sharer_refuses_what_lies_outside_its_arrays():
    router = FITS["stacked"](FORMULA, IMPUTED).router
    values = dict.fromkeys(range(4), np.zeros(3))
    sharer, rows = router.sharer(values, 3), np.arange(3)
    for call in [
        lambda: sharer.parts(rows + 1),
        lambda: sharer.parts(rows, [4], rows),
        lambda: sharer.parts(rows, [0], rows - 1),
        lambda: sharer.parts(rows, [0], rows[:2]),
        lambda: router.sharer(values, 4),
        lambda: router.sharer(values | {2: np.full(3, 3.0)}, 3),
        lambda: Mixture(rows, rows, np.ones(3), 3).average(np.eye(2)),
    ]:
        with pytest.raises(ValueError, match=r"is not below|donor|should have|levels|no row"):
            call()


def test_a_centred_trees_importance_is_of_the_centred_outcome():
    site = np.digitize(IMPUTED[0]["a"] + IMPUTED[0]["b"], [-0.3, 0.3])
    frames = [one.assign(site=site, y=one["y"] - 20 * site) for one in IMPUTED.first(3)]
    tree, raw = FITS["stacked"]("y ~ a + b", frames, center_by="site"), frames[0]
    centred = raw.assign(y=raw["y"] - raw.groupby("site")["y"].transform("mean"))
    expected = tree.variable_importance(centred.drop(columns="site"), 2, seed=1)
    assert expected["a"] > 1
    pd.testing.assert_series_equal(tree.variable_importance(raw, 2, seed=1), expected)
    with pytest.raises(ValueError, match="or add the column 'site'"):
        tree.variable_importance(raw.drop(columns="site"))


def test_an_array_is_imputed_under_the_trees_own_names():
    imputed = ctreemi.impute(TRAIN.drop(columns="kind"), 2, seed=1)
    tree, new = ctreemi.ctree_mi("y ~ b + echo + a", imputed), NEW[:50][["b", "echo", "a"]]
    np.testing.assert_array_equal(tree.predict(new.to_numpy(), imputed), tree.predict(new, imputed))


@pytest.mark.parametrize("default", [0, 1])
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_stand_in_is_the_cut_that_agrees_most(default, sign):
    rng = np.random.default_rng(1)
    x = rng.integers(12, size=200).astype(float)
    sides = (sign * (x - 5 + rng.normal(size=200)) > 0).astype(int)
    (found,) = find_stand_ins([Variable("x")], {0: x}, sides, default)
    best = max(np.mean(((x > cut) != flip) == sides) for cut in x for flip in (False, True))
    assert np.mean(((x > found.threshold) != found.reversed) == sides) == best
    assert found.agreement == pytest.approx(best)


def test_a_prediction_depends_only_on_its_own_rows_predictors(fit):
    tree = fit(FORMULA, IMPUTED)
    together, complete = tree.predict(NEW), NEW.dropna()
    assert tree.predict(NEW.drop(columns="y")).equals(together)
    np.testing.assert_allclose([tree.predict(NEW[i : i + 1])[i] for i in range(30)], together[:30])
    np.testing.assert_allclose(together[complete.index], tree.predict(complete))
    shares = tree.leaf_probabilities(NEW)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    np.testing.assert_allclose(shares @ tree.node_table()["mean"].to_numpy(), together)


def test_rows_use_the_predictors_that_are_there(fit):
    stump = fit(FORMULA, IMPUTED, maxdepth=1)
    assert stump.splits["variable"].tolist() == ["a"]
    low, high = stump.predict({"a": [-3, 3]})
    told = stump.predict({"a": [np.nan] * 3, "echo": [-2, 2, np.nan]})
    np.testing.assert_allclose(told[:2], [low, high], atol=0.05)
    sizes = stump.node_table()["effective_n"]
    assert told[2] == pytest.approx(np.average([low, high], weights=sizes))
    assert stump.predict({"a": [np.nan]})[0] == pytest.approx(told[2])
    assert stump.variable_importance(NEW, seed=1)["echo"] > 0.1


def test_a_lone_predictor_shares_its_holes_by_size():
    tree = ctreemi.ctree_stacked("y ~ a", IMPUTED, verbose=False)
    assert tree.predict({"a": [np.nan]})[0] == pytest.approx(TRAIN["y"].mean())


def test_a_level_that_a_split_never_saw_counts_as_a_hole():
    kinds = pd.CategoricalDtype(["p", "q", "r", "unused"])
    frames = [one.astype({"kind": kinds}) for one in IMPUTED]
    tree = ctreemi.ctree_stacked("y ~ kind + b", frames, verbose=False)
    unseen, lacking = ({"kind": [level] * 2, "b": [-0.5, 0.5]} for level in ("unused", None))
    assert tree.leaf_probabilities(unseen).equals(tree.leaf_probabilities(lacking))
    assert tree.leaf_probabilities(unseen).max(axis=1).min() < 1
    assert tree.apply(unseen).tolist() == tree.apply(lacking).tolist()


def test_arrays_and_units_change_nothing():
    X, y = TRAIN[["a", "b", "echo"]].to_numpy(), TRAIN["y"].to_numpy()
    stack, new = np.array([IMPUTED[j][["a", "b", "echo"]] for j in range(5)]), X[:200]
    tree, scale = ctreemi.arrays.ctree_stacked(stack, y), np.array([1e-9, 1, 1e12])
    expected = tree.predict(pd.DataFrame(new, columns=["x0", "x1", "x2"]))
    np.testing.assert_array_equal(tree.predict(new), expected)
    scaled = ctreemi.arrays.ctree_stacked(stack * scale, y)
    np.testing.assert_allclose(scaled.predict(new * scale), expected)


@pytest.mark.parametrize("control", [{"missing": "majority"}, {"missing": {"b": "majority"}}])
def test_an_explicit_policy_holds(fit, control, tmp_path):
    stump = fit(FORMULA, IMPUTED, maxdepth=1, **control)
    row = {"a": [np.nan], "echo": [3.0]}
    for tree in (stump, reloaded(stump, tmp_path)):
        assert tree.predict(row)[0] == tree.predict({"a": [-3.0]})[0]


def test_one_table_and_old_files_keep_the_larger_child():
    air = ctreemi.datasets.airquality().assign(Temp=np.nan)
    old = ctreemi.load(Path(__file__).parents[1] / "stored" / "tree-1.ctreemi")
    assert old.predict(air).equals(old.predict(air.assign(Temp=60)))
    stump = ctreemi.ctree(FORMULA, IMPUTED[0], maxdepth=1)
    assert stump.predict({"a": [np.nan], "echo": [3.0]}).equals(stump.predict({"a": [-3.0]}))


def test_holes_go_where_those_of_the_training_rows_went():
    frames = [IMPUTED[j].assign(a=IMPUTED[j]["a"].mask(TRAIN.index < 20)) for j in range(3)]
    with pytest.warns(ctreemi.IncompleteWarning):
        stump = ctreemi.ctree_stacked(FORMULA, frames, verbose=False, maxdepth=1)
    assert "or missing" in stump.node_table()["conditions"][0]
    assert stump.predict({"a": [np.nan], "echo": [3.0]}).equals(stump.predict({"a": [-3.0]}))


def test_the_exports_agree_with_apply_given_only_the_split_variables(fit):
    tree = fit(FORMULA, IMPUTED)
    rows, leaves = NEW[tree.splits["variable"].unique()], tree.apply(NEW).tolist()
    assert leaves != fit(FORMULA, IMPUTED, missing="majority").apply(NEW).tolist()
    exec(tree.to_python(), namespace := {})
    assert [namespace["leaf_of"](row) for row in rows.to_dict("records")] == leaves
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql("new", database)
        assert [leaf for (leaf,) in database.execute(f"SELECT {tree.to_sql()} FROM new")] == leaves
    assert "counts as" in tree.to_rules()


def test_saved_pickled_and_pruned_trees_agree(fit, tmp_path):
    tree = fit(FORMULA, IMPUTED)
    copies = [pickle.loads(pickle.dumps(tree)), reloaded(tree, tmp_path)]
    deep = tree.structure.inner_nodes[tree.structure.nodes["depth"][tree.structure.inner_nodes] > 0]
    for copy in [*copies, reloaded(copies[1], tmp_path)]:
        assert copy.predict(NEW).equals(tree.predict(NEW))
        for cut in ([], deep[:1] + 1, deep + 1):
            ours, theirs = tree.prune(cut), reloaded(copy.prune(cut), tmp_path)
            assert theirs.to_sql() == ours.to_sql()
            pd.testing.assert_frame_equal(
                theirs.leaf_probabilities(NEW), ours.leaf_probabilities(NEW)
            )
    assert copies[1].prune(deep + 1).apply({"a": [np.nan]}).tolist() == [2]


def test_pruning_by_stack_m_keeps_the_guides(tmp_path):
    grown = ctreemi.ctree_stacked(FORMULA, IMPUTED, prune=False, maxdepth=4)
    expected = ctreemi.ctree_stacked(FORMULA, IMPUTED, verbose=False, maxdepth=4)
    for tree in (grown, reloaded(grown, tmp_path)):
        found = ctreemi.prune_stack_m(tree)
        np.testing.assert_allclose(found.leaf_probabilities(NEW), expected.leaf_probabilities(NEW))


def test_guides_wait_for_a_hole_and_ignore_later_edits(fit):
    frames = [IMPUTED[j].assign(echo=IMPUTED[0]["echo"]) for j in range(3)]
    original = TRAIN.assign(echo=IMPUTED[0]["echo"])
    tree = fit(FORMULA, ctreemi.Imputations.from_frames(frames, original), maxdepth=1)
    expected = pickle.loads(pickle.dumps(tree)).predict(NEW)
    tree.predict(NEW.dropna(subset="a"))
    tree.apply(NEW.dropna(subset="a"))
    assert "guides" not in vars(tree.router)
    for frame in [*frames, original]:
        frame.loc[:, "echo"] = 0.0
    assert tree.predict(NEW).equals(expected)


def test_classes_and_survival_come_from_the_mixed_distribution():
    rows = TRAIN.assign(high=TRAIN["y"] > 4, time=TRAIN["y"] + 5, event=TRAIN["y"] < 5)
    classes = ctreemi.ctree_mi("high ~ a + b + echo", rows, m=5, seed=1)
    assert classes.predict(NEW).tolist() == classes.predict_proba(NEW).idxmax(axis=1).tolist()
    lives = ctreemi.ctree_mi("Surv(time, event) ~ a + b + echo", rows, m=5, seed=1)
    shared = ctreemi.ctree("Surv(time, event) ~ a + b + echo", rows, missing="distribute")
    times, new = np.sort(rows["time"]), NEW[:300]
    for tree, imputer in [(lives, None), (lives, IMPUTED), (shared, None)]:
        halved = tree.predict_survival(new, times, imputer).to_numpy() <= 0.5 + 1e-12
        medians = np.where(halved.any(axis=1), times[halved.argmax(axis=1)], np.inf)
        assert 0 < np.isinf(medians).mean() < 0.5
        np.testing.assert_array_equal(tree.predict(new, imputer), medians)
    with pytest.raises(ValueError, match="times must be a list of numbers"):
        lives.predict_survival(new, [1, np.nan])


def test_the_command_line_predicts_as_the_tree_does(tmp_path, capsys):
    tree = ctreemi.ctree_mi(FORMULA, IMPUTED)
    tree.save(tmp_path / "tree.ctreemi")
    NEW.to_csv(tmp_path / "new.csv", index=False)
    main(["predict", str(tmp_path / "tree.ctreemi"), str(tmp_path / "new.csv")])
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose(found["predicted_y"], tree.predict(NEW))
    np.testing.assert_array_equal(found["leaf"], tree.apply(NEW))


@pytest.mark.parametrize("method", FITS)
def test_the_estimator_predicts_as_its_tree_does(method):
    pytest.importorskip("sklearn")
    from ctreemi.sklearn import CTreeRegressor

    X, new = TRAIN.drop(columns="y"), NEW.drop(columns="y")
    model = CTreeRegressor(method, m=5, random_state=1).fit(X, TRAIN["y"])
    np.testing.assert_array_equal(model.predict(new), model.tree_.predict(new))
    score = model.score(new, NEW["y"])
    model.set_params(missing="majority").fit(X, TRAIN["y"])
    np.testing.assert_array_equal(model.predict(new), leaf_means(model.tree_, new))
    assert model.score(new, NEW["y"]) < score - 0.2


@pytest.mark.parametrize(
    ("part", "wrong"),
    [
        ("tests", lambda old: 10_000),
        ("variables", lambda old: [99] * len(old)),
        ("levels", lambda old: [99] * len(old)),
        ("scales", lambda old: [0] * len(old)),
        ("centres", lambda old: old[1:]),
        ("means", lambda old: old[1:]),
        ("covariance", lambda old: [0] * len(old)),
        ("stand_ins", lambda old: [{"map": [*old[0]["map"], ["variable", 99]]}]),
        ("stand_ins", lambda old: [{"map": [*old[0]["map"], ["route", [5, 5, 5]]]}]),
    ],
)
def test_unsound_guides_are_refused(part, wrong, tmp_path):
    ctreemi.ctree_mi(FORMULA, IMPUTED).save(path := tmp_path / "tree.ctreemi")
    with np.load(path) as file:
        arrays = dict(file)
    manifest = json.loads(arrays["manifest"].tobytes())
    pairs = dict(manifest["content"]["map"])["guides"][0]["map"]
    pairs.append([part, wrong(dict(pairs)[part])])
    arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    with path.open("wb") as file:
        np.savez(file, **arrays)
    with pytest.raises(ValueError, match="wrong with its guides"):
        ctreemi.load(path)
