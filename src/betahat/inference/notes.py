"""The sentences that go with a fit."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from betahat.errors import listing
from betahat.inference.estimates import Estimates
from betahat.inference.wald import Test
from betahat.model.aliasing import aliasing
from betahat.model.model import Model
from betahat.model.reference_levels import idle_references
from betahat.sources import Field
from betahat.sources.spelling import typed_alike

_FEW_DIGITS = 8


def absences(model: Model, coefficients: Estimates, overall: Callable[[], Test]) -> Iterator[str]:
    """Why each statistic that is NaN does not exist. Only a robust covariance needs the `overall` test."""
    covariance = coefficients.covariance
    yield from aliasing(model)
    if model.known_sigma is not None:
        return
    if not model.df_resid:
        yield no_freedom(model.nobs)
    elif model.exact:
        yield (
            "The fit is exact: the residuals are zero to rounding, so standard errors are zero and tests "
            "do not exist."
        )
    elif not covariance.definite or covariance.small_sample is not None:
        missing = np.flatnonzero(np.isnan(coefficients.se) & model.solution.kept)
        reasons = {model.names[j]: covariance.reason(coefficients.loadings[:, [j]]) for j in missing}
        for reason in dict.fromkeys(reasons.values()):
            names = [name for name in reasons if reasons[name] == reason]
            yield (
                f"{listing(names)} {'has' if len(names) == 1 else 'have'} no standard error, "
                f"because {reason}."
            )
        if model.df_model and (note := overall().note):
            repeated = any(reason in note for reason in reasons.values())
            yield (
                "Nor is there an overall F test."
                if repeated
                else note.replace("The test", "The overall F test")
            )


def no_freedom(nobs: int) -> str:
    return (
        f"The {nobs:,} rows determine the coefficients exactly and leave no residual degrees of "
        "freedom, so sigma, standard errors and tests do not exist."
    )


def remarks(model: Model) -> Iterator[str]:
    """What a reader should know about the numbers that do exist."""
    yield from model.remarks
    bound = model.design.bound
    for name, field in bound.numbers.items():
        if (field.kind == "date" or field.duration) and bound.computes_with(name):
            yield f"{name} is counted in days{' since 1970-01-01' if field.kind == 'date' else ''}."
    for factor, levels in model.design.levels.items():
        if len(levels) == 1:
            yield (
                f"{factor} has the one level {levels[0]!r} in the rows used, "
                "so there is nothing to compare it with."
            )
    for name, spellings in model.column_levels.items():
        if bound.labels.get(name, Field("number")).kind == "text":
            yield from typed_alike(name, sorted(set(spellings)))
    yield from idle_references(model)
    if not model.centred:
        yield "The columns do not span a constant, so R2 and F are uncentred: they compare the fit with zero."
    if model.digits < _FEW_DIGITS:
        yield (
            f"Only {int(model.digits)} digits of the coefficients are certain, because columns nearly "
            "cancel. Centring them, or using poly() for powers, would help."
        )
