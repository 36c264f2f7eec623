"""Polars series as columns."""

from __future__ import annotations

import os
from functools import cache
from typing import Any

import polars as pl
from numpy.typing import NDArray

from betahat.core.arrays import Floats
from betahat.sources.columns.column import ArrayColumn, ArrowFloats, ArrowText, SourceColumn, Unusable
from betahat.sources.columns.from_numpy import (
    BOOLEAN,
    DATE,
    DURATION,
    NUMBER,
    SINGLE,
    TEXT,
    array_labels,
    array_numbers,
)
from betahat.sources.columns.from_objects import ObjectColumn, decimal_labels
from betahat.sources.forks import check_polars_threads
from betahat.sources.label_codes import objects, through
from betahat.sources.source import Field, Labels

_FIELDS: dict[Any, Field] = {
    pl.Float64: NUMBER,
    pl.Float32: SINGLE,
    pl.Float16: SINGLE,
    pl.Decimal: NUMBER,
    pl.Null: NUMBER,
    pl.Boolean: BOOLEAN,
    pl.Date: DATE,
    pl.Datetime: DATE,
    pl.Duration: DURATION,
    pl.Time: DURATION,
    pl.String: TEXT,
    pl.Binary: TEXT,
    pl.Categorical: TEXT,
}
_NUMPY_INTEGERS = (pl.Int8, pl.Int16, pl.Int32, pl.Int64)

POLARS_1 = pl.__version__.startswith("1.")


@cache
def tolerate_intervals() -> None:
    """Unless it is told this, polars gives up on a whole table for one column of SQL's INTERVAL."""
    os.environ.setdefault("POLARS_IMPORT_INTERVAL_AS_STRUCT", "1")
    pl.Config.reload_env_vars()


def polars_field(dtype: pl.DataType) -> Field:
    """What a series of this type holds."""
    if isinstance(dtype, pl.Enum):
        return Field("text", order=tuple(dtype.categories))
    field = NUMBER if dtype.is_integer() else _FIELDS.get(dtype.base_type())
    if field is None:
        raise Unusable(f"values of type {dtype}")
    return field


def column_at(frame: pl.DataFrame, position: int) -> SourceColumn:
    return polars_column(frame.to_series(position))


def polars_column(series: pl.Series) -> SourceColumn:
    """The series as a column."""
    dtype = series.dtype
    if isinstance(dtype, pl.Float64):
        plain = series.n_chunks() == 1 and not series.has_nulls()
        return ArrayColumn(series.to_numpy(), NUMBER) if plain else ArrowFloats(series)
    if isinstance(dtype, pl.String | pl.Binary):
        return ArrowText(series)
    if isinstance(dtype, pl.Object):
        return ObjectColumn(objects(series.to_list()))
    return _SeriesColumn(series)


class _SeriesColumn(SourceColumn):
    def __init__(self, series: pl.Series) -> None:
        self._series = series.clone()
        self.field = polars_field(series.dtype)
        self.categorical = self.immutable = isinstance(series.dtype, pl.Categorical | pl.Enum)

    def numbers(self, start: int, stop: int) -> Floats:
        if self.field.kind == "text":
            return super().numbers(start, stop)
        piece = self._series.slice(start, stop - start)
        if isinstance(piece.dtype, pl.Time):
            piece = piece.to_physical().cast(pl.Duration("ns"))
        if piece.dtype.is_temporal() or (piece.dtype in _NUMPY_INTEGERS and not piece.has_nulls()):
            return array_numbers(piece.to_numpy())
        if piece.dtype.is_decimal():
            piece = piece.cast(pl.String)  # the direct cast rounds twice
        return piece.cast(pl.Float64).to_numpy()

    def native(self, start: int, stop: int) -> NDArray[Any] | None:
        piece = self._series.slice(start, stop - start)
        if isinstance(piece.dtype, pl.Int64 | pl.UInt64):
            return piece.fill_null(strategy="zero").to_numpy()
        return piece.to_numpy() if isinstance(piece.dtype, pl.Datetime) else None

    def labels(self, start: int, stop: int) -> Labels:
        piece = self._series.slice(start, stop - start)
        dtype = piece.dtype
        if self.categorical:
            physical = piece.to_physical()
            found = _integer_labels(physical).tight()
            names = pl.Series(found.levels).cast(physical.dtype).cat.to(dtype).cast(pl.String)
            if isinstance(dtype, pl.Enum):
                return Labels(found.codes, objects(names.to_list()))
            check_polars_threads()
            # Polars numbers categories as its threads meet them, so two reads of one file differ.
            rank = names.rank("ordinal").cast(pl.Int32).to_numpy() - 1
            return through(found.codes, Labels(rank, objects(names.sort().to_list())))
        if isinstance(dtype, pl.Decimal | pl.Int128 | pl.UInt128):
            return decimal_labels(piece.cast(pl.String))
        if isinstance(dtype, pl.Time | pl.Null):
            return array_labels(self.numbers(start, stop))
        if dtype.is_integer() or self.field is BOOLEAN:
            return _integer_labels(piece)
        return array_labels(piece.to_numpy())


def _integer_labels(piece: pl.Series) -> Labels:
    if not piece.has_nulls():
        return array_labels(piece.to_numpy())
    return array_labels(piece.fill_null(strategy="zero").to_numpy(), piece.is_null().to_numpy())
