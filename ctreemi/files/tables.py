"""Reading one table, by its file's ending."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ctreemi.checks import listing, require
from ctreemi.data.encoding import label
from ctreemi.data.tables import column_names, find_column, positions_by_name
from ctreemi.files.grids import read_delimited, read_workbook
from ctreemi.files.labelled import READSTAT_KINDS, read_labelled
from ctreemi.files.opening import existing_file, parsed
from ctreemi.files.r_data import R_ENDINGS, r_table, read_r
from ctreemi.files.reading import Reading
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
    table: pd.DataFrame
    if ending in _WORKBOOKS:
        table = parsed(file, lambda: read_workbook(file, reading))
    elif ending == ".parquet":
        require("pyarrow", "files")
        table = parsed(file, lambda: pd.read_parquet(file))
    elif ending in READSTAT_KINDS:
        table = parsed(file, lambda: read_labelled(file))
    elif ending in R_ENDINGS:
        table = r_table(read_r(file), file)
    else:
        table = read_delimited(file, reading).rename(columns={"": ".imp"})
    return table


def as_described(table: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """Apply the missing codes, then the labels, and then the types that the user gave."""
    if reading.missing:
        table = table.apply(_without_codes, args=(list(reading.missing),))
    return with_types(table, reading.nominal, reading.ordered)


def _without_codes(column: "pd.Series[Any]", codes: list[Any]) -> Any:
    numbers = [float(code) for code in codes if re.fullmatch(r"-?\d+\.?\d*", str(code))]
    found = column.isin([*map(str, codes), *numbers])
    if not found.any() or pd.api.types.is_bool_dtype(column):
        return column
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_categories(column[found].unique().tolist())
    return column.mask(found)


def with_types(
    table: pd.DataFrame, nominal: Sequence[str], ordered: Mapping[str, Sequence[Any]] | None
) -> pd.DataFrame:
    positions = positions_by_name(column_names(table))
    for name in nominal:
        key = table.columns[find_column(name, positions, "nominal")]
        table[key] = table[key].astype("category").cat.as_unordered()
    for name, levels in (ordered or {}).items():
        key = table.columns[find_column(name, positions, "ordered")]
        column = table[key].astype("category")
        if len(levels):
            wanted = [label(level) for level in levels]
            column = column.cat.remove_unused_categories().cat.rename_categories(label)
            if unlisted := [level for level in column.cat.categories if level not in wanted]:
                raise ValueError(f"ordered does not list {listing(unlisted)} of column {name!r}.")
            column = column.cat.set_categories(wanted)
        table[key] = column.cat.as_ordered()
    return table
