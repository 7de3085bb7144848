"""What a file says of a column besides its values, and how that travels with a table."""

import json
from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, Self, TypeAlias

import pandas as pd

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

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**{name: _frozen(value) for name, value in fields.items()})

    def fields(self) -> dict[str, Any]:
        """Those that say something."""
        return {name: value for name, value in self._asdict().items() if value}


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def descriptions_of(frame: pd.DataFrame) -> Mapping[str, Description]:
    """By the column's name as text. The user may since have changed or dropped that column."""
    text = frame.attrs.get(_KEY)
    return _parsed(text) if isinstance(text, str) else {}


@lru_cache(maxsize=16)
def _parsed(text: str) -> dict[str, Description]:
    return {name: Description.from_fields(fields) for name, fields in json.loads(text).items()}


def describe(frame: pd.DataFrame, descriptions: Mapping[Hashable, Description]) -> pd.DataFrame:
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
