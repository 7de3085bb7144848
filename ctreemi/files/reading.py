"""What a user may say about how to read a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ctreemi.checks import one_of, whole_number


@dataclass(frozen=True)
class Reading:
    """The options of `read_table`. One that is None is left for the file to settle."""

    missing: Sequence[Any] = ()
    nominal: Sequence[str] = ()
    ordered: Mapping[str, Sequence[Any]] | None = None
    sheet: str | None = None
    names: Sequence[str] | None = None
    decimal: str | None = None
    dayfirst: bool | None = None
    merge_case: bool | None = None
    encoding: str | None = None
    numeric: Sequence[str] = ()
    last_year: int | None = None

    def __post_init__(self) -> None:
        if self.decimal is not None:
            one_of("decimal", self.decimal, ".,")
        if self.last_year is not None:
            whole_number("last_year", self.last_year, 1800, 2200)
