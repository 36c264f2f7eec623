"""Fits side by side."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Literal

from betahat.api.fit import Fit, parts_of
from betahat.api.titles import titled
from betahat.arguments import checked_labels, checked_level, names_in, one_of
from betahat.errors import RequestError, counted
from betahat.present.table.comparison import (
    BELOW,
    STATISTICS,
    Cell,
    Choices,
    Comparison,
    Entry,
    Line,
    compare,
)
from betahat.present.table.formats import FORMATS

_STARS = (0.05, 0.01, 0.001)


class Rendered(str):
    """A table's text. It shows without quotes at a prompt, and a text or HTML table as HTML in a notebook."""

    _html: str | None = None
    _layout: Comparison

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str | None:
        return self._html


def table(
    fits: Fit | Iterable[Fit] | Mapping[Any, Fit],
    format: Literal["text", "markdown", "latex", "html"] = "text",
    *,
    labels: Mapping[str, str] | None = None,
    keep: str | Sequence[str] | None = None,
    drop: str | Sequence[str] = (),
    below: Literal["se", "t", "p", "interval"] = "se",
    level: float | None = None,
    stars: bool | Sequence[float] = False,
    figures: int | None = None,
    decimals: int | None = None,
    statistics: str | Sequence[str] | None = None,
    references: bool = False,
    rows: Mapping[str, Sequence[object]] | None = None,
    notes: str | Sequence[str] = (),
) -> str:
    """Fits side by side. The keys of a dict name the columns.

    `labels` renames coefficients, variables, responses and fixed effects. `keep` and `drop` take terms or
    coefficients, and `keep` also orders them. `below` is what stands under an estimate; an "interval" has
    the `level` 0.95 unless given. `stars` is True for 0.05, 0.01 and 0.001, or your own thresholds.
    Numbers have at least `figures` significant figures (3 by default) or a fixed number of `decimals`, and
    never more than `fit.digits`. `statistics` chooses from nobs, df_resid, mean (of the response), sigma, r2,
    adj_r2, within_r2, f, loglik, aic and bic. `references` adds each factor's reference level. `rows` adds
    your own, each with a cell for every fit, and `notes` go underneath.

    >>> short = bh.ols("body_mass_g ~ flipper_length_mm", "examples/penguins.csv")
    >>> bh.table({"Alone": short, "With species": fit}, keep="flipper_length_mm", statistics="nobs")
    ---------------------------------------------------
                                Alone      With species
                             body_mass_g   body_mass_g
    ---------------------------------------------------
    flipper_length_mm           49.7          40.7
                                (1.52)        (3.07)
    ---------------------------------------------------
    Coefficients not shown        0             2
    Standard errors           classical     classical
    ---------------------------------------------------
    Observations               342           342
    ---------------------------------------------------
    Standard errors in parentheses.
    """
    if isinstance(format, Fit):
        raise RequestError("format must be text. Several fits go in one list: bh.table([a, b]).")
    render = FORMATS[one_of("format", format, FORMATS)]
    if level is not None and below != "interval":
        raise RequestError('level is that of an interval. Pass below="interval" with it.')
    for name, count, least in (("figures", figures, 1), ("decimals", decimals, 0)):
        if count is not None and (
            isinstance(count, bool) or not isinstance(count, Integral) or not least <= count <= 15
        ):
            raise RequestError(f"{name} must be a whole number from {least} to 15, not {count!r}.")
    if figures is not None and decimals is not None:
        raise RequestError("figures and decimals are two ways to round. Give one of them.")
    if not isinstance(references, bool):
        raise RequestError(f"references must be True or False, not {references!r}.")
    parts = [(title, parts_of(fit)) for title, fit in titled(fits, "table")]
    entries = [Entry(title, own.model, own.coefficients) for title, own in parts]
    keys = None if statistics is None else names_in("statistics", statistics)
    choices = Choices(
        labels=checked_labels(labels),
        keep=None if keep is None else names_in("keep", keep),
        drop=names_in("drop", drop),
        below=one_of("below", below, BELOW),
        level=checked_level(0.95 if level is None else level),
        stars=_thresholds(stars),
        figures=int(figures or 3),
        statistics=None if keys is None else [one_of("statistics", key, STATISTICS) for key in keys],
        decimals=None if decimals is None else int(decimals),
        references=references,
        rows=_rows({} if rows is None else rows, len(entries)),
        notes=names_in("notes", notes),
    )
    comparison = compare(entries, choices)
    text = Rendered(render(comparison))
    text._layout = comparison
    text._html = FORMATS["html"](comparison) if format in ("text", "html") else None
    return text


def _rows(rows: object, count: int) -> list[Line]:
    if not isinstance(rows, Mapping):
        raise RequestError('rows must map labels to cells, as in {"Controls": ["no", "yes"]}.')
    for label, cells in rows.items():
        if isinstance(cells, str) or not isinstance(cells, Collection) or len(cells) != count:
            raise RequestError(
                f"The row {label!r} needs a list of {counted(count, 'cell')}, one for each fit."
            )
    return [
        Line(
            str(label),
            [
                Cell("" if cell is None else str(cell), isinstance(cell, Real) and not isinstance(cell, bool))
                for cell in cells
            ],
        )
        for label, cells in rows.items()
    ]


def _thresholds(stars: object) -> Sequence[float]:
    if isinstance(stars, bool):
        return _STARS if stars else ()
    if not isinstance(stars, Iterable) or isinstance(stars, str):
        raise RequestError(f"stars must be True, False or thresholds such as (0.1, 0.05), not {stars!r}.")
    cuts = list(stars)
    if not all(isinstance(cut, float) and 0 < cut < 1 for cut in cuts):
        raise RequestError(f"The thresholds for stars must lie between 0 and 1, not {stars!r}.")
    return sorted(set(cuts), reverse=True)
