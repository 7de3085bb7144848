"""A table as HTML, LaTeX or Markdown. Whatever its cells hold stays text."""

import re
from collections.abc import Iterable, Sequence
from html import escape

from ctreemi.tables._layout import Block

TABLE_STYLE = """
table { border-collapse: collapse; margin: 1rem 0; border-block: 2px solid #222; }
caption { text-align: left; font-weight: 600; padding-bottom: 0.4rem; }
thead th { border-bottom: 1px solid #222; vertical-align: bottom; }
th, td { padding: 0.25rem 0.55rem; text-align: right; vertical-align: top; }
td { font-variant-numeric: tabular-nums; }
tbody th { font-weight: normal; }
.prose { text-align: left; }
.level { padding-left: 1.6rem; }
.note { font-size: 0.85rem; color: #444; }
"""

_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#{}"}
    # Braces keep these from joining their neighbours, or the line break before them.
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "_": r"\_\allowbreak{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\symbol{34}}",
        "\u2264": r"\ensuremath{\leq}",
        "\u2265": r"\ensuremath{\geq}",
        "\u2260": r"\ensuremath{\neq}",
        "\u2212": r"\ensuremath{-}",
        "\u03bc": r"\textmu{}",
    }
)


def html_page(title: str, style: str, body: str) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{style}</style></head>\n"
        f"<body>\n{body}\n</body></html>\n"
    )


def as_html(title: str, blocks: Sequence[Block], notes: Sequence[str]) -> str:
    parts = [_html_block(title if k == 0 else "", block) for k, block in enumerate(blocks)]
    if notes:
        parts.append(f'<p class="note">{escape(" ".join(notes))}</p>')
    return "\n".join(parts)


def _html_block(title: str, block: Block) -> str:
    kinds = ["prose" if is_prose else "number" for is_prose in block.is_prose]
    names = [escape(name) for name in block.header]
    lines = ['<div class="wide"><table>', f"<caption>{escape(title)}</caption>" if title else ""]
    heads = (f'<th scope="col" class="{k}">{x}</th>' for k, x in zip(kinds, names, strict=True))
    lines.append(f"<thead><tr>{''.join(heads)}</tr></thead><tbody>")
    for (first, *cells), is_indented in block.rows:
        kind = "prose level" if is_indented else "prose"
        others = "".join(
            f'<td class="{own}" data-heading="{name}">{escape(cell)}</td>'
            for own, name, cell in zip(kinds[1:], names[1:], cells, strict=True)
        )
        lines.append(f'<tr><th scope="row" class="{kind}">{escape(first)}</th>{others}</tr>')
    return "\n".join([*lines, "</tbody></table></div>"])


def as_latex(title: str, blocks: Sequence[Block], notes: Sequence[str]) -> str:
    lines = [r"% Needs \usepackage{array,booktabs,longtable}", r"\begingroup\footnotesize"]
    lines.append(r"\setlength{\tabcolsep}{3pt}\setlength{\extrarowheight}{2pt}")
    for k, block in enumerate(blocks):
        if k:  # every longtable takes a number, but these are one table
            lines.append(r"\addtocounter{table}{-1}")
        columns = "".join(
            rf">{{\ragged{'right' if is_prose else 'left'}\arraybackslash}}"
            rf"p{{\dimexpr {width - 0.0005:.3f}\linewidth-2\tabcolsep\relax}}"
            for is_prose, width in zip(block.is_prose, block.widths, strict=True)
        )
        head = [r"\toprule", _latex_row(block.header), r"\midrule"]
        lines.append(rf"\begin{{longtable}}{{{columns}}}")
        if k == 0:
            lines += [rf"\caption{{{_latex_text(title)}}}\\", *head, r"\endfirsthead"]
        lines += [*head, r"\endhead"]
        lines += [
            (r"\quad " if row.is_indented else "") + _latex_row(row.cells) for row in block.rows
        ]
        lines += [r"\bottomrule", r"\end{longtable}"]
    if notes:
        lines.append(rf"\noindent {_latex_text(' '.join(notes))}\par")
    return "\n".join([*lines, r"\endgroup", ""])


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(map(_latex_text, cells)) + r" \\"


def _latex_text(text: str) -> str:
    text = re.sub(r"(?<![^\s(\[])-(?=\d)", "\u2212", text)
    return re.sub(r"([-',])(?=\1)", r"\1{}", text.translate(_LATEX))


def as_markdown(title: str, whole: Block, notes: Sequence[str]) -> str:
    def line(cells: Iterable[str], indent: str = "") -> str:
        return f"| {indent}{' | '.join(map(_markdown_text, cells))} |"

    rule = "|".join(":---" if is_prose else "---:" for is_prose in whole.is_prose)
    lines = [f"**{_markdown_text(title)}**", "", line(whole.header), f"|{rule}|"]
    lines += [line(row.cells, "&emsp;" if row.is_indented else "") for row in whole.rows]
    return "\n".join([*lines, "", _markdown_text(" ".join(notes))]).rstrip() + "\n"


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|$~^&@#]", r"\\\g<0>", text)
