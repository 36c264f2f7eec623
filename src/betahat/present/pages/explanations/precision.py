"""Why a standard error is what it is: sigma / (sd_x * sqrt(n - 1)) * sqrt(VIF), factor by factor."""

from __future__ import annotations

import math
from collections.abc import Iterator

from betahat.errors import listing
from betahat.explain.decomposition import Bridge
from betahat.explain.explanation import ExplainedTarget
from betahat.present.numbers import number, portion
from betahat.present.page import Facts, Heading, Paragraph, Part

_NOTABLE_VIF = 1.05


def precision_parts(explanation: ExplainedTarget, bridge: Bridge) -> Iterator[Part]:
    found, covariance = explanation.decomposition, explanation.covariance
    if not found.se > 0:
        fact = "The standard error is zero" if found.se == 0 else "There is no standard error"
        yield Paragraph(f"{fact}, because {covariance.reason(explanation.target.added[0])}.")
        return
    weighted = ", for a row of average weight" if explanation.values.bound.weights is not None else ""
    sigma = "residual" if explanation.model.known_sigma is None else "known"
    lines = [
        (f"  {number(found.sigma)}", f"noise: the {sigma} sigma{weighted}"),
        *_spread_and_rows(explanation),
        (f"* sqrt({number(found.vif)})", _overlap(explanation, bridge)),
    ]
    if covariance.meat is not None:
        lines.append((f"* {number(found.robust_factor)}", f"correction: {covariance.description}"))
    yield Heading(f"Why the standard error is {number(found.se)}")
    yield Facts(lines)


def _spread_and_rows(explanation: ExplainedTarget) -> Iterator[tuple[str, str]]:
    found, kind = explanation.decomposition, explanation.covariance.kind
    half = number(found.se / 2, 2)
    units = f" {kind.units}".rstrip()
    more = f"rows: four times as many{units} would give about {half}"
    if not explanation.reading.order:  # the column is one in these rows, and zero in the others
        rows = found.sd_x**2 * max(found.nobs - 1, 1)
        yield f"/ sqrt({f'{rows:,.0f}' if math.isclose(rows, round(rows)) else number(rows)})", more
        return
    spread = "its standard deviation" if explanation.about_means else "its root mean square"
    if explanation.model.effects:
        spread += f" within {listing(explanation.model.effects.sizes)}"
    if explanation.sloping and explanation.stands_alone:
        spread += f"; twice as wide would give {half}"
    yield f"/ {number(found.sd_x)}", f"spread: {spread}"
    if found.nobs > 1:
        yield f"/ sqrt({found.nobs:,} - 1)", more


def _overlap(explanation: ExplainedTarget, bridge: Bridge) -> str:
    found, others = explanation.decomposition, explanation.others
    if found.vif < _NOTABLE_VIF:
        return "overlap (VIF): " + ("none" if math.isclose(found.vif, 1) else "next to none")
    if not explanation.reading.order:
        return "distance: the price of reaching this point from the middle of the data"
    shared = f"overlap (VIF): {portion(1 - 1 / found.vif)} is shared with"
    if found.vif < _NOTABLE_VIF * bridge.vif:
        return f"{shared} the other columns of its term"
    partners = others[0] if len(others) == 1 else "other terms"
    if len(others) > 1 and bridge.partners:
        partners += f", chiefly {listing(bridge.partners)}"
    siblings = bridge.vif >= _NOTABLE_VIF
    words = f"{shared} its own term and {partners}" if siblings else f"{shared} {partners}"
    if not explanation.stands_alone:
        return words
    least = number(found.se * math.sqrt(bridge.vif / found.vif), 2)
    return f"{words}; without {'the latter' if siblings else 'that'}, {least}"
