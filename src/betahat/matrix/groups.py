"""Values kept by group (cluster, period), merged across blocks that each number the groups their own way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from betahat.core.arrays import Codes, Floats, Indices
from betahat.core.codes import cross, factorise, sum_by
from betahat.matrix.levels import in_order
from betahat.sources import Field, Labels
from betahat.sources.labels import merged, representatives, spell

Keys: TypeAlias = tuple[NDArray[Any], ...]  # for each grouping column, each row's level

# Turns rows with these group codes into fewer: the group of each new row, and the new rows.
Shrink: TypeAlias = Callable[[Codes, int, Floats], tuple[Indices, Floats]]


def group_codes(keys: Keys) -> tuple[Codes, int]:
    """A code for each row's combination of levels, and how many there are."""
    codes, count = _codes(keys[0])
    for levels in keys[1:]:
        codes, left, _ = cross(codes, *_codes(levels))
        count = len(left)
    return codes, count


def _codes(levels: NDArray[Any]) -> tuple[Codes, int]:
    if levels.dtype == object:
        labels = merged(levels.tolist())
        return labels.codes, len(labels.levels)
    codes, distinct = factorise(levels.view(np.int64))
    return codes, len(distinct)


def combined(columns: Sequence[Labels]) -> tuple[Codes, Keys]:
    """A code for each combination of levels that occurs, and each combination's levels."""
    first, *others = columns
    if not all(len(column.levels) for column in columns):  # every row has a gap
        return np.full(len(first.codes), -1, np.int32), tuple(column.levels[:0] for column in columns)
    codes = first.codes
    keys: Keys = (first.levels,)
    for other in others:
        codes, left, right = cross(codes, other.codes, len(other.levels))
        keys = (*(levels[left] for levels in keys), other.levels[right])
    return codes, keys


def spelled(keys: Keys) -> list[tuple[str, ...]]:
    """Each row's levels by name."""
    return list(zip(*(map(spell, levels.tolist()) for levels in keys), strict=True))


def sorted_groups(keys: Keys, fields: Sequence[Field]) -> Indices:
    """The order of these rows by their levels, the first column's slowest."""

    def ranks(levels: NDArray[Any], field: Field) -> NDArray[Any]:
        if levels.dtype != object:
            return levels
        names = list(map(spell, levels.tolist()))
        rank = {name: place for place, name in enumerate(in_order(set(names), field))}
        return np.array([rank[name] for name in names], np.int64)

    return np.lexsort([ranks(levels, field) for levels, field in zip(keys, fields, strict=True)][::-1])


def join_keys(parts: Sequence[Keys]) -> Keys:
    return tuple(np.concatenate(column) for column in zip(*parts, strict=True))


def add_up(codes: Codes, count: int, values: Floats) -> tuple[Indices, Floats]:
    return np.arange(count), sum_by(codes, count, values)


@dataclass
class Grouped:
    """Rows of values with their groups. Parts pile up, and are shrunk only when they have doubled."""

    parts: list[tuple[Keys, Floats]]
    shrink: Shrink = add_up

    def merge(self, other: Grouped) -> Grouped:
        if other.parts[0][0] is self.parts[-1][0] and self.shrink is add_up:  # the very same groups
            self.parts[-1][1][...] += other.parts.pop(0)[1]
        self.parts += other.parts
        first, *rest = (values.size for _, values in self.parts)
        if sum(rest) > max(first, 2**22):
            self.parts = [self.whole()]
        return self

    def whole(self) -> tuple[Keys, Floats]:
        keys = join_keys([keys for keys, _ in self.parts])
        codes, count = group_codes(keys)
        groups, values = self.shrink(codes, count, np.concatenate([values for _, values in self.parts]))
        rows = representatives(codes, count)[groups]
        return tuple(levels[rows] for levels in keys), values
