"""The columns that one fit uses, chosen from a table or from imputations by a formula."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import pandas as pd

from ctreemi.checks import IncompleteWarning, listing, warn, whole_number
from ctreemi.data.columns import Column
from ctreemi.data.encoding import encode
from ctreemi.data.formula import Term, quoted, read_formula
from ctreemi.data.frames import aligned_frames, compact_column
from ctreemi.data.functions import apply_function
from ctreemi.data.imputations import Imputations
from ctreemi.data.long_format import stack_marker
from ctreemi.data.screening import is_identifier, refuse_numbers_as_text
from ctreemi.data.tables import Table, as_frame, column_array


class Design(NamedTuple):
    formula: str
    outcomes: list[Column]
    predictors: list[Column]
    n: int
    m: int


def design_of_table(formula: str, frame: pd.DataFrame, reserved: tuple[str, ...] = ()) -> Design:
    names = tuple(frame.columns.tolist())
    refuse_stack(frame, names)
    outcomes, predictors = _select(
        formula, names, reserved, lambda i: encode(names[i], column_array(frame, i))
    )
    return Design(formula, outcomes, predictors, len(frame), 1)


def refuse_stack(frame: pd.DataFrame, names: Sequence[Hashable]) -> None:
    if marker := stack_marker(frame, names):
        raise ValueError(
            f"Column {marker!r} shows that this table stacks several imputations, whose rows are "
            "not independent. Read it with Imputations.from_long, and fit it with ctree_stacked."
        )


def imputations_or_table(data: Table) -> Imputations | Sequence[Table] | pd.DataFrame:
    """Tell several imputations, in any of their forms, from one table."""
    if isinstance(data, Imputations | list | tuple):
        return data
    if getattr(data, "ndim", None) == 3:
        return Imputations.from_array(data)
    frame = as_frame(data)
    marker = stack_marker(frame, frame.columns.tolist())
    return Imputations.from_long(frame, marker) if marker else frame


def design_of_imputations(
    formula: str, data: Imputations | Sequence[Table], m: int | None
) -> Design:
    m = len(data) if m is None else whole_number("m", m, 1, len(data))
    incomplete: list[Hashable] = []
    if isinstance(data, Imputations):
        names, n = data.names, data.n
    else:
        frames = aligned_frames(data[:m])
        names, n = tuple(frames[0].columns.tolist()), len(frames[0])

    def column_at(i: int) -> Column:
        if isinstance(data, Imputations):
            column, has_holes = data.columns[i], data.has_holes_left[i]
            column = column if m == data.m else column.first_imputations(m)
        else:
            column, _ = compact_column(frames, i, names[i])
            has_holes = column.has_holes_left()
        if has_holes:
            incomplete.append(names[i])
        return column

    outcomes, predictors = _select(formula, names, (), column_at)
    if incomplete:
        warn(
            f"The imputations still have holes in {listing(incomplete)}. Rows without an outcome "
            "are dropped, and other holes follow the missing-value policy.",
            IncompleteWarning,
        )
    return Design(formula, outcomes, predictors, n, m)


def _select(
    formula: str,
    names: tuple[Hashable, ...],
    reserved: tuple[str, ...],
    column_at: Callable[[int], Column],
) -> tuple[list[Column], list[Column]]:
    if not isinstance(formula, str):
        raise TypeError(
            f"formula must be text such as 'y ~ .', not {type(formula).__name__}. "
            "For plain arrays, see ctreemi.arrays."
        )
    terms = read_formula(formula, names, reserved)
    return (
        [_term_column(term, column_at(term.position)) for term in terms.outcomes],
        [_term_column(term, column_at(term.position)) for term in terms.predictors],
    )


def _term_column(term: Term, column: Column) -> Column:
    is_nominal = column.variable.kind == "nominal"
    if is_nominal and term.function not in ("factor", "C"):
        refuse_numbers_as_text(column)
    if term.from_dot and (is_nominal or term.named_like_id):
        _refuse_identifier(column, term.named_like_id)
    return column if term.function is None else apply_function(term.function, column)


def _refuse_identifier(column: Column, named_like_id: bool) -> None:
    if is_identifier(column, named_like_id):
        name = column.variable.name
        raise ValueError(
            f"Column {name!r} looks like an id or free text: nearly every row has its own value. "
            f"Leave it out with '. - {quoted(name)}', or keep it with '. + {quoted(name)}'."
        )
