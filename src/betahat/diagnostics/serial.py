"""Whether the errors of neighbouring rows are correlated."""

from __future__ import annotations

import math

import numpy as np

from betahat.core.arrays import Floats
from betahat.covariance.clustered import Cluster
from betahat.covariance.kind import CovarianceKind
from betahat.covariance.newey_west import HAC
from betahat.diagnostics.auxiliary import Partialled
from betahat.diagnostics.evidence import Evidence
from betahat.diagnostics.finding import LEVELS, Finding, Verdict, untested
from betahat.diagnostics.remedies import NEGLIGIBLE, ErrorChange, other_errors
from betahat.diagnostics.residual_scan import scaled_residual
from betahat.diagnostics.row_order import FEWEST_GROUPS, Order, order_of
from betahat.frame.chunk import Chunk
from betahat.inference.distributions import f_tail

_CHECK = "breusch_godfrey"
IF_IN_TIME = "Only if they are in time order, use"
_UNMISTAKABLE = 1e-4  # where nothing shows that the rows have an order
_MANY = 200  # rows, with which robust errors are steady enough to do no harm where they are not needed


def lagged(evidence: Evidence, chunk: Chunk) -> dict[str, Floats]:
    """The residual of the row before, or zero."""
    if (before := evidence.neighbours.before) is not None:
        return {"lag": chunk.own(before) / chunk.root_precision}
    e, lag = scaled_residual(evidence.model, chunk), np.zeros(chunk.size)
    rows = slice(None) if chunk.keep.all() else chunk.keep
    lag[rows] = np.append(evidence.scan.before[chunk.start], e[rows])[:-1]
    return {"lag": lag / chunk.root_precision}


def autocorrelation(evidence: Evidence, found: Partialled, *, curved: bool) -> list[Finding]:
    """Breusch-Godfrey of order 1, and Durbin-Watson, which shares its verdict."""
    model, gain = evidence.model, found.gain(["lag"])
    if model.design.bound.counts is not None or not gain.testable:
        reason = "there are too few rows, or they stand for counts and have no order"
        return [untested(name, reason) for name in (_CHECK, "durbin_watson")]
    statistic, watson = model.nobs * gain.share, evidence.neighbours.durbin_watson
    # One-sided: fitted means for blocks of rows make neighbours differ, and that harms no test.
    p = gain.p / 2 if found.product("lag", "e") > 0 else 1.0
    finding = _judged(evidence, p, evidence.neighbours.correlation, curved=curved)
    if p == 1 and gain.p < LEVELS[_CHECK]:
        sentence = (
            "Neighbouring rows tend to err in opposite directions. Fitted means for runs of rows do that, "
            "harmlessly, and so does differencing a series that did not need it."
        )
        finding = Finding(_CHECK, Verdict.NOTED, sentence)
    reading = "2 means no correlation between neighbouring rows, and 0 a perfect one. See Independence."
    verdict = Verdict.NOTED if finding.verdict is Verdict.CLEAR and abs(watson - 2) > 1 else finding.verdict
    return [
        finding.measured(statistic, f_tail(statistic, 1, math.inf)),
        Finding("durbin_watson", verdict, reading, None, watson),
    ]


def _judged(evidence: Evidence, p: float, correlation: float, *, curved: bool) -> Finding:
    if p >= LEVELS[_CHECK]:
        return Finding(_CHECK, Verdict.CLEAR, "No clear sign that neighbouring rows err alike.")
    model = evidence.model
    panel = model.design.bound.formula.panel
    pairs = "successive periods" if panel else "neighbouring rows"
    seen = f"Residuals of {pairs} correlate at about {correlation:.2f}"
    if panel and evidence.dynamic:
        sentence = (
            f"{seen}. With the response's own past among the terms, that biases the coefficients, and no "
            "other standard errors mend it. Add a further lag of the response."
        )
        return Finding(_CHECK, Verdict.FLAGGED, sentence)
    if evidence.covariance.kind.units:
        allowed = "These standard errors allow for correlated rows, if their clusters or lags cover them."
        return Finding(_CHECK, Verdict.NOTED, f"{seen}. {allowed}")
    order = order_of(model)
    if (kind := _kind(order)) is not None:
        if panel:
            return _with_remedy(evidence, f"{seen}.", "Use", kind, correlation * isinstance(kind, HAC))
        if order.time is not None:
            return _with_remedy(
                evidence, f"{seen}, and the rows are in the order of {order.time}.", "Use", kind, correlation
            )
        sentence = f"{seen}, and the rows are grouped by {order.group}."
        return _with_remedy(evidence, sentence, "If such rows belong together, use", kind, 0)
    if evidence.scan.sums.turns.min() <= 0.1 * model.nobs:
        sentence = (
            f"{seen}, but the rows are nearly in the order of {model.design.response}, and sorting by it "
            "does that to any data. It matters only if this is also their order in time: if so, name the "
            "time as the panel."
        )
        return Finding(_CHECK, Verdict.NOTED, sentence)
    if p >= _UNMISTAKABLE or (curved and _sorted_by_a_predictor(evidence)):
        cause = "The missed curve would do that." if curved else "That may be chance."
        return Finding(
            _CHECK, Verdict.NOTED, f"{seen}, but no column shows that their order means anything. {cause}"
        )
    sentence = (
        f"{seen}, so their order is not random. No column shows what it is: if rows stand together in "
        "groups, cluster the errors by those."
    )
    return _with_remedy(evidence, sentence, IF_IN_TIME, HAC(), correlation)


def _kind(order: Order) -> CovarianceKind | None:
    if order.group is not None and order.groups >= FEWEST_GROUPS:
        return Cluster(order.group, kind="CR2" if order.groups < 50 else "CR1")
    return None if order.time is None else HAC(time=order.time, unit=order.group)


def kind_for_order(evidence: Evidence) -> CovarianceKind | None:
    """The errors that the rows call for, if they have an order and are correlated in it."""
    model = evidence.model
    score = evidence.neighbours.correlation * math.sqrt(model.nobs)
    return _kind(order_of(model)) if score > 2 and model.design.bound.counts is None else None


def _sorted_by_a_predictor(evidence: Evidence) -> bool:
    steps = np.diff(evidence.sample.values)
    return bool(((steps >= 0).all(axis=1) | (steps <= 0).all(axis=1)).any())


def _with_remedy(
    evidence: Evidence, sentence: str, lead: str, kind: CovarianceKind, persistence: float
) -> Finding:
    """Robust errors are noisy, so they are advised only where the present ones are too small."""
    model = evidence.model
    name = "Newey-West" if isinstance(kind, HAC) else "clustered"
    if (change := ErrorChange.of(model, evidence.covariance, kind, name)) is None:
        return Finding(_CHECK, Verdict.FLAGGED, sentence)
    sentence += f" {change.sentence}"
    if persistence > 0.8 and change.rise >= NEGLIGIBLE:
        sentence += " With errors so persistent even those are too small: model the changes, not the levels."
    if change.rise < NEGLIGIBLE and (model.nobs < _MANY or isinstance(kind, Cluster)):
        return Finding(_CHECK, Verdict.FLAGGED, f"{sentence} Keep the present errors for the slopes.")
    return Finding(_CHECK, Verdict.FLAGGED, sentence, other_errors(lead, kind))
