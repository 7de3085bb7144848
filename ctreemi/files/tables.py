"""Reading one table, by its file's ending."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ctreemi.files.describing import as_described
from ctreemi.files.grids import read_delimited, read_workbook
from ctreemi.files.labelled import LABELLED_ENDINGS, read_labelled
from ctreemi.files.opening import existing_file, parsed
from ctreemi.files.parquet import read_parquet
from ctreemi.files.r_data import R_ENDINGS, r_table, read_r
from ctreemi.files.reading import Reading
from ctreemi.files.typed_text import Conventions
from ctreemi.writing import PathLike

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def read_table(
    path: PathLike,
    *,
    missing: Sequence[Any] = (),
    nominal: Sequence[str] = (),
    ordered: Mapping[str, Sequence[Any]] | None = None,
    sheet: str | None = None,
    names: Sequence[str] | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    merge_case: bool | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, SPSS, Stata, SAS or R file.

    Value labels, the order of levels and declared missing codes are kept. `missing` lists further
    codes. `nominal` columns become categories, and `ordered` maps a column to its levels, lowest
    first (an empty list keeps the file's order). `names` are for a file without a header. The other
    options settle what a file leaves ambiguous; an error says when one is needed.
    """
    reading = Reading(
        missing, nominal, ordered, sheet, names, decimal, dayfirst, merge_case, encoding
    )
    return as_described(stored_table(existing_file(path), reading), reading)


def stored_table(file: Path, reading: Reading) -> pd.DataFrame:
    """A file's table, before the user's codes become holes in its columns of numbers."""
    ending = file.suffix.lower()
    conventions = Conventions(reading.decimal, reading.dayfirst, reading.merge_case)
    if ending in _WORKBOOKS:
        table = parsed(file, lambda: read_workbook(file, reading.sheet, conventions))
    elif ending == ".parquet":
        table = parsed(file, lambda: read_parquet(file))
    elif ending in LABELLED_ENDINGS:
        table = parsed(file, lambda: read_labelled(file, reading.encoding))
    elif ending in R_ENDINGS:
        table = r_table(read_r(file), file)
    else:
        table = read_delimited(file, reading.names, reading.encoding, conventions)
    return table


def with_types(table, nominal, ordered):
    return as_described(table, Reading(nominal=nominal, ordered=ordered))
