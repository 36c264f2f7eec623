"""Exact quantiles of any number of rows in bounded memory, by radix selection."""

from __future__ import annotations

from collections.abc import Callable, Generator
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from betahat.core.arrays import Floats
from betahat.frame.chunk import Chunk

Bits: TypeAlias = NDArray[np.uint64]
Histogram: TypeAlias = tuple[Bits, Floats]  # distinct leading bits in order, and how many values have them
ReadValues: TypeAlias = Callable[[Chunk], tuple[Floats, Floats | None]]  # values, and their counts

_FEW = 2**20  # so many candidates can be listed outright
_DIGIT = 16
_SIGN = np.uint64(1 << 63)


def find(read: ReadValues, shares: Floats, n: int) -> Generator[tuple[Any, Any], Histogram, list[float]]:
    """R's default quantiles (type 7). Each pass narrows down the leading bits of the values wanted."""
    places = shares * (n - 1)
    ranks = np.concatenate([np.floor(places), np.ceil(places)])  # within the values that share the known bits
    prefixes, unknown, candidates = np.zeros(len(ranks), np.uint64), 64, float(n)
    while unknown:
        rest = 0 if candidates <= _FEW else unknown - _DIGIT
        leading, counts = yield partial(_count, read, np.unique(prefixes), unknown, rest), _merge
        before = np.append(0, np.cumsum(counts))
        ranks = ranks + before[np.searchsorted(leading, prefixes << np.uint64(unknown - rest))]
        found = np.searchsorted(before, ranks, side="right") - 1
        ranks, prefixes, unknown = ranks - before[found], leading[found], rest
        candidates = counts[np.unique(found)].sum()
    below, above = np.split(np.where(prefixes & _SIGN, prefixes ^ _SIGN, ~prefixes).view(np.float64), 2)
    between: list[float] = (below + (places - np.floor(places)) * (above - below)).tolist()
    return between


def _count(read: ReadValues, prefixes: Bits, unknown: int, rest: int, chunk: Chunk) -> Histogram:
    values, counts = read(chunk)
    bits = (values + 0.0).view(np.uint64)
    bits = np.where(bits & _SIGN, ~bits, bits | _SIGN)  # now in the order of the values
    wanted = np.isin(bits >> np.uint64(unknown), prefixes) if unknown < 64 else slice(None)
    return _histogram(bits[wanted] >> np.uint64(rest), None if counts is None else counts[wanted])


def _histogram(leading: Bits, counts: Floats | None) -> Histogram:
    if leading.max(initial=0) < 2**_DIGIT:  # one digit needs no sort
        totals = np.bincount(leading.view(np.int64), counts).astype(float)
        return np.flatnonzero(totals).astype(np.uint64), totals[totals > 0]
    if counts is None:
        distinct, sizes = np.unique(leading, return_counts=True)
        return distinct, sizes.astype(float)
    # Asking for the index makes the sort stable, and that one merges ordered runs quickly.
    distinct, _, places = np.unique(leading, return_index=True, return_inverse=True)
    return distinct, np.bincount(places, counts, len(distinct)).astype(float)


def _merge(first: Histogram, second: Histogram) -> Histogram:
    return _histogram(np.concatenate([first[0], second[0]]), np.concatenate([first[1], second[1]]))
