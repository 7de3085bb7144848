"""The benchmarks keep their tables, and only those of a whole section."""

import sys

import harness
import pandas as pd
import pytest


@pytest.fixture
def kept(tmp_path, monkeypatch):
    monkeypatch.setattr(harness, "RESULTS", tmp_path)
    monkeypatch.setattr(sys, "argv", ["benchmarks/study.py"])
    for name in harness.SHORTCUTS:
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "study"


def speed():
    harness.heading("Small, and quick", ["Case", "Leaves"])
    harness.row("n = 1,000", 3)
    harness.heading("Large", ["Case", "Leaves"])
    harness.row("n = 5,000", 7)


def stopped():
    harness.heading("Unfinished", ["Case"])
    raise RuntimeError


def test_each_table_of_a_finished_section_gets_a_file(kept):
    with pytest.raises(RuntimeError):
        harness.run_sections(speed, stopped)
    assert {path.name for path in kept.iterdir()} == {"speed.csv", "speed-2.csv"}
    assert (kept / "speed.csv").read_text(encoding="utf-8").startswith("# Small, and quick\n")
    table = pd.read_csv(kept / "speed-2.csv", skiprows=2)
    assert table.to_dict("records") == [{"Case": "n = 5,000", "Leaves": 7}]


def test_a_shortened_run_keeps_nothing(kept, monkeypatch):
    monkeypatch.setenv("RUNS", "5")
    harness.run_sections(speed)
    assert not kept.exists()
