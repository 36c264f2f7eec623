"""An event study: each period's coefficient in time order, with the reference at zero."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.axes import Axes

from betahat.errors import counted
from betahat.inference.estimates import Estimates
from betahat.inference.event_study import EventStudy
from betahat.present.numbers import percent
from betahat.present.plots.style import BLUE, GREY, INK, describe, legend, plain

_MOST_LABELS = 72  # characters along the axis


def draw_event(axes: Axes, study: EventStudy, found: Estimates, response: str, level: float) -> None:
    times = np.arange(len(study.periods), dtype=float) if study.times is None else study.times
    reference = np.array([j is None for j in study.columns])
    columns, at = [j for j in study.columns if j is not None], times[~reference]
    values, low, high = (own[columns] for own in (found.values, *found.interval(level)))
    axes.axhline(0, color=INK, linewidth=0.8)
    if 0 < study.leads < len(times):
        axes.axvline(times[study.leads - 1 : study.leads + 1].mean(), color=GREY, linestyle="--", linewidth=1)
    axes.vlines(at, low, high, color=BLUE, linewidth=2, label=f"{percent(level)} interval", gid="confidence")
    axes.scatter(at, values, 30, BLUE, zorder=3, label="estimate", gid="estimates")
    zeros = np.zeros(reference.sum())
    axes.scatter(
        times[reference], zeros, 30, "white", edgecolors=INK, zorder=3, label="reference", gid="reference"
    )
    names = [plain(period, 20, 1) for period in study.periods]
    step = math.ceil(len(names) * (max(map(len, names)) + 2) / _MOST_LABELS)
    shown = slice(min(study.leads, len(names) - 1) % step, None, step)
    axes.set_xticks(times[shown], names[shown])
    describe(
        axes,
        f"Event study of {study.term.label}",
        study.time,
        f"Change in {response}",
        _note(study, int(np.isnan(values).sum()), int((np.isnan(low) & ~np.isnan(values)).sum())),
    )
    legend(axes)


def _note(study: EventStudy, aliased: int, untested: int) -> str:
    note = "No period before the event has a standard error, so there are no leads to test."
    if (test := study.pretrend) is not None:
        note = f"Joint test that the leads are zero: {test}".removesuffix(".") + "."
    if untested:
        note += f" Without a standard error, and so in no test: {counted(untested, 'period')}."
    if aliased:
        note += f" Aliased, and so not drawn: {counted(aliased, 'period')}. That acts as another reference."
    return note
