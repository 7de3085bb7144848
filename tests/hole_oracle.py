"""The calibrated rule's logistic models, in plain NumPy: of the holes, and of a row's side."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats


class Variable:
    """A column's observed cells. Its role is "x", "y" or "auxiliary"."""

    def __init__(self, column, role):
        self.name, self.role, self.values = column.name, role, codes(column)
        nominal = isinstance(column.dtype, pd.CategoricalDtype) and not column.cat.ordered
        self.levels = len(column.cat.categories) if nominal else 0
        self.seen = ~np.isnan(self.values)
        self.complete = self.seen.all()
        self.ranks = (2 * stats.rankdata(self.values, nan_policy="omit") - 1) / self.seen.sum() - 1

    def features(self):
        """Standardised, with 0 for a hole."""
        if self.levels:
            columns = [self.values == k for k in range(self.levels if self.levels > 2 else 1)]
        else:
            columns = [self.ranks + self.ranks**5 if self.role == "x" else self.values]
        for column in columns:
            z = np.where(self.seen, (column - column[self.seen].mean()), 0)
            z /= column[self.seen].std()
            yield Feature(self, z if self.levels else z.clip(-3, 3))


def codes(column):
    if isinstance(column.dtype, pd.CategoricalDtype):
        return np.where(column.isna(), np.nan, column.cat.codes + column.cat.ordered)
    return column.to_numpy(float)


class Feature(NamedTuple):
    of: Variable
    values: np.ndarray


class Term(NamedTuple):
    factors: list
    threshold: float

    @property
    def values(self):
        return np.prod([factor.values for factor in self.factors], axis=0)

    @property
    def roles(self):
        return {factor.of.role for factor in self.factors}


def stepwise_logistic(target, rows, offered):
    """Terms enter by their score tests, under a ridge. Return them, coefficients and log odds."""
    offered = [term for term in offered if term.values[rows].var() > 1e-9]
    terms, design = [], np.ones((len(target), 1))
    beta = np.array([special.logit(target[rows].mean())])
    while offered and len(terms) < 9:
        chance = special.expit(design[rows] @ beta)
        values = np.array([term.values[rows] for term in offered])
        scores = (values - values.mean(axis=1, keepdims=True)) @ (target[rows] - chance)
        information = np.sum(chance * (1 - chance)) * values.var(axis=1) + 0.25
        excess = scores**2 / information - [term.threshold for term in offered]
        if excess.max() <= 0:
            break
        terms.append(offered.pop(excess.argmax()))
        design = np.column_stack([design, terms[-1].values])
        beta = newton(design[rows], target[rows], np.append(beta, 0))
    return terms, beta, design @ beta


def newton(design, target, beta):
    ridge = np.diag([0] + [0.25] * (len(beta) - 1))
    for _ in range(8):
        chance = special.expit(design @ beta)
        score = design.T @ (target - chance) - ridge @ beta
        step = np.linalg.solve(design.T * (chance * (1 - chance)) @ design + ridge, score)
        beta = beta + step * min(1, 2 / np.abs(step).max())
        if score @ step < 4:
            break
    return beta


def guess_side(features, variable, inside, rows, lacking):
    """Each row's chance of meeting a condition on `variable`, learnt from `rows`."""
    if inside[rows].all():
        return np.ones(len(rows))
    strict, offered = 2 + np.log(len(features)), []
    for feature in features:
        seen = feature.of.seen
        if seen[lacking].sum() < 0.75 * seen[rows].mean() * lacking.sum():
            continue
        if feature.of.role == "y":
            offered.append(Term([feature], 2))
            offered += [Term([feature, feature], strict)] * (not feature.of.levels)
        elif feature.of is not variable:
            offered.append(Term([feature], strict))
    return special.expit(stepwise_logistic(inside, rows, offered)[2])


def terms_for_holes(features):
    of_outcomes = [feature for feature in features if feature.of.role == "y"][:3]
    for feature in features:
        role = feature.of.role
        incomplete = role != "y" and not feature.of.complete
        extra = 2 * np.log(len(features)) * (role != "y") + 3 * incomplete
        yield Term([feature], 4 + extra)
        if not (feature.of.levels or incomplete):
            yield Term([feature, feature], 6 + extra)
        if role == "x":
            yield from (Term([feature, outcome], 6 + extra) for outcome in of_outcomes)


def recalibrated(linear, seen, rows):
    count = min(rows.sum() // 200, 16)
    z = (linear - linear[rows].mean()) / linear[rows].std()
    bins = np.digitize(z, np.linspace(-2, 2, count + 1)[1:-1])
    shifts = np.zeros(count)
    for _ in range(2):
        chance = special.expit(linear + shifts[bins])
        score = np.bincount(bins, rows * (seen - chance), count) - 2 * shifts
        information = np.bincount(bins, rows * chance * (1 - chance), count) + 2
        shifts += (score / information).clip(-2, 2)
    return linear + shifts[bins]


class Holes:
    """A variable's chance of being observed, as modelled on some rows."""

    def __init__(self, variable, features, rows):
        seen = variable.seen
        self.terms, self.odds = [], np.zeros(len(seen))
        if seen[rows].all():
            return

        def goes_missing_too(term):
            known = term.factors[0].of.seen
            return known[rows & ~seen].mean() <= known[rows & seen].mean() / 2

        offered = [
            term
            for term in terms_for_holes(features)
            if all(factor.of is not variable for factor in term.factors)
        ]
        self.terms, self.beta, linear = stepwise_logistic(seen, rows, offered)
        if any(map(goes_missing_too, self.terms)):
            offered = [term for term in offered if not goes_missing_too(term)]
            self.terms, self.beta, linear = stepwise_logistic(seen, rows, offered)
        if self.terms and rows.sum() >= 600:
            linear = recalibrated(linear, seen, rows)
        self.odds = np.minimum(np.exp(-linear), 50)

    @property
    def chance(self):
        return 1 / (1 + self.odds)

    @cached_property
    def balance(self):
        """P(x, 0) P(0, y) / (P(x, y) P(0, 0))."""

        def chance_by(role):
            slopes = zip(self.beta[1:], self.terms, strict=True)
            return special.expit(
                self.beta[0] + sum(b * term.values for b, term in slopes if term.roles == {role})
            )

        return chance_by("x") * chance_by("y") / (self.chance * special.expit(self.beta[0]))
