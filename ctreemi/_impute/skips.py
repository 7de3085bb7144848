"""Finding the questions that were not asked: columns that some group of rows never has.

Holes at random can be steep too. So a group counts only if some of it would have been observed,
even if the log odds of that fell from the nearest rows as they do under `ampute`, or faster. Nor
does it count if the answers fade towards it, along a curve that would itself leave it empty.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ctreemi._core import kernels
from ctreemi._data.applicability import condition_of, does_not_apply, gate_on
from ctreemi._data.columns import Column, Flags, Floats, Variable
from ctreemi._data.encoding import decode, label
from ctreemi._data.formula import quoted
from ctreemi._data.markers import marks_holes
from ctreemi._data.screening import is_identifier, is_named_like_id
from ctreemi._impute.fields import make_field
from ctreemi._impute.totals import find_totals

_FEWEST_ROWS = 10
_SMALLEST_SHARE = 0.01  # of the table
_FEW_VALUES = 20
_NEIGHBOURS = 30  # rows, that give the rate of answers at a tail's edge
_FALL_IN_A_TAIL = 3.0  # of the log odds, for each standard deviation; among few values it is 1
_LARGEST_FALL = 3.0  # among few values, where a rare one lies many standard deviations out
_LEAST_SURPRISE = 9.0  # minus the log of the chance that no row of the group is observed
# Both are gains in log likelihood: of a slope among the other rows, and of a jump after that.
_LEAST_FADING, _LEAST_JUMP = 4.0, 6.0
_SLOPE_PRECISION = 1e-3  # of a prior that keeps a fit finite
_MOST_EXCLUDED = 5  # levels that a condition names with !=


class _Skip(NamedTuple):
    source: int
    text: str
    closed: Flags


class _Conditions:
    """Those that are settled so far, and what follows from them. Columns are given by position."""

    def __init__(self, columns: Sequence[Column], declared: Mapping[int, str]) -> None:
        self.columns = columns
        self.texts: dict[int, str] = {}
        self.sources: dict[int, list[int]] = {}
        self._positions = {str(column.variable.name): i for i, column in enumerate(columns)}
        self._variables = {str(x.variable.name): x.only_if(None).variable for x in columns}
        self._skipped: dict[int, Flags] = {}
        for i, text in declared.items():
            self.settle(i, text)

    def settle(self, position: int, text: str) -> None:
        """An empty text takes the column's condition back."""
        column = self.columns[position].only_if(text or None)
        name = str(column.variable.name)
        self._variables[name], self.texts[position] = column.variable, text
        read = condition_of(name, text).columns if text else ()
        self.sources[position] = [self._positions[x] for x in read if x in self._positions]
        for i in self.followers(position):
            self._skipped.pop(i, None)

    def followers(self, position: int) -> set[int]:
        """The column, and those whose conditions lead to it."""
        found, added = set[int](), {position}
        while added:
            found |= added
            added = {i for i, read in self.sources.items() if not added.isdisjoint(read)} - found
        return found

    def skipped(self, position: int) -> Flags:
        """The cells of a column that do not apply, where a comparison of it is false."""
        if position not in self._skipped:
            self._skipped[position] = does_not_apply(
                str(self.columns[position].variable.name),
                self._variables,
                lambda name: self.columns[self._positions[name]].values,
            )
        return self._skipped[position]

    def is_answered_without(self, target: int, source: int) -> bool:
        """Whether the target has a value where the source does not apply."""
        return not np.isnan(self.columns[target].values[self.skipped(source)]).all()


