"""A matrix of predictors, a response and weights, as one source."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from betahat.errors import DataError
from betahat.naming import unused_name
from betahat.sources.columns.column import SourceColumn, Unusable
from betahat.sources.frames import (
    column_of,
    common_rows,
    frame_source,
    is_a,
    is_vector,
    vector,
    vector_source,
)
from betahat.sources.memory import MemorySource
from betahat.sources.source import Source


class Matrix(NamedTuple):
    """A source, and the part that each of its columns plays."""

    source: Source
    predictors: tuple[str, ...]
    response: str
    weights: str | None


def matrix_source(X: Any, y: Any, weights: Any = None) -> Matrix:
    """Join predictors, a response and weights, without copying them.

    >>> matrix_source([[1, 5], [2, 3], [4, 4]], [1.5, 2.5, 4.0])[1:]
    (('x0', 'x1'), 'y', None)
    """
    predictors = _predictors(X)
    columns = tuple(name for name in predictors.names if name not in predictors.index_names)
    names = list(columns)
    extras = {"y": _single("y", y)}
    if weights is not None:
        extras["weights"] = _single("weights", weights)
    size, index = common_rows(["X", *extras], [range(predictors.size), *extras.values()], predictors.index)
    for role, values in extras.items():
        names.append(unused_name(_own_name(values) or role, names))
    load = partial(_load, predictors, columns, list(extras.values()))
    source = MemorySource(names, load, size, "polars" if index is None else "pandas", index)
    return Matrix(source, columns, names[len(columns)], None if weights is None else names[-1])


def with_columns(source: Source, **given: Any) -> tuple[Source, list[Any]]:
    """Options that name a column may give its values instead.

    Returns the source with those, and the names.
    """
    names = []
    for role, values in given.items():
        if values is not None and not isinstance(values, str):
            source, values = _with_column(source, role, _single(role, values))
        names.append(values)
    return source, names


def _with_column(source: Source, role: str, values: Any) -> tuple[MemorySource, str]:
    if not isinstance(source, MemorySource):
        raise DataError(f'Values of {role} need a frame in memory. Name a column instead: {role}="w".')
    size, _ = common_rows(["the data", role], [range(source.size), values], source.index)
    name = _own_name(values) or role
    if name in source.names and _same_numbers(source, name, values):  # data["w"] is that column
        return source, name
    name = unused_name(role if name in source.names else name, source.names)
    wider = MemorySource(
        [*source.names, name],
        partial(_load, source, source.names, [values]),
        size,
        source.flavour,
        source.index,
    )
    wider.index_names, wider.supplied = source.index_names, (*source.supplied, name)
    return wider, name


def _same_numbers(source: MemorySource, name: str, values: Any) -> bool:
    with suppress(Unusable):
        own, given = source.column(name), column_of(values)
        return np.array_equal(own.numbers(0, source.size), given.numbers(0, source.size), equal_nan=True)
    return False


def _load(
    predictors: MemorySource, columns: Sequence[str], extras: Sequence[Any], position: int
) -> SourceColumn:
    if position < len(columns):
        return predictors.column(columns[position])
    return column_of(extras[position - len(columns)])


def _own_name(values: Any) -> str | None:
    name = getattr(values, "name", None)
    return name if isinstance(name, str) else None


def _single(role: str, values: Any) -> Any:
    if is_a(values, "pandas", "DataFrame") and values.shape[1] == 1:
        values = values.iloc[:, 0]
    elif is_a(values, "polars", "DataFrame") and values.width == 1:
        values = values.to_series()
    elif isinstance(values, list | tuple):
        values = _rectangle(role, values)
    column = vector(role, values)
    if getattr(column, "ndim", 1) != 1:
        raise DataError(f"{role} has shape {column.shape}. Pass one column, with one value a row.")
    return column


def _predictors(X: Any) -> MemorySource:
    if frame := frame_source(X.collect() if is_a(X, "polars", "LazyFrame") else X):
        return frame
    if is_vector(X):
        return vector_source([_own_name(X) or "x0"], [X])
    if hasattr(X, "toarray"):
        raise DataError("X is a sparse matrix. Pass X.toarray(), or use a formula with factors for dummies.")
    array = _rectangle("X", X)
    if array.ndim not in (1, 2):
        found = f"has shape {array.shape}" if array.ndim else f"is of type {type(X).__name__}"
        raise DataError(f"X {found}. Pass a frame or an array, with a row for each observation.")
    table = array[:, None] if array.ndim == 1 else array.view()
    return MemorySource([f"x{j}" for j in range(table.shape[1])], partial(_matrix_column, table), len(table))


def _matrix_column(table: Any, position: int) -> SourceColumn:
    return column_of(table[:, position])


def _rectangle(role: str, values: Any) -> Any:
    if is_a(values, "numpy.ma", "MaskedArray"):
        return values
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(
            f"The rows of {role} differ in length. Give each the same number of values."
        ) from None
    # NumPy turns every number in a list into text if one cell is text.
    return np.array(values, object) if array.dtype.kind in "US" and array is not values else array
