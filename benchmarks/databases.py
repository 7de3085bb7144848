"""Check that exported SQL places rows as the tree does, on SQLite and on other databases.

    python benchmarks/databases.py [--duckdb] [--postgresql CONNINFO] [--mariadb SOCKET USER DB]

Those need duckdb, psycopg and pymysql. Only temporary tables are made. The tests run the same
cases on SQLite.
"""

import argparse
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import ctreemi

NAME = "Odd \"name' `x`"
LABELS = ["a", "A", "a ", "á", "", "it's", 'say "no"', "a\\", "a\\b\n'); --", "日本", "😀", "50%"]
DIALECTS = ("sqlite", "duckdb", "postgresql", "mariadb")


class Storage(NamedTuple):
    types: Sequence[str | None]  # in each of DIALECTS; None if it has none
    write: Callable[[Any], Any] = str
    standard: bool = True  # whether the default SQL must read it, and not only refuse it


class Case(NamedTuple):
    values: Any  # neighbours go to different leaves
    storages: Sequence[Storage]
    unseen: Sequence[Any] = ()
    term: str = "."


def _utc(time: pd.Timestamp) -> str:
    return str(time.tz_convert(None))


TEXT, DOUBLE = ["TEXT"] * 4, ["DOUBLE PRECISION"] * 4
ISO = [Storage(TEXT), Storage(TEXT, pd.Timestamp.isoformat)]
NAIVE = [*ISO, Storage(["TIMESTAMP"] * 3 + ["DATETIME(6)"])]
ZONED = [
    *ISO,
    Storage(TEXT, lambda time: _utc(time) + "Z"),
    Storage(TEXT, lambda time: time.tz_convert("Asia/Kolkata").strftime("%Y-%m-%dT%H:%M:%S%z")),
    Storage([None, "TIMESTAMPTZ", "TIMESTAMPTZ", None]),
    Storage(["TIMESTAMP"] * 3 + ["DATETIME"], _utc),
]
DAYS = pd.to_datetime(
    ["1899-12-31", "1900-03-01", "1969-12-31", "1970-01-01", "2000-02-29", "2000-03-01"]
).append(pd.date_range("2023-01-31", periods=12, freq="ME"))
DATES = [*NAIVE, *(Storage(t, lambda day: str(day.date())) for t in (TEXT, ["DATE"] * 4))]
START, STEPS = pd.Timestamp("2021-10-30 23:00"), np.arange(12)
SPANS = pd.to_timedelta(STEPS * 30_000_100 - 60_000_000, "ms")
SECONDS = [
    Storage(DOUBLE, pd.Timedelta.total_seconds),
    Storage([None, "INTERVAL", "INTERVAL", None], lambda x: f"{x.total_seconds()} seconds", False),
    Storage([None, None, None, "TIME(6)"], pd.Timedelta.to_pytimedelta),
]
TENTHS, DECIMAL = [Decimal(int(k)) / 10 for k in STEPS], [Storage(["DECIMAL(20, 4)"] * 4)]
SINGLE = [Storage(["REAL"] * 3 + ["FLOAT"], float), Storage(DOUBLE, float)]
CASES = {
    "days": Case(DAYS, DATES),
    "days as levels": Case(DAYS[1:], DATES, DAYS[:1], "factor(x)"),
    "minutes": Case(
        START + pd.to_timedelta(STEPS * 20, "min"),
        [*NAIVE, Storage(TEXT, lambda time: time.isoformat(timespec="minutes"))],
    ),
    "microseconds": Case((START + pd.to_timedelta(STEPS * 7, "us")).as_unit("us"), NAIVE),
    "milliseconds in ns": Case((START + pd.to_timedelta(STEPS, "ms")).as_unit("ns"), NAIVE),
    "nanoseconds": Case(
        START + pd.to_timedelta(STEPS * 400, "ns"),
        [*ISO, Storage([None, "TIMESTAMP_NS", None, None])],
        START + pd.to_timedelta(np.arange(1, 4000, 37), "ns"),
    ),
    "a change of clocks": Case(
        pd.date_range(START, periods=12, freq="20min", tz="UTC").tz_convert("Europe/Berlin"), ZONED
    ),
    "west of UTC": Case(pd.date_range(START, periods=12, freq="h", tz="America/St_Johns"), ZONED),
    "durations": Case(SPANS, SECONDS),
    "durations as levels": Case(SPANS[1:], SECONDS, SPANS[:1], "factor(x)"),
    "times of day": Case(
        (START + pd.to_timedelta(STEPS * 250, "ms")).time, [Storage(["TIME"] * 3 + ["TIME(6)"])]
    ),
    "decimals": Case(TENTHS, [*DECIMAL, Storage(TEXT, standard=False)]),
    "decimals as levels": Case(TENTHS, DECIMAL, [Decimal("0.15")], "factor(x)"),
    "float32": Case(np.float32(STEPS / 10), SINGLE),
    "float32 as levels": Case(np.float32(STEPS / 10), SINGLE, (), "factor(x)"),
    "doubles": Case(
        np.sort(np.random.default_rng(0).lognormal(0, 9, 60)), [Storage(DOUBLE, float)]
    ),
    "logarithms": Case(STEPS / 10 + 0.1, [Storage(DOUBLE, float)], (), "log(x)"),
    "long integers": Case(
        2**60 + STEPS * 1000, [Storage(["BIGINT"] * 4, int)], 2**60 + np.arange(0, 9000, 50)
    ),
    "codes": Case(
        STEPS, [Storage(["INTEGER"] * 4, int), Storage(DOUBLE, float)], [99], "factor(x)"
    ),
    "booleans": Case(
        [False, True],
        [
            Storage(["BOOLEAN"] * 4, bool),
            Storage(["INTEGER"] * 4, int),
            Storage(TEXT),
            Storage([None, None, None, "BIT"], int),
        ],
    ),
    "text": Case(
        LABELS,
        [
            Storage(TEXT),
            Storage(["TEXT COLLATE NOCASE", None, None, "VARCHAR(20)"]),
            Storage([None, "TEXT COLLATE NOCASE", None, None], standard=False),
        ],
        ["Á", "a  ", "IT'S", "😁", " "],
    ),
    "numerals as text": Case(["1", "01", "1.0", "2"], [Storage(TEXT)], ["02"]),
    "distinct words": Case(["no", "yes"], [Storage(["TEXT COLLATE NOCASE"] * 2 + [None] * 2)]),
    "codes as text": Case(["1", "2", "3"], [Storage(TEXT), Storage(DOUBLE, float)], ["4"]),
    "a level that is the name": Case([NAME, "other"], [Storage(TEXT)]),
}


