"""A hole that was left in place is not an imputed value."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ctreemi

M = 3
pytestmark = pytest.mark.filterwarnings("ignore:The imputations still have holes")


def imputed_table():
    """The holes of `left` stay, and those of `filled`, `twin` and `y` are imputed."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(900, 4)), columns=["left", "filled", "twin", "y"])
    table["twin"] = table["left"] + 0.7 * table["twin"]
    table["y"] += 4 * (table["left"] > 0.3) + 2 * (table["filled"] > 0)
    table = table.mask(rng.random(table.shape) < 0.2)
    return table, ctreemi.impute(table, M, method={"left": None}, seed=1)


TABLE, IMPUTED = imputed_table()


@pytest.mark.parametrize("missing", ["majority", "random", "distribute"])
def test_no_row_is_imputed_where_no_cell_is(missing):
    table = TABLE[["left", "y"]].dropna(subset="y")
    imputed = ctreemi.impute(table, M, method={"left": None}, seed=1)
    tree = ctreemi.ctree_mi("y ~ left", imputed, missing=missing, seed=1)
    assert tree.n_leaves > 1
    assert_allclose(tree.node_table()["share_imputed"], 0, atol=1e-12)
    assert "-0%" not in str(tree)


@pytest.mark.parametrize(
    ("control", "is_led_by_a_fill"),
    [
        ({"maxdepth": 1}, False),
        ({"maxdepth": 2}, TABLE["filled"].isna()),
        ({"maxdepth": 1, "maxsurrogate": 1}, TABLE["left"].isna() & TABLE["twin"].isna()),
    ],
)
def test_only_the_fills_on_a_path_count(control, is_led_by_a_fill):
    tree = ctreemi.ctree_mi("y ~ .", IMPUTED, **control)
    assert tree.splits["variable"].tolist() == ["left", "filled", "filled"][: tree.n_leaves - 1]
    leaves = np.concatenate([tree.apply(frame) for frame in IMPUTED])
    is_imputed = pd.Series(np.tile(TABLE["y"].isna() | is_led_by_a_fill, M))
    assert_allclose(tree.node_table()["share_imputed"], is_imputed.groupby(leaves).mean())
