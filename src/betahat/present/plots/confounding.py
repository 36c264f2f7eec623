"""The estimate that each strength of an omitted variable would leave, as contours."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from betahat.explain.confounding import Confounding
from betahat.present.numbers import number, percent
from betahat.present.plots.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    VERMILION,
    describe,
    legend,
    new_figure,
    plain,
)


def confounding_picture(found: Confounding) -> Figure:
    bounds = [bound for bound in found.bounds if not math.isnan(bound.r2_column)]
    value = found.robustness_value
    right = min(max(2.2 * value, 0.02, *(1.25 * bound.r2_column for bound in bounds)), 0.999)
    top = min(max(2.2 * value, 0.02, *(1.25 * bound.r2_response for bound in bounds)), 1)
    x, y = np.meshgrid(right * np.linspace(0, 1, 201) ** 2, top * np.linspace(0, 1, 201) ** 2)
    estimate, se = found.adjusted(x, y)
    figure, (axes,) = new_figure(size=(6.4, 5.4))
    axes.grid(False)
    reach = np.quantile(estimate, [0.05, 0.95])
    levels = [level for level in MaxNLocator(7).tick_values(*reach) if abs(level) > 1e-9 * np.ptp(reach)]
    lines = axes.contour(x, y, estimate, levels, colors=GREY, linewidths=0.8, linestyles="solid")
    axes.clabel(lines, fmt=lambda level: f"{level:.6g}", fontsize=8)
    signed = math.copysign(1, found.estimate) * estimate
    for height, colour, style, label in (
        (signed, VERMILION, "solid", "estimate is zero"),
        (signed - found.critical * se, ORANGE, "dashed", f"{percent(found.level)} interval reaches zero"),
    ):
        if height.min() < 0 < height.max():
            axes.contour(x, y, height, [0], colors=colour, linewidths=2, linestyles=style)
            axes.plot([], [], color=colour, linewidth=2, linestyle=style, label=label)
    axes.plot(value, value, "o", color=VERMILION, gid="robustness")
    if bounds:
        _, across, up = zip(*bounds, strict=True)
        label = plain(f"times as strong as {found.benchmark}", 30)
        axes.plot(across, up, "D", color=BLUE, markersize=5, clip_on=False, label=label, gid="bounds")
    for times, *place in bounds:
        axes.annotate(
            f"{times:g}x", (place[0], place[1]), (6, -3), textcoords="offset points", size=8.5, color=INK
        )
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    note = f"Each line is the estimate with such a variable. Without one, it is {number(found.estimate, 3)}."
    share = "Share that it explains of the rest of"
    title = f"{found.name}, with an omitted variable"
    describe(axes, title, f"{share} {found.name}", f"{share} {found.model.design.response}", note)
    legend(axes, 2)
    return figure
