"""Small and odd tables, under every control, through all that is done with a calibrated tree."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ctreemi

NUMBERS = {
    "normal": lambda signal: signal,
    "tied": np.round,
    "constant": lambda signal: np.full(len(signal), 0.1),
    "offset": lambda signal: 1e15 + signal.round(),
    "huge": lambda signal: 1e90 * signal,
    "tiny": lambda signal: 1e-90 * signal,
    "heavy": lambda signal: np.exp(5 * signal),
    "spike": lambda signal: 1.0 * (signal == signal.max()),
}
# Each kind's borders between levels, and whether they are ordered.
CATEGORIES = {
    "binary": ([0], False),
    "rare": ([1.9], False),
    "three": ([-0.3, 2], False),
    "many": (np.linspace(-2, 2, 39), False),
    "ordered": ([-1, 0, 1], True),
}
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


def pick(rng, choices):
    return list(choices)[rng.integers(len(choices))]


def odd_column(rng, signal):
    kind = pick(rng, ["normal", "normal", *NUMBERS, *CATEGORIES])
    if kind in NUMBERS:
        return NUMBERS[kind](signal)
    borders, ordered = CATEGORIES[kind]
    levels = [f"l{k}" for k in range(len(borders) + 1)]
    return pd.Categorical.from_codes(np.digitize(signal, borders), levels, ordered)


def odd_holes(rng, cause):
    n = len(cause)
    chances = [0, 0, 0.1, 0.3, 0.3, 0.8, 1, np.arange(n) > 0, cause > 0, 0.7 * (cause > 0)]
    return rng.random(n) < pick(rng, chances)


def odd_imputations(rng, complete, holed, m):
    """Each hole gets its true value or another row's, and in some tables a few stay."""
    n, left, swapped = len(complete), pick(rng, [0, 0, 0.3]), pick(rng, [0.1, 1])
    frames, stay = [], rng.random(holed.shape) < left
    for _ in range(m):
        donors = np.where(rng.random(n) < swapped, rng.permutation(n), np.arange(n))
        fills = complete.iloc[donors].reset_index(drop=True).mask(stay)
        frames.append(holed.where(holed.notna(), fills))
    return ctreemi.Imputations.from_frames(frames, holed)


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


def check_tables(tree):
    tests, leaves = tree.tests, tree.node_table()
    assert np.isfinite(tests[["statistic", "df"]].to_numpy(float)).all()
    assert tests["p_value"].between(0, 1).all()
    assert tree.splits["fmi"].between(0, 1).all()
    assert leaves["share_imputed"].between(-1e-9, 1 + 1e-9).all()
    estimates = leaves.filter(regex="mean|share_l").to_numpy(float)
    assert np.isfinite(estimates).all()
    assert (leaves.filter(regex="share_l").to_numpy(float) >= 0).all()
    lower, upper = (leaves.filter(like=side).to_numpy(float) for side in ("lower", "upper"))
    assert not (lower > upper).any()
    assert "nan" not in str(tree)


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
        confirmation = ctreemi.confirm(tree, imputations, auxiliary=control.get("auxiliary", ()))
        assert "nan" not in str(confirmation)
    return tree.n_leaves


@pytest.mark.filterwarnings("ignore::ctreemi.IncompleteWarning", "ignore::ctreemi.ClusterWarning")
@pytest.mark.parametrize("first", range(0, 100, 25))
def test_odd_tables_give_sound_trees(first, tmp_path):
    n_leaves = [exercise(seed, tmp_path / "tree.json") for seed in range(first, first + 25)]
    assert max(n_leaves) > 2
