"""Where the rows of delimited text end, and how many cells each has.

Polars pads short rows, and overlooks long ones when only some columns are read, so they are counted here.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from betahat.core import _kernels
from betahat.core.arrays import Flags, Indices

_LF, _QUOTE = b'\n"'
_USUAL_BYTES = 16  # a block of shorter rows is scanned twice
_QUOTED = rb'"(?:[^"]++|"")*+'


@dataclass(frozen=True)
class Records:
    """Row i is ``data[ends[i] + 1 : ends[i + 1]]``, and has ``widths[i]`` cells."""

    data: bytes
    separator: bytes
    ends: Indices
    widths: NDArray[np.int32]
    first_bytes: NDArray[np.uint8]
    ascii: bool
    aligned: bool = False  # runs of spaces lined its cells up

    def __len__(self) -> int:
        return len(self.widths)

    @property
    def unclosed(self) -> bytes:
        """What follows the last row: the start of one whose quotes are still open."""
        return self.data[self.ends[-1] + 1 :]

    def cells(self, row: int) -> list[str]:
        """One row's cells, without quotes and surrounding spaces."""
        line = self.data[self.ends[row] + 1 : self.ends[row + 1]]
        if _QUOTE not in line:
            return list(map(str.strip, line.decode(errors="replace").split(self.separator.decode())))
        mark = re.escape(self.separator)
        found = re.findall(rb'(%b"|[^%b]*)\r?%b' % (_QUOTED, mark, mark), line + self.separator)
        parts = [cell[1:-1].replace(b'""', b'"') if cell.startswith(b'"') else cell for cell in found]
        return [part.decode(errors="replace").strip() for part in parts]

    def rows(self, chosen: Indices) -> list[list[str]]:
        """The cells of some rows."""
        return list(map(self.cells, chosen.tolist()))

    def filled(self) -> Flags:
        """Which rows hold anything. A lone "" counts: it is how a table of one column writes a gap."""
        filler = b' \t\r\n"' + self.separator
        is_filler = np.zeros(256, np.bool_)
        is_filler[list(filler)] = True
        buffer = np.frombuffer(self.data, np.uint8)
        rows = np.flatnonzero(is_filler.take(self.first_bytes))
        for step in range(2, 10 if len(rows) else 0):
            rows = rows[is_filler[buffer[np.minimum(self.ends[rows] + step, self.ends[rows + 1])]]]
        filled = np.ones(len(self), np.bool_)
        if len(rows):
            start, stop = self.ends[rows[0]], self.ends[rows[-1] + 1]
            starts = self.ends[rows[0] : rows[-1] + 1] - start
            filled[rows] = np.logical_or.reduceat(~is_filler[buffer[start:stop]], starts)[rows - rows[0]]
            filled[rows] |= (self.widths[rows] == 1) & (self.first_bytes[rows] == _QUOTE)
        return filled

    def without_numbers(self) -> Indices:
        """The rows in which no cell starts like a number."""
        has_number = np.empty(len(self), np.bool_)
        _kernels.mark_numbers(self.data, self.separator.decode(), self.ends, has_number)
        return np.flatnonzero(~has_number & (np.diff(self.ends) > 2))

    def only(self, kept: Flags) -> bytes:
        """The text of some rows, after a line feed."""
        if kept.all() and not self.unclosed:
            return self.data
        edges = self.ends[np.flatnonzero(np.diff(kept, prepend=False, append=False))] + 1
        view = memoryview(self.data)
        return b"".join([b"\n", *(view[start:stop] for start, stop in edges.reshape(-1, 2).tolist())])


def split_records(data: bytes, separator: bytes) -> Records:
    """Find the rows in whole lines that follow a line feed. Unusual quoting is rewritten in the usual way."""
    aligned = separator == b" " and (b"  " in data or b"\t" in data)
    if separator == b" ":
        data = _single_spaced(data) if aligned else data
        data = data.replace(b"\n ", b"\n").replace(b" \n", b"\n").replace(b" \r", b"\r")
    records, regular = _scan(data, separator)
    return replace(records if regular else _scan(_requoted(data, separator), separator)[0], aligned=aligned)


def _scan(data: bytes, separator: bytes) -> tuple[Records, bool]:
    """The rows, and whether quotation marks stand only at the edges of cells."""
    room, count = 0, len(data) // _USUAL_BYTES + 1
    while count > room:
        room = count
        ends, widths = np.empty(room, np.int64), np.empty(room, np.int32)
        firsts = np.empty(room, np.uint8)
        count, regular, ascii, lone_returns = _kernels.scan_records(
            data, separator.decode(), ends, widths, firsts
        )
    if lone_returns:  # polars knows only line feeds
        fed = np.frombuffer(data, np.uint8).copy()
        fed[ends[:count]] = _LF
        data = fed.tobytes()
    return Records(data, separator, ends[:count], widths[1:count], firsts[: count - 1], ascii), regular


def _requoted(data: bytes, separator: bytes) -> bytes:
    """Drop spaces round quoted cells, and quote cells such as `5" pipe` whose marks are part of the text."""
    edge = re.escape(separator) + rb"\r\n"
    gap = b"" if separator == b" " else b" *+"
    quoted = rb'%b(%b")%b(?=[%b])' % (gap, _QUOTED, gap, edge)
    still_open = rb"%b(%b\Z)" % (gap, _QUOTED)
    stray = rb'[^%b"]*+"[^%b]*' % (edge, edge)
    return re.sub(
        rb"(?<=[%b])(?:%b|%b|%b)" % (edge, quoted, still_open, stray),
        lambda found: found[1] or found[2] or b'"%b"' % found[0].replace(b'"', b'""'),
        data,
    )


def _single_spaced(data: bytes) -> bytes:
    """Columns lined up with spaces, as cells with one space between them."""
    if _QUOTE in data:
        return re.sub(rb'("[^"\n]*")|[ \t]+', lambda found: found[1] or b" ", data)
    return re.sub(rb"[ \t]+", b" ", data)
