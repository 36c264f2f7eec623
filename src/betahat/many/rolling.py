"""One regression per row, on a window that ends there."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from betahat.columns.bound_formula import BoundFormula
from betahat.columns.design import Design
from betahat.columns.raw_columns import RawColumns
from betahat.core.arrays import Flags, Floats, Indices
from betahat.core.doubled import doubled
from betahat.core.gram import UNSCALED
from betahat.errors import RequestError, counted, listing
from betahat.formula import label
from betahat.formula.functions import learns
from betahat.formula.tree import Formula
from betahat.frame.chunk import Chunk
from betahat.frame.linear_forms import LinearForms
from betahat.frame.model_frame import ModelFrame
from betahat.many.held import Chosen, Subset, Whole, groups_in, selected_in
from betahat.many.references import against_aliased
from betahat.many.together import regressions
from betahat.many.windows import Window
from betahat.model.least_squares import Totals, design_for, read, solve_design
from betahat.sources import Source


class _Windows(NamedTuple):
    """The results, with the rows of the input along the last axis."""

    nobs: Floats
    rank: Floats
    doubtful: Flags  # the kernel could not vouch for 13 digits
    fitted: Floats
    sigma: Floats
    r2: Floats
    coef: Floats
    unit_se: Floats


def roll(
    formula: Formula,
    source: Source,
    window: Window,
    time: str | None,
    by: Sequence[str],
    weights: str | None,
    fewest: object,
) -> tuple[dict[str, Floats], list[str]]:
    """The row-wise columns, and notes."""

    def bind() -> BoundFormula:
        bound = BoundFormula.bind(formula, source, weights=weights).watching(
            source, by, [time] if time else ()
        )
        _check(bound, window, time)
        return bound

    whole = Whole.of(source, bind, "rolling")
    bound = whole.bound
    chunk = Chunk(RawColumns(bound), whole)
    design = design_for(chunk.raw_columns, Totals.of(chunk))  # refuses what a single fit would
    groups, keys = groups_in(whole, by)
    if (selected := selected_in(whole)) is not None:
        groups = np.where(selected, groups, np.int32(-1))
    spans, tied = window.spans(groups, len(keys[0]) if by else 1, *_times(chunk, time), chunk.keep)
    least = _fewest(fewest, window, design.width)
    found = _solve(design, chunk, spans, least)
    for member in np.flatnonzero(found.doubtful[spans[0]]).tolist():
        _refit(design, whole, spans[0, spans[1, member] : spans[2, member]], int(spans[0, member]), found)
    notes = list(whole.notes)
    if tied and window.rows is not None:
        notes.append(
            f"Some rows share a value of {time}, and stay in the order given. For a panel, pass by= as well."
        )
    notes += _absences(design, found, least)
    return _columns(design, chunk, found), notes


def _absences(design: Design, found: _Windows, least: int) -> list[str]:
    if not (found.nobs >= least).any():
        return [f"No window has {counted(least, 'complete row')}, so every result is NaN. Lower min_rows."]
    if never := [name for name, own in zip(design.names, found.coef, strict=True) if np.isnan(own).all()]:
        return [
            f"No window determines {listing(never)}: each is aliased there, or lacks its reference level."
        ]
    return []


def _check(bound: BoundFormula, window: Window, time: str | None) -> None:
    if len(bound.formula.responses) > 1:
        raise RequestError("rolling takes one response. Stack the responses in one column, and pass by=.")
    if bound.formula.effects:
        raise RequestError(
            "rolling cannot absorb fixed effects. Pass by= for a fit per group, or write + C(group)."
        )
    for call in filter(learns, bound.calls()):
        raise RequestError(
            f"{label(call)} learns from all the rows, so in a window it would see later ones. "
            "Write the constants out, as in I(x - 10), or use poly(x, 2, raw=True)."
        )
    if window.months is not None and getattr(bound.numbers.get(time or ""), "kind", None) != "date":
        raise RequestError(
            "A window of months or years needs time= to name a column of dates. "
            "With one row for each period, give the window as a number of rows."
        )
    if window.duration is not None:
        field = bound.numbers.get(time or "")
        if field is None or not (field.kind == "date" or field.duration):
            raise RequestError("A window that is a duration needs time= to name a column of dates or times.")


def _fewest(given: object, window: Window, columns: int) -> int:
    if window.rows is not None and window.rows < columns:
        raise RequestError(
            f"A window of {counted(window.rows, 'row')} cannot determine {columns} coefficients."
        )
    if given is None:
        return window.rows or columns + 1
    if (
        isinstance(given, bool)
        or not isinstance(given, Integral)
        or not 1 <= int(given) <= (window.rows or 2**62)
    ):
        raise RequestError(f"min_rows must be a whole number from 1 up to the window's rows, not {given!r}.")
    return int(given)


def _times(chunk: Chunk, time: str | None) -> tuple[Floats | None, int]:
    """With the origin that they count from: a nearer one where float64 would merge close times."""
    if time is None:
        return None, 0
    times, rest = chunk.order(time)
    origin = math.floor(np.nanmin(times)) if rest.any() else 0
    return times - float(origin) + rest, origin


def _solve(design: Design, chunk: Chunk, spans: Indices, fewest: int) -> _Windows:
    model, k = regressions(design), design.width
    identity = np.zeros((k + 1, model.order[-1] + 1))
    identity[np.arange(k + 1), model.order] = 1
    combinations = LinearForms(design, doubled(identity), {}, exact=False).on(chunk.block)
    if not model.intercept:
        combinations.coefficients[0, k, 0] = 1
    if not chunk.block.plain:
        values = chunk.block.doubled_values(combinations)
    else:
        values = chunk.block.values(combinations)[None]
    exponents = np.zeros(values.shape[1], np.int64)
    if np.abs(np.frexp(np.abs(chunk.mask.ranges).max(axis=1))[1]).max() > UNSCALED / 4:
        exponents[model.intercept :] = [_usual_exponent(column) for column in values[0, model.intercept :]]
        with np.errstate(over="ignore"):  # the kernel leaves such windows in doubt
            np.ldexp(values, -exponents[:, None], out=values)
    found = model.by_window(values, chunk.weights, spans, fewest)
    with np.errstate(all="ignore"):
        r2, sigma = found.r2, found.sigma
        if exponents.any():
            x, y = exponents[:k, None], exponents[-1]
            for part, exponent in ((found.coef, y - x), (found.unit_se, -x), (found.fitted, y), (sigma, y)):
                np.ldexp(part, exponent, out=part)
    doubtful = np.isnan(found.error) & (found.nobs >= fewest)
    blank = ((found.rank < k) | (found.rss == 0))[spans[0]]
    if blank.any():  # squares that underflow would look the same
        tiny = ((values[0] != 0) & (np.abs(values[0]) < 2.0**-UNSCALED)).any(axis=0)[spans[0]]
        before = np.append(0, np.cumsum(tiny))
        doubtful[spans[0]] |= blank & (before[spans[2]] > before[spans[1]])
    return _Windows(found.nobs, found.rank, doubtful, found.fitted, sigma, r2, found.coef, found.unit_se)


def _usual_exponent(column: Floats) -> int:
    exponents = np.frexp(column[np.abs(column) > 0])[1]
    return int(np.median(exponents)) if len(exponents) else 0


def _refit(design: Design, whole: Whole, members: Indices, row: int, found: _Windows) -> None:
    """Fit one window as `ols` would, where the kernel could not: its squares are beyond float64, say."""
    model = solve_design(design, *read(ModelFrame.of(Subset(whole, members), design.raw_columns)))
    solution = model.solution
    lost = np.any([~solution.kept, *(measured for _, measured in against_aliased(model))], axis=0)
    found.coef[:, row] = np.where(lost, np.nan, model.coef)
    found.unit_se[:, row] = np.where(lost, np.nan, solution.unit_se)
    found.rank[row], found.sigma[row], found.r2[row] = solution.rank, model.sigma, model.r2
    own = Chunk(design.raw_columns, Chosen(whole, np.array([row]), 0))
    found.fitted[row] = own.evaluate(model.projection.fitted)[0, 0]


def _columns(design: Design, chunk: Chunk, found: _Windows) -> dict[str, Floats]:
    # Where the columns outnumber the rows and leave no freedom, any of infinitely many answers would do.
    if (vague := (found.nobs == found.rank) & (found.rank < design.width)).any():
        for part in (found.coef, found.fitted, found.r2):
            part[..., vague] = np.nan
    se = np.multiply(found.unit_se, found.sigma, out=found.unit_se)
    fitted = found.fitted if chunk.offset is None else found.fitted + chunk.offset
    columns = {"nobs": found.nobs, "fitted": fitted, "sigma": found.sigma, "r2": found.r2}
    for prefix, part in (("coef", found.coef), ("se", se)):
        columns |= {f"{prefix}_{name}": values for name, values in zip(design.names, part, strict=True)}
    return columns
