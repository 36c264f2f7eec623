"""The result of `means`, `differences` and `slopes`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from betahat.api.notices import warn
from betahat.api.planning import Plan, plan_for
from betahat.errors import RequestError
from betahat.naming import unused_name
from betahat.present.page import Displayed, Page
from betahat.present.result_frames import Table, make_table
from betahat.sources import Flavour

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from betahat.prediction.margins import Margins


@dataclass(frozen=True, repr=False, eq=False)
class Marginal(Displayed):
    """Adjusted means, differences or slopes. It prints with what was averaged over and how p was adjusted.

    >>> print(fit.differences("species"))
    Differences in body_mass_g between levels of species
    ...
    Adjustment       p-values and intervals by Tukey's method, for 3 comparisons
    ...
    """

    _found: Margins
    _flavour: Flavour

    def tidy(self) -> Table:
        """The columns of `by` and `at`; the column itself, `contrast` or `term`; and then the numbers.

        A column of the data that has the name of a later one gets an underscore.

        >>> fit.means("species").tidy().columns
        ['species', 'estimate', 'se', 'statistic', 'p', 'low', 'high']
        """
        found = self._found
        columns: dict[str, Any] = {}
        in_order = [*found.within.items(), *found.subjects.items(), *found.columns.items()]
        for name, values in reversed(in_order):
            columns[unused_name(name, columns)] = values.copy()
        return make_table(dict(reversed(columns.items())), self._flavour)

    @property
    def notes(self) -> list[str]:
        """Why each number that is NaN does not exist, and anything else that a reader should know."""
        return [*self._found.absences, *self._found.remarks]

    def plan(
        self,
        *,
        n: int | None = None,
        se: float | None = None,
        effect: float | None = None,
        power: float | None = None,
        alpha: float = 0.05,
        clusters: int | None = None,
    ) -> Plan:
        """As `Fit.plan`, for a result that is one difference or one slope.

        >>> fit.slopes("flipper_length_mm").plan(effect=5, power=0.9).n
        1358
        """
        from betahat.planning.power.pilot import Pilot

        found = self._found
        if found.kind == "means" or len(found.found.se) > 1 or not found.found.se[0] > 0:
            raise RequestError(
                "A plan is for one difference or one slope that has a standard error. Choose two levels with "
                "at=, and leave out by=."
            )
        name = ": ".join([*found.focus, *found.subjects.get("contrast", ())])
        pilot = Pilot.around(found.averaging.model, replace(found.found, names=[name]))
        return plan_for(
            pilot, n=n, clusters=clusters, se=se, effect=effect, power=power, alpha=alpha, spread=1
        )

    def plot(self) -> Figure:
        """The estimates with their intervals. Means of two factors give an interaction plot, with lines.

        >>> fit.means("species").plot().savefig("means.png")
        """
        from betahat.present.plots.margins import margins_picture

        return margins_picture(self._found)

    def _page(self) -> Page:
        from betahat.present.pages.margins import margins_page

        return margins_page(self._found)


def marginal(found: Margins, flavour: Flavour) -> Marginal:
    warn(found.absences)
    return Marginal(found, flavour)
