"""Which power of the response suits the model best (Box and Cox, 1964)."""

from __future__ import annotations

import math

import numpy as np

from betahat.columns.evaluate import bare, written
from betahat.core.arrays import Floats
from betahat.diagnostics.auxiliary import partialled
from betahat.diagnostics.evidence import Evidence
from betahat.diagnostics.finding import CHECKING, LEVELS, Finding, Verdict, untested
from betahat.diagnostics.remedies import other_formula, rewritten
from betahat.formula.tree import Call, Column
from betahat.frame.chunk import Chunk
from betahat.inference.distributions import f_tail

_CHECK = "box_cox"
_POWERS = (-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0)
_WRITTEN = {-1.0: "I(1 / {})", -0.5: "I(1 / sqrt({}))", 0.0: "log({})", 0.5: "sqrt({})", 2.0: "I({}**2)"}
_SLIGHT = 0.02  # a gain in deviance for each row that is not worth a change of scale


def _deviances(evidence: Evidence, shift: float) -> dict[float, float] | None:
    """-2 times the profile log-likelihood of each power, or None unless the response is positive."""
    model = evidence.model
    response = model.design.bound.formula.responses[0].expression

    def logs(chunk: Chunk) -> Floats:
        with np.errstate(all="ignore"):
            return np.log(chunk.values.numbers(response) + shift)

    def log_sum(chunk: Chunk) -> Floats:
        return np.array([(logs(chunk) * (1 if chunk.counts is None else chunk.counts))[chunk.keep].sum()])

    with np.errstate(all="ignore"):
        centre = float(model.need_rows(CHECKING).sum(log_sum)[0]) / model.nobs
    if not math.isfinite(centre):
        return None

    def powers(chunk: Chunk) -> dict[str, Floats]:
        # In units of the geometric mean the Jacobian is one.
        z = (logs(chunk) - centre).clip(-100, 100)
        return {str(power): np.expm1(power * z) / power if power else z for power in _POWERS}

    found = partialled(model, powers)
    rss = {power: max(found.product(str(power), str(power)), 1e-300) for power in _POWERS}
    return {power: model.df_resid * math.log(own) for power, own in rss.items()}


def _peak(deviances: dict[float, float]) -> tuple[float, float]:
    """The likeliest power and its deviance, from the parabola through the best power and its neighbours."""
    j = int(np.argmin([*deviances.values()]))
    if j in (0, len(_POWERS) - 1):
        return _POWERS[j], deviances[_POWERS[j]]
    near = _POWERS[j - 1 : j + 2]
    a, b, c = np.polyfit(near, [deviances[power] for power in near], 2)
    return (float(-b / (2 * a)), float(c - b * b / (4 * a))) if a > 0 else (near[1], deviances[near[1]])


def box_cox(evidence: Evidence, *, wanted: bool) -> Finding:
    model, y = evidence.model, evidence.seen.response
    formula, name = model.design.bound.formula, model.design.response
    response = bare(formula.responses[0].expression)
    if not wanted:
        return untested(_CHECK, "nothing else calls for another scale")
    if evidence.binary:
        return untested(_CHECK, f"{name} has two values, and so would any function of it")
    if evidence.dynamic:
        return untested(_CHECK, f"{name} is among the terms too")
    if isinstance(response, Call) or formula.offsets or model.known_sigma or not model.centred:
        return untested(
            _CHECK, "a transform, an offset, a known sigma or the lack of a constant fixes the scale"
        )
    shift = float(y.min() == 0 and not (y % 1).any())  # counts
    if y.min() + shift <= 0 or (deviances := _deviances(evidence, shift)) is None:
        return untested(_CHECK, f"{name} is not always positive")
    # The log and then the root are easiest to read, so another power has to be clearly better.
    handicap = {0.0: 0.0, 0.5: 1.0, -1.0: 4.0, 2.0: 4.0, -0.5: 6.0}
    unit = max(1.0, _SLIGHT * model.df_resid / 4)
    power = min(_WRITTEN, key=lambda own: deviances[own] + unit * handicap[own])
    (peak, least), gain = _peak(deviances), deviances[1.0] - deviances[power]
    p = f_tail(max(deviances[1.0] - least, 0), 1, math.inf)
    if gain <= _SLIGHT * model.df_resid or f_tail(gain, 1, math.inf) >= LEVELS[_CHECK]:
        return Finding(
            _CHECK, Verdict.CLEAR, f"No simple power of {name} does clearly better.", None, peak, p
        )
    inner = written(response) + (" + 1" if shift else "")
    enclosed = power in (-1, 2) and (shift or not isinstance(response, Column))
    new = _WRITTEN[power].format(f"({inner})" if enclosed else inner)
    sentence = (
        f"The model suits {new} better than {name}: the likeliest power is about {round(peak, 1) + 0.0:g}. "
        "That may mend the other faults at once, but the coefficients then describe the new scale."
    )
    remedy = other_formula("Fit", model, evidence.covariance.kind, rewritten(model, response=new))
    return Finding(_CHECK, Verdict.FLAGGED, sentence, remedy, peak, p)
