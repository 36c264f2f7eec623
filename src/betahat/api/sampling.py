"""How the estimates would vary over repeated samples: in theory, and by simulation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from betahat.core.arrays import Floats
from betahat.present.page import Displayed, Page

if TYPE_CHECKING:
    from betahat.api.fit import Fit
    from betahat.plan.arguments import Seed
    from betahat.plan.distribution import Joint


@dataclass(frozen=True, repr=False, eq=False)
class SamplingDistribution(Displayed):
    """The joint distribution of a fit's estimates. A coefficient without a standard error has NaN.

    >>> round(float(fit.sampling_distribution().corr[0, 1]), 3)
    -0.999
    """

    _joint: Joint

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
        return self._joint.matrix()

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
        from betahat.present.distribution import distribution_page

        return distribution_page(self._joint)


def sampling_distribution(self: Fit) -> SamplingDistribution:
    """How the estimates would vary together over repeated samples, under this fit's covariance.

    >>> print(fit.sampling_distribution())
    Sampling distribution of the coefficients for body_mass_g
    ...
    """
    from betahat.plan.distribution import Joint

    model = replace(self._model, rows="a sampling distribution keeps none")
    return SamplingDistribution(Joint(model, self._covariance))


def simulate_fit(*args):
    raise NotImplementedError


def simulate(*args):
    raise NotImplementedError
