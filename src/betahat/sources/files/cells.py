"""Files whose cells declare no type: what each format hands to the code that interprets them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from betahat.core.arrays import Indices
from betahat.sources.file_options import File
from betahat.sources.files.cell_types.written_numbers import blank
from betahat.sources.files.locations import Location
from betahat.sources.memory import Names
from betahat.sources.streams import Places


class Cells(NamedTuple):
    """A stretch of a column. Each row has text, a number that its format already read, or neither."""

    text: pl.Series | None
    numbers: pl.Series | None = None

    def take(self, rows: Indices | slice) -> Cells:
        """Some of the rows."""
        return Cells(*(None if part is None else part[rows] for part in self))

    def as_text(self) -> pl.Series:
        """Every cell as text."""
        if self.numbers is None:
            assert self.text is not None
            return self.text
        spelled = self.numbers.cast(pl.String).str.strip_suffix(".0")
        return spelled if self.text is None else self.text.zip_with(self.text.is_not_null(), spelled)


@dataclass(frozen=True)
class Excerpt:
    """Consecutive rows of one file."""

    cells: dict[str, Cells]
    places: Places
    done: float  # the share of the file read

    def take(self, rows: slice) -> Excerpt:
        """Some of the rows."""
        cells = {name: own.take(rows) for name, own in self.cells.items()}
        return Excerpt(cells, replace(self.places, rows=self.places.rows[rows]), self.done)

    def without(self, numbers: Indices) -> Excerpt:
        """With the rows of these numbers emptied."""
        rows = self.places.rows
        if not len(rows) or not ((numbers >= rows[0]) & (numbers <= rows[-1])).any():
            return self
        gone = pl.Series(np.isin(np.asarray(rows), numbers))
        cells = {
            name: Cells(*(None if part is None else blank(part, gone) for part in own))
            for name, own in self.cells.items()
        }
        return replace(self, cells=cells)


class LateTotal(Exception):
    """The end of a long table may hold its total, which only a search of all its rows can tell."""


class Plain(NamedTuple):
    """A column that is expected to hold plain numbers, which a format's own parser may try first."""

    mark: str  # the decimal mark, or nothing where only whole numbers are beyond doubt
    gap: str | None  # its spelling of missing


Task: TypeAlias = Callable[[], Excerpt]


class CellTable(ABC):
    """One file. It keeps none of its rows when pickled."""

    names: Names
    separator: str | None = None
    advice = ""  # where the column names came from, if that was a choice
    totals: Indices = np.empty(0, np.int64)  # the numbers of the rows that sum up others, and are emptied

    def __init__(self, location: Location, options: File) -> None:
        self.location, self.options = location, options

    @property
    def title(self) -> str:
        """The table's name at the start of a sentence."""
        return self.location.title

    def position(self, name: str) -> int:
        """Where a column stands, or the reason why it cannot be read."""
        return self.names.position(name, self.title)

    def notes(self) -> list[str]:
        """Choices made for the table as a whole."""
        return []

    def doubt(self, name: str) -> str | None:
        """Why the layout keeps a column from being read as numbers, if it does."""
        return None

    def is_duration(self, name: str) -> bool:
        """Whether the format says that a column's numbers are spans of time."""
        return False

    def usable(self) -> list[str]:
        """The columns that can be read."""
        return [name for name in self.names.unrepeated() if name]

    def glance_for_totals(self) -> None:  # noqa: B027
        """Find the totals that the first rows give away."""

    def search_for_totals(self) -> None:  # noqa: B027
        """Find all totals, after a task has raised `LateTotal`."""

    @abstractmethod
    def head(self, rows: int) -> Excerpt:
        """Up to so many of the first rows, of every column that can be read."""

    @abstractmethod
    def tasks(self, names: Sequence[str], plain: Mapping[str, Plain]) -> Generator[Task]:
        """The work of reading each block in turn, for any thread."""
