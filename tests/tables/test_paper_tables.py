import re
import shutil
import subprocess
from functools import cache

import docx
import numpy as np
import pandas as pd
import pytest
from samples import mixed_table, with_holes
from scipy import stats
from statsmodels.stats.weightstats import DescrStatsW

import ctreemi
from ctreemi import tables
from ctreemi._data.description import Description, describe
from ctreemi.cli import main

TABLE = mixed_table(0, 400, ["y", "b", "k"])
TABLE["w"] = np.random.default_rng(1).integers(1, 5, 400)
TREE = ctreemi.ctree("y ~ x + g", TABLE, maxdepth=2)
AWKWARD = ["[a] 5% & $x_1$ #{b}", "*c* \\end{x} ~^ a|b", "<i>&amp;</i> `d` a--b", "line\nbreak\x07"]


def numbers(text):
    return [float(x.replace(",", "")) for x in re.findall(r"-?\d[\d,]*\.?\d*", text)]


def cells(table):
    return table.to_frame().set_index(table.to_frame().columns[0])


def test_subgroups_are_those_of_pandas():
    found = cells(tables.subgroups(TREE, TABLE, ["x", "flag"], medians="skew", decimals=6))
    groups = {f"Node {leaf}": own for leaf, own in TABLE.groupby(TREE.apply(TABLE))}
    for name, own in (groups | {"All": TABLE}).items():
        column, is_yes = found[name], own["flag"] == "yes"
        quartiles = np.quantile(own["skew"], [0.5, 0.25, 0.75], method="averaged_inverted_cdf")
        assert column["n"] == str(len(own))
        assert column["x, mean (SD)"] == f"{own['x'].mean():.6f} ({own['x'].std():.6f})"
        assert column["yes"] == f"{is_yes.sum()} ({100 * is_yes.mean():.1f})"
        assert numbers(column["skew, median [quartiles]"]) == pytest.approx(quartiles)


def test_case_weights_are_repeated_rows():
    repeated = TABLE.loc[TABLE.index.repeat(TABLE["w"])]
    tree = ctreemi.ctree("y ~ x + g", TABLE, weights="w", maxdepth=2)
    found = tables.subgroups(tree, TABLE, medians="skew", weights="w")
    assert str(found) == str(tables.subgroups(tree, repeated, medians="skew", weights=False))
    with pytest.raises(ValueError, match="case weights"):
        tables.subgroups(tree, TABLE)


def test_subgroups_pool_imputations_under_the_trees_survey_weights():
    holed = with_holes(TABLE, columns=["x", "y"])
    tree = ctreemi.ctree_mi("y ~ x + g", holed, 3, survey_weights="w", seed=1, maxdepth=1)
    stack = pd.concat(list(tree.info.imputations))
    for data in (None, tree.info.imputations.first(3)):
        found = cells(tables.subgroups(tree, data, "x", decimals=8))
        for leaf, own in stack.groupby(tree.apply(stack)):
            column, n, x = found[f"Node {leaf}"], len(own) / 3, DescrStatsW(own["x"], own["w"])
            expected = [x.mean, x.std * np.sqrt(n / (n - 1))]
            assert numbers(column["x, mean (SD)"]) == pytest.approx(expected)
            assert column["n"] == f"{n:.0f}"
            assert column["Weighted %"] == f"{100 * own['w'].sum() / stack['w'].sum():.1f}"


def test_labels_holes_and_cells_that_do_not_apply():
    table = TABLE.assign(smokes=TABLE["w"] % 2, daily=(TABLE["w"] % 2) * 10.0)
    table.loc[table.index[table["smokes"] == 1][:7], "daily"] = np.nan
    said = {
        "x": Description("Exposure"),
        "smokes": Description("Smoker", ((0, "Never"), (1, "Now"))),
        "daily": Description(only_if="smokes == 1", fillers=(0,)),
    }
    tree = ctreemi.ctree("y ~ x", describe(table, said), stump=True)
    found = cells(tables.subgroups(tree, table, ["smokes", "daily"]))["All"]
    assert list(found.index[1:4]) == ["Smoker, n (%)", "Never", "Now"]
    assert numbers(found["daily, mean (SD)"]) == [10, 0]
    assert found["Missing, n"] == "7"
    assert found["Does not apply, n"] == str((table["smokes"] == 0).sum())
    assert tables.leaves(tree).to_frame()["Subgroup"][0].startswith("Exposure \u2264")


def test_one_or_two_rows_are_not_described():
    found = cells(tables.subgroups(TREE, TABLE[:2], ["skew", "g"]))
    assert set(found.iloc[1:].to_numpy().ravel()) == {"", "\u2013"}


