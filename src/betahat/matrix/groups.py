"""Values kept by group (cluster, period), merged across blocks that each number the groups their own way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from betahat.core.arrays import Codes, Floats, Indices
from betahat.core.codes import cross, factorise, sum_by
from betahat.sources.labels import merged, representatives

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
