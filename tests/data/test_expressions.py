import ast
import random

import pytest

from ctreemi._data.expressions import Brackets, Call, Chain, Name, Number, Signed, Text, parse


def bracketed(node):
    """The tree as text, with brackets around every operation."""
    match node:
        case Name(name):
            return name
        case Number(value) | Text(value):
            return repr(value)
        case Brackets(inner):
            return bracketed(inner)
        case Signed(sign, operand):
            return f"({sign}{bracketed(operand)})"
        case Call(function, arguments):
            return f"{function}({', '.join(map(bracketed, arguments))})"
        case Chain(first, steps):
            text = bracketed(first)
            for step in steps:
                text = f"({text} {step.operator} {bracketed(step.operand)})"
            return text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y ~ arm + age | x1 + x2", "(y ~ ((arm + age) | (x1 + x2)))"),
        ("Surv(time, status == 2)", "Surv(time, (status == 2.0))"),
        ("weight / (height / 100) ** 2", "(weight / ((height / 100.0) ** 2.0))"),
        ("smoker == 'yes' & `a b` <= 1e-3 | 2nd", "(((smoker == 'yes') & (a b <= 0.001)) | 2nd)"),
    ],
)
def test_precedence(text, expected):
    assert bracketed(parse(text, "it")) == expected


def arithmetic(rng, depth):
    text = rng.choice(["", "", "-", "+"])
    if depth and rng.random() < 0.3:
        text += rng.choice(["({})", "f({})", "f(a, {})"]).format(arithmetic(rng, depth - 1))
    else:
        text += rng.choice(["a", "b", "2.5"])
    if rng.random() < 0.6:
        text += rng.choice(["+", " - ", "*", " / ", "**"]) + arithmetic(rng, depth)
    return text


def test_arithmetic_groups_as_in_python():
    rng = random.Random(0)
    for text in (arithmetic(rng, 2) for _ in range(500)):
        assert ast.dump(ast.parse(bracketed(parse(text, "it")))) == ast.dump(ast.parse(text))


def test_nodes_know_their_place():
    text = " f( `a b` , -(2) )  + 'c' "
    tree = parse(text, "it")
    nodes = [tree, tree.first, *tree.first.arguments, tree.steps[0].operand]
    typed = [text.strip(), "f( `a b` , -(2) )", "`a b`", "-(2)", "'c'"]
    assert [text[node.start : node.end] for node in nodes] == typed
    assert text[tree.steps[0].start] == "+"


def test_a_long_sum_is_flat():
    assert len(parse(" + ".join(["a * b"] * 5000), "it").steps) == 4999


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a + * b", r"a name is missing at character 5, after 'a \+'"),
        ("a = 1", "cannot hold '=' at character 3"),
        ("a == 'yes", "' is never closed at character 6"),
        ("f(a, b))", "do not match at character 8"),
        ("", "missing at the start"),
        *(
            pytest.param(start * 3000 + "a", "nest 100", id=start)
            for start in ["(", "-", "f(", "a ** ", "a + f(", "a | b & c < d + e * f("]
        ),
    ],
)
def test_errors_point_at_their_place(text, message):
    with pytest.raises(ValueError, match=message):
        parse(text, "it")
