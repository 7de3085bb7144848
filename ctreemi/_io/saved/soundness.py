"""Whether the parts of a loaded file have the right types and shapes, and fit together.

Checksums catch changed bytes, but not a file that was edited and zipped again. `archive.opened`
words the refusal, so it does no harm that a badly wrong part may raise some other error here.
"""

from collections.abc import Iterable, Sequence
from typing import Any, get_args

import numpy as np

from ctreemi._core import kernels
from ctreemi._data.columns import Column, Floats, Indices, Kind, Variable
from ctreemi._data.imputations import Origin
from ctreemi._data.node_model import FAMILIES, NodeModel
from ctreemi._data.sampling import ARGUMENTS
from ctreemi._data.survival import is_survival
from ctreemi._impute.decisions import Decisions, NewRowSteps, Step
from ctreemi._impute.design import ImputerDesign
from ctreemi._impute.methods import METHODS
from ctreemi._impute.result import Run
from ctreemi._impute.rules import Rules
from ctreemi._tree.controls import Controls
from ctreemi._tree.info import Info, StackedInfo
from ctreemi._tree.members import Members
from ctreemi._tree.prediction.guides import Guides
from ctreemi._tree.prediction.side_models import MOST_TERMS, SideModel
from ctreemi._tree.prediction.stand_ins import StandIn
from ctreemi._tree.responses.base import Summary
from ctreemi._tree.responses.effects import Effects
from ctreemi._tree.structure import Records, Structure

_NUMBER = int | float
_MOST_SWEEPS = 10_000  # far more than any release asks for new rows


def check_tree(structure: Structure, info: Info, summaries: Sequence[Summary]) -> None:
    for variable in structure.predictors:
        _check_variable(variable)
    _check_nodes(structure)
    _check_ranges(structure)
    _check_members(structure)
    if structure.model is not None:
        _check_model(structure.model, structure.outcomes)
    _check_info(info, structure)
    _check_guides(info.saved_guides or {}, structure)
    for summary in summaries:
        _check_summary(summary, len(structure.leaves))


def check_columns(columns: Iterable[Column], n: int, m: int) -> None:
    expect(isinstance(m, int) and m > 0, "m")
    for variable, values, rows, fills in columns:
        _check_variable(variable)
        what = f"column {variable.name!r}"
        expect(_is_array(values, n) and _fits_levels(values, variable), what)
        expect((rows is None) == (fills is None), what)
        if rows is not None and fills is not None:
            expect(_is_array(rows, len(rows), kind="i"), what)
            expect(np.all(np.diff(rows, prepend=-1, append=n) > 0), what)
            expect(_is_array(fills, len(rows), m) and _fits_levels(fills, variable), what)


def check_origin(origin: Origin) -> None:
    _check_types(origin, maxit=int | None, methods=dict, shifts=dict, columns=Sequence)
    _check_types(origin, computed=dict, unmixed=Sequence, only_if=dict, by=Sequence)
    _check_types(origin, design=dict, two_level=bool, has_products=bool, cluster_level=Sequence)
    for_formula = (*origin.helpers, *origin.auxiliary, *origin.absent)
    expect(all(isinstance(name, str) for name in for_formula), "columns")
    expect(set(origin.design) <= set(ARGUMENTS), "design")
    expect(all(isinstance(name, str | None) for name in origin.design.values()), "design")
    known = {*METHODS, kernels.FUNCTION_METHOD.name}
    expect(origin.maxit is None or known.issuperset(origin.methods.values()), "methods")
    expect(all(isinstance(shift, _NUMBER) for shift in origin.shifts.values()), "shifts")


def check_design(design: ImputerDesign, columns: Sequence[Column]) -> None:
    _check_types(design, strata_are_terms=bool, cluster_level=Sequence, copied=Sequence)
    expect(design.parts.keys() == design.names.keys(), "design")
    expect(all(len(part) == len(columns[0].values) for part in design.parts.values()), "design")
    expect(_are_indices(design.cluster_level, len(design.prepared(columns))), "design")
    expect(_are_indices(design.copied, len(columns)), "design")


def check_plan(plan: Decisions, columns: Sequence[Column]) -> None:
    _check_types(plan, constants=dict, unimputable=dict, where=dict)
    columns = plan.gating.columns or columns
    positions = [field.position for field in plan.fields]
    expect(_are_indices([*positions, *plan.constants, *plan.left_alone], len(columns)), "plan")
    expect(len(set(positions)) == len(positions), "plan")
    expect(all(isinstance(value, _NUMBER) for value in plan.constants.values()), "plan")
    for field in plan.fields:
        _check_types(field, indicators=bool)
        expect(_are_indices(field.codes, len(field.variable.levels)), "plan")


