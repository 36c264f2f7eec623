"""Frames, dicts and arrays as sources. A library is imported only if the data came from it."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from operator import attrgetter
from typing import Any

import numpy as np

from betahat.errors import DataError, first_line
from betahat.sources.columns.column import ArrayColumn, SourceColumn, StringColumn, Unusable
from betahat.sources.columns.from_numpy import array_field
from betahat.sources.columns.from_objects import ObjectColumn
from betahat.sources.forks import check_polars_threads
from betahat.sources.label_codes import objects
from betahat.sources.memory import MemorySource


def is_a(value: object, library: str, *classes: str) -> bool:
    """Whether a value is of one of a library's classes. It cannot be, unless that library is loaded."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, attrgetter(*classes)(module))


def frame_source(data: Any) -> MemorySource | None:
    """The source for named columns in memory, or None if `data` is something else."""
    if is_a(data, "pandas", "DataFrame"):
        return _pandas_source(data.copy(deep=False))
    if is_a(data, "polars", "DataFrame"):
        from betahat.sources.columns.from_polars import column_at

        return MemorySource(data.columns, partial(column_at, data.clone()), data.height)
    if isinstance(data, Mapping):
        return vector_source([str(name) for name in data], list(data.values()))
    if is_records(data):
        keys = dict.fromkeys(key for row in data for key in row)
        return frame_source({key: [row.get(key) for row in data] for key in keys})
    if isinstance(data, np.ndarray) and data.dtype.names:
        return vector_source(data.dtype.names, [data[name] for name in data.dtype.names])
    if is_a(data, "pyarrow", "RecordBatchReader"):
        data = data.read_all()
    if is_a(data, "pyarrow", "Table", "RecordBatch"):
        return MemorySource(data.column_names, partial(_column_at, data.columns), data.num_rows)
    if hasattr(data, "__arrow_c_stream__") and not is_vector(data):
        return frame_source(_streamed_table(data))
    return None


def is_records(data: object) -> bool:
    """Whether this is a list of rows, each of them a dict."""
    return isinstance(data, list | tuple) and bool(data) and all(isinstance(row, Mapping) for row in data)


def _pandas_source(frame: Any) -> MemorySource:
    """The named levels of the index follow the columns, unless a column has the name."""
    columns = [str(name) for name in frame.columns.tolist()]
    names = {place: str(name) for place, name in enumerate(frame.index.names) if name is not None}
    levels = {place: name for place, name in names.items() if name not in columns}
    load = partial(_pandas_column, frame, len(columns), list(levels))
    source = MemorySource([*columns, *levels.values()], load, len(frame.index), "pandas", frame.index)
    source.index_names = tuple(levels.values())
    return source


def _streamed_table(data: Any) -> Any:
    """Pyarrow takes every type, and keeps the order of a dictionary."""
    if find_spec("pyarrow"):
        import pyarrow as pa

        with suppress(pa.ArrowException):  # polars has some types of its own, and takes a single column
            return pa.RecordBatchReader.from_stream(data)
    import polars as pl

    from betahat.sources.columns.from_polars import tolerate_intervals

    check_polars_threads()
    tolerate_intervals()
    try:
        return pl.DataFrame(data)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DataError(f"The Arrow stream cannot be read ({first_line(error)}). Install pyarrow.") from error


def is_vector(data: object) -> bool:
    """Whether this is a single column of a frame library."""
    return (
        is_a(data, "pandas", "Series")
        or is_a(data, "polars", "Series")
        or is_a(data, "pyarrow", "Array", "ChunkedArray")
    )


def vector_source(names: Sequence[str], values: Sequence[Any]) -> MemorySource:
    """The source for separate columns, which must line up."""
    vectors = [vector(f"Column {name!r}", column) for name, column in zip(names, values, strict=True)]
    size, index = common_rows([f"column {name!r}" for name in names], vectors)
    return MemorySource(
        names, partial(_column_at, vectors), size, "polars" if index is None else "pandas", index
    )


