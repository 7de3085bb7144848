"""The columns that number a stack's blocks and rows, and are no part of its data."""

import numpy as np
import pandas as pd

from ctreemi._data.columns import Indices
from ctreemi._data.stacks.blocks import (
    Blocks,
    grouped_rows,
    matched_by,
    matched_by_any,
    repeats_of_last,
)
from ctreemi._data.stacks.evidence import cells_of
from ctreemi._data.stacks.keys import matched_by_content
from ctreemi._data.stacks.screen import FEWEST_CASES, value_codes
from ctreemi._data.tables import Array, column_array, column_names, positions_by_name

# Names that only programs give, in lower case: of the imputations' column, and of the rows'.
PROGRAM_NAMES: dict[str, str | None] = {
    ".imp": ".id",
    "_imp": "_id",
    "_mi_m": "_mi_id",
    "_mj": "_mi",
    "imputation_": None,
    "_imputation_": None,
}
NAMELESS = ("", "Unnamed: 0")


def repeats_by_column(frame: pd.DataFrame) -> list[int]:
    return [repeats_of_last(column_array(frame, i)) for i in range(frame.shape[1])]


def named_blocks(frame: pd.DataFrame, index: int, row_id: int | None = None) -> Blocks:
    """The blocks of a column that is known to number imputations."""
    names = column_names(frame)
    positions_by_name(names)
    groups = grouped_rows(column_array(frame, index)) if len(frame) else {}
    sizes = {label: len(rows) for label, rows in groups.items()}
    if not sizes or (len(set(sizes.values())) > 1 and pd.isna(column_array(frame, index)).any()):
        raise ValueError(f"Column {names[index]!r} must number the imputation of every row.")
    first = next(iter(sizes))
    for label, size in sizes.items():
        if size != sizes[first]:
            raise ValueError(
                f"Imputation {label} has {size:,} rows, but imputation {first} has "
                f"{sizes[first]:,}, by column {names[index]!r}."
            )
    blocks = Blocks(np.stack(list(groups.values())), list(groups), index)
    if row_id is None:
        usual = PROGRAM_NAMES.get(str(names[index]).lower())
        row_id = next((i for i, name in enumerate(names) if str(name).lower() == usual), None)
    if row_id is None:
        by_id = matched_by_any(frame, blocks, repeats_by_column(frame))
        return by_id or matched_by_content(frame, blocks)
    rows = matched_by(frame, row_id, blocks.rows)
    if rows is None:
        pairs = (blocks.rows[[0, k]] for k in range(len(groups)))
        odd = next(
            (k for k, pair in enumerate(pairs) if matched_by(frame, row_id, pair) is None), 0
        )
        raise ValueError(
            f"The row ids of imputation {blocks.labels[odd]} repeat, or match no others."
        )
    return blocks._replace(rows=rows, row_id=row_id)


def block_markers(frame: pd.DataFrame, blocks: Blocks) -> list[int]:
    """The index, and any column that names the blocks again in other words."""
    markers = [] if blocks.label_column is None else [blocks.label_column]
    if blocks.rows.shape[1] >= FEWEST_CASES:
        for position in range(frame.shape[1]):
            if position != blocks.label_column and _marks(frame, position, blocks.rows):
                markers.append(position)
    return markers


def _marks(frame: pd.DataFrame, position: int, rows: Indices) -> bool:
    array = column_array(frame, position)
    if isinstance(array, np.ndarray) and array.dtype.kind in "fiub":
        # Most columns fail in the first two cases, before any is worth coding.
        first, second = array[rows[:, :2].T].tolist()
        if first != second or len(set(first)) < len(rows):
            return False
    for some in (rows[:, :FEWEST_CASES], rows):
        cells = cells_of(frame, position, some)
        if (cells != cells[:, :1]).any() or len(set(cells[:, 0])) < len(rows) or cells.min() < 0:
            return False
    return True


def row_counters(frame: pd.DataFrame) -> list[int]:
    """Columns that name or count the rows of the whole stack, as exporting it often adds."""
    counters = []
    for position, name in enumerate(column_names(frame)):
        array = column_array(frame, position)
        if name in NAMELESS:
            if len(np.unique(value_codes(array))) == len(frame):
                counters.append(position)
        elif array.dtype.kind in "fiu" and len(frame) >= 2 * FEWEST_CASES:
            numbers = _as_floats(array)
            if numbers.max() == numbers.min() + len(frame) - 1 < np.inf and (
                np.array_equal(np.sort(numbers), numbers.min() + np.arange(len(frame)))
            ):
                counters.append(position)
    return counters


def _as_floats(array: Array) -> Array:
    if isinstance(array, np.ndarray):
        return array.astype(np.float64, copy=False)
    return pd.Series(array, copy=False).to_numpy(np.float64, na_value=np.nan)