def check_new_row_steps(new_rows: NewRowSteps, n_fields: int) -> None:
    _check_steps(new_rows.steps, n_fields)
    expect(_are_indices([new_rows.fewest_sweeps], _MOST_SWEEPS), "plan")


def check_rules(rules: Rules, n_fields: int) -> None:
    for total in rules.totals:
        _check_types(total, constant=_NUMBER, tolerance=_NUMBER, decimals=int | None, informs=bool)
        expect(_are_indices(total.parts, n_fields), "totals")
        expect(len(total.weights) == len(total.parts) > 0, "totals")
        expect(np.isfinite([*total.weights, total.constant, total.tolerance]).all(), "totals")
    expect(_are_indices(list(rules.roots()), n_fields), "totals")


def check_run(run: Run, m: int) -> None:
    fields = run.plan.fields
    _check_steps(run.steps, len(fields))
    _check_types(run, maxit=int)
    expect(_are_indices(run.unmixed, len(fields)), "run")
    expect(_is_array(run.seeds, m, kind="u"), "seeds")
    expect(_is_array(run.traces, m, run.maxit, len(fields), 2), "traces")
    expect(_is_array(run.flags, len(run.steps), len(fields), kind="u"), "flags")
    for field, fills in zip(fields, run.fills, strict=True):
        expect(_is_array(fills, len(field.holes), m), "fills")


def _check_steps(steps: Iterable[Step], n_fields: int) -> None:
    for step in steps:
        _check_types(step, donors=int, shift=_NUMBER, predictors=Sequence, twins=Sequence)
        expect(step.method in METHODS, "methods")
        expect(_are_indices([step.target, *step.predictors, *step.twins], n_fields), "steps")
        expect([isinstance(bound, _NUMBER) for bound in step.bounds] == [True, True], "bounds")


def _check_variable(variable: Variable) -> None:
    hash((variable.name, variable.source))
    _check_types(variable, levels=list, function=str | None)
    distinct = {(type(level), level) for level in variable.levels}  # True and 1 may both be levels
    is_sound = variable.kind in get_args(Kind) and len(distinct) == len(variable.levels)
    expect(is_sound, f"column {variable.name!r}")


def _check_nodes(structure: Structure) -> None:
    # The kernel checks that the arrays form a tree.
    kernels.find_leaves(structure, dict.fromkeys(range(len(structure.predictors)), np.empty(0)), 0)
    nodes, tests = structure.nodes, structure.tests
    inner = nodes[structure.inner_nodes]
    expect(np.array_equal(nodes["depth"], [0, *nodes["depth"][nodes["parent"][1:]] + 1]), "nodes")
    expect(np.isfinite(nodes["weight"]).all(), "nodes")
    expect(_are_indices(inner["policy"], len(kernels.Policy)), "nodes")
    expect(not nodes["n_surrogates"][structure.leaves].any(), "surrogates")
    _check_routes(structure, inner, inner["n_children"])
    _check_routes(structure, structure.surrogates, np.full(len(structure.surrogates), 2))
    expect(tests.shape[1] == len(structure.predictors), "tests")
    expect(_are_indices(inner["tests"], len(tests)) and nodes["tests"].max() < len(tests), "tests")


def _check_routes(structure: Structure, splits: Records, n_children: Indices) -> None:
    """Each level goes to a child that exists, or to none."""
    expect(structure.routes.ndim == 1, "splits")
    has_route = splits["route"] >= 0
    for v in np.unique(splits["variable"][has_route]).tolist():
        own = has_route & (splits["variable"] == v)
        levels = np.arange(len(structure.predictors[v].levels))
        children = structure.routes[splits["route"][own, None] + levels]
        expect(np.all((children >= -1) & (children < n_children[own, None])), "splits")


def _check_ranges(structure: Structure) -> None:
    """The leaves' ranges of members follow one another, and a node's is that of its children."""
    starts, stops = structure.nodes["members_start"], structure.nodes["members_stop"]
    leaves, inner = structure.leaves[np.argsort(starts[structure.leaves])], structure.inner_nodes
    expect(np.array_equal(starts[leaves], np.append(0, stops[leaves[:-1]])), "rows")
    parents, sizes = structure.nodes["parent"][1:], stops - starts
    expect(np.all(starts[parents] <= starts[1:]) and np.all(stops[1:] <= stops[parents]), "rows")
    expect(
        sizes.min() > 0 and np.all(np.bincount(parents, sizes[1:])[inner] == sizes[inner]), "rows"
    )


