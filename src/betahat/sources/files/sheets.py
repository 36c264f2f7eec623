"""One sheet of a workbook."""

from __future__ import annotations

import datetime as dt
import io
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from betahat.caching import cached_property
from betahat.core.arrays import Flags, Indices
from betahat.errors import DataError, LimitError, RequestError, listing, suggest
from betahat.sources.file_options import File, option
from betahat.sources.files.cell_grid import GridBlock, GridTable
from betahat.sources.files.cell_types.written_numbers import blank
from betahat.sources.files.cells import Cells, Plain
from betahat.sources.files.locations import Location
from betahat.sources.files.sheet_markup import DAMAGE, Markup, cell_name, read_markup

_NUMBERS = (float, int)
_DAY = dt.timedelta(days=1)
_DAY_ZERO = dt.datetime(1899, 12, 31)


@dataclass(frozen=True)
class _Sheet:
    """Its columns, from the first row of the sheet."""

    name: str
    columns: list[Cells]
    filled: Flags
    durations: set[int]  # the columns whose numbers are days
    unsaved: dict[int, list[int]]  # by column, the rows with a formula that has no saved value

    def rows(self, chosen: Indices) -> list[list[str]]:
        columns = [own.take(chosen).as_text().fill_null("").to_list() for own in self.columns]
        return list(map(list, zip(*columns, strict=True)))

    def without_numbers(self) -> Indices:
        return self._without_numbers

    @cached_property
    def _without_numbers(self) -> Indices:
        numbers = np.zeros(len(self.filled), bool)
        for text, given in self.columns:
            assert text is not None
            assert given is not None
            numbers |= (given.is_not_null() | text.str.contains(r"^[^\pL]*[0-9]").fill_null(False)).to_numpy()
        return np.flatnonzero(~numbers)

    @property
    def has_table(self) -> bool:
        """A cover has a single column."""
        used = sum(any(part is not None and part.count() for part in own) for own in self.columns)
        return used > 1 and self.filled.sum() > 1


class SheetTable(GridTable[_Sheet]):
    """A sheet is read whole: its format allows no less, and no more than a million rows."""

    def __init__(self, location: Location, options: File) -> None:
        self.location, self.options = location, options
        self._sheet: _Sheet | None = None
        self._name = self._load().name
        super().__init__(location, options)
        self.advice = " ".join([*self.notes(), self.advice]).strip()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_sheet": None}

    @property
    def title(self) -> str:
        return f"Sheet {self._name!r} of {self.location.name!r}"

    def notes(self) -> list[str]:
        if self.options.sheet is not None or len(self._sheets) < 2:
            return []
        others = [name for name in self._sheets if name != self._name]
        return [
            f"Sheet {self._name!r} was read, and not {listing(map(repr, others))}. "
            f"Choose another with {option('sheet', others[0])}."
        ]

    def is_duration(self, name: str) -> bool:
        return self.position(name) in self._load().durations

    def _blocks(self, columns: int) -> Generator[GridBlock[_Sheet]]:
        sheet = self._load()
        yield GridBlock(sheet, 1, sheet.filled)

    def _cells(
        self, block: GridBlock[_Sheet], positions: Mapping[str, int], plain: Mapping[str, Plain]
    ) -> dict[str, Cells]:
        kept = np.flatnonzero(block.kept)
        return {name: block.grid.columns[position].take(kept) for name, position in positions.items()}

    def _refuse_faults(self, block: GridBlock[_Sheet], cells: Mapping[str, Cells]) -> None:
        for name, position in self._positions(cells).items():
            if rows := [row for row in block.grid.unsaved.get(position, ()) if block.kept[row]]:
                raise DataError(
                    f"{self.title} has formulas with no saved value in column {name!r}, from "
                    f"{cell_name(rows[0], position)}: the program that wrote them did not work them out.\n"
                    "Open the workbook in a spreadsheet program, recalculate it, and save it again."
                )

    def _load(self) -> _Sheet:
        self.location.check_unchanged()
        if self._sheet is None:
            with self.location.open() as (contents, _):
                data = contents.read()
            try:
                self._sheet = self._choose(data, CalamineWorkbook.from_filelike(io.BytesIO(data)))
            except (CalamineError, *DAMAGE) as error:
                if "Cell limit" in str(error):
                    raise self._too_sparse("a sheet") from error
                raise self.location.damaged(error) from error
        return self._sheet

    def _choose(self, data: bytes, book: CalamineWorkbook) -> _Sheet:
        """The sheet asked for, or else the first visible one with a table."""
        self._sheets = book.sheet_names
        if self.options.sheet is not None:
            return self._read(data, book, self._named(self.options.sheet))
        narrow = []
        for about in book.sheets_metadata:
            if about.visible == SheetVisibleEnum.Visible and about.typ == SheetTypeEnum.WorkSheet:
                sheet = self._read(data, book, about.name)
                if sheet.has_table:
                    return sheet
                narrow.append(sheet)
        if not narrow:
            raise DataError(f"{self.location.title} is empty. Check the step that wrote it.")
        return max(narrow, key=lambda sheet: sheet.filled.sum())

    def _read(self, data: bytes, book: CalamineWorkbook, name: str) -> _Sheet:
        markup = read_markup(data, name)
        if markup.stray:
            raise self._too_sparse(f"sheet {name!r}", f", such as {markup.stray}")
        sheet = book.get_sheet_by_name(name, load_merged_cells=markup.merged is None)
        merged = sheet.merged_cell_ranges if markup.merged is None else markup.merged
        return _converted(name, sheet.to_python(skip_empty_area=False, empty_as_none=True), merged, markup)

    def _too_sparse(self, sheet: str, example: str = "") -> LimitError:
        return LimitError(
            f"{self.location.title} has {sheet} with a cell far from all the others{example}, and the empty "
            "space between would fill the memory. Delete that cell, or copy the table to a sheet of its own."
        )

    def _named(self, sheet: str | int) -> str:
        if isinstance(sheet, str) and sheet in self._sheets:
            return sheet
        if str(sheet) in [str(number + 1) for number in range(len(self._sheets))]:
            return self._sheets[int(sheet) - 1]
        advice = suggest(sheet, self._sheets) if isinstance(sheet, str) else "Sheets are counted from 1."
        raise RequestError(
            f"{self.location.title} has no sheet {sheet!r} among its {len(self._sheets)}. {advice}"
        )


