"""A tree in its saved form."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ctreemi._core import kernels
from ctreemi._data.columns import Column
from ctreemi._data.imputations import Origin
from ctreemi._io.saved.archive import pack_column, pack_variable, unpack_column, unpack_variable
from ctreemi._tree.controls import Controls
from ctreemi._tree.curves import Curve
from ctreemi._tree.info import CalibratedInfo, ConfirmationInfo, Info, StackedInfo, UncorrectedInfo
from ctreemi._tree.leaves import LeafSummary
from ctreemi._tree.structure import Records, Structure

_INFO_TYPES = {
    "ctree": Info,
    "uncorrected": UncorrectedInfo,
    "stacked": StackedInfo,
    "calibrated": CalibratedInfo,
}


def pack_tree(
    structure: Structure, info: Info, summaries: Sequence[LeafSummary], with_rows: bool
) -> dict[str, Any]:
    outcomes = [y if with_rows else Column(y.variable, np.empty(0)) for y in structure.outcomes]
    fields = {field.name: getattr(info, field.name) for field in dataclasses.fields(info)}
    fields.pop("imputations", None)
    fields |= {
        "controls": _with_names_for_functions(info.controls._asdict()),
        "options": _with_names_for_functions(info.options),
        "origin": info.origin._asdict(),
    }
    if info.confirmation is not None:
        fields["confirmation"] = info.confirmation._asdict() | {
            "origin": info.confirmation.origin._asdict()
        }
    if isinstance(info, StackedInfo):
        fields["grown"] = info.grown.nodes
    return {
        "structure": structure._asdict()
        | {
            "predictors": list(map(pack_variable, structure.predictors)),
            "outcomes": list(map(pack_column, outcomes)),
            "members": structure.members if with_rows else structure.members[:0],
        },
        "method": next(name for name, kind in _INFO_TYPES.items() if type(info) is kind),
        "info": fields,
        "leaves": [summary._asdict() for summary in summaries],
    }


def _with_names_for_functions(settings: Mapping[Any, Any]) -> dict[Any, Any]:
    """A fitted tree only shows its `ytrafo`, and never calls it again."""

    def shown(value: Any) -> Any:
        if isinstance(value, Mapping):
            return _with_names_for_functions(value)
        return getattr(value, "__name__", type(value).__name__) if callable(value) else value

    return {name: shown(value) for name, value in settings.items()}


def unpack_tree(saved: dict[str, Any]) -> tuple[Structure, Info, list[LeafSummary]]:
    parts, fields = saved["structure"], saved["info"]
    structure = Structure(
        **parts
        | {
            "nodes": _as_records(parts["nodes"], kernels.NODE),
            "surrogates": _as_records(parts["surrogates"], kernels.SURROGATE),
            "predictors": tuple(map(unpack_variable, parts["predictors"])),
            "outcomes": tuple(map(unpack_column, parts["outcomes"])),
        }
    )
    # The kernel checks that the arrays form a tree.
    kernels.find_leaves(structure, dict.fromkeys(range(len(structure.predictors)), np.empty(0)), 0)
    fields |= {"controls": Controls(**fields["controls"]), "origin": Origin(**fields["origin"])}
    if confirmation := fields["confirmation"]:
        fields["confirmation"] = ConfirmationInfo(
            **confirmation | {"origin": Origin(**confirmation["origin"])}
        )
    if "grown" in fields:
        fields["grown"] = structure._replace(nodes=_as_records(fields["grown"], kernels.NODE))
    summaries = [
        LeafSummary(
            **one | {"curves": one["curves"] and [Curve(*curve) for curve in one["curves"]]}
        )
        for one in saved["leaves"]
    ]
    if [len(one.prediction) for one in summaries] != [len(structure.leaves)] * len(
        structure.responses
    ):
        raise ValueError("its leaves do not match its nodes")
    return structure, _INFO_TYPES[saved["method"]](**fields), summaries


def _as_records(saved: Records, dtype: np.dtype[Any]) -> Records:
    """By field name, so that the kernels' layout is free to change."""
    records = np.zeros(len(saved), dtype)
    for name in dtype.names or ():
        records[name] = saved[name]
    return records
