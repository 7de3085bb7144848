"""Stand-ins: surrogate splits that give a row with holes one leaf, by a rule that can be exported.

They use only variables that the tree splits on anyway, so `apply` and the exports need no others.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctreemi._core import kernels
from ctreemi._data.columns import Floats, Indices, Variable
from ctreemi._tree.structure import Structure

_MOST_USED = 3
_LEAST_GAIN = 0.1  # the share of the default child's mistakes that a stand-in must save


class StandIn(NamedTuple):
    variable: int
    agreement: float
    threshold: float  # NaN if nominal
    reversed: bool  # the values up to the threshold go right
    route: NDArray[np.int32] | None  # if nominal, each level's child, or -1


def find_stand_ins(
    predictors: Sequence[Variable], values: Mapping[int, Floats], sides: Indices, default: int
) -> list[StandIn]:
    """For a split in two, the best rule on each of `values` that beats the default; best first."""
    gains = np.where(sides == default, -1, 1)  # from sending a row to the other child
    mistakes, found = np.count_nonzero(gains > 0), []
    for v, column in values.items():
        seen = ~np.isnan(column)
        distinct, which = np.unique(column[seen], return_inverse=True)
        if len(distinct) < 2:
            continue
        by_value = np.bincount(which, gains[seen])
        threshold, is_reversed, route = np.nan, False, None
        if predictors[v].kind == "nominal":
            gain, route = by_value[by_value > 0].sum(), np.full(len(predictors[v].levels), -1, "i4")
            route[distinct.astype(np.intp)] = np.where(by_value > 0, 1 - default, default)
        else:
            up_to = np.cumsum(by_value)[:-1]
            by_cut = np.array([up_to, by_value.sum() - up_to])
            moves_upper, cut = np.unravel_index(by_cut.argmax(), by_cut.shape)
            gain, threshold = by_cut.max(), float(distinct[cut])
            is_reversed = bool(moves_upper == default)
        if gain > _LEAST_GAIN * mistakes:
            agreement = float(1 - (mistakes - gain) / len(sides))
            found.append(StandIn(v, agreement, threshold, is_reversed, route))
    return sorted(found, key=lambda one: -one.agreement)


def with_stand_ins(structure: Structure, by_node: Mapping[int, Sequence[StandIn]]) -> Structure:
    """The tree with these as its surrogates, less those on variables that pruning took out."""
    nodes, used = structure.nodes.copy(), set(structure.split_predictors)
    routes, n_routes = [structure.routes], len(structure.routes)
    records: list[tuple[float, float, int, int, bool]] = []
    for node, stand_ins in by_node.items():
        kept = [one for one in stand_ins if one.variable in used][:_MOST_USED]
        nodes["surrogates"][node], nodes["n_surrogates"][node] = len(records), len(kept)
        for one in kept:
            start = -1 if one.route is None else n_routes
            records.append((one.threshold, one.agreement, one.variable, start, one.reversed))
            if one.route is not None:
                routes.append(one.route)
                n_routes += len(one.route)
    surrogates = np.array(records, kernels.SURROGATE)
    return structure._replace(nodes=nodes, routes=np.concatenate(routes), surrogates=surrogates)
