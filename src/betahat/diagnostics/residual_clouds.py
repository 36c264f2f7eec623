"""What the pictures of the residuals show."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Floats
from betahat.diagnostics.influence import Influence
from betahat.diagnostics.residual_scan import sigma_hat
from betahat.frame.chunk import Chunk
from betahat.frame.cloud import Cloud, Points, clouds
from betahat.model.model import Model

_NAMED = 3  # the most influential rows
_FOLDERS = re.compile(r"(?<= of ).*[\\/]")  # in "row 3 of data/a.csv"
_SPAN = 0.6  # the share of the rows that each point of a smooth curve rests on


class Named(NamedTuple):
    cooks_d: float
    place: str
    leverage: float
    residual: float


def residual_clouds(model: Model) -> tuple[list[Cloud], list[Named]]:
    """Without leverage, residuals are scaled by sigma alone, and the last cloud is in the order of rows."""
    frame = model.need_rows("The diagnostic plot")
    if model.has_leverage:
        model.need_leverage("The diagnostic plot")
    named: dict[int, list[Named]] = {}  # by block, so that a second pass adds nothing

    def work(chunk: Chunk) -> list[Points]:
        fitted, root = chunk.fitted, chunk.root_precision
        if not model.has_leverage:
            residual = chunk.residual * root
            standard = residual / sigma_hat(model)
            across: Floats = np.arange(1, chunk.size + 1, dtype=float) + chunk.start
        else:
            found = Influence.of(model, chunk)
            residual, standard, across = found.residual * root, found.std_residual, found.leverage
            named[chunk.start] = _most_influential(chunk, found)
        pairs: tuple[tuple[Floats, Floats], ...] = (
            (fitted, residual),
            (standard, standard),
            (fitted, np.abs(standard) ** 0.5),
            (across, standard),
        )
        return [Points.of(x, y, chunk.counts) for x, y in pairs]

    found = clouds(frame, model.row_counts.rows, work)
    return found, sorted((row for rows in named.values() for row in rows), reverse=True)[:_NAMED]


def _most_influential(chunk: Chunk, found: Influence) -> list[Named]:
    places = {row: _FOLDERS.sub("", chunk.batch.place(row)) for row in found.strongest(_NAMED).tolist()}
    return [
        Named(found.cooks_d[r], place, found.leverage[r], found.std_residual[r])
        for r, place in places.items()
    ]


def smooth(points: Points) -> tuple[Floats, Floats]:
    """Local lines with tricube weights (Cleveland, 1979), between the 1st and the 99th percentile of x."""
    order = points.x.argsort()
    x, y, weight = points.x[order], points.y[order], points.weight[order]
    before = np.append(0, np.cumsum(weight))
    at = np.unique(x[before.searchsorted(np.linspace(0.01, 0.99, 60) * before[-1]) - 1])
    # The nearest rows that hold the span are a run, from some first row to the last that it then needs.
    lasts = before.searchsorted(before[:-1] + _SPAN * before[-1]) - 1
    lows, highs = x[lasts < len(x)], x[lasts[lasts < len(x)]]
    heights = []
    for centre in at:
        gap = (x - centre) / np.ptp(x)
        reach = np.maximum(centre - lows, highs - centre).min() / np.ptp(x) + 1e-6
        near = weight * _cube(np.maximum(1 - _cube(np.abs(gap) / reach), 0))
        near /= near.sum()
        middle = near @ gap
        slope = (near * (gap - middle)) @ y / (near @ (gap - middle) ** 2 + 1e-12)
        heights.append(near @ y - slope * middle)
    return at, np.array(heights)


def _cube(values: Floats) -> Floats:
    return values * values * values
