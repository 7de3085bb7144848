"""Discover a tree on one part of the rows, and confirm it on the other."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctreemi._base.checks import proportion
from ctreemi._base.parallel import Seed, generator, task_seeds
from ctreemi._data.columns import Flags
from ctreemi._data.design import refuse_stack, reserved_name
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import Table, as_frame, column_names, column_or_array
from ctreemi._fit.from_raw import fit_raw
from ctreemi._inference.confirmation import (
    Confirmation,
    cluster_numbers,
    confirm,
    prune_unconfirmed,
)
from ctreemi._tree.tree import Tree


class Halves(NamedTuple):
    discovery: pd.DataFrame
    confirmation: pd.DataFrame


class Discovery(NamedTuple):
    tree: Tree  # as discovered
    confirmation: Confirmation
    pruned: Tree  # without the unconfirmed splits
    held_out: Flags  # for each row, whether it served to confirm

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
    """Divide a raw table's rows at random, holding out this fraction for confirmation.

    `strata` are divided each in that proportion, and a `cluster` stays whole. Both are a column's
    name or an array. Impute the parts separately, so that nothing leaks between them.
    """
    frame = _raw_frame(data)
    held_out = _hold_out(frame, fraction, strata, cluster, seed)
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
    min_node: int = 5,
    auxiliary: Any = (),
    imputation: Mapping[str, Any] | None = None,
    seed: Seed = None,
    n_jobs: int = 1,
    **control: Any,
) -> Discovery:
    """`split_holdout`, then a "calibrated" or "stacked" tree, `confirm` and `prune_unconfirmed`."""
    frame = _raw_frame(data)
    dividing, growing, confirming = task_seeds(seed, 3).tolist()
    held_out = _hold_out(frame, fraction, strata, cluster, dividing)
    shared: Any = {"m": m, "alpha": alpha, "auxiliary": auxiliary, "imputation": imputation}
    reserved = reserved_name(cluster)
    if control.get("blocks") is not None and not reserved_name(control["blocks"]):
        control["blocks"] = column_or_array(frame, control["blocks"], "blocks")[~held_out]
    tree, _ = fit_raw(
        formula,
        frame[~held_out],
        growing,
        reserved,
        method=method,
        n_jobs=n_jobs,
        **shared,
        **control,
    )
    confirmation = confirm(
        tree,
        frame[held_out],
        cluster=None if cluster is None else cluster_numbers(frame, cluster)[held_out],
        min_node=min_node,
        seed=confirming,
        n_jobs=n_jobs,
        **shared,
    )
    return Discovery(tree, confirmation, prune_unconfirmed(tree, confirmation), held_out)


def _raw_frame(data: Table) -> pd.DataFrame:
    if isinstance(data, Imputations | list):
        raise TypeError(
            "data must be the raw table. Imputations made from all the rows would carry one part "
            "into the other."
        )
    frame = as_frame(data)
    refuse_stack(frame, column_names(frame))
    return frame


def _hold_out(frame: pd.DataFrame, fraction: float, strata: Any, cluster: Any, seed: Seed) -> Flags:
    fraction, rng = proportion("fraction", fraction), generator(seed)
    unit = np.arange(len(frame)) if cluster is None else cluster_numbers(frame, cluster)
    n_units = int(unit.max(initial=-1)) + 1
    stratum = np.zeros(n_units, np.intp)
    if strata is not None:
        by_row = pd.factorize(column_or_array(frame, strata, "strata"), use_na_sentinel=False)[0]
        stratum[unit] = by_row
        if np.any(stratum[unit] != by_row):
            raise ValueError("Each cluster must lie within one of the strata.")
    # Every 1 / fraction-th unit, along the shuffled strata, so that rounding never accumulates.
    order = np.lexsort((rng.random(n_units), stratum))
    chosen = np.empty(n_units, bool)
    chosen[order] = np.diff(np.floor(np.arange(n_units + 1) * fraction + rng.random())) > 0
    if chosen.all() or not chosen.any():
        raise ValueError(
            f"fraction={fraction:g} of {n_units} rows or clusters leaves a part empty."
        )
    return np.asarray(chosen[unit])
