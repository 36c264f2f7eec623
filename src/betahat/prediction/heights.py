"""Adjusted means. Unlike a difference, a mean needs the fit's constant and may need another scale."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from betahat.columns.groups import combined, spelled
from betahat.columns.raw_columns import RESPONSE
from betahat.core.arrays import Codes, Floats
from betahat.core.codes import sum_by
from betahat.core.doubled import doubled
from betahat.covariance.covariance import Covariance
from betahat.covariance.with_constant import with_constant
from betahat.formula.tree import Column
from betahat.frame.chunk import Chunk
from betahat.inference.estimates import Estimates
from betahat.prediction.averages import Averaged, Averaging
from betahat.prediction.grid import DialValue, addends
from betahat.prediction.response_scale import ResponseScale
from betahat.prediction.row_sums import Cell, kept_weights

_UNEVEN = (
    "absorbed fixed effects have none, and these means weigh them unevenly. differences() does not need "
    "them; for means, write the effects as terms"
)


class Heights(NamedTuple):
    averaged: Averaged
    found: Estimates  # on the response's scale, the values of the model whose means are the wanted ones
    contrasts: Floats
    reasons: Sequence[str] = ()  # why there are no standard errors


def heights(averaging: Averaging, covariance: Covariance, scale: ResponseScale | None) -> Heights:
    model = averaging.model
    averaged = averaging.of(addends(model.design))
    columns = averaged.columns[0]
    if model.design.intercept:
        columns[0] = 1
    if model.absorbs_constant:
        columns = _from_mean_response(averaging, columns)
    contrasts = columns.reshape(len(columns), -1)
    found = Estimates.of(model, covariance, contrasts[:-1], contrasts[-1])
    curved = scale is not None and bool(scale.transform.function) and averaging.over == "rows"
    if curved or (model.absorbs_constant and averaging.by):
        values, gradients = _row_by_row(averaging, averaged.groups, scale if curved else None)
        known = np.isfinite(found.values)
        found = (
            Estimates.of(model, covariance, np.where(known, gradients, 0))
            if not model.absorbs_constant
            else found
        )
        found = replace(found, values=np.where(known & np.isfinite(found.values), values, np.nan))
    if not model.absorbs_constant:
        return Heights(averaged, found, contrasts)
    widened = _UNEVEN if curved or averaging.by else with_constant(model, covariance)
    if isinstance(widened, str):
        return Heights(
            averaged, replace(found, covariance=replace(covariance, scale=np.nan)), contrasts, [widened]
        )
    constant = np.full(len(found.values), float(model.raw.product(0, 0)) ** -0.5)
    return Heights(
        averaged,
        replace(found, loadings=np.vstack([constant, found.loadings]), covariance=widened),
        contrasts,
    )


def _from_mean_response(averaging: Averaging, columns: Floats) -> Floats:
    """The fit passes through the means, so the fixed effects average to mean(y) - mean(X) beta."""
    model = averaging.model
    (observed,) = Averaging(averaging.predictors, {}, averaging.by, "rows").of(addends(model.design)).columns
    observed[-1] = -model.raw.mean(model.raw.places[RESPONSE])
    return columns - observed


def _row_by_row(
    averaging: Averaging, groups: Mapping[Cell, float], scale: ResponseScale | None
) -> tuple[Floats, Floats]:
    """The value of the model that stands for the average of the rows' own means, and its gradient."""
    frame = averaging.model.need_rows("This average over the rows").reading(labels=averaging.by)
    places = {cell: place for place, cell in enumerate(groups)}
    sums = frame.sum(partial(_sums, averaging.points, averaging.by, places, scale))
    means = (sums / np.array(list(groups.values()))[:, None]).reshape(len(sums), -1)
    if scale is None:
        return means[-1], means[:-1]
    values = scale.eta(means[-1])
    with np.errstate(all="ignore"):
        return values, means[:-1] / scale.slope(values)


def _sums(
    points: Sequence[Mapping[str, DialValue]],
    by: Sequence[str],
    places: Mapping[Cell, int],
    scale: ResponseScale | None,
    chunk: Chunk,
) -> Floats:
    """For each group and point: the sums of the gradient of each row's mean, and of that mean."""
    projection, weights = chunk.projection, kept_weights(chunk)
    width, groups = projection.design.width, np.zeros(chunk.size, np.int64)
    if by:
        codes, keys = combined([chunk.values.labels(Column(name)) for name in by])
        groups = np.array([*(places.get(cell, -1) for cell in spelled(keys)), -1])[codes]
    sums, identity = (
        np.zeros((width + 1, len(places), len(points))),
        projection.forms(doubled(np.eye(width)), exact=False),
    )

    def linear(rows: Chunk) -> Floats:
        values: Floats = projection.fitted.values(rows.raw)[0]
        return values if rows.offset is None else values + rows.offset

    for span, part in chunk.runs(width):
        weight, rest = weights[span], part.fitted - linear(part)
        group = np.where(weight > 0, groups[span], -1).astype(np.int32)
        for p, point in enumerate(points):
            rows = part.at(point)
            with np.errstate(all="ignore"):
                eta = linear(rows) + rest
                mean, slope = (eta, 1.0) if scale is None else (scale.mean(eta), scale.slope(eta))
                gradients = identity.values(rows.raw)
                gradients *= slope * weight
                sums[:-1, :, p] += _by_group(group, len(places), gradients)
                sums[-1:, :, p] += _by_group(group, len(places), (mean * weight)[None])
    return sums


def _by_group(groups: Codes, count: int, columns: Floats) -> Floats:
    """Adding to one place row after row is slow, so a lone group is summed outright."""
    if count == 1 and groups.min() == 0:
        return np.asarray(columns.sum(axis=1, keepdims=True))
    return sum_by(groups, count, columns.T).T