def _check_members(structure: Structure) -> None:
    members, m = structure.members, structure.m
    n = len(structure.outcomes[0].values)
    columns = [*structure.outcomes, *(structure.model.columns if structure.model else ())]
    check_columns(columns, n, m)
    if not len(members):
        return
    expect(structure.nodes["members_stop"][0] == len(members), "rows")
    expect(_are_indices(members["row"], n), "rows")
    expect(np.all((members["weight"] > 0) & np.isfinite(members["weight"])), "rows")
    expect(_are_indices(members["first"], m) and members["mask"].all(), "rows")
    expect(not np.any(members["mask"] >> (m - members["first"]).astype(np.uint64)), "rows")
    for column in columns:
        known = ~np.isnan(column.values)
        if column.rows is not None:
            known[column.rows] = True
        expect(known[members["row"]].all(), "rows")
        if column.fills is not None and np.isnan(column.fills).any():
            expect(not np.isnan(Members(structure).sample([column]).values).any(), "rows")


def _check_info(info: Info, structure: Structure) -> None:
    _check_types(info, formula=str, options=dict, m=int, n_original=int, n_dropped=_NUMBER)
    expect(info.m > 0, "m")
    _check_controls(info.controls)
    check_origin(info.origin)
    info.split_texts(info.test_columns(structure.tests[:0]))  # fails without this fit's columns
    if info.confirmation is not None:
        _check_types(info.confirmation, n=int, m=int, alpha=_NUMBER, n_clusters=int | None)
        _check_types(info.confirmation, n_fixed=int | None)
        check_origin(info.confirmation.origin)
    if isinstance(info, StackedInfo):
        _check_types(info, n_splits_before=int, n_splits_after=int)
        _check_nodes(info.grown)
        expect(len(info.verdicts) == len(info.grown.nodes), "tests")
        chosen = info.verdicts["variable_min"][info.grown.inner_nodes]
        expect(_are_indices(chosen, len(structure.predictors)), "tests")


def _check_guides(guides: Guides, structure: Structure) -> None:
    if not guides:
        return
    inner = structure.nodes[structure.inner_nodes]
    n_children = dict(zip(inner["tests"].tolist(), inner["n_children"].tolist(), strict=True))
    expect(len(n_children) == len(inner) and guides.keys() <= n_children.keys(), "guides")
    expect(np.all(inner["policy"] == kernels.Policy.MAJORITY), "guides")
    expect(np.all(structure.nodes["weight"] > 0) and not len(structure.surrogates), "guides")
    for key, (model, stand_ins) in guides.items():
        _check_side_model(model, n_children[key], structure.predictors)
        expect(n_children[key] == 2 or not stand_ins, "guides")
        for stand_in in stand_ins:
            _check_stand_in(stand_in, structure.predictors)


def _check_side_model(model: SideModel, n_children: int, predictors: Sequence[Variable]) -> None:
    (variables, levels, centres, scales), means, covariance = model
    k = len(variables)
    expect(k <= MOST_TERMS and _are_indices(variables, len(predictors)), "guides")
    expect(_is_array(levels, k, kind="i") and _is_array(means, k, n_children), "guides")
    expect(_is_array(centres, k) and _is_array(scales, k) and np.all(scales > 0), "guides")
    expect(all(np.isfinite(x).all() for x in (centres, scales, means, covariance)), "guides")
    expect(np.allclose(covariance, covariance.T), "guides")
    expect(np.all(np.linalg.eigvalsh(covariance) > 0), "guides")
    for v, level in zip(variables, levels, strict=True):
        expect(level in (range(predictors[v].n_nominal_levels) or [-1]), "guides")


def _check_stand_in(stand_in: StandIn, predictors: Sequence[Variable]) -> None:
    _check_types(stand_in, variable=int, agreement=_NUMBER, threshold=_NUMBER, reversed=bool)
    expect(_are_indices([stand_in.variable], len(predictors)), "guides")
    route, n_levels = stand_in.route, predictors[stand_in.variable].n_nominal_levels
    if route is None:
        expect(not n_levels and np.isfinite(stand_in.threshold), "guides")
    else:
        expect(n_levels and len(route) == n_levels and _are_indices(route + 1, 3), "guides")


