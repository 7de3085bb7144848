"""One grower grows many trees, and tests a node without growing one."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import mixed_table, with_holes

from ctreemi._core import kernels
from ctreemi._data.encoding import encode_table
from ctreemi._tree.controls import read_controls

N = 300
TABLE = with_holes(mixed_table(0, N))
WEIGHTS = [*np.random.default_rng(0).poisson(1, (3, N)).astype(float), np.zeros(N), None]
SEEDS = range(1, 1 + len(WEIGHTS))


def grower_for(control, selector=None):
    return kernels.TreeGrower(
        kernels.Columns(encode_table(TABLE.drop(columns="y")), N, 1),
        kernels.Columns(encode_table(TABLE[["y"]]), N, 1),
        read_controls(control),
        selector or kernels.TestSelector(),
    )


def as_bytes(trees):
    return [[np.asarray(part).tobytes() for part in tree] for tree in trees]


CONTROLS = [
    {},
    {"mtry": 2, "maxvar": 2, "alpha": 0.5},
    {"maxsurrogate": 2, "nodesize": 100},
    {"testtype": "montecarlo", "nresample": 99},
]


@pytest.mark.parametrize("control", CONTROLS, ids=str)
def test_a_tree_does_not_depend_on_those_before_it(control):
    grower = grower_for(control)
    together = grower.grow(WEIGHTS, SEEDS)
    with ThreadPoolExecutor(2) as pool:
        alone = list(pool.map(lambda w, seed: grower.grow([w], [seed])[0], WEIGHTS, SEEDS))
    assert as_bytes(together) == as_bytes(alone)
    assert len({tree.nodes.tobytes() for tree in together}) == len(WEIGHTS)


@pytest.mark.parametrize("control", CONTROLS, ids=str)
def test_a_node_s_tests_are_those_of_a_tree_s_root(control):
    grower = grower_for(control)
    (tree,) = grower.grow(WEIGHTS[:1], [7])
    found = grower.test_node(WEIGHTS[0], 7)
    for name in found.dtype.names:
        assert_array_equal(found[name], tree.tests[0][name])
    assert np.isnan(grower.test_node(np.zeros(N))["p_value"]).all()


def test_parts_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="Expected 300 values"):
        grower_for({}).grow([np.ones(3)], [0])
    with pytest.raises(ValueError, match="differ in their rows"):
        grower_for({}, kernels.CalibratedSelector(kernels.Columns([], 5, 1)))
    with pytest.raises(TypeError, match="only the base"):
        grower_for({}, kernels.SelectorKind()).grow([None], [0])
