"""What files take from their folder: names such as year=2024 are columns."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from datetime import date, datetime
from typing import Any

import numpy as np
import polars as pl

from betahat.errors import counted, listing
from betahat.sources.columns.from_polars import polars_column, polars_field
from betahat.sources.file_options import File
from betahat.sources.files.locations import Location
from betahat.sources.memory import SURVEY_ROWS, ColumnBatch
from betahat.sources.mixtures import may_be_numbers, refuse_numbers_as_text
from betahat.sources.source import Batch, Field, Source, SourcePart
from betahat.sources.spelling import MISSING_VALUE
from betahat.sources.streams import FragmentBatch
from betahat.sources.wrappers import BatchWrapper, SourceWrapper

_NULL = frozenset({"__HIVE_DEFAULT_PARTITION__", "NULL", ""})  # as Hive, Arrow and DuckDB write it
_READERS: list[Callable[[str], Any]] = [
    int,
    float,
    {"true": True, "false": False, "True": True, "False": False}.__getitem__,
    date.fromisoformat,
    datetime.fromisoformat,
]


def in_folders(source: Source, locations: Sequence[Location], options: File) -> Source:
    """The source of these files, with their keys. A column that the files hold themselves comes first."""
    written = [dict(location.keys) for location in locations]
    names = dict.fromkeys(name for own in written for name in own if name not in source.names)
    if not names and not locations[0].skipped:
        return source
    keys = {name: [own.get(name, "") for own in written] for name in names}
    return FolderSource(source, locations, keys, options)


class FolderSource(SourceWrapper):
    """Another source's columns, and some that have one value in each file."""

    def __init__(
        self, inner: Source, locations: Sequence[Location], keys: Mapping[str, Sequence[str]], options: File
    ) -> None:
        super().__init__(inner)
        self._skipped = locations[0].skipped
        self._numbers = {location.label: number for number, location in enumerate(locations)}
        self._written: dict[str, list[str | None]] = {}
        for name, cells in keys.items():
            absent = _NULL.difference(options.kept_cells).union(options.meanings.missing_in(name))
            self._written[name] = [None if cell in absent else cell for cell in cells]
        self._keys = {name: _typed(cells) for name, cells in self._written.items()}
        self.names = (*inner.names, *keys)

    def field(self, name: str, *, as_labels: bool = False) -> Field:
        if name not in self._keys:
            return self._inner.field(name, as_labels=as_labels)
        values = self._keys[name]
        is_text = values.dtype == pl.String and not as_labels
        if is_text and may_be_numbers([polars_column(values).labels(0, len(values))]):
            refuse_numbers_as_text(name, self.batches((), (name,), SURVEY_ROWS))
        return polars_field(values.dtype)

    def batches(self, numbers: Sequence[str], labels: Sequence[str], rows: int) -> Iterator[Batch]:
        keys = {name: self._keys[name] for name in (*numbers, *labels) if name in self._keys}
        for batch in self._inner.batches(self._stored(numbers), self._stored(labels), rows):
            assert isinstance(batch, FragmentBatch)
            yield _KeyedBatch(batch, keys, self._numbers) if keys else batch

    def parts(self, numbers: Sequence[str], labels: Sequence[str]) -> list[SourcePart]:
        parts: list[SourcePart] = []
        for inner in self._inner.parts(self._stored(numbers), self._stored(labels)):
            assert isinstance(inner, Source)
            parts.append(part := copy(self))
            part._inner = inner
        return parts

    def grouped_by(self, names: Iterable[str]) -> Source:
        grouped = copy(self)
        grouped._inner = self._inner.grouped_by(self._stored(names))
        return grouped

    def read_as_text(self, name: str, *, verbatim: bool = False) -> None:
        if name not in self._keys:
            self._inner.read_as_text(name, verbatim=verbatim)
        elif verbatim:
            self._keys[name] = pl.Series(self._written[name], dtype=pl.String)

    def expect(self, name: str, levels: Collection[str]) -> None:
        if name not in self._keys:
            self._inner.expect(name, levels)

    def value_labels(self, name: str) -> dict[float, str]:
        return {} if name in self._keys else self._inner.value_labels(name)

    def notes(self, name: str) -> list[str]:
        notes = [] if name in self._keys else self._inner.notes(name)
        if not self._skipped:
            return notes
        return [
            *notes,
            f"The folder has {counted(len(self._skipped), 'more file')} that may hold data, left unread: "
            f"{listing(map(repr, self._skipped), most=4)}. To choose the files, give a glob or a list.",
        ]

    def _stored(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name not in self._keys]


def _typed(cells: Sequence[str | None]) -> pl.Series:
    """A key in the first type that takes every file's value, and keeps different values apart."""
    present = {cell for cell in cells if cell is not None and cell.lower() not in MISSING_VALUE}
    for read in _READERS if present and not any("_" in cell for cell in present) else ():
        with suppress(ValueError, KeyError, TypeError, OverflowError):
            values = {cell: read(cell) for cell in present}
            if len(set(values.values())) == len({cell.removesuffix(".0") for cell in present}):
                return pl.Series([values.get(cell or "") for cell in cells])
    return pl.Series(cells, dtype=pl.String if any(cells) else pl.Null)


class _KeyedBatch(BatchWrapper):
    def __init__(
        self, batch: FragmentBatch, keys: Mapping[str, pl.Series], numbers: Mapping[str | None, int]
    ) -> None:
        super().__init__(batch)
        files = np.repeat([numbers[own.file] for own in batch.places], [len(own) for own in batch.places])
        columns = {name: polars_column(values.gather(files)) for name, values in keys.items()}
        self._keyed = dict.fromkeys(keys, ColumnBatch(columns, 0, batch.start, batch.size))

    def _holder(self, name: str) -> Batch:
        return self._keyed.get(name, self._batch)
