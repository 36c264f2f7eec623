"""Estimates with their standard errors, t statistics, p-values and intervals."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.caching import cached_property
from betahat.core.arrays import Floats
from betahat.covariance.covariance import Covariance
from betahat.inference.distributions import t_critical, t_tail
from betahat.model.model import Model


@dataclass(frozen=True)
class Estimates:
    names: list[str]
    values: Floats  # NaN where not estimable
    loadings: Floats
    covariance: Covariance

    @classmethod
    def coefficients(cls, model: Model, covariance: Covariance) -> Estimates:
        return cls(model.names, model.coef, model.solution.root[0], covariance)

    @classmethod
    def coefficient(cls, model: Model, covariance: Covariance, j: int) -> Estimates:
        return cls([model.names[j]], model.coef[[j]], model.solution.root[0][:, [j]], covariance)

    @classmethod
    def of(
        cls, model: Model, covariance: Covariance, contrasts: Floats, shift: Floats | float = 0
    ) -> Estimates:
        """c'beta + shift for each column c: NaN where it is not finite, or the data does not determine it."""
        finite = np.isfinite(contrasts).all(axis=0) & np.isfinite(shift)
        contrasts = np.where(finite, contrasts, 0)
        values = np.where(
            finite & model.determines(contrasts), model.estimates_of(contrasts)[0] + shift, np.nan
        )
        return cls([""] * len(values), values, model.loadings(contrasts)[0], covariance)

    @cached_property
    def se(self) -> Floats:
        return np.where(np.isnan(self.values), np.nan, self.covariance.se(self.loadings))

    @cached_property
    def df(self) -> Floats:
        return self.covariance.dfs(self.loadings, self.se)

    @cached_property
    def t(self) -> Floats:
        return _statistic(self.values, self.se)

    @cached_property
    def p(self) -> Floats:
        return _two_sided(self.t, self.df)

    def matrix(self) -> Floats:
        """The covariances, with NaN for an estimate that has no standard error."""
        matrix, missing = self.covariance.matrix(self.loadings), np.isnan(self.se)
        matrix[missing] = matrix[:, missing] = np.nan
        return matrix

    def interval(self, level: float) -> tuple[Floats, Floats]:
        return _interval(self.values, self.se, self.df, level)

    def columns(self, level: float) -> dict[str, Any]:
        return {"term": list(self.names)} | tidy_columns(self.values, self.se, self.df, level)


def _statistic(values: Floats, se: Floats) -> Floats:
    return values / np.where(se > 0, se, np.nan)


def _two_sided(t: Floats, df: Floats) -> Floats:
    return 2 * t_tail(np.abs(t), df)


def _interval(values: Floats, se: Floats, df: Floats, level: float) -> tuple[Floats, Floats]:
    distinct, places = np.unique(df, return_inverse=True)  # critical values are slow, and df seldom differ
    half = t_critical(level, distinct)[places] * se
    return values - half, values + half


def tidy_columns(values: Floats, se: Floats, df: Floats, level: float) -> dict[str, Floats]:
    t, (low, high) = _statistic(values, se), _interval(values, se, df, level)
    return {
        "estimate": values.copy(),
        "se": se.copy(),
        "statistic": t,
        "p": _two_sided(t, df),
        "low": low,
        "high": high,
    }
