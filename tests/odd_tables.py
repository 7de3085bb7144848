"""Odd columns, holes and imputations, and what a sound tree shows on them."""

import numpy as np
import pandas as pd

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
