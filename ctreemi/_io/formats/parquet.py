"""Parquet files. pandas keeps a table's descriptions in them, with its other `attrs`."""

from pathlib import Path
from typing import Any

import pandas as pd

from ctreemi._base.checks import is_number, require
from ctreemi._data.description import NO_DESCRIPTION, as_code, describe, descriptions_of
from ctreemi._data.encoding import label
from ctreemi._data.tables import with_long_integers
from ctreemi._io.describing import without_codes_in_use


def read_parquet(file: Path) -> pd.DataFrame:
    parquet = require("pyarrow.parquet", "files")
    table = pd.read_parquet(file)
    if named := [name for name in table.index.names if name is not None and name not in table]:
        table = table.reset_index(named)  # such as an id, which is data like any other
    return with_long_integers(table, lambda name: parquet.read_table(file, columns=[name])[name])


def write_parquet(table: pd.DataFrame, draft: Path) -> None:
    arrow = require("pyarrow", "files")
    said = dict(descriptions_of(table))
    for position, (name, column) in enumerate(table.items()):
        if str(name) in said:
            said[str(name)] = without_codes_in_use(column, said[str(name)])
        if isinstance(column.dtype, pd.CategoricalDtype):
            own = said.get(str(name), NO_DESCRIPTION)
            array, said[str(name)] = _storable(column.array, own)
            table.isetitem(position, array)
        elif isinstance(column.dtype, pd.SparseDtype):
            table.isetitem(position, column.to_numpy())
    try:
        describe(table, said).to_parquet(draft, index=False)
    except (arrow.ArrowInvalid, arrow.ArrowTypeError, arrow.ArrowNotImplementedError) as error:
        raise ValueError(f"Cannot write {draft.name}: {'. '.join(map(str, error.args))}.") from None


def _storable(array: Any, own: Any) -> tuple[Any, Any]:
    """Only text comes back from Parquet as a category, so numbers are labelled as codes are."""
    levels = array.categories.tolist()
    too_long = any(isinstance(level, int) and abs(level) >= 2**63 for level in levels)
    are_codes = all(map(is_number, levels)) and not too_long
    if not are_codes or (array.ordered and levels != sorted(levels)):
        return array.rename_categories([label(level) for level in levels]), own
    labels = {as_code(level): label(level) for level in levels} | dict(own.value_labels)
    measure = "ordinal" if array.ordered else "nominal"
    return array, own._replace(value_labels=tuple(labels.items()), measure=measure)
