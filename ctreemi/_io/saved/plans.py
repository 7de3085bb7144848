"""A plan of imputation in its saved form, which no later change of rules can alter."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ctreemi._data.columns import Column, Floats, Indices
from ctreemi._impute.decisions import Decisions, NewRowSteps, Step
from ctreemi._impute.fields import Event, Field
from ctreemi._impute.gates import Gating
from ctreemi._impute.rules import Rules, read_formulas
from ctreemi._impute.totals import Total
from ctreemi._io.saved.soundness import check_new_row_steps, check_rules


class SavedPlan(Decisions):
    def __init__(self, saved: dict[str, Any], columns: Sequence[Column]) -> None:
        super().__init__(Gating(columns))
        columns = self.gating.for_models()
        for field in saved["fields"]:
            position = field["position"]
            knots = None if field["times"] is None else (field["times"], field["hazards"])
            codes = np.array(field["codes"], np.intp)
            restored = restored_field(
                position, columns[position], codes, field["indicators"], knots
            )
            holes, skipped = self.gating.holes(position), self.gating.skipped.get(position)
            self.fields.append(restored._replace(holes=np.flatnonzero(holes), skipped=skipped))
        self.constants = saved["constants"]
        self.unimputable = saved["left_out"]
        self.left_alone = set(saved["left_alone"])
        self.where = saved["where"]
        self.events = unpack_events(saved["events"])
        new_rows = saved["new_rows"]
        self._refusal: str | None = new_rows["refusal"]
        self._new_rows = NewRowSteps(
            unpack_steps(new_rows["steps"]),
            new_rows["fewest_sweeps"],
            unpack_rules(new_rows.get("rules"), self.fields),
        )
        check_new_row_steps(self._new_rows, len(self.fields))

    def for_new_rows(self) -> NewRowSteps:
        if self._refusal is not None:
            raise ValueError(self._refusal)
        return self._new_rows


def restored_field(
    position: int,
    column: Column,
    codes: Indices,
    indicators: bool,
    knots: tuple[Floats, Floats] | None,
) -> Field:
    missing = np.isnan(column.values)
    field = Field(
        position=position,
        variable=column.variable,
        values=column.values,
        holes=np.flatnonzero(missing),
        codes=codes,
        indicators=indicators,
        knots=knots,
    )
    values = field.to_chain(column.values)
    if not np.array_equal(np.isnan(values), missing):
        raise ValueError(f"its plan does not match column {column.variable.name!r}")
    return field._replace(values=values)


def pack_plan(plan: Decisions) -> dict[str, Any]:
    return {
        "fields": [_pack_field(field) for field in plan.fields],
        "constants": plan.constants,
        "left_out": plan.unimputable,
        "left_alone": sorted(plan.left_alone),
        "where": plan.where,
        "events": pack_events(plan.events),
        "new_rows": _pack_new_rows(plan),
    }


def _pack_field(field: Field) -> dict[str, Any]:
    times, hazards = field.knots or (None, None)
    return {
        "position": field.position,
        "codes": field.codes.tolist(),
        "indicators": field.indicators,
        "times": times,
        "hazards": hazards,
    }


def _pack_new_rows(plan: Decisions) -> dict[str, Any]:
    try:
        steps, fewest_sweeps, rules = plan.for_new_rows()
    except ValueError as error:  # such as a method that does not suit a column with no holes
        return {"steps": [], "fewest_sweeps": 0, "refusal": str(error)}
    return {
        "steps": pack_steps(steps),
        "fewest_sweeps": fewest_sweeps,
        "refusal": None,
        "rules": pack_rules(rules),
    }


def pack_rules(rules: Rules) -> dict[str, Any]:
    totals = [
        {
            "target": total.target,
            "parts": total.parts,
            "weights": total.weights,
            "constant": total.constant,
            "tolerance": total.tolerance,
            "decimals": total.decimals,
            "informs": total.informs,
        }
        for total in rules.totals
    ]
    return {"totals": totals, "formulas": {i: one.text for i, one in rules.formulas.items()}}


def unpack_rules(saved: dict[str, Any] | None, fields: Sequence[Field]) -> Rules:
    if saved is None:
        return Rules()
    totals = [Total(**total) for total in saved["totals"]]
    rules = Rules(totals, read_formulas(fields, saved["formulas"]))
    check_rules(rules, len(fields))
    return rules


def pack_steps(steps: Iterable[Step]) -> list[dict[str, Any]]:
    return [
        {
            "target": step.target,
            "method": step.method,
            "predictors": step.predictors,
            "donors": step.donors,
            "shift": step.shift,
            "bounds": step.bounds,
            "twins": step.twins,
            "where_twin_observed": step.where_twin_observed,
        }
        for step in steps
    ]


def unpack_steps(saved: Iterable[dict[str, Any]]) -> list[Step]:
    return [
        Step(
            target=step["target"],
            method=step["method"],
            predictors=step["predictors"],
            donors=step["donors"],
            shift=step["shift"],
            bounds=step["bounds"],
            twins=step["twins"],
            where_twin_observed=step["where_twin_observed"],
        )
        for step in saved
    ]


def pack_events(events: Iterable[Event]) -> list[list[Any]]:
    return [[event.column, event.event, event.detail] for event in events]


def unpack_events(saved: Iterable[Sequence[Any]]) -> list[Event]:
    return [Event(column=column, event=event, detail=detail) for column, event, detail in saved]
