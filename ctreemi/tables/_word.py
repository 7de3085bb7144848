"""A table as a Word document, with the three rules that journals ask for."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ctreemi._base.checks import require
from ctreemi.tables._layout import Block, Row

_POINTS = 9


def write_word(path: Path, title: str, blocks: Sequence[Block], notes: Sequence[str]) -> None:
    docx = require("docx", "word")
    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    style, page = document.styles["Normal"], document.sections[0]
    style.font.size = docx.shared.Pt(_POINTS)
    style.paragraph_format.space_before = style.paragraph_format.space_after = docx.shared.Pt(2)
    page.left_margin = page.right_margin = docx.shared.Inches(1)
    document.add_paragraph().add_run(title).bold = True
    for k, block in enumerate(blocks):
        if k:  # Word joins tables that touch
            document.add_paragraph()
        _add_block(docx, document, block, page.page_width - 2 * page.left_margin)
    document.add_paragraph(" ".join(notes))
    document.save(str(path))


def _add_block(docx: Any, document: Any, block: Block, page_width: int) -> None:
    table, is_prose = document.add_table(0, len(block.header)), block.is_prose
    table.autofit = False
    for column, width in zip(table.columns, block.widths, strict=True):
        column.width = int(width * page_width)

    def element(tag: str, **attributes: str) -> Any:
        named = {docx.oxml.ns.qn(f"w:{name}"): value for name, value in attributes.items()}
        return docx.oxml.OxmlElement(f"w:{tag}", named)

    for number, (texts, is_indented) in enumerate([Row(block.header), *block.rows]):
        row, rules = table.add_row(), ["bottom"] if number == len(block.rows) else []
        # python-docx has no calls for rules or repeated headings; its elements take the XML.
        row._tr.get_or_add_trPr().append(element("cantSplit"))
        if number == 0:
            row._tr.get_or_add_trPr().append(element("tblHeader"))
            rules = ["top", "bottom"]
        for k, (cell, text) in enumerate(zip(row.cells, texts, strict=True)):
            paragraph = cell.paragraphs[0]
            paragraph.add_run(text).bold = number == 0
            if not is_prose[k]:
                paragraph.alignment = docx.enum.text.WD_ALIGN_PARAGRAPH.RIGHT
            if is_indented and k == 0:
                paragraph.paragraph_format.left_indent = docx.shared.Pt(_POINTS)
            if rules:
                cell._tc.get_or_add_tcPr().append(borders := element("tcBorders"))
                borders.extend(element(side, val="single", sz="6") for side in rules)
