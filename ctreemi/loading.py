"""Opening what `save` wrote."""

from ctreemi.data.archive import opened
from ctreemi.data.imputations import Imputations
from ctreemi.imputation.stored import unpack_imputations
from ctreemi.model.stored import unpack_tree
from ctreemi.tree import Tree
from ctreemi.writing import PathLike


def load(path: PathLike) -> Tree | Imputations:
    """Open a saved tree, or saved imputations. No code in the file is ever run."""
    with opened(path) as (kind, saved):
        return Tree(*unpack_tree(saved)) if kind == "tree" else unpack_imputations(saved)
