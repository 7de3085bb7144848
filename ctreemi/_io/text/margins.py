"""What surrounds a table's cases: titles, the header, units, totals and notes."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ctreemi._base.checks import option
from ctreemi._core import kernels
from ctreemi._io.options import Reading
from ctreemi._io.text.numbers import printed_number
from ctreemi._io.text.typing_columns import is_blank, is_value

SAMPLE_ROWS = 60
_UNIT = re.compile(
    r"\(.+\)|\[.+\]|[%$€£¥]|°.|(?!n/.$)[a-zµμ]{1,5}/[a-zµμ]{1,4}[23²³]?|[kcmµμnd]?[mgls][23²³]?"
    r"|mmhg|bpm|kcal|lbs?|mph|pp[mb]|eur|usd|gbp|percent|(year|yr|month|week|day|hour|min)s?",
    re.IGNORECASE,
)
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|average|mean):?", re.IGNORECASE)
_NOTE = re.compile(r"(sources?|notes?) ?:|[*#†]+ |©|```|\(\d+ rows?\b", re.IGNORECASE)
RULE = re.compile(r"[-=_]{3,}")


class Row(NamedTuple):
    """A row of a sheet, or a record of a text file, which may span several lines."""

    line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> list[int]:
        return [k for k, cell in enumerate(self.cells) if cell]

    @property
    def n_filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    def at(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def columns_of(rows: Iterable[Row]) -> Iterable[tuple[str, ...]]:
    return itertools.zip_longest(*[row.cells for row in rows], fillvalue="")


class Margins:
    """Finds the header in the first rows, and then tells cases from all else."""

    def __init__(self, rows: Sequence[Row], reading: Reading) -> None:
        """`rows` are the first that are not empty."""
        self.reading = reading
        self.left_out: dict[int, str] = {}
        self.notes: list[str] = []
        self._judge_columns_by(rows)
        if reading.names:
            self.header = list(reading.names)
            self.last_line = 0
            return
        start = self._header_position(rows)
        self._check_header(rows[start], rows[start + 1 :])
        end = start + self._count_subheaders(rows[start + 1 :])
        if end == start < len(rows) - 2 and self._may_be_header(rows[end + 1], rows[end + 2 :]):
            self._note_possible_title(rows[start])
        self.header, self.last_line = rows[start].cells, rows[end].last_line
        for row in rows[:start]:
            self._leave_out(row, "a title")
        for row in rows[start + 1 : end + 1]:
            self._leave_out(row, "units or descriptions")

    def cases(self, rows: Sequence[Row]) -> list[Row]:
        """The cases among all of a file's rows."""
        # The header may have been found from fewer rows, in which a column was still empty.
        filled = (row for row in rows if any(row.cells))
        self._judge_columns_by(list(itertools.islice(filled, SAMPLE_ROWS)))
        cases = []
        for row in rows:
            if row.line <= self.last_line:
                continue
            if row.cells == self.header and (len(self.header) > 1 or self._has_values()):
                self._leave_out(row, "the header again")
            elif len(row.cells) > 1 and all(map(RULE.fullmatch, row.cells)):
                self._leave_out(row, "a rule")
            elif any(row.cells) or len(row.cells) == len(self.header) == 1:
                cases.append(row)  # in a lone column, an empty cell is a hole
        while len(cases) > 1 and (kind := self._footer_kind(cases)):
            self._leave_out(cases.pop(), kind)
        return cases

    def report(self) -> list[str]:
        lines = [
            f"Left out line {line}, as {what}." for line, what in sorted(self.left_out.items())
        ]
        return lines + self.notes

    def _leave_out(self, row: Row, kind: str) -> None:
        self.left_out[row.line] = f"{kind}: {_beginning(row)!r}"

    def _judge_columns_by(self, rows: Sequence[Row]) -> None:
        self._lower_columns = list(columns_of(rows[len(rows) // 3 :]))
        self._verdicts: dict[int, bool] = {}

    def _value_columns(self) -> Iterator[int]:
        """The columns that mostly hold numbers or dates. A clean file needs only the first two."""
        return filter(self._holds_values, range(len(self._lower_columns)))

    def _holds_values(self, column: int) -> bool:
        if column not in self._verdicts and column < len(self._lower_columns):
            self._verdicts[column] = _are_mostly_values(self._lower_columns[column], self.reading)
        return self._verdicts.get(column, False)

    def _has_values(self) -> bool:
        return next(self._value_columns(), None) is not None

    def _among_values(self, row: Row) -> Iterator[str]:
        """A row's cells in the columns of numbers or dates."""
        return map(row.at, self._value_columns())

    def _is_word(self, cell: str) -> bool:
        return not (is_blank(cell, self.reading) or is_value(cell))

    def _words(self, row: Row) -> Iterator[str]:
        return filter(self._is_word, self._among_values(row))

    def _has_only_words(self, row: Row) -> bool:
        """Whether there are columns of numbers or dates, and the row has a word in each."""
        return all(map(self._is_word, self._among_values(row))) and self._has_values()

    def _header_position(self, rows: Sequence[Row]) -> int:
        """The first row that names nearly all the columns in use."""
        counts = [row.n_filled for row in rows]
        widest = max(counts)
        needed = max(min(widest - 1, 0.75 * widest), min(widest, 2))
        if widest == 2 and rows[0].filled == [1]:
            needed = 1  # one column, after row names
        wide = [k for k, count in enumerate(counts) if count >= needed]
        start = wide[0]
        if self._is_title_of_narrow_table(rows[start], rows[start + 1 :]):
            return start + 1
        for k in wide[1:10]:
            if self._has_only_words(rows[k]):
                # A title may have commas. The header is then wider, or follows a gap or a comment.
                wider = set(rows[k].filled) - {0} - set(rows[start].filled)
                apart = rows[k].line > rows[k - 1].last_line + 1
                if wider or apart or rows[start].cells[0].startswith("#"):
                    start = k
            elif counts[k] == widest:
                break
        return start

    def _is_title_of_narrow_table(self, row: Row, below: Sequence[Row]) -> bool:
        """Without numbers, the next row shows itself a header by labels that no case has."""
        if len(below) < 3 or below[0].line == row.last_line + 1:
            return False
        header, *cases = below
        if all(len(other.cells) == 1 < len(row.cells) for other in below):
            return True
        if self._has_values():
            return False
        columns = list(map(Counter, columns_of(cases)))
        is_cramped = cases[0].line == header.last_line + 1  # or all rows may stand apart
        if not is_cramped or any(header.at(k) in ("", *x) for k, x in enumerate(columns)):
            return False
        if any(min(counts.values()) > 1 for counts in columns):
            return True
        self._note_possible_title(row)
        return False

    def _may_be_header(self, row: Row, below: Sequence[Row]) -> bool:
        """Whether a first case shares no cell with the others, and has words for all their numbers.
        Without numbers, their labels must all recur.
        """
        if self._has_values():
            stands_out = self._has_only_words(row)
        else:
            stands_out = all(min(Counter(cells).values()) > 1 for cells in columns_of(below))
        return stands_out and not _shares_a_cell(row, row.filled, below)

    def _note_possible_title(self, row: Row) -> None:
        self.notes.append(
            f"Took line {row.line}, {_beginning(row)!r}, for the column names. "
            "If it is a title, delete it."
        )

    def _check_header(self, row: Row, below: Sequence[Row]) -> None:
        """Refuse to take the first case for the names."""
        words = list(itertools.islice(self._words(row), 2))
        values = list(filter(is_value, self._among_values(row))) if len(words) < 2 else []
        recurs = row.n_filled > 1 and all(
            any(other.at(k) == cell and other.cells != row.cells for other in below)
            for k, cell in enumerate(row.cells)
            if cell
        )
        if recurs or (values and not words and not _are_years_or_positions(values)):
            raise ValueError(
                f"The table has no row of column names: line {row.line}, {_beginning(row)!r}, "
                f"looks like a case. Add one, or give {option('names')}."
            )
        if values:
            self.notes.append(
                f"Took line {row.line}, {_beginning(row)!r}, for the column names. "
                f"If it is a case, give {option('names')}."
            )

    def _count_subheaders(self, rows: Sequence[Row]) -> int:
        """How many rows of units or descriptions follow the header."""
        for k, row in enumerate(rows[:2]):
            if row.at(0).startswith('{"ImportId"'):  # Qualtrics
                return k + 1
        if len(rows) < 2 or any(map(is_value, rows[0].cells)):
            return 0
        row, words = rows[0], list(self._words(rows[0]))
        own = [k for k in row.filled if not is_blank(row.cells[k], self.reading)]
        if _shares_a_cell(row, own, rows[1:]):
            return 0
        n_units = sum(bool(_UNIT.fullmatch(word)) for word in words)
        are_units = n_units >= 2 or n_units == len(own) == 1
        are_descriptions = len(set(words)) == len(list(self._value_columns())) >= 3
        return int(are_units or (are_descriptions and any(word.count(" ") > 1 for word in words)))

    def _footer_kind(self, rows: Sequence[Row]) -> str | None:
        """What the last row is, if it is surely no case."""
        last = rows[-1]
        if len(self.header) < 2 or not may_be_footer(filter(None, last.cells)):
            return None
        column = last.filled[0]
        text, among_values = last.cells[column], self._holds_values(column)
        if any(row.at(column) == text for row in rows[:-1]):
            return None
        if _TOTAL.fullmatch(text):
            if among_values or any(_sums_up(rows, k) for k in last.filled[1:]):
                return "a total"
            self.notes.append(f"Kept line {last.line}, {_beginning(last)!r}, as a case.")
            return None
        if _NOTE.match(text):
            has_values = any(map(is_value, self._among_values(last)))
            return None if has_values and len(last.cells) >= len(self.header) else "a note"
        # Other notes are sentences where numbers belong, or stand below an empty row.
        lone = list(itertools.takewhile(lambda row: row.n_filled == 1, reversed(rows)))
        block = rows[-len(lone) - 1 :]
        apart = any(b.line > a.last_line + 1 for a, b in itertools.pairwise(block))
        return "a note" if text.count(" ") >= 2 and (among_values or apart) else None


def may_be_footer(filled: Iterator[object]) -> bool:
    """Whether a last row, of which these are the filled cells, deserves a closer look."""
    first = next(filled, None)
    if not isinstance(first, str):
        return False
    first = first.strip()
    return bool(_TOTAL.fullmatch(first) or _NOTE.match(first)) or next(filled, None) is None


def _are_mostly_values(column: Sequence[str], reading: Reading) -> bool:
    """Whether numbers and dates are at least half of what a column holds."""
    cells = list(itertools.filterfalse(reading.hole_texts.__contains__, column))
    others = kernels.without_simple_numbers(cells)
    n_values, n_words = len(cells) - len(others), 0
    for cell, count in Counter(others).items():
        if 2 * n_values >= len(cells) or 2 * n_words > len(cells):
            break
        if is_blank(cell, reading):
            continue
        if is_value(cell):
            n_values += count
        else:
            n_words += count
    return n_values >= max(n_words, 1)


def _shares_a_cell(row: Row, columns: Sequence[int], others: Sequence[Row]) -> bool:
    return any(other.at(k) == row.cells[k] for other in others for k in columns)


def _beginning(row: Row) -> str:
    text = ", ".join(cell for cell in row.cells if cell)
    return text if len(text) <= 40 else text[:37] + "..."


def _are_years_or_positions(texts: Sequence[str]) -> bool:
    if not all(text.isdecimal() for text in texts):
        return False
    numbers = [int(text) for text in texts]
    if all(1800 <= number <= 2200 for number in numbers):
        return numbers == sorted(set(numbers))
    return numbers in (list(range(len(numbers))), list(range(1, max(len(numbers), 2) + 1)))


def _sums_up(rows: Sequence[Row], column: int) -> bool:
    """Whether a column's last number is the sum or the mean of those above it, up to rounding."""
    printed = [printed_number(row.at(column)) for row in rows]
    for mark in printed[-1].marks if printed[-1] else ():
        *above, last = (number.value(mark) for number in printed if number and mark in number.marks)
        for whole in (sum(above), sum(above) / max(len(above), 1)):
            if len(above) > 1 and math.isclose(last, whole, rel_tol=0.005):
                return True
    return False
