"""The rows in the order of the largest effect, which can then be eliminated exactly, a level at a time.

What that leaves of the other effects' columns Z is the Schur complement S = Z'WZ. Their levels are numbered
in one run, and a vector of them is a row here.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice, pairwise, product
from operator import iadd
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from betahat.caching import cached_property
from betahat.core import _kernels
from betahat.core.arrays import Codes, Floats, Indices
from betahat.core.codes import QUAD, total_by
from betahat.core.threads import map_for, ordered_map

NONE = np.empty(0)  # for weights or multipliers that are all one
_NO_ROWS = np.empty((0, 0))
_PART_CELLS = 2**18  # to a thread at a time
_GLANCE = 2**12


class Other(NamedTuple):
    """An effect that is not the largest, or one of its slopes."""

    codes: Codes
    by: Floats
    levels: int


class Order:
    """Sorts rows by their codes, and leaves out those with a negative one. Rows in order stay as they are."""

    def __init__(self, codes: Codes, levels: int, counts: Floats | None = None) -> None:
        self.codes, self.starts = codes, np.zeros(levels + 1, np.int64)
        self.sorted = _kernels.find_starts(codes, self.starts)
        if not self.sorted:
            self.starts[1:] = np.cumsum(total_by(codes, levels) if counts is None else counts)

    def __call__(self, values: NDArray[Any]) -> NDArray[Any]:
        if not len(values) or self.sorted:
            return np.ascontiguousarray(values)
        out = np.empty(self.starts[-1], values.dtype)
        _kernels.sort_by_group(self.codes, self.starts, np.ascontiguousarray(values), out)
        return out

    def undone(self, values: Floats) -> Floats:
        """In the order of the rows, with zero for those left out."""
        if self.sorted:
            return values
        rows = np.zeros(len(self.codes))
        rows[self(np.arange(len(rows), dtype=np.int32))] = values
        return rows


@dataclass(frozen=True)
class Cells:
    """Level g of the largest effect has the cells from `starts[g]` to the next."""

    starts: Indices
    weights: Floats
    slopes: Sequence[Floats]  # of the largest effect
    others: Sequence[Other]

    @classmethod
    def of(cls, order: Order, weights: Floats, slopes: Sequence[Floats], others: Sequence[Other]) -> Cells:
        given = [weights, *slopes, *(own for other in others for own in other[:2])]
        distinct = {id(own): own for own in given}
        each = map_for(0 if order.sorted else len(order.codes))
        put = dict(zip(distinct, each(order, distinct.values()), strict=True))
        return cls(
            order.starts,
            put[id(weights)],
            [put[id(own)] for own in slopes],
            [Other(put[id(codes)], put[id(by)], levels) for codes, by, levels in others],
        )

    @cached_property
    def kernel(self) -> _kernels.Cells:
        return _kernels.Cells(self.starts, self.weights, self.slopes, self.others)

    @cached_property
    def levels(self) -> int:
        return sum(other.levels for other in self.others)

    @cached_property
    def size(self) -> int:
        return int(self.starts[-1])

    @property
    def sloped(self) -> bool:
        return bool(self.slopes) or any(len(other.by) for other in self.others)

    def _spans(self, table: int) -> list[tuple[int, int]]:
        """Runs of groups, each far more work than a `table`. A power of two shares out evenly among cores."""
        cells = self.size
        if (parts := 1 << (cells // max(_PART_CELLS, 8 * table)).bit_length()) == 1:
            return [(0, len(self.starts) - 1)]
        return list(pairwise(np.searchsorted(self.starts, np.arange(parts + 1) * cells // parts).tolist()))

    @cached_property
    def _sweep_spans(self) -> list[tuple[int, int]]:
        return self._spans(2 * QUAD * self.levels)

    def sweep(self, x: Floats, sums: Sequence[Floats] = ()) -> Floats:
        """x S, plus the other effects' share of the largest effect's fit to columns with these `sums`."""

        def part(task: tuple[slice, tuple[int, int]]) -> Floats:
            lanes, span = task
            out = np.empty(x[lanes].shape)
            self.kernel.sweep(*span, x[lanes], out, [own[:, lanes] for own in sums])
            return out

        spans = self._sweep_spans
        found = map_for(self.size)(part, product(lanes := _lanes(len(x)), spans))
        totals = [reduce(iadd, islice(found, len(spans))) for _ in lanes]
        return totals[0] if len(totals) == 1 else np.concatenate(totals)

    def complete(self, x: Floats, sums: Sequence[Floats]) -> None:
        """Turns the largest effect's sums into its values, where the others have the values x."""

        def part(task: tuple[slice, tuple[int, int]]) -> None:
            lanes, span = task
            self.kernel.sweep(*span, x[lanes], _NO_ROWS, [own[:, lanes] for own in sums])

        list(map_for(self.size)(part, product(_lanes(len(x)), self._sweep_spans)))

    def columns(self) -> Floats:
        """S as a dense matrix."""

        def part(span: tuple[int, int]) -> Floats:
            out = np.zeros((self.levels, self.levels))
            self.kernel.add_columns(*span, out)
            return out

        return np.asarray(reduce(iadd, ordered_map(part, self._spans(max(self.levels**2 // 4, 1)))))

    def quadratic_forms(self, middle: Floats) -> Floats:
        """z' middle z, for each cell's row of Z."""
        out = np.empty(self.size)
        list(ordered_map(lambda span: self.kernel.quadratic_forms(*span, middle, out), self._spans(0)))
        return out

    def only(self, count: int) -> Cells:
        """The fewest cells that give the part of S for the first so many of the other effects."""
        some = replace(self, others=self.others[:count])
        if some.sloped:
            return some
        if some.mostly_staying(count):
            some = some._linked([some.kernel.merged()])
        if count > 1 or not some.kernel.pairs_are_fewer():
            return some
        parts = 1 + (some.size > _PART_CELLS)
        spans = pairwise(some.levels * j // parts for j in range(parts + 1))
        return some._linked(list(ordered_map(lambda span: some.kernel.paired(*span), spans)))

    def _linked(self, parts: Sequence[tuple[Indices, Floats, list[Codes]]]) -> Cells:
        """Of the same effects, from runs of groups with their starts, weights and codes."""
        starts, weights, codes = zip(*parts, strict=True)
        return Cells(
            np.cumsum(np.concatenate([[0], *map(np.diff, starts)])),
            np.concatenate(weights),
            (),
            [
                Other(np.concatenate(own), NONE, old.levels)
                for *own, old in zip(*codes, self.others, strict=True)
            ],
        )

    def mostly_staying(self, count: int) -> bool:
        """Whether most cells repeat the one before, in the first so many of the other effects."""
        places = np.arange(1, self.size, 1 + self.size // _GLANCE | 1)
        same = [other.codes[places] == other.codes[places - 1] for other in self.others[:count]]
        return 2 * int(np.all(same, axis=0).sum()) > len(places)

    def unevenness(self) -> float:
        """The largest weight over the smallest."""
        if not len(self.weights):
            return 1.0
        codes = self.others[0].codes
        used = self.weights if codes.min() >= 0 else self.weights[codes >= 0]
        return float(used.max()) / float(used.min())

    def totals(self) -> Floats:
        """What each level weighs in these cells."""
        weights = self.weights if len(self.weights) else None
        return np.concatenate([total_by(other.codes, other.levels, weights) for other in self.others])


def _lanes(rows: int) -> list[slice]:
    """As many at a time as the widest vectors hold."""
    return [slice(start, start + 2 * QUAD) for start in range(0, rows, 2 * QUAD)]
