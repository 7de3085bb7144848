"""Discover a tree on one part of the rows, and confirm it on the other."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctreemi._base.checks import CtreemiWarning, flag, proportion, warn
from ctreemi._base.parallel import Seed, generator, task_seeds
from ctreemi._data.columns import Flags, Indices
from ctreemi._data.design import refuse_stack, reserved_name
from ctreemi._data.formula import read_formula
from ctreemi._data.imputations import Imputations
from ctreemi._data.sampling import FEWEST_CLUSTERS, NO_PLAN, SamplingPlan, within_strata
from ctreemi._data.tables import Table, as_frame, column_names, column_or_array
from ctreemi._fit.from_raw import fit_raw
from ctreemi._inference.confirmation import (
    Confirmation,
    confirm,
    prune_unconfirmed,
)
from ctreemi._inference.other_rows import label_numbers
from ctreemi._inference.parts import as_plan, is_enough, name_design, read_part
from ctreemi._inference.within import WithinConfirmation, confirm_within
from ctreemi._tree.tree import Tree


class Halves(NamedTuple):
    discovery: pd.DataFrame
    confirmation: pd.DataFrame


class Discovery(NamedTuple):
    tree: Tree  # as discovered
    confirmation: Confirmation
    pruned: Tree  # without the unconfirmed splits
    held_out: Flags  # for each row, whether it served to confirm

    @property
    def within(self) -> WithinConfirmation | None:
        """The three confirmations of `within=True`."""
        return self.confirmation if isinstance(self.confirmation, WithinConfirmation) else None

    def report(self) -> str:
        return f"{self.tree.report()}\n\n{self.confirmation.report()}"

    def __repr__(self) -> str:
        return f"{self.tree}\n\n{self.confirmation}"


def split_holdout(
    data: Table,
    fraction: float = 0.5,
    *,
    strata: Any = None,
    cluster: Any = None,
    seed: Seed = None,
) -> Halves:
    """Divide a raw table's rows at random.

    Impute the parts separately, so that nothing leaks between them.

    Parameters
    ----------
    data : table
        With its holes.
    fraction : float
        The share that is held out for confirmation.
    strata : column name or array, optional
        Each is divided in that proportion. Two clusters go one to each part, and `ctree_mi` refuses
        a stratum with only one: merge such strata, or use `discover_confirm`, which pools them.
    cluster : column name or array, optional
        Each stays whole.
    seed : int or Generator, optional
        Makes the result repeatable.

    Returns
    -------
    Halves
        The two frames `discovery` and `confirmation`, as a named tuple.

    Examples
    --------
    >>> air = ctreemi.datasets.airquality()
    >>> discovery, held_out = ctreemi.split_holdout(air[:100], 0.25, seed=1)
    >>> len(discovery), len(held_out)
    (75, 25)
    """
    frame = _raw_frame(data)
    held_out = _hold_out(*_units(frame, SamplingPlan(cluster, None, strata)), fraction, seed)
    return Halves(frame[~held_out], frame[held_out])


def discover_confirm(
    formula: str,
    data: Table,
    m: int | None = None,
    alpha: float = 0.05,
    *,
    method: str = "calibrated",
    fraction: float = 0.5,
    strata: Any = None,
    cluster: Any = None,
    survey_weights: Any = None,
    within: bool = False,
    min_node: int = 5,
    auxiliary: Any = (),
    imputation: Mapping[str, Any] | None = None,
    seed: Seed = None,
    n_jobs: int = 1,
    **control: Any,
) -> Discovery:
    """Run `split_holdout`, grow a tree, `confirm` it and `prune_unconfirmed`.

    Parameters
    ----------
    formula : str
        As for `ctree_mi`.
    data : table
        The raw table. Each part is imputed by itself.
    m : int, optional
        How many imputations to make of each part; 30 by default.
    alpha : float
        The level, both of growth and of the confirmation.
    method : str
        The tree: "calibrated" or "stacked".
    fraction : float
        The share that is held out.
    strata : column name or array, optional
        They guide the division. With `survey_weights` they are the design's too.
    cluster, survey_weights : column name or array, optional
        They reach every step that takes them.
    within : bool
        True divides each cluster's rows, and confirms by `confirm_within`.
    min_node : int
        As for `confirm`.
    auxiliary, imputation, seed, n_jobs
        As for `ctree_mi`.
    **control
        Further keywords for the tree, such as `maxdepth` or `parm`. The groups of `blocks` or
        `center_by` are the confirmation's `fixed`.

    Returns
    -------
    Discovery
        The `tree` as discovered, its `confirmation`, the `pruned` tree, and for each row whether it
        was `held_out`. `report()` writes the methods, and `within` has the three confirmations of
        `within=True`.

    Examples
    --------
    >>> air = ctreemi.datasets.airquality()
    >>> found = ctreemi.discover_confirm("Ozone ~ Temp + Wind", air, m=5, seed=1)
    >>> found.pruned.splits["variable"][0]
    'Temp'
    """
    frame, plan = _raw_frame(data), SamplingPlan(cluster, survey_weights, strata)
    dividing, growing, confirming = task_seeds(seed, 3).tolist()
    if not flag("within", within):
        unit, stratum = _units(frame, plan)
        held_out = _hold_out(unit, stratum, fraction, dividing)
    elif cluster is None:
        raise ValueError("within=True divides the rows of each cluster, so it needs cluster.")
    else:
        unit, _ = _units(frame, plan if survey_weights is not None else SamplingPlan(cluster))
        cells = unit * len(frame) + _strata_numbers(frame, strata)
        held_out = _hold_out(np.arange(len(frame)), cells, fraction, dividing)
    reserved = reserved_name(cluster)
    if survey_weights is not None:
        column_or_array(frame, survey_weights, "survey_weights")  # checks an array's length
    elif cluster is not None and unit.max() > _cluster_numbers(frame, cluster).max():
        plan = SamplingPlan(unit)  # the labels count within their strata
        reserved += reserved_name(strata)
    else:
        plan = SamplingPlan(cluster)
    shared: Any = {
        "m": m,
        "alpha": alpha,
        "auxiliary": auxiliary,
        "imputation": imputation,
        "n_jobs": n_jobs,
    }
    grouping: dict[str, Any] = {}
    for name in ("center_by", "blocks"):
        if (groups := control.get(name)) is not None:
            if not reserved_name(groups):
                labels = column_or_array(frame, groups, name)
                control[name], groups = labels[~held_out], labels[held_out]
            grouping = {} if within else {"fixed": groups}
    options = {"method": method, **shared, **control}
    tree = _discover(
        formula, frame[~held_out], plan.of_rows(~held_out), within, growing, reserved, options
    )
    confirmation = (confirm_within if within else confirm)(
        tree,
        frame[held_out],
        **plan.of_rows(held_out)._asdict(),
        **grouping,
        min_node=min_node,
        seed=confirming,
        **shared,
    )
    return Discovery(tree, confirmation, prune_unconfirmed(tree, confirmation), held_out)


def _discover(
    formula: str,
    frame: pd.DataFrame,
    plan: SamplingPlan,
    within: bool,
    seed: int,
    reserved: tuple[str, ...],
    options: dict[str, Any],
) -> Tree:
    """The tree takes as much of the design as it can. The confirmation takes it all."""
    sampling = read_part(plan, partial(column_or_array, frame))
    arrays, imputed_by = as_plan(sampling), NO_PLAN
    is_stacked, is_blocked = options["method"] == "stacked", options.get("blocks") is not None
    # A model goes with neither blocks nor centring.
    is_plain = (
        not within or read_formula(str(formula), tuple(column_names(frame)), ()).model is None
    )
    if plan.survey_weights is not None or (is_enough(sampling) and not (is_stacked or is_blocked)):
        options |= arrays._asdict()
    elif is_enough(sampling):
        imputed_by = arrays
    elif sampling is not None and not (is_stacked or is_blocked):
        if within and is_plain:
            options["blocks"] = plan.cluster
        elif not within:
            warn(
                f"The tree was grown as if its rows were independent, since its part has only "
                f"{sampling.n_clusters} clusters, and it takes {FEWEST_CLUSTERS}. The confirmation "
                "allows for them. With so few, within=True has more power.",
                CtreemiWarning,
            )
    if within and is_stacked and is_plain:
        options["center_by"] = plan.cluster
    tree, _ = fit_raw(
        formula, frame, seed, (*reserved, *plan.names.values()), imputed_by, **options
    )
    name_design(tree, plan)
    if sampling is not None and (own := tree.info.sampling) is not None:
        tree.info.sampling = own._replace(n_before_pooling=sampling.n_before_pooling)
    return tree


def _raw_frame(data: Table) -> pd.DataFrame:
    if isinstance(data, Imputations | list):
        raise TypeError(
            "data must be the raw table. Imputations made from all the rows would carry one part "
            "into the other."
        )
    frame = as_frame(data)
    refuse_stack(frame, column_names(frame))
    return frame


def _cluster_numbers(frame: pd.DataFrame, cluster: Any) -> Indices:
    return label_numbers(column_or_array(frame, cluster, "cluster"), "cluster")


def _strata_numbers(frame: pd.DataFrame, strata: Any) -> Indices:
    if strata is None:
        return np.zeros(len(frame), np.intp)
    return pd.factorize(column_or_array(frame, strata, "strata"), use_na_sentinel=False)[0]


def _units(frame: pd.DataFrame, plan: SamplingPlan) -> tuple[Indices, Indices]:
    """Each row's cluster, and each cluster's stratum."""
    by_row = _strata_numbers(frame, plan.strata)
    if plan.cluster is None:
        return np.arange(len(frame)), by_row
    labels = _cluster_numbers(frame, plan.cluster)
    unit = within_strata(labels, by_row, plan.survey_weights is not None)
    stratum = np.zeros(unit.max(initial=-1) + 1, np.intp)
    stratum[unit] = by_row
    return unit, stratum


def _hold_out(unit: Indices, stratum: Indices, fraction: float, seed: Seed) -> Flags:
    fraction, rng, n_units = proportion("fraction", fraction), generator(seed), len(stratum)
    # Every 1 / fraction-th unit, along the shuffled strata, so that rounding never accumulates.
    order = np.lexsort((rng.random(n_units), stratum))
    chosen = np.empty(n_units, bool)
    chosen[order] = np.diff(np.floor(np.arange(n_units + 1) * fraction + rng.random())) > 0
    if chosen.all() or not chosen.any():
        raise ValueError(
            f"fraction={fraction:g} of {n_units} rows or clusters leaves a part empty."
        )
    return np.asarray(chosen[unit])
