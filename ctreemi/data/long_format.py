"""Imputations stacked in one table, with a column that numbers them."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ctreemi.checks import listing
from ctreemi.data.tables import column_names, find_column, positions_by_name

# The column that numbers the imputations, and the one that numbers the rows, by program.
LAYOUTS: dict[str, str | None] = {
    ".imp": ".id",
    "Imputation_": None,
    "_Imputation_": None,
    "_mi_m": "_mi_id",
    "imp": None,
}
_BOOKKEEPING = ("_mi_miss", "Unnamed: 0", "")


def stack_marker(frame: pd.DataFrame, names: Sequence[Hashable]) -> str | None:
    """The column that shows a table to be a stack of imputations, if it has one."""
    for marker in LAYOUTS:
        if marker in names:
            positions_by_name(names)
            sizes = frame[marker].value_counts()
            # "imp" could be anyone's variable, so it must also look the part.
            if len(sizes) > 1 and (
                marker != "imp" or (sizes.nunique() == 1 and frame[marker].is_monotonic_increasing)
            ):
                return marker
    return None


def split_long(
    table: pd.DataFrame, imputation: Hashable = None, row: Hashable = None
) -> tuple[list[pd.DataFrame], pd.DataFrame | None]:
    """Return the completed tables, and the original if the stack holds it."""
    positions = positions_by_name(column_names(table))
    if imputation is None:
        imputation = next((marker for marker in LAYOUTS if marker in positions), None)
    if imputation is None:
        raise ValueError(
            f"No column numbers the imputations: expected one of {listing(LAYOUTS)}. "
            "Name yours with imputation=."
        )
    if row is None and LAYOUTS.get(str(imputation)) in positions:
        row = LAYOUTS[str(imputation)]
    numbers = table.iloc[:, find_column(imputation, positions, "imputation=")]
    if numbers.isna().any() or numbers.empty:
        raise ValueError(f"Column {imputation!r} must number the imputation of every row.")
    if row is not None:
        table = table.set_axis(pd.Index(table.iloc[:, find_column(row, positions, "row=")].array))
    dropped = {str(name) for name in (imputation, row, *_BOOKKEEPING) if name is not None}
    table = table.iloc[:, [i for name, i in positions.items() if name not in dropped]]
    blocks = dict(iter(table.groupby(_in_numeric_order(numbers), observed=True)))
    frames = _match_rows(blocks, by_id=row is not None)
    if len(frames) > 1 and _is_original(frames[0], frames[1:]):
        return frames[1:], frames[0]
    return frames, None


def _in_numeric_order(numbers: pd.Series) -> np.ndarray:
    as_numbers = pd.to_numeric(numbers.astype(object), errors="coerce")
    return (numbers if as_numbers.isna().any() else as_numbers).to_numpy()


def _match_rows(blocks: dict[Any, pd.DataFrame], by_id: bool) -> list[pd.DataFrame]:
    first_number, first = next(iter(blocks.items()))
    for number, block in blocks.items():
        if len(block) != len(first):
            raise ValueError(
                f"Imputation {number} has {len(block):,} rows, "
                f"but imputation {first_number} has {len(first):,}."
            )
    frames, ids = list(blocks.values()), first.index
    if by_id and not all(frame.index.equals(ids) for frame in frames):
        ids = ids.sort_values()
        frames = [frame.sort_index(kind="stable") for frame in frames]
        for number, frame in zip(blocks, frames, strict=True):
            if not frame.index.equals(ids) or not ids.is_unique:
                raise ValueError(f"The row ids of imputation {number} repeat, or match no others.")
    if not by_id or ids.equals(pd.RangeIndex(1, len(ids) + 1)):
        ids = pd.RangeIndex(len(ids))
    return [frame.set_axis(ids) for frame in frames]


def _is_original(block: pd.DataFrame, others: list[pd.DataFrame]) -> bool:
    """Whether it has holes that the others fill, and no value that they lack or change."""
    holes = block.isna().to_numpy()
    filled = holes & np.all([other.notna().to_numpy() for other in others], axis=0)
    if not filled.any():
        return False
    varies = np.any([(other != others[0]).to_numpy(bool, na_value=False) for other in others], 0)
    return bool(np.count_nonzero(varies & ~holes & others[0].notna().to_numpy()) <= filled.sum())
