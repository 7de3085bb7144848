"""A large table's subtrees grow on packed copies, which must change nothing.

The policy "random" rules packing out. Given to a column with no holes, it has no other effect.
"""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import OUTCOMES, assert_same_tree, formula_for, mixed_table, with_holes

import ctreemi

UNPACKED = {"flag": "random"}
INCOMPLETE = ["x", "count", "g", "o", "skew"]


def assert_same_leaves(tree, other):
    assert tree.n_leaves > 30
    assert_same_tree(tree, other)
    pd.testing.assert_frame_equal(tree.node_table(), other.node_table())
    rows, same = (
        np.sort(one.structure.members, order=["row", "first", "mask"]) for one in (tree, other)
    )
    assert rows[["row", "first", "mask"]].tolist() == same[["row", "first", "mask"]].tolist()
    assert_allclose(np.sort(rows["weight"]), np.sort(same["weight"]))


@pytest.mark.parametrize("kind", ["numeric", "nominal", "two"])
@pytest.mark.parametrize(("n", "m"), [(40_000, 3), (3000, 70)])
def test_imputations(kind, n, m):
    table = with_holes(mixed_table(1, n, OUTCOMES[kind]), 0.3, columns=[*INCOMPLETE, "y", "k"])
    data = formula_for(OUTCOMES[kind]), ctreemi.impute(table, m, 1, seed=1)
    assert_same_leaves(
        ctreemi.ctree_stacked(*data, prune=False),
        ctreemi.ctree_stacked(*data, prune=False, missing=UNPACKED),
    )


@pytest.mark.parametrize("policy", ["majority", "search", "distribute", "smallresidual"])
@pytest.mark.parametrize("control", [{}, {"multiway": True}, {"mtry": 3, "intersplit": True}])
def test_one_weighted_table_with_holes(policy, control):
    table = with_holes(mixed_table(2, 30_000), 0.1, columns=INCOMPLETE)
    options = {"weights": np.arange(30_000) % 3, "alpha": 0.9, "seed": 1, **control}
    missing = dict.fromkeys(INCOMPLETE, policy)
    assert_same_leaves(
        ctreemi.ctree("y ~ .", table, missing=missing, **options),
        ctreemi.ctree("y ~ .", table, missing=missing | UNPACKED, **options),
    )
