"""The scores of any estimates that are linear in the response, for a fit whose rows are held in memory.

Estimate j is the sum of pulls[i, j] times row i's weighted response. So its scores are its pulls times the
residuals, whatever part the fixed effects have in it, and every kind of covariance can sum them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from betahat.columns.groups import join_keys
from betahat.core.arrays import Floats
from betahat.core.codes import sum_by
from betahat.core.fixed_effects.hat import Hat
from betahat.covariance.diagonal_scores import DiagonalScores
from betahat.covariance.sparse_leave_out import SparseLeaveOut, blind_of
from betahat.frame.chunk import Chunk
from betahat.frame.derived import Groups
from betahat.frame.model_frame import ModelFrame
from betahat.frame.scores import ClusterRows, Keyed, Squares, Way
from betahat.model.model import Model
from betahat.model.observations import Observations


@dataclass(frozen=True)
class PullScores(DiagonalScores):
    model: Model
    held: Observations
    pulls: Floats  # each column has length one

    @classmethod
    def of(cls, model: Model, frame: ModelFrame, what: str, *, repeated: bool = False) -> PullScores:
        """With Q as the pulls."""
        held = Observations.of(model, frame, what, repeated=repeated)
        return cls(model, held, held.q.T)

    def _of_rows(self, name: str, values: Callable[[Chunk], Floats | None]) -> Floats:
        """One for a chunk that has none."""

        def gathered() -> Floats:
            parts = (
                np.ones(chunk.size) if (own := values(chunk)) is None else own for chunk in self.held.chunks
            )
            return np.concatenate(list(parts))[self.held.places]

        return self.once(name, gathered)

    @property
    def _root_precision(self) -> Floats:
        precision = self._of_rows("precision", lambda chunk: chunk.precision)
        return np.asarray(np.sqrt(precision / precision.mean()))

    def hat(self, *, two_sided: bool = False) -> Hat:
        held = self.held
        if two_sided:
            return self.once("two-sided", lambda: self.hat().two_sided(self._root_precision))
        return self.once("hat", lambda: self.model.effects.hat(held.places, held.q, held.root))

    def _each_row(self) -> Floats:
        return self.pulls * self.held.residuals[:, None]

    def squares(self, power: int) -> Squares:
        leverage = self._of_rows("leverage", lambda chunk: chunk.leverage if power else np.zeros(chunk.size))
        counts, pinned = self._of_rows("counts", lambda chunk: chunk.counts), leverage == 1
        omega = self.once(
            "omega", lambda: self.held.residuals**2 / counts / np.where(pinned, np.inf, 1 - leverage) ** power
        )
        places = [f"row {row + 1:,}" for row in self.held.places[pinned]]
        return Squares(np.einsum("i,ij,ij->j", omega, self.pulls, self.pulls), self.pulls[pinned], places)

    def _find_groups(self, way: Way) -> Groups:
        return self.held.groups(*way)

    def _sums(self, way: Way, pulls: Floats | None = None) -> Floats:
        groups, pulls = self._groups(way), self.pulls if pulls is None else pulls
        return sum_by(groups.codes, groups.size, pulls * self.held.residuals[:, None])

    def rows(self, groups: Sequence[str], orders: Sequence[str]) -> Keyed:
        keys = self.once("keys", lambda: join_keys([own.keys(groups, orders) for own in self.held.chunks]))
        return Keyed(keys, self._each_row())

    def clusters(self, way: Way, beside: Floats | None = None, *, two_sided: bool) -> ClusterRows:
        """Here the rows are as they were, and no columns go `beside` them."""
        codes, keys = self._groups(way)
        if not two_sided:
            return ClusterRows(keys, codes, self.pulls, self.pulls, partial(self._sums, way), 0)
        root = self._root_precision[:, None]
        return ClusterRows(
            keys,
            codes,
            self.pulls / root,
            self.pulls * root,
            lambda like_v: self._sums(way, like_v / root),
            0,
        )

    def blind(self, way: Way) -> Floats:
        """A row that is zero for the estimates which can do without any one group."""
        rows = self.clusters(way, two_sided=False)
        return blind_of(
            self.once(("blind", way), lambda: SparseLeaveOut(rows, self.hat(), None).mixture), rows.u
        )
