"""What is independent in a fit, and so is drawn as a whole: its clusters, or else its observations."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from betahat.caching import cached_property
from betahat.core.arrays import Codes, Floats
from betahat.covariance.kind import CovarianceKind
from betahat.errors import RequestError
from betahat.frame.scores import Keyed
from betahat.frame.streamed_scores import StreamedScores
from betahat.model.model import Model
from betahat.model.observations import Observations

_FEW_LEVELS = 64
_HELD_VALUES = 2**26


@dataclass(frozen=True)
class Units:
    model: Model
    what: str
    cluster: str | None
    scores: StreamedScores

    @classmethod
    def of(cls, model: Model, kind: CovarianceKind, what: str) -> Units:
        if kind.units == "clusters" and len(kind.groups) > 1:
            raise RequestError(
                f"{what} draws whole clusters of one column, and this fit has {len(kind.groups)}. Choose "
                f"the one with the fewest clusters, as in with_vcov(bh.Cluster({kind.groups[0]!r}))."
            )
        if kind.units not in ("", "clusters"):
            raise RequestError(
                f"{what} needs rows or clusters that are independent, and {kind.name} says that nearby "
                f"{kind.units} are not. Cluster by blocks of them that are: with_vcov(bh.Cluster(...))."
            )
        scores = model.scores(what, kind.groups)
        if model.exact:
            raise RequestError(
                f"{what} needs residuals, and this fit is exact. Use fewer terms or more rows."
            )
        return cls(model, what, kind.groups[0] if kind.groups else None, scores)

    @cached_property
    def _effects_rank(self) -> int:
        return self.model.effects.rank_outside([self.cluster] if self.cluster else [], self.model.frame)

    @property
    def crossed(self) -> bool:
        """Whether a fixed effect spans several units, so that it has to be fitted anew in each draw."""
        return bool(self.model.effects) and (self._effects_rank > 1 or self.model.effects.rank == 1)

    @cached_property
    def nested(self) -> set[int]:
        """The fixed effects that lie within the clusters."""
        effects = self.model.effects
        return (
            effects.nested_in(self.cluster, self.model.need_rows(self.what))
            if effects and self.cluster
            else set()
        )

    @cached_property
    def beside(self) -> Floats | None:
        """Columns like Q's for the effects that span the clusters, where they are few.

        With these among the model's own, sums by cluster hold again.
        """
        graph = self.model.effects.graph
        if graph is None or self.cluster is None or not self.crossed:
            return None
        width = sum(graph.widths[e] for e in graph.active if e not in self.nested)
        if width > _FEW_LEVELS or width * len(graph.codes[0]) > _HELD_VALUES:
            return None
        return self.model.effects.across(self.cluster, self.model.frame, self.what)

    @property
    def summable(self) -> bool:
        """Whether the clusters' Gram matrices say all about a draw."""
        return self.cluster is not None and (not self.crossed or self.beside is not None)

    def correction(self, count: int) -> float:
        """CR1's factor on the variance, which for single rows is HC1's."""
        n, k = self.model.nobs, self.model.solution.rank + self._effects_rank
        return count / (count - 1) * (n - 1) / (n - k)

    @cached_property
    def cluster_scores(self) -> Keyed:
        assert self.cluster is not None
        return self.scores.by([self.cluster])[0]

    @cached_property
    def rows(self) -> Observations:
        return Observations.of(self.model, self.scores.frame, self.what)

    def codes(self, rows: Observations) -> tuple[Codes, int]:
        """Each observation's unit, and how many there are."""
        if self.cluster is None:
            return np.arange(len(rows.places), dtype=np.int32), len(rows.places)
        groups = rows.groups([self.cluster])
        return groups.codes, groups.size
