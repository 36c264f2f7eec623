"""Passes over a model's rows: fixed chunks in a fixed order, so the same bits on any number of threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import iadd
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from betahat.caching import altered
from betahat.columns.raw_columns import RawColumns
from betahat.core.arrays import Floats
from betahat.core.threads import ordered_map
from betahat.errors import DataError, RequestError
from betahat.formula.tree import Column
from betahat.frame.chunk import Chunk
from betahat.frame.crossed import with_crossed
from betahat.frame.derived import NOTHING_DERIVED, Derived
from betahat.frame.meters import tracked
from betahat.frame.raw_chunk import data_changed
from betahat.sources.source import Batch, Reread, Source, SourcePart

Result = TypeVar("Result")

BLOCK_ROWS = 2**18  # enough that Python's share of a chunk is small
_BLOCK_VALUES = 2**22  # 32 MB, where a chunk has to be converted or computed
_FEWEST_ROWS = 2**12  # enough that merging a wide Gram matrix costs little beside making it


class Stamped(NamedTuple, Generic[Result]):
    """A result, and the fingerprint of the rows behind it. Fingerprints add."""

    result: Result
    stamp: int


@dataclass(frozen=True)
class ModelFrame:
    """A source as one formula reads it. Once it has a `stamp`, a pass that finds other data is refused."""

    source: Source
    raw_columns: RawColumns
    block_rows: int
    client: Any = None  # of a Dask cluster
    stamp: int | None = None
    stamped: bool = True  # off for new rows, and for passes before the columns can be formed
    binding: bool = False  # until the first pass is over, the formula may have the columns' kinds wrong
    numbers: tuple[str, ...] = ()  # further columns to read, outside the row mask
    labels: tuple[str, ...] = ()
    derived: Derived = NOTHING_DERIVED
    guard: ModelFrame | None = None  # reads the columns whose codes are held, to notice a change in them

    @classmethod
    def of(
        cls, source: Source, raw_columns: RawColumns, client: Any = None, *, stamped: bool = True
    ) -> ModelFrame:
        block_rows = fitting_rows(len(raw_columns.inputs) + len(raw_columns.bound.labels))
        return cls(source, raw_columns, block_rows, client, stamped=stamped, binding=stamped)

    # The same rows, seen otherwise

    def deriving(self, **changes: Any) -> ModelFrame:
        return altered(self, derived=altered(self.derived, **changes))

    def reading(self, numbers: Sequence[str] = (), labels: Sequence[str] = ()) -> ModelFrame:
        return altered(self, numbers=tuple(numbers), labels=tuple(labels))

    def watching(self, groups: Sequence[str], orders: Sequence[str]) -> ModelFrame:
        """Ready for `Chunk.groups` and `Chunk.order` on these columns."""
        own = self.raw_columns.bound
        if not orders and (not groups or (len(groups) == 1 and (Column(groups[0]),) in self.derived.held)):
            return self
        source = with_crossed(self.source, groups)
        bound = own.watching(source, groups, orders)
        frame = altered(self, source=source.grouped_by(name for name in groups if name not in own.labels))
        declared = [name for name in orders if name not in bound.numbers]
        numbers = [name for name in orders if name in bound.numbers]
        return frame.deriving(watched=bound).reading(numbers, [*groups, *declared])

    def unchecked(self) -> ModelFrame:
        """For a pass whose rows another one, just before or after it, holds against the stamp."""
        return altered(self, stamp=None, stamped=False, guard=None)

    def local(self, what: str) -> ModelFrame:
        if self.distributed:
            raise not_distributed(what)
        return self

    @property
    def distributed(self) -> bool:
        return self.client is not None or self.source.remote

    # Passes

    def fold(self, work: Callable[[Chunk], Result], merge: Callable[[Result, Result], Result]) -> Result:
        """The work on all chunks, merged from the left. `merge` may reuse its first argument."""
        return self.retried(partial(self._stamped_fold, work, merge)).result

    def first(
        self, work: Callable[[Chunk], Result], merge: Callable[[Result, Result], Result]
    ) -> tuple[Result, ModelFrame]:
        """As `fold`, with a frame whose later passes notice a change."""
        result, stamp = self.retried(partial(self._stamped_fold, work, merge))
        return result, altered(self, stamp=stamp, binding=False)

    def sum(self, work: Callable[[Chunk], Floats]) -> Floats:
        return self.fold(work, iadd)

    def collect(self, work: Callable[[Chunk], Result]) -> list[Result]:
        """The work on each chunk, in this process."""
        return self.retried(lambda: list(self.stream(work)))

    def gather(self, work: Callable[[Chunk], Floats]) -> Floats:
        """The work's arrays side by side along their last axis."""
        if (size := self.source.size) is None or size <= self.block_rows:
            return np.concatenate(self.collect(work), axis=-1)

        def fill() -> Floats:  # so that the rows are not held twice
            whole, end = np.empty(0), 0
            for part in self.stream(work):
                whole = whole if end else np.empty((*part.shape[:-1], size), part.dtype)
                if (end := end + part.shape[-1]) > size:
                    raise data_changed()
                whole[..., end - part.shape[-1] : end] = part
            return whole[..., :end]

        return self.retried(fill)

    def verify(self) -> None:
        """A pass that does nothing but notice changed data."""
        self.fold(nothing, nothing)

    def stream(self, work: Callable[[Chunk], Result]) -> Iterator[Result]:
        """The work on each chunk, in order. Changed data is refused after the last, so take them all.

        Where a column is read for the first time, do that within `retried`.
        """
        stamp = 0
        for result, part in self._stamped_results(work):
            stamp += part
            yield result
        self._verify(stamp)

    def retried(self, job: Callable[[], Result]) -> Result:
        """Start a job again when a streamed source learns better how to read a column."""
        while True:
            try:
                return job()
            except Reread:
                if self.binding:
                    raise  # to `rebinding`

    def _stamped_fold(
        self, work: Callable[[Chunk], Result], merge: Callable[[Result, Result], Result]
    ) -> Stamped[Result]:
        merge_both = partial(_merge_stamped, merge)
        total: Stamped[Result] | None
        if self.distributed:
            from betahat.frame.on_dask import Job, distribute

            if self.guard is not None:
                self.guard.verify()
            shuffled = not self.source.repeatable
            stamp = _no_stamp if not self.stamped else _stamp_of_set if shuffled else _stamp_in_place
            chunks = partial(_chunks_of, self.raw_columns, self.derived, self._columns, self.block_rows)
            job = Job(partial(_fold_part, chunks, stamp, work, merge_both), merge_both)
            total = distribute(job, self.source, *self._columns, self.client)
        else:
            total = _folded(merge_both, self._stamped_results(work))
        self._verify(0 if total is None else total.stamp)
        if total is None:
            raise DataError("The data has no rows.")
        return total

    @property
    def _columns(self) -> tuple[list[str], list[str]]:
        bound = self.raw_columns.bound
        numbers, labels = (*bound.numbers, *self.numbers), (*bound.labels, *self.labels)
        return list(dict.fromkeys(numbers)), list(dict.fromkeys(labels))

    def _stamped_results(self, work: Callable[[Chunk], Result]) -> Iterator[Stamped[Result]]:
        if self.guard is not None:
            self.guard.verify()

        def stamped(batch: Batch) -> Stamped[Result]:
            chunk = Chunk(self.raw_columns, batch, self.derived)
            return Stamped(work(chunk), chunk.fingerprint() if self.stamped else 0)

        return ordered_map(
            stamped, tracked(self.source, self.source.batches(*self._columns, self.block_rows))
        )

    def _verify(self, stamp: int) -> None:
        if self.stamp is not None and stamp != self.stamp:
            raise data_changed()


