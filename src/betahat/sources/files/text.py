"""A text file as blocks of whole lines in UTF-8."""

from __future__ import annotations

import codecs
import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass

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
    held: list[tuple[bytes, float]] = []
    rest: list[bytes] = []
    for item in _chunks(location, encoding):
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


def _chunks(location: Location, encoding: str | None) -> Iterator[tuple[bytes, float]]:
    decoder = None
    with location.open() as (contents, raw):
        chunk = contents.read(CHUNK_BYTES)
        first = True
        while chunk:
            following = contents.read(CHUNK_BYTES)
            if encoding is None and not chunk.isascii():
                encoding = _encoding(location, chunk + following[:4], len(chunk))
            if encoding is not None and codecs.lookup(encoding).name != "utf-8":
                decoder = decoder or codecs.getincrementaldecoder(encoding)()
                try:
                    chunk = decoder.decode(chunk, not following).encode()
                except UnicodeError:
                    raise undecodable(location, f" in {encoding}") from None
            yield chunk.removeprefix(codecs.BOM_UTF8) if first else chunk, raw.tell() / location.stamp[0]
            chunk, first = following, False


def _encoding(location: Location, data: bytes, end: int) -> str:
    from charset_normalizer import from_bytes

    while end < len(data) and data[end] & 0xC0 == 0x80 and not data.startswith((b"\xff\xfe", b"\xfe\xff")):
        end += 1  # the sample must not stop inside a character
    matches = from_bytes(data[:end], cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    if not matches:
        raise undecodable(location)
    return min((match.encoding for match in matches), key=_ENCODINGS.index)
