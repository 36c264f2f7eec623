"""Estimates with their standard errors, t statistics, p-values and intervals."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.caching import cached_property
from betahat.core.arrays import Floats
from betahat.inference.covariance import Covariance
from betahat.inference.distributions import t_critical, t_tail
from betahat.inference.model import Model


@dataclass(frozen=True)
class Estimates:
    names: list[str]
    values: Floats  # NaN where not estimable
    loadings: Floats
    covariance: Covariance

    @classmethod
    def coefficients(cls, model: Model, covariance: Covariance) -> Estimates:
        return cls(model.names, model.coef, model.solution.root[0], covariance)

    @cached_property
    def se(self) -> Floats:
        return np.where(np.isnan(self.values), np.nan, self.covariance.se(self.loadings))

    @cached_property
    def df(self) -> Floats:
        return self.covariance.dfs(self.loadings, self.se)

    @cached_property
    def t(self) -> Floats:
        return self.values / np.where(self.se > 0, self.se, np.nan)

    @cached_property
    def p(self) -> Floats:
        return 2 * t_tail(np.abs(self.t), self.df)

    def interval(self, level: float) -> tuple[Floats, Floats]:
        half = t_critical(level, self.df) * self.se
        return self.values - half, self.values + half

    def columns(self, level: float) -> dict[str, Any]:
        low, high = self.interval(level)
        numbers = {
            "estimate": self.values,
            "se": self.se,
            "statistic": self.t,
            "p": self.p,
            "low": low,
            "high": high,
        }
        return {"term": list(self.names)} | {name: values.copy() for name, values in numbers.items()}
