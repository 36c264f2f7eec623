"""The whole slope of a variable, or the whole gap between levels, at typical values of what it depends on."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from betahat.columns.design import Design
from betahat.columns.evaluate import bare
from betahat.columns.raw_columns import Input
from betahat.columns.scales import At, Scale, is_logic, variables_in
from betahat.core.arrays import Floats
from betahat.covariance.covariance import Covariance
from betahat.errors import RequestError
from betahat.explain.column_parts import ColumnParts, Interpretation
from betahat.explain.target import Target
from betahat.formula.tree import Column, Expression, Variable
from betahat.inference.estimates import Estimates
from betahat.inference.families import Adjusted, Method, adjusted
from betahat.model.model import Model
from betahat.prediction.averages import Averaging
from betahat.prediction.grid import Dial, DialValue, Grid, Multiplicand, Number, addends, differentiated
from betahat.prediction.settings import Predictors
from betahat.prediction.typical import Values
from betahat.sources import Labels

MOST_ROWS = 12
_MOST_TURNS = 3
_GRID = 1001
_STEPS, _REFINEMENTS = 65, 3


class Turn(NamedTuple):
    place: float
    peak: bool
    low: float  # of the places where the slope could be zero; infinite where they reach the end of the data
    high: float


class Average(NamedTuple):
    """The effect over the rows of the fit: one slope, or the gap to each of some `levels`."""

    levels: list[DialValue]
    found: Estimates
    adjusted: Adjusted


@dataclass(frozen=True)
class Slopes:
    focus: Dial
    driver: Expression | None  # slopes are per unit of this; gaps have none
    base: DialValue  # gaps are from this setting of the focus
    shown: list[Dial]  # what the effect depends on
    rows: list[dict[Dial, DialValue]]
    found: Estimates
    adjusted: Adjusted  # for comparing several levels with one
    method: Method
    average: Average | None
    omitted: int  # the levels for which there is no room
    turns: list[Turn]  # of a curve in the focus alone, inside the data


class Surface:
    """How the model's columns move as the focus does."""

    def __init__(self, design: Design, column_parts: ColumnParts, focus: Dial) -> None:
        self.design, self.column_parts, self.focus = design, column_parts, focus
        self.monomials = [m for m in column_parts.monomials if any(map(self.follows, m.operands))]
        self.addends = [addend for addend in addends(design, self.follows) if addend.term >= 0]

    def follows(self, operand: Multiplicand) -> bool:
        return self.focus in self.column_parts.dials(operand)

    def _grid(self, points: dict[Dial, Any]) -> Grid:
        numbers = {dial: x for dial, x in points.items() if not isinstance(dial, Variable)}
        levels = {
            dial.expression: Labels(np.arange(len(x), dtype=np.int32), x.astype(object))
            for dial, x in points.items()
            if isinstance(dial, Variable)
        }
        return Grid(self.design, At(numbers, self.design.bound.frozen, levels), len(points[self.focus]))

    def slopes(self, points: dict[Dial, Any], driver: Expression) -> Floats:
        """Per unit of the driver, which is the focus or a function of it."""
        assert not isinstance(self.focus, Variable)
        grid = self._grid(points)
        with np.errstate(all="ignore"):
            run = Number(Input(driver), self.focus).on(grid.values)
            return grid.columns(differentiated(self.design, self.addends, self.focus))[:-1] / run

    def gaps(self, points: dict[Dial, Any], base: DialValue) -> Floats:
        start = points | {self.focus: np.array([base] * len(points[self.focus]))}
        with np.errstate(all="ignore"):
            return (self._grid(points).columns(self.addends) - self._grid(start).columns(self.addends))[:-1]


