"""A tree as nested HTML elements that fold without a script."""

from collections import defaultdict
from html import escape

import numpy as np

from ctreemi._inference.confirmation import Confirmation
from ctreemi._tree.render import text
from ctreemi._tree.tree import Tree
from ctreemi._tree.value_text import variable_label
from ctreemi.tables._splits import verdicts
from ctreemi.tables._wording import edge_texts

_MOST_IN_VIEW = 31  # nodes, when the page opens
_DEEPEST_INDENT = 12
_DEEPEST_FOLD = 100  # browsers limit how deep elements nest


def outline(tree: Tree, confirmation: Confirmation | None) -> str:
    structure, info, edges = tree.structure, tree.info, edge_texts(tree)
    tests, sizes = iter(text.split_texts(structure, info)), iter(info.leaf_size_texts(structure))
    outcomes = iter(text.leaf_texts(structure, tree._shown_summaries))
    depths, said = structure.nodes["depth"], _verdicts_by_node(confirmation)
    in_view = np.searchsorted(np.cumsum(np.bincount(depths)), _MOST_IN_VIEW, "right")
    leaves_before = np.append(0, np.cumsum(structure.nodes["variable"] < 0))
    parts, ends = [], list[int]()
    for node, record in enumerate(structure.nodes):
        condition = f"<b>{escape(edges.get(node, 'All rows'))}</b> <span>[{node + 1}]</span>"
        if record["variable"] < 0:
            content = escape(f"{next(outcomes)} ({next(sizes)})")
            parts.append(f'<div class="leaf">{condition} {content}</div>')
        else:
            n_leaves = leaves_before[record["end"]] - leaves_before[node]
            split = f"split on {variable_label(structure.split_variable(node))}, {next(tests)}"
            content = escape("; ".join([f"{n_leaves:,} subgroups", split, *said[node + 1]]))
            line = f"{condition} <span>{content}</span>"
            if depths[node] >= _DEEPEST_FOLD:
                parts.append(f"<div>{line}</div>")
            else:
                state = " open" if node == 0 or depths[node] + 1 < in_view else ""
                kind = "children deep" if depths[node] >= _DEEPEST_INDENT else "children"
                parts.append(f'<details{state}><summary>{line}</summary><div class="{kind}">')
                ends.append(record["end"])
        while ends and ends[-1] == node + 1:
            ends.pop()
            parts.append("</div></details>")
    return "\n".join(['<div class="outline">', *parts, "</div>"])


def _verdicts_by_node(found: Confirmation | None) -> dict[int, list[str]]:
    said = defaultdict(list)
    if found is not None:
        rows = zip(found.splits["node_id"], found.splits["outcome"], verdicts(found), strict=True)
        for node_id, outcome, word in rows:
            said[node_id].append(f"{word} for {outcome}" if len(found.omnibus) > 1 else word)
    return said
