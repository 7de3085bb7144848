"""The conditional inference tree, as literally as NumPy allows: it forms V and tries every cut."""

import itertools
import math

import numpy as np
import pandas as pd
from scipy import stats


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


class Oracle:
    def __init__(self, table, outcomes, weights=None, **control):
        self.control = {
            "alpha": 0.05, "minsplit": 20, "minbucket": 7, "minprob": 0.01, "splittry": 2,
            "maxdepth": math.inf, "testtype": "bonferroni", "splitstat": "quadratic",
        } | control  # fmt: skip
        self.table = table.drop(columns=outcomes).reset_index(drop=True)
        self.h = np.hstack([transform(table[name]) for name in outcomes])
        weights = np.ones(len(table)) if weights is None else np.asarray(weights, float)
        self.count, self.splits, self.tests, self.sizes = 0, [], {}, {}
        self.leaves = np.zeros(len(table), int)
        self.grow(weights * table[outcomes].notna().all(axis=1).to_numpy(), 0)

    def observed(self, name, w):
        return (w > 0) & self.table[name].notna().to_numpy()

    def test(self, name, w):
        rows = self.observed(name, w)
        if w[rows].sum() <= 1:
            return None
        g = transform(self.table[name])[rows]
        return statistic(*linear_statistic(g, self.h[rows], w[rows]), "quadratic")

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

    def best_split(self, name, w):
        """Return the weights of the children, or None."""
        rows, x = self.observed(name, w), numbers(self.table[name])
        least = max(self.control["minbucket"], math.ceil(self.control["minprob"] * w.sum()), 1)
        best, chosen = -1, None
        for goes_left in candidate_sets(self.table[name][rows]):
            left = goes_left(x) & rows
            if min(w[left].sum(), w[rows & ~left].sum()) >= least:
                t, v = linear_statistic(left[rows, None] * 1.0, self.h[rows], w[rows])
                score = statistic(t, v, self.control["splitstat"])[0]
                if score > best * (1 + 1e-10):
                    best, chosen = score, left
        return None if chosen is None else self.place(w, chosen, rows & ~chosen)

    def place(self, w, left, right):
        left = ~right if w[left].sum() >= w[right].sum() else left
        return w * left, w * ~left

    def grow(self, w, depth):
        self.count += 1
        node = self.count
        self.leaves[w > 0], self.sizes[node] = node, w.sum()
        if w.sum() < self.control["minsplit"] or depth >= self.control["maxdepth"]:
            return
        for name in self.ranked(node, w)[: self.control["splittry"]]:
            if children := self.best_split(name, w):
                self.splits.append((node, name))
                for child in children:
                    self.grow(child, depth + 1)
                return
