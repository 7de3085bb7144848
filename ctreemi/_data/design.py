"""The columns that one fit uses, chosen from a table or from imputations by a formula."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from ctreemi._base.checks import IncompleteWarning, listing, warn, whole_number
from ctreemi._data.columns import Column
from ctreemi._data.compacting import aligned_frames, compact_column
from ctreemi._data.encoding import encode_column
from ctreemi._data.formula import Term, quoted, read_formula
from ctreemi._data.functions import apply_function
from ctreemi._data.imputations import Imputations, Origin
from ctreemi._data.sampling import Sampling
from ctreemi._data.screening import is_identifier, refuse_numbers_as_text
from ctreemi._data.stacks.finding import quickly_find_stack, refuse_or_warn, warn_if_unnumbered
from ctreemi._data.stacks.long_format import split_stack
from ctreemi._data.survival import is_survival
from ctreemi._data.tables import (
    Array,
    Table,
    as_array,
    as_frame,
    column_names,
    column_or_array,
    find_column,
    positions_by_name,
)


class Design(NamedTuple):
    formula: str
    outcomes: list[Column]
    predictors: list[Column]
    n: int
    m: int
    origin: Origin = Origin()
    blocks: Array | None = None  # each row's label
    auxiliaries: Sequence[Column] = ()
    sampling: Sampling | None = None


def reserved_name(given: Any) -> tuple[str, ...]:
    """The column that an argument names, if it does, which `.` must then leave out."""
    return (str(given),) if given is not None and pd.api.types.is_scalar(given) else ()


def design_of_table(
    formula: str, frame: pd.DataFrame, reserved: tuple[str, ...] = (), blocks: Any = None
) -> Design:
    names = tuple(column_names(frame))
    refuse_stack(frame, names)
    outcomes, predictors = _select(
        formula,
        names,
        reserved + reserved_name(blocks),
        lambda i: encode_column(frame, i, names[i]),
    )
    labels = None if blocks is None else column_or_array(frame, blocks, "blocks")
    return Design(formula, outcomes, predictors, len(frame), 1, blocks=labels)


def refuse_stack(frame: pd.DataFrame, names: Sequence[Hashable]) -> None:
    """Refuse stacked imputations, and warn of a table that could as well be those."""
    if stack := quickly_find_stack(frame, names):
        refuse_or_warn(stack, names)


def imputations_or_table(data: Table) -> Imputations | Sequence[Table] | pd.DataFrame:
    """Tell several imputations, in any of their forms, from one table."""
    if isinstance(data, Imputations | list | tuple):
        return data
    if getattr(data, "ndim", None) == 3:
        return Imputations.from_array(data)
    frame = as_frame(data)
    stack = quickly_find_stack(frame, column_names(frame))
    if stack is None or not stack.is_certain:
        return frame
    warn_if_unnumbered(stack)
    return Imputations.from_frames(*split_stack(frame, stack.blocks))


class ImputedColumns:
    """Gives the columns of the first m imputations one at a time, so unused ones cost nothing."""

    def __init__(self, data: Imputations | Sequence[Table], m: int | None) -> None:
        self.m = len(data) if m is None else whole_number("m", m, 1, len(data))
        self._incomplete: list[Hashable] = []
        self._source: Imputations | list[pd.DataFrame]
        if isinstance(data, Imputations):
            self._source, self.names, self.n, self.origin = data, data.names, data.n, data.origin
        else:
            self._source = frames = aligned_frames(data[: self.m])
            self.names, self.n = tuple(column_names(frames[0])), len(frames[0])
            self.origin = Origin(holes_known=False)

    def __getitem__(self, position: int) -> Column:
        source = self._source
        if isinstance(source, Imputations):
            column, has_holes = source.columns[position], source.has_holes_left[position]
            column = column if self.m == source.m else column.first_imputations(self.m)
        else:
            column, _ = compact_column(source, position, self.names[position])
            has_holes = column.has_holes_left()
        if has_holes:
            self._incomplete.append(self.names[position])
        return column

    def named(self, name: Hashable, wanted_by: str) -> Column:
        return self[find_column(name, positions_by_name(self.names), wanted_by)]

    def labels(self, given: Any, argument: str) -> Array:
        """An argument that is a column's name or an array. An imputed cell counts as a hole."""
        if pd.api.types.is_scalar(given):
            return self.named(given, argument).values
        return as_array(given, self.n, argument)

    def warn_of_holes(self) -> None:
        if self._incomplete:
            warn(
                f"The imputations still have holes in {listing(self._incomplete)}. Rows without "
                "an outcome are dropped, and other holes follow the missing-value policy.",
                IncompleteWarning,
            )


def design_of_imputations(
    formula: str,
    source: ImputedColumns,
    reserved: tuple[str, ...] = (),
    names: tuple[Hashable, ...] | None = None,
    blocks: Any = None,
) -> Design:
    """`names` are those that the formula sees, if only some of its table's columns were imputed."""
    reserved += reserved_name(blocks)
    if names is None:
        outcomes, predictors = _select(formula, source.names, reserved, source.__getitem__)
    else:
        place = {name: i for i, name in enumerate(source.names)}
        outcomes, predictors = _select(formula, names, reserved, lambda i: source[place[names[i]]])
    source.warn_of_holes()
    labels = None if blocks is None else source.labels(blocks, "blocks")
    return Design(formula, outcomes, predictors, source.n, source.m, source.origin, labels)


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
    outcomes = [_term_column(term, column_at(term.position)) for term in terms.outcomes]
    if is_survival(outcomes):
        time, event = (outcome.variable for outcome in outcomes)
        name = f"Surv({time.source}, {event.source})"
        outcomes[0] = outcomes[0]._replace(variable=time._replace(name=name))
    return outcomes, [_term_column(term, column_at(term.position)) for term in terms.predictors]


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
