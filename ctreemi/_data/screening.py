"""Columns that would give a silently meaningless result: ids, free text, and numbers as text."""

import re
from collections.abc import Hashable
from functools import lru_cache

import numpy as np

from ctreemi._base.checks import in_command_line
from ctreemi._data.columns import Column

_ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?id|id[ _.-].*|(row|case|record|subject|patient|participant|person)"
    r"[ _.-]?(id|no|nr|num|number)|unnamed: 0|index|rownames|seqn)|.*[a-z]I[Dd]"
)
_NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
_MISSING_MARKS = {"", ".", "..", "-", "--", "?", "*", "na", "n/a", "n.a.", "nan", "null", "#n/a"}
_FEWEST_IDS = 10
_MANY_NUMBERS = 10


@lru_cache(maxsize=1024, typed=True)
def is_named_like_id(name: Hashable) -> bool:
    return _ID_NAME.fullmatch(str(name)) is not None


def is_identifier(column: Column, named_like_id: bool) -> bool:
    """Whether nearly every row has its own label, or its own whole number under an id's name."""
    if not named_like_id and column.variable.n_nominal_levels < _FEWEST_IDS:
        return False
    values = column.values[~np.isnan(column.values)]
    return (
        column.variable.kind in ("numeric", "nominal")
        and len(values) >= _FEWEST_IDS
        and len(np.unique(values)) > 0.9 * len(values)
        and bool(np.all(values == np.round(values)))
    )


def refuse_numbers_as_text(column: Column) -> None:
    """Declared categories, whose levels are a pandas Index, are taken at their word."""
    name, levels = column.variable.name, column.variable.levels
    if not isinstance(levels, tuple) or not any(isinstance(level, str) for level in levels):
        return
    strays = [level for level in levels if not _NUMBER.fullmatch(str(level))]
    n_numbers = len(levels) - len(strays)
    mostly_numbers = n_numbers >= _MANY_NUMBERS and n_numbers >= 4 * len(strays)
    only_marks = all(str(stray).strip().lower() in _MISSING_MARKS for stray in strays)
    if in_command_line.get():
        as_missing, as_numbers = "list it in --missing", "Write them all one way"
        as_labels = "name the column in --nominal"
    else:
        as_missing = "mark it as missing and convert the column to numbers"
        as_numbers, as_labels = "Convert it to numbers", "give it the category dtype"
    if strays and (mostly_numbers or (only_marks and n_numbers > 1)):
        raise ValueError(
            f"Column {name!r} holds numbers, but was read as text because of the value "
            f"{strays[0]!r}. Correct that value or {as_missing}, or {as_labels} if these are "
            "labels."
        )
    fractions = [level for level in levels if re.search("[.,]", str(level))]
    if mostly_numbers and fractions:
        raise ValueError(
            f"Column {name!r} holds numbers as text, such as {fractions[0]!r}. "
            f"{as_numbers}, or {as_labels} if these are labels."
        )
