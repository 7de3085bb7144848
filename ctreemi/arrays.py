"""Trees from plain arrays, with no formula and no frame: the quickest way in for a simulation.

The predictors are named x0, x1, ... and the outcome y. NaN is a hole.
"""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctreemi._base.checks import IncompleteWarning, warn, whole_number
from ctreemi._base.parallel import Seed, task_seeds
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Variable
from ctreemi._data.compacting import MOST_IMPUTATIONS
from ctreemi._data.design import Design
from ctreemi._data.encoding import decode, encode
from ctreemi._data.functions import as_nominal
from ctreemi._data.sampling import SamplingPlan
from ctreemi._data.tables import as_array
from ctreemi._fit import calibrated
from ctreemi._fit.case_weights import case_counts
from ctreemi._fit.ctree import fit_ctree
from ctreemi._fit.stack_m import fit_stacked
from ctreemi._impute.chained import DEFAULT_SWEEPS, impute_columns
from ctreemi._impute.settings import MOST_PREDICTORS, Settings
from ctreemi._tree.tree import Tree

__all__ = ["ctree", "ctree_mi", "ctree_stacked"]


def ctree(
    X: ArrayLike,
    y: ArrayLike,
    *,
    nominal: Collection[int] = (),
    classes: bool = False,
    weights: ArrayLike | None = None,
    weights_are_counts: bool = False,
    seed: Seed = None,
    **control: Any,
) -> Tree:
    """`ctreemi.ctree` for arrays.

    Parameters
    ----------
    X : array-like
        The predictors, as n x p. NaN is a hole.
    y : array-like
        The outcome, as n or n x outcomes.
    nominal : collection of int
        The columns of X whose values are labels.
    classes : bool
        Whether the values of y are labels.
    weights : array-like, optional
        Case counts, which are whole numbers.
    weights_are_counts : bool
        Take `weights` as counts, though they have fractions or look like a survey's.
    seed : int or Generator, optional
        Makes the controls that draw at random repeatable.
    **control
        Settings of growth such as `minbucket` and `maxdepth`, as for `ctreemi.ctree`.

    Returns
    -------
    Tree
        Its predictors are named x0, x1, ... and its outcome y.

    Examples
    --------
    >>> import numpy as np
    >>> from ctreemi import arrays
    >>> X = np.random.default_rng(1).normal(size=(200, 3))
    >>> arrays.ctree(X, X[:, 0] > 0).n_leaves
    2
    """
    design = _design(_numbers(X, "n x p")[None], np.asarray(y)[None], nominal, classes)
    counts = None
    if weights is not None:
        columns = (column.values for column in design.outcomes + design.predictors)
        counts = case_counts(as_array(weights, design.n, "weights"), columns, weights_are_counts)
    return fit_ctree(design, control, counts, seed)


def ctree_stacked(
    X: ArrayLike,
    y: ArrayLike,
    alpha: float = 0.05,
    scale_minsize: bool = True,
    *,
    nominal: Collection[int] = (),
    classes: bool = False,
    prune: bool = True,
    center_by: ArrayLike | None = None,
    seed: Seed = None,
    **control: Any,
) -> Tree:
    """`ctreemi.ctree_stacked` for arrays.

    Parameters
    ----------
    X : array-like
        The completed predictors, as M x n x p.
    y : array-like
        The outcome, as n, M x n or M x n x outcomes.
    alpha : float
        The level of the test that a split must pass.
    scale_minsize : bool
        Multiply `minsplit` and `minbucket` by M, so that they count original rows.
    nominal : collection of int
        The columns of X whose values are labels.
    classes : bool
        Whether the values of y are labels.
    prune : bool
        False gives the uncorrected tree, which `prune_stack_m` takes.
    center_by : array-like, optional
        Each row's group, on whose mean the outcome is centred.
    seed : int or Generator, optional
        Makes the controls that draw at random repeatable.
    **control
        Settings of growth such as `minbucket` and `maxdepth`, as for `ctreemi.ctree`.

    Returns
    -------
    Tree
        Its predictors are named x0, x1, ... and its outcome y.

    Examples
    --------
    >>> import numpy as np
    >>> from ctreemi import arrays
    >>> X = np.random.default_rng(1).normal(size=(200, 3))
    >>> arrays.ctree_stacked([X, X, X], X[:, 0] > 0).n_leaves
    2
    """
    cube, outcome = _numbers(X, "M x n x p"), np.asarray(y)
    design = _design(cube, outcome[None] if outcome.ndim == 1 else outcome, nominal, classes)
    if any(column.has_holes_left() for column in design.outcomes + design.predictors):
        warn("The imputations in X or y still have holes.", IncompleteWarning)
    return fit_stacked(design, alpha, scale_minsize, prune, control, seed, center_by)


