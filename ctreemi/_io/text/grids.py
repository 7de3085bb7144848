"""What text files and workbooks share: a grid of cases becomes a table with names and types."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ctreemi._base.checks import ReadingWarning, option, warn
from ctreemi._data.tables import Array, find_column, frame_of_arrays, positions_by_name
from ctreemi._io.options import Reading
from ctreemi._io.text.margins import Row
from ctreemi._io.text.typing_columns import FileMark, TextColumn, all_tidy, typed_columns

_MOST_ROWS_TO_COPY = 2000  # beyond them, a column's copy costs more than pandas's checks of it


def names_of(header: list[str], cases: Sequence[Row], reading: Reading) -> list[str]:
    names = [" ".join(name.split()) for name in all_tidy(header)]
    # R's write.table leaves its row names without a name, and Blimp its imputation numbers.
    one_more = all(len(row.cells) == len(names) + 1 for row in cases)
    if one_more and any(row.cells[-1] for row in cases):
        are_row_names = len({row.cells[0] for row in cases}) == len(cases)
        if reading.names or are_row_names:
            return ["", *names]
    return names


def check_widths(path: Path, cases: Sequence[Row], width: int, exact: bool) -> None:
    """Where spaces separate the cells, or names are given, a short row is wrong as well."""
    for row in cases:
        if any(row.cells[width:]) or (exact and len(row.cells) < width):
            raise ValueError(
                f"Line {row.line} of {path} has {len(row.cells)} cells, "
                f"but the table has {width} names."
            )


def typed_table(
    path: Path,
    arrays: Sequence[Array],
    names: list[str],
    decimal: FileMark,
    reading: Reading,
    notes: list[str],
    separator: str | None = None,
) -> pd.DataFrame:
    """Type the columns, name the nameless ones, and report all that was guessed."""
    shown = [name or f"column {k + 1}" for k, name in enumerate(names)]
    if not (names[0] or "rownames" in names) and pd.Series(arrays[0]).is_unique:
        shown[0] = "rownames"
    for name in reading.numeric:
        find_column(name, positions_by_name(shown), option("numeric"))
    columns = {k: x for k, x in enumerate(arrays) if names[k] or pd.notna(x).any()}
    texts = {k: TextColumn(shown[k], x, reading) for k, x in columns.items() if _is_text(x)}
    if separator is not None:
        notes += _swallowed_rows(texts, separator, len(names))
    columns.update(zip(texts, typed_columns(list(texts.values()), decimal, notes), strict=True))
    if 0 in columns and not names[0]:
        n_numbers = _count_of_serial_numbers(columns[0])
        if n_numbers == len(columns[0]):
            del columns[0]
        elif reading.names and n_numbers:
            shown[0] = ""
        elif reading.names:
            raise ValueError(
                f"{path} has {len(names)} columns, but {option('names')} gives {len(names) - 1}. "
                "Only a first column that numbers the rows or the imputations needs no name."
            )
    kept = positions_by_name([shown[k] for k in columns])
    if notes:
        warn(f"In {path}: " + " ".join(notes), ReadingWarning)
    return _frame(list(columns.values()), list(kept), len(arrays[0]))


def _frame(arrays: list[Array], names: list[str], n_rows: int) -> pd.DataFrame:
    if n_rows <= _MOST_ROWS_TO_COPY:
        return frame_of_arrays(arrays, pd.Index(names), pd.RangeIndex(n_rows))
    return pd.DataFrame(dict(zip(names, arrays, strict=True)), copy=False)


def _is_text(column: Array) -> bool:
    if not isinstance(column, np.ndarray):
        return isinstance(column.dtype, pd.StringDtype)
    return column.dtype.kind == "O" and pd.api.types.infer_dtype(column) != "time"


def _swallowed_rows(texts: dict[int, TextColumn], separator: str, width: int) -> Iterable[str]:
    """Two stray quotes make one cell of all that lies between them, which is valid CSV."""
    for k, column in texts.items():
        if width == 1 or separator == " " or "\n" not in "".join(column.cells):
            continue
        for cell in column.cells:
            first, *rest = (line.count(separator) for line in cell.split("\n"))
            if rest and first == width - 1 - k and rest == [width - 1] * (len(rest) - 1) + [k]:
                yield (
                    f"A quoted cell of column {column.name!r} looks like {len(rest) + 1} rows: "
                    f"{cell[:40]!r}. If they are cases, remove the quotes around them."
                )
                break


def _count_of_serial_numbers(column: Array) -> int | None:
    """How many different values there are, if they count from 1 or 0 or are all the same."""
    if not isinstance(column, np.ndarray) or column.dtype.kind != "i":
        return None
    numbers = np.unique(column)
    is_one_imputation = len(numbers) == 1 < len(column)
    are_serial = numbers[0] in (0, 1) and numbers[-1] - numbers[0] == len(numbers) - 1
    return len(numbers) if are_serial or is_one_imputation else None
