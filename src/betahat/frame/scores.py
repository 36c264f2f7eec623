"""A fit's scores: each row's weight times its residual times its row of Q, over sigma.

Every robust covariance is a sum of their products. It asks for that sum here, and so need not know
whether the scores are streamed from the data or belong to many simulated samples at once.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from itertools import combinations
from typing import NamedTuple, TypeVar

from betahat.columns.groups import Keys
from betahat.core.arrays import Codes, Floats

Result = TypeVar("Result")


class Way(NamedTuple):
    """Rows are in one group where they agree in these columns of labels, and in these that order them."""

    groups: tuple[str, ...]
    orders: tuple[str, ...] = ()


class Keyed(NamedTuple):
    """One row of `values` for each group or row, with what tells it from the others."""

    keys: Keys
    values: Floats


class Crossing(NamedTuple):
    """Of the groups in which several columns all agree."""

    groups: int
    meat: Floats


def crossings(columns: int) -> list[tuple[int, ...]]:
    return [way for size in range(2, columns + 1) for way in combinations(range(columns), size)]


class Squares(NamedTuple):
    total: Floats
    pinned: Floats  # Q's rows of leverage one, which are left out
    places: list[str]  # and where they are


class ClusterRows(NamedTuple):
    """With H_gg = U V' for cluster g. Its rows may have been rotated into fewer."""

    keys: Keys  # of each cluster
    codes: Codes
    u: Floats
    v: Floats  # the same object as U, unless they differ
    scores: Callable[
        [Floats], Floats
    ]  # the sums by cluster of the residual times rows like V's, for the model's own columns
    beside: int  # how many of the last columns are not the model's own
    residuals: Floats | None = None  # as a column, where they are those of one sample


class Scores(ABC):
    @abstractmethod
    def squares(self, power: int) -> Squares:
        """The sum of s s' / (1 - leverage)^power over the observations."""

    @abstractmethod
    def by(self, *groupings: Sequence[str]) -> list[Keyed]:
        """The sums within groups, for each list of columns."""

    def crossed(self, columns: Sequence[str]) -> tuple[list[Keyed], list[Crossing]]:
        """The sums by each column, and all that is needed of those by each combination of several."""
        sums = self.by(
            *((name,) for name in columns), *([columns[j] for j in way] for way in crossings(len(columns)))
        )
        return sums[: len(columns)], [Crossing(len(s), self.crossprod(s)) for _, s in sums[len(columns) :]]

    @abstractmethod
    def by_period(self, time: str) -> Keyed:
        """The sums of the rows that share a time, from the earliest on."""

    @abstractmethod
    def rows(self, groups: Sequence[str], orders: Sequence[str]) -> Keyed:
        """All of them, with their labels and then two numbers, of which the second is tiny, for each
        order.
        """

    @abstractmethod
    def fold(self, work: Callable[[Floats], Result], merge: Callable[[Result, Result], Result]) -> Result:
        """The work on runs of consecutive rows, merged in order."""

    @abstractmethod
    def clusters(self, way: Way, beside: Floats | None = None, *, two_sided: bool) -> ClusterRows:
        """Unless `two_sided`, U and V are both Q. Otherwise the precision weights are all on V.

        `beside` has further columns of Q, one in each row, for all the rows of the data.
        """

    @staticmethod
    @abstractmethod
    def crossprod(a: Floats, b: Floats | None = None) -> Floats:
        """a'b. Without `b` it is a'a, with sums so exact that the order of the rows changes no digit."""

    def once(self, key: Hashable, work: Callable[[], Result]) -> Result:
        """Work that does not depend on the residuals, and so need not be repeated for each sample."""
        return work()