def find_skips(
    columns: Sequence[Column],
    targets: Sequence[int],
    exempt: Collection[int],
    declared: Mapping[int, str],
) -> dict[int, str]:
    """A condition for some of the `targets`. None reads an `exempt` column."""
    if not targets:
        return {}
    sources = [i for i in range(len(columns)) if i not in exempt]
    pairs = kernels.screen_for_skips(
        [columns[i].values for i in targets],
        [columns[i].values for i in sources],
        len(columns[0].values),
    )
    if not pairs:
        return {}
    suspects: dict[int, list[int]] = {}
    for target, source in pairs:
        if _may_gate(columns[sources[source]], columns[targets[target]], targets[target] in exempt):
            suspects.setdefault(targets[target], []).append(sources[source])
    known, totals = _Conditions(columns, declared), cache(lambda: _parts_of_totals(columns))
    # A question is settled before its follow-ups, which as a rule have more holes.
    pending = sorted(suspects, key=lambda i: kernels.count_nan(columns[i].values))
    while pending:
        for target in pending:
            followers = known.followers(target)
            usable = suspects[target] = [
                i
                for i in suspects[target]
                if i not in followers and not known.is_answered_without(target, i)
            ]
            text = _condition(known, target, usable)
            if text and any(columns[i].variable.kind == "numeric" for i in usable):
                # A sum of the answered items is low because of their holes, and not the reverse.
                others = [i for i in usable if target not in totals().get(i, ())]
                text = text if others == usable else _condition(known, target, others)
            known.settle(target, text)
        pending = [
            target
            for target in suspects
            if any(known.is_answered_without(target, i) for i in known.sources[target])
        ]
    return {i: text for i, text in sorted(known.texts.items()) if text and i not in declared}


def _may_gate(column: Column, target: Column, is_outcome: bool) -> bool:
    # Numbers that leave few out may count the rows, under any name.
    are_dense = bool(np.ptp(column.values) < 2 * len(column.values))
    is_id = is_identifier(column, are_dense or is_named_like_id(column.variable.name))
    return not (is_id or marks_holes(column, target, is_outcome))


def _parts_of_totals(columns: Sequence[Column]) -> dict[int, list[int]]:
    fields = []
    for i, column in enumerate(columns):
        holes, _, varies, _, sizes = kernels.glance_at(column.values, column.variable.n_levels)
        if varies and not np.any(np.abs(column.values) >= 1e100):
            fields.append(make_field(i, column, holes, sizes, None))
    return {
        fields[total.target].position: [fields[i].position for i in total.parts]
        for total in find_totals(fields, range(len(fields)))
        if total.target is not None
    }


def _condition(known: _Conditions, target: int, sources: Sequence[int]) -> str:
    """Take the largest group, and then any that is left among the other rows."""
    columns = known.columns
    seen = ~np.isnan(columns[target].values)
    fewest = max(_FEWEST_ROWS, _SMALLEST_SHARE * len(seen))
    remaining = np.ones(len(seen), bool)
    chosen: list[str] = []
    while True:
        skips = [
            _Skip(i, text, (closed | known.skipped(i)) & remaining)
            for i in sources
            for text, closed in _groups(columns[i], seen, remaining, fewest)
        ]
        if not skips:
            return " & ".join(chosen)
        best = max(
            skips,
            key=lambda skip: (skip.closed.sum(), columns[skip.source].variable.is_categorical),
        )
        chosen.append(best.text)
        remaining &= ~best.closed
        sources = list(dict.fromkeys(skip.source for skip in skips))


def _groups(
    source: Column, seen: Flags, remaining: Flags, fewest: float
) -> Iterator[tuple[str, Flags]]:
    """Conditions on this column, each with the rows that it closes."""
    variable, rows = source.variable, remaining & ~np.isnan(source.values)
    values, places = np.unique(source.values[rows], return_inverse=True)
    sizes = np.bincount(places).astype(np.float64)
    answers = np.bincount(places, seen[rows], len(values)).astype(np.float64)
    if not answers.any() or not np.all(np.abs(values) < 1e100):
        return
    comparisons = []
    if variable.kind != "nominal" and len(values) > 2:
        for step, operator in ((1, ">="), (-1, "<=")):
            edge = _tail(values[::step], sizes[::step], answers[::step], fewest)
            if edge is not None:
                comparisons.append(f"{operator} {_written(variable, edge)}")
    texts = [f"{quoted(variable.name)} {comparison}" for comparison in comparisons]
    if not texts and (variable.is_categorical or len(values) <= _FEW_VALUES):
        closed = _levels(sizes, answers, fewest, variable.kind == "nominal")
        if closed.any():
            texts.append(_text_of_levels(variable, values[~closed], values[closed]))
    for text in texts:
        try:
            gate = gate_on(condition_of(None, text), {str(variable.name): variable})
        except ValueError:  # a name or a level that no condition can spell
            continue
        closed = gate.is_open(lambda one: one.holds(source.values)) == 0
        if np.any(closed & seen) or not np.any(closed & remaining):
            continue
        if variable.kind == "nominal" or not _fades(source.values[rows], seen[rows], closed[rows]):
            yield text, closed


