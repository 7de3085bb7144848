"""The regression in each node of a model tree, and its columns as the kernels take them."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ctreemi._base.checks import holds_inf, listing, one_of, suggestion
from ctreemi._core import kernels
from ctreemi._data.columns import Column, Floats, Variable
from ctreemi._data.encoding import label
from ctreemi._data.survival import is_survival
from ctreemi._data.tables import as_names

FAMILIES = ("gaussian", "binomial", "poisson", "cox")
_MOST_SCALE_RATIO = 1e130
MOST_COEFFICIENTS = 60


class Coefficient(NamedTuple):
    """The kernels see its column as (value - centre) / scale."""

    term: int
    level: int | None  # whose indicator it is, against the term's first level that occurs
    centre: float
    scale: float

    def column(self, values: Floats) -> Floats:
        if self.level is not None:
            values = np.where(np.isnan(values), np.nan, values == self.level)
        return (values - self.centre) / self.scale


class NodeModel(NamedTuple):
    """As a formula gives it, and then as `settled` completes it. The outcome is the tree's."""

    terms: tuple[Column, ...]
    offset: Column | None = None
    family: str = ""
    parm: tuple[int, ...] | None = None  # the terms that are tested, unless all coefficients are
    coefficients: tuple[Coefficient, ...] = ()  # without the intercept

    @property
    def columns(self) -> list[Column]:
        return [*self.terms, *([] if self.offset is None else [self.offset])]

    def with_columns(self, columns: Sequence[Column]) -> "NodeModel":
        """In the order of `columns`."""
        offset = None if self.offset is None else columns[-1]
        return self._replace(terms=tuple(columns[: len(self.terms)]), offset=offset)

    @property
    def tested(self) -> list[bool]:
        """For the intercept and each coefficient."""
        if self.parm is None:
            return [True] * (1 + len(self.coefficients))
        return [False, *(one.term in self.parm for one in self.coefficients)]

    def name_of(self, coefficient: Coefficient) -> str:
        variable = self.terms[coefficient.term].variable
        if coefficient.level is None:
            return str(variable.name)
        return f"{variable.name}[{label(variable.levels[coefficient.level])}]"


def settled(
    model: NodeModel | None, outcomes: Sequence[Column], family: Any, parm: Any
) -> NodeModel | None:
    """With the family and the tested terms that the user gave, or their defaults."""
    if model is None:
        if family is not None or parm is not None:
            raise ValueError(
                f"{'parm' if family is None else 'family'} needs a model in the formula, as in "
                "'y ~ arm | x1 + x2'."
            )
        return None
    if model.offset is not None and model.offset.variable.kind != "numeric":
        raise ValueError(f"The offset {model.offset.variable.name!r} must be numbers.")
    coefficients = [one for t, term in enumerate(model.terms) for one in _coefficients(t, term)]
    if len(coefficients) > MOST_COEFFICIENTS:
        raise ValueError(
            f"The model has {len(coefficients):,} coefficients, and the limit is "
            f"{MOST_COEFFICIENTS}. Move a term with many levels to the right of |."
        )
    family = _family(family, outcomes, model.offset is not None)
    if family == "gaussian":
        _check_units(outcomes[0], model.terms, coefficients)
    return model._replace(
        family=family,
        parm=None if parm is None else _tested_terms(parm, model.terms),
        coefficients=tuple(coefficients),
    )


def _coefficients(term: int, column: Column) -> list[Coefficient]:
    """A number is scaled by two standard deviations, to compare with an indicator (Gelman 2008)."""
    name, values = column.variable.name, column.every_value()
    if not np.isfinite(values.sum()):
        raise holds_inf(name)
    gaps = values - values[:1]
    if not gaps.any():
        raise ValueError(f"The model's term {name!r} does not vary. Leave it out.")
    if not column.variable.is_categorical:
        gaps -= (mean := gaps.sum() / len(gaps))
        scale = 2 * math.sqrt(gaps @ gaps / len(gaps))
        return [Coefficient(term, None, float(values[0] + mean), scale)]
    shares = np.bincount(values.astype(np.intp)) / len(values)
    return [Coefficient(term, k, shares[k], 1.0) for k in np.flatnonzero(shares)[1:].tolist()]


