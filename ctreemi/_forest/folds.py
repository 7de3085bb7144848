"""Imputing by folds, so that no tree is judged by a row from which its imputations learnt.

Imputation j learns nothing from fold j mod FOLDS. Its trees draw their rows from the other folds.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctreemi._base.limits import MOST_IMPUTED_VALUES, at_most
from ctreemi._base.parallel import Seed, task_seeds
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Flags, Floats
from ctreemi._data.description import describe, descriptions_of
from ctreemi._data.design import Design, ImputedColumns, design_of_imputations
from ctreemi._data.functions import matched
from ctreemi._data.imputations import Imputations
from ctreemi._data.sampling import SamplingPlan
from ctreemi._data.tables import column_array, column_names, frame_of_arrays
from ctreemi._fit.preparation import impute_for_formula, impute_variables
from ctreemi._forest.parts import FOLDS, Folds, imputations_of_trees
from ctreemi._impute.groups import GroupError

_FEWEST_CHAINS = 2  # for each fold, so that the imputer can see whether they mix


def draw_folds(units: NDArray[np.int32], is_used: Flags, seed: Seed) -> Folds | None:
    """Each row's, with the units that have a used row spread evenly. None if those are too few."""
    has_use = np.bincount(units, is_used) > 0
    if np.count_nonzero(has_use) < FOLDS:
        return None
    chance = np.random.default_rng(task_seeds(seed, 1)).random(len(has_use))
    places = np.lexsort([chance, has_use]).argsort()
    return np.asarray(places[units] % FOLDS, np.uint8)


def impute_by_folds(
    raw: Design,
    frame: pd.DataFrame,
    folds: Folds,
    auxiliary: tuple[str, ...],
    reserved: tuple[str, ...],
    m: int,
    seed: Seed,
    n_jobs: int,
    imputation: Mapping[str, Any],
    plan: SamplingPlan,
) -> Design | None:
    """None if some group of `by` is too small to spare a fold."""
    # One sweep of the whole table settles each column's levels, and where it applies.
    brief = {**imputation, "maxit": 1, "progress": False}
    _, pilot = impute_for_formula(raw.formula, frame, auxiliary, 1, 0, 1, brief, plan=plan)
    options = dict(imputation)
    if options.get("only_if") is not False:
        options["only_if"] = {name: pilot.origin.only_if.get(name) for name in pilot.names}
    outcomes, predictors = ([x.variable for x in side] for side in (raw.outcomes, raw.predictors))
    chains, runs = max(-(-m // FOLDS), _FEWEST_CHAINS), []
    n_holes = sum(column.n_imputed for column in pilot.columns)
    at_most("Imputed values", n_holes * chains * FOLDS, MOST_IMPUTED_VALUES, "Lower m.")
    for fold, own in enumerate(task_seeds(seed, FOLDS).tolist()):
        table = _without(pilot, folds == fold)
        try:
            run = impute_variables(
                table, outcomes, predictors, auxiliary, chains, own, n_jobs, options, plan
            )
        except GroupError:
            return None
        runs.append(dict(zip(run.names, run.columns, strict=True)))
    columns = [
        _interleaved(column, [run[name] for run in runs], folds, chains)
        for name, column in zip(pilot.names, pilot.columns, strict=True)
    ]
    whole = ImputedColumns(Imputations(pilot.data, columns, FOLDS * chains, pilot.origin), None)
    design = design_of_imputations(raw.formula, whole, reserved, tuple(column_names(frame)))
    return design._replace(sampling=raw.sampling)


def _without(pilot: Imputations, hidden: Flags) -> pd.DataFrame:
    """The hidden rows lose every column that is imputed, so no model is fitted on them."""
    frame = pilot.data
    arrays = [column_array(frame, i) for i in range(len(pilot.columns))]
    for i, column in enumerate(pilot.columns):
        if column.n_imputed and not np.isnan(column.values[~hidden]).all():
            places = np.where(hidden, -1, np.arange(len(hidden)))
            arrays[i] = pd.api.extensions.take(arrays[i], places, allow_fill=True)
    return describe(frame_of_arrays(arrays, frame.columns, frame.index), descriptions_of(frame))


def _interleaved(column: Column, by_fold: Sequence[Column], folds: Folds, chains: int) -> Column:
    """A hidden row takes the next fold's fills, which agree with its observed cells."""
    if not column.n_imputed and not any(own.n_imputed for own in by_fold):
        return column
    rows = np.flatnonzero(np.isnan(column.values))
    fills: Floats = np.empty((len(rows), chains, FOLDS))
    for fold, own in enumerate(by_fold):
        fills[..., fold] = matched(column.variable, own.on_rows(rows)).copies(chains).T
    places, own_folds = np.arange(len(rows)), folds[rows]
    fills[places, :, own_folds] = fills[places, :, (own_folds + 1) % FOLDS]
    is_filled = ~np.isnan(fills).all(axis=(1, 2))
    fills = fills[is_filled].reshape(-1, chains * FOLDS)
    return column._replace(rows=rows[is_filled], fills=fills)


def bags_outside(
    folds: Folds, units: NDArray[np.int32], size: int, seeds: NDArray[np.uint64]
) -> NDArray[np.uint8]:
    """Each tree draws this many units, or all that there are, from outside its own fold."""
    bags = np.empty((len(seeds), (len(units) + 7) // 8), np.uint8)
    of_trees = imputations_of_trees(len(seeds), FOLDS, folds)
    for fold in np.unique(of_trees).tolist():
        trees, is_open = np.flatnonzero(of_trees == fold), folds != fold
        distinct, own = np.unique(units[is_open], return_inverse=True)
        count, is_drawn = len(distinct), np.zeros(len(units), np.uint8)
        drawn = kernels.draw_bags(own.astype(np.int32), count, min(size, count), seeds[trees])
        for tree, bits in zip(trees, drawn, strict=True):
            is_drawn[is_open] = np.unpackbits(bits, count=len(own), bitorder="little")
            bags[tree] = np.packbits(is_drawn, bitorder="little")
    return bags
