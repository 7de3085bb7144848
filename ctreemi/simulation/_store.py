"""A study's results in SQLite, whose transactions leave a killed run whole."""

import json
import sqlite3
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from ctreemi._base.writing import PathLike
from ctreemi.simulation._replicates import Row

VERSION = 1
FILE_NAME = "study.sqlite"
_SCHEMA = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS design (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS results (
    condition TEXT, replicate INTEGER, method TEXT, measure TEXT, value REAL, error TEXT,
    PRIMARY KEY (condition, replicate, method, measure)
) WITHOUT ROWID;
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Store:
    def __init__(self, folder: PathLike | None) -> None:
        """Without a folder, SQLite keeps the results in a temporary file of its own."""
        self.folder = folder
        self._database = sqlite3.connect(
            "" if folder is None else Path(folder, FILE_NAME), timeout=60, check_same_thread=False
        )
        weakref.finalize(self, self._database.close)
        try:
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version == 0:
                self._database.executescript(_SCHEMA)
        except sqlite3.DatabaseError as error:
            raise ValueError(f"Cannot open the study in {folder}: {error}.") from None
        if version > VERSION:
            raise ValueError(f"The study in {folder} is from a later version of ctreemi.")

    def begin(self, design: dict[str, Any]) -> dict[str, Any] | None:
        """The design that is recorded already. If there is none, record this one."""
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")  # two runs may start at once
            rows = self._database.execute("SELECT name, value FROM design").fetchall()
            if not rows:
                self.record(design)
        return {name: json.loads(value) for name, value in rows} or None

    def record(self, design: dict[str, Any]) -> None:
        texts = [(name, json.dumps(value)) for name, value in design.items()]
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO design VALUES (?, ?)", texts)

    def finished(self, condition: str) -> set[int]:
        query = "SELECT DISTINCT replicate FROM results WHERE condition = ?"
        return {replicate for (replicate,) in self._database.execute(query, [condition])}

    def add(self, rows: Iterable[Row]) -> None:
        with self._database:
            self._database.executemany(
                "INSERT OR IGNORE INTO results VALUES (?, ?, ?, ?, ?, ?)", rows
            )

    def read(self) -> pd.DataFrame:
        table = pd.read_sql("SELECT * FROM results", self._database)
        return table.astype({"value": float, "error": object})
