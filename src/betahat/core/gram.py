"""The Gram matrix Z'WZ in double-double, for a constant, the predictors and the response. Two of them add."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from betahat.caching import cached_property
from betahat.core.arrays import Doubled, Floats, Indices
from betahat.core.block import Block
from betahat.core.doubled import Sparse, difference, doubled, rational

# Columns and weights within 2^-200 to 2^200 need no scaling: no product of three, nor its low part,
# leaves float64. Past 2^1010 a column's own coefficient would.
UNSCALED = 200
_WIDEST = 1010


class UnusableColumnError(Exception):
    """A kept row holds an infinity, a NaN or a negative weight, or else a product is outside float64."""


@dataclass(frozen=True)
class Gram:
    """`gram` is the Gram matrix of the columns sqrt(w) * (z - origin) / 2**exponent."""

    keys: tuple[Hashable, ...]
    matrix: Doubled
    origin: Floats
    exponent: Indices

    @cached_property
    def places(self) -> dict[Hashable, int]:
        return {key: place for place, key in enumerate(self.keys)}

    def product(self, i: int, j: int) -> Fraction:
        """The weighted sum of products of two raw columns, about their origins."""
        return rational(self.matrix[:, i, j].tolist(), self.exponent.item(i) + self.exponent.item(j))

    def product_about_zero(self, i: int, j: int) -> Fraction:
        a, b = Fraction(self.origin[i]), Fraction(self.origin[j])
        return self.product(i, j) + a * self.product(0, j) + b * (self.product(0, i) + a * self.product(0, 0))

    def mean(self, i: int) -> float:
        return float(Fraction(self.origin[i]) + self.product(0, i) / self.product(0, 0))

    def centred_squares(self, i: int) -> Fraction:
        return max(self.product(i, i) - self.product(0, i) ** 2 / self.product(0, 0), Fraction(0))

    def about_zero(self) -> Floats:
        """The plain Gram matrix of the columns after the constant."""
        if not (self.origin.any() or self.exponent.any()):
            return self.matrix[0, 1:, 1:].copy()
        places, zeros = np.arange(len(self.keys)), np.zeros(len(self.keys), np.int64)
        return np.asarray(self._move(places, zeros.astype(float), zeros, None)[0, 1:, 1:])

    def pick(self, places: Sequence[int], keys: Sequence[Hashable]) -> Gram:
        """Of some columns, under new keys."""
        matrix = self.matrix.take(places, 1).take(places, 2)
        return Gram(tuple(keys), matrix, self.origin.take(places), self.exponent.take(places))

    def copy(self) -> Gram:
        return replace(self, matrix=self.matrix.copy())

    def merge(self, other: Gram) -> Gram:
        """Of both sets of rows. It may reuse this one's memory, so `copy` one that is kept."""
        if not other.matrix[0, 0, 0]:
            return self
        if not self.matrix[0, 0, 0]:
            return other.copy()
        if self._same_frame(other.keys, other.origin, other.exponent):
            Sparse.diagonal(np.ones(1)).times(other.matrix.reshape(2, 1, -1), self.matrix.reshape(2, 1, -1))
            return self
        keys = (*self.keys, *(key for key in other.keys if key not in self.places))
        place = {key: j for j, key in enumerate(keys)}
        ours, theirs = np.arange(len(self.keys)), np.array([place[key] for key in other.keys])
        origin, exponent = self._common_frame(other, theirs, len(keys))
        matrix = (
            self.matrix
            if self._same_frame(keys, origin, exponent)
            else self._move(ours, origin, exponent, None)
        )
        return Gram(keys, other._move(theirs, origin, exponent, matrix), origin, exponent)

    def _common_frame(self, other: Gram, theirs: Indices, width: int) -> tuple[Floats, Indices]:
        """Our origins where theirs are near them, otherwise none; and the larger of the exponents."""
        origin, exponent = np.zeros(width), np.full(width, -2 * _WIDEST)
        origin[: len(self.keys)] = self.origin
        origin[theirs[np.abs(other.origin - origin[theirs]) > np.abs(origin[theirs]) / 2]] = 0
        for part, places in ((self, np.arange(len(self.keys))), (other, theirs)):
            filled = (part.matrix[0].diagonal() != 0) | (part.origin != 0)
            np.maximum.at(exponent, places[filled], part.exponent[filled])
        return origin, np.where(exponent == -2 * _WIDEST, 0, exponent)

    def _same_frame(self, keys: tuple[Hashable, ...], origin: Floats, exponent: Indices) -> bool:
        return self.keys == keys and bool((self.origin == origin).all() and (self.exponent == exponent).all())

    def _move(self, places: Indices, origin: Floats, exponent: Indices, onto: Doubled | None) -> Doubled:
        """Re-base: z - new origin = (z - old origin) + (old - new) * constant."""
        filled = np.flatnonzero(self.matrix[0].diagonal())
        shift = difference(self.origin, origin[places])
        moved = np.flatnonzero(shift[0])
        change = Sparse(len(origin), places[filled], filled, doubled(np.ones(len(filled))))
        change = change.plus(places[moved], np.zeros_like(moved), shift.take(moved, 1))
        return change.rescaled(exponent, self.exponent).around(self.matrix, onto)


def gram_of(block: Block) -> Gram:
    """Read a block once. Only one with columns near the ends of float64 is read again, scaled."""
    gram, bits, finite = _accumulate(block, ())
    if bits is None:
        if block.mask().keep.any():
            raise UnusableColumnError
        return gram
    needed = [sum(map(bits.__getitem__, operands)) for operands in block.products]
    needed.append(bits[block.weight] // 2 * 2 if block.weight >= 0 else 0)
    if UNSCALED < (widest := max(map(abs, needed))) <= _WIDEST:
        gram, _, finite = _accumulate(block, needed)
    if widest > _WIDEST or not finite:
        raise UnusableColumnError
    return gram


def _accumulate(block: Block, exponents: Sequence[int]) -> tuple[Gram, list[int] | None, bool]:
    """With each product, and last the weights, divided by these powers of two.

    Also gives the exponent of each input's largest size, if all are usable; and whether the sums are finite.
    """
    width = len(block.keys)
    matrix, origin, exponent = np.zeros((2, width, width)), np.zeros(width), np.empty(width, np.int64)
    rows, mask = block.start_pass()
    mask.fingerprint, mask.log_weight, bits, finite = rows.summarise(
        exponents, matrix, origin, exponent, mask.keep, mask.dropped, mask.ranges
    )
    return Gram(tuple(block.keys), matrix, origin, exponent), bits, finite
