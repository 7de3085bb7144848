"""Totals beside their items, derived columns, and chains that do not mix."""

import numpy as np
import pandas as pd
import pytest

import ctreemi
from ctreemi.cli import main
from ctreemi.sklearn import CTreeRegressor, MICEImputer

ITEMS = [f"q{i}" for i in range(6)]
BMI = {"bmi": "weight / (height / 100) ** 2"}


def questionnaire(n=600, seed=1):
    """The complete table, and its items once 30% have stopped early."""
    rng = np.random.default_rng(seed)
    trait = rng.normal(size=(n, 1))
    answers = np.round(3 + 0.8 * trait + 0.8 * rng.normal(size=(n, 6))).clip(1, 5)
    full = pd.DataFrame(answers, columns=ITEMS).assign(y=trait[:, 0] + 0.8 * rng.normal(size=n))
    stop = np.where(rng.random(n) < 0.3, rng.integers(0, 6, n), 6)
    holed = full.copy()
    holed[ITEMS] = full[ITEMS].mask(np.arange(6) >= stop[:, None])
    return full, holed


def scored(table):
    return table.assign(total=table[ITEMS].sum(axis=1, skipna=False))


def bodies(n=600):
    rng = np.random.default_rng(2)
    full = pd.DataFrame({"height": rng.normal(170, 9, n).round()})
    full["weight"] = (rng.normal(26, 4, n) * (full["height"] / 100) ** 2).round(1)
    holed = full.mask(rng.random(full.shape) < [0.1, 0.3])
    for table in (full, holed):
        table["bmi"] = bmi_of(table)
    full["y"] = holed["y"] = full["bmi"] / 4 + rng.normal(size=n)
    return full, holed


def bmi_of(table):
    return table["weight"] / (table["height"] / 100) ** 2


def logged(imputations, event):
    return imputations.events.query("event == @event").set_index("column")["detail"].to_dict()


def assert_keeps_association(imputations, full, column):
    rows = imputations.data.isna().any(axis=1)
    found = np.mean([table[column][rows].corr(table["y"][rows]) for table in imputations])
    assert found == pytest.approx(full[column][rows].corr(full["y"][rows]), abs=0.07)


def test_a_total_that_is_missing_with_its_items_is_computed():
    full, holed = map(scored, questionnaire())
    imputations = ctreemi.impute(holed, 10, seed=1)
    assert logged(imputations, "total") == {"total": f"It is {' + '.join(ITEMS)}."}
    assert_keeps_association(imputations, full, "total")
    for table in imputations:
        pd.testing.assert_frame_equal(table, scored(table))
        pd.testing.assert_frame_equal(table.mask(holed.isna()), holed)


def test_an_observed_total_informs_its_items():
    full, holed = questionnaire(3000)
    holed["total"] = scored(full)["total"]
    imputations = ctreemi.impute(holed, 10, seed=1)
    alone, rows = holed.isna().sum(axis=1) == 1, holed["q0"].isna()
    for table in imputations:
        pd.testing.assert_frame_equal(table, scored(table))
        pd.testing.assert_frame_equal(table[alone], scored(full)[alone])
        assert table[ITEMS].isin(range(1, 6)).all().all()
    assert_keeps_association(imputations, full, "q5")
    spread = np.mean([table[ITEMS][rows].var(axis=1).mean() for table in imputations])
    assert spread == pytest.approx(full[ITEMS].var(axis=1).mean(), rel=0.15)


@pytest.mark.parametrize("seed", range(4))
def test_overlapping_and_rounded_totals_in_any_order(seed):
    def with_scales(table):
        first, second = table[ITEMS[:3]].mean(axis=1).round(1), table[ITEMS[2:]].sum(axis=1)
        return scored(table).assign(first=first, second=second - 2 * table["q5"] + 6)

    rng = np.random.default_rng(seed)
    full = with_scales(questionnaire()[0])
    holed = full.mask(rng.random(full.shape) < 0.2)[rng.permutation(full.columns)]
    imputations = ctreemi.impute(holed, 3, seed=1)
    assert set(logged(imputations, "total")) == {"total", "first", "second"}
    for table in imputations:
        pd.testing.assert_frame_equal(table, with_scales(table))


def test_totals_are_found_where_no_row_is_complete():
    rng = np.random.default_rng(1)
    noise = pd.DataFrame(rng.normal(size=(600, 30))).add_prefix("x")
    table = scored(questionnaire()[1]).join(noise.mask(rng.random(noise.shape) < 0.3))
    assert table.dropna().empty
    assert list(logged(ctreemi.impute(table, 2, seed=1), "total")) == ["total"]


