"""Opening what `save` wrote."""

from ctreemi._base.writing import PathLike
from ctreemi._data.imputations import Imputations
from ctreemi._forest.forest import Forest
from ctreemi._io.saved.archive import opened
from ctreemi._io.saved.forests import unpack_forest
from ctreemi._io.saved.imputations import unpack_imputations
from ctreemi._io.saved.trees import unpack_tree
from ctreemi._tree.tree import Tree


def load(path: PathLike) -> Tree | Forest | Imputations:
    """Open a saved tree or forest, or saved imputations. No code in the file is ever run.

    Parameters
    ----------
    path : str or Path
        A file that `save` wrote, in this release or an earlier one.

    Returns
    -------
    Tree, Forest or Imputations
        Whichever the file holds.

    Examples
    --------
    >>> import ctreemi
    >>> air = ctreemi.datasets.airquality()
    >>> ctreemi.ctree("Ozone ~ .", air).save("tree.ctreemi")
    >>> ctreemi.load("tree.ctreemi").n_leaves
    5
    """
    with opened(path) as (kind, saved):
        if kind == "forest":
            return unpack_forest(saved)
        return unpack_tree(saved) if kind == "tree" else unpack_imputations(saved)
