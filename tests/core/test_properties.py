"""Any table and any controls give a tree that holds together, or a clear error."""

import warnings

import numpy as np
import pandas as pd
import pytest
from errors import Refusal, refusals
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ctreemi
from ctreemi._tree.controls import POLICIES

CONTROLS = st.fixed_dictionaries(
    {"minsplit": st.integers(0, 12), "minbucket": st.integers(0, 4), "alpha": st.just(0.9)},
    optional={
        "missing": st.sampled_from(POLICIES),
        "maxsurrogate": st.integers(1, 3),
        "mincatsize": st.integers(1, 6),
        "multiway": st.booleans(),
        "mtry": st.integers(1, 3),
        "maxvar": st.integers(1, 3),
        "intersplit": st.booleans(),
    },
)
EXTRAS = st.sampled_from(
    [
        {},
        {},
        {"teststat": "maximum", "splitstat": "maximum", "maxdepth": 2},
        {"splitstat": "gini"},
        {"splitstat": "entropy"},
        {"nodesize": 9},
        {"testtype": "montecarlo", "nresample": 19},
        {"testtype": "montecarlo", "nresample": 19, "splittest": True},
    ]
)


def random_column(rng, n, kind):
    levels = rng.choice([1, 2, 3, 7, 25])
    if kind == "numeric":
        values = rng.standard_cauchy(n) if levels > 7 else rng.integers(levels, size=n) * 0.1
    else:
        values = pd.Categorical(rng.integers(levels, size=n), range(levels + 1), kind == "ordered")
    return pd.Series(values).mask(rng.random(n) < rng.choice([0, 0, 0.2, 0.7]))


@st.composite
def tables(draw):
    rng, n = (
        np.random.default_rng(draw(st.integers(0, 10**6))),
        draw(st.sampled_from([1, 3, 30, 90])),
    )
    kinds = draw(
        st.lists(st.sampled_from(["numeric", "nominal", "ordered"]), min_size=3, max_size=6)
    )
    return pd.DataFrame({f"v{i}": random_column(rng, n, kind) for i, kind in enumerate(kinds)})


def check_tree(tree):
    nodes = tree.structure.nodes
    children = np.bincount(nodes["parent"][1:], nodes["weight"][1:], len(nodes))
    assert_allclose(children[nodes["variable"] >= 0], nodes["weight"][nodes["variable"] >= 0])
    assert (nodes["weight"] > 0).all()
    assert np.isfinite(tree.tests[["statistic", "p_value"]]).all(axis=None)
    assert not tree.node_table().filter(regex="^(mean|share)").isna().any(axis=None)
    assert str(tree).count("] ") >= len(nodes)
    assert "leaf" in tree.report() or "leaves" in tree.report()


def fit_or_reject(fit, *arguments, **options):
    try:
        with refusals(), warnings.catch_warnings(action="ignore", category=ctreemi.CtreemiWarning):
            return fit(*arguments, **options)
    except Refusal:
        reject()


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(tables(), CONTROLS, EXTRAS, st.sampled_from(["v0 ~ .", "v0 + v1 ~ ."]), st.booleans())
def test_one_table(table, control, extra, formula, blocked):
    blocks = np.arange(len(table)) % 4 if blocked and "mincatsize" not in control else None
    tree = fit_or_reject(ctreemi.ctree, formula, table, blocks=blocks, seed=1, **control, **extra)
    check_tree(tree)
    trained = table[formula.split(" ~")[0].split(" + ")].notna().all(axis=1)
    sizes = tree.leaf_probabilities(table)[trained].sum()
    assert sizes.tolist() == pytest.approx(tree.node_table()["effective_n"].tolist())


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(tables(), CONTROLS, st.sampled_from([None, "pmm", "norm", "cart"]), st.sampled_from([2, 66]))
def test_imputed_tables(table, control, method, m):
    imputations = fit_or_reject(ctreemi.impute, table, m, 2, method=method, seed=1)
    failed = set(imputations.events.query("event == 'left out'")["column"])
    assert set(table.columns[imputations[1].isna().any()]) <= failed
    fit_or_reject(ctreemi.impute_new, imputations, table, outcome="v0")
    for fit in (ctreemi.ctree_stacked, ctreemi.ctree_mi):
        tree = fit_or_reject(fit, "v0 ~ .", imputations, seed=1, **control)
        check_tree(tree)
    found = fit_or_reject(ctreemi.confirm, tree, imputations.first(2), min_node=2).splits
    assert found["p_adjusted"].notna().tolist() == found["testable"].tolist()


IMPUTING = st.fixed_dictionaries(
    {"method": st.sampled_from([None, None, "pmm", "norm", "cart", "forest", "sample"])},
    optional={
        "cluster": st.sampled_from(["site", "person"]),
        "by": st.just("arm"),
        "only_if": st.just({"v1": "a > 1"}),
        "derived": st.just({"product": "a * b"}),
        "donors": st.sampled_from([1, 2, 50]),
    },
)


def with_questionnaire(table, options):
    """Add items, their total and product, and the columns that the options name."""
    rng, n = np.random.default_rng(len(table)), len(table)
    a, b, c = np.where(rng.random((3, n)) < 0.1, np.nan, rng.integers(5, size=(3, n)))
    table = table.assign(a=a, b=b, c=c, total=a + b + c, product=a * b)
    if "only_if" in options:
        table["v1"] = table["v1"].mask(a <= 1)
    groups = {"site": np.arange(n) % 6, "person": np.arange(n) // 2, "arm": np.arange(n) % 2}
    return table.assign(**{name: groups[name] for name in groups if name in options.values()})


@settings(derandomize=True, database=None, deadline=None, max_examples=120)
@given(tables(), IMPUTING)
def test_imputing_keeps_observed_cells_and_rules(table, options):
    table = with_questionnaire(table, options)
    imputations = fit_or_reject(ctreemi.impute, table, 2, 2, seed=1, **options)
    filled = imputations[1]
    for name in table:
        seen = table[name].notna()
        assert filled[name][seen].tolist() == table[name][seen].tolist()
    assert not np.isinf(filled.select_dtypes("number")).any(axis=None)
    if "derived" in options:
        assert_allclose(filled["product"], filled["a"] * filled["b"])
    if "only_if" in options:
        assert filled["v1"][filled["a"] <= 1].isna().all()
    again = fit_or_reject(ctreemi.impute, table, 2, 2, seed=1, n_jobs=2, **options)
    pd.testing.assert_frame_equal(again[1], filled)
    fit_or_reject(ctreemi.impute_new, imputations, table, outcome="v0")


@settings(derandomize=True, database=None, deadline=None, max_examples=80)
@given(tables(), st.sampled_from([None, 1]), st.booleans(), st.booleans())
def test_forests(table, mtry, clustered, conditional):
    cluster = np.arange(len(table)) // 3 if clustered else None
    options = {"mtry": mtry, "m": 2, "cluster": cluster, "minsplit": 2, "minbucket": 1}
    forest = fit_or_reject(ctreemi.cforest, "v0 ~ .", table, 7, seed=1, **options)
    if table["v0"].dtype == "category":
        assert_allclose(forest.predict_proba(table).sum(axis=1), 1)
    else:
        low, high = table["v0"].min(), table["v0"].max()
        slack = 1e-6 * max(abs(low), abs(high))
        assert pd.Series(forest.predict(table)).between(low - slack, high + slack).all()
    found = fit_or_reject(forest.variable_importance, conditional=conditional)
    assert sorted(found.index) == sorted(table.columns[1:])
    assert not np.isinf(found["importance"]).any()
