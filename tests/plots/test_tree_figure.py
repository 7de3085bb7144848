import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from figure_cases import LABELS, REGIONS, SPECIAL, table, tree_of
from matplotlib.colors import to_rgb
from scipy.stats import binomtest

import ctreemi
from ctreemi._tree.drawing.style import GREYS, PALETTE, Style
from ctreemi.cli import main


def texts(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def check_text(figure):
    """By the renderer's own boxes."""
    artists = figure.axes[0].texts
    renderer = figure.canvas.get_renderer()
    boxes = np.array([text.get_window_extent(renderer).extents for text in artists])
    starts, ends = boxes[:, :2], boxes[:, 2:]
    meet = np.all((starts[:, None] < ends) & (starts < ends[:, None]), axis=2)
    assert not [(artists[i], artists[j]) for i, j in np.argwhere(np.triu(meet, 1))]
    assert np.all(starts >= figure.bbox.min)
    assert np.all(ends <= figure.bbox.max)
    assert min(text.get_size() for text in artists) >= 6


def check_page(figure):
    check_text(figure)
    assert np.all(figure.get_size_inches() <= [6.851, 9.201])
    assert len(figure.axes) == 1


@pytest.mark.parametrize(
    ("kind", "n_leaves"),
    [(kind, 5) for kind in ("dates", "classes", "effects", "lines")]
    + [(kind, 30) for kind in ("classes", "several", "survival")]
    + [("ordered", 1), ("effects", 15)],
)
def test_a_tree_fits_a_page(kind, n_leaves):
    tree = tree_of(kind, n_leaves)
    assert tree.n_leaves == n_leaves
    check_page(tree.plot())


@pytest.mark.parametrize("name", SPECIAL)
def test_a_special_tree_fits_a_page(name):
    check_page(SPECIAL[name]().plot())


def test_a_larger_tree_takes_a_longer_page():
    figure = tree_of("numbers", 45).plot()
    check_text(figure)
    assert figure.get_figwidth() == pytest.approx(6.85)
    assert figure.get_figheight() > 9.2


@pytest.mark.parametrize(("layout", "panel"), [("top-down", "text"), ("sideways", "interval")])
def test_options(layout, panel):
    figure = tree_of("numbers", 4).plot(size=(4, 6), layout=layout, panel=panel, colors="grey")
    check_text(figure)
    assert figure.get_size_inches().tolist() == [4, 6]
    fills = np.vstack([one.get_facecolor()[:, :3] for one in figure.axes[0].collections])
    assert len(fills)
    assert np.ptp(fills, axis=1).max() == 0


def test_it_draws_into_a_subfigure(tmp_path):
    whole = plt.figure(figsize=(9, 5))
    _, right = whole.subfigures(1, 2)
    assert tree_of("survival", 3).plot(tmp_path / "both.svg", figure=right) is right
    check_text(right)
    assert "<svg" in (tmp_path / "both.svg").read_text("utf-8")


def test_depth_keeps_the_ids_and_pools_the_leaves():
    tree = tree_of("numbers", 15)
    root, shown = tree.splits.iloc[0], texts(tree.plot(depth=1, digits=3))
    right = table()["y"][table()[root["variable"]] > root["threshold"]]
    assert f"[{root['children'][1]}] n = {len(right):,}" in shown
    assert f"{right.mean():.3f}" in shown
    assert sum(int(text.split()[0]) for text in shown if text.endswith(" leaves")) == 15


def test_labels():
    tree = ctreemi.ctree("y ~ c", table()[["y", "c"]])
    assert {"[1] Ascites", "= absent", "= present", LABELS["y"]} <= set(texts(tree.plot()))
    assert {"[1] c", "= 0", "= 1", "y"} <= set(texts(tree.plot(labels=False)))
    figure = tree.plot(labels={"c": "$\\wrong$"})
    figure.canvas.draw()
    assert {"[1] $\\wrong$", "= absent"} <= set(texts(figure))


def test_a_long_set_of_levels_is_named_by_its_complement():
    frame = table()[["g", "dose"]].assign(y=lambda own: own["dose"] + 3 * (own["g"] == "Wales"))
    assert {"= Wales", "not Wales"} <= set(texts(ctreemi.ctree("y ~ g", frame, stump=True).plot()))
    words = " ".join(texts(ctreemi.ctree("y ~ g", table()[["y", "g"]], stump=True).plot()))
    assert all(region in words for region in REGIONS)


def test_boxes_show_the_leaves_quartiles():
    tree = tree_of("numbers", 2)
    axes = tree.plot().axes[0]
    shapes = [path.vertices for one in axes.collections for path in one.get_paths()]
    grid = sorted(own[0, 1] for own in shapes if len(own) == 2 and np.ptp(own[:, 0]) > 50)
    ticks = [
        float(one.get_text().replace("\u2212", "-"))
        for one in axes.texts
        if one.get_ha() == "right"
    ]
    to_value = np.polyfit([grid[0], grid[-1]], [max(ticks), min(ticks)], 1)
    box = next(
        own for own in shapes if len(own) == 5 and np.ptp(own[:, 0]) > 20 and np.ptp(own[:, 1])
    )
    quartiles = table()["y"][tree.apply(table()) == 2].quantile([0.75, 0.25]).tolist()
    assert np.polyval(to_value, [box[:, 1].min(), box[:, 1].max()]) == pytest.approx(quartiles)


@pytest.mark.parametrize("outcome", ["event", "factor(event)"])
def test_two_values_show_shares_with_wilsons_intervals(outcome, tmp_path):
    frame = table()[["event", "c"]]
    tree = ctreemi.ctree(f"{outcome} ~ c", frame)
    tree.save(tmp_path / "tree.ctreemi")
    own = frame["event"][frame["c"] == 1]
    low, high = binomtest(own.sum(), len(own)).proportion_ci(method="wilson")
    for one in (tree, ctreemi.load(tmp_path / "tree.ctreemi")):
        assert f"{own.mean():.1%} [{100 * low:.1f}, {100 * high:.1f}]" in texts(one.plot(digits=1))


def test_every_class_is_accounted_for():
    assert set(table()["kind"]) <= set(texts(tree_of("classes", 3).plot()))
    bars = SPECIAL["many levels"]().summaries[0].panels(Style())["bars"]
    assert bars.key[-1].text == "16 other classes"
    assert len({entry.fill for entry in bars.key}) == len(bars.key) == 25
    assert bars.shares.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("colours", [PALETTE, GREYS])
def test_colours_differ_in_grey(colours):
    greys = sorted(np.dot(to_rgb(one), [0.299, 0.587, 0.114]) for one in colours)
    assert np.diff(greys).min() > 0.1


def test_numbers_at_risk():
    shown = texts(tree_of("survival", 1).plot())
    ticks = shown[shown.index("At risk") - 6 : shown.index("At risk") - 1]
    counts = shown[shown.index("At risk") + 1 : shown.index("Median")]
    assert counts == [str((table()["time"] >= float(tick)).sum()) for tick in ticks]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": (6, 2)}, "needs a height of"),
        ({"size": 1.5}, "too wide for 1.5 inches"),
        ({"size": "A4"}, "size"),
        ({"layout": "side"}, "layout must be"),
        ({"panel": "curve"}, "'box', 'interval', 'text'"),
        ({"labels": {"yy": "Y"}}, "Did you mean 'y'"),
        ({"colors": ["red", "nice"]}, "colors must be"),
        ({"digits": -1}, "digits must be"),
        ({"depth": 0.5}, "depth must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        tree_of("numbers", 15).plot(**options)
    assert not plt.get_fignums()


def test_the_command_line_takes_options(tmp_path):
    pd.DataFrame(table()[["y", "a"]].head(99)).to_csv(tmp_path / "t.csv", index=False)
    fit = ["fit", str(tmp_path / "t.csv"), "-f", "y ~ a", "--method", "ctree"]
    main([*fit, "--plot", str(tmp_path / "t.png"), "--plot-options", "size=[4,3]", "depth=1"])
    assert plt.imread(tmp_path / "t.png").shape[:2] == (900, 1200)
