"""A column in memory, of which any stretch can be had as numbers or as labels."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.core.arrays import Flags, Floats
from betahat.core.arrow import Stored, Stretch
from betahat.sources.columns.from_numpy import NUMBER, TEXT, array_labels, array_numbers
from betahat.sources.label_codes import as_text, by_identity, looked_up, merged, texts, through
from betahat.sources.source import Field, Labels


class Unusable(Exception):
    """A column holds something that no model can use. The argument says what; the source adds the name."""


class SourceColumn(ABC):
    """Converts only the rows asked for, and may be asked on several threads at once."""

    field: Field
    categorical = False  # declared to be categories, so its labels may look like numbers
    immutable = False

    @abstractmethod
    def labels(self, start: int, stop: int) -> Labels:
        """These rows as categories."""

    def numbers(self, start: int, stop: int) -> Floats:
        """These rows as float64. Text has none to give, unless all of it is missing."""
        if len(self.labels(start, stop).tight().levels):
            raise Unusable("text")
        return np.full(stop - start, np.nan)

    def stored(self, start: int, stop: int) -> Stored:
        """The same numbers for a kernel."""
        return self.numbers(start, stop)

    def native(self, start: int, stop: int) -> NDArray[Any] | None:
        """These rows in NumPy's type for them, with anything where they are missing."""
        return None

    def for_grouping(self, size: int) -> SourceColumn:
        """Numbered once for all batches and passes, unless it could change: that has to be noticed."""
        if not self.immutable:
            return self
        whole = self.labels(0, size)
        categories = Labels(np.arange(len(whole.levels), dtype=np.int32), whole.levels)
        return CodedColumn(whole.codes, categories, self.field, shared=True)


class ArrayColumn(SourceColumn):
    """An array of numbers, booleans, dates or durations, and which of them are missing."""

    def __init__(self, values: NDArray[Any], field: Field, missing: Flags | None = None) -> None:
        self.field, self._values, self._missing = field, values, missing

    def numbers(self, start: int, stop: int) -> Floats:
        missing = None if self._missing is None else self._missing[start:stop]
        return array_numbers(self._values[start:stop], missing)

    stored = numbers

    def labels(self, start: int, stop: int) -> Labels:
        missing = None if self._missing is None else self._missing[start:stop]
        return array_labels(self._values[start:stop], missing)

    def native(self, start: int, stop: int) -> NDArray[Any]:
        return self._values[start:stop]


class ArrowFloats(SourceColumn):
    """Float64 in Arrow's memory."""

    field = NUMBER

    def __init__(self, values: Any) -> None:
        self._rows = Stretch.of(values)

    def stored(self, start: int, stop: int) -> Stretch:
        return self._rows.cut(start, stop)

    def numbers(self, start: int, stop: int) -> Floats:
        return self.stored(start, stop).numbers()

    def labels(self, start: int, stop: int) -> Labels:
        return array_labels(self.numbers(start, stop))


class ArrowText(SourceColumn):
    """Text or bytes in Arrow's memory."""

    field, immutable = TEXT, True

    def __init__(self, values: Any) -> None:
        self._rows = Stretch.of(values)

    def labels(self, start: int, stop: int) -> Labels:
        return texts(self._rows.cut(start, stop))


class StringColumn(SourceColumn):
    """An array of one of NumPy's own string types."""

    field = TEXT

    def __init__(self, values: NDArray[Any], missing: Flags | None) -> None:
        self._values, self._missing = values, missing

    def labels(self, start: int, stop: int) -> Labels:
        cells = self._values[start:stop]
        if self._missing is not None:
            cells = np.where(self._missing[start:stop], np.array(None), cells.astype(object))
        codes, cells = by_identity(cells.astype(object) if cells.dtype.kind == "T" else cells)
        # A variable-width string array may hold a missing-value object of the user's choice.
        names = [level if isinstance(level, str | bytes) else None for level in cells.tolist()]
        return through(codes, as_text(merged(names)))


class CodedColumn(SourceColumn):
    """Indices into a list of text. If that is `shared`, every batch has all of it, however long it is."""

    categorical = True

    def __init__(
        self, indices: NDArray[Any], categories: Labels, field: Field, *, shared: bool = False
    ) -> None:
        self._indices, self._categories, self.field, self._shared = indices, categories, field, shared

    def for_grouping(self, size: int) -> SourceColumn:
        return CodedColumn(self._indices, self._categories, self.field, shared=True)

    def labels(self, start: int, stop: int) -> Labels:
        found = looked_up(self._indices[start:stop], self._categories)
        return found if self._shared or len(found.levels) <= stop - start else found.tight()


def declared_order(categories: Labels) -> tuple[str, ...]:
    """The names of categories, in the order of their rows."""
    return tuple(dict.fromkeys(categories.levels[categories.codes[categories.codes >= 0]]))
