"""Columns of text as people type them: holes, numbers, dates, truth values and labels."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ctreemi._base.checks import listing, option
from ctreemi._core import kernels
from ctreemi._data.columns import Indices
from ctreemi._data.encoding import label
from ctreemi._data.tables import Array
from ctreemi._io.options import HOLES, Reading
from ctreemi._io.text.dates import as_dates, date_parts
from ctreemi._io.text.numbers import (
    PLAIN_NUMBER,
    ZERO_PADDED,
    Printed,
    could_be_choices,
    fitting_marks,
    have_one_unit,
    printed_number,
    printed_numbers,
)

# The decimal mark of the whole file. It is sought only when a column leaves its own open.
FileMark: TypeAlias = Callable[[], str | None]

_SURE_MARK = re.compile(r"\?|\.[a-z_]|n\.a\.|n/a", re.IGNORECASE)
_MARK = re.compile(rf"{_SURE_MARK.pattern}|-+|[*\u2013\u2014]|\.\.+|na|missing", re.IGNORECASE)
_MARK_LINE = re.compile(rf"\n({_MARK.pattern})(?=\n)", re.IGNORECASE)
_DURATION = re.compile(r"-?\d{1,5} days( \+?\d\d:\d\d:\d\d(\.\d+)?)?")
_FORMULA = re.compile(r"'*([=@\t\r]|[-+].*[\w(])", re.DOTALL)
_MEASURE = re.compile(rf"{PLAIN_NUMBER.pattern} ?(°|[^\W\d])[^\s\d]*")
_FEWEST_MEASURES = 10
_MOST_LABELS = 50


def guarded(cell: Any) -> Any:
    """With an apostrophe before text that a spreadsheet would run as a formula."""
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not PLAIN_NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and guarded(cell[1:]) == cell else cell


def tidy(cell: str) -> str:
    """Without its guard or outer spaces, and with each accented letter as one character."""
    return unicodedata.normalize("NFC", unguarded(cell).strip())


def all_tidy(cells: list[str]) -> list[str]:
    together = "".join(cells)
    needs_more = "'" in together or not unicodedata.is_normalized("NFC", together)
    return list(map(tidy, cells)) if needs_more else kernels.stripped(cells)


def is_value(text: str) -> bool:
    return bool(printed_number(text) or date_parts(text) or _DURATION.fullmatch(text))


def is_blank(text: str, reading: Reading) -> bool:
    """Whether a cell is a hole, or may be one."""
    return text in reading.hole_texts or bool(_MARK.fullmatch(text))


def distinct_cells(column: Array) -> list[Any]:
    """In the order in which they first appear, and without the holes."""
    if getattr(column.dtype, "storage", None) == "pyarrow":
        return [cell for cell in column.__arrow_array__().unique().to_pylist() if cell is not None]
    distinct = pd.unique(np.asarray(column))
    return list(distinct[pd.notna(distinct)])


class TextColumn:
    """A column's distinct cells, so that each is looked at once."""

    def __init__(self, name: str, column: Array, reading: Reading) -> None:
        self.name, self.column, self.reading = name, column, reading
        self.is_declared = reading.holds_labels(name)
        self.distinct = distinct = distinct_cells(column)
        self.stored: dict[str, float] = {}  # a workbook's numbers, to which no decimal mark applies
        if set(map(type, distinct)) <= {str}:
            self.cells = all_tidy(distinct)
        else:
            self.cells = [tidy(x) if isinstance(x, str) else label(x) for x in distinct]
            self.stored = {label(x): x for x in distinct if isinstance(x, int | float)}
        once = self.cells if self.cells == distinct else dict.fromkeys(self.cells)
        self.texts = list(itertools.filterfalse(HOLES.__contains__, once))
        if reading.missing and (self.is_declared or not all(map(_is_quantity, self.texts))):
            self.texts = _without_codes(self.texts, reading)
        self.marks = _marks_among(self.texts)

    @cached_property
    def positions(self) -> Indices:
        """Of each row's cell in `cells`, or -1 for a hole."""
        return pd.factorize(self.column)[0]

    def marks_of_holes(self) -> set[str]:
        """A dash or a star may be a label, unless it stands among numbers or dates."""
        rest = [text for text in self.texts if text not in self.marks] if self.marks else []
        if rest and all(map(is_value, rest)):
            return self.marks
        return set(filter(_SURE_MARK.fullmatch, self.marks))

    def drop_marks(self, marks: set[str]) -> set[str]:
        if not (dropped := self.marks & marks):
            return dropped
        if "+" in self.texts:
            dropped -= {"-", "--"}
        self.texts = [text for text in self.texts if text not in dropped]
        return dropped

    def typed(self, decimal: FileMark, notes: list[str]) -> Array:
        found = self._values(decimal, notes) if self.texts else np.empty(0)
        is_unchanged = found is self.texts and found == self.distinct
        if is_unchanged and isinstance(self.column.dtype, pd.StringDtype):
            return self.column
        values, rows = pd.Series(found, copy=False), self.positions
        if self.texts != self.cells:
            place = {text: k for k, text in enumerate(self.texts)}
            rows = np.array([*(place.get(cell, -1) for cell in self.cells), -1])[rows]
        if values.dtype.kind in "bi" and (rows < 0).any():
            if values.dtype.kind == "b":
                values = values.astype("boolean")
            elif not values.between(-(2**53), 2**53).all():
                values = values.astype("Int64")
        source = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
        return pd.api.extensions.take(source, rows, allow_fill=True)

    def _values(self, decimal: FileMark, notes: list[str]) -> Any:
        if all(text.lower() in ("true", "false") for text in self.texts):
            return [text.lower() == "true" for text in self.texts]
        if self.is_declared:
            return self._numbered_levels(decimal) or self._labels(notes)
        if all(map(_DURATION.fullmatch, self.texts)):
            return pd.to_timedelta(self.texts)
        if (dates := as_dates(self.name, self.texts, self.reading, notes)) is not None:
            return dates
        return self._numbers(decimal, notes) or self._labels(notes)

    def _numbered_levels(self, decimal: FileMark) -> list[Any] | None:
        """Numbers, if they print as the texts do, or if nothing else gives the levels an order."""
        texts = [x.replace(",", ".") if "," in x and decimal() == "," else x for x in self.texts]
        if not all(PLAIN_NUMBER.fullmatch(text) and "," not in text for text in texts):
            return None
        numbers = [float(text) for text in texts]
        needs_order = len(self.reading.ordered.get(self.name, [None])) == 0
        if texts in ([*map(label, numbers)], [*map(repr, numbers)]) or (
            needs_order and len(set(numbers)) == len(numbers)
        ):
            return [int(x) if x.is_integer() and abs(x) < 2**63 else x for x in numbers]
        return None

    def _numbers(self, decimal: FileMark, notes: list[str]) -> list[Any] | None:
        texts = [text for text in self.texts if text not in self.stored]
        printed = printed_numbers(texts)
        if self.name in self.reading.numeric and (printed is None or not have_one_unit(printed)):
            odd = [text for text in texts if not printed_number(text)] or texts
            raise ValueError(f"Column {self.name!r} cannot be numeric: it holds {listing(odd, 3)}.")
        stays = f"Column {self.name!r} stays text, since"
        if printed is None:
            if len(texts) >= _FEWEST_MEASURES and all(map(_MEASURE.fullmatch, texts)):
                notes.append(f"{stays} its numbers are followed by a word, as in {texts[0]!r}.")
            return None
        padded = next(filter(ZERO_PADDED.fullmatch, texts), None)
        if padded and self.name not in self.reading.numeric:
            notes.append(f"{stays} {padded!r} looks like a code. If not, give {option('numeric')}.")
            return None
        if not have_one_unit(printed):
            examples = {number.unit: text for number, text in zip(printed, texts, strict=True)}
            notes.append(f"{stays} it mixes units: {listing(examples.values())}.")
            return None
        mark = self._decimal_mark(texts, fitting_marks(printed), decimal)
        found = {text: number.value(mark) for text, number in zip(texts, printed, strict=True)}
        if any(isinstance(number, int) and abs(number) >= 2**63 for number in found.values()):
            return None  # ids, which no type of number holds exactly
        if mark == "." and (example := _may_show_thousands(printed)) and not decimal():
            notes.append(
                f"In column {self.name!r}, the point of {example!r} was read as a decimal mark. "
                f"If it marks thousands, give {option('decimal')} as ','."
            )
        if twins := _same_numbers(texts):
            notes.append(
                f"In column {self.name!r}, {twins[0]!r} and {twins[1]!r} were read as one number. "
                f"If they are codes, give {option('nominal')}."
            )
        found |= self.stored
        return [found[text] for text in self.texts]

    def _decimal_mark(self, texts: list[str], fitting: set[str], decimal: FileMark) -> str:
        """The user's mark, or else the column's own, or else the rest of the file's."""
        with_comma = [text for text in texts if "," in text]
        if self.reading.decimal or (with_comma and could_be_choices(texts)):
            fitting = fitting & {decimal()}
        if len(fitting) == 1:
            return fitting.pop()
        if fitting and not (with_comma or "." in "".join(texts)):
            return "."  # whole numbers, to which it makes no difference
        if fitting and (decimal() or not with_comma):
            return decimal() or "."
        example = (with_comma or [text for text in texts if "." in text] or texts)[0]
        raise unclear_mark(self.name, example)

    def _labels(self, notes: list[str]) -> list[str]:
        """Labels that differ only in case or inner spaces take their most common spelling."""
        merge = self.reading.merge_case
        mostly_unique = len(self.texts) > max(_MOST_LABELS, len(self.column) / 2)
        if merge is False or (merge is None and mostly_unique):  # ids and free text
            return self.texts
        keys = list(map(_spelling_key, self.texts))
        if len(set(keys)) == len(keys):
            return self.texts
        counts = Counter(self.cells[k] for k in self.positions if k >= 0)
        usual: dict[str, str] = {}
        merged = []
        for key, text in sorted(zip(keys, self.texts, strict=True), key=lambda x: -counts[x[1]]):
            if usual.setdefault(key, text) == text:
                continue
            if merge is None and _case_may_matter(usual[key], text):
                raise ValueError(
                    f"Column {self.name!r} holds both {usual[key]!r} and {text!r}. "
                    f"Give {option('merge_case')}, to say whether they are one label."
                )
            merged.append(text)
        if merge is None:
            notes.append(
                f"In column {self.name!r}, {listing(merged)} took the more common spelling. "
                f"To keep spellings apart, turn off {option('merge_case')}."
            )
        return [usual[key] for key in keys]


