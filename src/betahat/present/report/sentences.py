"""A report's findings and doubts, for a reader who knows the data and not the method."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from betahat.columns.evaluate import written
from betahat.errors import counted, listing
from betahat.explain.headlines import MOST_STEPS, Headline, Step
from betahat.formula.tree import Column
from betahat.model.model import Model
from betahat.prediction.response_scale import Transform
from betahat.prediction.typical import Values
from betahat.present.numbers import figures_for, number
from betahat.sources import spell

Namer = Callable[[str], str]

_LARGEST_LOG = 30
_SHAPES = {
    "curve": "The model is not a straight line here.",
    "peak": "It rises and then falls.",
    "trough": "It falls and then rises.",
}
DOUBTS = {
    "breusch_pagan": "The scatter is uneven, so the intervals may be too narrow or too wide.",
    "reset": "The data bends in a way that the model misses, so the sizes are rough averages.",
    "lack_of_fit": "Rows with the same values differ from the model's line more than chance explains.",
    "breusch_godfrey": "Neighbouring rows are alike, so the intervals may be too narrow.",
    "durbin_watson": "Neighbouring rows are alike, so the intervals may be too narrow.",
    "jarque_bera": "The scatter is not bell-shaped, so ranges for single cases would be unreliable.",
    "collinearity": "Some columns move together, so their separate effects are hard to tell apart.",
    "influence": "A few rows weigh heavily on the results. They are worth checking for mistakes.",
    "outliers": "Some rows lie far from the rest. They are worth checking for mistakes.",
    "box_cox": "Another scale for the outcome, such as its logarithm, would suit the data better.",
}


@dataclass(frozen=True)
class Outcome:
    """How a difference in the model's response is said: in its own units, in percent, or in points."""

    name: str
    unit: str = ""
    rate: float = 0.0  # of the natural logarithm
    factor: float = 1.0
    digits: float = 15

    @classmethod
    def of(cls, model: Model, named: Namer) -> Outcome:
        bound, digits = model.design.bound, model.digits
        response, transform = bound.formula.responses[0], Transform.of(model)
        if transform and transform.rate and transform.function != "log1p":
            inner = transform.inner
            if isinstance(inner.core, Column) and not inner.shift and inner.slope > 0:
                return cls(named(inner.core.name), "%", transform.rate, 100, digits)
        name = named(response.label)
        if name == response.label:
            name = named(written(response.expression).strip("`"))
        if Values(model).binary(response.expression):
            return cls(f"the chance of {name}", " percentage points", 0, 100, digits)
        field = bound.numbers[response.expression.name] if isinstance(response.expression, Column) else None
        return cls(name, " days" if field and not field.is_plain_number else "", digits=digits)

    def scaled(self, value: float) -> float:
        return self.factor * (math.expm1(min(value * self.rate, _LARGEST_LOG)) if self.rate else value)

    def size(self, value: float, step: Step) -> str:
        """To three figures, or to as many as tell the ends of the interval apart."""
        value, width = abs(self.scaled(value)), abs(self.scaled(step.high) - self.scaled(step.low))
        return number(value, min(figures_for(value, 2 * width, 3), 8), self.digits)

    def signed(self, step: Step) -> str:
        sign = "\N{MINUS SIGN}" if self.scaled(step.estimate) < 0 else "+"
        return sign + self.size(step.estimate, step) + ("%" if self.unit == "%" else "")

    def change(self, value: float, step: Step) -> str:
        return f"{self.size(value, step)}{self.unit} {'lower' if self.scaled(value) < 0 else 'higher'}"

    def interval(self, step: Step) -> str:
        if math.isnan(step.low):
            return "how surely is not known"
        ends = sorted((step.low, step.high), key=self.scaled)
        if not step.clear:
            return " to ".join(self.change(end, step) for end in ends)
        mark = "%" if self.unit == "%" else ""
        return " to ".join(self.size(end, step) + mark for end in sorted(ends, key=abs))


