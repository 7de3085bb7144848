"""The splits' guides in their saved form. The parts are small, so they are lists, not arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ctreemi._tree.prediction.guides import Guide, Guides
from ctreemi._tree.prediction.side_models import SideModel, Terms
from ctreemi._tree.prediction.stand_ins import StandIn
from ctreemi._tree.structure import Structure


def pack_guides(structure: Structure, by_node: Mapping[int, Guide]) -> list[dict[str, Any]]:
    return [
        {
            "tests": structure.nodes["tests"][node],
            "variables": model.terms.variables.tolist(),
            "levels": model.terms.levels.tolist(),
            "centres": model.terms.centres.tolist(),
            "scales": model.terms.scales.tolist(),
            "means": model.means.T.tolist(),
            "covariance": model.covariance.ravel().tolist(),
            "stand_ins": list(map(_pack_stand_in, stand_ins)),
        }
        for node, (model, stand_ins) in by_node.items()
    ]


def unpack_guides(saved: Iterable[dict[str, Any]]) -> Guides:
    return {
        one["tests"]: Guide(_unpack_model(one), list(map(_unpack_stand_in, one["stand_ins"])))
        for one in saved
    }


def _unpack_model(saved: dict[str, Any]) -> SideModel:
    terms = Terms(
        variables=np.array(saved["variables"], np.intp),
        levels=np.array(saved["levels"], np.intp),
        centres=np.array(saved["centres"], np.float64),
        scales=np.array(saved["scales"], np.float64),
    )
    covariance = np.array(saved["covariance"], np.float64).reshape(2 * [len(terms.variables)])
    return SideModel(terms, np.array(saved["means"], np.float64).T, covariance)


def _pack_stand_in(stand_in: StandIn) -> dict[str, Any]:
    return {
        "variable": stand_in.variable,
        "agreement": stand_in.agreement,
        "threshold": stand_in.threshold,
        "reversed": stand_in.reversed,
        "route": None if stand_in.route is None else stand_in.route.tolist(),
    }


def _unpack_stand_in(saved: dict[str, Any]) -> StandIn:
    return StandIn(
        variable=saved["variable"],
        agreement=saved["agreement"],
        threshold=saved["threshold"],
        reversed=saved["reversed"],
        route=None if saved["route"] is None else np.array(saved["route"], np.int32),
    )
