"""A tree as indented text."""

from collections.abc import Sequence

from ctreemi.data.columns import Variable
from ctreemi.display.tables import deciding_tests
from ctreemi.display.wording import edge_conditions, p_text, size_text, value_text
from ctreemi.model.info import Info, StackedInfo, UncorrectedInfo
from ctreemi.model.leaves import LeafSummary
from ctreemi.model.structure import Structure

_DEEPEST_INDENT = 40


def tree_text(structure: Structure, info: Info, summaries: Sequence[LeafSummary]) -> str:
    edges = edge_conditions(structure)
    p_values = iter(deciding_tests(structure, info)["p_value"])
    leaves = iter(leaf_texts(structure, summaries))
    lines = [f"{title(info)}: {info.formula}", _sizes(structure, info), ""]
    for node, record in enumerate(structure.nodes):
        if record["variable"] < 0:
            content = f"{next(leaves)} (n = {size_text(record['weight'] / info.m)})"
        else:
            content = f"split on {structure.split_variable(node).name}, {p_text(next(p_values))}"
        indent = "|   " * min(record["depth"], _DEEPEST_INDENT)
        lines.append(f"{indent}[{node + 1}] {edges.get(node, 'all rows')}: {content}")
    return "\n".join([*lines, "", *footnotes(info)]).rstrip()


def title(info: Info) -> str:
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
    parts += [f"alpha = {info.alpha:g}", "1 leaf" if n_leaves == 1 else f"{n_leaves:,} leaves"]
    return ", ".join(parts)


def footnotes(info: Info) -> list[str]:
    notes = ["n is the average number of rows over the imputations."] if info.m > 1 else []
    if isinstance(info, StackedInfo):
        notes.append("p-values are approximate: Stack/M splits more often than alpha says.")
    elif isinstance(info, UncorrectedInfo):
        notes.append("p-values are far too small: each row was counted once in each imputation.")
    return notes


def leaf_texts(structure: Structure, summaries: Sequence[LeafSummary]) -> list[str]:
    variables = [outcome.variable for outcome in structure.outcomes]
    return [
        "; ".join(
            (f"{variable.name} " if len(variables) > 1 else "") + _outcome_text(variable, one, leaf)
            for variable, one in zip(variables, summaries, strict=True)
        )
        for leaf in range(len(structure.leaves))
    ]


def _outcome_text(variable: Variable, summary: LeafSummary, leaf: int) -> str:
    prediction = value_text(variable, summary.prediction[leaf], digits=4)
    if summary.shares is not None:
        return f"{prediction}, {summary.shares[leaf].max():.0%}"
    if variable.kind == "numeric" and summary.sd is not None and summary.sd[leaf] >= 0:
        return f"mean {prediction}, sd {value_text(variable, summary.sd[leaf], digits=3)}"
    return f"mean {prediction}"
