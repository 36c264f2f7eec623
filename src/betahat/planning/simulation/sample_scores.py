"""The scores of many samples on one design, so that each kind of covariance gives their variances at once.

Coefficient j is the sum of pulls[i, j] times observation i's weighted error. A row of scores has an entry for
each coefficient and sample. Pulls have length one: a variance is in units of the diagonal of inv(X'WX).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from betahat.columns.groups import Keys, distinct_groups
from betahat.core.arrays import Floats
from betahat.core.codes import sum_by
from betahat.covariance.covariance import VANISHED, Covariance
from betahat.covariance.diagonal_scores import DiagonalScores
from betahat.covariance.kind import CovarianceKind
from betahat.frame.chunk import FULL_LEVERAGE
from betahat.frame.derived import Groups
from betahat.frame.scores import ClusterRows, Keyed, Squares, Way
from betahat.planning.simulation.fixed_design import FixedDesign

_COEFFICIENTS = 64  # taken at a time


@dataclass(frozen=True)
class SampleScores(DiagonalScores):
    fixed: FixedDesign
    unit: Floats  # the loadings of some coefficients, each of length one
    residuals: Floats  # weighted, with a row for each sample

    @property
    def _pulls(self) -> Floats:
        return self.once("pulls", lambda: self.fixed.q @ self.unit)

    def squares(self, power: int) -> Squares:
        q = self.fixed.q
        leverage = self.once("leverage", lambda: self.fixed.leverage() if power else np.zeros(len(q)))
        pinned = self.once("pinned", lambda: np.flatnonzero((leverage > FULL_LEVERAGE) & (power > 0)))
        rest = self.once("rest", lambda: np.where(leverage > FULL_LEVERAGE, np.inf, 1 - leverage) ** power)
        weights = self.once("weights", lambda: np.square(self._pulls) / rest[:, None])
        places = [f"row {row + 1:,}" for row in self.fixed.places[pinned]]
        return Squares((np.square(self.residuals) @ weights).T.ravel(), q[pinned], places)

    def _each_row(self) -> Floats:
        scores = self._pulls[:, :, None] * self.residuals.T[:, None, :]
        return scores.reshape(len(scores), -1)

    def _keys(self, way: Way) -> Keys:
        return tuple(own for name in (*way.groups, *way.orders) for own in self.fixed.keys[name])

    def _find_groups(self, way: Way) -> Groups:
        return Groups(*distinct_groups(self._keys(way)))

    def _sums(self, way: Way, pulls: Floats | None = None) -> Floats:
        groups, pulls = self._groups(way), self._pulls if pulls is None else pulls
        residuals = np.ascontiguousarray(self.residuals.T)
        return np.hstack([sum_by(groups.codes, groups.size, residuals * pull[:, None]) for pull in pulls.T])

    def rows(self, groups: Sequence[str], orders: Sequence[str]) -> Keyed:
        return Keyed(self._keys(Way(tuple(groups), tuple(orders))), self._each_row())

    def clusters(self, way: Way, beside: Floats | None = None, *, two_sided: bool) -> ClusterRows:
        (codes, keys), q = self._groups(way), self.fixed.q
        if beside is not None:
            more = self.once("beside", lambda: (beside[:, self.fixed.places] * self.fixed.root_weight).T)
            q = self.once("q", partial(np.hstack, [q, more]))
        weight = (self.fixed.root_weight / self.fixed.root_weight.max())[:, None] if two_sided else 1.0

        def scores(adjusted: Floats) -> Floats:
            return self._sums(way, self.once("adjusted", lambda: adjusted @ self.unit / weight))

        u, v = self.once("sides", lambda: (q / weight, q * weight)) if two_sided else (q, q)
        return ClusterRows(keys, codes, u, v, scores, q.shape[1] - len(self.unit))


class Estimator:
    """One kind's standard errors, for any samples on a design."""

    def __init__(self, fixed: FixedDesign, unit: Floats, kind: CovarianceKind) -> None:
        self._model, self._kind, zeros = fixed.model, kind, np.zeros((1, len(fixed.q)))
        starts = range(0, unit.shape[1], _COEFFICIENTS)
        self._scores = [SampleScores(fixed, unit[:, at : at + _COEFFICIENTS], zeros) for at in starts]
        sandwich = kind.sandwich(fixed.model, self._scores[0])
        self._classical = sandwich.meat is None
        # All that no sample changes: the description, the degrees of freedom and the blind spots.
        self.covariance = Covariance.of(kind, 1.0, replace(sandwich, meat=None))

    def se(self, residuals: Floats) -> Floats:
        """One row per sample, and a column for each coefficient or one for all."""
        classical = np.einsum("ij,ij->i", residuals, residuals)[:, None] / self._model.df_resid
        if self._classical:
            return np.asarray(np.sqrt(classical))
        found = (self._kind.sandwich(self._model, replace(own, residuals=residuals)) for own in self._scores)
        variances = np.concatenate([own.meat for own in found]).reshape(-1, len(residuals)).T
        return np.sqrt(np.where(variances > VANISHED * classical, variances, np.nan))
