from html.parser import HTMLParser

import numpy as np
import pandas as pd
from samples import mixed_table, with_holes

import ctreemi
from ctreemi import plots

NAME = "<i>a long name for $\\bad{x}$</i>"
TABLE = with_holes(mixed_table(0, 900, ["y", "k"])).rename(columns={"g": NAME})
TABLE[NAME] = TABLE[NAME].cat.rename_categories(
    ["<script>", "$\\x$", "=1+1", "it's", "a long label " * 3]
)


def test_the_other_plots_are_written(tmp_path):
    table = TABLE.drop(columns="k")
    imputations, options = ctreemi.impute(table, 3, seed=1), {"m": 3, "seed": 1}
    confirmation = ctreemi.discover_confirm("y ~ .", table, **options).confirmation
    for plot, subject in [
        (plots.patterns, table),
        (plots.traces, imputations),
        (plots.distributions, imputations),
        (plots.confirmation, confirmation),
        (plots.stability, ctreemi.stability("y ~ .", table, 3, **options)),
        (plots.sensitivity, ctreemi.sensitivity("y ~ .", table, {"y": [0, 1]}, **options)),
    ]:
        figure = plot(subject, tmp_path / "plot.pdf")
        assert (tmp_path / "plot.pdf").read_bytes().startswith(b"%PDF")
        assert figure.axes[0].has_data()
    intervals = [line.get_xdata() for line in plots.confirmation(confirmation).axes[0].lines]
    assert np.allclose(intervals[0], confirmation.splits[["lower", "upper"]].iloc[0])


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.sources += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_stands_alone_and_keeps_labels_as_text(tmp_path):
    tree = ctreemi.ctree_mi("y ~ . - k", TABLE, 3, seed=1)
    ctreemi.write_report(tree, tmp_path / "report.html")
    report = Page((tmp_path / "report.html").read_text("utf-8"))
    for page in (report, Page(tree._repr_html_())):
        assert page.tags.isdisjoint({"script", "i"})
        assert NAME in page.text
    assert [source[:5] for source in report.sources if source[0] != "#"] == ["data:"]
    assert "chained equations" in report.text


def test_a_study_plot_keeps_every_level_as_text(tmp_path):
    levels = {"price": ["$\\x$", "free"] * 2, "kind": ["a", "a", None, None]}
    summary = pd.DataFrame(levels | {"measure": "ari", "method": "m", "mean": 0.5, "mcse": 0.1})
    figure = plots.study(summary, "ari", "price", "kind", tmp_path / "study.png")
    assert len(figure.axes) == 2
    assert [one.get_text() for one in figure.axes[1].get_xticklabels()] == [r"\$\x\$", "free"]


def test_a_confirmations_plot_names_its_exact_level():
    air = ctreemi.datasets.airquality().dropna()
    found = ctreemi.confirm(ctreemi.ctree("Ozone ~ .", air[::2]), air[1::2], alpha=0.001)
    assert "99.9% interval" in plots.confirmation(found).axes[0].get_xlabel()
