"""Weighted sums of columns by the levels of fixed effects, from which the solver finds their values."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import mul
from typing import NamedTuple, TypeAlias

import numpy as np

from betahat.core.arrays import Codes, Floats, Indices
from betahat.core.arrow import as_numbers
from betahat.core.block import Block, Combinations
from betahat.core.codes import level_table, recode, total_by
from betahat.core.doubled import doubled
from betahat.frame.chunk import Chunk
from betahat.frame.derived import ByRow, Grouping

# An effect's constant, or one of its slopes with what that multiplies in all the rows.
EffectPart: TypeAlias = tuple[Grouping, ByRow | None]


class LevelSums(NamedTuple):
    """Some rows of a table by level, whose others are zero."""

    places: slice | Indices
    table: Floats
    levels: int

    def whole(self) -> LevelSums:
        if len(self.table) == self.levels:
            return self
        return LevelSums(slice(None), level_table(self.levels, self.table.shape[1]), self.levels).merge(self)

    def merge(self, other: LevelSums) -> LevelSums:
        total = self.whole()
        total.table[other.places] += other.table
        return total


def level_sums(chunk: Chunk, block: Block, parts: Sequence[EffectPart], units: Floats) -> list[LevelSums]:
    """Of the columns after the constant in a dense block of the chunk's rows, each in its unit."""
    groups = {grouping: chunk.grouped(grouping) for grouping, _ in parts}
    narrow = {grouping: own.narrowed() for grouping, own in groups.items()}
    block, places = block.reading([None if by is None else chunk.own(by) for _, by in parts])
    untouched = chunk.derived.demeaning is not None and not chunk.derived.demeaning.layers
    add_up = _by_cell if untouched and _has_dummies(block) else _by_column
    tables = add_up(block, [narrow[grouping][1:] for grouping, _ in parts], places, units)
    return [
        LevelSums(narrow[own].places, table, groups[own].size)
        for (own, _), table in zip(parts, tables, strict=True)
    ]


def _has_dummies(block: Block) -> bool:
    """Whether it has factors, each with one entry in a row."""
    return bool(block.blank) and all((np.count_nonzero(own.table, axis=1) < 2).all() for own in block.layers)


def _by_column(
    block: Block, groupings: Sequence[tuple[Codes, int]], by: Sequence[int], units: Floats
) -> list[Floats]:
    each = Combinations(doubled(np.diag([1, *(1 / units)])), np.zeros(len(units) + 1), exact=False)
    return block.scores(each, groupings, by)


def _by_cell(
    block: Block, groupings: Sequence[tuple[Codes, int]], by: Sequence[int], units: Floats
) -> list[Floats]:
    """The same for dummies that are not demeaned yet: a row's one entry is added, and never spread out."""
    dense = np.array([c for c in range(block.dense) if c not in block.blank])
    products, keys = [block.products[c] for c in dense], [block.keys[c] for c in dense]
    numbers = block.same_rows(products=products, dense=len(dense), keys=keys, layers=(), blank={})
    tables = [level_table(count, len(units)) for _, count in groupings]
    for table, own in zip(tables, _by_column(numbers, groupings, by, units[dense[1:] - 1]), strict=True):
        table[:, dense[1:] - 1] = own[:, : len(dense) - 1]
    keep = numbers.mask().keep
    for cells, entries, multiplier in block.layers:
        column = np.abs(entries[:, : len(units)]).argmax(axis=1).astype(np.int32)
        columns, values = (
            recode(cells, column),
            (-entries.sum(axis=1) / units[column]).take(cells, mode="clip"),
        )
        for (codes, _), table, slope in zip(groupings, tables, by, strict=True):
            with np.errstate(all="ignore"):  # dropped rows may hold anything
                weighted = reduce(
                    mul,
                    (as_numbers(block.inputs[i]) for i in (multiplier, block.weight, slope) if i >= 0),
                    values,
                )
            places = np.where(keep, codes * np.int32(table.shape[1]) + columns, np.int32(-1))
            table += total_by(places, table.size, weighted).reshape(table.shape)
    return tables


def merge_sums(first: list[LevelSums], second: list[LevelSums]) -> list[LevelSums]:
    return list(map(LevelSums.merge, first, second))
