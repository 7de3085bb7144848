"""A tree as rules, SQL, Python or Graphviz. Names and labels always stay text."""

import datetime
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctreemi._core import kernels
from ctreemi.data.columns import Variable
from ctreemi.data.encoding import decode, label
from ctreemi.data.functions import source_cut
from ctreemi.display.text import leaf_size_text, leaf_texts, split_texts
from ctreemi.display.wording import edge_conditions, leaf_conditions, surrogate_texts
from ctreemi.model.info import Info
from ctreemi.model.leaves import LeafSummary
from ctreemi.model.structure import Structure

_DEEPEST_SQL = 1000  # the text can grow with the square of the depth
_PYTHON = '''\
from datetime import date, datetime, timedelta, timezone


def {name}(row):
    """Return the id of the leaf that a row, a mapping from column to value, falls in."""
    # For each split: its rules in order, and the child for a row that none of them places.
    # A rule is (column, cut, child at or below it, child above it), or (column, child by level).
    splits = {{
{splits}
    }}
    node = 1
    while node in splits:
        rules, node = splits[node]
        for column, test, *sides in rules:
            value = row[column]
            if value is None or repr(value) == "<NA>" or value != value:
                continue
            if isinstance(value, date) and not isinstance(value, datetime):
                value = datetime(value.year, value.month, value.day)
            child = sides[bool(value > test)] if sides else test.get(value, test.get(str(value)))
            if child is not None:
                node = child
                break
    return node
'''


class Rule(NamedTuple):
    """A primary or surrogate split on the source column, leading to node ids."""

    variable: Variable
    children: dict[Any, int]  # by level; or by False and True, for whether it is above the cut
    cut: Any = None


def node_rules(structure: Structure, node: int) -> tuple[list[Rule], int]:
    """The rules in the order in which they apply, and the child for what none places."""
    record, ids = structure.nodes[node], [child + 1 for child in structure.children(node)]
    if record["policy"] == kernels.Policy.RANDOM:
        raise ValueError("missing='random' cannot be exported: its draws depend on row positions.")
    if record["policy"] == kernels.Policy.DISTRIBUTE:
        raise ValueError(
            "missing='distribute' cannot be exported: it puts a row in several leaves."
        )
    splits = [(record, ids)]
    splits += [(one, ids[:: -1 if one["reversed"] else 1]) for one in structure.surrogates_of(node)]
    return [_rule(structure, *split) for split in splits], ids[record["default_child"]]


def _rule(structure: Structure, split: Any, ids: list[int]) -> Rule:
    variable = structure.predictors[split["variable"]]
    if variable.is_categorical:
        sides = zip(variable.levels, structure.level_children(split), strict=True)
        return Rule(variable, {_plain(level): ids[side] for level, side in sides if side >= 0})
    if math.isinf(split["threshold"]):  # every value goes left, so any cut will do
        cut, ids = 0.0, ids[:1] * 2
    else:
        cut = source_cut(variable, float(split["threshold"]))
    return Rule(variable, dict(enumerate(ids)), _plain(decode(variable, np.array([cut]))[0]))


def _plain(value: Any) -> Any:
    """As a built-in value whose repr is a literal."""
    if isinstance(value, pd.Timestamp):
        return (value.tz_convert("UTC") if value.tz else value).to_pydatetime()
    if isinstance(value, pd.Timedelta):
        return value.round("us").to_pytimedelta()
    value = value.item() if isinstance(value, np.generic) else value
    is_literal = type(value) in (bool, int) or (type(value) is float and math.isfinite(value))
    return value if is_literal else label(value)


def as_rules(structure: Structure, info: Info, summaries: Sequence[LeafSummary]) -> str:
    for node in structure.inner_nodes:
        node_rules(structure, node)
    parts = zip(
        structure.leaves, leaf_conditions(structure), leaf_texts(structure, summaries), strict=True
    )
    lines = [
        f"[{leaf + 1}] if {conditions}: {outcome} ({leaf_size_text(structure, info, leaf)})"
        for leaf, conditions, outcome in parts
    ]
    edges = edge_conditions(structure)
    for node in structure.inner_nodes.tolist():
        default = list(structure.children(node))[structure.nodes["default_child"][node]]
        steps = [f"{text} counts as {edges[node + 1]}" for text in surrogate_texts(structure, node)]
        steps.append(f"take {edges[default]._replace(or_missing=False)}")
        name = structure.split_variable(node).name
        lines.append(f"At [{node + 1}], if {name} is missing or new: {'; else '.join(steps)}")
    return "\n".join(lines)


