"""Counts of what a column's cells look like."""

from __future__ import annotations

from collections import defaultdict

import numpy as np
import polars as pl

from betahat.core.arrays import Flags
from betahat.sources.file_options import File
from betahat.sources.files.cell_types.column_format import tidied, without_sentinels
from betahat.sources.files.cell_types.written_dates import ORDERS, SEASON, Dates, iso_moments
from betahat.sources.files.cell_types.written_numbers import CODE, decimals, is_number, units
from betahat.sources.files.cells import Cells
from betahat.sources.mixtures import VARIED, Examples
from betahat.sources.streams import Places

_THOUSANDS = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_PLAIN_SORTS = [pl.col("cell").str.contains(pattern).alias(pattern) for pattern in (_THOUSANDS, r"\.", CODE)]


class CellCounts:
    """Counts cells by sort, and keeps the first of each. Gaps count nowhere."""

    def __init__(self, options: File, *, whole_column: bool = False) -> None:
        self._options, self._whole_column = options, whole_column
        self.numbers, self.not_numbers = Examples(), Examples()
        self.dates, self.not_dates = Examples(), Examples()
        self.booleans = 0
        self.shows = {".": Examples(), ",": Examples()}  # numbers only with this decimal mark
        self.either = {".": Examples(), ",": Examples()}  # 1.234 and 1,234, by the mark they hold
        self.units: dict[str, Examples] = defaultdict(Examples)
        self.bare = Examples()  # numbers other than zero, written with no unit
        self.rules_out = {order: Examples() for order in ORDERS}
        self.doubtful, self.short_years = Examples(), Examples()  # dates whose order matters; 2-digit years
        self.plain = self.whole = True  # polars' parser reads every number; as an integer
        self.codes = self.long = False  # a number starts with a zero; has more digits than float64
        self.places: dict[str, set[int]] = {".": set(), ",": set()}  # how many decimals follow each mark
        self.padded: set[str] = set()  # the marks after which some end in a zero
        self.months = self.seasons = 0  # dates without a day; those that may be two years, as 2010-11 is
        self.gap: str | None = None  # the first spelling of missing

    def add(self, cells: Cells, places: Places) -> None:
        """Count more rows."""
        self._places = places
        if cells.numbers is not None:
            given = without_sentinels(cells.numbers, self._options)
            self._count(_numbered(Cells(None, given).as_text()), self.numbers, self.not_dates)
            self.whole &= not given.count()
            if cells.text is not None and cells.text.count():
                self._add_decimals(Cells(None, given).as_text(), ".")
        if cells.text is None:
            return
        direct = cells.text.cast(pl.Float64, strict=False)
        if direct.count() == cells.text.count() and not (
            self._options.missing_cells or direct.is_nan().any()
        ):
            self._add_plain(_numbered(cells.text), direct.drop_nulls())
            return
        text = tidied(cells.text, self._options)
        if self.gap is None and text.null_count() > cells.text.null_count():
            self.gap = cells.text.filter(text.is_null()).drop_nulls()[0]
        rows = _numbered(text)
        numbers = rows["cell"].cast(pl.Float64, strict=False)
        kept = without_sentinels(numbers, self._options).is_not_null()
        self.plain &= direct.count() >= numbers.count()
        self._add_plain(rows.filter(kept), numbers.filter(kept))
        self._add_written(rows.filter(numbers.is_null()))

    def _add_plain(self, rows: pl.DataFrame, numbers: pl.Series) -> None:
        if not len(rows):
            return
        cells = rows["cell"]
        either, point, code = rows.select_seq(_PLAIN_SORTS)  # at once, since each call has a fixed cost
        self._count(rows, self.numbers, self.not_dates)
        self._spot(rows, numbers != 0, self.bare)
        self._add_codes(cells, code)
        self._add_decimals(cells, ".")
        self.whole &= not cells.cast(pl.Int64, strict=False).has_nulls()
        self._spot(rows, either, self.either["."])
        self._spot(rows, point & ~either, self.shows["."])

    def _add_codes(self, cells: pl.Series, is_code: pl.Series) -> None:
        if is_code.any():
            self.codes |= cells.filter(is_code).str.contains("^0|[eE]").any()
            self.long = True

    def _add_decimals(self, cells: pl.Series, marks: str) -> None:
        for mark in marks if self._whole_column else ():  # few columns of fractions are wanted as labels
            places, padded = decimals(cells, mark)
            self.places[mark] |= places
            self.padded.update(mark if padded else "")

    def _add_written(self, rows: pl.DataFrame) -> None:
        if not len(rows):
            return
        cells = rows["cell"]
        self.booleans += int(cells.str.to_lowercase().is_in(["true", "false"]).sum())
        if not cells.str.contains("[0-9]").any():
            self._count(rows, self.not_numbers, self.not_dates)
            return
        point, comma = is_number(cells, "."), is_number(cells, ",")
        self._count(rows.filter(~point & ~comma), self.not_numbers)
        if (point | comma).any():
            self._add_marked(rows.with_columns(point=point, comma=comma).filter(point | comma))
        self._add_dates(rows.filter(~point & ~comma))

    def _add_marked(self, rows: pl.DataFrame) -> None:
        cells, point, comma = rows["cell"], rows["point"], rows["comma"]
        self.whole = False
        self.plain &= cells.str.contains("^-?[0-9]*,[0-9]+(?:[eE][-+]?[0-9]+)?$").all()
        self._count(rows, self.numbers, self.not_dates)
        self._add_codes(cells, cells.str.contains(CODE))
        self._add_decimals(cells, ".,")
        unit = units(cells)
        for name in unit.drop_nulls().unique(maintain_order=True):
            self._spot(rows, unit.eq_missing(name), self.units[name])
        self._spot(rows, unit.is_null() & cells.str.contains("[1-9]"), self.bare)
        comma = comma & ~(point & cells.str.contains(r"^[-(]?[$£][^.]*,"))  # nobody reads $1,234 as $1.23
        self._spot(rows, point & ~comma, self.shows["."])
        self._spot(rows, comma & ~point, self.shows[","])
        for mark, examples in self.either.items():
            self._spot(rows, point & comma & cells.str.contains(f"[0-9][{mark}][0-9]"), examples)

    def _add_dates(self, rows: pl.DataFrame) -> None:
        if not len(rows):
            return
        usual = iso_moments(rows["cell"]).is_not_null()
        self._count(rows.filter(usual), self.dates)
        rows = rows.filter(~usual)
        if not len(rows):
            return
        dates = Dates(rows["cell"])
        asked = self._options.dates
        fits = {
            order: ~np.isnat(dates.moments(order)) if order == asked else dates.could_be(order)
            for order in ORDERS
        }
        some = np.any(list(fits.values()), axis=0)
        self._count(rows.filter(some), self.dates)
        months = rows["cell"].filter(some & dates.month_only)
        self.months += len(months)
        self.seasons += int(months.str.contains(SEASON).sum())
        self._count(rows.filter(~some), self.not_dates)
        self._spot(rows, some & dates.doubtful, self.doubtful)
        self._spot(rows, some & dates.short, self.short_years)
        for order in ORDERS:
            self._spot(rows, some & ~fits[order], self.rules_out[order])

    def _count(self, rows: pl.DataFrame, *sorts: Examples) -> None:
        """Add all these rows to some sorts, with a few of their different values."""
        if not len(rows):
            return
        row, cell = rows.row(0)[:2]
        wanted = any(len(examples.distinct) < VARIED for examples in sorts)
        distinct = rows["cell"].unique()[:VARIED].to_list() if wanted else []
        for examples in sorts:
            examples.add(len(rows), cell, self._places.name(row), distinct)

    def _spot(self, rows: pl.DataFrame, flags: pl.Series | Flags, examples: Examples) -> None:
        """Add the flagged rows to a sort."""
        chosen = np.flatnonzero(flags.to_numpy() if isinstance(flags, pl.Series) else flags)
        if len(chosen):
            row, cell = rows.row(int(chosen[0]))[:2]
            examples.add(len(chosen), cell, self._places.name(row))


def _numbered(cells: pl.Series) -> pl.DataFrame:
    """The cells that are not null, each with its row."""
    present = cells.is_not_null()
    return pl.DataFrame({"row": present.arg_true(), "cell": cells.filter(present)})
