"""The next experiment: how large it must be, and where to put its runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.arguments import Seed, checked_count, checked_positive, checked_seed
from betahat.columns.bound_formula import BoundFormula
from betahat.naming import unused_name
from betahat.present.page import Displayed, Page
from betahat.present.result_frames import Table, make_table
from betahat.sources import open_source

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from betahat.planning.optimal_design.search import Letter, Optimum
    from betahat.planning.power.pilot import Pilot
    from betahat.planning.power.study import Study


@dataclass(frozen=True, repr=False)
class Plan(Displayed):
    """A study of `n` rows has the standard error `se`, and detects `effect` with probability `power`.

    >>> print(fit.plan("flipper_length_mm", se=2))
    Plan for flipper_length_mm (body_mass_g per unit of flipper_length_mm)
    A standard error of 2 takes 807 rows in all.
    ...
    """

    term: str
    n: int
    clusters: int | None  # how many hold those rows, where the fit has clustered errors
    se: float
    effect: float
    power: float
    alpha: float
    spread: float
    df: float  # of the study's t test
    solved_for: str  # "n", "se", "effect" or "power"
    bounds: tuple[float, float]  # of that answer, over the 95% interval for the pilot's sigma
    _study: Study

    def plot(self) -> Figure:
        """The power, or the standard error, against the size of the study, with the pilot's uncertainty.

        >>> fit.plan("flipper_length_mm", effect=5, power=0.9).plot().savefig("power.png")
        """
        from betahat.present.plots.power import power_curve

        return power_curve(self._study)

    def _page(self) -> Page:
        from betahat.present.pages.study import study_page

        return study_page(self._study)


def plan(
    formula: str,
    design: Any,
    term: str,
    *,
    sigma: float,
    n: int | None = None,
    se: float | None = None,
    effect: float | None = None,
    power: float | None = None,
    alpha: float = 0.05,
    spread: float = 1.0,
) -> Plan:
    """Plan a study with no pilot, from the standard deviation `sigma` that its errors are assumed to have.

    The rows of `design`, which is any data or a result of `bh.design`, give the study's proportions.
    The rest is as in `Fit.plan`.

    >>> bh.plan("~ treated", {"treated": [0, 1]}, "treated", sigma=2, effect=0.4, power=0.9).n
    1053
    """
    from betahat.planning.power.pilot import Pilot
    from betahat.planning.simulation.fixed_design import factored, predictors_only

    sigma = checked_positive(sigma, "sigma")
    source = open_source(design.points if isinstance(design, OptimalDesign) else design)
    parsed = predictors_only(formula, source)
    pilot = Pilot.assumed(factored(lambda: BoundFormula.bind(parsed, source), source), sigma, term)
    return plan_for(pilot, n=n, clusters=None, se=se, effect=effect, power=power, alpha=alpha, spread=spread)


def plan_for(pilot: Pilot, **asked: Any) -> Plan:
    from betahat.planning.power.study import Study, checked_question

    question = checked_question(pilot, **asked)
    study = Study(pilot, question)
    low, high = sorted(end.answer for end in study.extremes)
    return Plan(
        term=pilot.term,
        n=study.n,
        clusters=None if pilot.cluster is None else study.size,
        se=study.se,
        effect=study.effect,
        power=study.power,
        alpha=question.alpha,
        spread=question.spread,
        df=float(pilot.df_at(study.size)),
        solved_for=question.unknown,
        bounds=(low, high),
        _study=study,
    )


@dataclass(frozen=True, repr=False, eq=False)
class OptimalDesign(Displayed):
    """Where to put the runs of an experiment.

    >>> print(bh.design("~ x", {"x": (0, 10)}, n=6))
    D-optimal design: 6 runs for ~ x
    ...
    """

    _optimum: Optimum

    @property
    def points(self) -> Table:
        """One row for each run, in order of their settings."""
        found = self._optimum
        return make_table({name: np.repeat(x, found.counts) for name, x in found.settings.items()}, "polars")

    def run_sheet(self, seed: Seed = None) -> Table:
        """The runs in random order, numbered in the column `run`. Carry them out so, and add the response.

        >>> bh.design("~ x", {"x": (0, 10)}, n=6).run_sheet(seed=1).columns
        ['run', 'x']
        """

        found, rng = self._optimum, np.random.default_rng(checked_seed(seed))
        order = rng.permutation(np.arange(len(found.counts)).repeat(found.counts))
        numbers = {unused_name("run", found.settings): np.arange(1, len(order) + 1)}
        return make_table(numbers | {name: x[order] for name, x in found.settings.items()}, "polars")

    @property
    def efficiency(self) -> float:
        """How many evenly spaced runs each of these is worth, by the criterion."""
        return self._optimum.efficiency

    @property
    def criterion(self) -> str:
        """The letter of the criterion."""
        return self._optimum.letter

    @property
    def se(self) -> dict[str, float]:
        """The standard error that each coefficient will have, as a multiple of sigma."""
        return dict(zip(self._optimum.names, self._optimum.unit_se.tolist(), strict=True))

    def plot(self) -> Figure:
        """The runs, along one variable or for each pair of the first four.

        >>> bh.design("~ x * z", {"x": (0, 10), "z": (1, 2)}, n=8).plot().savefig("design.png")
        """
        from betahat.present.plots.runs import runs_picture

        return runs_picture(self._optimum)

    def _page(self) -> Page:
        from betahat.present.pages.optimum import optimum_page

        return optimum_page(self._optimum)


def design(
    formula: str, space: Mapping[str, Sequence[Any]], n: int, *, criterion: Letter = "D", seed: Seed = 0
) -> OptimalDesign:
    """Choose `n` runs from which a model will be estimated best.

    `space` gives each variable a range, as a tuple (low, high), or a list of levels. The `criterion` is "D"
    for the smallest joint confidence region, "A" for the smallest average variance of the coefficients, or
    "I" for that of predictions over the region.

    >>> found = bh.design("~ x + I(x**2)", {"x": (0, 10)}, n=6)
    >>> found.points["x"].to_list(), round(found.efficiency, 2)
    ([0.0, 0.0, 5.0, 5.0, 10.0, 10.0], 1.26)
    """
    from betahat.planning.optimal_design.region import Region, axes_of
    from betahat.planning.optimal_design.search import MOST_RUNS, checked_letter, optimise

    runs, letter, start = checked_count(n, "n", 1, MOST_RUNS), checked_letter(criterion), checked_seed(seed)
    return OptimalDesign(optimise(Region.of(formula, axes_of(space)), runs, letter, start))
