"""Reading SPSS, Stata and SAS files, with the descriptions of their columns."""

import codecs
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.checks import option, require
from ctreemi._data.description import Code, Description, as_code, describe
from ctreemi._data.encoding import label
from ctreemi._io.formats.clocks import clock_of
from ctreemi._io.options import Reading

# For .a to .z: above all other values, as in Stata, yet small enough to take a label there.
LETTER_NUMBERS = {f".{x}": number for number, x in enumerate(ascii_lowercase, 2_000_000_001)}

# For each ending: the program, and pyreadstat's name for the format.
LABELLED_ENDINGS = {
    ".sav": ("spss", "sav"),
    ".zsav": ("spss", "sav"),
    ".por": ("spss", "por"),
    ".dta": ("stata", "dta"),
    ".sas7bdat": ("sas", "sas7bdat"),
    ".xpt": ("sas", "xport"),
}


def read_labelled(file: Path, reading: Reading) -> pd.DataFrame:
    """The file's own codes. Only dates and durations are converted."""
    readstat = require("pyreadstat", "files")
    program, kind = LABELLED_ENDINGS[file.suffix.lower()]
    encoding = reading.encoding
    if encoding and kind == "por":
        raise ValueError(
            f"A portable file has its own alphabet, so leave out {option('encoding')}."
        )
    decoding = {"encoding": codecs.lookup(encoding).name} if encoding else {}
    # Only SPSS's missing codes are values, which the description must then list.
    # Stata's are letters, which are read only if one may have to be kept.
    has_letters = kind == "dta" and bool(reading.not_applicable or reading.skip_codes)
    codes = {"user_missing": True} if kind == "sav" or has_letters else {}
    table, meta = getattr(readstat, f"read_{kind}")(
        str(file), disable_datetime_conversion=True, **decoding, **codes
    )
    labels = meta.variable_value_labels
    if program == "sas" and (catalog := file.with_suffix(".sas7bcat")).is_file():
        formats = readstat.read_sas7bcat(str(catalog), **decoding)[1].value_labels
        labels = _by_column(formats, meta.variable_to_label)
    columns, said = {}, {}
    for name, column in table.items():
        is_text = meta.readstat_variable_types[name] == "string"
        said[name] = _description(name, meta, labels.get(name, {}), program, is_text)
        if has_letters and not is_text:
            column, said[name] = _keep_letters(column, said[name], reading.codes_to_keep(name))
        columns[name] = _text(column) if is_text else _numbers(column, said[name], program)
    return describe(pd.DataFrame(columns), said)


def _by_column(formats: Mapping[str, Any], used: Mapping[str, str]) -> dict[str, Any]:
    """A column names its SAS format with a width, which the catalog does not."""

    def bare(name: str) -> str:
        return re.sub(r"[\d.]+$", "", name).upper()

    labels = {bare(name): value for name, value in formats.items()}
    return {column: labels.get(bare(name), {}) for column, name in used.items()}


def _description(
    name: str, meta: Any, labels: Mapping[Any, str], program: str, is_text: bool
) -> Description:
    ranges = [(one["lo"], one["hi"]) for one in meta.missing_ranges.get(name, ())]
    measure, display = meta.variable_measure.get(name), meta.original_variable_types.get(name)
    # Letters among a number's codes are Stata's .a to .z and SAS's .A to .Z, which are holes.
    letters = [code for code in labels if isinstance(code, str) and not is_text]
    codes = {code: f".{code.lower()}" if code in letters else as_code(code) for code in labels}
    return Description(
        label=meta.column_names_to_labels.get(name),
        value_labels=tuple((codes[code], text) for code, text in labels.items()),
        missing=(
            *(as_code(low) for low, high in ranges if low == high),
            *(codes[x] for x in letters),
        ),
        missing_ranges=tuple((low, high) for low, high in ranges if low != high),
        measure=None if measure == "unknown" else measure,
        formats=((program, display),) if display and not is_text else (),
    )


def _keep_letters(
    column: "pd.Series[Any]", own: Description, wanted: Sequence[Any]
) -> tuple["pd.Series[Any]", Description]:
    """The wanted ones of Stata's .a to .z become missing codes, and the others holes."""
    labels, spellings = dict(own.value_labels), set(map(label, wanted))
    numbers: dict[Code, Code] = {
        code: number
        for code, number in LETTER_NUMBERS.items()
        if spellings & {code, str(number), labels.get(code)}
    }
    if column.dtype == np.object_:
        column = column.map(lambda x: numbers.get(f".{x}", np.nan) if isinstance(x, str) else x)
        column = column.astype(np.float64)
    numbers = {code: x for code, x in numbers.items() if code in labels or (column == x).any()}
    return column, own._replace(
        value_labels=tuple(
            (numbers.get(code, code), text)
            for code, text in ({code: str(code) for code in numbers} | labels).items()
        ),
        missing=(*(code for code in own.missing if code not in numbers), *numbers.values()),
    )


def _text(column: "pd.Series[Any]") -> "pd.Series[Any]":
    return column.mask(column == "")


def _numbers(column: "pd.Series[Any]", own: Description, program: str) -> Any:
    clock = clock_of(program, dict(own.formats).get(program))
    if clock is None:
        return column.astype(np.float64) if column.dtype == np.object_ else column
    counts = column.to_numpy(np.float64, na_value=np.nan)
    return clock.times(np.where(own.marks_holes(counts), np.nan, counts), str(column.name))
