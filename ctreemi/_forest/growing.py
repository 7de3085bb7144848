"""Growing a forest."""

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ctreemi._base.checks import ClusterWarning, listing, number, warn, whole_number
from ctreemi._base.limits import at_most
from ctreemi._base.parallel import Progress, Report, Seed, run_shares, task_seeds
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Flags, Floats
from ctreemi._data.compacting import MOST_IMPUTATIONS
from ctreemi._data.design import (
    Design,
    ImputedColumns,
    design_of_imputations,
    design_of_table,
    imputations_or_table,
)
from ctreemi._data.guessed_holes import refuse_hidden_holes
from ctreemi._data.imputations import Imputations
from ctreemi._data.sampling import ARGUMENTS, SamplingPlan, read_sampling
from ctreemi._data.skips import Skips, gate_names, in_rows
from ctreemi._data.tables import Table, as_names, column_or_array
from ctreemi._fit.influence import influence_columns
from ctreemi._fit.preparation import impute_for_formula
from ctreemi._fit.twins import with_twins
from ctreemi._forest.folds import bags_outside, draw_folds, impute_by_folds
from ctreemi._forest.forest import Forest
from ctreemi._forest.parts import FOLDS, Folds, Sapling, Training, Woods, asked_cells, n_targets
from ctreemi._tree.controls import Controls, read_controls
from ctreemi._tree.responses.kinds import responses_of

DEFAULT_M = 10
MOST_TREES = 100_000
MOST_NODES = 200_000_000  # in all the trees
_CONTROLS = (
    *("teststat", "splitstat", "testtype", "alpha", "mincriterion", "splittry"),
    *("minsplit", "minbucket", "minprob", "maxdepth", "stump"),
)


