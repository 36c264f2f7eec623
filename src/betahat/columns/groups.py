"""Values kept by group (cluster, period), merged across blocks that each number the groups their own way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from betahat.columns.levels import in_order
from betahat.core.arrays import Codes, Flags, Floats, Indices
from betahat.core.codes import cross, factorise, level_table, recode, sum_by, without_unused
from betahat.core.threads import ordered_map
from betahat.sources import Field, Labels
from betahat.sources.label_codes import all_texts, by_identity, merged, spell_all, through

Keys: TypeAlias = tuple[NDArray[Any], ...]  # for each grouping column, each row's level
_PILED_VALUES = 2**25  # 256 MB


def distinct_groups(keys: Keys) -> tuple[Codes, Keys]:
    """A code for each row's combination of levels, and each code's levels."""
    return combined(list(map(_as_labels, keys)))


def group_codes(keys: Keys) -> tuple[Codes, int]:
    """The same codes, and how many there are."""
    codes, distinct = distinct_groups(keys)
    return codes, len(distinct[0])


def _as_labels(levels: NDArray[Any]) -> Labels:
    if levels.dtype == object:
        codes, cells = by_identity(levels)
        return Labels(codes, cells) if all_texts(cells) else through(codes, merged(cells.tolist()))
    codes, distinct = factorise(levels.view(np.int64))
    return Labels(codes, distinct.view(levels.dtype))


def combined(columns: Sequence[Labels]) -> tuple[Codes, Keys]:
    """As `distinct_groups`, for columns that have their codes. Some of the result's may have no row."""
    first, *others = columns
    if not all(len(column.levels) for column in columns):  # every row has a gap
        return np.full(len(first.codes), -1, np.int32), tuple(column.levels[:0] for column in columns)
    codes = first.codes
    keys: Keys = (first.levels,)
    for other in others:
        codes, left, right = cross(codes, other.codes, len(other.levels))
        keys = (*(levels[left] for levels in keys), other.levels[right])
    return codes, keys


def in_use(codes: Codes, keys: Keys, keep: Flags | None = None) -> tuple[Codes, Keys]:
    """Without the groups that have no row, or none to `keep`."""
    codes, used = without_unused(codes, len(keys[0]), keep)
    return codes, tuple(levels[used] for levels in keys)


def same_groups(first: Keys, second: Keys) -> bool:
    return all(
        a is b or (a.dtype == b.dtype and np.array_equal(a, b)) for a, b in zip(first, second, strict=True)
    )


def places_among(known: Keys, keys: Keys) -> Codes:
    """Where each of these groups stands among the `known` ones, or -1."""
    size = len(known[0])
    numbers, count = group_codes(join_keys([known, keys]))
    places = np.full(count, -1, np.int32)
    places[numbers[:size]] = np.arange(size)
    return places[numbers[size:]]


def spelled(keys: Keys) -> list[tuple[str, ...]]:
    """Each row's levels by name."""
    return list(zip(*map(spell_all, keys), strict=True))


def sorted_groups(keys: Keys, fields: Sequence[Field]) -> Indices:
    """The order of these rows by their levels, the first column's slowest."""

    def ranks(levels: NDArray[Any], field: Field) -> NDArray[Any]:
        if levels.dtype != object:
            return levels
        names = spell_all(levels)
        rank = {name: place for place, name in enumerate(in_order(set(names), field))}
        return np.array([rank[name] for name in names], np.int64)

    return np.lexsort([ranks(levels, field) for levels, field in zip(keys, fields, strict=True)][::-1])


def join_keys(parts: Sequence[Keys]) -> Keys:
    return tuple(map(_joined_levels, zip(*parts, strict=True)))


def _joined_levels(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Long whole numbers beside floats become objects, since as floats some would be equal."""
    joined = np.concatenate(parts)
    whole = (part for part in parts if joined.dtype.kind == "f" and part.dtype.kind == "i")
    long = any(((part > 2**53) | (part < -(2**53))).any() for part in whole)
    return np.concatenate(parts, dtype=object) if long else joined


def joined_codes(parts: Sequence[tuple[Codes, Keys]]) -> tuple[Codes, Keys]:
    """Blocks of rows end to end, with their groups numbered alike."""
    codes = np.concatenate([own for own, _ in parts])
    return codes, number_alike(codes, [(len(own), keys) for own, keys in parts])


def number_alike(codes: Codes, blocks: Sequence[tuple[int, Keys]]) -> Keys:
    """Changes the codes of blocks of so many rows, which each have their own keys, to codes of common
    ones.
    """
    common = blocks[0][1]  # most blocks list just these, and their codes stand
    others = {j: keys for j, (_, keys) in enumerate(blocks) if not same_groups(keys, common)}
    if not others:
        return common
    numbers, distinct = distinct_groups(join_keys([common, *others.values()]))
    starts = np.cumsum([0, *(size for size, _ in blocks)])
    tables = np.split(numbers, np.cumsum([len(keys[0]) for keys in (common, *others.values())]))[1:]
    parts = [codes[starts[j] : starts[j + 1]] for j in others]
    list(ordered_map(lambda j: recode(parts[j], tables[j], parts[j]), range(len(parts))))
    return distinct


class GroupSums(NamedTuple):
    keys: Keys
    values: Floats
    filled: Flags  # the others stand for groups without a kept row
    places: slice | Indices = slice(None)  # the values may cover only some of the keys

    def widened(self) -> GroupSums:
        """A copy that covers all the keys."""
        size, width = len(self.keys[0]), self.values.shape[1]
        whole = GroupSums(self.keys, level_table(size, width)[:, :width], np.zeros(size, bool))
        whole.values[self.places], whole.filled[self.places] = self.values, self.filled
        return whole


def has_doubled(sizes: Sequence[int], least: int | None = None) -> bool:
    """Whether parts that pile up are due to be added up. Time and memory then stay in proportion."""
    return sum(sizes[1:]) > max(sizes[0], _PILED_VALUES if least is None else least)


@dataclass
class Grouped:
    """Rows of values with their groups. Parts pile up, and are added up only when they have doubled."""

    parts: list[GroupSums]

    @classmethod
    def of(cls, keys: Keys, values: Floats) -> Grouped:
        return cls([GroupSums(keys, values, np.ones(len(values), bool))])

    def merge(self, other: Grouped) -> Grouped:
        last, added = self.parts[-1], other.parts
        if same_groups(last.keys, added[0].keys):
            last = self.parts[-1] = last if len(last.values) == len(last.keys[0]) else last.widened()
            last.values[added[0].places] += added[0].values
            last.filled[added[0].places] |= added[0].filled
            added = added[1:]
        # A later merge may add to these, and `other` has to stay as it is.
        self.parts += [part.widened() for part in added]
        return Grouped.of(*self.whole()) if has_doubled([p.values.size for p in self.parts], 2**22) else self

    def whole(self) -> tuple[Keys, Floats]:
        if len(self.parts) == 1 and (only := self.parts[0]).filled.all():
            return tuple(levels[only.places] for levels in only.keys), only.values
        keys = join_keys(
            [tuple(levels[part.places][part.filled] for levels in part.keys) for part in self.parts]
        )
        values = np.concatenate([part.values.compress(part.filled, axis=0) for part in self.parts])
        if len(self.parts) == 1:
            return keys, values
        codes, keys = distinct_groups(keys)
        return keys, sum_by(codes, len(keys[0]), values)


def merge_each(first: list[Grouped], second: list[Grouped]) -> list[Grouped]:
    return list(map(Grouped.merge, first, second))
