"""Newey-West (1987) and Driscoll-Kraay (1998): Bartlett weights, no prewhitening, no small-sample factor."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from numbers import Integral
from operator import iadd
from typing import NamedTuple, TypeAlias

import numpy as np

from betahat.columns.groups import Keys, group_codes
from betahat.core.arrays import Floats, Indices
from betahat.core.codes import sum_by
from betahat.core.row_groups import window_sums
from betahat.covariance.few_clusters import FEW, Reliance, Remarks, in_words
from betahat.covariance.kind import CovarianceKind, checked_column
from betahat.covariance.sandwich import Sandwich
from betahat.errors import RequestError, counted
from betahat.frame.scores import Scores, Way
from betahat.model.model import Model

Crossprod: TypeAlias = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True)
class HAC(CovarianceKind):
    """Newey-West standard errors, which allow unequal variance and correlation over `lags` periods.

    Rows are ordered by the column `time`, or else as they come. Rows that share a time are summed
    first, which gives Driscoll-Kraay errors on a panel. With `unit`, only rows of one unit are correlated.
    `lags` defaults to floor(4 (T/100)^(2/9)).

    >>> HAC(lags=4, time="quarter")
    HAC(lags=4, time='quarter')
    """

    names, units = ("HAC",), "periods"
    lags: int | None = None
    time: str | None = None
    unit: str | None = None

    def __post_init__(self) -> None:
        if self.lags is not None:
            if isinstance(self.lags, bool) or not isinstance(self.lags, Integral) or self.lags < 0:
                raise RequestError(f"lags must be a whole number from 0, not {self.lags!r}.")
            object.__setattr__(self, "lags", int(self.lags))
        checked_column(self.time, "time", optional=True)
        checked_column(self.unit, "unit", optional=True)

    def __repr__(self) -> str:
        unit = "" if self.unit is None else f", unit={self.unit!r}"
        return f"HAC(lags={self.lags}, time={self.time!r}{unit})"

    @property
    def groups(self) -> tuple[str, ...]:
        return () if self.unit is None else (self.unit,)

    @property
    def orders(self) -> tuple[str, ...]:
        return () if self.time is None else (self.time,)

    def sandwich(self, model: Model, scores: Scores) -> Sandwich:
        if self.time is None and model.design.bound.counts is not None:
            raise RequestError(
                "Rows with counts have no order of their own. Name the time column: HAC(time=...)."
            )
        if self.unit is not None:
            keys, s = scores.rows(self.groups, self.orders)
            order, units, times = scores.once(self, lambda: _in_order(keys))
            lags = self._lags(periods := int(times.max()) + 1)
            meat = _within_units(s[order], units * (periods + lags) + times, lags, scores.crossprod)
        elif self.time is not None:
            s = (sums := scores.by_period(self.time)).values
            meat = bartlett(s, lags := self._lags(periods := len(s)), scores.crossprod)
        else:
            lags = self._lags(periods := model.nobs)
            meat = scores.fold(partial(_Run.of, lags, scores.crossprod), _Run.merge).meat
        pooled = self.unit is None and periods < model.nobs
        along = "in row order" if self.time is None else f"over {periods:,} periods of {self.time}"
        sandwich = Sandwich(
            f"{'Driscoll-Kraay' if pooled else 'Newey-West'}, {counted(lags, 'lag')} {along}"
            + ("" if self.unit is None else f", within each {self.unit}"),
            periods - 1 if pooled else model.df_resid,
            meat,
            flat_reason=f"the scores of the {periods:,} periods cancel, or are too few for so many "
            "restrictions",
        )
        if not (pooled and self.time):
            return sandwich
        reliance = Reliance.of(model, scores, Way((), (self.time,)), sums, scores.crossprod(s, s))
        return replace(
            sandwich,
            blind=reliance.blind if len(reliance.blind) else None,
            blind_reason=f"the evidence rests on one period of {self.time}, whose shock the fit cannot tell "
            f"from an effect. {self._by_unit()}",
            remarks=Remarks(partial(self._few, reliance)),
        )

    def _by_unit(self) -> str:
        calls = f'bh.HAC(time="{self.time}", unit=...) or bh.Cluster(...)'
        return f"If the units of a panel are independent, name their column: {calls}"

    def _few(self, reliance: Reliance) -> list[str]:
        if reliance.count < FEW:
            words = f"There are only {reliance.count} periods of {self.time}"
        elif few := reliance.effective(guarded=True):
            words = in_words(few, f"{reliance.count:,} periods of {self.time}")
        else:
            return []
        return [f"{words}. With so few, Driscoll-Kraay errors tend to be too small. {self._by_unit()}."]

    def _lags(self, periods: int) -> int:
        lags = math.floor(4 * (periods / 100) ** (2 / 9)) if self.lags is None else self.lags
        if lags >= periods or periods < 2:
            raise RequestError(
                f"HAC with {counted(lags, 'lag')} needs more periods than the {periods:,} in the rows used."
            )
        return lags


def bartlett(scores: Floats, lags: int, crossprod: Crossprod) -> Floats:
    """The sum over s and t of max(0, 1 - |s - t| / (lags + 1)) u_s u_t'.

    That weight is the share of windows of lags + 1 rows that hold both, so the sum is one of squared
    window sums: its cost does not grow with the lags, and it cannot be negative.
    """
    return reduce(iadd, (crossprod(own, own) for own in window_sums(scores, lags + 1))) / (lags + 1)


def _in_order(keys: Keys) -> tuple[Indices, Indices, Indices]:
    """The rows by unit and then time, with the number of each one's unit and period."""
    units = group_codes(keys[:1])[0].astype(np.int64)
    if len(keys) == 1:
        order = np.argsort(units, kind="stable")
        return order, units[order], np.arange(len(units)) - units[order].searchsorted(units[order])
    codes, count = group_codes(keys[1:])
    first = np.empty(count, np.int64)
    first[codes] = np.arange(len(codes))
    periods = np.lexsort([own[first] for own in keys[:0:-1]]).argsort()[codes]
    order = np.argsort(units * count + periods, kind="stable")
    return order, units[order], periods[order]


