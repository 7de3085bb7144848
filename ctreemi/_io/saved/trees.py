"""A tree in its saved form.

Every name that a file holds is spelt out here, or in a response's `saved_fields`, beside what it is
called in memory. Only the name in memory may change without a new version of the format.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ctreemi._base.writing import PathLike
from ctreemi._core import kernels
from ctreemi._data.columns import Column
from ctreemi._io.saved import archive
from ctreemi._io.saved.archive import pack_column, pack_variable, unpack_column, unpack_variable
from ctreemi._io.saved.guides import pack_guides, unpack_guides
from ctreemi._io.saved.node_models import pack_model, unpack_model
from ctreemi._io.saved.sampling import pack_design, pack_sampled, restore_design, unpack_sampled
from ctreemi._io.saved.skips import check_skips, pack_skips, unpack_skips
from ctreemi._io.saved.soundness import check_tree
from ctreemi._tree.controls import Controls
from ctreemi._tree.holes import Holes
from ctreemi._tree.info import (
    CalibratedInfo,
    CompleteRowsInfo,
    ConfirmationInfo,
    Info,
    StackedInfo,
    UncorrectedInfo,
)
from ctreemi._tree.prediction.guides import Guide
from ctreemi._tree.responses.base import Summary
from ctreemi._tree.structure import Records, ShortCut, Structure
from ctreemi._tree.tree import Tree
from ctreemi._tree.weighted_rows import Observed

Saved: TypeAlias = dict[str, Any]
Layout: TypeAlias = dict[str, tuple[str, str]]  # a kernel's field: its name and type in a file

_NODE: Layout = {
    "weight": ("weight", "<f8"),
    "unplaced": ("unplaced", "<f8"),
    "observed": ("observed", "<f8"),
    "share": ("share", "<f8"),
    "threshold": ("threshold", "<f8"),
    "members_start": ("members_start", "<i8"),
    "members_stop": ("members_stop", "<i8"),
    "parent": ("parent", "<i4"),
    "end": ("end", "<i4"),
    "depth": ("depth", "<i4"),
    "variable": ("variable", "<i4"),
    "route": ("route", "<i4"),
    "n_children": ("n_children", "<i4"),
    "default_child": ("default_child", "<i4"),
    "tests": ("tests", "<i4"),
    "policy": ("policy", "<i4"),
    "surrogates": ("surrogates", "<i4"),
    "n_surrogates": ("n_surrogates", "<i4"),
    "unused": ("unused", "<i4"),
}
_SURROGATE: Layout = {
    "threshold": ("threshold", "<f8"),
    "agreement": ("agreement", "<f8"),
    "variable": ("variable", "<i4"),
    "route": ("route", "<i4"),
    "reversed": ("reversed", "<i8"),
}
_MEMBER: Layout = {
    "mask": ("mask", "<u8"),
    "weight": ("weight", "<f8"),
    "row": ("row", "<i4"),
    "first": ("first", "<i4"),
}
_VERDICT: Layout = {
    "p_min": ("p_min", "<f8"),
    "variable_min": ("variable_min", "<i4"),
    "retained": ("retained", "<i4"),
}
_TEST: Layout = {
    "statistic": ("statistic", "<f8"),
    "df": ("df", "<f8"),
    "p_value": ("p_value", "<f8"),
    # Only a calibrated tree has these.
    "p_observed": ("p_observed", "<f8"),
    "p_pooled": ("p_pooled", "<f8"),
    "fmi": ("fmi", "<f8"),
}
# These are users' keywords, so they have one name in memory and in a file.
_CONTROLS = (
    "teststat",
    "splitstat",
    "testtype",
    "alpha",
    "mincriterion",
    "nresample",
    "splittest",
    "minsplit",
    "minbucket",
    "minprob",
    "maxdepth",
    "maxvar",
    "mtry",
    "splittry",
    "intersplit",
    "multiway",
    "missing",
    "maxsurrogate",
    "numsurrogate",
    "mincatsize",
    "nodesize",
    "priors",
    "scores",
    "ytrafo",
)
# Every outcome's leaves have these fields, which are None where its kind has no use for them.
_LEAF_FIELDS = ("prediction", "sd", "shares", "curves", "box", "bounds", "std_error")


class _Method(NamedTuple):
    """A kind of fit, and the fields that it adds to those of every `Info`."""

    info_type: type[Info]
    pack_own: Callable[[Any, bool], Saved] = lambda info, with_rows: {}
    unpack_own: Callable[[Saved, Structure], dict[str, Any]] = lambda saved, structure: {}


def _pack_stacked(info: StackedInfo, with_rows: bool) -> Saved:
    return {
        "n_splits_before": info.n_splits_before,
        "n_splits_after": info.n_splits_after,
        "grown": _pack_records(info.grown.nodes, _NODE),
        "verdicts": _pack_records(info.verdicts, _VERDICT),
    }


def _unpack_stacked(saved: Saved, structure: Structure) -> dict[str, Any]:
    return {
        "n_splits_before": saved["n_splits_before"],
        "n_splits_after": saved["n_splits_after"],
        "grown": structure._replace(nodes=_unpack_records(saved["grown"], _NODE, kernels.NODE)),
        "verdicts": _unpack_records(saved["verdicts"], _VERDICT, kernels.VERDICT),
    }


def _pack_calibrated(info: CalibratedInfo, with_rows: bool) -> Saved:
    if info.observed is None or not with_rows:
        return {"predictors": None, "auxiliaries": []}
    predictors, auxiliaries = info.observed
    return {"predictors": predictors, "auxiliaries": list(map(pack_column, auxiliaries))}


def _unpack_calibrated(saved: Saved, structure: Structure) -> dict[str, Any]:
    if saved["predictors"] is None:
        return {}
    n, auxiliaries = len(structure.outcomes[0].values), map(unpack_column, saved["auxiliaries"])
    predictors = saved["predictors"].reshape(len(structure.predictors), n)
    return {"observed": Observed(predictors, list(auxiliaries))}


_METHODS = {
    "ctree": _Method(Info),
    "uncorrected": _Method(UncorrectedInfo),
    "stacked": _Method(StackedInfo, _pack_stacked, _unpack_stacked),
    "calibrated": _Method(CompleteRowsInfo),
    "calibrated by scores": _Method(CalibratedInfo, _pack_calibrated, _unpack_calibrated),
}
_METHOD_NAMES = {method.info_type: name for name, method in _METHODS.items()}


def save_tree(
    path: PathLike,
    structure: Structure,
    info: Info,
    summaries: Sequence[Summary],
    guides: Mapping[int, Guide],
    with_rows: bool,
) -> None:
    method = _METHOD_NAMES[type(info)]
    content = {
        "structure": _pack_structure(structure, with_rows),
        "method": method,
        "info": _pack_info(info) | _METHODS[method].pack_own(info, with_rows),
        "leaves": [dict.fromkeys(_LEAF_FIELDS) | one.saved_fields() for one in summaries],
        "guides": pack_guides(structure, guides),
        "sampling": pack_design(structure, info, with_rows),
    }
    archive.save(path, "tree", content)


def unpack_tree(saved: Saved) -> Tree:
    structure = _unpack_structure(saved["structure"])
    responses, leaves = structure.leaf_responses, saved["leaves"]
    summaries = [one.read_summary(own) for one, own in zip(responses, leaves, strict=True)]
    info = _unpack_info(saved["info"], _METHODS[saved["method"]], structure)
    info.saved_guides = unpack_guides(saved.get("guides", []))  # tree 1 has none
    check_tree(structure, info, summaries)
    check_skips(structure)
    if saved.get("sampling") is not None:  # trees 1 and 2 have none
        restore_design(saved["sampling"], structure, info)
    return Tree(structure, info, summaries)


def _pack_structure(structure: Structure, with_rows: bool) -> Saved:
    outcomes, members = structure.outcomes, structure.members
    if not with_rows:
        outcomes, members = tuple(Column(y.variable, np.empty(0)) for y in outcomes), members[:0]
    return {
        "nodes": _pack_records(structure.nodes, _NODE),
        "routes": structure.routes,
        "surrogates": _pack_records(structure.surrogates, _SURROGATE),
        "tests": _pack_records(structure.tests, _TEST),
        "members": _pack_records(members, _MEMBER),
        "predictors": list(map(pack_variable, structure.predictors)),
        "outcomes": list(map(pack_column, outcomes)),
        "m": structure.m,
        "seed": structure.seed,
        "prior_factors": structure.prior_factors,
        "skips": pack_skips(structure.skips),
        "model": pack_model(structure.model, with_rows),
        "short_cuts": _pack_short_cuts(structure),
    }


def _pack_short_cuts(structure: Structure) -> Records:
    """A row for each: the split's row of tests, the cut, and any other value."""
    keys = structure.nodes["tests"][structure.inner_nodes].tolist()
    rows = [(key, *cut) for key in keys if (cut := structure.short_cuts.get(key)) is not None]
    return np.array(rows, np.float64).reshape(-1, 3)


