"""CSV and its relatives."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from itertools import dropwhile, islice
from typing import Any

import numpy as np
import polars as pl

from betahat.core.arrays import Flags
from betahat.errors import DataError, counted, listing
from betahat.sources.columns.from_polars import POLARS_1
from betahat.sources.file_options import File, option
from betahat.sources.files.cell_grid import GridBlock, GridTable
from betahat.sources.files.cells import Cells, Plain
from betahat.sources.files.header_footer import SAMPLE_ROWS, Row
from betahat.sources.files.locations import Location
from betahat.sources.files.records import Records, split_records
from betahat.sources.files.text import Text, check_row_length, undecodable
from betahat.sources.mixtures import quoted
from betahat.sources.spelling import looks_like_number
from betahat.sources.streams import POLARS_ERRORS

_REPLACEMENT = "\ufffd"
_COMMENT_MARKS = ("#", "%")
_ERROR_CELL = re.compile(r"#N/?A|#[A-Z/0]+[!?]")  # as spreadsheets write them

# From 2.0 on, polars has to be told that the first row may be wider or narrower than the schema.
_ANY_WIDTH: dict[str, Any] = {} if POLARS_1 else {"extra_columns": "ignore", "missing_columns": "insert"}


class DelimitedTable(GridTable[Records]):
    """Checks each block's rows, and leaves their parsing to polars."""

    separator: str

    def __init__(self, location: Location, options: File) -> None:
        self._text = Text(location, options.encoding)
        with closing(self._text.lines(1)) as blocks:
            start = next((lines.data[: 1 << 18] for lines in blocks if not lines.data.isspace()), b"")
        self.separator = options.separator or _find_separator(start, location, options)
        self._quoted = b'\n"' in start[:4096]
        mark = start.lstrip()[:1].decode("latin-1")
        mark = mark if mark in _COMMENT_MARKS else ""
        self._mark_starts_labels = bool(mark) and _starts_most_rows(start, mark.encode())
        self._commented_out: set[int] = set()  # the comments that could have been rows of data
        self._comment_mark = mark if options.header == 0 else ""  # a header may look like a comment
        super().__init__(location, options)
        self._comment_mark, header = mark, self._top.header
        if header.number == 1 and options.header != 0 and header.cells[0][:2].strip() != mark:
            self._mark_starts_labels = True  # the file starts with a name such as #id, and with no comment

    def notes(self) -> list[str]:
        rows = sorted(row for row in self._commented_out if self._top.header.number < row < self._end)
        if not rows:
            return self._text.notes()
        return [
            *self._text.notes(),
            f"Left out as comments, for the {self._comment_mark} in front: "
            f"{listing(f'row {row:,}' for row in rows)}. Put a cell in quotation marks if it is data.",
        ]

    def _drop_comments(self, block: GridBlock[Records]) -> None:
        for row in block.rows(np.flatnonzero(block.grid.first_bytes == ord(self._comment_mark))):
            if row.is_comment or not (self._mark_starts_labels or _ERROR_CELL.fullmatch(row.cells[0])):
                block.kept[row.number - block.first] = False
                if not row.is_comment and row.has_values:
                    self._commented_out.add(row.number)

    def _settle_names(self, names: list[str], body: Sequence[Row]) -> list[str]:
        if any("\0" in name for name in names):
            raise undecodable(self.location)
        names = names[1:] if self.separator == " " and names[0] == "#" else names
        widths = Counter(len(row.cells) for row in body if not row.is_comment)
        usual = widths.most_common(1)[0][0] if widths else len(names)
        spare = all(not any(row.cells[len(names) :]) for row in body if len(row.cells) == usual)
        if usual == len(names) + 1 and not spare and self.separator in " \t" and self._quoted:
            names = ["", *names]  # R's write.table puts nothing above the names of the rows
        self._row_bytes = sum(len(cell) + 1 for row in body for cell in row.cells) // max(len(body), 1)
        self._width = len(names)
        # Separators that only end a line, in the header or in the rows, stand for no cells.
        self._fewest = max(at + 1 for at, name in enumerate(names) if name or not at)
        self._most = max(usual, len(names)) if spare else len(names)
        return names

    def _blocks(self, columns: int) -> Generator[GridBlock[Records]]:
        # A block costs memory for each row, and a fixed time for each column.
        chunks = min(1 + self._row_bytes // 8, 8) + min(columns // 32, 16) if columns else 1
        first, unclosed = 1, b""
        for lines in self._text.lines(chunks):
            data = b"\n" + unclosed + lines.data[1:] if unclosed else lines.data
            if not lines.last and data.isspace():
                first += data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n") - 1
                continue
            records = split_records(data, self.separator.encode())
            unclosed = records.unclosed
            if unclosed and lines.last:
                raise DataError(
                    f"{self.title} opens a quotation in row {first + len(records):,} and never closes it: "
                    f"{quoted(unclosed[:200].decode(errors='replace').strip())}.\n"
                    "If the file was cut off, copy it again; otherwise close or remove the quotation."
                )
            check_row_length(self.location, len(unclosed))
            block = GridBlock(records, first, records.filled(), lines.done, unfinished=lines.unfinished)
            if self._comment_mark:
                self._drop_comments(block)
            yield block
            first += len(records)

    def _cells(
        self, block: GridBlock[Records], positions: Mapping[str, int], plain: Mapping[str, Plain]
    ) -> dict[str, Cells]:
        records, kept = block.grid, block.kept
        ragged = self._ragged(records, kept)
        if ragged.any() and self.options.ragged != "drop":
            raise self._ragged_error(block, int(ragged.argmax()))
        frame = self._parse(records.only(kept), positions, plain, int(kept.sum()), records.ascii)
        if ragged.any():
            frame = frame.select(pl.when(pl.Series(~ragged[kept])).then(pl.all()).name.keep())
        columns = {name: frame.get_column(str(position)) for name, position in positions.items()}
        return {name: Cells(s) if s.dtype == pl.String else Cells(None, s) for name, s in columns.items()}

    def _ragged(self, records: Records, kept: Flags) -> Flags:
        ragged: Flags = kept & (records.widths != self._width)
        if not ragged.any():
            return ragged
        pad = self.options.ragged == "pad" and not records.aligned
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

    def _ragged_error(self, block: GridBlock[Records], row: int) -> DataError:
        records, number = block.grid, block.first + row
        width, cells = int(records.widths[row]), records.cells(row)
        skip = self._skipping([number])
        if block.last and width < self._width and not block.kept[row + 1 :].any():
            cause = "The file seems to be cut off: copy it again" if block.unfinished else "Complete the row"
            remedy = f"{cause}, or pass {option('footer', (self.options.footer or 0) + 1)} to leave it out"
        elif self.separator == " " and (records.aligned or width > self._width):
            remedy = (
                "With only spaces between cells, nothing shows which column each belongs to. Write NA in "
                f"empty cells and quotation marks round those with a space, or pass {skip} if the row "
                "is not data"
            )
        elif width > self._width:
            remedy = (
                f"Put quotation marks round any cell that holds {quoted(self.separator)}, or pass "
                f"{option('ragged', 'drop')} to drop such rows"
            )
        else:
            remedy = (
                f"Pass {option('ragged', 'pad')} if the row's last cells are missing values, "
                'or "drop" to drop such rows'
            )
        return DataError(
            f"{self.title} has {counted(width, 'cell')} in row {number:,}, but "
            f"{counted(self._fewest, 'column')}: {quoted(self.separator.join(cells))}.\n{remedy}."
        )

    def _parse(
        self, data: bytes, positions: Mapping[str, int], plain: Mapping[str, Plain], rows: int, ascii: bool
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
                **_ANY_WIDTH,
            )
        except POLARS_ERRORS as error:
            if plain:
                return self._parse(data, positions, {}, rows, ascii)
            raise self.location.damaged(error) from error
        if len(frame) != rows:
            raise self.location.damaged(ValueError("its rows cannot be told apart"))
        return frame

    def _refuse_faults(self, block: GridBlock[Records], cells: Mapping[str, Cells]) -> None:
        """Bad bytes in other columns do no harm, but here they could merge two labels."""
        texts = {name: own.text for name, own in cells.items() if own.text is not None}
        if block.grid.ascii or not texts or _REPLACEMENT.encode() in block.grid.data:
            return
        for name, series in texts.items():
            if len(rows := series.str.contains(_REPLACEMENT, literal=True).arg_true()):
                number = block.first + np.flatnonzero(block.kept)[rows[0]]
                raise undecodable(self.location, f", in column {name!r}, row {number:,}")


def _starts_most_rows(start: bytes, mark: bytes) -> bool:
    """Below the comments at the top. Then it is part of labels such as #1 or #ff0000."""
    lines = filter(bytes.strip, start.splitlines())
    body = list(islice(dropwhile(lambda line: line.startswith(mark), lines), SAMPLE_ROWS))
    marked = sum(line.startswith(mark) and line[1:2] not in b" #" for line in body)
    return 2 * marked >= len(body)


def _find_separator(start: bytes, location: Location, options: File) -> str:
    """The mark that cuts the most lines into the same number of cells."""
    text = start.decode(errors="replace")
    if '"' in text:
        text = re.sub(r'(?<![^\n\r,;\t| ])"(?:[^"]++|"")*+"', "q", text)
    every = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")[max(options.header or 1, 1) :]
    lines = list(islice(filter(str.strip, every), SAMPLE_ROWS))
    if len(uncommented := [line for line in lines if not line.startswith(_COMMENT_MARKS)]) > 1:
        lines = uncommented
    # Commas come last, since in a tie they are more likely to be decimal marks or part of the text.
    votes = {mark: _agreement([line.split(mark) for line in lines]) for mark in "\t;|,"}
    best = max(votes, key=votes.__getitem__)
    if votes[best] and (best != "," or options.header == 0 or not _one_column_with_commas(lines)):
        return best
    bare_numbers = options.header == 0 and all(map(looks_like_number, " ".join(lines).split()))
    may_be_spaced = bare_numbers or not location.name.lower().endswith(".csv")
    spaced = may_be_spaced and not _one_column_with_commas(lines)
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
