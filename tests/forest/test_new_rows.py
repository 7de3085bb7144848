"""The kernels that draw for a new row's holes and find its neighbours, against plain algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from ctreemi._core import kernels

DRAWS = 20
STEPS = DRAWS * kernels.N_STEPS_PER_DRAW
NORMALS = special.ndtri((np.arange(STEPS) + 0.5) / STEPS)


def test_draws_follow_the_normal_given_the_known_columns():
    rng, n = np.random.default_rng(0), 4000
    widths = np.array([1, 3, 1, 2, 1, 1])
    holes = np.array([True, True, False, True, True, False])
    unknown, root = holes.repeat(widths), rng.normal(size=(9, 30))
    covariance = root @ root.T / 30
    means, scales, offsets = rng.uniform(0.4, 0.9, (3, 9))
    known = np.where(unknown, 0, rng.normal(size=9))
    draws = kernels.draw_for_holes(
        (widths, widths > 1, widths.astype(np.int32)),
        np.linalg.inv(covariance),
        *(means, scales, offsets, NORMALS),
        *(np.tile(one, (n, 1)) for one in (known, holes, holes)),
        np.arange(n, dtype=np.uint64),
    )
    first, three, two, last = draws.reshape(n, 4, DRAWS).swapaxes(0, 1).reshape(4, -1)
    slopes = covariance[:, ~unknown] @ np.linalg.inv(covariance[~unknown][:, ~unknown])
    centre, spread = slopes @ known[~unknown], covariance - slopes @ covariance[~unknown]
    assert_allclose([first.mean(), last.mean()], centre[[0, 7]], atol=0.005)
    assert_allclose(np.cov(first, last), spread[[0, 7]][:, [0, 7]], atol=0.015)
    for drawn, own in ((three, slice(1, 4)), (two, slice(5, 7))):
        levels = (np.eye(own.stop - own.start) - means[own]) / scales[own]
        densities = stats.multivariate_normal(centre[own], spread[own, own]).logpdf(levels)
        chances = special.softmax(offsets[own] + densities)
        assert_allclose(np.bincount(drawn.astype(int)) / len(drawn), chances, atol=0.003)


@pytest.mark.parametrize("n", [1, 7, 1500])
def test_neighbours_and_their_quantiles_are_those_of_a_full_table_of_weights(n):
    rng, sizes = np.random.default_rng(n), [1, 3, 40, 200]
    of_rows = [rng.integers(-1, size, n) for size in sizes]  # -1 is out of the bag
    members = [
        np.flatnonzero(x == k) for x, size in zip(of_rows, sizes, strict=True) for k in range(size)
    ]
    company = kernels.LeafCompany(
        np.concatenate(members).astype(np.int32),
        np.cumsum([0, *map(len, members)]),
        np.cumsum([0, *sizes]),
        n,
    )
    leaves = np.array([rng.integers(-1, size, 60) for size in sizes], np.int32)
    leaves[:, 5] = -1
    shared = (np.array(of_rows)[:, None] == leaves[..., None]) & (leaves[..., None] >= 0)
    table = np.sum(shared / shared.sum(axis=2, keepdims=True).clip(1), axis=0)
    shares = np.array([0.5, 0, 0.25, 0.9, 1])
    found = zip(company.each(leaves), company.quantile_rows(leaves, shares), table, strict=True)
    for (rows, weights), quantiles, wanted in found:
        assert_array_equal(np.sort(rows), own := np.flatnonzero(wanted))
        assert_allclose(weights, wanted[rows])
        places = wanted[own].cumsum().searchsorted(shares * wanted.sum() - 1e-10)
        assert_array_equal(quantiles, own[places] if len(own) else -1)
    with pytest.raises(ValueError, match="no such leaf"):
        company.quantile_rows(np.ones_like(leaves), shares)
