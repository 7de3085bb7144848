"""Writing Stata's .dta files, in format 118, which every edition from Stata 14 on opens."""

import datetime
import io
import re
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._data.description import Code
from ctreemi._io.formats.cells import Cells, coded_table, counted, is_letter_code, shortened

_RESERVED = re.compile(
    r"_all|_b|byte|_coef|_cons|double|float|if|in|int|long|_n|_N|_pi|_pred|_rc|_se|_skip|str\d+"
    r"|strL|using|with"
)
_TIME_FORMATS = {
    "day": "%td",
    "second": "%tc",
    "fraction": "%tcDDmonCCYY_HH:MM:SS.sss",
    "duration": "%tcHH:MM:SS",
}
_MOST_COLUMNS, _MOST_NAME, _MOST_LABEL = 32_767, 32, 80
_LARGEST_WHOLE = 2_147_483_620  # those above it stand for ., .a, .b and so on

# From the description of format 118: the widths of fields, and the places in the file's map.
_NAME_BYTES, _FORMAT_BYTES = 129, 57
_NAMES, _FORMATS, _CHARACTERISTICS = 3, 5, 8


def write_stata(table: pd.DataFrame, draft: Path, notes: Mapping[str, str] | None = None) -> None:
    """`notes` are the characteristics of the data set, such as those of `mi set`."""
    if table.shape[1] > _MOST_COLUMNS:
        raise ValueError(f"A Stata file holds {_MOST_COLUMNS:,} columns, not {table.shape[1]:,}.")
    columns, labels, value_labels = {}, {}, {}
    names: list[str] = []
    displays = []
    for position, cells in enumerate(coded_table(table)):
        names.append(_name(cells, names))
        values, display = counted(cells, "stata", _TIME_FORMATS)
        displays.append(display)
        # pandas renames more words than Stata reserves, so the names are put in afterwards.
        key = f"{re.sub(r'[^A-Za-z0-9]', '_', names[-1])[:24]}_{position}"
        columns[key] = _stored(cells, values)
        renamed = "" if names[-1] == cells.name else cells.name[:_MOST_LABEL]
        labels[key] = shortened(cells, _MOST_LABEL, 4 * _MOST_LABEL) or renamed
        if own := _value_labels(cells):
            value_labels[key] = own
    buffer = io.BytesIO()
    pd.DataFrame(columns).to_stata(
        buffer,
        version=118,
        byteorder="<",
        write_index=False,
        variable_labels=labels,
        value_labels=value_labels,  # type: ignore[arg-type]
    )
    draft.write_bytes(_amended(bytearray(buffer.getbuffer()), names, displays, notes or {}))


def stata_name(name: str) -> str:
    return re.sub(r"\W", "_", name)


def _name(cells: Cells, taken: Sequence[str]) -> str:
    name = stata_name(cells.name)
    if not re.match(r"[^\W\d]", name):
        raise cells.refusal("a name in Stata begins with a letter or an underscore")
    if len(name) > _MOST_NAME:
        raise cells.refusal(f"a name in Stata has at most {_MOST_NAME} characters")
    if _RESERVED.fullmatch(name):
        raise cells.refusal("Stata reserves that name")
    if name in taken:
        raise cells.refusal(f"with underscores for symbols, another column is named {name!r} too")
    return name


def _stored(cells: Cells, values: Any) -> Any:
    if cells.kind == "text":
        return pd.Series(values, dtype=object).fillna("").astype(object)
    if np.any(np.abs(values) > 8.988e307):
        raise cells.refusal("Stata's numbers end at 8.988e307")
    if cells.kind == "whole" and not np.any(np.abs(values) > _LARGEST_WHOLE):
        return pd.array(values, "Int32")
    return values


def _value_labels(cells: Cells) -> dict[int, str]:
    own, labels = cells.description, {}
    for code, text in own.value_labels:
        if is_letter_code(code, own):
            labels[_LARGEST_WHOLE + 2 + ord(str(code)[1]) - ord("a")] = text
        elif _can_be_labelled(code):
            labels[int(code)] = text
        elif text != str(code):
            raise cells.refusal(
                f"Stata labels only whole numbers up to {_LARGEST_WHOLE:,}, and here {text!r} is "
                f"the label of {code!r}"
            )
    return dict(sorted(labels.items()))


def _can_be_labelled(code: Code) -> bool:
    return isinstance(code, int) and abs(code) <= _LARGEST_WHOLE


def _amended(
    file: bytearray, names: Sequence[str], displays: Sequence[str | None], notes: Mapping[str, str]
) -> bytearray:
    """Set what pandas has no option for: any valid name, display formats and characteristics."""
    at_map = file.index(b"<map>") + len(b"<map>")
    places = list(struct.unpack_from("<14Q", file, at_map))
    for k, (name, display) in enumerate(zip(names, displays, strict=True)):
        start = places[_NAMES] + len(b"<varnames>") + k * _NAME_BYTES
        struct.pack_into(f"{_NAME_BYTES}s", file, start, name.encode())
        if display:
            start = places[_FORMATS] + len(b"<formats>") + k * _FORMAT_BYTES
            struct.pack_into(f"{_FORMAT_BYTES}s", file, start, display.encode())
    records = b"".join(_characteristic(name, text) for name, text in notes.items() if text)
    start = places[_CHARACTERISTICS] + len(b"<characteristics>")
    file[start:start] = records
    later = [place + len(records) for place in places[_CHARACTERISTICS + 1 :]]
    struct.pack_into("<14Q", file, at_map, *places[: _CHARACTERISTICS + 1], *later)
    return file


def _characteristic(name: str, text: str) -> bytes:
    body = struct.pack(f"{_NAME_BYTES}s{_NAME_BYTES}s", b"_dta", name.encode())
    body += text.encode() + b"\0"
    return b"<ch>" + struct.pack("<I", len(body)) + body + b"</ch>"


def flong_notes(m: int, n: int, imputed: Sequence[str]) -> dict[str, str]:
    """The characteristics that make a stack `mi set` in the style flong: see [MI] Technical."""
    since_1960 = datetime.datetime.now() - datetime.datetime(1960, 1, 1)
    return {
        "_mi_marker": "_mi_ds_1",
        "_mi_style": "flong",
        "_mi_M": str(m),
        "_mi_N": str(n),
        "_mi_ivars": " ".join(map(stata_name, imputed)),
        "_mi_update": str(int(since_1960.total_seconds())),
    }
