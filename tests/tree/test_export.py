import sqlite3
from contextlib import closing

import databases
import numpy as np
import pandas as pd
import pytest
from limits import ladder
from samples import mixed_table, with_holes

import ctreemi

pytestmark = pytest.mark.filterwarnings("ignore:.*match none of its levels")
LABELS = ["it's", 'say "no"', "<b>&", "=1+1", "a\\b\n'); DROP TABLE t; --"]
NAME = "odd \"name'"


def awkward_table(seed):
    table = with_holes(mixed_table(seed, 700), seed=seed)
    table["y"] += table["skew"].isna() + (table["skew"] > 2) + (table["flag"] == "yes")
    table["g"] = table["g"].cat.rename_categories(LABELS).astype(object)
    table["flag"] = table["flag"].map({"no": False, "yes": True}).astype("boolean")
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(table["count"], unit="D")
    table["y"] += table["count"] > 1
    return table.drop(columns="count").rename(columns={"x": NAME})


TABLE, NEW = awkward_table(0), awkward_table(1)
NEW.loc[::9, "g"] = "unseen"


@pytest.mark.parametrize(
    "control",
    [
        {},
        {"missing": "search"},
        {"missing": "smallresidual", "multiway": True},
        {"maxsurrogate": 3, "mincatsize": 20, "intersplit": True},
        {"maxdepth": 0},
    ],
    ids=str,
)
def test_exported_code_places_each_row_as_the_tree_does(control):
    tree = ctreemi.ctree("y ~ . - skew + log(skew)", TABLE, alpha=0.5, **control)
    rows = pd.concat([TABLE, NEW], ignore_index=True)
    expected = tree.apply(rows).tolist()
    namespace = {}
    exec(tree.to_python(), namespace)
    assert [namespace["leaf_of"](row) for row in rows.to_dict("records")] == expected
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql("t", database)
        assert [leaf for (leaf,) in database.execute(f"SELECT {tree.to_sql()} FROM t")] == expected
    assert tree.to_rules().count("] if ") == tree.n_leaves


def test_a_deep_tree():
    x = np.arange(250.0)
    tree = ctreemi.ctree("y ~ x", {"x": x, "y": 2**x}, alpha=1, minsplit=2, minbucket=1, minprob=0)
    namespace = {}
    exec(tree.to_python("deep"), namespace)
    with closing(sqlite3.connect(":memory:")) as database:
        (leaf,) = database.execute(f"SELECT {tree.to_sql()} FROM (SELECT 3 AS x)").fetchone()
    assert leaf == namespace["deep"]({"x": 3}) == tree.apply({"x": [3]})[0]


@pytest.fixture
def sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        yield databases.Database("sqlite", connection)


@pytest.mark.parametrize("name", databases.CASES)
def test_sql_reads_each_kind_of_column(sqlite, name):
    assert set(databases.disagreements(sqlite, databases.CASES[name])) == {""}


def test_sql_on_several_columns_with_holes(sqlite):
    assert set(databases.surrogate_disagreements(sqlite)) == {""}


@pytest.mark.parametrize("name", databases.CASES)
def test_python_reads_each_kind_of_column(name):
    tree, rows = databases.fitted(databases.CASES[name])
    assert tree.n_leaves == len(databases.CASES[name].values)
    namespace = {}
    exec(tree.to_python(), namespace)
    (column,) = rows.columns
    for values in (rows[column], rows[column].to_numpy()):
        found = [namespace["leaf_of"]({column: value}) for value in values]
        assert found == tree.apply(rows).tolist()


@pytest.mark.parametrize("dialect", ["standard", "sqlite"])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("days", "01/02/2020"),
        ("days", 1577836800),
        ("days", "2020-01-02 09:00 PM"),
        ("doubles", ""),
        ("doubles", "NA"),
        ("durations", 86_400 * 10**9),
    ],
)
def test_sql_stops_at_a_value_that_it_would_misread(sqlite, dialect, name, value):
    tree, _ = databases.fitted(databases.CASES[name])
    sqlite.store({databases.NAME: ("", [value])})
    with pytest.raises(sqlite3.OperationalError, match="overflow"):
        sqlite.run(f"SELECT {tree.to_sql(dialect)} FROM ctreemi_rows")


def test_sql_for_mariadb_has_no_text_that_depends_on_its_settings():
    sql = databases.fitted(databases.CASES["text"])[0].to_sql("mariadb")
    assert "CAST(CONVERT(`Odd \"name' ``x``` USING utf8mb4) AS BINARY) IN (" in sql
    assert "X'615c'" in sql
    assert sql.isascii()
    assert "\\" not in sql


def test_sql_grows_with_the_leaves_and_not_with_the_depth(sqlite):
    tree = ladder(3000)
    sql = tree.to_sql()
    assert len(sql) < 200 * tree.n_leaves
    x = [0, 1500, 2999, None]
    assert sqlite.leaves(sql, {"x": ("REAL", x)}) == tree.apply({"x": x}).tolist()


def test_an_unknown_dialect_is_refused():
    with pytest.raises(ValueError, match="dialect"):
        ladder(3).to_sql("oracle")


def test_graphviz_keeps_labels_as_text():
    table = {"g": np.repeat(LABELS[1:3], 20), "y": np.repeat([0, 1], 20)}
    dot = ctreemi.ctree("y ~ g", table).to_graphviz()
    assert '1 -> 2 [label="= <b>&amp;"];' in dot
    assert '1 -> 3 [label="= say \\"no\\""];' in dot


@pytest.mark.parametrize("policy", ["random", "distribute"])
@pytest.mark.parametrize("form", ["to_sql", "to_python", "to_rules"])
def test_policies_without_one_leaf_are_refused(policy, form):
    with pytest.raises(ValueError, match=f"{policy}' cannot be exported"):
        getattr(ctreemi.ctree("y ~ .", TABLE, missing=policy), form)()
