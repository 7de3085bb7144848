"""The conditional inference tree of one table."""

from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from ctreemi._base.parallel import Seed
from ctreemi._data.columns import Floats
from ctreemi._data.design import Design, design_of_table, reserved_name
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import Table, as_frame, column_array, column_or_array
from ctreemi._fit.case_weights import case_counts, has_fractions
from ctreemi._fit.growth import grow
from ctreemi._fit.independence import warn_of_groups_in
from ctreemi._fit.model_trees import controls_for, with_model
from ctreemi._fit.twins import with_twins
from ctreemi._tree.controls import read_controls
from ctreemi._tree.info import Info
from ctreemi._tree.short_cuts import with_short_cuts
from ctreemi._tree.tree import Tree


def ctree(
    formula: str,
    data: Table,
    *,
    weights: Hashable | ArrayLike = None,
    weights_are_counts: bool = False,
    blocks: Hashable | ArrayLike = None,
    family: str | None = None,
    parm: Hashable | Sequence[Hashable] = None,
    seed: Seed = None,
    **control: Any,
) -> Tree:
    """Grow a conditional inference tree (Hothorn, Hornik and Zeileis 2006), as partykit does.

    Rows without an outcome are dropped, and counted in `info.n_dropped`.

    Parameters
    ----------
    formula : str
        The outcomes and predictors, as in "y ~ a + b", "y1 + y2 ~ . - id" or "Surv(time, event) ~
        .".
    data : table
        A pandas or Polars frame, an Arrow table or a dict of columns.
    weights : column name or array, optional
        Case counts, which are whole numbers. Survey weights belong in `ctree_mi`.
    weights_are_counts : bool
        Take `weights` as counts, though they have fractions or look like a survey's.
    blocks : column name or array, optional
        Groups on which tests and cuts are conditional.
    family, parm
        For a model in each node, as in "y ~ arm + age | x1 + x2": "gaussian", "binomial", "poisson"
        or "cox", which follows the outcome by default; and the terms whose coefficients are tested,
        if not all. See docs/model-trees.md.
    seed : int or Generator, optional
        Makes the controls that draw at random repeatable.
    **control
        Settings of growth, most under partykit's names. A variable may split a node if its adjusted
        p-value is below `alpha` (0.05). A node needs `minsplit` (20) rows to be split, and a child
        `minbucket` (7). `maxdepth` limits the depth. `missing` ("majority") places a row with a
        hole. docs/trees.md and docs/missing-values.md list them all.

    Returns
    -------
    Tree
        The fitted tree.

    Examples
    --------
    >>> import ctreemi
    >>> air = ctreemi.datasets.airquality()
    >>> ctreemi.ctree("Ozone ~ .", air, maxdepth=2).n_leaves
    4
    """
    if isinstance(data, (Imputations, list)):
        raise TypeError("ctree takes one table. For imputations, call ctree_mi or ctree_stacked.")
    frame: pd.DataFrame = as_frame(data)
    design = design_of_table(formula, frame, reserved_name(weights), blocks)
    counts = None
    if weights is not None:
        columns = (column_array(frame, i) for i in range(len(frame.columns)))
        given = column_or_array(frame, weights, "weights")
        counts = case_counts(given, columns, weights_are_counts)
    tree = fit_ctree(with_model(design, family, parm), control, counts, seed)
    warn_of_groups_in(frame, design)
    return tree


def fit_ctree(
    design: Design, control: dict[str, Any], counts: Floats | None = None, seed: Seed = None
) -> Tree:
    controls = controls_for(design, read_controls(control), control)
    draws_cases = controls.nodesize or controls.splittest or "montecarlo" in controls.testtype
    if draws_cases and counts is not None and has_fractions(counts):
        raise ValueError(
            "Monte Carlo tests, splittest and nodesize take whole cases, so weights must be whole "
            "numbers."
        )
    design = with_twins(design)
    structure, info = grow(design, controls, control, Info, counts, seed)
    return Tree(with_short_cuts(structure, design.predictors), info)
