"""The precision of leaves' means under a sampling design. docs/clusters.md gives the method."""

import numpy as np
from scipy import special

from ctreemi._data.columns import Floats, Indices
from ctreemi._data.domains import Domains
from ctreemi._data.sampling import Sampling
from ctreemi._tree.leaf_rows import LeafSample, Precision, Quantities

_Z = special.ndtri(0.975)


def design_precision(
    sample: LeafSample,
    rows: Indices,
    imputations: Indices,
    m: int,
    sampling: Sampling,
    quantities: Quantities,
    means: Floats,
) -> Precision:
    """`rows` are the sample's. It ends with imputed copies, which are from these `imputations`."""
    (leaf, weight, values), n_leaves = sample, len(means)
    share = weight / np.maximum(np.bincount(leaf, weight, n_leaves), 1e-300)[leaf]
    domains = Domains(leaf, n_leaves, sampling.clusters[rows], share, sampling)
    shows_error, most_df = domains.n_clusters > 1, domains.df
    found = Precision(*np.empty((3, *means.shape)))
    for k, quantity in enumerate(quantities(values)):
        gaps = quantity - means[leaf, k]
        totals = domains.totals(share * gaps)
        within = np.where(shows_error, domains.variances(totals), np.nan)
        between = between_imputations(leaf, share * gaps, imputations, m, n_leaves)
        widened = within * domains.inflation(totals**2) + between
        # Satterthwaite's degrees of freedom, which a few large totals bring down.
        whole = np.maximum(domains.sums(totals**2) + between, 1e-300)
        unevenness = domains.sums((totals**2 / whole[domains.domain]) ** 2) / 3
        unevenness += (between / whole) ** 2 / (m - 1)
        t = special.stdtrit(np.minimum(most_df, 1 / np.maximum(unevenness, 1e-300)), 0.975)
        found.std_error[:, k] = np.sqrt(within + between)
        found.half_width[:, k] = t * np.sqrt(widened)
        spread = np.bincount(leaf, share * gaps**2, n_leaves)
        found.effective_n[:, k] = np.divide(
            spread * (_Z / t) ** 2,
            widened,
            out=np.where(shows_error, domains.effective_clusters, np.nan),
            where=(spread > 1e-12) & (widened > 1e-12 * spread),
        )
    return found


def between_imputations(
    leaf: Indices, parts: Floats, imputations: Indices, m: int, n_leaves: int
) -> Floats:
    """Rubin's variance of each leaf's sum of these parts, of which the last are imputed."""
    first = len(parts) - len(imputations)
    sums = m * np.bincount(leaf[first:] * m + imputations, parts[first:], n_leaves * m)
    return np.asarray((1 + 1 / m) * sums.reshape(-1, m).var(axis=1, ddof=1))
