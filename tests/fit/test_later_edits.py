"""What is remembered between fits, or shared within one, follows no later edit by the user."""

import numpy as np
import pandas as pd
import pytest

import ctreemi


def imputed_anew(table):
    return ctreemi.impute_new(ctreemi.impute(table, 3, seed=1), table, outcome=())


@pytest.mark.parametrize(
    "fit",
    [
        lambda table: ctreemi.ctree("y ~ .", table),
        lambda table: ctreemi.ctree_mi("y ~ .", table, 3, seed=1),
        lambda table: ctreemi.ctree_mi("y ~ arm | a + b", table, 3, seed=1),
        lambda table: ctreemi.ctree_stacked("y ~ .", [table, table], verbose=False),
        lambda table: ctreemi.ctree_mi("y ~ .", imputed_anew(table)),
    ],
)
@pytest.mark.filterwarnings("ignore::ctreemi.IncompleteWarning")
def test_a_tree_keeps_no_view_of_the_table(fit):
    rng = np.random.default_rng(0)
    a, noise = rng.normal(size=(2, 200))
    arm = np.where(rng.random(200) < 0.1, np.nan, rng.integers(2, size=200))
    cells = np.array([a, a + rng.normal(size=200), arm, 5 * (a > 0) + noise])
    table = pd.DataFrame(cells.T, columns=["a", "b", "arm", "y"], copy=False)
    new = table.assign(a=np.nan, arm=1.0).copy()
    tree, expected = fit(table), fit(table.copy())
    cells[:] = 0
    assert tree.n_leaves > 1
    assert tree.to_text() == expected.to_text()
    assert tree.predict(new).equals(expected.predict(new))


def test_renamed_columns_and_bad_controls_are_noticed():
    table = ctreemi.datasets.airquality()
    ctreemi.ctree("Ozone ~ Temp", table, stump=True)
    with pytest.raises(ValueError, match="True or False"):
        ctreemi.ctree("Ozone ~ Temp", table, stump=1)
    table.columns = table.columns.str.lower()
    assert ctreemi.ctree("ozone ~ .", table).splits["variable"][0] == "temp"
