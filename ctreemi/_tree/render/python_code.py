"""A tree as the source of a Python function. Names and labels always stay text."""

import keyword
import math
from decimal import Decimal
from typing import Any

import numpy as np

from ctreemi._data.encoding import label
from ctreemi._tree.render.split_rules import Cut, Levels, Logic, Rule, Skip, node_rules
from ctreemi._tree.structure import Structure

# The table is built once, and in a closure, so that several trees can share a module.
_SOURCE = '''\
def _make_{name}():
    from datetime import date, datetime, timezone
    from decimal import Decimal

    def seconds(value):
        """Of a duration, or from 1970 to a date. A date without a zone is in UTC."""
        if hasattr(value, "to_numpy"):  # of pandas
            value = value.to_numpy()
        if hasattr(value, "dtype"):  # of NumPy
            if value.dtype.name.endswith("[ns]"):
                return value.item() / 10**9
            value = value.item()
        if isinstance(value, date):
            if not isinstance(value, datetime):
                value = datetime(value.year, value.month, value.day)
            value -= datetime(1970, 1, 1, tzinfo=value.tzinfo and timezone.utc)
        return value.total_seconds()

    def number(value, cut, at_most, above, *missing_codes):
        if any(low <= float(value) <= high for low, high in missing_codes):
            return None
        return at_most if float(value) <= cut else above

    def time(value, cut, at_most, above):
        return at_most if seconds(value) <= cut else above

    def level(value, children):
        is_whole = isinstance(value, float) and value.is_integer()
        return children.get(value, children.get(str(int(value) if is_whole else value)))

    def time_level(value, children):
        return children.get(round(seconds(value), 6))

    def is_hole(value):
        return value is None or repr(value) == "<NA>" or value != value

    def holds(row, column, test, *details):
        """Whether a part of the condition under which a column does not apply is known to hold."""
        return not is_hole(row[column]) and test(row[column], *details) == 1

    # For each split: its rules in order, and the child for a row that none of them places.
    splits = {{
{splits}
    }}

    def find_leaf(row):
        """Return the id of the leaf that a row, a mapping from column to value, falls in."""
        node = 1
        while node in splits:
            rules, node = splits[node]
            for column, test, *details in rules:
                if column is None:  # a test of whether the next rule's column does not apply
                    child = details[0] if test(row) else None
                else:
                    value = row[column]
                    child = None if is_hole(value) else test(value, *details)
                if child is not None:
                    node = child
                    break
        return node

    find_leaf.__name__ = find_leaf.__qualname__ = "{name}"  # so that it can be pickled
    return find_leaf


{name} = _make_{name}()
'''


def as_python(structure: Structure, name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise ValueError(f"name must be a Python identifier, not {name!r}.")
    lines = []
    for node in structure.inner_nodes.tolist():
        rules, default = node_rules(structure, node)
        lines.append(f"        {node + 1}: ([{', '.join(map(_rule, rules))}], {default}),")
    return _SOURCE.format(name=name, splits="\n".join(lines))


def _holds(part: Cut | Levels | Logic) -> str:
    if not isinstance(part, Logic):
        return f"holds(row, *{_rule(part)})"
    joined = (" and " if part.operator == "and" else " or ").join(map(_holds, part.parts))
    return f"{'not ' * (part.operator == 'not')}({joined or False})"


def _rule(rule: Rule) -> str:
    if isinstance(rule, Skip):
        return f"(None, lambda row: {_holds(rule.when)}, {rule.child})"
    column = _literal(rule.variable.column_name)
    if isinstance(rule, Cut):
        test = "number" if rule.variable.kind == "numeric" else "time"
        details = ", ".join(map(repr, [rule.value, rule.at_most, rule.above, *rule.holes]))
        return f"({column}, {test}, {details})"
    if rule.is_of_times:
        return f"({column}, time_level, {rule.by_seconds()!r})"
    # As in the tree, a value matches a level, or else its text matches the level's.
    keys = {repr(label(level)): child for level, child in rule.children.items()}
    keys |= {_literal(level): child for level, child in rule.children.items()}
    return f"({column}, level, {{{', '.join(f'{key}: {child}' for key, child in keys.items())}}})"


def _literal(value: Any) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    if type(value) is tuple:
        return f"({''.join(f'{_literal(part)}, ' for part in value)})"
    is_literal = type(value) in (bool, int, Decimal) or (
        type(value) is float and math.isfinite(value)
    )
    return repr(value if is_literal else label(value))
