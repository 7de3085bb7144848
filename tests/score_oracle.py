"""The calibrated rule's tests, cuts and leaves, in plain NumPy. Every array spans the whole table.

A path is a list of conditions: a predictor's name, and a function from its codes to a mask.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from hole_oracle import Holes, Variable, codes, guess_side
from scipy import linalg, optimize, stats

BEND = 0.6


class Study:
    """An incomplete table with its imputations, and the roles of its columns."""

    def __init__(self, table, frames, outcomes, predictors, auxiliary=(), blocks=None):
        self.given = table, frames, outcomes, predictors, auxiliary
        self.frames, self.n, self.blocked = frames, len(table), blocks is not None
        self.blocks = np.zeros(self.n, int) if blocks is None else blocks
        self.outcomes = [Variable(table[name], "y") for name in outcomes]
        self.x = {name: Variable(table[name], "x") for name in predictors}
        others = [Variable(table[name], "auxiliary") for name in auxiliary]
        variables = [*self.outcomes, *self.x.values(), *others]
        self.features = [feature for one in variables for feature in one.features()]
        self.has_outcome = np.any([y.seen for y in self.outcomes], axis=0)
        self.holes = {x: Holes(x, self.features, self.has_outcome) for x in self.x.values()}
        self.holes |= {y: Holes(y, self.features, np.ones(self.n, bool)) for y in self.outcomes}

    def for_leaves(self):
        """There, the blocks may explain holes too."""
        table, frames, outcomes, predictors, auxiliary = self.given
        if not self.blocked or self.blocks.max() >= 12:
            return self
        table = table.assign(block=pd.Categorical(self.blocks))
        return Study(table, frames, outcomes, predictors, [*auxiliary, "block"], self.blocks)

    def sides(self, path):
        """The sure rows; and by predictor, those that fail only it and those that lack only it."""
        meets = {}
        for name, rule in path:
            x = self.x[name]
            meets[x] = meets.get(x, x.seen) & rule(x.values)
        near = {}
        for x in meets:
            rest = np.all([self.has_outcome, *(meets[v] for v in meets if v is not x)], axis=0)
            near[x] = rest & x.seen & ~meets[x], rest & ~x.seen
        return np.all([self.has_outcome, *meets.values()], axis=0), near

    def is_soft(self, x, path):
        for depth in range(1, len(path) + 1):
            sure, near = self.sides(path[:depth])
            if x in near and not (
                near[x][1].sum() > 0.05 * sure.sum() and sure[sure | near[x][0]].mean() >= 0.08
            ):
                return False
        return True

    def members(self, path):
        """Imputations x rows."""
        masks = np.ones((len(self.frames), self.n), bool)
        for name, rule in path:
            masks &= [rule(codes(frame[name])) for frame in self.frames]
        return masks

    def overlap(self, variables):
        """The power of the product of their chances that matches the count of whole rows."""
        if len(variables) < 2:
            return 1
        product = np.prod([self.holes[x].chance for x in variables], axis=0)[self.has_outcome]
        whole, power = np.all([self.has_outcome, *(x.seen for x in variables)], axis=0).sum(), 1
        for _ in range(3):
            slope = np.average(np.log(product), weights=product**power)
            power += np.log(whole / np.sum(product**power)) / slope
            power = np.clip(power, 1 / len(variables), 2)
        return power


def capped(weights, factors):
    return weights * np.minimum(factors, 50 * stats.gmean(factors[weights != 0]))


class Regression:
    """Weighted least squares on the blocks' constants and further columns. Weights have signs."""

    def __init__(self, weights, blocks):
        firm = np.bincount(blocks, weights) > 0.25 * np.bincount(blocks, np.abs(weights))
        self.weights, self.n_added = weights * firm[blocks], 0
        self.design = np.eye(len(firm))[blocks][:, firm]

    def residual(self, values):
        weighted = self.design.T * self.weights
        left = values - self.design @ np.linalg.solve(weighted @ self.design, weighted @ values)
        size = np.abs(self.weights)
        return left * (size @ left**2 > 1e-9 * (size @ values**2))

    def add(self, values):
        left = self.residual(values)
        is_firm = self.weights @ left**2 > 0.25 * np.abs(self.weights) @ left**2
        if is_firm:
            self.design, self.n_added = np.column_stack([self.design, left]), self.n_added + 1
        return is_firm


