"""Whether the variance of the errors changes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Floats, Indices
from betahat.core.doubled import Sparse, doubled, rounded
from betahat.core.gram import Gram
from betahat.core.solve import Problem, solve
from betahat.diagnostics.auxiliary import Partialled
from betahat.diagnostics.evidence import Evidence, Standardiser
from betahat.diagnostics.finding import CHECKING, LEVELS, Finding, Verdict, chance, untested
from betahat.diagnostics.remedies import ROBUST, ErrorChange, other_errors
from betahat.diagnostics.residual_scan import dot, scaled_residual
from betahat.frame.chunk import Chunk
from betahat.inference.distributions import f_tail
from betahat.model.model import Model

_CHECK = "breusch_pagan"
_SLOPING = ("widest at high values", "widest at low values")
_SQUARED = "e 2"
_FITTED = "the fitted values"


class Trend(NamedTuple):
    """In the size of the residuals."""

    name: str
    how: str
    explained: float  # a sum of squares
    df: int


def _squared(model: Model, chunk: Chunk) -> dict[str, Floats]:
    with np.errstate(all="ignore"):  # dropped rows may hold anything
        return {_SQUARED: np.square(scaled_residual(model, chunk))}


def squared_residual(model: Model, chunk: Chunk) -> dict[str, Floats]:
    """For `breusch_pagan`, where a pass under the fit's own weights will serve it."""
    return {} if model.effects or model.design.bound.weights is not None else _squared(model, chunk)


def breusch_pagan(model: Model, gram: Gram) -> tuple[float, float]:
    """Studentised (Koenker, 1981): n R2 of the squared residuals on the columns."""
    if model.effects:  # it would have a degree of freedom for each effect
        return math.nan, math.nan

    def unweighted(chunk: Chunk) -> Gram:
        return chunk.gram(
            _squared(model, chunk), np.ones(chunk.size) if chunk.counts is None else chunk.counts
        )

    if _SQUARED not in gram.places:
        gram = model.need_rows(CHECKING).fold(unweighted, Gram.merge)
    k, place = model.design.width, gram.places[_SQUARED]
    if (total := gram.centred_squares(place)) < 1e-20 * model.nobs:
        return math.nan, math.nan
    coding = model.design.coding(gram.keys).pick(np.arange(k))
    coding = Sparse(k + 1, coding.rows, coding.columns, coding.values)
    coding = coding.plus(np.array([k]), np.array([place]), doubled(np.ones(1)))
    tolerance = np.append(model.problem.tolerance[:k], 1e-10)
    fit = solve(gram, Problem(coding, model.problem.carriers, tolerance).after_constant())
    if not (df := fit.rank - 1):
        return math.nan, math.nan
    statistic = model.nobs * max(rounded(1 - fit.rss / total), 0)
    return statistic, f_tail(statistic / df, df, math.inf)


def _trends(evidence: Evidence, size: Floats, weights: Floats) -> Iterator[Trend]:
    """`size` has the weighted mean zero."""
    total, weighted = weights.sum(), weights * size

    def standardised(values: Floats) -> Floats:
        return Standardiser.of(values, weights)(values)

    def along(name: str, z: Floats, rising: str, falling: str) -> Iterator[Trend]:
        z = z.clip(-3, 3)  # one far row must not decide
        z -= dot(z, weights) / total
        if (squares := dot(z * z, weights)) > 1e-9:
            product = dot(z, weighted)
            yield Trend(name, rising if product > 0 else falling, product**2 / squares, 1)

    def between(name: str, codes: Indices) -> Iterator[Trend]:
        totals, sums = np.bincount(codes, weights), np.bincount(codes, weighted)
        if (levels := int((filled := totals > 0).sum())) > 1:
            explained = (sums[filled] ** 2 / totals[filled]).sum()
            yield Trend(name, "from level to level", explained, levels - 1)

    sample, predictors = evidence.sample, evidence.predictors
    for own, values, distinct in zip(predictors, sample.values, evidence.distinct, strict=False):
        if own.levels:
            yield from between(own.name, values.astype(np.int64))
            continue
        yield from along(own.name, z := standardised(values), *_SLOPING)
        if distinct > 2:
            distance = standardised(np.abs(z))
            yield from along(own.name, distance, "widest at both ends", "widest in the middle")
    for effect, codes in zip(evidence.model.effects.effects, sample.values[len(predictors) :], strict=True):
        yield from between(effect.label, codes.astype(np.int64))
    if len(predictors) + len(evidence.model.effects.effects) > 1:
        yield from along(_FITTED, standardised(sample.fitted), *_SLOPING)


def _strongest_trend(evidence: Evidence) -> tuple[Trend, float] | None:
    """Glejser's (1969) test along each predictor and the fitted values, and Levene's for each factor.

    A row counts for 1 - h, its share of the degrees of freedom. That bounds the variance of each sum
    whatever the correlation of the residuals, which is perfect in a cell of two rows.
    """
    r, weights = evidence.sample.standardised, evidence.sample.df
    if weights.sum() < 3:
        return None
    # The second part takes out what skewed errors would add (Im, 2000).
    size = np.abs(r) - np.average(np.sign(r), weights=weights) * r
    size -= np.average(size, weights=weights)
    if (variance := np.average(size**2, weights=weights)) < 1e-12:
        return None
    if not (trends := list(_trends(evidence, size, weights))):
        return None
    best = max(trends, key=lambda own: math.sqrt(own.explained / variance) - math.sqrt(own.df - 1))
    return best, len(trends) * f_tail(best.explained / variance / best.df, best.df, math.inf)


def uneven(evidence: Evidence) -> bool:
    return (found := _strongest_trend(evidence)) is not None and found[1] < LEVELS[_CHECK]


def unequal_variance(evidence: Evidence, found: Partialled) -> Finding:
    statistic, p = breusch_pagan(evidence.model, found.gram)
    return _judged(evidence, p).measured(statistic, p)


def _judged(evidence: Evidence, textbook_p: float) -> Finding:
    model, covariance = evidence.model, evidence.covariance
    if (found := _strongest_trend(evidence)) is None:
        return untested(_CHECK, "there is nothing for the variance to change with, or too few rows")
    trend, p = found
    if p >= LEVELS[_CHECK]:
        sentence = "No clear sign of unequal variance."
        if textbook_p < LEVELS[_CHECK]:
            sentence += " Breusch-Pagan's small p can come from a few rows, or from cells with few rows."
        return Finding(_CHECK, Verdict.CLEAR, sentence)
    sentence = f"The spread of the residuals changes, most with {trend.name} "
    sentence += f"({trend.how}; {chance(p)}{evidence.sampled})."
    if covariance.meat is not None:
        return Finding(_CHECK, Verdict.NOTED, f"{sentence} These standard errors already allow for that.")
    if (change := ErrorChange.of(model, covariance, ROBUST, ROBUST.name)) is None:
        return Finding(_CHECK, Verdict.FLAGGED, sentence)
    remedy = other_errors("For errors that allow for it, use", ROBUST)
    return Finding(_CHECK, Verdict.FLAGGED, f"{sentence} {change.sentence}", remedy)
