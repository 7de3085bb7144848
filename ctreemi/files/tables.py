"""Reading and writing one table, by its file's ending."""

import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctreemi.checks import listing, one_of, require
from ctreemi.data.encoding import label
from ctreemi.data.long_format import LAYOUTS
from ctreemi.data.tables import column_names, find_column, positions_by_name
from ctreemi.files.grids import read_delimited, read_workbook
from ctreemi.files.typed_text import FORMULA_START, Conventions, is_number, settle
from ctreemi.writing import PathLike, replacing

R_ENDINGS = (".rds", ".rda", ".rdata")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_READSTAT = {
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
    ".dta": "dta",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}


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
    file, ending = existing_file(path), Path(path).suffix.lower()
    conventions = Conventions(decimal and one_of("decimal", decimal, ".,"), dayfirst, merge_case)
    if ending in _WORKBOOKS:
        table = _parsed(file, lambda: read_workbook(file, sheet, conventions))
    elif ending == ".parquet":
        require("pyarrow", "files")
        table = _parsed(file, lambda: pd.read_parquet(file))
    elif ending in _READSTAT:
        table = _parsed(file, lambda: _read_labelled(file, _READSTAT[ending]))
    elif ending in R_ENDINGS:
        table = r_table(read_r(file), file)
    else:
        table = read_delimited(file, names, encoding, conventions)
    if missing:
        table = table.apply(_without_codes, args=(list(missing), conventions))
    return with_types(table, nominal, ordered)


def existing_file(path: PathLike) -> Path:
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    return Path(path)


def _parsed(file: Path, read: Any) -> Any:
    try:
        return read()
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise ValueError(f"Cannot read {file}: {error}") from error


def _without_codes(column: "pd.Series[Any]", codes: list[Any], conventions: Conventions) -> Any:
    numbers = [float(code) for code in codes if re.fullmatch(r"-?\d+\.?\d*", str(code))]
    found = column.isin([*map(str, codes), *numbers])
    if not found.any() or pd.api.types.is_bool_dtype(column):
        return column
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_categories(column[found].unique().tolist())
    return settle(column.mask(found), conventions)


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


def _read_labelled(file: Path, kind: str) -> pd.DataFrame:
    readstat, options = require("pyreadstat", "files"), {}
    if kind == "sas7bdat" and file.with_suffix(".sas7bcat").is_file():
        options["catalog_file"] = str(file.with_suffix(".sas7bcat"))
    table, meta = getattr(readstat, f"read_{kind}")(str(file), **options)
    for name in table:
        column, labels = table[name], meta.variable_value_labels.get(name, {})
        if column.dtype == np.object_ or pd.api.types.is_string_dtype(column):
            table[name] = column = column.mask(column == "")
        present = set(column.dropna())
        measure = meta.variable_measure.get(name)
        # A quantity may have labels for only a few values, such as the ends of its scale.
        if name not in LAYOUTS and (
            (labels and present <= set(labels))
            or measure == "ordinal"
            or (labels and measure == "nominal")
        ):
            codes = sorted(present)
            texts = [labels.get(code, label(code)) for code in codes]
            if len(set(texts)) < len(texts):
                texts = [f"{label(code)}: {text}" for code, text in zip(codes, texts, strict=True)]
            levels = pd.Categorical(column, codes, measure == "ordinal")
            table[name] = levels.rename_categories(dict(zip(codes, texts, strict=True)))
    result: pd.DataFrame = table
    return result


def read_r(file: Path) -> Any:
    """The one object in an R file."""
    rdata = require("rdata", "files")
    constructors = dict(rdata.conversion.DEFAULT_CLASS_MAP) | {
        "Date": lambda days, _: pd.to_datetime(np.ma.filled(days * 1.0, np.nan), unit="D"),
        "POSIXct": lambda seconds, _: pd.to_datetime(seconds, unit="s", utc=True),
    }
    # rdata lacks the code of R's base namespace, in which the formulas of every mids object end.
    kinds = rdata.parser.RObjectType
    kinds._value2member_map_.setdefault(250, kinds.BASEENV)
    is_single = file.suffix.lower() == ".rds"

    def read() -> Any:
        parsed = rdata.parser.parse_file(file, extension=".rds" if is_single else ".rda")
        return _data_converter(rdata)(constructors).convert(parsed)

    with warnings.catch_warnings(action="ignore"):  # of each class that it has no converter for
        found = _parsed(file, read)
    if not is_single and len(found) != 1:
        raise ValueError(f"{file} holds {listing(map(str, found))}. Save one of them with saveRDS.")
    return found if is_single else next(iter(found.values()))


def _data_converter(rdata: Any) -> Any:
    """A converter that skips R code and its environments, which a mids object is full of."""

    class DataConverter(rdata.conversion.SimpleConverter):  # type: ignore[misc]
        def _convert_next(self, data: Any) -> Any:
            is_code = hasattr(data, "info") and data.info.type.name in ("ENV", "CLO", "LANG")
            return None if is_code else super()._convert_next(data)

    return DataConverter


def r_table(found: Any, file: Path) -> pd.DataFrame:
    if not isinstance(found, pd.DataFrame):
        raise ValueError(f"{file} holds no data frame. For mice's result, call read_imputations.")
    return found.rename(columns=str).reset_index(drop=True)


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
            _write_labelled(table, draft)


def delimited_text(table: pd.DataFrame, separator: str = ",") -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which read_table drops."""

    def guarded(cell: Any) -> Any:
        risky = isinstance(cell, str) and re.match(FORMULA_START, cell) and not is_number(cell)
        return f"'{cell}" if risky else cell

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


def _write_labelled(table: pd.DataFrame, draft: Path) -> None:
    readstat, labels, measures = require("pyreadstat", "files"), {}, {}
    for name in table:
        if table[name].dtype.kind in "ObU":
            column = table[name].astype("category")
            table[name] = (column.cat.codes + 1.0).where(column.notna())
            labels[name] = dict(enumerate(map(label, column.cat.categories), start=1))
            measures[name] = "ordinal" if column.cat.ordered else "nominal"
    try:
        if draft.suffix.lower() == ".sav":
            readstat.write_sav(
                table, str(draft), variable_value_labels=labels, variable_measure=measures
            )
        else:
            table = table.rename(columns=_stata_name)
            positions_by_name(column_names(table))
            labels = {_stata_name(name): value for name, value in labels.items()}
            readstat.write_dta(table, str(draft), variable_value_labels=labels)
    except (readstat.ReadstatError, readstat.PyreadstatError) as error:
        raise ValueError(f"Cannot write {draft.name}: {error}") from None


def _stata_name(name: Any) -> str:
    return re.sub(r"\W", "_", name)
