"""Weighted least squares in rational arithmetic, as the judge of float64 answers.

Every float64 is a rational number, so the normal equations can be solved with no rounding at all. Results are
``Fraction``s, or NumPy object arrays of them; ``floats`` rounds them.

>>> fit = ols(design([1, 2, 3, 4]), [1, 3, 2, 5])
>>> fit.coef.tolist(), fit.rss
([Fraction(0, 1), Fraction(11, 10)], Fraction(27, 10))
>>> round(correct_digits([0.0, 1.1001], fit.coef), 1)
4.0
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

Rationals = NDArray[np.object_]

# Square roots and the HC row weights are cut to this many bits. Neither can move a variance by more than
# 2**-255 of itself, and exact sums of n fractions with n different denominators would take minutes.
BITS = 256
MOST_DIGITS = 17.0


def rationals(values: ArrayLike) -> Rationals:
    """The exact values of floats, integers, fractions or decimal text, in an array of the same shape."""
    array = np.asarray(values).astype(object)
    return np.array([Fraction(value) for value in array.flat], dtype=object).reshape(array.shape)


def floats(values: ArrayLike) -> NDArray[np.float64]:
    """The nearest float64 values."""
    return np.asarray(values).astype(np.float64)


def design(*parts: ArrayLike, intercept: bool = True) -> Rationals:
    """Columns and blocks of columns side by side, after a column of ones."""
    blocks = [rationals(part) for part in parts]
    ones = [rationals(np.ones(len(blocks[0])))] if intercept else []
    return np.column_stack(ones + blocks)


def powers(x: ArrayLike, degree: int) -> Rationals:
    """The columns x, x**2, ..., x**degree, with no rounding."""
    return np.column_stack([rationals(x) ** power for power in range(1, degree + 1)])


def dummies(labels: ArrayLike) -> NDArray[np.int64]:
    """An indicator for each level but the first in sorted order."""
    labels = np.asarray(labels)
    return (labels[:, None] == np.unique(labels)[1:]).astype(np.int64)


def correct_digits(actual: ArrayLike | Mapping[str, float], truth: ArrayLike) -> float:
    """The fewest correct significant digits in any entry: NIST's log relative error, held to 0 to 17.

    The error is absolute where the truth is zero. NaN and infinity have no correct digit.
    """
    got = floats(list(actual.values()) if isinstance(actual, Mapping) else actual)
    want = rationals(truth)
    if got.shape != want.shape:
        raise ValueError(f"Cannot compare shape {got.shape} with {want.shape}.")
    if not np.isfinite(got).all():
        return 0.0
    worst = max(abs(Fraction(a) - b) / (abs(b) or 1) for a, b in zip(got.flat, want.flat, strict=True))
    return max(0.0, -math.log10(max(float(min(worst, 1)), 10**-MOST_DIGITS)))


def sqrt(value: Fraction) -> Fraction:
    """The square root, to BITS bits."""
    return Fraction(math.isqrt(value.numerator * value.denominator << 2 * BITS), value.denominator << BITS)


def standard_errors(cov: Rationals) -> Rationals:
    """The square roots of the diagonal."""
    return np.array([sqrt(variance) for variance in cov.diagonal()], dtype=object)


@dataclass(frozen=True)
class ExactFit:
    """A fit of full rank. ``bread`` is (X'WX)^-1, and ``tss`` is centred if the columns span a constant."""

    x: Rationals
    y: Rationals
    weights: Rationals
    bread: Rationals
    coef: Rationals
    rss: Fraction
    tss: Fraction
    df_model: int
    df_resid: int

    @property
    def sigma(self) -> Fraction:
        return sqrt(self.rss / self.df_resid)

    @property
    def cov(self) -> Rationals:
        return self.bread * (self.rss / self.df_resid)

    @property
    def se(self) -> Rationals:
        return standard_errors(self.cov)

    @property
    def r2(self) -> Fraction:
        return 1 - self.rss / self.tss

    @property
    def f(self) -> Fraction:
        return ((self.tss - self.rss) / self.df_model) / (self.rss / self.df_resid)

    @cached_property
    def residuals(self) -> Rationals:
        return self.y - self.x @ self.coef

    @cached_property
    def leverage(self) -> Rationals:
        return self.weights * ((self.x @ self.bread) * self.x).sum(axis=1)

    def hc(self, kind: str) -> Rationals:
        """The covariance "HC0", "HC1", "HC2" or "HC3" of MacKinnon and White (1985)."""
        power = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}[kind]
        omega = (self.weights * self.residuals) ** 2 / (1 - self.leverage) ** power
        meat = _gram(self.x, np.array([_cut(value) for value in omega], dtype=object))
        correction = Fraction(len(self.y), self.df_resid) if kind == "HC1" else 1
        return self.bread @ meat @ self.bread * correction

    def cr1(self, clusters: ArrayLike) -> Rationals:
        """The one-way cluster covariance, times G/(G-1) * (n-1)/(n-k)."""
        clusters = np.asarray(clusters)
        scores = self.x * (self.weights * self.residuals)[:, None]
        sums = np.array([scores[clusters == label].sum(axis=0) for label in np.unique(clusters)])
        correction = Fraction(len(sums), len(sums) - 1) * Fraction(len(self.y) - 1, self.df_resid)
        return self.bread @ (sums.T @ sums) @ self.bread * correction


def ols(x: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None) -> ExactFit:
    """Regress y on the columns of the n-by-k matrix x, with positive precision weights. Adds no intercept."""
    x, y = rationals(x), rationals(y)
    n, k = x.shape
    ones = rationals(np.ones(n))
    w = ones if weights is None else rationals(weights)
    gram = _gram(np.column_stack([x, y, ones]), w)
    xy, x1, yy, y1, total = gram[:k, k], gram[:k, -1], gram[k, k], gram[k, -1], gram[-1, -1]
    bread = _inverse(gram[:k, :k])
    coef = bread @ xy
    spans_constant = bool(x1 @ bread @ x1 == total)
    tss = yy - y1**2 / total if spans_constant else yy
    return ExactFit(x, y, w, bread, coef, yy - coef @ xy, tss, k - spans_constant, n - k)


def _gram(z: Rationals, weights: Rationals) -> Rationals:
    """Z'WZ, summed in integers: a sum of fractions pays for a greatest common divisor at every step."""
    (left, left_unit), (right, right_unit) = _integers(z), _integers(weights)
    return (left.T @ (left * right[:, None])) * (left_unit**2 * right_unit)


def _integers(values: Rationals) -> tuple[Rationals, Fraction]:
    """Whole numbers, and the unit in which they count."""
    common = math.lcm(*{value.denominator for value in values.flat})
    whole = [value.numerator * (common // value.denominator) for value in values.flat]
    return np.array(whole, dtype=object).reshape(values.shape), Fraction(1, common)


def _inverse(gram: Rationals) -> Rationals:
    """Gauss-Jordan elimination. In a Gram matrix a zero pivot means a dependent column: no row swaps."""
    k = len(gram)
    work = np.hstack([gram, rationals(np.eye(k))])
    for j in range(k):
        if work[j, j] == 0:
            raise ValueError(f"Column {j} depends on the columns before it.")
        row = work[j] / work[j, j]
        work -= np.outer(work[:, j], row)
        work[j] = row
    return work[:, k:]


def _cut(value: Fraction) -> Fraction:
    """A nearby fraction of BITS bits whose denominator is a power of two."""
    unit = Fraction(2) ** (value.numerator.bit_length() - value.denominator.bit_length() - BITS)
    return round(value / unit) * unit
