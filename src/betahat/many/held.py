"""The columns of a source, held in memory so that any subset of its rows can be fitted."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from betahat.caching import cached_property
from betahat.columns.bound_formula import WHERE, BoundFormula
from betahat.columns.groups import Keys, combined
from betahat.core.arrays import Codes, Flags, Floats, Indices
from betahat.core.codes import factorise
from betahat.errors import DataError
from betahat.frame.model_frame import not_distributed, rebinding
from betahat.frame.raw_chunk import data_changed
from betahat.model.least_squares import no_rows
from betahat.sources import Batch, Field, Labels, Source
from betahat.sources.memory import HeldBatch
from betahat.sources.spelling import typed_alike

_MOST_ROWS = 2**31 - 1  # codes have 32 bits


class Whole(HeldBatch):
    """All the rows as one batch, with each column converted once."""

    def __init__(self, source: Source, bound: BoundFormula, batch: Batch) -> None:
        super().__init__(batch, bound.numbers, bound.labels)
        self.source, self.bound, self.batch = source, bound, batch
        self.said = {name: source.notes(name) for name in bound.fields}

    @classmethod
    def of(cls, source: Source, bind: Callable[[], BoundFormula], what: str) -> Whole:
        if source.remote:
            raise not_distributed(what)
        if (whole := rebinding(lambda: cls.if_fewer(source, bind(), _MOST_ROWS))) is None:
            raise DataError(f"The data has over {_MOST_ROWS:,} rows.")
        return whole

    @classmethod
    def if_fewer(cls, source: Source, bound: BoundFormula, most: int = _MOST_ROWS) -> Whole | None:
        """None where there are so many rows, or more."""
        found = None
        for found in source.batches(list(bound.numbers), list(bound.labels), most):
            if found.size == most:
                return None
        if found is None:
            raise DataError("The data has no rows.")
        return cls(source, bound, found)

    @cached_property
    def notes(self) -> list[str]:
        texts = (name for name, field in self.bound.labels.items() if field.kind == "text")
        return reading_notes(self.said.values(), {name: self.labels(name).levels for name in texts})

    def place(self, row: int) -> str:
        return self.batch.place(row)

    def holds(self, numbers: Sequence[str], labels: Sequence[str]) -> bool:
        return self._numbers.keys() >= set(numbers) and self._labels.keys() >= set(labels)


def reading_notes(said: Iterable[list[str]], texts: Mapping[str, Iterable[str]]) -> list[str]:
    """What the source said of the columns, and which labels may be one that was typed in two ways."""
    alike = (typed_alike(name, list(dict.fromkeys(levels))) for name, levels in texts.items())
    return list(dict.fromkeys(note for notes in (*said, *alike) for note in notes))


class Chosen(Batch):
    """Some rows of a batch."""

    def __init__(self, batch: Batch, rows: Indices, start: int) -> None:
        self.batch, self.rows, self.start, self.size = batch, rows, start, len(rows)

    def numbers(self, name: str) -> Floats:
        return self.batch.numbers(name)[self.rows]

    def remainder(self, name: str) -> Floats | None:
        return None if (rest := self.batch.remainder(name)) is None else rest[self.rows]

    def labels(self, name: str) -> Labels:
        whole = self.batch.labels(name)
        codes, used = factorise(whole.codes[self.rows])
        return Labels(codes, whole.levels[used] if len(whole.levels) else used).only(used >= 0)

    def place(self, row: int) -> str:
        return self.batch.place(int(self.rows[row]))


class Subset(Source):
    """Some rows of a source. A column that was not held is read from the source when it is asked for."""

    def __init__(self, whole: Whole, rows: Indices) -> None:
        self.whole, self.rows, self.size = whole, rows, len(rows)
        self.names = whole.source.names
        self.flavour = whole.source.flavour
        self.files = whole.source.files
        self.meanings = whole.source.meanings

    @cached_property
    def index(self) -> Any:
        index = self.whole.source.index  # data that has one is held whole
        return None if index is None else index[self.rows]

    def field(self, name: str, *, as_labels: bool = False) -> Field:
        return self.whole.source.field(name, as_labels=as_labels)

    def notes(self, name: str) -> list[str]:
        return self.whole.said[name] if name in self.whole.said else self.whole.source.notes(name)

    def batches(self, numbers: Sequence[str], labels: Sequence[str], rows: int) -> Iterator[Batch]:
        batch: Batch = self.whole
        if not self.whole.holds(numbers, labels):
            (batch,) = self.whole.source.batches(numbers, labels, _MOST_ROWS)
        if batch.size != self.whole.size:
            raise data_changed()
        for start in range(0, len(self.rows), rows):
            yield Chosen(batch, self.rows[start : start + rows], start)


def groups_in(whole: Batch, by: Sequence[str]) -> tuple[Codes, Keys]:
    """Each row's group, or -1 where a `by` column is missing; and each group's levels."""
    if not by:
        return np.zeros(whole.size, np.int32), ()
    first, *others = (whole.labels(name).tight() for name in by)
    if not others:
        return first.codes, (first.levels,)
    complete = np.flatnonzero(np.min([column.codes for column in (first, *others)], axis=0) >= 0)
    inner, keys = combined([Labels(column.codes[complete], column.levels) for column in (first, *others)])
    codes = np.full(whole.size, -1, np.int32)
    codes[complete] = inner
    return codes, keys


def selected_in(whole: Whole) -> Flags | None:
    """The rows that meet `where`, if there is one."""
    if whole.bound.formula.where is None:
        return None
    if not (selected := ~np.isnan(whole.numbers(WHERE))).any():
        raise no_rows({"where": whole.size})
    return selected