def value_words(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and 1e4 <= abs(value) < 1e15 and value.is_integer():
        return f"{value:,.0f}"
    return number(value, 6) if isinstance(value, float) and len(spell(value)) > 14 else spell(value)


def chosen_steps(headline: Headline, most: int = MOST_STEPS) -> list[Step]:
    """Of many levels, the highest, the lowest and then the furthest; clear ones before the others."""
    steps = sorted(headline.steps, key=lambda step: step.estimate)
    order = [steps[-1], steps[0], *sorted(steps[1:-1], key=lambda step: -abs(step.estimate))]
    kept = sorted(dict.fromkeys(order), key=lambda step: not step.clear)[:most]
    return sorted(
        (step for step in steps if step in kept), key=lambda step: (not step.clear, -abs(step.estimate))
    )


def finding(headline: Headline, outcome: Outcome, named: Namer, *, randomised: bool) -> str:
    sentences = [
        _between_levels(headline, outcome, named, randomised)
        if len(headline.steps) > 1
        else _one_step(headline, outcome, named, randomised),
        _SHAPES.get(headline.shape, ""),
    ]
    if headline.undetermined:
        sentences.append(
            f"The data gives no such comparison for {counted(headline.undetermined, 'other level')}."
        )
    if headline.moderators:
        sentences.append(
            f"That is an average: the model lets it vary with {listing(map(named, headline.moderators), 3)}."
        )
    return " ".join(filter(None, sentences))


def _one_step(headline: Headline, outcome: Outcome, named: Namer, randomised: bool) -> str:
    (step,), column = headline.steps, named(headline.column)
    values = f"{value_words(step.end)} rather than {value_words(step.start)}"
    if not step.clear and not math.isnan(step.low):
        opening = (
            f"No clear effect of setting {column} to"
            if randomised
            else f"No clear difference where {column} is"
        )
        return f"{opening} {values}: {outcome.name} may be from {outcome.interval(step)}."
    size = f"{outcome.change(step.estimate, step)} ({outcome.interval(step)})"
    words = (
        f"Setting {column} to {values} makes {outcome.name} {size}."
        if randomised
        else f"Where {column} is {values}, {outcome.name} is {size}."
    )
    if headline.shape == "line" and isinstance(step.end, float) and (span := step.end - step.start) != 1:
        each = Step(0, 1, *(value / span for value in step[2:]))
        words += f" That is {outcome.size(each.estimate, each)}{outcome.unit} for each unit."
    return words


def _between_levels(headline: Headline, outcome: Outcome, named: Namer, randomised: bool) -> str:
    steps, column = chosen_steps(headline), named(headline.column)
    base = value_words(steps[0].start)
    if not any(step.clear or math.isnan(step.low) for step in headline.steps):
        low, high = min(step.low for step in headline.steps), max(step.high for step in headline.steps)
        whole = len(headline.steps) + 1 == headline.levels
        among = "" if whole else f" of the {len(headline.steps):,} that were compared"
        return (
            f"No other {column}{among} clearly differs from {base}: {outcome.name} may be from "
            f"{outcome.interval(Step(0, 0, 0, low, high))}."
        )
    unclear = [step for step in steps if not step.clear and not math.isnan(step.low)]
    parts = [
        f"{outcome.change(step.estimate, step)} for {value_words(step.end)} ({outcome.interval(step)})"
        for step in steps
        if step not in unclear
    ]
    if unclear:
        parts.append(f"not clearly different for {' or '.join(value_words(step.end) for step in unclear)}")
    verb = f"the assignment makes {outcome.name}" if randomised else f"{outcome.name} is"
    rest = headline.levels - 1 - len(steps) - headline.undetermined
    more = f" The details have {counted(rest, 'more level')}." if rest else ""
    return f"Compared with {column} {base}, {verb} {listing(parts)}.{more}"


def how_to_read(
    model: Model, columns: Sequence[str], randomised: Sequence[str], named: Namer, level: str
) -> Iterator[str]:
    alike = ["the model's other columns"] if len(columns) > 1 else []
    alike += map(named, model.effects.sizes)
    among = f", among rows that are alike in {listing(alike)}" if alike else ""
    yield f"These are averages{among}. Ranges are {level} confidence intervals."
    if lags := [named(name) for name in model.design.bound.predictors.lags]:
        yield (
            f"The other findings hold {listing(lags)} fixed, so a change that lasts may go with more or "
            "less than they show."
        )
    if not (assigned := [named(name) for name in randomised if name in columns]):
        yield "They compare rows, and do not show what a change would cause."
        return
    verb = "was" if len(assigned) == 1 else "were"
    words = f"As {listing(assigned)} {verb} assigned at random, that finding shows cause and effect"
    others = len(columns) > len(assigned)
    yield (
        f"{words}, if the other columns were settled beforehand. The rest only compare rows."
        if others
        else f"{words}."
    )


def explained(model: Model, outcome: str) -> str:
    if math.isnan(model.r2) or not model.centred:
        return ""
    share = "over 99%" if model.r2 > 0.995 else "under 1%" if model.r2 < 0.005 else f"{model.r2:.0%}"
    helped = f", with its allowance for {listing(model.effects.sizes)}," if model.effects else ""
    return f"The model{helped} accounts for {share} of the variation in {outcome}."