def _within_units(scores: Floats, times: Indices, lags: int, crossprod: Crossprod) -> Floats:
    """As `bartlett`, for rows at rising times with gaps.

    Windows that hold the same rows are taken together.
    """
    if times[-1] < 2 * len(times):  # few gaps, which rows of zeros can fill
        return bartlett(sum_by(times.astype(np.int32), int(times[-1]) + 1, scores), lags, crossprod)
    edges = np.sort(np.concatenate([times, times + lags + 1]), kind="stable")
    lengths = np.diff(edges)
    ends, lengths = edges[:-1][lengths > 0], lengths[lengths > 0]
    running = np.cumsum(np.pad(scores, ((1, 0), (0, 0))), axis=0)
    windows = running[times.searchsorted(ends, "right")] - running[times.searchsorted(ends - lags)]
    return crossprod(windows, windows * lengths[:, None]) / (lags + 1)


class _Run(NamedTuple):
    """Consecutive rows' meat, with the scores at both ends that their neighbours reach."""

    meat: Floats
    head: Floats
    tail: Floats
    lags: int
    crossprod: Crossprod

    @classmethod
    def of(cls, lags: int, crossprod: Crossprod, scores: Floats) -> _Run:
        meat = bartlett(scores, lags, crossprod)
        return cls(meat, scores[:lags].copy(), _last(scores, lags).copy(), lags, crossprod)

    def merge(self, other: _Run) -> _Run:
        meat = partial(bartlett, lags=self.lags, crossprod=self.crossprod)
        seam = meat(np.vstack([self.tail, other.head])) - meat(self.tail) - meat(other.head)
        head = np.vstack([self.head, other.head])[: self.lags]
        tail = _last(np.vstack([self.tail, other.tail]), self.lags)
        return self._replace(meat=self.meat + other.meat + seam, head=head, tail=tail)


def _last(scores: Floats, count: int) -> Floats:
    return scores[max(len(scores) - count, 0) :]
