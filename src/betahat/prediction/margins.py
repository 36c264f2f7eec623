"""Adjusted means, their differences and average slopes: each is one contrast of the coefficients."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal, TypeAlias

import numpy as np

from betahat.arguments import checked_level, checked_names
from betahat.columns.scales import variables_in
from betahat.core.arrays import Flags, Floats
from betahat.covariance.covariance import Covariance
from betahat.errors import RequestError, counted, listing
from betahat.formula.tree import Column, stored_columns
from betahat.inference.estimates import Estimates, tidy_columns
from betahat.inference.families import Method, adjusted
from betahat.model.model import Model
from betahat.prediction.averages import Averaged, Averaging
from betahat.prediction.grid import addends, differentiated, slopes_along
from betahat.prediction.heights import heights
from betahat.prediction.response_scale import ResponseScale, ends
from betahat.prediction.settings import Predictors, check_size, shown
from betahat.sources import spell

Adjust: TypeAlias = Literal["auto", "holm", "none"]


@dataclass(frozen=True)
class Margins:
    """The rows come in families: one for each combination of `by` and `at`."""

    kind: Literal["means", "differences", "slopes"]
    focus: Sequence[str]
    averaging: Averaging
    within: Mapping[str, list[Any]]  # for each row, its values of `by` and `at`
    subjects: Mapping[str, list[Any]]  # and what it is the mean, the difference or the slope of
    found: Estimates  # on the model's scale
    columns: Mapping[str, Floats]
    level: float
    absences: Sequence[str]  # why some are NaN
    remarks: Sequence[str] = ()
    method: Method = "none"
    scale: ResponseScale | None = None

    @property
    def response(self) -> str:
        return self.averaging.model.design.response if self.scale is None else self.scale.name


def means(
    model: Model,
    covariance: Covariance,
    column: object,
    by: object,
    at: object,
    over: object,
    scale: object,
    level: float,
) -> Margins:
    predictors, level = Predictors(model), checked_level(level)
    focus = [predictors.checked(name) for name in checked_names(column, "means")]
    averaging, back = _averaging(predictors, focus, by, at, over), ResponseScale.chosen(model, scale)
    averaged, found, contrasts, reasons = heights(averaging, covariance, back)
    labels = _labels(averaging, averaged)
    se = found.se if back is None else np.hypot(found.se, back.own_error(model, found.covariance))
    columns = tidy_columns(found.values, se, found.df, level)
    if back is not None:
        value, se = back.mean(found.values), np.abs(back.slope(found.values)) * se
        low, high = ends(back.mean(columns["low"]), back.mean(columns["high"]))
        columns = tidy_columns(value, se, found.df, level) | {"low": low, "high": high}
    subjects = {name: labels.pop(name) for name in focus}
    absences = list(_absences(found, contrasts, averaging, reasons))
    remarks = list(_remarks(averaging, averaged))
    return Margins(
        "means", focus, averaging, labels, subjects, found, columns, level, absences, remarks, scale=back
    )


def differences(
    model: Model,
    covariance: Covariance,
    column: object,
    versus: object,
    by: object,
    at: object,
    over: object,
    adjust: object,
    level: float,
) -> Margins:
    predictors, level = Predictors(model), checked_level(level)
    if not isinstance(column, str):
        raise RequestError(
            f"differences takes the name of one column, not {column!r:.60}. Put others in by=."
        )
    if adjust not in ("auto", "holm", "none"):
        raise RequestError(f'adjust must be "auto", "holm" or "none", not {adjust!r:.60}.')
    averaging = _averaging(predictors, [predictors.checked(column)], by, at, over)
    pairs = _pairs(averaging, column, versus)
    averaged = averaging.of(addends(model.design, lambda operand: column in variables_in(operand.expression)))
    count, (earlier, later) = len(averaging.axes[column]), np.array(pairs).T
    levels = averaged.columns[0].reshape(model.design.width + 1, -1, count)
    check_size(model, levels.shape[1] * len(pairs))
    with np.errstate(invalid="ignore"):
        contrasts = (levels[:, :, later] - levels[:, :, earlier]).reshape(len(levels), -1)
    labels = _labels(averaging, averaged)
    names = [spell(value) for value in labels.pop(column)[:count]]
    within = {name: [own for own in values[::count] for _ in pairs] for name, values in labels.items()}
    subjects = {"contrast": [f"{names[j]} - {names[i]}" for i, j in pairs] * levels.shape[1]}
    found = Estimates.of(model, covariance, contrasts[:-1], contrasts[-1])
    method = _method(covariance, adjust, versus, len(pairs))
    families = np.arange(len(found.values)).reshape(-1, len(pairs))
    columns = (
        tidy_columns(found.values, found.se, found.df, level)
        | adjusted(found, families, method, level)._asdict()
    )
    absences, remarks = list(_absences(found, contrasts, averaging)), list(_remarks(averaging, averaged))
    return Margins(
        "differences", [column], averaging, within, subjects, found, columns, level, absences, remarks, method
    )


def slopes(
    model: Model, covariance: Covariance, column: object, by: object, at: object, over: object, level: float
) -> Margins:
    predictors, level = Predictors(model), checked_level(level)
    whole = addends(model.design)
    sloping = [
        name
        for name in predictors.names
        if any(
            slopes_along(number.source.expression, Column(name)) for own in whole for number in own.numbers
        )
    ]
    focus = [predictors.checked(name) for name in checked_names(column, "slopes")]
    for name in focus:
        if name not in sloping or name in predictors.bound.predictors.labels:
            remedy = "" if predictors.is_factor(name) else f", at={{{name!r}: [low, high]}}"
            raise RequestError(
                f"{name} enters the model in steps or as a factor, so it has no slope. Use "
                f"differences({name!r}{remedy})."
            )
    if not (focus := focus or [name for name in predictors.numbers() if name in sloping]):
        raise RequestError(
            "The model has no column of numbers with a slope. For a factor, use differences()."
        )
    averaging = _averaging(predictors, [], by, at, over)
    averaged = averaging.of(*(differentiated(model.design, whole, Column(name)) for name in focus))
    contrasts = np.stack(averaged.columns, axis=-1).reshape(model.design.width + 1, -1)
    labels = _labels(averaging, averaged)
    within = {name: [own for own in values for _ in focus] for name, values in labels.items()}
    found = Estimates.of(model, covariance, contrasts[:-1], contrasts[-1])
    subjects = {"term": focus * (len(found.values) // len(focus))}
    columns = tidy_columns(found.values, found.se, found.df, level)
    remarks = [
        *_remarks(averaging, averaged),
        *_jumps(model, focus),
        *_lags(model, set(focus) - averaging.axes.keys()),
    ]
    absences = list(_absences(found, contrasts, averaging))
    return Margins("slopes", focus, averaging, within, subjects, found, columns, level, absences, remarks)


def _averaging(
    predictors: Predictors, focus: Sequence[str], by: object, at: object, over: object
) -> Averaging:
    """The focus varies fastest. Over levels there are no rows to group, so `by` sets its columns too."""
    if over not in ("rows", "levels"):
        raise RequestError(f'over must be "rows" or "levels", not {over!r:.60}.')
    given, grouping = predictors.checked_at(at), checked_names(by, "by=")
    if both := [name for name in grouping if name in focus]:
        raise RequestError(f"{both[0]} is what is compared, so it cannot also be in by=. Leave it out there.")
    groups = [name for name in grouping if over == "rows" and name not in given]
    names = [*(predictors.checked(name) for name in grouping if name not in groups), *given]
    order = [*(name for name in dict.fromkeys(names) if name not in focus), *focus]
    axes = {name: given.get(name) or predictors.all_levels(name) for name in order}
    check_size(predictors.model, math.prod(map(len, axes.values())))
    return Averaging(predictors, axes, groups, "rows" if over == "rows" else "levels")


def _pairs(averaging: Averaging, column: str, versus: object) -> list[tuple[int, int]]:
    """The places of the level that is subtracted, and of the other."""
    values, predictors = averaging.axes[column], averaging.predictors
    if len(values) < 2:
        raise RequestError(f"A difference needs two values of {column}, and there is only {values[0]!r}.")
    if versus is None:
        check_size(averaging.model, math.comb(len(values), 2) * len(averaging.points) // len(values))
        return list(combinations(range(len(values)), 2))
    names = [spell(predictors.shown(column, value)) for value in values]
    base = names.index(predictors.level(column, versus, names))
    return [(base, place) for place in range(len(values)) if place != base]


def _method(covariance: Covariance, adjust: object, versus: object, pairs: int) -> Method:
    if adjust == "none" or pairs == 1:
        return "none"
    if adjust == "holm":
        return "holm"
    if covariance.meat is not None:
        return "multivariate"
    return "tukey" if versus is None else "dunnett"


def _labels(averaging: Averaging, averaged: Averaged) -> dict[str, list[Any]]:
    """For each group and, within it, each point."""
    points, groups = averaging.points, averaged.groups
    labels = {
        name: [shown(averaging.field(name), cell[j]) for cell in groups for _ in points]
        for j, name in enumerate(averaging.by)
    }
    return labels | {
        name: [shown(averaging.field(name), point[name]) for point in points] * len(groups)
        for name in averaging.axes
    }


def _absences(
    found: Estimates, contrasts: Floats, averaging: Averaging, reasons: Sequence[str] = ()
) -> Iterator[str]:
    def some(chosen: Flags) -> str:
        return f"{chosen.sum():,} of {counted(len(chosen), 'estimate')}"

    undefined, model = np.asarray(~np.isfinite(contrasts).all(axis=0)), averaging.model
    if undefined.any():
        yield (
            f"No value exists for {some(undefined)}: at those values a term or its slope is not finite, or a "
            "factor takes a level that the fit has not seen."
        )
    if (lost := np.isnan(found.values) & ~undefined).any():
        left = np.abs(model.dependences @ contrasts[:-1, lost]).max(axis=1) > 0
        aliased = [model.names[j] for j in np.flatnonzero(~model.solution.kept)[left]]
        yield (
            f"The data does not determine {some(lost)}, for want of {listing(aliased)} (aliased), as when a "
            "combination of levels has no rows. Keep to levels that occur with at= or by=, or drop that term."
        )
    if (certain := found.se == 0).any():
        why = "the fit is exact" if model.exact else "the formula leaves nothing to estimate there"
        yield f"No test exists for {some(certain)}, because {why}."
    if (unsure := np.isnan(found.se) & ~np.isnan(found.values)).any():
        for reason in reasons or dict.fromkeys(
            found.covariance.reason(found.loadings[:, [j]]) for j in np.flatnonzero(unsure)[:100]
        ):
            yield f"No standard error exists for {some(unsure)}, because {reason}."


def _remarks(averaging: Averaging, averaged: Averaged) -> Iterator[str]:
    predictors = averaging.predictors
    for name, values in averaging.axes.items():
        numbers = [value for value in values if not isinstance(value, str)]
        span = predictors.values.range(Column(name)) if numbers else None
        if span and not span[0] <= min(numbers) <= max(numbers) <= span[1]:
            low, high = (spell(predictors.shown(name, end)) for end in span)
            yield f"{name} runs from {low} to {high} in the fit, so values beyond that are extrapolations."
    yield from _lags(averaging.model, averaging.axes)
    if averaging.by and sum(averaged.groups.values()) < (1 - 1e-9) * averaging.model.raw.product(0, 0):
        yield f"Rows without a value of {listing(averaging.by)} are in no group."


def _jumps(model: Model, focus: Sequence[str]) -> Iterator[str]:
    for name in focus:
        steps = [
            variable.label
            for term in model.design.terms
            for variable in term.variables
            if name in variables_in(variable.expression)
            and (
                model.design.bound.is_factor(variable) or not slopes_along(variable.expression, Column(name))
            )
        ]
        if steps:
            yield f"The slope of {name} leaves out the jumps of {listing(dict.fromkeys(steps))}."


def _lags(model: Model, moved: Collection[str]) -> Iterator[str]:
    for name, lag in model.design.bound.predictors.lags.items():
        if own := sorted({column for column in stored_columns(lag) if column in moved}):
            yield (
                f"{name} is a column of its own, held fixed while {listing(own)} changes. So this leaves out "
                f"whatever acts through {name}."
            )
