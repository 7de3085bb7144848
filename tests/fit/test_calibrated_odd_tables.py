"""Small and odd tables, under every control, through all that is done with a calibrated tree."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from odd_tables import check_tables, odd_column, odd_holes, odd_imputations, pick

import ctreemi

CONTROLS = [
    {"testtype": "univariate"},
    {"splitstat": "maximum"},
    {"minprob": 0.3},
    {"maxdepth": 2},
    {"maxvar": 1},
    {"mtry": 1},
    {"splittry": 5},
    {"intersplit": True},
    {"multiway": True},
    {"maxsurrogate": 2},
    {"mincatsize": 3},
    {"missing": "random"},
    {"missing": "distribute"},
    {"missing": "smallresidual"},
    {"splitstat": "gini"},
    {"splitstat": "entropy"},
]
# What the odd tables may rightly be refused for.
REFUSALS = (
    "no row with a value|constant within every block|needs one outcome|needs a nominal outcome"
    "|excludes multiway|blocks centres every statistic"
)


def odd_controls(rng, table, outcome):
    n, y = len(table), table["y"]
    control = {"alpha": pick(rng, [0.05, 0.5, 0.999]), "maxdepth": 6}
    if rng.random() < 0.6:
        control |= {"minsplit": pick(rng, [0, 2]), "minbucket": pick(rng, [0, 1, 3])}
    for _ in range(rng.integers(3)):
        control |= pick(rng, CONTROLS)
    # Within blocks, the search for a set of many levels against many classes takes minutes.
    n_classes = sum(table[name].nunique() for name in ("y", "y2") if table[name].dtype != float)
    if rng.random() < 0.2 and n_classes < 10:
        control["blocks"] = np.arange(n) * 2 // pick(rng, [3, 5, 80])
    if rng.random() < 0.3:
        control["auxiliary"] = "extra"
    ordered = [name for name in ("a", "b") if getattr(table[name].dtype, "ordered", False)]
    if ordered and rng.random() < 0.5:
        control["scores"] = {ordered[0]: [0, 1, 5, 1e6]}
    if outcome == "y" and rng.random() < 0.3:
        if y.dtype == float:
            control["ytrafo"] = lambda y: np.column_stack([np.sign(y), y, y])
        elif y.dropna().nunique() == len(y.cat.categories):
            control["priors"] = dict.fromkeys(y.cat.categories, 1 / len(y.cat.categories))
    return control


def odd_case(seed):
    rng = np.random.default_rng(seed)
    n = pick(rng, [2, 3, 4, 7, 15, 40, 40, 120, 120, 300, 700])
    x = rng.normal(size=(4, n))
    y = ((x[:3] > 0).sum(axis=0) - 1.5) + pick(rng, [0, 0.5]) * rng.normal(size=n)
    signals = dict(zip(["a", "b", "c", "extra", "y", "y2"], [*x, y, y + x[3]], strict=True))
    complete = pd.DataFrame({name: odd_column(rng, signal) for name, signal in signals.items()})
    complete = complete.assign(time=np.exp(y).round(1) + 0.1, event=1.0 * (x[3] < rng.normal()))
    holes = {name: odd_holes(rng, pick(rng, [y, y + x[2], y + x[3]])) for name in complete}
    if rng.random() < 0.6:
        holes |= dict.fromkeys(["y", "time", "event"], np.zeros(n, bool))
    holed = complete.mask(pd.DataFrame(holes))
    outcome = pick(rng, ["y", "y", "y", "y + y2", "Surv(time, event)"])
    imputations = odd_imputations(rng, complete, holed, pick(rng, [2, 3] * 8 + [66]))
    return f"{outcome} ~ a + b + c", holed, imputations, odd_controls(rng, holed, outcome)


def exercise(seed, path):
    """Return the tree's number of leaves, or 0 if the table was refused."""
    formula, holed, imputations, control = odd_case(seed)
    try:
        tree = ctreemi.ctree_mi(formula, imputations, seed=1, **control)
    except ValueError as error:
        assert re.search(REFUSALS, str(error)), error
        return 0
    check_tables(tree)
    predicted = pd.DataFrame(tree.predict(holed))
    assert formula.startswith("Surv") or predicted.notna().all(axis=None)
    tree.save(path)
    loaded = ctreemi.load(path)
    assert str(loaded) == str(tree)
    pd.testing.assert_frame_equal(pd.DataFrame(loaded.predict(holed)), predicted)
    if tree.n_leaves > 1:
        pruned = tree.prune(tree.splits["node_id"].iloc[-1])
        check_tables(pruned)
        assert_allclose(*(one.node_table()["effective_n"].sum() for one in (pruned, tree)))
        auxiliary, blocks = control.get("auxiliary", ()), control.get("blocks")
        confirmation = ctreemi.confirm(tree, imputations, auxiliary=auxiliary, fixed=blocks)
        assert "nan" not in str(confirmation)
    return tree.n_leaves


@pytest.mark.filterwarnings("ignore::ctreemi.IncompleteWarning", "ignore::ctreemi.ClusterWarning")
@pytest.mark.parametrize("first", range(0, 100, 25))
def test_odd_tables_give_sound_trees(first, tmp_path):
    n_leaves = [exercise(seed, tmp_path / "tree.json") for seed in range(first, first + 25)]
    assert max(n_leaves) > 2
