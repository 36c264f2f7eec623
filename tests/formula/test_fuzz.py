"""Any text gives a sound result or a BetahatError."""

import random

from support.fuzzing import COLUMNS, FORMULAS, HYPOTHESES, mutated_text

from betahat.errors import BetahatError
from betahat.formula import columns_of, label, parse
from betahat.formula.hypothesis import parse_hypothesis

RUNS = 4000


def mutations(seeds):
    rng = random.Random(1)
    return (mutated_text(seeds, rng) for _ in range(RUNS))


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
