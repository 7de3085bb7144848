"""What a user may say about how to read a file."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pandas.api.types import is_list_like

from ctreemi._base.checks import one_of, whole_number


@dataclass(frozen=True)
class Reading:
    """The options of `read_table`. One that is None is left for the file to settle."""

    missing: Sequence[Any] = ()
    not_applicable: Sequence[Any] = ()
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
    labels: Collection[str] = ()  # columns that a tree knows as text, if the file has them
    skip_codes: Collection[tuple[str, Any]] = ()  # a tree's columns, with their not_applicable

    def codes_to_keep(self, name: str) -> list[Any]:
        known = (code for own, code in self.skip_codes if own.casefold() == name.casefold())
        return [*self.not_applicable, *known]

    def holds_labels(self, name: str) -> bool:
        declared = map(str, (*self.nominal, *(self.ordered or ())))
        return name in declared or name.casefold() in map(str.casefold, self.labels)

    def __post_init__(self) -> None:
        for name in ("missing", "not_applicable", "nominal", "numeric"):
            if not is_list_like(getattr(self, name)):  # one code, or one column
                object.__setattr__(self, name, [getattr(self, name)])
        if self.decimal is not None:
            one_of("decimal", self.decimal, ".,")
        if self.last_year is not None:
            whole_number("last_year", self.last_year, 1800, 2200)
