"""The small kernels that look at a table before a fit, against NumPy and pandas."""

import itertools

import numpy as np
import pandas as pd
import pytest

from ctreemi._core import kernels

nan, inf = np.nan, np.inf


def with_holes(values, rate, rng):
    return np.where(rng.random(values.shape) < rate, nan, values)


@pytest.mark.parametrize(
    "values", [[], [nan, nan], [nan, 2, nan, 2], [0, nan, 3, 3], [-inf, 1], [inf, inf, nan]]
)
def test_a_glance_at_numbers(values):
    values = np.array(values, float)
    seen = values[~np.isnan(values)]
    holes, first, varies, has_inf, sizes = kernels.glance_at(values, 0)
    np.testing.assert_array_equal(holes, np.flatnonzero(np.isnan(values)))
    np.testing.assert_equal(first, np.append(seen, nan)[0])
    assert (varies, has_inf, sizes) == (len(set(seen)) > 1, np.isinf(seen).any(), [])
    assert kernels.count_nan(values) == len(values) - len(seen)


def test_a_glance_at_codes():
    values = kernels.codes_as_floats(np.array([3, -1, 0, 3], np.int8))
    np.testing.assert_array_equal(values, [3, nan, 0, 3])
    assert kernels.glance_at(values, 5)[-1] == [1, 0, 0, 2, 0]
    with pytest.raises(ValueError, match="not one of its levels"):
        kernels.glance_at(values, 3)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "?"])
def test_matches_are_counted_in_a_strided_column(dtype):
    rng = np.random.default_rng(0)
    cells, rows = rng.integers(3, size=90).astype(dtype)[::-3], rng.integers(30, size=(2, 4, 32))
    assert kernels.count_matches(cells, rows) == (cells[rows[0]] == cells[rows[1]]).sum(1).tolist()
    with pytest.raises(ValueError, match="outside"):
        kernels.count_matches(cells[:20], rows)


def test_a_measurement_has_a_fraction_at_either_end():
    cases = [[-0.5, 1], [nan, 2.5], [1, 0.5, 2], [inf, nan], []]
    assert [kernels.is_measured(np.array(x, float)) for x in cases] == [True] * 2 + [False] * 3
    assert not kernels.is_measured(pd.array([0.5]))


def test_only_strided_columns_are_copied():
    table = np.random.default_rng(0).normal(size=(2500, 2))
    arrays = [table[:, 0], table[:, 1].copy(), table[::-1, 1]]
    found = kernels.unstrided(arrays)
    np.testing.assert_array_equal(found, arrays)
    assert found[1] is arrays[1]
    assert all(one.flags.c_contiguous for one in found)


@pytest.mark.parametrize(("stride", "most"), [(1, 1000), (3, 7), (500, 5)])
def test_complete_rows(stride, most):
    rng = np.random.default_rng(0)
    table = with_holes(rng.normal(size=(4, 100)), 0.2, rng)
    expected = pd.DataFrame(table.T[::stride]).dropna().to_numpy()[:most].T
    np.testing.assert_array_equal(kernels.complete_rows(list(table), stride, most), expected)


@pytest.mark.parametrize("p", [3, 40])
def test_correlations_and_their_inflation(p):
    table = 1e6 + np.random.default_rng(p).normal(size=(p, 101)).cumsum(axis=0)
    expected = np.corrcoef(table) + 1e-3 * np.eye(p)
    np.testing.assert_allclose(kernels.ridged_correlations(table, 1e-3), expected, atol=1e-9)
    largest = np.linalg.inv(expected).diagonal().max()
    assert kernels.largest_inflation(expected) == pytest.approx(largest)
    table[0] = 0.1
    assert not kernels.ridged_correlations(table, 0)[0, 1:].any()
    assert kernels.largest_inflation(np.ones((p, p))) == inf
    assert np.isnan(kernels.largest_inflation(kernels.ridged_correlations(table * 1e200, 0)))


@pytest.mark.parametrize(("n", "stride", "rate"), [(40, 1, 0.5), (700, 1, 0.2), (700, 3, 0.6)])
def test_near_copies_are_those_of_pairwise_correlations(n, stride, rate):
    rng = np.random.default_rng(n)
    x = rng.normal(size=n)
    noise = np.linspace(0, 0.07, 12)[:, None] * rng.normal(size=(12, n))
    early_noise = np.where(np.arange(n) < 32, 0.15, 0) * rng.normal(size=n)
    late_noise = np.where(np.arange(n) > n - 8, 2, 0) * rng.normal(size=n)
    table = np.array([*(x + noise), 5 - 3 * x, x + early_noise, x + late_noise, np.full(n, 0.1)])
    table = with_holes(table, rate, rng)
    r = pd.DataFrame(table.T[::stride]).corr(min_periods=10).abs().to_numpy()
    pairs = list(itertools.combinations(range(len(table)), 2))
    expected = [pair for pair in pairs if r[pair] > 0.999]
    assert 0 < len(expected) < len(pairs) / 2
    assert kernels.near_copies(list(table), stride, 0.999, 10) == expected


def test_chain_distances():
    rng = np.random.default_rng(0)
    fills, earlier = rng.normal(size=(30, 6)), rng.normal(size=(30, 4))
    expected = np.sum((fills[:, :4] - earlier) ** 2), np.sum(np.diff(fills[:, :4]) ** 2)
    assert kernels.chain_distances(fills, earlier) == pytest.approx(expected)
    with pytest.raises(ValueError, match="some of the chains"):
        kernels.chain_distances(earlier, fills)


@pytest.mark.parametrize("sign", [1, -1])
def test_an_empty_tail_is_found_wherever_its_rows_lie(sign):
    x = np.random.default_rng(0).normal(size=1000)
    for source in (x, np.sort(x), np.sort(x)[::-1]):
        asked = np.where(sign * source > 2, nan, 1.5)
        assert kernels.screen_for_skips([asked], [x[::-1] / 2, source], 1000) == [(0, 1)]
