"""Whatever a user calls a table, as a pandas frame; and quick access to its columns."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from ctreemi._base.checks import listing, suggestion
from ctreemi._data.columns import Column

Array: TypeAlias = Any  # a NumPy array, or one of pandas's extension arrays
Table: TypeAlias = Any  # a pandas or Polars frame, an Arrow table, a dict of columns or a matrix

_MOST_LISTED = 128
_listed: dict[int, tuple[Any, list[Any]]] = {}  # each header is held, so that its id stays its own


class EncodedTable:
    """A table that a simulation drew, already as the kernels take it. It never changes.

    Imputing and predicting read its columns as they are. All else gets a frame from `as_frame`.
    """

    def __init__(self, columns: Sequence[Column], labels: range, dtypes: Mapping[str, Any]) -> None:
        """`dtypes` has those of the columns that are not floats."""
        self.columns, self.labels, self.dtypes = columns, labels, dtypes

    def __len__(self) -> int:
        return len(self.labels)

    def __deepcopy__(self, copies: dict[int, Any]) -> Self:
        return self

    def column(self, name: Hashable, wanted_by: str) -> Column:
        for column in self.columns:
            if column.variable.name == name:
                return column
        return self.columns[find_column(name, positions_by_name(self.names), wanted_by)]

    @property
    def names(self) -> list[Hashable]:
        return [column.variable.name for column in self.columns]

    def array(self, column: Column) -> Array:
        """One of its columns as a frame would hold it, for reading only."""
        dtype = self.dtypes.get(str(column.variable.name))
        if isinstance(dtype, pd.CategoricalDtype):
            codes: Any = np.fmax(column.values, -1).astype(np.intp)
            return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)
        return column.values if dtype is None else column.values.astype(dtype)

    def on_rows(self, rows: slice) -> "EncodedTable":
        columns = [Column(column.variable, column.values[rows]) for column in self.columns]
        return EncodedTable(columns, self.labels[rows], self.dtypes)

    def to_frame(self) -> pd.DataFrame:
        index = pd.RangeIndex.from_range(self.labels)
        return frame_of_arrays(list(map(self.array, self.columns)), _header(*self.names), index)


@lru_cache(maxsize=16)
def _header(*names: Hashable) -> "pd.Index[Any]":
    return pd.Index(names)


def as_frame(data: Table, argument: str = "data") -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, EncodedTable):
        return data.to_frame()
    if isinstance(data, Mapping):
        return _frame_of_columns(data)
    if hasattr(data, "to_pandas"):
        return with_long_integers(as_frame(data.to_pandas(), argument), data.__getitem__)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return pd.DataFrame(data)
    if isinstance(data, np.ndarray) and data.ndim == 2:
        return pd.DataFrame(data, columns=default_names(data.shape[1]), copy=False)
    raise TypeError(
        f"{argument} must be one table (a pandas or Polars frame, an Arrow table, a dict of "
        f"columns or a two-dimensional array), not {type(data).__name__}."
    )


def with_long_integers(frame: pd.DataFrame, source: Callable[[str], Any]) -> pd.DataFrame:
    """Mend the long ids that a hole turned into floats, from their Arrow or Polars columns."""
    for position, name in enumerate(column_names(frame)):
        array = column_array(frame, position)
        if array.dtype == np.float64 and np.any(np.abs(array) >= 2**53):
            column = source(name)
            exact = column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()
            if pd.api.types.infer_dtype(exact) == "integer":
                frame.isetitem(position, pd.array(exact))
    return frame


def _frame_of_columns(data: Mapping[Hashable, Any]) -> pd.DataFrame:
    lengths = {name: len(c) if pd.api.types.is_list_like(c) else None for name, c in data.items()}
    for name, length in lengths.items():
        if length is None or length != next(iter(lengths.values())):
            raise ValueError(f"Column {name!r} must be a sequence as long as the first column.")
    # Rows are matched by position, so a Series must not be aligned on its index.
    return pd.DataFrame({k: c.array if isinstance(c, pd.Series) else c for k, c in data.items()})


def default_names(count: int) -> list[str]:
    return [f"x{i}" for i in range(count)]


def column_array(frame: pd.DataFrame, position: int) -> Array:
    """The column's own array, for reading only.

    pandas's public ways build a Series first, which for a small table takes as long as the fit.
    """
    return frame._get_column_array(position)  # type: ignore[operator]


def column_names(frame: pd.DataFrame) -> list[Any]:
    """Arrow is slow to list them. But its arrays never change, and a frame's copies share one."""
    array: Any = frame.columns.values
    if not isinstance(array, pd.arrays.ArrowStringArray):
        return frame.columns.tolist()
    header = array.__arrow_array__()
    if (known := _listed.get(id(header))) is None:
        if len(_listed) >= _MOST_LISTED:
            _listed.clear()
        known = _listed[id(header)] = header, header.to_pylist()
    return known[1].copy()


