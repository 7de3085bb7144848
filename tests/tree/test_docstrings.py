"""The examples in the docstrings of the trees run, and print what they show."""

import doctest

import matplotlib.pyplot as plt
import pytest

import ctreemi
from ctreemi import arrays

FUNCTIONS = [
    *(getattr(arrays, name) for name in arrays.__all__),
    ctreemi.ctree,
    ctreemi.ctree_mi,
    ctreemi.ctree_stacked,
    ctreemi.stack_imputations,
    ctreemi.rescale_statistic,
    ctreemi.prune_stack_m,
    ctreemi.load,
    ctreemi.Tree,
]


@pytest.mark.parametrize("public", FUNCTIONS, ids=lambda one: f"{one.__module__}.{one.__name__}")
def test_examples(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    air = ctreemi.datasets.airquality()
    names = {}
    if public is ctreemi.Tree:  # its methods go on from the class's example
        names = {"ctreemi": ctreemi, "air": air, "tree": ctreemi.ctree("Ozone ~ .", air)}
    runner = doctest.DocTestRunner(verbose=False)
    for example in doctest.DocTestFinder().find(public, globs=names):
        runner.run(example)
    plt.close("all")
    assert runner.tries > 0
    assert runner.failures == 0
