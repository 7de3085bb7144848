"""Taking a stack of imputations apart."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.checks import option
from ctreemi._data.columns import Indices
from ctreemi._data.encoding import label
from ctreemi._data.stacks.blocks import Blocks
from ctreemi._data.stacks.evidence import cells_of, coded_holes
from ctreemi._data.stacks.finding import find_stack, unmatched
from ctreemi._data.stacks.index_columns import (
    NAMELESS,
    PROGRAM_NAMES,
    block_markers,
    named_blocks,
    row_counters,
)
from ctreemi._data.stacks.keys import matched_by_content
from ctreemi._data.tables import column_array, column_names, find_column, positions_by_name

Frames = tuple[list[pd.DataFrame], pd.DataFrame | None]  # the completed tables, and the original

# SPSS, SAS, Amelia and Blimp add no row id, so an id beside these columns is the user's own.
_WITHOUT_ROW_ID = ("imputation_", "_imputation_", "imp", "")
_ROW_ID = re.compile(r"[\W_]*(row|case|obs|mi)?[\W_]*(id|row|number|no)[\W_\d]*", re.IGNORECASE)
_USUAL_CODE = re.compile(r"-?9+[78]?|-1")


def split_long(table: pd.DataFrame, imputation: Hashable = None, row: Hashable = None) -> Frames:
    """Return the completed tables, and the original if the stack holds it."""
    positions = positions_by_name(column_names(table))
    if imputation is None:
        imputation = next((name for name in positions if name.lower() in PROGRAM_NAMES), None)
    row_id = None if row is None else find_column(row, positions, "row=")
    if imputation is not None:
        blocks = named_blocks(table, find_column(imputation, positions, "imputation="), row_id)
    elif (stack := find_stack(table)) is None:
        raise ValueError(
            "No column numbers the imputations: none cuts the table into equal blocks that agree "
            "on the observed cells. Name yours with imputation=."
        )
    elif row_id is not None and stack.blocks.label_column is not None:
        blocks = named_blocks(table, stack.blocks.label_column, row_id)
    else:
        blocks = stack.blocks._replace(row_id=row_id)
    return split_stack(table, blocks)


def split_stack(table: pd.DataFrame, blocks: Blocks) -> Frames:
    return separate_original(split_blocks(data_columns(table, blocks), blocks))


def data_columns(table: pd.DataFrame, blocks: Blocks) -> pd.DataFrame:
    """The stack without the columns that number its blocks and rows. Row ids become its index."""
    names = column_names(table)
    if not blocks.is_matched and blocks.label_column is not None:
        raise unmatched(names[blocks.label_column])
    dropped = {*block_markers(table, blocks), *row_counters(table)}
    dropped.update(i for i, name in enumerate(names) if name in ("_mi_miss", *NAMELESS))
    row_id = _row_number(table, blocks) if blocks.row_id is None else blocks.row_id
    data = table.iloc[:, [i for i in range(len(names)) if i not in dropped and i != row_id]]
    if row_id is None or _counts_cases(table, row_id, blocks):
        ids = np.empty(len(table), np.intp)
        ids[blocks.rows] = np.arange(blocks.rows.shape[1])
        return data.set_axis(ids)
    return data.set_axis(pd.Index(table.iloc[:, row_id].array))


def _row_number(table: pd.DataFrame, blocks: Blocks) -> int | None:
    """Of the ids that merely count the cases, the one nearest the index."""
    names, index = column_names(table), blocks.label_column
    if index is None or str(names[index]).lower() in _WITHOUT_ROW_ID:
        return None
    ids = [i for i, name in enumerate(names) if _ROW_ID.fullmatch(str(name))]
    ids.sort(key=lambda i: (abs(i - index), -i))
    return next((i for i in ids if _counts_cases(table, i, blocks)), None)


def _counts_cases(table: pd.DataFrame, position: int, blocks: Blocks) -> bool:
    array = column_array(table, position)
    if array.dtype.kind not in "fiu" or pd.isna(array).any():
        return False
    return bool((np.asarray(array)[blocks.rows] == np.arange(1, blocks.rows.shape[1] + 1)).all())


def split_blocks(data: pd.DataFrame, blocks: Blocks) -> list[pd.DataFrame]:
    ids: pd.Index[Any] = data.index.take(blocks.rows[0])
    if ids.equals(pd.RangeIndex(len(ids))):
        ids = pd.RangeIndex(len(ids))
    return [data.take(rows).set_axis(ids) for rows in blocks.rows]


def in_one_order(frames: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Tables of one shape, each with its cases in the order of the first."""
    first = frames[0]
    if len(frames) < 2 or first.empty or _plainly_in_one_order(frames):
        return frames
    # A table in another order is the least like the first, so one pair can clear them all.
    least_alike = min(frames[1:], key=lambda frame: _agreement(frame, first))
    rows, blocks = _matched([first, least_alike])
    if not blocks.is_matched or blocks.rows is not rows:
        rows, blocks = _matched(frames)
    if not blocks.is_matched:
        raise ValueError(
            "The imputations do not hold their cases in the same order, and no columns identify "
            "every case. Give them all in one order, or with a column of row ids."
        )
    if blocks.rows is rows:
        return frames
    places = blocks.rows - rows[:, :1]
    return [one.take(own).set_axis(first.index) for one, own in zip(frames, places, strict=True)]


