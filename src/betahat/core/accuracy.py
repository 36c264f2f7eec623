"""How many digits of a solution hold, and the second pass that wins back the others."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from betahat.core import _kernels
from betahat.core._kernels import DOUBLED_ERROR, GRAM_ERROR, WANTED_ERROR
from betahat.core.arrays import Doubled, Floats, Indices
from betahat.core.doubled import Sparse, doubled, transposed
from betahat.core.gram import Gram
from betahat.core.solve import Problem, Solution, solve

_TAME = 100  # a column that cancels less than this gains nothing from one


def settle_digits(solution: Solution, rounding: Floats) -> tuple[Solution, float]:
    """Set to zero the coefficients that are nothing but rounding, and count the digits of the others.

    `rounding` is the relative error with which each column and the response were computed.
    """
    zero, worst = _kernels.judge(
        solution.beta,
        solution.root,
        solution.norms,
        solution.spreads,
        solution.error,
        rounding,
        solution.residual_norm,
    )
    if zero:
        solution = replace(solution, beta=solution.beta.copy())
        solution.beta[:, zero] = 0
    return solution, float(digits_within(worst))


def digits_within(error: Floats | float) -> Floats:
    """The digits that a relative error and the rounding to float64 leave, to a tenth, rounded down."""
    return np.asarray(np.maximum(np.floor(-10 * np.log10(error + 2.0**-52)) / 10, 0))


@dataclass(frozen=True)
class Refinement:
    """Replaces the columns that nearly cancel by what is left of them, as CholeskyQR2 does.

    The replacements are formed row by row in double-double and summed again. They are nearly
    orthogonal, so the second solve loses almost nothing.
    """

    first: Solution
    replaced: Indices  # the response is always the last
    combinations: Doubled  # one column per replacement, in terms of the columns and the response

    @classmethod
    def needed_by(cls, first: Solution) -> Refinement | None:
        """None where the coefficients and their standard errors already hold 13 digits, or cannot gain."""
        if first.most_amplified <= _TAME and first.bulk <= _TAME * first.residual_norm:
            return None
        if (
            (first.error <= WANTED_ERROR * np.maximum(np.abs(first.beta[0]), np.finfo(float).tiny)).all()
            and GRAM_ERROR * (first.amplification @ first.amplification) <= WANTED_ERROR
            and GRAM_ERROR**0.5 * first.bulk <= WANTED_ERROR**0.5 * first.residual_norm
        ):
            return None
        k, cancelling = len(first.kept), first.amplification > _TAME
        combinations = np.zeros((cancelling.sum() + 1, k + 1))
        combinations[:-1, :k] = first.root[0, cancelling]
        combinations[-1] = np.append(-first.beta[0], 1)
        return cls(first, np.append(np.flatnonzero(first.kept)[cancelling], k), doubled(combinations.T))

    def finish(self, gram: Gram, problem: Problem, added: list[int]) -> Solution:
        """Solve again from a Gram matrix that holds the replacements as raw columns `added`."""
        first, k = self.first, len(self.first.kept)
        stay = np.setdiff1d(np.flatnonzero(first.kept), self.replaced)
        coding = problem.coding.pick(stay)
        coding = Sparse(k + 1, stay[coding.rows], coding.columns, coding.values)
        coding = coding.plus(self.replaced, np.array(added), doubled(np.ones(len(added))))
        second = solve(gram, Problem(coding, problem.carriers, np.zeros(k + 1)))
        if not np.array_equal(second.kept, first.kept):
            return first

        basis = np.eye(k)
        basis[self.replaced[:-1]] = self.combinations[0, :k, :-1].T
        back = Sparse.of(doubled(basis.T))
        beta = back.times(second.beta[:, :, None], doubled(first.beta[0, :, None]))[:, :, 0]
        return replace(
            first,
            beta=beta,
            root=transposed(back.times(transposed(second.root))),
            rss=second.rss,
            bulk=second.bulk + DOUBLED_ERROR / GRAM_ERROR**0.5 * first.bulk,
            error=second.error @ np.abs(basis),
        )
