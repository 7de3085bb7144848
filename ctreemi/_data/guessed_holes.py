"""Whether it is safe to take the cells in which imputations differ for the imputed ones."""

import math
from collections.abc import Iterable

import numpy as np

from ctreemi._base.checks import listing
from ctreemi._data.columns import Column

_DISCRETE = 0.05  # the chance that two of a column's values are equal, above which it is


def refuse_hidden_holes(columns: Iterable[Column], method: str) -> None:
    """An imputed cell on which all imputations agree would pass for evidence."""
    names = dict.fromkeys(column.variable.column_name for column in columns if _hides_holes(column))
    if names:
        raise ValueError(
            f"{method} must know which cells were imputed, and in {listing(names)} the imputations "
            "agree too often to tell. Give the table with its holes as the original: "
            "Imputations.from_frames(tables, original), read_imputations(path, original), or "
            "--original FILE."
        )


def _hides_holes(column: Column) -> bool:
    """Cells in which all imputations but one agree are a sign of others in which all do.

    A test is moved by their number over the root of the number of rows.
    """
    if column.fills is None or not column.n_imputed:
        return False
    fills = np.sort(column.fills, axis=1)
    nearly_hidden = np.sum((fills[:, 0] == fills[:, -2]) | (fills[:, 1] == fills[:, -1]))
    if nearly_hidden <= max(math.sqrt(len(column.values)) / 4, 2):
        return False
    counts = np.unique(column.completed(0), return_counts=True)[1]
    return bool(counts @ (counts - 1) > _DISCRETE * len(column.values) ** 2)
