"""Calls from many threads at once give what they give one by one."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from samples import mixed_table, with_holes
from threadpoolctl import threadpool_info

import ctreemi

TABLE = with_holes(mixed_table(0, 600, ["y", "k"]))
SHARED = ctreemi.impute(TABLE, 4, seed=1)
TREE = ctreemi.ctree_mi("y ~ . - k", SHARED)
JOBS = [
    lambda seed: ctreemi.ctree("k ~ .", TABLE[seed:], maxsurrogate=2, mtry=4, seed=seed).tests,
    lambda seed: (
        ctreemi.ctree("y ~ .", TABLE, testtype="montecarlo", nresample=30, seed=seed).tests
    ),
    lambda seed: ctreemi.ctree_stacked("y + k ~ .", SHARED, 2 + seed % 3, verbose=False).tests,
    lambda seed: ctreemi.ctree_mi("y ~ .", TABLE, 3, seed=seed, n_jobs=2).node_table(),
    lambda seed: ctreemi.impute(TABLE, 1, 2, method="cart", seed=seed)[0],
    lambda seed: TREE.predict(TABLE[seed:], SHARED),
    lambda seed: ctreemi.confirm(TREE, TABLE, 3, seed=seed).splits,
]


@pytest.fixture
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def test_threads_give_the_serial_results(frequent_switches):
    def run(number):
        return JOBS[number % len(JOBS)](number).to_csv()

    blas = threadpool_info()
    with ThreadPoolExecutor(12) as pool:
        together = list(pool.map(run, range(70)))
    assert together == list(map(run, range(70)))
    assert threadpool_info() == blas
