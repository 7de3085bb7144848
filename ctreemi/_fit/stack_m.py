"""Stack/M (Sherlock et al. 2026): grow on the stack, then divide each test by M."""

import sys
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ctreemi._base.checks import SingleTableWarning, flag, proportion, warn, whole_number
from ctreemi._base.parallel import Seed
from ctreemi._core import kernels
from ctreemi._data.design import (
    Design,
    ImputedColumns,
    design_of_imputations,
    design_of_table,
    imputations_or_table,
    reserved_name,
)
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import Table, column_or_array
from ctreemi._fit.centring import centred
from ctreemi._fit.ctree import fit_ctree
from ctreemi._fit.growth import check_for_imputations, grow, on_the_stack, training_for_guides
from ctreemi._fit.independence import warn_of_groups, warn_of_groups_in, warn_of_ignored_design
from ctreemi._fit.model_trees import controls_for, with_model
from ctreemi._fit.twins import with_twins
from ctreemi._tree.controls import read_controls
from ctreemi._tree.info import UNNAMED_GROUPS, Info, StackedInfo, UncorrectedInfo, chi_square_p
from ctreemi._tree.members import merger_of
from ctreemi._tree.short_cuts import with_short_cuts
from ctreemi._tree.structure import Structure
from ctreemi._tree.tree import Tree


class Rescaled(NamedTuple):
    statistic: Any
    p_value: Any


def ctree_stacked(
    formula: str,
    data: Imputations | Sequence[Table] | Table,
    m: int | None = None,
    alpha: float = 0.05,
    scale_minsize: bool = True,
    verbose: bool = True,
    *,
    prune: bool = True,
    blocks: Any = None,
    family: str | None = None,
    parm: Hashable | Sequence[Hashable] = None,
    center_by: Any = None,
    seed: Seed = None,
    **control: Any,
) -> Tree:
    """Grow one tree on M imputations by Stack/M (Sherlock et al. 2026), as R's ctreeMI does.

    Its p-values are approximate, and it splits more often than `alpha` says.

    Parameters
    ----------
    formula : str
        The outcomes and predictors, as in "y ~ a + b", "y1 + y2 ~ . - id" or "Surv(time, event) ~
        .".
    data : Imputations, list of tables or table
        The completed tables, or mice's long table of them.
    m : int, optional
        Use only the first m imputations.
    alpha : float
        The level of the test that a split must pass.
    scale_minsize : bool
        Multiply `minsplit` and `minbucket` by M, so that they count original rows.
    verbose : bool
        Write one line to stderr, of how many splits were kept.
    prune : bool
        False gives the uncorrected tree, which `prune_stack_m` takes.
    blocks : column name or array, optional
        Groups on which tests and cuts are conditional.
    family, parm
        For a model in each node, as in "y ~ arm + age | x1 + x2": "gaussian", "binomial", "poisson"
        or "cox", which follows the outcome by default; and the terms whose coefficients are tested,
        if not all. See docs/model-trees.md.
    center_by : column name or array, optional
        Groups, such as a few sites. In each imputation the outcome is centred on its group's mean,
        so the leaves and `predict` give distances from that mean. The outcome must be numbers, or
        two levels, which count as 0 and 1.
    seed : int or Generator, optional
        Makes the controls that draw at random repeatable.
    **control
        Settings of growth, as for `ctree`: `minsplit`, `minbucket`, `maxdepth` and the others in
        docs/trees.md. `nodesize`, `splittest`, and the maximum and Monte Carlo tests are refused.

    Returns
    -------
    Tree
        `info.node_stats` has the tests of the tree as it was grown.

    Examples
    --------
    >>> import ctreemi
    >>> air = ctreemi.datasets.airquality()
    >>> imputations = ctreemi.impute(air, m=5, seed=1)
    >>> ctreemi.ctree_stacked("Ozone ~ .", imputations, verbose=False).info.n_stacked
    765
    """
    read_controls(control)  # a design is refused before any warning that asks for one
    source = imputations_or_table(data)
    reserved, labels = reserved_name(center_by), center_by
    if isinstance(source, pd.DataFrame):
        design = design_of_table(formula, source, reserved, blocks)
        if reserved:
            labels = pd.Series(column_or_array(source, center_by, "center_by"), name=center_by)
        elif center_by is None:
            warn_of_groups_in(source, design)
    else:
        columns = ImputedColumns(source, m)
        left_out = reserved + columns.origin.design_columns
        design = design_of_imputations(formula, columns, left_out, blocks=blocks)
        if reserved:
            labels = pd.Series(columns.labels(center_by, "center_by"), name=center_by)
        if columns.origin.design:
            within_groups = center_by is not None or blocks is not None
            warn_of_ignored_design(columns.origin.design, within_groups)
        elif center_by is None:
            warn_of_groups(columns.names, columns.glance, design)
    tree = fit_stacked(
        with_model(design, family, parm), alpha, scale_minsize, prune, control, seed, labels
    )
    if verbose:
        for line in tree.info.verbose_lines():
            print(line, file=sys.stderr)
    return tree


