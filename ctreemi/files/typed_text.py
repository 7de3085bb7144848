"""Columns of text as people type them: numbers, dates, truth values and labels."""

import re
import unicodedata
import warnings
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

# "None" is not among them, since it is a common answer.
MISSING_MARKS: tuple[str, ...] = ("", ".", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>")
MISSING_MARKS += ("#N/A", "#DIV/0!", "#VALUE!", "#NULL!", "#NUM!", "#REF!")
_MARKS_AMONG_NUMBERS = ("na", "n.a.", "none", "missing", "-", "--", "\u2013", "\u2014", "?")
_DECORATION = re.compile(r"[$€£¥%'\u2019\s]")
_NUMBER = {
    ".": re.compile(r"[-+]?((\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?|\.\d+)([eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][-+]?\d+)?"),
}
_DATE = re.compile(r".*\d.*[-/. ].*[-/. ].*\d.*")
FORMULA_START = r"(?:[=@\t\r]|[-+].*[\w(])"


class Conventions(NamedTuple):
    """Each is None where the file itself must settle it."""

    decimal: str | None = None
    dayfirst: bool | None = None
    merge_case: bool | None = None


def _bare(text: str) -> str:
    text = _DECORATION.sub("", unicodedata.normalize("NFKC", text)).replace("\u2212", "-")
    return re.sub(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", text)  # as accountants write a minus


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(_bare(text)) for pattern in _NUMBER.values())


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The one mark under which some cells, and no others, are numbers."""
    marks: set[str] = set()
    for cell in map(_bare, cells):
        fitting = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
        marks.update(fitting if len(fitting) == 1 else ())
    return marks.pop() if len(marks) == 1 else None


def settle(column: "pd.Series[Any]", conventions: Conventions) -> "pd.Series[Any]":
    """Give a column of text, or of mixed cells, the type that its values spell."""
    if not (column.dtype == np.object_ or pd.api.types.is_string_dtype(column)):
        return column
    codes, cells = pd.factorize(column)
    values: list[Any] = [_tidy(cell) if isinstance(cell, str) else cell for cell in cells]
    texts = [value for value in values if isinstance(value, str)]
    others = [value for value in values if value is not None and not isinstance(value, str)]
    meanings = _interpret(column.name, texts, others, conventions, column)
    values = [meanings.get(value, value) if isinstance(value, str) else value for value in values]
    typed = pd.Series([*values, None], dtype=object).infer_objects()
    if pd.api.types.infer_dtype(typed) in ("integer", "floating", "mixed-integer-float", "empty"):
        typed = typed.astype(np.float64)
    return pd.Series(typed.array.take(codes), column.index, typed.dtype, column.name)


def unguarded(cell: str) -> str:
    """Without stray spaces, or the apostrophe that keeps a spreadsheet from running it."""
    return re.sub(rf"^'(?={FORMULA_START})", "", " ".join(cell.split()))


def _tidy(cell: str) -> str | None:
    return None if (text := unguarded(cell)) in MISSING_MARKS else text


def _interpret(
    name: Hashable, texts: list[str], others: list[Any], conventions: Conventions, column: Any
) -> dict[str, Any]:
    marks = {text: None for text in texts if text.lower() in _MARKS_AMONG_NUMBERS}
    rest = [text for text in texts if text not in marks]
    if texts and all(text.lower() in ("true", "false") for text in texts):
        return {text: text.lower() == "true" for text in texts}
    # A few codes beside "none" are a scale; many numbers beside it have a hole.
    if (not marks or len(rest) + len(others) >= 10) and all(map(is_number, rest)):
        return marks | _numbers(name, rest, conventions.decimal)
    if (
        rest
        and all(map(_DATE.fullmatch, rest))
        and (dates := _dates(name, rest, conventions.dayfirst))
    ):
        return marks | dates
    return _spellings(name, texts, conventions.merge_case, column)


def _numbers(name: Hashable, texts: list[str], decimal: str | None) -> dict[str, float]:
    decimal = decimal_mark(texts) or decimal
    numbers = {}
    for text in texts:
        bare = _bare(text)
        if not _NUMBER[decimal or "."].fullmatch(bare) or (decimal is None and "," in bare):
            raise ValueError(
                f"Column {name!r} holds {text!r}, in which the decimal mark is unclear. "
                "Write the column one way, or give the option decimal as '.' or ','."
            )
        numbers[text] = float(bare.replace("." if decimal == "," else ",", "").replace(",", "."))
    return numbers


def _dates(name: Hashable, texts: list[str], dayfirst: bool | None) -> dict[str, Any]:
    readings = []
    with warnings.catch_warnings(action="ignore"):
        for first in (False, True) if dayfirst is None else (dayfirst,):
            layouts = {guess_datetime_format(text, first) for text in texts[:20]} - {None}
            if re.match(r"\d{4}-", texts[0]):
                layouts = {"ISO8601"}
            elif re.fullmatch(r"\d\d?([-/.])\d\d?\1\d\d", texts[0]):
                mark = texts[0][-3]
                layouts = {mark.join(["%d", "%m", "%y"] if first else ["%m", "%d", "%y"])}
            elif re.search("[A-Za-z]{3}", texts[0]):
                layouts = {"mixed"}
            for layout in layouts:
                zoned = bool(re.search(r":\d\d.*(Z|[-+]\d\d:?\d\d)$", texts[0]))
                dates = pd.to_datetime(texts, format=layout, errors="coerce", utc=zoned)
                year_day = str(layout).startswith("%Y") and "%d" in str(layout)[2:6]
                if not dates.hasnans and not year_day:
                    readings.append(dates)
    if any(not reading.equals(readings[0]) for reading in readings):
        raise ValueError(
            f"Column {name!r} holds dates such as {texts[0]!r}, which could have the day or the "
            "month first. Give the option dayfirst."
        )
    return dict(zip(texts, readings[0], strict=True)) if readings else {}


def _spellings(
    name: Hashable, texts: list[str], merge: bool | None, column: "pd.Series[Any]"
) -> dict[str, str]:
    """Labels that differ only in case take their most common spelling."""
    groups: dict[str, set[str]] = {}
    for text in texts:
        groups.setdefault(text.casefold(), set()).add(text)
    mixed = {key: sorted(group) for key, group in groups.items() if len(group) > 1}
    if merge is False or not mixed:
        return {}
    counts = column.astype(str).str.strip().value_counts()
    for key, group in mixed.items():
        if merge is None and len(key) < 3 and key != "no":  # such as the genotypes Aa and aa
            raise ValueError(
                f"Column {name!r} holds both {group[0]!r} and {group[1]!r}. "
                "Give the option merge_case, to say whether they are one label."
            )
    return {
        text: max(group, key=lambda spelling: counts.get(spelling, 0))
        for group in mixed.values()
        for text in group
    }
