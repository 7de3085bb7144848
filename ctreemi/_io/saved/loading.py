"""Opening what `save` wrote."""

from ctreemi._base.writing import PathLike
from ctreemi._data.imputations import Imputations
from ctreemi._io.saved.archive import opened
from ctreemi._io.saved.imputations import unpack_imputations
from ctreemi._io.saved.trees import unpack_tree
from ctreemi._tree.tree import Tree


def load(path: PathLike) -> Tree | Imputations:
    """Open a saved tree, or saved imputations. No code in the file is ever run."""
    with opened(path) as (kind, saved):
        return Tree(*unpack_tree(saved)) if kind == "tree" else unpack_imputations(saved)
