"""Trees on columns that apply only to some rows."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ctreemi
from ctreemi import Imputations
from ctreemi._data.description import Description, describe

SMOKES = "smoker == 'yes'"


def only_if(frame, **conditions):
    return describe(frame, {name: Description(only_if=text) for name, text in conditions.items()})


def survey(n=1200, seed=0, effect=lambda cigs: 2.0 * (cigs > 15)):
    rng = np.random.default_rng(seed)
    smokes = rng.random(n) < 0.45
    cigs = np.where(smokes, rng.integers(1, 31, n), np.nan)
    table = {"smoker": np.where(smokes, "yes", "no"), "cigs": cigs, "age": rng.normal(size=n)}
    return only_if(pd.DataFrame(table | {"y": effect(cigs) + rng.normal(size=n)}), cigs=SMOKES)


def imputed(full, m=5, seed=0, lacking_gate=0.1):
    """A quarter of the answers are lost, and some of the conditions. Donors are drawn at random."""
    rng = np.random.default_rng([seed, 1])
    no_gate = rng.random(len(full)) < lacking_gate
    no_answer = ~no_gate & (full["smoker"] == "yes") & (rng.random(len(full)) < 0.25)
    original = full.copy()
    original.loc[no_gate, "smoker"] = None
    original.loc[no_gate | no_answer, "cigs"] = np.nan
    frames = [full.copy() for _ in range(m)]
    for frame in frames:
        donors = rng.integers(len(full), size=no_gate.sum())
        for name in ("smoker", "cigs"):
            frame.loc[no_gate, name] = full[name].to_numpy()[donors]
        frame.loc[no_answer, "cigs"] = rng.choice(full["cigs"].dropna(), no_answer.sum())
    return Imputations.from_frames(frames, original)


def stacked(formula, data, **options):
    return ctreemi.ctree_stacked(formula, data, verbose=False, **options)


def conditions(tree):
    return tree.node_table()["conditions"].tolist()


def assert_exports_agree(tree, rows):
    leaves = tree.apply(rows).tolist()
    exec(tree.to_python(), namespace := {})
    assert [namespace["leaf_of"](row) for row in rows.to_dict("records")] == leaves
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql("rows", database, index=False)
        found = database.execute(f"SELECT {tree.to_sql('sqlite')} FROM rows").fetchall()
    assert [leaf for (leaf,) in found] == leaves


@pytest.mark.parametrize("fit", [ctreemi.ctree_mi, stacked])
def test_the_heavy_smokers_leaf_holds_the_heavy_smokers(fit):
    full = survey()
    tree = fit("y ~ cigs + age", imputed(full), maxdepth=1)
    assert conditions(tree) == ["cigs <= 15, or does not apply", "cigs > 15"]
    assert tree.node_table()["effective_n"][1] == pytest.approx((full["cigs"] > 15).sum(), rel=0.1)
    assert tree.tests["variable"].tolist() == ["cigs", "age"]
    assert tree.tests["p_value"][0] == tree.splits["p_value"][0]
    for text in (str(tree), tree.to_rules(), tree.to_graphviz()):
        assert "<= 15, or does not apply" in text


def test_skipped_rows_are_observed_and_the_leaves_are_unbiased():
    full = survey(6000, effect=lambda cigs: 4.0 * (cigs > 15) + (cigs > 0))
    imputations = imputed(full, lacking_gate=0)
    leaves = ctreemi.ctree_mi("y ~ cigs", imputations, maxdepth=1).node_table()
    light = ~(full["cigs"] > 15)
    assert leaves["mean"][0] == pytest.approx(full["y"][light].mean(), abs=0.02)
    data = imputations.data
    n_sure = ((data["smoker"] == "no") | (data["cigs"] <= 15)).sum()
    assert leaves["effective_n"][0] * (1 - leaves["share_imputed"][0]) == pytest.approx(n_sure)


@pytest.mark.parametrize(
    ("effect", "expected"),
    [
        (lambda x: 3.0 * (x <= 15), ["cigs <= 15", "cigs > 15, or does not apply"]),
        (lambda x: 3.0 * np.isnan(x), ["cigs applies", "cigs does not apply"]),
        (
            lambda x: 9.0 * (x > 15) - 2 * (x <= 15),
            ["cigs <= 15", "cigs > 15", "cigs does not apply"],
        ),
    ],
)
@pytest.mark.parametrize("intersplit", [False, True])
def test_skipped_rows_take_the_side_that_suits_them(effect, expected, intersplit):
    full = survey(effect=effect)
    tree = ctreemi.ctree("y ~ cigs", full, alpha=1e-4, intersplit=intersplit)
    assert sorted(text.replace("15.5", "15") for text in conditions(tree)) == expected
    assert np.abs(tree.predict(full) - effect(full["cigs"])).max() < 0.3
    beyond = pd.DataFrame({"smoker": "yes", "cigs": [-50, 0, 31, 500.0]})
    assert np.abs(tree.predict(beyond) - effect(beyond["cigs"])).max() < 0.3
    assert_exports_agree(tree, pd.concat([full, beyond]))


def test_a_split_that_the_condition_makes_too_is_stated_on_the_condition():
    full = survey(effect=lambda x: 3.0 * np.isnan(x))
    full["cigs"] = (full["cigs"] * 0 + 1).where(full["cigs"] > 1, full["cigs"] * 1.001)
    for formula in ("y ~ cigs + smoker", "y ~ smoker + cigs"):
        tree = ctreemi.ctree_mi(formula, imputed(full, lacking_gate=0), maxdepth=1)
        assert sorted(conditions(tree)) == ["smoker = no", "smoker = yes"]
        assert tree.node_table()["share_imputed"].tolist() == [0, 0]
    full["cigs"] = full["cigs"] * 0  # a tie, which the later column wins
    assert ctreemi.ctree("y ~ smoker + cigs", full, maxdepth=1).splits["variable"][0] == "smoker"


def test_the_level_holds():
    runs = [imputed(survey(200, k, lambda x: 0), m=3, seed=k) for k in range(150)]
    assert sum(ctreemi.ctree_mi("y ~ .", one).n_leaves > 1 for one in runs) <= 13


@pytest.mark.parametrize("term", ["cigs", "log(cigs)", "factor(cigs)"])
def test_a_code_gives_the_tree_that_an_empty_cell_gives(term):
    full = survey()
    coded = only_if(full.fillna({"cigs": -1}), cigs="cigs != -1")
    tree, other = (ctreemi.ctree(f"y ~ {term}", table, maxdepth=1) for table in (coded, full))
    assert str(tree) == str(other)
    assert "does not apply" in str(tree)
    assert np.array_equal(tree.apply(coded), other.apply(full))
    assert_exports_agree(tree, pd.concat([coded, full]))
    assert_exports_agree(other, full)


def test_ordered_and_nominal_predictors_and_their_controls():
    full = survey(effect=lambda x: 3.0 * (x <= 10))
    full["cigs"] = pd.cut(full["cigs"], [0, 10, 20, 30], labels=["few", "some", "many"])
    controls = {"scores": {"cigs": [1, 5, 50]}, "missing": {"cigs": "smallresidual"}, "maxdepth": 1}
    tree = ctreemi.ctree("y ~ cigs + age", full, **controls)
    assert conditions(tree) == ["cigs <= few", "cigs > few, or does not apply"]
    assert tree.splits["missing"][0] == "smallresidual"
    nominal = ctreemi.ctree("y ~ factor(cigs)", full, maxdepth=1)
    assert "factor(cigs) in {some, many}, or does not apply" in conditions(nominal)
    for one in (tree, nominal):
        assert_exports_agree(one, full)


def test_twins_are_one_variable_to_the_controls():
    full = survey(effect=lambda x: 6.0 * np.isnan(x) + 5 * (x > 15))
    full["age"] += np.nan_to_num(full["cigs"])
    tree = ctreemi.ctree("y ~ cigs + age", full, maxsurrogate=2, maxdepth=1)
    assert tree.splits["variable"][0] == "cigs"
    assert tree.surrogates["variable"].tolist() == ["age"]
    for seed in range(8):
        assert len(ctreemi.ctree("y ~ .", full, mtry=2, maxdepth=1, seed=seed).tests) == 2
    limited = ctreemi.ctree("y ~ cigs + age", full, maxvar=1).structure
    assert not np.isnan(limited.tests["statistic"][1, [0, 2]]).any()
    assert tree.variable_importance(full, seed=1).index.tolist() == ["cigs", "age"]


def test_chained_conditions_on_numbers():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"age": rng.integers(10, 40, 900), "drinks": rng.integers(0, 3, 900)})
    table["drinks"] = table["drinks"].where(table["age"] >= 18)
    table["units"] = pd.Series(rng.integers(1, 9, 900)).where(table["drinks"] > 0)
    table["y"] = 3 * (table["units"] <= 4) + rng.normal(size=900)
    only_if(table, drinks="age >= 18", units="drinks != 0 & age < 99 | age == 200")
    tree = ctreemi.ctree("y ~ units", table, maxdepth=1)
    assert conditions(tree) == ["units <= 4", "units > 4, or does not apply"]
    values = [[10, 17, 18, 99, 200, np.nan], [0, 1, np.nan], [1, 8, np.nan]]
    grid = pd.MultiIndex.from_product(values, names=["age", "drinks", "units"]).to_frame(
        index=False
    )
    # Here the larger child is the other one, so a hole and a skipped cell part ways.
    tree.structure.nodes["default_child"][0] = 0
    assert tree.apply({"age": [10, 30], "drinks": [None] * 2, "units": [None] * 2}).tolist() == [
        3,
        2,
    ]
    assert_exports_agree(tree, grid)


def guided_tree():
    full = survey(seed=1)
    full["age"] += np.nan_to_num(full["cigs"]) / 12
    return ctreemi.ctree_mi("y ~ cigs + age", imputed(full, seed=1), maxdepth=1), full


def assert_places_new_rows(tree):
    new = pd.DataFrame({"smoker": ["no", "yes", None], "cigs": np.nan, "age": 9.0})
    heavy = tree.node_table().query("conditions.str.contains('cigs > 15')")["node_id"]
    shares = tree.leaf_probabilities(new)[heavy].sum(axis=1)
    assert shares[0] == 0
    assert shares[1] == shares[2] > 0.6


def test_a_skip_never_passes_for_a_hole_for_lack_of_its_condition():
    tree, full = guided_tree()
    lacking, answered = full.drop(columns="smoker"), full["cigs"].notna()
    for call in (tree.predict, tree.apply, tree.variable_importance):
        with pytest.raises(ValueError, match="needs 'smoker' for the rows without an answer"):
            call(lacking)
    assert tree.predict(lacking[answered]).equals(tree.predict(full)[answered])
    exec(tree.to_python(), namespace := {})
    assert namespace["leaf_of"]({"cigs": 20}) == 3
    with pytest.raises(KeyError, match="smoker"):
        namespace["leaf_of"]({"cigs": None})


def test_a_guide_reads_a_column_that_lacks_its_condition():
    full = survey(effect=np.zeros_like)
    full["age"] += np.nan_to_num(full["cigs"]) / 12
    full["y"] += 9 * (full["age"] > 1)
    tree = stacked("y ~ cigs + age", imputed(full), maxdepth=1)
    assert tree.splits["variable"].tolist() == ["age"]
    light, unknown, heavy = tree.predict({"age": [np.nan] * 3, "cigs": [1, np.nan, 30]})
    assert light < unknown < heavy


@pytest.mark.parametrize("with_rows", [False, True])
def test_new_rows_and_a_saved_tree(tmp_path, with_rows):
    tree, full = guided_tree()
    tree.save(tmp_path / "tree.ctreemi", with_rows)
    loaded = ctreemi.load(tmp_path / "tree.ctreemi")
    assert str(loaded) == str(tree)
    for one in (tree, loaded):
        assert_places_new_rows(one)
        assert_exports_agree(one, imputed(full, seed=3).data)


def test_a_stored_tree_with_conditions_opens():
    tree = ctreemi.load(Path(__file__).parents[1] / "stored" / "tree-3-skips.ctreemi")
    assert "cigs <= 15, or does not apply" in str(tree)
    assert_places_new_rows(tree)


def test_every_form_of_the_imputations_gives_one_tree():
    imputations = imputed(survey())
    again = Imputations.from_long(imputations.to_long())
    assert str(ctreemi.ctree_mi("y ~ .", again)) == str(ctreemi.ctree_mi("y ~ .", imputations))
    assert str(stacked("y ~ .", list(imputations))) == str(stacked("y ~ .", imputations))


def test_confirm_places_skipped_rows():
    tree = ctreemi.ctree_mi("y ~ cigs + age", imputed(survey()), maxdepth=1)
    other = survey(seed=5)
    raw = imputed(other, lacking_gate=0).data
    raw.attrs = {}
    for data in (imputed(other), raw):
        found = ctreemi.confirm(tree, data, m=5, seed=1)
        assert found.confirmed == [1]
        assert found.leaves["n"][1] == pytest.approx((other["cigs"] > 15).sum(), rel=0.15)
    with pytest.raises(ValueError, match="smoker"):
        ctreemi.confirm(tree, raw.drop(columns="smoker"))


@pytest.mark.parametrize("fit", [ctreemi.ctree_mi, stacked])
def test_an_outcome_that_does_not_apply_leaves_its_rows_out(fit):
    imputations = imputed(survey(), lacking_gate=0)
    smokes = imputations.data["smoker"] == "yes"
    smokers = Imputations.from_frames(
        [one[smokes] for one in imputations], imputations.data[smokes]
    )
    tree, expected = fit("cigs ~ y + age", imputations), fit("cigs ~ y + age", smokers)
    pd.testing.assert_frame_equal(tree.node_table(), expected.node_table())
    assert tree.info.n_dropped == 0
    assert f"1,200 rows, {(~smokes).sum()} left out where cigs does not apply" in str(tree)
    found, wanted = ctreemi.confirm(tree, imputations), ctreemi.confirm(expected, smokers)
    pd.testing.assert_frame_equal(found.splits, wanted.splits)


def test_an_outcome_whose_condition_is_imputed_counts_in_some_copies():
    imputations = imputed(survey())
    n_smokers = np.mean([(one["smoker"] == "yes").sum() for one in imputations])
    tree = ctreemi.ctree_mi("cigs + age ~ y", imputations)
    assert tree.node_table()["effective_n"].sum() == pytest.approx(n_smokers)
    assert (tree.info.n_skipped / 5, tree.info.n_dropped) == (pytest.approx(1200 - n_smokers), 0)


def test_weights_follow_the_rows_that_remain():
    full = survey()
    weights = np.arange(len(full)) % 3
    tree = ctreemi.ctree("cigs ~ y", full, weights=weights)
    assert tree.node_table()["effective_n"].sum() == weights[full["smoker"] == "yes"].sum()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "controls", [{}, {"maxsurrogate": 2}, {"missing": "search"}, {"multiway": True}]
)
def test_a_deep_tree_places_its_own_rows_as_it_grew(seed, controls, tmp_path):
    rng, table = np.random.default_rng(seed), survey(300, seed)
    asked = table["smoker"] == "yes"
    table["brand"] = pd.Series(rng.choice(list("abc"), 300)).where(asked)
    table["since"] = pd.Series(pd.to_datetime(rng.integers(9000, size=300), unit="D")).where(asked)
    for name in ("smoker", "cigs", "brand", "since", "age"):
        table[name] = table[name].mask(rng.random(300) < 0.1)
    only_if(table, cigs=SMOKES, brand=SMOKES, since="cigs > 0")
    formula = "y ~ cigs + brand + since + age" + " + smoker" * (seed == 0)
    ctreemi.ctree(formula, table, alpha=1, **controls).save(tmp_path / "tree.ctreemi")
    tree = ctreemi.load(tmp_path / "tree.ctreemi")
    leaves = tree.node_table()
    assert len(leaves) > 5
    assert np.array_equal(np.bincount(tree.apply(table))[leaves["node_id"]], leaves["effective_n"])
    assert_exports_agree(tree, table)
    assert_exports_agree(tree, table.apply(lambda x: x.sample(frac=1, random_state=rng).array))
