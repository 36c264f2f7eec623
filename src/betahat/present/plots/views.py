"""Least squares as a minimum, as a projection, and as a slope between residuals."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from betahat.core.doubled import lengths, square_root
from betahat.covariance.covariance import Covariance
from betahat.errors import RequestError
from betahat.explain.decomposition import decompose
from betahat.explain.geometry import residualised_cloud, triangle
from betahat.explain.minimum import contour_axes, rss_at
from betahat.explain.products import Products
from betahat.explain.target import Target
from betahat.model.model import Model
from betahat.present.numbers import figures_for, number, percent, share_of_one
from betahat.present.plots.cloud import draw_cloud
from betahat.present.plots.style import BLUE, FAINT, GREEN, GREY, INK, VERMILION, describe, legend, plain


def _radius(model: Model) -> float:
    """How far to move the fitted values: far enough to double the RSS, where there is any."""
    radius = square_root(model.rss or model.tss)
    if not 1e-140 < radius < 1e153:
        raise RequestError(
            f"The squares of {model.design.response} are beyond what float64 holds. Rescale it."
        )
    return radius


def _others(model: Model, shown: int) -> str:
    return " The other coefficients stay at their estimates." if model.solution.rank > shown else ""


def draw_parabola(axes: Axes, model: Model, column: int) -> None:
    name, best = model.names[column], float(model.coef[column])
    reach = max(_radius(model) / model.solution.norms[column], 1e-12 * abs(best))
    values = best + reach * np.linspace(-1, 1, 201)
    rss = rss_at(model, {name: values}, refit=False)
    axes.plot(values, rss, color=BLUE, linewidth=2, gid="rss")
    axes.hlines(rss[100], values[40], values[160], color=VERMILION, linestyle="--", linewidth=1)
    axes.plot(best, rss[100], "o", color=VERMILION, clip_on=False)
    axes.set_ylim(bottom=0)
    axes.locator_params(axis="x", nbins=5)
    shown = number(best, figures_for(best, reach), model.digits)
    note = f"It is least at {shown}, where its slope is zero: that is the normal equation."
    describe(axes, "The sum of squared residuals", f"Coefficient of {name}", "RSS", note + _others(model, 1))


def draw_contours(axes: Axes, model: Model, pair: Sequence[int]) -> None:
    """Each contour is traced, since no grid could follow the narrow valley of two correlated columns."""
    root = contour_axes(model, pair)
    names, best, radius = [model.names[j] for j in pair], model.coef[list(pair)], _radius(model)
    angles = np.linspace(0, 2 * np.pi, 721)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    for share, style in ((0.1, 1.0), (0.5, 0.65), (1.0, 0.35)):
        edge = best + math.sqrt(share) * radius * circle @ root
        height = rss_at(model, dict(zip(names, edge[0], strict=True)), refit=False)
        axes.plot(
            *edge.T,
            color=BLUE,
            alpha=style,
            linewidth=1.6,
            label=f"RSS {number(float(height))}",
            gid="rss",
        )
    # Along each of these lines, one coefficient is the best for the value of the other.
    for j, dashes in enumerate(("--", ":")):
        direction = (root[:, 1 - j] / lengths(root)[1 - j]) @ root
        ends = best + np.outer([-1.1, 1.1], radius * direction)
        axes.plot(
            *ends.T, dashes, color=VERMILION, linewidth=1.1, label=plain(f"best {names[j]}", 22), gid="normal"
        )
    axes.plot(*best, "o", color=INK, markersize=5, label=f"least, {number(float(model.rss))}")
    axes.locator_params(axis="x", nbins=5)
    note = "The straight lines are the two normal equations, which cross at the minimum."
    x, y = (f"Coefficient of {name}" for name in names)
    describe(axes, "The sum of squared residuals", x, y, note + _others(model, 2))
    legend(axes)


def draw_projection(axes: Axes, model: Model) -> None:
    found = triangle(model)
    if math.isnan(found.r2):
        raise RequestError("The fixed effects leave nothing of the response to project.")
    base, height = math.cos(found.angle), math.sin(found.angle)
    left, right = -0.3, max(base, 0.5) + 0.4
    axes.fill([left, right - 0.15, right, left + 0.15], [-0.27, -0.27, 0.09, 0.09], color=FAINT, linewidth=0)
    axes.text(left + 0.05, -0.25, "all that the columns can reach", size=8.5, color=GREY, style="italic")
    for start, end, colour in (
        ((0, 0), (base, height), INK),
        ((0, 0), (base, 0), BLUE),
        ((base, 0), (base, height), VERMILION),
    ):
        axes.plot(
            *zip(start, end, strict=True), color=colour, linewidth=2.5, solid_capstyle="round", gid="side"
        )
    corner = min(0.05, base / 3, height / 3)
    axes.plot([base - corner, base - corner, base], [0, corner, corner], color=GREY, linewidth=1)
    arc = np.linspace(0, found.angle, 30)
    axes.plot(min(0.15, base / 2) * np.cos(arc), min(0.15, base / 2) * np.sin(arc), color=GREY, linewidth=1)
    about = "within the effects" if model.effects else "less its mean" if model.centred else "about zero"
    y = model.design.explained
    response = f"{plain(y, 20)}\n{about}\nTSS {number(found.tss)}"
    axes.text(base / 2 - 0.03, height / 2 + 0.03, response, ha="right", va="bottom", size=9, color=INK)
    axes.text(
        base / 2, -0.03, f"fitted values\nESS {number(found.ess)}", ha="center", va="top", size=9, color=BLUE
    )
    axes.text(
        base + 0.03, height / 2, f"residuals\nRSS {number(found.rss)}", va="center", size=9, color=VERMILION
    )
    axes.set(xlim=(left, right), ylim=(-0.3, max(height + 0.03, 0.5)), aspect="equal", anchor="N")
    axes.set_axis_off()
    note = (
        f"The residuals are at right angles to the fit, so TSS = ESS + RSS. The angle is "
        f"{number(math.degrees(found.angle), 3)} degrees, and its squared cosine is "
        f"{'the within ' if model.effects else ''}R², {share_of_one(found.r2)}."
    )
    describe(axes, "The fit as a projection", note=note)


def draw_added_variable(axes: Axes, target: Target, covariance: Covariance, level: float) -> None:
    model = target.model
    cloud = residualised_cloud(target)
    draw_cloud(axes, cloud)
    x, found = np.sort([*cloud.span(0), 0]), decompose(target, covariance, Products(model), level)
    if target.whole:
        axes.plot(x, x, color=BLUE, linewidth=2, gid="fitted")
        across = f"What {target.name} adds to the fit"
        note = f"The term explains {found.partial_r2:.1%} of what the others leave."
    else:
        slope = number(found.estimate, figures_for(found.estimate, found.se, 3), model.digits)
        axes.plot(x, found.estimate * x, color=BLUE, linewidth=2, label=f"slope {slope}", gid="fitted")
        if found.se > 0:
            band = f"{percent(level)} for the slope"
            axes.fill_between(
                x, found.low * x, found.high * x, color=BLUE, alpha=0.25, linewidth=0, label=band
            )
        if len(target.siblings) == 1 and len(model.design.terms) > 1 and math.isfinite(found.simple_slope):
            axes.set_ylim(axes.get_ylim())
            alone = f"on its own {number(found.simple_slope, 3, model.digits)}"
            axes.plot(x, found.simple_slope * x, "--", color=GREEN, linewidth=1.4, label=alone)
        across, note = f"{target.name}, residual", "The slope through these points is the coefficient."
        legend(axes)
    note = f"Both axes show what the other columns leave unexplained. {note} {cloud.note}"
    describe(
        axes, f"{target.name}, with the others taken out", across, f"{model.design.response}, residual", note
    )
