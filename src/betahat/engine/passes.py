"""Passes over the rows of a fit: fixed blocks in a fixed order, so the same bits on any number of threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from betahat.core.arrays import Codes
from betahat.core.threads import ordered_map
from betahat.engine.progress import tracked
from betahat.errors import DataError, RequestError
from betahat.matrix.layout import Layout
from betahat.matrix.piece import Piece, data_changed
from betahat.sources.base import Batch, Reread, Source

Result = TypeVar("Result")

BLOCK_ROWS = 2**18  # enough that Python's share of a block is small
_BLOCK_VALUES = 2**22  # 32 MB, where a block has to be converted or computed
_FEWEST_ROWS = 2**12  # enough that merging a wide summary costs little beside making it


class Stamped(NamedTuple, Generic[Result]):
    """A result, and the fingerprint of the rows behind it. Fingerprints add."""

    result: Result
    stamp: int


@dataclass(frozen=True)
class Rows:
    """A source as one layout reads it. Once it has a `stamp`, a pass that finds other data is refused."""

    source: Source
    layout: Layout
    block_rows: int
    client: Any = None  # of a Dask cluster
    stamp: int | None = None
    stamped: bool = True  # off for new rows, and for the passes that learn the facts that a block needs
    numbers: tuple[str, ...] = ()  # further columns to read, outside the row mask
    labels: tuple[str, ...] = ()
    included: Codes | None = None  # for each row 0, or -1 where it is left out though complete

    @classmethod
    def of(cls, source: Source, layout: Layout, client: Any = None, *, stamped: bool = True) -> Rows:
        columns = max(len(layout.inputs) + len(layout.recipe.labels), 1)
        fitting = 1 << (_BLOCK_VALUES // columns).bit_length() - 1
        return cls(source, layout, min(max(fitting, _FEWEST_ROWS), BLOCK_ROWS), client, stamped=stamped)

    def reading(self, numbers: Sequence[str] = (), labels: Sequence[str] = ()) -> Rows:
        return replace(self, numbers=tuple(numbers), labels=tuple(labels))

    def require_local(self, what: str) -> Rows:
        if self.client is not None:
            raise RequestError(
                f"{what} cannot be distributed: it needs every row in one process, "
                "and only summaries travel. "
                "Fit on data that this process reads itself, without a Dask client or frame."
            )
        return self

    def stream(self, work: Callable[[Piece], Result]) -> Iterator[Result]:
        """The work on each block, in order. Changed data is refused after the last, so take them all."""
        stamp = 0
        for result, part in self._stamped_results(work):
            stamp += part
            yield result
        self._verify(stamp)

    def fold(self, work: Callable[[Piece], Result], merge: Callable[[Result, Result], Result]) -> Result:
        """The work on all blocks, merged from the left. `merge` may reuse its first argument."""
        return self.stamped_fold(work, merge).result

    def verify(self) -> None:
        """A pass that does nothing but notice changed data."""
        self.fold(_nothing, _nothing)

    def stamped_fold(
        self, work: Callable[[Piece], Result], merge: Callable[[Result, Result], Result]
    ) -> Stamped[Result]:
        total: Stamped[Result] | None = None
        for part in self._stamped_results(work):
            total = part if total is None else merge_stamped(merge, total, part)
        self._verify(0 if total is None else total.stamp)
        if total is None:
            raise DataError("The data has no rows.")
        return total

    def _stamped_results(self, work: Callable[[Piece], Result]) -> Iterator[Stamped[Result]]:
        recipe = self.layout.recipe
        numbers = list(dict.fromkeys((*recipe.numbers, *self.numbers)))
        labels = list(dict.fromkeys((*recipe.labels, *self.labels)))
        batches = tracked(self.source, self.source.batches(numbers, labels, self.block_rows))
        return ordered_map(partial(self._work_on, work), batches)

    def _work_on(self, work: Callable[[Piece], Result], batch: Batch) -> Stamped[Result]:
        piece = Piece(self.layout, batch, self.included)
        return Stamped(work(piece), piece.fingerprint() if self.stamped else 0)

    def _verify(self, stamp: int) -> None:
        if self.stamp is not None and stamp != self.stamp:
            raise data_changed()


def _nothing(*_: object) -> None:
    return None


def merge_stamped(
    merge: Callable[[Result, Result], Result], first: Stamped[Result], second: Stamped[Result]
) -> Stamped[Result]:
    return Stamped(merge(first.result, second.result), first.stamp + second.stamp)


def settled(job: Callable[[], Result]) -> Result:
    """Run a job, and again each time that a streamed source learns that it had a column's type wrong."""
    while True:
        try:
            return job()
        except Reread:
            continue
