"""Which files a path means, what kind each is, and their bytes."""

from __future__ import annotations

import glob
import gzip
import os
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, Literal, TypeAlias

from betahat.errors import DataError, RequestError, first_line, suggest

Format: TypeAlias = Literal["delimited", "JSON Lines", "workbook", "Parquet", "Arrow", "Stata", "SPSS", "SAS"]

_SUFFIXES: dict[Format, tuple[str, ...]] = {
    "delimited": (".csv", ".tsv", ".tab", ".txt"),
    "JSON Lines": (".jsonl", ".ndjson"),
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "Parquet": (".parquet", ".pq"),
    "Arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "Stata": (".dta",),
    "SPSS": (".sav", ".zsav"),
    "SAS": (".sas7bdat", ".xpt"),
}
_FORMATS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes}
_SIGNATURES: dict[Format, tuple[bytes, ...]] = {
    "workbook": (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"),
    "Parquet": (b"PAR1\x15",),
    "Arrow": (b"ARROW1\0", b"\xff\xff\xff\xff"),
    "Stata": (b"<stata_dta>",),
    "SPSS": (b"$FL2@", b"$FL3@"),
    "SAS": (b"HEADER RECORD*******", bytes(12) + b"\xc2\xea\x81\x60"),
}
_GZIP = b"\x1f\x8b"
_OTHER_PACKING = (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")


class _Spool:
    """A copy on disk of what can be read only once. It lasts as long as its source does."""

    def __init__(self, stream: Any) -> None:
        handle, self.path = tempfile.mkstemp(prefix="betahat-")
        weakref.finalize(self, Path(self.path).unlink, missing_ok=True)
        with open(handle, "wb") as copy:
            shutil.copyfileobj(stream, copy, 1 << 20)


@dataclass(frozen=True)
class Location:
    """One file, as it was when first seen."""

    path: str
    name: str  # as messages show it
    stamp: tuple[int, int]  # size and time of change
    format: Format = "delimited"
    among_others: bool = False
    partitioned: bool = False  # in folders such as year=2024, which stand for columns
    spool: _Spool | None = field(default=None, repr=False)

    @property
    def label(self) -> str | None:
        """The name that goes with a row number, where a row number alone would not do."""
        return self.name if self.among_others else None

    @property
    def title(self) -> str:
        """The name at the start of a sentence."""
        return "Standard input" if self.name == "-" else f"The file {self.name!r}"

    def check_shared(self) -> None:
        """Refuse what exists only as this process's own copy."""
        if self.spool is not None:
            raise RequestError(
                f"{self.title} cannot be distributed: workers read plain files from a disk that they share. "
                "Save it there, unpacked."
            )

    def check_unchanged(self) -> None:
        """Refuse a file that was rewritten since it was opened."""
        if _stamp(self.path, self.name) != self.stamp:
            raise DataError(f"{self.title} has changed since it was first read. Fit the model again.")

    @contextmanager
    def open(self) -> Iterator[tuple[Any, IO[bytes]]]:
        """The file's contents, unpacked, and the file itself, whose position shows the progress."""
        self.check_unchanged()
        try:
            with open(self.path, "rb") as raw:
                yield (gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP) else raw), raw
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise self.damaged(error) from error
        except OSError as error:
            raise DataError(f"{self.title} cannot be read: {error.strerror}.") from error

    def damaged(self, cause: BaseException) -> DataError:
        """The error for a file that its reader gave up on."""
        reason = first_line(cause).rstrip(".")
        return DataError(f"{self.title} is cut off or damaged ({reason}). Copy or save it again.")


def locate(paths: Sequence[Any]) -> list[Location]:
    """The files that these paths, folders and globs stand for, in order."""
    found = [entry for path in paths for entry in _expand(os.fspath(path))]
    seen: set[str] = set()
    for name, _ in found:
        if (real := os.path.realpath(name)) in seen:
            raise DataError(
                f"The file {name!r} is given twice, which would count its rows twice. Give it once."
            )
        seen.add(real)
    return [
        replace(_inspect(name), among_others=len(found) > 1, partitioned=parted) for name, parted in found
    ]


def _expand(given: str) -> list[tuple[str, bool]]:
    path = os.path.expanduser(given)
    if path != "-" and os.path.isdir(path):
        return [(name, "=" in os.path.relpath(os.path.dirname(name), path)) for name in _folder(path)]
    if path == "-" or os.path.exists(path):  # before globbing, since a real name may hold brackets
        return [(path, False)]
    for pattern in (path.replace("[", "[[]"), path):
        if matches := [name for name in glob.glob(pattern, recursive=True) if os.path.isfile(name)]:
            return [(name, False) for name in sorted(matches, key=_natural)]
    if "://" in path:
        raise DataError(f"{given!r} is an address, and only local files are read. Download it first.")
    if "*" in path or "?" in path:
        raise DataError(f"No file matches {given!r}. Check the pattern and the working folder.")
    folder, name = os.path.split(path)
    others = [other for other in glob.glob("*", root_dir=folder or None) if _suffix(other) in _FORMATS]
    advice = suggest(name, sorted(others)) if others else "Check the path and the working folder."
    raise DataError(f"There is no file {given!r}. {advice}")


def _folder(path: str) -> list[str]:
    names: list[str] = []
    for folder, folders, files in os.walk(path):
        # Spark keeps its own files under "_", and Excel its locks under "~$".
        folders[:] = [name for name in folders if not name.startswith((".", "_"))]
        wanted = [
            name for name in files if _suffix(name) in _FORMATS and not name.startswith((".", "_", "~$"))
        ]
        names += [os.path.join(folder, name) for name in wanted if not name.lower().startswith("readme")]
    if not names:
        raise DataError(
            f"The folder {path!r} holds no data files. Name the files with a glob, as in 'data/*.dat'."
        )
    return sorted(names, key=_natural)


def _natural(name: str) -> list[Any]:
    """Sorts part-2 before part-10, since the order of rows matters to a time series."""
    return [[int(part) if odd % 2 else part for odd, part in enumerate(re.split("([0-9]+)", name))], name]


def _suffix(name: str) -> str:
    return os.path.splitext(name.lower().removesuffix(".gz"))[1]


def _stamp(path: str, name: str) -> tuple[int, int]:
    try:
        status = os.stat(path)
    except OSError as error:
        raise DataError(f"The file {name!r} cannot be read: {error.strerror}.") from error
    return status.st_size, status.st_mtime_ns


def _spooled(name: str, stream: Any) -> Location:
    spool = _Spool(stream)
    return Location(spool.path, name, _stamp(spool.path, name), spool=spool)


def _inspect(name: str) -> Location:
    try:
        if name == "-":
            location = _spooled(name, sys.stdin.buffer)
        elif os.path.isfile(name):
            location = Location(os.path.abspath(name), name, _stamp(name, name))
        else:
            with open(name, "rb") as pipe:
                location = _spooled(name, pipe)
    except OSError as error:
        raise DataError(f"The file {name!r} cannot be read: {error.strerror}.") from error
    with location.open() as (contents, raw):
        kind = _format(location, contents.read(64))
        if contents is not raw and kind not in ("delimited", "JSON Lines"):  # others are read out of order
            contents.seek(0)
            location = _spooled(name, contents)
    return replace(location, format=kind)


def _format(location: Location, start: bytes) -> Format:
    if not start:
        raise DataError(f"{location.title} is empty. Check the step that wrote it.")
    if start.startswith(_OTHER_PACKING) or _suffix(location.name) == ".zip":
        raise DataError(f"{location.title} is compressed, and not with gzip. Unpack it first.")
    for kind, signatures in _SIGNATURES.items():
        if start.startswith(signatures):
            return kind
    if re.match(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"', start):
        return "JSON Lines"
    kind = _FORMATS.get(_suffix(location.name), "delimited")
    return "delimited" if kind == "workbook" else kind  # many programs give their text exports Excel's suffix