def _unpack_structure(saved: Saved) -> Structure:
    present = saved["tests"].dtype.names
    test_type = np.dtype([(field, float) for field, (name, _) in _TEST.items() if name in present])
    return Structure(
        nodes=_unpack_records(saved["nodes"], _NODE, kernels.NODE),
        routes=saved["routes"],
        surrogates=_unpack_records(saved["surrogates"], _SURROGATE, kernels.SURROGATE),
        tests=_unpack_records(saved["tests"], _TEST, test_type, ndim=2),
        members=_unpack_records(saved["members"], _MEMBER, kernels.ENTRY),
        predictors=tuple(map(unpack_variable, saved["predictors"])),
        outcomes=tuple(map(unpack_column, saved["outcomes"])),
        m=saved["m"],
        seed=saved["seed"],
        prior_factors=saved["prior_factors"],
        skips=unpack_skips(saved.get("skips")),  # trees 1 and 2 have none
        model=unpack_model(saved.get("model")),
        short_cuts={
            int(key): ShortCut(float(value), float(other))
            for key, value, other in saved.get("short_cuts", ())  # trees 1 and 2 have none
        },
    )


def _pack_records(records: Records, layout: Layout) -> Records:
    fields = records.dtype.names or ()
    packed = np.zeros(records.shape, [layout[field] for field in fields])
    for field in fields:
        name, _ = layout[field]
        packed[name] = records[field]
    return packed


