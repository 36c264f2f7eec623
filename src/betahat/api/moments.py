"""The fit that `from_moments` returns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.api.fit import Fit
from betahat.inference.options import Vcov
from betahat.inference.predict import Columns, Interval
from betahat.sources import Source


@dataclass(frozen=True, repr=False, eq=False)
class MomentFit(Fit):
    """Moments do not say where the data ended, so `extrapolated` is missing in every prediction."""

    def _predictions(self, source: Source, interval: Interval, level: float) -> Iterator[Columns]:
        for columns in super()._predictions(source, interval, level):
            yield columns | {"extrapolated": np.full(len(columns["fitted"]), None)}

    def with_vcov(self, vcov: Vcov) -> Fit:
        """Only the classical covariance follows from moments."""
        return MomentFit(self._model, super().with_vcov(vcov)._covariance, self._flavour)

    def __reduce__(self) -> tuple[type[Fit], Any]:
        return MomentFit, (self._model, self._covariance, self._flavour)
