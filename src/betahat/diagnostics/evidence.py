"""What all the checks work from."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from betahat.caching import cached_property
from betahat.columns.raw_columns import RESPONSE
from betahat.core.arrays import Floats
from betahat.core.doubled import square_root
from betahat.covariance.covariance import Covariance
from betahat.diagnostics.finding import CHECKING, LEVELS
from betahat.diagnostics.predictors import Regressor, predictors_of
from betahat.diagnostics.residual_scan import Rows, Scan, dot, scaled_residual, scan
from betahat.formula.tree import stored_columns
from betahat.frame.lags import rows_before
from betahat.inference.distributions import t_critical
from betahat.model.model import Model


@dataclass(frozen=True)
class Standardiser:
    """Brings numbers near zero and one. Without a constant in the model, they keep their zero."""

    centre: float
    unit: float

    @classmethod
    def of(cls, values: Floats, weights: Floats, *, centred: bool = True) -> Standardiser:
        peak = float(np.abs(values).max()) or 1.0
        z, total = values / peak, float(weights.sum())
        centre = dot(z, weights) / total if centred else 0.0
        z -= centre
        unit = math.sqrt(dot(np.square(z, out=z), weights) / total)
        return cls(centre * peak, (unit if unit > 1e-14 else 1.0) * peak)

    def __call__(self, values: Floats, out: Floats | None = None) -> Floats:
        out = np.subtract(values, self.centre, out=out)
        return np.multiply(out, 1 / self.unit, out=out)


class SerialCorrelation(NamedTuple):
    durbin_watson: float
    correlation: float
    before: Floats | None = None  # on a panel, each row's `Rows.e` of the period before, or zero


@dataclass(frozen=True)
class Evidence:
    model: Model
    covariance: Covariance

    @cached_property
    def predictors(self) -> list[Regressor]:
        return predictors_of(self.model)

    @cached_property
    def outlying(self) -> float:
        """Bonferroni's limit for the largest studentised residual, as one for the standardised."""
        df = self.model.df_resid
        if df < 2:
            return math.inf
        t = float(t_critical(1 - max(0.8 * LEVELS["outliers"] / self.model.nobs, 1e-15), df - 1))
        return math.sqrt(df / (1 + (df - 1) / t**2))

    @cached_property
    def scan(self) -> Scan:
        return scan(self.model, self.predictors, self.outlying)

    @property
    def sample(self) -> Rows:
        return self.scan.sample

    @property
    def sampled(self) -> str:
        """Words to follow a figure that comes from the sample."""
        rows = len(self.sample.e)
        return f", in a sample of {rows:,} rows" if rows < self.model.row_counts.rows else ""

    @cached_property
    def distinct(self) -> list[int]:
        """How many values each predictor takes in the sample, or some large number."""
        rows = self.sample.values[: len(self.predictors)]
        return [len(few if len(few := np.unique(own[:200])) > 50 else np.unique(own)) for own in rows]

    @cached_property
    def seen(self) -> Rows:
        """The sample and the extremes, so that a rare large value is among them."""
        return Rows.joined([self.sample, self.scan.extremes.rows])

    @cached_property
    def binary(self) -> bool:
        """Whether the response has two values."""
        y = self.seen.response
        return bool(((y == y.min()) | (y == y.max())).all())

    def scale(self, values: Floats) -> Standardiser:
        """From a quantity's values in the sample."""
        rows = self.sample
        weights = rows.counts * (rows.root_precision / rows.root_precision.max()) ** 2
        return Standardiser.of(values, weights, centred=self.model.centred)

    @cached_property
    def fitted_scale(self) -> Standardiser:
        """For the fitted values less any offset."""
        model, raw = self.model, self.model.raw
        centre = raw.mean(raw.places[RESPONSE]) if model.centred else 0.0
        return Standardiser(centre, square_root(abs(model.tss - model.rss), float(raw.product(0, 0))) or 1.0)

    @cached_property
    def dynamic(self) -> bool:
        """Whether the terms use the response's own column, as its lags do."""
        response = set(stored_columns(self.model.design.bound.formula.responses[0].expression))
        return any(not response.isdisjoint(stored_columns(own.expression)) for own in self.predictors)

    @cached_property
    def neighbours(self) -> SerialCorrelation:
        """In the panel's order if one is declared, and otherwise in that of the rows."""
        model, sums = self.model, self.scan.sums
        if (panel := model.design.bound.formula.panel) is None:
            watson = float(sums.steps / sums.powers[2])
            return SerialCorrelation(watson, 1 - watson / 2)
        e = model.by_row(CHECKING, partial(scaled_residual, model))
        before = np.append(e, np.nan)[rows_before(model.need_rows(CHECKING).source, panel)]
        steps, squares = np.nansum((e - before) ** 2), np.nansum(e**2 + before**2)
        correlation = float(1 - steps / squares) if squares else 0.0
        return SerialCorrelation(float(steps / sums.powers[2]), correlation, np.nan_to_num(before))
