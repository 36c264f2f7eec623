"""Running a query once, and its result as a source."""

from __future__ import annotations

import sys
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from typing import Any
from uuid import uuid4

import polars as pl

from betahat.errors import BetahatError, DataError, counted, first_line, without_passwords
from betahat.sources.columns.column import Unusable
from betahat.sources.common_type import common_type, one_of_each_kind
from betahat.sources.databases.columns import Fetched, from_arrow, from_cells, spelled
from betahat.sources.databases.sql import SQL
from betahat.sources.forks import check_polars_threads
from betahat.sources.frames import is_a
from betahat.sources.kept_rows import KeptRows
from betahat.sources.memory import Names, held_parts, unusable
from betahat.sources.source import SourcePart
from betahat.sources.streams import Fragment, Places, TypedSource

_FIRST_ROWS = 64
_FETCH_BYTES = 1 << 25
_OBJECT_BYTES = 64  # what Python adds to each cell
_ARROW_CELLS = 1 << 18


class QueryResult(TypedSource):
    """All the rows of a query, fetched before any is used. So a failure cannot leave a part of them."""

    size: int
    origin = "a database query"

    def __init__(self, names: Sequence[str], batches: Iterator[tuple[int, list[Fetched]]]) -> None:
        super().__init__()
        if not names:
            raise _no_rows()
        self.positions = Names(names)
        self.names = self.positions.distinct
        self._rows, self._sizes = KeptRows(), list[int]()
        self._dtypes: list[dict[pl.DataType, None]] = [{} for _ in names]  # a batch has types of its own
        self._causes: dict[int, Unusable] = {}
        for size, columns in batches:
            self._rows.add(self._noted(place, column) for place, column in enumerate(columns))
            self._sizes.append(size)
        self.size = sum(self._sizes)

    def _noted(self, place: int, column: Fetched) -> pl.Series:
        if isinstance(column, Unusable):
            self._causes[place] = column
            return pl.Series()
        if column.dtype != pl.Null:
            self._dtypes[place][column.dtype] = None
        return column

    def dtype(self, name: str) -> pl.DataType:
        place = self.positions.position(name)
        if place in self._causes:
            raise unusable(name, self._causes[place])
        dtypes = list(self._dtypes[place])
        if len(dtypes) <= 1:
            return dtypes[0] if dtypes else pl.Null()
        return common_type(dtypes) if len(one_of_each_kind(dtypes)) == 1 else pl.String()

    def fragments(self, names: Sequence[str], limit: int | None = None) -> Generator[Fragment]:
        dtypes, first = [self.dtype(name) for name in names], 1
        batches = self._rows.batches([self.positions.position(name) for name in names])
        for size, batch in zip(self._sizes, batches, strict=True):
            columns = dict(zip(names, map(_as_type, batch, dtypes), strict=True))
            yield Fragment(columns, Places(range(first, first + size)))
            first += size

    def parts(self, numbers: Sequence[str], labels: Sequence[str]) -> list[SourcePart]:
        return held_parts(self, numbers, labels)


def _as_type(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    if dtype == pl.String and column.dtype in (pl.Binary, pl.Float64):  # spelled as in a batch that is mixed
        return spelled(column.to_list())
    return column.cast(dtype)


def run(sql: SQL) -> QueryResult:
    """The result of a query on any connection."""
    arguments = (sql.query,) if sql.parameters is None else (sql.query, sql.parameters)
    with failures("The query"):
        # A cursor of DuckDB's is another connection, which lacks this one's temporary tables.
        if is_a(sql.connection, "duckdb", "DuckDBPyConnection"):
            if not find_spec("pyarrow"):
                return fetched(sql.connection.execute(*arguments))
            if (relation := sql.connection.sql(sql.query, params=sql.parameters)) is None:
                raise _no_rows()
            return fetched(relation)
        with _cursor(sql.connection) as cursor:
            cursor.execute(*arguments)
            return fetched(cursor)


def fetched(cursor: Any) -> QueryResult:
    """The rows of a cursor or a DuckDB relation, in Arrow's batches where it offers those."""
    check_polars_threads()
    if find_spec("pyarrow") and hasattr(cursor, "to_arrow_reader"):
        return streamed(cursor.to_arrow_reader(_ARROW_CELLS // len(cursor.description) + 1))
    if hasattr(cursor, "adbc_statement"):
        return streamed(cursor.fetch_record_batch())
    # A cursor on the server has no description until it has fetched.
    first = cursor.fetchmany(_FIRST_ROWS) if cursor.description or getattr(cursor, "name", None) else []
    names = [str(column[0]) for column in cursor.description or ()]
    return QueryResult(names, _object_batches(cursor, names, first))


def streamed(reader: Any) -> QueryResult:
    """The rows of an Arrow reader."""
    batches = ((own.num_rows, list(map(from_arrow, own.schema, own.columns))) for own in reader)
    return QueryResult(reader.schema.names, batches)


def _no_rows() -> DataError:
    return DataError("The statement gives no table of rows. Pass a query, such as SELECT * FROM sales.")


def _object_batches(cursor: Any, names: list[str], rows: list[Any]) -> Iterator[tuple[int, list[Fetched]]]:
    total = 0
    while size := len(rows):
        if isinstance(rows[0], Mapping):
            rows = [[row[name] for name in names] for row in rows]
        columns = [from_cells(cells) for cells in zip(*rows, strict=True)]
        widest_row = max(sum(map(sys.getsizeof, row)) for row in rows[:: size // 16 + 1])
        wanted = _FETCH_BYTES // (widest_row + _OBJECT_BYTES * len(names)) + 1
        del rows
        yield size, columns
        total += size
        with failures(f"After {counted(total, 'row')}, the query"):
            rows = cursor.fetchmany(min(wanted, 16 * size))


@contextmanager
def _cursor(connection: Any) -> Iterator[Any]:
    """psycopg's plain cursor holds all the result in memory. One with a name leaves it on the server."""
    if not (
        is_a(connection, "psycopg", "Connection") or is_a(connection, "psycopg2.extensions", "connection")
    ):
        with closing(connection.cursor()) as cursor:
            yield cursor
        return
    idle = connection.info.transaction_status == 0
    cursor = connection.cursor(f"betahat_{uuid4().hex}", withhold=connection.autocommit)
    try:
        yield cursor
    finally:
        with suppress(Exception):  # the connection may be gone, and the first error says why
            cursor.close()
        if idle:  # the transaction is ours, and would hold its locks until the user's next commit
            with suppress(Exception):
                connection.rollback()


@contextmanager
def failures(subject: str) -> Iterator[None]:
    """Drivers share no class of error, and theirs may quote an address with its password."""
    try:
        yield
    except (BetahatError, MemoryError):
        raise
    except Exception as error:
        reason = first_line(Exception(without_passwords(str(error)))).rstrip(".") or type(error).__name__
        raise DataError(f"{subject} failed: {reason}. No rows were used.") from None
