"""A tree as indented text."""

from collections.abc import Sequence

from ctreemi._tree.info import CONDITIONAL, Info
from ctreemi._tree.render.conditions import edge_conditions, surrogate_texts
from ctreemi._tree.render.node_tables import deciding_tests
from ctreemi._tree.responses.base import Summary
from ctreemi._tree.structure import Structure
from ctreemi._tree.value_text import size_text

_DEEPEST_INDENT = 40


def tree_text(
    structure: Structure, info: Info, summaries: Sequence[Summary], surrogates: bool
) -> str:
    edges = edge_conditions(structure)
    splits, leaves = iter(split_texts(structure, info)), iter(leaf_texts(structure, summaries))
    sizes = iter(info.leaf_size_texts(structure))
    lines = [f"{info.title}: {info.formula}", _sizes(structure, info), ""]
    for node, record in enumerate(structure.nodes):
        if record["variable"] < 0:
            content = f"{next(leaves)} ({next(sizes)})"
        else:
            content = f"split on {structure.split_variable(node).name}, {next(splits)}"
        indent = "|   " * min(record["depth"], _DEEPEST_INDENT)
        lines.append(f"{indent}[{node + 1}] {edges.get(node, 'all rows')}: {content}")
        for text in surrogate_texts(structure, node) if surrogates else ():
            lines.append(f"{indent}    surrogate for the left: {text}")
    return "\n".join([*lines, "", *footnotes(structure, info, summaries)]).rstrip()


def footnotes(structure: Structure, info: Info, summaries: Sequence[Summary]) -> list[str]:
    notes = [*(note for summary in summaries for note in summary.footnotes()), *info.footnotes()]
    if structure.model is None and not any(
        x.shows_intervals(info.has_intervals) for x in summaries
    ):
        return [note for note in notes if note != CONDITIONAL]
    return notes if CONDITIONAL in notes else [*notes, CONDITIONAL]


def split_texts(structure: Structure, info: Info) -> list[str]:
    return info.split_texts(deciding_tests(structure, info))


def _sizes(structure: Structure, info: Info) -> str:
    parts = [f"{info.n_original:,} rows"]
    if info.n_skipped:
        responses = [
            one for one in structure.responses if structure.skips.has_condition(one.variable)
        ]
        names = " or ".join(str(one.variable.name) for one in responses) or "the outcome"
        parts.append(f"{size_text(info.n_skipped / info.m)} left out where {names} does not apply")
    if info.n_weightless:
        parts.append(f"{info.n_weightless:,} left out for a weight of 0")
    if info.n_dropped:
        lacking = "outcome" if structure.model is None else "outcome or term"
        parts.append(f"{size_text(info.n_dropped / info.m)} dropped for a missing {lacking}")
    if info.m > 1:
        parts.append(f"{info.m} imputations")
    n_leaves = len(structure.leaves)
    parts += [info.threshold_text(), "1 leaf" if n_leaves == 1 else f"{n_leaves:,} leaves"]
    return ", ".join(parts)


def leaf_texts(structure: Structure, summaries: Sequence[Summary]) -> list[str]:
    leaves = range(len(structure.leaves))
    if len(summaries) == 1:
        return [summaries[0].text(leaf) for leaf in leaves]
    return [
        "; ".join(f"{one.variable.name} {one.text(leaf)}" for one in summaries) for leaf in leaves
    ]