def as_arrow(array: Array) -> Any:
    """The Arrow array inside a pandas array that has one."""
    import pyarrow

    return pyarrow.array(array)


def positions_by_name(names: Sequence[Hashable]) -> dict[str, int]:
    """Names are compared as text, as a formula or a file gives them."""
    positions = {str(name): i for i, name in enumerate(names)}
    if len(positions) < len(names):
        repeated = [name for name, count in Counter(map(str, names)).items() if count > 1]
        raise ValueError(f"Several columns are named {listing(repeated)}. Rename them.")
    return positions


def find_column(name: Hashable, positions: Mapping[str, int], wanted_by: str) -> int:
    if str(name) not in positions:
        raise ValueError(
            f"{wanted_by} names the column {name!r}, which the table lacks."
            + (suggestion(name, positions) or f" It has {listing(positions)}.")
        )
    return positions[str(name)]


def as_array(values: Any, n: int, argument: str) -> Array:
    """One value for each row, matched by position."""
    if np.ndim(values) != 1 or len(values) != n:
        raise ValueError(f"{argument} must have one value for each of the {n:,} rows.")
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiu":
        return values
    return column_array(pd.Series(values).to_frame(), 0)


def column_or_array(frame: pd.DataFrame, given: Any, argument: str) -> Array:
    """Read an argument that is a column's name or an array."""
    if pd.api.types.is_scalar(given):
        positions = positions_by_name(column_names(frame))
        return column_array(frame, find_column(given, positions, argument))
    return as_array(given, len(frame), argument)


def frame_of_arrays(
    arrays: list[Array], names: "pd.Index[Any]", index: "pd.Index[Any]"
) -> pd.DataFrame:
    """The public constructor takes four times as long, and infers new dtypes for objects."""
    if len(arrays) != len(names) or any(len(array) != len(index) for array in arrays):
        raise ValueError("The columns do not fit the table's shape.")
    frame: pd.DataFrame = pd.DataFrame._from_arrays(  # type: ignore[attr-defined]
        arrays, names.view(), index.view(), verify_integrity=False
    )
    return frame


def find_columns(names: Any, positions: Mapping[str, int], wanted_by: str) -> list[int]:
    """The positions of one column or several."""
    return [find_column(name, positions, wanted_by) for name in as_names(names)]


def as_names(names: Any) -> tuple[str, ...]:
    """One column's name or several, as text and without repeats."""
    if isinstance(names, tuple) and not names:
        return names
    return tuple(dict.fromkeys(map(str, names if pd.api.types.is_list_like(names) else [names])))


def csv_columns(source: Any, **options: Any) -> dict[Any, Array]:
    """The columns that `pandas.read_csv` parses, by name. Text may still be held as objects.

    The public way goes on to build a frame, which makes `read_table` a sixth slower on 1,000 rows.
    """
    with pd.read_csv(source, engine="c", iterator=True, **options) as reader:
        _, _, columns = reader._engine.read()  # type: ignore[attr-defined]
    return dict(columns)
