"""Levels and conditions in the words of the user's file."""

from ctreemi._data.columns import Variable
from ctreemi._data.encoding import label
from ctreemi._tree.render.conditions import edge_conditions, leaf_conditions
from ctreemi._tree.tree import Tree
from ctreemi._tree.value_text import level_text, value_label, variable_label


def level_of(variable: Variable, level: object) -> str:
    return value_label(variable, level) or label(level)


def term_texts(tree: Tree) -> dict[str, str]:
    """By the names of a model tree's slopes."""
    texts = {}
    if (model := tree.structure.model) is not None:
        for one in model.coefficients:
            variable = model.terms[one.term].variable
            level = "" if one.level is None else f" = {level_text(variable, one.level, True)}"
            texts[model.name_of(one)] = variable_label(variable) + level
    return texts


def edge_texts(tree: Tree) -> dict[int, str]:
    edges = edge_conditions(tree.structure)
    return {node: _typeset(one.text(labelled=True)) for node, one in edges.items()}


def leaf_texts(tree: Tree) -> list[str]:
    return [_typeset(text) for text in leaf_conditions(tree.structure, labelled=True)]


def _typeset(text: str) -> str:
    return text.replace(" <= ", " \u2264 ")
