"""The sums behind a confirmation's means, against NumPy's own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ctreemi._core import kernels
from ctreemi._data.domains import renumbered


def test_the_moments_of_groups_with_signed_weights():
    rng = np.random.default_rng(0)
    group, h, w = rng.integers(-1, 3, 203), rng.normal(1e4, 1, (2, 203)), rng.normal(1, 1, 203)
    used, share, scores, means, products, squares, overall = kernels.group_moments(group, h, w, 3)
    assert_array_equal(used, np.flatnonzero(group >= 0))
    assert_allclose(overall, np.cov(h[:, used], aweights=abs(w[used])))
    for g in range(3):
        own, mean = group == g, np.average(h, axis=1, weights=w * (group == g))
        parts = w[own] / w[own].sum()
        errors = (h[:, own] - mean[:, None]) * parts
        assert_allclose(means[g], mean, rtol=1e-13)
        assert_allclose(share[own[used]], parts)
        assert_allclose(scores[:, own[used]], errors, atol=1e-10)
        assert_allclose(products[g], errors @ errors.T)
        assert_allclose(squares[g], parts @ parts)
    with pytest.raises(ValueError, match="do not fit"):
        kernels.group_moments(group, h, w, 2)


@pytest.mark.parametrize("size", [300, 10**12])
def test_codes_are_renumbered_in_order(size):
    codes = np.random.default_rng(0).integers(size, size=100).repeat(2)
    distinct, places = renumbered(codes, size)
    assert distinct.tolist() == sorted(set(codes.tolist()))
    assert_array_equal(distinct[places], codes)