def typed_columns(
    columns: Sequence[TextColumn], decimal: FileMark, notes: list[str]
) -> list[Array]:
    """Give each column the type that its cells spell. A mark of a hole holds for the whole file."""
    marks = {mark for column in columns for mark in column.marks_of_holes()}
    dropped = {c.name: c.drop_marks(marks) for c in columns if not c.is_declared}
    if holed := [name for name in dropped if dropped[name]]:
        notes.append(
            f"Read {listing(sorted(set().union(*dropped.values())))} as missing in "
            f"{listing(holed)}. To keep such a mark as a label, give {option('nominal')}."
        )
    notes.extend(
        f"Column {column.name!r} keeps {listing(sorted(column.marks & marks))} as a label. "
        f"If it marks a hole, give {option('missing')}."
        for column in columns
        if column.is_declared and column.marks & marks
    )
    return [column.typed(decimal, notes) for column in columns]


def unclear_mark(name: str, example: str) -> ValueError:
    return ValueError(
        f"Column {name!r} holds {example!r}, in which the decimal mark is unclear. Write the "
        f"column one way, give {option('decimal')} as '.' or ',', or give {option('nominal')} "
        "if these are labels."
    )


def _may_show_thousands(numbers: Sequence[Printed]) -> str | None:
    """42.000 beside 950: no program writes decimals so."""
    if any(len(number.marks) < 2 for number in numbers):
        return None
    padded = (x.digits for x in numbers if "." in x.digits and x.digits.endswith("0"))
    return next(padded, None) if any("." not in x.digits for x in numbers) else None


