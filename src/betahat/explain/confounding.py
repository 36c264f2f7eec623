"""How strong an omitted variable would have to be to change a finding (Cinelli and Hazlett, 2020).

Its strength is two partial R2: with the column, given the other columns; and with the response, given all.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from betahat.core.arrays import Floats
from betahat.core.doubled import square_root
from betahat.covariance.covariance import Covariance
from betahat.errors import RequestError, listing
from betahat.explain.target import Target, columns_behind
from betahat.inference.distributions import t_critical
from betahat.inference.estimates import Estimates, tidy_columns
from betahat.model.model import Model


class Bound(NamedTuple):
    """An omitted variable that is so many `times` as strong as the benchmark. NaN where none can be."""

    times: float
    r2_column: float
    r2_response: float


@dataclass(frozen=True)
class Confounding:
    model: Model
    covariance: Covariance
    column: int
    level: float
    estimate: float
    se: float
    df: float  # of the t test, once the omitted variable is in the model
    benchmark: str
    bounds: Sequence[Bound]

    @classmethod
    def of(
        cls,
        model: Model,
        covariance: Covariance,
        term: object,
        benchmark: Sequence[str],
        times: Sequence[float],
        level: float,
    ) -> Confounding:
        target = Target.named(model, term)
        if target.whole or target.term is None:
            choices = listing(repr(model.names[j]) for j in target.columns if target.whole)
            raise RequestError(
                f"sensitivity is for one coefficient other than the intercept, and {target.name} is not. "
                f"Name one{f' of {choices}' if choices else ''}."
            )
        if not target.kept:
            raise RequestError(
                f"{target.name} is aliased, so it has no estimate. Drop the columns that it depends on."
            )
        if model.exact or model.df_resid < 2:
            raise RequestError(
                "sensitivity needs residuals with two degrees of freedom or more. Fit more rows."
            )
        j = target.kept[0]
        found = Estimates.coefficient(model, covariance, j)
        if not found.se[0] > 0:
            reason = covariance.reason(found.loadings)
            raise RequestError(
                f"{target.name} has no standard error, because {reason}. Use another covariance."
            )
        df = float(found.df[0])
        if df == model.df_resid and not covariance.kind.groups:
            df -= 1
        bounds = _bounds(model, j, _benchmark_columns(model, j, benchmark), times) if benchmark else []
        return cls(
            model,
            covariance,
            j,
            level,
            float(found.values[0]),
            float(found.se[0]),
            df,
            listing(benchmark),
            bounds,
        )

    @property
    def name(self) -> str:
        return self.model.names[self.column]

    @property
    def _se_root_df(self) -> float:
        """The residuals' length over that of the residualised column: the classical se times root df."""
        return square_root(self.model.rss) * float(self.model.solution.unit_se[self.column])

    @property
    def partial_r2(self) -> float:
        return 1 / (1 + (self._se_root_df / self.estimate) ** 2) if self.estimate else 0.0

    def adjusted(self, r2_column: Any, r2_response: Any) -> tuple[Floats, Floats]:
        """The estimate, moved towards zero, and its standard error (equations 12 and 13).

        A robust standard error is taken to change by the same factor as the classical one.
        """
        df = self.model.df_resid
        with np.errstate(all="ignore"):
            bias = self._se_root_df * np.sqrt(r2_response * r2_column / (1 - r2_column))
            variance_left = 1.0 if self.model.known_sigma else (1 - r2_response) * df / (df - 1)
            se = self.se * np.sqrt(variance_left / (1 - r2_column))
        return self.estimate - math.copysign(1, self.estimate) * bias, se

    @property
    def critical(self) -> float:
        return float(t_critical(self.level, self.df))

    @property
    def robustness_value(self) -> float:
        """Both R2 at this value bring the estimate to zero (equation 9)."""
        return _equal_strength(abs(self.estimate) / self._se_root_df)

    @property
    def robustness_value_alpha(self) -> float:
        """With both R2 below this, the interval still excludes zero."""
        f = abs(self.estimate) / self._se_root_df
        margin = self.critical * float(self.adjusted(0.0, 0.0)[1]) / self._se_root_df
        if f <= margin:
            return 0.0
        if f * margin > 1:  # the worst variable then does more by widening the interval than by bias
            return (f**2 - margin**2) / (1 + f**2)
        return _equal_strength(f - margin)

    def table(self) -> dict[str, Floats]:
        times, r2_column, r2_response = np.array(self.bounds).reshape(-1, 3).T
        estimate, se = self.adjusted(r2_column, r2_response)
        strength = {"times": times, "r2_column": r2_column, "r2_response": r2_response}
        return strength | tidy_columns(estimate, se, np.full(len(se), self.df), self.level)


def _equal_strength(f: float) -> float:
    """The root r of r^2 / (1 - r) = f^2."""
    return 2 * f / (f + math.hypot(f, 2))


def _benchmark_columns(model: Model, column: int, names: Sequence[str]) -> list[int]:
    """A column of the data stands for every term that reads it, save those that move with the column."""

    columns = set[int]()
    own_term = model.design.term_of(column)
    own = columns_behind(own_term.variables if own_term else ())
    apart = [term for term in model.design.terms if not columns_behind(term.variables) & own]
    for name in names:
        reading = [j for term in apart if name in columns_behind(term.variables) for j in term.columns]
        columns.update(reading or Target.named(model, name).columns)
    kept = [j for j in sorted(columns) if model.solution.kept[j]]
    if column in columns or not kept or kept[0] < model.design.intercept:
        raise RequestError(
            f"The benchmark must be another predictor that has a coefficient, and {listing(names)} is not. "
            "Name a control that you believe matters most."
        )
    return kept


def _bounds(model: Model, column: int, benchmark: list[int], times: Sequence[float]) -> list[Bound]:
    """Equation 22, for a variable that is uncorrelated with the other columns."""
    others = [j for j in np.flatnonzero(model.solution.kept).tolist() if j not in benchmark]
    without = model.restricted(others)
    r2_d = max(1 - float(without.unit_se[others.index(column)] / model.solution.unit_se[column]) ** 2, 0)
    f2_y = max(float(without.rss / model.rss) - 1, 0)
    bounds = []
    for k in times:
        r2_column = r2_response = math.inf
        if k * r2_d < 1 - r2_d:
            r2_column, shared = k * r2_d / (1 - r2_d), k * r2_d**2 / ((1 - k * r2_d) * (1 - r2_d))
            r2_response = (math.sqrt(k) + math.sqrt(shared)) ** 2 / (1 - shared) * f2_y
        possible = r2_column < 1
        bounds.append(
            Bound(k, r2_column, min(r2_response, 1.0)) if possible else Bound(k, math.nan, math.nan)
        )
    return bounds
