"""Stack/M (Sherlock et al. 2026): grow on the stack, then divide each test by M."""

import sys
from collections.abc import Sequence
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
)
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import Table
from ctreemi._fit.ctree import fit_ctree
from ctreemi._fit.growth import check_for_imputations, grow, on_the_stack
from ctreemi._tree.controls import read_controls
from ctreemi._tree.info import Info, StackedInfo, UncorrectedInfo, chi_square_p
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
    seed: Seed = None,
    **control: Any,
) -> Tree:
    """Grow one tree on M imputations by Stack/M (Sherlock et al. 2026), as R's ctreeMI does.

    Its p-values are approximate, and it splits more often than `alpha` says.

    `data` is an `Imputations`, a list of completed tables or mice's long table; `m` picks the first
    m imputations. `scale_minsize` multiplies `minsplit` and `minbucket` by M. `verbose` writes one
    line to stderr. `prune=False` gives the uncorrected tree, which `prune_stack_m` takes.
    """
    source = imputations_or_table(data)
    if isinstance(source, pd.DataFrame):
        design = design_of_table(formula, source, blocks=blocks)
    else:
        design = design_of_imputations(formula, ImputedColumns(source, m), blocks=blocks)
    tree = fit_stacked(design, alpha, scale_minsize, prune, control, seed)
    if verbose and isinstance(tree.info, StackedInfo):
        print(
            f"Stack/M on {design.m} imputations of {design.n:,} rows kept "
            f"{tree.info.n_splits_after} of {tree.info.n_splits_before} splits.",
            file=sys.stderr,
        )
    return tree


def fit_stacked(
    design: Design,
    alpha: float,
    scale_minsize: bool,
    prune: bool,
    control: dict[str, Any],
    seed: Seed,
) -> Tree:
    alpha = proportion("alpha", alpha)
    scale = design.m if flag("scale_minsize", scale_minsize) else 1
    controls = read_controls(control | {"alpha": alpha})
    check_for_imputations(controls, "Stack/M")
    if design.m == 1:
        warn("There is only one table, so this is a plain ctree.", SingleTableWarning)
        return fit_ctree(design, control | {"alpha": alpha}, seed=seed)
    controls = on_the_stack(controls, scale)._replace(testtype="univariate")
    options = {"m": design.m, "alpha": alpha, "scale_minsize": scale_minsize, **control}
    if not flag("prune", prune):
        return Tree(*grow(design, controls, options | {"prune": False}, UncorrectedInfo, seed=seed))
    return _correct(*grow(design, controls, options, UncorrectedInfo, seed=seed))


def stack_imputations(data: Imputations | Sequence[Table]) -> pd.DataFrame:
    """Step 1: the M completed tables, one under another, numbered from 1 in the column `.imp`."""
    imputations = data if isinstance(data, Imputations) else Imputations.from_frames(data)
    return imputations.to_long(include_original=False).drop(columns=".id")


def rescale_statistic(statistic: ArrayLike, m: int, df: ArrayLike = 1) -> Rescaled:
    """Step 3: a stacked chi-square statistic divided by m, and its p-value on the same df."""
    values, freedom = np.asarray(statistic, np.float64), np.asarray(df, np.float64)
    if not np.all(values >= 0):
        raise ValueError("statistic must be a number that is not negative.")
    if not np.all((freedom >= 1) & (freedom < 1e9) & (freedom == np.floor(freedom))):
        raise ValueError("df must be a whole number, at least 1.")
    rescaled = values / whole_number("m", m, 1)
    return Rescaled(rescaled[()], chi_square_p(rescaled, freedom)[()])


def prune_stack_m(tree: Tree, m: int | None = None, alpha: float | None = None) -> Tree:
    """Steps 3 and 4: keep each split that passes the rescaled test, or has one below it that does.

    `tree` is from `ctree_stacked(prune=False)`, whose m and alpha are the defaults, or from `ctree`
    on a stack.
    """
    if not isinstance(tree, Tree) or type(tree.info) not in (Info, UncorrectedInfo):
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
    )
    return _correct(tree.structure, info)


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