def ctree_mi(
    X: ArrayLike,
    y: ArrayLike,
    m: int = 30,
    alpha: float = 0.05,
    *,
    nominal: Collection[int] = (),
    classes: bool = False,
    cluster: ArrayLike | None = None,
    survey_weights: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    seed: Seed = None,
    **control: Any,
) -> Tree:
    """`ctreemi.ctree_mi` for arrays, which it imputes.

    Parameters
    ----------
    X : array-like
        The predictors, as n x p. NaN is a hole.
    y : array-like
        The outcome, as n or n x outcomes.
    m : int
        How many imputations to make.
    alpha : float
        The level of the test that a split must pass.
    nominal : collection of int
        The columns of X whose values are labels.
    classes : bool
        Whether the values of y are labels.
    cluster, survey_weights, strata : array-like, optional
        The rows' design, as for `ctreemi.ctree_mi`.
    seed : int or Generator, optional
        Makes the imputations, and so the tree, repeatable.
    **control
        Settings of growth such as `minbucket` and `maxdepth`, as for `ctreemi.ctree`.

    Returns
    -------
    Tree
        Its predictors are named x0, x1, ... and its outcome y.

    Examples
    --------
    >>> import numpy as np
    >>> from ctreemi import arrays
    >>> X = np.random.default_rng(1).normal(size=(200, 3))
    >>> X[:20, 1] = np.nan
    >>> arrays.ctree_mi(X, X[:, 0] > 0, seed=1).n_leaves
    2
    """
    design = _design(_numbers(X, "n x p")[None], np.asarray(y)[None], nominal, classes)
    # The tree shares the imputations' values, so those must not be views of X.
    columns = [column.own_copy() for column in design.predictors + design.outcomes]
    if (plan := SamplingPlan(cluster, survey_weights, strata)).is_given:
        parts = {
            argument: as_array(part, design.n, argument)
            for argument, part in plan._asdict().items()
            if part is not None
        }
        table = {variable.name: decode(variable, values) for variable, values, *_ in columns}
        return calibrated.ctree_mi(design.formula, table, m, alpha, seed=seed, **parts, **control)
    p, every = len(design.predictors), range(len(columns))
    settings = Settings(
        outcomes=every[p:], never_gates=every[p:], named=every, most_predictors=MOST_PREDICTORS
    )
    seeds = task_seeds(seed, whole_number("m", m, 2, MOST_IMPUTATIONS))
    imputed, _, origin = impute_columns(columns, settings, DEFAULT_SWEEPS, seeds, 1, None)
    design = design._replace(predictors=imputed[:p], outcomes=imputed[p:], m=m, origin=origin)
    return calibrated.fit_calibrated(design, alpha, control, seed)


def _numbers(X: ArrayLike, shape: str) -> NDArray[Any]:
    array = np.asarray(X)
    if array.ndim != 1 + shape.count("x") or array.dtype.kind not in "fiub":
        raise ValueError(
            f"X must hold numbers in the shape {shape}, not {array.dtype} in {array.shape}."
        )
    return array


def _design(X: NDArray[Any], y: NDArray[Any], nominal: Collection[int], classes: bool) -> Design:
    m, n, p = X.shape
    if y.ndim not in (2, 3) or y.shape[1] != n or len(y) not in (1, m):
        raise ValueError(f"y must have a value for each of X's {n:,} rows, in each imputation.")
    by_column = np.ascontiguousarray(X.transpose(2, 0, 1), np.float64)
    predictors = [_column(variable, by_column[v]) for v, variable in enumerate(_variables(p))]
    for v in {whole_number("Each column in nominal", v, 0, p - 1) for v in nominal}:
        predictors[v] = as_nominal(predictors[v])
    named = {"y": y} if y.ndim == 2 else {f"y{k}": y[:, :, k] for k in range(y.shape[2])}
    outcomes = []
    for name, copies in named.items():
        variable, values, *_ = encode(name, copies.ravel())
        outcome = _column(variable, values.reshape(copies.shape))
        outcomes.append(as_nominal(outcome) if classes else outcome)
    return Design(" + ".join(named) + " ~ .", outcomes, predictors, n, m)


@lru_cache(maxsize=8)  # a simulation fits one shape many times
def _variables(p: int) -> tuple[Variable, ...]:
    return tuple(Variable(f"x{v}") for v in range(p))


def _column(variable: Variable, copies: NDArray[np.float64]) -> Column:
    if len(copies) == 1:
        return Column(variable, copies[0])
    return Column(variable, *kernels.compact(copies, copies.shape[1]))
