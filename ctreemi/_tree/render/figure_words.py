"""All that a tree's figure says, whatever its layout."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ctreemi._tree.drawing.panels import Panel
from ctreemi._tree.drawing.sheet import tied
from ctreemi._tree.drawing.style import Style
from ctreemi._tree.info import Info
from ctreemi._tree.render.conditions import Condition, edge_conditions
from ctreemi._tree.render.text import split_texts
from ctreemi._tree.structure import Structure
from ctreemi._tree.value_text import size_text

_SHORT_SET = 40  # letters


class Content(NamedTuple):
    """Its mappings are by node."""

    structure: Structure
    style: Style
    ids: Sequence[int]
    names: dict[int, str]  # of the variables that split
    tests: dict[int, list[str]]
    edges: dict[int, str]  # without the variable's name
    sizes: dict[int, str]
    remarks: dict[int, str]
    panels: Sequence[Panel]
    notes: list[str]

    def with_column_names(self) -> "Content":
        """In place of the splits' labels, which a note then gives once each."""
        own = {node: str(self.structure.split_variable(node).name) for node in self.names}
        names = {node: min(self.names[node], own[node], key=len) for node in own}
        key = {names[node]: text for node, text in self.names.items() if text != names[node]}
        notes = [f"{name}: {text.rstrip('.')}." for name, text in key.items()]
        return self._replace(names=names, notes=[*self.notes, *notes])


def content_of(
    structure: Structure,
    info: Info,
    panels: Sequence[Panel],
    style: Style,
    whole: Structure,
    ids: Sequence[int],
) -> Content:
    """`structure` is the top of `whole`, and `ids` are its nodes' there."""
    inner, leaves = structure.inner_nodes.tolist(), structure.leaves.tolist()
    conditions, edges = edge_conditions(structure), {}
    for node in inner:
        children = list(structure.children(node))
        for child in children:
            others = [conditions[other] for other in children if other != child]
            edges[child] = _edge_text(conditions[child], others, style.labelled)
    remarks = {}
    for leaf, node in enumerate(leaves):
        said = [panel.remarks[leaf] for panel in panels if panel.remarks]
        below = whole.nodes["variable"][ids[node] - 1 : whole.nodes["end"][ids[node] - 1]]
        if len(below) > 1:
            said.append(f"{(below < 0).sum()} leaves")
        remarks[node] = ", ".join(filter(None, said))
    tests = [list(map(tied, text.split(", "))) for text in split_texts(structure, info)]
    notes = ["n is the mean over the imputations."] if info.m > 1 else []
    if inner and info.plot_note:
        notes.append(f"The {info.plot_note}.")
    if inner and info.has_intervals:
        notes.append("fmi: fraction of missing information.")
    if info.sampled is not None:
        notes.append(f"Tests, estimates and intervals allow for {info.sampled.text}.")
    return Content(
        structure,
        style,
        ids,
        {node: style.name(structure.split_variable(node)) for node in inner},
        dict(zip(inner, tests, strict=True)),
        edges,
        {node: size_text(structure.nodes["weight"][node] / info.m) for node in leaves},
        remarks,
        panels,
        [*notes, *info.centring_sentences()],
    )


def _edge_text(condition: Condition, others: list[Condition], labelled: bool) -> str:
    """A long set of levels is named by its complement, if that is much shorter."""
    text = condition.values_text(labelled)
    if len(text) > _SHORT_SET and len(others) == 1 and condition.levels and others[0].levels:
        opposite = condition._replace(levels=others[0].levels).values_text(labelled)
        if 2 * len(others[0].levels) <= len(condition.levels) and len(opposite) < len(text):
            text = f"not {opposite.removeprefix('= ')}"
    text = re.sub("^<= ", "\u2264 ", text)
    if not condition.variable.is_categorical:
        text = re.sub(r"^([\u2264>=] )-(?=\d)", "\\1\u2212", text)
    return re.sub("^([\u2264>=]) ", tied("\\1 "), text)
