"""Columns of Python objects: lists, object arrays, and what databases hand over."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Collection
from decimal import Decimal
from numbers import Complex, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.core import _kernels
from betahat.core.arrays import Flags, Floats
from betahat.core.arrow import Stretch
from betahat.sources.columns.column import SourceColumn, Unusable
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
from betahat.sources.label_codes import all_texts, by_identity, merged, objects, spell, through
from betahat.sources.source import Field, Labels

# By name, so that pandas need not be imported.
_MISSING_TYPES = frozenset({"NoneType", "NAType", "NaTType", "MaskedConstant"})
_FIELDS: list[tuple[Any, Field]] = [
    (str | bytes, TEXT),
    (bool | np.bool_, BOOLEAN),
    (dt.date | np.datetime64, DATE),
    (dt.timedelta | dt.time | np.timedelta64, DURATION),
    (np.float32 | np.float16, SINGLE),
    (Real | Decimal, NUMBER),
]


class ObjectColumn(SourceColumn):
    """Objects are what they all are: numbers, booleans, dates or durations. A mixture is text."""

    def __init__(
        self, values: NDArray[np.object_], missing: Flags | None = None, field: Field | None = None
    ) -> None:
        self._values = values if missing is None else np.where(missing, np.array(None), values)
        self.field = field or _common_field(self._values)

    def numbers(self, start: int, stop: int) -> Floats:
        if self.field is TEXT:
            return super().numbers(start, stop)
        cells = self._values[start:stop]
        if self.field in (DATE, DURATION):
            return array_numbers(_times(cells, self.field))
        try:
            return cells.astype(np.float64)
        except (TypeError, ValueError, OverflowError):
            return np.array([_float(cell) for cell in cells], np.float64)

    def native(self, start: int, stop: int) -> NDArray[Any] | None:
        return _times(self._values[start:stop], DATE) if self.field is DATE else None

    def labels(self, start: int, stop: int) -> Labels:
        codes, cells = by_identity(self._values[start:stop])
        return Labels(codes, cells) if all_texts(cells) else through(codes, self._distinct_labels(cells))

    def _distinct_labels(self, cells: NDArray[np.object_]) -> Labels:
        if self.field is TEXT:
            return merged([cell if type(cell) is str else _name(cell) for cell in cells.tolist()])
        if self.field in (DATE, DURATION):
            return array_labels(_times(cells, self.field))
        missing = np.array([_is_missing(cell) for cell in cells], np.bool_)
        if self.field is NUMBER:
            return _exact_labels(np.where(missing, np.array(None), cells))
        plain = np.where(missing, 0, cells).astype(np.bool_ if self.field is BOOLEAN else np.float32)
        return array_labels(plain, missing)


def decimal_labels(written: Any) -> Labels:
    """For numbers too long for float64, from an Arrow column of their text."""
    codes, levels = Stretch.of(written).numbered()
    return through(codes, _exact_labels(objects([Decimal(str(level)) for level in levels])))


def _common_field(values: NDArray[np.object_]) -> Field:
    """NaN marks a gap in a column of any kind."""
    found = {_type_field(kind) for kind in _kernels.types_in(values) if kind.__name__ not in _MISSING_TYPES}
    if len(found) == 1:
        return found.pop()
    return NUMBER if found <= {NUMBER, SINGLE, BOOLEAN} else TEXT


def _type_field(kind: type) -> Field:
    for types, field in _FIELDS:
        if issubclass(kind, types):
            return field
    if issubclass(kind, Complex):
        raise Unusable("complex numbers")
    if issubclass(kind, Collection):
        raise Unusable(f"a whole {kind.__name__} in a cell")
    return TEXT


def _is_missing(cell: Any) -> bool:
    if isinstance(cell, Decimal):
        return cell.is_nan()
    return type(cell).__name__ in _MISSING_TYPES or bool(cell != cell)


def _name(cell: Any) -> str | None:
    return None if _is_missing(cell) else spell(cell)


def _float(cell: Any) -> float:
    try:
        return math.nan if _is_missing(cell) else float(cell)
    except OverflowError:
        return math.inf if cell > 0 else -math.inf
    except (TypeError, ValueError):
        raise Unusable(f"{cell!r}, which was not there when it was first read") from None


def _exact_labels(cells: NDArray[np.object_]) -> Labels:
    """Whole numbers stay integers, since float64 would merge neighbouring ids past 2**53."""
    floats = np.array([_float(cell) for cell in cells], np.float64)
    missing = np.isnan(floats)
    nearest = floats[~missing].tolist()
    present = zip(cells[~missing], nearest, strict=True)
    exact = [int(cell) if math.isfinite(near) and cell == int(cell) else near for cell, near in present]
    whole = all(isinstance(value, int) for value in exact)
    if not whole and exact == nearest:
        return array_labels(floats)
    found = merged(exact)
    fits = whole and all(-(2**63) <= level < 2**63 for level in found.levels)
    positions = np.where(missing, -1, np.cumsum(~missing) - 1)
    return through(positions, Labels(found.codes, found.levels.astype(np.int64) if fits else found.levels))


def _times(cells: NDArray[np.object_], field: Field) -> NDArray[Any]:
    try:
        return objects([_naive(cell) for cell in cells]).astype("M8[us]" if field is DATE else "m8[us]")
    except (TypeError, ValueError):
        raise Unusable("a value that was not there when it was first read") from None


def _naive(cell: Any) -> Any:
    """A moment in UTC, or a time of day as the span since midnight."""
    if _is_missing(cell):
        return None
    if isinstance(cell, dt.time):
        return dt.datetime.combine(dt.date.min, cell, tzinfo=None) - dt.datetime.min
    if isinstance(cell, dt.datetime) and cell.tzinfo is not None:
        return cell.astimezone(dt.UTC).replace(tzinfo=None)
    return cell