def cforest(
    formula: str,
    data: Table | Imputations | Sequence[Table],
    ntree: int = 500,
    *,
    mtry: int | None = None,
    m: int | None = None,
    cluster: Any = None,
    fraction: float = 0.632,
    samples: ArrayLike | None = None,
    auxiliary: Hashable | Sequence[Hashable] = (),
    imputation: Mapping[str, Any] | None = None,
    seed: Seed = None,
    n_jobs: int = 1,
    progress: bool | None = None,
    **control: Any,
) -> Forest:
    """Grow a forest of conditional inference trees, on a table with or without holes.

    Parameters
    ----------
    formula : str
        One outcome and its predictors, as in "y ~ ." or "Surv(time, event) ~ a + b". Rows whose
        outcome was not observed take no part.
    data : table, Imputations or list of tables
        A table, which is imputed here if its predictors have holes; or its imputations.
    ntree : int
        The number of trees.
    mtry : int, optional
        How many predictors each node draws. By default, the root of their number, rounded up.
    m : int, optional
        How many imputations to take from the start of `data`, or to make (10 by default). They
        are made for five folds, with two or more for each.
    cluster : column name or array, optional
        The rows' sites, schools or persons. Each tree then takes whole clusters. Imputations that
        were made with clusters bring their own, and False declines them.
    fraction : float
        The share of the rows or clusters that each tree draws, without replacement.
    samples : array-like, optional
        Rows x trees, with 1 for the rows that a tree grows on and 0 for the others. It takes the
        place of `ntree` and `fraction`.
    auxiliary : column name or list of them
        Columns that help to impute, but are not split on.
    imputation : dict, optional
        Further keywords for `impute`.
    seed : int or Generator, optional
        Makes the forest repeatable, for any `n_jobs`.
    n_jobs : int
        How many threads impute, grow and predict; -1 for all.
    progress : bool, optional
        Whether to show a bar. By default a long run on a terminal does.
    **control
        As for `ctree`: `minsplit`, `minbucket`, `minprob`, `maxdepth`, `stump`, `splittry`,
        `teststat`, `splitstat`, `alpha` (here 1), `mincriterion` and `testtype` ("univariate").

    Returns
    -------
    Forest

    Examples
    --------
    >>> air = ctreemi.datasets.airquality()
    >>> forest = ctreemi.cforest("Ozone ~ .", air, 100, seed=1)
    >>> forest.variable_importance().index[0]
    'Temp'
    """
    controls = _read_controls(control, mtry)
    ntree, fraction = (
        whole_number("ntree", ntree, 1, MOST_TREES),
        number("fraction", fraction, 0, 1),
    )
    source, auxiliary = imputations_or_table(data), as_names(auxiliary)
    if m is not None:
        whole_number("m", m, 1, MOST_IMPUTATIONS)
    if isinstance(source, pd.DataFrame):
        plan = SamplingPlan(cluster).without_declined()
        imputers_own = SamplingPlan(*map((imputation or {}).get, ARGUMENTS))
        reserved = (*auxiliary, *plan.names.values(), *imputers_own.names.values())
        sampling = read_sampling(plan, partial(column_or_array, source))
        design, labels = design_of_table(formula, source, reserved), source.index
        design = design._replace(sampling=sampling)
    elif imputation:
        raise ValueError("imputation holds settings for imputing, but data is already imputed.")
    else:
        design = _design_of_imputations(formula, ImputedColumns(source, m), auxiliary, cluster)
        labels = source.index if isinstance(source, Imputations) else pd.RangeIndex(design.n)
    _check_outcome(design, controls)
    given = None if samples is None else _read_samples(samples, design.n)
    ntree, fraction = (ntree, fraction) if given is None else (len(given), float(given.mean()))
    _refuse_too_many_nodes(design, controls, ntree, fraction)
    folds, m = None, m or DEFAULT_M
    if isinstance(source, pd.DataFrame) and any(x.has_holes_left() for x in design.predictors):
        if given is None and fraction <= 1 - 1 / FOLDS:
            folds = draw_folds(_units(design), _has_outcome(design), seed)
        settings = m, seed, n_jobs, imputation or {}
        imputed = None
        if folds is not None:
            imputed = impute_by_folds(design, source, folds, auxiliary, reserved, *settings, plan)
        if imputed is None:
            folds = None
            imputed, _ = impute_for_formula(formula, source, auxiliary, *settings, plan=plan)
        design = imputed
    variables, sources, n = [x.variable for x in design.predictors], design.sources, design.n
    design, rows = _with_observed_outcomes(with_twins(design))
    _refuse_conditions_on_the_outcome(design)
    seeds, units = task_seeds(seed, ntree), _units(design)
    if folds is not None:  # they serve nothing if no cell was imputed, or only one is left
        folds = folds[rows] if design.m > 1 and np.ptp(folds[rows]) else None
    bags = _bags(units, folds, fraction, seeds, None if given is None else given[:, rows])
    predictors = [_without_holes(x, design.m, int(seeds[0])) for x in design.predictors]
    asked = asked_cells(variables, design.skips, sources, n)[rows]
    outcomes, targets = design.outcomes, targets_of(design.outcomes)
    labels = labels[rows]
    training = Training(predictors, asked, outcomes, targets, units, bags, seeds, labels, folds)
    return _grow(design, training, controls, n_jobs, progress)


def _read_controls(control: dict[str, Any], mtry: int | None) -> Controls:
    if refused := [name for name in control if name not in _CONTROLS]:
        raise TypeError(f"cforest takes no {listing(refused)}. It takes {listing(_CONTROLS, 20)}.")
    defaults = {"testtype": "univariate"} | ({} if "mincriterion" in control else {"alpha": 1})
    controls = read_controls(defaults | control | {"mtry": mtry})
    if controls.testtype not in ("univariate", "bonferroni"):
        raise ValueError("In cforest, testtype must be 'univariate' or 'bonferroni'.")
    return controls._replace(mtry=None if mtry is None else controls.mtry or 2**31 - 1)


def _design_of_imputations(
    formula: str, columns: ImputedColumns, auxiliary: tuple[str, ...], cluster: Any
) -> Design:
    origin = columns.origin
    if "survey_weights" in origin.design:
        warn("A forest counts all rows alike, and ignores the survey weights.", ClusterWarning)
    plan = SamplingPlan(cluster, False, False)
    plan = plan.or_else(origin.design, "imputations'", columns.names).without_declined()
    reserved = (*auxiliary, *plan.names.values(), *origin.design_columns)
    design = design_of_imputations(formula, columns, reserved)
    if not origin.holes_known:
        refuse_hidden_holes([*design.outcomes, *design.predictors], "cforest")
    return design._replace(sampling=read_sampling(plan, columns.labels))


