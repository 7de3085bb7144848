"""The list of kinds of outcome, and which of them a fit's outcomes are."""

from collections.abc import Sequence
from typing import Any

from ctreemi._data.columns import Column, Floats, Variable
from ctreemi._tree.responses.base import Response
from ctreemi._tree.responses.classes import Classes
from ctreemi._tree.responses.numeric import Numeric
from ctreemi._tree.responses.survival import LateEntry, Survival

# The first to claim an outcome has it.
KINDS: list[type[Response]] = [Survival, LateEntry, Classes, Numeric]


def responses_of(outcomes: Sequence[Column], prior_factors: Floats | None = None) -> list[Response]:
    responses, start = [], 0
    while start < len(outcomes):
        kind = _kind_of(outcomes[start].variable)
        stop = start + kind.n_columns
        responses.append(kind(outcomes[start:stop], prior_factors))
        start = stop
    return responses


def imputation_options(outcomes: Sequence[Variable]) -> dict[str, Any]:
    """The keywords that `impute` needs for these outcomes."""
    options: dict[str, Any] = {"outcome": [variable.column_name for variable in outcomes]}
    while outcomes:
        kind = _kind_of(outcomes[0])
        options |= kind.imputation_options(outcomes[: kind.n_columns])
        outcomes = outcomes[kind.n_columns :]
    return options


def _kind_of(variable: Variable) -> type[Response]:
    for kind in KINDS:
        if kind.claims(variable):
            return kind
    raise ValueError(f"Column {variable.column_name!r} cannot be an outcome.")
