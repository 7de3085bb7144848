"""The sampling design of part of a sample, and of a bootstrap sample."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ctreemi._data.columns import Indices
from ctreemi._data.sampling import FEWEST_CLUSTERS, NO_PLAN, Sampling, SamplingPlan, read_sampling
from ctreemi._data.tables import Array
from ctreemi._tree.tree import Tree


def read_part(plan: SamplingPlan, values_of: Callable[[Any, str], Array]) -> Sampling | None:
    """With any number of clusters. The strata that have only one are pooled, which errs on the
    safe side; if there is only one such, it joins the smallest other.
    """
    sampling = read_sampling(plan, values_of, check_counts=False)
    if sampling is None:
        return None
    sizes = np.bincount(sampling.strata)
    pooled = np.argsort(sizes, kind="stable")[: max(np.count_nonzero(sizes == 1), 2)]
    if sizes.min() > 1:
        return sampling
    strata = np.where(np.isin(sampling.strata, pooled), pooled[0], sampling.strata)
    strata = np.unique(strata, return_inverse=True)[1].astype(np.int32)
    return sampling._replace(strata=strata, n_before_pooling=len(sizes))


def as_plan(sampling: Sampling | None) -> SamplingPlan:
    """In arrays, with a label of its own for each cluster."""
    if sampling is None:
        return NO_PLAN
    clusters, strata, weights = sampling.arrays
    arrays = {
        "cluster": clusters,
        "survey_weights": np.ones(len(clusters)) if weights is None else weights,
        "strata": strata[clusters],
    }
    return SamplingPlan(**{argument: arrays[argument] for argument in sampling.given})


def is_enough(sampling: Sampling | None) -> bool:
    """Whether a tree or an imputer can be fitted by this design."""
    return sampling is not None and sampling.n_clusters >= FEWEST_CLUSTERS


def name_design(tree: Tree, plan: SamplingPlan) -> None:
    """Have a tree that was given `as_plan`'s arrays remember the columns that they came from."""
    if (sampling := tree.info.sampling) is not None:
        names = {argument: plan.names.get(argument) for argument in sampling.given}
        tree.info.sampling = sampling._replace(given=names)


def resampled(sampling: Sampling, rng: np.random.Generator) -> tuple[Indices, SamplingPlan]:
    """The rows and the design of as many whole clusters as each stratum has, drawn with return."""
    counts, strata = np.bincount(sampling.strata), sampling.strata
    places = (np.cumsum(counts) - counts)[strata] + rng.integers(counts[strata])
    drawn, sizes = np.argsort(strata, kind="stable")[places], np.bincount(sampling.clusters)
    labels = np.repeat(np.arange(len(drawn)), sizes[drawn])
    shifts = np.cumsum(sizes)[drawn] - np.cumsum(sizes[drawn])
    rows = np.argsort(sampling.clusters, kind="stable")[np.arange(len(labels)) + shifts[labels]]
    plan = as_plan(sampling).of_rows(rows)
    return rows, plan._replace(cluster=labels) if sampling.has_clusters else plan