def _same_numbers(texts: Sequence[str]) -> tuple[str, str] | None:
    """Two texts such as 250.1 and 250.10, which differ if they are codes or versions."""
    known = set(texts)
    for text in texts:
        if text[-1:] == "0" and text[:-1] in known and re.fullmatch(r"\d+\.\d*[1-9]0", text):
            return text[:-1], text
    return None


def _without_codes(texts: list[str], reading: Reading) -> list[str]:
    """A spelling that would be merged with one of the user's codes is that code."""
    codes = {label(code) for code in reading.missing}
    codes |= set(map(_shortest, codes))
    by_key = {_spelling_key(code): code for code in codes}

    def is_code(text: str) -> bool:
        if text in codes or _shortest(text) in codes:
            return True
        if reading.merge_case is False or (code := by_key.get(_spelling_key(text))) is None:
            return False
        return reading.merge_case or not _case_may_matter(code, text)

    return list(itertools.filterfalse(is_code, texts))


def _spelling_key(text: str) -> str:
    return " ".join(text.casefold().split())


def _marks_among(texts: list[str]) -> set[str]:
    """By one search, as a column of ids has as many texts as rows."""
    lines = set(_MARK_LINE.findall("\n".join(["", *texts, ""])))
    return {line for line in lines if line in texts}


def _case_may_matter(one: str, other: str) -> bool:
    """As in the genotypes Aa and aa, or the syllables hid and hId."""
    if one.split() == other.split():
        return False
    usual = (one.lower(), one.upper(), one.title(), one.capitalize())
    is_short = len(one) < 3 and one.lower() != "no"
    return is_short or any(text.split() not in map(str.split, usual) for text in (one, other))


def _is_quantity(text: str) -> bool:
    return bool(PLAIN_NUMBER.fullmatch(text)) and not ZERO_PADDED.fullmatch(text)


def _shortest(text: str) -> str:
    """999.0 and 999,00 are the code 999."""
    return re.sub(r"^(-?\d+)[.,]0*$", r"\1", text)
