"""A model tree's regression in its saved form."""

from typing import Any

import numpy as np

from ctreemi._data.columns import Column
from ctreemi._data.node_model import Coefficient, NodeModel
from ctreemi._io.saved.archive import pack_column, unpack_column


def pack_model(model: NodeModel | None, with_rows: bool) -> dict[str, Any] | None:
    if model is None:
        return None
    if not with_rows:
        model = model.with_columns([Column(one.variable, np.empty(0)) for one in model.columns])
    return {
        "terms": list(map(pack_column, model.terms)),
        "offset": model.offset and pack_column(model.offset),
        "family": model.family,
        "parm": model.parm,
        "coefficients": [
            {"term": term, "level": level, "centre": float(centre), "scale": float(scale)}
            for term, level, centre, scale in model.coefficients
        ],
    }


def unpack_model(saved: dict[str, Any] | None) -> NodeModel | None:
    if saved is None:
        return None
    return NodeModel(
        terms=tuple(map(unpack_column, saved["terms"])),
        offset=None if saved["offset"] is None else unpack_column(saved["offset"]),
        family=saved["family"],
        parm=None if saved["parm"] is None else tuple(saved["parm"]),
        coefficients=tuple(
            Coefficient(one["term"], one["level"], one["centre"], one["scale"])
            for one in saved["coefficients"]
        ),
    )
