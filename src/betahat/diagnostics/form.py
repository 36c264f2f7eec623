"""Whether the formula misses a curve or an interaction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from betahat.columns.evaluate import written
from betahat.core.arrays import Floats
from betahat.covariance.kind import CovarianceKind
from betahat.covariance.kinds import CLASSICAL
from betahat.diagnostics.additions import Addition, Additions
from betahat.diagnostics.auxiliary import Gain, Partialled
from betahat.diagnostics.evidence import Evidence
from betahat.diagnostics.finding import LEVELS, Finding, Remedy, Verdict, chance, percent, untested
from betahat.diagnostics.remedies import ROBUST, attempted, other_formula, refitted, rewritten
from betahat.diagnostics.serial import kind_for_order
from betahat.diagnostics.spread import uneven
from betahat.errors import listing
from betahat.formula import label
from betahat.formula.functions import basis_width, learns
from betahat.frame.chunk import Chunk
from betahat.inference.hypotheses import test

_POWERS = ("fitted 2", "fitted 3")
_CONFIRMED = 0.005  # under robust errors, for an addition that classical ones have singled out
_MOST_REFITS = 3


class Missed(NamedTuple):
    addition: Addition
    gain: Gain


def fitted_powers(evidence: Evidence, chunk: Chunk) -> dict[str, Floats]:
    """For Ramsey's RESET. An offset is no part of what the columns fit."""
    model = evidence.model
    fitted = chunk.values.numbers(chunk.bound.formula.responses[0].expression) - chunk.residual
    fitted = fitted if chunk.offset is None else fitted - chunk.offset
    z = evidence.fitted_scale(fitted) if model.r2 > 1e-12 else np.zeros(chunk.size)
    return dict(zip(_POWERS, (square := z * z, square * z), strict=True))


def ranked(found: Partialled, additions: Sequence[Addition]) -> list[Missed]:
    """The strongest first. Products far outnumber curves, so a near tie goes to the curve."""
    tried = [Missed(own, found.gain(own.names)) for own in additions]
    return sorted(
        (own for own in tried if own.gain.testable),
        key=lambda own: 0.25 * len(own.addition.predictors) - own.gain.strength,
    )


def _simplest(tried: Sequence[Missed], level: float) -> list[Missed]:
    """The significant additions, with one curve for each predictor.

    That is the next power, unless a logarithm is clearly better or the power after it far better.
    """
    chosen = []
    for predictors in dict.fromkeys(own.addition.predictors for own in tried if own.gain.p < level):
        rivals = [own for own in tried if own.addition.predictors == predictors and own.gain.p < 0.01]

        def merit(own: Missed) -> float:
            strength = own.gain.strength
            return strength - 0.5 if not own.addition.power else strength * (1 if own.gain.df == 1 else 0.8)

        chosen.append(
            max(rivals, key=merit, default=next(o for o in tried if o.addition.predictors == predictors))
        )
    return chosen


class _Change(NamedTuple):
    fault: str
    action: str
    added: list[str]
    without: str = ""


def _change(evidence: Evidence, missed: Missed) -> _Change:
    first, *others = (evidence.predictors[j] for j in missed.addition.predictors)
    if others:
        term = f"{first.name}:{others[0].name}"
        return _Change(f"The effect of {first.name} depends on {others[0].name}", f"add {term}", [term])
    fault = (
        f"The relation with {first.name} bends{' more than the model lets it' if first.degree > 1 else ''}"
    )
    if (basis := first.basis) is not None:
        x, power = written(first.expression), missed.addition.power
        raw = ", raw=True" if dict(basis.settings).get("raw") else ""
        wider = (
            f"poly({x}, {power}{raw})"
            if learns(basis) != "knots"
            else f"{basis.function}({x}, df={2 * basis_width(basis) + 1})"
        )
        fault = f"The relation with {first.name} bends more than {label(basis)} lets it"
        return _Change(fault, f"use {wider}", [wider], label(basis))
    kept = [column[0].which for column in missed.addition.columns if str(column) in missed.gain.kept]
    terms = [first.power(power) if power else f"log({first.name})" for power in kept]
    return _Change(fault, f"add {listing(terms)}", terms)


