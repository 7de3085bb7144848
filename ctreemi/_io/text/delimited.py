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

from ctreemi._io.text.margins import SAMPLE_ROWS, Row
from ctreemi._io.text.numbers import PLAIN_NUMBER, ZERO_PADDED
from ctreemi._io.text.typing_columns import HOLES

_BLOCK = 2**17  # bytes, which fit in the processor's cache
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
        yield Row(last_line + 1, reader.line_num, [cell.strip() for cell in cells])
        last_line = reader.line_num


def first_rows(text: str, dialect: Dialect) -> list[Row]:
    filled = (row for row in rows_of(text, dialect) if row.filled)
    return list(itertools.islice(filled, SAMPLE_ROWS))


def find_dialect(text: str) -> Dialect:
    """The separator that gives the most rows one width. Of equals, the rarer in text wins."""
    head = text[:50_000]
    single = '"' not in head and re.search(r"(?m)^'[^'\n]*'[,;\t| ]'", head)
    dialects = [Dialect(separator, "'" if single else '"') for separator in "\t;|, "]
    scores = {one: _evenness(first_rows(head, one), one.separator) for one in dialects}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] > 0 else Dialect(_NO_SEPARATOR)


def _evenness(rows: list[Row], separator: str) -> float:
    split = [row.cells for row in rows if len(row.cells) > 1]
    if not split or _is_lone_column(rows, split, separator):
        return 0
    # A wrong separator leaves quotes within the cells.
    n_quoted = sum(any('"' in cell for cell in cells) for cells in split)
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
    text: str, dialect: Dialect, width: int, decimal: str | None, as_text: Collection[int]
) -> pd.DataFrame:
    """Columns of plain numbers as numbers, unless that loses digits, and all others as text."""
    data = text.encode()

    def read(dtype: dict[int, Any], **options: Any) -> Any:
        return pd.read_csv(
            io.BytesIO(data),
            sep=r"\s+" if dialect.separator == " " else dialect.separator,
            quotechar=dialect.quote,
            header=None,
            names=range(width),
            dtype=dtype,
            skipinitialspace=True,
            decimal="," if decimal == "," != dialect.separator else ".",
            keep_default_na=False,
            na_values=list(HOLES),
            **_EXACT_FLOATS,
            **options,
        )

    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        table: pd.DataFrame = read(dict.fromkeys(as_text, object))
    numbers = {k: table[k].to_numpy() for k in range(width) if table[k].dtype.kind in "iuf"}
    # Ids that a float cannot hold, and columns of which pandas took only a part for numbers.
    lost = [k for k, x in numbers.items() if x.dtype.kind != "i" and (np.abs(x) >= 2**53).any()]
    others = (k for k in range(width) if k not in numbers)
    lost += [k for k in others if pd.api.types.infer_dtype(table[k]) not in ("string", "boolean")]
    codes = []
    if numbers and _has_zero_padding(data, dialect):
        codes = [k for k, x in numbers.items() if np.array_equal(x, x.round(3), equal_nan=True)]
    if again := sorted({*lost, *codes}):
        for k, texts in read(dict.fromkeys(again, object), usecols=again).items():
            if k in lost or any(map(ZERO_PADDED.fullmatch, texts.dropna().unique())):
                table[k] = texts
    return table


def _has_zero_padding(data: bytes, dialect: Dialect) -> bool:
    """Whether some cell is like 07 or begins like 007. A date such as 07/04/2024 is neither."""
    padded = np.frombuffer(b"".join([b"\n", data, b"\n\n"]), np.uint8)
    is_edge = np.isin(np.arange(256), list(f"{dialect.separator}{dialect.quote}\r\n ".encode()))
    for start in range(0, len(data), _BLOCK):
        chars = padded[start : start + _BLOCK + 3]
        is_digit = chars - np.uint8(ord("0")) < 10
        zeros = 1 + np.flatnonzero((chars[1:-2] == ord("0")) & is_digit[2:-1] & ~is_digit[:-3])
        if (is_edge[chars[zeros - 1]] & (is_digit[zeros + 2] | is_edge[chars[zeros + 2]])).any():
            return True
    return False
