"""Totals, formulas and gates, in the form in which the kernel applies them inside a chain."""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ctreemi._data.columns import Floats
from ctreemi._impute.decisions import Decisions, Step
from ctreemi._impute.derived import Program
from ctreemi._impute.fields import Field, names_of
from ctreemi._impute.gates import Findings, KernelGate
from ctreemi._impute.rules import Rules
from ctreemi._impute.totals import Total, decimals_of


class Computation(NamedTuple):
    target: int
    program: Program
    what: str  # names it in an error
    names: list[Hashable]  # of its sources

    def undefined_at(self, inputs: Floats) -> str:
        cells = (f"{name} = {x:g}" for name, x in zip(self.names, inputs, strict=True))
        return (
            f"{self.what} is not defined at {', '.join(cells)}. Change the formula, or give those "
            "columns bounds."
        )


class PartsGroup(NamedTuple):
    """Totals with parts in common. See `Group` and `Sums` in `_core/impute/types.pxi`."""

    parts: list[int]
    predictors: list[int]
    targets: list[int | None]
    constants: list[float]
    tolerances: list[float]
    weights: Floats
    units: list[float]
    lowest: Floats
    highest: Floats
    spacing: Floats


class KernelRules(NamedTuple):
    computations: list[Computation]
    groups: list[PartsGroup]
    gates: list[KernelGate]
    evidence: list[Findings]


def kernel_rules(plan: Decisions, steps: Sequence[Step], rules: Rules) -> KernelRules | None:
    if not (rules.totals or rules.formulas or plan.gating.blocks):
        return None
    fields, roots = plan.fields, rules.roots()
    totals = {total.target: total for total in rules.totals}
    computations = []
    for i in roots:
        name = fields[i].variable.name
        if i in rules.formulas:
            program, what = (
                rules.formulas[i].program,
                f"derived[{name!r}] {rules.formulas[i].text!r}",
            )
        else:
            program, what = _program_of(totals[i]), f"The total {name!r}"
        computations.append(Computation(i, program, what, names_of(fields, program.sources)))
    groups = _overlapping([total for total in rules.totals if total.informs])
    return KernelRules(
        computations,
        [_parts_group(fields, steps, group, roots) for group in groups],
        plan.gating.for_kernel(fields, plan.constants, roots),
        plan.gating.findings,
    )


def _program_of(total: Total) -> Program:
    program = Program([], [], [])
    program.add("CONSTANT", 0)
    for part, weight in zip(total.parts, total.weights, strict=True):
        program.read(part)
        if weight != 1:
            program.apply("MULTIPLY", weight)
        program.add("ADD")
    program.apply("ADD", total.constant)
    if total.decimals is not None:
        program.apply("MULTIPLY", 10.0**total.decimals)
        program.add("ROUND")
        program.apply("DIVIDE", 10.0**total.decimals)
    return program


def _overlapping(totals: Sequence[Total]) -> list[list[Total]]:
    """Groups that have no part in common."""
    groups: list[list[Total]] = []
    for total in totals:
        parts = set(total.parts)
        joined = [g for g in groups if any(parts.intersection(other.parts) for other in g)]
        groups = [g for g in groups if g not in joined]
        groups.append([*(other for g in joined for other in g), total])
    return groups


def _parts_group(
    fields: Sequence[Field],
    steps: Sequence[Step],
    totals: Sequence[Total],
    computed: Collection[int],
) -> PartsGroup:
    parts = sorted({part for total in totals for part in total.parts})
    weights = np.zeros((len(totals), len(parts)))
    for row, total in zip(weights, totals, strict=True):
        row[np.searchsorted(parts, total.parts)] = total.weights
    own = {step.target: step for step in steps if step.target in parts}
    used = {i for step in own.values() for i in step.predictors}
    bounds = [own[i].bounds if i in own else (-np.inf, np.inf) for i in parts]
    decimals = [decimals_of(fields[i].values) for i in parts]
    grids = np.array(list(map(_grid, (fields[i] for i in parts), decimals, bounds)))
    return PartsGroup(
        parts=parts,
        predictors=sorted(used.difference(computed, parts)),
        targets=[total.target for total in totals],
        constants=[total.constant for total in totals],
        tolerances=[total.tolerance for total in totals],
        weights=weights,
        units=[10.0 ** (places or 0) for places in decimals],
        lowest=grids[:, 0],
        highest=grids[:, 1],
        spacing=grids[:, 2],
    )


def _grid(
    field: Field, decimals: int | None, bounds: tuple[float, float]
) -> tuple[float, float, float]:
    """The lowest and highest values that a part takes, and the spacing of those between."""
    seen = field.values[(field.values >= bounds[0]) & (field.values <= bounds[1])]
    if not len(seen):
        return max(bounds[0], -1e100), min(bounds[1], 1e100), 0
    if decimals is None or np.ptp(seen) > 1e12:
        return seen.min(), seen.max(), 0
    units = ((seen - seen.min()) * 10**decimals).round().astype(np.int64)
    return seen.min(), seen.max(), np.gcd.reduce(units) / 10**decimals
