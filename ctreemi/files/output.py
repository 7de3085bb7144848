"""Writing one table, by its file's ending."""

from pathlib import Path

import pandas as pd

from ctreemi.checks import one_of, require
from ctreemi.files.labelled import write_labelled
from ctreemi.files.typed_text import guarded
from ctreemi.writing import PathLike, replacing


def write_table(table: pd.DataFrame, path: PathLike) -> None:
    """Write a CSV, TSV, Excel, Parquet, SPSS or Stata file, without the index."""
    endings = (".csv", ".tsv", ".xlsx", ".parquet", ".sav", ".dta")
    ending = one_of(f"The ending of {path}", Path(path).suffix.lower(), endings)
    table = table.reset_index(drop=True).rename(columns=str)
    with replacing(path) as draft:
        if ending in (".csv", ".tsv"):
            draft.write_text(delimited_text(table, "," if ending == ".csv" else "\t"), "utf-8")
        elif ending == ".xlsx":
            _write_workbook(table, draft)
        elif ending == ".parquet":
            require("pyarrow", "files")
            table.to_parquet(draft)
        else:
            write_labelled(table, draft)


def delimited_text(table: pd.DataFrame, separator: str = ",") -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which read_table drops."""
    safe: pd.DataFrame = table.apply(
        lambda c: c.map(guarded, "ignore") if c.dtype.kind in "OU" else c
    )
    return safe.rename(columns=guarded).to_csv(
        sep=separator, index=False, na_rep="NA", lineterminator="\n"
    )


def _write_workbook(table: pd.DataFrame, draft: Path) -> None:
    require("openpyxl", "files")
    with pd.ExcelWriter(draft, engine="openpyxl") as writer:
        table.to_excel(writer, index=False)
        for row in writer.book.active.iter_rows():
            for cell in row:
                if cell.data_type in "fe":  # openpyxl takes any text after = for a formula
                    cell.data_type = "s"