class Database:
    def __init__(self, dialect: str, connection: Any) -> None:
        self.dialect, self.cursor = dialect, connection.cursor()

    def run(self, query: str) -> list[Any]:
        self.cursor.execute(query)
        return [row[0] for row in self.cursor.fetchall()]

    def store(self, columns: dict[str, tuple[str, Sequence[Any]]]) -> None:
        """Make the table ctreemi_rows, from each column's type and values."""
        quote = "`" if self.dialect == "mariadb" else '"'
        mark = "?" if self.dialect in ("sqlite", "duckdb") else "%s"
        fields = [
            f"{quote}{k.replace(quote, 2 * quote)}{quote} {t}" for k, (t, _) in columns.items()
        ]
        self.cursor.execute(f"CREATE TEMPORARY TABLE ctreemi_rows (k INTEGER, {', '.join(fields)})")
        rows = [
            (k, *row) for k, row in enumerate(zip(*(v for _, v in columns.values()), strict=True))
        ]
        marks = ", ".join([mark] * len(rows[0]))
        self.cursor.executemany(f"INSERT INTO ctreemi_rows VALUES ({marks})", rows)

    def leaves(self, sql: str, columns: dict[str, tuple[str, Sequence[Any]]]) -> list[int] | None:
        """None if the database refuses the query."""
        self.store(columns)
        try:
            return self.run(f"SELECT {sql} FROM ctreemi_rows ORDER BY k")
        except Exception:  # each driver has its own classes
            return None
        finally:
            self.cursor.execute("DROP TABLE ctreemi_rows")


def fitted(case: Case) -> tuple[ctreemi.Tree, pd.DataFrame]:
    """A tree with a leaf for each value, and rows with those values, unseen ones and a hole."""
    values = pd.Series(case.values)
    name = NAME if case.term == "." else "x"
    table = values.to_frame(name).assign(y=values.index).loc[values.index.repeat(5)]
    tree = ctreemi.ctree(f"y ~ {case.term}", table, alpha=1, minsplit=2, minbucket=1, minprob=0)
    new = pd.Series([*values, *case.unseen], dtype=values.dtype)
    new = new.astype(object) if new.dtype.kind in "biu" else new
    return tree, new.reindex(range(len(new) + 1)).to_frame(name)


