"""Wald tests, in Q's coordinates."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from html import escape
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Doubled, Flags, Floats
from betahat.core.block import CONSTANT, Block, Combinations
from betahat.core.doubled import Sparse, doubled, lengths, rounded, square_root
from betahat.core.gram import gram_of
from betahat.core.solve import PLAIN_CANCELLATION, Problem, solve
from betahat.covariance.covariance import Covariance
from betahat.inference.distributions import f_tail
from betahat.model.model import Model
from betahat.terminal import printable


@dataclass(frozen=True)
class Test:
    """The result of a test. `df` is a pair for F, and one number for t and chi-square.

    Where the test does not exist, `statistic` and `p` are NaN and `note` says why. Beside an interaction,
    `where` gives the values of the other variables at which the `hypothesis` holds, and ends it.

    >>> import betahat as bh
    >>> fit = bh.ols("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [2.1, 3.9, 6.2, 7.8, 10.1]})
    >>> fit.test("x = 2")
    x = 2: F(1, 3) = 0.02804, p = 0.878
    """

    __test__ = False  # not a test for pytest to collect

    statistic: float
    df: tuple[float, float] | float
    p: float
    distribution: str = "F"  # "F", "chi2", "t" or "z"
    hypothesis: str = field(default="", compare=False)
    note: str = ""
    where: str = field(default="", compare=False)

    def __str__(self) -> str:
        return self._result() + (f" ({printable(self.where)})" if self.where and not self.note else "")

    def _result(self) -> str:
        df = ", ".join(f"{part:,.0f}" if part == int(part) else f"{part:.1f}" for part in self._finite_df())
        name = f"{self.distribution}({df})" if df else self.distribution
        p = "p < 1e-300" if self.p < 1e-300 else f"p = {self.p:.3g}"
        statistic = f"{self.statistic:,.0f}" if 1e4 <= abs(self.statistic) < 1e10 else f"{self.statistic:.4g}"
        return printable(self.note) if math.isnan(self.statistic) else f"{name} = {statistic}, {p}"

    def __eq__(self, other: object) -> bool:
        """A test that does not exist equals its twin. The method that newer Pythons write would deny it."""
        return isinstance(other, Test) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"{printable(self.hypothesis)}: {self._result()}" if self.hypothesis else str(self)

    def _repr_html_(self) -> str:
        return f"<code>{escape(repr(self))}</code>"

    def _finite_df(self) -> list[float]:
        return [
            part for part in (self.df if isinstance(self.df, tuple) else [self.df]) if math.isfinite(part)
        ]


class Orthonormal(NamedTuple):
    """An orthonormal basis for some loadings, built in their order: basis = loadings @ change'."""

    basis: Floats
    change: Doubled
    kept: Flags  # which loadings are not combinations of those before them
    dependences: Floats

    @classmethod
    def of(cls, loadings: Doubled) -> Orthonormal:
        """Nearly parallel loadings, as of a polynomial's terms, are the same problem as collinear columns."""
        _, rank, q = loadings.shape
        if q <= rank and (sizes := lengths(loadings[0])).all():
            basis, triangle = np.linalg.qr(loadings[0] / sizes)
            if np.abs(triangle.diagonal()).min() > 1 / PLAIN_CANCELLATION:
                signs = np.sign(triangle.diagonal())
                change = np.linalg.inv(triangle * signs[:, None]).T
                if lengths(change.T).max() < PLAIN_CANCELLATION:  # float64 has kept 13 digits
                    return cls(
                        basis * signs, doubled(np.tril(change) / sizes), np.ones(q, bool), np.empty((0, q))
                    )
        products = [(), *((j,) for j in range(q))]
        block = Block(
            rank,
            [*loadings[0].T, *loadings[1].T],
            0,
            products,
            q + 1,
            [CONSTANT, *range(q)],
            lows=[(j, q + j) for j in range(q)],
        )
        solution = solve(gram_of(block), Problem.plain([*range(1, q + 1), 0], intercept=False))
        forms = Combinations(np.pad(solution.root, ((0, 0), (0, 0), (1, 0))), np.zeros(q + 1), exact=True)
        return cls(block.values(forms).T, solution.root, solution.kept, solution.dependences)

    def along(self, values: Doubled) -> Floats:
        """The estimates along the basis, from those along the loadings."""
        return np.asarray(Sparse.of(self.change).times(values[:, :, None])[0, :, 0])


def wald(covariance: Covariance, basis: Floats, z: Floats, hypothesis: str = "") -> Test:
    """That the estimates z along orthonormal loadings have mean zero."""
    q = basis.shape[1]
    chi2 = covariance.quadratic(basis, z)
    if math.isnan(chi2):
        return undefined(covariance, q, hypothesis, covariance.reason(basis))
    if covariance.small_sample is None:
        return f_test(chi2, q, covariance.df, hypothesis)
    eta = covariance.small_sample.df(basis)
    if math.isnan(eta):
        return undefined(
            covariance,
            q,
            hypothesis,
            f"CR2's degrees of freedom for {q} restrictions would take too long to find; "
            "CR3 has no such cost",
        )
    if eta <= q - 1:
        return undefined(covariance, q, hypothesis, f"CR2 leaves no degrees of freedom for {q} restrictions")
    return f_test(chi2 * (eta - q + 1) / eta, q, eta - q + 1, hypothesis)


def f_test(chi2: float, q: int, df: float, hypothesis: str = "") -> Test:
    if math.isinf(df):
        return Test(chi2, q, f_tail(chi2 / q, q, df), "chi2", hypothesis)
    return Test(chi2 / q, (q, df), f_tail(chi2 / q, q, df), "F", hypothesis)


def undefined(covariance: Covariance, q: int, hypothesis: str, reason: str) -> Test:
    note = f"The test does not exist, because {reason}."
    if math.isinf(covariance.df):
        return Test(math.nan, q, math.nan, "chi2", hypothesis, note)
    return Test(math.nan, (q, covariance.df), math.nan, "F", hypothesis, note)


def slopes_basis(model: Model) -> Floats:
    """The directions of Q that are orthogonal to a constant, where the columns span one."""
    identity = np.eye(model.solution.rank)
    if model.design.intercept or not model.columns_span_constant:
        return identity[:, int(model.design.intercept) :]
    constant = model.projection.q.totals(model.gram)[:, None]
    return np.linalg.qr(constant, mode="complete")[0][:, 1:]


def overall(model: Model, covariance: Covariance) -> Test:
    """That the columns explain nothing, beyond a constant or the fixed effects."""
    hypothesis = "all slopes are zero" if model.centred else "all coefficients are zero"
    if not model.df_model:
        return undefined(covariance, 0, hypothesis, "the model has no slopes")
    if covariance.meat is None and covariance.scale > 0:
        if model.known_sigma is None:
            return f_test(
                rounded(model.ess / model.rss * model.df_resid), model.df_model, covariance.df, hypothesis
            )
        ratio = square_root(model.ess) / model.sigma
        return f_test(ratio * ratio, model.df_model, math.inf, hypothesis)
    basis = slopes_basis(model)
    return wald(covariance, basis, model.solution.qty @ basis, hypothesis)
