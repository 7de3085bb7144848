"""Reading one table, by its file's ending."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ctreemi._base.writing import PathLike
from ctreemi._io.describing import as_described
from ctreemi._io.formats.labelled import LABELLED_ENDINGS, read_labelled
from ctreemi._io.formats.parquet import read_parquet
from ctreemi._io.opening import existing_file, parsed
from ctreemi._io.options import Reading
from ctreemi._io.r.files import R_ENDINGS, r_table, read_r
from ctreemi._io.text.text_files import read_delimited
from ctreemi._io.text.workbooks import read_workbook

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def read_table(
    path: PathLike,
    *,
    missing: Sequence[Any] = (),
    not_applicable: Sequence[Any] = (),
    nominal: Sequence[str] = (),
    ordered: Mapping[str, Sequence[Any]] | None = None,
    sheet: str | None = None,
    names: Sequence[str] | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    merge_case: bool | None = None,
    encoding: str | None = None,
    numeric: Sequence[str] = (),
    last_year: int | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, SPSS, Stata, SAS or R file.

    Parameters
    ----------
    path
        Its ending gives the format. Any other ending is delimited text.
    missing
        Codes for a hole, besides those that the file declares.
    not_applicable
        Codes, or their labels, for a question that was not asked. In each column that labels one or
        declares it missing, it stays, and the column applies only where it holds another value.
    nominal
        Columns to make categories of, whatever they hold.
    ordered
        By column, its levels from the lowest. An empty list keeps the file's order.
    names
        Of the columns, for a file without a header.
    sheet, decimal, dayfirst, merge_case, encoding, numeric, last_year
        These settle what a file leaves open. An error or a `ReadingWarning` says when one is
        needed, and docs/text-files.md what each means.

    Returns
    -------
    pandas.DataFrame
        With each column's labels and codes in its `attrs`.

    Examples
    --------
    >>> table = ctreemi.read_table("survey.csv", missing=[-99], nominal=["region"])
    """
    reading = Reading(
        missing=missing,
        not_applicable=not_applicable,
        nominal=nominal,
        ordered=ordered,
        sheet=sheet,
        names=names,
        decimal=decimal,
        dayfirst=dayfirst,
        merge_case=merge_case,
        encoding=encoding,
        numeric=numeric,
        last_year=last_year,
    )
    return as_described(stored_table(existing_file(path), reading), reading)


def stored_table(file: Path, reading: Reading) -> pd.DataFrame:
    """A file's table, before missing codes become holes among its numbers, and before labels."""
    ending = file.suffix.lower()
    if ending in _WORKBOOKS:
        return parsed(file, lambda: read_workbook(file, reading))
    if ending == ".parquet":
        return parsed(file, lambda: read_parquet(file))
    if ending in LABELLED_ENDINGS:
        return parsed(file, lambda: read_labelled(file, reading))
    if ending in R_ENDINGS:
        return r_table(read_r(file), file)
    return read_delimited(file, reading)
