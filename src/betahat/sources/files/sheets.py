"""One sheet of a workbook."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import fastexcel
import numpy as np
import polars as pl

from betahat.core.arrays import Indices
from betahat.errors import DataError, RequestError, listing, suggest
from betahat.sources.file import File, option
from betahat.sources.files.cells import Cells, CellTable, Excerpt, Plain, Task
from betahat.sources.files.layout import SAMPLE_ROWS, Row, count_footer, find_header, header_advice
from betahat.sources.files.locations import Location
from betahat.sources.files.numbers import blank
from betahat.sources.memory import Names
from betahat.sources.streams import Places


class SheetTable(CellTable):
    """A sheet is read whole: its format allows no less, and no more than a million rows."""

    def __init__(self, location: Location, options: File) -> None:
        super().__init__(location, options)
        self._sheet = ""
        self._sheets: list[str] = []
        self._columns: list[Cells] | None = None
        filled = self._filled()
        filled = filled[filled + 1 >= (options.header or 0)]
        header = find_header(self._rows(filled[:SAMPLE_ROWS]), options, self.title)
        self.names, self._header = Names(header.cells), header.number
        self.advice = " ".join([*self.notes(), header_advice(header, options)]).strip()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_columns": None}

    @property
    def title(self) -> str:
        return f"Sheet {self._sheet!r} of {self.location.name!r}"

    def notes(self) -> list[str]:
        if self.options.sheet is not None or len(self._sheets) < 2:
            return []
        others = [name for name in self._sheets if name != self._sheet]
        return [
            f"{self.title} was read, and not {listing(map(repr, others))}. "
            f"Choose another with {option('sheet', others[0])}."
        ]

    def tasks(self, names: Sequence[str], plain: Mapping[str, Plain], brief: bool = False) -> Generator[Task]:
        yield partial(self._block, {name: self.position(name) for name in names})

    def _block(self, positions: dict[str, int]) -> Excerpt:
        kept = self._filled()
        kept = kept[kept >= self._header]
        tail = self._rows(kept[-SAMPLE_ROWS - (self.options.footer or 0) :])
        kept = kept[: len(kept) - count_footer(tail, self.options, self.title)]
        columns = self._load()
        cells = {name: columns[position].take(kept) for name, position in positions.items()}
        return Excerpt(cells, Places(kept + 1, self.location.label), 1.0)

    def _filled(self) -> Indices:
        """The rows that hold anything, counted from zero."""
        flags = [
            part.is_not_null().to_numpy() for cells in self._load() for part in cells if part is not None
        ]
        return np.flatnonzero(np.any(flags, axis=0)) if flags else np.empty(0, np.int64)

    def _rows(self, chosen: Indices) -> list[Row]:
        columns = [cells.take(chosen).as_text().fill_null("") for cells in self._load()]
        return [Row(int(row) + 1, cells) for row, *cells in zip(chosen, *columns, strict=True)]

    def _load(self) -> list[Cells]:
        self.location.check_unchanged()
        if self._columns is None:
            try:
                book = fastexcel.read_excel(Path(self.location.path).read_bytes())
                self._sheets = book.sheet_names
                self._columns = self._read(book)
            except (fastexcel.FastExcelError, pl.exceptions.PanicException, OSError) as error:
                raise self.location.damaged(error) from error
        return self._columns

    def _read(self, book: Any) -> list[Cells]:
        load = partial(book.load_sheet, header_row=None, skip_rows=0, schema_sample_rows=None)
        self._sheet, text = self._choose(lambda name: load(name, dtypes="string"))
        # As text a number keeps nine decimals, and as a float "1.234" is a number too.
        # Only real numbers and booleans convert to booleans, which tells them apart.
        views = (text, load(self._sheet, dtypes="float"), load(self._sheet, dtypes="boolean"))
        return [_cells(*parts) for parts in zip(*(view.to_polars() for view in views), strict=True)]

    def _choose(self, load: Callable[[str], Any]) -> tuple[str, Any]:
        """The sheet asked for, or else the first visible one with a table. A cover has a single column."""
        if self.options.sheet is not None:
            return (name := self._named(self.options.sheet)), load(name)
        narrow = []
        for name in self._sheets:
            sheet = load(name)
            if sheet.visible == "visible" and sheet.width:
                if sheet.width > 1 and sheet.height > 1:
                    return name, sheet
                narrow.append((name, sheet))
        if not narrow:
            raise DataError(f"{self.location.title} is empty. Check the step that wrote it.")
        return max(narrow, key=lambda choice: choice[1].height)

    def _named(self, sheet: str | int) -> str:
        if isinstance(sheet, str) and sheet in self._sheets:
            return sheet
        if str(sheet) in [str(number + 1) for number in range(len(self._sheets))]:
            return self._sheets[int(sheet) - 1]
        advice = suggest(sheet, self._sheets) if isinstance(sheet, str) else "Sheets are counted from 1."
        raise RequestError(
            f"{self.location.title} has no sheet {sheet!r} among its {len(self._sheets)}. {advice}"
        )


def _cells(text: pl.Series, floats: pl.Series, booleans: pl.Series) -> Cells:
    is_number = booleans.is_not_null() & ~text.is_in(["true", "false"]).fill_null(False)
    text = text.str.strip_chars().str.strip_suffix(" 00:00:00")  # a date, as the sheet shows it
    return Cells(blank(text, is_number | (text == "")), blank(floats, ~is_number))
