"""What a model says of each column of the data, as differences in the response that can be compared.

A factor's levels are set against its reference. A number goes from its lower quartile to its upper one, as in
Harrell (2015), Regression Modeling Strategies. Each is averaged over the rows, through every term.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from betahat.caching import cached_property
from betahat.columns.design import TermColumns
from betahat.columns.evaluate import bare
from betahat.columns.scales import Scale, variables_in
from betahat.errors import BetahatError, RequestError
from betahat.explain.target import columns_behind
from betahat.formula.functions import is_indicators
from betahat.formula.tree import Column
from betahat.inference.estimates import Estimates
from betahat.inference.event_study import has_event_term
from betahat.model.model import Model
from betahat.prediction import margins
from betahat.prediction.sample import Sample
from betahat.prediction.settings import Predictors

MOST_COLUMNS = 8
MOST_STEPS = 3  # of one factor, that a report names
_MOST_LEVELS = 200


class Step(NamedTuple):
    """The difference in the response between two values of a column."""

    start: Any
    end: Any
    estimate: float
    low: float
    high: float

    @property
    def clear(self) -> bool:
        return self.low > 0 or self.high < 0


@dataclass(frozen=True)
class Headline:
    column: str
    steps: Sequence[Step]  # one for a number, and one for each other level of a factor
    shape: Literal["levels", "line", "curve", "peak", "trough"]
    moderators: Sequence[str]  # the columns with which it interacts
    levels: int = 0  # of a factor, which may be more than the steps cover
    undetermined: int = 0  # levels that the data cannot set against the reference

    @property
    def size(self) -> float:
        """The largest difference that the data supports. A guess with a wide interval ranks low."""
        return max((max(step.low, -step.high) for step in self.steps if step.clear), default=0)


@dataclass(frozen=True)
class Headlines:
    model: Model
    estimates: Estimates
    level: float

    @cached_property
    def predictors(self) -> Predictors:
        return Predictors(self.model)

    def terms_of(self, column: str) -> list[TermColumns]:
        return [term for term in self.model.design.terms if column in columns_behind(term.variables)]

    @cached_property
    def columns(self) -> list[str]:
        """Those that terms read, by the largest |t| of their coefficients."""
        t, strength = np.nan_to_num(np.abs(self.estimates.t)), dict[str, float]()
        for term in self.model.design.terms:
            for name in sorted(columns_behind(term.variables) & set(self.predictors.names)):
                strength[name] = max(strength.get(name, 0), t[term.columns].max(initial=0))
        return sorted(strength, key=lambda name: -strength[name])

    def found(self, columns: Sequence[str], spans: dict[str, list[Any]]) -> Iterator[Headline]:
        """`spans` holds the values that each column is set to, so that several fits share them."""
        # Averaged over the periods before and after, an event's effect would mean nothing.
        events = [
            term
            for term in self.model.design.terms
            if any(is_indicators(v.expression) for v in term.variables)
        ]
        apart = (
            {name for term in events for name in columns_behind(term.variables)}
            if has_event_term(self.model)
            else set()
        )
        for column in [name for name in columns if name not in apart][:MOST_COLUMNS]:
            try:
                headline = self._headline(column, spans)
            except BetahatError:  # it is part of a fixed effect, say; its coefficients are shown all the same
                continue
            if headline.steps:
                yield headline

    def _headline(self, column: str, spans: dict[str, list[Any]]) -> Headline:
        terms, predictors = self.terms_of(column), self.predictors
        moderators = sorted({name for term in terms for name in columns_behind(term.variables)} - {column})
        if predictors.is_factor(predictors.checked(column)):
            levels = self._levels(column)
            steps = self._steps(column, tried := levels[:_MOST_LEVELS])
            return Headline(column, steps, "levels", moderators, len(levels), len(tried) - 1 - len(steps))
        if column not in spans:
            spans[column] = self._span(column)
        steps = self._steps(column, spans[column])
        return Headline(column, steps, self._shape(column, terms), moderators)

    @cached_property
    def _sample(self) -> Sample | None:
        return None if isinstance(self.model.frame, str) else Sample.of(self.model, "A report")

    def _levels(self, column: str) -> list[str]:
        """The reference comes first."""
        sides = (
            side for term in self.terms_of(column) for side in term.sides if side.contrast == "treatment"
        )
        omitted = [side.omitted for side in sides if bare(side.variable.expression) == Column(column)]
        return sorted(self.predictors.levels(column), key=lambda level: level not in omitted[:1])

    def _span(self, column: str) -> list[Any]:
        """Where a value is so common that the quartiles meet, the span is wider."""
        if sample := self._sample:
            days = self.model.design.bound.numbers[column].kind == "date"
            for share in (0.25, 0.1, 0.01, 0):
                if len(ends := sample.quantiles(column, [share, 1 - share])) == 2:
                    return _rounded(*map(float, ends), days=days)
        typical = self.predictors.values.typical(Column(column))
        return [*typical[:1], *typical[-1:]]

    def _shape(self, column: str, terms: Sequence[TermColumns]) -> Literal["line", "curve", "peak", "trough"]:
        bound = self.model.design.bound
        readers = [[v for v in term.variables if column in variables_in(v.expression)] for term in terms]
        if all(
            len(own) == 1
            and not bound.is_factor(own[0])
            and Scale.of(own[0].expression, bound.frozen).core == Column(column)
            for own in readers
        ):
            return "line"
        values = (
            self._sample.quantiles(column, [0.05, 0.5, 0.95])
            if self._sample
            else self.predictors.values.typical(Column(column))
        )
        if len(values) == 3 and len(ends := self._steps(column, [values[1], values[0], values[2]])) == 2:
            if all(step.high < 0 for step in ends):
                return "peak"
            if all(step.low > 0 for step in ends):
                return "trough"
        return "curve"

    def _steps(self, column: str, values: Sequence[Any]) -> list[Step]:
        """From the first value to each other."""
        if len(set(values)) < 2:
            return []
        shown = [self.predictors.shown(column, value) for value in values]
        arguments = (self.model, self.estimates.covariance, column, shown[0], None, {column: values})
        adjust = "holm" if len(values) - 1 > MOST_STEPS else "none"  # the extremes of many would mislead
        try:
            found = margins.differences(*arguments, "rows", adjust, self.level)
        except RequestError:
            if self._sample is not None:
                raise
            found = margins.differences(*arguments, "levels", adjust, self.level)
        numbers = zip(*(found.columns[name].tolist() for name in ("estimate", "low", "high")), strict=True)
        steps = (Step(shown[0], end, *own) for end, own in zip(shown[1:], numbers, strict=True))
        return [step for step in steps if math.isfinite(step.estimate)]


def _rounded(low: float, high: float, *, days: bool) -> list[float]:
    """To two figures of their distance, unless that moves one by much, as towards the zero of a logarithm."""
    places = 1 - math.floor(math.log10(high - low))
    if days:
        return [float(math.floor(end)) for end in (low, high)] if high - low > 2 else [low, high]
    return [round(end, max(places, 1 - math.floor(math.log10(abs(end) or 1)), 0)) for end in (low, high)]
