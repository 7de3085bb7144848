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
from ctreemi._data.tables import Array, csv_columns
from ctreemi._io.options import HOLES
from ctreemi._io.text.margins import SAMPLE_ROWS, Row
from ctreemi._io.text.numbers import PLAIN_NUMBER, ZERO_PADDED
from ctreemi._io.text.typing_columns import distinct_cells

_HEAD = 50_000  # the characters that show the separator
_TELLING_ROWS, _TELLING_WIDTH = 15, 5
_IN_ONE_PIECE = 2**22  # the characters up to which pandas is quicker without chunks
_TYPED_HOLES = {hole for hole in HOLES if "#" not in hole}
_NO_SEPARATOR = "\x1f"
# Before 3.1, pandas gets the last digit of a float wrong unless it is asked.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT_FLOATS: dict[str, Any] = {"float_precision": "round_trip"} if _OLD_PANDAS else {}


class Dialect(NamedTuple):
    separator: str
    quote: str = '"'


def rows_of(text: str, dialect: Dialect) -> Iterator[Row]:
    lines = kernels.lines_of(text)
    if dialect.separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(
        lines, delimiter=dialect.separator, quotechar=dialect.quote, skipinitialspace=True
    )
    last_line = 0
    for cells in reader:
        yield Row(last_line + 1, reader.line_num, kernels.stripped(cells))
        last_line = reader.line_num


def _first_rows(text: str, dialect: Dialect) -> tuple[list[Row], bool]:
    """Those that are not empty, as many as it takes, and whether another follows them."""
    filled = (row for row in rows_of(text, dialect) if any(row.cells))
    rows = list(itertools.islice(filled, _TELLING_ROWS))
    if not (rows and _leave_no_doubt(rows)):
        rows += itertools.islice(filled, SAMPLE_ROWS - _TELLING_ROWS)
    return rows, next(filled, None) is not None


def _leave_no_doubt(rows: list[Row]) -> bool:
    """Whether these are a block with numbers, too wide and too full at the top for a preamble."""
    first, last = rows[0], rows[-1].cells
    return (
        first.n_filled >= max(_TELLING_WIDTH, len(last) - 1)
        and all(len(row.cells) == len(last) for row in rows)
        and len(kernels.without_simple_numbers(last)) < len(last)
    )


def find_dialect(text: str) -> tuple[Dialect, list[Row]]:
    """The separator that gives most of the rows one width, and the first rows that are not empty.

    Of equal separators, the rarer in text wins.
    """
    head = text[:_HEAD]
    has_quotes = '"' in head
    single = "'" in head and not has_quotes and re.search(r"(?m)^'[^'\n]*'[,;\t| ]'", head)
    best, best_rows, best_score = Dialect(_NO_SEPARATOR), None, 0.0
    for separator in "\t;|, ":
        is_present = separator in head or (separator == " " and "\t" in head)
        if is_present and best_score < 1:
            dialect = Dialect(separator, "'" if single else '"')
            rows, is_followed = _first_rows(head, dialect)
            if (score := _evenness(rows, separator, has_quotes)) > best_score:
                are_whole = is_followed or len(head) == len(text)
                best, best_rows, best_score = dialect, rows if are_whole else None, score
    return best, best_rows or _first_rows(text, best)[0]


def _evenness(rows: list[Row], separator: str, has_quotes: bool) -> float:
    split = [row.cells for row in rows if len(row.cells) > 1]
    if not split or _is_lone_column(rows, split, separator, has_quotes):
        return 0
    # A wrong separator leaves quotes within the cells.
    n_quoted = sum('"' in "".join(cells) for cells in split) if has_quotes else 0
    return max(Counter(map(len, split)).values()) / len(rows) * (1 - 0.1 * n_quoted / len(split))


def _is_lone_column(
    rows: list[Row], split: list[list[str]], separator: str, has_quotes: bool
) -> bool:
    """Whether the separator is only part of some labels, or a decimal comma."""
    if separator == " ":
        if any(len(row.cells) == 1 and re.search(r"[^\W\d][,;|]\S", row.cells[0]) for row in rows):
            return True  # a header with another separator, among titles and dates with spaces
        has_numbers = any(PLAIN_NUMBER.fullmatch(cell) for cells in split for cell in cells)
        n_even = max(Counter(map(len, split)).values())
        is_grid = n_even == len(rows) > 3 and (len(split[0]) > 2 or has_quotes)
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
) -> list[Array]:
    """Columns of plain numbers as numbers, unless that loses digits, and all others as text."""
    data = text.encode()
    start = len("".join(itertools.islice(kernels.lines_of(text), n_skipped_lines)).encode())
    has_zeros, has_spaces = kernels.cell_padding(
        memoryview(data)[start:], ord(dialect.separator), ord(dialect.quote)
    )

    def read(text_columns: Collection[int], **options: Any) -> dict[int, Array]:
        (stream := io.BytesIO(data)).seek(start)
        found = csv_columns(
            stream,
            sep=r"\s+" if dialect.separator == " " else dialect.separator,
            quotechar=dialect.quote,
            header=None,
            names=range(width),
            dtype=dict.fromkeys(text_columns, object) or None,
            skipinitialspace=has_spaces,  # which slows pandas down even if it changes nothing
            decimal=decimal or ".",
            keep_default_na=False,
            na_values=HOLES if "#" in text else _TYPED_HOLES,  # pandas is slow to take in each
            low_memory=len(text) > _IN_ONE_PIECE,
            compression=None,
            **_EXACT_FLOATS,
            **options,
        )
        return {k: column if len(column) else np.empty(0) for k, column in found.items()}

    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        columns = read(as_text)
    lost = {k for k, column in columns.items() if _has_lost_text(column)}
    codes = {k for k, column in columns.items() if has_zeros and _may_be_codes(column)}
    if again := sorted(lost | codes):
        for k, texts in read(again, usecols=again).items():
            if k in lost or any(map(ZERO_PADDED.fullmatch, distinct_cells(texts))):
                columns[k] = texts
    return list(columns.values())


def _has_lost_text(column: Array) -> bool:
    """As of ids that a float cannot hold, or where pandas took only a part for numbers."""
    if column.dtype.kind in "uf":
        return kernels.reaches_size(np.asarray(column, np.float64), 2**53)
    if column.dtype.kind == "i" or isinstance(column.dtype, pd.StringDtype):
        return False
    return pd.api.types.infer_dtype(column) not in ("string", "boolean")


def _may_be_codes(column: Array) -> bool:
    return column.dtype.kind in "iuf" and np.array_equal(column, column.round(3), equal_nan=True)
