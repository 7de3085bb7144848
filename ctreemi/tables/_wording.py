"""Variables and conditions in the words of the user's file."""

from ctreemi._data.columns import Variable
from ctreemi._data.encoding import label
from ctreemi._tree.render.conditions import edge_conditions, leaf_conditions
from ctreemi._tree.tree import Tree


def name_of(variable: Variable) -> str:
    return str(variable.description.label or variable.name)


def level_of(variable: Variable, level: object) -> str:
    return dict(variable.description.value_labels).get(level, label(level))


def edge_texts(tree: Tree) -> dict[int, str]:
    return {node: str(one) for node, one in edge_conditions(tree.structure).items()}


def leaf_texts(tree: Tree) -> list[str]:
    return list(leaf_conditions(tree.structure))
