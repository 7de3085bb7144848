"""Writing Excel's .xlsx workbooks."""

import contextlib
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.checks import require
from ctreemi._data.tables import column_array
from ctreemi._io.formats.cells import Cells, plain_cells

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_575, 16_384, 32_767
_LARGEST_WHOLE = 10**15  # Excel keeps 15 digits
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_excel(table: pd.DataFrame, draft: Path) -> None:
    if len(table) > _MOST_ROWS or table.shape[1] > _MOST_COLUMNS:
        raise ValueError(
            f"A workbook holds {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns, and this table "
            f"has {len(table):,} and {table.shape[1]:,}. Write CSV or Parquet."
        )
    openpyxl = require("openpyxl", "files")
    header = _values(Cells("the names", "text", np.array(table.columns, object)))
    columns = [
        _values(plain_cells(name, column_array(table, i), _LARGEST_WHOLE))
        for i, name in enumerate(table.columns)
    ]
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")

    def cells_of(row: Any) -> Iterator[Any]:
        for value in row:
            if isinstance(value, str | float):
                # openpyxl would take =A1 for a formula, and round a float to 16 digits.
                cell = openpyxl.cell.WriteOnlyCell(sheet, str(value))
                cell.data_type = "s" if isinstance(value, str) else "n"
                yield cell
            else:
                yield value

    try:
        for row in [header, *zip(*columns, strict=True)]:
            is_empty = all(value is None for value in row)  # and so would not count as a case
            sheet.append(list(cells_of(["NA"] * len(row) if is_empty else row)))
    except Exception as error:
        with contextlib.suppress(Exception):  # or its open stream complains when it is collected
            sheet.close()
        if str(error).startswith("IO_"):  # from lxml, which openpyxl uses if it is installed
            raise OSError(str(error)) from error
        raise
    book.save(buffer := io.BytesIO())
    draft.write_bytes(buffer.getbuffer())


def _values(cells: Cells) -> list[Any]:
    values = cells.values
    if cells.kind == "text":
        for text in set(values) - {None}:
            if len(text) > _MOST_CHARACTERS or _CONTROL_CHARACTER.search(text):
                raise cells.refusal(
                    f"a workbook's cell holds {_MOST_CHARACTERS:,} characters, and no control codes"
                )
        return list(values)
    if cells.kind in ("date", "duration"):
        return _times(cells)
    convert = {"whole": int, "truth": bool, "number": float}[cells.kind]
    return [None if np.isnan(x) else convert(x) for x in values.tolist()]


def _times(cells: Cells) -> list[Any]:
    rounded = cells.values.astype(f"{cells.values.dtype.kind}8[ms]")
    known = ~np.isnat(rounded)
    if np.any(rounded[known] != cells.values[known]):
        raise cells.refusal("a workbook holds times to the millisecond. Round them to that")
    if cells.kind == "duration":
        return list(rounded.tolist())
    if np.any((rounded < np.datetime64("1900-03-01")) | (rounded >= np.datetime64("10000-01-01"))):
        raise cells.refusal("a workbook holds dates from March 1900 to the year 9999")
    days = rounded.astype("M8[D]")
    return list((days if np.all(days[known] == rounded[known]) else rounded).tolist())
