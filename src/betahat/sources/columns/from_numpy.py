"""NumPy's numbers, booleans, dates and durations, as float64 and as labels."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.core.arrays import Flags, Floats
from betahat.core.codes import factorise
from betahat.sources.label_codes import objects
from betahat.sources.source import Field, Labels

NUMBER = Field("number")
SINGLE = Field("number", float32=True)
DURATION = Field("number", duration=True)
BOOLEAN = Field("boolean")
DATE = Field("date")
TEXT = Field("text")

_FLOAT64 = np.dtype(np.float64)
_FIELDS = {"f": NUMBER, "i": NUMBER, "u": NUMBER, "b": BOOLEAN, "M": DATE, "m": DURATION}
_TICKS_PER_DAY = {"D": 1, "s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def array_field(dtype: np.dtype[Any]) -> Field | None:
    """What an array of this type holds, if it is one that this module converts."""
    return SINGLE if dtype.kind == "f" and dtype.itemsize < 8 else _FIELDS.get(dtype.kind)


def array_numbers(values: NDArray[Any], missing: Flags | None = None) -> Floats:
    """The values as float64: the array itself, where it already is that."""
    if values.dtype.kind in "Mm":
        values = _days(values)
    elif values.dtype != _FLOAT64 or not values.flags.aligned:
        with np.errstate(over="ignore", invalid="ignore"):
            values = values.astype(np.float64)
    return values if missing is None or not missing.any() else np.where(missing, np.nan, values)


def array_remainder(values: NDArray[Any]) -> Floats | None:
    """The values less `array_numbers`: float64 days step by 0.3 microseconds, and integers end at 2**53."""
    if values.dtype.kind in "Mm":
        values = _in_known_unit(values)
        per_day, days = _TICKS_PER_DAY[np.datetime_data(values.dtype)[0]], np.nan_to_num(_days(values))
        whole = np.trunc(days)
        ticks = np.where(np.isnat(values), 0, values.view(np.int64)) - whole.astype(np.int64) * per_day
        coarse = np.round((days - whole) * 2**20) / 2**20  # in two parts, so that each product is exact
        rest = (ticks - coarse * per_day - (days - whole - coarse) * per_day) / per_day
    elif values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        low = values & 2047
        rest = (values - low).astype(float) - values.astype(float) + low
    else:
        return None
    return rest if rest.any() else None


def array_labels(values: NDArray[Any], missing: Flags | None = None) -> Labels:
    """The values as categories."""
    if missing is not None and missing.any():  # a value that is there stands in for those that are not
        present = array_labels(
            values[:0] if missing.all() else np.where(missing, values[missing.argmin()], values)
        )
        return replace(
            present, codes=np.where(missing, np.int32(-1), present.codes if len(present.codes) else -1)
        )
    if values.dtype.kind in "fm":
        return _float_labels(values)
    if values.dtype.kind == "M":
        return _date_labels(values)
    if values.dtype.kind != "b" and (close := _close_labels(values)):
        return close
    codes, keys = factorise(values)
    if values.dtype.kind == "b":
        return Labels(codes, objects([str(bool(key)) for key in keys]))
    if values.dtype.kind == "u" and (keys < 0).any():
        return Labels(codes, keys.view(np.uint64).astype(object))
    return Labels(codes, keys)


def _close_labels(values: NDArray[Any]) -> Labels | None:
    """Integers that lie close together need no lookup: a code is a distance from the lowest."""
    if not len(values):
        return None
    lowest, highest = int(values.min()), int(values.max())
    step = 1 << max((highest - lowest).bit_length() - 8, 0)  # round ends, which most batches will share
    lowest, end = lowest // step * step, (highest // step + 1) * step
    if end - lowest > len(values) or end >= 2**63:
        return None
    # In 32 bits both sides wrap around alike.
    codes = np.subtract(values, np.int64(lowest).astype(np.int32), dtype=np.int32, casting="unsafe")
    return Labels(codes, np.arange(lowest, end), loose=True)


def _float_labels(values: NDArray[Any]) -> Labels:
    with np.errstate(invalid="ignore"):
        # Adding zero turns -0.0 into 0.0.
        codes, bits = factorise((array_numbers(values) + 0.0).view(np.int64))
        levels = bits.view(np.float64)
        if array_field(values.dtype) is SINGLE:  # the level is 0.1, and not 0.10000000149
            shortest = levels.astype(values.dtype).astype(str).astype(np.float64)
            levels = np.where(levels == np.trunc(levels), levels, shortest)
    return Labels(codes, levels).only(~np.isnan(levels))


def _date_labels(values: NDArray[Any]) -> Labels:
    values = _in_known_unit(values)
    codes, ticks = factorise(values.view(np.int64))
    moments = ticks.view(values.dtype)
    return Labels(codes, np.datetime_as_string(moments, unit="auto").astype(object)).only(~np.isnat(moments))


def _in_known_unit(values: NDArray[Any]) -> NDArray[Any]:
    unit, _ = np.datetime_data(values.dtype)
    if unit not in _TICKS_PER_DAY:
        unit = "ns" if unit in ("ps", "fs", "as") else "s"
    return values.astype(f"{values.dtype.kind}8[{unit}]", copy=False)


def _days(values: NDArray[Any]) -> Floats:
    values = _in_known_unit(values)
    per_day = _TICKS_PER_DAY[np.datetime_data(values.dtype)[0]]
    ticks = values.view(np.int64)
    # Whole days and the rest are each exact, so one moment gives the same bits in every unit.
    # Working on magnitudes keeps the digits of a short negative span.
    size = np.abs(ticks)
    whole = size // per_day
    days: Floats = np.copysign(whole + (size - whole * per_day) / per_day, ticks)
    days[np.isnat(values)] = np.nan
    return days
