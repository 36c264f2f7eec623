"""CSV and its relatives."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from betahat.core.arrays import Flags, Indices
from betahat.errors import DataError, counted
from betahat.sources.file import File, option
from betahat.sources.files.cells import Cells, CellTable, Excerpt, Plain, Task
from betahat.sources.files.layout import SAMPLE_ROWS, Row, count_footer, find_header, header_advice
from betahat.sources.files.locations import Location
from betahat.sources.files.records import Records, split_records
from betahat.sources.files.text import Lines, check_row_length, read_lines, undecodable
from betahat.sources.memory import Names
from betahat.sources.mixtures import quoted
from betahat.sources.spelling import looks_like_number
from betahat.sources.streams import POLARS_ERRORS, Places

_REPLACEMENT = "\ufffd"


class DelimitedTable(CellTable):
    """Checks each block's rows, and leaves their parsing to polars."""

    separator: str

    def __init__(self, location: Location, options: File) -> None:
        super().__init__(location, options)
        self.separator = options.separator or _find_separator(location, options)
        rows, starts = self._first_rows()
        header = find_header(rows, options, self.title)
        if any("\0" in name for name in header.cells):
            raise undecodable(location)
        self.advice = header_advice(header, options)
        body = [row for row in rows if row.number > header.number]
        names = header.cells[1:] if self.separator == " " and header.cells[0] == "#" else header.cells
        usual = Counter(len(row.cells) for row in body).most_common(1)[0][0] if body else len(names)
        spare = all(not any(row.cells[len(names) :]) for row in body if len(row.cells) == usual)
        if usual == len(names) + 1 and not spare and self.separator in " \t" and starts == b'"':
            names = ["", *names]  # R's write.table puts nothing above the names of the rows
        self._row_bytes = sum(len(cell) + 1 for row in rows for cell in row.cells) // len(rows)
        self.names, self._header, self._width = Names(names), header.number, len(names)
        # Separators that only end a line, in the header or in the rows, stand for no cells.
        self._fewest = max(at + 1 for at, name in enumerate(names) if name or not at)
        self._most = max(usual, len(names)) if spare else len(names)

    def _first_rows(self) -> tuple[list[Row], bytes]:
        """The first rows that hold anything, and the first byte of the last of them."""
        rows: list[Row] = []
        start, skipped = b"", max((self.options.header or 1) - 1, 0)
        with closing(self._records(1)) as blocks:
            for records, first, _ in blocks:
                chosen = np.flatnonzero(records.filled())
                chosen = chosen[chosen + first > skipped][: SAMPLE_ROWS - len(rows)]
                rows += _rows(records, chosen, first)
                if len(chosen):
                    start = records.data[records.ends[chosen[-1]] + 1 :][:1]
                if len(rows) >= SAMPLE_ROWS // 4:
                    break
        return rows, start

    def _records(self, chunks: int) -> Generator[tuple[Records, int, Lines]]:
        """Each block's rows, and the number of its first."""
        first, unclosed = 1, b""
        for lines in read_lines(self.location, self.options.encoding, chunks):
            data = b"\n" + unclosed + lines.data[1:] if unclosed else lines.data
            records = split_records(data, self.separator.encode())
            unclosed = records.unclosed
            if unclosed and lines.last:
                raise DataError(
                    f"{self.title} opens a quotation in row {first + len(records):,} and never closes it: "
                    f"{quoted(unclosed[:200].decode(errors='replace').strip())}.\n"
                    "If the file was cut off, copy it again; otherwise close or remove the quotation."
                )
            check_row_length(self.location, len(unclosed))
            yield records, first, lines
            first += len(records)

    def tasks(self, names: Sequence[str], plain: Mapping[str, Plain], brief: bool = False) -> Generator[Task]:
        positions = {name: self.position(name) for name in names}
        # A block costs memory for each row, and a fixed time for each column.
        chunks = 1 if brief else min(1 + self._row_bytes // 8, 8) + min(len(names) // 32, 16)
        for records, first, lines in self._records(chunks):
            yield partial(self._block, records, first, lines, positions, plain, brief)

    def _block(
        self,
        records: Records,
        first: int,
        lines: Lines,
        positions: dict[str, int],
        plain: Mapping[str, Plain],
        brief: bool,
    ) -> Excerpt:
        kept = records.filled()
        kept[: max(self._header - first + 1, 0)] = False
        if lines.last:
            tail = _rows(records, np.flatnonzero(kept)[-SAMPLE_ROWS - (self.options.footer or 0) :], first)
            if count := count_footer(tail, self.options, self.title):
                kept[tail[-count].number - first :] = False
        ragged = self._ragged(records, kept)
        if ragged.any() and self.options.ragged != "drop":
            raise self._ragged_error(records, int(ragged.argmax()), first, lines, kept)
        numbers = range(first, first + len(kept)) if kept.all() else np.flatnonzero(kept) + first
        places = Places(numbers, self.location.label)
        frame = self._parse(records.only(kept), positions, plain, len(places), records.ascii)
        if ragged.any():
            frame = frame.select(pl.when(pl.Series(~ragged[kept])).then(pl.all()).name.keep())
        columns = {name: frame.get_column(str(position)) for name, position in positions.items()}
        if not brief and not records.ascii:
            self._check_decoded(records.data, columns, places)
        cells = {name: Cells(s) if s.dtype == pl.String else Cells(None, s) for name, s in columns.items()}
        return Excerpt(cells, places, lines.done)

    def _ragged(self, records: Records, kept: Flags) -> Flags:
        ragged: Flags = kept & (records.widths != self._width)
        if not ragged.any():
            return ragged
        pad = self.options.ragged == "pad"
        ragged &= (records.widths > self._width) | (not pad and records.widths < self._fewest)
        doubtful = np.flatnonzero(
            ragged & (records.widths > self._width) & (pad or records.widths <= self._most)
        )
        buffer = np.frombuffer(records.data, np.uint8)
        last = records.ends[doubtful + 1] - 1
        last -= buffer[last] == ord("\r")
        bare = (buffer[last] == ord(self.separator)) & (records.widths[doubtful] == self._width + 1)
        ragged[doubtful[bare]] = False
        for row in doubtful[~bare].tolist():
            ragged[row] = any(records.cells(row)[self._width :])
        return ragged

    def _ragged_error(self, records: Records, row: int, first: int, lines: Lines, kept: Flags) -> DataError:
        width = int(records.widths[row])
        found = (
            f"{self.title} has {counted(width, 'cell')} in row {first + row:,}, but "
            f"{counted(self._fewest, 'column')}: {quoted(self.separator.join(records.cells(row)))}.\n"
        )
        if width > self._width:
            return DataError(
                f"{found}Put quotation marks round any cell that holds {quoted(self.separator)}, or pass "
                f"{option('ragged', 'drop')} to drop such rows."
            )
        if lines.last and not kept[row + 1 :].any():
            cause = "The file seems to be cut off: copy it again" if lines.unfinished else "Complete the row"
            return DataError(f"{found}{cause}, or pass {option('footer', 1)} to leave out the last row.")
        return DataError(
            f"{found}Pass {option('ragged', 'pad')} if the absent cells are missing values, "
            'or "drop" to drop such rows.'
        )

    def _parse(
        self, data: bytes, positions: dict[str, int], plain: Mapping[str, Plain], rows: int, ascii: bool
    ) -> pl.DataFrame:
        # Polars has one decimal mark for all columns, and takes a point for one whichever that is.
        comma = any(kind.mark == "," for kind in plain.values()) and b"." not in data
        expected = {str(positions[name]): kind for name, kind in plain.items() if kind.mark != ",."[comma]}
        schema: dict[str, Any] = dict.fromkeys(map(str, range(self._width)), pl.String)
        schema |= {key: pl.Float64 if kind.mark else pl.Int64 for key, kind in expected.items()}
        if not rows or not positions:
            return pl.DataFrame(schema=schema if positions else None)
        try:
            frame = pl.read_csv(
                data,
                columns=sorted(positions.values()),
                has_header=False,
                skip_lines=1,
                separator=self.separator,
                schema=schema,
                decimal_comma=comma,
                null_values={key: kind.gap for key, kind in expected.items() if kind.gap} or None,
                encoding="utf8" if ascii else "utf8-lossy",
                truncate_ragged_lines=True,
                extra_columns="ignore",
                missing_columns="insert",
            )
        except POLARS_ERRORS as error:
            if plain:
                return self._parse(data, positions, {}, rows, ascii)
            raise self.location.damaged(error) from error
        if len(frame) != rows:
            raise self.location.damaged(ValueError("its rows cannot be told apart"))
        return frame

    def _check_decoded(self, data: bytes, columns: dict[str, pl.Series], places: Places) -> None:
        """Bad bytes in other columns do no harm, but here they could merge two labels."""
        texts = {name: series for name, series in columns.items() if series.dtype == pl.String}
        if not texts or _REPLACEMENT.encode() in data:
            return
        for name, series in texts.items():
            if len(rows := series.str.contains(_REPLACEMENT, literal=True).arg_true()):
                raise undecodable(self.location, f", in column {name!r}, {places.name(rows[0])}")


def _rows(records: Records, chosen: Indices, first: int) -> list[Row]:
    rows = (Row(first + row, records.cells(row)) for row in chosen.tolist())
    return [row for row in rows if row.filled]


def _find_separator(location: Location, options: File) -> str:
    """The mark that cuts the most lines into the same number of cells."""
    with closing(read_lines(location, options.encoding, 1)) as blocks:
        text = next(blocks).data[: 1 << 18].decode(errors="replace")
    text = re.sub(r'(?<![^\n\r,;\t| ])"(?:[^"]++|"")*+"', "q", text)
    every = re.split(r"\r\n|\r|\n", text)[max(options.header or 1, 1) :]
    lines = [line for line in every if line.strip()][:SAMPLE_ROWS]
    # Commas come last, since in a tie they are more likely to be decimal marks or part of the text.
    votes = {mark: _agreement([line.split(mark) for line in lines]) for mark in "\t;|,"}
    best = max(votes, key=votes.__getitem__)
    if votes[best] and (best != "," or not _one_column_with_commas(lines)):
        return best
    spaced = not location.name.lower().endswith(".csv") and not _one_column_with_commas(lines)
    return " " if spaced and 2 * _agreement([line.split() for line in lines]) > len(lines) else "\t"


def _agreement(rows: Sequence[Sequence[str]]) -> int:
    widths = [len(row) for row in rows]
    counts = Counter(width for width in widths if width > 1).most_common(1)
    if not counts:
        return 0
    width, count = counts[0]
    below = len(widths) - widths.index(width)
    return count if widths[0] > 1 or (count > 1 and 2 * count > below) else 0


def _one_column_with_commas(lines: Iterable[str]) -> bool:
    first, *others = [*lines] or [","]
    return "," not in first and bool(others) and all(map(looks_like_number, others))
