"""The trees, settings and labels of single variables."""

import math
import os
import pickle
import subprocess
import sys

import pytest

from betahat.formula import columns_of, label, parse
from betahat.formula.tree import Call, Column, Constant, Operation

ODD_NAMES = [
    "floor area",
    "km (to-centre)",
    "Sepal.Length",
    ".id",
    "größe",
    "कीमत",
    "2020",
    "a`b",
    "log",
    "T",
]
COLUMNS = ["y", "a", "b", "c", "x", "g", *ODD_NAMES]


def variable(text, columns=COLUMNS):
    ((only,),) = parse(f"~ {text}", columns).terms
    return only


def bracketed(node):
    match node:
        case Operation(operator, (operand,)):
            return f"({operator}{bracketed(operand)})"
        case Operation(operator, (left, right)):
            return f"({bracketed(left)}{operator}{bracketed(right)})"
    return node.name if isinstance(node, Column) else f"{node.value:g}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a - b - c", "((a-b)-c)"),
        ("a / b * c", "((a/b)*c)"),
        ("a + b * c ^ 2", "(a+(b*(c**2)))"),
        ("a ^ b ** c", "(a**(b**c))"),
        ("-a ^ 2", "(-(a**2))"),
        ("a * -2 ^ 2", "(a*(-(2**2)))"),
        ("a ^ -b * c", "((a**(-b))*c)"),
        ("+a - -1", "(a--1)"),
        ("a<-1", "(a<-1)"),
        ("a + 1 >= b * 2", "((a+1)>=(b*2))"),
        ("a > 0 | b > 0 & c != 1", "((a>0)|((b>0)&(c!=1)))"),
        ("(a > 0) * (b == TRUE)", "((a>0)*(b==1))"),
    ],
)
def test_precedence_is_that_of_r(text, expected):
    assert bracketed(variable(f"I({text})").expression.argument) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I(x**2)", "I(x ** 2)"),
        ("I(x-np.mean(x))", "I(x - np.mean(x))"),
        ("I(((a))+(b*c))", "I(a + b * c)"),
        ("I(a-(b-c))", "I(a - (b - c))"),
        ("I(a+(b+c))", "I(a + (b + c))"),
        ("I((a^b)^c)", "I((a ** b) ** c)"),
        ("I((-2)^a)", "I((-2) ** a)"),
        ("I(-(a*b))", "I(-(a * b))"),
        ("I((a<b)==c)", "I((a < b) == c)"),
        ("I(x/1e6)", "I(x / 1e6)"),
        ('I(g=="b")', "I(g == 'b')"),
        ('I("it\'s"!=g)', r"I('it\'s' != g)"),
        ("log( `floor area` )", "log(`floor area`)"),
        ("log(log)", "log(log)"),
        ("sin(2*pi*x)", "sin(2 * pi * x)"),
        ("C(g)", "C(g)"),
        ('C(g, ref="b", contrast="sum")', "C(g)"),
        ("factor(g)", "factor(g)"),
        ("poly(x, degree=2, raw=F)", "poly(x, 2)"),
        ("poly(x,3,raw=TRUE)", "poly(x, 3, raw=True)"),
        ("ns(x, 3)", "ns(x, df=3)"),
        ("bs(x, df=5, degree=3)", "bs(x, df=5)"),
        ("bs(x, degree=2, knots=c(1, 2.5))", "bs(x, knots=[1, 2.5], degree=2)"),
    ],
)
def test_labels(text, expected):
    assert variable(text).label == expected


@pytest.mark.parametrize("name", ODD_NAMES)
def test_a_column_is_labelled_without_backticks(name):
    assert variable(f"`{name.replace('`', '``')}`").label == name


@pytest.mark.parametrize("name", ["Sepal.Length", ".id", "größe", "कीमत", "log", "T"])
def test_one_word_needs_no_backticks(name):
    assert variable(name).expression == Column(name)


@pytest.mark.parametrize(
    ("text", "function", "settings"),
    [
        ("numpy.log1p(x)", "log1p", {}),
        ("poly(x)", "poly", {"degree": 1, "raw": False}),
        ("poly(x, 2.0, raw=T)", "poly", {"degree": 2, "raw": True}),
        ("poly(x, raw=False, degree=4,)", "poly", {"degree": 4, "raw": False}),
        ("ns(x, df=4)", "ns", {"df": 4}),
        ("ns(x, knots=5)", "ns", {"knots": (5.0,)}),
        ("ns(x, knots=[2, -1.5])", "ns", {"knots": (-1.5, 2.0)}),
        ("bs(x, 5)", "bs", {"df": 5, "degree": 3}),
        ("bs(x, knots=(1,), degree=1)", "bs", {"knots": (1.0,), "degree": 1}),
        ("factor(x)", "C", {"contrast": "treatment"}),
        ("C(x, contrast='sum')", "C", {"contrast": "sum"}),
        ("C(x, ref='')", "C", {"ref": "", "contrast": "treatment"}),
        ("C(x, ref=0)", "C", {"ref": 0, "contrast": "treatment"}),
        ("C(x, ref=-2.5)", "C", {"ref": -2.5, "contrast": "treatment"}),
        ("C(x, ref=FALSE)", "C", {"ref": False, "contrast": "treatment"}),
        ("C(x, ref=9007199254740993)", "C", {"ref": 2**53 + 1, "contrast": "treatment"}),
    ],
)
def test_settings_are_stored_by_name_with_their_types(text, function, settings):
    call = variable(text).expression
    assert (call.function, call.argument) == (function, Column("x"))
    assert repr(dict(call.settings)) == repr(settings)


def test_a_column_hides_a_constant_of_the_same_name():
    assert variable("I(x * pi)").expression.argument.operands[1] == Constant(math.pi)
    assert variable("I(x * pi)", ["x", "pi"]).expression.argument.operands[1] == Column("pi")


def test_a_tree_built_by_hand_has_a_label():
    assert label(Call("log", Operation("**", (Constant(-2.0), Column("x"))))) == "log((-2) ** x)"


def test_columns_are_listed_once_from_left_to_right():
    assert columns_of(variable("I(c * log(a + c) - (g == 'x') / b)").expression) == ("c", "a", "g", "b")


def test_a_tree_sent_to_another_process_hashes_like_one_made_there():
    tree = variable("I(a + b)").expression
    script = (
        "import pickle, sys; from betahat.formula import parse;"
        "print(pickle.load(sys.stdin.buffer).get(parse('~ I(a + b)', 'ab').terms[0][0].expression))"
    )
    result = subprocess.run(
        [sys.executable, "-c", script],
        input=pickle.dumps({tree: "found"}),
        env=os.environ | {"PYTHONHASHSEED": "1"},
        capture_output=True,
        check=True,
    )
    assert result.stdout.strip() == b"found"
