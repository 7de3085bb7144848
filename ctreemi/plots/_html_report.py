"""One self-contained page for an analysis."""

import base64
import io
from html import escape
from typing import Any

import pandas as pd

from ctreemi import diagnostics, plots
from ctreemi._base.checks import require
from ctreemi._base.writing import PathLike, replacing
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import Table
from ctreemi._impute.result import ChainedImputations
from ctreemi._tree.render.text import footnotes
from ctreemi._tree.tree import Tree
from ctreemi._tree.value_text import number_text

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; max-width: 62rem; margin: 2rem auto;
       padding: 0 1rem; }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ccc; }
.wide, pre { overflow-x: auto; margin: 1rem 0; font-size: 14px; }
table { border-collapse: collapse; }
th, td { padding: 0.2rem 0.7rem; border-bottom: 1px solid #ddd; text-align: right; }
"""


def write_report(tree: Tree, path: PathLike, data: Table | Imputations = None) -> None:
    """Write the tree, its leaves, a methods paragraph, and diagnostics of `data`, as HTML.

    Parameters
    ----------
    tree
        Any fitted tree.
    path
        The file to write.
    data
        The table or its imputations; by default, those that `ctree_mi` made.

    Examples
    --------
    >>> air = ctreemi.datasets.airquality()
    >>> ctreemi.write_report(ctreemi.ctree("Ozone ~ .", air), "report.html", air)
    """
    data = tree.info.imputations if data is None else data
    heading = escape(f"{tree.info.title}: {tree.info.formula}")
    parts = [
        f"<h1>{heading}</h1>",
        _image(tree.plot(), "The tree") if tree.n_leaves <= 60 else "",
        _paragraphs([" ".join(footnotes(tree.structure, tree.info, tree.summaries))]),
        "<h2>Leaves</h2>",
        _table(tree.node_table(), index=False),
        *(_coefficients(tree) if tree.structure.model else ()),
        f"<details><summary>The tree as text</summary><pre>{escape(str(tree))}</pre></details>",
        *(_missingness(data) if data is not None else ()),
        *(_imputation(data) if isinstance(data, Imputations) and data.m > 1 else ()),
        "<h2>Methods</h2>",
        _paragraphs(tree.report().splitlines()),
    ]
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{heading}</title><style>{_STYLE}</style>"
    )
    body = "\n".join(parts)
    with replacing(path) as draft:
        page = (
            f'<!doctype html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n'
        )
        draft.write_text(page, "utf-8")


def _coefficients(tree: Tree) -> list[str]:
    return ["<h2>Coefficients</h2>", _table(tree.coefficients, index=False)]


def _missingness(data: Table) -> list[str]:
    return [
        "<h2>Missing values</h2>",
        _paragraphs([f"{diagnostics.complete_share(data):.1%} of the rows are complete."]),
        _table(diagnostics.hole_counts(data)),
        _image(plots.patterns(data), "The patterns of missing values"),
    ]


def _imputation(imputations: Imputations) -> list[str]:
    table = diagnostics.missing_information(imputations)
    if table.empty:
        return []
    parts = [_image(plots.distributions(imputations), "Observed and imputed values")]
    if isinstance(imputations, ChainedImputations):
        if imputations.maxit >= 4:
            table = table.join(diagnostics.convergence(imputations))
        parts.append(_image(plots.traces(imputations), "The chains"))
        if not imputations.events.empty:
            parts.append(_table(imputations.events, index=False))
    return ["<h2>Imputation</h2>", _table(table.rename_axis(None)), *parts]


def _paragraphs(texts: list[str]) -> str:
    return "".join(f"<p>{escape(text)}</p>" for text in texts if text)


def _table(table: pd.DataFrame, index: bool = True) -> str:
    html = table.to_html(index=index, border=0, na_rep="", float_format=lambda x: number_text(x, 3))
    return f'<div class="wide">{html}</div>'


def _image(figure: Any, description: str) -> str:
    figure.savefig(drawing := io.BytesIO(), format="svg")
    require("matplotlib.pyplot", "plot").close(figure)
    source = f"data:image/svg+xml;base64,{base64.b64encode(drawing.getvalue()).decode()}"
    return f'<div class="wide"><img alt="{description}" src="{source}"></div>'
