"""Scores by groups that may be nearly as many as the rows: crossed clusters, or times.

Numbering such groups in each chunk, and again in each merge, costs more than the sums. So the rows' own
scores are held and sorted once. They are added up sooner where a chunk has few groups, and whenever they have
doubled beyond 256 MB, which keeps memory in proportion to the groups.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from betahat.columns.groups import Grouped, GroupSums, has_doubled, joined_codes
from betahat.core.arrays import Codes, Floats
from betahat.core.codes import cross, occurring
from betahat.core.row_groups import RowGroups
from betahat.core.threads import ordered_map
from betahat.frame.chunk import Chunk, GapError
from betahat.frame.derived import Groups
from betahat.frame.linear_forms import LinearForms
from betahat.frame.scores import Crossing, crossings
from betahat.sources.label_codes import representatives

_GLANCE_ROWS = 1024
_BLOCK = 1024  # products that are added one after another, which keeps the rounding to a few units


def _own_rows(chunk: Chunk) -> tuple[Codes, int]:
    return np.arange(chunk.size, dtype=np.int32), chunk.size


def _crossed(groups: Sequence[Groups]) -> tuple[Codes, int]:
    codes, count = groups[0].codes, groups[0].size
    for other in groups[1:]:
        codes, left, _ = cross(codes, other.codes, other.size)
        count = len(left)
    return codes, count


class _CellSums(NamedTuple):
    groups: list[Groups]  # by each column, with -1 in the first for a row that does not count
    sums: Floats


@dataclass
class CrossedSums:
    """Sums of scores that agree in all of several columns."""

    parts: list[_CellSums]

    def merge(self, other: CrossedSums) -> CrossedSums:
        self.parts += other.parts
        if not has_doubled([part.sums.size for part in self.parts]):
            return self
        groups = self._groups()
        codes, count = _crossed(groups)
        rows = RowGroups.of(np.where(groups[0].codes < 0, np.int32(-1), codes), count)
        first = rows.order[np.unique(rows.starts)[:-1]]
        groups = [Groups(own.codes[first], own.keys) for own in groups]
        return CrossedSums([_CellSums(groups, _sums(rows, [part.sums for part in self.parts]))])

    def _groups(self) -> list[Groups]:
        each = zip(*(part.groups for part in self.parts), strict=True)
        return list(ordered_map(lambda own: Groups(*joined_codes(own)), each))

    def crossings(self) -> Iterator[Crossing]:
        groups, pieces = self._groups(), [part.sums for part in self.parts]
        for way in crossings(len(groups)):
            first, *others = sorted((groups[j] for j in way), key=lambda own: -own.size)
            codes = (
                first.codes
                if first is groups[0]
                else np.where(groups[0].codes < 0, np.int32(-1), first.codes)
            )
            yield Crossing(*_meat(RowGroups.of(codes, first.size), pieces, *_crossed(others)))


def _meat(rows: RowGroups, pieces: Sequence[Floats], codes: Codes, count: int) -> tuple[int, Floats]:
    def squares(span: slice) -> tuple[int, Floats]:
        sums = rows.sums(pieces, span, codes, count)
        blocks = RowGroups(np.append(np.arange(0, len(sums), _BLOCK), len(sums)), np.arange(len(sums)))
        return len(sums), blocks.grams([sums], slice(0, blocks.size)).sum(axis=0)

    found = ordered_map(squares, rows.runs(pieces[0].shape[1]))
    return reduce(lambda first, second: (first[0] + second[0], first[1] + second[1]), found)


def _sums(rows: RowGroups, pieces: Sequence[Floats]) -> Floats:
    """Of the groups that have rows."""
    ends = np.append(0, np.cumsum(np.diff(rows.starts) > 0))
    sums = np.empty((ends[-1], pieces[0].shape[1]))

    def fill(span: slice) -> None:
        sums[ends[span.start] : ends[span.stop]] = rows.sums(pieces, span)

    list(ordered_map(fill, rows.runs(sums.shape[1])))
    return sums


def cells_of(forms: LinearForms, columns: Sequence[str], chunk: Chunk) -> tuple[list[Grouped], CrossedSums]:
    """The sums by each column, and by all at once. The forms are the residual and Q."""
    groups, k = [chunk.groups([column]) for column in columns], forms.matrix.shape[2] - 1
    few = 0 < 2 * math.prod(own.size for own in groups) <= chunk.size
    codes, count = _crossed(groups) if few else _own_rows(chunk)
    *each, sums = chunk.block.scores(
        forms.on(chunk.block), [*((own.codes, own.size) for own in groups), (codes, count)]
    )
    keep = chunk.block.mask().keep
    alone = [
        Grouped([GroupSums(own.keys, table, occurring(own.codes, own.size, keep))])
        for own, table in zip(groups, each, strict=True)
    ]
    if few:
        keep, first = occurring(codes, count, keep), representatives(codes, count)
        groups = [Groups(own.codes[first].clip(0), own.keys) for own in groups]
    if not keep.all():
        groups[0] = Groups(np.where(keep, groups[0].codes, np.int32(-1)), groups[0].keys)
    return alone, CrossedSums([_CellSums(groups, sums[:, :k])])


def merge_cells(
    first: tuple[list[Grouped], CrossedSums], second: tuple[list[Grouped], CrossedSums]
) -> tuple[list[Grouped], CrossedSums]:
    return list(map(Grouped.merge, first[0], second[0])), first[1].merge(second[1])


class _PeriodSums(NamedTuple):
    times: Floats
    rests: Floats  # what float64 rounded away from them
    sums: Floats


@dataclass
class Periods:
    """Sums of scores that share a time."""

    parts: list[_PeriodSums]

    @classmethod
    def of(cls, forms: LinearForms, time: str, chunk: Chunk) -> Periods:
        times, rests = chunk.order(time)
        glance = times[:: max(chunk.size // _GLANCE_ROWS, 1)]
        codes, count = _own_rows(chunk)
        if 2 * len(np.unique(glance)) <= len(glance):
            codes, keys = chunk.groups((), [time])
            (times, rests), count = keys, len(keys[0])
        [sums] = chunk.block.scores(forms.on(chunk.block), [(codes, count)])
        keep = occurring(codes, count, chunk.block.mask().keep)
        kept = slice(None) if keep.all() else keep
        if not np.isfinite(times[kept]).all():
            raise GapError
        return cls([_PeriodSums(times[kept], rests[kept], sums[kept, : forms.matrix.shape[2] - 1])])

    def merge(self, other: Periods) -> Periods:
        self.parts += other.parts
        return Periods([self.whole()]) if has_doubled([part.sums.size for part in self.parts]) else self

    def whole(self) -> _PeriodSums:
        """From the earliest on."""
        times, rests = (np.concatenate([part[j] for part in self.parts]) for j in (0, 1))
        if rests.any():
            order = np.lexsort([rests, times])
            rests = rests[order]
        else:
            order = np.arange(len(times)) if (times[:-1] <= times[1:]).all() else np.argsort(times)
        times, new = times[order], np.ones(len(times) + 1, bool)
        new[1:-1] = (times[1:] != times[:-1]) | (rests[1:] != rests[:-1])
        rows = RowGroups(np.flatnonzero(new), order)
        return _PeriodSums(times[new[:-1]], rests[new[:-1]], _sums(rows, [part.sums for part in self.parts]))
