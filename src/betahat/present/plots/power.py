"""A plan as a curve: the power, or the standard error, against the size of the study."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from betahat.core.arrays import Floats
from betahat.planning.power.study import Study, smallest_size
from betahat.present.pages.study import effect_words, headline
from betahat.present.plots.style import BLUE, GREY, VERMILION, describe, legend, new_figure

_POINTS = 120
_BEYOND = 2.5  # the axis runs to this many times the study's size


def power_curve(study: Study) -> Figure:
    pilot, (low, high) = study.pilot, study.extremes
    precision = study.question.effect is None and study.question.power is None
    least = smallest_size(pilot)
    most = max(_BEYOND * study.size, least + 10)
    sizes = np.unique(np.append(least + (most - least) * np.linspace(0, 1, _POINTS) ** 2, study.size).round())

    def curve(of: Study) -> Floats:
        return np.array([of.se_at(int(n)) if precision else of.power_at(int(n), study.effect) for n in sizes])

    figure, (axes,) = new_figure()
    if high.noise > 1:
        band = "95% range, from the pilot's uncertain noise"
        axes.fill_between(sizes, curve(low), curve(high), color=BLUE, alpha=0.18, linewidth=0, label=band)
    source = f"sigma = {pilot.assumed_sigma:g}" if pilot.assumed_sigma else "as in the pilot"
    axes.plot(sizes, curve(study), color=BLUE, linewidth=2, label=source)
    value = study.se if precision else study.power
    axes.plot([0, study.size, study.size], [value, value, 0], ":", color=GREY, linewidth=1)
    axes.plot(study.size, value, "o", color=VERMILION, label="this plan", clip_on=False)
    axes.set(xlim=(0, most), ylim=(0, 3 * value if precision else 1.02))
    axes.locator_params("x", integer=True)
    if not precision:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    describe(
        axes,
        f"{'Precision' if precision else 'Power'} for {pilot.term}",
        "rows" if pilot.cluster is None else f"clusters of {pilot.cluster}",
        "standard error" if precision else f"chance of detecting an effect of {effect_words(study)}",
        headline(study),
    )
    legend(axes)
    return figure
