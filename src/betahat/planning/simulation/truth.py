"""What a simulation's estimates aim at: given coefficients, or the best linear approximation to a mean."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from betahat.arguments import checked_numbers
from betahat.core.arrays import Floats
from betahat.errors import DataError, RequestError, counted, listing
from betahat.inference.lookup import column_of
from betahat.model.model import Model
from betahat.planning.simulation.fixed_design import FixedDesign

_ROUNDING = 1e-13  # a misfit this small beside the mean is the mean's own rounding


class Truth(NamedTuple):
    target: Floats  # NaN where aliased
    misfit: Floats | None  # the weighted part of the mean that the columns cannot express


def from_coefficients(model: Model, beta: Any, default: Floats | None) -> Truth:
    """`default` supplies the coefficients that `beta` leaves out. Without either, all are zero."""
    names, solution = model.names, model.solution
    values = np.full(len(names), 0.0 if beta is None else np.nan) if default is None else default.copy()
    for j, value in _by_column(model, beta).items():
        number = math.inf if isinstance(value, bool) or not isinstance(value, Real) else float(value)
        if math.isinf(number) or (math.isnan(number) and solution.kept[j]):
            raise RequestError(f"beta must hold finite numbers, but it gives {value!r} for {names[j]}.")
        values[j] = number
    if missing := [repr(names[j]) for j in np.flatnonzero(np.isnan(values) & solution.kept)]:
        raise RequestError(f"beta has no value for {listing(missing)}. Give one for each column, if only 0.")
    # What an aliased column adds to the mean is credited to the columns that it is made of.
    values -= np.nan_to_num(values[~solution.kept]) @ solution.dependences
    return Truth(np.where(solution.kept, values, np.nan), None)


def _by_column(model: Model, beta: Any) -> dict[int, Any]:
    if beta is None:
        return {}
    if isinstance(beta, Mapping) or hasattr(beta, "items"):
        pairs = [(column_of(model, name), value) for name, value in beta.items()]
        if len(dict(pairs)) < len(pairs):
            raise RequestError("beta names one coefficient twice, in two spellings. Keep one.")
        return dict(pairs)
    if not isinstance(beta, list | tuple | np.ndarray) or np.array(beta, object).shape != (len(model.names),):
        raise RequestError(
            f"beta must be a dict of coefficients, or a list of {counted(len(model.names), 'number')} "
            f"in the order {listing(model.names)}."
        )
    return dict(enumerate(beta))


def from_mean(fixed: FixedDesign, mean: Any) -> Truth:
    values = per_row(fixed, mean, "mean")
    rest = (values - fixed.offset) * fixed.root_weight
    size, along = np.abs(rest).max(), np.zeros(fixed.q.shape[1])
    for _ in range(2):  # the second round takes up what Q's rounding left of a large mean
        rest = fixed.less_effects(rest[None])[0]
        step = rest @ fixed.q
        along, rest = along + step, rest - fixed.q @ step
    solution = fixed.model.solution
    target = np.where(solution.kept, along @ solution.root[0], np.nan)
    return Truth(target, rest if np.abs(rest).max() > _ROUNDING * size else None)


def per_row(fixed: FixedDesign, given: Any, what: str) -> Floats:
    """A number for each row of the data, as one for each observation."""
    values = numbers_from(given, fixed.size, what)[fixed.places]
    if not np.isfinite(values).all():
        first = int(np.argmin(np.isfinite(values)))
        raise DataError(
            f"The {what} gives {values[first]} for row {fixed.places[first] + 1:,}, which the model uses. "
            "It must be finite there."
        )
    return values


def numbers_from(given: Any, size: int, what: str) -> Floats:
    values = checked_numbers(given, f"The {what}", "give numbers")
    if values.shape != (size,):
        raise RequestError(
            f"The {what} must give one number for each of the {counted(size, 'row')}, "
            f"but it gives the shape {values.shape}."
        )
    return values
