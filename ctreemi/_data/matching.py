"""Reading new rows by the description of the columns that a tree or an imputer was made from."""

import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.checks import ReadingWarning, is_number, listing, warn
from ctreemi._data.columns import Floats, Variable
from ctreemi._data.description import NO_DESCRIPTION, Description, describe, descriptions_of
from ctreemi._data.encoding import label
from ctreemi._data.tables import Array, column_array, column_names, positions_by_name


def recoded_table(frame: pd.DataFrame, variables: Iterable[Variable]) -> pd.DataFrame:
    """The frame, with each variable's source column `recoded` if it is there."""
    positions, said = positions_by_name(column_names(frame)), dict(descriptions_of(frame))
    result = frame.copy(deep=False)
    for variable in variables:
        if (name := str(variable.column_name)) in positions:
            array = column_array(result, positions[name])
            changed = recoded(variable, array, said.get(name, NO_DESCRIPTION))
            if changed is not array:
                result.isetitem(positions[name], changed)
                said[name] = variable.description
    return describe(result, said)


def recoded(variable: Variable, array: Array, own: Description) -> Array:
    """A new column with the variable's missing codes as holes, and its levels for their codes.

    `own` is the new column's description. Where nothing needs changing, the array itself returns.
    """
    trained = variable.description
    if not (trained.has_missing_codes or trained.codes or own.codes):
        return array
    if variable.kind == "numeric" and array.dtype.kind in "fiu":
        numbers = pd.Series(array).to_numpy(np.float64, na_value=np.nan)
        holes = trained.marks_holes(numbers)
        return np.where(holes, np.nan, numbers) if holes.any() else array
    if not (variable.is_categorical or variable.kind == "numeric"):
        return array
    positions, found = pd.factorize(pd.Series(array))
    values = found.tolist()
    meanings = _meanings(variable, values, own)
    if meanings == values:
        return array
    if not variable.is_categorical:
        cells = pd.Series([*meanings, None], dtype=object)
        with contextlib.suppress(ValueError):  # what is no number is refused later, by name
            cells = pd.to_numeric(cells)
        return cells.to_numpy()[positions]
    levels = pd.Index([x for x in dict.fromkeys([*variable.levels, *meanings]) if x is not None])
    codes = np.append(levels.get_indexer(pd.Index(meanings, dtype=object)), -1)[positions]
    ordered = variable.kind == "ordered" and len(levels) == len(variable.levels)
    return pd.Categorical.from_codes(codes, levels, ordered)


def _meanings(variable: Variable, values: list[Any], own: Description) -> list[Any]:
    """What each distinct value stands for: None for a hole, and itself if nothing is known."""
    trained, own_codes = variable.description, dict(own.codes)
    hole_labels = {text for code, text in trained.value_labels if trained.marks_hole(code)}
    by_label = {label(level): level for level in variable.levels}
    by_code = {label(code): by_label.get(text, text) for text, code in trained.codes}

    def is_hole(value: Any) -> bool:
        marked = trained.marks_hole(value) or label(value) in map(label, trained.missing)
        return marked or (value in hole_labels and value not in by_label)

    kept = [value for value in values if not is_hole(value)]
    if own_codes and not trained.codes and not any(label(value) in by_label for value in kept):
        # The tree was grown on the codes that this column has labels for.
        codes = [own_codes.get(label(value), value) for value in values]
        return [None if is_hole(code) else code for code in codes]
    meaning = {value: by_label.get(label(value), value) for value in kept}
    as_codes = {value: by_code.get(label(value), meaning[value]) for value in kept}
    if not own_codes and as_codes != meaning and _holds_codes(variable, kept, by_code, by_label):
        meaning = as_codes
    return [meaning.get(value) for value in values]


def _holds_codes(
    variable: Variable, values: list[Any], by_code: dict[str, Any], by_label: dict[str, Any]
) -> bool:
    """The reading that fits more values wins. Labels that are numbers can make that a tie."""
    n_codes, n_labels = (sum(label(x) in known for x in values) for known in (by_code, by_label))
    conflicts = [
        x for x in values if label(x) in by_label and by_code.get(label(x), x) != by_label[label(x)]
    ]
    if not conflicts or n_codes != n_labels:
        return not conflicts or n_codes > n_labels
    if not is_number(conflicts[0]):
        return False
    raise ValueError(
        f"Column {variable.column_name!r} holds {label(conflicts[0])}, which is one level's code "
        "and another's label. Give the column as text to mean the labels, or in a file with its "
        "value labels."
    )


def warn_of_unmatched(variable: Variable, array: Array, values: Floats) -> None:
    """Count the cells of a new column that are not empty, but became holes in `values`."""
    if not variable.is_categorical or not len(rows := np.flatnonzero(np.isnan(values))):
        return
    strays = pd.Series(array.take(rows)).dropna()
    if len(strays):
        examples = listing(map(label, strays.unique().tolist()))
        warn(
            f"Column {variable.column_name!r} holds {examples} in "
            f"{len(strays):,} of {len(values):,} rows. These match none of its levels "
            f"({listing(variable.levels)}), and count as holes.",
            ReadingWarning,
        )