def _unpack_records(saved: Records, layout: Layout, dtype: np.dtype[Any], ndim: int = 1) -> Records:
    if saved.ndim != ndim:
        raise ValueError("an array has the wrong shape")
    records = np.zeros(saved.shape, dtype)
    for field in dtype.names or ():
        name, _ = layout[field]
        records[field] = saved[name]
    return records


def _pack_info(info: Info) -> Saved:
    controls = {name: getattr(info.controls, name) for name in _CONTROLS}
    return {
        "formula": info.formula,
        "controls": _with_names_for_functions(controls),
        "options": _with_names_for_functions(info.options),
        "m": info.m,
        "n_original": info.n_original,
        "n_dropped": info.n_dropped,
        "n_skipped": info.n_skipped,
        "outcome_dim": info.outcome_dim,
        "origin": archive.pack_origin(info.origin._replace(absent=())),  # no business of the tree's
        "holes": info.holes and (info.holes.n_rows, info.holes.n_incomplete, info.holes.counts),
        "blocked": info.blocked,
        "pruned_by_hand": info.pruned_by_hand,
        "confirmation": info.confirmation and _pack_confirmation(info.confirmation),
    }


def _unpack_info(saved: Saved, method: _Method, structure: Structure) -> Info:
    return method.info_type(
        formula=saved["formula"],
        controls=Controls(**{name: saved["controls"][name] for name in _CONTROLS}),
        options=saved["options"],
        m=saved["m"],
        n_original=saved["n_original"],
        n_dropped=saved["n_dropped"],
        n_skipped=operator.index(saved.get("n_skipped", 0)),
        outcome_dim=saved["outcome_dim"],
        origin=archive.unpack_origin(saved["origin"]),
        holes=_unpack_holes(*saved["holes"]) if saved.get("holes") else None,
        blocked=saved["blocked"],
        pruned_by_hand=saved["pruned_by_hand"],
        confirmation=saved["confirmation"] and _unpack_confirmation(saved["confirmation"]),
        **method.unpack_own(saved, structure),
    )


def _unpack_holes(n_rows: int, n_incomplete: int, counts: Mapping[str, int]) -> Holes:
    if not 0 <= operator.index(n_incomplete) <= operator.index(n_rows) or not n_rows:
        raise ValueError("the counts of holes disagree")
    return Holes(
        n_rows, n_incomplete, {name: operator.index(x) for name, x in dict(counts).items()}
    )


def _pack_confirmation(confirmation: ConfirmationInfo) -> Saved:
    return {
        "n": confirmation.n,
        "m": confirmation.m,
        "alpha": confirmation.alpha,
        "min_node": confirmation.min_node,
        "n_clusters": confirmation.n_clusters,
        "origin": archive.pack_origin(confirmation.origin),
        "sampled": confirmation.sampled and pack_sampled(confirmation.sampled),
        "n_fixed": confirmation.n_fixed,
    }


def _unpack_confirmation(saved: Saved) -> ConfirmationInfo:
    return ConfirmationInfo(
        n=saved["n"],
        m=saved["m"],
        alpha=saved["alpha"],
        min_node=saved["min_node"],
        n_clusters=saved["n_clusters"],
        sampled=unpack_sampled(saved["sampled"]) if saved.get("sampled") else None,
        n_fixed=saved.get("n_fixed"),
        origin=archive.unpack_origin(saved["origin"]),
    )


def _with_names_for_functions(settings: Mapping[Any, Any]) -> dict[Any, Any]:
    """A fitted tree only shows its `ytrafo`, and never calls it again."""

    def shown(value: Any) -> Any:
        if isinstance(value, Mapping):
            return _with_names_for_functions(value)
        return getattr(value, "__name__", type(value).__name__) if callable(value) else value

    return {name: shown(value) for name, value in settings.items()}
