"""Delimited text: from its bytes to its cases."""

import bz2
import contextlib
import csv
import gzip
import lzma
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from ctreemi._base.checks import option
from ctreemi._core import kernels
from ctreemi._data.tables import Array
from ctreemi._io.opening import parsed
from ctreemi._io.options import HOLES, Reading
from ctreemi._io.text.decimal_marks import DecimalMarks
from ctreemi._io.text.delimited import Dialect, find_dialect, parse, rows_of
from ctreemi._io.text.grids import check_widths, names_of, typed_table
from ctreemi._io.text.margins import RULE, Margins, Row, columns_of, may_be_footer
from ctreemi._io.text.typing_columns import distinct_cells

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_TELLING_BYTES = 128
_UNPACK: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
_OPEN_POINT = re.compile(r"\.\d{3}(?!\d)")
_COMMA_NUMBER = re.compile(r",\d")
_QUOTED_COMMA_NUMBER = re.compile(r"""["'][^\w,"']{0,2}\d[\d. ]*,\d""")


def read_text(path: Path, encoding: str | None) -> str:
    import chardet

    data = path.read_bytes()
    if unpack := _UNPACK.get(path.suffix.lower()):
        data = parsed(path, lambda: unpack(data))
    if encoding is None:
        # A byte beyond ASCII may come late. Without one, the rest adds nothing to the beginning.
        most = _TELLING_BYTES if data.isascii() else len(data) + 1
        found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=most)
        encoding = found["encoding"] or "utf-8"
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        raise ValueError(
            f"{path} is not text in {encoding}. If it is compressed, unpack it. "
            f"If it is text, give {option('encoding')}."
        ) from None


def read_delimited(path: Path, reading: Reading) -> pd.DataFrame:
    text = read_text(path, reading.encoding).removesuffix("\x1a")
    if "\0" in text:
        raise ValueError(f"{path} is not text: it has null bytes. If it is compressed, unpack it.")
    if "\n" not in text:
        text = text.replace("\r", "\n")
    try:
        return _read_delimited(path, text, reading)
    except (csv.Error, pd.errors.ParserError) as error:
        raise ValueError(f"Cannot read {path}, in which a quote may be open: {error}") from None


def _read_delimited(path: Path, text: str, reading: Reading) -> pd.DataFrame:
    dialect, top = find_dialect(text)
    if not top:
        raise ValueError(f"{path} is empty.")
    margins = Margins(top, reading)
    sample = [row for row in top if row.line > margins.last_line]
    names = names_of(margins.header, sample, reading)
    uneven = [k for k, cells in enumerate(columns_of(sample)) if kernels.has_uneven_zeros(cells)]
    as_text = {*uneven, *(k for k, name in enumerate(names) if reading.holds_labels(name))}
    marks = DecimalMarks(sample, lambda: _rows_below(margins, text, dialect), names, reading)
    decimal = _mark_to_parse_with(marks, text, dialect)
    columns = None
    if all(len(row.cells) == len(names) for row in sample):
        with contextlib.suppress(pd.errors.ParserError):  # a long row, which is found below
            columns = parse(text, margins.last_line, dialect, len(names), decimal, as_text)
    if columns is None or not _has_only_cases(columns, margins.header, dialect, reading):
        cases = margins.cases(list(rows_of(text, dialect)))
        check_widths(path, cases, len(names), dialect.separator == " " or bool(reading.names))
        lines = list(kernels.lines_of(text))
        body = "".join(line for row in cases for line in lines[row.line - 1 : row.last_line])
        width = max([len(names), *(len(row.cells) for row in cases)])
        columns = parse(body, 0, dialect, width, decimal, as_text)[: len(names)]
    notes = margins.report()
    if decimal == dialect.separator and not reading.decimal and _OPEN_POINT.search(text):
        notes.append(
            "Took the comma for the decimal mark, as quoted cells show, so a number like 1.250 is "
            f"1250. If that is wrong, give {option('decimal')}."
        )
    return typed_table(path, columns, names, marks.find, reading, notes, dialect.separator)


def _rows_below(margins: Margins, text: str, dialect: Dialect) -> list[Row]:
    rows = rows_of(text, dialect)
    return [row for row in rows if row.line > margins.last_line and row.cells != margins.header]


def _mark_to_parse_with(marks: DecimalMarks, text: str, dialect: Dialect) -> str | None:
    """A number that does not fit it comes out as text, so only one like 1.250 can go wrong."""
    separator, quote = dialect
    if separator != ";" and (quote if separator == "," else ",") not in text:
        return marks.reading.decimal  # no cell holds a comma
    if marks.in_first_rows or not _OPEN_POINT.search(text):
        return marks.in_first_rows
    if separator == ";":
        if marks.find() is None:
            marks.refuse_unclear_points()
        return marks.find()
    comma_number = _QUOTED_COMMA_NUMBER if separator == "," else _COMMA_NUMBER
    return marks.find() if comma_number.search(text) else None


def _has_only_cases(
    columns: Sequence[Array], header: list[str], dialect: Dialect, reading: Reading
) -> bool:
    """False if some row may be empty, short, a rule, the header again or a footer."""
    if not len(columns[0]) or _has_row_of_holes(columns):
        return False
    if dialect.separator == " " and pd.isna(columns[-1]).any():
        return False
    if may_be_footer(cell for column in columns if pd.notna(cell := column[-1])):
        return False
    # A header or a rule among the cases turns each column under a word into text.
    named = zip(header, columns[-len(header) :], strict=True)
    if any(column.dtype.kind in "iuf" and name[:1].isalpha() for name, column in named):
        return True
    return not reading.names and _has_only_labels(columns, header)


def _has_row_of_holes(columns: Sequence[Array]) -> bool:
    if any(column.dtype.kind == "i" for column in columns):  # which has no holes
        return False
    first, *others = sorted(columns, key=lambda column: column.dtype.kind == "O")  # numbers first
    rows = pd.isna(first).nonzero()[0]
    for column in others:
        if not len(rows):
            break
        rows = rows[pd.isna(column[rows])]
    return len(rows) > 0


def _has_only_labels(columns: Sequence[Array], header: list[str]) -> bool:
    """Whether all is text, and none of it blank, a name, a rule or the run of an open quote."""
    if any(column.dtype.kind != "O" for column in columns) or HOLES.intersection(header):
        return False
    cells = {str(cell).strip() for column in columns for cell in distinct_cells(column)}
    is_short = max(map(len, cells), default=0) < csv.field_size_limit()
    return is_short and cells.isdisjoint(["", *header]) and not any(map(RULE.fullmatch, cells))
