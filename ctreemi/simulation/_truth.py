"""Tables drawn from a known tree, and how near a fitted tree comes to it."""

import math
from collections.abc import Collection, Hashable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctreemi._base.checks import number, one_of, proportion, whole_number
from ctreemi._base.limits import MOST_CELLS, at_most
from ctreemi._base.parallel import Seed, generator
from ctreemi._data.columns import Column, Floats, Variable
from ctreemi._data.tables import Array, EncodedTable, Table, column_or_array
from ctreemi._inference.refitting import rand_index_of_codes
from ctreemi._tree.tree import Tree

OUTCOMES = ("numeric", "skewed", "binary", "nominal", "ordered", "survival", "count")
_MOST_PREDICTORS = 1_000_000
_QUARTILES = np.array([-0.6744897501960817, 0, 0.6744897501960817])
_DTYPES = {ordered: pd.CategoricalDtype(list("abcd"), ordered) for ordered in (False, True)}
_OUTCOME_DTYPES: dict[str, dict[str, Any]] = {
    "binary": {"y": pd.CategoricalDtype(list("ab"))},
    "nominal": {"y": pd.CategoricalDtype(list("abc"))},
    "ordered": {"y": pd.CategoricalDtype(list("abc"), ordered=True)},
    "survival": {"event": bool},
}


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


def true_leaves(
    truth: Truth, table: pd.DataFrame | EncodedTable
) -> tuple[NDArray[np.intp], Floats]:
    """Each row's leaf, counted from the left, and that leaf's mean."""
    means: list[float] = []
    leaves = _leaves_under(truth, table, means)
    if len(means) == 1:
        leaves = np.zeros(len(table), np.intp)
    return leaves, np.array(means).take(leaves)


def _leaves_under(node: Truth, table: pd.DataFrame | EncodedTable, means: list[float]) -> Any:
    """Its leaves are numbered on from those in `means`, and added to them."""
    if not isinstance(node, Split):
        means.append(float(node))
        return len(means) - 1
    values = _named(table, node.variable, "The true tree")
    left = (
        pd.Series(values).isin(node.cut).to_numpy()
        if isinstance(node.cut, Collection)
        else values <= node.cut
    )
    return np.where(
        left, _leaves_under(node.left, table, means), _leaves_under(node.right, table, means)
    )


def _named(table: pd.DataFrame | EncodedTable, name: Hashable, wanted_by: str) -> Array:
    if isinstance(table, EncodedTable):
        return table.array(table.column(name, wanted_by))
    return column_or_array(table, name, wanted_by)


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
    population = Population(truth, p, correlation, nominal, ordered, outcome, treated, baseline)
    return population.draw(whole_number("n", n, 1), generator(seed)).to_frame()


class Population:
    """The arguments of `draw_table`, checked once for any number of tables."""

    def __init__(
        self,
        truth: Truth,
        p: int,
        correlation: float = 0.3,
        nominal: Collection[str] = (),
        ordered: Collection[str] = (),
        outcome: str = "numeric",
        treated: float | None = None,
        baseline: Baseline = 0.0,
    ) -> None:
        names = predictor_names(p)
        self._truth, self._baseline = truth, baseline
        self._correlation = number("correlation", correlation, 0, 1)
        self._treated = None if treated is None else proportion("treated", treated)
        for name in (*nominal, *ordered):
            one_of("Each of nominal and ordered", name, names)
        self._slopes = [
            (names.index(one_of("Each name in baseline", name, names)), slope)
            for name, slope in (baseline.items() if isinstance(baseline, Mapping) else ())
        ]
        self._outcome = one_of("outcome", outcome, OUTCOMES)
        self._dtypes: dict[str, Any] = {
            name: _DTYPES[name in ordered] for name in names if name in nominal or name in ordered
        }
        self._dtypes |= _OUTCOME_DTYPES.get(outcome, {})
        self._predictors = [_variable(name, self._dtypes.get(name)) for name in names]
        added = [] if treated is None else ["arm"]
        added += ["y", "event"] if outcome == "survival" else ["y"]
        self._added = {name: _variable(name, self._dtypes.get(name)) for name in added}
        self.names = names + added

    def draw(self, n: int, rng: np.random.Generator) -> EncodedTable:
        return self.around(self.normals(n, rng), rng)

    def normals(self, n: int, rng: np.random.Generator) -> Floats:
        """Correlated, as p x n."""
        at_most("n times p", n * len(self._predictors), MOST_CELLS)
        draws = rng.standard_normal((1 + len(self._predictors), n))
        common, own = draws[0], draws[1:]
        own *= math.sqrt(1 - self._correlation)
        own += math.sqrt(self._correlation) * common
        return own

    def around(
        self, x: Floats, rng: np.random.Generator, shift: Floats | None = None
    ) -> EncodedTable:
        """The predictors, and an outcome drawn around the true means times any arm, shifted."""
        labels = range(x.shape[1])
        columns = [
            Column(v, _QUARTILES.searchsorted(own).astype(np.float64) if v.is_categorical else own)
            for v, own in zip(self._predictors, x, strict=True)
        ]
        predictors = EncodedTable(tuple(columns), labels, self._dtypes)
        mean = true_leaves(self._truth, predictors)[1]
        if self._treated is not None:
            arm = (rng.random(len(mean)) < self._treated).astype(np.float64)
            columns.append(Column(self._added["arm"], arm))
            mean *= arm
        for j, slope in self._slopes:
            mean += slope * x[j]
        if self._baseline and not isinstance(self._baseline, Mapping):
            mean += true_leaves(self._baseline, predictors)[1]
        if shift is not None:
            mean += shift
        for name, values in _outcomes(mean, self._outcome, rng).items():
            columns.append(Column(self._added[name], values))
        return EncodedTable(columns, labels, self._dtypes)


