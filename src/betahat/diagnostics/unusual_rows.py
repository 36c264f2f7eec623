"""Outliers, and rows that decide the fit."""

from __future__ import annotations

import math

import numpy as np

from betahat.core.arrays import Floats, Indices
from betahat.diagnostics.deletion import Deletion
from betahat.diagnostics.evidence import Evidence
from betahat.diagnostics.finding import LEVELS, Finding, Remedy, Verdict, chance, untested
from betahat.diagnostics.hidden_groups import Group
from betahat.diagnostics.remedies import slopes_of
from betahat.errors import listing
from betahat.inference.distributions import f_tail, t_tail

_MOST_MASKED = 10
_EVERY_ROW = Remedy("Every row is measured by", "fit.augment()", "")


def _studentised(r: Floats, df: int) -> Floats:
    return np.asarray(r * np.sqrt((df - 1) / np.maximum(df - r**2, 1e-14 * df)))


def _places(evidence: Evidence, rows: Indices, total: int = 0) -> str:
    places = [evidence.scan.extremes.places[j] for j in rows.tolist()]
    return listing(
        [*places, *[""] * (total - len(places))], min(len(places) + 1, 6) if total > len(places) else 11
    )


def _masked(evidence: Evidence, order: Indices) -> int:
    """How many of the largest residuals are outliers together. They may inflate sigma and so pass alone.

    The F test for deleting m rows has Bonferroni's allowance for all sets of m.
    """
    model, best, least = evidence.model, 0, math.log(0.2 * LEVELS["outliers"] / _MOST_MASKED)
    if model.effects or model.design.bound.counts is not None:
        return 0
    for m in range(2, min(_MOST_MASKED, model.df_resid // 4, len(order)) + 1):
        if (deletion := Deletion.of(evidence, order[:m])) is None:
            break
        variance = max(model.df_resid - deletion.explained, 1e-14) / (model.df_resid - m)
        p = f_tail(deletion.explained / m / variance, m, model.df_resid - m)
        allowed = math.log(max(p, 1e-300)) + math.log(math.comb(model.nobs, m))
        weakest = abs(evidence.scan.extremes.rows.standardised[order[m - 1]]) / math.sqrt(variance)
        if allowed < least and weakest > evidence.outlying:
            best, least = m, allowed
    return best


def outliers(evidence: Evidence, *, misshapen: bool) -> Finding:
    """Studentised residuals, with Bonferroni's allowance for the number of rows."""
    check, model, rows = "outliers", evidence.model, evidence.scan.extremes.rows
    if model.df_resid < 2:
        return untested(check, "there are too few rows")
    if evidence.binary:
        return untested(check, f"{model.design.response} has two values")
    r = rows.standardised
    order = np.argsort(-np.abs(r).round(10), kind="stable")
    t = float(_studentised(r, model.df_resid)[order[0]])
    p = min(2 * model.nobs * float(t_tail(abs(t), model.df_resid - 1)), 1.0)
    size = f"{t:.1f}" if abs(t) < 1e5 else "beyond measure, as the other rows fit exactly"
    largest = f"largest studentised residual, in {_places(evidence, order[:1])}, is {size}"
    alone = int((np.abs(r) > evidence.outlying).sum())
    named = order[: max(alone, _masked(evidence, order))]
    if not len(named):
        sentence = f"The {largest}, which chance can give among {model.nobs:,} rows."
        return Finding(check, Verdict.CLEAR, sentence, None, t, p)
    total = (
        len(named)
        if model.design.bound.counts is not None
        else max(int(evidence.scan.sums.beyond[1]), len(named))
    )
    sentence = (
        f"Too far from the fit for normal errors in {model.nobs:,} rows: "
        f"{_places(evidence, named[:10], total)}. The {largest}."
    )
    if len(named) > alone:
        sentence += " Some pass alone, since they inflate sigma and hide one another."
    if (
        total == len(named)
        and (total == 1 or not model.effects)
        and (deletion := Deletion.of(evidence, named))
    ):
        sentence += f" Dropping {'it' if total == 1 else 'them'} {deletion.words(evidence)}."
    sentence += (
        " The errors are not normal, so this may be just their long tail."
        if misshapen and abs(r[order[0]]) < 2 * abs(r[order[1]])
        else " Look for a mistake, but drop no row for its size alone."
    )
    return Finding(check, Verdict.FLAGGED, sentence, _EVERY_ROW, t, p)


def influence(evidence: Evidence, group: Group | None) -> Finding:
    check, model, rows = "influence", evidence.model, evidence.scan.extremes.rows
    cooks = rows.cooks_d(max(model.nobs - model.df_resid, 1))
    verdict, sentence = _single_rows(evidence, cooks) if group is None else _as_a_group(evidence, group)
    if len(pinned := np.flatnonzero(rows.leverage == 1)):
        before = f"{sentence} " if verdict is Verdict.FLAGGED else ""
        verdict = Verdict.FLAGGED
        sentence = (
            f"{before}Leverage is one in {_places(evidence, pinned)}: such a row alone sets a coefficient, "
            "so nothing can check it. Look for a wild value there, or a level that no other row has; "
            "correct it, merge the level, or drop the row."
        )
    if verdict is Verdict.UNTESTED:
        return untested(check, sentence)
    if model.effects:
        sentence += " Groups of rows are not tried with absorbed effects."
    remedy = _EVERY_ROW if verdict is Verdict.FLAGGED else None
    return Finding(check, verdict, sentence, remedy, float(cooks.max()))


def _as_a_group(evidence: Evidence, group: Group) -> tuple[Verdict, str]:
    return Verdict.FLAGGED, (
        "A group lies apart from the other rows and pulls the fit to itself: "
        f"{_places(evidence, group.rows)} ({chance(group.p)}). Dropping them all "
        f"{group.deletion.words(evidence)}. Find out what sets them apart."
    )


def _single_rows(evidence: Evidence, cooks: Floats) -> tuple[Verdict, str]:
    """By Cook's distance. A row that moves the fit is flagged if it also disagrees with the others."""
    model, rows = evidence.model, evidence.scan.extremes.rows
    df, k, h, slopes = model.df_resid, max(model.nobs - model.df_resid, 1), rows.leverage, slopes_of(model)
    top = np.argsort(-cooks.round(12), kind="stable")[:5].tolist()
    deletions = {j: own for j in top if cooks[j] > 0 and (own := Deletion.of(evidence, np.array([j])))}
    if not deletions:
        return Verdict.UNTESTED, "no row can move a coefficient"
    strong = [
        j for j, own in deletions.items() if cooks[j] > 0.5 or np.abs(own.shifts[slopes]).max(initial=0) >= 1
    ]
    # Bonferroni's allowance, in which each row has the share h / k.
    p = 2 * t_tail(np.abs(_studentised(rows.standardised, df)), df - 1) if df > 1 else np.ones(len(h))
    wrong = [j for j in strong if p[j] < LEVELS["influence"] * h[j] / k]
    j = (wrong or strong or [*deletions])[0]
    place, move = _places(evidence, np.array([j])), deletions[j].words(evidence)
    if wrong:
        return Verdict.FLAGGED, (
            f"Influential, and at odds with the other rows: {_places(evidence, np.array(wrong))}. "
            f"Dropping {place} (leverage {h[j]:.2g}) {move}. Check such rows for mistakes."
        )
    if strong:
        return Verdict.NOTED, (
            f"Much rests on {place} (leverage {h[j]:.2g}): dropping it {move}. Taken alone, its residual is "
            "within chance."
        )
    return Verdict.CLEAR, f"No one row decides the fit: dropping the most influential, {place}, {move}."
