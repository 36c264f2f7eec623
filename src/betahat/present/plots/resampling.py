"""The draws of a bootstrap or a permutation test, beside what the theory expects of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.columns.design import INTERCEPT
from betahat.core.arrays import Floats
from betahat.errors import RequestError, suggest
from betahat.inference.distributions import t_tail
from betahat.present.numbers import fixed, number, p_value, percent, share_of_draws
from betahat.present.plots.style import INK, SKY, VERMILION, describe, legend, new_figure
from betahat.resampling.bootstrap import Bootstrapped
from betahat.resampling.permutation import Permuted

_MOST_TERMS = 3
_FARTHEST = 3  # times the draws' own reach, beyond which the observed statistic is not drawn


def bootstrap_picture(found: Bootstrapped, term: str | None) -> Figure:
    theory, names = found.theory, found.theory.names
    if term is not None and term not in names:
        raise RequestError(f"{term!r} was not bootstrapped. {suggest(str(term), names)}")
    shown = [j for j in np.flatnonzero(found.se > 0) if term in (None, names[j])]
    if not (shown := ([j for j in shown if names[j] != INTERCEPT] or shown)[:_MOST_TERMS]):
        raise RequestError("There is nothing to plot: there are no draws, as the notes explain.")
    figure, panels = new_figure(len(shown), 1, (6.4, 1.4 + 2.6 * len(shown)))
    for j, axes in zip(shown, panels, strict=True):
        if found.method == "wild":
            p = share_of_draws(found.p[j], len(found.draws))
            note = f"t = {fixed(found.statistic[j])}. P-value: {p} by the draws, "
            note += f"{p_value(theory.p[j])} in theory"
            _statistics(axes, found.draws[:, j], found.statistic[j], theory.df[j])
            describe(axes, names[j], "t under the null", "draws", note)
        else:
            ends = found.low[j], found.high[j]
            tail = partial(_tail, theory.values[j], theory.se[j], theory.df[j])
            _histogram(axes, found.draws[:, j], tail, ends, f"{percent(found.level)} interval")
            note = (
                f"Standard error {number(found.se[j], 3)} by the draws, {number(theory.se[j], 3)} in theory"
            )
            describe(axes, names[j], "estimate", "draws", note)
    legend(panels[0])
    return figure


def permutation_picture(found: Permuted) -> Figure:
    figure, (axes,) = new_figure(size=(6.4, 4))
    _statistics(axes, found.draws, found.statistic, found.df)
    note = f"t = {fixed(found.statistic)}. P-value: {share_of_draws(found.p, len(found.draws))}"
    describe(axes, found.term, f"t with {found.column} reassigned", "assignments", note)
    legend(axes)
    return figure


def _tail(centre: float, scale: float, df: float, x: Floats) -> Floats:
    return t_tail((x - centre) / scale, df)


def _statistics(axes: Axes, draws: Floats, observed: float, df: float) -> None:
    near = abs(observed) <= _FARTHEST * np.quantile(np.abs(draws[np.isfinite(draws)]), 0.995)
    marks = (-observed, observed) if near else ()
    _histogram(axes, draws, partial(_tail, 0, 1, df), marks, "as extreme as the data")


def _histogram(
    axes: Axes, draws: Floats, tail: Callable[[Floats], Floats], marks: Sequence[float], label: str
) -> None:
    """Heights count among all the draws, so the curve fits even where some fall outside the picture."""
    draws = draws[np.isfinite(draws)]
    reach = [*np.quantile(draws, [0.002, 0.998]), *marks]
    margin = np.ptp(reach) / 10 or 1.0
    edges = np.linspace(min(reach) - margin, max(reach) + margin, int(np.clip(len(draws) ** 0.45, 16, 70)))
    axes.stairs(np.histogram(draws, edges)[0], edges, fill=True, color=SKY, label="draws")
    x, half = np.linspace(edges[0], edges[-1], 400), (edges[1] - edges[0]) / 2
    axes.plot(x, len(draws) * (tail(x - half) - tail(x + half)), color=INK, linewidth=1.5, label="theory")
    for place, mark in enumerate(marks):
        axes.axvline(mark, color=VERMILION, linewidth=1.3, linestyle="--", label=None if place else label)
