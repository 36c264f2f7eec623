"""The result of `sensitivity`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from betahat.api.notices import warn
from betahat.arguments import checked_level, checked_names, checked_positive
from betahat.covariance.covariance import Covariance
from betahat.errors import LimitError, RequestError
from betahat.model.model import Model
from betahat.present.page import Displayed, Page
from betahat.present.result_frames import Table, make_table
from betahat.sources import Flavour

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from betahat.explain.confounding import Confounding

_MOST_BOUNDS = 20


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Displayed):
    """How strong an omitted variable would have to be to change a finding.

    One that explains the share `robustness_value` of what is left of both the column and the response
    brings the estimate to zero. At `robustness_value_alpha` the interval reaches zero. `partial_r2` is the
    column's own share of the response, which is also the least that the variable must explain of the column.

    >>> print(fit.sensitivity("flipper_length_mm"))
    Sensitivity of flipper_length_mm to an omitted variable
    The estimate is 40.7. ...
    """

    term: str
    estimate: float
    partial_r2: float
    robustness_value: float
    robustness_value_alpha: float
    _found: Confounding
    _flavour: Flavour

    def tidy(self) -> Table:
        """For each multiple of the benchmark: its two partial R2, and the estimate that it would leave.

        >>> fit.sensitivity("species[T.Chinstrap]", benchmark="flipper_length_mm", times=1).tidy().columns[:4]
        ['times', 'r2_column', 'r2_response', 'estimate']
        """
        return make_table(self._found.table(), self._flavour)

    def plot(self) -> Figure:
        """Contours of the estimate over the two strengths, with the benchmark's multiples as points.

        >>> fit.sensitivity("flipper_length_mm").plot().savefig("sensitivity.png")
        """
        from betahat.present.plots.confounding import confounding_picture

        return confounding_picture(self._found)

    def _page(self) -> Page:
        from betahat.present.pages.confounding import confounding_page

        return confounding_page(self._found)


def sensitivity(
    model: Model,
    covariance: Covariance,
    flavour: Flavour,
    term: str,
    benchmark: object,
    times: Any,
    level: float,
) -> Sensitivity:
    from betahat.explain.confounding import Confounding
    from betahat.present.pages.confounding import cautions

    names = checked_names(benchmark, "benchmark=")
    if times is not None and not names:
        raise RequestError("times= are multiples of a benchmark's strength. Name one with benchmark=.")
    given = (1, 2, 3) if times is None else times if hasattr(times, "__len__") else [times]
    if not 0 < len(given) <= _MOST_BOUNDS:
        raise LimitError(f"times= takes from 1 to {_MOST_BOUNDS} multiples, not {len(given):,}.")
    multiples = [checked_positive(own, "times") for own in given]
    found = Confounding.of(model, covariance, term, names, multiples, checked_level(level))
    if any(math.isnan(bound.r2_column) for bound in found.bounds):
        warn([next(cautions(found))])
    values = (found.estimate, found.partial_r2, found.robustness_value, found.robustness_value_alpha)
    return Sensitivity(found.name, *values, found, flavour)
