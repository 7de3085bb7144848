"""What is remembered between fits, or shared within one, follows no later edit by the user."""

import pickle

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


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_tree_keeps_no_view_of_arrays(order, weighted):
    air = ctreemi.datasets.airquality()
    x = np.array(air[["Solar.R", "Wind", "Temp"]], float, order=order)
    given = [x, np.array(air["Ozone"], float), np.linspace(1, 2, len(x))]

    def fit(x, y, weights):
        return ctreemi.arrays.ctree_mi(
            x, y, 5, survey_weights=weights if weighted else None, seed=1
        )

    tree, expected = fit(*given), fit(*(array.copy() for array in given))
    for array in given:
        array[:] = 1
    new = np.array([[200, 5, np.nan], [200, np.nan, 90]])
    assert tree.to_text() == expected.to_text()
    assert tree.predict(new).tolist() == expected.predict(new).tolist()


@pytest.mark.parametrize(
    "fit",
    [
        lambda air: ctreemi.ctree("Ozone ~ .", air),
        lambda air: ctreemi.ctree_stacked(
            "Ozone ~ .", ctreemi.impute(air, 3, seed=1), verbose=False
        ),
        lambda air: ctreemi.ctree_mi("Ozone ~ .", air, 3, seed=1),
        lambda air: ctreemi.ctree_mi("Ozone ~ Wind + Temp", air, 3, cluster="Day", seed=1),
        lambda air: ctreemi.ctree_mi("Surv(Ozone, Day > 5) ~ Wind + Temp", air, 3, seed=1),
        lambda air: ctreemi.ctree_mi("Ozone ~ Wind | Temp + Solar.R", air, 3, seed=1),
    ],
)
def test_a_tree_can_be_pickled_after_any_use(fit):
    air = ctreemi.datasets.airquality()
    tree = fit(air)

    def use(one):
        return str(one), one.node_table().to_csv(), one.predict(air).to_csv(), one.report()

    expected = use(tree)
    assert use(pickle.loads(pickle.dumps(tree))) == expected


def test_a_forest_can_be_pickled_after_any_use():
    air = ctreemi.datasets.airquality()
    forest = ctreemi.cforest("Ozone ~ .", air, 20, seed=1)

    def use(one):
        results = one.predict(air), one.predict_quantiles(air), one.variable_importance()
        return [result.to_csv() for result in results]

    expected = use(forest)
    assert use(pickle.loads(pickle.dumps(forest))) == expected
