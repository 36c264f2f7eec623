"""The coefficients with their intervals, and the joint region of a pair."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from betahat.errors import RequestError
from betahat.inference.estimates import Estimates
from betahat.model.model import Model
from betahat.planning.joint_distribution import JointDistribution
from betahat.present.numbers import figures_for, number, percent
from betahat.present.plots.style import BLUE, GREY, INK, VERMILION, describe, forest, legend, plain


def strongest(found: Estimates, columns: Sequence[int], most: int) -> list[int]:
    """So many of these columns, by the size of their t statistics, in the order given."""
    order = np.argsort(-np.nan_to_num(np.abs(found.t[list(columns)]), nan=-1), kind="stable")
    return [columns[place] for place in sorted(order[:most].tolist())]


def draw_coefficients(
    axes: Axes, model: Model, found: Estimates, columns: Sequence[int], among: int, level: float
) -> None:
    """The `columns`, which are the strongest `among` so many."""
    values, se = found.values[list(columns)], found.se[list(columns)]
    low, high = (end[list(columns)] for end in found.interval(level))
    names = (model.names[j] for j in columns)
    labels = [plain(name.replace(":", ": ") if len(name) > 24 else name, 24) for name in names]
    axes.axvline(0, color=INK, linewidth=0.8)
    forest(axes, labels, values, low, high)
    axes.locator_params(axis="x", nbins=5)
    for row, (value, error) in enumerate(zip(values, se, strict=True)):
        words = "aliased" if math.isnan(value) else number(value, figures_for(value, error, 3), model.digits)
        axes.text(1.02, row, words, transform=axes.get_yaxis_transform(), va="center", size=8.5, color=INK)
    note = (
        "Each is per unit of its own column, so compare only like units. "
        "A filled point's interval excludes zero."
    )
    if len(columns) < among:
        note += f" The {len(columns)} of {among:,} with the largest |t|."
    describe(
        axes,
        f"Coefficients, with {percent(level)} intervals",
        f"Change in {model.design.response}",
        note=note,
    )


def draw_ellipse(axes: Axes, joint: JointDistribution, pair: Sequence[int], level: float) -> None:
    found, share = joint.estimates, percent(level)
    a, b = (joint.model.names[j] for j in pair)
    edge = joint.ellipse(a, b, level)
    if not np.ptp(edge, axis=0).all():
        raise RequestError(f"The region of {a} and {b} is too small to draw beside their size.")
    low, high = (end[list(pair)] for end in found.interval(level))
    axes.fill(*edge.T, facecolor=BLUE + "40", edgecolor=BLUE, label=f"{share} for both", gid="region")
    box = Rectangle(tuple(low), *(high - low), fill=False, edgecolor=VERMILION, linestyle="--")
    box.set_label(f"{share} for each")
    axes.add_patch(box)
    axes.plot(*found.values[list(pair)], "o", color=INK, markersize=5, label="estimates")
    for along, line in zip(edge.T, (axes.axvline, axes.axhline), strict=True):
        if max(along.min(), -along.max()) < np.ptp(along) / 2:  # further off, it would shrink the picture
            line(0, color=GREY, linewidth=0.8)
    r = float(joint.correlation[pair[0], pair[1]])
    together = "the same direction" if r > 0 else "opposite directions"
    size = f"{r:z.2f}" if abs(r) < 0.99 else f"{r:.4f}" if abs(r) < 0.9999 else f"very nearly {r:.0f}"
    note = f"The estimates correlate at {size}"
    note += f": they tend to err in {together}." if abs(r) >= 0.2 else "."
    describe(axes, "Joint confidence region", f"Coefficient of {a}", f"Coefficient of {b}", note)
    legend(axes)
