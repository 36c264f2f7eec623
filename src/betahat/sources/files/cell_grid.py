"""What delimited text and sheets share: a table lies somewhere in a grid, among rows that are not data."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Generic, Protocol, TypeVar

import numpy as np
import polars as pl

from betahat.core.arrays import Flags, Indices
from betahat.errors import DataError, LimitError, listing
from betahat.sources.file_options import File, option
from betahat.sources.files.cells import Cells, CellTable, Excerpt, LateTotal, Plain, Task
from betahat.sources.files.header_footer import (
    SAMPLE_ROWS,
    Row,
    TableTop,
    column_names,
    count_footer,
    find_header,
    header_advice,
    is_word,
    refuse_statistics,
)
from betahat.sources.files.locations import Location
from betahat.sources.files.totals.evidence import END_ROWS, Numbers
from betahat.sources.files.totals.search import doubtful_totals, find_totals, may_hold_total
from betahat.sources.files.totals.table_numbers import (
    SHORT_RUN,
    all_numbers,
    decimal_marks,
    numbers_of,
    readings,
)
from betahat.sources.memory import Names
from betahat.sources.mixtures import quoted
from betahat.sources.streams import Places

_GLANCE_ROWS = 1000  # at each end of a long table, searched for totals
_ENDING_ROWS = 50  # looked at for notes and statistics
_SEARCHED_CELLS = 50_000  # a table of no more is searched whole


class CellGrid(Protocol):
    """Consecutive rows of cells."""

    def rows(self, chosen: Indices) -> list[list[str]]:
        """Some rows, as text."""

    def without_numbers(self) -> Indices:
        """The rows in which no cell starts like a number."""


Rows = TypeVar("Rows", bound=CellGrid)


@dataclass(frozen=True)
class GridBlock(Generic[Rows]):
    """A block of a grid."""

    grid: Rows
    first: int  # the number of its first row
    kept: Flags
    done: float = 1.0
    last: bool = False
    unfinished: bool = False  # the file's last line had no line end

    def rows(self, chosen: Indices) -> list[Row]:
        """Those of these rows that hold anything."""
        rows = map(Row, (chosen + self.first).tolist(), self.grid.rows(chosen))
        return [row for row in rows if any(row.cells)]

    def between(self, start: int, stop: float) -> GridBlock[Rows]:
        """With only the rows numbered from `start` to before `stop`."""
        kept = self.kept.copy()
        kept[: max(start - self.first, 0)] = False
        kept[int(np.clip(stop - self.first, 0, len(kept))) :] = False
        return replace(self, kept=kept)


class GridTable(CellTable, Generic[Rows]):
    """Finds the table, and keeps titles, notes, totals and other tables out of its rows."""

    def __init__(self, location: Location, options: File) -> None:
        super().__init__(location, options)
        self._end = np.inf  # the number of the first row that belongs to the next table
        self._marks: dict[str, str] | None = None  # of the columns that may be summed, once they are known
        self._searched = options.totals == "keep"
        self._doubtful: list[int] = []  # the rows that look like totals, and do not add up
        rows = self._first_rows(max(options.header or 1, 1))
        self._top = TableTop.of(find_header(rows, options, self.title), rows)
        for count in range(1, (options.table_number or 0) + 1):
            found = next(filter(None, map(self._next_table, self._body(0))), None)
            if count == options.table:
                self._end = found[0].number if found else np.inf
            elif found:
                self._top = TableTop.of(found[-1], rows := self._first_rows(found[-1].number))
            else:
                raise DataError(f"{self.title} has no table {options.table}. Its last is table {count}.")
        header = self._top.header
        body = [row for row in rows if header.number < row.number < self._end]
        self.names = Names(self._settle_names(column_names(header), body))
        self.advice = header_advice(header, options)

    @abstractmethod
    def _blocks(self, columns: int) -> Generator[GridBlock[Rows]]:
        """The whole grid, with its filled rows kept, in blocks that suit so many columns: 0 for a glance."""

    @abstractmethod
    def _cells(
        self, block: GridBlock[Rows], positions: Mapping[str, int], plain: Mapping[str, Plain]
    ) -> dict[str, Cells]:
        """The kept rows of some columns."""

    @abstractmethod
    def _refuse_faults(self, block: GridBlock[Rows], cells: Mapping[str, Cells]) -> None:
        """Faults in single cells matter only in the columns that are used."""

    def _settle_names(self, names: list[str], body: Sequence[Row]) -> list[str]:
        """The columns' names, in the light of the first rows."""
        return names

    def _within(self, start: int, columns: int) -> Generator[GridBlock[Rows]]:
        """The blocks that keep a row from `start` on, with the last one marked. There is at least one."""
        held, skipped = None, np.array(self.options.skipped_rows, np.int64)
        with closing(self._blocks(columns)) as blocks:
            for block in blocks:
                block, places = block.between(start, self._end), skipped - block.first
                block.kept[places[(places >= 0) & (places < len(block.kept))]] = False
                if held is None or block.kept.any():
                    if held is not None and held.kept.any():
                        yield held
                    held = block
                if block.first > self._end:
                    break
        assert held is not None
        yield replace(held, last=True)

    def _body(self, columns: int) -> Generator[GridBlock[Rows]]:
        return self._within(self._top.header.number + 1, columns)

    def _first_rows(self, start: int) -> list[Row]:
        rows: list[Row] = []
        with closing(self._within(start, 0)) as blocks:
            for block in blocks:
                rows += block.rows(np.flatnonzero(block.kept)[: SAMPLE_ROWS - len(rows)])
                if len(rows) >= SAMPLE_ROWS // 4:
                    break
        return rows

    def head(self, rows: int) -> Excerpt:
        return self._first(rows)[1].take(slice(rows)).without(self.totals)

    def _first(self, rows: int) -> tuple[GridBlock[Rows], Excerpt]:
        """All of a short table, or else at least so many rows. They show whether to search for totals."""
        with closing(self._body(0)) as blocks:
            block = next(blocks)
        numbers, rows = np.flatnonzero(block.kept) + block.first, max(rows, _GLANCE_ROWS)
        # Its last rows may be notes, which are told only in a block that has the end.
        long = len(numbers) > max(rows + self._ending_rows, _SEARCHED_CELLS // len(self.names.distinct))
        first = self._all_columns(replace(block.between(0, numbers[rows]), last=False) if long else block)
        if self._marks is None:
            self._marks = decimal_marks(first, self.options, self.separator)
            self._searched = self._searched or not self._marks
            size = len(numbers) if long else len(first.places)
            if block.last and size * len(self._marks) <= _SEARCHED_CELLS:
                self._search([self._all_columns(block) if long else first])
            elif self._end < np.inf or self._may_hold_total(first.take(slice(_GLANCE_ROWS))):
                self.search_for_totals()
        return replace(block, last=block.last and not long), first

    def _all_columns(self, block: GridBlock[Rows]) -> Excerpt:
        return self._excerpt(block, self._positions(self.usable()), {})

    @property
    def _ending_rows(self) -> int:
        return _ENDING_ROWS + (self.options.footer or 0)

    def search_for_totals(self) -> None:
        self.glance_for_totals()
        assert self._marks is not None
        read = partial(self._excerpt, positions=self._positions(self._marks), plain={})
        self._search(map(read, self._body(len(self._marks))))

    def glance_for_totals(self) -> None:
        if self._marks is None:
            self._first(0)

    def _search(self, excerpts: Iterable[Excerpt]) -> None:
        if self._searched or not self._marks:
            return
        numbers, whole = all_numbers(excerpts, self._marks)
        totals: dict[int, int] = {}
        for reading in readings(numbers, self._skipped_numbers(self._marks), self._marks, self.options):
            totals |= find_totals(reading)
        doubtful = doubtful_totals(numbers, totals)
        if not whole and min(totals.values(), default=SHORT_RUN) < SHORT_RUN:
            raise LimitError(
                f"{self.title} has subtotals, as in row {min(totals):,}, and too many rows to find them all. "
                f"Save it without them, or pass {option('totals', 'keep')} if they are data."
            )
        settled = set(self.options.skipped_rows)
        if self.options.footer == 0:
            settled.update(numbers.rows[-1:].tolist())
        self.totals = np.array(sorted(totals.keys() - settled), np.int64)
        self._doubtful, self._searched = [row for row in doubtful if row not in settled], True

    def _skipped_numbers(self, marks: Mapping[str, str]) -> Numbers | None:
        """A total may include rows that the user leaves out."""
        wanted = np.array(
            [row for row in self.options.skipped_rows if self._top.header.number < row < self._end]
        )
        if not len(wanted):
            return None
        rows: list[Row] = []
        with closing(self._blocks(0)) as blocks:
            for block in takewhile(lambda own: own.first <= wanted.max(), blocks):
                places = np.intersect1d(wanted - block.first, np.flatnonzero(block.kept))
                rows += block.rows(places)
        cells = {
            name: Cells(pl.Series([row.cell(at) or None for row in rows], dtype=pl.String))
            for name, at in self._positions(marks).items()
        }
        return numbers_of(
            Excerpt(cells, Places(np.array([row.number for row in rows], np.int64)), 1.0), marks
        )

    def _may_hold_total(self, part: Excerpt) -> bool:
        assert self._marks is not None
        if self._searched:
            return False
        return any(
            map(may_hold_total, readings(numbers_of(part, self._marks), None, self._marks, self.options))
        )

    def _skipping(self, rows: Iterable[int]) -> str:
        return option("skip", sorted({*self.options.skipped_rows, *rows}))

    def _positions(self, names: Iterable[str]) -> dict[str, int]:
        return {name: self.position(name) for name in names}

    def tasks(self, names: Sequence[str], plain: Mapping[str, Plain]) -> Generator[Task]:
        positions = self._positions(names)
        if self._marks is None:
            block, first = self._first(0)
            if block.last:  # the glance has read it all, which halves the work on many small files
                used = replace(first, cells={name: first.cells[name] for name in names})
                yield partial(self._checked, block, used)
                return
        for block in self._body(len(names) or 1):
            yield partial(self._data, block, positions, plain)

    def _data(
        self, block: GridBlock[Rows], positions: Mapping[str, int], plain: Mapping[str, Plain]
    ) -> Excerpt:
        return self._checked(block, self._excerpt(block, positions, plain))

    def _checked(self, block: GridBlock[Rows], excerpt: Excerpt) -> Excerpt:
        """Without its totals. The table's end must not look like a summary of it."""
        self._refuse_faults(block, excerpt.cells)
        if block.last and len(excerpt.places):
            rows = np.asarray(excerpt.places.rows[-_GLANCE_ROWS:])
            if not self._searched:
                tail = block.between(rows[0], rows[-1] + 1)
                cells = self._cells(tail, self._positions(self.usable()), {})
                if self._may_hold_total(Excerpt(cells, Places(rows), 1.0)):
                    raise LateTotal
                self._searched = True
            if self.options.footer is None and self.options.totals is None:
                ending = block.rows(rows[-_ENDING_ROWS:] - block.first)
                footnotes = int(block.between(rows[-1] + 1, np.inf).kept.sum())
                refuse_statistics(ending, footnotes, set(self.totals[-END_ROWS:].tolist()), self.title)
            if self._doubtful:
                raise DataError(
                    f"{self.title} has what looks like a total in {_named_rows(self._doubtful)}, but the "
                    f"other rows do not add up to it.\nPass {self._skipping(self._doubtful)} to leave "
                    f"it out, or {option('totals', 'keep')} if it is data."
                )
        return excerpt.without(self.totals)

    def _excerpt(
        self, block: GridBlock[Rows], positions: Mapping[str, int], plain: Mapping[str, Plain]
    ) -> Excerpt:
        if block.last and (self.options.footer or self._ends_in_remark(block)):
            tail = block.rows(np.flatnonzero(block.kept)[-self._ending_rows :])
            if count := count_footer(tail, self.options, self.title):
                block = block.between(0, tail[-count].number)
        try:
            cells = self._cells(block, positions, plain)
        except DataError:
            self._refuse_next_table(block)
            raise
        kept, numbers = block.kept, range(block.first, block.first + len(block.kept))
        # Names among plain numbers would have kept those from being read as such.
        if not (plain and kept.all() and all(cells[name].text is None for name in plain)):
            self._refuse_next_table(block)
        places = Places(numbers if kept.all() else np.flatnonzero(kept) + block.first, self.location.label)
        return Excerpt(cells, places, block.done)

    def _ends_in_remark(self, block: GridBlock[Rows]) -> bool:
        return all(row.is_remark for row in block.rows(np.flatnonzero(block.kept)[-1:]))

    def _next_table(self, block: GridBlock[Rows]) -> list[Row]:
        """The titles and then the header of another table that starts here, if one does."""
        top, kept = self._top, np.flatnonzero(block.kept)
        if not top.numeric:
            return []
        wordy = kept.searchsorted(np.intersect1d(block.grid.without_numbers(), kept, assume_unique=True))
        after_gaps = np.flatnonzero(np.diff(kept) > 1)[:SAMPLE_ROWS] + 1
        if not len(wordy) and not len(after_gaps):
            return []
        start = (top.captions or [top.header])[-1].number
        doubtful = np.concatenate([wordy[:_GLANCE_ROWS], wordy[:SAMPLE_ROWS] + 1, after_gaps])
        near = np.unique(np.clip(doubtful[:, None] + np.arange(-1, 4), 0, len(kept) - 1))
        rows = [Row(block.first - 1, []), *block.rows(kept[near])]
        numbers = set((kept[doubtful[doubtful < len(kept)]] + block.first).tolist())
        for at, row in enumerate(rows[1:-1], 1):
            if (
                row.number in numbers
                and row.number > start
                and top.is_followed_by(rows[at - 1], row, rows[at + 1 : at + 4], self.options.missing_cells)
            ):
                titles = takewhile(lambda above: above.is_remark, rows[at - 1 :: -1])
                return [*list(titles)[::-1], row]
        return []

    def _refuse_next_table(self, block: GridBlock[Rows]) -> None:
        if not (rows := self._next_table(block)):
            return
        first, names = rows[0], self._top.header.filled
        shown = f"row {first.number:,}: {quoted(' '.join(first.filled))}"
        choice = f"{option('table', 1)} for the first, or 2 for the next"
        at = first.number - block.first
        apart = len(rows) > 1 or not block.kept[max(at - 1, 0)]
        if (
            not apart
            and len(first.cells) == len(self._top.header.cells)
            and not set(first.filled) & set(names)
        ):
            words = dict.fromkeys([*self.options.missing_cells, *map(first.cell, self._top.numeric)])
            raise DataError(
                f"{self.title} has words in place of numbers in {shown}.\nIf they mean no value, pass "
                f"{option('missing', list(words))}. If they head another table, pass {choice}."
            )
        message = f"{self.title} has a second table, from {shown}.\nPass {choice}."
        if rows[-1].filled == names:
            message += f" If they are parts of one table, pass {self._skipping(row.number for row in rows)}."
        raise DataError(message)

    def doubt(self, name: str) -> str | None:
        position, captions = self.position(name), self._top.captions
        missing = self.options.meanings.missing_in(name)
        words = [cell for row in captions if is_word(cell := row.cell(position)) and cell not in missing]
        if not words or position not in self._top.numeric:
            return None
        numbers = [row.number for row in captions]
        return (
            f"{self.title} has words under its column names, in {_named_rows(numbers)}, "
            f"such as {quoted(words[0])} in column {name!r}.\n"
            f"Pass {self._skipping(numbers)} to leave out what is not data."
        )


def _named_rows(numbers: Sequence[int]) -> str:
    return f"{'row' if len(numbers) == 1 else 'rows'} {listing(map(str, numbers))}"