def as_python(structure: Structure, name: str) -> str:
    if not name.isidentifier():
        raise ValueError(f"name must be a Python identifier, not {name!r}.")
    lines = []
    for node in structure.inner_nodes.tolist():
        rules, default = node_rules(structure, node)
        listed = ", ".join(map(_python_rule, rules))
        lines.append(f"        {node + 1}: ([{listed}], {default}),")
    return _PYTHON.format(name=name, splits="\n".join(lines))


def _python_rule(rule: Rule) -> str:
    column = _python_value(_plain(rule.variable.column_name))
    if rule.cut is not None:
        return f"({column}, {_python_value(rule.cut)}, {rule.children[0]}, {rule.children[1]})"
    pairs = ", ".join(f"{_python_value(level)}: {child}" for level, child in rule.children.items())
    return f"({column}, {{{pairs}}})"


def _python_value(value: Any) -> str:
    in_time = isinstance(value, datetime.datetime | datetime.timedelta)
    return repr(value).replace("datetime.", "") if in_time else repr(value)


def as_sql(structure: Structure) -> str:
    """One flat CASE, since databases limit how deeply they nest."""
    if structure.nodes["depth"].max() > _DEEPEST_SQL:
        raise ValueError(f"to_sql takes a depth of {_DEEPEST_SQL:,} at most. Set maxdepth.")
    paths: dict[int, list[str]] = {1: []}
    for node in structure.inner_nodes.tolist():
        rules, default = node_rules(structure, node)
        cases = " ".join(case for rule in rules for case in _sql_cases(rule))
        for child in structure.children(node):
            paths[child + 1] = [*paths[node + 1], f"CASE {cases} ELSE {default} END = {child + 1}"]
    if len(paths) == 1:
        return "1"
    joint = "\n   AND "
    whens = (f"  WHEN {joint.join(paths[leaf])}\n  THEN {leaf}" for leaf in structure.leaves + 1)
    return "\n".join(["CASE", *whens, "END"])


def _sql_cases(rule: Rule) -> list[str]:
    column = '"' + str(rule.variable.column_name).replace('"', '""') + '"'
    if rule.cut is not None:
        cut = _sql_value(rule.cut)
        return [
            f"WHEN {column} {sign} {cut} THEN {rule.children[k]}"
            for k, sign in enumerate(("<=", ">"))
        ]
    by_child: dict[int, list[str]] = {}
    for level, child in rule.children.items():
        by_child.setdefault(child, []).append(_sql_value(level))
    return [f"WHEN {column} IN ({', '.join(v)}) THEN {child}" for child, v in by_child.items()]


def _sql_value(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.timedelta):
        return repr(value.total_seconds())
    if isinstance(value, int | float):
        return repr(value)
    return "'" + str(value).replace("'", "''") + "'"


def as_graphviz(structure: Structure, info: Info, summaries: Sequence[LeafSummary]) -> str:
    splits, leaves = iter(split_texts(structure, info)), iter(leaf_texts(structure, summaries))
    lines = ["digraph tree {"]
    for node, record in enumerate(structure.nodes):
        if record["variable"] < 0:
            shape, texts = "box", [next(leaves), leaf_size_text(structure, info, node)]
        else:
            shape, texts = "ellipse", [str(structure.split_variable(node).name), next(splits)]
        lines.append(f"  {node + 1} [shape={shape}, label={_dot_text(f'[{node + 1}]', *texts)}];")
    for child, condition in sorted(edge_conditions(structure).items()):
        parent = structure.nodes["parent"][child]
        lines.append(f"  {parent + 1} -> {child + 1} [label={_dot_text(condition.values_text())}];")
    return "\n".join([*lines, "}"])


def _dot_text(*lines: str) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'
