"""Scores of so many estimates, or samples, that only each one's own variance is formed.

The rows are held in memory. A row of scores has an entry for each estimate, and a product is taken entry by
entry: the diagonal of the sandwich.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from betahat.core.arrays import Floats
from betahat.frame.derived import Groups
from betahat.frame.scores import Keyed, Result, Scores, Way


@dataclass(frozen=True)
class DiagonalScores(Scores):
    known: dict[Hashable, Any] = field(default_factory=dict, kw_only=True)  # shared with its copies

    @abstractmethod
    def _find_groups(self, way: Way) -> Groups: ...

    @abstractmethod
    def _sums(self, way: Way, pulls: Floats | None = None) -> Floats:
        """Within each group, of the residuals times the pulls: its own, unless others are given."""

    @abstractmethod
    def _each_row(self) -> Floats: ...

    def once(self, key: Hashable, work: Callable[[], Result]) -> Result:
        if key not in self.known:
            self.known[key] = work()
        result: Result = self.known[key]
        return result

    def _groups(self, way: Way) -> Groups:
        return self.once(("groups", way), lambda: self._find_groups(way))

    def by(self, *groupings: Sequence[str]) -> list[Keyed]:
        ways = (Way(tuple(names)) for names in groupings)
        return [Keyed(self._groups(way).keys, self._sums(way)) for way in ways]

    def by_period(self, time: str) -> Keyed:
        way = Way((), (time,))
        keys = self._groups(way).keys
        order = self.once("periods", lambda: np.lexsort(keys[::-1]))
        return Keyed(tuple(own[order] for own in keys), self._sums(way)[order])

    def fold(self, work: Callable[[Floats], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return work(self._each_row())

    @staticmethod
    def crossprod(a: Floats, b: Floats | None = None) -> Floats:
        return np.asarray(np.einsum("ij,ij->j", a, a if b is None else b))
