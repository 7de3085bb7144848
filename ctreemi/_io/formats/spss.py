"""Writing SPSS's .sav files."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.checks import require
from ctreemi._io.formats.cells import Cells, coded_table, counted, is_letter_code, shortened

_RESERVED = {"ALL", "AND", "BY", "EQ", "GE", "GT", "LE", "LT", "NE", "NOT", "OR", "TO", "WITH"}
_TIME_FORMATS = {
    "day": "DATE11",
    "second": "DATETIME20",
    "fraction": "DATETIME24.3",
    "duration": "TIME14.3",
}
_MOST_NAME_BYTES, _MOST_LABEL_BYTES, _MOST_VALUE_LABEL_BYTES = 64, 255, 120
_MOST_TEXT_BYTES, _MOST_TEXT_CODE_BYTES = 32_767, 8


def write_spss(table: pd.DataFrame, draft: Path) -> None:
    readstat = require("pyreadstat", "files")
    columns: dict[str, Any] = {}
    parts: dict[str, dict[str, Any]] = {}
    taken: set[str] = set()
    for cells in coded_table(table):
        name = _name(cells, taken)
        values, display = counted(cells, "spss", _TIME_FORMATS)
        if cells.kind == "text":
            values = pd.Series(values, dtype=object).fillna("")
            if max(map(len, map(str.encode, values.unique())), default=0) > _MOST_TEXT_BYTES:
                raise cells.refusal(f"SPSS holds {_MOST_TEXT_BYTES:,} bytes of text in a cell")
        columns[name] = values
        own = {
            "column_labels": shortened(cells, _MOST_LABEL_BYTES, _MOST_LABEL_BYTES)
            or (None if name == cells.name else cells.name),
            "variable_value_labels": _value_labels(cells),
            "missing_ranges": _missing(cells),
            "variable_measure": cells.description.measure,
            "variable_format": display
            or (_whole_format(values) if cells.kind == "whole" else None),
        }
        for keyword, value in own.items():
            if value:
                parts.setdefault(keyword, {})[name] = value
    try:
        readstat.write_sav(pd.DataFrame(columns), str(draft), **parts)
    except (readstat.ReadstatError, readstat.PyreadstatError) as error:
        raise OSError(str(error)) from None


def _name(cells: Cells, taken: set[str]) -> str:
    name = re.sub(r"[^\w.@#$]|\.$", "_", cells.name)
    if not re.match(r"[^\W\d_]|@", name):
        raise cells.refusal("a name in SPSS begins with a letter")
    if len(name.encode()) > _MOST_NAME_BYTES:
        raise cells.refusal(f"a name in SPSS has at most {_MOST_NAME_BYTES} bytes")
    if name.upper() in _RESERVED:
        raise cells.refusal("SPSS reserves that name")
    if name.upper() in taken:
        raise cells.refusal(f"to SPSS, which ignores case, another column is named {name!r} too")
    taken.add(name.upper())
    return name


def _whole_format(values: Any) -> str:
    return f"F{max(8, 2 + int(np.log10(np.nanmax(np.abs(values), initial=1))))}.0"


def _value_labels(cells: Cells) -> dict[Any, str]:
    own = cells.description
    labels = {code: text for code, text in own.value_labels if not is_letter_code(code, own)}
    for text in labels.values():
        if len(text.encode()) > _MOST_VALUE_LABEL_BYTES:
            raise cells.refusal(
                f"a value label in SPSS has at most {_MOST_VALUE_LABEL_BYTES} bytes, and "
                f"{text[:30]!r}... has more"
            )
    return labels


def _missing(cells: Cells) -> list[Any]:
    """As many as SPSS takes: three codes, or a range and one."""
    own = cells.description
    codes = [
        code
        for code in own.missing
        if not is_letter_code(code, own)
        and not (isinstance(code, str) and len(code.encode()) > _MOST_TEXT_CODE_BYTES)
    ]
    if cells.kind == "text" and pd.isna(cells.values).any():
        codes = ["", *(code for code in codes if code)]  # to SPSS, empty text is a value
    ranges = [{"lo": low, "hi": high} for low, high in own.missing_ranges[:1]]
    return [*ranges, *codes[: 1 if ranges else 3]]