def _converted(name: str, rows: list[list[Any]], merged: Sequence[Any], markup: Markup) -> _Sheet:
    unsaved: dict[int, list[int]] = {}
    width = max([len(rows[0]) if rows else 0, *(column + 1 for _, column in markup.unsaved)])
    for row, column in markup.unsaved:
        rows += [[] for _ in range(row + 1 - len(rows))]
        rows[row] += [None] * (column + 1 - len(rows[row]))
        rows[row][column] = 0.0  # it takes the place of a number
        unsaved.setdefault(column, []).append(row)
    if unsaved:
        rows = [row + [None] * (width - len(row)) for row in rows]
    for (top, column), (bottom, _) in merged:
        for cells in rows[top + 1 : bottom + 1] if column < width else ():
            if cells[column] is not None:  # pandas writes spans that overlap
                break
            if any(cell is not None for cell in cells):  # a title two rows high adds no row
                cells[column] = rows[top][column]
    found = [_column(values) for values in zip(*rows, strict=True)]
    columns = [cells for cells, _ in found]
    flags = [part.is_not_null().to_numpy() for cells in columns for part in cells if part is not None]
    durations = {position for position, (_, timed) in enumerate(found) if timed}
    return _Sheet(name, columns, np.any([np.zeros(len(rows), bool), *flags], axis=0), durations, unsaved)


def _column(values: Sequence[Any]) -> tuple[Cells, bool]:
    """Numbers stay apart from text, since "1.234" may mean something else. Also whether they are days."""
    if timed := not {dt.time, dt.timedelta}.isdisjoint(map(type, values)):
        values = list(map(_days, values))
    numbers = [value if type(value) in _NUMBERS else None for value in values]
    text = [None if value is None or type(value) in _NUMBERS else _text(value) for value in values]
    stripped = pl.Series(text, dtype=pl.String).str.strip_chars()
    return Cells(blank(stripped, stripped == ""), pl.Series(numbers, dtype=pl.Float64)), timed


def _days(value: Any) -> Any:
    """A time past 24 hours comes as a moment in January 1900."""
    if type(value) is dt.date and value.year == 1900:
        value = dt.datetime.combine(value, dt.time())
    if type(value) is dt.time:
        value = dt.datetime.combine(_DAY_ZERO, value)
    if type(value) is dt.datetime and value.year <= 1900:
        value -= _DAY_ZERO
    return value / _DAY if type(value) is dt.timedelta else value


def _text(value: Any) -> str:
    """Text, a boolean, or a date as the sheet shows it."""
    return value if type(value) is str else str(value).lower().removesuffix(" 00:00:00")
