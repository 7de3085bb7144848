"""A finished table: every cell is text."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self, TypeAlias

import pandas as pd

from ctreemi._base.writing import PathLike, replacing
from ctreemi.tables import _markup
from ctreemi.tables._layout import Block, Row, blocks_of, one_line
from ctreemi.tables._word import write_word

Columns: TypeAlias = list[tuple[str, list[str]]]  # two may have the same heading


class TextTable:
    """A table whose numbers are rounded and whose headings are words.

    Get one from `leaves`, `subgroups`, `splits` or `coefficients`.

    Attributes
    ----------
    title : str
        The caption. Set it to your own.
    notes : list of str
        The sentences under the table.

    Examples
    --------
    >>> tree = ctreemi.ctree("Ozone ~ .", ctreemi.datasets.airquality())
    >>> table = ctreemi.tables.leaves(tree)
    >>> table.title = "Ozone by the weather"
    >>> table.save("leaves.tex")
    """

    def __init__(
        self, title: str, header: Sequence[str], rows: Iterable[Row], notes: Iterable[str] = ()
    ) -> None:
        self.title, self.notes = title, list(notes)
        self._whole = Block(
            [one_line(name) for name in header],
            [Row([one_line(cell) for cell in row.cells], row.is_indented) for row in rows],
        )

    @classmethod
    def _of_columns(cls, title: str, columns: Columns, notes: Iterable[str] = ()) -> Self:
        header, cells = zip(*columns, strict=True)
        return cls(title, header, map(Row, zip(*cells, strict=True)), notes)

    def to_frame(self) -> pd.DataFrame:
        """The cells alone.

        Returns
        -------
        DataFrame
            Of text, under the table's headings.

        Examples
        --------
        >>> tree = ctreemi.ctree("Ozone ~ .", ctreemi.datasets.airquality())
        >>> ctreemi.tables.leaves(tree).to_frame()["n"].tolist()
        ['10', '48', '21', '30', '7']
        """
        header, rows = self._whole
        return pd.DataFrame([row.cells for row in rows], columns=list(header))

    def save(self, path: PathLike) -> None:
        """Write the table, with its title and notes.

        Parameters
        ----------
        path : str or Path
            Ending in .docx, which needs the extra `word`; .tex, for `\\input`; .html or .md.

        Examples
        --------
        >>> tree = ctreemi.ctree("Ozone ~ .", ctreemi.datasets.airquality())
        >>> ctreemi.tables.leaves(tree).save("leaves.md")
        """
        ending, blocks = table_ending(path), blocks_of(self._whole)
        title, notes = one_line(self.title), [one_line(note) for note in self.notes]
        with replacing(path) as draft:
            if ending == ".docx":
                write_word(draft, title, blocks, notes)
            elif ending == ".tex":
                draft.write_text(_markup.as_latex(title, blocks, notes), "utf-8")
            elif ending == ".md":
                draft.write_text(_markup.as_markdown(title, self._whole, notes), "utf-8")
            else:
                page = _markup.html_page(title, _markup.TABLE_STYLE, self._repr_html_())
                draft.write_text(page, "utf-8")

    def _repr_html_(self) -> str:
        return _markup.as_html(self.title, blocks_of(self._whole), self.notes)

    def __repr__(self) -> str:
        header, rows = self._whole
        grid = [header, *([("  " if level else "") + x[0], *x[1:]] for x, level in rows)]
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        sides = [str.ljust if is_prose else str.rjust for is_prose in self._whole.is_prose]
        lines = [
            "  ".join(pad(x, width) for pad, x, width in zip(sides, row, widths, strict=True))
            for row in grid
        ]
        return "\n".join([self.title, "", *map(str.rstrip, lines), "", *self.notes]).rstrip()


def table_ending(path: PathLike) -> str:
    ending = Path(path).suffix.lower()
    if ending not in (".docx", ".tex", ".html", ".md"):
        raise ValueError(f"Cannot write {path}: its name must end in .docx, .tex, .html or .md.")
    return ending
