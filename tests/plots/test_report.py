import re

import numpy as np
import pandas as pd
import pytest
from samples import mixed_table, with_holes

import ctreemi
from ctreemi import plots
from ctreemi.plots._missing import level_shares

TABLE = mixed_table(0, 500, ["y", "b", "k"]).assign(site=np.arange(500) % 25)
TABLE["many"] = pd.qcut(TABLE["y"], 19, labels=[f"class {k}" for k in range(19)])
TABLE["time"], TABLE["event"] = np.exp(TABLE["y"]), (TABLE["count"] > 0) * 1
TABLE = with_holes(TABLE, 0.1, columns=["x", "g"])
WIDE = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 26))).add_prefix("v")


def report(result, tmp_path, *data):
    ctreemi.write_report(result, tmp_path / "report.html", *data)
    return (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("formula", "options", "heading"),
    [
        ("y + b ~ x + g", {"cluster": "site"}, "b: ill, % (95% CI)"),
        ("many ~ x + g", {}, "many, % in each class"),
        ("Surv(time, event) ~ x + g", {}, "Survival, hazard ratio (95% CI)"),
        ("b ~ flag | x + g", {}, "odds ratio (95% CI)"),
        ("y ~ 1", {}, "no split to confirm"),
    ],
)
def test_a_discovery_of_each_kind(formula, options, heading, tmp_path):
    found = ctreemi.discover_confirm(formula, TABLE, 2, seed=1, maxdepth=1, **options)
    page = report(found, tmp_path)
    assert heading in page
    assert re.search("<th .*?>(.*?)<", page)[1] == "Subgroup"
    assert "other rows" in page
    assert not re.search(r"n_stacked|\bnan\b|\binf\b|<script", re.sub('src=".*?"', "", page))


def test_a_large_tree_opens_folded_at_its_root(tmp_path):
    table = pd.DataFrame({"x": np.arange(640.0), "y": np.arange(640.0)})
    tree = ctreemi.ctree("y ~ x", table, maxdepth=6)
    page = report(tree, tmp_path)
    assert page.index("All rows") < page.index("<table")
    assert page.count('class="leaf"') == 64
    assert page.count("<details open>") == 15
    assert page.count("<details") == page.count("</details>")


def test_no_imputed_column_is_left_out(tmp_path):
    imputations = ctreemi.impute(with_holes(WIDE, 0.1), 2, maxit=2, seed=1)
    for plot in (plots.distributions, plots.traces):
        assert {axes.get_title() for axes in plot(imputations).axes} == set(WIDE)
    page = report(ctreemi.ctree("v0 ~ 1", WIDE), tmp_path, imputations)
    assert sorted(re.findall("<figcaption><b>(.*?)<", page)) == sorted([*WIDE, *WIDE])


def test_patterns_account_for_every_row_and_column():
    table = with_holes(WIDE, 0.1).join(WIDE.add_prefix("whole_"))
    axes = plots.patterns(table).axes[0]
    assert sum(int(tick.get_text().split()[-1]) for tick in axes.get_yticklabels()) == len(table)
    assert [tick.get_text() for tick in axes.get_xticklabels()] == list(WIDE)
    assert "not shown: 26" in axes.get_title()


def test_rare_levels_are_joined():
    variable = ctreemi.ctree("many ~ 1", TABLE).structure.outcomes[0].variable
    shares = level_shares(variable, np.arange(19.0), np.full(5, 18.0))
    assert shares[-2:] == [("class 18", 1 / 19, 1), ("8 others", pytest.approx(8 / 19), 0)]
