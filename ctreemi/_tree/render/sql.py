"""A tree as one SQL expression. Names and labels always stay text."""

import bisect
import datetime
import math
from collections.abc import Hashable
from decimal import Decimal
from fractions import Fraction
from typing import Any

from ctreemi._base.checks import one_of
from ctreemi._data.columns import Variable
from ctreemi._data.encoding import label
from ctreemi._tree.render.split_rules import Cut, Levels, Logic, Rule, Skip, node_rules
from ctreemi._tree.render.sql_dialects import DIALECTS, Instant, Standard
from ctreemi._tree.structure import Structure

_LONGEST_DURATION = 1e10  # seconds, or 317 years: more is a count of some smaller unit


def as_sql(structure: Structure, dialect: str) -> str:
    """One flat CASE, since databases limit how deeply they nest.

    A node's largest subtree comes last, and takes the rows that the others left. It needs no
    condition, so no leaf has more of them than log2 of the number of nodes.
    """
    writer = _Writer(DIALECTS[one_of("dialect", dialect, tuple(DIALECTS))])
    ends, whens = structure.nodes["end"], []
    pending: list[tuple[int, list[str]]] = [(1, [])]
    while pending:
        node_id, path = pending.pop()
        ids = [child + 1 for child in structure.children(node_id - 1)]
        if not ids:
            joined = "\n   AND ".join(path)
            whens.append(f"WHEN {joined}\n  THEN {node_id}" if path else f"ELSE {node_id}")
            continue
        largest = max(reversed(ids), key=lambda child: ends[child - 1] - child)
        ids.remove(largest)
        conditions = writer.conditions(*node_rules(structure, node_id - 1), ids)
        pending.append((largest, path))
        pending += [(child, [*path, conditions[child]]) for child in reversed(ids)]
    return writer.expression(whens) if len(whens) > 1 else "1"


