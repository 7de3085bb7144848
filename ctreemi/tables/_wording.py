"""Levels and conditions in the words of the user's file."""

from ctreemi._data.columns import Variable
from ctreemi._data.encoding import label
from ctreemi._tree.render.conditions import edge_conditions, leaf_conditions
from ctreemi._tree.tree import Tree
from ctreemi._tree.value_text import value_label


def level_of(variable: Variable, level: object) -> str:
    return value_label(variable, level) or label(level)


def edge_texts(tree: Tree) -> dict[int, str]:
    edges = edge_conditions(tree.structure)
    return {node: _typeset(one.text(labelled=True)) for node, one in edges.items()}


def leaf_texts(tree: Tree) -> list[str]:
    return [_typeset(text) for text in leaf_conditions(tree.structure, labelled=True)]


def _typeset(text: str) -> str:
    return text.replace(" <= ", " \u2264 ")
