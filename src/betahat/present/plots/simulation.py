"""A simulation against its theory: the estimates' histogram, and the first samples' intervals."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.columns.design import INTERCEPT
from betahat.core.arrays import Floats
from betahat.errors import RequestError, suggest
from betahat.planning.simulation.samples import Samples
from betahat.present.numbers import number, percent
from betahat.present.plots.style import BLUE, GREY, INK, SKY, VERMILION, describe, legend, new_figure

_MOST_TERMS = 3
_INTERVALS = 60
_REACH = 4.5  # standard deviations on each side
_RESOLVED = 1e-9  # a spread below this share of the target is drawn about zero


def simulation_picture(found: Samples, term: str | None) -> Figure:
    columns = _chosen(found, term)
    figure, panels = new_figure(len(columns), 2, (9.6, 0.9 + 2.8 * len(columns)))
    for j, left, right in zip(columns, panels[::2], panels[1::2], strict=True):
        far = found.theory_se[j] < _RESOLVED * abs(found.target[j])
        centre, label = (0.0, "estimate less its target") if far else (float(found.target[j]), "estimate")
        _histogram(left, found, j, centre, label)
        _intervals(right, found, j, centre, label)
    legend(panels[0], 5)
    return figure


def _chosen(found: Samples, term: str | None) -> list[int]:
    varying = np.flatnonzero(found.theory_se > 0).tolist()
    if term is None:
        chosen = ([j for j in varying if found.names[j] != INTERCEPT] or varying)[:_MOST_TERMS]
    elif term in found.names:
        chosen = [j for j in varying if found.names[j] == term]
    else:
        raise RequestError(f"The model has no coefficient {term!r}. {suggest(str(term), found.names)}")
    if not chosen:
        raise RequestError(
            f"There is nothing to plot: {term or 'each coefficient'} is aliased or never varies."
        )
    return chosen


def _histogram(axes: Axes, found: Samples, j: int, centre: float, label: str) -> None:
    """Heights are shares of all the samples, so the curve fits even where some fall outside the picture."""
    reps, theory, bias = found.settings.reps, found.theory_se[j], found.bias[j]
    reach = _REACH * max(theory, found.spread[j])
    edges = np.linspace(min(bias, 0) - reach, max(bias, 0) + reach, int(np.clip(reps**0.45, 12, 70)))
    counts = np.histogram(found.deviations[:, j], edges)[0]
    axes.stairs(counts, centre + edges, fill=True, color=SKY, label="simulated estimates")
    x = np.linspace(edges[0], edges[-1], 400)

    def normal(sd: float) -> Floats:
        return np.asarray(
            reps * (edges[1] - edges[0]) / sd * np.exp(-((x / sd) ** 2) / 2) / math.sqrt(2 * math.pi)
        )

    axes.plot(centre + x, normal(theory), color=INK, linewidth=1.5, label="normal theory")
    claim = "as the reported standard error claims"
    axes.plot(centre + x, normal(found.mean_se[j]), "--", color=VERMILION, linewidth=1.3, label=claim)
    axes.axvline(centre, color=GREY, linewidth=1, linestyle=":", label="target")
    note = (
        f"Spread {number(found.spread[j], 3)}, theory {number(theory, 3)}, reported "
        f"{number(found.mean_se[j], 3)}"
    )
    describe(axes, found.names[j], label, "samples", note)


def _intervals(axes: Axes, found: Samples, j: int, centre: float, label: str) -> None:
    deviations, half = found.deviations[:_INTERVALS, j], found.critical[j] * found.se[:_INTERVALS, j]
    samples, held = np.arange(1, len(half) + 1), np.abs(deviations) <= half
    for which, colour, marker in ((held, BLUE, "."), (~held, VERMILION, "x")):
        estimates = centre + deviations[which]
        axes.vlines(
            samples[which], estimates - half[which], estimates + half[which], color=colour, linewidth=1
        )
        axes.plot(samples[which], estimates, marker, color=colour, markersize=5)
    axes.axhline(centre, color=GREY, linewidth=1, linestyle=":")
    axes.locator_params("x", integer=True)
    axes.grid(visible=False)
    title = f"Coverage {percent(found.coverage[j], 1)}"
    title = "There are no intervals" if math.isnan(found.coverage[j]) else title
    describe(
        axes,
        title,
        "sample",
        label,
        f"The first {len(half)} intervals at {percent(found.settings.level)}; crosses miss the target",
    )
