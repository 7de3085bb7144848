"""Small and odd tables, with a model in each node or a sampling design."""

import re

import numpy as np
import pandas as pd
import pytest
from odd_tables import NUMBERS, check_tables, odd_column, odd_holes, odd_imputations, pick

import ctreemi

# What the odd tables may rightly be refused for.
REFUSALS = "no row with a value|does not vary"
pytestmark = pytest.mark.filterwarnings("ignore::ctreemi.CtreemiWarning")


def odd_outcome(rng, family, signal):
    if family == "gaussian":
        return NUMBERS[pick(rng, ["normal", *NUMBERS])](signal)
    if family == "poisson":
        return rng.poisson(np.exp(signal + pick(rng, [-4, 0, 0, 20]))).astype(float)
    return 1.0 * (signal > pick(rng, [0, 0, 2, -9, 9]))


def odd_design(rng, n):
    clusters = pick(rng, [np.arange(n), np.arange(n) % 6, np.minimum(np.arange(n), 7)])
    weights = pick(rng, [rng.uniform(1, 3, n), np.exp(8 * rng.normal(size=n)), np.arange(n) % 3])
    design = {"cluster": clusters, "survey_weights": weights * pick(rng, [1, 1e-60, 1e60])}
    design["strata"] = clusters % 2
    return {name: design[name] for name in pick(rng, [["cluster"], ["survey_weights"], design])}


def odd_case(rng, family):
    """Without noise, a term separates the outcome's classes."""
    n = pick(rng, [2, 4, 9, 15, 40, 40, 120, 120, 300])
    a, b, arm, age = rng.normal(size=(4, n))
    signal = np.sign(arm) * np.sign(a) + (a > 0) + pick(rng, [0, 0.5]) * rng.normal(size=n)
    columns = {name: odd_column(rng, x) for name, x in [("a", a), ("b", b), ("age", age)]}
    complete = pd.DataFrame(columns).assign(
        arm=pick(rng, [1.0 * (arm > 0), odd_column(rng, arm)]),
        y=odd_outcome(rng, family, signal),
        time=np.exp(-signal).round(pick(rng, [0, 3])) + 0.1,
        exposure=pick(rng, [0.1, 0.1, 30]) * rng.normal(size=n),
    )
    holed = complete.copy()
    for name in rng.choice(complete.columns, rng.integers(4), replace=False):
        holed[name] = holed[name].mask(odd_holes(rng, signal))
    control = {"alpha": pick(rng, [0.05, 0.5, 0.999]), "maxdepth": 3}
    if rng.random() < 0.6:
        control |= {"minsplit": 2, "minbucket": pick(rng, [0, 1, 3])}
    return holed, odd_imputations(rng, complete, holed, 2), control


def check_coefficients(tree):
    table = tree.coefficients
    assert not np.isinf(table[["estimate", "std_error"]]).any(axis=None)
    assert (table["note"] != "")[table[["estimate", "std_error"]].isna().any(axis=1)].all()
    assert not (table["lower"] > table["upper"]).any()
    assert table["p_value"].dropna().between(0, 1).all()
    assert tree.tests["p_value"].between(0, 1).all()
    assert "nan" not in str(tree)


def exercise(grow, check, holed, imputations, design, path):
    """Return the tree's number of leaves, or 0 if the table was refused."""
    try:
        tree = grow()
    except ValueError as error:
        assert re.search(REFUSALS, str(error)), error
        return 0
    check(tree)
    predicted = pd.DataFrame(tree.predict(holed))
    assert tree.info.formula.startswith("Surv") or predicted.notna().all(axis=None)
    tree.save(path)
    loaded = ctreemi.load(path)
    assert str(loaded) == str(tree)
    pd.testing.assert_frame_equal(pd.DataFrame(loaded.predict(holed)), predicted)
    if tree.n_leaves > 1:
        check(tree.prune(tree.splits["node_id"].iloc[-1]))
        assert "nan" not in str(ctreemi.confirm(tree, imputations, **design))
    return tree.n_leaves


def exercise_model(seed, family, path):
    rng = np.random.default_rng(seed)
    holed, imputations, control = odd_case(rng, family)
    outcome = "Surv(time, y)" if family == "cox" else "y"
    terms = pick(rng, ["arm", "arm", "arm + age", "arm + a", "arm + offset(exposure)"])
    control |= {"family": family, "parm": pick(rng, [None, "arm"]), "seed": 1}
    design = odd_design(rng, len(holed)) if len(holed) > 8 and rng.random() < 0.4 else {}
    fit = pick(rng, [ctreemi.ctree, ctreemi.ctree_stacked, ctreemi.ctree_mi, ctreemi.ctree_mi])
    fit = ctreemi.ctree_mi if design else fit

    def grow():
        data = holed if fit is ctreemi.ctree else imputations
        return fit(f"{outcome} ~ {terms} | a + b", data, **control, **design)

    return exercise(grow, check_coefficients, holed, imputations, design, path)


def exercise_design(seed, path):
    rng = np.random.default_rng(seed)
    holed, imputations, control = odd_case(rng, "binomial")
    if len(holed) < 9:
        return 0
    outcome, design = pick(rng, ["y", "age", "Surv(time, y)"]), odd_design(rng, len(holed))

    def grow():
        return ctreemi.ctree_mi(
            f"{outcome} ~ a + b + arm", imputations, seed=1, **control, **design
        )

    return exercise(grow, check_tables, holed, imputations, design, path)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "cox"])
def test_odd_tables_give_sound_model_trees(family, tmp_path):
    assert max(exercise_model(seed, family, tmp_path / "tree.json") for seed in range(20)) > 2


def test_odd_designs_give_sound_trees(tmp_path):
    assert max(exercise_design(seed, tmp_path / "tree.json") for seed in range(15)) > 2
