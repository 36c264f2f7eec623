"""A covariance for a model that has left its rows behind."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from betahat.core.arrays import Floats
from betahat.covariance.covariance import Covariance
from betahat.errors import RequestError
from betahat.inference.estimates import Estimates
from betahat.inference.wald import slopes_basis
from betahat.model.model import Model
from betahat.model.paths import without_folders


@dataclass(frozen=True)
class KnownDf:
    """CR2's degrees of freedom for the coefficients and the overall test. Any others rest on the rows."""

    root: Floats
    slopes: Floats
    coefficients: Floats
    overall: float

    @classmethod
    def of(cls, model: Model, coefficients: Floats, overall: float) -> KnownDf:
        return cls(model.solution.root[0], slopes_basis(model), coefficients, overall)

    def dfs(self, loadings: Floats) -> Floats:
        return np.array([self.df(column[:, None]) for column in loadings.T])

    def df(self, loadings: Floats) -> float:
        if loadings.shape[1] == 1 and (same := (self.root == loadings).all(axis=0)).any():
            return float(self.coefficients[same.argmax()])
        if np.array_equal(loadings, self.slopes):
            return self.overall
        raise RequestError(
            "CR2's degrees of freedom for this need the rows of the data, which this fit no longer has. "
            "Fit again from the data, or use CR1 or CR3."
        )


def without_rows(model: Model, covariance: Covariance) -> Covariance:
    """With nothing in it that could give the rows away, or tell where they were kept."""
    covariance = replace(covariance, remarks=partial(tuple, covariance.remarks()))
    if covariance.blind_reason:
        covariance = replace(
            covariance, blind_reason=without_folders(covariance.blind_reason, model.input_files)
        )
    if covariance.small_sample is None or isinstance(covariance.small_sample, KnownDf):
        return covariance
    slopes = slopes_basis(model)
    tested = model.df_model and not math.isnan(covariance.quadratic(slopes, np.zeros(model.df_model)))
    overall = covariance.small_sample.df(slopes) if tested else math.nan
    return replace(
        covariance, small_sample=KnownDf.of(model, Estimates.coefficients(model, covariance).df, overall)
    )
