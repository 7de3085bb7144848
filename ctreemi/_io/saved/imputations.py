"""Imputations in their saved form."""

from typing import Any

import pandas as pd

from ctreemi._base.writing import PathLike
from ctreemi._data.columns import Column
from ctreemi._data.imputations import Imputations, Origin
from ctreemi._data.tables import column_array, frame_of_arrays
from ctreemi._impute.decisions import Decisions
from ctreemi._impute.design import ImputerDesign
from ctreemi._impute.groups import split_rows
from ctreemi._impute.new_rows import plan_without_chains
from ctreemi._impute.result import ChainedImputations, LoadedImputations, Run, origin_of
from ctreemi._io.saved.archive import (
    NAME_LISTS,
    opened,
    pack_array,
    pack_column,
    pack_origin,
    save,
    unpack_array,
    unpack_column,
    unpack_origin,
)
from ctreemi._io.saved.early_plans import EarlyPlan
from ctreemi._io.saved.plans import (
    SavedPlan,
    pack_events,
    pack_plan,
    pack_rules,
    pack_steps,
    unpack_events,
    unpack_rules,
    unpack_steps,
)
from ctreemi._io.saved.soundness import (
    check_columns,
    check_design,
    check_origin,
    check_plan,
    check_run,
)


def save_imputations(path: PathLike, imputations: Imputations, template: pd.DataFrame) -> None:
    index = template.index
    content = {
        "table": [
            pack_array(column_array(template, i), f"Column {name!r}")
            for i, name in enumerate(imputations.names)
        ],
        "index": [
            pack_array(index.get_level_values(k).array, "The index") for k in range(index.nlevels)
        ],
        "index_names": list(index.names),
        "columns": [pack_column(column) for column in imputations.columns],
        "m": imputations.m,
        "origin": pack_origin(imputations.origin),
    }
    save(path, "imputations", content | _pack_models(imputations))


def _pack_models(imputations: Imputations) -> dict[str, Any]:
    if isinstance(imputations, ChainedImputations):
        runs = imputations.runs
        if not runs[0].plan.calls_functions:
            packed = [{"plan": pack_plan(run.plan), "run": _pack_run(run)} for run in runs]
            models = {"groups": packed} if imputations.origin.by else packed[0]
            design = imputations.design
            return models if design is None else models | {"design": _pack_design(design)}
    if imputations.origin.by or imputations.origin.design:
        return {"plan": None}
    try:
        plan = plan_without_chains(imputations)
    except ValueError:  # a table that `impute_new` refuses, as one with inf, is still worth saving
        return {"plan": None}
    return {"plan": pack_plan(plan)}


def _pack_design(design: ImputerDesign) -> dict[str, Any]:
    return {
        "parts": {name: pack_array(part, name) for name, part in design.parts.items()},
        "strata_are_terms": design.strata_are_terms,
        "cluster_level": design.cluster_level,
        "copied": design.copied,
    }


def _unpack_design(
    saved: dict[str, Any], origin: Origin, columns: list[Column]
) -> ImputerDesign | None:
    if not origin.design:
        return None
    own = saved["design"]
    design = ImputerDesign(
        parts={name: unpack_array(part) for name, part in own["parts"].items()},
        names=origin.design,
        strata_are_terms=own["strata_are_terms"],
        cluster_level=own["cluster_level"],
        copied=own["copied"],
    ).numbered()
    check_design(design, columns)
    return design


def _pack_run(run: Run) -> dict[str, Any]:
    return {
        "steps": pack_steps(run.steps),
        "maxit": run.maxit,
        "seeds": run.seeds,
        "fills": run.fills,
        "traces": run.traces,
        "decisions": pack_events(run.decisions),
        "flags": run.flags,
        "rules": pack_rules(run.rules),
        "unmixed": run.unmixed,
    }


def _unpack_run(saved: dict[str, Any], plan: Decisions) -> Run:
    return Run(
        plan=plan,
        steps=unpack_steps(saved["steps"]),
        maxit=saved["maxit"],
        seeds=saved["seeds"],
        fills=saved["fills"],
        traces=saved["traces"],
        decisions=unpack_events(saved["decisions"]),
        flags=saved["flags"],
        rules=unpack_rules(saved.get("rules"), plan.fields),
        unmixed=saved.get("unmixed", ()),
    )


def _unpack_plan(saved: dict[str, Any], columns: list[Column]) -> Decisions:
    plan = SavedPlan(saved["plan"], columns) if "plan" in saved else EarlyPlan(saved, columns)
    check_plan(plan, columns)
    return plan


def load_imputations(path: PathLike) -> Imputations:
    with opened(path) as (kind, saved):
        if kind != "imputations":
            raise ValueError(f"it holds a {kind}, and not imputations")
        return unpack_imputations(saved)


def unpack_imputations(saved: dict[str, Any]) -> Imputations:
    levels, names = [unpack_array(level) for level in saved["index"]], saved["index_names"]
    index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else pd.Index(levels[0])
    columns = [unpack_column(column) for column in saved["columns"]]
    template = frame_of_arrays(
        [unpack_array(array) for array in saved["table"]],
        pd.Index([column.variable.name for column in columns]),
        index.set_names(names),
    )
    m, origin = saved["m"], unpack_origin(saved["origin"])
    check_columns(columns, len(index), m)
    check_origin(origin)
    if "plan" in saved and saved["plan"] is None:
        result = Imputations(template, columns, m, origin)
    elif "run" in saved or "groups" in saved:
        names = [column.variable.name for column in columns]
        groups, runs = split_rows([columns[names.index(name)] for name in origin.by]), []
        design = _unpack_design(saved, origin, columns)
        prepared = columns if design is None else design.prepared(columns)
        for group, own in zip(groups, saved.get("groups", [saved]), strict=True):
            plan = _unpack_plan(own, group.part_of(prepared))
            plan.nesting = None if design is None else design.nesting(group.rows)
            runs.append(_unpack_run(own["run"], plan))
            check_run(runs[-1], m)
        lists = {name: getattr(origin, name) for name in NAME_LISTS}
        origin = origin_of(runs, columns, origin.by)._replace(**lists)
        result = ChainedImputations(template, columns, runs, origin, design)
    else:
        result = LoadedImputations(template, columns, m, origin, _unpack_plan(saved, columns))
    result[result.m - 1]  # fails now, and not later, if the parts do not fit together
    return result