def rebinding(job: Callable[[], Result]) -> Result:
    """Run a job that binds a formula to a source, and again if later rows change what a column holds."""
    while True:
        try:
            return job()
        except Reread:
            continue


def fitting_rows(columns: int) -> int:
    """The rows of a chunk with so many columns."""
    fitting = 1 << (_BLOCK_VALUES // max(columns, 1)).bit_length() - 1
    return min(max(fitting, _FEWEST_ROWS), BLOCK_ROWS)


def not_distributed(what: str) -> RequestError:
    return RequestError(
        f"{what} cannot be distributed: it needs every row in one process, and only summaries travel. "
        "Use data that this process reads itself, without a Dask client or frame."
    )


def nothing(*_: object) -> None:
    return None


def _folded(merge: Callable[[Result, Result], Result], results: Iterator[Result]) -> Result | None:
    first = next(results, None)
    return None if first is None else reduce(merge, results, first)


def _chunks_of(
    raw_columns: RawColumns,
    derived: Derived,
    columns: tuple[list[str], list[str]],
    rows: int,
    part: SourcePart,
) -> Iterator[Chunk]:
    return (Chunk(raw_columns, batch, derived) for batch in part.batches(*columns, rows))


def _fold_part(
    chunks: Callable[[SourcePart], Iterator[Chunk]],
    stamp: Callable[[Chunk, int], int],
    work: Callable[[Chunk], Result],
    merge: Callable[[Stamped[Result], Stamped[Result]], Stamped[Result]],
    part: SourcePart,
    number: int,
) -> Stamped[Result] | None:
    """What a worker does with its part."""
    return _folded(merge, (Stamped(work(chunk), stamp(chunk, number)) for chunk in chunks(part)))


def _no_stamp(chunk: Chunk, part: int) -> int:
    return 0


def _stamp_in_place(chunk: Chunk, part: int) -> int:
    return chunk.fingerprint() * (2 * part + 1)


def _stamp_of_set(chunk: Chunk, part: int) -> int:
    """For rows without an order. No distributed pass matches rows by their position."""
    return chunk.unordered_fingerprint()


def _merge_stamped(
    merge: Callable[[Result, Result], Result], first: Stamped[Result], second: Stamped[Result]
) -> Stamped[Result]:
    return Stamped(merge(first.result, second.result), first.stamp + second.stamp)
