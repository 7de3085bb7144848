"""The tables that users bring to a tree."""

import datetime
import pickle
import signal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from samples import RECODINGS, TIMES, assert_same_tree, objects, with_holes
from samples import TYPED as TABLE

import ctreemi

TREE = ctreemi.ctree("y ~ .", TABLE)


@pytest.mark.parametrize("name", RECODINGS)
def test_dtypes_give_the_same_tree(name):
    table = TABLE.assign(**RECODINGS[name])
    tree = ctreemi.ctree("y ~ .", table)
    assert_same_tree(tree, TREE)
    assert_array_equal(tree.apply(table), TREE.apply(TABLE))


@pytest.mark.parametrize("name", [name for name in RECODINGS if name != "useless columns"])
def test_imputed_tables_keep_their_dtypes(name):
    table = TABLE.assign(**RECODINGS[name]).set_axis(np.arange(400)[::-1] // 2)
    before = table.copy()
    imputations = ctreemi.impute(table, 2, seed=1)
    completed = imputations[1]
    pd.testing.assert_frame_equal(table, before)
    pd.testing.assert_series_equal(completed.dtypes, table.dtypes)
    pd.testing.assert_index_equal(completed.index, table.index)
    assert completed.notna().all(axis=None)
    for column in table:
        seen = table[column].notna().to_numpy()
        assert completed[column][seen].tolist() == table[column][seen].tolist()
        assert set(completed[column]) == set(table[column][seen])
    assert_array_equal(imputations.data.isna(), table.isna())
    again = ctreemi.Imputations.from_frames(list(imputations), original=table)
    pd.testing.assert_frame_equal(again[1], completed)


@pytest.mark.parametrize(
    "convert",
    [
        pa.Table.from_pandas,
        lambda table: dict(table.items()),
        lambda table: table.to_records(False),
    ],
)
def test_other_kinds_of_table(convert):
    table = TABLE.drop(columns="o")
    tree = ctreemi.ctree("y ~ .", convert(table))
    assert_same_tree(tree, ctreemi.ctree("y ~ .", table))
    assert_same_tree(*(ctreemi.ctree_mi("y ~ .", t, 3, seed=1) for t in (convert(table), table)))


def test_polars():
    frame = pl.from_pandas(TABLE.astype({"g": object, "flag": object}))
    frame = frame.with_columns(pl.col("o").cast(str).cast(pl.Enum(list(TABLE["o"].cat.categories))))
    assert_array_equal(ctreemi.ctree("y ~ .", frame).apply(frame), TREE.apply(TABLE))


@pytest.mark.parametrize("name", ["a b", "größe", "Sepal.Length", "a+b (%)", "<b>", 0, 7])
def test_odd_names_work_and_print_as_given(name):
    table = TABLE.rename(columns={"x": name})
    for formula in ("y ~ .", f"y ~ `{name}` + g"):
        tree = ctreemi.ctree(formula, table)
        assert name in tree.splits["variable"].tolist()
        assert f"{name} <= " in str(tree)


def test_results_carry_the_index():
    table = TABLE.set_axis([f"r{i % 7}" for i in range(400)])
    weights = pd.Series(1, index=range(400, 0, -1))
    predictions = ctreemi.ctree("y ~ .", table, weights=weights).predict(table)
    pd.testing.assert_series_equal(predictions, TREE.predict(TABLE).set_axis(table.index))


@pytest.mark.parametrize("name", TIMES)
def test_dates_and_durations(name):
    table = TABLE.assign(x=TIMES[name])
    tree = ctreemi.ctree("y ~ .", table)
    assert_array_equal(tree.apply(table), TREE.apply(TABLE))
    days = round(TREE.splits.query("variable == 'x'")["threshold"].iloc[0] * 100)
    cut = datetime.date(2020, 6, 1) + datetime.timedelta(days)
    assert (f"x <= {days} days" if name == "duration" else f"x <= {cut}") in str(tree)
    filled = ctreemi.impute(table, 1, seed=1)[0]["x"]
    assert filled.dtype == table["x"].dtype
    assert set(filled) == set(table["x"].dropna())


NUMBERS_AS_TEXT = TABLE["x"].map(str)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": TABLE["x"].fillna(np.inf)}, "'x' holds inf"),
        ({"y": TABLE["y"].fillna(-np.inf)}, "'y' holds inf"),
        ({"x": TABLE["x"] * 1e-200}, "'x' is below"),
        ({"x": TABLE["x"] * 1j}, "'x' holds complex"),
        ({"x": [[1]] * 400}, "'x' holds values that cannot be used"),
        ({"x": NUMBERS_AS_TEXT.replace("nan", ".")}, r"'x' holds numbers.*'\.'"),
        ({"x": objects(TABLE["x"], "n/a")}, "'x' holds numbers.*'n/a'"),
        ({"x": NUMBERS_AS_TEXT.replace("nan", None)}, "'x' holds numbers as text"),
        ({"count": objects(TABLE["count"], "?")}, r"'count' holds numbers.*'\?'"),
        ({"id": range(400)}, r"'id' looks like an id.*\. - id"),
        ({"my notes": [f"note {i}" for i in range(400)]}, r"\. - `my notes`"),
        ({"y": np.nan}, "no row with a value of 'y'"),
        ({".imp": np.arange(400) // 200}, "'.imp' seems to number imputations"),
    ],
)
def test_bad_columns_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        ctreemi.ctree("y ~ .", TABLE.assign(**changes))


def test_columns_outside_the_formula_do_no_harm():
    table = TABLE.assign(id=[f"p{i}" for i in range(400)], far=np.inf, lists=[[1]] * 400)
    assert_same_tree(ctreemi.ctree("y ~ . - id - far - lists", table), TREE)


def test_duplicate_names():
    with pytest.raises(ValueError, match="Several columns are named 'x'"):
        ctreemi.ctree("y ~ .", TABLE.rename(columns={"skew": "x"}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minspilt": 3}, "Did you mean 'minsplit'"),
        ({"testtype": "Bonferroni"}, "Did you mean 'bonferroni'"),
        ({"minbucket": -1}, "minbucket must be"),
        ({"maxdepth": 1.5}, "maxdepth must be"),
        ({"alpha": np.nan}, "alpha must be"),
        ({"intersplit": "no"}, "intersplit must be"),
        ({"weights": np.full(400, 0.5)}, "Survey weights"),
        ({"weights": np.full(400, -1)}, "weights must not be negative"),
        ({"weights": np.full(400, 1e300)}, "weights add up"),
        ({"weights": np.zeros(400)}, "positive weight"),
        ({"weights": "count"}, "weights must be finite"),
        ({"weights": [1, 2]}, "weights must have one value for each"),
        ({"weights": "w"}, "weights names the column 'w'"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ctreemi.ctree("y ~ .", TABLE, **options)


@pytest.mark.parametrize(
    ("table", "formula"),
    [
        (TABLE.assign(y=0.1), "y ~ ."),
        (TABLE.head(5), "y ~ ."),
        (TABLE.head(1), "x ~ ."),
        (TABLE, "y ~ 1"),
    ],
)
def test_a_tree_of_one_node(table, formula, tmp_path):
    pickle.loads(pickle.dumps(ctreemi.ctree(formula, table))).save(tmp_path / "tree")
    tree = ctreemi.load(tmp_path / "tree")
    assert tree.plot().axes
    assert tree.splits.empty
    assert "1 leaf" in str(tree)
    assert tree.node_table()["conditions"].tolist() == ["all rows"]
    assert tree.predict(table).to_numpy() == pytest.approx(table[formula[0]].mean())


def test_a_wholly_missing_row_stays_in_the_table():
    table = TABLE.reindex(range(401))
    tree = ctreemi.ctree("y ~ .", table)
    assert_same_tree(tree, TREE)
    assert tree.predict(table).notna().sum() == 401
    assert ctreemi.impute(table, 1, seed=1)[0].iloc[400].notna().all()


def test_an_ordered_category_keeps_its_order():
    levels = ["low", "middle", "high"]
    grade = pd.Categorical(np.repeat(levels, [100, 100, 50]), levels, ordered=True)
    table = pd.DataFrame({"grade": grade, "y": np.repeat([1.0, 0, 0.8], [100, 100, 50])})
    tree = ctreemi.ctree("y ~ grade", table)
    assert tree.splits["left_levels"].tolist() == [("low",), ("low", "middle")]
    table = table.assign(y=grade.codes + np.random.default_rng(0).normal(0, 0.2, 250))
    imputations = ctreemi.impute(with_holes(table, columns=["grade"]), 1, seed=1)
    assert imputations.methods == {"grade": "polr"}
    assert (imputations[0]["grade"] == grade).mean() > 0.97


def test_more_columns_than_rows():
    x = np.random.default_rng(0).normal(size=(40, 300))
    assert ctreemi.arrays.ctree(x, 9.0 * (x[:, 17] > 0)).splits["variable"].tolist() == ["x17"]


def test_dropped_rows_are_reported():
    assert TREE.info.n_dropped == TABLE["y"].isna().sum()
    assert f"{TREE.info.n_dropped} dropped for a missing outcome" in str(TREE)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
@pytest.mark.parametrize("job", ["tree", "impute", "impute in threads"])
def test_ctrl_c_stops_a_job_that_would_take_minutes(job):
    x = np.random.default_rng(0).integers(20, size=(3000, 200))
    # Processor time reaches the kernel under any load, but its signal may go to another thread.
    timer, alarm = signal.ITIMER_VIRTUAL, signal.SIGVTALRM
    if "threads" in job:
        timer, alarm = signal.ITIMER_REAL, signal.SIGALRM
    previous = signal.signal(alarm, signal.default_int_handler)
    signal.setitimer(timer, 0.5)
    try:
        with pytest.raises(KeyboardInterrupt) as stopped:
            if job == "tree":
                control = {"alpha": 1, "teststat": "maximum", "testtype": "univariate"}
                ctreemi.arrays.ctree(
                    x[:, 1:], x[:, 0] % 4, nominal=range(199), classes=True, **control
                )
            else:
                ctreemi.impute(TABLE, 100, 10_000, n_jobs=1 + ("threads" in job))
    finally:
        signal.setitimer(timer, 0)
        signal.signal(alarm, previous)
    # A kernel that ignored the signal would return first, and not be in the traceback.
    assert "threads" in job or any(".pxi" in str(entry.path) for entry in stopped.traceback)


def test_a_date_is_placed_alike_in_any_type():
    stamps = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(500) * 1_234_567, "us")
    table = pd.DataFrame({"x": stamps.as_unit("us"), "y": np.arange(500.0)})
    tree = ctreemi.ctree("y ~ x", table)
    assert_array_equal(tree.apply({"x": stamps.as_unit("ns")}), tree.apply(table))
    days = pd.DataFrame({"x": pd.date_range("2020", periods=3).date, "y": [0, 5, 9]}).loc[
        [0, 1, 2] * 30
    ]
    assert ctreemi.ctree("y ~ factor(x)", days).predict(days).tolist() == days["y"].tolist()