def test_leaves_have_their_means_and_shares():
    tree = ctreemi.ctree("y + b ~ x + g", TABLE, maxdepth=2)
    found, groups = tables.leaves(tree).to_frame(), TABLE.groupby(tree.apply(TABLE))
    means = [f"{own['y'].mean():.2f} ({own['y'].std():.2f})" for _, own in groups]
    assert found["y, mean (SD)"].tolist() == means
    assert [text.split()[0] for text in found["b: ill, % (95% CI)"]] == [
        f"{100 * (x['b'] == 'ill').mean():.1f}" for _, x in groups
    ]


def test_a_confirmation_gives_the_other_rows_estimates():
    other = mixed_table(1, 300)
    found = ctreemi.confirm(TREE, other, alpha=0.1)
    shown = tables.leaves(found, decimals=8).to_frame()["y, mean (90% CI)"]
    for text, (_, y) in zip(shown, other["y"].groupby(TREE.apply(other)), strict=True):
        expected = [y.mean(), *stats.t.interval(0.9, len(y) - 1, y.mean(), y.sem())]
        # Pooling takes a little from the degrees of freedom.
        assert numbers(text) == pytest.approx(expected, abs=1e-3)
    contrasts = tables.splits(found, decimals=8).to_frame()["Contrast (90% CI)"]
    assert [numbers(x)[0] for x in contrasts] == pytest.approx(found.splits["estimate"].tolist())


@cache
def awkward_table():
    table = TABLE.assign(g=TABLE["count"].map(dict(enumerate(AWKWARD))))
    return tables.subgroups(ctreemi.ctree("y ~ x + o", table, alpha=1, maxdepth=3), table, "g")


def test_word_holds_every_cell(tmp_path):
    awkward_table().save(tmp_path / "t.docx")
    blocks = [
        pd.DataFrame([[cell.text for cell in row.cells] for row in block.rows]).set_index(0)
        for block in docx.Document(tmp_path / "t.docx").tables
    ]
    joined, expected = pd.concat(blocks, axis=1), cells(awkward_table())
    assert len(blocks) == 2
    assert joined.to_numpy().tolist() == [list(expected), *expected.to_numpy().tolist()]
    assert set(AWKWARD[:3]) < set(joined.index)


def test_markup_in_a_label_is_escaped(tmp_path):
    for ending, escaped in [
        ("tex", r"{[}a{]} 5\% \& \$x\_\allowbreak{}1\$ \#\{b\}"),
        ("md", r"\*c\* \\end{x} \~\^ a\|b"),
        ("html", "&lt;i&gt;&amp;amp;&lt;/i&gt;"),
    ]:
        awkward_table().save(path := tmp_path / f"t.{ending}")
        assert escaped in path.read_text("utf-8")


@pytest.mark.skipif(not shutil.which("pandoc"), reason="needs pandoc")
@pytest.mark.parametrize(("ending", "reader"), [("md", "gfm"), ("html", "html"), ("docx", "docx")])
def test_pandoc_reads_labels_as_text(ending, reader, tmp_path):
    awkward_table().save(path := tmp_path / f"t.{ending}")
    command = ["pandoc", "-f", reader, "-t", "plain", "--columns=900", path]
    text = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    assert all(label in text for label in AWKWARD[:3])


def test_bad_arguments_are_named(tmp_path):
    for call, words in [
        (lambda: tables.leaves(TREE).save(tmp_path / "t.pdf"), "must end in .docx"),
        (lambda: tables.leaves(TREE, -1), "decimals"),
        (lambda: tables.leaves(TABLE), "not DataFrame"),
        (lambda: tables.splits(TREE), "needs a confirmation"),
        (lambda: tables.coefficients(TREE), "model in each node"),
        (lambda: tables.subgroups(TREE), "as data"),
        (lambda: tables.subgroups(TREE, TABLE, "absent"), "absent"),
        (lambda: tables.subgroups(TREE, TABLE, medians="g"), "'g' holds classes"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            call()


def test_the_command_line_writes_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("a.csv", index=False)
    fit = ["fit", "a.csv", "-f", "y ~ x", "--method", "ctree", "--save", "t.ctreemi"]
    wanted = ["--leaf-table", "l.tex", "--subgroup-table", "s.md", "--medians", "skew"]
    assert main([*fit, *wanted]) == 0
    assert r"\toprule" in (tmp_path / "l.tex").read_text("utf-8")
    assert "skew, median" in (tmp_path / "s.md").read_text("utf-8")
    assert main(["confirm", "t.ctreemi", "a.csv", "--leaf-table", "l.md"]) == 0
    assert "confirmation rows" in (tmp_path / "l.md").read_text("utf-8")
    assert main([*fit, "--leaf-table", "s.md", "--subgroup-table", "s.md"]) == 1
