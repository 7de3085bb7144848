"""What a user may say about how to read a file."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

from pandas.api.types import is_list_like

from ctreemi._base.checks import flag, one_of, whole_number
from ctreemi._data.encoding import label
from ctreemi._data.tables import as_names

# "None" is not among them, since it is a common answer.
HOLES = {"", ".", "NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "<NA>"}
HOLES |= {"#N/A", "#DIV/0!", "#VALUE!", "#NULL!", "#NUM!", "#REF!", "#NAME?"}
OPTIONS = (
    *("missing", "not_applicable", "nominal", "ordered", "sheet", "names", "decimal", "dayfirst"),
    *("merge_case", "encoding", "numeric", "last_year"),
)


class Reading:
    """The options of `read_table`, checked. One that is None is left for the file to settle.

    The last two come from a tree for which new rows are read: `labels` are the columns that it
    knows as text, and `skip_codes` its columns with their codes of `not_applicable`.
    """

    def __init__(
        self,
        missing: Sequence[Any] = (),
        not_applicable: Sequence[Any] = (),
        nominal: Sequence[str] = (),
        ordered: Mapping[str, Sequence[Any]] | None = None,
        sheet: str | None = None,
        names: Sequence[str] | None = None,
        decimal: str | None = None,
        dayfirst: bool | None = None,
        merge_case: bool | None = None,
        encoding: str | None = None,
        numeric: Sequence[str] = (),
        last_year: int | None = None,
        labels: Collection[str] = (),
        skip_codes: Collection[tuple[str, Any]] = (),
    ) -> None:
        self.missing, self.not_applicable = _listed(missing), _listed(not_applicable)
        self.nominal, self.numeric = as_names(nominal), as_names(numeric)
        self.ordered = _levels_by_column(ordered)
        self.names = [] if names is None else list(map(str, _listed(names)))
        self.sheet, self.encoding = sheet, encoding
        self.decimal = None if decimal is None else one_of("decimal", decimal, ".,")
        self.dayfirst = None if dayfirst is None else flag("dayfirst", dayfirst)
        self.merge_case = None if merge_case is None else flag("merge_case", merge_case)
        self.last_year = (
            None if last_year is None else whole_number("last_year", last_year, 1800, 2200)
        )
        self.skip_codes = skip_codes
        self._declared = {*self.nominal, *self.ordered}
        self._known_as_text = set(map(str.casefold, labels))

    @cached_property
    def hole_texts(self) -> set[str]:
        return HOLES.union(map(label, self.missing))

    def codes_to_keep(self, name: str) -> list[Any]:
        known = (code for own, code in self.skip_codes if own.casefold() == name.casefold())
        return [*self.not_applicable, *known]

    def holds_labels(self, name: str) -> bool:
        return name in self._declared or name.casefold() in self._known_as_text


def _listed(given: Any) -> list[Any]:
    """One code or name, or several."""
    return list(given) if is_list_like(given) else [given]


def _levels_by_column(ordered: Any) -> dict[str, list[Any]]:
    if ordered is None or (is_list_like(ordered) and not len(ordered)):
        return {}
    if not isinstance(ordered, Mapping) or not all(map(is_list_like, ordered.values())):
        raise TypeError("ordered gives each column its levels, as in {'stage': ['low', 'high']}.")
    found = {str(name): list(levels) for name, levels in ordered.items()}
    for name, levels in found.items():
        if len(set(map(label, levels))) < len(levels):
            raise ValueError(f"ordered lists a level of column {name!r} twice.")
    return found
