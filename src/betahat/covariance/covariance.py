"""The covariance of the coefficients, as bread, meat, bread: scale^2 F' meat F."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from betahat.caching import cached_property
from betahat.core.arrays import Flags, Floats
from betahat.core.doubled import lengths
from betahat.covariance.kind import CovarianceKind
from betahat.covariance.kinds import CLASSICAL
from betahat.covariance.sandwich import ORTHOGONAL, Sandwich, exceeds
from betahat.errors import RequestError
from betahat.model.model import Model

# A variance has fewer than the four digits that are printed when it is this small beside the terms that it is
# the sum of,
_CANCELLED = 1e-11
# or beside the classical variance.
VANISHED = 1e-20


@dataclass(frozen=True, kw_only=True)
class Covariance(Sandwich):
    kind: CovarianceKind
    scale: float

    @classmethod
    def of(cls, kind: CovarianceKind, scale: float, sandwich: Sandwich) -> Covariance:
        return cls(**vars(sandwich), kind=kind, scale=scale)

    @classmethod
    def classical(cls, model: Model) -> Covariance:
        return cls.of(CLASSICAL, model.sigma, CLASSICAL.sandwich(model))

    @cached_property
    def definite(self) -> bool:
        """By so wide a margin that every variance exists, alone and jointly."""
        if self.blind is not None and len(self.blind):
            return False
        # That size bounds each entry, and each sum of terms in `relative_variance`.
        meat = self.meat
        return meat is None or exceeds(meat, _CANCELLED * float(lengths(meat.reshape(-1, 1))[0]) + VANISHED)

    def se(self, loadings: Floats) -> Floats:
        """The standard error of each column of loadings, or NaN where it does not exist."""
        sizes = lengths(loadings)
        if self.meat is None:
            return self.scale * sizes
        unit = loadings / np.where(sizes > 0, sizes, 1)
        if self.definite:
            return np.asarray(self.scale * sizes * np.sqrt((unit * (self.meat @ unit)).sum(axis=0)))
        variance = np.where(self.unseen(unit), np.nan, relative_variance(unit, self.meat))
        return self.scale * sizes * np.sqrt(np.where(sizes == 0, 0, variance))

    def unseen(self, unit: Floats) -> Flags:
        """Which of these loadings, each of length one, lean on a blind direction."""
        if self.blind is None:
            return np.zeros(unit.shape[1], bool)
        return np.asarray(np.abs(self.blind @ unit).max(axis=0, initial=0) > ORTHOGONAL)

    def matrix(self, loadings: Floats) -> Floats:
        """The covariance between columns of loadings, with NaN for those that have no standard error."""
        se, sizes = self.se(loadings), lengths(loadings)
        unit = loadings / np.where(sizes > 0, sizes, 1)
        inner = unit.T @ (unit if self.meat is None else self.meat @ unit)
        scales = np.where(np.isnan(se), np.nan, self.scale * sizes)
        with np.errstate(over="ignore"):
            matrix: Floats = np.triu((inner + inner.T) / 2 * scales[:, None] * scales)
        matrix += np.triu(matrix, 1).T
        return matrix

    def quadratic(self, basis: Floats, z: Floats) -> float:
        """z' inv(V) z, for estimates z along orthonormal loadings. NaN where V is not positive definite."""
        if not self.scale > 0 or self.unseen(basis).any():
            return math.nan
        length = float(lengths(z[:, None])[0])
        squared = (length / self.scale) * (length / self.scale)
        if self.meat is None:
            return squared
        variance, unit = basis.T @ self.meat @ basis, z / (length or 1)
        if not (self.definite or exceeds(variance, _CANCELLED * np.abs(self.meat).max() + VANISHED)):
            return math.nan
        return squared * float(unit @ np.linalg.solve(variance, unit))

    def reason(self, loadings: Floats) -> str:
        """Why these loadings, alone or jointly, have no variance."""
        if math.isnan(self.scale):
            return "there are no residual degrees of freedom"
        if self.scale == 0:
            return "the fit is exact"
        sizes = lengths(loadings)
        return (
            self.blind_reason
            if self.unseen(loadings / np.where(sizes > 0, sizes, 1)).any()
            else self.flat_reason
        )

    def dfs(self, loadings: Floats, se: Floats) -> Floats:
        """The degrees of freedom of each column's t statistic."""
        if self.small_sample is None:
            return np.full(len(se), float(self.df))
        df = np.full(len(se), np.nan)
        df[se > 0] = self.small_sample.dfs(loadings[:, se > 0])
        return df


def relative_variance(unit: Floats, meat: Floats) -> Floats:
    """For loadings of length one, beside the classical variance; NaN where it is lost. Stacks will do too."""
    variance = np.einsum("...ij,...ij->...j", unit, meat @ unit)
    terms = np.einsum("...ij,...ij->...j", np.abs(unit), np.abs(meat) @ np.abs(unit))
    return np.where(variance > _CANCELLED * terms + VANISHED, variance, np.nan)


def covariance_of(model: Model, kind: CovarianceKind) -> Covariance:
    if kind == CLASSICAL:
        return Covariance.classical(model)
    if model.known_sigma is not None:
        raise RequestError(
            f"A known sigma gives every row the same variance, and {kind.name} estimates it. Drop one of "
            "them."
        )
    scores = model.scores(f"The {kind.name} covariance", kind.groups, kind.orders)
    if model.exact:  # no residuals: every sandwich is empty
        return replace(Covariance.classical(model), kind=kind, description=kind.name)
    return Covariance.of(kind, model.sigma, kind.sandwich(model, scores))
