"""Random tables go through each format that we write, and each format's own library reads them."""

import csv
import datetime
import struct
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import ctreemi

ENDINGS = ["csv", "tsv", "xlsx", "parquet", "sav", "dta"]
WORDS = ["Zürich", "≥65", "it's", 'say "no"', "a,b;c", "=1+1", "<b>", "北京", "x" * 300]
pytestmark = pytest.mark.filterwarnings("ignore:Column .* is written as text")


def random_table(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(12, 40))

    def times(unit, reach):
        return pd.to_timedelta(rng.integers(-reach, reach, n), unit)

    def labels(levels, ordered=False):
        return pd.Categorical.from_codes(rng.permutation(n) % len(levels), levels, ordered)

    start, unit = pd.Timestamp("1990-01-01"), rng.choice(["s", "ms", "us", "ns"])
    cents = [Decimal(int(x)).scaleb(-2) for x in rng.integers(-99999, 99999, n)]
    columns = {
        "real": rng.normal(size=n) * 10.0 ** rng.integers(-12, 12),
        "single": rng.normal(size=n).astype(np.float32),
        "whole": pd.array(rng.integers(-100, 100, n), rng.choice(["Int8", "Int32", "Int64"])),
        "large": pd.array(rng.integers(2**31 - 30, 2**31 + 30, n), "Int64"),
        "key": pd.array(10**17 + rng.permutation(n), "Int64"),
        "truth": pd.array(rng.permutation(n) % 2 == 0, "boolean"),
        "text": pd.array(rng.choice(WORDS, n), rng.choice(["string", "object"])),
        "zip": pd.array(rng.choice(["01234", "00501", "90210"], n), "string"),
        "nominal": labels(["b", "größer", "a"]),
        "ordered": labels(["low", "mid", "high"], True),
        "coded": labels([0, 2, 5], bool(seed % 2)),
        "day": (start + times("D", 20_000)).as_unit(unit),
        "date": (start + times("D", 20_000)).date,
        "moment": (start + times("s", 10**9)).as_unit(unit),
        "instant": (start + times("ms", 10**12)).as_unit("us"),
        "wait": abs(times("s", 10**6)).as_unit(unit),
        "decimal": pd.array(cents, object),
        "money": pd.array(cents, pd.ArrowDtype(pa.decimal128(9, 2))),
    }
    table = pd.DataFrame({name: columns[name] for name in rng.permutation(list(columns))})
    return table.apply(lambda column: column.mask(rng.random(n) < rng.choice([0, 0.2])))


def by_own_library(path):
    """Each column as a list, with labels for their codes."""
    ending = path.suffix[1:]
    if ending == "parquet":
        return pq.read_table(path).to_pydict()
    if ending in ("sav", "dta"):
        found, meta = getattr(pyreadstat, f"read_{ending}")(path, disable_datetime_conversion=True)
        return {name: decoded(found[name], meta, ending) for name in found}
    if ending == "xlsx":
        names, *rows = openpyxl.load_workbook(path).active.values
    else:
        with path.open(encoding="utf-8", newline="") as file:
            names, *rows = csv.reader(file, delimiter="," if ending == "csv" else "\t")
        rows = [[None if x == "NA" else x.replace("'=", "=") for x in row] for row in rows]
    return dict(zip(names, zip(*rows, strict=True), strict=True))


def decoded(column, meta, ending):
    """By the origins and units in SPSS's and Stata's manuals."""
    display = meta.original_variable_types[column.name]
    if display.startswith(("DATE", "EDATE", "%td")) or (
        display.startswith("%tc") and display[3:5] != "HH"
    ):
        origin = datetime.datetime(*((1582, 10, 14) if ending == "sav" else (1960, 1, 1)))
    elif display.startswith(("TIME", "%tc")):
        origin = datetime.timedelta(0)
    else:
        return [meta.variable_value_labels.get(column.name, {}).get(x, x) for x in column]
    scale = 1000 if ending == "sav" else 86_400_000 if display == "%td" else 1
    return [
        None if pd.isna(x) else origin + datetime.timedelta(milliseconds=round(x * scale))
        for x in column
    ]


