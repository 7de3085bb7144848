"""The results that a table or a report is made from."""

from typing import TypeAlias

from ctreemi._inference.confirmation import Confirmation
from ctreemi._inference.holdout import Discovery
from ctreemi._tree.tree import Tree

Result: TypeAlias = Tree | Confirmation | Discovery


def parts_of(result: Result) -> tuple[Tree, Confirmation | None]:
    if isinstance(result, Tree):
        return result, None
    if isinstance(result, Discovery):
        return result.tree, result.confirmation
    if isinstance(result, Confirmation):
        return result.tree, result
    raise TypeError(
        "This needs a Tree, a Confirmation or the result of discover_confirm, "
        f"not {type(result).__name__}."
    )
