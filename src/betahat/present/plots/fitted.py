"""The fit with its confidence and prediction bands."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from betahat.core.arrays import Floats
from betahat.errors import RequestError, listing
from betahat.frame.cloud import Cloud
from betahat.prediction.grid import DialValue
from betahat.prediction.section import Curve, Section, range_of
from betahat.present.numbers import moment, number, percent
from betahat.present.plots.cloud import draw_cloud
from betahat.present.plots.style import GREY, MARKERS, PALETTE, category_axis, describe, legend, plain

_SLOT = 0.8  # the width that a category's groups share


def draw_fit(axes: Axes, section: Section, level: float) -> None:
    model, groups = section.model, range(max(len(section.groups), 1))
    if section.categories:
        at = np.arange(len(section.categories), dtype=float)
        curves = [section.curve(at, group, level) for group in groups]
        known = np.array([np.isfinite(curve.fitted) for curve in curves])
    else:
        ends = range_of(model, section.across)
        curves = [section.curve(section.grid(*ends, group), group, level) for group in groups]
        # A column that is aliased with a held one is still estimable at one point, which is no curve.
        known = np.array([[np.isfinite(curve.fitted).sum() > len(curve.fitted) / 2] for curve in curves])
    if known.sum(axis=1).max() < min(2, known.shape[1]):
        raise RequestError(
            f"The data does not determine what {section.across} does with the other columns held fixed, "
            "because some are aliased. Drop the aliased terms, which fit.notes names."
        )
    cloud = section.cloud(known, partial(_shift, section))
    draw_cloud(axes, cloud, grouped=section.by is not None, logarithmic=section.logarithmic)
    for group in groups:
        if section.categories:
            _intervals(axes, at + _shift(section, group + 0.27), curves[group], group)
        elif np.isfinite(span := cloud.span(group)).all():
            low, high = np.power(10.0, span) if section.logarithmic else span
            x = section.grid(low, high, group)
            _bands(axes, x, section.curve(x, group, level), group)
    _ticks(axes, section)
    _key(axes, section, [group for group in groups if known[group].any()], level)
    response = model.design.response
    title = f"{response} against {section.across}" + (f", by {section.by}" if section.by else "")
    base = _name(section, section.across, section.base)
    height = f"{response}, from its value at {base}" if model.effects else response
    describe(
        axes,
        title,
        section.across + (", on a log scale" if section.logarithmic else ""),
        height,
        _note(section, cloud),
    )


def _shift(section: Section, group: Any) -> Any:
    count = max(len(section.groups), 1)
    return _SLOT * ((group + 0.5) / count - 0.5)


def _name(section: Section, column: str, value: DialValue) -> str:
    if isinstance(value, str):
        return value
    kind = section.sample.bound.numbers[column].kind
    if kind == "boolean":
        return str(bool(value))
    if kind == "date" and (when := moment(value)):
        return str(when.date())
    return short if len(short := f"{value:.12g}") <= 6 else number(value)


def _bands(axes: Axes, x: Floats, curve: Curve, group: int) -> None:
    colour = PALETTE[group]
    axes.plot(
        x,
        curve.fitted,
        color=colour,
        linewidth=2,
        gid="fitted",
        marker=MARKERS[group],
        markerfacecolor="white",
        markevery=[0, -1][: len(x)],
        markersize=5,
    )
    axes.fill_between(x, *curve.confidence, color=colour, alpha=0.25, linewidth=0, gid="confidence")
    for edge in curve.prediction or ():
        axes.plot(x, edge, color=colour, linewidth=0.9, linestyle="--", gid="prediction")


def _intervals(axes: Axes, x: Floats, curve: Curve, group: int) -> None:
    colour = PALETTE[group]
    if curve.prediction is not None:
        axes.vlines(x, *curve.prediction, color=colour, linewidth=0.9, linestyle="--", gid="prediction")
    axes.vlines(x, *curve.confidence, color=colour, linewidth=5, gid="confidence")
    axes.plot(
        x, curve.fitted, MARKERS[group], color=colour, markerfacecolor="white", markersize=5, gid="fitted"
    )


def _ticks(axes: Axes, section: Section) -> None:
    if section.categories:
        category_axis(axes, (_name(section, section.across, value) for value in section.categories), 44)
    elif section.logarithmic:
        low, high = axes.dataLim.intervalx
        axes.set_xscale("log")
        steps = ticker.LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,))
        axes.xaxis.set_major_locator(steps if high > 8 * low else ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter("{x:,.9g}" if high >= 10_000 else "{x:.9g}")
        axes.xaxis.set_minor_locator(ticker.NullLocator())
    elif section.sample.bound.numbers[section.across].kind == "date":
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        low, high = range_of(section.model, section.across)
        axes.locator_params(axis="x", integer=low.is_integer() and high.is_integer() and high - low > 1)


def _key(axes: Axes, section: Section, drawn: Sequence[int], level: float) -> None:
    for group in drawn if section.by else ():
        value = _name(section, str(section.by), section.groups[group])
        name = plain(value if section.by in section.sample.labels else f"{section.by} = {value}", 14)
        axes.plot([], [], color=PALETTE[group], marker=MARKERS[group], markerfacecolor="white", label=name)
    if section.by and len(drawn) % 2:  # a gap, so that the bands get a column of their own
        axes.plot([], [], " ", label=" ")
    if section.model.sigma > 0:
        colour, share = GREY if section.groups else PALETTE[0], percent(level)
        faint = 1 if section.categories else 0.3
        axes.plot(
            [],
            [],
            color=colour,
            linewidth=6,
            alpha=faint,
            solid_capstyle="butt",
            label=f"{share} for the mean",
        )
        if not section.model.effects:
            axes.plot([], [], "--", color=colour, linewidth=0.9, label=f"{share} for a new row")
    legend(axes, (len(drawn) + 3) // 2)


def _note(section: Section, cloud: Cloud) -> str:
    sample, sentences, gaps = section.sample, [], []
    bound = section.model.design.bound
    held = [
        f"{name} = {_name(section, name, value)}"
        for name, value in section.held.items()
        if name != bound.weights or bound.computes_with(name)
    ]
    if held:
        sentences.append(f"Held at {listing(held, 5)}.")
    if section.model.effects:
        sentences.append("The fixed effects are taken out.")
    if held or section.model.effects or (section.by and section.by not in sample.labels):
        sentences.append("Each point is this fit plus a row's residual.")
    if bound.weights is not None and bound.weights in section.held and not section.model.effects:
        sentences.append(
            f"A new row has the weight {_name(section, bound.weights, section.held[bound.weights])}."
        )
    for column, shown in ((section.across, section.categories), (section.by, section.groups)):
        if column is not None and len(shown) < len(sample.levels.get(column, ())):
            gaps.append(f"The {len(shown)} commonest of {len(sample.levels[column]):,} levels of {column}.")
    if not gaps and cloud.points.weight.sum() < (1 - 1e-9) * section.model.raw.product(0, 0):
        gaps.append("Rows for which there is no fit here are left out.")
    return " ".join([*sentences, *gaps, cloud.note])
