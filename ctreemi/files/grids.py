"""Delimited text and workbooks, in which the table must first be found."""

import csv
import io
import itertools
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ctreemi.checks import listing, require
from ctreemi.data.encoding import label
from ctreemi.files.typed_text import (
    MISSING_MARKS,
    Conventions,
    decimal_mark,
    is_number,
    settle,
    unguarded,
)

_SAMPLE_LINES = 60
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|average|mean", re.IGNORECASE)


def read_text(path: Path, encoding: str | None) -> str:
    import charset_normalizer

    choices = [encoding] if encoding else ["utf_8", "utf_16", "cp1252"]
    found = charset_normalizer.from_path(path, threshold=1, cp_isolation=choices).best()
    if found is None:
        raise ValueError(f"{path} is not text in {listing(choices)}. Give the option encoding.")
    return str(found).removeprefix("\ufeff")


def read_delimited(
    path: Path, names: Sequence[str] | None, encoding: str | None, conventions: Conventions
) -> pd.DataFrame:
    import clevercsv

    text = read_text(path, encoding)
    lines = list(itertools.islice(io.StringIO(text[:1_000_000], newline=None), _SAMPLE_LINES))
    if not "".join(lines).strip():
        raise ValueError(f"{path} is empty.")
    # The later lines, since a title would mislead it.
    body = "".join([line for line in lines if line.strip()][-max(len(lines) // 2, 3) :])
    dialect = clevercsv.Detector().detect(body, delimiters=",;\t| ")
    separator = (dialect and dialect.delimiter) or ","
    quote = "'" if dialect and dialect.quotechar == "'" else '"'
    rows = list(csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True))
    header, start = (list(names), 0) if names else _find_header(rows)
    if conventions.decimal is None:
        conventions = conventions._replace(decimal=decimal_mark(itertools.chain(*rows[start:])))
    # A row of separators alone is a spreadsheet's empty row; one of NAs is a case.
    cells = re.sub(rf"\n[{separator} \t]*{re.escape(separator)}[ \t]*(?=\r?\n|\Z)", "\n", text)
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        try:
            table: Any = pd.read_csv(
                io.StringIO(cells, newline=None),
                sep=r"\s+" if separator == " " else separator,
                quotechar=quote,
                header=None,
                names=range(max(len(row) for row in rows[max(start - 1, 0) :]) + 1),
                index_col=False,
                skiprows=start,
                skipinitialspace=True,
                decimal="," if conventions.decimal == "," != separator else ".",
                keep_default_na=False,
                na_values=list(MISSING_MARKS),
            )
        except pd.errors.ParserError as error:
            raise ValueError(f"{path} has rows of unequal length: {str(error).strip()}.") from None
    filled = 1 + max((i for i in table if table[i].notna().any()), default=0)
    if filled == len(header) + 1 and (
        names or all(len(row) == filled for row in rows[start:] if row)
    ):
        header.insert(0, ".imp" if names else "")  # Blimp's numbers, or R's row names
    if filled > len(header):
        row = int(table.iloc[:, len(header) :].notna().any(axis=1).argmax()) + 1
        raise ValueError(f"Row {row} of {path} has more cells than the table has names.")
    return _finish(table, header, conventions)


def read_workbook(path: Path, sheet: str | None, conventions: Conventions) -> pd.DataFrame:
    require("python_calamine", "files")
    # pandas calls calamine in a way that its newer releases warn of.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        sheets = pd.read_excel(
            path,
            None,
            header=None,
            dtype=object,
            engine="calamine",
            keep_default_na=False,
            na_values=[""],
        )
    if sheet is None:
        sizes = {name: int(grid.count().sum()) for name, grid in sheets.items()}
        sheet, *rivals = (name for name, size in sizes.items() if 2 * size >= max(sizes.values()))
        if rivals:
            raise ValueError(f"{path} has the sheets {listing(sheets)}. Give the option sheet.")
    if sheet not in sheets:
        raise ValueError(f"{path} has no sheet {sheet!r}, only {listing(sheets)}.")
    grid = sheets[sheet].dropna(how="all")
    if grid.empty:
        raise ValueError(f"The sheet {sheet!r} of {path} is empty.")
    rows = [
        ["" if pd.isna(x) else label(x) for x in row] for row in grid[:_SAMPLE_LINES].to_numpy()
    ]
    header, start = _find_header(rows)
    return _finish(grid[start:], header, conventions)


def _find_header(rows: list[list[str]]) -> tuple[list[str], int]:
    """The first row that names nearly all the columns in use, and where the data begin."""
    filled = [{i for i, cell in enumerate(row) if cell.strip()} for row in rows]
    widest = max(map(len, filled))
    needed = max(min(widest - 1, 0.75 * widest), min(widest, 2))
    for start, own in enumerate(filled):
        if len(own) >= needed and not rows[start][0].startswith("# "):
            if all(is_number(rows[start][i]) and "." in rows[start][i] for i in own):
                break
            return rows[start], start + 1 + _is_row_of_units(rows[start + 1 :])
    raise ValueError("The table has no row of column names. Add one, or give the option names.")


def _is_row_of_units(rows: list[list[str]]) -> bool:
    """Whether the first row has a unit or a description above each column of numbers."""
    below = [row for row in rows[1:] if len(row) == len(rows[0])]
    described = False
    for k, cell in enumerate(rows[0] if len(below) > 2 else ()):
        if sum(is_number(row[k]) for row in below) > len(below) / 2:
            if is_number(cell):
                return False
            described |= cell.strip() not in MISSING_MARKS
    return described


def _finish(table: Any, header: list[str], conventions: Conventions) -> pd.DataFrame:
    names = [unguarded(name) for name in header]
    table = table.iloc[:, : len(names)]
    table = _without_footer(
        table.loc[:, [bool(n) or table[i].notna().any() for i, n in zip(table, names, strict=True)]]
    )
    texts = [i for i in table if not pd.api.types.is_numeric_dtype(table[i])]
    if len(texts) == table.shape[1] > 1:  # as where the header is repeated on each page
        table = table[(table.astype(str) != [header[i] for i in table]).any(axis=1)]
    columns: list[Any] = [settle(table[i].rename(names[i]), conventions) for i in table]
    if columns and not columns[0].name and columns[0].is_unique:
        del columns[0]  # row names, as R and pandas write them
    named = [column.rename(column.name or f"column {k + 1}") for k, column in enumerate(columns)]
    result: pd.DataFrame = pd.concat(named, axis=1)
    return result.reset_index(drop=True)


def _without_footer(table: Any) -> Any:
    """Drop the notes and totals that end a table of three columns or more."""
    while len(table) > 1 and table.shape[1] > 2:
        cells: list[Any] = table.iloc[-1].dropna().tolist()
        first = cells[0] if cells else None
        if not isinstance(first, str) or is_number(first):
            break
        column = table.iloc[:-1, int(table.iloc[-1].notna().argmax())]
        is_note = len(cells) == 1 and not re.fullmatch(r"[\w.-]+", first.strip())
        if not (is_note or _TOTAL.fullmatch(first.strip())) or (column == first).any():
            break
        table = table[:-1]
    return table