def _check_controls(controls: Controls) -> None:
    """Those that a fitted tree reads. Only their types, as the values allowed may change."""
    _check_types(controls, teststat=str, splitstat=str, testtype=str | tuple, missing=str | dict)
    _check_types(controls, alpha=_NUMBER, mincriterion=_NUMBER | None, minprob=_NUMBER)
    _check_types(controls, minsplit=int, minbucket=int, mincatsize=int, maxsurrogate=int)
    _check_types(controls, maxdepth=int | None, maxvar=int | None, mtry=int | None)
    _check_types(controls, nodesize=int | None, nresample=int)
    expect(not controls.scores or isinstance(controls.scores, Iterable), "scores")


def _check_summary(summary: Summary, n_leaves: int) -> None:
    """A field that is not named here is for its kind of outcome to check."""
    saved, n_levels = summary.saved_fields(), len(summary.variable.levels)
    shapes = {
        "prediction": (n_leaves,),
        "sd": (n_leaves,),
        "box": (n_leaves, 5),
        "shares": (n_leaves, n_levels),
        "bounds": (n_leaves, n_levels or 1, 2),
        "std_error": (n_leaves, n_levels or 1),
        "share_bounds": (n_leaves, 2),
    }
    for name in shapes.keys() & saved.keys():
        is_absent = name in ("bounds", "std_error", "share_bounds") and saved[name] is None
        expect(is_absent or _is_array(saved[name], *shapes[name]), "leaves")
    if "shares" in saved:
        expect(np.isin(summary.prediction, np.arange(n_levels)).all(), "leaves")
        factors = summary.response.prior_factors
        expect(factors is None or _is_array(factors, n_levels), "priors")
    if "curves" in saved:
        _check_curves(saved["curves"], n_leaves)
    for (times, *_), band in zip(saved.get("curves", ()), saved.get("bands") or (), strict=False):
        expect(all(_is_array(one, len(times)) for one in band), "curves")
    if isinstance(summary, Effects):
        _check_effects(summary, n_leaves)


def _check_curves(curves: Sequence[Any], count: int) -> None:
    expect(len(curves) == count, "curves")
    for times, survival, events, *_ in curves:
        expect(_is_array(times, len(survival)) and _is_array(survival, len(times)), "curves")
        expect(len(times) and isinstance(events, _NUMBER), "curves")


def _check_model(model: NodeModel, outcomes: Sequence[Column]) -> None:
    is_cox, outcome = model.family == "cox", outcomes[0].variable
    expect(model.family in FAMILIES and is_cox == is_survival(outcomes), "model")
    expect(len(outcomes) == 1 + is_cox and len(outcome.levels) in (0, 2), "model")
    expect(model.parm != () and _are_indices(model.parm or (), len(model.terms)), "model")
    expect({one.term for one in model.coefficients} == set(range(len(model.terms))), "model")
    for one in model.coefficients:
        _check_types(one, term=int, level=int | None, centre=_NUMBER, scale=_NUMBER)
        expect(np.isfinite([one.centre, one.scale]).all() and one.scale > 0, "model")
        expect(one.level in (range(len(model.terms[one.term].variable.levels)) or [None]), "model")


def _check_effects(effects: Effects, n_leaves: int) -> None:
    model, working, means, seen, baselines = effects.models
    size = 1 + len(model.coefficients)
    n_levels = sum(len(term.variable.levels) for term in model.terms)
    arrays = [working, means, *effects.table.values()]
    expect(all(_is_array(one, n_leaves, size) for one in arrays), "leaves")
    expect(np.isfinite([working, means]).all(), "leaves")
    expect(_is_array(seen, n_leaves, n_levels, kind="b"), "leaves")
    expect([list(map(type, own)) for own in effects.notes] == [[str] * size] * n_leaves, "leaves")
    if effects.spans is not None:
        expect(_is_array(effects.spans, n_leaves, 2) and size > 1, "leaves")
        expect(np.isfinite(effects.spans).all(), "leaves")
    _check_curves(baselines, n_leaves if model.family == "cox" else 0)


def _fits_levels(values: Floats, variable: Variable) -> bool:
    if not variable.is_categorical:
        return True
    return not np.any((values < 0) | (values >= len(variable.levels)) | (np.floor(values) < values))


def _is_array(value: Any, *shape: int, kind: str = "f") -> bool:
    return isinstance(value, np.ndarray) and value.shape == shape and value.dtype.kind == kind


def _are_indices(values: Any, length: int) -> bool:
    array = np.asarray(values)
    if array.ndim != 1:
        return False
    return not len(array) or (array.dtype.kind == "i" and 0 <= array.min() <= array.max() < length)


def _check_types(holder: object, **types: Any) -> None:
    for name, allowed in types.items():
        expect(isinstance(getattr(holder, name), allowed), name)


def expect(holds: object, part: str) -> None:
    if not holds:
        raise ValueError(f"something is wrong with its {part}")
