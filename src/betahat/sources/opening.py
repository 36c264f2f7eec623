"""Whatever a user passes as data, as a source."""

from __future__ import annotations

import os
from importlib.util import find_spec
from typing import Any

import numpy as np

from betahat.errors import DataError, RequestError
from betahat.sources.databases.sql import SQL
from betahat.sources.file_options import File
from betahat.sources.forks import check_polars_threads
from betahat.sources.frames import frame_source, is_a
from betahat.sources.interpreted import Interpreted
from betahat.sources.source import Meanings, Source

_PATH = str, os.PathLike


def open_source(data: Any, client: Any = None, remembered: Meanings | None = None) -> Source:
    """The source for a frame, a dict of columns, a path, a `File` or an `SQL`.

    Rows for a model that exists take the meanings that it has `remembered`.

    >>> source = open_source({"x": [1, 2, None], "g": ["a", "b", "a"]})
    >>> source.names, source.field("g").kind
    (('x', 'g'), 'text')
    >>> next(source.batches(["x"], [], 10)).numbers("x").tolist()
    [1.0, 2.0, nan]
    """
    if client is not None and not is_a(client, "distributed", "Client"):
        raise RequestError(
            f"client must be a Dask Client, as from distributed.Client(address), not {client!r}."
        )
    if isinstance(data, Source):
        return data
    if isinstance(data, File) or _names_files(data):
        check_polars_threads()
        from betahat.sources.files import file_source

        return file_source(data if isinstance(data, File) else File(data), remembered or Meanings())
    source = _frame(data, client)
    return (
        Interpreted(source, remembered) if remembered and (remembered.missing or remembered.case) else source
    )


def _frame(data: Any, client: Any) -> Source:
    if is_a(data, "dask.dataframe", "DataFrame"):
        from betahat.sources.dask_frames import DaskSource

        return DaskSource(data, client)
    if (
        isinstance(data, SQL)
        or (is_a(data, "duckdb", "DuckDBPyRelation") and find_spec("pyarrow"))
        or is_a(data, "pyarrow.dataset", "Scanner", "Dataset")
    ):
        return _query(data)
    if frame := frame_source(data):
        return frame
    if is_a(data, "polars", "LazyFrame"):
        from betahat.sources.lazy_frames import LazySource

        return LazySource(data)
    advice = " For a plain array, use ols_xy(X, y)." if isinstance(data, np.ndarray) else ""
    if hasattr(data, "cursor"):
        advice = ' For a database, pass bh.SQL(connection, "SELECT ...").'
    raise DataError(
        f"Cannot read data from a value of type {type(data).__name__}. Pass a pandas, polars, Arrow or Dask "
        f"frame, a dict of columns, a list of dicts, a path, a bh.File or a bh.SQL.{advice}"
    )


def _query(data: Any) -> Source:
    check_polars_threads()
    from betahat.sources.databases import results

    if isinstance(data, SQL):
        return results.run(data)
    if is_a(data, "pyarrow.dataset", "Dataset"):
        from betahat.sources.databases.datasets import DatasetSource

        return DatasetSource(data)
    with results.failures("The query"):
        return results.streamed(data.to_reader()) if hasattr(data, "to_reader") else results.fetched(data)


def _names_files(data: Any) -> bool:
    if isinstance(data, list | tuple) and data:
        return all(isinstance(path, _PATH) for path in data)
    return isinstance(data, _PATH)
