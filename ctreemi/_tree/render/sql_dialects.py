"""How each database spells names and values, and reads text, numbers and dates."""

from typing import NamedTuple


class Instant(NamedTuple):
    """A date column, as expressions."""

    whole: str  # seconds from 1970 in UTC
    fraction: str  # of a second
    is_unreadable: str
    source: str | None = None  # a table of one row, from which the others read


# From ISO text, which is also how DuckDB and PostgreSQL write their own types. The three have no
# date function and no integer division in common, so this counts the days, in years that begin in
# March; round((a - (b - 1) / 2) / b) is a // b.
_INSTANT = """\
(SELECT
    86400e0 * (365 * y + round((y - 1.5) / 4) - round((y - 49.5) / 100) + round((y - 199.5) / 400)
      + round(153e0 * m / 5) + d - 719469)
    + 3600 * CAST('0' || substr(clock, 1, 2) AS INTEGER)
    + 60 * CAST('0' || substr(clock, 4, 2) AS INTEGER) + CAST('0' || substr(clock, 7, 2) AS INTEGER)
    + CASE substr(shift, 1, 1) WHEN '-' THEN 1 ELSE -1 END * (
      3600 * CAST('0' || substr(shift, 2, 2) AS INTEGER)
      + 60 * CAST('0' || substr(shift, 4, 2) AS INTEGER) + CAST('0' || substr(shift, 6) AS INTEGER)
    ) AS {alias}_whole,
    CAST('0' || substr(clock, 9) AS DOUBLE PRECISION) AS {alias}_fraction,
    substr(t, 1, 10) NOT LIKE '____-__-__' OR substr(clock, 3, 1) NOT IN ('', ':')
      OR ltrim(shift, 'Z+-0123456789') <> '' AS {alias}_unreadable
  FROM (SELECT t,
    CAST(substr(t, 1, 4) AS INTEGER) - CASE WHEN substr(t, 6, 2) < '03' THEN 1 ELSE 0 END AS y,
    CAST(substr(t, 6, 2) AS INTEGER) + CASE WHEN substr(t, 6, 2) < '03' THEN 9 ELSE -3 END AS m,
    CAST(substr(t, 9, 2) AS INTEGER) AS d,
    rtrim(substr(substr(t, 12), 1, length(substr(t, 12)) - length(rest))) AS clock,
    replace(rest, ':', '') AS shift
  FROM (SELECT t, ltrim(substr(t, 12), '0123456789:. ') AS rest
  FROM (SELECT {text} AS t) AS written) AS divided) AS parts) AS {alias}"""


