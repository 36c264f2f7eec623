"""Outliers, rows that decide the fit, and small groups of rows that hide one another."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Floats, Indices
from betahat.diagnostics.evidence import Evidence
from betahat.diagnostics.finding import LEVELS, Finding, Remedy, Verdict, chance, untested
from betahat.diagnostics.remedies import largest_slope, slopes_of
from betahat.diagnostics.residual_scan import sigma_hat
from betahat.errors import listing
from betahat.inference.distributions import f_tail, t_tail

_MOST_MASKED = 10
_CENTRES = 20  # rows of high leverage, around each of which a group is sought
_APART = 3  # sigmas: how far a group has to lie from the fit of the other rows
_EVERY_ROW = Remedy("Every row is measured by", "fit.augment()", "")


def _studentised(r: Floats, df: int) -> Floats:
    return np.asarray(r * np.sqrt((df - 1) / np.maximum(df - r**2, 1e-14 * df)))


def _places(evidence: Evidence, rows: Indices, total: int = 0) -> str:
    places = [evidence.scan.extremes.places[j] for j in rows.tolist()]
    return listing(
        [*places, *[""] * (total - len(places))], min(len(places) + 1, 6) if total > len(places) else 11
    )


class Deletion(NamedTuple):
    """Of some of the extreme rows, with all their copies."""

    explained: float  # the fall in the RSS, over sigma^2
    shifts: Floats  # of the coefficients, in standard errors

    @classmethod
    def of(cls, evidence: Evidence, rows: Indices) -> Deletion | None:
        """None where the other rows leave a coefficient open."""
        extremes, solution = evidence.scan.extremes, evidence.model.solution
        root = np.sqrt(extremes.rows.counts[rows] if len(rows) > 1 else np.ones(1))
        q, e = extremes.q[:, rows] * root, extremes.rows.e[rows] * root
        rest = np.eye(len(rows)) - q.T @ q
        np.fill_diagonal(rest, 1 - extremes.rows.leverage[rows] * root**2)
        if np.linalg.eigvalsh(rest)[0] < 1e-9:
            return None
        predicted = np.linalg.solve(rest, e)
        shifts = -(q @ predicted) @ solution.root[0] / np.where(solution.kept, solution.unit_se, np.inf)
        return cls(float(e @ predicted), shifts)

    def words(self, evidence: Evidence) -> str:
        model = evidence.model
        if not model.solution.rank:
            return "moves no coefficient"
        j = largest_slope(model, np.abs(self.shifts))
        after = model.coef[j] + self.shifts[j] * model.solution.unit_se[j] * sigma_hat(model)
        which = "" if evidence.covariance.meat is None else "classical "
        return (
            f"moves {model.names[j]} from {model.coef[j]:.4g} to {after:.4g}, or "
            f"{abs(self.shifts[j]):.{1 if abs(self.shifts[j]) >= 1 else 2}f} {which}standard errors"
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


class Group(NamedTuple):
    rows: Indices  # among the extremes
    share: float  # of the RSS that a shift of their own explains
    p: float
    deletion: Deletion


def _nearby(evidence: Evidence, far: Indices) -> Iterator[Indices]:
    """Orders of the far rows, whose first few may form a group: about a row, or along a predictor."""
    extremes = evidence.scan.extremes
    numbers = [j for j, own in enumerate(evidence.predictors) if not own.levels and evidence.distinct[j] > 2]
    q = extremes.q[:, far] / extremes.rows.root_precision[far]
    scaled = [evidence.scale(evidence.sample.values[j])(extremes.rows.values[j, far]) for j in numbers]
    # Q's coordinates shrink the very direction in which a group lies far out, so plain ones are tried too.
    for space in [q / (np.abs(q).max() or 1.0), *([np.array(scaled)] if len(numbers) > 1 else [])]:
        for centre in range(min(_CENTRES, len(far))):
            yield far[np.argsort(((space - space[:, [centre]]) ** 2).sum(axis=0).round(10), kind="stable")]
    for j in numbers[:_CENTRES]:
        for sign in (1, -1):
            yield far[np.argsort(sign * extremes.rows.values[j, far], kind="stable")]


def hidden_group(evidence: Evidence) -> Group | None:
    """Rows that lie together, far out, pull the fit to themselves, so that none has a large residual.

    The groups are chosen from the predictors alone. So the t test of a shift in each is exact, and
    Bonferroni's allowance is for a few hundred of them, not for all sets of rows.
    """
    model, extremes = evidence.model, evidence.scan.extremes
    rows, df = extremes.rows, model.df_resid
    if model.effects or df < 6 or not model.solution.rank:
        return None
    root = rows.root_precision / rows.root_precision.max()
    # A set of rows goes by the sum of their random tags, so that each is counted once.
    tags = np.random.default_rng(0).integers(2**54, size=len(root))
    tried, members, share, shift = [], None, -1.0, 0.0
    for order in _nearby(evidence, extremes.farthest):
        order = order[np.cumsum(rows.counts[order]) <= model.nobs / 4]
        dummy = (rows.counts * root)[order]
        squares = np.cumsum(dummy * root[order])
        left = squares - (np.cumsum(extremes.q[:, order] * dummy, axis=1) ** 2).sum(axis=0)
        sums = np.cumsum(dummy * rows.e[order])
        # A group hides where the fit would take up much of its shift.
        hidden = (left > 1e-6 * squares) & (left < 0.7 * squares)
        if not len(ends := np.flatnonzero(hidden & (np.cumsum(rows.counts[order]) > 1))):
            continue
        tried.append(np.cumsum(tags[order])[ends])
        shares = sums[ends] ** 2 / left[ends] / df
        if shares.max() > share:
            m = ends[shares.argmax()]
            members, share, shift = order[: m + 1], float(shares.max()), sums[m] / left[m]
    if members is None:
        return None
    chosen, variance = np.sort(members), max(1 - share, 1e-14) * df / (df - 1)
    p = len(np.unique(np.concatenate(tried))) * f_tail(share * df / variance, 1, df - 1)
    scatter = np.sqrt(max(variance, float(np.var(rows.e[chosen]))))
    apart = abs(shift) * root[chosen].mean() > _APART * scatter
    if not apart or p >= LEVELS["influence"] or (deletion := Deletion.of(evidence, chosen)) is None:
        return None
    return Group(chosen, share, p, deletion) if np.abs(deletion.shifts[slopes_of(model)]).max() >= 1 else None


def influence(evidence: Evidence, group: Group | None) -> Finding:
    """Cook's distance. A row that moves the fit is flagged if it also disagrees with the others."""
    check, model, rows = "influence", evidence.model, evidence.scan.extremes.rows
    df, k, h = model.df_resid, max(model.nobs - model.df_resid, 1), rows.leverage
    cooks = rows.cooks_d(k)
    order = np.argsort(-cooks.round(12), kind="stable")[:5]
    deletions = {
        j: own for j in order.tolist() if cooks[j] > 0 and (own := Deletion.of(evidence, np.array([j])))
    }
    slopes = slopes_of(model)
    strong = [
        j for j, own in deletions.items() if cooks[j] > 0.5 or np.abs(own.shifts[slopes]).max(initial=0) >= 1
    ]
    # Bonferroni's allowance, in which each row has the share h / k.
    p = 2 * t_tail(np.abs(_studentised(rows.standardised, df)), df - 1) if df > 1 else np.ones(len(h))
    wrong = [j for j in strong if p[j] < LEVELS[check] * h[j] / k]
    verdict, sentences = Verdict.CLEAR, []
    if group is not None:
        verdict = Verdict.FLAGGED
        sentences.append(
            "A group lies apart from the other rows and pulls the fit to itself: "
            f"{_places(evidence, group.rows)} ({chance(group.p)}). Dropping them all "
            f"{group.deletion.words(evidence)}. Find out what sets them apart."
        )
    elif deletions:
        j = (wrong or strong or [*deletions])[0]
        place, move = _places(evidence, np.array([j])), deletions[j].words(evidence)
        if wrong:
            verdict = Verdict.FLAGGED
            sentences.append(
                f"Influential, and at odds with the other rows: {_places(evidence, np.array(wrong))}. "
                f"Dropping {place} (leverage {h[j]:.2g}) {move}. Check such rows for mistakes."
            )
        elif strong:
            verdict = Verdict.NOTED
            sentences.append(
                f"Much rests on {place} (leverage {h[j]:.2g}): dropping it {move}. Taken alone, its "
                "residual is within chance."
            )
        else:
            sentences.append(f"No one row decides the fit: dropping the most influential, {place}, {move}.")
    if len(pinned := np.flatnonzero(h == 1)):
        sentences = sentences if verdict is Verdict.FLAGGED else []
        verdict = Verdict.FLAGGED
        sentences.append(
            f"Leverage is one in {_places(evidence, pinned)}: such a row alone sets a coefficient, so "
            "nothing can check it. Look for a wild value there, or a level that no other row has; correct "
            "it, merge the level, or drop the row."
        )
    if not sentences:
        return untested(check, "no row can move a coefficient")
    if model.effects:
        sentences.append("Groups of rows are not tried with absorbed effects.")
    remedy = _EVERY_ROW if verdict is Verdict.FLAGGED else None
    return Finding(check, verdict, " ".join(sentences), remedy, float(cooks.max()))
