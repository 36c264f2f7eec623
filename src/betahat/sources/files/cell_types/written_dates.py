"""Dates and times as people write them."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from betahat.core.arrays import Flags

ORDERS = ("dmy", "mdy", "ymd")
CENTURY_TURN = 30  # two-digit years below this are 20xx, as in spreadsheets

SEASON = "|".join(f"^[0-9]{{2}}{year:02}[-/]{year + 1:02}$" for year in range(12))  # such as 2010-11

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: number for number, name in enumerate(_MONTHS.split(), 1) for spelling in (name, name[:3])
} | {"sept": 9}
_TIME = (
    r"(?:(?:t|,? +|:)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<second>[0-9]{2})(?:[.,](?P<part>[0-9]+))?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_DAY, _YEAR, _NAME = "(?P<day>[0-9]{1,2})", "(?P<year>[0-9]{4}|[0-9]{2})", r"(?P<month>[a-z]{3,9})\.?"
_FORMS = (
    "(?P<year>1[6-9][0-9]{2}|2[01][0-9]{2})[-/](?P<month>[0-9]{2})",
    "(?P<year>1[6-9][0-9]{2}|2[01][0-9]{2})m(?P<month>[0-9]{1,2})",
    f"{_NAME},?[-/ ](?P<year>[0-9]{{4}})",
    f"(?P<year>[0-9]{{4}})[-/.](?P<month>[0-9]{{1,2}}|[a-z]{{3}})[-/.]{_DAY}",
    rf"{_DAY}(?:st|nd|rd|th|\.)?[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
    f"{_NAME}[-/ ]{_DAY}(?:st|nd|rd|th)?(?:, ?|[-/ ]){_YEAR}",
    # Read day first here; `Dates.moments` reorders them.
    f"{_DAY}(?P<mark>[-/.]) ?(?P<month>[0-9]{{1,2}})[-/.] ?{_YEAR}",
)
_PARTS = (
    "year",
    "month",
    "day",
    "mark",
    "hour",
    "minute",
    "second",
    "part",
    "half",
    "sign",
    "zone",
    "zone_minute",
)


def iso_moments(cells: pl.Series) -> pl.Series:
    """The cells in the two commonest spellings, quickly. Others give null."""
    for length, spelling in ((10, "%Y-%m-%d"), (19, "%Y-%m-%d %H:%M:%S"), (19, "%Y-%m-%dT%H:%M:%S")):
        if (cells.str.len_bytes().head(8) == length).any():
            moments = cells.str.to_datetime(spelling, time_unit="us", strict=False)
            if moments.count():  # polars would also take "25-03-04" for a day in the year 25
                exact = (cells.str.len_bytes() == length) & (cells.str.slice(4, 1) == "-")
                return moments.zip_with(exact.fill_null(False), moments.clear(1))
    return pl.Series([], dtype=pl.Datetime("us")).clear(len(cells))


class Dates:
    """Cells taken apart, so that they can be tried in each order."""

    def __init__(self, cells: pl.Series) -> None:
        parts = _parts(cells.str.to_lowercase().str.replace_all("\u202f", " ", literal=True))
        named = parts["month"].replace_strict(_MONTH_NUMBERS, default=0, return_dtype=pl.Int64).to_numpy()
        self.month_only: Flags = _flags(parts["day"].is_null())  # they stand for their first day
        self._year, self._day = _whole(parts["year"]), _whole(parts["day"]) + self.month_only
        self._month = _whole(parts["month"]) + named
        self._clock, self._timely = _clock(parts)
        self.short: Flags = _flags(parts["year"].str.len_bytes() == 2)  # with a year of two digits
        self._loose = _flags(parts["mark"].is_not_null())
        # 1.2.10 is a version, unless it has the zeros of 01.02.10.
        self._timely &= ~(
            self.short & _flags(parts["mark"] == ".") & ~_flags(cells.str.contains(r"^..\...\."))
        )
        self._dashed = self.short & _flags(parts["mark"] == "-")
        self.doubtful: Flags = self._loose & ((self._day != self._month) | self._dashed)  # the order matters

    def could_be(self, order: str) -> Flags:
        """Which cells are dates in this order. Unasked, the year comes first only between dashes."""
        valid: Flags = ~np.isnat(self.moments(order))
        return valid & (self._dashed | ~self._loose) if order == "ymd" else valid

    def moments(self, order: str | None) -> Any:
        """The cells as datetime64 in UTC, NaT where there is no such date or where it needs an order."""
        year, month, day, valid = self._year, self._month, self._day, self._timely
        if order == "mdy":
            month, day = np.where(self._loose, day, month), np.where(self._loose, month, day)
        elif order == "ymd":
            year, day = np.where(self._loose, day, year), np.where(self._loose, year, day)
            valid = valid & (self.short | ~self._loose)
        elif order is None:
            valid = valid & ~self.doubtful
        year = year + self.short * np.where(year < CENTURY_TURN, 2000, 1900)
        start = ((year - 1970) * 12 + month - 1).astype("M8[M]")
        date = start.astype("M8[D]") + (day - 1).astype("m8[D]")
        valid = valid & (month >= 1) & (month <= 12) & (date.astype("M8[M]") == start)
        return np.where(valid, date + self._clock, np.datetime64("NaT", "us"))


def _parts(cells: pl.Series) -> pl.DataFrame:
    """Each cell's parts, by the first form that fits it."""
    rest = cells.alias("cell").to_frame().with_row_index("row")
    found = [rest.clear().with_columns(pl.lit(None, pl.String).alias(part) for part in _PARTS)]
    for form in _FORMS:
        if len(rest):
            pattern = f"^{_WEEKDAY}{form}{_TIME}$"
            fits = rest["cell"].str.contains(pattern)
            chosen, rest = rest.filter(fits), rest.filter(~fits)
            found.append(chosen.hstack(chosen["cell"].str.extract_groups(pattern).struct.unnest()))
    return pl.concat([*found, rest], how="diagonal").sort("row")


def _clock(parts: pl.DataFrame) -> tuple[Any, Flags]:
    """The time since midnight in UTC, and where it is a real time."""
    hour, minute, second = (_whole(parts[name]) for name in ("hour", "minute", "second"))
    halved = _flags(parts["half"].is_not_null())
    valid = (hour <= np.where(halved, 12, 24)) & (minute < 60) & (second <= 60)
    hour = np.where(halved, hour % 12 + 12 * _flags(parts["half"] == "pm"), hour)
    zone = np.where(_flags(parts["sign"] == "-"), -1, 1) * (
        _whole(parts["zone"]) * 60 + _whole(parts["zone_minute"])
    )
    micros = _whole(parts["part"].str.slice(0, 6).str.pad_end(6, "0"))
    return (((hour * 60 + minute - zone) * 60 + second) * 10**6 + micros).astype("m8[us]"), valid


def _whole(digits: pl.Series) -> Any:
    return digits.cast(pl.Int64, strict=False).fill_null(0).to_numpy()


def _flags(flags: pl.Series) -> Flags:
    return flags.fill_null(False).to_numpy()
