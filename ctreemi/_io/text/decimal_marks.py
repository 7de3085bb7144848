"""Whether a file's numbers have a decimal point or a decimal comma."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from ctreemi._core import kernels
from ctreemi._io.options import Reading
from ctreemi._io.text.margins import Row, columns_of, may_be_footer
from ctreemi._io.text.numbers import could_be_choices, fitting_marks, printed_numbers
from ctreemi._io.text.typing_columns import is_blank, unclear_mark

_SHOWS_POINT = re.compile(r"-?(?![1-9]\d{0,2}\.\d{3}$)\d+\.\d+")


class DecimalMarks:
    """What a file's cases show. Nothing is looked at until it is asked for."""

    def __init__(
        self,
        first_rows: Sequence[Row],
        all_rows: Callable[[], Sequence[Row]],
        names: Sequence[str],
        reading: Reading,
    ) -> None:
        self.first_rows, self.all_rows = first_rows, all_rows
        self.names, self.reading = names, reading

    @cached_property
    def in_first_rows(self) -> str | None:
        """The user's mark, or the only one that the columns of numbers show there."""
        return self.reading.decimal or self._mark_of(self._columns(self.first_rows))

    def find(self) -> str | None:
        """The first rows' mark, or else that of all the rows, which takes long."""
        return self.in_first_rows or self._in_all_rows

    def refuse_unclear_points(self) -> None:
        """Where semicolons separate the cells, 1.250 is as likely to be a whole number."""
        for name, cells in zip(self.names, self._whole_columns, strict=False):
            if self.reading.holds_labels(name):
                continue
            numbers = printed_numbers(self._present(dict.fromkeys(cells))) or []
            pointed = [number.digits for number in numbers if "." in number.digits]
            if pointed and all(len(number.marks) == 2 for number in numbers):
                raise unclear_mark(name, pointed[0])

    @cached_property
    def _in_all_rows(self) -> str | None:
        return self._mark_of(self._whole_columns)

    @cached_property
    def _whole_columns(self) -> list[tuple[str, ...]]:
        return self._columns(self.all_rows())

    def _columns(self, rows: Sequence[Row]) -> list[tuple[str, ...]]:
        """From the rows that are surely cases."""
        if len(self.names) > 1:
            rows = [row for row in rows if not may_be_footer(filter(None, row.cells))]
        return list(itertools.islice(columns_of(rows), len(self.names)))

    def _mark_of(self, columns: Iterable[Sequence[str]]) -> str | None:
        shown: set[str] = set()
        for cells in columns:
            others = kernels.without_simple_numbers(filter(None, cells))
            if not others and ("." in shown or "." not in "".join(cells)):
                continue
            # Simple numbers all fit the point, so one that rules out the comma speaks for them all.
            pointed = itertools.islice(self._present(filter(_SHOWS_POINT.fullmatch, cells)), 1)
            numbers = printed_numbers(itertools.chain(self._present(others), pointed))
            marks = fitting_marks(numbers or ())
            if len(marks) == 1 and not could_be_choices(self._present(cells)):
                shown |= marks
        return shown.pop() if len(shown) == 1 else None

    def _present(self, cells: Iterable[str]) -> Iterator[str]:
        return (cell for cell in cells if not is_blank(cell, self.reading))