def vector(what: str, values: Any) -> Any:
    """Something array-like in a form that `column_of` takes, and that keeps its length."""
    if is_a(values, "pandas", "Series"):
        return values.copy(deep=False)
    if is_a(values, "polars", "Series"):
        return values.clone()
    if is_a(values, "pandas", "Index"):
        return values.array
    if is_vector(values) or _is_extension_array(values):
        return values
    if isinstance(values, Sequence) and not isinstance(values, str | bytes):
        return objects(values)
    array = values.view() if is_a(values, "numpy.ma", "MaskedArray") else np.asarray(values).view()
    if array.ndim == 0:
        raise DataError(
            f"{what} is of type {type(values).__name__}. Pass an array or a list, with one value a row."
        )
    return array[:, 0] if array.shape[1:] == (1,) else array


def common_rows(whats: Sequence[str], vectors: Sequence[Any], index: Any = None) -> tuple[int, Any]:
    """The length and the pandas index that columns share."""
    indexed = whats[0] if whats else ""
    for what, values in zip(whats, vectors, strict=True):
        if len(values) != len(vectors[0]):
            raise DataError(
                f"The columns differ in length: {whats[0]} has {len(vectors[0]):,} values and {what} has "
                f"{len(values):,}. Give each one value a row."
            )
        if not is_a(values, "pandas", "Series"):
            continue
        if index is None:
            index, indexed = values.index, what
        elif not index.equals(values.index):
            raise DataError(
                f"The pandas indexes of {indexed} and {what} differ, so it is unclear which rows belong "
                "together. Align them, or pass .to_numpy() to match rows by position."
            )
    return (len(vectors[0]) if vectors else 0), index


def column_of(values: Any) -> SourceColumn:
    """The column for a NumPy, pandas, polars or Arrow array."""
    if isinstance(values, np.ndarray):
        return _numpy_column(values)
    if is_a(values, "polars", "Series"):
        from betahat.sources.columns.from_polars import polars_column

        return polars_column(values)
    if is_a(values, "pyarrow", "Array", "ChunkedArray"):
        from betahat.sources.columns.from_arrow import arrow_column

        return arrow_column(values)
    array = values.array if is_a(values, "pandas", "Series") else values
    if isinstance(array, sys.modules["pandas"].arrays.NumpyExtensionArray) and array.dtype.kind != "O":
        return _numpy_column(np.asarray(array))
    from betahat.sources.columns.from_pandas import pandas_column

    return pandas_column(array)


def _numpy_column(values: Any) -> SourceColumn:
    if values.ndim != 1:
        raise Unusable(f"an array of shape {values.shape}")
    missing = None
    if type(values) is not np.ndarray:
        missing = np.ma.getmaskarray(values) if np.ma.is_masked(values) else None
        values = np.asarray(values)
    if field := array_field(values.dtype):
        return ArrayColumn(values, field, missing)
    if values.dtype.kind == "O":
        return ObjectColumn(values, missing)
    if values.dtype.kind in "UST":
        return StringColumn(values, missing)
    raise Unusable("complex numbers" if values.dtype.kind == "c" else f"values of type {values.dtype}")


def _is_extension_array(values: object) -> bool:
    return is_a(values, "pandas.api.extensions", "ExtensionArray")


def _column_at(vectors: Sequence[Any], position: int) -> SourceColumn:
    return column_of(vectors[position])


def _pandas_column(frame: Any, width: int, levels: Sequence[int], position: int) -> SourceColumn:
    if position >= width:
        return column_of(frame.index.get_level_values(levels[position - width]).array)
    # Building a Series costs more than fitting a small model does, so use pandas' shortcut while it has one.
    shortcut = getattr(frame, "_get_column_array", None)
    return column_of(shortcut(position) if shortcut else frame.iloc[:, position])