def _variable(name: str, dtype: Any) -> Variable:
    """As `encode` would find it in a frame, but that a list is quicker to read than an Index."""
    if isinstance(dtype, pd.CategoricalDtype):
        return Variable(name, "ordered" if dtype.ordered else "nominal", dtype.categories.tolist())
    return Variable(name) if dtype is None else Variable(name, "nominal", (False, True))


def predictor_names(p: int) -> list[str]:
    return [f"x{j + 1}" for j in range(whole_number("p", p, 1, _MOST_PREDICTORS))]


def _outcomes(mean: Floats, kind: str, rng: np.random.Generator) -> dict[str, Floats]:
    n = len(mean)
    if kind == "numeric":
        return {"y": mean + rng.standard_normal(n)}
    if kind == "skewed":
        return {"y": mean + rng.standard_exponential(n) - 1}
    if kind == "count":
        return {"y": rng.poisson(np.exp(mean)).astype(np.float64)}
    if kind == "survival":
        time, end = rng.exponential(np.exp(mean)), rng.exponential(3 * np.exp(mean.mean()), n)
        return {"y": np.minimum(time, end), "event": (time <= end).astype(np.float64)}
    if kind == "nominal":
        codes = np.argmax(np.outer(mean, [0, 1, -1]) + rng.gumbel(size=(n, 3)), axis=1)
    else:
        codes = np.digitize(mean + rng.logistic(size=n), [0] if kind == "binary" else [-0.7, 0.7])
    return {"y": codes.astype(np.float64)}


def score_tree(tree: Tree, truth: Truth, table: Table) -> dict[str, float]:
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
    nodes, leaves = tree.apply(table), true_leaves(truth, table)[0]
    scores = {
        "false_splits": false,
        "any_false": float(false > 0),
        "exact": float(false == lacking == 0),
        "leaves": tree.n_leaves,
        "ari": rand_index_of_codes(nodes, leaves, leaves * (len(tree.structure.nodes) + 1) + nodes),
    }
    if len(tree.structure.outcomes) == 1:
        (response,) = tree.structure.responses
        given = _named(table, response.variable.column_name, "The tree")
        scores["error"] = response.prediction_error(np.asarray(tree.predict(table)), given)
    return scores


def _compare(tree: Tree, truth: Truth) -> tuple[int, int]:
    """The false splits, and the leaves in which true splits remain."""
    structure, remaining, false, lacking = tree.structure, {0: truth}, 0, 0
    cuts = structure.nodes["threshold"].tolist()
    for node, v in enumerate(structure.nodes["variable"].tolist()):
        rest = remaining.pop(node)
        if v < 0:
            lacking += isinstance(rest, Split)
            continue
        name = structure.predictors[v].column_name
        sides = [_given(rest, name, cuts[node], side) for side in (0, 1)]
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
        left, right = [_given(child, variable, cut, side) for child in sides]
        return Split(truth.variable, truth.cut, left, right)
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
