"""Formulas up to each limit work, and those past it are refused."""

import copy
import math
import operator
import pickle
from fractions import Fraction

import pytest

from betahat.errors import LimitError
from betahat.formula import columns_of, label, parse
from betahat.formula.hypothesis import parse_hypothesis
from betahat.formula.tree import Column

NAMES = [f"x{i}" for i in range(6000)]
COLUMNS = ["y", *NAMES]


def total(count, start=0):
    return " + ".join(NAMES[start : start + count])


def test_five_thousand_terms_keep_their_order():
    for formula in (
        parse(f"y ~ {total(5000)}", COLUMNS),
        parse("y ~ .", COLUMNS[:5001]),
        parse("y ~ . - x5000", COLUMNS[:5002]),
    ):
        assert [variable.label for (variable,) in formula.terms] == NAMES[:5000]


@pytest.mark.parametrize(("count", "order"), [(99, 2), (30, 3), (12, 12), (3, 10**9)])
def test_a_crossing_within_the_limit_is_expanded(count, order):
    expected = sum(math.comb(count, k) for k in range(1, min(order, count) + 1))
    assert len(parse(f"y ~ ({total(count)})^{order}", COLUMNS).terms) == expected


@pytest.mark.parametrize(
    "right",
    [
        ".",
        total(5001),
        f"({total(100)})^2",
        f"({total(5000)})^50",
        "*".join(NAMES[:60]),
        f"({total(3000)}):({total(3000, 3000)})",
        f"({total(50)})/({total(4999, 50)})",
    ],
    ids=["dot", "sum", "square", "power", "product", "interaction", "nesting"],
)
def test_too_many_terms_are_refused(right):
    with pytest.raises(LimitError, match=r"5,000 terms.*\| factor"):
        parse(f"y ~ {right}", COLUMNS)


@pytest.mark.parametrize(
    "right", ["+".join("." * 20_000), ":".join([f"({'*'.join(NAMES[:12])})"] * 2)], ids=len
)
def test_endless_repetition_of_few_terms_is_refused(right):
    with pytest.raises(LimitError, match="repeats or crosses"):
        parse(f"y ~ {right}", COLUMNS[:5001])


def test_the_order_of_an_interaction_is_limited():
    assert len(parse(f"y ~ {':'.join(NAMES[:100])}", COLUMNS).terms[0]) == 100
    for right in (":".join(NAMES[:101]), "/".join(NAMES), f"({total(3000)})/({total(3000, 3000)})"):
        with pytest.raises(LimitError, match="100 variables"):
            parse(f"y ~ {right}", COLUMNS)


@pytest.mark.parametrize("call", ["poly(x0, 5001)", "ns(x0, df=1e300)", "bs(x0, knots=1, degree=5001)"])
def test_too_wide_a_basis_is_refused(call):
    with pytest.raises(LimitError, match="5,000 design columns"):
        parse(f"y ~ {call}", COLUMNS)


def test_the_length_of_the_text_is_limited():
    assert len(parse("y ~ x0".ljust(100_000), COLUMNS).terms) == 1
    with pytest.raises(LimitError, match="100,001 characters"):
        parse("y ~ x0".ljust(100_001), COLUMNS)
    with pytest.raises(LimitError, match="100,001 characters"):
        parse_hypothesis("x0".ljust(100_001), NAMES)


NESTED = {
    "terms": lambda n: "(x1 + " * n + "x0" + ")" * n,
    "calls": lambda n: "abs(" * n + "x0" + ")" * n,
    "parentheses": lambda n: "I" + "(" * n + "x0" + ")" * n,
    "signs": lambda n: f"I({'-' * (n - 1)}x0)",
    "powers": lambda n: f"I({'^'.join(['x0'] * n)})",
    "differences": lambda n: f"I({'-'.join(['x0'] * n)})",
}


@pytest.mark.parametrize("nest", NESTED.values(), ids=NESTED)
def test_a_hundred_levels_can_be_walked_and_more_are_refused(nest):
    formula = parse(f"y ~ {nest(100)}", COLUMNS)
    assert pickle.loads(pickle.dumps(formula)) == copy.deepcopy(formula)
    assert "x0" in repr(formula)
    for levels in (101, 10_000):
        with pytest.raises(LimitError, match="100 levels"):
            parse(f"y ~ {nest(levels)}", COLUMNS)


def test_nesting_is_limited_in_a_hypothesis():
    assert parse_hypothesis("(" * 100 + "x0" + ")" * 100, ["x0"]) == (Column("x0"),)
    with pytest.raises(LimitError, match="100 levels"):
        parse_hypothesis("(" * 101 + "x0" + ")" * 101, ["x0"])


def exact_value(node):
    if isinstance(node, Column):
        return Fraction(int(node.name[1:]) + 1)
    function = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}[node.operator]
    return function(*map(exact_value, node.operands))


@pytest.mark.parametrize(
    ("symbols", "combine", "invert"), [("+-", sum, operator.neg), ("*/", math.prod, lambda v: 1 / v)]
)
def test_a_chain_of_thousands_keeps_its_value_and_its_label(symbols, combine, invert):
    inverted = [i % 3 > 0 for i in range(3000)]
    text = "x0" + "".join(f" {symbols[inverted[i]]} x{i}" for i in range(1, 3000))
    tree = parse(f"y ~ I({text})", COLUMNS).terms[0][0].expression.argument
    values = [Fraction(i + 1) for i in range(3000)]
    assert exact_value(tree) == combine(
        invert(v) if flip else v for v, flip in zip(values, inverted, strict=True)
    )
    assert label(tree) == text
    assert columns_of(tree) == tuple(NAMES[:3000])
