"""How a table's cells are laid on a page, in any format."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_MOST_COLUMNS = 7  # that fit across a page
_LONGEST_NUMBER = 28  # characters, with its interval
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]+")


class Row(NamedTuple):
    cells: Sequence[str]
    is_indented: bool = False  # as a level is, under its variable


class Block(NamedTuple):
    """As many of a table's columns as fit across a page."""

    header: Sequence[str]
    rows: Sequence[Row]

    @property
    def lengths(self) -> list[int]:
        """Of each column's longest cell."""
        return [
            max((len(row.cells[k]) for row in self.rows), default=0)
            for k in range(len(self.header))
        ]

    @property
    def is_prose(self) -> list[bool]:
        """Which columns are set to the left. Numbers go to the right."""
        return [k == 0 or length > _LONGEST_NUMBER for k, length in enumerate(self.lengths)]

    @property
    def widths(self) -> list[float]:
        """Each column's share of the page. Headings and prose may wrap."""
        longest_words = (max(map(len, name.split()), default=0) for name in self.header)
        needs = [
            min(max(length, word), _LONGEST_NUMBER) + 3
            for length, word in zip(self.lengths, longest_words, strict=True)
        ]
        return [need / sum(needs) for need in needs]


def one_line(text: str) -> str:
    """Line breaks would end a row, and Word refuses control characters."""
    return _UNPRINTABLE.sub(" ", text)


def blocks_of(whole: Block) -> list[Block]:
    """Of about equal size. Each repeats the first column."""
    n_others = len(whole.header) - 1
    n_blocks = -(-n_others // (_MOST_COLUMNS - 1))
    size = -(-n_others // n_blocks)

    def cut(cells: Sequence[str], start: int) -> list[str]:
        return [cells[0], *cells[start : start + size]]

    return [
        Block(
            cut(whole.header, start),
            [Row(cut(row.cells, start), row.is_indented) for row in whole.rows],
        )
        for start in range(1, n_others + 1, size)
    ]
