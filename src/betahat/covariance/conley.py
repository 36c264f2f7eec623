"""Conley (1999): errors that may be correlated between places near each other."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from betahat.arguments import checked_positive
from betahat.core.arrays import Floats
from betahat.core.neighbours import Neighbours
from betahat.covariance.kind import CovarianceKind, checked_column
from betahat.covariance.sandwich import Sandwich
from betahat.errors import DataError
from betahat.frame.scores import Scores
from betahat.model.model import Model

EARTH_KM = 6371.0


@dataclass(frozen=True)
class Conley(CovarianceKind):
    """Standard errors that allow any correlation between rows within `km` of each other.

    `lat` and `lon` name columns of degrees. Distance is along a great circle, and all pairs within it count
    in full. There is no small-sample factor.

    >>> Conley("lat", "lon", km=100)
    Conley(lat='lat', lon='lon', km=100.0)
    """

    names, units = ("Conley",), "places"
    lat: str
    lon: str
    km: float

    def __post_init__(self) -> None:
        checked_column(self.lat, "lat")
        checked_column(self.lon, "lon")
        object.__setattr__(self, "km", checked_positive(self.km, "km"))

    @property
    def orders(self) -> tuple[str, ...]:
        return self.lat, self.lon

    def sandwich(self, model: Model, scores: Scores) -> Sandwich:
        (lat, _, lon, _), s = scores.rows((), self.orders)
        neighbours = scores.once(self, lambda: self._neighbours(lat, lon))
        return Sandwich(
            f"Conley, within {self.km:,g} km by {self.lat} and {self.lon}",
            model.df_resid,
            scores.crossprod(s, neighbours.sums(s)),
            flat_reason=f"the scores within {self.km:,g} km cancel, or leave a covariance that is not "
            "positive definite, as happens when that distance is large beside the whole area. Try a smaller "
            "one",
        )

    def _neighbours(self, lat: Floats, lon: Floats) -> Neighbours:
        for name, values, what, low, high in (
            (self.lat, lat, "latitude", -90, 90),
            (self.lon, lon, "longitude", -180, 360),
        ):
            if len(outside := values[(values < low) | (values > high)]):
                raise DataError(
                    f"Column {name!r} has {outside[0]:g}, but a {what} in degrees runs from {low} to {high}. "
                    "Give latitude first, and convert projected coordinates to degrees."
                )
        return Neighbours(np.radians(lat), np.radians(lon), self.km / EARTH_KM)
