"""Least squares from a Gram matrix, in double-double and in formula order, with the rank rule."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import numpy as np

from betahat.caching import cached_property
from betahat.core import _kernels
from betahat.core._kernels import EXACT_FIT, GRAM_ERROR
from betahat.core.arrays import Doubled, Flags, Floats, Indices
from betahat.core.doubled import Sparse, doubled, lengths, rational, square_root
from betahat.core.gram import Gram
from betahat.core.threads import ordered_map

# The rank rule: column j is aliased when |leftover| <= precision * (|x_j| + sum |c_i| |x_i|), where c
# regresses it on the kept columns before it. True dependences measure 1e-14 or less on that ratio,
# and valid hard columns (Filip, a quartic in calendar years, Unix seconds) 1e-11 or more.
FLOAT64_TOLERANCE = 1e-13
FLOAT32_TOLERANCE = 2.0**-23

# Row-wise sums that cancel by less than this factor keep 13 digits in plain float64.
PLAIN_CANCELLATION = 1e3

_STEP = 128  # pivots finished between rounds of threads, and between chances for Ctrl-C


@dataclass(frozen=True)
class Problem:
    """The columns of a regression in terms of a Gram matrix's raw columns. The last is the response."""

    coding: Sparse
    carriers: int  # how many leading columns add up to the constant; 0 where none do
    tolerance: Floats  # of each column, for the rank rule

    @classmethod
    def plain(cls, raw: list[int], intercept: bool) -> Problem:
        """Raw columns as they are. With an intercept, the constant comes first."""
        k = len(raw)
        tolerance = np.full(k, FLOAT64_TOLERANCE)
        return cls(Sparse(k, np.arange(k), np.array(raw), doubled(np.ones(k))), intercept, tolerance)

    def pick(self, chosen: Indices) -> Problem:
        """The regression of the last chosen column on the others."""
        leading = np.array_equal(chosen[:-1][: self.carriers], np.arange(self.carriers))
        return Problem(self.coding.pick(chosen), self.carriers * leading, self.tolerance[chosen])

    def after_constant(self) -> Problem:
        """With an intercept in front, whether or not it had one."""
        old, first = self.coding, np.zeros(1, np.int64)
        coding = Sparse(old.height + 1, old.rows + 1, old.columns, old.values).plus(
            first, first, doubled(np.ones(1))
        )
        return Problem(coding, 1, np.append(FLOAT64_TOLERANCE, self.tolerance))


@dataclass(frozen=True)
class Solution:
    """The solve's results, in the data's own units. Aliased columns have zeros."""

    kept: Flags
    beta: Doubled
    root: Doubled  # F, rank by k: the columns of sqrt(W) X F' are orthonormal, so inv(X'WX) = F'F
    rss: Fraction
    qty: Floats  # the response along each of those orthonormal columns
    dependences: Floats  # one row per aliased column: the combination of columns that vanishes
    norms: Floats  # of each column and the response
    spreads: Floats  # the same, about their origins
    amplification: Floats  # how many times larger its terms are than each orthonormal column
    bulk: float  # the sum of the norms of the residual's terms
    error: Floats  # a bound on what the Gram matrix's rounding does to each coefficient
    in_range: bool = True  # whether float64 can hold every coefficient

    @property
    def rank(self) -> int:
        return len(self.qty)

    @property
    def most_amplified(self) -> float:
        return max([0.0, *self.amplification.tolist()])

    @cached_property
    def unit_se(self) -> Floats:
        """The square root of the diagonal of inv(X'WX)."""
        return lengths(self.root[0])

    @cached_property
    def residual_norm(self) -> float:
        return square_root(self.rss)

    @property
    def exact(self) -> bool:
        """Whether the residuals are within the rounding of the response, or of the Gram matrix."""
        return self.residual_norm <= max(EXACT_FIT * self.norms.item(-1), math.sqrt(GRAM_ERROR) * self.bulk)


def solve(gram: Gram, problem: Problem) -> Solution:
    """Regress the last column of the problem on the others."""
    coding, k = problem.coding, problem.coding.height - 1
    # Columns keep their origins only where the model has the means to take them back: carriers.
    summed = coding if problem.carriers else about_origins(coding, gram.origin)
    work = np.zeros((2, k + 1, k + 1))
    solver = _kernels.Solver(
        work, gram.matrix, gram.origin, gram.exponent, coding, summed, problem.carriers, problem.tolerance
    )
    for first in range(0, k + 1, _STEP):  # the split changes no bit
        solver.settle(first, last := min(first + _STEP, k + 1))
        if later := range(last, k + 1, _STEP // 2):
            list(ordered_map(partial(solver.reduce, first, last, later.step), later))

    rank, zeros = solver.rank(), np.zeros
    kept, beta, dependences = zeros(k, bool), zeros((2, k)), zeros((k - rank, k))
    root = np.ndarray((2, rank, k), float, work)  # `finish` packs it into the start of the work
    qty, amplification, norms, spreads, error = zeros(rank), zeros(rank), zeros(k + 1), zeros(k + 1), zeros(k)
    hi, lo, exponent, bulk, in_range = solver.finish(
        kept, beta, root, qty, dependences, norms, spreads, amplification, error
    )
    rss = rational((hi, lo), exponent)
    return Solution(
        kept, beta, root, rss, qty, dependences, norms, spreads, amplification, bulk, error, in_range
    )


def column_norms(gram: Gram, coding: Sparse) -> Floats:
    """The weighted length of each column, about zero."""
    _kernels.column_norms(gram.matrix, gram.origin, gram.exponent, coding, norms := np.empty(coding.height))
    return norms


def about_origins(coding: Sparse, origin: Floats) -> Sparse:
    """The same columns in terms of raw columns that have had their origins subtracted."""
    if not len(moved := origin[coding.columns].nonzero()[0]):
        return coding
    values = coding.values.take(moved, 1) * origin[coding.columns[moved]]  # exact: these entries are ones
    return coding.plus(coding.rows[moved], np.zeros_like(moved), values)
