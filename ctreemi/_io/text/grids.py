"""Delimited text and workbooks, in which the table must first be found."""

import bz2
import contextlib
import csv
import datetime
import gzip
import io
import itertools
import lzma
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.checks import ReadingWarning, listing, option, require, warn
from ctreemi._data.encoding import label
from ctreemi._data.tables import Array, column_array, find_column, positions_by_name
from ctreemi._io.opening import parsed
from ctreemi._io.options import Reading
from ctreemi._io.text.delimited import Dialect, find_dialect, lines_of, parse, rows_of
from ctreemi._io.text.margins import RULE, SAMPLE_ROWS, Margins, Row, columns_of, may_be_footer
from ctreemi._io.text.numbers import decimal_mark, printed_numbers
from ctreemi._io.text.typing_columns import (
    HOLES,
    TextColumn,
    distinct_cells,
    guarded,
    same_numbers,
    tidy,
    typed_columns,
    unclear_mark,
    without_blanks,
)

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_TELLING_BYTES = 4096
_UNPACK: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}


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
    names = _names(margins.header, sample, reading)
    columns = _sample_columns(sample, len(names), reading)
    decimal = reading.decimal or decimal_mark(columns)
    if decimal is None and dialect.separator == ";":
        _refuse_unclear_points(names, columns, reading)
    as_text = [
        k for k, name in enumerate(names) if reading.holds_labels(name) or same_numbers(columns[k])
    ]
    table = None
    if all(len(row.cells) == len(names) for row in sample):
        with contextlib.suppress(pd.errors.ParserError):  # a long row, which is found below
            table = parse(text, margins.last_line, dialect, len(names), decimal, as_text)
    if table is None or not _has_only_cases(table, margins.header, dialect, reading):
        cases = margins.cases(list(rows_of(text, dialect)))
        _check_widths(path, cases, len(names), dialect.separator == " " or bool(reading.names))
        lines = list(lines_of(text))
        body = "".join(line for row in cases for line in lines[row.line - 1 : row.last_line])
        width = max([len(names), *(len(row.cells) for row in cases)])
        table = parse(body, 0, dialect, width, decimal, as_text)
    return _finish(path, table, names, decimal, reading, margins.report())


def read_workbook(path: Path, reading: Reading) -> pd.DataFrame:
    notes: list[str] = []
    grid = [[_sheet_cell(cell) for cell in row] for row in _sheet(path, reading.sheet, notes)]
    used = [k for k, column in enumerate(zip(*grid, strict=True)) if any(x != "" for x in column)]
    if not used:
        raise ValueError(f"The sheet of {path} is empty.")
    grid = [[row[k] for k in used] for row in grid]
    rows = [Row(k, k, [label(cell).strip() for cell in row]) for k, row in enumerate(grid, 1)]
    margins = Margins([row for row in rows if any(row.cells)][:SAMPLE_ROWS], reading)
    cases = margins.cases(rows)
    names = _names(margins.header, cases[:SAMPLE_ROWS], reading)
    _check_widths(path, cases, len(names), exact=True)
    cells = pd.DataFrame([grid[row.line - 1] for row in cases], None, range(len(used)), object)
    table = cells.mask(cells == "").apply(_sheet_column)
    sample = [
        Row(0, 0, [x if isinstance(x, str) else "" for x in grid[row.line - 1]])
        for row in cases[:SAMPLE_ROWS]
    ]
    decimal = reading.decimal or decimal_mark(_sample_columns(sample, len(names), reading))
    if typed_as_text := [
        name
        for k, name in enumerate(names)
        if not reading.holds_labels(name)
        and name not in reading.numeric
        and _spells_numbers(table[k])
    ]:
        notes.append(
            f"The cells of {listing(typed_as_text)} are text that spells numbers. "
            f"If they are labels, give {option('nominal')}."
        )
    return _finish(path, table, names, decimal, reading, notes + margins.report())


def _sheet(path: Path, name: str | None, notes: list[str]) -> list[list[Any]]:
    """The cells of the sheet that is named, or else of the one that is much the fullest."""
    calamine = require("python_calamine", "files")
    # Newer releases warn that a default about merged cells will change, which is of no concern.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
        if name is not None and name not in book.sheet_names:
            raise ValueError(f"{path} has no sheet {name!r}, only {listing(book.sheet_names)}.")
        sheets: dict[str, list[list[Any]]] = {
            one: book.get_sheet_by_name(one).to_python(skip_empty_area=False)
            for one in (book.sheet_names if name is None else [name])
        }
    sizes = {one: sum(len(row) - row.count("") for row in rows) for one, rows in sheets.items()}
    fullest = max(sizes, key=sizes.__getitem__)
    others = [one for one, size in sizes.items() if size and one != fullest]
    if any(2 * sizes[one] >= sizes[fullest] for one in others):
        raise ValueError(f"{path} has the sheets {listing(sheets)}. Give {option('sheet')}.")
    if others:
        notes.append(f"Read the sheet {fullest!r}. For {listing(others)}, give {option('sheet')}.")
    return sheets[fullest]


def _sheet_cell(cell: Any) -> Any:
    """Numbers and times of day stay as they are. All else is spelled as in a text file."""
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    if isinstance(cell, datetime.timedelta):
        return str(pd.Timedelta(cell))
    if isinstance(cell, str) and cell.startswith("'"):
        return guarded(cell)  # a sheet needs no guard, so this apostrophe is part of the text
    return str(cell) if isinstance(cell, bool | datetime.date) else cell


