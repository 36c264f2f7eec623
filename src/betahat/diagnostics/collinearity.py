"""Variance inflation, generalised to terms of several columns (Fox and Monette, 1992)."""

from __future__ import annotations

import math
import shlex
from dataclasses import replace
from typing import Any

import numpy as np

from betahat.columns.design import TermColumns
from betahat.core.solve import solve
from betahat.diagnostics.evidence import Evidence
from betahat.diagnostics.finding import Finding, Remedy, Verdict, untested
from betahat.diagnostics.remedies import string
from betahat.errors import listing
from betahat.inference.hypotheses import test
from betahat.inference.wald import Orthonormal
from betahat.model.model import Model

_HIGH, _SEVERE = 5, 25
_ALPHA = 0.05


def inflation(model: Model, columns: list[int]) -> float:
    """det(inv(X'X)) on these kept columns, over what it would be with no other term but the constant."""
    if not columns:
        return math.nan
    constant = model.columns_span_constant
    alone = model.restricted(columns, constant=constant)
    if constant and alone.rank <= len(columns):  # these are the columns that stand in for the intercept
        alone = model.restricted(columns)
    together = Orthonormal.of(model.solution.root[:, :, columns]).change[0]
    if min(alone.rank, len(together)) < len(columns):
        return math.inf
    # Each diagonal entry of a root is one over the length that its column adds to those before it.
    logs = np.log(alone.root[0].diagonal()[-len(columns) :] * together.diagonal())
    with np.errstate(over="ignore"):
        return float(np.exp(-2 * logs.sum()))


def vif(model: Model) -> dict[str, Any]:
    terms = model.design.terms
    kept = [[j for j in term.columns if model.solution.kept[j]] for term in terms]
    return {
        "term": [term.label for term in terms],
        "df": np.array([len(columns) for columns in kept], np.int64),
        "gvif": np.array([inflation(model, columns) for columns in kept]),
    }


def partners(model: Model, columns: list[int], most: int = 4) -> list[TermColumns]:
    """The other terms that these columns move with, by their largest partial correlation, strongest first."""
    solution = model.solution
    unit = solution.root[0] / np.where(solution.kept, solution.unit_se, np.inf)
    correlation = np.abs(unit[:, columns].T @ unit).max(axis=0)
    others = [term for term in model.design.terms if term.columns and columns[0] not in term.columns]
    strength = {term.label: correlation[term.columns.start : term.columns.stop].max() for term in others}
    least = max(max(strength.values(), default=0) / 2, 0.1)
    return sorted(
        (term for term in others if strength[term.label] >= least), key=lambda term: -strength[term.label]
    )[:most]


def _plain_terms(model: Model) -> list[TermColumns]:
    """Without those made of columns that earlier terms use, as x^2 and x:z are.

    These move with the earlier ones wherever the columns' zeros lie far away, and that harms nothing.
    """
    plain, used = [], set[str]()
    for term in model.design.terms:
        names = set(term.reads)
        if used.isdisjoint(names) and model.solution.kept[term.columns.start : term.columns.stop].any():
            plain.append(term)
            used |= names
    return plain


def _with_only(model: Model, terms: list[TermColumns]) -> Model:
    """The other terms' columns count as aliased."""
    if len(terms) == len(model.design.terms):
        return model
    tolerance = model.problem.tolerance.copy()
    for term in model.design.terms:
        if term not in terms:
            tolerance[term.columns.start : term.columns.stop] = 1e100
    return replace(model, solution=solve(model.gram, replace(model.problem, tolerance=tolerance)))


def collinearity(evidence: Evidence) -> Finding:
    """It breaks no assumption, so it is flagged only where it is severe and leaves a term in doubt."""
    check, model, covariance = "collinearity", evidence.model, evidence.covariance
    plain = _with_only(model, terms := _plain_terms(model))
    kept = {term.label: [j for j in term.columns if plain.solution.kept[j]] for term in terms}
    factors = {name: inflation(plain, own) ** (1 / len(own)) for name, own in kept.items() if own}
    if not factors:
        return untested(check, "the model has no predictors")
    worst = max(factors, key=lambda name: round(factors[name], 9))
    if factors[worst] < _HIGH:
        apart = ", apart from powers and products" if plain is not model else ""
        sentence = f"No variance inflation factor is above {_HIGH}{apart}."
        return Finding(check, Verdict.CLEAR, sentence).measured(factors[worst])
    others = [term.label for term in partners(plain, kept[worst])]
    sentence = (
        f"{worst} moves with {listing(others or ['the other columns'])}, which makes its standard error "
        f"{factors[worst] ** 0.5:.3g} times what it would be alone. Predictions are unharmed."
    )
    weak = [name for name in (worst, *others) if test(model, covariance, [name]).p >= _ALPHA]
    remedy, p = Remedy("Every term is listed by", "fit.vif()", ""), math.nan
    if len(weak) > 1 and (joint := test(model, covariance, weak)).p < _ALPHA:
        sentence += (
            f" {listing(weak)} are each insignificant but jointly significant ({joint}): the data shows "
            "that they matter, and not which of them does."
        )
        call, option = f"fit.test({', '.join(map(string, weak))})", f"--test {shlex.quote(', '.join(weak))}"
        remedy, p = Remedy("Test them together with", call, option), joint.p
    verdict = Verdict.FLAGGED if weak and factors[worst] >= _SEVERE else Verdict.NOTED
    return Finding(check, verdict, sentence, remedy, factors[worst], p)
