"""`cart` on tables whose best tree is the same in every bootstrap sample."""

import itertools

import numpy as np
import pandas as pd
import pytest

import ctreemi


def design(repeats):
    """Every cell of four columns, in random order, beside one that says nothing."""
    cells = list(itertools.product(range(4), range(3), range(3), range(2))) * repeats
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.permutation(cells) * 1.0, columns=["a", "g", "b", "c"])
    return table.assign(noise=rng.normal(size=len(table)))


def draws(table, y, **options):
    """For the first tenth of the rows."""
    is_hole = np.arange(len(table)) < len(table) // 10
    holed = table.assign(g=table["g"].astype("category"), y=y.mask(is_hole))
    frames = ctreemi.impute(holed, 3, 1, method="cart", seed=1, **options)
    return np.array([frame["y"][is_hole].astype(float) for frame in frames]), y[is_hole]


@pytest.mark.parametrize("classes", [None, 2, 3, 4, 6])
def test_a_full_tree_parts_every_cell_that_differs(classes):
    table = design(100)
    y = table.eval("3 * (a == 1) + 5 * (a == 3) + 4 * (g == 1) + 2 * b * (a > 1) + 7 * c")
    if classes:
        y = (y * classes // (y.max() + 1)).astype("category")
    drawn, truth = draws(table, y)
    assert (drawn == truth.to_numpy(float)).all()


def test_a_short_tree_takes_the_best_cuts_and_no_others():
    """With so many donors, a quarter of the rows is too few to split."""
    table = design(100)
    y = table.eval("100 * (a > 1) + 10 * c * (a > 1) + 10 * (a == 1) + b")
    drawn, truth = draws(table, y, donors=700)
    assert (drawn // 10 == truth.to_numpy() // 10).all()
    assert np.mean(drawn == truth.to_numpy()) == pytest.approx(1 / 3, abs=0.05)
