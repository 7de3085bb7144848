"""M completed versions of one table."""

import operator
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ctreemi._base.checks import whole_number
from ctreemi._base.writing import PathLike
from ctreemi._data.applicability import has_holes_that_apply
from ctreemi._data.columns import Column
from ctreemi._data.compacting import aligned, aligned_frames, compact_column
from ctreemi._data.description import NO_DESCRIPTION, describe
from ctreemi._data.encoding import with_cells
from ctreemi._data.stacks.long_format import in_one_order, split_long
from ctreemi._data.tables import (
    EncodedTable,
    Table,
    as_frame,
    column_array,
    column_names,
    default_names,
    frame_of_arrays,
    positions_by_name,
)


class Origin(NamedTuple):
    """What is known of how some imputations were made."""

    holes_known: bool = True  # if not, a cell counts as imputed only where the imputations differ
    maxit: int | None = None  # None if they were made elsewhere
    methods: Mapping[Hashable, str] = {}
    shifts: Mapping[Hashable, float] = {}
    columns: tuple[Hashable, ...] = ()  # that the chains used
    every_predictor: bool = True  # each column's model held all the others
    has_products: bool = False  # of those columns, as further predictors
    computed: Mapping[Hashable, str] = {}  # the formulas of columns that follow from others
    unmixed: tuple[Hashable, ...] = ()  # whose chains still remember their start
    only_if: Mapping[Hashable, str] = {}  # the conditions of columns that apply only in some rows
    by: tuple[Hashable, ...] = ()  # the columns whose groups had their own models
    # For "cluster", "survey_weights" and "strata", if given: its column, or None for an array.
    design: Mapping[str, str | None] = {}
    two_level: bool = False  # the models had random intercepts
    cluster_level: tuple[Hashable, ...] = ()  # the columns that were imputed once for each cluster
    unused: tuple[Hashable, ...] = ()  # in no model, such as ids and constants
    unfilled: tuple[Hashable, ...] = ()  # whose holes the user kept, wholly or in part
    # If they were made for a formula: the columns that only helped, which `.` leaves out; those of
    # them that were given as auxiliary; and the table's columns that they lack.
    helpers: tuple[str, ...] = ()
    auxiliary: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()

    @property
    def design_columns(self) -> tuple[str, ...]:
        return tuple([name for name in self.design.values() if name is not None])


