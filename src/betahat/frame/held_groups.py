"""Reads the columns that group the rows once, and holds their codes for every later pass.

On Dask the rows stay where they are. What is held is then each distinct combination of levels, as one row.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from betahat.caching import altered, once_each
from betahat.columns.groups import (
    Grouped,
    GroupSums,
    Keys,
    distinct_groups,
    joined_codes,
    number_alike,
    same_groups,
)
from betahat.columns.raw_columns import RawColumns
from betahat.core.arrays import Floats, Indices
from betahat.core.codes import occurring, renumbered, sum_by, total_by
from betahat.core.threads import map_for
from betahat.formula.tree import Column, Expression
from betahat.frame.chunk import Chunk
from betahat.frame.derived import Grouping, Groups
from betahat.frame.learning import Pass
from betahat.frame.model_frame import ModelFrame, nothing
from betahat.frame.row_counts import reasons_for_dropping


class HeldRows(NamedTuple):
    groups: list[Groups]  # with -1 where the row is dropped
    sizes: list[Floats]  # the observations in each of their levels
    weights: Floats | None
    numbers: dict[Expression, Floats]
    dropped: Counter[str]
    beside: Any = None  # the result of other work in the same pass


@dataclass
class _Gathered:
    """Chunks end to end, in arrays with room for more. Each chunk is let go as soon as it has been copied."""

    columns: list[NDArray[Any]]  # each grouping's codes; any weights and counts; further numbers
    sizes: list[int]
    keys: list[list[Keys]]  # for each grouping and chunk
    gone: list[Indices]
    dropped: Counter[str]

    def merge(self, other: _Gathered, rows: int | None) -> _Gathered:
        """`rows` are those of the whole data, if that is known."""
        start = sum(self.sizes)
        end = start + sum(other.sizes)
        for j, added in enumerate(other.columns):
            if end > len(old := self.columns[j]) or len(self.sizes) == 1:
                self.columns[j] = np.empty(rows if rows and rows >= end else 4 * end, old.dtype)
                self.columns[j][:start] = old[:start]
            self.columns[j][start:end] = added
        for own, (keys,) in zip(self.keys, other.keys, strict=True):
            own.append(own[0] if same_groups(own[0], keys) else keys)
        self.sizes, self.gone, self.dropped = (
            self.sizes + other.sizes,
            self.gone + other.gone,
            self.dropped + other.dropped,
        )
        return self


def hold(
    frame: ModelFrame, groupings: Sequence[Grouping], numbers: Sequence[Expression], beside: Pass | None
) -> tuple[HeldRows, ModelFrame]:
    """Number each grouping's levels across all chunks, in one pass with any work `beside` that.

    The frame returned notices a change in the labels.
    """
    bound = frame.raw_columns.bound
    if frame.distributed:
        return distinct_rows(altered(frame, raw_columns=_mask_only(frame.raw_columns)), groupings)
    work, merge = beside or (nothing, nothing)
    raw_columns = frame.raw_columns if beside else _mask_only(frame.raw_columns)

    def both(labels: Chunk) -> tuple[Any, _Gathered]:
        chunk = labels.reading(raw_columns)
        return work(chunk), _hold(groupings, numbers, chunk)

    (done, found), guard = altered(
        frame,
        raw_columns=_labels_only(frame.raw_columns),
        numbers=tuple(bound.numbers),
        block_rows=_long_rows(frame),
    ).first(both, lambda a, b: (merge(a[0], b[0]), a[1].merge(b[1], frame.source.size)))
    # A lone chunk's arrays may be the source's own.
    columns = [own[: sum(found.sizes)] if len(found.sizes) > 1 else own.copy() for own in found.columns]
    found.columns.clear()

    rest, gone = iter(columns[len(groupings) :]), np.concatenate(found.gone)
    weights = None if bound.weights is None and bound.counts is None else next(rest)
    counts = None if bound.counts is None else next(rest)

    def numbered(place: int) -> tuple[Groups, Floats]:
        """Without the levels that no row has, kept or not."""
        codes = columns[place]
        keys = number_alike(codes, list(zip(found.sizes, found.keys[place], strict=True)))
        used = occurring(codes[gone], len(keys[0]))
        codes[gone] = -1
        used |= (sizes := total_by(codes, len(used), counts)) > 0
        last = slice(np.count_nonzero(used))
        chosen = last if used[last].all() else used  # where only the last ones go, the codes stand
        codes = codes if chosen is last else renumbered(codes, used, codes)
        return Groups(codes, tuple(levels[chosen] for levels in keys)), sizes[chosen]

    groups, sizes = map(list, zip(*map_for(len(columns[0]))(numbered, range(len(groupings))), strict=True))
    return HeldRows(groups, sizes, weights, dict(zip(numbers, rest, strict=True)), found.dropped, done), guard


def _long_rows(frame: ModelFrame) -> int:
    """A chunk that is longer than the list of levels need not number its own.

    Such chunks are few, so they are made equally long, and come in pairs for the threads.
    """
    rows, size = frame.block_rows, frame.source.size
    if frame.source.files or not size or size <= rows:
        return rows
    longest = 4 * rows
    pairs = math.ceil(size / (2 * longest))
    return math.ceil(size / (2 * pairs))


@once_each
def _mask_only(raw_columns: RawColumns) -> RawColumns:
    bound = raw_columns.bound
    return RawColumns(replace(bound, formula=replace(bound.formula, responses=(), terms=(), offsets=())))


@once_each
def _labels_only(raw_columns: RawColumns) -> RawColumns:
    return RawColumns(replace(_mask_only(raw_columns).bound, numbers={}, weights=None, counts=None))


def distinct_rows(frame: ModelFrame, groupings: Sequence[Grouping]) -> tuple[HeldRows, ModelFrame]:
    """One for each combination of levels, with its total weight and count."""
    (links, dropped), guard = frame.first(partial(_links, groupings), _merge_links)
    keys, sums = links.whole()
    groups = _split(keys, groupings)
    sizes = [total_by(own.codes, own.size, sums[:, 1]) for own in groups]
    return HeldRows(groups, sizes, sums[:, 0].copy(), {}, dropped), guard


def _split(keys: Keys, groupings: Sequence[Grouping]) -> list[Groups]:
    groups = []
    for grouping in groupings:
        own, keys = keys[: len(grouping)], keys[len(grouping) :]
        groups.append(Groups(*distinct_groups(own)))
    return groups


def groups_of_all(frame: ModelFrame, column: str) -> Groups:
    """A column's codes for all rows: those that are held, or else from a pass."""
    if (held := frame.derived.held.get((Column(column),))) is not None:
        return held
    return Groups(
        *joined_codes(frame.unchecked().watching([column], ()).collect(lambda chunk: chunk.groups([column])))
    )


