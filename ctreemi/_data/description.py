"""What a file says of a column besides its values, and how that travels with a table."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctreemi._base.checks import is_number

Code: TypeAlias = int | float | str

_KEY = "ctreemi"


class Description(NamedTuple):
    label: str | None = None  # of the variable
    value_labels: tuple[tuple[Code, str], ...] = ()
    missing: tuple[Code, ...] = ()  # codes for a hole
    missing_ranges: tuple[tuple[float, float], ...] = ()
    measure: str | None = None  # "nominal", "ordinal" or "scale", as the file declares
    formats: tuple[tuple[str, str], ...] = ()  # a program, and how it displays the column
    # Once a column of codes has become a category: each level's code.
    codes: tuple[tuple[str, Code], ...] = ()
    only_if: str | None = None  # the condition under which the column applies
    fillers: tuple[Code, ...] = ()  # what it may hold where that is false: numbers, or levels

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**{name: _frozen(value) for name, value in fields.items()})

    def fields(self) -> dict[str, Any]:
        """Those that say something."""
        return {name: value for name, value in self._asdict().items() if value}

    @property
    def has_missing_codes(self) -> bool:
        return bool(self.missing or self.missing_ranges)

    def marks_hole(self, value: Any) -> bool:
        if isinstance(value, str):
            return value in self.missing
        return is_number(value) and bool(self.marks_holes(np.array([value], np.float64))[0])

    def marks_holes(self, numbers: NDArray[np.float64]) -> NDArray[np.bool_]:
        found = np.isin(numbers, [code for code in self.missing if not isinstance(code, str)])
        for low, high in self.missing_ranges:
            found |= (low <= numbers) & (numbers <= high)
        return found

    def holding(self, numbers: NDArray[np.float64]) -> Self:
        """Without the missing codes that are among these values: the column was recoded since."""
        if not self.has_missing_codes:
            return self
        return self._replace(
            missing=tuple(
                code for code in self.missing if isinstance(code, str) or code not in numbers
            ),
            missing_ranges=tuple(
                (low, high)
                for low, high in self.missing_ranges
                if not np.any((low <= numbers) & (numbers <= high))
            ),
        )


NO_DESCRIPTION = Description()


def as_code(value: Any) -> Code:
    """A file's code as plain Python. 2.0 is 2, since most formats hold every number as a float."""
    if isinstance(value, str):
        return str(value)
    return int(value) if float(value).is_integer() else float(value)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def descriptions_of(frame: pd.DataFrame) -> Mapping[str, Description]:
    """By the column's name as text. The user may since have changed or dropped that column."""
    text = frame.attrs.get(_KEY)
    return _parsed(text) if isinstance(text, str) else {}


@lru_cache(maxsize=16)
def _parsed(text: str) -> dict[str, Description]:
    return {name: Description.from_fields(fields) for name, fields in json.loads(text).items()}


def describe(frame: pd.DataFrame, descriptions: Mapping[Any, Description]) -> pd.DataFrame:
    """Set the frame's descriptions, and return it.

    They are one JSON string, since pandas copies `attrs` deeply at every step, and writes them to
    Parquet as JSON.
    """
    said = {str(name): fields for name, one in descriptions.items() if (fields := one.fields())}
    if said:
        frame.attrs[_KEY] = json.dumps(said)
    else:
        frame.attrs.pop(_KEY, None)
    return frame