def _check_outcome(design: Design, controls: Controls) -> None:
    if design.model is not None:
        raise ValueError("A forest has no model in its nodes: leave the | out of the formula.")
    if len(responses_of(design.outcomes)) > 1:
        raise ValueError("A forest takes one outcome: a number, a class or Surv(time, event).")
    if not design.predictors:
        raise ValueError("A forest needs at least one predictor.")
    if controls.splitstat == "entropy" and design.outcomes[0].variable.kind != "nominal":
        raise ValueError("splitstat='entropy' needs a nominal outcome.")


def _refuse_conditions_on_the_outcome(design: Design) -> None:
    """A row's own outcome would be read to predict it, out of bag and in a held-out table."""
    outcomes = {str(y.variable.column_name) for y in design.outcomes}
    for name, source in design.skips.read_for(x.variable for x in design.predictors).items():
        if outcomes.intersection(gate_names(source)):
            raise ValueError(
                f"Column {name!r} applies only if {source.description.only_if}, so it would give "
                "the outcome away. Leave it out of the formula, or impute with only_if=False."
            )


def _read_samples(samples: ArrayLike, n: int) -> Flags:
    matrix = np.asarray(samples)
    at_most("The trees in samples", math.prod(matrix.shape[1:]), MOST_TREES)
    if matrix.ndim != 2 or len(matrix) != n or not matrix.size or not np.isin(matrix, (0, 1)).all():
        raise ValueError(f"samples must be a matrix of 0 and 1: {n:,} rows, by the trees.")
    return matrix.T.astype(bool)


def _refuse_too_many_nodes(design: Design, controls: Controls, ntree: int, fraction: float) -> None:
    leaves = design.n * fraction / max(controls.minbucket, controls.minsplit / 3, 1)
    if controls.maxdepth is not None:
        leaves = min(leaves, 2 ** min(controls.maxdepth, 32))
    # A node takes 16 bytes. Leaves' values, nominal splits and bags count by their sizes.
    levels = max(column.variable.n_nominal_levels for column in design.predictors)
    size = leaves * (32 + 8 * n_targets(design.outcomes[0].variable) + levels) + design.n / 8
    if (nodes := ntree * size / 16) > MOST_NODES:
        raise ValueError(
            f"These trees could take the room of {nodes:,.0f} nodes, and the limit is "
            f"{MOST_NODES:,}. Lower ntree, fraction or maxdepth, or raise minbucket."
        )


def _units(design: Design) -> NDArray[np.int32]:
    """What a tree draws: each row's cluster, or the row itself."""
    if design.sampling is None:
        return np.arange(design.n, dtype=np.int32)
    return pd.factorize(design.sampling.clusters)[0].astype(np.int32)


def _has_outcome(design: Design) -> Flags:
    return np.asarray(~np.isnan(np.sum([y.values for y in design.outcomes], axis=0)))


def _with_observed_outcomes(design: Design) -> tuple[Design, NDArray[np.intp]]:
    """And those rows' places in the table. An imputed outcome may be an out-of-bag row's own."""
    kept = _has_outcome(design)
    if not kept.any():
        names = listing(y.variable.name for y in design.outcomes)
        raise ValueError(f"The table has no row with a value of {names}.")
    places = np.arange(design.n) if design.kept is None else np.flatnonzero(design.kept)
    predictors = [in_rows(column, kept) for column in design.predictors]
    return design._replace(
        outcomes=[Column(y.variable, y.values[kept]) for y in design.outcomes],
        predictors=predictors,
        sampling=design.sampling and design.sampling.of_rows(kept),
        n=int(kept.sum()),
        m=design.m if any(column.n_imputed for column in predictors) else 1,
    ), places[kept]


def _without_holes(column: Column, m: int, seed: int) -> Column:
    """A hole that the imputer left takes any of the column's values, at random."""
    if not column.has_holes_left():
        return column if column.n_imputed else Column(column.variable, column.values)
    rows, values = np.flatnonzero(np.isnan(column.values)), column.every_value()
    if not len(values):
        values = np.zeros(1)
        if column.variable.is_categorical and not len(column.variable.levels):
            column = column._replace(variable=column.variable._replace(levels=[""]))
    fills = np.ascontiguousarray(column.copies(m)[:, rows].T)
    random = np.random.default_rng([seed, *str(column.variable.name).encode()])
    fills = np.where(np.isnan(fills), random.choice(values, fills.shape), fills)
    return column._replace(rows=rows, fills=fills)


