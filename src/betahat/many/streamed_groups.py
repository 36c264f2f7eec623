"""Groups whose rows go by in passes, from files or on Dask. Memory grows with the groups, not the rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from betahat.columns.bound_formula import WHERE, BoundFormula
from betahat.columns.groups import Keys, distinct_groups, has_doubled, in_use, join_keys, places_among
from betahat.columns.raw_columns import RawColumns
from betahat.core.arrays import Codes, Indices
from betahat.core.codes import in_runs
from betahat.core.doubled import Sparse, doubled
from betahat.errors import DataError, FormulaError, LimitError
from betahat.frame.chunk import Chunk
from betahat.frame.group_scores import Runs
from betahat.frame.model_frame import ModelFrame
from betahat.frame.raw_chunk import data_changed
from betahat.inference.specification import Specification
from betahat.many.group_rows import Gathered, OneGroup
from betahat.many.held import Whole, groups_in, reading_notes
from betahat.many.held_groups import HeldGroups
from betahat.many.together import GroupGrams, GroupSolver, Together
from betahat.sources import Source

HELD_VALUES = 2**25  # 256 MB of columns may be in memory at once
_MOST_ENTRIES = 2**27  # 2 GB of summaries. Wider models are fitted one at a time


class _Listed(NamedTuple):
    """The groups of some rows."""

    keys: Keys
    sizes: Indices
    ungrouped: int
    grams: GroupGrams | None


@dataclass
class StreamedGroups:
    source: Source
    bound: BoundFormula  # of all the columns that any fit reads
    by: Sequence[str]
    client: Any
    keys: Keys = ()
    sizes: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    ungrouped: int = 0
    notes: list[str] = field(default_factory=list)
    _first: tuple[Specification, _Listed, ModelFrame] | None = None

    def list_groups(self, first: Specification | None) -> StreamedGroups:
        """The pass that finds the groups makes the summaries of the `first` fits too."""
        if first is None or (found := self._summaries(first)) is None:
            parts = self._plain_frame().fold(partial(_list, self.by, False), _piled)
            listed = _joined(parts)
        else:
            listed, self._first = found[0], (first, *found)
        self.keys, self.sizes, self.ungrouped, _ = listed
        said = map(self.source.notes, self.bound.fields)
        listed_by = zip(self.by, self.keys, strict=True)
        texts = {name: levels for name, levels in listed_by if self.bound.labels[name].kind == "text"}
        self.notes = reading_notes(said, texts)
        return self

    def _frame(self, bound: BoundFormula) -> ModelFrame:
        source = self.source.grouped_by(name for name in self.by if name not in bound.labels)
        return ModelFrame.of(source, RawColumns(bound), self.client).reading(labels=self.by)

    def _plain_frame(self) -> ModelFrame:
        """It reads every column, and computes nothing from them."""
        formula = replace(self.bound.formula, responses=(), terms=(), offsets=(), effects=(), slopes=())
        return replace(self._frame(replace(self.bound, formula=formula)), stamped=False)

    def _summaries(self, specification: Specification) -> tuple[_Listed, ModelFrame] | None:
        """None where all the rows make no one model.

        A fault of the source comes up again in the next pass.
        """
        try:
            parts, frame = self._frame(specification.bind(self.source)).first(
                partial(_list, self.by, True), _piled
            )
            return _joined(parts), frame
        except (DataError, FormulaError, LimitError):
            return None

    def sharing_rows(self, specification: Specification) -> Iterator[list[int]]:
        """Their gaps are not known beforehand, so each response goes on its own."""
        return ([r] for r in range(len(specification.formula.responses)))

    def together(self, specification: Specification) -> list[list[Together]]:
        first, self._first = self._first, None
        found = first[1:] if first and first[0] == specification else self._summaries(specification)
        if found is None or not len(self.sizes):
            return [[]]
        (keys, _, _, grams), frame = found
        assert grams is not None
        if len(keys[0]) != len(self.sizes) or ((places := places_among(keys, self.keys)) < 0).any():
            raise data_changed()
        if (places != np.arange(len(places))).any():
            grams = GroupGrams(grams.columns, grams.matrices.take(places, 1), grams.tallies[places])

        def fold(work: Callable[[Runs], Any], merge: Callable[[Any, Any], Any]) -> Any:
            return frame.fold(partial(_on_runs, self.by, self.keys, work), partial(_merge_any, merge))

        return GroupSolver(specification, frame.raw_columns).solve(grams, fold)

    def rows_of(self, group: int) -> Source:
        return OneGroup(self.source, self.by, tuple(levels[group : group + 1] for levels in self.keys))

    def rows_of_each(self, groups: Indices) -> Iterator[tuple[int, Source]]:
        """A group that is too large to hold is streamed."""
        large = self.sizes[groups] > held_rows(self.bound) // 2
        yield from ((group, self.rows_of(group)) for group in groups[large].tolist())
        for own, held in self.held(groups[~large]):
            yield from zip(own.tolist(), map(held.rows_of, range(len(own))), strict=True)

    def held(self, groups: Indices) -> Iterator[tuple[Indices, HeldGroups]]:
        """One pass gathers as many of these groups as memory allows, and numbers them anew."""
        loads = np.cumsum(self.sizes[groups]) // max(held_rows(self.bound) // 2, 1)
        for own in np.split(groups, np.flatnonzero(np.diff(loads)) + 1) if len(groups) else ():
            keys = tuple(levels[own] for levels in self.keys)
            work = partial(Gathered.pieces, self.by, keys)
            if not (pieces := replace(self._plain_frame(), binding=False).fold(work, iadd)):
                raise data_changed()
            gathered = Gathered(pieces)
            whole = Whole(self.source, self.bound, gathered)
            yield own, HeldGroups(whole, keys, 0, *in_runs(gathered.groups, len(own)))


def held_rows(bound: BoundFormula) -> int:
    return HELD_VALUES // (len(bound.numbers) + len(bound.labels))


def _selected(by: Sequence[str], chunk: Chunk) -> tuple[Codes, Keys, int]:
    """Each row's group, if it meets `where`; and how many such rows have none."""
    codes, keys = groups_in(chunk.batch, by)
    selected = ~np.isnan(chunk.column(WHERE)) if WHERE in chunk.bound.numbers else np.ones(chunk.size, bool)
    return *in_use(np.where(selected, codes, np.int32(-1)), keys), int((selected & (codes < 0)).sum())


