import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from samples import assert_same_tree, mixed_table

import ctreemi

TABLE = mixed_table(0, 300).rename(columns={"count": "n.kids"})


@pytest.mark.parametrize(
    ("formula", "predictors"),
    [
        ("y ~ g + x + g", ["g", "x"]),
        ("y~.-x-skew-flag", ["n.kids", "g", "o"]),
        ("y + x ~ . - (g + o)", ["n.kids", "skew", "flag"]),
        ("y ~ x + g + -x - -o + (-g)", ["g", "o"]),
        ("y ~ " + "x + (" * 100 + "g" + ")" * 100, ["x", "g"]),
        ("y ~ x + 1", ["x"]),
        ("y ~ -1 + x + 0", ["x"]),
        ("log(skew) ~ . - g - o - y", ["x", "n.kids", "flag"]),
        ("y ~ log1p( `n.kids` ) + sqrt(skew) + C(o)", ["log1p(n.kids)", "sqrt(skew)", "C(o)"]),
    ],
)
def test_terms(formula, predictors):
    assert (
        ctreemi.ctree(formula, TABLE).tests.query("node_id == 1")["variable"].tolist() == predictors
    )


def test_a_long_formula():
    table = {f"v{i}": np.arange(30.0) for i in range(3000)}
    tree = ctreemi.ctree("v0 ~ " + " + ".join(list(table)[1:]), table, maxdepth=1)
    assert len(tree.tests) == 2999


def test_functions_apply_in_fitting_and_prediction():
    table = TABLE.assign(g=TABLE["g"].cat.codes * 10)
    tree = ctreemi.ctree("y ~ log(skew) + factor(g)", table)
    by_hand = TABLE.assign(**{"log(skew)": np.log(TABLE["skew"]), "factor(g)": TABLE["g"]})
    expected = ctreemi.ctree("y ~ `log(skew)` + `factor(g)`", by_hand)
    assert_same_tree(tree, expected)
    assert_array_equal(tree.apply(table), expected.apply(by_hand))
    assert "factor(g) in {0, 20, 40}" in str(tree)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ . - skw", "'skw'.*Did you mean 'skew'"),
        ("z ~ .", "'z', which the table lacks"),
        ("y", "must look like"),
        ("~ x", "must look like"),
        ("", "must look like"),
        (". ~ x", "no outcome"),
        ("y ~ x +", "Cannot read"),
        ("y ~ (x", "Cannot read"),
        ("y ~ (x]", "do not match"),
        ("y ~ x * g", r"not \*"),
        ("y ~ x + g:o", "not : .at character 10, after 'y ~ x . g'"),
        ("y ~ x + body mass", "'mass' is not expected at character 14.*backticks"),
        ("y ~ x ~ g", "must look like"),
        ("y ~ y + x", "both sides"),
        ("y ~ log(x)", "column 'x' holds -"),
        ("y ~ log(g)", "needs numbers"),
        ("y ~ exp(x)", "cannot hold exp"),
    ],
)
def test_mistakes(formula, message):
    with pytest.raises(ValueError, match=message):
        ctreemi.ctree(formula, TABLE)


@pytest.mark.parametrize("term", ["{{{}}}", "log({})", "{}"])
def test_a_formula_is_never_evaluated(term, tmp_path):
    trace = tmp_path / "ran"
    with pytest.raises(ValueError, match="cannot hold"):
        ctreemi.ctree("y ~ " + term.format(f"open({str(trace)!r}, 'w')"), TABLE)
    assert not trace.exists()


SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=400)
OTHERS = list(TABLE.columns.drop("y"))
TERMS = st.sampled_from(
    [(".", OTHERS), ("log(skew)", ["log(skew)"]), ("`n.kids`", ["n.kids"])]
    + [(name, [name]) for name in OTHERS]
)


@st.composite
def sums(draw, parts):
    """Some terms joined by + and -, and the predictors that are left, in order."""
    text, names = draw(parts)
    for sign, (other, own) in draw(st.lists(st.tuples(st.sampled_from("+-"), parts), max_size=4)):
        text += draw(st.sampled_from(["{}{}", " {} {}", "\n{}  {}"])).format(sign, other)
        names = [*names, *own] if sign == "+" else [name for name in names if name not in own]
    return f"({text})", list(dict.fromkeys(names))


@SEEDED
@given(st.recursive(TERMS, sums, max_leaves=12))
def test_a_random_formula_chooses_its_columns(drawn):
    tree = ctreemi.ctree(f"y ~ {drawn[0]}", TABLE, maxdepth=0)
    assert [variable.name for variable in tree.structure.predictors] == drawn[1]


PIECES = [*TABLE, *"~+-.()`*:|^/,{}[]'\"\\%#01 \n\0é", "log(", "Surv(", "C(", "%in%", "**", "1.5"]


@SEEDED
@given(st.sampled_from(["", "y ~ ", "y ~ x + "]), st.lists(st.sampled_from(PIECES), max_size=7))
@example("y ~ ", ["x + (" * 3000, "x", ")" * 3000])
@example("y ~ ", ["-(" * 3000, "x", ")" * 3000])
@example("y ~ ", ["log(" * 3000, "x", ")" * 3000])
def test_any_text_gives_a_tree_or_one_of_our_own_errors(start, pieces):
    try:
        tree = ctreemi.ctree(start + "".join(pieces), TABLE, maxdepth=1)
    except ValueError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert "~" in tree.info.formula
        assert np.isfinite(tree.tests["p_value"]).all()