def _fades(values: Floats, seen: Flags, closed: Flags) -> bool:
    """Whether the closed rows are only the end of a steep logistic curve."""
    inside, x = ~closed, (values - values.mean()) / values.std()
    if seen[inside].all() or not np.ptp(x[inside]):
        return False
    sloping = _log_likelihood(x[None, inside], seen[inside])
    level = _log_likelihood(np.empty((0, np.count_nonzero(inside))), seen[inside])
    unbroken = _log_likelihood(x[None], seen)
    return sloping - level > _LEAST_FADING and sloping - unbroken < _LEAST_JUMP


def _log_likelihood(terms: Floats, seen: Flags) -> float:
    """Of the logistic regression on these terms, which are terms x rows."""
    ones = np.ones(len(seen))
    fit = kernels.fit_regression(
        kernels.Family.BINOMIAL, terms, seen * ones, 0 * ones, ones, precision=_SLOPE_PRECISION
    )
    return float(np.log(np.maximum(1 - np.abs(fit.residuals), 1e-300)).sum())


def _surprise(answers: float, size: float, falls: Floats | float, sizes: Floats | float) -> float:
    """Of no answer in rows of these `sizes`, whose log odds have fallen from answers in `size`."""
    odds = (answers + 0.5) / (size - answers + 0.5)
    return float(np.sum(sizes * np.log1p(odds * np.exp(-falls))))


def _tail(values: Floats, sizes: Floats, answers: Floats, fewest: float) -> float | None:
    """The roundest value from which answers start, if they do so sharply."""
    first = int(np.flatnonzero(answers)[0])
    if sizes[:first].sum() < fewest:
        return None
    near = slice(first, first + 1 + int(np.searchsorted(sizes[first:].cumsum(), _NEIGHBOURS)))
    spread = np.sqrt(np.cov(values, aweights=sizes, ddof=0))
    gaps = np.abs(values[:first] - np.average(values[near], weights=sizes[near])) / spread
    falls = gaps.clip(max=_LARGEST_FALL) if len(values) <= _FEW_VALUES else _FALL_IN_A_TAIL * gaps
    if _surprise(answers[near].sum(), sizes[near].sum(), falls, sizes[:first]) < _LEAST_SURPRISE:
        return None
    outside, edge = float(values[first - 1]), float(values[first])
    for decimals in range(7):
        for value in (round((outside + edge) / 2, decimals), round(edge, decimals)):
            if value != outside and min(outside, edge) <= value <= max(outside, edge):
                return value
    return edge


def _levels(sizes: Floats, answers: Floats, fewest: float, nominal: bool) -> Flags:
    closed = (answers == 0) & (sizes >= _FEWEST_ROWS)
    size = sizes[closed].sum()
    if size < fewest:
        return np.zeros(len(sizes), bool)
    reference = ~closed
    if not nominal and np.any(large := reference & (sizes >= _FEWEST_ROWS)):
        reference = np.arange(len(sizes)) == np.where(large, answers / sizes, np.inf).argmin()
    share = size / sizes.sum()
    fall = min(1 / np.sqrt(share * (1 - share)), _LARGEST_FALL)
    answered, among = answers[reference].sum(), sizes[reference].sum()
    # Among many small levels, some have no answer by chance.
    unlikely = _surprise(answered, among, 0.0, 1.0) * sizes > np.log(100 * len(sizes))
    closed &= unlikely
    surprise = _surprise(answered, among, fall, sizes[closed].sum())
    return np.asarray(closed & (surprise >= _LEAST_SURPRISE) & (sizes[closed].sum() >= fewest))


def _text_of_levels(variable: Variable, kept: Floats, closed: Floats) -> str:
    name = quoted(variable.name)
    if len(kept) == 1:
        return f"{name} == {_written(variable, kept[0])}"
    if len(closed) <= _MOST_EXCLUDED:
        return " & ".join(f"{name} != {_written(variable, value)}" for value in closed)
    return f"{name} %in% c({', '.join(_written(variable, value) for value in kept)})"


def _written(variable: Variable, value: float) -> str:
    if variable.kind == "numeric":
        return label(float(value))
    text = label(decode(variable, np.array([value]))[0])
    return f'"{text}"' if "'" in text else f"'{text}'"
