"""Columns in Arrow's memory, which the kernels read in place, whatever their chunks and gaps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from betahat.core import _kernels
from betahat.core.arrays import Codes, Floats, Indices
from betahat.core.threads import ordered_map, thread_count

_PART_ROWS = 2**19  # at least so many texts to a thread. The split changes no code


@dataclass(frozen=True)
class Stretch:
    """Rows of a column of float64, text or bytes."""

    chunks: _kernels.Chunks
    start: int
    stop: int

    @classmethod
    def of(cls, column: Any) -> Stretch:
        """All of a polars series or a PyArrow chunked array."""
        return cls(_kernels.Chunks(column.__arrow_c_stream__()), 0, len(column))

    def cut(self, start: int, stop: int) -> Stretch:
        return Stretch(self.chunks, self.start + start, self.start + stop)

    def __getitem__(self, rows: slice | Indices) -> Stored:
        return self.cut(rows.start, rows.stop) if isinstance(rows, slice) else self.numbers()[rows]

    def numbers(self) -> Floats:
        """A copy, with NaN where a value is missing."""
        values = np.empty(self.stop - self.start)
        self.chunks.copy(self.start, values)
        return values

    def numbered(self) -> tuple[Codes, list[str] | list[bytes]]:
        """A code for each row, in order of appearance or -1 where missing; and the text of each code."""
        codes = np.empty(self.stop - self.start, np.int32)
        threads = thread_count() if len(codes) > _PART_ROWS else 1
        step = max(-(-len(codes) // threads), _PART_ROWS)
        parts = [(self.start + row, codes[row : row + step]) for row in range(0, len(codes) or 1, step)]
        first, *others = ordered_map(lambda part: _kernels.Texts(self.chunks, *part), parts)
        for other, (_, own) in zip(others, parts[1:], strict=True):
            first.add(other, own)
        return codes, first.distinct()


Stored: TypeAlias = Floats | Stretch  # a column of numbers, as a kernel can read it


def as_numbers(column: Stored) -> Floats:
    return column.numbers() if isinstance(column, Stretch) else column