def _check_units(
    outcome: Column, terms: Sequence[Column], coefficients: Sequence[Coefficient]
) -> None:
    """A slope's variance is in the square of its units, which a float must be able to hold."""
    values = outcome.every_value()
    spread = float(values.max() - values.min()) if len(values) else 0
    if not 0 < spread < math.inf:
        return
    for one in coefficients:
        if max(spread, one.scale) > _MOST_SCALE_RATIO * min(spread, one.scale):
            raise ValueError(
                f"The spreads of {outcome.variable.name!r} and {terms[one.term].variable.name!r} "
                f"differ by a factor of over {_MOST_SCALE_RATIO:g}, the limit for a linear model. "
                "Change the units of one."
            )


def _tested_terms(parm: Any, terms: Sequence[Column]) -> tuple[int, ...]:
    places: dict[Hashable, int] = {str(c.variable.column_name): t for t, c in enumerate(terms)}
    places |= {str(column.variable.name): t for t, column in enumerate(terms)}
    names = as_names(parm)
    for name in names:
        if name not in places:
            advice = suggestion(name, places) or f" Its terms are {listing(places)}."
            raise ValueError(f"parm names {name!r}, which is no term of the model.{advice}")
    if not names:
        raise ValueError("parm must name a term of the model.")
    return tuple(sorted({places[name] for name in names}))


def _family(given: Any, outcomes: Sequence[Column], has_offset: bool) -> str:
    if is_survival(outcomes):
        suited = ["cox"]
    elif len(outcomes) > 1:
        raise ValueError("A model tree takes one outcome.")
    else:
        suited = _suited_families(outcomes[0], has_offset)
    name = outcomes[0].variable.name
    if not suited:
        raise ValueError(
            f"A model tree's outcome must be a number, have two levels, or be Surv(time, event), "
            f"and {name!r} does not."
        )
    if given is not None and one_of("family", given, FAMILIES) not in suited:
        needs = {
            "gaussian": "numbers",
            "binomial": "two levels, or only 0 and 1",
            "poisson": "numbers that are not negative",
            "cox": "Surv(time, event)",
        }
        raise ValueError(f"family={given!r} needs {needs[given]}, which {name!r} is not.")
    return suited[0] if given is None else str(given)


def _suited_families(outcome: Column, has_offset: bool) -> list[str]:
    """The default first."""
    variable = outcome.variable
    if variable.is_categorical:
        return ["binomial", "gaussian", "poisson"] if len(variable.levels) == 2 else []
    values = outcome.every_value()
    if variable.kind != "numeric" or values.min(initial=0) < 0:
        return ["gaussian"] if variable.kind == "numeric" else []
    is_count = bool(np.all(values == np.floor(values)))
    suited = ["binomial"] if is_count and values.max(initial=0) <= 1 else []
    if has_offset and is_count:
        return ["poisson", *suited, "gaussian"]
    return [*suited, "gaussian", "poisson"] if values.any() else ["gaussian", "poisson", *suited]


def kernel_model(
    model: NodeModel, outcomes: Sequence[Column], n: int, m: int
) -> tuple[kernels.TreeModel, Column]:
    """With its marker: a column of zeros, imputed or missing wherever one of the model's is."""
    given = [*reversed(outcomes), *([] if model.offset is None else [model.offset])]
    marker = _marker([*given, *model.terms], n, m)
    coded = [model.terms[one.term].mapped(one.column) for one in model.coefficients]
    columns = [c._replace(variable=Variable(c.variable.name)) for c in [*given, *coded, marker]]
    family = kernels.Family[model.family.upper()]
    parts = kernels.Columns(columns, n, m)
    return kernels.TreeModel(family, parts, model.offset is not None, model.tested), marker


def _marker(columns: Sequence[Column], n: int, m: int) -> Column:
    variable, values = Variable(columns[0].variable.name), np.zeros(n)
    imputed = [column for column in columns if column.n_imputed]
    for column in columns:
        values[np.isnan(column.values)] = np.nan
    if not imputed:
        return Column(variable, values)
    rows = np.unique(np.concatenate([np.asarray(column.rows) for column in imputed]))
    fills = np.zeros((len(rows), m))
    for column in filter(Column.has_holes_left, columns):
        fills[np.isnan(column.copies(m)[:, rows].T)] = np.nan
    return Column(variable, values, rows, fills)
