"""Checks of a fit's assumptions.

A finding says where the trouble is, how much it matters, and what to call. One fault often sets off several
tests, so each check is told what the earlier ones found.
"""

from __future__ import annotations

from betahat.core.arrays import Floats
from betahat.covariance.covariance import Covariance
from betahat.diagnostics import form, serial, unusual_rows
from betahat.diagnostics.additions import Additions
from betahat.diagnostics.auxiliary import partialled
from betahat.diagnostics.box_cox import box_cox
from betahat.diagnostics.collinearity import collinearity
from betahat.diagnostics.evidence import Evidence
from betahat.diagnostics.finding import CHECKING, Finding, Verdict
from betahat.diagnostics.hidden_groups import Group, hidden_group
from betahat.diagnostics.lack_of_fit import lack_of_fit
from betahat.diagnostics.normality import normality
from betahat.diagnostics.screening import worth_testing
from betahat.diagnostics.spread import squared_residual, unequal_variance
from betahat.errors import RequestError
from betahat.frame.chunk import Chunk
from betahat.model.model import Model


def check(model: Model, covariance: Covariance) -> list[Finding]:
    model.need_leverage(CHECKING)
    if model.exact:
        raise RequestError("The fit is exact, so there are no residuals to check.")
    evidence = Evidence(model, covariance)
    shape = normality(evidence)
    outliers = unusual_rows.outliers(evidence, misshapen=shape.flagged)
    additions = Additions(evidence)
    promising = worth_testing(additions)

    def columns(chunk: Chunk) -> dict[str, Floats]:
        powers, lag = form.fitted_powers(evidence, chunk), serial.lagged(evidence, chunk)
        return powers | lag | squared_residual(model, chunk) | additions.columns(promising, chunk)

    found = partialled(model, columns)
    spread = unequal_variance(evidence, found)
    tried = form.ranked(found, promising)
    screened = len(promising) < len(additions.all)
    worst_row = float((evidence.scan.extremes.rows.standardised**2).max()) / model.df_resid
    curve = form.missed_form(additions, found, tried, worst_row, screened=screened)
    curve, group = _curve_or_group(curve, tried[0].gain.share if tried else 0, hidden_group(evidence))
    if group is not None and outliers.flagged:
        sentence = (
            f"{outliers.sentence} They may seem far only because the group under Influence pulls the fit."
        )
        outliers = outliers._replace(sentence=sentence)
    order = serial.autocorrelation(evidence, found, curved=curve.flagged)

    uneven = spread.verdict in (Verdict.FLAGGED, Verdict.NOTED)
    doubtful = not curve.flagged and (uneven or outliers.flagged or order[0].flagged or evidence.binary)
    troubled = uneven or shape.flagged or curve.flagged
    # A change of scale would shrink a stray row too, but is no remedy for it.
    stray = (group is not None and group.share > 0.3) or (outliers.flagged and not troubled)
    return [
        _spread_in_context(spread, curve, order[0]),
        curve,
        *order,
        shape,
        collinearity(evidence),
        unusual_rows.influence(evidence, group),
        outliers,
        lack_of_fit(evidence, explained=curve.flagged, doubtful=doubtful),
        box_cox(evidence, wanted=not stray and (troubled or not evidence.sampled)),
    ]


def _spread_in_context(spread: Finding, curve: Finding, order: Finding) -> Finding:
    """A fit has one covariance, so only one is advised."""
    if spread.flagged and order.remedy and order.remedy.lead != serial.IF_IN_TIME:
        sentence = f"{spread.sentence} The errors that Independence advises allow for that too."
        return spread._replace(sentence=sentence, remedy=None)
    if spread.flagged and curve.flagged:
        return spread._replace(
            sentence=f"{spread.sentence} A missed term can do that, so mend the form first."
        )
    return spread


def _curve_or_group(curve: Finding, share: float, group: Group | None) -> tuple[Finding, Group | None]:
    """The end of a missed curve looks like a far group, and the reverse.

    Each explains a `share` of the RSS.
    """
    if group is None or not curve.flagged:
        return curve, group
    if group.share < 0.7 * share:
        return curve, None
    if 1 - group.share < 0.8 * (1 - share):
        sentence = "The form seems wrong, but the group of rows under Influence explains that better."
        return curve._replace(verdict=Verdict.NOTED, sentence=sentence, remedy=None), group
    return curve._replace(
        sentence=f"{curve.sentence} It may only reflect the group of rows under Influence."
    ), group