def _runs(chunk: Chunk, codes: Codes, fits: Indices) -> Runs:
    order, starts = in_runs(codes, len(fits))
    rows = slice(int(starts[0]), chunk.size)
    return Runs(chunk.take(rows if order is None else order[rows]), fits, starts - starts[0])


def _check_room(groups: int, width: int) -> None:
    if groups * width**2 > _MOST_ENTRIES:
        raise LimitError(
            f"The summaries of {groups:,} groups with {width:,} columns would not fit in memory."
        )


def _list(by: Sequence[str], summarise: bool, chunk: Chunk) -> list[_Listed]:
    codes, keys, ungrouped = _selected(by, chunk)
    count, grams = len(keys[0]), None
    if summarise:
        _check_room(count, len(chunk.block.keys))
        grams = GroupGrams.of(_runs(chunk, codes, np.arange(count)))
    return [_Listed(keys, np.bincount(codes + 1, minlength=count + 1)[1:], ungrouped, grams)]


def _piled(first: list[_Listed], second: list[_Listed]) -> list[_Listed]:
    """Parts are joined only once they have doubled, or sorted groups would take quadratic time."""
    first += second
    return [_joined(first)] if has_doubled([len(part.sizes) for part in first], 0) else first


def _joined(parts: Sequence[_Listed]) -> _Listed:
    codes, keys = distinct_groups(join_keys([part.keys for part in parts]))
    count = len(keys[0])
    sizes = np.bincount(codes, np.concatenate([part.sizes for part in parts]), count).astype(np.int64)
    each = np.split(codes.astype(np.int64), np.cumsum([len(part.sizes) for part in parts])[:-1])
    grams = [part.grams for part in parts if part.grams is not None]
    total = _added(grams, each, count) if grams else None
    return _Listed(keys, sizes, sum(part.ungrouped for part in parts), total)


def _added(parts: Sequence[GroupGrams], groups: Sequence[Indices], count: int) -> GroupGrams:
    place = {key: j for j, key in enumerate(dict.fromkeys(key for part in parts for key in part.columns))}
    _check_room(count, width := len(place))
    matrices, tallies = np.zeros((2, count, width * width)), np.zeros((count, 2))
    for part, own in zip(parts, groups, strict=True):
        wide, places = part.matrices, np.array([place[key] for key in part.columns])
        if not np.array_equal(places, np.arange(width)):
            wide = np.zeros((2, len(own), width, width))
            wide[:, :, places[:, None], places] = part.matrices
        adding = Sparse(count, own, np.arange(len(own)), doubled(np.ones(len(own))))
        adding.times(wide.reshape(2, len(own), width * width), matrices)
        tallies[own] += part.tallies
    return GroupGrams(list(place), matrices.reshape(2, count, width, width), tallies)


def _on_runs(by: Sequence[str], known: Keys, work: Callable[[Runs], Any], chunk: Chunk) -> Any:
    codes, keys, _ = _selected(by, chunk)
    if not len(keys[0]):
        return None
    if ((fits := places_among(known, keys)) < 0).any():
        raise data_changed()
    return work(_runs(chunk, codes, fits.astype(np.int64)))


def _merge_any(merge: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    return second if first is None else first if second is None else merge(first, second)
