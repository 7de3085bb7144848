"""The report's account of holes and imputations.

Its small charts are page elements, and not figures, so that they reflow on a phone and between
printed pages, and so that a hundred columns cost little.
"""

from collections.abc import Iterator
from html import escape

import numpy as np
import pandas as pd

from ctreemi import diagnostics
from ctreemi._data.columns import Floats, Variable
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import Table
from ctreemi._impute.result import ChainedImputations
from ctreemi._tree.value_text import value_text, variable_label
from ctreemi.diagnostics._chains import imputed_columns
from ctreemi.plots._missing import level_shares
from ctreemi.tables import _cells as cells
from ctreemi.tables._layout import Row
from ctreemi.tables._text_table import TextTable

_MOST_PATTERNS = 10
_SHARES = np.linspace(0.01, 0.99, 50)  # the extremes are single rows' values


def table_html(table: TextTable, kind: str = "grid") -> str:
    """On a phone a "grid" scrolls sideways, and each row of a "listing" becomes a list."""
    return f'<div class="{kind}">{table._repr_html_()}</div>'


def missing_values(data: Table) -> list[str]:
    counts, patterns = diagnostics.hole_counts(data), diagnostics.patterns(data)
    holed, n = counts[counts["missing"] > 0], int(patterns.index.to_numpy().sum())
    if holed.empty:
        is_known = not isinstance(data, Imputations) or data.holes_known
        return ["<p>No value is missing.</p>"] if is_known else []
    by_column = [
        Row([str(name), cells.count(missing), cells.percent(share)])
        for name, missing, share in holed.itertuples()
    ]
    kinds = [
        (", ".join(map(str, patterns.columns[holes])) or "Nothing", size)
        for size, holes in zip(patterns.index[:_MOST_PATTERNS], patterns.to_numpy(), strict=False)
    ]
    if len(patterns) > _MOST_PATTERNS:
        rest = patterns.index[_MOST_PATTERNS:].to_numpy()
        kinds.append((f"Rarer patterns ({len(rest):,})", rest.sum()))
    by_pattern = [Row([text, cells.count(size), cells.percent(size / n)]) for text, size in kinds]
    has_skips = isinstance(data, Imputations) and data.origin.only_if
    skips = " These counts include empty cells that do not apply." if has_skips else ""
    return [
        f"<p>{diagnostics.complete_share(data):.1%} of the {n:,} rows are complete. Values are "
        f"missing in {len(holed):,} of the {len(counts):,} columns.{skips}</p>",
        table_html(TextTable("By column", ["Column", "Missing", "%"], by_column)),
        table_html(TextTable("By pattern", ["What is missing", "Rows", "%"], by_pattern)),
    ]


def imputation(imputations: Imputations) -> list[str]:
    information = diagnostics.missing_information(imputations)
    if information.empty:
        return []
    rows = [
        Row([str(name), cells.percent(share), f"{fmi:.2f}", cells.count(m)])
        for name, share, fmi, m in information.itertuples()
    ]
    header = ["Column", "Imputed, %", "Fraction of missing information", "Imputations advised"]
    parts = [
        table_html(TextTable(f"The {imputations.m} imputations", header, rows)),
        '<p><b class="observed">Observed</b> (solid, or above) and <b class="imputed">imputed</b> '
        "(dashed, or below) values: cumulative distributions from the 1st to the 99th percentile, "
        "or the shares of classes.</p>",
        f'<div class="charts">{"".join(_distributions(imputations))}</div>',
    ]
    if isinstance(imputations, ChainedImputations):
        parts += [
            "<p>The mean of the imputed values in each chain, sweep by sweep. The lines should "
            "mix, and not drift. An R-hat above about 1.2 calls for more sweeps.</p>",
            f'<div class="charts">{"".join(_chains(imputations))}</div>',
        ]
        events = [Row([str(x.column), str(x.detail)]) for x in imputations.events.itertuples()]
        if events:
            parts.append(table_html(TextTable("While imputing", ["Column", "Note"], events)))
    return parts


def _distributions(imputations: Imputations) -> Iterator[str]:
    for column, observed, fills in imputed_columns(imputations):
        variable, sides = column.variable, (observed, fills.ravel())
        draw = _bars if variable.is_categorical else _curves
        yield _chart(variable_label(variable), draw(variable, *sides))


def _bars(variable: Variable, observed: Floats, imputed: Floats) -> str:
    return "".join(
        f'<div class="ends"><span>{escape(name)}</span><span>{seen:.0%}, {drawn:.0%}</span></div>'
        f'<div class="bar observed" style="width: {seen:.1%}"></div>'
        f'<div class="bar imputed" style="width: {drawn:.1%}"></div>'
        for name, seen, drawn in level_shares(variable, observed, imputed)
    )


def _curves(variable: Variable, observed: Floats, imputed: Floats) -> str:
    cuts = np.array([np.quantile(values, _SHARES) for values in (observed, imputed)])
    lines = [
        _line(x, _SHARES, kind)
        for x, kind in zip(_scaled(cuts), ("observed", "imputed"), strict=True)
    ]
    return _drawing(lines, *(value_text(variable, end, 3) for end in (cuts.min(), cuts.max())))


def _chains(imputations: ChainedImputations) -> Iterator[str]:
    rhats = pd.Series(dtype=float)
    if imputations.maxit >= 4:
        rhats = diagnostics.convergence(imputations).max(axis=1)
    for name, rows in diagnostics.traces(imputations).groupby("column", sort=False):
        means = rows["mean"].to_numpy().reshape(-1, rows["sweep"].max())
        sweeps = np.linspace(0, 1, means.shape[1])
        lines = [_line(sweeps, chain, "chain") for chain in _scaled(means)]
        title = f"{name}, R-hat {rhats[name]:.2f}" if name in rhats else str(name)
        yield _chart(title, _drawing(lines, "Sweep 1", str(len(sweeps))))


def _scaled(values: Floats) -> Floats:
    known = values[np.isfinite(values)]
    if not len(known) or not np.ptp(known):
        return np.where(np.isfinite(values), 0.5, np.nan)
    return np.asarray((values - known.min()) / np.ptp(known))


def _line(xs: Floats, ys: Floats, kind: str) -> str:
    known = np.isfinite(xs + ys)
    pairs = zip(xs[known].tolist(), ys[known].tolist(), strict=True)
    points = " ".join(f"{500 * x:.0f},{500 * (1 - y):.0f}" for x, y in pairs)
    return f'<polyline class="{kind}" points="{points}"/>'


def _drawing(lines: list[str], first: str, last: str) -> str:
    return (
        f'<svg viewBox="-5 -5 510 510" preserveAspectRatio="none">{"".join(lines)}</svg>'
        f'<div class="ends"><span>{escape(first)}</span><span>{escape(last)}</span></div>'
    )


def _chart(title: str, content: str) -> str:
    return f"<figure><figcaption><b>{escape(title)}</b></figcaption>{content}</figure>"