def disagreements(database: Database, case: Case) -> Iterator[str]:
    """For each query on this case: what went wrong, or "" if nothing did."""
    tree, rows = fitted(case)
    (name,), expected = rows.columns, tree.apply(rows).tolist()
    for storage in case.storages:
        if (kind := storage.types[DIALECTS.index(database.dialect)]) is None:
            continue
        stored = [None if pd.isna(x) else storage.write(x) for x in rows[name]]
        for dialect in ("standard", database.dialect):
            may_refuse = dialect == "standard" and (
                database.dialect == "mariadb" or not storage.standard
            )
            found = database.leaves(tree.to_sql(dialect), {name: (kind, stored)})
            is_right = found == expected or (found is None and may_refuse)
            yield "" if is_right else f"{dialect}, {kind} as {stored[1]!r}: {found} for {expected}"
    if NAME not in list(case.values):
        for dialect in ("standard", database.dialect):
            found = database.leaves(tree.to_sql(dialect), {"other": ("INTEGER", [1])})
            yield "" if found is None else f"{dialect}: an absent column gave {found}"


def surrogate_disagreements(database: Database) -> Iterator[str]:
    """As `disagreements`, for trees on several columns with holes."""
    rng = np.random.default_rng(0)
    cause = rng.normal(size=400)
    a, b, c, d = cause + rng.normal(size=(4, 400)) / 2
    days = START + pd.to_timedelta(np.round([c * 99, d * 99]).ravel(), "h")
    levels = np.take(LABELS, np.clip(b * 3 + 6, 0, 11).astype(int))
    rows = pd.DataFrame({"t": a, "y": levels, "m": days[:400], "d": days[400:]})
    rows = rows.mask(rng.random(rows.shape) < 0.2)
    kinds = ["DOUBLE PRECISION", "TEXT", "TEXT", NAIVE[-1].types[DIALECTS.index(database.dialect)]]
    columns = {
        name: (kind, [None if pd.isna(x) else x if name == "t" else str(x) for x in rows[name]])
        for name, kind in zip(rows, kinds, strict=True)
    }
    for control in [{"maxsurrogate": 3}, {"missing": "search"}, {"multiway": True}]:
        tree = ctreemi.ctree("cause ~ .", rows.assign(cause=cause), alpha=0.5, **control)
        for dialect in ("standard", database.dialect):
            refused = (dialect, database.dialect) == ("standard", "mariadb")
            expected = None if refused else tree.apply(rows).tolist()
            is_right = database.leaves(tree.to_sql(dialect), columns) == expected
            yield "" if is_right else f"{dialect}, {control}"


def connections(options: argparse.Namespace) -> Iterator[tuple[str, Any]]:
    yield "sqlite", sqlite3.connect(":memory:")
    if options.duckdb:
        import duckdb

        yield "duckdb", duckdb.connect()
    if options.postgresql:
        import psycopg

        yield "postgresql", psycopg.connect(options.postgresql, autocommit=True)
    if options.mariadb:
        import pymysql

        socket, user, name = options.mariadb
        yield "mariadb", pymysql.connect(unix_socket=socket, user=user, database=name)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--duckdb", action="store_true")
    parser.add_argument("--postgresql", metavar="CONNINFO")
    parser.add_argument("--mariadb", nargs=3, metavar=("SOCKET", "USER", "DB"))
    failed = False
    for dialect, connection in connections(parser.parse_args()):
        with closing(connection):
            database = Database(dialect, connection)
            (version,) = database.run(f"SELECT {'sqlite_' if dialect == 'sqlite' else ''}version()")
            results = [
                (k, one) for k, case in CASES.items() for one in disagreements(database, case)
            ]
            results += [("surrogates", one) for one in surrogate_disagreements(database)]
        faults = [f"  {name}: {fault}" for name, fault in results if fault]
        print(f"{dialect} {version}: {len(faults)} of {len(results)} wrong", *faults, sep="\n")
        failed |= bool(faults)
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
