"""A new kind of outcome needs its own classes and a place in the list of kinds, and no more."""

from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import circmean

import ctreemi
from ctreemi._tree.info import Info
from ctreemi._tree.leaf_rows import LeafSample, Precision
from ctreemi._tree.responses import kinds
from ctreemi._tree.responses.base import Response, Summary


class Direction(Response):
    """An angle, for which -3.1 and 3.1 are close."""

    methods_sentences = ("The angle entered by its cosine and sine.",)

    @staticmethod
    def claims(variable):
        return variable.name == "angle"

    def h(self, values, weight):
        return np.vstack([np.cos(values), np.sin(values)])

    def summarise(self, rows):
        leaf, weight, values = rows.sample(self.columns)
        x, y = (np.bincount(leaf, weight * one) for one in self.h(values, weight))
        size = np.bincount(leaf, weight)
        return Headings(self, np.arctan2(y, x), np.hypot(x, y) / size)

    def read_summary(self, saved):
        return Headings(self, saved["prediction"], saved["length"])


@dataclass(frozen=True, eq=False)
class Headings(Summary):
    length: np.ndarray

    def text(self, leaf):
        return f"heading {self.prediction[leaf]:.2f}"

    def table_columns(self, suffix):
        return {f"heading{suffix}": self.prediction, f"length{suffix}": self.length}

    def saved_fields(self):
        return {"prediction": self.prediction, "length": self.length}


@pytest.fixture
def winds(monkeypatch):
    """The angle is near 0 or near pi by the sign of x. As a number, its mean would be 0."""
    monkeypatch.setattr(kinds, "KINDS", [Direction, *kinds.KINDS])
    rng = np.random.default_rng(1)
    x, z = rng.normal(size=(2, 300))
    angle = np.angle(np.exp(1j * (np.pi * (x > 0) + rng.normal(0, 0.2, 300))))
    return pd.DataFrame({"x": x, "z": np.where(z > 1, np.nan, z), "angle": angle})


@pytest.mark.parametrize("fit", [ctreemi.ctree, ctreemi.ctree_mi])
def test_a_new_kind_fits_prints_predicts_and_saves(winds, fit, tmp_path):
    tree = fit("angle ~ x + z", winds, seed=1, maxdepth=1)
    expected = winds["angle"].groupby(winds["x"] > 0).transform(circmean, np.pi, -np.pi)
    assert_allclose(tree.predict(winds), expected)
    assert f"heading {expected[0]:.2f}" in str(tree)
    assert "The angle entered by its cosine and sine." in tree.report()
    assert tree.variable_importance(winds, seed=1)["x"] > 1
    assert ctreemi.confirm(tree, winds, m=2, seed=1).confirmed == [1]

    tree.save(tmp_path / "tree.ctreemi")
    loaded = ctreemi.load(tmp_path / "tree.ctreemi")
    assert str(loaded) == str(tree)
    assert loaded.node_table()["length"].equals(tree.node_table()["length"])
    assert_allclose(loaded.predict(winds), expected)
    figure = loaded.plot()
    assert f"heading {expected[0]:.2f}" in [text.get_text() for text in figure.axes[0].texts]
    plt.close(figure)


def test_a_new_kind_stands_beside_another_outcome(winds):
    tree = ctreemi.ctree("angle + side ~ x", winds.assign(side=winds["x"] > 0), maxdepth=1)
    assert {"heading_angle", "class_side"} <= set(tree.node_table())
    assert tree.predict(winds)["side"].tolist() == (winds["x"] > 0).tolist()


def test_a_kind_of_fit_chooses_the_rows_and_errors_of_its_leaves():
    class ThreeRows:
        row_weight = 1

        def sample(self, columns):
            values = np.array([column.values[:3] for column in columns])
            return LeafSample(np.zeros(3, int), np.array([3.0, 2.0, -1.0]), values)

        sample_for_means = sample

        def precision(self, columns, quantities, means):
            return Precision(*(np.full(means.shape, value) for value in (0.5, 100.0, 0.25)))

    class Weighted(Info):
        has_intervals = True

        def leaf_rows(self, structure):
            return ThreeRows()

    table = pd.DataFrame({"y": [1.0, 2.0, 1.0, 9.0], "k": list("abab"), "x": range(4)})
    grown = ctreemi.ctree("y + k ~ x", table)
    leaf = ctreemi.Tree(grown.structure, Weighted(**vars(grown.info))).node_table().iloc[0]
    assert leaf[["mean_y", "lower_y", "upper_y", "share_k_a"]].tolist() == [1.5, 1, 2, 0.5]
    assert leaf["lower_k_a"] == pytest.approx(0.4038, abs=1e-4)  # Wilson's, for 50 of 100


def test_a_saved_tree_keeps_every_control(tmp_path, monkeypatch):
    tree = ctreemi.ctree("Ozone ~ .", ctreemi.datasets.airquality())
    marks = [f"mark {i}" for i in range(len(tree.info.controls))]
    monkeypatch.setattr(tree.info, "controls", tree.info.controls._make(marks))
    monkeypatch.setattr("ctreemi._io.saved.trees.check_tree", lambda *parts: None)  # refuses marks
    tree.save(tmp_path / "tree.ctreemi")
    assert list(ctreemi.load(tmp_path / "tree.ctreemi").info.controls) == marks