def _matched(frames: list[pd.DataFrame]) -> tuple[Indices, Blocks]:
    """The rows of their stack by position, and by content."""
    stack = pd.concat(frames, ignore_index=True)
    rows = np.arange(len(stack)).reshape(len(frames), -1)
    return rows, matched_by_content(stack, Blocks(rows, list(range(len(frames)))))


def _agreement(one: pd.DataFrame, other: pd.DataFrame) -> int:
    """The number of cells that are equal in the same place."""
    total = 0
    for position in range(one.shape[1]):
        a, b = column_array(one, position), column_array(other, position)
        if a.dtype == b.dtype:
            total += int((pd.Series(a).eq(pd.Series(b)) if a.dtype == object else a == b).sum())
    return total


def _plainly_in_one_order(frames: list[pd.DataFrame]) -> bool:
    """Whether each row has a number that is the same in every table, and in no other row."""
    in_place = np.zeros(len(frames[0]), bool)
    for position in range(frames[0].shape[1]):
        arrays = [column_array(frame, position) for frame in frames]
        if all(isinstance(array, np.ndarray) and array.dtype.kind in "fiu" for array in arrays):
            is_single = ~pd.Index(arrays[0]).duplicated(keep=False)
            in_place |= is_single & np.all([array == arrays[0] for array in arrays], axis=0)
            if in_place.all():
                return True
    return False


def separate_original(frames: list[pd.DataFrame]) -> Frames:
    """The original is the table with the most holes, if the others fill them."""
    if len(frames) < 2:
        return frames, None
    stack = pd.concat(frames, ignore_index=True)
    rows = np.arange(len(stack)).reshape(len(frames), -1)
    holes = stack.isna().to_numpy()[rows]
    place = int(np.argmax(holes.sum(axis=(1, 2))))
    others = [k for k in range(len(frames)) if k != place]
    filled = np.count_nonzero(holes[place] & ~holes[others].any(axis=0))
    changed = 0
    for position in range(stack.shape[1]):
        cells = cells_of(stack, position, rows[[place, *others]])
        _refuse_coded_holes(frames[place].iloc[:, position], cells)
        changed += int(np.sum((cells[1:] != cells[1]).any(axis=0) & (cells[:2] >= 0).all(axis=0)))
    if filled and changed <= filled:
        return [frames[k] for k in others], frames[place]
    return frames, None


def _refuse_coded_holes(first: "pd.Series[Any]", cells: Indices) -> None:
    coded = coded_holes(cells)
    if not coded.any():
        # A single hole cannot show that its code repeats, so the code must be a usual one.
        coded = (cells != cells[0]).any(axis=0) & (cells[0] >= 0)
        if np.isin(cells[0, coded], cells[1:]).any() or not all(
            _USUAL_CODE.fullmatch(label(value)) for value in first[coded]
        ):
            return
    if coded.any() and not coded.all():
        code = label(first[coded].iloc[0])
        raise ValueError(
            f"The first table holds {code} in column {first.name!r} just where the others hold "
            f"imputed values, so it seems to be the original. If {code} marks a hole, give it "
            f"with {option('missing')} when reading the file."
        )
