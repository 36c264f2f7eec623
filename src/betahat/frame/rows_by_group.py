"""Rows that a pass keeps with their groups, and shrinks only where that pays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from betahat.columns.groups import has_doubled, in_use, joined_codes
from betahat.core.arrays import Floats
from betahat.core.row_groups import stacked, triangular
from betahat.frame.derived import Groups

_WORTH_SHRINKING = 4  # times as many rows as would be left


class GroupedRows(NamedTuple):
    groups: Groups
    values: Floats

    def shrunk(self) -> GroupedRows:
        if len(self.values) <= _WORTH_SHRINKING * self.groups.size * self.values.shape[1]:
            return self
        codes, values = triangular(self.groups.codes, self.groups.size, self.values)
        return GroupedRows(Groups(codes, self.groups.keys), values)


@dataclass
class RowsByGroup:
    """Rows that have the Gram matrix of the real ones in each group."""

    parts: list[GroupedRows]

    def merge(self, other: RowsByGroup) -> RowsByGroup:
        self.parts += other.parts
        return RowsByGroup([self.whole()]) if has_doubled([p.values.size for p in self.parts]) else self

    def whole(self) -> GroupedRows:
        groups = Groups(*in_use(*joined_codes([part.groups for part in self.parts])))
        return GroupedRows(groups, stacked([part.values for part in self.parts])).shrunk()
