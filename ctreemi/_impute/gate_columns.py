"""The other columns of a wide table that say where some of its columns apply."""

import contextlib
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from ctreemi._data.applicability import condition_of
from ctreemi._data.description import NO_DESCRIPTION, descriptions_of
from ctreemi._data.encoding import encode_column
from ctreemi._data.tables import column_array, column_names, find_column, positions_by_name
from ctreemi._impute.skips import find_skips


def with_gate_columns(
    frame: pd.DataFrame, used: Collection[int], only_if: object, exempt: Collection[int]
) -> set[int]:
    """The `used` positions, with those that their conditions read: given, described or found."""
    names = column_names(frame)
    positions, described = positions_by_name(names), descriptions_of(frame)
    texts: dict[int, object] = {}
    if isinstance(only_if, Mapping):
        texts = {find_column(name, positions, "only_if"): text for name, text in only_if.items()}
    result: set[int] = set()
    added = {*used, *texts}
    while added:
        result |= added
        conditions, unsettled = [], []
        for i in sorted(added):
            text = texts.get(i, described.get(str(names[i]), NO_DESCRIPTION).only_if)
            if isinstance(text, str):
                conditions.append(condition_of(names[i], text))
            elif i not in texts:
                unsettled.append(i)
        if len(result) < len(names):
            found = _found(frame, unsettled, exempt)
            conditions += [condition_of(None, text) for text in found]
        read = {name for condition in conditions for name in condition.columns}
        added = {positions[name] for name in read if name in positions} - result
    return result


def _found(frame: pd.DataFrame, targets: Collection[int], exempt: Collection[int]) -> list[str]:
    holed = [i for i in targets if np.any(pd.isna(column_array(frame, i)))]
    if not holed:
        return []
    columns = {}
    for i, name in enumerate(column_names(frame)):
        if i in holed or i not in exempt:
            # A column that nobody asked for may hold anything.
            with contextlib.suppress(ValueError):
                columns[i] = encode_column(frame, i, name)
    places = [k for k, i in enumerate(columns) if i in holed]
    unread = [k for k, i in enumerate(columns) if i in exempt]
    return list(find_skips(list(columns.values()), places, unread, {}).values())