class Scores:
    """One outcome's weights w, residuals r, whitened scores z, and shares of their variance."""

    def __init__(self, node, regression, h):
        self.regression, self.w, self.r = regression, regression.weights, regression.residual(h)
        self.u = self.w[:, None] * self.r
        values, vectors = np.linalg.eigh(self.u.T @ self.u)
        kept = values > 1e-9 * values.max()
        self.whitener = vectors[:, kept] / np.sqrt(values[kept])
        self.z, self.rank = self.u @ self.whitener, kept.sum()
        self.n = np.count_nonzero(self.w)
        self.free = self.n - regression.n_added
        self.sizes = np.sum(self.z**2, axis=1)
        self.v = self.sizes.copy()
        for block in np.unique(node.study.blocks[node.sure & (self.w != 0)]):
            rows = node.sure & (node.study.blocks == block)
            self.v[rows] = self.sizes[rows].sum() * self.w[rows] ** 2 / np.sum(self.w[rows] ** 2)
        self.v /= max(self.rank, 1)

    def tails(self, kurtosis, skew, df=1):
        """What is added to the second and third cumulants, for a g with these moments."""
        own_kurtosis = self.n * np.sum(self.sizes**2) - self.rank * (self.rank + 2)
        own_skew = self.n * np.sum((self.sizes @ self.z) ** 2)
        fourth = max(kurtosis * own_kurtosis, 0)
        all_third = (skew + df * (df - 1)) * (own_skew + self.rank * (self.rank - 1))
        return fourth / self.n, (12 * fourth + 6 * skew * own_skew + 4 * all_third) / self.n


class Part(NamedTuple):
    weight: float
    value: float
    df: float
    doubt: float = 0
    heavy_second: float = 0
    heavy_third: float = 0


def combined(parts, ceiling):
    """The statistic, df and p-value of a weighted sum of quadratic forms."""
    if not parts:
        return np.nan, np.nan, np.nan
    weight, value, df, doubt, heavy_second, heavy_third = np.transpose(parts)
    mean = weight @ df
    statistic = weight @ value / (1 + 0.25 * (weight @ doubt) / mean)
    stretched = statistic * (2 * ceiling + min(statistic, ceiling)) / (2 * ceiling + mean + 2)
    tails = []
    for heavy in (0, 1):
        second = weight**2 @ (2 * df + heavy * heavy_second)
        third = weight**3 @ (8 * df + heavy * heavy_third)
        shape, scale = 4 * second**3 / third**2, third / (2 * second)
        tails.append(stats.gamma.sf(stretched, shape, mean - shape * scale, scale))
    return statistic, mean, max(tails)


def sidak(p_value, count):
    return stats.binom.sf(0, count, p_value)


def level_parts(x, scores, change=None):
    """Each level's sum of z, less what a common mean explains. The screen gives no `change`."""
    g = (x.values[:, None] == np.arange(x.levels)) * 1.0
    g = g[:, scores.v @ g > 1e-9]
    v, df = scores.v @ g, g.shape[1] - 1
    if not df:
        return []
    sizes = ((scores.v if change is None else scores.w) @ g / np.sqrt(v))[:, None]

    def form(z):
        sums = g.T @ z / np.sqrt(v)[:, None]
        left = sums - sizes @ np.linalg.lstsq(sizes, sums)[0]
        return np.sum(left**2) * (scores.free - 1) / scores.n

    if change is None:
        return [Part(1, form(scores.z), df * scores.rank)]
    skew = np.sum(1 / v) - len(v) ** 2
    tails = scores.tails(skew - 2 * df, skew, df)
    return [Part(1, form(scores.z), df * scores.rank, form(change), *tails)]


def rank_or_code(x):
    return np.nan_to_num(x.values if x.levels else x.ranks)


def centred_variances(scores, blocks):
    in_block = np.bincount(blocks, scores.w != 0)[blocks]
    return scores.v * in_block / np.maximum(in_block - 1, 1) * (scores.n - 1) / (scores.free - 1)


def within_blocks(part, x, scores, change, blocks):
    g = scores.regression.residual((x.values[:, None] == np.arange(x.levels)) * 1.0)
    covariance = g.T * centred_variances(scores, blocks) @ g
    inverse, rank = linalg.pinvh(covariance, rtol=1e-9, return_rank=True)
    value, doubt = (np.trace(z.T @ g @ inverse @ (g.T @ z)) for z in (scores.z, change))
    return part._replace(value=value, df=rank * scores.rank, doubt=doubt)


