"""A source with some of its rows served empty, so that any model drops them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from betahat.core.arrays import Flags, Floats
from betahat.sources import Batch, Labels, Source
from betahat.sources.wrappers import SourceWrapper


class Blanked(SourceWrapper):
    def __init__(self, inner: Source, blank: Flags) -> None:
        super().__init__(inner)
        self.meanings, self._blank = inner.meanings, blank

    def count_totals(self) -> int:
        return 0

    def batches(self, numbers: Sequence[str], labels: Sequence[str], rows: int) -> Iterator[Batch]:
        for batch in self._inner.batches(numbers, labels, rows):
            yield _BlankedBatch(batch, self._blank[batch.start : batch.start + batch.size])


class _BlankedBatch(Batch):
    def __init__(self, batch: Batch, blank: Flags) -> None:
        self._batch, self._blank, self.start, self.size = batch, blank, batch.start, batch.size

    def numbers(self, name: str) -> Floats:
        return np.where(self._blank, np.nan, self._batch.numbers(name))

    def remainder(self, name: str) -> Floats | None:
        return self._batch.remainder(name)

    def labels(self, name: str) -> Labels:
        whole = self._batch.labels(name)
        return Labels(np.where(self._blank, -1, whole.codes), whole.levels, loose=True)

    def place(self, row: int) -> str:
        return self._batch.place(row)
