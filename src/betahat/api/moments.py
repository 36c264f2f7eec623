"""The fit that `from_moments` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NoReturn

from betahat.api.fit import Fit
from betahat.errors import RequestError
from betahat.inference.options import Vcov
from betahat.inference.predict import Interval
from betahat.sources import Table


@dataclass(frozen=True, repr=False, eq=False)
class MomentFit(Fit):
    """A fit that knows neither its rows nor their ranges."""

    def predict(self, new: Any, interval: Interval = None, level: float = 0.95) -> Table:
        """As `Fit.predict`, but `extrapolated` is missing: moments do not say where the data ended."""
        table = super().predict(new, interval, level)
        return (table.assign if hasattr(table, "assign") else table.with_columns)(extrapolated=None)

    def with_vcov(self, vcov: Vcov) -> Fit:
        """Only the classical covariance follows from moments."""
        return MomentFit(self._model, super().with_vcov(vcov)._covariance, self._flavour)

    def update(self, more_rows: Any, *, client: Any = None) -> NoReturn:
        """Refused, because the result would claim the precision of rows."""
        raise RequestError(
            "A fit from moments cannot be updated with rows, since its moments are rounded. "
            "Pool the moments, and call from_moments again."
        )

    def __reduce__(self) -> tuple[type[Fit], Any]:
        return MomentFit, (self._model, self._covariance, self._flavour)