def _sheet_column(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    is_numeric = pd.api.types.infer_dtype(cells) in ("integer", "floating", "mixed-integer-float")
    return pd.to_numeric(cells) if is_numeric else cells


def _spells_numbers(cells: "pd.Series[Any]") -> bool:
    return pd.api.types.infer_dtype(cells) == "string" and bool(printed_numbers(cells.dropna()))


def _names(header: list[str], cases: Sequence[Row], reading: Reading) -> list[str]:
    names = [" ".join(tidy(name).split()) for name in header]
    # R's write.table leaves its row names without a name, and Blimp its imputation numbers.
    one_more = all(len(row.cells) == len(names) + 1 for row in cases)
    are_row_names = len({row.cells[0] for row in cases}) == len(cases)
    if one_more and any(row.cells[-1] for row in cases) and (reading.names or are_row_names):
        return ["", *names]
    return names


def _sample_columns(rows: Sequence[Row], width: int, reading: Reading) -> list[list[str]]:
    """Each column's cells but its holes, from the rows that are surely cases."""
    cases = [row for row in rows if width == 1 or not may_be_footer([*filter(None, row.cells)])]
    columns = itertools.islice(itertools.chain(columns_of(cases), itertools.repeat(())), width)
    return [without_blanks(cells, reading) for cells in columns]


def _refuse_unclear_points(names: list[str], columns: list[list[str]], reading: Reading) -> None:
    """Where semicolons separate the cells, 1.250 is as likely to be a whole number."""
    for name, texts in zip(names, columns, strict=True):
        numbers = printed_numbers(texts) or []
        pointed = [number.digits for number in numbers if "." in number.digits]
        is_open = all(len(number.marks) == 2 for number in numbers)
        if pointed and is_open and not reading.holds_labels(name):
            raise unclear_mark(name, pointed[0])


def _has_only_cases(
    table: pd.DataFrame, header: list[str], dialect: Dialect, reading: Reading
) -> bool:
    """False if some row may be empty, short, a rule, the header again or a footer."""
    columns = [column_array(table, k) for k in range(table.shape[1])]
    if table.empty or _has_row_of_holes(columns):
        return False
    if dialect.separator == " " and pd.isna(columns[-1]).any():
        return False
    last_cells = (cell for column in columns if pd.notna(cell := column[-1]))
    if may_be_footer(list(itertools.islice(last_cells, 2))):
        return False
    # A header or a rule among the cases turns each column under a word into text.
    named = zip(header, columns[-len(header) :], strict=True)
    if any(column.dtype.kind in "iuf" and name[:1].isalpha() for name, column in named):
        return True
    return not reading.names and _has_only_labels(columns, header)


def _has_row_of_holes(columns: Sequence[Array]) -> bool:
    first, *others = sorted(columns, key=lambda column: column.dtype.kind == "O")  # numbers first
    rows = np.flatnonzero(pd.isna(first))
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


def _check_widths(path: Path, cases: Sequence[Row], width: int, exact: bool) -> None:
    """Where spaces separate the cells, or names are given, a short row is wrong as well."""
    for row in cases:
        if any(row.cells[width:]) or (exact and len(row.cells) < width):
            raise ValueError(
                f"Line {row.line} of {path} has {len(row.cells)} cells, "
                f"but the table has {width} names."
            )


def _finish(
    path: Path,
    table: pd.DataFrame,
    names: list[str],
    decimal: str | None,
    reading: Reading,
    notes: list[str],
) -> pd.DataFrame:
    """Type the columns, name the nameless ones, and report all that was guessed."""
    shown = [name or f"column {k + 1}" for k, name in enumerate(names)]
    if not (names[0] or "rownames" in names) and table[0].is_unique:
        shown[0] = "rownames"
    for name in reading.numeric:
        find_column(name, positions_by_name(shown), "numeric")
    arrays = [column_array(table, k) for k in range(len(names))]
    columns = {k: x for k, x in enumerate(arrays) if names[k] or pd.notna(x).any()}
    texts = {k: TextColumn(shown[k], x, reading) for k, x in columns.items() if _is_text(x)}
    columns.update(zip(texts, typed_columns(list(texts.values()), decimal, notes), strict=True))
    if 0 in columns and not names[0]:
        if reading.names:
            shown[0] = ""
        elif _are_row_numbers(columns[0]):
            del columns[0]
    kept = list(positions_by_name([shown[k] for k in columns]))
    if notes:
        warn(f"In {path}: " + " ".join(notes), ReadingWarning)
    if not columns:
        return pd.DataFrame({})
    # Most columns stay as pandas made them, and a new frame would take a tenth of its time.
    for k, column in columns.items():
        if column is not arrays[k]:
            table.isetitem(k, column)
    if len(columns) < table.shape[1]:
        table = table.drop(columns=[k for k in table if k not in columns])
    table.columns = pd.Index(kept)
    return table


def _is_text(column: Array) -> bool:
    if isinstance(column.dtype, pd.StringDtype):
        return True
    return column.dtype.kind == "O" and pd.api.types.infer_dtype(column) != "time"


def _are_row_numbers(column: Array) -> bool:
    """As R and pandas write them, from 1 or from 0, in any order."""
    if column.dtype.kind != "i" or not len(column) or column.min() not in (0, 1):
        return False
    return np.array_equal(np.sort(column) - column.min(), np.arange(len(column)))
