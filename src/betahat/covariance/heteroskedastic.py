"""Independent rows: the classical covariance, and HC0 to HC3 (MacKinnon and White, 1985)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.many import Figures
from betahat.covariance.kind import CovarianceKind
from betahat.covariance.sandwich import Sandwich, Sandwiches
from betahat.errors import listing
from betahat.frame.group_scores import GroupScores
from betahat.frame.scores import Scores
from betahat.frame.streamed_scores import StreamedScores
from betahat.model.model import Model

_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}  # of 1 - h, by which a squared residual is divided


@dataclass(frozen=True)
class Classical(CovarianceKind):
    names, batched = ("classical",), True

    def sandwich(self, model: Model | Figures, scores: Scores | None = None) -> Sandwich:
        if model.known_sigma is None:
            return Sandwich("classical", model.df_resid)
        return Sandwich("classical, with sigma known", float("inf"))

    def sandwiches(self, fits: Figures, scores: object) -> Sandwiches:
        found = self.sandwich(fits)
        return Sandwiches.alike(found.description, np.broadcast_to(found.df, len(fits.nobs)))

    def brief(self, description: str, label: object) -> str:
        return "sigma known" if "known" in description else description


@dataclass(frozen=True)
class HC(CovarianceKind):
    names, batched = tuple(_POWERS), True
    kind: str

    @property
    def name(self) -> str:
        return self.kind

    def sandwich(self, model: Model, scores: Scores) -> Sandwich:
        if power := _POWERS[self.kind]:
            scores = self._with_leverage(model, scores)
        meat, pinned, places = scores.squares(power)
        return Sandwich(
            self._description,
            model.df_resid,
            meat * self._correction(model),
            blind=pinned,
            blind_reason=f"{listing(places)} {'has' if len(places) == 1 else 'have'} leverage one, to "
            f"rounding, so {self.kind} divides zero by zero there",
        )

    def _with_leverage(self, model: Model, scores: Scores) -> Scores:
        if not (isinstance(scores, StreamedScores) and scores.frame.distributed):
            model.need_leverage(self.kind, "Use HC1.")
            return scores
        leverage = model.effects.leverage_on_workers(self.kind, "Use HC1.")
        return (
            scores
            if leverage is None
            else replace(scores, frame=scores.frame.deriving(leverage=lambda: leverage))
        )

    def sandwiches(self, fits: Figures, scores: Callable[[], GroupScores]) -> Sandwiches:
        meat = (scores().squares(_POWERS[self.kind]).T * self._correction(fits)).T
        return Sandwiches.alike(self._description, fits.df_resid, meat)

    @property
    def _description(self) -> str:
        return f"{self.kind}, robust to unequal variance"

    def _correction(self, fit: Model | Figures) -> Any:
        return fit.nobs / fit.df_resid if self.kind == "HC1" else 1
