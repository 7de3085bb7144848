"""Whatever a user calls a table, as a pandas frame; and quick access to its columns."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ctreemi._base.checks import listing, suggestion

Array: TypeAlias = Any  # a NumPy array, or one of pandas's extension arrays
Table: TypeAlias = Any  # a pandas or Polars frame, an Arrow table, a dict of columns or a matrix


def as_frame(data: Table, argument: str = "data") -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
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
    """Where Arrow holds them, it lists them five times faster than pandas does."""
    names: Any = frame.columns
    if getattr(names.dtype, "storage", None) == "pyarrow":
        return list(as_arrow(names.array).to_pylist())
    return list(names.tolist())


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
