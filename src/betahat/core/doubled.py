"""Matrices of double-doubles, and the sparse maps that act on them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from betahat.core import _kernels
from betahat.core.arrays import Doubled, Floats, Indices


def doubled(values: Floats) -> Doubled:
    out = np.zeros((2, *values.shape))
    out[0] = values
    return out


def transposed(matrix: Doubled) -> Doubled:
    return np.ascontiguousarray(matrix.transpose(0, 2, 1))


def difference(a: Floats, b: Floats) -> Doubled:
    """a - b without rounding (Knuth's two-sum)."""
    hi = a - b
    part = hi - a
    return np.array([hi, (a - (hi - part)) - (b + part)])


def rational(value: Iterable[float], exponent: int = 0) -> Fraction:
    """A double-double times 2**exponent.

    Sums of squares are kept so: their differences are exact, and none overflows.
    """
    (a, b), (c, d) = map(float.as_integer_ratio, value)
    top, bottom = a * d + c * b, b * d
    return Fraction(top << exponent, bottom) if exponent >= 0 else Fraction(top, bottom << -exponent)


def rounded(value: Fraction) -> float:
    """The nearest float64, or an infinity."""
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def square_root(value: Fraction, divisor: float = 1) -> float:
    """sqrt(value / divisor), also where the square lies outside float64."""
    top, bottom = value.as_integer_ratio()
    half = (top.bit_length() - bottom.bit_length()) // 2
    scaled = top / (bottom << 2 * half) if half >= 0 else (top << -2 * half) / bottom
    return math.ldexp(math.sqrt(scaled / divisor), half)


def lengths(vectors: Floats) -> Floats:
    """The Euclidean norm of each column, also where its square lies outside float64."""
    _kernels.lengths(vectors, norms := np.empty(vectors.shape[1]))
    return norms


class Sparse(NamedTuple):
    """A matrix with `height` rows, as a list of its entries. Repeated places add up."""

    height: int
    rows: Indices
    columns: Indices
    values: Doubled

    @classmethod
    def of(cls, matrix: Doubled) -> Sparse:
        rows, columns = (np.ascontiguousarray(places) for places in np.nonzero(matrix[0]))
        return cls(matrix.shape[1], rows, columns, np.ascontiguousarray(matrix[:, rows, columns]))

    @classmethod
    def diagonal(cls, values: Floats) -> Sparse:
        places = np.arange(len(values))
        return cls(len(values), places, places, doubled(values))

    def transposed(self, height: int) -> Sparse:
        return Sparse(height, self.columns, self.rows, self.values)

    def plus(self, rows: Indices, columns: Indices, values: Doubled) -> Sparse:
        return Sparse(
            self.height,
            np.concatenate([self.rows, rows]),
            np.concatenate([self.columns, columns]),
            np.concatenate([self.values, values], axis=1),
        )

    def pick(self, chosen: Indices) -> Sparse:
        """The chosen rows, in that order."""
        place = np.full(self.height, -1)
        place[chosen] = np.arange(len(chosen))
        entries = np.flatnonzero(place[self.rows] >= 0)
        return Sparse(
            len(chosen), place[self.rows[entries]], self.columns[entries], self.values.take(entries, 1)
        )

    def rescaled(self, row_exponents: Indices, column_exponents: Indices) -> Sparse:
        """The same map between vectors that are held as multiples of these powers of two."""
        exponents = column_exponents[self.columns] - row_exponents[self.rows]
        return Sparse(self.height, self.rows, self.columns, np.ldexp(self.values, exponents))

    def times(self, right: Doubled, onto: Doubled | None = None) -> Doubled:
        """M @ right, added to `onto` in place where that is given."""
        out = np.zeros((2, self.height, right.shape[2])) if onto is None else onto
        _kernels.multiply(out, self, right)
        return out

    def around(self, middle: Doubled, onto: Doubled | None = None) -> Doubled:
        """M @ middle @ M' for a symmetric `middle`, added to `onto` in place where that is given."""
        out = np.zeros((2, self.height, self.height)) if onto is None else onto
        _kernels.congruence(out, self, middle)
        return out
