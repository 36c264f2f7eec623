"""A formula as text, for one that the user did not type."""

from __future__ import annotations

from betahat.formula.tokens import spelled
from betahat.formula.tree import Call, Column, Formula, Term, Variable


def text_of(formula: Formula) -> str:
    """With every term written out.

    >>> from betahat.formula import parse
    >>> text_of(parse("y ~ `a b` * log(x) - 1 + offset(z)", ["y", "a b", "x", "z"]))
    'y ~ 0 + `a b` + log(x) + `a b`:log(x) + offset(z)'
    """
    terms = [*map(_term, formula.terms), *map(variable_text, formula.offsets)]
    right = " + ".join(terms if formula.intercept else ["0", *terms]) or "1"
    text = f"{' + '.join(map(variable_text, formula.responses))} ~ {right}"
    effects = [
        f"{_term(effect)}[{', '.join(map(variable_text, slopes))}]"
        if (slopes := formula.slopes_of(effect))
        else _term(effect)
        for effect in formula.effects
    ]
    return f"{text} | {' + '.join(effects)}" if effects else text


def _term(term: Term) -> str:
    return ":".join(map(variable_text, term))


def variable_text(variable: Variable) -> str:
    own = variable.expression
    named = Column(variable.label) == (own.argument if isinstance(own, Call) else own)
    return spelled(variable.label) if named else variable.label
