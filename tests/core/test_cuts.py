"""Each way through the search for a cut, against trying every cut of the literal stack."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from samples import assert_same_tree

import ctreemi

LEAST = 2
STUMP = {"alpha": 1, "maxdepth": 1, "minprob": 0, "minsplit": 2, "minbucket": LEAST}
SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "ties": lambda rng, size: rng.integers(9, size=size) * 1.0,
    # One far value leaves the others in one bucket, with the same rounded key.
    "far value": lambda rng, size: np.where(rng.random(size) < 0.05, 1e12, rng.normal(size=size)),
}


def outcome(rng, x, classes):
    y = 0.5 * (x > 0.5) + rng.normal(size=x.shape)
    return np.digitize(y, np.linspace(-1, 1, classes - 1)) * 1.0 if classes else y


def table_of(x, y, classes):
    return pd.DataFrame(
        {"x": x, "y": pd.Categorical(y, np.arange(classes) * 1.0) if classes else y}
    )


def best_cut(x, y, classes):
    h = (y[:, None] == np.unique(y)) * 1.0 if classes else y[:, None]
    order, n, left = np.argsort(x), len(x), np.arange(1, len(x))
    sums = np.cumsum(h[order] - h.mean(axis=0), axis=0)[:-1]
    scores = (sums**2 / (h.sum(axis=0) if classes else 1)).sum(axis=1) / (left * (n - left))
    scores *= (np.diff(x[order]) > 0) & (left >= LEAST) & (n - left >= LEAST)
    return x[order][np.argmax(scores >= scores.max() * (1 - 1e-10))]


@pytest.mark.parametrize("classes", [0, 3, 4, 5])
@pytest.mark.parametrize("shape", SHAPES)
def test_one_table_on_each_side_of_every_size_limit(shape, classes):
    for n in (12, 32, 33, 64, 65, 512, 513, 3000):
        rng = np.random.default_rng(n)
        x = SHAPES[shape](rng, n)
        y = outcome(rng, x, classes)
        tree = ctreemi.ctree("y ~ x", table_of(x, y, classes), **STUMP)
        assert tree.splits["threshold"].item() == best_cut(x, y, classes)


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("n", "m"), [(1500, 2), (1500, 5), (100, 9), (30, 66)])
def test_imputations(n, m, shape, classes):
    rng = np.random.default_rng(m)
    x = SHAPES[shape](rng, (m, n))
    x = np.where(rng.random(n) < 0.5, x, x[0])
    y = outcome(rng, x, classes)
    y = np.where(rng.random(n) < 0.5, y, y[0])
    frames = [table_of(*pair, classes) for pair in zip(x, y, strict=True)]
    tree = ctreemi.ctree_stacked(
        "y ~ x", frames, scale_minsize=False, verbose=False, prune=False, **STUMP | {"alpha": 0.999}
    )
    assert tree.splits["threshold"].item() == best_cut(x.ravel(), y.ravel(), classes)


@pytest.mark.parametrize("p", [1, 4, 6])
@pytest.mark.parametrize("holes_remain", [False, True])
def test_sums_in_lanes_are_those_of_the_literal_stack(p, holes_remain):
    rng, n, m = np.random.default_rng(p), 1200, 6
    cells = rng.normal(size=(m, n, p + 1))
    cells[..., p] += np.sin(2 * cells[..., :p]).sum(axis=2)
    cells = np.where(rng.random((n, p + 1)) < 0.5, cells, cells[0])
    if holes_remain:
        cells[:, rng.random(n) < 0.1, 0] = np.nan
    frames = [pd.DataFrame(one, columns=[*"abcdef"[:p], "y"]) for one in cells]
    control = {"minsplit": 200, "minbucket": 50, "testtype": "univariate"}
    literal = ctreemi.ctree("y ~ .", pd.concat(frames).sample(frac=1, random_state=1), **control)
    with pytest.warns(ctreemi.IncompleteWarning) if holes_remain else nullcontext():
        tree = ctreemi.ctree_stacked(
            "y ~ .", frames, scale_minsize=False, verbose=False, prune=False, **control
        )
    assert tree.n_leaves > 3
    assert_same_tree(tree, literal)
