"""Rows that lie together, far out, and pull the fit to themselves, so that none has a large residual."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Floats, Indices
from betahat.diagnostics.deletion import Deletion
from betahat.diagnostics.evidence import Evidence
from betahat.diagnostics.finding import LEVELS
from betahat.diagnostics.remedies import slopes_of
from betahat.inference.distributions import f_tail

_CENTRES = 20  # rows of high leverage, around each of which a group is sought
_APART = 3  # sigmas: how far a group has to lie from the fit of the other rows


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


def _shifts_of_the_first(evidence: Evidence, order: Indices, root: Floats) -> tuple[Indices, Floats, Floats]:
    """Each m for which the first m rows could hide; the coefficient of a dummy for them; and the
    share of the RSS that it explains.
    """
    model, (rows, q, _) = evidence.model, evidence.scan.extremes
    order = order[np.cumsum(rows.counts[order]) <= model.nobs / 4]
    dummy = (rows.counts * root)[order]
    squares = np.cumsum(dummy * root[order])
    left = squares - (np.cumsum(q[:, order] * dummy, axis=1) ** 2).sum(axis=0)
    # A group hides where the fit would take up much of its shift.
    hidden = (left > 1e-6 * squares) & (left < 0.7 * squares) & (np.cumsum(rows.counts[order]) > 1)
    sums, left = np.cumsum(dummy * rows.e[order])[hidden], left[hidden]
    return np.flatnonzero(hidden) + 1, sums / left, sums**2 / left / model.df_resid


def hidden_group(evidence: Evidence) -> Group | None:
    """The groups are chosen from the predictors alone. So the t test of a shift in each is exact, and
    Bonferroni's allowance is for a few hundred of them, not for all sets of rows.
    """
    model, rows, df = evidence.model, evidence.scan.extremes.rows, evidence.model.df_resid
    if model.effects or df < 6 or not model.solution.rank:
        return None
    root = rows.root_precision / rows.root_precision.max()
    # A set of rows goes by the sum of their random tags, so that each is counted once.
    tags = np.random.default_rng(0).integers(2**54, size=len(root))
    tried, members, share, shift = [], None, -1.0, 0.0
    for order in _nearby(evidence, evidence.scan.extremes.farthest):
        sizes, shifts, shares = _shifts_of_the_first(evidence, order, root)
        tried.append(np.cumsum(tags[order])[sizes - 1])
        if len(sizes) and shares.max() > share:
            best = shares.argmax()
            members, share, shift = order[: sizes[best]], float(shares[best]), shifts[best]
    if members is None:
        return None
    chosen, variance = np.sort(members), max(1 - share, 1e-14) * df / (df - 1)
    p = len(np.unique(np.concatenate(tried))) * f_tail(share * df / variance, 1, df - 1)
    scatter = np.sqrt(max(variance, float(np.var(rows.e[chosen]))))
    apart = abs(shift) * root[chosen].mean() > _APART * scatter
    if not apart or p >= LEVELS["influence"] or (deletion := Deletion.of(evidence, chosen)) is None:
        return None
    return Group(chosen, share, p, deletion) if np.abs(deletion.shifts[slopes_of(model)]).max() >= 1 else None
