"""A few rows for each combination of levels, which stand in for all of its rows where those cannot travel.

Fixed effects and their slopes see the rows only through sums of squares and products with a constant and the
slopes' p variables. A combination's mean, less and plus each of p directions, has the same sums.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from betahat.columns.groups import group_codes, has_doubled
from betahat.core.arrays import Codes, Doubled, Flags, Floats
from betahat.core.codes import sum_by, total_by
from betahat.core.fixed_effects.slopes import Slopes
from betahat.formula.tree import Expression
from betahat.frame.chunk import Chunk
from betahat.frame.derived import Grouping, Groups
from betahat.frame.held_groups import HeldRows
from betahat.frame.model_frame import ModelFrame
from betahat.sources.label_codes import representatives


class StandIns(NamedTuple):
    """The last axis of each array runs over the rows."""

    codes: Codes  # by effect
    weights: Floats
    variables: Doubled  # a value that some row has, and the rest, so that a far origin costs no digits
    carried: Floats  # further columns, of which only the fit by a constant and the variables is kept

    def take(self, rows: Flags) -> StandIns:
        parts: list[Any] = [np.compress(rows, own, axis=-1) for own in self]
        return StandIns(*parts)

    def _cells(self) -> tuple[Codes, int]:
        return group_codes(tuple(self.codes.astype(np.int64, order="C")))

    @classmethod
    def joined(cls, parts: Sequence[StandIns]) -> StandIns:
        return cls(*(np.concatenate(own, axis=-1) for own in zip(*parts, strict=True)))

    def fewest(self) -> StandIns:
        cells, count = self._cells()
        many = (np.bincount(cells, minlength=count) > max(2 * self.variables.shape[1], 1))[cells]
        return self.joined([self.take(~many), *self.take(many)._condensed()]) if many.any() else self

    def _condensed(self) -> list[StandIns]:
        cells, count = self._cells()
        first, totals = representatives(cells, count), total_by(cells, count, self.weights)
        origins, p = self.variables[0][:, first], self.variables.shape[1]
        columns = np.vstack([self.variables[0] - origins[:, cells] + self.variables[1], self.carried])

        def mean(values: Floats) -> Floats:
            return sum_by(cells, count, (values * self.weights).T).T / totals

        centre = mean(columns)
        directions = Slopes.of(cells, totals, self.weights, dict(enumerate(columns[:p]))).columns
        steps = [mean((columns - centre[:, cells]) * own) * p**0.5 for own in directions]
        points = [centre + sign * step for step in steps for sign in (-1, 1)] or [centre]
        return [
            StandIns(self.codes[:, first], totals / len(points), np.array([origins, own[:p]]), own[p:])
            for own in points
        ]


@dataclass
class _Gathered:
    parts: list[StandIns]
    gram: Floats  # of the carried columns, in the real rows

    def merge(self, other: _Gathered) -> _Gathered:
        parts = self.parts + other.parts
        if has_doubled([len(part.weights) for part in parts], 0):
            parts = [StandIns.joined(parts).fewest()]
        return _Gathered(parts, self.gram + other.gram)


def stand_ins(
    frame: ModelFrame,
    groupings: Sequence[Grouping],
    variables: Sequence[Expression],
    chosen: Callable[[Chunk], Flags] | None = None,
) -> tuple[StandIns, Floats]:
    """For a frame that knows its levels. Where rows are `chosen`, they carry Q, and Q'WQ comes with them."""
    found = frame.fold(partial(_of_chunk, groupings, variables, chosen), _Gathered.merge)
    return StandIns.joined(found.parts).fewest(), found.gram


def _of_chunk(
    groupings: Sequence[Grouping],
    variables: Sequence[Expression],
    chosen: Callable[[Chunk], Flags] | None,
    chunk: Chunk,
) -> _Gathered:
    values = np.zeros((2, len(variables), chunk.size))
    for own, variable in zip(values[0], variables, strict=True):
        own[:] = chunk.finite(variable)
    rows = StandIns(
        np.array([chunk.grouped(own).codes for own in groupings]),
        np.ones(chunk.size) if chunk.weights is None else chunk.weights,
        values,
        np.empty((0, chunk.size)) if chosen is None else chunk.q,
    ).take(chunk.keep if chosen is None else chosen(chunk))
    return _Gathered([rows.fewest()], (rows.carried * rows.weights) @ rows.carried.T)


def with_slopes(
    held: HeldRows, frame: ModelFrame, groupings: Sequence[Grouping], variables: Sequence[Expression]
) -> HeldRows:
    """On Dask, in place of one row for each combination, which says nothing of the variables."""
    if not (frame.distributed and variables):
        return held
    rows = stand_ins(frame.unchecked(), groupings[: len(held.groups)], variables)[0]
    groups = [
        Groups(codes, own.keys)
        for codes, own in zip(np.ascontiguousarray(rows.codes), held.groups, strict=True)
    ]
    numbers = dict(zip(variables, rows.variables.swapaxes(0, 1), strict=True))
    return held._replace(groups=groups, weights=rows.weights, numbers=numbers)


@dataclass(frozen=True)
class SlopeColumn:
    """One of an effect's, for a worker to make from its own rows."""

    grouping: Grouping
    slopes: Slopes
    place: int

    def __call__(self, chunk: Chunk) -> Floats:
        return np.asarray(slope_columns(self.grouping, self.slopes, chunk)[self.place])


def slope_columns(grouping: Grouping, slopes: Slopes, chunk: Chunk) -> Floats:
    variables = [
        np.where(chunk.keep, chunk.values.numbers(cast("Expression", own)), 0) for own in slopes.names
    ]
    return slopes.at(chunk.grouped(grouping).codes, np.reshape(variables, (len(variables), chunk.size)))