def effects(
    target: Target,
    reading: Interpretation,
    column_parts: ColumnParts,
    values: Values,
    covariance: Covariance,
    level: float,
) -> Slopes | None:
    """None where the coefficient already says it all, or where no typical values are known."""
    model = target.model
    if (operand := _focus(target, reading, column_parts)) is None:
        return None
    surface = Surface(model.design, column_parts, focus := column_parts.dials(operand)[0])
    if variables_in(operand.expression) & model.design.bound.absorbed_columns:
        return None  # the fixed effects move with it, and they are no part of these contrasts
    own_first = sorted(surface.monomials, key=lambda monomial: monomial.term is not target.term)
    dials = dict.fromkeys(dial for m in own_first for o in m.operands for dial in column_parts.dials(o))
    settings = {dial: _settings(dial, target, reading, values) for dial in dials}
    driver: Expression | None = None
    base: DialValue = 0.0
    if isinstance(operand, Variable) or values.binary(column_parts.scale(operand).core):
        base, *settings[focus] = settings[focus] if target.whole else _pair(focus, reading)
        varies = len(settings[focus]) > 1
    else:
        driver, varies = _driver(operand, surface)
    shown = ([focus] if varies else []) + [dial for dial in dials if dial != focus]
    if not shown or not all(settings.values()):
        return None
    rows = _rows(settings, shown)
    points = {dial: np.array([row[dial] for row in rows]) for dial in dials}
    contrasts = surface.gaps(points, base) if driver is None else surface.slopes(points, driver)
    omitted = max(len(settings[shown[0]]) - MOST_ROWS, 0)
    turns = (
        _turns(model, surface, values, covariance, level) if driver is not None and len(dials) == 1 else []
    )
    found, levels = Estimates.of(model, covariance, contrasts), settings[focus] if driver is None else []
    method: Method = "none" if len(levels) < 2 else "dunnett" if covariance.meat is None else "multivariate"
    families = defaultdict(list)
    for place, row in enumerate(rows):
        families[tuple(value for dial, value in row.items() if dial != focus)].append(place)
    adjust = partial(_adjusted, method=method, levels=len(levels), level=level)
    average = None
    depends_on_rows = driver is not None or shown != [focus]
    mean = _average(model, surface, driver, base, levels) if depends_on_rows else None
    if mean is not None:
        over_rows = Estimates.of(model, covariance, mean)
        average = Average(levels[:MOST_ROWS], over_rows, adjust(over_rows, [range(mean.shape[1])]))
    within = adjust(found, families.values())
    method = "bonferroni" if len(levels) > MOST_ROWS else method
    return Slopes(focus, driver, base, shown, rows, found, within, method, average, omitted, turns)


def _adjusted(
    found: Estimates, families: Iterable[Sequence[int]], method: Method, levels: int, level: float
) -> Adjusted:
    """Levels for which there is no room still count, and Bonferroni's bound needs only their number."""
    if levels > MOST_ROWS:
        return Adjusted(np.minimum(levels * found.p, 1), *found.interval(1 - (1 - level) / levels))
    return adjusted(found, map(np.array, families), method, level)


def _average(
    model: Model, surface: Surface, driver: Expression | None, base: DialValue, levels: list[DialValue]
) -> Floats | None:
    """The contrasts, where the Gram matrix gives them. An explanation reads no rows."""
    focus = surface.focus
    column = bare(focus.expression if isinstance(focus, Variable) else focus)
    if not isinstance(column, Column):
        return None
    predictors = Predictors(replace(model, frame="an explanation reads none"))
    try:
        if driver is None:
            moved = addends(model.design, lambda operand: column.name in variables_in(operand.expression))
            averaging = Averaging(predictors, {column.name: [base, *levels[:MOST_ROWS]]}, (), "rows")
            means = averaging.of(addend for addend in moved if addend.term >= 0).columns[0][:-1, 0]
            return means[:, 1:] - means[:, :1]
        scale = Scale.of(driver, model.design.bound.frozen)
        slopes = differentiated(model.design, surface.addends, scale.core)
        return Averaging(predictors, {}, (), "rows").of(slopes).columns[0][:-1, 0] / scale.slope
    except RequestError:
        return None


def _focus(target: Target, reading: Interpretation, column_parts: ColumnParts) -> Multiplicand | None:
    """The term's first number that has a slope; or else its first two-valued one, or its first factor."""
    for source in reading.numbers:
        dials, core = column_parts.dials(source), column_parts.scale(source).core
        if len(dials) == 1 and (dials == [core] or not is_logic(core)):
            return source
    levels = [*reading.contrasts, *(reading.within if target.whole else ())]
    return levels[0].side.variable if levels else None


