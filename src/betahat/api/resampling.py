"""The results of a bootstrap and of a permutation test."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.api.notices import warn
from betahat.arguments import Seed, checked_count, checked_level, checked_seed
from betahat.core.arrays import Floats
from betahat.covariance.covariance import Covariance
from betahat.covariance.kind import checked_column
from betahat.model.model import Model
from betahat.present.page import Displayed, Page
from betahat.present.result_frames import Table, make_table
from betahat.sources import Flavour

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from betahat.resampling.bootstrap import Bootstrapped, Method
    from betahat.resampling.permutation import Permuted

_MOST_DRAWS = 10**7


@dataclass(frozen=True, repr=False, eq=False)
class Bootstrap(Displayed):
    """P-values and intervals from a bootstrap.

    For one coefficient or expression, each figure is a number. For several, it is a dict by name.

    >>> print(fit.bootstrap("species[T.Gentoo]", seed=1))
    Wild bootstrap
    ...
    """

    _found: Bootstrapped
    _single: bool
    _flavour: Flavour

    def _each(self, values: Floats | list[int]) -> Any:
        listed = np.asarray(values).tolist()
        return listed[0] if self._single else dict(zip(self._found.theory.names, listed, strict=True))

    @property
    def estimate(self) -> Any:
        """As the fit has it."""
        return self._each(self._found.theory.values)

    @property
    def se(self) -> Any:
        """For pairs, the standard deviation of the draws. For wild, the CR1 or HC1 error behind t."""
        return self._each(self._found.se)

    @property
    def statistic(self) -> Any:
        """`estimate` over `se`."""
        return self._each(self._found.statistic)

    @property
    def p(self) -> Any:
        """The two-sided p-value of zero."""
        return self._each(self._found.p)

    @property
    def low(self) -> Any:
        """The lower end of the interval."""
        return self._each(self._found.low)

    @property
    def high(self) -> Any:
        """The upper end of the interval."""
        return self._each(self._found.high)

    @property
    def draws(self) -> Floats:
        """For wild, t statistics under the null; for pairs, estimates. Several have a column each."""
        return (self._found.draws[:, 0] if self._single else self._found.draws).copy()

    @property
    def lost(self) -> Any:
        """How many draws gave no value, as when they lack a factor's level. They are NaN in `draws`."""
        return self._each(self._found.lost)

    @property
    def seed(self) -> int:
        """The seed that gives these draws again."""
        return self._found.seed

    @property
    def notes(self) -> list[str]:
        """Why each figure that is NaN does not exist, and anything else that a reader should know."""
        return [*self._found.reasons, *self._found.remarks]

    def tidy(self) -> Table:
        """One row per coefficient or expression.

        >>> fit.bootstrap(method="pairs", reps=999, seed=1).tidy().columns
        ['term', 'estimate', 'se', 'statistic', 'p', 'low', 'high']
        """
        found = self._found
        columns = {name: getattr(found, name).copy() for name in ("se", "statistic", "p", "low", "high")}
        first = {"term": list(found.theory.names), "estimate": found.theory.values.copy()}
        return make_table(first | columns, self._flavour)

    def plot(self, term: str | None = None) -> Figure:
        """The draws beside the fit's own theory: of one estimate, or else of the first three slopes.

        >>> fit.bootstrap("species[T.Gentoo]", seed=1).plot().savefig("bootstrap.png")
        """
        from betahat.present.plots.resampling import bootstrap_picture

        return bootstrap_picture(self._found, term)

    def _page(self) -> Page:
        from betahat.present.pages.resampling import bootstrap_page

        return bootstrap_page(self._found)


@dataclass(frozen=True, repr=False, eq=False)
class Permutation(Displayed):
    """A test that compares a coefficient's t with those of other assignments of a column.

    >>> print(fit.permute("flipper_length_mm", within="species", reps=999, seed=1))
    Permutation test
    ...
    """

    _found: Permuted
    _flavour: Flavour

    @property
    def term(self) -> str:
        """The coefficient that was tested."""
        return self._found.term

    @property
    def estimate(self) -> float:
        """As the fit has it."""
        return self._found.estimate

    @property
    def statistic(self) -> float:
        """Its t, with CR1 errors where the fit has clusters, and otherwise HC1."""
        return self._found.statistic

    @property
    def p(self) -> float:
        """The share of assignments, the observed one among them, whose |t| is at least as large."""
        return self._found.p

    @property
    def draws(self) -> Floats:
        """The t of each assignment; NaN where it leaves the coefficient aliased."""
        return self._found.draws.copy()

    @property
    def seed(self) -> int:
        """The seed that gives these draws again."""
        return self._found.seed

    @property
    def notes(self) -> list[str]:
        """What a reader should know."""
        return self._found.notes

    def tidy(self) -> Table:
        """One row.

        >>> fit.permute("flipper_length_mm", reps=999, seed=1).tidy().columns
        ['term', 'estimate', 'statistic', 'p']
        """
        names = ("term", "estimate", "statistic", "p")
        return make_table({name: [getattr(self, name)] for name in names}, self._flavour)

    def plot(self) -> Figure:
        """The draws beside the t distribution.

        >>> fit.permute("flipper_length_mm", reps=999, seed=1).plot().savefig("permutation.png")
        """
        from betahat.present.plots.resampling import permutation_picture

        return permutation_picture(self._found)

    def _page(self) -> Page:
        from betahat.present.pages.resampling import permutation_page

        return permutation_page(self._found)


def bootstrap_of(
    model: Model,
    covariance: Covariance,
    flavour: Flavour,
    texts: Sequence[str],
    method: Method,
    reps: int,
    level: float,
    seed: Seed,
) -> Bootstrap:
    from betahat.resampling.bootstrap import bootstrap

    reps = checked_count(reps, "reps", 1, _MOST_DRAWS // max(len(texts) or len(model.names) // 10, 1))
    found = bootstrap(model, covariance, texts, method, reps, checked_level(level), checked_seed(seed))
    warn(found.reasons)
    return Bootstrap(found, len(texts) == len(found.p) == 1, flavour)


def permutation_of(
    model: Model,
    covariance: Covariance,
    flavour: Flavour,
    column: str,
    within: str | None,
    term: str | None,
    reps: int,
    seed: Seed,
) -> Permutation:
    from betahat.inference.lookup import column_of
    from betahat.resampling.permutation import permute

    checked_column(within, "within", optional=True)
    target = None if term is None else column_of(model, term)
    reps = checked_count(reps, "reps", 20, _MOST_DRAWS)
    return Permutation(permute(model, covariance, column, within, target, reps, checked_seed(seed)), flavour)
