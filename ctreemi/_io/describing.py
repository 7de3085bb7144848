"""From a file's own codes to holes and categories, by its descriptions and the user's options."""

import contextlib
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ctreemi._base.checks import is_number, listing, option
from ctreemi._data.description import (
    NO_DESCRIPTION,
    Code,
    Description,
    as_code,
    describe,
    descriptions_of,
)
from ctreemi._data.encoding import label
from ctreemi._data.formula import quoted
from ctreemi._data.tables import column_names, find_column, positions_by_name
from ctreemi._io.formats.labelled import LETTER_NUMBERS
from ctreemi._io.options import Reading
from ctreemi._io.text.dates import iso_dates_among
from ctreemi._io.text.numbers import printed_number

TRUTH_LABELS = ((0, "False"), (1, "True"))


def as_described(table: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """Apply the missing codes, then the value labels, and then the types that the user gave."""
    if reading.names and "" in table:  # the imputations' numbers, for which `names` had no name
        table = table.rename(columns={"": ".imp"})
    said, codes = dict(descriptions_of(table)), _missing_codes(reading)
    if not (said or codes or reading.nominal or reading.ordered or reading.not_applicable):
        return table
    positions = positions_by_name(column_names(table))
    nominal = {find_column(name, positions, option("nominal")) for name in reading.nominal}
    ordered = {
        find_column(name, positions, option("ordered")): levels
        for name, levels in reading.ordered.items()
    }
    table, any_kept = table.copy(deep=False), False
    for name, position in positions.items():
        own = said.get(name, NO_DESCRIPTION)
        is_category = position in nominal or position in ordered
        if own is NO_DESCRIPTION and not codes and not is_category:
            continue
        own = own._replace(missing=tuple(dict.fromkeys(own.missing + codes)))
        if kept := _declared_codes(own, reading.codes_to_keep(name)):
            own, any_kept = _applying_without(kept, name, table.iloc[:, position], own), True
        column = _without_missing(table.iloc[:, position], own)
        if is_category or _is_coded(column, own):
            column, own = _labelled(column, own)
        if position in nominal:
            column = column.cat.as_unordered()
        elif position in ordered:
            column = _in_order(column, ordered[position], own)
        elif own.value_labels == TRUTH_LABELS and own.codes:
            column, own = (
                (column == "True").astype("boolean").mask(column.isna()),
                own._replace(value_labels=(), codes=(), measure=None),
            )
        table.isetitem(position, column.array)
        said[name] = own
    if reading.not_applicable and not any_kept:
        raise ValueError(
            f"No column labels {listing(reading.not_applicable)} of {option('not_applicable')}, or "
            f"declares it missing. Say where a column applies in {option('only_if')}, as in "
            "'cigs != 97' or 'smoker == 1'."
        )
    return describe(table, said)


def _declared_codes(own: Description, wanted: Sequence[Any]) -> list[Code]:
    """Those of the wanted codes and labels that a column has: 97 may be an age elsewhere."""
    codes = [LETTER_NUMBERS.get(str(code), _user_code(code)) for code in wanted]
    labelled = [code for code, text in own.value_labels if code in codes or text in codes]
    found = dict.fromkeys([*labelled, *filter(own.marks_hole, codes)])
    return [code for code in found if code not in LETTER_NUMBERS]  # SAS's and R's are lost by now


def _applying_without(
    codes: Sequence[Code], name: str, column: "pd.Series[Any]", own: Description
) -> Description:
    """These codes are no longer holes, and the column applies where it holds none of them."""
    ranges = list(own.missing_ranges)
    for code in (code for code in codes if not isinstance(code, str)):
        below, above = math.nextafter(code, -math.inf), math.nextafter(code, math.inf)
        parts = [x for a, b in ranges for x in ((a, min(b, below)), (max(a, above), b))]
        ranges = [(low, high) for low, high in parts if low <= high]
    present = [code for code in codes if column.isin([code]).any()]
    return own._replace(
        missing=tuple(code for code in own.missing if code not in codes),
        missing_ranges=tuple(ranges),
        only_if=" & ".join(f"{quoted(name)} != {code!r}" for code in present) or own.only_if,
    )


def _user_code(code: Any) -> Code:
    """The command line gives every code as text."""
    with contextlib.suppress(ValueError, TypeError):
        if np.isfinite(float(code)):
            return as_code(float(code))
    return str(code)


def _missing_codes(reading: Reading) -> tuple[Code, ...]:
    """A code with a comma, such as 99,9, stands for that number as well as for that text."""
    codes = list(map(_user_code, reading.missing))
    for text in [code for code in codes if isinstance(code, str) and "," in code]:
        if number := printed_number(text):
            marks = [reading.decimal] if reading.decimal in number.marks else number.marks
            if len(marks) > 1:
                raise ValueError(
                    f"The decimal mark of {text!r} in {option('missing')} is unclear. "
                    f"Give {option('decimal')}."
                )
            codes.append(as_code(number.value(marks[0])))
    return tuple(codes)


def without_codes_in_use(column: "pd.Series[Any]", own: Description) -> Description:
    """Less the missing codes that would make holes of values: the column was recoded since."""

    def is_unused(**codes: Any) -> bool:
        only_these = own._replace(missing=(), missing_ranges=())._replace(**codes)
        return _without_missing(column, only_these).count() == column.count()

    return own._replace(
        missing=tuple(code for code in own.missing if is_unused(missing=(code,))),
        missing_ranges=tuple(one for one in own.missing_ranges if is_unused(missing_ranges=(one,))),
    )


def _without_missing(column: "pd.Series[Any]", own: Description) -> "pd.Series[Any]":
    if not own.has_missing_codes or column.dtype.kind in "bm":
        return column
    texts = set(map(label, own.missing))
    if column.dtype.kind == "M":
        if not len(dates := iso_dates_among(texts)):
            return column
        return column.mask(pd.DatetimeIndex(column).tz_localize(None).isin(dates))
    holes = [code for code, text in own.value_labels if text in texts]
    if column.dtype.kind in "fiu":
        numbers = column.to_numpy(np.float64, na_value=np.nan)
        found = own.marks_holes(numbers) | np.isin(numbers, list(filter(is_number, holes)))
        if found.any() and column.dtype.kind != "f" and np.nanmax(np.abs(numbers)) >= 2**53:
            column = column.convert_dtypes()  # a float would round its long ids
        return column.mask(found) if found.any() else column
    codes = dict(own.codes)
    holes += [
        value
        for value in column.dropna().unique().tolist()
        if label(value) in texts or own.marks_hole(codes.get(value, value))
    ]
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_categories([x for x in column.cat.categories if x in holes])
    return column.mask(column.isin(holes))


def _is_coded(column: "pd.Series[Any]", own: Description) -> bool:
    """A quantity may have labels too, but for few of its values, such as the ends of its scale."""
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind in "bmM":
        return False
    if not own.value_labels and own.measure != "ordinal":
        return False
    present = set(column.dropna().unique().tolist())
    unlabelled = present - dict(own.value_labels).keys()
    most_unlabelled = {"ordinal": len(present), "nominal": len(present) / 2}.get(
        own.measure or "", 0
    )
    return bool(present) and len(unlabelled) <= most_unlabelled


def _labelled(column: "pd.Series[Any]", own: Description) -> tuple["pd.Series[Any]", Description]:
    """A category in the order of its codes. Its levels are their labels, if it has any."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column, own
    column = column.astype(pd.CategoricalDtype(ordered=own.measure == "ordinal"))
    if not all(is_number(x) or isinstance(x, str) for x in column.cat.categories):
        return column, own
    present = [as_code(code) for code in column.cat.categories.tolist()]
    labels = {code: text for code, text in own.value_labels if not own.marks_hole(code)}
    has_text_codes = any(isinstance(code, str) for code in labels)
    if not has_text_codes and all(labels.get(x, label(x)) == label(x) for x in present):
        return column.cat.rename_categories(present), own
    labels = {code: label(code) for code in present} | labels
    uses = Counter(labels.values())
    levels = {
        code: text if uses[text] == 1 else f"{label(code)}: {text}" for code, text in labels.items()
    }
    own = own._replace(codes=tuple((level, code) for code, level in levels.items()))
    return column.cat.rename_categories([levels[code] for code in present]), own


def _in_order(column: "pd.Series[Any]", wanted: Sequence[Any], own: Description) -> Any:
    """`wanted` lists the levels from the lowest, by their labels or else by their codes."""
    if not len(wanted):
        return column.cat.as_ordered()
    present = column.cat.remove_unused_categories().cat.categories.tolist()
    if all(map(is_number, present)):
        levels = [_user_code(level) for level in wanted]
    else:
        known = {label(code): text for text, code in own.codes} | {label(x): x for x in present}
        levels = [known.get(label(level), label(level)) for level in wanted]
    if unlisted := [level for level in present if level not in levels]:
        raise ValueError(
            f"The levels in {option('ordered')} lack {listing(unlisted)} of column {column.name!r}."
        )
    return column.cat.set_categories(levels, ordered=True)