def fit_stacked(
    design: Design,
    alpha: float,
    scale_minsize: bool,
    prune: bool,
    control: dict[str, Any],
    seed: Seed,
    center_by: Any = None,
) -> Tree:
    """`center_by` has a label for each row. A Series lends its name to the tree's wording."""
    alpha = proportion("alpha", alpha)
    scale = design.m if flag("scale_minsize", scale_minsize) else 1
    controls = read_controls(control | {"alpha": alpha})
    controls = controls_for(design, controls, control)
    check_for_imputations(controls, "Stack/M")
    centring = {}
    if center_by is not None:
        design, name = centred(design, center_by), getattr(center_by, "name", None)
        centring["center_by"] = UNNAMED_GROUPS if name is None else str(name)
    if design.m == 1:
        warn("There is only one table, so this is a plain ctree.", SingleTableWarning)
        tree = fit_ctree(design, control | {"alpha": alpha}, seed=seed)
        tree.info.options |= centring
        return tree
    controls = on_the_stack(controls, scale, testtype="univariate")
    options = {"m": design.m, "alpha": alpha, "scale_minsize": scale_minsize, **centring, **control}
    if not flag("prune", prune):
        options["prune"] = False
    design = with_twins(design)
    structure, info = grow(design, controls, options, UncorrectedInfo, seed=seed)
    info.training = training_for_guides(design.predictors, control)
    structure = with_short_cuts(structure, design.predictors)
    return _correct(structure, info) if prune else Tree(structure, info)


def stack_imputations(data: Imputations | Sequence[Table]) -> pd.DataFrame:
    """Step 1 of Stack/M: put the M completed tables one under another.

    Parameters
    ----------
    data : Imputations or list of tables
        The completed tables.

    Returns
    -------
    DataFrame
        The stack, with the imputations numbered from 1 in the column `.imp`.

    Examples
    --------
    >>> import ctreemi
    >>> air = ctreemi.datasets.airquality()
    >>> imputations = ctreemi.impute(air, m=5, seed=1)
    >>> len(ctreemi.stack_imputations(imputations))
    765
    """
    imputations = data if isinstance(data, Imputations) else Imputations.from_frames(data)
    return imputations.to_long(include_original=False).drop(columns=".id")


def rescale_statistic(statistic: ArrayLike, m: int, df: ArrayLike = 1) -> Rescaled:
    """Step 3 of Stack/M: divide a stacked chi-square statistic by m.

    Parameters
    ----------
    statistic : float or array-like
        As computed on the stack.
    m : int
        The number of imputations.
    df : int or array-like
        The degrees of freedom, which stay the same.

    Returns
    -------
    Rescaled
        The rescaled `statistic`, and its `p_value`.

    Examples
    --------
    >>> import ctreemi
    >>> round(float(ctreemi.rescale_statistic(38.4, m=10).p_value), 3)
    0.05
    """
    values, freedom = np.asarray(statistic, np.float64), np.asarray(df, np.float64)
    if not np.all(values >= 0):
        raise ValueError("statistic must be a number that is not negative.")
    if not np.all((freedom >= 1) & (freedom < 1e9) & (freedom == np.floor(freedom))):
        raise ValueError("df must be a whole number, at least 1.")
    rescaled = values / whole_number("m", m, 1)
    return Rescaled(rescaled[()], chi_square_p(rescaled, freedom)[()])


def prune_stack_m(tree: Tree, m: int | None = None, alpha: float | None = None) -> Tree:
    """Steps 3 and 4: keep each split that passes the rescaled test, or has one below it that does.

    Parameters
    ----------
    tree : Tree
        From `ctree_stacked(prune=False)`, or from `ctree` on a stack.
    m : int, optional
        The number of imputations in the stack; by default, the tree's.
    alpha : float, optional
        The level of the rescaled test; by default, the tree's.

    Returns
    -------
    Tree
        The Stack/M tree.

    Examples
    --------
    >>> import ctreemi
    >>> air = ctreemi.datasets.airquality()
    >>> imputations = ctreemi.impute(air, m=5, seed=1)
    >>> grown = ctreemi.ctree_stacked("Ozone ~ .", imputations, prune=False)
    >>> ctreemi.prune_stack_m(grown).n_leaves < grown.n_leaves
    True
    """
    if not isinstance(tree, Tree) or tree.info.is_corrected:
        raise ValueError("tree must be an uncorrected one, as ctree_stacked(prune=False) gives.")
    old = tree.info
    check_for_imputations(old.controls, "Stack/M")
    if m is None and old.m == 1:
        raise ValueError("m is needed: this tree does not know how many imputations it stacks.")
    m = old.m if m is None else whole_number("m", m, 1)
    alpha = old.alpha if alpha is None else proportion("alpha", alpha)
    options = {name: value for name, value in old.options.items() if name != "prune"}
    info = Info(
        old.formula,
        old.controls._replace(alpha=alpha),
        options | {"m": m, "alpha": alpha},
        m,
        old.n_original * old.m // m,
        old.n_dropped,
        old.outcome_dim,
        old.origin,
        old.blocked,
        n_skipped=old.n_skipped,
        training=old.training,
        saved_guides=old.saved_guides,
    )
    corrected = _correct(tree.structure, info)
    if len(tree.structure.members):
        return corrected
    merger = merger_of(tree.structure, corrected.structure, None)  # it was saved without its rows
    summaries = [summary.merged(merger) for summary in tree.summaries]
    return Tree(corrected.structure, corrected.info, summaries)


def _correct(grown: Structure, info: Info) -> Tree:
    corrected = kernels.prune_stack_m(grown.nodes, grown.tests, info.m, info.alpha)
    return Tree(
        grown._replace(nodes=corrected.nodes),
        StackedInfo(
            **vars(info),
            n_splits_before=corrected.n_splits_before,
            n_splits_after=corrected.n_splits_after,
            grown=grown,
            verdicts=corrected.verdicts,
        ),
    )
