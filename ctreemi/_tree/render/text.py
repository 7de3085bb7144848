"""A tree as indented text."""

import math
from collections.abc import Sequence

from ctreemi._data.columns import Variable
from ctreemi._tree.info import CalibratedInfo, Info, StackedInfo, UncorrectedInfo
from ctreemi._tree.leaves import LeafSummary
from ctreemi._tree.render.node_tables import deciding_tests
from ctreemi._tree.render.wording import (
    edge_conditions,
    p_text,
    size_text,
    surrogate_texts,
    value_text,
)
from ctreemi._tree.structure import Structure

_DEEPEST_INDENT = 40


def tree_text(
    structure: Structure, info: Info, summaries: Sequence[LeafSummary], surrogates: bool
) -> str:
    edges = edge_conditions(structure)
    splits, leaves = iter(split_texts(structure, info)), iter(leaf_texts(structure, summaries))
    lines = [f"{title(info)}: {info.formula}", _sizes(structure, info), ""]
    for node, record in enumerate(structure.nodes):
        if record["variable"] < 0:
            content = f"{next(leaves)} ({leaf_size_text(structure, info, node)})"
        else:
            content = f"split on {structure.split_variable(node).name}, {next(splits)}"
        indent = "|   " * min(record["depth"], _DEEPEST_INDENT)
        lines.append(f"{indent}[{node + 1}] {edges.get(node, 'all rows')}: {content}")
        for text in surrogate_texts(structure, node) if surrogates else ():
            lines.append(f"{indent}    surrogate for the left: {text}")
    return "\n".join([*lines, "", *footnotes(info)]).rstrip()


def split_texts(structure: Structure, info: Info) -> list[str]:
    tests = deciding_tests(structure, info)
    if info.controls.testtype == "teststatistic":
        return [f"statistic {statistic:.4g}" for statistic in tests["statistic"]]
    texts = [p_text(p_value) for p_value in tests["p_value"]]
    if "fmi" not in tests:
        return texts
    return [f"{text}, fmi {fmi:.2f}" for text, fmi in zip(texts, tests["fmi"], strict=True)]


def leaf_size_text(structure: Structure, info: Info, node: int) -> str:
    record = structure.nodes[node]
    size = record["weight"] / info.m
    imputed = f", {1 - record['observed'] / size:.0%} imputed"
    return f"n = {size_text(size)}" + imputed * isinstance(info, CalibratedInfo)


def title(info: Info) -> str:
    if isinstance(info, CalibratedInfo):
        return "Calibrated tree"
    if isinstance(info, StackedInfo):
        return "Stack/M tree"
    if isinstance(info, UncorrectedInfo):
        return "Uncorrected tree on stacked imputations"
    return "Conditional inference tree"


def _sizes(structure: Structure, info: Info) -> str:
    parts = [f"{info.n_original:,} rows"]
    if info.n_dropped:
        parts.append(f"{size_text(info.n_dropped / info.m)} dropped for a missing outcome")
    if info.m > 1:
        parts.append(f"{info.m} imputations")
    n_leaves = len(structure.leaves)
    parts += [threshold_text(info), "1 leaf" if n_leaves == 1 else f"{n_leaves:,} leaves"]
    return ", ".join(parts)


def threshold_text(info: Info) -> str:
    least = info.controls.mincriterion
    return f"alpha = {info.alpha:g}" if least is None else f"a statistic above {least:g}"


def footnotes(info: Info) -> list[str]:
    notes = ["n is the average number of rows over the imputations."] if info.m > 1 else []
    if isinstance(info, StackedInfo):
        notes.append("p-values are approximate: Stack/M splits more often than alpha says.")
    elif isinstance(info, UncorrectedInfo):
        notes.append("p-values are far too small: each row was counted once in each imputation.")
    elif isinstance(info, CalibratedInfo):
        notes.append("A row counts as imputed if its outcome, or a value that leads it there, was.")
        notes.append("fmi is the fraction of missing information in the split's test.")
        notes.append(
            "The 95% intervals are conditional on the tree; confirm tests it on other rows."
        )
        if not info.holes_known:
            notes.append(
                "Without the original table, only cells that differ between imputations counted "
                "as imputed. That misses some: give Imputations.from_frames the original."
            )
    return notes


def leaf_texts(structure: Structure, summaries: Sequence[LeafSummary]) -> list[str]:
    variables = structure.responses
    return [
        "; ".join(
            (f"{variable.name} " if len(variables) > 1 else "") + _outcome_text(variable, one, leaf)
            for variable, one in zip(variables, summaries, strict=True)
        )
        for leaf in range(len(structure.leaves))
    ]


def _outcome_text(variable: Variable, summary: LeafSummary, leaf: int) -> str:
    prediction = value_text(variable, summary.prediction[leaf], digits=4)
    if summary.curves is not None:
        median = prediction if summary.prediction[leaf] < math.inf else "not reached"
        return f"median survival {median}, {size_text(summary.curves[leaf].events)} events"
    if summary.shares is not None:
        text = f"{prediction}, {summary.shares[leaf].max():.0%}"
    else:
        text = f"mean {prediction}"
    if summary.bounds is not None:
        bounds = summary.bounds[
            leaf, 0 if summary.shares is None else int(summary.prediction[leaf])
        ]
        if bounds[0] <= bounds[1]:
            ends = (
                value_text(variable, x, 4) if summary.shares is None else f"{x:.0%}" for x in bounds
            )
            text += f" [{', '.join(ends)}]"
    elif variable.kind == "numeric" and summary.sd is not None and summary.sd[leaf] >= 0:
        text += f", sd {value_text(variable, summary.sd[leaf], digits=3)}"
    return text