@pytest.mark.parametrize("score", ["sum", "mean"])
def test_a_score_of_the_answered_items_does_not_fix_the_others(score):
    full, holed = questionnaire()
    holed["total"] = holed[ITEMS].agg(score, axis=1)
    imputations = ctreemi.impute(holed, 10, seed=1)
    assert "scored from the rest" in logged(imputations, "total")["total"]
    assert imputations[0][ITEMS].isin(range(1, 6)).all().all()
    assert_keeps_association(imputations, full, "q5")


def test_a_sum_of_no_answers_is_not_taken_for_zeros():
    table = questionnaire()[0]
    table.loc[:50, ITEMS] = np.nan
    completed = ctreemi.impute(table.assign(total=table[ITEMS].sum(axis=1)), 2, seed=1)[0]
    assert completed[ITEMS].isin(range(1, 6)).all().all()


def test_shares_keep_their_whole_and_stay_positive():
    rng = np.random.default_rng(1)
    shares = pd.DataFrame(100 * rng.dirichlet([1, 2, 3], 300), columns=list("abc"))
    table = ctreemi.impute(shares.mask(rng.random(shares.shape) < 0.3), 2, seed=1)[1]
    np.testing.assert_allclose(table.sum(axis=1), 100)
    assert table.min().min() > 0


def test_ordered_items_count_by_their_levels():
    holed = scored(questionnaire()[1])
    scale = pd.CategoricalDtype([1.0, 2, 3, 4, 5], ordered=True)
    table = ctreemi.impute(holed.astype(dict.fromkeys(ITEMS, scale)), 2, seed=1)[0].astype(float)
    pd.testing.assert_frame_equal(table, scored(table))


def test_a_close_relation_is_no_total_and_a_total_can_be_declined():
    _, holed = map(scored, questionnaire())
    noisy = holed.assign(total=holed["total"] + np.random.default_rng(1).normal(0, 0.2, 600))
    assert not logged(ctreemi.impute(noisy, 2, seed=1), "total")
    for options in ({"derived": {"total": None}}, {"delta": {"total": 1}}):
        assert "total" in ctreemi.impute(holed, 1, seed=1, **options).methods


def test_new_rows_follow_the_totals_alone_or_together_and_after_saving(tmp_path):
    full, holed = questionnaire()
    new = holed.assign(total=scored(full)["total"].mask(holed.index % 2 == 0))[400:]
    trained = ctreemi.impute(scored(full)[:400], 2, seed=1)
    table = ctreemi.impute_new(trained, new, outcome="y")[1]
    pd.testing.assert_frame_equal(table, scored(table))
    trained.save(tmp_path / "a.ctreemi")
    again = ctreemi.impute_new(ctreemi.load(tmp_path / "a.ctreemi"), new[::-3], outcome="y")
    pd.testing.assert_frame_equal(again[1], table[::-3])


def test_threads_change_nothing():
    full, holed = questionnaire()
    holed["total"] = scored(full)["total"]
    one, two = (ctreemi.impute(holed, 6, seed=1, n_jobs=jobs).to_long() for jobs in (1, 2))
    pd.testing.assert_frame_equal(one, two)


def test_derived_columns_are_computed_in_the_chain_and_saved(tmp_path):
    full, holed = bodies()
    imputations = ctreemi.impute(holed, 10, derived=BMI, seed=1)
    assert_keeps_association(imputations, full, "bmi")
    imputations.save(tmp_path / "a.ctreemi")
    loaded = ctreemi.load(tmp_path / "a.ctreemi")
    pd.testing.assert_frame_equal(loaded.events, imputations.events)
    filled = MICEImputer(derived=BMI, random_state=1).fit_transform(holed)
    for table in (loaded[0], ctreemi.impute_new(loaded, holed, outcome="y")[0], filled):
        np.testing.assert_allclose(table["bmi"], bmi_of(table))


def test_an_observed_derived_cell_stays_and_informs():
    full, holed = bodies()
    table = ctreemi.impute(holed.assign(bmi=full["bmi"], height=full["height"]), 2, derived=BMI)[0]
    assert table["bmi"].equals(full["bmi"])
    assert table["weight"].corr(full["weight"]) > 0.98


