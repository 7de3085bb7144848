"""A forest in its saved form. Every name that a file holds is spelt out here."""

from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.writing import PathLike
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Variable
from ctreemi._forest.filling import Code, Filler, skipped_value
from ctreemi._forest.forest import Forest
from ctreemi._forest.growing import targets_of
from ctreemi._forest.parts import FOLDS, Sapling, Training, Woods
from ctreemi._io.saved import archive
from ctreemi._io.saved.archive import pack_column, pack_variable, unpack_column, unpack_variable
from ctreemi._io.saved.skips import check_codings, pack_skips, unpack_skips
from ctreemi._io.saved.soundness import check_columns, expect
from ctreemi._tree.responses.kinds import responses_of

_TWIG = {"threshold": "<f8", "variable": "<i4", "first_child": "<i4"}


def save_forest(
    path: PathLike, woods: Woods, training: Training | None, filler: Filler, oob_error: float
) -> None:
    twigs, sides, means = map(np.concatenate, zip(*woods.trees, strict=True))
    content = {
        "formula": woods.formula,
        "predictors": list(map(pack_variable, woods.predictors)),
        "outcomes": [pack_variable(y.variable) for y in woods.outcomes],
        "skips": pack_skips(woods.skips),
        "n": woods.n,
        "m": woods.m,
        "mtry": woods.mtry,
        "oob_error": oob_error,
        "sizes": np.array([list(map(len, tree)) for tree in woods.trees], "<i8"),
        "twigs": {name: twigs[name].astype(kind) for name, kind in _TWIG.items()},
        "sides": sides,
        "means": means,
        "filler": {
            "knots": np.concatenate([code.knots for code in filler.codes]),
            "codes": [(len(code.knots), code.by_level) for code in filler.codes],
            "means": filler.means,
            "scales": filler.scales,
            "precision": filler.precision,
            "offsets": filler.offsets,
        },
        "rows": None if training is None else _pack_training(training),
    }
    archive.save(path, "forest", content)


def _pack_training(training: Training) -> dict[str, Any]:
    return {
        "predictors": list(map(pack_column, training.predictors)),
        "asked": training.asked,
        "outcomes": [y.values for y in training.outcomes],
        "units": training.units,
        "bags": training.bags,
        "seeds": training.seeds,
        "labels": archive.pack_array(training.labels.to_flat_index().array, "The index"),
        "folds": training.folds,
    }


def unpack_forest(saved: dict[str, Any]) -> Forest:
    """`archive.opened` words the refusal, so a badly wrong part may raise any error here."""
    woods = Woods(
        saved["formula"],
        list(map(unpack_variable, saved["predictors"])),
        [Column(unpack_variable(one), np.empty(0)) for one in saved["outcomes"]],
        unpack_skips(saved["skips"]),
        _unpack_trees(saved),
        saved["n"],
        saved["m"],
        saved["mtry"],
    )
    check_columns([*woods.outcomes, *(Column(x, np.empty(0)) for x in woods.predictors)], 0, 1)
    check_codings(woods.skips, woods.predictors, len(woods.predictors))
    expect([y.n_columns for y in responses_of(woods.outcomes)] == [len(woods.outcomes)], "outcome")
    expect(all(isinstance(x, int) and x > 0 for x in (woods.n, woods.m, woods.mtry)), "sizes")
    training = None if saved["rows"] is None else _unpack_training(saved["rows"], woods)
    return Forest(
        woods, training, _unpack_filler(saved["filler"], woods), float(saved["oob_error"])
    )


def _unpack_trees(saved: dict[str, Any]) -> list[Sapling]:
    """The kernel checks each tree's splits."""
    twigs = np.zeros(len(saved["twigs"]["variable"]), kernels.TWIG)
    for name, kind in _TWIG.items():
        expect(_is_array(saved["twigs"][name], kind, len(twigs)), "trees")
        twigs[name] = saved["twigs"][name]
    sides, means = saved["sides"], saved["means"]
    expect(_is_array(sides, "u1", len(sides)) and _is_array(means, "<f8", *means.shape), "trees")
    expect(means.ndim == 2 and len(saved["sizes"]), "trees")
    return list(zip(*map(_parts, (twigs, sides, means), saved["sizes"].T), strict=True))


def _unpack_filler(saved: dict[str, Any], woods: Woods) -> Filler:
    sizes, by_level = zip(*saved["codes"], strict=True)
    skipped = [skipped_value(woods, v) for v in range(len(sizes))]
    codes = list(map(Code, _parts(saved["knots"], sizes), map(bool, by_level), skipped))
    for (knots, is_by_level, _), variable in zip(codes, woods.predictors, strict=True):
        expect(len(knots) and _is_array(knots, "<f8", len(knots)), "model for holes")
        expect(is_by_level or np.all(np.diff(knots) >= 0), "model for holes")
        if variable.kind == "nominal":
            check_columns([Column(variable, knots)], len(knots), 1)
    filler = Filler(codes, saved["means"], saved["scales"], saved["precision"], saved["offsets"])
    width = sum(code.width for code in codes)
    expect(
        _is_array(filler.means, "<f8", width)
        and _is_array(filler.scales, "<f8", width)
        and _is_array(filler.offsets, "<f8", width)
        and _is_array(filler.precision, "<f8", width, width)
        and filler.scales.min() > 0,
        "model for holes",
    )
    np.linalg.cholesky(filler.precision)  # which raises unless it is positive definite
    return filler


def _unpack_training(saved: dict[str, Any], woods: Woods) -> Training:
    n, ntree = woods.n, len(woods.trees)
    predictors = list(map(unpack_column, saved["predictors"]))
    pairs = zip(woods.outcomes, saved["outcomes"], strict=True)
    outcomes = [Column(y.variable, values) for y, values in pairs]
    # An ordered predictor's skipped cells lie below its levels, so it is checked as a number.
    plain = [
        x
        if x.variable.kind == "nominal"
        else x._replace(variable=Variable(x.variable.name, levels=[]))
        for x in predictors
    ]
    check_columns(plain + outcomes, n, woods.m)
    asked, units, bags, seeds = saved["asked"], saved["units"], saved["bags"], saved["seeds"]
    labels = pd.Index(archive.unpack_array(saved["labels"]))
    expect(
        [column.variable for column in predictors] == woods.predictors
        and not any(column.has_holes_left() for column in predictors + outcomes)
        and _is_array(asked, "bool", n, len(predictors))
        and _is_array(units, "<i4", n)
        and 0 <= units.min() <= units.max() < n == len(labels)
        and _is_array(bags, "u1", ntree, (n + 7) // 8)
        and _is_array(seeds, "<u8", ntree),
        "rows",
    )
    bags, targets = np.ascontiguousarray(bags), targets_of(outcomes)
    folds = saved.get("folds")  # forest 1 had none
    if folds is not None:
        expect(_is_array(folds, "u1", n) and folds.max() < FOLDS, "folds")
        expect(woods.m % FOLDS == 0 and woods.m > FOLDS, "folds")
    return Training(predictors, asked, outcomes, targets, units, bags, seeds, labels, folds)


def _parts(array: Any, sizes: Any) -> list[Any]:
    expect(min(sizes) >= 0 and sum(sizes) == len(array), "sizes")
    return np.split(array, np.cumsum(sizes)[:-1])


def _is_array(array: Any, kind: str, *shape: int) -> bool:
    return bool(array.dtype == kind and array.shape == shape and np.isfinite(array).all())
