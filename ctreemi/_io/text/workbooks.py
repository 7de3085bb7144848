"""Excel and ODS workbooks: from a sheet to its cases."""

import datetime
import io
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from ctreemi._base.checks import listing, option, require
from ctreemi._data.encoding import label
from ctreemi._data.tables import column_array
from ctreemi._io.options import Reading
from ctreemi._io.text.decimal_marks import DecimalMarks
from ctreemi._io.text.grids import check_widths, names_of, typed_table
from ctreemi._io.text.margins import SAMPLE_ROWS, Margins, Row
from ctreemi._io.text.numbers import printed_numbers
from ctreemi._io.text.typing_columns import guarded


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
    names = names_of(margins.header, cases[:SAMPLE_ROWS], reading)
    check_widths(path, cases, len(names), exact=True)
    cells = pd.DataFrame([grid[row.line - 1] for row in cases], None, range(len(used)), object)
    table = cells.mask(cells == "").apply(_sheet_column)
    sample = _text_cells(grid, cases[:SAMPLE_ROWS])
    marks = DecimalMarks(sample, lambda: _text_cells(grid, cases), names, reading)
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
    columns = [column_array(table, k) for k in range(len(names))]
    return typed_table(path, columns, names, marks.find, reading, notes + margins.report())


def _text_cells(grid: list[list[Any]], rows: list[Row]) -> list[Row]:
    """Only text has a decimal mark."""
    return [
        row._replace(cells=[x if isinstance(x, str) else "" for x in grid[row.line - 1]])
        for row in rows
    ]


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
