"""The source for files that declare their columns' types."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from copy import copy
from dataclasses import replace

import polars as pl

from betahat.errors import DataError
from betahat.sources.columns.column import Unusable
from betahat.sources.common_type import common_type, one_of_each_kind
from betahat.sources.file_options import File
from betahat.sources.files.cell_types.column_format import without_sentinels
from betahat.sources.files.cell_types.written_numbers import blank
from betahat.sources.files.locations import Location
from betahat.sources.memory import Names, unusable
from betahat.sources.source import SourcePart
from betahat.sources.streams import Fragment, TypedSource

_PART_ROWS = 1 << 22


class TypedTable(ABC):
    """One file. It keeps none of its rows."""

    location: Location
    names: Names
    size: int | None
    index_names: tuple[str, ...] = ()
    _seekable = False  # it can be read from any row
    _skipped = 0  # rows of the file before this part of it

    @abstractmethod
    def dtype(self, name: str) -> pl.DataType:
        """The type of one of its columns."""

    @abstractmethod
    def fragments(self, names: Sequence[str], limit: int | None) -> Generator[Fragment]:
        """The named columns, from the first row on. Those past the `limit` may be spared."""

    def value_labels(self, name: str) -> dict[float, str]:
        """What the file calls some of a column's values."""
        return {}

    def notes(self, name: str) -> list[str]:
        """Sentences on how a column was understood."""
        return []

    def split(self) -> Iterator[TypedTable]:
        """Parts that workers can read apart."""
        if not self._seekable or self.size is None:
            yield self
            return
        for start in range(0, self.size, _PART_ROWS):
            part = copy(self)
            part._skipped, part.size = start, min(_PART_ROWS, self.size - start)
            yield part


class TypedFiles(TypedSource):
    """Tables end to end, with columns matched by name."""

    def __init__(self, tables: Sequence[TypedTable], options: File) -> None:
        super().__init__()
        self._tables, self._options = tables, options
        self.names = tuple(dict.fromkeys(name for table in tables for name in table.names.distinct))
        self.index_names = tuple(dict.fromkeys(name for table in tables for name in table.index_names))
        self._dtypes: dict[str, pl.DataType] = {}
        sizes = [table.size for table in tables if table.size is not None]
        self.size = sum(sizes) if len(sizes) == len(tables) else None

    def parts(self, numbers: Sequence[str], labels: Sequence[str]) -> list[SourcePart]:
        parts: list[SourcePart] = []
        for table in self._tables:
            table.location.check_shared()
            for own in table.split():
                parts.append(part := TypedFiles([own], self._options))
                part._dtypes = {name: self.dtype(name) for name in (*numbers, *labels)}
        return parts

    def dtype(self, name: str) -> pl.DataType:
        if name not in self._dtypes:
            self._dtypes[name] = self._common_dtype(name)
        return self._dtypes[name]

    def value_labels(self, name: str) -> dict[float, str]:
        """What the files call some values of a column that is read as numbers."""
        if not self.dtype(name).is_numeric():
            return {}
        return {code: label for table in self._tables for code, label in table.value_labels(name).items()}

    def notes(self, name: str) -> list[str]:
        return [note for table in self._tables for note in table.notes(name)]

    def _common_dtype(self, name: str) -> pl.DataType:
        for table in self._tables:
            table.names.position(name, table.location.title)
        found = {table.dtype(name): table.location.name for table in reversed(self._tables)}
        found.pop(pl.Null(), None)
        if len(found) <= 1:
            return next(iter(found), pl.Null())
        try:
            kinds = one_of_each_kind(found)
        except Unusable as cause:
            raise unusable(name, cause) from None
        if len(kinds) > 1:
            one, other = kinds[:2]
            raise DataError(
                f"Column {name!r} holds {one} in {found[one]!r}, but {other} in {found[other]!r}. "
                "Save it with one type, or read the files apart."
            )
        return common_type(list(found))

    def fragments(self, names: Sequence[str], limit: int | None = None) -> Generator[Fragment]:
        dtypes = {name: self.dtype(name) for name in names}
        for table in self._tables[:1] if limit else self._tables:
            for fragment in table.fragments(names, limit):
                columns = {name: self._column(fragment.columns[name], dtypes[name]) for name in names}
                yield replace(fragment, columns=columns)

    def _column(self, values: pl.Series, dtype: pl.DataType) -> pl.Series:
        """Categories need only be alike in all files: the `Field` has their order."""
        if not isinstance(dtype, pl.Enum | pl.Categorical):
            return self._cleared(values.cast(dtype))
        return self._cleared(values.cast(pl.String) if len(self._tables) > 1 else values)

    def _cleared(self, values: pl.Series) -> pl.Series:
        """The values, without those that `missing` names."""
        if not self._options.missing_cells:
            return values
        if values.dtype.is_numeric():
            return without_sentinels(values, self._options)
        return blank(values, values.cast(pl.String, strict=False).is_in(list(self._options.missing_cells)))
