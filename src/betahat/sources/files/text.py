"""A text file as blocks of whole lines in UTF-8."""

from __future__ import annotations

import codecs
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np

from betahat.core.threads import keep_freed_memory
from betahat.errors import DataError, LimitError
from betahat.sources.file_options import option
from betahat.sources.files.locations import Location
from betahat.sources.mixtures import quoted

CHUNK_BYTES = 1 << 20
LONGEST_ROW = 64 << 20
_SAMPLE_BYTES, _CELL_BYTES = 1 << 16, 64
# What Windows saves text in, the world over.
_ENCODINGS = [
    *("cp1252", "cp1250", "cp1254", "cp1257", "utf-8", "utf-8-sig", "utf-16", "cp1251"),
    *("cp1253", "cp1255", "cp1256", "cp874", "cp932", "gb18030", "cp949", "big5"),
]
# What other encodings look like in Windows-1252, and Western text does not.
_NOT_WESTERN = re.compile(
    rb"""[\x81\x83\x88\x8d-\x90\x98\x9d\x9f\xdd]|\xff\xfe|\xfe\xff   # rare characters, or UTF-16
    | [\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}            # UTF-8
    | [\xc0-\xff]{3}|[\xa1-\xff]{4}                               # a long run
    | (?<![a-zA-Z])[\xac-\xff][\xc0-\xff](?![a-zA-Z])  # a word without plain letters
    | [a-zA-Z][\xa1-\xb3\xb9-\xbf][a-z\xe0-\xff]|\xa3[\xe0-\xff]    # a symbol inside a word""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Lines:
    """Whole lines, with a line feed before the first and after the last.

    The one in front also keeps polars from taking a block that starts with "x^" for compressed data.
    """

    data: bytes
    done: float  # the share of the file read
    last: bool = False
    unfinished: bool = False  # the file's last line had no line end


class Text:
    """A text file. Its encoding, unless given, is what the first bytes beyond ASCII show."""

    def __init__(self, location: Location, encoding: str | None) -> None:
        self._location, self._encoding = location, encoding
        self._guessed_from = b""

    def notes(self) -> list[str]:
        """Names an encoding that the file itself does not prove."""
        if not self._guessed_from or not self._encoding or self._encoding.startswith("utf"):
            return []
        sample = quoted(self._guessed_from[:200].decode(self._encoding, "ignore"))
        return [
            f"The text is not UTF-8, and was read as {self._encoding}, which gives {sample}. If that is "
            "garbled, name its encoding in bh.File (--encoding on the command line)."
        ]

    def lines(self, chunks: int) -> Generator[Lines]:
        """Blocks of about so many chunks. The last is never short, so that it shows how the file ends."""
        with self._location.open() as (contents, raw):
            if contents is raw:
                yield from self._direct_lines(raw, chunks)
            decoded = ((chunk, raw.tell() / self._location.stamp[0]) for chunk in self._chunks(contents))
            yield from _joined_lines(self._location, decoded, chunks)

    def _direct_lines(self, file: IO[bytes], chunks: int) -> Iterator[Lines]:
        """Blocks read straight into place, while they need no decoding and the end is not near."""
        start, size = 0, self._location.stamp[0]
        while start + (chunks + 1) * CHUNK_BYTES < size:
            keep_freed_memory()
            file.seek(start + chunks * CHUNK_BYTES)
            if not file.readline(CHUNK_BYTES).endswith(b"\n") or (stop := file.tell()) > size - CHUNK_BYTES:
                break
            file.seek(max(start - 1, 0))
            data = file.read(stop - file.tell())
            if not self._is_utf8(data):
                break
            yield Lines(data if start else b"\n" + data.removeprefix(codecs.BOM_UTF8), stop / size)
            start = stop
        file.seek(start)

    def _chunks(self, contents: IO[bytes]) -> Iterator[bytes]:
        decoder, first = None, True
        chunk = contents.read(CHUNK_BYTES)
        while chunk:
            following = contents.read(CHUNK_BYTES)
            if not self._is_utf8(chunk if self._encoding else chunk + following[:_CELL_BYTES]):
                decoder = decoder or codecs.getincrementaldecoder(str(self._encoding))()
                try:
                    chunk = decoder.decode(chunk, not following).encode()
                except UnicodeError:
                    raise undecodable(self._location, f" in {self._encoding}") from None
            yield chunk.removeprefix(codecs.BOM_UTF8) if first else chunk
            chunk, first = following, False

    def _is_utf8(self, data: bytes) -> bool:
        # Unlike `isascii`, NumPy holds no other thread up.
        if self._encoding is None and (beyond := np.frombuffer(data, np.uint8)).max(initial=0) > 127:
            start = max(int((beyond > 127).argmax()) - _CELL_BYTES, 0)
            cells = re.split(rb"[\r\n,;\t]", data[start : start + _SAMPLE_BYTES])
            self._guessed_from = b" ".join(dict.fromkeys(cell for cell in cells if not cell.isascii()))
            self._encoding = _likely_encoding(self._guessed_from)
        return self._encoding is None or codecs.lookup(self._encoding).name in ("utf-8", "utf-8-sig")


def _likely_encoding(words: bytes) -> str:
    """A table has little prose to go by, so Western text gets the benefit of the doubt."""
    if not _NOT_WESTERN.search(words):
        return "cp1252"
    from chardet import detect_all

    guesses = detect_all(words, ignore_threshold=True, include_encodings=_ENCODINGS, compat_names=False)
    best = max(guesses, key=lambda guess: guess["confidence"] * (2 if guess["encoding"] == "cp1252" else 1))
    return best["encoding"] or "utf-8"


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
