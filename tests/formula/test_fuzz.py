"""Any text gives a sound result or a BetahatError."""

import random

from betahat.errors import BetahatError
from betahat.formula import columns_of, label, parse
from betahat.formula.hypothesis import parse_hypothesis

COLUMNS = ["y", "a", "b", "g", "floor area", "g[T.b]", "I(a ** 2)", "2", ""]
PIECES = [
    *"+-*/:^()[],=<>~|&.`'\"\\%!{ \n\x00é\ud800012abgy",
    *["**", "==", "%in%", "1e999", "I(", "log(", "C(", "poly(", "offset(", "df=", "ref=", "c(", "TRUE", "pi"],
]
FORMULAS = [
    "log(y) ~ a*b + (a + b + g)^2 - 1",
    "y + b ~ . + offset(log(a)) | g + g:a",
    "y ~ C(g, ref='b', contrast='sum'):poly(a, 2, raw=T) + `floor area`^2",
    "y ~ bs(a, knots=c(1, 2), degree=2) + ns(b, df=3)/g + I(g == 'b' & -a^2 > mean(b))",
]
HYPOTHESES = ["exp(g[T.b]) - 1 = floor area / a = 0", "-a^3 / (3*I(a^2)), `2` == log(b)"]
RUNS = 4000


def mutations(seeds):
    rng = random.Random(1)
    for _ in range(RUNS):
        text = rng.choice(seeds)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(["", *PIECES]) + text[at + rng.choice([0, 0, 1, 2, 8]) :]
        yield text


def accepted(reader, seeds):
    results = []
    for text in mutations(seeds):
        try:
            results.append(reader(text, COLUMNS))
        except BetahatError:
            continue
    assert 50 < len(results) < RUNS
    return results


def test_a_damaged_formula_is_refused_or_has_distinct_terms_of_known_columns():
    for formula in accepted(parse, FORMULAS):
        assert len(set(map(frozenset, formula.terms))) == len(formula.terms)
        for term in (*formula.terms, *formula.effects, formula.responses, formula.offsets):
            assert all(set(columns_of(variable.expression)) <= set(COLUMNS) for variable in term)


def test_a_damaged_hypothesis_is_refused_or_names_known_coefficients():
    for restrictions in accepted(parse_hypothesis, HYPOTHESES):
        assert all(set() < set(columns_of(restriction)) <= set(COLUMNS) for restriction in restrictions)


def random_arithmetic(rng, depth):
    if depth == 0:
        return rng.choice(["a", "`floor area`", "2", "-1.5e3", "pi", r"(g == 'it\'s \\ \n')"])
    left, right = (random_arithmetic(rng, rng.randrange(depth)) for _ in range(2))
    operator = rng.choice(["+", "-", "*", "/", "^", "<", "==", "&", "|"])
    return rng.choice(["({})", "({})", "(-({}))", "np.exp({})"]).format(f"({left}) {operator} {right}")


def test_a_label_reads_back_as_the_same_tree():
    rng = random.Random(2)
    for _ in range(500):
        tree = parse(f"~ I(b * {random_arithmetic(rng, 4)})", COLUMNS).terms[0][0].expression
        assert parse(f"~ {label(tree)}", COLUMNS).terms[0][0].expression == tree
