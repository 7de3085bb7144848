"""Products of columns as further predictors, where groups cannot keep an interaction.

A product is fixed before the chains run, and is 0 where one of its centred factors is a hole.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ctreemi._data.columns import Column, Floats
from ctreemi._data.encoding import label
from ctreemi._data.events import events_in
from ctreemi._data.survival import log_rank_scores
from ctreemi._data.tables import positions_by_name
from ctreemi._impute.survival import read_survival

_MOST_LEVELS = 10  # of a nominal factor
_MOST_PRODUCTS = 100  # in one column's model
_ROWS_PER_PRODUCT = 10

Factors = Mapping[str, Floats]


class Products(NamedTuple):
    values: dict[str, Floats]
    by_target: dict[str, list[str]]  # those that each column's model takes


def products_for(
    columns: Sequence[Column],
    terms: Collection[str],
    outcomes: Sequence[str],
    survival: Sequence[Hashable] | None,
) -> Products:
    """Each of an outcome, a term and a third column is predicted by the other two's product."""
    named = {str(column.variable.name): column for column in columns}
    if not named.keys() >= set(outcomes):
        return Products({}, {})
    y = _survival_factor(named, survival) if survival else {}
    y = y or _factors(named[outcomes[0]])
    factors = {name: _factors(one) for name, one in named.items() if name not in outcomes}
    pairs = [(term, other) for term in terms if term in factors for other in factors]
    pairs = [(a, b) for k, (a, b) in enumerate(pairs) if a != b and (b, a) not in pairs[:k]]
    found = Products({}, {})
    for name, column in named.items():
        if not (holes := np.isnan(column.values)).any():
            continue
        if name in outcomes:
            sides = [(factors[a], factors[b]) for a, b in pairs]
        else:
            sides = [(y, factors[b if a == name else a]) for a, b in pairs if name in (a, b)]
        own = {
            f"{a} \N{MULTIPLICATION SIGN} {b}": values
            for first, second in sides
            for a, b in product(first, second)
            if np.ptp(values := first[a] * second[b])
        }
        room = min(int(np.count_nonzero(~holes)) // _ROWS_PER_PRODUCT, _MOST_PRODUCTS)
        target = y if name in outcomes else factors[name]
        found.by_target[name] = kept = _most_related(own, target, room)
        found.values.update({key: own[key] for key in kept})
    return found


def _most_related(products: Factors, target: Factors, count: int) -> list[str]:
    def strength(name: str) -> float:
        values = products[name]
        return float(sum((values @ one) ** 2 for one in target.values()) / (values @ values))

    return sorted(sorted(sorted(products), key=strength, reverse=True)[:count])


def _factors(column: Column) -> Factors:
    variable, values = column.variable, column.values
    if variable.kind != "nominal":
        return {str(variable.name): _standardised(values)}
    codes = np.unique(column.every_value()).astype(np.intp).tolist()
    return {
        f"{variable.name}[{label(variable.levels[code])}]": _standardised(
            np.where(np.isnan(values), np.nan, values == code)
        )
        for code in (codes[1:] if len(codes) <= _MOST_LEVELS else ())
    }


def _survival_factor(named: dict[str, Column], survival: Sequence[Hashable]) -> Factors:
    columns, timed = list(named.values()), read_survival(survival, positions_by_name(list(named)))
    time, event = columns[timed.time], columns[timed.event]
    happened = events_in(event, timed.comparison).values
    known = ~np.isnan(time.values + happened)
    scores = np.full(len(known), np.nan)
    scores[known] = log_rank_scores(time.values[known], happened[known], np.ones(known.sum()))
    return {f"Surv({time.variable.name}, {event.variable.name})": _standardised(scores)}


def _standardised(values: Floats) -> Floats:
    return np.nan_to_num((values - np.nanmean(values)) / (np.nanstd(values) or 1))
