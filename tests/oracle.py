"""The conditional inference tree, as literally as NumPy allows: it forms V and tries every cut."""

import itertools
import math

import numpy as np
import pandas as pd
from scipy import special, stats


def is_nominal(column):
    return column.dtype == "category" and not column.cat.ordered


def transform(column):
    if is_nominal(column):
        return pd.get_dummies(column).to_numpy(float)
    return numbers(column)[:, None]


def numbers(column):
    if column.dtype == "category":
        return column.cat.codes.where(column.notna()).to_numpy(float)
    return column.to_numpy(float)


def centred(values, w):
    values = values - values[0]
    return values - np.average(values, axis=0, weights=w)


def linear_statistic(g, h, w):
    g, h = centred(g, w), centred(h, w)
    return ((g.T * w) @ h).ravel(), np.kron((g.T * w) @ g, (h.T * w) @ h) / (w.sum() - 1)


def statistic(t, v, form):
    """Return the statistic and the rank of V, or None if V is 0."""
    varies = np.diag(v) > 1e-20
    if not varies.any():
        return None
    scale = np.sqrt(np.diag(v)[varies])
    z, correlation = t[varies] / scale, v[np.ix_(varies, varies)] / np.outer(scale, scale)
    rank = np.linalg.matrix_rank(correlation, tol=1e-9, hermitian=True)
    if form == "maximum":
        return np.abs(z).max(), rank
    return z @ np.linalg.pinv(correlation, rtol=1e-9, hermitian=True) @ z, rank


def candidate_sets(column):
    """Each division of the observed values, as a function that tells which go left."""
    present = np.unique(numbers(column))
    if not is_nominal(column):
        return [lambda x, c=cut: x <= c for cut in present[:-1]]
    sides = (bits[::-1] for bits in itertools.product([1, 0], repeat=len(present) - 1))
    sets = [present[np.array([1, *bits], bool)] for bits in sides]
    return [lambda x, s=left: np.isin(x, s) for left in sets[1:]]


def entropy(h, w):
    counts = w @ h
    return -np.sum(special.xlogy(counts, counts / w.sum()))


class Oracle:
    def __init__(self, table, outcomes, weights=None, **control):
        self.control = {
            "alpha": 0.05, "minsplit": 20, "minbucket": 7, "minprob": 0.01, "splittry": 2,
            "maxdepth": math.inf, "testtype": "bonferroni", "splitstat": "quadratic",
            "missing": "majority", "mincatsize": 0, "priors": None,
        } | control  # fmt: skip
        self.table = table.drop(columns=outcomes).reset_index(drop=True)
        self.h = np.hstack([transform(table[name]) for name in outcomes])
        weights = np.ones(len(table)) if weights is None else np.asarray(weights, float)
        self.count, self.splits, self.tests, self.sizes = 0, [], {}, {}
        self.weights = {}
        self.leaves = np.zeros(len(table), int)
        self.grow(weights * table[outcomes].notna().all(axis=1).to_numpy(), 0)

    def observed(self, name, w):
        column = self.table[name]
        if is_nominal(column):
            sizes = pd.Series(w).groupby(column, observed=True).transform("sum")
            column = column.mask(sizes < self.control["mincatsize"])
        return (w > 0) & column.notna().to_numpy()

    def searches(self, name, w):
        return self.control["missing"] == "search" and (w[~self.observed(name, w)] > 0).any()

    def test(self, name, w):
        rows, g = self.observed(name, w), transform(self.table[name])
        if self.searches(name, w):
            rows, g = w > 0, np.column_stack([np.where(rows[:, None], g, 0), ~rows])
        if w[rows].sum() <= 1:
            return None
        return statistic(*linear_statistic(g[rows], self.h[rows], w[rows]), "quadratic")

    def ranked(self, node, w):
        found = {name: test for name in self.table if (test := self.test(name, w))}
        k = len(found) if self.control["testtype"] == "bonferroni" else 1
        keys = {}
        for position, (name, (value, df)) in enumerate(found.items()):
            p = -math.expm1(k * stats.chi2.logcdf(max(value, 1e-300), df))
            self.tests[node, name] = (value, df, p)
            if p < self.control["alpha"]:
                keys[name] = (float(f"{max(p, 1.5e-154):.7g}"), -float(f"{value:.9g}"), -position)
        return sorted(keys, key=keys.get)

    def score(self, left, rows, w):
        form, h = self.control["splitstat"], self.h
        if form == "entropy":
            return entropy(h[rows], w[rows]) - sum(
                entropy(h[s], w[s]) for s in (left, rows & ~left)
            )
        if form == "gini":
            squares = [w[s] @ centred(h[s], w[s]) ** 2 for s in (rows, left, rows & ~left)]
            return np.sum(squares[0] - squares[1] - squares[2])
        return statistic(*linear_statistic(left[rows, None] * 1.0, h[rows], w[rows]), form)[0]

    def best_split(self, name, w):
        """Return the weights of the children, or None."""
        rows, x = self.observed(name, w), numbers(self.table[name])
        least = max(self.control["minbucket"], math.ceil(self.control["minprob"] * w.sum()), 1)
        sets = [goes_left(x) & rows for goes_left in candidate_sets(self.table[name][rows])]
        if self.searches(name, w):
            sets, rows = [*sets, rows, *(left | (w > 0) & ~rows for left in sets)], w > 0
        best, chosen = -1, None
        for left in sets:
            if min(w[left].sum(), w[rows & ~left].sum()) >= least - 1e-9:
                score = self.score(left, rows, w)
                if score > best * (1 + 1e-10):
                    best, chosen = score, left
        return None if chosen is None else self.place(w, chosen, rows & ~chosen)

    def place(self, w, left, right):
        holes, share = (w > 0) & ~left & ~right, w[left].sum() / w[left | right].sum()
        if self.control["missing"] == "smallresidual" and holes.any():
            losses = []
            for side in (left, right):
                mean = np.average(self.h[side], axis=0, weights=w[side])
                if self.control["priors"]:
                    mean *= self.control["priors"] / self.h.sum(axis=0)
                    mean /= mean.sum()
                losses.append(np.sum(w[holes] @ (self.h[holes] - mean) ** 2))
            share = losses[0] <= losses[1] + 1e-9
        elif self.control["missing"] != "distribute":
            share = share >= 0.5
        return w * (left + holes * float(share)), w * (right + holes * (1.0 - share))

    def grow(self, w, depth):
        self.count += 1
        node = self.count
        self.leaves[w > 0], self.sizes[node], self.weights[node] = node, w.sum(), w
        if w.sum() < self.control["minsplit"] - 1e-9 or depth >= self.control["maxdepth"]:
            return
        for name in self.ranked(node, w)[: self.control["splittry"]]:
            if children := self.best_split(name, w):
                self.splits.append((node, name))
                for child in children:
                    self.grow(child, depth + 1)
                return
