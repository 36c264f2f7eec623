"""Where the rows of delimited text end, and how many cells each has.

Polars pads short rows, and overlooks long ones when only some columns are read, so they are counted here.
Each kind of byte becomes a bit string; a running XOR of the quotation marks shows what lies inside quotes
(Langdale and Lemire, "Parsing gigabytes of JSON per second", 2019).
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from betahat.core.arrays import Flags, Indices

Bits: TypeAlias = NDArray[np.uint64]

_LF, _CR, _QUOTE = b'\n\r"'
_STRETCH = 1 << 19
_QUOTED = rb'"(?:[^"]++|"")*+'


@dataclass(frozen=True)
class Records:
    """Row i is ``data[ends[i] + 1 : ends[i + 1]]``, and has ``widths[i]`` cells."""

    data: bytes
    separator: bytes
    ends: Indices
    widths: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.widths)

    @property
    def unclosed(self) -> bytes:
        """What follows the last row: the start of one whose quotes are still open."""
        return self.data[self.ends[-1] + 1 :]

    def cells(self, row: int) -> list[str]:
        """One row's cells, without quotes and surrounding spaces."""
        line = self.data[self.ends[row] + 1 : self.ends[row + 1]]
        if _QUOTE in line:
            mark = re.escape(self.separator)
            found = re.findall(rb'(%b"|[^%b]*)\r?%b' % (_QUOTED, mark, mark), line + self.separator)
            parts = [cell[1:-1].replace(b'""', b'"') if cell.startswith(b'"') else cell for cell in found]
        else:
            parts = line.split(self.separator)
        return [part.decode(errors="replace").strip() for part in parts]

    def filled(self) -> Flags:
        """Which rows hold anything. A lone "" counts: it is how a table of one column writes a gap."""
        filler = b' \t\r\n"' + self.separator
        is_filler = np.zeros(256, np.bool_)
        is_filler[list(filler)] = True
        buffer = np.frombuffer(self.data, np.uint8)
        rows = np.flatnonzero(is_filler.take(buffer[1:].take(self.ends[:-1])))
        for step in range(2, 10 if len(rows) else 0):
            rows = rows[is_filler[buffer[np.minimum(self.ends[rows] + step, self.ends[rows + 1])]]]
        filled = np.ones(len(self), np.bool_)
        for row in rows.tolist():
            line = self.data[self.ends[row] + 1 : self.ends[row + 1]]
            filled[row] = bool(line.strip(filler)) or line.strip() == b'""'
        return filled

    def only(self, kept: Flags) -> bytes:
        """The text of some rows, after a line feed."""
        if kept.all() and not self.unclosed:
            return self.data
        edges = self.ends[np.flatnonzero(np.diff(kept, prepend=False, append=False))] + 1
        view = memoryview(self.data)
        return b"".join([b"\n", *(view[start:stop] for start, stop in edges.reshape(-1, 2).tolist())])


def split_records(data: bytes, separator: bytes) -> Records:
    """Find the rows in whole lines that follow a line feed. Unusual quoting is rewritten in the usual way."""
    if separator == b" ":
        data = _single_spaced(data)
    records, regular = _scan(data, separator)
    return records if regular else _scan(_requoted(data, separator), separator)[0]


def _scan(data: bytes, separator: bytes) -> tuple[Records, bool]:
    wanted = [separator[0], _LF, *(byte for byte in (_CR, _QUOTE) if byte in data)]
    found = dict(zip(wanted, _bits(data, wanted), strict=True))
    marks, feeds, returns, quotes = found[separator[0]], found[_LF], found.get(_CR), found.get(_QUOTE)
    lone_returns = None if returns is None else returns & ~_before(feeds)
    regular = True
    if quotes is not None:
        inside = _running_xor(quotes)
        edges = marks | feeds | quotes if returns is None else marks | feeds | quotes | returns
        regular = not (quotes & ((inside & ~_after(edges)) | (~inside & ~_before(edges)))).any()
        for bits in (marks, feeds, lone_returns):
            if bits is not None:
                bits &= ~inside
    if lone_returns is not None and lone_returns.any():
        fed = np.frombuffer(data, np.uint8).copy()
        fed[_positions(lone_returns)] = _LF
        return _scan(fed.tobytes(), separator)
    ends = _positions(feeds)
    before = np.cumsum(np.bitwise_count(marks), dtype=np.int32).take(ends >> 6) - np.bitwise_count(
        _from(marks, ends)
    )
    return Records(data, separator, ends, np.diff(before) + 1), regular


def _bits(data: bytes, wanted: Sequence[int]) -> list[Bits]:
    """Where each of some bytes stands. The text is taken a stretch at a time, which stays in the cache."""
    buffer = np.frombuffer(data, np.uint8)
    words = np.zeros((len(wanted), len(data) // 64 + 1), "<u8")
    for start in range(0, len(data), _STRETCH):
        stretch = buffer[start : start + _STRETCH]
        for byte, target in zip(wanted, words.view(np.uint8), strict=True):
            packed = np.packbits(stretch == byte, bitorder="little")
            target[start // 8 :][: len(packed)] = packed
    return list(words)


def _positions(bits: Bits) -> Indices:
    """The positions that are set."""
    counts = np.bitwise_count(bits)
    if counts.max() > 4:  # short rows
        return np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little").view(np.bool_))
    words = np.flatnonzero(counts != 0)
    left, found = bits[words], []
    while True:
        found.append((words << 6) + np.bitwise_count(~left & (left - np.uint64(1))))
        left &= left - np.uint64(1)
        if not len(more := np.flatnonzero(left != 0)):
            return found[0] if len(found) == 1 else np.sort(np.concatenate(found), kind="stable")
        words, left = words[more], left[more]


def _from(bits: Bits, positions: Indices) -> Bits:
    """For each position, its own bit and the later ones of its word."""
    return bits.take(positions >> 6) >> (positions & 63).view(np.uint64)


def _after(bits: Bits) -> Bits:
    """The positions just after those that are set."""
    moved = bits << np.uint64(1)
    moved[1:] |= bits[:-1] >> np.uint64(63)
    return moved


def _before(bits: Bits) -> Bits:
    """The positions just before those that are set."""
    moved = bits >> np.uint64(1)
    moved[:-1] |= bits[1:] << np.uint64(63)
    return moved


def _running_xor(bits: Bits) -> Bits:
    running = bits.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        running ^= running << np.uint64(shift)
    running[1:] ^= -np.bitwise_xor.accumulate(running[:-1] >> np.uint64(63))
    return running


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
    if b"  " in data or b"\t" in data:
        if _QUOTE in data:
            data = re.sub(rb'("[^"\n]*")|[ \t]+', lambda found: found[1] or b" ", data)
        else:
            data = re.sub(rb"[ \t]+", b" ", data)
    return data.replace(b"\n ", b"\n").replace(b" \n", b"\n").replace(b" \r", b"\r")
