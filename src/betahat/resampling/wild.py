"""The wild bootstrap with the null imposed, from sums by cluster (Roodman and others, 2019).

Let p = Q l be the pull of each row on an estimate, and d the estimate less its value under the null, both in
units of the classical standard error. The residuals under the null are e + d p, and a draw multiplies those
of cluster g by v[g]. Its estimate and its scores are then linear in d, so five numbers give its t statistic
under every null, and inverting the test takes no further draws.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Floats
from betahat.core.codes import sum_by
from betahat.core.products import own_product
from betahat.core.row_groups import stacked
from betahat.frame.scores import Way
from betahat.model.observations import ranks
from betahat.resampling.draws import TIE, DrawBatch, in_batches
from betahat.resampling.units import Units

_RADEMACHER = np.array([-1.0, 1.0])
_WEBB = np.outer(_RADEMACHER, np.sqrt([0.5, 1, 1.5])).ravel()
_FEW = 10  # fewer clusters have too few patterns of signs (Webb, 2023)
_MANY = 2048  # more units are taken a block at a time
_FARTHEST = 1e6  # standard errors, beyond which an interval has no end


class Weights(NamedTuple):
    """What multiplies the residuals of each of `units`."""

    values: Floats
    units: int
    reps: int
    listed: bool  # every pattern comes once

    @classmethod
    def of(cls, units: int, reps: int) -> Weights:
        values = _WEBB if units < _FEW else _RADEMACHER
        listed = units < 64 and len(values) ** units <= reps
        return cls(values, units, len(values) ** units if listed else reps, listed)

    def draw(self, batch: DrawBatch, units: int) -> Floats:
        base = len(self.values)
        if self.listed:
            patterns = np.arange(batch.start, batch.start + batch.size)[:, None]
            return self.values[patterns // base ** np.arange(units) % base]
        if base > 2:
            return self.values[batch.generator.integers(base, size=(batch.size, units))]
        bits = batch.generator.integers(256, size=(batch.size, -(-units // 8)), dtype=np.uint8)
        return (np.unpackbits(bits, axis=1, count=units).view(np.int8) * 2 - 1).astype(float)


class _Sums(NamedTuple):
    """By unit. The first axis runs over the residuals e and the pulls p."""

    q: Floats  # Q'e and Q'p
    p: Floats  # p'e and p'p
    # For each draw and unit h, p_h' times the fixed effects that are fitted to v e, and to v p.
    effects: Callable[[Floats], Floats] | None


@dataclass(frozen=True)
class WildTest:
    """Of one estimate. Draw b has t = (n0 + d n1) / sqrt(s00 + 2 d s01 + d^2 s11)."""

    weights: Weights
    se: float
    draws: Floats  # n0, n1, s00, s01, s11

    @classmethod
    def of(cls, units: Units, loadings: Floats, reps: int, seed: int) -> WildTest:
        """The loadings have length one."""
        sums = _sums(units, loadings, reps)
        count = sums.p.shape[1]
        weights, correction = Weights.of(count, reps), units.correction(count)
        if count > _MANY and sums.effects is None:
            draws = in_batches(partial(_by_blocks, sums, weights), reps, 128, seed, threads=True)
        else:
            size = 2**16 // count if sums.effects is None else min(2**20 // len(units.rows.places), 256)
            work = partial(_at_once, sums, weights)
            draws = in_batches(work, weights.reps, size, seed, threads=sums.effects is None)
        draws[:, 2:] *= correction
        return cls(weights, math.sqrt(correction * (sums.p[0] ** 2).sum()), np.ascontiguousarray(draws.T))

    def statistics(self, d: float) -> Floats:
        n0, n1, s00, s01, s11 = self.draws
        with np.errstate(all="ignore"):
            return np.asarray((n0 + d * n1) / np.sqrt(np.abs(s00 + d * (2 * s01 + d * s11))))

    def p(self, d: float) -> float:
        milder = np.abs(self.statistics(d)) < abs(d) / self.se * (1 - TIE)
        return int(np.count_nonzero(~milder)) / len(milder)

    def reach(self, level: float, side: int) -> float:
        """The d on one side at which the test starts to reject."""
        alpha, inside, outside = 1 - level + 1e-12, 0.0, side * self.se
        while self.p(outside) > alpha:
            inside, outside = outside, 2 * outside
            if abs(inside) > _FARTHEST * self.se:
                return side * math.inf
        for _ in range(42):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if self.p(middle) > alpha else (inside, middle)
        return inside


def _sums(units: Units, loadings: Floats, reps: int) -> _Sums:
    if units.cluster is not None and not units.crossed:
        found = [units.cluster_scores, units.scores.hat_times(loadings, Way((units.cluster,)))]
        q = np.array([own[ranks(keys).argsort()] for keys, own in found])
        return _Sums(q, q @ loadings, None)
    rows = units.rows
    codes, count = units.codes(rows)
    both = np.array([rows.residuals, pulls := loadings @ rows.q])
    q = both[:, :, None] * stacked([rows.q.T])
    if units.cluster is not None:
        q = np.array([sum_by(codes, count, own) for own in q])

    def effects(v: Floats) -> Floats:
        assert rows.demean is not None
        drawn = (both[:, None] * v[:, codes]).reshape(-1, len(codes))
        return sum_by(codes, count, ((drawn - rows.demean(drawn)) * pulls).T).T.reshape(2, -1, count)

    if not units.crossed or count > min(reps, _MANY):
        return _Sums(q, q @ loadings, effects if units.crossed else None)
    each = np.array_split(np.eye(count), min(1 + count * len(codes) // 2**21, count))
    linear = np.concatenate(list(map(effects, each)), axis=1)
    return _Sums(q, q @ loadings, lambda v: np.array([own_product(v, own) for own in linear]))


def _at_once(sums: _Sums, weights: Weights, batch: DrawBatch) -> Floats:
    v = weights.draw(batch, weights.units)
    scores = v * sums.p[:, None]
    for own, q in zip(scores, sums.q, strict=True):
        own -= own_product(own_product(v, q), sums.q[1].T)
    if sums.effects is not None:
        scores -= sums.effects(v)
    estimates = np.einsum("ig,bg->ib", sums.p, v)
    # Equal weights give back the sample, and have to tie with it however far off the null is.
    same = (v == v[:, :1]).all(axis=1)
    estimates[0, same], scores[1, same] = 0, 0
    squares = (np.einsum("bg,bg->b", scores[i], scores[j]) for i, j in ((0, 0), (0, 1), (1, 1)))
    return np.column_stack([*estimates, *squares])


def _by_blocks(sums: _Sums, weights: Weights, batch: DrawBatch) -> Floats:
    """The same with the squares multiplied out, so that a draw need not be held whole. Each v^2 is one."""
    k, hat = sums.q.shape[2], sums.q[1]
    total, own, inner = np.zeros((batch.size, 4 * k + 2)), np.zeros((2, 2)), np.zeros((k, k))
    for start in range(0, weights.units, _MANY):
        span = slice(start, start + _MANY)
        p, near = sums.p[:, span], hat[span]
        table = np.hstack([*sums.q[:, span], *(p[:, :, None] * near), p.T])
        total += own_product(weights.draw(batch, len(table)), table)
        own, inner = own + np.einsum("ig,jg->ij", p, p), inner + own_product(near.T, near)
    moves, mixed = total[:, :-2].reshape(-1, 2, 2, k).swapaxes(0, 1)
    squares = own - moves @ mixed.mT - mixed @ moves.mT + moves @ inner @ moves.mT
    return np.column_stack([total[:, -2:], squares[:, 0], squares[:, 1, 1]])