def is_same(found, value):
    if pd.isna(value):
        return pd.isna(found) or found == ""
    if isinstance(value, bool | np.bool_):
        return str(found) == str(value)
    if isinstance(value, datetime.date):
        return pd.Timestamp(found) == pd.Timestamp(value)
    if isinstance(value, datetime.timedelta):
        return pd.Timedelta(found) == value
    if isinstance(value, str):
        return found == value
    if isinstance(value, float | np.floating):
        return float(found) == float(value)
    return Decimal(str(found)) == Decimal(str(value))


def assert_holds(found, table):
    assert list(found) == list(table)
    for name, column in table.items():
        pairs = zip(list(found[name]), column.tolist(), strict=True)
        assert [(name, *pair) for pair in pairs if not is_same(*pair)] == []


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_table_arrives(ending, seed, tmp_path):
    table = random_table(seed)
    before = table.copy()
    ctreemi.write_table(table, path := tmp_path / f"t.{ending}")
    assert_holds(by_own_library(path), table)
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.filterwarnings("ignore:.*'zip' stays text")
@pytest.mark.parametrize("second", ENDINGS)
@pytest.mark.parametrize("first", ENDINGS)
def test_any_pair_of_formats(first, second, tmp_path):
    table = random_table(ENDINGS.index(first) * 6 + ENDINGS.index(second))
    ctreemi.write_table(table, tmp_path / f"a.{first}")
    ctreemi.write_table(
        ctreemi.read_table(tmp_path / f"a.{first}"), path := tmp_path / f"b.{second}"
    )
    found = by_own_library(path)
    assert_holds(found, table)


