"""What all pictures share: the figure, the colours, and labels that stay text."""

from __future__ import annotations

import io
import textwrap
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import XAxis
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import Formatter

from betahat.core.arrays import Floats
from betahat.terminal import printable

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY)
MARKERS = ("o", "^", "s", "D", "v", "P")  # so that colour is never the only difference
INK, GREY, FAINT = "#222222", "#666666", "#E8E8E8"


class Picture(Figure):
    """A figure that shows in a notebook whether or not pyplot has been imported."""

    def draw(self, renderer: RendererBase) -> None:
        # Whatever the user's settings, no name from the data is handed to TeX, and `plain` holds.
        for text in self.findobj(Text):
            text.set_usetex(False)
            text.set_parse_math(True)
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


class _Ticks(Formatter):
    """Each tick in full. Matplotlib's own would put an offset or a power of ten in a corner, to be missed."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:.9g}"

    def format_ticks(self, values: list[float]) -> list[str]:
        if len(values) < 2 or not (step := Decimal(f"{abs(values[1] - values[0]):.1e}").normalize()):
            return [self(x) for x in values]
        last, first = int(step.as_tuple().exponent), Decimal(max(map(abs, values))).adjusted()
        short = -5 < first < 7 or 4 < first - last < first + 1 < 14
        comma = "," if first > 3 else ""  # four digits may be a year
        style = f"{comma}.{max(-last, 0)}f" if short else f".{max(first - last, 0)}e"
        labels = ["0" if abs(x) < float(step) / 100 else self.fix_minus(f"{x:{style}}") for x in values]
        crowded = isinstance(self.axis, XAxis) and len(labels) > 4 and max(map(len, labels)) > 8
        return ["" if crowded and place % 2 == 0 else label for place, label in enumerate(labels)]


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (6.4, 4.4)
) -> tuple[Figure, list[Axes]]:
    """A figure of this size in inches, and its panels row by row. It needs no pyplot and no display."""
    figure = Picture(figsize=size, dpi=110, layout="constrained", facecolor="white")
    FigureCanvasAgg(figure)
    panels = [figure.add_subplot(rows, columns, place + 1) for place in range(rows * columns)]
    for axes in panels:
        axes.set_facecolor("white")
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[:].set_color(GREY)
        axes.tick_params(colors=GREY, labelcolor=INK, labelsize=9)
        axes.grid(color=FAINT, linewidth=0.6)
        axes.set_axisbelow(True)
        axes.xaxis.set_major_formatter(_Ticks())
        axes.yaxis.set_major_formatter(_Ticks())
        axes.locator_params(nbins=7)
    return figure, panels


def plain(text: str, width: int = 60, lines: int = 2) -> str:
    r"""Text that matplotlib shows as it is, wrapped, and cut short after so many lines.

    Dollar signs would start mathematics, and a legend skips a label that begins with an underscore.

    >>> plain("cost in $"), plain("_x")
    ('cost in \\$', '\u200b_x')
    """
    wrapped = textwrap.wrap(printable(text), width, break_on_hyphens=False)
    shown = "\n".join(wrapped[:lines]) + ("…" if len(wrapped) > lines else "")
    return ("\N{ZERO WIDTH SPACE}" if shown.startswith("_") else "") + shown.replace("$", r"\$")


def describe(axes: Axes, title: str, x: str = "", y: str = "", note: str = "", indent: float = 0) -> None:
    """Set a panel's title, the note under it and its axis labels, all as plain text that fits.

    `indent` is the inches that long labels take on the left.
    """
    figure, grid = axes.figure.figure, axes.get_gridspec()
    assert grid is not None
    width, height = figure.get_size_inches() / (grid.ncols, grid.nrows) - (0.9 + indent, 0.9)
    remark = plain(note, int(15 * width), 4)
    if remark:
        place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points"}
        axes.annotate(remark, (0, 1), (0, 6), va="bottom", fontsize=8.5, color=GREY, **place)
    pad = 8 + 11 * len(remark.splitlines())
    axes.set_title(  # given `y`, matplotlib does not measure the axis for it at each drawing
        plain(title, int(10.5 * width)), loc="left", y=1, size=10.5, weight="bold", color=INK, pad=pad
    )
    figure.set_label(printable(f"{title}. {note}".strip()))  # for those who cannot see it
    axes.set_xlabel(plain(x, int(13 * width)), size=9.5, color=INK)
    axes.set_ylabel(plain(y, int(12 * height)), size=9.5, color=INK)


def legend(axes: Axes, columns: int = 3) -> None:
    """List what was drawn with a `label`, which must be `plain`, under the figure where it hides no data."""
    handles, labels = axes.get_legend_handles_labels()
    if handles:
        axes.figure.legend(
            handles,
            labels,
            loc="outside lower center",
            ncols=columns,
            frameon=False,
            fontsize=8.5,
            labelcolor=INK,
            columnspacing=1.2,
            handletextpad=0.5,
        )


def category_axis(axes: Axes, levels: Iterable[str], room: int) -> None:
    """One level at each whole x. Their names slant if they need more than `room` characters."""
    names = [plain(level, 16, 1) for level in levels]
    crowded = len(names) * max(map(len, names)) > room
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axes.set_xticks(range(len(names)), names, **slant)
    axes.set_xlim(-0.5, len(names) - 0.5)
    axes.grid(False, axis="x")


def forest(axes: Axes, names: Sequence[str], values: Floats, low: Floats, high: Floats) -> None:
    """Intervals from the top down, under `plain` names. A point is filled if its interval excludes zero."""
    rows, apart = np.arange(len(names)), (low > 0) | (high < 0)
    axes.hlines(rows, low, high, color=BLUE, linewidth=2, gid="confidence")
    axes.scatter(values, rows, 30, np.where(apart, BLUE, "white"), edgecolors=BLUE, zorder=3, gid="estimates")
    axes.set_yticks(rows, names, size=8.5)
    axes.set_ylim(len(names) - 0.4, -0.6)
