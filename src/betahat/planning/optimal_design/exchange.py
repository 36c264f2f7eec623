"""Improves many designs at once by moving one run at a time (Fedorov, 1972; Meyer and Nachtsheim, 1995)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Floats, Indices
from betahat.planning.optimal_design.region import Region

_RIDGE = 1e-9  # per run: it lets a singular start climb, and is far too small to move an optimum
_COLLAPSED = 1e-4  # a move that keeps less of the determinant is too near singular to be judged
GAIN = 1e-11  # a smaller one is rounding


@dataclass(frozen=True)
class Criterion:
    """The loss is the log of trace(L inv(M)), or without L the log of det(inv(M)) per coefficient.

    So a design with a loss lower by g is worth exp(g) times the runs.
    """

    weights: Floats | None  # L

    def loss(self, information: Floats) -> Floats:
        if self.weights is None:
            return np.asarray(-np.linalg.slogdet(information)[1] / information.shape[-1])
        return np.asarray(np.log((np.linalg.inv(information) * self.weights).sum(axis=(-2, -1))))

    def gains(self, inverse: Floats, old: Floats, new: Floats) -> Floats:
        """The share gained by swapping each row of `old` for each row of `new`: a rank-two change of M."""
        u, v = old @ inverse, new @ inverse
        stay, add, both = 1 - _dot(u, old)[..., None], 1 + _dot(v, new)[..., None, :], u @ new.mT
        ratio = stay * add + both**2  # of the determinants
        if self.weights is None:
            return np.asarray(ratio - 1)
        ul, vl = u @ self.weights, v @ self.weights
        fall = stay * _dot(vl, v)[..., None, :] + 2 * both * (ul @ v.mT) - add * _dot(ul, u)[..., None]
        trace = (inverse * self.weights).sum(axis=(-2, -1), keepdims=True)
        return np.where(ratio > _COLLAPSED, fall / (np.maximum(ratio, _COLLAPSED) * trace), -1)


def _dot(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("...i,...i->...", a, b))


class Designs:
    """Several designs of as many points, where point i stands for counts[i] runs.

    Moves change it in place.
    """

    def __init__(self, region: Region, criterion: Criterion, points: Floats, counts: Indices) -> None:
        self.region, self.criterion, self.points, self.counts = region, criterion, points.copy(), counts
        self.rows = region.rows(points) * np.sqrt(counts)[:, None]

    def information(self) -> Floats:
        ridge = _RIDGE * self.counts.sum() * np.eye(self.region.width)
        return np.asarray(self.rows.mT @ self.rows + ridge)

    def loss(self) -> Floats:
        return self.criterion.loss(self.information())

    def along(self, variable: int, values: Floats) -> None:
        """Offer every point other values of one variable: the same to all, or its own to each."""
        options = np.repeat(self.points[:, :, None], values.shape[-1], axis=2)
        options[..., variable] = values
        self._exchange(options, self.region.rows(options))

    def among(self, pool: Floats) -> None:
        """Offer every point each of these in its place."""
        each, rows = self.points.shape[:2], self.region.rows(pool)
        self._exchange(np.broadcast_to(pool, each + pool.shape), np.broadcast_to(rows, each + rows.shape))

    def _exchange(self, options: Floats, rows: Floats) -> None:
        information, every = self.information(), np.arange(len(self.points))
        inverse = np.asarray(np.linalg.inv(information))
        for i, root in enumerate(np.sqrt(self.counts)):
            new = rows[:, i] * root
            gains = self.criterion.gains(inverse, self.rows[:, i, None], new)[:, 0]
            best = gains.argmax(axis=1)
            moved = np.flatnonzero(gains[every, best] > GAIN)
            if len(moved):
                old, chosen = self.rows[moved, i], new[moved, best[moved]]
                information[moved] += chosen[:, :, None] * chosen[:, None] - old[:, :, None] * old[:, None]
                inverse[moved] = np.linalg.inv(information[moved])
                self.rows[moved, i], self.points[moved, i] = chosen, options[moved, i, best[moved]]
