"""The table of slopes, or of gaps between levels, at typical values."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from betahat.columns.scales import Scale
from betahat.errors import counted, listing
from betahat.explain.explanation import ExplainedTarget
from betahat.explain.slopes import MOST_ROWS, Average, Slopes, Turn
from betahat.prediction.grid import Dial
from betahat.present.numbers import MISSING, alike, figures_for, number, p_value, percent
from betahat.present.page import Grid, Heading, Paragraph, Part
from betahat.present.pages.explanations.phrases import equation, name_of, p_is, setting, unit_of
from betahat.present.pages.explanations.response import Response
from betahat.present.pages.margins import METHODS


def effects_parts(explanation: ExplainedTarget, effects: Slopes, response: Response) -> Iterator[Part]:
    values, found, driver = explanation.values, effects.found, effects.driver
    sizes = [se / 10 for se in found.se if se > 0] or [abs(x) / 1000 for x in found.values if abs(x) > 0]
    columns = [[setting(dial, row[dial], values) for row in effects.rows] for dial in effects.shown]
    columns += [
        alike(x.tolist(), min(sizes, default=1), explanation.model.digits) for x in (found.values, found.se)
    ]
    columns.append(list(map(p_value, effects.adjusted.p)))
    header = [*map(name_of, effects.shown), "gap" if driver is None else "slope", "std. error", "p"]
    if response.log_base and not (driver and Scale.of(driver, values.bound.frozen).logarithm):
        header.append("that is" if driver is None else "per unit")
        columns.append([MISSING if math.isnan(x) else response.change(x, 2) for x in found.values])
    yield Heading(title(explanation, effects, response))
    yield Grid(header, list(zip(*columns, strict=True)), len(effects.shown))
    if remarks := " ".join(_remarks(explanation, effects)):
        yield Paragraph(remarks)
    if effects.average and np.isfinite(effects.average.found.values).any():
        yield Paragraph(_average(explanation, effects, effects.average))


def _average(explanation: ExplainedTarget, effects: Slopes, average: Average) -> str:
    def words(j: int) -> str:
        value, se = float(average.found.values[j]), float(average.found.se[j])
        p, low, high = (float(column[j]) for column in average.adjusted)
        estimate, *ends = (
            number(x, figures_for(x, se, 3), explanation.model.digits) for x in (value, low, high)
        )
        if len(average.levels) > 1:
            estimate += f" for {equation(effects.focus, average.levels[j], explanation.values)}"
        interval = f"{percent(explanation.level)} interval {' to '.join(ends)}"
        return f"{estimate} ({interval}, {p_is(p)})" if se > 0 else estimate

    each = listing(map(words, range(len(average.found.values))), MOST_ROWS)
    return f"Averaged over the rows of the fit, the {'gap' if effects.driver is None else 'slope'} is {each}."


def title(explanation: ExplainedTarget, effects: Slopes, response: Response) -> str:
    focus, values = effects.focus, explanation.values
    if effects.driver is not None:
        per_day = ", per day" if unit_of(effects.driver, values) else ""
        return f"The slope of {response.column} on {name_of(effects.driver)}{per_day}"
    base = equation(focus, effects.base, values)
    if focus in effects.shown:
        return f"The gap in {response.column} from {base}"
    return f"The gap in {response.column} from {base} to {equation(focus, effects.rows[0][focus], values)}"


def _remarks(explanation: ExplainedTarget, effects: Slopes) -> Iterator[str]:
    if effects.omitted:
        yield f"There is no room for {counted(effects.omitted, 'more level')}; estimate() gives any of them."
    if any(map(math.isnan, effects.found.values)):
        yield f"{MISSING} marks what the rows do not determine."
    if effects.method != "none":
        yield f"p is adjusted for comparing several levels with one, by {METHODS[effects.method]}."
    if effects.turns:
        yield from _turns(explanation, effects.focus, effects.turns)


def _turns(explanation: ExplainedTarget, focus: Dial, turns: list[Turn]) -> Iterator[str]:
    def end(x: float) -> str:
        if math.isinf(x):
            return "below the data" if x < 0 else "beyond the data"
        return setting(focus, x, explanation.values, 3)

    places = (
        f"a {'peak' if turn.peak else 'trough'} at {equation(focus, turn.place, explanation.values, 3)}"
        for turn in turns
    )
    yield f"The fitted curve has {listing(places)}."
    if not math.isnan(turns[0].low):
        spans = listing(f"from {end(turn.low)} to {end(turn.high)}" for turn in turns)
        subject = "interval for that place runs" if len(turns) == 1 else "intervals for those places run"
        yield f"The {percent(explanation.level)} {subject} {spans}."