def _safe_kind(wider: Evidence, *, fragile: bool) -> CovarianceKind:
    """Errors under which a test can be trusted, judged once the addition has taken up what it can."""
    kind = wider.covariance.kind
    if kind.units or (wider.model.exact and not fragile):
        return kind
    if not wider.model.exact and (correlated := kind_for_order(wider)) is not None:
        return correlated
    if fragile or wider.binary or wider.scan.sums.beyond[1] or uneven(wider):
        return ROBUST if kind == CLASSICAL else kind
    return CLASSICAL


def _remedy(evidence: Evidence, change: _Change, *, fragile: bool) -> Remedy | None:
    """The model with the change, if that can be fitted and a safe test bears it out.

    Unequal variance, outliers and correlated rows all make a classical test too eager.
    """
    model, own = evidence.model, evidence.covariance.kind
    formula = rewritten(model, added=change.added, without=change.without)
    if (refit := refitted(model, formula, own)) is None or refit[0].rss >= model.rss:
        return None
    wider, covariance = refit
    kind = CLASSICAL if model.known_sigma else _safe_kind(Evidence(wider, covariance), fragile=fragile)
    if kind == CLASSICAL:
        return other_formula("Fit", model, own, formula)
    if (safe := covariance if kind == own else attempted(wider, kind)) is not None:
        old = {term.label for term in model.design.terms}
        new = [term.label for term in wider.design.terms if term.label not in old]
        if new and test(wider, safe, new).p >= _CONFIRMED:
            return None
    return other_formula("Fit", model, own, formula)


def missed_form(
    additions: Additions, found: Partialled, tried: Sequence[Missed], rival: float, *, screened: bool
) -> Finding:
    """Each addition's F test, and RESET's for a curve in all of them at once, share one level.

    `rival` is the share of the RSS that is owed to the worst row. If `screened`, some additions showed too
    little to be `tried`.
    """
    reset = found.gain(_POWERS)
    if not (reset.testable or tried or screened):
        return untested("reset", "the model leaves no room for a curve or an interaction")
    finding = _judged(additions, reset, tried, rival)
    return finding.measured(reset.f, reset.p) if reset.testable else finding


def _judged(additions: Additions, reset: Gain, tried: Sequence[Missed], rival: float) -> Finding:
    evidence = additions.evidence
    tests = len(additions.all) + 1
    level = LEVELS["reset"] / tests
    curved = reset.testable and reset.p < level
    missed = _simplest(tried, level)
    for own in missed[:_MOST_REFITS]:
        change = _change(evidence, own)
        if (remedy := _remedy(evidence, change, fragile=rival > 0.9 * own.gain.share)) is None:
            continue
        sentence = (
            f"{change.fault}: {change.action}, which explains {percent(own.gain.share)} of the residual "
            f"variance ({chance(tests * own.gain.p)})."
        )
        if rest := [_change(evidence, other).added[-1] for other in missed[missed.index(own) + 1 :]]:
            sentence += f" Then check again: {listing(rest, 4)} would also help, perhaps for the same reason."
        return Finding("reset", Verdict.FLAGGED, sentence, remedy)
    if missed:
        change = _change(evidence, missed[0])
        sentence = (
            f"By a classical test the model lacks {listing(change.added)}, but errors that allow for "
            "unequal or correlated residuals do not bear that out. It may rest on a few rows."
        )
        return Finding("reset", Verdict.NOTED, sentence)
    if curved:
        sentence = (
            f"A curve in the fitted values explains {percent(reset.share)} of the residual variance, "
            "and no one square or interaction accounts for it."
        )
        trusted = _safe_kind(evidence, fragile=False) == CLASSICAL
        return Finding("reset", Verdict.FLAGGED if trusted or reset.p < level**2 else Verdict.NOTED, sentence)
    sentence = "No clear sign of a missed curve or interaction."
    if left := [
        own.name for j, own in enumerate(evidence.predictors) if own.degree and j not in additions.paired
    ]:
        sentence += f" Interactions with {listing(left, 4)} are too many to try."
    return Finding("reset", Verdict.CLEAR, sentence)
