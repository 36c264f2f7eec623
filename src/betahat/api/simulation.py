"""How the estimates vary over repeated samples, by simulation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from betahat.api.notices import warn
from betahat.arguments import Seed, checked_count, checked_level, checked_positive, checked_seed
from betahat.core.arrays import Floats
from betahat.covariance.kind import CovarianceKind
from betahat.covariance.kinds import Vcov, kind_of
from betahat.errors import RequestError
from betahat.frame.crossed import with_crossed
from betahat.inference.specification import Specification, with_vcov
from betahat.model.model import Model
from betahat.present.page import Displayed, Page
from betahat.present.result_frames import Table, make_table
from betahat.sources import Flavour, open_source
from betahat.sources.xy import with_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from betahat.planning.simulation.noise import Errors
    from betahat.planning.simulation.samples import Samples


@dataclass(frozen=True, repr=False, eq=False)
class Simulation(Displayed):
    """Estimates from repeated samples, beside the theory. Dicts and columns are in design order.

    >>> print(fit.simulate(reps=1000, seed=1))
    Simulation: 1,000 samples of 342 rows
    ...
    """

    _samples: Samples
    _flavour: Flavour

    def _by_name(self, values: Floats) -> dict[str, float]:
        return dict(zip(self._samples.names, values.tolist(), strict=True))

    @property
    def draws(self) -> Floats:
        """The estimates, one sample in each row."""
        return self._samples.target + self._samples.deviations

    @property
    def standard_errors(self) -> Floats:
        """The standard errors that each sample's own fit reports."""
        return self._samples.se.copy()

    @property
    def target(self) -> dict[str, float]:
        """The true coefficients, or those of the best linear approximation to the true mean."""
        return self._by_name(self._samples.target)

    @property
    def theory_se(self) -> dict[str, float]:
        """The true standard deviation of each estimate, for independent errors of the variances drawn."""
        return self._by_name(self._samples.theory_se)

    @property
    def bias(self) -> dict[str, float]:
        """The average estimate less its target."""
        return self._by_name(self._samples.bias)

    @property
    def spread(self) -> dict[str, float]:
        """The standard deviation of the estimates."""
        return self._by_name(self._samples.spread)

    @property
    def mean_se(self) -> dict[str, float]:
        """The average of the reported standard errors."""
        return self._by_name(self._samples.mean_se)

    @property
    def coverage(self) -> dict[str, float]:
        """The share of samples whose interval holds the target."""
        return self._by_name(self._samples.coverage)

    @property
    def seed(self) -> int:
        """The seed that gives these draws again."""
        return self._samples.settings.seed

    @property
    def notes(self) -> list[str]:
        """Why each statistic that is NaN does not exist."""
        return list(self._samples.notes)

    def tidy(self) -> Table:
        """One row per coefficient.

        >>> fit.simulate(reps=100, seed=1).tidy().columns
        ['term', 'target', 'bias', 'spread', 'theory_se', 'mean_se', 'coverage']
        """
        names = ("target", "bias", "spread", "theory_se", "mean_se", "coverage")
        columns = {name: getattr(self._samples, name).copy() for name in names}
        return make_table({"term": list(self._samples.names)} | columns, self._flavour)

    def plot(self, term: str | None = None) -> Figure:
        """The estimates against their theory, and the first samples' intervals.

        It shows one coefficient, or else the first three, leaving out the intercept where there are others.

        >>> fit.simulate(reps=1000, seed=1).plot("flipper_length_mm").savefig("simulation.png")
        """
        from betahat.present.plots.simulation import simulation_picture

        return simulation_picture(self._samples, term)

    def _page(self) -> Page:
        from betahat.present.pages.simulation import simulation_page

        return simulation_page(self._samples)


def simulate(
    formula: str,
    data: Any,
    *,
    beta: Mapping[str, float] | Sequence[float] | None = None,
    sigma: float = 1.0,
    errors: Errors = "normal",
    mean: Any = None,
    weights: Any = None,
    counts: Any = None,
    vcov: Vcov = "classical",
    reps: int = 10_000,
    level: float = 0.95,
    seed: Seed = None,
) -> Simulation:
    """Draw `reps` responses for the predictors in `data`, fit each, and compare the estimates with theory.

    The truth is `beta`, a value for every column, or else a `mean`: a column's name, an array, or a function
    of the data. Without either, every coefficient is zero. `errors` is "normal", "heavy" (or "t"), "skewed",
    "heteroskedastic", or a function of (rng, n) that draws one sample's; each is multiplied by `sigma`.

    >>> x = {"x": range(50)}
    >>> found = bh.simulate("~ x", x, beta={"Intercept": 1, "x": 2}, sigma=3, seed=1)
    >>> found.draws.shape, round(found.theory_se["x"], 4), round(found.coverage["x"], 2)
    ((10000, 2), 0.0294, 0.95)
    """
    from betahat.planning.simulation.fixed_design import factored, predictors_only

    kind, source = kind_of(vcov), open_source(data)
    source, (weights, counts) = with_columns(source, weights=weights, counts=counts)
    named = [name for name in (weights, counts, mean, *kind.groups, *kind.orders) if isinstance(name, str)]
    specification = Specification(predictors_only(formula, source, named), weights, counts, kind)
    source = with_crossed(source, kind.groups)
    model = factored(lambda: specification.bind(source), source)
    return SimulationRequest(beta, mean, errors, kind, reps, level, seed).run(model, sigma, data, None, None)


@dataclass(frozen=True)
class SimulationRequest:
    """A simulation's arguments, as they were given."""

    beta: Any
    mean: Any
    errors: Errors
    kind: CovarianceKind
    reps: int
    level: float
    seed: Seed

    def run_on_fit(self, model: Model, fitted_kind: CovarianceKind, sigma: float | None) -> Simulation:
        from betahat.planning.joint_distribution import need_noise

        model.need_rows("A simulation")
        if self.kind != fitted_kind:  # gaps in a new cluster or time column drop rows
            model = with_vcov(model, self.kind)[0]
        known = sigma if model.known_sigma is not None and sigma is not None else model.known_sigma
        if sigma is None and callable(self.errors):
            sigma = 1.0
        elif sigma is None:
            need_noise(model, "A simulation", "Give one: simulate(sigma=...).")
            sigma = model.sigma
        return self.run(model, sigma, None, model.coef, known)

    def run(
        self, model: Model, sigma: float, data: Any, coef: Floats | None, known_sigma: float | None
    ) -> Simulation:
        from betahat.planning.joint_distribution import MOST_VALUES
        from betahat.planning.simulation import truth
        from betahat.planning.simulation.fixed_design import FixedDesign
        from betahat.planning.simulation.given_mean import mean_values
        from betahat.planning.simulation.noise import noise_for
        from betahat.planning.simulation.samples import Settings, draw_samples

        if self.beta is not None and self.mean is not None:
            raise RequestError("beta and mean each set the true mean of the response. Give one of them.")
        settings = Settings(
            checked_positive(sigma, "sigma"),
            self.kind,
            checked_count(self.reps, "reps", 2, MOST_VALUES // max(len(model.names), 1)),
            checked_seed(self.seed),
            checked_level(self.level),
            known_sigma,
        )
        rows, source = FixedDesign.of(model, self.kind), model.need_rows("A simulation").source
        if self.mean is None:
            aim = truth.from_coefficients(model, self.beta, coef)
        else:
            aim = truth.from_mean(rows, mean_values(self.mean, source, data))
        samples = draw_samples(rows, aim, noise_for(self.errors, rows), settings)
        warn(samples.notes)
        return Simulation(samples, source.flavour)
