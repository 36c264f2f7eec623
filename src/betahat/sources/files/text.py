"""A text file as blocks of whole lines in UTF-8."""

from __future__ import annotations

import codecs
import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np

from betahat.core.threads import keep_freed_memory
from betahat.errors import DataError, LimitError
from betahat.sources.file import option
from betahat.sources.files.locations import Location

CHUNK_BYTES = 1 << 20
LONGEST_ROW = 64 << 20
# In order of preference. A table has too little prose for a ranking by language, which garbles a lone "€".
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


@dataclass(frozen=True)
class Lines:
    """Whole lines, with a line feed before the first and after the last.

    The one in front also keeps polars from taking a block that starts with "x^" for compressed data.
    """

    data: bytes
    done: float  # the share of the file read
    last: bool = False
    unfinished: bool = False  # the file's last line had no line end


def read_lines(location: Location, encoding: str | None, chunks: int) -> Generator[Lines]:
    """Blocks of about so many chunks. The last is never short, so that it shows how the file ends."""
    with location.open() as (contents, raw):
        if contents is raw:
            encoding = yield from _direct_lines(location, raw, encoding, chunks)
        decoded = ((chunk, raw.tell() / location.stamp[0]) for chunk in _chunks(location, contents, encoding))
        yield from _joined_lines(location, decoded, chunks)


def _direct_lines(
    location: Location, file: IO[bytes], encoding: str | None, chunks: int
) -> Generator[Lines, None, str | None]:
    """Blocks read straight into place, while they need no decoding and the end is not near."""
    start, size = 0, location.stamp[0]
    keep_freed_memory()
    while True:
        file.seek(start + chunks * CHUNK_BYTES)
        if not file.readline(CHUNK_BYTES).endswith(b"\n") or (stop := file.tell()) > size - CHUNK_BYTES:
            break
        file.seek(max(start - 1, 0))
        data = file.read(stop - file.tell())
        encoding = encoding or _encoding(location, data, b"")
        if not _is_utf8(encoding):
            break
        yield Lines(data if start else b"\n" + data.removeprefix(codecs.BOM_UTF8), stop / size)
        start = stop
    file.seek(start)
    return encoding


def _joined_lines(location: Location, pieces: Iterator[tuple[bytes, float]], chunks: int) -> Iterator[Lines]:
    held: list[tuple[bytes, float]] = []
    rest: list[bytes] = []
    for item in pieces:
        held.append(item)
        if len(held) < chunks + 2:
            continue
        *whole, chunk = (data for data, _ in held[:chunks])
        done, held = held[chunks - 1][1], held[chunks:]
        cut = chunk.rfind(b"\n")
        cut = cut if cut >= 0 else chunk.rfind(b"\r", 0, -1)  # a final CR may be half of a CRLF
        if cut < 0:
            rest += [*whole, chunk]
            check_row_length(location, sum(map(len, rest)))
            continue
        yield Lines(b"".join([b"\n", *rest, *whole, memoryview(chunk)[:cut], b"\n"]), done)
        rest = [chunk[cut + 1 :]]
    data = b"".join([b"\n", *rest, *(data for data, _ in held)]).removesuffix(b"\x1a")  # DOS's end mark
    ended = data.endswith(b"\n")
    yield Lines(data if ended else data + b"\n", 1.0, last=True, unfinished=not data.endswith((b"\n", b"\r")))


def check_row_length(location: Location, size: int) -> None:
    """Refuse a row that would have to be held whole, however long the file."""
    if size > LONGEST_ROW:
        raise LimitError(
            f"{location.title} has a row of more than {LONGEST_ROW >> 20} MB. "
            "Look for a quotation mark that is never closed, or for missing line ends."
        )


def undecodable(location: Location, where: str = "") -> DataError:
    """The error for bytes that are not text in the encoding used."""
    return DataError(
        f"{location.title} has bytes that cannot be read as text{where}.\n"
        f"If it is a text file, name its encoding, as in {option('encoding', 'cp1250')}."
    )


def _is_utf8(encoding: str | None) -> bool:
    return encoding is None or codecs.lookup(encoding).name == "utf-8"


def _chunks(location: Location, contents: IO[bytes], encoding: str | None) -> Iterator[bytes]:
    decoder, first = None, True
    chunk = contents.read(CHUNK_BYTES)
    while chunk:
        following = contents.read(CHUNK_BYTES)
        encoding = encoding or _encoding(location, chunk, following)
        if encoding and not _is_utf8(encoding):
            decoder = decoder or codecs.getincrementaldecoder(encoding)()
            try:
                chunk = decoder.decode(chunk, not following).encode()
            except UnicodeError:
                raise undecodable(location, f" in {encoding}") from None
        yield chunk.removeprefix(codecs.BOM_UTF8) if first else chunk
        chunk, first = following, False


def _encoding(location: Location, data: bytes, following: bytes) -> str | None:
    """The encoding that the first bytes beyond ASCII show. Until there are some, any will do."""
    values = np.frombuffer(data, np.uint8)
    if values.max(initial=0) < 128:  # unlike `isascii`, this holds no other thread up
        return None
    from charset_normalizer import from_bytes

    data = data[int((values > 127).argmax()) :] + following
    # The sample must not end inside a character.
    ends = (at for at in range(CHUNK_BYTES // 16, len(data) - 1, 2) if data[at : at + 2].isascii())
    end = next(ends, None)
    matches = from_bytes(data[:end], cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    if not matches:
        raise undecodable(location)
    return min((match.encoding for match in matches), key=_ENCODINGS.index)