class _Writer:
    """Writes conditions, and gathers the checks and the dates that they need."""

    def __init__(self, dialect: Standard) -> None:
        self._dialect = dialect
        self._faults: dict[str, None] = {}  # conditions that stop the query, in order
        self._checked_texts: set[Hashable] = set()
        self._instants: dict[str, Instant] = {}

    def expression(self, whens: list[str]) -> str:
        # SQL cannot raise an error, but each of the databases refuses to overflow.
        checks = [
            f"WHEN abs(-9223372036854775807 - CASE WHEN {fault} THEN 1 ELSE 0 END) = 0 THEN NULL"
            for fault in self._faults
        ]
        case = "\n  ".join(["CASE", *self._dialect.opening, *checks, *whens]) + "\nEND"
        sources = ",\n".join(one.source for one in self._instants.values() if one.source)
        return f"(SELECT {case}\nFROM {sources})" if sources else case

    def conditions(self, rules: list[Rule], default: int, ids: list[int]) -> dict[int, str]:
        """What sends a row to each of these children."""
        tests = [test for rule in rules for test in self._tests(rule)]
        cases = " ".join(f"WHEN {test} THEN {child}" for child, test in tests)
        direct = {child: test for child, test in tests if child != default}
        if len(rules) > 1 or len({child for child, _ in tests}) < len(tests):
            direct = {}
        return {k: direct.get(k) or f"CASE {cases} ELSE {default} END = {k}" for k in ids}

    def _holds(self, part: Cut | Levels | Logic) -> str:
        """True, or else false or NULL."""
        if not isinstance(part, Logic):
            return " OR ".join(f"({test})" for child, test in self._tests(part) if child == 1)
        joint = " AND " if part.operator == "and" else " OR "
        joined = joint.join(f"({self._holds(one)})" for one in part.parts) or "1 = 0"
        return f"CASE WHEN {joined} THEN 1 ELSE 0 END = 0" if part.operator == "not" else joined

    def _tests(self, rule: Rule) -> list[tuple[int, str]]:
        """Children, each with a test that fails for a hole."""
        if isinstance(rule, Skip):
            return [(rule.child, self._holds(rule.when))]
        if isinstance(rule, Levels):
            value, literals = self._levels(rule)
            by_child: dict[int, list[str]] = {}
            for literal, child in literals.items():
                by_child.setdefault(child, []).append(literal)
            return [(child, f"{value} IN ({', '.join(own)})") for child, own in by_child.items()]
        if rule.variable.kind == "date":
            instant = self._instant(rule.variable)
            whole, nanoseconds = divmod(_last_nanosecond(rule.value), 10**9)
            value = f"{instant.whole} - ({whole}) + {instant.fraction}"
            cut = f"0.{nanoseconds:09}5"
            return [(rule.at_most, f"{value} <= {cut}"), (rule.above, f"{value} > {cut}")]
        is_number = rule.variable.kind == "numeric"
        value = self._number(rule.variable) if is_number else self._duration(rule.variable)
        cut = _double(rule.value)
        # DuckDB and PostgreSQL sort NaN after all numbers.
        above = f"{value} > {cut} AND {value} < 1e308"
        known = "".join(
            f" AND {value} NOT BETWEEN {_double(low)} AND {_double(high)}"
            for low, high in rule.holes
        )
        return [(rule.at_most, f"{value} <= {cut}{known}"), (rule.above, above + known)]

    def _levels(self, rule: Levels) -> tuple[str, dict[str, int]]:
        """The value to compare, and the child for each literal."""
        variable, levels = rule.variable, rule.children
        if rule.is_of_times:
            if isinstance(next(iter(levels)), datetime.date):
                instant = self._instant(variable)
                value = f"{instant.whole} * 1e6 + round({instant.fraction} * 1e6)"
            else:
                value = f"round({self._duration(variable)} * 1e6)"
            return value, {str(round(Fraction(x) * 10**6)): k for x, k in rule.by_seconds().items()}
        if all(type(level) is int for level in levels):
            return self._checked_number(variable), {str(x): k for x, k in levels.items()}
        if all(type(x) in (int, float, Decimal) and math.isfinite(x) for x in levels):
            return self._number(variable), {_double(float(x)): k for x, k in levels.items()}
        dialect, column = self._dialect, self._column(variable)
        if dialect.checks_text and variable.name not in self._checked_texts:
            self._checked_texts.add(variable.name)
            self._check_text(variable)
        literals = {
            dialect.string(text): k for x, k in levels.items() for text in self._spellings(x)
        }
        if all(label(level).isdecimal() for level in variable.levels):  # perhaps stored as floats
            literals |= {dialect.string(f"{label(x)}.0"): k for x, k in levels.items()}
        literals |= {dialect.string(label(x)): k for x, k in levels.items()}
        return dialect.exact_text(column), literals

    def _check_text(self, variable: Variable) -> None:
        """Stop at a name that was read as a string, or a level that only a collation matched."""
        dialect, name = self._dialect, str(variable.column_name)
        text = dialect.text(self._column(variable))
        # A column may hold its own name, as "smoker" does, and then looks like an unknown one.
        if not any(name in self._spellings(level) for level in variable.levels):
            self._faults[f"{text} = {dialect.string(name)}"] = None
        if words := [dialect.string(x) for x in variable.levels if isinstance(x, str)]:
            is_loose = f"{text} || 'a' IN ({text} || 'A', {text} || 'á')"
            match = " ".join(f"WHEN {word} THEN {word}" for word in words)
            self._faults[f"{is_loose} AND replace({text}, CASE {text} {match} END, '') <> ''"] = (
                None
            )

    def _spellings(self, level: Any) -> tuple[str, ...]:
        """How a level may read, when a database's own type for it is cast to text."""
        if isinstance(level, bool):
            return self._dialect.flags[level]
        if isinstance(level, datetime.time):
            full = level.isoformat("microseconds")
            return str(level), full, full.rstrip("0").rstrip(".")
        return (label(level),)

    def _column(self, variable: Variable) -> str:
        return self._dialect.name(str(variable.column_name))

    def _checked_number(self, variable: Variable) -> str:
        dialect, column = self._dialect, self._column(variable)
        if fault := dialect.is_no_number(column):
            self._faults[fault] = None
        return column

    def _number(self, variable: Variable) -> str:
        """As a double, which is how the tree compares decimals, float32 and long integers."""
        return self._dialect.number(self._checked_number(variable))

    def _duration(self, variable: Variable) -> str:
        seconds = self._dialect.duration(self._checked_number(variable))
        self._faults[f"abs({seconds}) BETWEEN {_LONGEST_DURATION:g} AND 1e308"] = None
        return seconds

    def _instant(self, variable: Variable) -> Instant:
        column = self._column(variable)
        if column not in self._instants:
            alias, has_zone = (
                f"ctreemi_date{len(self._instants) + 1}",
                variable.timezone is not None,
            )
            self._instants[column] = self._dialect.instant(column, alias, has_zone)
            self._faults[self._instants[column].is_unreadable] = None
        return self._instants[column]


def _double(value: float) -> str:
    """The exponent makes it a double. SQLite rounds twice, so a close call gets more digits."""
    text = repr(value)
    if abs(Fraction(text) - Fraction(value)) > 0.49 * Fraction(math.ulp(value)):
        text = f"{value:.17e}"
    return text if "e" in text else f"{text}e0"


def _last_nanosecond(cut: float) -> int:
    """The latest instant whose seconds, as a float, are at most the cut."""
    reach, centre = 4 * math.ceil(math.ulp(cut) * 1e9), round(Fraction(cut) * 10**9)
    near = range(centre - reach, centre + reach + 1)
    return near[bisect.bisect_right(near, cut, key=lambda instant: instant / 10**9) - 1]
