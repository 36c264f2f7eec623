"""Parquet and Arrow files.

Polars reads them where it can. It does not keep the order of a dictionary, and cannot skip every type that
it lacks, so pyarrow is asked for those.
"""

from __future__ import annotations

import json
import re
from abc import abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any

import numpy as np
import polars as pl

from betahat.errors import BetahatError, DataError
from betahat.extras import require
from betahat.sources.columns.column import Unusable
from betahat.sources.columns.from_polars import POLARS_1, polars_column, tolerate_intervals
from betahat.sources.files.locations import Location
from betahat.sources.files.typed_source import TypedTable
from betahat.sources.label_codes import as_text
from betahat.sources.memory import Names, unusable
from betahat.sources.streams import POLARS_ERRORS, Fragment, Places, numbered, run_query

_PANDAS_TYPES = ("pandas.period", "pandas.interval")
_WINDOW_VALUES = 3 << 23  # 200 MB
_DICTIONARY_ROWS = 1 << 20  # each batch has a copy of the whole dictionary
_SCHEMA_BYTES = 1 << 22
_STREAM = b"\xff\xff\xff\xff"
_BEYOND_POLARS = re.compile(r"union<|run_end_encoded<|list_view<|interval|decimal256")


def columnar_table(location: Location) -> ColumnarTable:
    """The table in a Parquet or an Arrow file."""
    tolerate_intervals()
    if POLARS_1:  # which would otherwise take these for the plain numbers that they are stored as
        for name in _PANDAS_TYPES:
            with suppress(pl.exceptions.PolarsError, ValueError):  # it is registered already
                pl.register_extension_type(name, pl.Extension)
    if location.format == "Parquet":
        return ParquetTable(location)
    if not find_spec("pyarrow"):
        try:
            return ArrowTable(location)
        except DataError as error:
            raise DataError(f"{error} If it is whole, install pyarrow, which reads more kinds.") from error
    import pyarrow as pa

    # Pyarrow lacks some of polars' types, and with pandas loaded it fails on the categories of pandas.cut.
    with _reading(location), suppress(pa.ArrowNotImplementedError, TypeError):
        schema = _batch_reader(location).schema
        if _is_stream(location) or any(map(_needs_pyarrow, schema)):
            return BatchTable(location, schema)
    return ArrowTable(location)


class ColumnarTable(TypedTable):
    """Gives the stored columns the meaning that their writer declared."""

    def __init__(self, location: Location, stored: Sequence[str], size: int, pandas: dict[str, Any]) -> None:
        """`pandas` is the description that pandas leaves of its frame."""
        self.location, self.size, self._stored = location, size, frozenset(stored)
        columns = {own.get("field_name", own["name"]): own for own in pandas.get("columns", ())}
        self._categorical = {name for name, own in columns.items() if own["pandas_type"] == "categorical"}
        # An index of evenly spaced numbers is described and not stored.
        self._ranges = {
            str(index["name"]): numbers
            for index in pandas.get("index_columns", ())
            if isinstance(index, dict) and index["name"] is not None and str(index["name"]) not in stored
            if len(numbers := range(index["start"], index["stop"], index["step"])) == size
        }
        self.index_names = tuple(self._ranges)
        # An index without a name is stored under one that pandas or Dask makes up.
        named = [name for name in stored if not name.startswith(("__index_level_", "__null_dask_index__"))]
        self.names = Names([*(location.defaults or named), *self._ranges])
        self._levels: dict[str, tuple[pl.Series, pl.Series] | None] = {}

    @abstractmethod
    def _stored_dtype(self, name: str) -> pl.DataType:
        """The type that polars gives a column."""

    @abstractmethod
    def _stored_fragments(self, names: Sequence[str], limit: int | None) -> Iterator[Fragment]:
        """Columns as polars gives them."""

    @abstractmethod
    def _declared_categories(self, name: str) -> pl.Series | None:
        """The stored values of a categorical column in their order, where that is declared."""

    def dtype(self, name: str) -> pl.DataType:
        if name not in self._stored:
            return self._implied(name, range(1)).dtype
        if levels := self._categories(name):
            return pl.Enum(levels[1].drop_nulls().unique(maintain_order=True))
        dtype = self._stored_dtype(name)
        return _plain(pl.Series(name, dtype=dtype)).dtype if isinstance(dtype, pl.Extension) else dtype

    def fragments(self, names: Sequence[str], limit: int | None) -> Generator[Fragment]:
        with _reading(self.location):
            for fragment in self._stored_fragments([name for name in names if name in self._stored], limit):
                yield Fragment({name: self._column(name, fragment) for name in names}, fragment.places)

    def _column(self, name: str, fragment: Fragment) -> pl.Series:
        if name not in self._stored:
            first = int(fragment.places.rows[0]) - 1 if fragment.places else 0
            return self._implied(name, range(first, first + len(fragment.places)))
        values = _plain(fragment.columns[name])
        if values.dtype in (pl.String, pl.Categorical) or (levels := self._categories(name)) is None:
            return values
        return values.replace_strict(*levels, default=None, return_dtype=pl.String)

    def _implied(self, name: str, rows: range) -> pl.Series:
        """A column that is not stored: a pandas range, or what a table's log says of all this file's rows."""
        if name in self._ranges:
            numbers = self._ranges[name][rows.start : rows.stop]
            return pl.Series(name, np.arange(numbers.start, numbers.stop, numbers.step))
        assert self.location.defaults is not None
        return pl.Series(name, [self.location.defaults[name]]).new_from_index(0, len(rows))

    def _categories(self, name: str) -> tuple[pl.Series, pl.Series] | None:
        """The distinct values of a column with declared levels, and those levels."""
        if name not in self._levels:
            with _reading(self.location):
                declared = self._declared_categories(name)
            self._levels[name] = None if declared is None else _with_levels(name, declared)
        return self._levels[name]

    def _distinct(self, name: str) -> pl.Series:
        """A column's values in their natural order."""
        found = [_unique(fragment.columns[name]) for fragment in self._stored_fragments([name], None)]
        values = pl.concat(found or [pl.Series(dtype=self._stored_dtype(name))])
        return _plain(values).gather(_storage(values).arg_sort())