def rank_parts(x, scores, change, blocks):
    v = centred_variances(scores, blocks)
    line = scores.regression.residual(rank_or_code(x))
    if not scores.regression.add(line):
        return
    for weight, g in ((1, line), (BEND, scores.regression.residual(rank_or_code(x) ** 2))):
        if g.any():
            g = g / np.sqrt(v @ g**2)
            tails = scores.tails(v.sum() * (v @ g**4) - 3, v.sum() * (v @ g**3) ** 2)
            value, doubt = np.sum((g @ scores.z) ** 2), np.sum((g @ change) ** 2)
            yield Part(weight, value, scores.rank, doubt, *tails)


def line_and_bend(x, weights):
    """Orthonormal polynomials of the rank, as coefficients of 1, x and x^2. The bend may be 0."""
    powers = np.vander(rank_or_code(x), 3, increasing=True)
    count = min(len(np.unique(powers[weights > 0, 1])), 3)
    triangle = np.linalg.qr(powers[:, :count] * np.sqrt(weights)[:, None], mode="r")
    coefficients = np.zeros((3, 3))
    coefficients[:count, :count] = np.linalg.inv(triangle)
    return powers, coefficients[:, 1:]


class Node:
    def __init__(self, study, path, for_estimates=False):
        self.study, self.path = study, path
        self.sure, near = study.sides(path)
        self.incomplete = [x for x in near if not x.complete]
        near = {x: near[x] for x in self.incomplete if study.is_soft(x, path)}
        self.by_size = 1 / (1 + (self.sure.sum() / 1000) ** 2)
        self.by_size *= self.by_size >= 0.2
        reached = np.any([self.sure, *(a | b for a, b in near.values())], axis=0)
        few = study.blocked and self.sure.sum() < 30 * len(set(study.blocks[reached]))
        self.softness = 1 if for_estimates else self.by_size * (not few)
        sure = self.sure
        self.guesses = {
            x: (outside, lacking, guess_side(study.features, x, sure, sure | outside, lacking))
            for x, (outside, lacking) in near.items()
        }

    def h(self, y, values):
        if y.levels:
            return (values[:, None] == (np.arange(y.levels) if y.levels > 2 else 1)) * 1.0
        known = y.values[self.sure & y.seen]
        reach = 3 * known.std()
        return np.nan_to_num(values - known.mean()).clip(-reach, reach)[:, None]

    def membership(self, usable, steadied):
        weights, scale = 1.0 * self.sure, 1
        for x, (outside, lacking, chance) in self.guesses.items():
            having, odds = self.sure | outside, self.study.holes[x].odds
            n_lacking, n_having = chance @ (lacking & usable), chance @ (having & usable)
            if n_lacking and n_having:
                share = self.softness * min(1, 3 * n_having / n_lacking)
                odds = odds * share * n_lacking / (chance * odds @ (having & usable))
                weights += share * chance * lacking + odds * (self.sure - chance) * having
                explained = np.average(chance, weights=chance * having)
                scale += odds * (1 - explained * steadied)
        return weights * usable / scale

    def causes(self, x):
        """The predictors' features that the holes depend on, and the roles of all their causes."""

        def terms_of(variables):
            return [term for one in variables for term in self.study.holes[one].terms]

        def features_in(terms):
            found = {id(term.factors[0]): term.factors[0] for term in terms if "x" in term.roles}
            incomplete = [key for key in found if not found[key].of.complete]
            return [found[key] for key in found if key not in incomplete[2:]][:8]

        terms = terms_of([*self.incomplete, x])
        if any("y" in term.roles for term in terms):
            terms += terms_of(cause.of for cause in features_in(terms))
        return features_in(terms), set().union(*(term.roles for term in terms))

    def remedy(self, x):
        causes, roles = self.causes(x)
        if "auxiliary" in roles:
            return "weight"
        if roles != {"x", "y"}:
            return None
        return "weight" if any(cause.of is x for cause in causes) else "adjust"

    def selection(self, variables, factor):
        explained = [x for x in dict.fromkeys(variables) if self.study.holes[x].terms]
        factors = [np.ones(self.study.n), *(factor(self.study.holes[x]) for x in explained)]
        return np.prod(factors, axis=0) ** self.study.overlap(explained)

    def adjusters(self, causes):
        degree = 1 + (self.sure.sum() >= 150) + (self.sure.sum() >= 600)
        for variable, values in causes:
            yield from (values ** (k + 1) for k in range(degree))
            yield 1.0 * ~variable.seen

    def scores(self, present, x=None):
        """By outcome, the most complete first. Without x, there is no remedy."""
        remedy, found, earlier = x and self.remedy(x), {}, []
        causes = self.causes(x)[0] if remedy else []
        for y in sorted(self.study.outcomes, key=lambda y: -y.seen.sum()):
            weights = self.membership(present & y.seen, steadied=remedy != "weight")
            for variable in (cause.of for cause in causes):
                weights = weights * np.where(variable.seen, 1, self.by_size)
            if remedy == "weight":
                balance = self.selection([*self.incomplete, x], lambda holes: holes.balance)
                weights = capped(weights, balance)
            if any("auxiliary" in term.roles for term in self.study.holes[y].terms):
                weights = capped(weights, self.study.holes[y].balance)
            regression = Regression(weights, self.study.blocks)
            for column in [*self.adjusters(causes if remedy == "adjust" else []), *earlier]:
                regression.add(column)
            found[y] = Scores(self, regression, self.h(y, y.values))
            earlier += list(found[y].r.T * (found[y].w != 0))
        return found

    def full_test(self, x):
        parts, ceiling, blocks = [], 0, self.study.blocks
        for y, scores in self.scores(x.seen, x).items():
            if not scores.rank:
                continue
            plain = self.sure & x.seen & y.seen
            unweighted = plain[:, None] * (scores.r - scores.r[plain].mean(axis=0))
            change = (scores.u - unweighted * scores.w.sum() / plain.sum()) @ scores.whitener
            change *= self.remedy(x) == "weight"
            ceiling += scores.rank * (scores.free - 1)
            if x.levels <= 2:
                parts += rank_parts(x, scores, change, blocks)
            elif self.study.blocked:
                unblocked = level_parts(x, scores, change)
                parts += [within_blocks(part, x, scores, change, blocks) for part in unblocked]
            else:
                parts += level_parts(x, scores, change)
        return combined(parts, ceiling)

    def screen(self, x):
        if self.study.blocked:
            return self.full_test(x)
        outside = [outside for outside, _, _ in self.guesses.values()]
        parts, ceiling = [], 0
        for scores in self.scores(~np.any([np.zeros_like(x.seen), *outside], axis=0)).values():
            if not scores.rank:
                continue
            ceiling += scores.rank * max(scores.v @ x.seen * scores.free - 1, 1)
            if x.levels > 2:
                parts += level_parts(x, scores)
                continue
            powers, coefficients = line_and_bend(x, scores.v * x.seen)
            for weight, g in zip((1, BEND), (powers @ coefficients).T * x.seen, strict=True):
                value = np.sum((g @ scores.z) ** 2) * (scores.free - 1) / scores.n
                parts += [Part(weight, value, scores.rank)] * int(g.any())
        return combined(parts, ceiling)

    def outlook(self, x):
        """Each row's largest |w|, and its scores for all outcomes."""
        found = self.scores(x.seen, x)
        size = np.max([np.abs(scores.w) for scores in found.values()], axis=0)
        return size, np.hstack([found[y].u for y in self.study.outcomes])

    def aimed_scores(self, x):
        """The g and h that go together most in the observed rows, as imputations x rows."""
        size, u = self.outlook(x)
        filled = np.array([codes(frame[x.name]) for frame in self.study.frames])
        if x.levels:
            totals = np.bincount(rank_or_code(x).astype(int), size, x.levels)
            g = np.eye(x.levels)[filled.astype(int)] / np.sqrt(np.where(totals, totals, np.inf))
        else:
            knots = np.argsort(x.values)[np.arange(32) * (x.seen.sum() - 1) // 31]
            ranks = np.where(x.seen, x.ranks, np.interp(filled, x.values[knots], x.ranks[knots]))
            ranks = ranks.clip(x.ranks[size > 0].min(), x.ranks[size > 0].max())
            g = ranks[..., None] ** [0, 1, 2] @ line_and_bend(x, size)[1] * np.sqrt([1, BEND])
        h = [
            np.hstack([self.h(y, codes(frame[y.name])) for y in self.study.outcomes])
            for frame in self.study.frames
        ]
        norms = np.where(u.any(axis=0), np.linalg.norm(u, axis=0), np.inf)
        links = (u / norms).T @ g[0]
        of_h = links @ links[np.linalg.norm(links, axis=1).round(9).argmax()]
        return g @ (of_h @ links), h / norms @ of_h

    def pooled_test(self, x):
        """The one-sided p-value by Rubin's rules, and the fraction of missing information."""
        members, m = self.study.members(self.path), len(self.study.frames)
        copy, row = np.nonzero(members)
        pair = np.column_stack([scores[members] for scores in self.aimed_scores(x)])
        blocks = Regression(np.ones(len(row)), self.study.blocks[row])
        g, h = blocks.residual(pair).T
        within = (g @ g / m) * (h @ h / m) / (len(row) / m - blocks.design.shape[1])
        between = (1 + 1 / m) * np.bincount(copy, g * h).var(ddof=1)
        fmi = between / (within + between)
        df = min((m - 1) / max(fmi, 1e-9) ** 2, 1e7)
        return stats.t.sf(g @ h / m / np.sqrt(within + between), df), fmi

    def best_cut(self, x, minbucket=7):
        """The rows left of the cut, among those that count; and its share beyond chance."""
        size, u = self.outlook(x)
        rows = size > 0
        weights, values, h = size[rows] / size.sum(), x.values[rows], u[rows] / size[rows, None]
        h = h - weights @ h
        inverse = np.linalg.pinv(h.T * weights @ h, rcond=1e-9, hermitian=True)
        first, *rest = distinct = np.unique(values)
        if x.levels:
            sets = [(first, *more) for k in range(len(rest)) for more in combinations(rest, k)]
            lefts = np.array([np.isin(values, one) for one in sets])
        else:
            lefts = values <= distinct[:-1, None]
        sums, left = lefts * weights @ h, lefts @ weights
        shares = np.sum(sums @ inverse * sums, axis=1) / (left * (1 - left))
        n_stacked = self.study.members(self.path).sum()
        least = max(minbucket * len(self.study.frames), np.ceil(0.01 * n_stacked))
        shares[np.minimum(left, 1 - left) * n_stacked < least - 1e-9] = -np.inf
        by_chance = (0.75 * x.levels or 3) * h.shape[1] * np.sum(weights**2)
        return rows, lefts[shares.argmax()], shares.max() - by_chance

    def estimate(self, y, quantity, split_variables):
        """A leaf's mean of a function of y; its variance, df, effective n, and spread."""
        study, m = self.study, len(self.study.frames)
        chance = np.ones(study.n) if y.complete else rising_shares(study.holes[y].chance, y.seen)
        least = np.min([chance, *(study.holes[x].chance for x in split_variables)], axis=0)
        support = np.minimum(least / min(6 / np.sqrt(study.n), 0.5), 1)
        weights = self.membership(y.seen, steadied=False)
        weights = capped(weights, self.selection(self.incomplete, lambda holes: 1 / holes.chance))
        weights = weights * support / np.where(y.seen, chance, 1)
        weights /= weights.sum()
        n_observed, values = 1 / np.sum(weights**2), quantity(np.nan_to_num(y.values))
        filled = quantity(np.array([codes(frame[y.name]) for frame in study.frames]))
        members = study.members(self.path)
        filling = members * (1 - support) / members.sum()
        weights *= 1 - filling.sum()
        own = weights @ values + np.sum(filling * filled)
        mean = (n_observed * own + 10 * filled[members].mean()) / (n_observed + 10)
        by_copy = filling * (filled - mean)
        by_row = weights * (values - mean) + by_copy.sum(axis=0)
        between = (1 + 1 / m) * np.var(m * by_copy.sum(axis=1), ddof=1)
        variance = by_row @ by_row + between
        n = 1 / np.sum((weights + filling.sum(axis=0)) ** 2)
        df = variance**2 / max(np.sum(by_row**4) / 3 + between**2 / (m - 1), 1e-300)
        spread = weights @ (values - mean) ** 2 + np.sum(filling * (filled - mean) ** 2)
        return mean, variance, min(df, n - 1), n, spread


def rising_shares(chance, seen):
    """The isotonic regression of being seen on its modelled chance."""
    groups = pd.Series(seen * 1.0).groupby(chance.round(12))
    fitted = optimize.isotonic_regression(groups.mean(), weights=groups.size()).x
    return fitted[groups.ngroup()]
