"""Adjusted means as points or lines, and differences and slopes as intervals beside zero."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from betahat.errors import LimitError, listing
from betahat.prediction.margins import Margins
from betahat.present.numbers import percent
from betahat.present.pages.margins import adjustment, averaged_over, spelt, title
from betahat.present.plots.style import (
    INK,
    MARKERS,
    PALETTE,
    category_axis,
    describe,
    forest,
    legend,
    new_figure,
    plain,
)

_MOST_ROWS = 60
_QUANTITIES = {"means": "Mean of", "differences": "Difference in", "slopes": "Slope of"}
_DASHES = ("-", "--", ":")


def margins_picture(found: Margins) -> Figure:
    """Means run along their column. So do the slopes of one column, along the values that `at` gave."""
    labels = {**found.within, **found.subjects}
    varying = [name for name, values in labels.items() if len(set(values)) > 1]
    across = next((name for name in found.focus if name in varying), None) if found.kind == "means" else None
    if across is None and not set(varying) & set(found.subjects):
        across = next((name for name in varying if found.kind == "means" or _continuous(found, name)), None)
    if across is None:
        return _intervals(found, {name: labels[name] for name in varying or found.subjects})
    return _lines(found, across, labels[across], {name: labels[name] for name in varying if name != across})


def _continuous(found: Margins, name: str) -> bool:
    predictors = found.averaging.predictors
    return (
        name in found.averaging.axes
        and not predictors.is_factor(name)
        and predictors.bound.numbers[name].kind != "date"
    )


def _note(found: Margins) -> str:
    adjusted = f" Adjusted: {adjustment(found)}." if found.method != "none" else ""
    missing = (
        " What the data does not determine is left out." if np.isnan(found.columns["estimate"]).any() else ""
    )
    return f"With {percent(found.level)} intervals. Averaged over {averaged_over(found)}.{adjusted}{missing}"


def _name(labels: Mapping[str, list[Any]], row: int) -> str:
    def words(name: str, value: Any) -> str:
        return value if isinstance(value, str) else f"{name} = {spelt(value)}"

    return ", ".join(words(name, values[row]) for name, values in labels.items())


def _too_many(what: str, most: int) -> LimitError:
    return LimitError(f"The plot has room for {most} {what}. Choose fewer levels with at=, or use tidy().")


def _lines(found: Margins, across: str, x: list[Any], others: Mapping[str, list[Any]]) -> Figure:
    lines, continuous = defaultdict(list), _continuous(found, across)
    for row in range(len(x)):
        lines[_name(others, row)].append(row)
    levels = {level: place for place, level in enumerate(dict.fromkeys(x))}
    if len(lines) > len(PALETTE) * len(_DASHES):
        raise _too_many("lines", len(PALETTE) * len(_DASHES))
    if len(levels) > _MOST_ROWS and not continuous:
        raise _too_many("levels", _MOST_ROWS)
    figure, (axes,) = new_figure(size=(6.4, 4.8))
    for j, (name, rows) in enumerate(lines.items()):
        rows = sorted(rows, key=x.__getitem__) if continuous else rows
        value, low, high = (found.columns[column][rows] for column in ("estimate", "low", "high"))
        dashes, own = divmod(j, len(PALETTE))
        if continuous:
            at = np.array([x[row] for row in rows])
            axes.fill_between(at, low, high, color=PALETTE[own], alpha=0.2, linewidth=0, gid="confidence")
        else:
            at = np.array([levels[x[row]] for row in rows]) + 0.3 * ((j + 0.5) / len(lines) - 0.5)
            axes.vlines(at, low, high, color=PALETTE[own], linewidth=2, gid="confidence")
        axes.plot(
            at,
            value,
            color=PALETTE[own],
            marker=MARKERS[own] if len(rows) <= 20 or not continuous else "",
            linestyle=_DASHES[dashes] if others or continuous else "",
            markerfacecolor="white",
            label=plain(name, 24),
            gid="estimates",
        )
    if not continuous:
        category_axis(axes, map(spelt, levels), 60)
    if found.kind != "means":
        axes.axhline(0, color=INK, linewidth=0.8)
    legend(axes)
    for key in figure.legends:
        key.set_title(plain(listing(others)))
        key.get_title().set_fontsize(8.5)
    describe(axes, title(found), across, _quantity(found), _note(found))
    return figure


def _quantity(found: Margins) -> str:
    return f"{_QUANTITIES[found.kind]} {found.response}"


def _intervals(found: Margins, labels: Mapping[str, list[Any]]) -> Figure:
    value, low, high = (found.columns[column] for column in ("estimate", "low", "high"))
    if len(value) > _MOST_ROWS:
        raise _too_many("estimates", _MOST_ROWS)
    figure, (axes,) = new_figure(size=(7.0, 2.1 + 0.3 * len(value)))
    if found.kind != "means":
        axes.axvline(0, color=INK, linewidth=0.8)
    forest(axes, [plain(_name(labels, row), 32) for row in range(len(value))], value, low, high)
    describe(axes, title(found), _quantity(found), note=_note(found), indent=1.2)
    return figure
