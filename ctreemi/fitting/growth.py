"""The one call to the compiled grower."""

from typing import Any, TypeVar

import numpy as np

from ctreemi._core import kernels
from ctreemi.checks import listing
from ctreemi.data.columns import Column, Floats
from ctreemi.data.design import Design
from ctreemi.model.controls import Controls
from ctreemi.model.info import Info
from ctreemi.model.structure import Records, Structure

AnyInfo = TypeVar("AnyInfo", bound=Info)


def grow(
    design: Design,
    controls: Controls,
    options: dict[str, Any],
    info_type: type[AnyInfo],
    weights: Floats | None = None,
) -> tuple[Structure, AnyInfo]:
    outcomes, predictors, n, m = design.outcomes, design.predictors, design.n, design.m
    nodes, routes, tests, checks, members, rank, total = kernels.grow(
        predictors, outcomes, n, m, weights, controls, design.auxiliaries
    )
    if total == 0:
        names = listing(outcome.variable.name for outcome in outcomes)
        needs = "" if weights is None else " and a positive weight"
        raise ValueError(f"The table has no row with a value of {names}{needs}.")
    if checks is not None:
        tests = _side_by_side(tests, checks)
    if controls.intersplit:
        _move_cuts_halfway(nodes, predictors)
    structure = Structure(
        nodes,
        routes,
        tests,
        members,
        tuple([column.variable for column in predictors]),
        # The values may be a view of the user's table.
        tuple([Column(y.variable, y.values.copy(), y.rows, y.fills) for y in outcomes]),
        m,
    )
    if weights is None:
        n_dropped = n * m - round(total)
    else:
        n_dropped = int(np.isnan([y.values for y in outcomes]).any(axis=0).sum())
    return structure, info_type(
        design.formula, controls, options, m, n, n_dropped, rank, design.origin
    )


_CHECKED_TEST = np.dtype(kernels.TEST.descr + kernels.CHECK.descr)


def _side_by_side(tests: Records, checks: Records) -> Records:
    floats = [records[..., None].view(np.float64) for records in (tests, checks)]
    both: Records = np.concatenate(floats, axis=-1).view(_CHECKED_TEST)[..., 0]
    return both


def on_the_stack(controls: Controls, m: int) -> Controls:
    """Size limits in original rows, as limits in stacked rows."""
    return controls._replace(minsplit=controls.minsplit * m, minbucket=controls.minbucket * m)


def require_chi_square(controls: Controls, method: str) -> None:
    if controls.teststat != "quadratic":
        raise ValueError(
            f"{method} corrects a chi-square statistic, so it cannot use "
            f"teststat={controls.teststat!r}."
        )


def _move_cuts_halfway(nodes: Records, predictors: list[Column]) -> None:
    """Half-way to the next value in the whole column, so that no training row changes sides."""
    for v in set(nodes["variable"].tolist()) - {-1}:
        if not predictors[v].variable.is_categorical:
            values = np.sort(predictors[v].every_value())
            chosen = nodes["variable"] == v
            cuts = nodes["threshold"][chosen]
            following = values[np.searchsorted(values, cuts, side="right")]
            halfway = cuts + (following - cuts) / 2
            nodes["threshold"][chosen] = np.where(halfway < following, halfway, cuts)