def _bags(
    units: NDArray[np.int32],
    folds: Folds | None,
    fraction: float,
    seeds: NDArray[np.uint64],
    given: Flags | None,
) -> NDArray[np.uint8]:
    if given is None:
        if not fraction:
            raise ValueError("fraction must be above 0.")
        n_units = int(units.max()) + 1
        size = max(int(fraction * n_units), 1)
        if folds is None:
            return kernels.draw_bags(units, n_units, size, seeds)
        return bags_outside(folds, units, size, seeds)
    if not given.any(axis=1).all():
        raise ValueError("samples must give each tree a row whose outcome was observed.")
    return np.ascontiguousarray(np.packbits(given, axis=1, bitorder="little"))


def targets_of(outcomes: Sequence[Column]) -> Floats:
    """What the leaves average: the number, the classes' indicators, or the log-rank score."""
    variable, values, *_ = outcomes[0]
    if not variable.is_categorical:
        return influence_columns(outcomes, 1, None)[0].values[:, None]
    classes = np.arange(len(variable.levels))[-n_targets(variable) :]
    return np.asarray(values[:, None] == classes, np.float64)


def _grow(
    design: Design, training: Training, controls: Controls, n_jobs: int, progress: bool | None
) -> Forest:
    n, m, ntree, twins = design.n, design.m, len(training.seeds), design.skips.twins
    p = len(design.predictors) - len(twins)
    mtry = min(controls.mtry or math.ceil(math.sqrt(p)), p)
    controls = controls._replace(mtry=math.ceil(mtry * len(design.predictors) / p))
    h = kernels.Columns(influence_columns(design.outcomes, 1, None), n, 1)
    imputations = training.imputations(m).tolist()

    def plant(share: range, report: Report) -> dict[int, Sapling]:
        trees: dict[int, Sapling] = {}
        for j in range(m):
            if chosen := [t for t in share if imputations[t] == j]:
                table = [Column(x.variable, x.completed(j)) for x in training.predictors]
                planter = kernels.Planter(
                    kernels.Columns(table, n, 1), h, controls, kernels.SampledSelector()
                )
                grown = planter.plant(
                    chosen, training.bags, training.seeds, training.targets, report
                )
                trees.update(zip(chosen, grown, strict=True))
        return trees

    shares = run_shares(plant, ntree, n_jobs, Progress(ntree, "Growing", progress))
    trees = [shares[t % len(shares)][t] for t in range(ntree)]
    if twins:
        trees = [(on_low_twins(twigs, design.skips), sides, means) for twigs, sides, means in trees]
    codings = {v: coding for v, coding in design.skips.codings.items() if v < p}
    woods = Woods(
        design.formula,
        [column.variable for column in training.predictors[:p]],
        [Column(y.variable, np.empty(0)) for y in design.outcomes],
        design.skips._replace(codings=codings),
        trees,
        n,
        m,
        mtry,
    )
    return Forest(woods, training._replace(predictors=training.predictors[:p]), n_jobs=n_jobs)


def on_low_twins(twigs: NDArray[Any], skips: Skips) -> NDArray[Any]:
    """Restate each cut on a high twin as two on the low one, so that a variable is one column.

    The first sends the skipped cells to a copy of the right child, and the second is the old cut.
    """
    splits = np.flatnonzero(np.isin(twigs["variable"], list(skips.twins)))
    lows = [skips.own(v) for v in twigs["variable"][splits].tolist()]
    children = np.sort(twigs["first_child"][splits])
    places = np.arange(len(twigs)) + 2 * children.searchsorted(np.arange(len(twigs)), "right")
    new = np.zeros(len(twigs) + 2 * len(splits), twigs.dtype)
    new[places] = twigs
    new["first_child"][places] = places[twigs["first_child"]]
    splits = places[splits]
    pairs = new["first_child"][splits] - 2
    new["variable"][splits] = lows
    new[pairs + 1] = new[splits]
    new["threshold"][splits] = [skips.codings[v].value for v in lows]
    new["first_child"][splits] = pairs
    new[pairs] = new[pairs + 3]
    return new
