"""Bootstrap p-values and intervals for coefficients and functions of them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from betahat.columns.evaluate import Evaluator
from betahat.core.arrays import Floats
from betahat.core.doubled import lengths
from betahat.covariance.covariance import Covariance
from betahat.errors import RequestError, counted
from betahat.formula import columns_of
from betahat.formula.tree import Call, Column, Expression, Operation
from betahat.frame.given_rows import GivenRows
from betahat.inference import hypotheses
from betahat.inference.estimates import Estimates
from betahat.inference.lookup import find_term
from betahat.model.model import Model
from betahat.resampling.pairs import PairsDraws
from betahat.resampling.units import Units
from betahat.resampling.wild import Weights, WildTest

Method: TypeAlias = Literal["wild", "pairs"]

_FEW_FOR_PAIRS = 50


@dataclass(frozen=True)
class Bootstrapped:
    method: Method
    theory: Estimates  # as the fit reports them
    cluster: str | None
    level: float
    seed: int
    draws: Floats  # a column for each estimate: of t statistics if wild, and else of the estimate itself
    se: Floats
    p: Floats
    low: Floats
    high: Floats
    units: int
    reasons: Sequence[str]  # for what is NaN
    remarks: Sequence[str]
    weights: Weights | None = None

    @property
    def statistic(self) -> Floats:
        return self.theory.values / np.where(self.se > 0, self.se, np.nan)

    @property
    def lost(self) -> list[int]:
        return [int(own) for own in np.isnan(self.draws).sum(axis=0) * np.isfinite(self.theory.se)]


def bootstrap(
    model: Model,
    covariance: Covariance,
    texts: Sequence[str],
    method: Method,
    reps: int,
    level: float,
    seed: int,
) -> Bootstrapped:
    if method not in ("wild", "pairs"):
        raise RequestError(f'method must be "wild" or "pairs", not {method!r}.')
    if reps < (fewest := math.ceil((1 if method == "wild" else 2) / (1 - level) - 1e-9) - 1):
        raise RequestError(
            f"{counted(reps, 'draw')} cannot mark the ends of an interval at level {level:g}. "
            f"Pass reps={fewest} at the least; {max(9999, 50 * fewest + 49)} is usual."
        )
    units = Units.of(model, covariance.kind, "The bootstrap")
    named = list(_named(model, texts))
    if not named:
        raise RequestError("This fit has only fixed effects, and no coefficient to bootstrap. Add a term.")
    theory, reasons = hypotheses.estimate_named(model, covariance, named)
    if constant := [theory.names[j] for j in np.flatnonzero(theory.se == 0)]:
        raise RequestError(f"{constant[0]} does not vary with any coefficient. Name an expression that does.")
    if method == "wild":
        if curved := [name for name, expression in named if not _linear(expression)]:
            raise RequestError(
                f"The wild bootstrap imposes a linear hypothesis, and {curved[0]} is not linear in the "
                'coefficients. Pass method="pairs".'
            )
        return _wild(units, theory, reasons, reps, level, seed)
    return _pairs(units, theory, [expression for _, expression in named], reasons, reps, level, seed)


def _named(model: Model, texts: Sequence[str]) -> Iterator[tuple[str, Expression]]:
    """A term stands for its coefficients, and no text for all of them."""
    for text in texts or model.names:
        if isinstance(text, str) and text in model.names:
            yield text, Column(text)
        elif (term := find_term(model, text)) is not None and term.columns:
            yield from ((model.names[j], Column(model.names[j])) for j in term.columns)
        else:
            yield from hypotheses.named_expressions(model, [text])


def _linear(expression: Expression) -> bool:
    if not isinstance(expression, Call | Operation) or not columns_of(expression):
        return True
    if isinstance(expression, Call) or expression.operator == "**":
        return False
    varying = [bool(columns_of(operand)) for operand in expression.operands]
    curved = all(varying) if expression.operator == "*" else expression.operator == "/" and varying[1]
    return not curved and all(map(_linear, expression.operands))


def _wild(
    units: Units, theory: Estimates, reasons: list[str], reps: int, level: float, seed: int
) -> Bootstrapped:
    sizes, sigma = lengths(theory.loadings), units.model.sigma
    tests = {
        int(j): WildTest.of(units, theory.loadings[:, j] / sizes[j], reps, seed)
        for j in np.flatnonzero(theory.se > 0)
    }
    weights = next((test.weights for test in tests.values()), None)
    draws = np.full((weights.reps if weights else reps, len(sizes)), np.nan)
    se, p, low, high = np.full((4, len(sizes)), np.nan)
    remarks = []
    for j, test in tests.items():
        value, unit = theory.values[j], sigma * sizes[j]
        draws[:, j], se[j], p[j] = test.statistics(value / unit), test.se * unit, test.p(value / unit)
        low[j], high[j] = (value - unit * test.reach(level, side) for side in (1, -1))
        if math.isinf(high[j] - low[j]):
            remarks.append(
                f"The interval of {theory.names[j]} has no end: so few clusters or rows cannot reject a "
                "value at this level, however far off it is."
            )
    count = weights.units if weights else 0
    return Bootstrapped(
        "wild", theory, units.cluster, level, seed, draws, se, p, low, high, count, reasons, remarks, weights
    )


def _pairs(
    units: Units,
    theory: Estimates,
    expressions: Sequence[Expression],
    reasons: list[str],
    reps: int,
    level: float,
    seed: int,
) -> Bootstrapped:
    """Percentile intervals, and the p-value that inverts them."""
    draws, count = _drawn_values(units, theory, expressions, reps, seed)
    se, p, low, high = np.full((4, len(expressions)), np.nan)
    remarks = []
    for j in np.flatnonzero(np.isfinite(theory.se)):
        own = draws[np.isfinite(draws[:, j]), j]
        lost = f"{theory.names[j]} has no value in {reps - len(own):,} of the {reps:,} draws"
        if (len(own) + 1) * (1 - level) < 2 - 1e-9:
            reasons.append(f"{lost}, which leaves too few for an interval.")
            continue
        if len(own) < reps:
            remarks.append(f"{lost}. They are left out, which can make its interval too short.")
        se[j] = lengths((own - own.mean())[:, None])[0] / math.sqrt(len(own) - 1)
        p[j] = min(2 * min(np.mean(own <= 0), np.mean(own >= 0)), 1)
        low[j], high[j] = np.quantile(own, [(1 - level) / 2, (1 + level) / 2], method="weibull")
    if count < _FEW_FOR_PAIRS:
        remarks.append(
            f"With {counted(count, 'cluster' if units.cluster else 'row')} these intervals tend to be "
            'too short. For a linear expression, method="wild" keeps its level better.'
        )
    return Bootstrapped(
        "pairs", theory, units.cluster, level, seed, draws, se, p, low, high, count, reasons, remarks
    )


def _drawn_values(
    units: Units, theory: Estimates, expressions: Sequence[Expression], reps: int, seed: int
) -> tuple[Floats, int]:
    """A column for each expression, and the number of units. A curved one comes from its coefficients."""
    model, linear = units.model, len(expressions)
    names = list(dict.fromkeys(name for own in expressions if not _linear(own) for name in columns_of(own)))
    parts = [hypotheses.linearise(model, Column(name)) for name in names]
    loadings = [model.loadings(part.gradient[:, None])[0] for part in parts]
    found = PairsDraws.of(units, np.hstack([theory.loadings, *loadings]), reps, seed)
    values = np.append(theory.values, [float(part.value) for part in parts]) + model.sigma * found.changes
    coefficients = Evaluator(GivenRows(reps, dict(zip(names, values.T[linear:], strict=True))), {})
    draws = np.column_stack(
        [values[:, j] if _linear(own) else coefficients.numbers(own) for j, own in enumerate(expressions)]
    )
    draws[~np.isfinite(draws) | np.isnan(theory.se)] = np.nan
    return draws, found.units
