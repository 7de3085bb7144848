"""The covariance of groups' means under a sampling design."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ctreemi._data.columns import Floats
from ctreemi._data.sampling import Sampling
from ctreemi._inference.equal_means import dense


def sources_of_error(totals: Any, clusters: NDArray[np.integer], sampling: Sampling) -> Any:
    """S, whose S'S is the covariance by linearisation, from these clusters' totals of the scores.

    `totals` are dense or sparse, and each column adds up to 0. Other clusters count as zeros.
    """
    sizes = np.bincount(sampling.strata)
    factors = sizes / np.maximum(sizes - 1, 1)
    if len(sizes) == 1:
        return totals * np.sqrt(factors[0])
    # Centring each cluster in its stratum would fill a matrix of the clusters by the groups.
    stratum, n = sampling.strata[clusters], len(clusters)
    scaled = totals * np.sqrt(factors[stratum])[:, None]
    averaging = sparse.csc_array(
        (sizes[stratum] ** -0.5, stratum, np.arange(n + 1)), (len(sizes), n)
    )
    centres = averaging @ scaled
    return root_of(dense(scaled.T @ scaled - centres.T @ centres))


def root_of(covariance: Floats) -> Floats:
    """S with this S'S, and no more rows than its rank."""
    values, directions = np.linalg.eigh(covariance)
    kept = values > 1e-14 * max(values[-1], 0)
    return np.asarray((directions[:, kept] * np.sqrt(values[kept])).T)