class _ScannedTable(ColumnarTable):
    """A file that polars can read from any row."""

    size: int
    _seekable = True

    def __init__(self, location: Location) -> None:
        self.location = location
        with _reading(location):
            query = self._query()
            self._schema = query.collect_schema()
            size, pandas = query.select(pl.len()).collect().item(), self._pandas()
        super().__init__(location, self._schema.names(), size, pandas)

    @abstractmethod
    def _query(self) -> pl.LazyFrame:
        """All of the file."""

    @abstractmethod
    def _pandas(self) -> dict[str, Any]:
        """What pandas says of its frame, if it wrote the file."""

    def _stored_dtype(self, name: str) -> pl.DataType:
        return self._schema[name]

    def _stored_fragments(self, names: Sequence[str], limit: int | None) -> Iterator[Fragment]:
        # Left to itself polars reads far ahead, so it gets a window at a time.
        rows, query = limit or _WINDOW_VALUES // max(len(names), 4), self._query()
        start, end = self._skipped, self._skipped + min(limit or self.size, self.size)
        group = 1 << rows.bit_length() - 1  # a window that splits a row group makes polars read it twice
        while start < end:
            stop = min(end, max((start + rows) // group * group, start + group))
            window = run_query(query.slice(start, stop - start), names)
            for fragment in numbered(window, names, self.location.label, start + 1):
                if fragment.places and fragment.places.rows[0] == 1:
                    group = len(fragment.places)
                yield fragment
            start = stop


class ParquetTable(_ScannedTable):
    def __init__(self, location: Location) -> None:
        self._overflows: dict[str, bool] = {}
        super().__init__(location)

    def _query(self) -> pl.LazyFrame:
        self.location.check_unchanged()
        coarser = {name: pl.Datetime("us") for name, overflows in self._overflows.items() if overflows}
        return pl.scan_parquet(
            self.location.path,
            glob=False,
            hive_partitioning=False,
            schema={**self._schema, **coarser} if coarser else None,
            cast_options=pl.ScanCastOptions(datetime_cast=["nanosecond-downcast", "convert-timezone"]),
        )

    def _pandas(self) -> dict[str, Any]:
        return _described(pl.read_parquet_metadata(self.location.path).get("pandas", ""))

    def _stored_dtype(self, name: str) -> pl.DataType:
        dtype = self._schema[name]
        if isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns" and name not in self._overflows:
            # Spark's INT96 is taken for nanoseconds, which run from 1677 to 2262, and is cut off at those.
            ticks = pl.nth(self._schema.names().index(name)).to_physical()
            with _reading(self.location):
                ends = self._query().select(low=ticks.min(), high=ticks.max()).collect(engine="streaming")
            self._overflows[name] = any(abs(end or 0) >= 2**63 - 1 for end in ends.row(0))
        if self._overflows.get(name) and POLARS_1:
            raise DataError(
                f"Column {name!r} has dates before 1677 or after 2262, which polars {pl.__version__} "
                "cannot read from this file. Upgrade to polars 2."
            )
        return pl.Datetime("us") if self._overflows.get(name) else dtype

    def _declared_categories(self, name: str) -> pl.Series | None:
        dtype = self._stored_dtype(name)
        if name in self._categorical and dtype not in (pl.Categorical, pl.String):
            return self._distinct(name)  # Parquet keeps the dictionaries of text alone
        if name not in self._categorical and not (dtype == pl.Categorical and find_spec("pyarrow")):
            return None
        parquet = require("pyarrow.parquet", "arrow", f"The order of the categories of {name!r}")
        with parquet.ParquetFile(self.location.path) as file:
            kind = file.schema_arrow.field(name).type
        if name not in self._categorical and not getattr(kind, "ordered", False):
            return None
        with parquet.ParquetFile(self.location.path, read_dictionary=[name]) as file:
            return _entries(batch.column(0) for batch in file.iter_batches(_DICTIONARY_ROWS, columns=[name]))


class ArrowTable(_ScannedTable):
    """An Arrow file of plain types, or any where there is no pyarrow."""

    def _query(self) -> pl.LazyFrame:
        if _is_stream(self.location):  # this variant has no index of its batches, and polars reads it whole
            return pl.read_ipc_stream(self.location.path).lazy()
        return pl.scan_ipc(self.location.path, glob=False, hive_partitioning=False)

    def _pandas(self) -> dict[str, Any]:
        """Polars does not hand out an Arrow file's metadata, which stands in the schema at its start."""
        with self.location.open() as (contents, _):
            start = contents.read(_SCHEMA_BYTES)
        found = start.find(b'{"index_columns"')
        return {} if found < 0 else _described(start[found:].decode(errors="replace"))

    def _declared_categories(self, name: str) -> pl.Series | None:
        if name not in self._categorical:
            return None
        require("pyarrow", "arrow", f"The order of the categories of {name!r}")
        if self._schema[name] == pl.Categorical:
            raise DataError(
                f"{self.location.title} has a column that pyarrow cannot read, which hides the order of the "
                f"categories of {name!r}. Save it again, with text as the labels of any pandas.cut."
            )
        return self._distinct(name)


class BatchTable(ColumnarTable):
    """An Arrow file that pyarrow reads, a batch at a time."""

    def __init__(self, location: Location, schema: Any) -> None:
        self.location, self._schema = location, schema
        size = sum(batch.num_rows for batch in self._batches(schema.names[:1]))
        pandas = _described((schema.metadata or {}).get(b"pandas", b"").decode())
        super().__init__(location, schema.names, size, pandas)

    def _batches(self, names: Sequence[str]) -> Iterator[Any]:
        reader = _batch_reader(self.location, [self._schema.names.index(name) for name in names] or [0])
        indexed = hasattr(reader, "get_batch")
        return map(reader.get_batch, range(reader.num_record_batches)) if indexed else iter(reader)

    def _stored_dtype(self, name: str) -> pl.DataType:
        import pyarrow as pa

        field = self._schema.field(name)
        if _BEYOND_POLARS.search(str(field.type).replace("pandas.interval", "")):
            raise unusable(name, Unusable(f"values of type {field.type}"))
        return pl.Schema(pa.schema([field]))[name]

    def _stored_fragments(self, names: Sequence[str], limit: int | None) -> Iterator[Fragment]:
        first = 1
        for batch in self._batches(names):
            frame = pl.DataFrame(_decoded(batch.select(names)))
            places = Places(range(first, first + batch.num_rows), self.location.label)
            yield Fragment({name: frame.get_column(name) for name in names}, places)
            first += batch.num_rows

    def _declared_categories(self, name: str) -> pl.Series | None:
        """As in memory: a dictionary of text has an order only if it says so, and numbers have their own."""
        kind, dtype = self._schema.field(name).type, self._stored_dtype(name)
        if not hasattr(kind, "ordered") or isinstance(dtype, pl.Enum):
            return None
        if (kind.ordered or name in self._categorical) and not isinstance(dtype, pl.Extension):
            return _entries(batch.column(0) for batch in self._batches([name]))
        return None if dtype == pl.Categorical else self._distinct(name)


def _needs_pyarrow(field: Any) -> bool:
    return bool(_BEYOND_POLARS.search(str(field.type))) or _is_foreign_dictionary(field)


def _is_foreign_dictionary(field: Any) -> bool:
    """Polars reads its own rightly."""
    return hasattr(field.type, "ordered") and not any(key.startswith(b"_PL_") for key in field.metadata or ())


def _is_stream(location: Location) -> bool:
    with location.open() as (contents, _):
        return bool(contents.read(4) == _STREAM)


def _batch_reader(location: Location, columns: Sequence[int] | None = None) -> Any:
    import pyarrow as pa

    opener = pa.ipc.open_stream if _is_stream(location) else pa.ipc.open_file
    return opener(pa.OSFile(location.path), options=pa.ipc.IpcReadOptions(included_fields=columns))


@contextmanager
def _reading(location: Location) -> Iterator[None]:
    try:
        yield
    except BetahatError:
        raise
    except (*POLARS_ERRORS, ValueError) as error:  # pyarrow's is a ValueError
        raise location.damaged(error) from error


def _described(text: str) -> dict[str, Any]:
    try:
        return dict(json.JSONDecoder().raw_decode(text)[0])
    except (ValueError, TypeError):
        return {}


def _decoded(batch: Any) -> Any:
    """Polars would take in the whole of a dictionary again for each batch, however few its rows."""
    for place, field in enumerate(batch.schema):
        if _is_foreign_dictionary(field) and "view" not in str(field.type):  # pyarrow cannot decode views
            decoded = batch.column(place).dictionary_decode()
            batch = batch.set_column(place, field.with_type(decoded.type), decoded)
    return batch


def _entries(arrays: Iterator[Any]) -> pl.Series | None:
    """The entries of dictionary arrays, end to end. Batches tend to share theirs."""
    dictionaries: list[Any] = []
    for array in arrays:
        if not dictionaries or not array.dictionary.equals(dictionaries[-1]):
            dictionaries.append(array.dictionary)
    return pl.concat([pl.Series(own) for own in dictionaries]) if dictionaries else None


def _with_levels(name: str, categories: pl.Series) -> tuple[pl.Series, pl.Series]:
    categories = categories.drop_nulls().unique(maintain_order=True)
    if categories.dtype == pl.String:
        return categories, categories
    try:
        labels = as_text(polars_column(categories).labels(0, len(categories)))
    except Unusable as cause:
        raise unusable(name, cause) from None
    names = [None if code < 0 else labels.levels[code] for code in labels.codes]
    return categories, pl.Series(names, dtype=pl.String)


def _storage(values: pl.Series) -> pl.Series:
    return values.ext.storage() if isinstance(values.dtype, pl.Extension) else values


def _unique(values: pl.Series) -> pl.Series:
    return values.gather(_storage(values).arg_unique())


def _plain(values: pl.Series) -> pl.Series:
    """Pandas' periods as their first moments, its intervals as text, and other values as they are."""
    dtype = values.dtype
    if not isinstance(dtype, pl.Extension) or dtype.ext_name() not in _PANDAS_TYPES:
        return values
    pandas = require("pandas", "arrow", f"Reading {values.name!r}")
    settings, stored = json.loads(dtype.ext_metadata() or ""), values.ext.storage()
    if dtype.ext_name() == "pandas.period":
        ordinals = stored.fill_null(pandas.NaT.value).to_numpy()
        starts = pandas.PeriodIndex.from_ordinals(ordinals, freq=settings["freq"]).to_timestamp()
        return pl.Series(values.name, starts.as_unit("us").to_numpy())
    distinct = stored.drop_nulls().unique()
    names = [str(pandas.Interval(own["left"], own["right"], settings["closed"])) for own in distinct]
    return stored.replace_strict(distinct, names, default=None, return_dtype=pl.String)