def _settings(dial: Dial, target: Target, reading: Interpretation, values: Values) -> list[DialValue]:
    """A factor's reference level comes first. In a long list, so does the subject's own level."""
    if not isinstance(dial, Variable):
        return list(values.typical(dial))
    design = target.model.design
    sides = (side for term in design.terms for side in term.sides if side.variable == dial)
    first = [side.omitted for side in sides if side.contrast == "treatment" and side.omitted is not None]
    if len(levels := design.levels[dial.label]) > MOST_ROWS:
        first += [name for side, name in (*reading.contrasts, *reading.within) if side.variable == dial]
    return list(dict.fromkeys([*first, *levels]))


def _pair(focus: Dial, reading: Interpretation) -> list[DialValue]:
    """The two settings that one coefficient compares."""
    for side, name in reading.contrasts:
        if side.variable == focus and side.omitted is not None:
            return [side.omitted, name]
    return [0.0, 1.0]


def _driver(own: Input, surface: Surface) -> tuple[Expression, bool]:
    """What slopes are per unit of, and whether they change along it."""
    column_parts, focus = surface.column_parts, surface.focus
    assert not isinstance(focus, Variable)
    following = [[source for source in m.inputs if surface.follows(source)] for m in surface.monomials]
    scale = column_parts.scale(own)
    cores = {column_parts.scale(source).core for sources in following for source in sources}
    if len(cores) > 1 or (scale.core != focus and not scale.logarithm):
        return focus, True
    curved = any(len(sources) > 1 or sources[0].basis >= 0 for sources in following)
    return scale.core if scale.slope == 1 or own.basis >= 0 else own.expression, curved


def _rows(settings: dict[Dial, list[DialValue]], shown: list[Dial]) -> list[dict[Dial, DialValue]]:
    """Every combination while there is room; the dials after that stay at a middle or reference setting."""
    chosen: dict[Dial, list[DialValue]] = {}
    for dial in dict.fromkeys([*shown, *settings]):
        own = settings[dial][:MOST_ROWS]
        if dial not in shown or math.prod(map(len, chosen.values())) * len(own) > MOST_ROWS:
            own = [own[0 if isinstance(dial, Variable) else (len(own) - 1) // 2]]
        chosen[dial] = own
    return [dict(zip(chosen, row, strict=True)) for row in product(*chosen.values())]


def _turns(
    model: Model, surface: Surface, values: Values, covariance: Covariance, level: float
) -> list[Turn]:
    """Where the slope changes sign, found on a grid and then on a grid within each step that has a change."""
    focus, beta = surface.focus, model.solution.beta[0]
    if isinstance(focus, Variable) or (ends := values.range(focus)) is None:
        return []
    if any(model.dependences[:, m.term.columns].any() for m in surface.monomials):
        return []

    def changes(grid: Floats) -> list[tuple[Floats, Floats]]:
        slopes = beta @ np.nan_to_num(surface.slopes({focus: grid}, focus), posinf=0, neginf=0)
        grid, slopes = grid[slopes != 0], slopes[slopes != 0]
        return [(grid[i : i + 2], slopes[i : i + 2]) for i in np.flatnonzero(np.diff(slopes > 0))]

    def edge(grid: Floats) -> Floats | None:
        """The first step along which the slope comes to differ from zero. For a square this is Fieller's."""
        low, high = Estimates.of(model, covariance, surface.slopes({focus: grid}, focus)).interval(level)
        apart = np.flatnonzero((low > 0) | (high < 0))
        return grid[max(apart[0] - 1, 0) : apart[0] + 1] if len(apart) else None

    def limit(place: float, end: float) -> float:
        step: Floats | None = np.array([place, end])
        for _ in range(_REFINEMENTS):
            step = None if step is None else edge(np.linspace(step[0], step[-1], _STEPS))
        return math.copysign(math.inf, end - place) if step is None else float(step.mean())

    coarse = changes((np.geomspace if ends[0] > 0 else np.linspace)(*ends, _GRID)[1:-1])
    turns = [
        (float(places.mean()), bool(slopes[0] > 0))
        for step, outer in (coarse if len(coarse) <= _MOST_TURNS else ())
        for places, slopes in changes(np.linspace(step[0], step[1], _GRID))[:1]
        if np.abs(slopes).max() <= 2 * np.abs(outer).max()  # or else it is a pole
    ]
    if not covariance.scale > 0:
        return [Turn(place, peak, math.nan, math.nan) for place, peak in turns]
    return [Turn(place, peak, limit(place, ends[0]), limit(place, ends[1])) for place, peak in turns]
