"""Growing on columns that apply only to some rows: the steps before the grower and after it."""

from collections.abc import Sequence

import numpy as np

from ctreemi._base.checks import listing
from ctreemi._data.columns import Column
from ctreemi._data.design import Design
from ctreemi._data.skips import (
    Skips,
    codings_of,
    explaining_holes,
    find_skipped,
    gate_names,
    in_rows,
    where_outcomes_apply,
)
from ctreemi._tree.controls import Controls
from ctreemi._tree.members import values_in
from ctreemi._tree.observed_counts import count_observed
from ctreemi._tree.structure import Structure


def with_twins(design: Design) -> Design:
    """Give the predictors' skipped cells their values, and drop the rows that skip an outcome."""
    sources, model = design.sources, design.model
    if not sources:
        return design
    skips = Skips({name: column.variable for name, column in sources.items()})
    outcomes = [y.variable for y in design.outcomes if skips.has_condition(y.variable)]
    by_outcome = [find_skipped(str(y.column_name), sources) for y in outcomes]
    kept, n_skipped = where_outcomes_apply(by_outcome, design.n, design.m)
    if design.n and not kept.any():
        raise ValueError(f"There is no row to which {listing(y.name for y in outcomes)} applies.")
    for variable, *_ in model.columns if model else ():
        name = str(variable.column_name)
        if skips.has_condition(variable) and find_skipped(name, sources).rows[kept].any():
            raise ValueError(
                f"Column {name!r} applies only if {sources[name].variable.description.only_if}, "
                "but the model needs it in every row. Give it a value elsewhere, such as a dose "
                "of 0; move it to the right of |; or keep only the rows to which it applies."
            )
    predictors, codings = list(design.predictors), {}
    for v, column in enumerate(design.predictors):
        if not skips.has_condition(column.variable):
            continue
        skipped = find_skipped(str(column.variable.column_name), sources)
        variable, (codings[v], *high) = codings_of(column, v)
        column = column._replace(variable=variable)
        predictors[v] = skipped.filled(column, codings[v].value)
        if high and (skipped.rows[kept].any() or skipped.fills.any()):
            codings[len(predictors)] = high[0]
            predictors.append(skipped.filled(column, high[0].value))
    auxiliaries = explaining_holes(design.auxiliaries, sources, design.outcomes + predictors)
    needed = skips.read_for(column.variable for column in design.outcomes + predictors)
    return design._replace(
        outcomes=[in_rows(column, kept) for column in design.outcomes],
        predictors=[in_rows(column, kept) for column in predictors],
        auxiliaries=[in_rows(column, kept) for column in auxiliaries],
        blocks=None if design.blocks is None else design.blocks[kept],
        sampling=design.sampling and design.sampling.of_rows(kept),
        model=model and model.with_columns([in_rows(column, kept) for column in model.columns]),
        n=int(kept.sum()),
        sources={},
        skips=Skips(needed, codings),
        kept=kept,
        n_skipped=n_skipped,
    )


def settle_skipped(structure: Structure, design: Design, controls: Controls) -> Structure:
    """Of the ways to state each split of a new tree, take the plainest. No member moves."""
    skips, met, took_a_gate = design.skips, set(), False
    structure = structure._replace(skips=skips)
    for node in structure.inner_nodes.tolist():
        split = structure.nodes[node]
        v = int(split["variable"])
        if (coding := skips.codings.get(v)) is None:
            continue
        sides = [values_in(structure, k, design.predictors[v]) for k in structure.children(node)]
        taker = [k for k, values in enumerate(sides) if np.any(values == coding.value)]
        if not taker:
            _restate(structure, node, coding.own, controls.alpha)
            continue
        met.add(int(split["tests"]))
        own = sides[taker[0]]
        if len(sides) > 2 or np.any(own[~np.isnan(own)] != coding.value):
            continue
        if v != coding.own and np.isfinite(split["threshold"]):
            split["threshold"] = coding.most
        if split["unplaced"] > 0:
            continue
        # The other child is for those who were asked, whether or not they answered.
        by_gate = (
            None
            if controls.maxvar
            else _on_a_gate(structure, node, design.predictors, controls.alpha)
        )
        if by_gate is None:
            split["default_child"] = 1 - taker[0]
        else:
            structure, took_a_gate = by_gate, True
    if took_a_gate and structure.nodes["observed"].any():
        count_observed(structure, design.predictors)  # a row that knows its gate is sure of it
    return structure._replace(skips=skips._replace(met=frozenset(met)))


def _restate(structure: Structure, node: int, v: int, alpha: float) -> None:
    """Put a split on predictor v, which parts the node alike. Its test goes with it, unless
    v passed in full too.
    """
    split = structure.nodes[node]
    tests = structure.tests[split["tests"]]
    if np.isnan(tests[v].tolist()).any() or not tests[v]["p_value"] < alpha:
        tests[v] = tests[split["variable"]]
    split["variable"] = v


def _on_a_gate(
    structure: Structure, node: int, predictors: Sequence[Column], alpha: float
) -> Structure | None:
    """The tree with this split on a column of its variable's condition, if one does the same."""
    split, skips = structure.nodes[node], structure.skips
    names = gate_names(skips.sources[str(structure.split_variable(node).column_name)])
    for v, column in enumerate(predictors):
        variable = column.variable
        if str(variable.column_name) not in names or v in skips.codings or split["n_surrogates"]:
            continue
        left, right = (values_in(structure, k, column) for k in structure.children(node))
        if np.isnan(left).any() or np.isnan(right).any() or np.intersect1d(left, right).size:
            continue
        if variable.kind == "nominal":
            route = np.full(len(variable.levels), -1, np.int32)
            route[left.astype(np.intp)], route[right.astype(np.intp)] = 0, 1
            split["threshold"], split["route"] = np.nan, len(structure.routes)
            _restate(structure, node, v, alpha)
            return structure._replace(routes=np.append(structure.routes, route))
        if left.max() < right.min():
            split["threshold"], split["route"] = left.max(), -1
            _restate(structure, node, v, alpha)
            return structure
    return None
