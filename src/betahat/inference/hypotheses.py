"""Hypotheses and functions of the coefficients, written as text."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from betahat.arguments import checked_positive
from betahat.core.arrays import Floats
from betahat.core.doubled import doubled, rational, rounded
from betahat.covariance.covariance import Covariance
from betahat.errors import RequestError, listing
from betahat.formula import columns_of, label
from betahat.formula.functions import FUNCTIONS
from betahat.formula.hypothesis import parse_hypothesis
from betahat.formula.tree import Call, Column, Constant, Expression
from betahat.inference.distributions import t_tail
from betahat.inference.estimates import Estimates
from betahat.inference.lookup import find_term
from betahat.inference.wald import Orthonormal, Test, undefined, wald
from betahat.model.model import Model


class Linearised(NamedTuple):
    """A function at the estimates. The value is rational, so that large coefficients can cancel exactly."""

    value: Fraction
    gradient: Floats


def _parsed(model: Model, text: str) -> tuple[Expression, ...]:
    """A level that is left out may be named as the others are."""
    return parse_hypothesis(text, [*model.names, *model.design.omitted_in(str(text))])


def _entries(model: Model, name: str) -> list[tuple[int, float]]:
    """The coefficients that a name stands for, with their weights."""
    return [(model.names.index(name), 1.0)] if name in model.names else model.design.omitted_in(name)[name]


def linearise(model: Model, expression: Expression) -> Linearised:
    try:
        with np.errstate(all="raise", under="ignore"):
            return _differentiate(model, expression)
    except (ArithmeticError, ValueError):
        raise RequestError(f"{label(expression)} has no finite value and slope at the estimates.") from None


def _differentiate(model: Model, expression: Expression) -> Linearised:
    zeros = np.zeros(len(model.names))
    if isinstance(expression, Constant):
        return Linearised(Fraction(expression.value), zeros)
    if isinstance(expression, Column):
        total = Fraction(0)
        for place, weight in _entries(model, expression.name):
            zeros[place] = weight
            total += int(weight) * rational(model.solution.beta[:, place])
        return Linearised(total, zeros)
    if isinstance(expression, Call):
        x, dx = _differentiate(model, expression.argument)
        function = FUNCTIONS[expression.function]
        assert function.derivative
        value = float(function.compute(np.array(float(x))))
        return Linearised(Fraction(value), function.derivative(float(x)) * dx)
    (a, da), *others = (_differentiate(model, operand) for operand in expression.operands)
    if not others:
        return Linearised(-a, -da)
    b, db = others[0]
    if expression.operator in ("+", "-"):
        return Linearised(a + b, da + db) if expression.operator == "+" else Linearised(a - b, da - db)
    if expression.operator == "*":
        return Linearised(a * b, float(b) * da + float(a) * db)
    if expression.operator == "/":
        return Linearised(a / b, (da - float(a / b) * db) / float(b))
    power = math.pow(a, b)
    gradient = float(b) * math.pow(a, b - 1) * da if da.any() else da
    return Linearised(Fraction(power), gradient + power * math.log(a) * db if db.any() else gradient)


def _inestimable(model: Model, expression: Expression, gradient: Floats) -> str:
    """Why an expression is not determined by the data, or nothing.

    The others' values take an aliased one as zero.
    """
    places = (j for name in columns_of(expression) for j, _ in _entries(model, name))
    aliased = [model.names[j] for j in dict.fromkeys(places) if not model.solution.kept[j]]
    if aliased and np.isfinite(gradient).all() and not model.determines(gradient[:, None])[0]:
        return f"{listing(aliased)} {'is' if len(aliased) == 1 else 'are'} aliased"
    return ""


def estimate(model: Model, covariance: Covariance, texts: Sequence[str]) -> tuple[Estimates, list[str]]:
    """Linear combinations exactly, and other functions by the delta method; with a note for each NaN."""
    if not texts:
        raise RequestError('Say what to estimate, as in estimate("a - b").')
    return estimate_named(model, covariance, list(named_expressions(model, texts)))


def named_expressions(model: Model, texts: Sequence[str]) -> Iterator[tuple[str, Expression]]:
    for text in texts:
        expressions = _parsed(model, text)
        yield from ((text.strip() if len(expressions) == 1 else label(own), own) for own in expressions)


def estimate_named(
    model: Model, covariance: Covariance, named: Sequence[tuple[str, Expression]]
) -> tuple[Estimates, list[str]]:
    names, values, gradients, reasons = [name for name, _ in named], [], [], []
    for _, expression in named:
        value, gradient = linearise(model, expression)
        reasons.append(_inestimable(model, expression, gradient))
        values.append(math.nan if reasons[-1] else rounded(value))
        gradients.append(gradient)
    found = Estimates(names, np.array(values), model.loadings(np.array(gradients).T)[0], covariance)
    notes = [
        f"{names[j]} has no standard error, because "
        f"{reasons[j] or covariance.reason(found.loadings[:, [j]])}."
        for j in np.flatnonzero(np.isnan(found.se))
    ]
    return found, notes


def _restrictions(model: Model, texts: Sequence[str]) -> tuple[list[Expression], str]:
    """What is zero under the hypothesis, and the hypothesis in words."""
    if not texts:
        raise RequestError('Say what to test, as in test("a = b") or test("term").')
    expressions: list[Expression] = []
    titles = []
    for text in texts:
        if (term := find_term(model, text)) is None:
            expressions += _parsed(model, text)
            titles.append(text.strip() if "=" in text else f"{text.strip()} = 0")
        else:
            kept = [j for j in term.columns if model.solution.kept[j]]
            expressions += [Column(model.names[j]) for j in kept or term.columns]
            own = model.names[term.columns.start : term.columns.stop]
            titles.append(" = ".join([*(own if term.label in own else [term.label]), "0"]))
    return expressions, ", ".join(titles)


def tested_columns(model: Model, texts: Sequence[str]) -> set[int]:
    expressions, _ = _restrictions(model, texts)
    names = {name for expression in expressions for name in columns_of(expression)}
    return {j for name in names for j, _ in _entries(model, name)}


def test(model: Model, covariance: Covariance, texts: Sequence[str]) -> Test:
    """All the restrictions jointly. Those that follow from the others are not counted."""
    expressions, hypothesis = _restrictions(model, texts)
    restrictions = [linearise(model, expression) for expression in expressions]
    for expression, restriction in zip(expressions, restrictions, strict=True):
        if reason := _inestimable(model, expression, restriction.gradient):
            return undefined(covariance, len(expressions), hypothesis, reason)
    if not any(restriction.gradient.any() for restriction in restrictions):
        raise RequestError(f"{hypothesis} does not restrict any coefficient.")
    gradients = np.array([restriction.gradient for restriction in restrictions]).T
    values = doubled(np.array([rounded(restriction.value) for restriction in restrictions]))
    values[1] = [
        rounded(found.value - Fraction(hi)) for found, hi in zip(restrictions, values[0], strict=True)
    ]
    span = Orthonormal.of(model.loadings(gradients))
    sizes = np.abs(values[0]) + np.abs(model.solution.beta[0]) @ np.abs(gradients)
    if (np.abs(span.dependences @ values[0]) > 1e-9 * np.abs(span.dependences) @ sizes).any():
        raise RequestError(f"The restrictions {hypothesis} contradict each other.")
    if not span.kept.any():
        return undefined(covariance, len(expressions), hypothesis, "the coefficients in it are aliased")
    return wald(covariance, span.basis, span.along(values), hypothesis)


def equivalence(model: Model, covariance: Covariance, text: str, margin: float) -> Test:
    """Two one-sided tests (Schuirmann, 1987). A small p says that the effect lies within the margin."""
    margin = checked_positive(margin, "margin")
    found, _ = estimate(model, covariance, [text])
    if len(found.names) > 1:
        raise RequestError("equivalence takes one coefficient or one expression.")
    hypothesis, df, se = f"|{found.names[0]}| >= {margin:g}", float(found.df[0]), float(found.se[0])
    distribution = "z" if math.isinf(df) else "t"
    if not se > 0:
        reason = "it is aliased" if math.isnan(found.values[0]) else covariance.reason(found.loadings)
        return Test(
            math.nan, df, math.nan, distribution, hypothesis, f"The test does not exist, because {reason}."
        )
    t = (margin - abs(float(found.values[0]))) / se
    return Test(t, df, float(t_tail(t, df)), distribution, hypothesis)
