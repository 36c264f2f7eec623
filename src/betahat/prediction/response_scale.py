"""From a model's own scale back to that of the data, where the response is a logarithm or a square root."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from betahat.columns.evaluate import bare, written
from betahat.columns.scales import LOGARITHMS, Scale, is_logic
from betahat.core.arrays import Floats
from betahat.covariance.covariance import Covariance
from betahat.errors import RequestError
from betahat.formula.tree import Call, Column
from betahat.frame.chunk import Chunk
from betahat.model.model import Model
from betahat.prediction.row_sums import kept_weights

ScaleName: TypeAlias = Literal["model", "response"]


@dataclass(frozen=True)
class Transform:
    """The model's response as outer(f(inner(y))), where both are straight lines."""

    outer: Scale
    function: str  # a logarithm, "sqrt", or nothing
    inner: Scale

    @classmethod
    def of(cls, model: Model) -> Transform | None:
        """None for a response that is no such thing."""
        bound = model.design.bound
        outer = Scale.of(bound.formula.responses[0].expression, bound.frozen)
        core = outer.core
        if isinstance(core, Call) and (outer.logarithm or core.function == "sqrt"):
            return cls(outer, core.function, Scale.of(core.argument, bound.frozen))
        return cls(outer, "", Scale(core)) if isinstance(core, Column) or is_logic(core) else None

    @property
    def rate(self) -> float:
        """By how much the natural logarithm grows with the model's response. Zero without a logarithm."""
        return LOGARITHMS.get(self.function, 0.0) / self.outer.slope


@dataclass(frozen=True)
class ResponseScale:
    """Means are Duan's (1983): the average, over the fit's residuals e, of the inverse at eta + e.

    For a logarithm that multiplies by the mean of exp(e). For a root it adds the residuals' variance.
    """

    transform: Transform
    shift: float = 0.0  # of eta
    variance: float = 0.0
    excess: float = 0.0  # see `Smearing`

    @classmethod
    def chosen(cls, model: Model, scale: object) -> ResponseScale | None:
        """None where the model's own scale is the one to use."""
        if scale not in ("model", "response"):
            raise RequestError(f'scale must be "model" or "response", not {scale!r:.60}.')
        if scale == "model" or not is_transformed(model):
            return None
        if (transform := Transform.of(model)) is None:
            raise RequestError(
                f'scale="response" undoes a logarithm or a square root, and {model.design.response} is '
                'neither. Use scale="model".'
            )
        if transform.rate:
            factor, excess = smearing(model, transform)
            return cls(transform, math.log(factor) / transform.rate, excess=excess)
        if not transform.function:
            return cls(transform)
        weight = float(model.gram.product(0, 0))
        mean = model.projection.residual.totals(model.gram).item() / weight
        return cls(transform, mean, max(float(model.rss) / weight - mean**2, 0) / transform.outer.slope**2)

    @property
    def name(self) -> str:
        return written(self.transform.inner.core).strip("`")

    def own_error(self, model: Model, covariance: Covariance) -> float:
        """What the smearing adds, in quadrature, to a standard error on the model's scale.

        The average of exp(e) takes the place of the average of e, so the variance of the fit's centre grows
        by the excess. The covariance says how much less than independent rows that centre rests on.
        """
        if not self.excess:
            return 0.0
        weight = float(model.raw.product(0, 0))
        error = covariance.scale / math.sqrt(weight)
        if covariance.meat is not None:
            if model.absorbs_constant:  # a covariance `with_constant` has it in front
                known = len(covariance.meat) > model.solution.rank
                centre = np.eye(len(covariance.meat), 1) * known / math.sqrt(weight)
            else:
                centre = model.projection.q.totals(model.gram)[:, None] / weight
            error = float(np.fmax(error, covariance.se(centre)[0]))
        return math.sqrt(self.excess) * error

    def _core(self, eta: Floats) -> Floats:
        return (eta - self.transform.outer.shift) / self.transform.outer.slope

    def value(self, eta: Floats, variance: float = 0.0) -> Floats:
        """The plain inverse, which takes limits to limits. No root is below zero."""
        function, inner = self.transform.function, self.transform.inner
        y = self._core(eta)
        with np.errstate(over="ignore"):
            if function in LOGARITHMS:
                y = (np.expm1 if function == "log1p" else np.exp)(y * LOGARITHMS[function])
            elif function:
                y = np.maximum(y, 0) ** 2 + variance
        return np.asarray((y - inner.shift) / inner.slope)

    def mean(self, eta: Floats) -> Floats:
        return self.value(eta + self.shift, self.variance)

    def slope(self, eta: Floats) -> Floats:
        """Of the mean, for the delta method."""
        transform, y = self.transform, self._core(eta + self.shift)
        with np.errstate(over="ignore"):
            if transform.rate:
                rise = LOGARITHMS[transform.function] * np.exp(y * LOGARITHMS[transform.function])
            else:
                rise = 2 * np.maximum(y, 0) if transform.function else np.ones_like(y)
        return np.asarray(rise / (transform.outer.slope * transform.inner.slope))

    def eta(self, mean: Floats) -> Floats:
        """The inverse of `mean`."""
        outer, function, inner = self.transform.outer, self.transform.function, self.transform.inner
        y = mean * inner.slope + inner.shift
        with np.errstate(all="ignore"):
            if function in LOGARITHMS:
                y = (np.log1p if function == "log1p" else np.log)(y) / LOGARITHMS[function]
            elif function:
                y = np.sqrt(np.maximum(y - self.variance, 0))
        return np.asarray(y * outer.slope + outer.shift - self.shift)


def ends(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """The ends of an interval, which a falling transform swaps."""
    return np.minimum(first, second), np.maximum(first, second)


def is_transformed(model: Model) -> bool:
    return not isinstance(bare(model.design.bound.formula.responses[0].expression), Column)


class Smearing(NamedTuple):
    factor: float  # the mean of the exponentials of the residuals
    excess: float  # by what share their variance, over the factor squared, exceeds that of the residuals


def smearing(model: Model, transform: Transform) -> Smearing:
    """Under the fit's weights."""
    if model.saved.smearing is not None:
        return Smearing(model.saved.smearing, model.saved.smearing_excess)
    frame = model.need_rows('The mean on scale="response"')
    sums = frame.sum(partial(_exponentials, transform.rate))
    rise, square, plain = sums / float(model.raw.product(0, 0))
    with np.errstate(all="ignore"):
        excess = (square - rise**2) / (1 + rise) ** 2 / plain - 1
    return Smearing(float(1 + rise), float(np.nan_to_num(np.fmax(excess, 0))))


def _exponentials(rate: float, chunk: Chunk) -> Floats:
    weights = kept_weights(chunk)
    logs = np.where(weights > 0, rate * np.nan_to_num(chunk.residual), 0)
    with np.errstate(over="ignore"):
        rises = np.expm1(logs)
        return np.array([weights @ rises, weights @ rises**2, weights @ logs**2])
