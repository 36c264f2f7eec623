"""Sources whose rows are all in memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import Any, TypeVar

from betahat.core.arrays import Floats
from betahat.core.arrow import Stored
from betahat.errors import DataError, suggest
from betahat.sources.columns.column import SourceColumn, Unusable
from betahat.sources.columns.from_numpy import array_remainder
from betahat.sources.mixtures import may_be_numbers, refuse_numbers_as_text
from betahat.sources.source import Batch, Field, Flavour, Labels, Source, SourcePart

Result = TypeVar("Result")

_GLANCES, _GLANCE_ROWS = 8, 128
SURVEY_ROWS = 262_144


class Names:
    """Where each column stands. A repeated name is an error only for whoever asks for it."""

    def __init__(self, names: Sequence[str]) -> None:
        self._all = names
        self._positions = {name: position for position, name in enumerate(names)}
        self.distinct = tuple(self._positions)

    def unrepeated(self) -> list[str]:
        """The names that stand for one column each."""
        return [name for name, count in Counter(self._all).items() if count == 1]

    def position(self, name: str, where: str = "The data") -> int:
        """The position of the one column with this name."""
        if name not in self._positions:
            raise DataError(f"{where} has no column {name!r}. {suggest(name, filter(None, self.distinct))}")
        if len(self.distinct) < len(self._all) and (count := self._all.count(name)) > 1:
            raise DataError(f"{where} has {count} columns named {name!r}. Rename or remove all but one.")
        return self._positions[name]


def unusable(name: str, cause: Unusable) -> DataError:
    """The error for a column that no model can use."""
    if str(cause) == "text":
        return DataError(f"Column {name!r} holds text where numbers are needed. Convert it to numbers.")
    return DataError(
        f"Column {name!r} holds {cause}. A column must hold one real number, boolean, date or label in "
        "each row: convert it, or leave it out."
    )


class ColumnBatch(Batch):
    """Rows of some columns, from `offset` on."""

    def __init__(self, columns: Mapping[str, SourceColumn], offset: int, start: int, size: int) -> None:
        self._columns, self._offset, self.start, self.size = columns, offset, start, size

    def _read(self, name: str, convert: Callable[[int, int], Result]) -> Result:
        try:
            return convert(self._offset, self._offset + self.size)
        except Unusable as cause:
            raise unusable(name, cause) from None

    def numbers(self, name: str) -> Floats:
        return self._read(name, self._columns[name].numbers)

    def stored(self, name: str) -> Stored:
        return self._read(name, self._columns[name].stored)

    def labels(self, name: str) -> Labels:
        return self._read(name, self._columns[name].labels)

    def remainder(self, name: str) -> Floats | None:
        values = self._read(name, self._columns[name].native)
        return None if values is None else array_remainder(values)


class HeldBatch(Batch):
    """Some columns of a batch, converted once."""

    def __init__(self, batch: Batch, numbers: Collection[str], labels: Collection[str]) -> None:
        self.start, self.size = batch.start, batch.size
        self._numbers = {name: batch.numbers(name) for name in numbers}
        self._labels = {name: batch.labels(name).tight() for name in labels}
        self._remainders = {name: batch.remainder(name) for name in numbers}

    def remainder(self, name: str) -> Floats | None:
        return self._remainders[name]

    def numbers(self, name: str) -> Floats:
        return self._numbers[name]

    def labels(self, name: str) -> Labels:
        return self._labels[name]

    def batches(self, numbers: Sequence[str], labels: Sequence[str], rows: int) -> Iterator[Batch]:
        """As a `Part`, it is its own only batch."""
        yield self


def held_parts(source: Source, numbers: Sequence[str], labels: Sequence[str]) -> list[SourcePart]:
    """For rows that are only in this process, whose columns have to be sent to workers."""
    return [HeldBatch(batch, numbers, labels) for batch in source.batches(numbers, labels, SURVEY_ROWS)]


class MemorySource(Source):
    """Columns of one length. `load` makes the column at a position, when it is first used."""

    size: int

    def __init__(
        self,
        names: Sequence[str],
        load: Callable[[int], SourceColumn],
        size: int,
        flavour: Flavour = "polars",
        index: Any = None,
    ) -> None:
        self._names, self._load = Names(names), load
        self.names, self.size, self.flavour, self.index = self._names.distinct, size, flavour, index
        self._columns: dict[str, SourceColumn] = {}
        self._accepted: set[str] = set()

    def column(self, name: str) -> SourceColumn:
        """The named column."""
        if name not in self._columns:
            try:
                self._columns[name] = self._load(self._names.position(name))
            except Unusable as cause:
                raise unusable(name, cause) from None
        return self._columns[name]

    def field(self, name: str, *, as_labels: bool = False) -> Field:
        column = self.column(name)
        if column.field.kind == "text" and not (as_labels or column.categorical or name in self._accepted):
            if may_be_numbers(column.labels(*rows) for rows in self._glances()):
                refuse_numbers_as_text(name, self.batches((), (name,), SURVEY_ROWS))
            self._accepted.add(name)
        return column.field

    def grouped_by(self, names: Iterable[str]) -> Source:
        held, source = {name: self.column(name).for_grouping(self.size) for name in names}, copy(self)
        source._columns = self._columns | held
        return source

    def parts(self, numbers: Sequence[str], labels: Sequence[str]) -> list[SourcePart]:
        return held_parts(self, numbers, labels)

    def _glances(self) -> list[tuple[int, int]]:
        """Short stretches of rows, spread from the first to the last."""
        if self.size <= _GLANCES * _GLANCE_ROWS:
            return [(0, self.size)] if self.size else []
        starts = ((self.size - _GLANCE_ROWS) * step // (_GLANCES - 1) for step in range(_GLANCES))
        return [(start, start + _GLANCE_ROWS) for start in starts]

    def batches(self, numbers: Sequence[str], labels: Sequence[str], rows: int) -> Iterator[Batch]:
        columns = {name: self.column(name) for name in (*numbers, *labels)}
        for start in range(0, self.size, rows):
            batch = ColumnBatch(columns, start, start, min(rows, self.size - start))
            batch.done = (start + batch.size) / self.size
            yield batch
