"""The columns that one fit uses, chosen from a table or from imputations by a formula."""

from __future__ import annotations  # or each call would evaluate those of its inner functions

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from ctreemi._base.checks import IncompleteWarning, listing, warn, whole_number
from ctreemi._data.columns import Column, Flags
from ctreemi._data.compacting import aligned_frames, compact_column
from ctreemi._data.encoding import decode, encode_column, encode_columns
from ctreemi._data.formula import Term, Terms, quoted, read_formula
from ctreemi._data.functions import apply_function, compared
from ctreemi._data.imputations import Imputations, Origin
from ctreemi._data.node_model import NodeModel
from ctreemi._data.sampling import Sampling
from ctreemi._data.screening import is_identifier, refuse_numbers_as_text
from ctreemi._data.skips import NO_SKIPS, Skips, find_skipped, with_gates
from ctreemi._data.stacks.finding import (
    quickly_find_stack,
    refuse_or_warn,
    warn_if_unnamed,
    warn_if_unnumbered,
)
from ctreemi._data.stacks.long_format import split_stack
from ctreemi._data.survival import has_late_entry, is_survival, refuse_early_exits
from ctreemi._data.tables import (
    Array,
    Table,
    as_array,
    as_frame,
    column_array,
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
    model: NodeModel | None = None
    # The columns that apply only to some rows, and those that their conditions read, by name.
    sources: Mapping[str, Column] = {}
    # `with_twins` turns those into these.
    skips: Skips = NO_SKIPS
    kept: Flags | None = None  # the table's rows that remain
    n_skipped: int = 0  # copies to which an outcome does not apply
    has_unused: bool = True  # False if the formula is known to read every column of the table


def reserved_name(given: Any) -> tuple[str, ...]:
    """The column that an argument names, if it does, which `.` must then leave out."""
    return (str(given),) if given is not None and pd.api.types.is_scalar(given) else ()


def design_of_table(
    formula: str, frame: pd.DataFrame, reserved: tuple[str, ...] = (), blocks: Any = None
) -> Design:
    names = tuple(column_names(frame))
    refuse_stack(frame, names)

    terms = _terms_of(formula, names, reserved + reserved_name(blocks))

    def named(name: Hashable) -> Column | None:
        return _if_present(name, names, lambda i: encode_column(frame, i, names[i]))

    columns = encode_columns(frame, terms.positions, names)
    outcomes, predictors, sources, model = _select(terms, columns, named)
    return Design(
        formula,
        outcomes,
        predictors,
        len(columns[0].values),
        1,
        blocks=None if blocks is None else column_or_array(frame, blocks, "blocks"),
        model=model,
        sources=sources,
        has_unused=terms.has_unused,
    )


def _if_present(
    name: Hashable, names: Sequence[Hashable], column_at: Callable[[int], Column]
) -> Column | None:
    position = positions_by_name(names).get(str(name))
    return None if position is None else column_at(position)


def refuse_stack(frame: pd.DataFrame, names: Sequence[Hashable]) -> None:
    """Refuse stacked imputations, and warn of a table that could as well be those."""
    if stack := quickly_find_stack(frame, names):
        refuse_or_warn(stack, names)


def imputations_or_table(data: Table) -> Imputations | Sequence[Table] | pd.DataFrame:
    """Tell several imputations, in any of their forms, from one table."""
    if isinstance(data, (Imputations, list, tuple)):
        return data
    if getattr(data, "ndim", None) == 3:
        return Imputations.from_array(data)
    frame = as_frame(data)
    stack = quickly_find_stack(frame, column_names(frame))
    if stack is None or not stack.is_certain:
        return frame
    warn_if_unnumbered(stack)
    warn_if_unnamed(stack, column_names(frame))
    return Imputations.from_frames(*split_stack(frame, stack.blocks))


class ImputedColumns:
    """Gives the columns of the first m imputations one at a time, so unused ones cost nothing."""

    def __init__(self, data: Imputations | Sequence[Table], m: int | None) -> None:
        self.m = len(data) if m is None else whole_number("m", m, 1, len(data))
        self._incomplete: list[Hashable] = []
        self._conditions: Mapping[str, Column] = {}
        self._source: Imputations | list[pd.DataFrame]
        if isinstance(data, Imputations):
            self._source, self.names, self.n, self.origin = data, data.names, data.n, data.origin
        else:
            self._source = frames = aligned_frames(data[: self.m])
            self.names, self.n = tuple(column_names(frames[0])), len(frames[0])
            self.origin = Origin(holes_known=False)

    def __getitem__(self, position: int) -> Column:
        source, column = self._source, self._column(position)
        if isinstance(source, Imputations):
            has_holes = source.has_holes_left[position]
        else:
            has_holes = column.has_holes_left()
        if has_holes:
            name, told = str(column.variable.name), self._conditions
            if sources := told if name in told else with_gates(column, self.if_present):
                has_holes = find_skipped(name, sources).has_holes_left()
        if has_holes and self.names[position] not in self._incomplete:
            self._incomplete.append(self.names[position])
        return column

    def _column(self, position: int) -> Column:
        source = self._source
        if not isinstance(source, Imputations):
            return compact_column(source, position, self.names[position])[0]
        column = source.columns[position]
        return column if self.m == source.m else column.first_imputations(self.m)

    def glance(self, position: int) -> Array:
        """One version of a column, at no cost that grows with m."""
        if not isinstance(self._source, Imputations):
            return column_array(self._source[0], position)
        variable, values, *_ = self._source.columns[position]
        return decode(variable, values) if variable.is_categorical else values

    def expect_skipped(self, sources: Mapping[str, Column]) -> None:
        """Go by a tree's conditions, in telling the holes from the cells that do not apply."""
        self._conditions = sources

    def if_present(self, name: Hashable) -> Column | None:
        """Its holes bring no warning."""
        return _if_present(name, self.names, self._column)

    def named(self, name: Hashable, wanted_by: str) -> Column:
        return self[find_column(name, positions_by_name(self.names), wanted_by)]

    def labels(self, given: Any, argument: str) -> Array:
        """An argument that is a column's name or an array. An imputed cell counts as a hole."""
        if pd.api.types.is_scalar(given):
            variable, values, *_ = self.named(given, argument)
            return decode(variable, values)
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
        # A formula may subtract a column of the table that was not imputed.
        origin, count = source.origin, len(source.names)
        known = source.names + origin.absent
        terms = _terms_of(formula, known, reserved + origin.helpers + origin.absent)
        columns = [
            source[i] if i < count else source.named(known[i], "The formula")
            for i in terms.positions
        ]
    else:
        terms, place = _terms_of(formula, names, reserved), positions_by_name(source.names)
        columns = [source[place[str(names[i])]] for i in terms.positions]
    outcomes, predictors, sources, model = _select(terms, columns, source.if_present)
    for column in filter(None, map(source.if_present, reserved)):
        sources |= with_gates(column, source.if_present)
    source.warn_of_holes()
    labels = None if blocks is None else source.labels(blocks, "blocks")
    return Design(
        formula,
        outcomes,
        predictors,
        source.n,
        source.m,
        source.origin,
        labels,
        model=model,
        sources=sources,
        has_unused=terms.has_unused,
    )


def _terms_of(formula: str, names: tuple[Hashable, ...], reserved: tuple[str, ...]) -> Terms:
    if not isinstance(formula, str):
        raise TypeError(
            f"formula must be text such as 'y ~ .', not {type(formula).__name__}. "
            "For plain arrays, see ctreemi.arrays."
        )
    return read_formula(formula, names, reserved)


def _select(
    terms: Terms, columns: list[Column], named: Callable[[str], Column | None]
) -> tuple[list[Column], list[Column], dict[str, Column], NodeModel | None]:
    """From each term's column: the outcomes and predictors, with NaN where they do not apply; the
    sources; and any model.
    """
    sources: dict[str, Column] = {}
    for k, term in enumerate(terms.every):
        variable = columns[k].variable
        if variable.description.only_if and (own := with_gates(columns[k], named)):
            sources.update(own)
            columns[k] = find_skipped(str(variable.name), own).column
        if term.function or term.comparison or term.named_like_id or variable.kind == "nominal":
            columns[k] = _term_column(term, columns[k])
    n_outcomes, n_before = len(terms.outcomes), len(columns) - len(terms.predictors)
    outcomes = columns[:n_outcomes]
    if is_survival(outcomes):
        time, event, *start = (outcome.variable for outcome in outcomes)
        parts = [
            *(x.source for x in start),
            time.source,
            terms.outcomes[1].comparison or event.source,
        ]
        name = f"Surv({', '.join(map(str, parts))})"
        outcomes[0] = outcomes[0]._replace(variable=time._replace(name=name))
        if has_late_entry(outcomes):
            refuse_early_exits(outcomes[0], outcomes[2])
    model = None
    if terms.model is not None:
        own_terms = tuple(columns[n_outcomes : n_outcomes + len(terms.model)])
        model = NodeModel(own_terms, terms.offset and columns[n_before - 1])
    return outcomes, columns[n_before:], sources, model


def _term_column(term: Term, column: Column) -> Column:
    if term.comparison is not None:
        return compared(column, term.comparison)
    if column.variable.kind == "nominal" and term.function not in ("factor", "C"):
        refuse_numbers_as_text(column)
    if term.from_dot and is_identifier(column, term.named_like_id):
        name = column.variable.name
        raise ValueError(
            f"Column {name!r} looks like an id or free text: nearly every row has its own value. "
            f"Leave it out with '. - {quoted(name)}', or keep it with '. + {quoted(name)}'."
        )
    return column if term.function is None else apply_function(term.function, column)