def _dropped(chunk: Chunk) -> Counter[str]:
    mask = chunk.raw.mask()
    if chunk.weights is not None:  # the effects' graph is built on them before any Gram matrix can object
        lowest, highest = mask.ranges[chunk.raw.weight]
        if chunk.counts is not None or not 0 <= lowest <= highest < np.inf:
            chunk.check()
    return reasons_for_dropping(chunk.bound, mask)


def _hold(groupings: Sequence[Grouping], numbers: Sequence[Expression], chunk: Chunk) -> _Gathered:
    dropped, groups = _dropped(chunk), list(map(chunk.grouped, groupings))
    columns: list[NDArray[Any]] = [own.codes for own in groups]
    columns += [
        *(own for own in (chunk.weights, chunk.counts) if own is not None),
        *map(chunk.finite, numbers),
    ]
    gone = chunk.start + np.flatnonzero(~chunk.keep)
    return _Gathered(columns, [chunk.size], [[own.keys] for own in groups], [gone], dropped)


def _links(groupings: Sequence[Grouping], chunk: Chunk) -> tuple[Grouped, Counter[str]]:
    dropped, (codes, keys) = (
        _dropped(chunk),
        chunk.levels_of([own for grouping in groupings for own in grouping]),
    )
    values = [np.ones(chunk.size) if own is None else own for own in (chunk.weights, chunk.counts)]
    sums = sum_by(np.where(chunk.keep, codes, np.int32(-1)), len(keys[0]), np.array(values).T)
    return Grouped([GroupSums(keys, sums, sums[:, 1] > 0)]), dropped


def _merge_links(
    first: tuple[Grouped, Counter[str]], second: tuple[Grouped, Counter[str]]
) -> tuple[Grouped, Counter[str]]:
    return first[0].merge(second[0]), first[1] + second[1]