class Imputations:
    """M completed versions of one table, of which only the imputed cells are stored M times.

    `imp[k]` builds version k, from 0. Get one from `impute`, or from a `from_` method.

    Attributes
    ----------
    m, n : int
        How many versions, and how many rows.
    names : tuple
        The columns' names.

    Examples
    --------
    >>> air = ctreemi.datasets.airquality()
    >>> imp = ctreemi.impute(air, m=3, seed=1)
    >>> len(imp), imp[0].shape
    (3, (153, 6))
    """

    def __init__(
        self,
        template: pd.DataFrame | EncodedTable,
        columns: Sequence[Column],
        m: int,
        origin: Origin,
    ) -> None:
        self._table = template
        self.columns = tuple(columns)
        self.names = tuple(column.variable.name for column in columns)
        self.m = m
        self.n = len(template)
        self.origin = origin
        self.descriptions = {
            variable.name: variable.description
            for variable, *_ in columns
            if variable.description is not NO_DESCRIPTION
        }

    @cached_property
    def _template(self) -> pd.DataFrame:
        """It gives the index, the dtypes and the observed cells."""
        return as_frame(self._table)

    @classmethod
    def from_frames(cls, frames: Iterable[Table], original: Table | None = None) -> Self:
        """Take completed tables, matched by column name, and by a key or else by row position.

        Parameters
        ----------
        frames : list of tables
            The completed versions.
        original : table, optional
            The table with its holes. Without it, a cell counts as imputed only where the versions
            differ.

        Returns
        -------
        Imputations
            The tables, in compact form.

        Examples
        --------
        >>> ctreemi.Imputations.from_frames([imp[0], imp[1]], original=air).m
        2
        """
        if isinstance(frames, pd.DataFrame | dict | str):
            raise TypeError("frames must be a list of tables. For one stack, call from_long.")
        tables = aligned_frames(frames)
        first = tables[0]
        positions_by_name(column_names(first))
        if original is None:
            tables = in_one_order(tables)
        if original is not None:
            original = aligned(as_frame(original, "original"), first, "The original")
        parts = [compact_column(tables, i, name, original) for i, name in enumerate(first.columns)]
        index = first.index if original is None else original.index
        template = frame_of_arrays([array.copy() for _, array in parts], first.columns, index)
        columns = [column for column, _ in parts]
        return cls(template, columns, len(tables), Origin(holes_known=original is not None))

    @classmethod
    def from_long(cls, table: Table, imputation: Hashable = None, row: Hashable = None) -> Self:
        """Take a stack such as mice's `complete(imp, "long")`.

        Parameters
        ----------
        table : table
            The stack. Its first block is the original if it has holes that the others fill.
        imputation, row : column name, optional
            The columns that number the blocks and the rows, if they are not the usual ones.

        Returns
        -------
        Imputations
            The tables, in compact form.

        Examples
        --------
        >>> ctreemi.Imputations.from_long(imp.to_long()).m
        3
        """
        return cls.from_frames(*split_long(as_frame(table, "table"), imputation, row))

    @classmethod
    def from_array(
        cls,
        array: ArrayLike,
        columns: Sequence[Hashable] | None = None,
        original: ArrayLike | None = None,
    ) -> Self:
        """Take an array of numbers.

        Parameters
        ----------
        array : array
            Of the shape M x n x p.
        columns : list, optional
            The p names; by default x0, x1, ...
        original : array, optional
            Of the shape n x p, with NaN for the holes.

        Returns
        -------
        Imputations
            The tables, in compact form.

        Examples
        --------
        >>> ctreemi.Imputations.from_array([table.to_numpy() for table in imp]).names[:2]
        ('x0', 'x1')
        """
        cube = np.asarray(array)
        if cube.ndim != 3 or cube.dtype.kind not in "fiub":
            raise ValueError(
                f"array must hold numbers in the shape M x n x p, not {cube.dtype} in {cube.shape}."
            )
        names = pd.Index(default_names(cube.shape[2]) if columns is None else list(columns))
        if len(names) != cube.shape[2]:
            raise ValueError(f"columns has {len(names)} names for {cube.shape[2]} columns.")
        if original is not None and np.shape(original) != cube.shape[1:]:
            raise ValueError(f"original must have the shape {cube.shape[1:]}.")
        return cls.from_frames(
            [pd.DataFrame(matrix, columns=names, copy=False) for matrix in cube],
            None if original is None else pd.DataFrame(np.asarray(original), columns=names),
        )

    @property
    def data(self) -> pd.DataFrame:
        """The original table, with its holes."""
        return self._build(None)

    @cached_property
    def has_holes_left(self) -> tuple[bool, ...]:
        """For each column. A cell that does not apply is no hole."""
        return tuple(has_holes_that_apply(column, self.columns, self.m) for column in self.columns)

    @property
    def holes_known(self) -> bool:
        """Whether the original table is known. If not, holes are where the versions differ."""
        return self.origin.holes_known

    @property
    def index(self) -> "pd.Index[Any]":
        """The rows' labels."""
        return self._template.index

    def first(self, m: int) -> "Imputations":
        """Take the first imputations.

        Parameters
        ----------
        m : int
            How many.

        Returns
        -------
        Imputations
            Those versions of the same table.

        Examples
        --------
        >>> imp.first(2).m
        2
        """
        m = whole_number("m", m, 1, self.m)
        columns = [column.first_imputations(m) for column in self.columns]
        return Imputations(self._table, columns, m, self.origin)

    def to_long(self, include_original: bool | None = None) -> pd.DataFrame:
        """Stack the tables as mice does.

        Parameters
        ----------
        include_original : bool, optional
            Whether the original is block 0. By default it is if it is known, and has imputed cells.

        Returns
        -------
        pandas.DataFrame
            The blocks, numbered from 1 in `.imp`, with the rows in `.id`.

        Examples
        --------
        >>> imp.to_long()[".imp"].unique().tolist()
        [0, 1, 2, 3]
        """
        if clash := {".imp", ".id"}.intersection(self.names):
            raise ValueError(f"The table already has a column named {clash.pop()!r}.")
        if include_original is None:
            include_original = self.holes_known and any(c.n_imputed for c in self.columns)
        frames = [self.data, *self] if include_original else list(self)
        labelled = self.index.is_unique and not self.index.equals(pd.RangeIndex(self.n))
        ids = self.index.to_flat_index() if labelled else pd.RangeIndex(1, self.n + 1)
        numbers = {
            ".imp": np.repeat(np.arange(self.m + 1)[-len(frames) :], self.n),
            ".id": ids.take(np.tile(np.arange(self.n), len(frames))),
        }
        positions_by_name([*numbers, *self.names])
        stack = pd.concat(frames, ignore_index=True)
        return self._described(pd.concat([pd.DataFrame(numbers), stack], axis=1))

    def save(self, path: PathLike) -> None:
        """Write a file for `load`. It holds the whole table.

        Parameters
        ----------
        path : str or Path
            The file to write.

        Examples
        --------
        >>> imp.save("air.ctreemi")
        >>> ctreemi.load("air.ctreemi").m
        3
        """
        from ctreemi._io.saved.imputations import save_imputations  # which imports this module

        save_imputations(path, self, self._template)

    def __len__(self) -> int:
        return self.m

    def __getitem__(self, k: int) -> pd.DataFrame:
        if not -self.m <= operator.index(k) < self.m:
            raise IndexError(f"There is no imputation {k}: they run from 0 to {self.m - 1}.")
        return self._build(k)

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return map(self._build, range(self.m))

    def __repr__(self) -> str:
        cells = sum(column.n_imputed for column in self.columns)
        return (
            f"<Imputations: {self.m} of a table with {self.n:,} rows and "
            f"{len(self.columns):,} columns; {cells:,} cells imputed>"
        )

    def _build(self, k: int | None) -> pd.DataFrame:
        arrays = []
        for position, (variable, _, rows, fills) in enumerate(self.columns):
            array = column_array(self._template, position)
            if rows is None or fills is None or not len(rows):
                arrays.append(array.copy())
            else:
                cells = np.full(len(rows), np.nan) if k is None else fills[:, k]
                arrays.append(with_cells(array, variable, rows, cells))
        return self._described(frame_of_arrays(arrays, self._template.columns, self.index))

    def _described(self, frame: pd.DataFrame) -> pd.DataFrame:
        return describe(frame, self.descriptions) if self.descriptions else frame
