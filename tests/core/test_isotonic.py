import numpy as np
import pytest
from scipy.optimize import isotonic_regression

from ctreemi._core import kernels


@pytest.mark.parametrize("n", [1, 2, 7, 300])
@pytest.mark.parametrize("trend", [-2, 0, 2])
def test_the_falling_fit_is_scipy_s(n, trend):
    rng = np.random.default_rng(n)
    values = (rng.random(n) + np.linspace(0, trend, n)).round(1)
    weights = rng.integers(1, 9, n).astype(float)
    expected = isotonic_regression(values, weights=weights, increasing=False).x
    assert kernels.falling_fit(values, weights) == pytest.approx(expected, abs=1e-12)


def test_each_value_needs_a_weight():
    with pytest.raises(ValueError, match="differ in length"):
        kernels.falling_fit(np.ones(3), np.ones(2))