def test_a_formula_may_read_another_derived_column():
    holed = bodies()[1]
    holed["obese"] = (holed["bmi"] >= 30).astype(float).mask(holed["bmi"].isna())
    table = ctreemi.impute(holed, 2, derived={"obese": "max(-1, bmi >= 30)", **BMI}, seed=1)[0]
    assert (table["obese"] == (bmi_of(table) >= 30)).all()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("weight / heigt", "no column 'heigt' at character 10, after 'weight /'.*'height'"),
        ("weight / (height", "brackets do not match at character 17"),
        ("1 + open(weight)", "no function 'open' at character 5"),
        ("log(weight, 2)", "log takes one argument at the start"),
        ("weight ~ height", "cannot hold '~' at character 8"),
        ("1 < weight < 2", "two comparisons need & between them at character 12"),
        ("weight + 'a'", "cannot hold text at character 10"),
        ("3", "names no column"),
        ("bmi + weight", "computes 'bmi' from itself"),
        ("log(-weight)", "not defined at weight = "),
    ],
)
def test_a_bad_formula_is_refused_at_its_place(formula, message):
    with pytest.raises(ValueError, match=message):
        ctreemi.impute(bodies()[1], 2, derived={"bmi": formula})


def test_trees_take_derived_and_report_it(tmp_path):
    holed, options = bodies()[1], {"imputation": {"derived": BMI}}
    tree = ctreemi.ctree_mi("y ~ bmi", holed, 5, seed=1, **options)
    tree.save(tmp_path / "a.ctreemi")
    sentence = f"computed from their parts where missing: bmi = {BMI['bmi']}."
    assert sentence in ctreemi.load(tmp_path / "a.ctreemi").report()
    assert sentence in ctreemi.confirm(tree, holed, 5, seed=1, **options).report()
    X = holed.drop(columns="y")
    model = CTreeRegressor(m=5, control=options, random_state=1).fit(X, holed["y"])
    assert sentence in model.tree_.report()
    assert model.score(X, holed["y"]) > 0.2


def test_the_command_line_takes_derived(tmp_path, capsys):
    source, result = str(tmp_path / "a.csv"), str(tmp_path / "a.ctreemi")
    bodies()[1].to_csv(source, index=False)
    options = ["-m", "3", "--derived", f"bmi={BMI['bmi']}"]
    main(["impute", source, "-o", result, *options])
    table = ctreemi.load(result)[0]
    np.testing.assert_allclose(table["bmi"], bmi_of(table))
    main(["fit", source, "-f", "y ~ bmi", "--json", *options])
    assert "computed from their parts" in capsys.readouterr().out


def test_feedback_is_broken_without_a_formula():
    full, holed = bodies()
    imputations = ctreemi.impute(holed, 10, seed=1)
    assert "'bmi'" in logged(imputations, "feedback")["weight"]
    assert imputations.maxit == 5
    assert_keeps_association(imputations, full, "bmi")


def test_chains_that_cannot_mix_sweep_on_and_warn():
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(200, 2)), columns=["a", "b"])
    table[:60] = np.nan
    table = (table - table.mean()) / table.std(ddof=0)  # so that an echo loses nothing

    def echo(y, observed, missing, rng):
        return missing[:, 0]

    with pytest.warns(ctreemi.ConvergenceWarning, match="50 sweeps, the imputations of 'a'"):
        imputations = ctreemi.impute(table, 2, method=echo, seed=1)
    assert imputations.maxit == 50
    assert "a" in logged(imputations, "not mixed")


@pytest.mark.parametrize("m", [2, 5])
def test_ordinary_tables_need_no_remedy(m):
    for seed in range(20):
        for table in (ctreemi.datasets.airquality(), questionnaire(80, seed)[1]):
            events = set(ctreemi.impute(table, m, seed=seed).events["event"])
            assert not events & {"total", "feedback", "slow mixing"}


def test_a_mistyped_total_is_not_taken_for_rounding():
    table = scored(questionnaire()[1])
    table.loc[table["total"].first_valid_index(), "total"] += 1
    completed, holes = ctreemi.impute(table, 2, seed=1)[0], table["total"].isna()
    assert completed["total"][holes].equals(completed[ITEMS].sum(axis=1)[holes])


def test_a_formula_that_contradicts_the_table_is_refused():
    table = scored(questionnaire()[1])
    with pytest.raises(ValueError, match=r"derived\['total'\] disagrees"):
        ctreemi.impute(table, 2, derived={"total": f"({' + '.join(ITEMS)}) / 6"})
