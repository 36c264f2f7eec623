"""The files of Stata, SPSS and SAS."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import polars as pl

from betahat.errors import DataError, counted, listing
from betahat.extras import require
from betahat.sources.file_options import File, option
from betahat.sources.files.cell_types.written_numbers import blank
from betahat.sources.files.locations import Location
from betahat.sources.files.text import undecodable
from betahat.sources.files.time_formats import Clock, clock_of, times
from betahat.sources.files.typed_source import TypedTable
from betahat.sources.label_codes import spell
from betahat.sources.memory import Names
from betahat.sources.spelling import numbers_among
from betahat.sources.streams import Fragment, numbered

_CELLS = 2_000_000  # read at a time; each is a Python object for a moment
_STORED: dict[str, pl.DataType] = {"string": pl.String(), "float": pl.Float32(), "double": pl.Float64()}


class StatisticalTable(TypedTable):
    """A column of labelled values is a factor, in the order of its codes."""

    def __init__(self, location: Location, options: File) -> None:
        self.location, self._options = location, options
        _, about = self._read(metadataonly=True)
        self.names, self.size = Names(about.column_names), about.number_rows
        self._labels: dict[str, dict[Any, str]] = {} if options.codes else about.variable_value_labels
        self._stored: dict[str, str] = about.readstat_variable_types
        self._displays: dict[str, str | None] = about.original_variable_types
        self._strays: dict[str, Counter[float] | None] = {}

    def dtype(self, name: str) -> pl.DataType:
        if levels := self._levels(name):
            return pl.Enum(levels.values())
        return clock.dtype if (clock := self._clock(name)) else _STORED.get(self._stored[name], pl.Int64())

    def value_labels(self, name: str) -> dict[float, str]:
        given = self._labels.get(name, {})
        return {float(code): label for code, label in given.items() if not isinstance(code, str)}

    def notes(self, name: str) -> list[str]:
        if not (strays := self._unlabelled(name)):
            return []
        codes = [spell(code) for code in sorted(strays)]
        missing = [*self._options.missing_cells, *(f"{name}={code}" for code in codes)]
        return [
            f"{name!r} is read as its labels, but has {listing(codes)} without a label in "
            f"{counted(strays.total(), 'row')}, which is then a level too. If that is no answer, pass "
            f"{option('missing', missing)}. If the column is a scale, pass codes=True (--codes)."
        ]

    def _clock(self, name: str) -> Clock | None:
        clock = clock_of(self.location.format, self._displays[name])
        if clock is None or self._stored[name] == "string" or (self._options.codes and clock.counts_periods):
            return None
        return clock

    def _levels(self, name: str) -> dict[float, str]:
        """The name of each code of a factor; nothing for any other column."""
        if (strays := self._unlabelled(name)) is None:
            return {}
        labels = self.value_labels(name) | {code: spell(code) for code in strays}
        repeated = len(set(labels.values())) < len(labels)
        return {
            code: f"{labels[code]} ({spell(code)})" if repeated else labels[code] for code in sorted(labels)
        }

    def _unlabelled(self, name: str) -> Counter[float] | None:
        """How often a factor has each value without a label. None if the column is no factor."""
        if name not in self._strays:
            self._strays[name] = self._count_unlabelled(name) if self.value_labels(name) else None
        return self._strays[name]

    def _count_unlabelled(self, name: str) -> Counter[float] | None:
        labels = self.value_labels(name)
        labelled, strays = Counter[float](), Counter[float]()
        for frame in self._frames([name], None):
            codes = self._codes(frame.to_series()).drop_nulls().rename("code")
            for code, count in codes.value_counts().iter_rows():
                (labelled if code in labels else strays)[code] += count
            if len(strays) > len(labels):
                return None
        return strays if _is_factor(labelled, strays) else None

    def _codes(self, values: pl.Series) -> pl.Series:
        """The stored numbers, without those that `missing` names."""
        codes = values.cast(pl.Float64)
        return blank(codes, codes.is_in(list(numbers_among(self._options.meanings.missing_in(values.name)))))

    def fragments(self, names: Sequence[str], limit: int | None) -> Generator[Fragment]:
        frames = self._frames(names or self.names.distinct[:1], limit)
        for fragment in numbered(frames, names, self.location.label):
            yield Fragment({name: self._converted(fragment.columns[name]) for name in names}, fragment.places)

    def _converted(self, values: pl.Series) -> pl.Series:
        name, dtype = values.name, self.dtype(values.name)
        if levels := self._levels(name):
            return self._codes(values).replace_strict(levels, default=None, return_dtype=dtype)
        if (clock := self._clock(name)) is None:
            values = values.cast(dtype)
            return blank(values, values == "") if dtype == pl.String else values  # their missing text
        try:
            return times(self._codes(values), clock)
        except OverflowError:
            raise DataError(
                f"Column {name!r} has the format {self._displays[name]}, but holds numbers that are no such "
                f"times. Correct its format, or pass {option('missing', 'number')} if one is a code."
            ) from None

    def _frames(self, names: Sequence[str], limit: int | None) -> Iterator[pl.DataFrame]:
        rows, offset = limit or max(_CELLS // len(names), 1), 0
        while self.size is None or offset < self.size:
            frame, _ = self._read(usecols=list(names), row_offset=offset, row_limit=rows)
            yield frame
            if limit or len(frame) < rows:
                return
            offset += rows

    def _read(self, **settings: Any) -> tuple[pl.DataFrame, Any]:
        pyreadstat = require("pyreadstat", "stata", f"Reading {self.location.format} files")
        with self.location.open() as (contents, _):
            sas = "read_xport" if contents.read(6) == b"HEADER" else "read_sas7bdat"
        read = getattr(pyreadstat, {"Stata": "read_dta", "SPSS": "read_sav"}.get(self.location.format, sas))
        try:
            found: tuple[pl.DataFrame, Any] = read(
                self.location.path,
                output_format="polars",
                encoding=self._options.encoding,
                disable_datetime_conversion=True,  # it knows few formats, and wraps durations at 24 hours
                **settings,
            )
        except UnicodeError:
            raise undecodable(self.location) from None
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
            raise (
                undecodable(self.location) if "encoding" in str(error) else self.location.damaged(error)
            ) from error
        return found


def _is_factor(labelled: Counter[float], unlabelled: Counter[float]) -> bool:
    """Whether a column's values without a label are exceptions: few of its values, or in few of its rows.

    In a scale with labelled ends, or a count with "none" and "refused", they are neither.
    """
    if not unlabelled:
        return bool(labelled)
    rare = 9 * unlabelled.total() <= labelled.total() and len(labelled) >= max(len(unlabelled), 2)
    return rare or len(labelled) >= 3 * len(unlabelled)
