"""A tree's sampling design in its saved form."""

from typing import Any

import numpy as np

from ctreemi._data.sampling import ARGUMENTS, Sampling
from ctreemi._tree.info import Info
from ctreemi._tree.sampled import LeafCoverage, Sampled
from ctreemi._tree.structure import Structure


def pack_sampled(sampled: Sampled) -> dict[str, Any]:
    given, n_clusters, n_strata, _ = sampled
    return {"given": dict(given), "n_clusters": n_clusters, "n_strata": n_strata}


def unpack_sampled(saved: dict[str, Any]) -> Sampled:
    sampled = Sampled(saved["given"], saved["n_clusters"], saved["n_strata"])
    _expect(sampled.given and sampled.given.keys() <= set(ARGUMENTS))
    _expect(all(isinstance(name, str | None) for name in sampled.given.values()))
    _expect(all(isinstance(count, int) and count > 0 for count in sampled[1:3]))
    # Pooling is not stored, but too few clusters to go round prove it.
    return sampled._replace(is_pooled=sampled.n_clusters < 2 * sampled.n_strata)


def pack_design(structure: Structure, info: Info, with_rows: bool) -> dict[str, Any] | None:
    """The rows' clusters and strata are held as numbers, never as their labels."""
    if info.sampled is None:
        return None
    saved = pack_sampled(info.sampled) | {"n_weightless": info.n_weightless}
    if with_rows and info.sampling is not None:
        clusters, strata, weights = info.sampling.arrays
        saved["rows"] = {"clusters": clusters, "strata": strata, "weights": weights}
    elif (coverage := info.coverage(structure)) is not None:
        saved["leaves"] = {"n_clusters": coverage.n_clusters, "weight_share": coverage.weight_share}
    return saved


def restore_design(saved: dict[str, Any], structure: Structure, info: Info) -> None:
    """`structure` has been checked."""
    sampled, info.n_weightless = unpack_sampled(saved), saved["n_weightless"]
    _expect(isinstance(info.n_weightless, int))
    if not len(structure.members):
        coverage = LeafCoverage(saved["leaves"]["n_clusters"], saved["leaves"]["weight_share"])
        _expect(all(x.shape == structure.leaves.shape and x.dtype == float for x in coverage))
        _expect(np.all((coverage.weight_share > 0) & np.isfinite(coverage.weight_share)))
        info.saved_sampled, info.saved_coverage = sampled, coverage
        return
    clusters, strata, weights = (saved["rows"][key] for key in ("clusters", "strata", "weights"))
    n = len(structure.outcomes[0].values)
    for codes, length, count in (
        (clusters, n, sampled.n_clusters),
        (strata, sampled.n_clusters, min(sampled.n_strata, sampled.n_clusters)),
    ):
        _expect(codes.shape == (length,) and codes.dtype == np.int32)
        _expect(0 <= codes.min() <= codes.max() < count)
    if weights is not None:
        _expect(weights.shape == (n,) and weights.dtype == float and np.isfinite(weights).all())
        _expect(weights.min() >= 0 and weights[structure.members["row"]].all())
    before = sampled.n_strata if strata.max() + 1 < sampled.n_strata else None
    info.sampling = Sampling(clusters, strata, weights, sampled.given, before)


def _expect(holds: object) -> None:
    if not holds:
        raise ValueError("something is wrong with its sampling design")
