"""Matrices of double-doubles, and the sparse maps that act on them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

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


def rational(value: Doubled, exponent: int = 0) -> Fraction:
    """value * 2**exponent. Sums of squares are kept so: their differences are exact, and none overflows."""
    (a, b), (c, d) = (part.as_integer_ratio() for part in value.tolist())
    return Fraction((a * d + c * b) << max(exponent, 0), (b * d) << max(-exponent, 0))


def rounded(value: Fraction) -> float:
    """The nearest float64, or an infinity."""
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def square_root(value: Fraction, divisor: float = 1) -> float:
    """sqrt(value / divisor), also where the square lies outside float64."""
    top, bottom = value.numerator, value.denominator
    half = (top.bit_length() - bottom.bit_length()) // 2
    scaled = (top << max(-2 * half, 0)) / (bottom << max(2 * half, 0))
    return math.ldexp(math.sqrt(scaled / divisor), half)


def lengths(vectors: Floats) -> Floats:
    """The Euclidean norm of each column, also where its square lies outside float64."""
    peak = np.maximum(np.abs(vectors).max(axis=0, initial=0), np.finfo(float).tiny)
    scaled = vectors / peak
    norms: Floats = peak * np.sqrt(np.einsum("ij,ij->j", scaled, scaled))
    return norms


@dataclass(frozen=True)
class Sparse:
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
        _kernels.multiply(out, self.rows, self.columns, self.values, np.ascontiguousarray(right))
        return out

    def around(self, middle: Doubled, onto: Doubled | None = None) -> Doubled:
        """M @ middle @ M' for a symmetric `middle`, added to `onto` in place where that is given."""
        out = np.zeros((2, self.height, self.height)) if onto is None else onto
        if len(self.rows) > 3 * self.height:  # two products now cost less than every pair of entries
            return self.times(transposed(self.times(middle)), out)
        _kernels.congruence(out, self.rows, self.columns, self.values, middle)
        return out
