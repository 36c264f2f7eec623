"""Terms expand as in R and formulaic."""

from pathlib import Path

import formulaic
import pytest

from betahat.formula import parse
from betahat.formula.tree import Call, Column, Variable

COLUMNS = ["a", "b", "y", "c", "d", "e"]
FROM_R = [line.split(";") for line in Path(__file__).with_name("terms.txt").read_text().splitlines()[1:]]


def names(terms):
    return [":".join(variable.label for variable in term) for term in terms]


@pytest.mark.parametrize(("text", "intercept", "terms"), FROM_R, ids=[row[0] for row in FROM_R])
def test_terms_and_their_order_are_those_of_r(text, intercept, terms):
    formula = parse(text, COLUMNS)
    assert names(formula.terms) == terms.split()
    assert formula.intercept == (intercept == "1")


@pytest.mark.parametrize(
    "right",
    ["a*b*c - a:b", "(a + b + c + d)**3", "a/b/c", "(a + b)/c", "0 + a:(b + c)", "a*(b + c) - 1"],
)
def test_terms_are_those_of_formulaic(right):
    theirs = {frozenset(factor.expr for factor in term.factors) for term in formulaic.Formula(right)}
    formula = parse(f"~ {right}", COLUMNS)
    ours = {frozenset(variable.label for variable in term) for term in formula.terms}
    assert ours | ({frozenset("1")} if formula.intercept else set()) == theirs


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("a + a^2", ["a", "I(a ** 2)"]),
        ("a**2 + I(a^2) + (a)^2", ["I(a ** 2)"]),
        ("b:a^2", ["b:I(a ** 2)"]),
        ("a^2*b", ["I(a ** 2)", "b", "I(a ** 2):b"]),
        ("a^-1 + a^0.5 + a^(1/3) - 1", ["I(a ** -1)", "I(a ** 0.5)", "I(a ** (1 / 3))"]),
        ("log(a)^2", ["I(log(a) ** 2)"]),
        ("I(a - 1)^2 + I((a - 1)^2)", ["I((a - 1) ** 2)"]),
        ("(a + b^2)^2", ["a", "I(b ** 2)", "a:I(b ** 2)"]),
    ],
)
def test_a_power_of_one_variable_is_arithmetic(right, expected):
    assert names(parse(f"y ~ {right}", COLUMNS).terms) == expected


def test_a_power_of_the_dot_crosses_even_one_column():
    assert names(parse("y ~ .^2", ["y", "a"]).terms) == ["a"]


def test_equal_trees_are_one_variable_under_its_first_spelling():
    assert names(parse("y ~ np.log(a) + log(a):b + log((`a`))", COLUMNS).terms) == [
        "np.log(a)",
        "np.log(a):b",
    ]
    assert names(parse("y ~ a + factor(b) - C(b, contrast='treatment')", COLUMNS).terms) == ["a"]


def test_the_dot_leaves_out_columns_that_have_another_role():
    formula = parse("log(y) ~ . + offset(log(a)) | b:c", [*COLUMNS, "floor area"], exclude=["d"])
    assert names(formula.terms) == ["e", "floor area"]


def test_an_excluded_column_may_still_be_named_or_removed():
    assert names(parse("y ~ . + a - b - y", ["y", "a", "b", "c"], exclude=["a", "b"]).terms) == ["c", "a"]


@pytest.mark.parametrize(
    ("left", "expected"),
    [("", []), ("y + log(b)", ["y", "log(b)"]), ("y^2", ["I(y ** 2)"]), ("I(y/100)", ["I(y / 100)"])],
)
def test_responses(left, expected):
    assert [response.label for response in parse(f"{left} ~ a", COLUMNS).responses] == expected


def test_a_transform_of_the_response_is_another_variable():
    assert names(parse("I(y - a) ~ a", COLUMNS).terms) == ["a"]


def test_offsets_are_kept_apart_from_terms():
    formula = parse("y ~ offset(log(b)) + a + offset(c) + offset(np.log(b))", COLUMNS)
    assert names(formula.terms) == ["a"]
    assert formula.offsets == (
        Variable("offset(log(b))", Call("log", Column("b"))),
        Variable("offset(c)", Column("c")),
    )


def test_effects_follow_the_bar_in_their_own_order():
    formula = parse("y ~ e:a | b + c + d:e + b", COLUMNS)
    assert names(formula.terms) == ["e:a"]
    assert names(formula.effects) == ["b", "c", "d:e"]


def test_a_bar_inside_a_call_means_or():
    formula = parse("y ~ I(a > 0 | b > 0) | c", COLUMNS)
    assert (names(formula.terms), names(formula.effects)) == (["I(a > 0 | b > 0)"], ["c"])


def test_a_formula_is_parsed_once_for_each_set_of_columns():
    assert parse("y ~ .", ["y", "a"]) is parse("y ~ .", ("y", "a"))
    assert names(parse("y ~ .", ["y", "b"]).terms) == ["b"]
    assert parse("y ~ .", ["y", "b"], ["b"]).terms == ()
