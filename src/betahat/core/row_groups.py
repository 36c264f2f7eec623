"""Rows that are held in memory, taken group by group."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from betahat.core import _kernels
from betahat.core.arrays import Codes, Flags, Floats, Indices
from betahat.core.codes import renumbered
from betahat.core.threads import ordered_map

_NO_CODES = np.empty(0, np.int32)


class RowGroups(NamedTuple):
    """Group g has the rows order[starts[g]:starts[g + 1]]."""

    starts: Indices
    order: Indices

    @classmethod
    def of(cls, codes: Codes, count: int) -> RowGroups:
        """Rows with a negative code are left out."""
        starts, order = np.empty(count + 1, np.int64), np.empty(len(codes), np.int64)
        _kernels.arrange(codes, starts, order)
        return cls(starts, order[: starts[-1]])

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    def only(self, groups: Indices) -> RowGroups:
        """These groups, in this order."""
        sizes = self.starts[groups + 1] - self.starts[groups]
        starts = np.append(0, np.cumsum(sizes))
        return RowGroups(
            starts, self.order[np.arange(starts[-1]) + (self.starts[groups] - starts[:-1]).repeat(sizes)]
        )

    def spans(self, width: int) -> list[slice]:
        """Runs of groups so short that `width` values for each of them stay in the cache."""
        step = max(2**17 // max(width, 1), 1)
        return [slice(start, min(start + step, self.size)) for start in range(0, self.size, step)]

    def grams(self, sides: Sequence[Floats], span: slice) -> Floats:
        """X'X for each group in the span, where X has the columns of all the sides."""
        starts, width = self.starts[span.start : span.stop + 1], sum(side.shape[1] for side in sides)
        grams = np.empty((len(starts) - 1, width, width))
        _kernels.group_grams(starts, self.order, list(sides), grams)
        return grams

    def runs(self, width: int) -> list[slice]:
        """Runs of groups whose rows, of this width, take about 2 MB."""
        marks = np.arange(0, self.starts[-1], max(2**18 // max(width, 1), 512))
        ends = np.unique([0, *self.starts.searchsorted(marks), self.size])
        return [slice(start, stop) for start, stop in pairwise(ends.tolist())]

    def sums(self, pieces: Sequence[Floats], span: slice, codes: Codes = _NO_CODES, count: int = 0) -> Floats:
        """Of the rows of each group in the span that has any; or of those in it that share a code.

        The rows are numbered through all the pieces.
        """
        starts = self.starts[span.start : span.stop + 1]
        sums = np.empty((starts[-1] - starts[0], pieces[0].shape[1]))
        return sums[: _kernels.cell_sums(starts, self.order, codes, count, list(pieces), sums)]

    def equally_large(self, width: int, chosen: Flags | None = None) -> Iterator[tuple[Indices, Indices]]:
        """Batches of equally large groups, with the rows of each."""
        sizes = np.diff(self.starts) if chosen is None else np.diff(self.starts) * chosen
        for size in np.unique(sizes[sizes > 0]).tolist():
            groups = np.flatnonzero(sizes == size)
            for batch in np.array_split(groups, min(1 + len(groups) * size * width // 2**20, len(groups))):
                yield batch, self.order[self.starts[batch, None] + np.arange(size)]


def triangular(codes: Codes, count: int, values: Floats) -> tuple[Codes, Floats]:
    """Each group's rows rotated into no more than there are columns, which keeps its Gram matrix."""
    width, values = values.shape[1], np.ascontiguousarray(values)
    large = np.bincount(codes, minlength=count) > width
    groups, small = RowGroups.of(renumbered(codes, large), int(large.sum())), ~large[codes]
    _kernels.group_triangles(*groups, values, factors := np.empty((groups.size, width, width)))
    codes = np.concatenate([np.flatnonzero(large).astype(np.int32).repeat(width), codes[small]])
    return codes, np.vstack([factors.reshape(-1, width), values[small]])


def stacked(parts: Sequence[Floats]) -> Floats:
    """Rows in any layout, end to end, with each row's values side by side."""
    ends = np.cumsum([len(part) for part in parts])
    rows = np.empty((ends[-1], parts[0].shape[1]))
    list(
        ordered_map(lambda j: np.copyto(rows[ends[j] - len(parts[j]) : ends[j]], parts[j]), range(len(ends)))
    )
    return rows


def window_sums(values: Floats, length: int) -> Iterator[Floats]:
    """The sum of each run of `length` rows that overlaps these, some runs at a time."""
    values = np.ascontiguousarray(values)
    count, step = len(values) + length - 1, max(2**16 // max(values.shape[1], 1), 4 * length, 256)
    for first in range(0, max(count, 1), step):
        _kernels.window_sums(
            values, length, first, sums := np.empty((min(step, count - first), values.shape[1]))
        )
        yield sums
