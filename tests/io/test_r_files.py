"""R's files, as written by recorded/r_files.R."""

from pathlib import Path

import pandas as pd
import pytest
import rdata

import ctreemi
from ctreemi._data.description import Description, descriptions_of
from ctreemi._io.r.files import r_table, read_r

FILES = Path(__file__).parents[1] / "recorded" / "r_files"
COLUMNS = r_table(read_r(FILES / "columns.rds"), FILES / "columns.rds")
ZURICH = "Europe/Zurich"
EXPECTED = {
    "whole": ("i", [1, None, 3]),
    "flag": ("b", [True, None, False]),
    "text": ("O", ["Zürich", None, "café"]),
    "digits": ("O", ["1.5", None, "3"]),
    "stage": ("O", ["low", None, "high"]),
    "with_na": ("O", ["a", "<NA>", "b"]),
    "scaled": ("f", [-1, 0, 1]),
    "pair.a": ("i", [1, 2, 3]),
    "pair.b": ("i", [4, 5, 6]),
    "long_id": ("i", [2**53 + 1, None, -5]),
    "day": ("M", [pd.Timestamp("1500-03-01"), None, pd.Timestamp("2024-02-29")]),
    "instant": (
        "M",
        [
            pd.Timestamp("2024-07-01 12:00", tz=ZURICH),
            None,
            pd.Timestamp("2024-01-01 00:00:01", tz=ZURICH),
        ],
    ),
    "wait": ("m", [pd.Timedelta(minutes=90), None, pd.Timedelta(days=2)]),
    "clock": ("m", [pd.Timedelta(seconds=61), None, pd.Timedelta(hours=1)]),
    "age": ("f", [30, 999, -1]),
    "region": ("f", [1, None, 2]),
}


def values(column):
    return [None if pd.isna(value) else value for value in column]


def test_every_kind_of_column():
    assert {name: (c.dtype.kind, values(c)) for name, c in COLUMNS.items()} == EXPECTED
    assert COLUMNS["stage"].dtype == pd.CategoricalDtype(["low", "high"], ordered=True)
    assert str(COLUMNS["instant"].dt.tz) == ZURICH


def test_labels_and_missing_codes_are_described():
    assert descriptions_of(COLUMNS) == {
        "age": Description("Age", ((999, "Refused"),), (999,), ((-float("inf"), -1),)),
        "region": Description(value_labels=((1, "North"), (2, "South"))),
    }


@pytest.mark.parametrize(
    ("name", "message"),
    [("list_column", "column 'visits'.*a list"), ("halves", "do not agree on the observed cells")],
)
def test_what_cannot_be_read(name, message):
    with pytest.raises(ValueError, match=message):
        ctreemi.read_imputations(FILES / f"{name}.rds")


def assert_as_r_completes(found, name):
    long = ctreemi.read_table(FILES / f"{name}_long.rds")
    original, *completed = (
        block.drop(columns=[".imp", ".id"]) for _, block in long.groupby(".imp")
    )
    pairs = list(zip(found, completed, strict=True))
    if found.holes_known:
        pairs.append((found.data, original))
    for table, expected in pairs:
        assert {n: values(c) for n, c in table.items()} == {
            n: values(c) for n, c in expected.items()
        }


@pytest.mark.parametrize("name", ["ibind", "cbind", "rbind", "passive"])
def test_joined_and_passive_mids(name):
    found = ctreemi.read_imputations(FILES / f"{name}.rds")
    assert found.holes_known
    assert_as_r_completes(found, name)


@pytest.mark.parametrize(
    "name", ["mild.rds", "amelia.RData", "plain.rds", "mitml.rds", "mitools.rds"]
)
def test_lists_of_tables(name):
    found = ctreemi.read_imputations(FILES / name)
    assert found.holes_known == (name in ("mild.rds", "amelia.RData"))
    assert_as_r_completes(found, "lists")


def test_rdata_is_left_as_it_was(tmp_path):
    ctreemi.read_imputations(FILES / "passive.rds")
    (damaged := tmp_path / "damaged.rds").write_bytes((FILES / "passive.rds").read_bytes()[:200])
    with pytest.raises(ValueError, match="Cannot read"):
        ctreemi.read_imputations(damaged)
    with pytest.raises(ValueError, match="250 is not a valid"):
        rdata.parser.parse_file(FILES / "passive.rds")
