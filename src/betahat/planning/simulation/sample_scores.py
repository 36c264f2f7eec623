"""The scores of many samples on one design, so that each kind of covariance gives their variances at once.

Coefficient j is the sum of pulls[i, j] times observation i's weighted error, so only the diagonal of each
sandwich is needed. Here a row of scores has an entry for each coefficient and sample, and a product is
taken entry by entry. Pulls have length one: a variance is in units of the diagonal of inv(X'WX).
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from betahat.columns.groups import Keys, group_codes
from betahat.core.arrays import Codes, Floats
from betahat.core.codes import sum_by
from betahat.covariance.covariance import VANISHED, Covariance
from betahat.covariance.kind import CovarianceKind
from betahat.frame.chunk import FULL_LEVERAGE
from betahat.frame.scores import ClusterRows, Keyed, Result, Scores, Squares, Way
from betahat.planning.simulation.fixed_design import FixedDesign
from betahat.sources.label_codes import representatives

_COEFFICIENTS = 64  # taken at a time


@dataclass(frozen=True)
class SampleScores(Scores):
    fixed: FixedDesign
    unit: Floats  # the loadings of some coefficients, each of length one
    residuals: Floats  # weighted, with a row for each sample
    known: dict[Hashable, Any] = field(default_factory=dict)  # what no sample changes

    def once(self, key: Hashable, work: Callable[[], Result]) -> Result:
        if key not in self.known:
            self.known[key] = work()
        result: Result = self.known[key]
        return result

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

    def _summed(self, codes: Codes, count: int, pulls: Floats) -> Floats:
        residuals = np.ascontiguousarray(self.residuals.T)
        return np.hstack([sum_by(codes, count, residuals * pull[:, None]) for pull in pulls.T])

    def _groups(self, names: Sequence[str]) -> tuple[Codes, Keys]:
        keys = tuple(own for name in names for own in self.fixed.keys[name])
        codes, count = group_codes(keys)
        return codes, tuple(own[representatives(codes, count)] for own in keys)

    def _sums(self, names: Sequence[str]) -> Keyed:
        codes, keys = self.once(tuple(names), lambda: self._groups(names))
        return Keyed(keys, self._summed(codes, len(keys[0]), self._pulls))

    def by(self, *groupings: Sequence[str]) -> list[Keyed]:
        return list(map(self._sums, groupings))

    def by_period(self, time: str) -> Keyed:
        keys, sums = self._sums([time])
        order = self.once("periods", lambda: np.lexsort(keys[::-1]))
        return Keyed(tuple(own[order] for own in keys), sums[order])

    def rows(self, groups: Sequence[str], orders: Sequence[str]) -> Keyed:
        keys = tuple(own for name in (*groups, *orders) for own in self.fixed.keys[name])
        scores = self._pulls[:, :, None] * self.residuals.T[:, None, :]
        return Keyed(keys, scores.reshape(len(scores), -1))

    def fold(self, work: Callable[[Floats], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return work(self.rows((), ()).values)

    def clusters(self, way: Way, beside: Floats | None = None, *, two_sided: bool) -> ClusterRows:
        names = way.groups + way.orders
        (codes, keys), q = self.once(names, lambda: self._groups(names)), self.fixed.q
        if beside is not None:
            more = self.once("beside", lambda: (beside[:, self.fixed.places] * self.fixed.root_weight).T)
            q = self.once("q", partial(np.hstack, [q, more]))
        weight = (self.fixed.root_weight / self.fixed.root_weight.max())[:, None] if two_sided else 1.0

        def scores(adjusted: Floats) -> Floats:
            return self._summed(
                codes, len(keys[0]), self.once("adjusted", lambda: adjusted @ self.unit / weight)
            )

        u, v = self.once("sides", lambda: (q / weight, q * weight)) if two_sided else (q, q)
        return ClusterRows(keys, codes, u, v, scores, q.shape[1] - len(self.unit))

    @staticmethod
    def crossprod(a: Floats, b: Floats | None = None) -> Floats:
        return np.asarray(np.einsum("ij,ij->j", a, a if b is None else b))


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
