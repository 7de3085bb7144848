"""What a tree keeps of the cells that do not apply, in its saved form."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ctreemi._data.applicability import does_not_apply
from ctreemi._data.columns import Variable
from ctreemi._data.skips import NO_SKIPS, Coding, Skips
from ctreemi._io.saved.archive import pack_variable, unpack_variable
from ctreemi._tree.structure import Structure


def pack_skips(skips: Skips) -> dict[str, Any] | None:
    if not skips.sources:
        return None
    return {
        "sources": list(map(pack_variable, skips.sources.values())),
        "codings": [
            {"predictor": v, "own": own, "value": value, "least": least, "most": most}
            for v, (own, value, least, most) in skips.codings.items()
        ],
        "met": sorted(skips.met),
    }


def unpack_skips(saved: dict[str, Any] | None) -> Skips:
    if saved is None:
        return NO_SKIPS
    return Skips(
        {str(variable.name): variable for variable in map(unpack_variable, saved["sources"])},
        {
            one["predictor"]: Coding(one["own"], one["value"], one["least"], one["most"])
            for one in saved["codings"]
        },
        frozenset(saved["met"]),
    )


def check_skips(structure: Structure) -> None:
    check_codings(structure.skips, structure.predictors, structure.n_candidates)


def check_codings(skips: Skips, predictors: Sequence[Variable], n_candidates: int) -> None:
    """As in `soundness.py`, a badly wrong part may raise some other error."""
    for name in skips.sources:
        does_not_apply(name, skips.sources, lambda _: np.empty(0))
    is_sound = sorted(skips.twins) == list(range(n_candidates, len(predictors)))
    for v, (own, value, least, most) in skips.codings.items():
        variable = predictors[v]
        is_sound &= 0 <= own <= v and skips.codings[own].own == own
        is_sound &= skips.has_condition(variable) and predictors[own] == variable
        is_sound &= bool(np.isfinite([value, least, most]).all())
        if variable.kind == "nominal":
            is_sound &= value in range(len(variable.levels))
        else:
            is_sound &= value < least <= most if v == own else least <= most < value
    if not is_sound:
        raise ValueError("something is wrong with its conditions")
