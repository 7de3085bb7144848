"""How many of each node's rows came there by no imputed value.

The grower counts the rows whose outcome and path are observed. Those are too few once a policy has
placed a hole that was left, or a split has moved to another column.
"""

from collections.abc import Sequence

import numpy as np

from ctreemi._data.columns import Column, Flags
from ctreemi._tree.structure import Structure


def count_observed(structure: Structure, predictors: Sequence[Column]) -> None:
    """Set each node's `observed` from its members."""
    members, terms = structure.members, structure.model.columns if structure.model else ()
    rows = members["row"]
    weights = members["weight"] * np.bitwise_count(members["mask"])
    needed = (*structure.outcomes, *terms)
    by_fill = np.any([_is_imputed(column)[rows] for column in needed], axis=0)
    imputed = {v: _is_imputed(predictors[v]) for v in structure.split_predictors}
    # A parent comes before its children, whose members lie within its own.
    for node, record in enumerate(structure.nodes):
        own = slice(record["members_start"], record["members_stop"])
        record["observed"] = max(record["weight"] - weights[own] @ by_fill[own], 0) / structure.m
        if record["variable"] < 0:
            continue
        waiting = np.arange(own.start, own.stop)
        for v in [int(record["variable"]), *structure.surrogates_of(node)["variable"].tolist()]:
            by_fill[waiting] |= imputed[v][rows[waiting]]
            waiting = waiting[np.isnan(predictors[v].values[rows[waiting]])]


def _is_imputed(column: Column) -> Flags:
    flags = np.zeros(len(column.values), bool)
    if column.fills is not None:
        flags[column.rows] = ~np.isnan(column.fills).all(axis=1)
    return flags
