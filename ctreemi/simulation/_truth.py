"""Tables drawn from a known tree, and how near a fitted tree comes to it."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctreemi._base.checks import number, one_of, proportion, whole_number
from ctreemi._base.limits import MOST_CELLS, at_most
from ctreemi._base.parallel import Seed, generator
from ctreemi._data.columns import Floats
from ctreemi._data.tables import column_or_array, frame_of_arrays
from ctreemi._inference.refitting import adjusted_rand_index
from ctreemi._tree.tree import Tree

OUTCOMES = ("numeric", "skewed", "binary", "nominal", "ordered", "survival", "count")
_MOST_PREDICTORS = 1_000_000
_QUARTILES = np.array([-0.6744897501960817, 0, 0.6744897501960817])
_DTYPES = {ordered: pd.CategoricalDtype(list("abcd"), ordered) for ordered in (False, True)}


class Split(NamedTuple):
    """A true tree, to draw tables from and to score fitted trees against.

    Parameters
    ----------
    variable : str
        The predictor that divides the rows.
    cut : float or collection
        Rows with `variable <= cut`, or with a level in `cut`, go left.
    left, right : Split or float
        Each child. A leaf is its mean.

    Examples
    --------
    >>> from ctreemi.simulation import Split, draw_table
    >>> truth = Split("x1", 0, left=0.0, right=Split("x2", 0, 1.0, 2.0))
    >>> draw_table(truth, 100, 3, seed=1).shape
    (100, 4)
    """

    variable: str
    cut: float | Collection[Any]
    left: Any
    right: Any


Truth: TypeAlias = Split | float
Baseline: TypeAlias = Truth | Mapping[str, float]  # or slopes, by predictor


def true_leaves(truth: Truth, table: pd.DataFrame) -> tuple[NDArray[np.intp], Floats]:
    """Each row's leaf, counted from the left, and that leaf's mean."""
    leaves = np.zeros(len(table), np.intp)
    means: list[float] = []
    pending = [(truth, np.ones(len(table), bool))]
    while pending:
        node, rows = pending.pop()
        if not isinstance(node, Split):
            leaves[rows] = len(means)
            means.append(float(node))
            continue
        values = column_or_array(table, node.variable, "The true tree")
        left = (
            pd.Series(values).isin(node.cut).to_numpy()
            if isinstance(node.cut, Collection)
            else values <= node.cut
        )
        pending += [(node.right, rows & ~left), (node.left, rows & left)]
    return leaves, np.array(means)[leaves]


def draw_table(
    truth: Truth,
    n: int,
    p: int,
    *,
    correlation: float = 0.3,
    nominal: Collection[str] = (),
    ordered: Collection[str] = (),
    outcome: str = "numeric",
    treated: float | None = None,
    baseline: Baseline = 0.0,
    seed: Seed = None,
) -> pd.DataFrame:
    """Draw predictors x1 to xp, and an outcome y around the true tree's means.

    The predictors are standard normal with equal correlations. Those in `nominal` and `ordered` are
    cut at their quartiles into levels a to d. A "numeric" or "skewed" y has noise of variance 1.
    For "binary", "ordered" and "nominal" the mean is a log odds. For "survival" it is minus the log
    hazard, and a column `event` is added; about a quarter of the times are censored. For
    "count" it is the log of a Poisson mean.

    Parameters
    ----------
    truth
        A `Split`, or one mean for all rows.
    n, p
        The numbers of rows and of predictors.
    correlation
        Between any two predictors.
    nominal, ordered
        The predictors to make categories of.
    outcome
        The kind of y, as above.
    treated
        For a trial: each row's chance of a 1 in the added column `arm`. The true tree's leaves are
        then the effects of that arm on the mean.
    baseline
        What is added to every row's mean, in both arms: another tree, or slopes by predictor.
    seed
        The same seed gives the same result.

    Returns
    -------
    pandas.DataFrame
        A complete table.

    Examples
    --------
    >>> truth = ctreemi.simulation.Split("x1", 0, 0.0, 3.0)
    >>> table = ctreemi.simulation.draw_table(truth, 200, 3, seed=1)
    >>> list(table)
    ['x1', 'x2', 'x3', 'y']
    """
    rng, n = generator(seed), whole_number("n", n, 1)
    x = correlated_normals(n, whole_number("p", p, 1, _MOST_PREDICTORS), correlation, rng)
    return table_around(
        truth, x, nominal, ordered, outcome, rng, 0.0, draw_arms(treated, n, rng), baseline
    )


def draw_arms(treated: float | None, n: int, rng: np.random.Generator) -> Floats | None:
    if treated is None:
        return None
    return (rng.random(n) < proportion("treated", treated)).astype(np.float64)


def predictor_names(p: int) -> list[str]:
    return [f"x{j + 1}" for j in range(whole_number("p", p, 1, _MOST_PREDICTORS))]


def correlated_normals(n: int, p: int, correlation: float, rng: np.random.Generator) -> Floats:
    """As p x n."""
    shared = number("correlation", correlation, 0, 1)
    at_most("n times p", n * p, MOST_CELLS)
    common, own = rng.standard_normal(n), rng.standard_normal((p, n))
    return np.asarray(np.sqrt(shared) * common + np.sqrt(1 - shared) * own)


def table_around(
    truth: Truth,
    x: Floats,
    nominal: Collection[str],
    ordered: Collection[str],
    outcome: str,
    rng: np.random.Generator,
    shift: Floats | float,
    arm: Floats | None,
    baseline: Baseline,
) -> pd.DataFrame:
    """The predictors, and an outcome drawn around the true means times any `arm`, shifted."""
    names, n = predictor_names(len(x)), x.shape[1]
    for name in (*nominal, *ordered):
        one_of("Each of nominal and ordered", name, names)
    arrays = [
        pd.Categorical.from_codes(
            _QUARTILES.searchsorted(values), dtype=_DTYPES[name in ordered], validate=False
        )
        if name in nominal or name in ordered
        else values
        for name, values in zip(names, x, strict=True)
    ]
    table = frame_of_arrays(arrays, _header(*names), pd.RangeIndex(n))
    mean = true_leaves(truth, table)[1]
    if arm is not None:
        mean, arrays, names = mean * arm, [*arrays, arm], [*names, "arm"]
    if isinstance(baseline, Mapping):
        for name, slope in baseline.items():
            mean += slope * x[names.index(one_of("Each name in baseline", name, names[: len(x)]))]
    elif baseline:
        mean += true_leaves(baseline, table)[1]
    outcomes = _outcomes(mean + shift, one_of("outcome", outcome, OUTCOMES), rng)
    return frame_of_arrays([*arrays, *outcomes.values()], _header(*names, *outcomes), table.index)


@lru_cache(maxsize=16)
def _header(*names: str) -> "pd.Index[str]":
    return pd.Index(names)


def _outcomes(mean: Floats, kind: str, rng: np.random.Generator) -> dict[str, Any]:
    n = len(mean)
    if kind == "numeric":
        return {"y": mean + rng.standard_normal(n)}
    if kind == "skewed":
        return {"y": mean + rng.standard_exponential(n) - 1}
    if kind == "count":
        return {"y": rng.poisson(np.exp(mean)).astype(np.float64)}
    if kind == "survival":
        time, end = rng.exponential(np.exp(mean)), rng.exponential(3 * np.exp(mean.mean()), n)
        return {"y": np.minimum(time, end), "event": time <= end}
    if kind == "nominal":
        codes = np.argmax(np.outer(mean, [0, 1, -1]) + rng.gumbel(size=(n, 3)), axis=1)
    else:
        codes = np.digitize(mean + rng.logistic(size=n), [0] if kind == "binary" else [-0.7, 0.7])
    levels = _header(*("ab" if kind == "binary" else "abc"))
    return {"y": pd.Categorical.from_codes(codes, levels, ordered=kind == "ordered")}


def score_tree(tree: Tree, truth: Truth, table: pd.DataFrame) -> dict[str, float]:
    """Measure a fitted tree against the truth, on a complete table such as a fresh draw.

    `false_splits` counts the splits that the true tree does not call for where they stand, and
    `exact` is 1 if there is none and no true split is left out; neither judges the cuts. `ari`
    compares the partitions. `error` is the mean squared error of prediction for a numeric outcome,
    and the share misclassified for classes; survival has none. For a model tree, `truth` is the
    tree of effects.

    Parameters
    ----------
    tree
        A tree that was fitted to a table from `truth`.
    truth
        A `Split`, or one mean for all rows.
    table
        The rows on which to compare them.

    Returns
    -------
    dict
        The measures, by name.

    Examples
    --------
    >>> truth = ctreemi.simulation.Split("x1", 0, 0.0, 3.0)
    >>> table = ctreemi.simulation.draw_table(truth, 200, 3, seed=1)
    >>> scores = ctreemi.simulation.score_tree(ctreemi.ctree("y ~ .", table), truth, table)
    """
    false, lacking = _compare(tree, truth)
    nodes = tree.apply(table) - 1
    scores = {
        "false_splits": false,
        "any_false": float(false > 0),
        "exact": float(false == lacking == 0),
        "leaves": tree.n_leaves,
        "ari": adjusted_rand_index(nodes, true_leaves(truth, table)[0]),
    }
    if len(tree.structure.outcomes) == 1:
        (response,) = tree.structure.responses
        given = column_or_array(table, response.variable.column_name, "The tree")
        scores["error"] = response.prediction_error(tree.predict(table).to_numpy(), given)
    return scores


def _compare(tree: Tree, truth: Truth) -> tuple[int, int]:
    """The false splits, and the leaves in which true splits remain."""
    structure, remaining, false, lacking = tree.structure, {0: truth}, 0, 0
    for node, v in enumerate(structure.nodes["variable"].tolist()):
        rest = remaining.pop(node)
        if v < 0:
            lacking += isinstance(rest, Split)
            continue
        name, cut = structure.predictors[v].column_name, structure.nodes["threshold"][node]
        sides = [_given(rest, name, cut, side) for side in (0, 1)]
        false += sides[0] == rest
        for k, child in enumerate(structure.children(node)):
            remaining[child] = sides[min(k, 1)]
    return false, lacking


def _given(truth: Truth, variable: Any, cut: float, side: int) -> Truth:
    """What is left of the truth on one side of its highest splits on this variable.

    Where one follows another, as in a U shape, the fitted cut stands for the nearer.
    """
    if not isinstance(truth, Split):
        return truth
    sides = [truth.left, truth.right]
    if truth.variable != variable:
        left, right = (_given(child, variable, cut, side) for child in sides)
        return truth._replace(left=left, right=right)
    for k, child in enumerate(sides):
        if _distance(child, variable, cut) < _distance(truth, variable, cut):
            sides[k] = _given(child, variable, cut, side)
            if side != k:
                return truth._replace(left=sides[0], right=sides[1])
    rest: Truth = sides[side]
    return rest


def _distance(truth: Truth, variable: Any, cut: float) -> float:
    """From a cut to that at the top of the truth, if it is on the same variable."""
    if not isinstance(truth, Split) or truth.variable != variable:
        return np.inf
    return np.inf if isinstance(truth.cut, Collection) else abs(truth.cut - cut)
