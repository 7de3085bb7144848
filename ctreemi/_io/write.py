"""Writing a table, or a stack of imputations, by its file's ending."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from ctreemi._base.checks import CtreemiWarning, listing, one_of, warn
from ctreemi._base.writing import PathLike, replacing
from ctreemi._data.description import Description, describe, descriptions_of
from ctreemi._data.imputations import Imputations
from ctreemi._data.tables import Array, Table, as_frame, column_names, positions_by_name
from ctreemi._io.formats.excel import write_excel
from ctreemi._io.formats.parquet import write_parquet
from ctreemi._io.formats.spss import write_spss
from ctreemi._io.formats.stata import flong_notes, write_stata
from ctreemi._io.options import HOLES
from ctreemi._io.text.typing_columns import distinct_cells, guarded


def write_table(table: Table, path: PathLike) -> None:
    """Write a CSV, TSV, Excel, Parquet, SPSS or Stata file, without the index.

    Parameters
    ----------
    table
        Any table. One from `read_table` keeps its codes and labels, where the format has them.
    path
        Its ending gives the format. The file is written whole, or not at all.

    Raises
    ------
    ValueError
        If the format cannot hold a column's name or values. The message names the column.

    Examples
    --------
    >>> ctreemi.write_table(ctreemi.datasets.airquality(), "air.sav")
    """
    write, frame = _WRITERS[format_of(path)], _with_text_names(as_frame(table, "table"))
    with replacing(path) as draft:
        write(frame, draft)


def write_imputations(imputations: Imputations, path: PathLike) -> None:
    """Write the original and its imputations as one stack.

    Parameters
    ----------
    imputations
        From `impute`, `read_imputations` or `load`.
    path
        A .sav file gets SPSS's layout, and a .dta file is `mi set` in Stata's style flong. Any
        other format of `write_table` gets mice's long form.

    Examples
    --------
    >>> imputations = ctreemi.impute(ctreemi.datasets.airquality(), m=5, seed=1)
    >>> ctreemi.write_imputations(imputations, "air.dta")
    """
    if not isinstance(imputations, Imputations):
        raise TypeError(f"imputations must be an Imputations, not {type(imputations).__name__}.")
    ending, long = format_of(path), imputations.to_long(include_original=True)
    if ending == ".dta":
        _write_flong(imputations, _with_text_names(long), path)
    elif ending == ".sav":
        number = Description("Imputation Number", ((0, "Original data"),), measure="scale")
        long = long.drop(columns=".id").rename(columns={".imp": "Imputation_"})
        write_table(describe(long, {**descriptions_of(long), "Imputation_": number}), path)
    else:
        write_table(long, path)


def _write_flong(imputations: Imputations, long: pd.DataFrame, path: PathLike) -> None:
    m, n, said = imputations.m, imputations.n, dict(descriptions_of(long))
    imputed = [str(column.variable.name) for column in imputations.columns if column.n_imputed]
    for name in imputed:  # Stata imputes only numbers
        if pd.api.types.infer_dtype(long[name]) == "string":
            long[name] = long[name].astype("category")
        if name in said and any(isinstance(code, str) for _, code in said[name].codes):
            said[name] = Description(said[name].label)
    incomplete = long[imputed].isna().any(axis=1).astype("Int8").where(long[".imp"] == 0)
    system = {"_mi_m": long[".imp"], "_mi_id": long.index % n + 1, "_mi_miss": incomplete}
    table = pd.concat([pd.DataFrame(system), long.drop(columns=[".imp", ".id"])], axis=1)
    with replacing(path) as draft:
        write_stata(describe(table, said), draft, flong_notes(m, n, imputed))


def format_of(path: PathLike) -> str:
    """The ending, if it is one that can be written."""
    return one_of(f"The ending of {path}", Path(path).suffix.lower(), _WRITERS)


def _with_text_names(frame: pd.DataFrame) -> pd.DataFrame:
    names = list(positions_by_name(column_names(frame)))
    return frame.reset_index(drop=True).set_axis(names, axis=1)


def delimited_text(table: pd.DataFrame, separator: str = ",") -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which read_table drops."""
    _check_holes_stay_apart(table)
    safe = table.copy(deep=False)
    for position, (_, column) in enumerate(table.items()):
        if isinstance(column.dtype, pd.StringDtype) and not _needs_guard(column.array):
            continue
        if column.dtype.kind in "OU":
            # As objects, or pandas would make floats of whole numbers that stand among holes.
            cells = pd.Series(list(map(guarded, column.astype(object))), dtype=object)
            safe.isetitem(position, cells.array)
        elif column.dtype == np.float32:  # whose shortest digits would be read as another double
            safe.isetitem(position, column.to_numpy(np.float64))
    safe = safe.rename(columns=guarded)
    text = safe.to_csv(sep=separator, index=False, na_rep="NA", lineterminator="\n")
    if "\r" in text:  # in a cell, which is quoted only if that ends lines too
        text = safe.to_csv(sep=separator, index=False, na_rep="NA", lineterminator="\r\n")
    return text


def _needs_guard(texts: Array) -> bool:
    return any(guarded(text) != text for text in distinct_cells(texts))


def _check_holes_stay_apart(table: pd.DataFrame) -> None:
    """Text files and workbooks spell a hole as text, which a label may spell too."""
    for name, column in table.items():
        if column.dtype.kind not in "OU":
            continue
        marks = [x for x in distinct_cells(column.dropna().astype(str).array) if x and x in HOLES]
        if "NA" in marks:
            raise ValueError(
                f"Cannot write column {name!r}: its value 'NA' would be a hole in this format. "
                "Change that value, or write Parquet, SPSS or Stata."
            )
        if marks:
            warn(
                f"Column {name!r} holds {listing(marks)}, which read_table and other programs "
                "will take for a hole.",
                CtreemiWarning,
            )


def _write_delimited(table: pd.DataFrame, draft: Path) -> None:
    text = delimited_text(table, "\t" if draft.suffix.lower() == ".tsv" else ",")
    draft.write_text(text, "utf-8", newline="")


def _write_workbook(table: pd.DataFrame, draft: Path) -> None:
    _check_holes_stay_apart(table)
    write_excel(table, draft)


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    ".csv": _write_delimited,
    ".tsv": _write_delimited,
    ".xlsx": _write_workbook,
    ".parquet": write_parquet,
    ".sav": write_spss,
    ".dta": write_stata,
}
