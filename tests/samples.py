"""Random tables for the tests, and ways to compare trees."""

import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.testing import assert_allclose, assert_array_equal

OUTCOMES = {
    "numeric": ["y"],
    "binary": ["b"],
    "nominal": ["k"],
    "ordered": ["r"],
    "two": ["y", "k"],
}
PREDICTORS = ["x", "count", "g", "o", "skew", "flag"]


def mixed_table(seed, n=150, outcomes=("y",)):
    rng = np.random.default_rng(seed)
    x, g, o = rng.normal(size=n).round(2), rng.integers(5, size=n), rng.integers(4, size=n)
    y = 1.5 * (x > 0) + 1.5 * np.isin(g, [1, 3]) + (o > 1) * (x < 0) + rng.normal(size=n)
    grade = np.digitize(y + rng.normal(size=n), [0.5, 2.2])
    table = pd.DataFrame(
        {
            "x": x,
            "count": rng.integers(4, size=n),
            "g": pd.Categorical.from_codes(g, list("abcde")),
            "o": pd.Categorical.from_codes(o, ["none", "low", "mid", "high"], ordered=True),
            "skew": np.exp(2 * rng.normal(size=n) + x).round(3),
            "flag": pd.Categorical.from_codes(rng.integers(2, size=n), ["no", "yes"]),
            "y": y,
            "b": pd.Categorical.from_codes((y > 1.5) * 1, ["well", "ill"]),
            "k": pd.Categorical.from_codes(grade, ["p", "q", "r"]),
            "r": pd.Categorical.from_codes(grade, ["I", "II", "III"], ordered=True),
        }
    )
    return table[[*PREDICTORS, *outcomes]]


def with_holes(table, rate=0.2, seed=0, columns=None):
    holes = np.random.default_rng([seed, 1]).random(table.shape) < rate
    return table.mask(holes & table.columns.isin(table.columns if columns is None else columns))


# One table, and its columns in the other dtypes that users bring.
TYPED = with_holes(mixed_table(0, 400), 0.1)


def objects(column, hole):
    return pd.Series([hole if pd.isna(x) else x for x in column], dtype=object)


IS_YES = TYPED["flag"].map({"no": False, "yes": True}).astype(object)
RECODINGS = {
    "str": {"g": TYPED["g"].astype("string")},
    "None": {"g": objects(TYPED["g"], None), "x": objects(TYPED["x"], None)},
    "NA": {"g": objects(TYPED["g"], pd.NA), "x": objects(TYPED["x"], pd.NA)},
    "NaT": {"g": objects(TYPED["g"], pd.NaT), "x": objects(TYPED["x"], pd.NaT)},
    "nullable": {"x": TYPED["x"].astype("Float64"), "count": TYPED["count"].astype("Int8")},
    "boolean": {"flag": IS_YES.astype("boolean")},
    "bool objects": {"flag": IS_YES},
    "decimal": {"x": objects(TYPED["x"].map(decimal.Decimal, na_action="ignore"), None)},
    "sparse": {"x": TYPED["x"].astype("Sparse[float]")},
    "arrow": dict(pa.Table.from_pandas(TYPED).to_pandas(types_mapper=pd.ArrowDtype).items()),
    "arrow text": {"g": TYPED["g"].astype(object).astype(pd.ArrowDtype(pa.string()))},
    "unused level": {"g": TYPED["g"].cat.set_categories(list("zabycde"))},
    "useless columns": {"same": 0.1, "empty": np.nan, "word": "a", "nothing": None},
}


DAYS = pd.to_timedelta((TYPED["x"] * 100).round(), unit="D")
DATES = pd.Timestamp("2020-06-01") + DAYS
TIMES = {
    "date": DATES,
    "seconds": DATES.dt.as_unit("s"),
    "zoned": DATES.dt.tz_localize("Asia/Tokyo"),
    "objects": objects(DATES.dt.date, None),
    "arrow": DATES.astype(pd.ArrowDtype(pa.date32())),
    "duration": DAYS,
}


def formula_for(outcomes):
    return " + ".join(outcomes) + " ~ ."


def assert_same_tree(tree, other, thresholds=True):
    columns = ["node_id", "variable"] + ["threshold"] * thresholds
    pd.testing.assert_frame_equal(tree.splits[columns], other.splits[columns])
    assert_allclose(tree.structure.nodes["weight"], other.structure.nodes["weight"])
    assert_array_equal(tree.tests["variable"], other.tests["variable"])
    assert_allclose(tree.tests["statistic"], other.tests["statistic"], rtol=1e-6, atol=1e-9)


def assert_matches_oracle(tree, oracle):
    splits = tree.splits
    assert list(zip(splits["node_id"], splits["variable"], strict=True)) == oracle.splits
    assert_allclose(tree.structure.nodes["weight"], list(oracle.sizes.values()))
    tests = tree.tests.set_index(["node_id", "variable"])[["statistic", "df", "p_value"]]
    assert list(tests.index) == list(oracle.tests)
    assert_allclose(tests, np.reshape(list(oracle.tests.values()), (-1, 3)), rtol=1e-6, atol=1e-7)
