"""Splitting text into cells: row by row to study it, and all at once with pandas."""

import csv
import io
import itertools
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctreemi._core import kernels
from ctreemi._data.tables import Array, column_array
from ctreemi._io.text.margins import SAMPLE_ROWS, Row
from ctreemi._io.text.numbers import PLAIN_NUMBER, ZERO_PADDED
from ctreemi._io.text.typing_columns import HOLES, distinct_cells

_HEAD = 50_000  # the characters that show the separator
_NO_SEPARATOR = "\x1f"
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
# Before 3.1, pandas gets the last digit of a float wrong unless it is asked.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT_FLOATS: dict[str, Any] = {"float_precision": "round_trip"} if _OLD_PANDAS else {}


class Dialect(NamedTuple):
    separator: str
    quote: str = '"'


def lines_of(text: str) -> Iterator[str]:
    return (line[0] for line in _LINE.finditer(text))


def rows_of(text: str, dialect: Dialect) -> Iterator[Row]:
    lines = lines_of(text)
    if dialect.separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(
        lines, delimiter=dialect.separator, quotechar=dialect.quote, skipinitialspace=True
    )
    last_line = 0
    for cells in reader:
        yield Row(last_line + 1, reader.line_num, list(map(str.strip, cells)))
        last_line = reader.line_num


def _first_rows(text: str, dialect: Dialect) -> list[Row]:
    filled = (row for row in rows_of(text, dialect) if any(row.cells))
    return list(itertools.islice(filled, SAMPLE_ROWS))


def find_dialect(text: str) -> tuple[Dialect, list[Row]]:
    """The separator that gives the most rows one width, and the first rows that are not empty.

    Of equal separators, the rarer in text wins.
    """
    head = text[:_HEAD]
    single = "'" in head and '"' not in head and re.search(r"(?m)^'[^'\n]*'[,;\t| ]'", head)
    best, best_rows, best_score = Dialect(_NO_SEPARATOR), [], 0.0
    for separator in "\t;|, ":
        is_present = separator in head or (separator == " " and "\t" in head)
        if is_present and best_score < SAMPLE_ROWS:
            dialect = Dialect(separator, "'" if single else '"')
            rows = _first_rows(head, dialect)
            if (score := _evenness(rows, separator)) > best_score:
                best, best_rows, best_score = dialect, rows, score
    are_whole = len(best_rows) == SAMPLE_ROWS and best_rows[-1].last_line < head.count("\n")
    return best, best_rows if are_whole else _first_rows(text, best)


def _evenness(rows: list[Row], separator: str) -> float:
    split = [row.cells for row in rows if len(row.cells) > 1]
    if not split or _is_lone_column(rows, split, separator):
        return 0
    # A wrong separator leaves quotes within the cells.
    n_quoted = sum('"' in "".join(cells) for cells in split)
    return max(Counter(map(len, split)).values()) * (1 - 0.1 * n_quoted / len(split))


def _is_lone_column(rows: list[Row], split: list[list[str]], separator: str) -> bool:
    """Whether the separator is only part of some labels, or a decimal comma."""
    if separator == " ":
        has_numbers = any(PLAIN_NUMBER.fullmatch(cell) for cells in split for cell in cells)
        n_even = max(Counter(map(len, split)).values())
        is_grid = n_even == len(rows) > 3 and len(split[0]) > 2
        if not (has_numbers or is_grid) or n_even < 0.8 * len(rows) - 1:
            return True
    if len(rows[0].cells) > 1:
        return False
    # The first line is a title only if a header and a block of rows follow.
    below = list(itertools.dropwhile(lambda row: len(row.cells) == 1, rows))
    is_block = len(split) >= max(2, 0.8 * len(below) - 1) and split[0] not in split[1:]
    if separator == " " and any(map(PLAIN_NUMBER.fullmatch, split[0])):
        return True
    return not is_block or all(PLAIN_NUMBER.fullmatch(separator.join(cells)) for cells in split)


def parse(
    text: str,
    n_skipped_lines: int,
    dialect: Dialect,
    width: int,
    decimal: str | None,
    as_text: Collection[int],
) -> pd.DataFrame:
    """Columns of plain numbers as numbers, unless that loses digits, and all others as text."""
    data = text.encode()
    start = len("".join(itertools.islice(lines_of(text), n_skipped_lines)).encode())
    has_zeros, has_spaces = kernels.cell_padding(
        memoryview(data)[start:], ord(dialect.separator), ord(dialect.quote)
    )

    def read(text_columns: Collection[int], **options: Any) -> Any:
        (stream := io.BytesIO(data)).seek(start)
        return pd.read_csv(
            stream,
            sep=r"\s+" if dialect.separator == " " else dialect.separator,
            quotechar=dialect.quote,
            header=None,
            names=range(width),
            # Either of these slows pandas down by a quarter, even if it changes nothing.
            dtype=dict.fromkeys(text_columns, object) or None,
            skipinitialspace=has_spaces,
            decimal="," if decimal == "," != dialect.separator else ".",
            keep_default_na=False,
            na_values=list(HOLES),
            **_EXACT_FLOATS,
            **options,
        )

    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        table: pd.DataFrame = read(as_text)
    columns = [column_array(table, k) for k in range(width)]
    lost = {k for k, column in enumerate(columns) if _has_lost_text(column)}
    codes = {k for k, column in enumerate(columns) if has_zeros and _may_be_codes(column)}
    if again := sorted(lost | codes):
        for k, texts in read(again, usecols=again).items():
            if k in lost or any(map(ZERO_PADDED.fullmatch, distinct_cells(texts))):
                table[k] = texts
    return table


def _has_lost_text(column: Array) -> bool:
    """As of ids that a float cannot hold, or where pandas took only a part for numbers."""
    if column.dtype.kind in "uf":
        highest, lowest = np.fmax.reduce(column, initial=0), np.fmin.reduce(column, initial=0)
        return bool(highest >= 2**53 or lowest <= -(2.0**53))
    if column.dtype.kind == "i" or isinstance(column.dtype, pd.StringDtype):
        return False
    return pd.api.types.infer_dtype(column) not in ("string", "boolean")


def _may_be_codes(column: Array) -> bool:
    return column.dtype.kind in "iuf" and np.array_equal(column, column.round(3), equal_nan=True)
