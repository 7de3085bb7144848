"""A tree as rules or Graphviz. Names and labels always stay text."""

from collections.abc import Sequence

from ctreemi._tree.info import Info
from ctreemi._tree.render.conditions import edge_conditions, leaf_conditions, surrogate_texts
from ctreemi._tree.render.split_rules import node_rules
from ctreemi._tree.render.text import leaf_texts, split_texts
from ctreemi._tree.responses.base import Summary
from ctreemi._tree.structure import NO_SHORT_CUTS, Structure


def as_rules(structure: Structure, info: Info, summaries: Sequence[Summary]) -> str:
    structure = structure._replace(short_cuts=NO_SHORT_CUTS)  # rules are for new rows too
    for node in structure.inner_nodes:
        node_rules(structure, node)
    parts = zip(
        structure.leaves,
        leaf_conditions(structure),
        leaf_texts(structure, summaries),
        info.leaf_size_texts(structure),
        strict=True,
    )
    lines = [
        f"[{leaf + 1}] if {conditions}: {outcome} ({size})"
        for leaf, conditions, outcome, size in parts
    ]
    edges = edge_conditions(structure)
    for node in structure.inner_nodes.tolist():
        default = list(structure.children(node))[structure.nodes["default_child"][node]]
        steps = [f"{text} counts as {edges[node + 1]}" for text in surrogate_texts(structure, node)]
        steps.append(f"take {edges[default]._replace(or_missing=False)}")
        name = structure.split_variable(node).name
        lines.append(f"At [{node + 1}], if {name} is missing or new: {'; else '.join(steps)}")
    return "\n".join(lines)


def as_graphviz(structure: Structure, info: Info, summaries: Sequence[Summary]) -> str:
    splits, leaves = iter(split_texts(structure, info)), iter(leaf_texts(structure, summaries))
    lines, sizes = ["digraph tree {"], iter(info.leaf_size_texts(structure))
    for node, record in enumerate(structure.nodes):
        if record["variable"] < 0:
            shape, texts = "box", [next(leaves), next(sizes)]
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
