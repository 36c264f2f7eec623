"""The files that were asked for, and their bytes."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import IO, Any

from betahat.errors import DataError, RequestError, first_line
from betahat.sources.files import compression
from betahat.sources.files.folders import entries
from betahat.sources.files.signatures import START_BYTES, Foreign, Format, format_of
from betahat.sources.files.table_logs import Defaults
from betahat.sources.forks import check_polars_threads

_MOST_LAYERS = 3  # of compression: a zip can hold itself


@dataclass(frozen=True)
class Location:
    """One file, as it was when first seen."""

    path: str
    name: str  # as messages show it
    stamp: tuple[int, int]  # size and time of change
    format: Format = "delimited"
    among_others: bool = False
    keys: tuple[tuple[str, str], ...] = ()  # from folders such as year=2024, which stand for columns
    defaults: Defaults | None = field(default=None, compare=False)  # where it is part of a table with a log
    skipped: tuple[str, ...] = ()  # files near it that may hold data, and are not read
    spool: compression.Spool | None = field(default=None, repr=False)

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
        """Refuse a file that was rewritten since it was opened. Every read starts here."""
        check_polars_threads()
        if _stamp(self.path, self.name) != self.stamp:
            raise DataError(f"{self.title} has changed since it was first read. Fit the model again.")

    @contextmanager
    def open(self) -> Iterator[tuple[Any, IO[bytes]]]:
        """The file's contents, unpacked, and the file itself, whose position shows the progress."""
        with self._opened() as (contents, raw, _):
            yield contents, raw

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, IO[bytes], str]]:
        self.check_unchanged()
        try:
            with open(self.path, "rb") as raw:
                contents, inner = compression.unpacked(raw, self.name)
                yield contents, raw, inner
        except compression.ArchiveError as error:
            raise DataError(f"{self.title} is {error}. Unpack it, and give the file or the folder.") from None
        except compression.DAMAGE as error:
            raise self.damaged(error) from error
        except OSError as error:
            if error.strerror is None:  # as gzip and bz2 complain
                raise self.damaged(error) from error
            raise DataError(f"{self.title} cannot be read: {error.strerror}.") from error

    def damaged(self, cause: BaseException) -> DataError:
        """The error for a file that its reader gave up on."""
        reason = first_line(cause).rstrip(".")
        return DataError(f"{self.title} is cut off or damaged ({reason}). Copy or save it again.")


def locate(paths: Sequence[Any]) -> list[Location]:
    """The files that these paths, folders and globs stand for, in order."""
    check_polars_threads()
    listed = [entry for path in paths for entry in entries(os.fspath(path))]
    found = [entry for entry in listed if not entry.skipped]
    seen: set[str] = set()
    for entry in found:
        if (real := os.path.realpath(entry.name)) in seen:
            raise DataError(
                f"The file {entry.name!r} is given twice, which would count its rows twice. Give it once."
            )
        seen.add(real)
    skipped = tuple(own.name for own in listed if own.skipped and os.path.realpath(own.name) not in seen)
    return [
        replace(
            _identified(_reached(entry.name)),
            among_others=len(found) > 1,
            keys=entry.keys,
            defaults=entry.defaults,
            skipped=skipped,
        )
        for entry in found
    ]


def _stamp(path: str, name: str) -> tuple[int, int]:
    try:
        status = os.stat(path)
    except OSError as error:
        raise DataError(f"The file {name!r} cannot be read: {error.strerror}.") from error
    return status.st_size, status.st_mtime_ns


def _spooled(name: str, stream: Any) -> Location:
    spool = compression.Spool(stream)
    return Location(spool.path, name, _stamp(spool.path, name), spool=spool)


def _reached(name: str) -> Location:
    """The file, or a copy of what can be read only once."""
    try:
        if name == "-":
            return _spooled(name, sys.stdin.buffer)
        if os.path.isfile(name):
            return Location(os.path.abspath(name), name, _stamp(name, name))
        with open(name, "rb") as pipe:
            return _spooled(name, pipe)
    except OSError as error:
        raise DataError(f"The file {name!r} cannot be read: {error.strerror}.") from error


def _identified(location: Location) -> Location:
    """With its format. Text is unpacked as it is read; what is read out of order needs a copy."""
    name = location.name
    for _ in range(_MOST_LAYERS):
        with location._opened() as (contents, raw, inner):
            if not (start := contents.read(START_BYTES)):
                raise DataError(f"{location.title} is empty. Check the step that wrote it.")
            name = name if inner == location.name else inner
            kind = format_of(start, name)
            if contents is raw or not compression.is_packed(start):
                if isinstance(kind, Foreign):
                    raise DataError(f"{location.title} is {kind.what}. {kind.remedy}")
                if contents is raw or kind in ("delimited", "JSON Lines"):
                    return replace(location, format=kind)
            contents.seek(0)
            location = _spooled(location.name, contents)
    raise DataError(f"{location.title} is compressed several times over. Unpack it first.")
