"""Splitting text into cells: row by row to study it, and all at once with pandas."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctreemi.files.margins import SAMPLE_ROWS, Row
from ctreemi.files.number_text import PLAIN_NUMBER, ZERO_PADDED
from ctreemi.files.typed_text import HOLES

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
    return max(dialects, key=lambda one: _evenness(first_rows(head, one), one.separator))


def _evenness(rows: list[Row], separator: str) -> int:
    split = [row.cells for row in rows if len(row.cells) > 1]
    if not split or 3 * len(split) < len(rows):
        return 0
    n_even = max(Counter(map(len, split)).values())
    # A lone column has no separator, though its labels have spaces or its numbers commas.
    if separator == " ":
        has_numbers = any(PLAIN_NUMBER.fullmatch(cell) for cells in split for cell in cells)
        if not has_numbers or n_even < 0.8 * len(rows) - 1:
            return 0
        if len(rows[0].cells) == 1 and not all(PLAIN_NUMBER.fullmatch(c[0]) for c in split[1:]):
            return 0
    elif len(rows[0].cells) == 1 and all(PLAIN_NUMBER.fullmatch(separator.join(c)) for c in split):
        return 0
    return n_even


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
            low_memory=False,
            **_EXACT_FLOATS,
            **options,
        )

    table: pd.DataFrame = read(dict.fromkeys(as_text, object))
    numbers = {k: table[k].to_numpy() for k in range(width) if table[k].dtype.kind in "iuf"}
    long = [k for k, x in numbers.items() if x.dtype.kind != "i" and (np.abs(x) >= 2**53).any()]
    long += [
        k
        for k in range(width)
        if "integer" in pd.api.types.infer_dtype(table[k]) and k not in numbers
    ]
    codes = []
    if numbers and _has_zero_padding(data, dialect):
        codes = [k for k, x in numbers.items() if np.array_equal(x, x.round(3), equal_nan=True)]
    if again := sorted({*long, *codes}):
        for k, texts in read(dict.fromkeys(again, object), usecols=again).items():
            if k in long or any(map(ZERO_PADDED.fullmatch, texts.dropna().unique())):
                table[k] = texts
    return table


def _has_zero_padding(data: bytes, dialect: Dialect) -> bool:
    """Whether some cell is like 07 or begins like 007. A date such as 07/04/2024 is neither."""
    chars = np.frombuffer(b"\n" + data + b"\n\n", np.uint8)
    is_edge, is_digit = np.zeros((2, 256), bool)
    is_edge[list(f"{dialect.separator}{dialect.quote}\r\n ".encode())] = True
    is_digit[list(b"0123456789")] = True
    zeros = np.flatnonzero(chars == ord("0"))
    zeros = zeros[is_edge[chars[zeros - 1]]]
    return bool((is_digit[chars[zeros + 1]] & (is_digit | is_edge)[chars[zeros + 2]]).any())
