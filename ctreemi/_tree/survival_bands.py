"""The 95% bands and the counts of a leaf's Kaplan-Meier curve. docs/trees.md gives the method."""

import numpy as np
from scipy import special

from ctreemi._data.columns import Floats, Indices
from ctreemi._data.domains import Domains
from ctreemi._data.sampling import Sampling
from ctreemi._data.survival import RiskSets
from ctreemi._tree.leaf_rows import TracedSample
from ctreemi._tree.responses.base import Curve

_Z = special.ndtri(0.975)
_FEW_CLUSTERS = 30  # degrees of freedom, below which a band is widened


def banded_curve(traced: TracedSample, own: Indices) -> Curve:
    """Of the leaf whose terms are at these positions."""
    weight, rows = traced.weight[own], traced.rows[own]
    time, event, *start = traced.values[:, own]
    sets = RiskSets.of(time, *start)
    survival = np.cumprod(1 - sets.hazards(event, weight), dtype=np.float64)
    influence = _Influence(sets, event, weight)
    df = np.inf
    if traced.sampling is not None:
        within, df = _design_variance(influence, rows, weight, traced.sampling)
    elif traced.has_counts or np.allclose(np.bincount(_renumbered(rows), weight), 1):
        within = influence.greenwood
    else:
        within = influence.squared_totals(rows)
    between = _between_imputations(influence, traced.imputations[own], traced.m)
    margin = _margin(within.clip(0), between, df, traced.m)
    counts = traced.counts[own]
    at_risk, censored = sets.at_risk(counts).round(8), sets.leaving(counts * (1 - event)).round(8)
    events = round(float(counts @ event), 8)
    return Curve(sets.times, survival, events, *_log_log(survival, margin), at_risk, censored)


class _Influence:
    """Each term's influence on the log of the curve, at every time.

    It is a + b G(t), where G is Greenwood's sum, and a and b change only when the term enters and
    leaves. So sums over those changes do the work of a table of terms by times.
    """

    def __init__(self, sets: RiskSets, event: Floats, weight: Floats) -> None:
        at_risk, events = sets.at_risk(weight), sets.leaving(weight * event)
        left = at_risk - events
        inverse = np.divide(1, left, out=np.zeros(len(left)), where=left > 1e-9 * at_risk)
        self.greenwood = total = np.cumsum(sets.hazards(event, weight) * inverse)
        entries = np.zeros(len(event), np.intp) if sets.entries is None else sets.entries
        before = 0 if sets.entries is None else total[entries]
        self._when = np.append(entries, sets.exits)
        self._a = np.append(
            -weight * before, weight * (total[sets.exits] - event * inverse[sets.exits])
        )
        self._b = np.append(weight, -weight)

    def squared_totals(self, unit: Indices, factor: Floats | float = 1.0) -> Floats:
        """The sum over units of factor x (the unit's total)^2. Both are given for each term."""
        units = np.tile(unit.astype(np.intp), 2)
        order = np.argsort(units * len(self.greenwood) + self._when, kind="stable")
        is_first = np.diff(units[order], prepend=units.min() - 1) != 0
        first = np.flatnonzero(is_first)[np.cumsum(is_first) - 1]
        steps = np.array([self._a[order], self._b[order]])
        running = np.cumsum(steps, axis=1) - steps
        a0, b0 = before = running - running[:, first]
        a1, b1 = before + steps
        factors = np.tile(np.broadcast_to(factor, len(unit)), 2)[order]
        aa, ab, bb = (
            np.bincount(self._when[order], factors * change, len(self.greenwood)).cumsum()
            for change in (a1 * a1 - a0 * a0, a1 * b1 - a0 * b0, b1 * b1 - b0 * b0)
        )
        return np.asarray(aa + self.greenwood * (2 * ab + self.greenwood * bb))


def _design_variance(
    influence: _Influence, rows: Indices, weight: Floats, sampling: Sampling
) -> tuple[Floats, float]:
    """With its degrees of freedom. With one stratum, it is the infinitesimal jackknife."""
    clusters = sampling.clusters[rows].astype(np.intp)
    strata = sampling.strata[clusters].astype(np.intp)
    size = np.bincount(sampling.strata)[strata]
    factor = size / np.maximum(size - 1, 1) * (1 - 1 / sampling.n_clusters)
    variance = influence.squared_totals(clusters, factor)
    variance -= influence.squared_totals(strata, factor / size)
    df = Domains(np.zeros(len(rows), np.intp), 1, clusters, weight / weight.sum(), sampling).df[0]
    if sampling.has_clusters and df < _FEW_CLUSTERS:
        # One cluster's total is 0 by construction, and shows no error.
        return variance * (1 + 1 / df if np.ptp(clusters) else np.nan), float(df)
    return variance, np.inf


def _between_imputations(influence: _Influence, imputations: Indices, m: int) -> Floats:
    """Rubin's variance between imputations, each of whose curves is linearised about the mean."""
    if m == 1:
        return np.zeros(len(influence.greenwood))
    is_copy = imputations >= 0
    squares = influence.squared_totals(imputations, is_copy.astype(np.float64))
    squares -= influence.squared_totals(is_copy.astype(np.intp), np.where(is_copy, 1 / m, 0.0))
    return np.asarray((1 + 1 / m) * m**2 / (m - 1) * squares.clip(0))


def _margin(within: Floats, between: Floats, df: float, m: int) -> Floats:
    """Half the width of the interval for the log of the curve."""
    total = within + between
    inverse_df = 1 / df + (between / np.maximum(total, 1e-300)) ** 2 / max(m - 1, 1)
    quantile, is_wider = np.full(len(total), _Z), inverse_df > 1e-9
    quantile[is_wider] = special.stdtrit(1 / inverse_df[is_wider], 0.975)
    return np.asarray(quantile * np.sqrt(total))


def _log_log(survival: Floats, margin: Floats) -> tuple[Floats, Floats]:
    """Once the curve is 0, the band runs from 0 to its last upper bound."""
    inside = (survival > 0) & (survival < 1)
    lower, upper, share = survival.copy(), survival.copy(), survival[inside]
    power = np.exp(np.minimum(margin[inside] / -np.log(share), 700))
    lower[inside], upper[inside] = share**power, share ** (1 / power)
    upper[survival <= 0] = np.append(1.0, upper[survival > 0])[-1]
    return lower, upper


def _renumbered(rows: Indices) -> Indices:
    return np.unique(rows, return_inverse=True)[1]