@pytest.mark.filterwarnings("ignore::ctreemi.IncompleteWarning")
@pytest.mark.parametrize("method", [None, "norm"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_imputing_changes_no_observed_cell(ending, method, tmp_path):
    table = random_table(40).replace("x" * 300, "x")
    ctreemi.impute(table, 2, method=method, seed=1).save(tmp_path / "i.ctreemi")
    ctreemi.write_imputations(
        ctreemi.load(tmp_path / "i.ctreemi"), path := tmp_path / f"i.{ending}"
    )
    found, n = by_own_library(path), len(table)
    assert_holds({name: list(found[name])[:n] for name in table}, table)
    for name, column in table.items():
        seen = np.flatnonzero(column.notna())
        assert_holds({name: [found[name][2 * n + i] for i in seen]}, table[[name]].iloc[seen])


SURVEY = {
    "column_labels": {"smoker": "Smokes daily", "age": "Age in years"},
    "variable_value_labels": {
        "smoker": {0: "no", 1: "yes", 7: "never asked", 9: "refused"},
        "age": {999: "refused"},
        "twice": {1: "agree", 2: "agree", 5: "not"},
    },
    "missing_ranges": {"smoker": [9], "age": [{"lo": 900, "hi": 999}]},
    "variable_measure": {"smoker": "nominal", "age": "nominal", "twice": "ordinal"},
    "variable_format": {"age": "F3.0", "seen": "EDATE10", "wait": "TIME8"},
}


@pytest.fixture
def survey(tmp_path):
    rng = np.random.default_rng(0)
    raw = pd.DataFrame(
        {
            "smoker": rng.choice([0.0, 1, 9], 60),
            "age": np.where(np.arange(60) < 5, 999.0, rng.integers(20, 80, 60)),
            "twice": rng.choice([1.0, 2, 5], 60),
            "seen": 86400.0 * rng.integers(160_000, 160_300, 60),
            "wait": 3600.0 * rng.integers(1, 50, 60),
        }
    )
    pyreadstat.write_sav(raw, tmp_path / "survey.sav", **SURVEY)
    return raw, ctreemi.read_table(tmp_path / "survey.sav")


def test_the_types_of_a_survey(survey):
    raw, table = survey
    assert table["smoker"].cat.categories.tolist() == ["no", "yes"]
    assert table["twice"].dtype == pd.CategoricalDtype(["1: agree", "2: agree", "not"], True)
    assert table["age"].fillna(999).tolist() == raw["age"].tolist()
    assert table["seen"][0].date() == datetime.date(1582, 10, 14) + datetime.timedelta(
        seconds=raw["seen"][0]
    )
    assert table["wait"].dt.total_seconds().tolist() == raw["wait"].tolist()


@pytest.mark.parametrize("via", ["ctreemi", "parquet", "sav"])
def test_a_description_travels(survey, via, tmp_path):
    raw, table = survey
    imputations = ctreemi.impute(table[table.index >= 0].copy(), 2, seed=1)
    if via == "ctreemi":
        imputations.save(tmp_path / "i.ctreemi")
    else:
        ctreemi.write_imputations(imputations, tmp_path / f"i.{via}")
    ctreemi.write_imputations(ctreemi.read_imputations(tmp_path / f"i.{via}"), tmp_path / "o.sav")
    found, meta = pyreadstat.read_sav(
        tmp_path / "o.sav", user_missing=True, disable_datetime_conversion=True
    )
    expected = raw.replace({"smoker": {9: np.nan}, "age": {999: np.nan}})
    pd.testing.assert_frame_equal(found[:60].drop(columns="Imputation_"), expected)
    assert set(found["smoker"][60:]) == {0, 1}
    for got, keyword in [
        (meta.column_names_to_labels, "column_labels"),
        (meta.variable_value_labels, "variable_value_labels"),
        (meta.variable_measure, "variable_measure"),
        (meta.original_variable_types, "variable_format"),
    ]:
        assert {name: got[name] for name in SURVEY[keyword]} == SURVEY[keyword]
    assert meta.missing_ranges == {"smoker": [{"lo": 9, "hi": 9}], "age": [{"lo": 900, "hi": 999}]}


def test_a_recoded_column_is_not_written_with_its_old_meaning(survey, tmp_path):
    table = survey[1]
    table["age"] = 950.0
    table["smoker"] = table["smoker"].cat.add_categories("pipe").fillna("pipe")
    table["twice"] = pd.Categorical(["u", "v"] * 30)
    ctreemi.write_table(table, path := tmp_path / "t.sav")
    assert_holds(by_own_library(path), table)
    labels = pyreadstat.read_sav(path)[1].variable_value_labels["smoker"]
    assert labels == SURVEY["variable_value_labels"]["smoker"] | {10: "pipe"}


def test_text_codes_and_their_holes(tmp_path):
    raw = pd.DataFrame({"same": list("357") * 9, "sex": ["F", "M", ""] * 9, "y": np.arange(27.0)})
    labels = {"same": {x: x for x in "1357"}, "sex": {"F": "Woman", "M": "Man"}}
    pyreadstat.write_sav(raw, tmp_path / "a.sav", variable_value_labels=labels)
    table = ctreemi.read_table(tmp_path / "a.sav")
    ctreemi.write_table(table, tmp_path / "b.sav")
    found, meta = pyreadstat.read_sav(tmp_path / "b.sav")
    assert (found["same"].tolist(), meta.variable_value_labels) == (raw["same"].tolist(), labels)
    assert found["sex"].isna().sum() == 9
    ctreemi.write_imputations(ctreemi.impute(table, 1, seed=1, order="same"), tmp_path / "c.dta")
    assert set(pd.read_stata(tmp_path / "c.dta")["sex"][27:]) == {"Woman", "Man"}


def test_stata_s_periods_and_lettered_holes(tmp_path):
    raw = pd.DataFrame({"month": [0.0, 733], "q": pd.array([1, "a"], object), "class": [0.5, 1]})
    options = {
        "variable_format": {"month": "%tm"},
        "variable_value_labels": {"q": {1: "yes", "a": "refused"}},
        "missing_user_values": {"q": ["a"]},
    }
    pyreadstat.write_dta(raw, tmp_path / "a.dta", **options)
    table = ctreemi.read_table(tmp_path / "a.dta")
    assert table["month"].tolist() == [pd.Timestamp("1960-01-01"), pd.Timestamp("2021-02-01")]
    ctreemi.write_table(table, tmp_path / "b.dta")
    found, meta = pyreadstat.read_dta(tmp_path / "b.dta")
    assert (list(found), found["month"].tolist()) == (list(raw), [0, 733])
    assert meta.original_variable_types["month"] == "%tm"
    assert meta.variable_value_labels == options["variable_value_labels"]


def test_stata_gets_format_118_already_mi_set(survey, tmp_path):
    ctreemi.write_imputations(ctreemi.impute(survey[1], 3, seed=1), path := tmp_path / "i.dta")
    file = path.read_bytes()
    assert file.startswith(b"<stata_dta><header><release>118</release><byteorder>LSF")
    places = struct.unpack_from("<14Q", file, file.index(b"<map>") + 5)
    tags = b"<characteristics> <data> <strls> <value_labels> </stata_dta>".split()
    assert all(file.startswith(tag, at) for tag, at in zip(tags, places[8:13], strict=True))
    assert places[13] == len(file)
    notes, at = {}, places[8] + len(tags[0])
    while file.startswith(b"<ch>", at):
        (length,) = struct.unpack_from("<I", file, at + 4)
        owner, name, text = struct.unpack_from(f"129s129s{length - 258}s", file, at + 8)
        assert owner.rstrip(b"\0") == b"_dta"
        notes[name.rstrip(b"\0").decode()] = text.removesuffix(b"\0").decode()
        at += length + len(b"<ch>1234</ch>")
    assert int(notes.pop("_mi_update")) > 2e9
    assert notes == {
        "_mi_marker": "_mi_ds_1",
        "_mi_style": "flong",
        "_mi_M": "3",
        "_mi_N": "60",
        "_mi_ivars": "smoker age",
    }
    found = pd.read_stata(path, convert_categoricals=False)
    assert found["_mi_id"].tolist() == list(range(1, 61)) * 4
    assert found["_mi_miss"][:60].tolist() == survey[1].isna().any(axis=1).tolist()
    assert found["_mi_miss"][60:].isna().all()


NOON = pd.to_datetime(["2021-05-01 12:00"])


@pytest.mark.parametrize(
    ("endings", "name", "values"),
    [
        ("sav dta", "1st", [1]),
        ("sav", "with", [1]),
        ("dta", "using", [1]),
        ("dta", "a" * 33, [1]),
        ("sav", "A", [1]),
        ("sav dta xlsx", "x", [np.inf]),
        ("sav dta xlsx", "x", NOON.tz_localize("Asia/Tokyo")),
        ("sav dta xlsx", "x", NOON + pd.Timedelta(1, "ns")),
        ("sav dta xlsx", "x", [[1, 2]]),
        ("xlsx", "x", pd.to_datetime(["1850-01-01"])),
        ("xlsx", "x", ["bell\a"]),
        ("sav", "x", pd.Categorical(["long " * 30])),
        ("csv tsv xlsx", "x", ["NA"]),
        ("parquet", "x", [object()]),
    ],
)
def test_what_a_format_cannot_hold_is_refused_by_column(endings, name, values, tmp_path):
    for ending in endings.split():
        with pytest.raises(ValueError, match=f"(?i)column '?{name}"):
            ctreemi.write_table(pd.DataFrame({"a": [1], name: values}), tmp_path / f"t.{ending}")
    assert not list(tmp_path.iterdir())


def test_a_table_too_long_for_a_workbook(tmp_path):
    with pytest.raises(ValueError, match="1,048,575 rows"):
        ctreemi.write_table(pd.DataFrame({"a": np.zeros(2**20)}), tmp_path / "t.xlsx")


def test_long_ids_with_holes_from_arrow(tmp_path):
    ids = pa.table({"id": [10**17 + 1, None], "x": [1.0, 2.0]})
    pq.write_table(ids, tmp_path / "t.parquet")
    assert ctreemi.read_table(tmp_path / "t.parquet")["id"][0] == 10**17 + 1
    ctreemi.write_table(ids, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text("utf-8").split()[1] == f"{10**17 + 1},1.0"
