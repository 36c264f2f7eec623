"""How the estimates would vary over repeated samples, in theory."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from betahat.arguments import Seed, checked_real
from betahat.core.arrays import Floats
from betahat.errors import RequestError
from betahat.inference.distributions import t_critical
from betahat.present.page import Displayed, Page

if TYPE_CHECKING:
    from betahat.planning.joint_distribution import JointDistribution


@dataclass(frozen=True, repr=False, eq=False)
class SamplingDistribution(Displayed):
    """The joint distribution of a fit's estimates. A coefficient without a standard error has NaN.

    >>> round(float(fit.sampling_distribution().corr[0, 1]), 3)
    -0.999
    """

    _joint: JointDistribution

    @property
    def mean(self) -> dict[str, float]:
        """The centre of each coefficient's distribution, which is its estimate."""
        return dict(zip(self._joint.model.names, self._joint.estimates.values.tolist(), strict=True))

    @property
    def se(self) -> dict[str, float]:
        """Each coefficient's standard error."""
        return dict(zip(self._joint.model.names, self._joint.estimates.se.tolist(), strict=True))

    @property
    def cov(self) -> Floats:
        """The covariance matrix, in design order."""
        return self._joint.estimates.matrix()

    @property
    def corr(self) -> Floats:
        """The correlation matrix, in design order."""
        return self._joint.correlation.copy()

    def marginal(self, term: str) -> Any:
        """One coefficient, as a frozen scipy.stats distribution: t, or normal where sigma is known.

        >>> slope = fit.sampling_distribution().marginal("flipper_length_mm")
        >>> [round(float(end), 2) for end in slope.interval(0.95)]
        [34.66, 46.75]
        """
        return self._joint.marginal(term)

    def ellipse(self, a: str, b: str, level: float = 0.95) -> Floats:
        """The boundary of the joint confidence region of two coefficients, as a closed curve of (a, b) rows.

        >>> fit.sampling_distribution().ellipse("flipper_length_mm", "species[T.Gentoo]").shape
        (361, 2)
        """
        return self._joint.ellipse(a, b, level)

    def sigma_interval(self, level: float = 0.95) -> tuple[float, float]:
        """The chi-square interval for sigma. It assumes independent normal errors of equal variance.

        >>> [round(end) for end in fit.sampling_distribution().sigma_interval()]
        [349, 406]
        """
        return self._joint.sigma_interval(level)

    def sample(self, n: int, seed: Seed = None) -> Floats:
        """Draws from the normal distribution with `mean` and `cov`, one in each row.

        >>> fit.sampling_distribution().sample(1000, seed=1).shape
        (1000, 4)
        """
        return self._joint.sample(n, seed)

    def _page(self) -> Page:
        from betahat.present.pages.distribution import distribution_page

        return distribution_page(self._joint)


def interval(estimate: float, se: float, df: float, level: float = 0.95) -> tuple[float, float]:
    """The confidence interval behind a printed estimate and standard error. For z, `df` is infinite.

    >>> [round(end, 2) for end in bh.interval(40.71, 3.07, df=338)]
    [34.67, 46.75]
    """
    estimate, se, df = checked_real(estimate, "estimate"), checked_real(se, "se"), checked_real(df, "df")
    if not math.isfinite(estimate):
        raise RequestError(f"estimate must be finite, not {estimate}.")
    if not 0 <= se < math.inf:
        raise RequestError(f"se must be finite and zero or more, not {se}.")
    if not df > 0:
        raise RequestError(f"df must be positive, or math.inf for a normal interval, not {df:g}.")
    half = float(t_critical(level, df)) * se
    return estimate - half, estimate + half