class Standard:
    """What SQLite, DuckDB and PostgreSQL all read in the same way."""

    # MariaDB would take each quoted name for a string. It has no CAST to TEXT, so it stops at this
    # first line, before it meets any of the user's words, and quotes the advice.
    opening: tuple[str, ...] = (
        "WHEN CAST(0 AS TEXT) = 'MariaDB and MySQL need to_sql(\"mariadb\")' THEN NULL",
    )
    # SQLite takes an unknown name in double quotes for a string, and DuckDB keeps a column's
    # collation. Their own dialects avoid both; this one can only check.
    checks_text = True
    flags: tuple[tuple[str, ...], ...] = (
        ("0", "0.0", "false", "False"),
        ("1", "1.0", "true", "True"),
    )

    def name(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def string(self, value: str) -> str:
        return "'" + value.replace("'", "''") + "'"

    def text(self, column: str) -> str:
        return f"CAST({column} AS TEXT)"

    def exact_text(self, column: str) -> str:
        """Text that equals only the very same characters."""
        return f"replace({self.text(column)}, ' ', ' ')"  # a result has no collation in SQLite

    def number(self, column: str) -> str:
        return f"CAST({column} AS DOUBLE PRECISION)"

    def is_no_number(self, column: str) -> str | None:
        """SQLite casts any text to 0, but sorts it after all numbers. Others refuse to cast."""
        return f"{column} > {self.number('1e308')} AND {self.number(column)} < 1e308"

    def duration(self, column: str) -> str:
        """In seconds."""
        return self.number(column)

    def instant(self, column: str, alias: str, has_zone: bool) -> Instant:
        source = _INSTANT.format(text=self.text(column), alias=alias)
        return Instant(f"{alias}_whole", f"{alias}_fraction", f"{alias}_unreadable", source)


class SQLite(Standard):
    opening = ()
    checks_text = False

    def name(self, name: str) -> str:
        return _in_backticks(name)


class DuckDB(Standard):
    opening = ()
    checks_text = False

    def exact_text(self, column: str) -> str:
        return f'{self.text(column)} COLLATE "C"'

    def is_no_number(self, column: str) -> None:
        return None

    def duration(self, column: str) -> str:
        text = self.text(column)
        interval = f"EXTRACT(EPOCH FROM CAST({text} AS INTERVAL))"
        is_interval = f"lower({self.text(f'pg_typeof({column})')}) = 'interval'"
        return f"CASE WHEN {is_interval} THEN {interval} ELSE {self.number(text)} END"


class PostgreSQL(DuckDB):
    def string(self, value: str) -> str:
        """E'' does not depend on the setting standard_conforming_strings."""
        plain = super().string(value)
        return "E" + plain.replace("\\", "\\\\") if "\\" in value else plain


class MariaDB(Standard):
    opening = ()
    checks_text = False
    flags = ((*Standard.flags[0], "\x00"), (*Standard.flags[1], "\x01"))  # of the type BIT

    def name(self, name: str) -> str:
        return _in_backticks(name)

    def string(self, value: str) -> str:
        """Hexadecimal depends on neither the connection's character set nor its sql_mode."""
        is_plain = value.isascii() and value.isprintable() and value and "\\" not in value
        return super().string(value) if is_plain else f"X'{value.encode().hex()}'"

    def text(self, column: str) -> str:
        return f"CONVERT({column} USING utf8mb4)"

    def exact_text(self, column: str) -> str:
        """The default collation ignores case, accents and trailing spaces."""
        return f"CAST({self.text(column)} AS BINARY)"

    def number(self, column: str) -> str:
        return f"CAST({column} AS DOUBLE)"

    def is_no_number(self, column: str) -> str:
        return f"{self.text(column)} NOT REGEXP '^ *[-+]?[0-9.][-+0-9.:eE]* *$'"

    def duration(self, column: str) -> str:
        is_time = f"LOCATE(':', {column}) > 0"
        return f"CASE WHEN {is_time} THEN TIME_TO_SEC({column}) ELSE {self.number(column)} END"

    def instant(self, column: str, alias: str, has_zone: bool) -> Instant:
        text = self.text(column)
        local = f"REGEXP_SUBSTR({text}, '^.{{10}}(.[0-9:]+)?')"
        shift = f"REPLACE(REGEXP_SUBSTR(SUBSTR({text}, 12), '[-+][0-9:]+$'), ':', '')"
        hours_and_minutes = f"CAST(RPAD(CONCAT({shift}, '0'), 7, '0') AS SIGNED)"
        whole = (
            f"(TIMESTAMPDIFF(SECOND, '1970-01-01', CAST({local} AS DATETIME))"
            f" - TIME_TO_SEC({hours_and_minutes}))"
        )
        fraction = self.number(f"CONCAT('0', REGEXP_SUBSTR({text}, '[.][0-9]+'))")
        iso = "^[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9]{2}:[0-9:.]+ ?(Z|[-+][0-9:]+)?)?$"
        is_unreadable = f"{text} NOT REGEXP '{iso}'"
        if has_zone:  # a TIMESTAMP shows in the session's zone, and does not say so
            is_local = "@@session.time_zone NOT IN ('+00:00', 'UTC') AND NOT (@@session.time_zone"
            is_local += " = 'SYSTEM' AND @@system_time_zone = 'UTC')"
            is_unreadable += f" OR SUBSTR({text}, 12) NOT REGEXP '[-+Z]' AND {is_local}"
        return Instant(whole, fraction, is_unreadable)


def _in_backticks(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


DIALECTS: dict[str, Standard] = {
    "standard": Standard(),
    "sqlite": SQLite(),
    "duckdb": DuckDB(),
    "postgresql": PostgreSQL(),
    "mariadb": MariaDB(),
    "mysql": MariaDB(),
}
