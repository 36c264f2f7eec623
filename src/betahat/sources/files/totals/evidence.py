"""The numbers among which totals are looked for, and what makes an agreement between them surprising."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from betahat.caching import cached_property
from betahat.core.arrays import Flags, Floats, Indices

END_ROWS = 6  # so many rows at a table's end may each sum it up
CERTAIN = 1e-4  # the highest chance at which rows are left out
EXACT = 1e-9
_ROUNDED = 1e-3  # how far from the sum a rounded total may be, as a share of it
_NAMED = 1000  # how much more is shown where the label says "total" or "mean"


class Numbers(NamedTuple):
    """A table's columns of numbers. In a very long one, a row here may stand for many."""

    values: Floats  # NaN where a cell has no number
    rows: Indices  # as the user numbers them
    says_sum: Flags
    says_mean: Flags
    tags: Indices  # each column is equal in rows whose labels are alike in one way

    def take(self, rows: Indices | Flags | slice) -> Numbers:
        return Numbers(
            self.values[rows], self.rows[rows], self.says_sum[rows], self.says_mean[rows], self.tags[rows]
        )

    def without(self, numbers: list[int]) -> Numbers:
        return self.take(~np.isin(self.rows, numbers)) if numbers else self


class ColumnScales:
    """How large, how finely written and how spread out each column's values are."""

    def __init__(self, values: Floats) -> None:
        self.filled = zero_filled(values)
        self.step = _steps(self.filled[:: max(len(values) // 32, 1)])

    @cached_property
    def _sizes(self) -> Floats:
        return np.sort(np.abs(self.filled), axis=0).T

    @cached_property
    def unevenness(self) -> Floats:
        """The largest size over the mean size."""
        sizes = np.abs(self.filled)
        return np.asarray(sizes.max(axis=0) / sizes.mean(axis=0))

    @cached_property
    def grid(self) -> Floats:
        """Values that repeat lie on a grid, if only one of days over 365."""
        gaps, upper = np.diff(self._sizes, axis=1), self._sizes[:, 1:]
        repeat = ((gaps == 0) & (upper > 0)).sum(axis=1) > len(self.filled) / 10
        closest = gaps.min(axis=1, where=gaps > EXACT * upper, initial=np.inf)
        return np.maximum(self.step, np.where(repeat, closest, 0))

    @cached_property
    def spread(self) -> Floats:
        """A column that follows from those before it agrees when they do, so only its own part counts."""
        known = np.column_stack([np.ones(len(self.filled)), self.filled])
        own = np.abs(np.diagonal(np.linalg.qr(known[:: max(len(known) // 512, 1)], "r")))
        return np.pad(own[1:] / own[0], (0, known.shape[1] - len(own)))

    def shares(self, values: Floats) -> tuple[Floats, Floats]:
        """The share of rows that are as large as these, and that equal them beyond one repetition."""
        pairs = list(zip(self._sizes, np.abs(values).T, strict=True))
        below, within = (
            np.column_stack([sizes.searchsorted(own, side) for sizes, own in pairs])
            for side in ("left", "right")
        )
        count = self._sizes.shape[1]
        beyond = np.minimum(self._sizes[:, -2] / np.abs(values), 1)  # a Pareto tail, past the other rows
        return (1 - below / count) * np.where(beyond > 0, beyond, 1), (within - below - 2) / count


def zero_filled(values: Floats) -> Floats:
    """With 0 where there is no finite number."""
    return np.where(np.isfinite(values), values, 0)


def sums_above(values: Floats | Flags) -> Floats:
    """Row i is the sum of the rows before i. There is one more row, for the sum of all."""
    sums = np.zeros((len(values) + 1, values.shape[1]))
    np.cumsum(values, axis=0, out=sums[1:])
    return sums


def tolerance(size: Floats, step: Floats, terms: Floats | Indices) -> Floats:
    """How far a total may be from the sum of its terms, which may have been rounded afterwards."""
    return np.asarray(_ROUNDED * size + step * np.sqrt(terms + 1) / 2 * (size > 10 * step * terms))


def label_factor(other_named_rows: int) -> float:
    """What a label such as "total" multiplies a chance by. It shows less where rows of data have it too."""
    return max(1, 10 * other_named_rows) / _NAMED


def end_factor(row: int, count: int) -> float:
    """The same for a place near a table's end. The very last row is where a summary is expected."""
    return 0.2 if row == count - 1 else END_ROWS


def _steps(sample: Floats) -> Floats:
    """The grid that most of each column's values lie on, such as 0.01 or 50."""
    units = 10.0 ** np.arange(-12, 7)
    multiples = np.abs(sample)[None] / units[:, None, None]
    off = np.abs(multiples - np.rint(multiples)) > 1e-15 * multiples
    fits = 2 * off.sum(axis=1) <= (multiples[0] > 0).sum(axis=0) - 1
    place = np.maximum(fits.sum(axis=0) - 1, 0)
    columns = np.arange(sample.shape[1])
    chosen = np.minimum(np.rint(multiples[place, :, columns]), 2**53)
    whole = np.where(off[place, :, columns], 0, chosen).astype(np.int64)
    return np.asarray(units[place] * np.maximum(np.gcd.reduce(whole, axis=1), 1))
