"""The joint distribution of the estimates, as the fit estimates it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.arguments import checked_count, checked_level, checked_seed
from betahat.caching import cached_property
from betahat.core.arrays import Floats
from betahat.core.doubled import lengths
from betahat.covariance.covariance import Covariance
from betahat.errors import RequestError
from betahat.inference.estimates import Estimates
from betahat.inference.known_df import without_rows
from betahat.inference.lookup import column_of
from betahat.inference.wald import Orthonormal, wald
from betahat.model.model import Model

MOST_VALUES = 100_000_000  # in any one array of draws or of a design: 800 MB

_BOUNDARY_POINTS = 361
_ROUNDING = 1e-10  # an eigenvalue of the meat this far below zero, beside the largest, is zero


def need_noise(
    model: Model, what: str, remedy: str = "Fit more rows, or give a known sigma: bh.ols(..., sigma=)."
) -> None:
    if not model.sigma > 0:
        why = "is exact" if model.df_resid else "has no residual degrees of freedom"
        raise RequestError(f"{what} needs the size of the errors, and this fit {why}. {remedy}")


def sigma_factors(df: float, level: float) -> tuple[float, float]:
    """The ends of the chi-square interval for a standard deviation, as multiples of its estimate."""
    from scipy.special import gammainccinv, gammaincinv

    tail = (1 - checked_level(level)) / 2
    if math.isinf(df):
        return 1.0, 1.0
    return math.sqrt(df / 2 / gammainccinv(df / 2, tail)), math.sqrt(df / 2 / gammaincinv(df / 2, tail))


@dataclass(frozen=True)
class JointDistribution:
    model: Model
    covariance: Covariance

    def __post_init__(self) -> None:
        need_noise(self.model, "A sampling distribution")

    def __reduce__(self) -> tuple[type[JointDistribution], tuple[Model, Covariance]]:
        """A pickle holds no rows."""
        model = self.model
        return JointDistribution, (
            model.without_rows("a pickle has none"),
            without_rows(model, self.covariance),
        )

    @cached_property
    def estimates(self) -> Estimates:
        return Estimates.coefficients(self.model, self.covariance)

    @cached_property
    def correlation(self) -> Floats:
        """From loadings of unit variance, since the covariances themselves may lie outside float64."""
        found = self.estimates
        matrix = replace(found, loadings=found.loadings / np.where(found.se > 0, found.se, 1)).matrix()
        np.fill_diagonal(matrix, np.where(np.isnan(found.se), np.nan, 1))
        return matrix

    def _column(self, term: str) -> int:
        """One that has a standard error."""
        j = column_of(self.model, term)
        if math.isnan(self.estimates.se[j]):
            aliased = not self.model.solution.kept[j]
            reason = "it is aliased" if aliased else self.covariance.reason(self.estimates.loadings[:, [j]])
            raise RequestError(f"{self.model.names[j]} has no sampling distribution, because {reason}.")
        return j

    def marginal(self, term: str) -> Any:
        from scipy import stats

        j, found = self._column(term), self.estimates
        centre, se, df = float(found.values[j]), float(found.se[j]), float(found.df[j])
        return stats.norm(loc=centre, scale=se) if math.isinf(df) else stats.t(df, loc=centre, scale=se)

    def ellipse(self, a: str, b: str, level: float) -> Floats:
        """The pairs of values at which the Wald test of both has p = 1 - level."""
        level, pair = checked_level(level), [self._column(a), self._column(b)]
        if pair[0] == pair[1]:
            raise RequestError(f"An ellipse needs two different coefficients, but both are {a!r}.")
        span = Orthonormal.of(self.model.solution.root[:, :, pair])
        if not span.kept.all():
            raise RequestError(
                f"The estimates of {a} and {b} move together to every digit, so their ellipse is a line. "
                "Centre the columns."
            )
        meat = self.covariance.meat
        shape = np.eye(2) if meat is None else span.basis.T @ meat @ span.basis
        if (test := wald(self.covariance, span.basis, np.zeros(2))).note:
            raise RequestError(f"{a} and {b} have no joint confidence region. {test.note}")
        # Twice the quantile of F(2, df) has a closed form. CR2's test shrinks its statistic by df / (df + 1).
        square = -2 * math.log1p(-level)
        if isinstance(test.df, tuple):
            df = test.df[1]
            square = (df + (self.covariance.small_sample is not None)) * math.expm1(square / df)
        angles = np.linspace(0, 2 * np.pi, _BOUNDARY_POINTS)
        angles[-1] = 0
        circle = math.sqrt(square) * np.array([np.cos(angles), np.sin(angles)])
        along = self.covariance.scale * np.linalg.cholesky(shape) @ circle
        (first, _), (cross, second) = span.change[0]
        steps = np.column_stack([along[0] / first, (along[1] - along[0] / first * cross) / second])
        return np.asarray(self.estimates.values[pair] + steps)

    def sigma_interval(self, level: float) -> tuple[float, float]:
        model = self.model
        low, high = sigma_factors(model.df_resid if model.known_sigma is None else math.inf, level)
        return low * model.sigma, high * model.sigma

    def sample(self, n: int, seed: object) -> Floats:
        """Drawn in Q's coordinates, so that nearly collinear estimates keep their exact dependence."""
        found, exists = self.estimates, ~np.isnan(self.estimates.se)
        n = checked_count(n, "n", 1, MOST_VALUES // max(len(exists), 1))
        factor = self._factor(found.loadings * exists) * self.covariance.scale
        draws = np.random.default_rng(checked_seed(seed)).standard_normal((n, len(factor))) @ factor
        draws += np.where(exists, found.values, np.nan)
        return draws

    def _factor(self, loadings: Floats) -> Floats:
        """A matrix whose cross-product is loadings' meat loadings."""
        if self.covariance.meat is None or not loadings.any():
            return loadings
        basis = np.linalg.qr(loadings[:, lengths(loadings) > 0])[0]
        values, vectors = np.linalg.eigh(basis.T @ self.covariance.meat @ basis)
        if values[0] < -_ROUNDING * values[-1]:
            raise RequestError(
                f"There is no distribution to draw from, because {self.covariance.flat_reason}."
            )
        return np.asarray(np.sqrt(np.maximum(values, 0))[:, None] * (basis @ vectors).T @ loadings)
