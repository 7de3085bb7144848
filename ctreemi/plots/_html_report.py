"""One self-contained page for an analysis."""

import base64
import io
from collections.abc import Iterable
from html import escape
from typing import Any

from ctreemi import tables
from ctreemi._base.checks import require
from ctreemi._base.writing import PathLike, replacing
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import Table
from ctreemi._inference.confirmation import Confirmation
from ctreemi._tree.render.text import footnotes
from ctreemi._tree.tree import Tree
from ctreemi.plots._outline import outline
from ctreemi.plots._report_diagnostics import imputation, missing_values, table_html
from ctreemi.plots._report_style import STYLE
from ctreemi.tables._markup import html_page
from ctreemi.tables._results import Result, parts_of

_MOST_LEAVES = 30  # of a tree that is drawn, and whose tables are unfolded


def write_report(
    tree: Result, path: PathLike, data: Table | Imputations = None, *, variables: Any = None
) -> None:
    """Write the subgroups, the tree, diagnostics and a methods paragraph as one HTML file.

    Parameters
    ----------
    tree : Tree, Confirmation or the result of `discover_confirm`
        What to report.
    path : str or Path
        The file to write.
    data : table or Imputations, optional
        The rows to describe and diagnose; by default, the imputations that `ctree_mi` made.
    variables : column names, optional
        Those that describe the subgroups; by default, those that the tree splits on.

    Examples
    --------
    >>> air = ctreemi.datasets.airquality()
    >>> ctreemi.write_report(ctreemi.ctree("Ozone ~ .", air), "report.html", air)
    """
    grown, confirmation = parts_of(tree)
    description = _description(grown, data, variables)
    data = grown.info.imputations if data is None else data
    methods = [grown.report(), confirmation.report() if confirmation else ""]
    sections = {
        "Subgroups": _subgroups(grown, confirmation),
        "Confirmation": _confirmation(confirmation) if confirmation else [],
        "Tree": _tree(grown, confirmation),
        "Description": description,
        "Missing values": [] if data is None else missing_values(data),
        "Imputation": imputation(data) if isinstance(data, Imputations) and data.m > 1 else [],
        "Methods": _paragraphs("\n".join(methods).splitlines()),
    }
    if grown.n_leaves > _MOST_LEAVES:
        folded = {
            name: [f"<details><summary>Show or hide</summary>{''.join(parts)}</details>"]
            for name in ("Subgroups", "Confirmation", "Description")
            if (parts := sections[name])
        }
        sections = {"Tree": []} | sections | folded
    with replacing(path) as draft:
        draft.write_text(_page(grown, sections), "utf-8")


def _page(tree: Tree, sections: dict[str, list[str]]) -> str:
    heading = f"{tree.info.title}: {tree.info.formula}"
    sizes = tree.to_text().removeprefix(heading).splitlines()[1]
    anchors = {name: name.lower().replace(" ", "-") for name, parts in sections.items() if parts}
    links = " ".join(f'<a href="#{anchor}">{name}</a>' for name, anchor in anchors.items())
    body = [f"<h1>{escape(heading)}</h1>", *_paragraphs([sizes]), f"<nav>{links}</nav>"]
    for name, anchor in anchors.items():
        body += [f'<h2 id="{anchor}">{name}</h2>', *sections[name]]
    return html_page(heading, STYLE, "\n".join(body))


def _subgroups(tree: Tree, confirmation: Confirmation | None) -> list[str]:
    shown = [tables.leaves(tree)]
    shown[0].title = "In the rows that grew the tree"
    if confirmation is not None:
        shown.insert(0, tables.leaves(confirmation))
    parts = [table_html(table, "listing") for table in shown]
    if tree.structure.model is not None:
        parts.append(table_html(tables.coefficients(tree)))
    return parts


def _confirmation(found: Confirmation) -> list[str]:
    if found.splits.empty:
        return _paragraphs(["The tree has no split to confirm."])
    verdict = f"Splits confirmed: {len(found.confirmed)} of {found.splits['node_id'].nunique()}."
    return [*_paragraphs([verdict]), table_html(tables.splits(found), "listing")]


def _tree(tree: Tree, confirmation: Confirmation | None) -> list[str]:
    notes = footnotes(tree.structure, tree.info, tree.summaries)
    parts = [outline(tree, confirmation)]
    if tree.n_leaves <= _MOST_LEAVES:
        parts.insert(0, _image(tree.plot()))
    else:
        notes.insert(0, f"A tree of over {_MOST_LEAVES} leaves is not drawn. Open a line to go on.")
    return [*parts, f'<p class="note">{escape(" ".join(notes))}</p>']


def _description(tree: Tree, data: Table | Imputations, variables: Any) -> list[str]:
    if variables is not None:
        return [table_html(tables.subgroups(tree, data, variables))]
    if data is None and tree.info.imputations is None:
        return []
    try:
        return [table_html(tables.subgroups(tree, data))]
    except ValueError as error:  # the rest of the report does not need what is lacking
        return _paragraphs([f"The subgroups are not described. {error}"])


def _paragraphs(texts: Iterable[str]) -> list[str]:
    return [f"<p>{escape(text)}</p>" for text in texts if text]


def _image(figure: Any) -> str:
    figure.savefig(drawing := io.BytesIO(), format="svg")
    require("matplotlib.pyplot", "plot").close(figure)
    source = f"data:image/svg+xml;base64,{base64.b64encode(drawing.getvalue()).decode()}"
    return f'<div class="wide"><img alt="The tree, as outlined below" src="{source}"></div>'
