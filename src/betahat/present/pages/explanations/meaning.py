"""The opening of an explanation: what the coefficient or the term says."""

from __future__ import annotations

import math
from collections.abc import Iterator

from betahat.columns.raw_columns import Input
from betahat.columns.scales import LOGARITHMS, Scale
from betahat.errors import listing
from betahat.explain.column_parts import Level, argument_of
from betahat.explain.explanation import ExplainedTarget
from betahat.present.numbers import figures_for, number, percent
from betahat.present.page import Paragraph, Part
from betahat.present.pages.explanations.phrases import (
    equation,
    level_step,
    name_of,
    number_step,
    p_is,
    setting,
)
from betahat.present.pages.explanations.place import place
from betahat.present.pages.explanations.response import Response


def meaning_parts(explanation: ExplainedTarget, response: Response) -> Iterator[Part]:
    if explanation.target.whole:
        sentences = [*_term(explanation, response), *_tests(explanation)]
    elif reason := _unreadable(explanation, response):
        sentences = [reason, *_interval(explanation, _plain_span(explanation, 1))]
    else:
        read = {0: _level, 1: _single}.get(explanation.reading.order, _interaction)
        sentences = [*read(explanation, response), *_caveats(explanation)]
    yield Paragraph(" ".join(sentences))


def _holding(explanation: ExplainedTarget, clause: str) -> str:
    """A sentence that opens with what is held fixed."""
    effects, held = listing(explanation.model.effects.sizes), listing(explanation.reading.held)
    if effects:
        return f"Within {effects}, " + (f"and with {held} held fixed, " if held else "") + clause
    return f"With {held} held fixed, {clause}" if held else clause[0].upper() + clause[1:]


def _figures(explanation: ExplainedTarget) -> int:
    return figures_for(explanation.decomposition.estimate, explanation.decomposition.se, 3)


def _interval(explanation: ExplainedTarget, span: str) -> Iterator[str]:
    if explanation.decomposition.se > 0:
        p = f" ({p_is(explanation.decomposition.p)})" if explanation.reading.order else ""
        yield f"The {percent(explanation.level)} interval is {span}{p}."


def _plain_span(explanation: ExplainedTarget, size: float) -> str:
    ends = sorted((size * explanation.decomposition.low, size * explanation.decomposition.high))
    return " to ".join(number(end, _figures(explanation), explanation.model.digits) for end in ends)


def _where(explanation: ExplainedTarget) -> str:
    words = place(explanation.reading, explanation.values).words
    return ", when" + words.removeprefix(" where") if words.startswith(" where") else words


def _unreadable(explanation: ExplainedTarget, response: Response) -> str:
    """Why no change in the data moves the fit by this coefficient alone, or nothing."""
    reading = explanation.reading
    if aliased := reading.aliased:
        return (
            f"This column is bound up with {listing(aliased)}, which {'is' if len(aliased) == 1 else 'are'} "
            "aliased. Its coefficient would change if another column were left out instead, so it has no "
            "reading of its own."
        )
    if explanation.part_of_curve:
        bent = (
            name_of(argument_of(i)) for i in reading.numbers if i.basis >= 0 or reading.numbers.count(i) > 1
        )
        return (
            f"This column is one piece of a curve in {listing(dict.fromkeys(bent))}. The pieces move "
            "together, so its coefficient has no reading of its own."
        )
    if reading.tied and explanation.sloping:
        return (
            f"This coefficient is only one part of how {response.column} changes with "
            f"{explanation.variable}, because {listing(reading.tied)} cannot stay fixed while it moves."
        )
    return ""


def _level(explanation: ExplainedTarget, response: Response) -> Iterator[str]:
    found, figures = explanation.decomposition, _figures(explanation)
    where = place(explanation.reading, explanation.values).words
    sentence = f"{response.target} is {response.level(found.estimate, figures)}{where}."
    yield sentence[0].upper() + sentence[1:]
    ends = sorted((found.low, found.high), reverse=bool(response.scale and response.scale.slope < 0))
    yield from _interval(explanation, " to ".join(response.level(end, figures) for end in ends))
    if response.unit == "probability" and not 0 <= response.core(found.estimate) <= 1:
        yield "Nothing keeps a linear fit between 0 and 1."


def _single(explanation: ExplainedTarget, response: Response) -> Iterator[str]:
    reading, found = explanation.reading, explanation.decomposition
    if reading.numbers and reading.numbers[0] in reading.zeros:  # a whole step would leave the tangent
        slope = number(found.estimate * reading.multiplier, _figures(explanation), explanation.model.digits)
        along, where = name_of(reading.numbers[0].expression), place(reading, explanation.values).words
        yield _holding(explanation, f"the slope of {response.column} on {along} is {slope}{where}.")
        yield from _interval(explanation, _plain_span(explanation, reading.multiplier))
        return
    step = (
        number_step(reading.numbers[0], explanation.values)
        if reading.numbers
        else level_step(reading.contrasts[0])
    )
    beyond = f", beyond what goes with {listing(reading.tied)}" if reading.tied else ""
    yield from _change(explanation, response, step.size, step.words + _where(explanation) + beyond)
    if reading.numbers and _is_elasticity(explanation, response):
        yield "The coefficient is an elasticity."


def _is_elasticity(explanation: ExplainedTarget, response: Response) -> bool:
    scale = Scale.of(explanation.reading.numbers[0].expression, explanation.values.bound.frozen)
    if not (scale.logarithm and response.scale and response.scale.logarithm):
        return False
    run = LOGARITHMS[scale.logarithm.function] / (scale.slope * explanation.reading.multiplier)
    plain = "log1p" not in (scale.logarithm.function, response.scale.logarithm.function)
    return plain and math.isclose(run, response.log_base / response.scale.slope)


def _change(explanation: ExplainedTarget, response: Response, size: float, words: str) -> Iterator[str]:
    found, figures = explanation.decomposition, _figures(explanation)
    size *= explanation.reading.multiplier
    yield _holding(
        explanation, f"{response.target} is {response.change(size * found.estimate, figures)} {words}."
    )
    yield from _interval(explanation, response.span(size * found.low, size * found.high, figures))


def _interaction(explanation: ExplainedTarget, response: Response) -> Iterator[str]:
    """The last variable to move changes the slope or the gap that belongs to those before it."""
    movers: list[Input | Level] = [*explanation.reading.numbers, *explanation.reading.contrasts]
    *first, last = movers
    step = (
        number_step(last, explanation.values, ratios=False) if isinstance(last, Input) else level_step(last)
    )
    target, size = _effect_of(first, explanation, response.column)
    size *= step.size * (2 if first == [last] else 1)  # the derivative of a square
    yield from _change(explanation, response.about(target), size, step.words + _where(explanation))


def _effect_of(movers: list[Input | Level], explanation: ExplainedTarget, y: str) -> tuple[str, float]:
    """What these variables do to the response, and how many units of their columns that takes."""
    values, first = explanation.values, movers[0]
    if len(movers) > 1:
        names = (
            name_of(m.expression) if isinstance(m, Input) else equation(m.side.variable, m.name, values)
            for m in movers
        )
        return f"the interaction of {listing(names)}", 1
    if isinstance(first, Level):
        side, end = first.side, equation(first.side.variable, first.name, values)
        start = (
            "the average level" if side.contrast == "sum" else f"{name_of(side.variable)} = {side.omitted}"
        )
        return f"the gap in {y} from {start} to {end}", 1
    if explanation.sloping:
        return f"the slope of {y} on {name_of(first.expression)}", 1
    scale = Scale.of(first.expression, values.bound.frozen)
    return (
        f"the gap in {y} from {' to '.join(equation(scale.core, end, values) for end in (0, 1))}",
        scale.slope,
    )


def _caveats(explanation: ExplainedTarget) -> Iterator[str]:
    reading, values = explanation.reading, explanation.values
    if reading.order and reading.relatives:
        relatives = listing(term.label for term in reading.relatives)
        moves = "moves" if len(reading.moving) == 1 else "move"
        variable = explanation.variable
        yield f"Elsewhere it differs, because {relatives} cannot stay fixed while {variable} {moves}."
    for expression, value in place(reading, values).outside[:1]:
        low, high = (setting(expression, end, values, 4) for end in values.range(expression) or ())
        yield (
            f"No row has {equation(expression, value, values)} (it runs from {low} to {high}), so this is an "
            "extrapolation; center() would move the point into the data."
        )


def _term(explanation: ExplainedTarget, response: Response) -> Iterator[str]:
    reading, y = explanation.reading, response.column
    factors = [name_of(side.variable) for side, _ in (*reading.contrasts, *reading.within)]
    first, *others = [*dict.fromkeys(name_of(argument_of(source)) for source in reading.numbers), *factors]
    if others:
        what = f"the slope of {y} on" if explanation.sloping else f"the gaps in {y} by"
        yield _holding(explanation, f"this term lets {what} {first} vary with {listing(others)}.")
    elif reading.numbers:
        yield _holding(explanation, f"this term lets {y} follow a curve in {first}.")
    elif reading.dependent or len(explanation.target.kept) < len(explanation.target.columns):
        yield _holding(explanation, f"this term lets {y} differ by {first}.")
    else:
        yield _extremes(explanation, response)
    if reading.relatives and not reading.aliased:
        relatives = listing(term.label for term in reading.relatives)
        yield (
            f"Because of {relatives}, its coefficients apply "
            f"only{place(reading, explanation.values, within=False).words.lstrip(',')}."
        )


def _extremes(explanation: ExplainedTarget, response: Response) -> str:
    """A factor on its own, by its highest and its lowest level."""
    side = (*explanation.reading.contrasts, *explanation.reading.within)[0].side
    beta = explanation.model.coef[list(explanation.target.columns)]
    heights = dict(zip(side.choices, beta.tolist(), strict=True))
    if side.omitted is not None:
        heights[side.omitted] = -float(beta.sum()) if side.contrast == "sum" else 0.0
    low, *_, high = sorted(heights, key=heights.__getitem__)
    return _holding(
        explanation,
        f"{response.target} is highest for {name_of(side.variable)} = {high}: "
        f"{response.change(heights[high] - heights[low])} than for {low}, where it is lowest.",
    )


def _tests(explanation: ExplainedTarget) -> Iterator[str]:
    target, test, family = explanation.target, explanation.decomposition.test, explanation.family_test
    claim = "its levels are equal" if target.compares_levels else "its coefficients are all zero"
    yield test.note or f"The joint test that {claim} gives {test}."
    if family and not family.note:
        yield (
            f"Tested together with {listing(term.label for term in explanation.reading.relatives)}, "
            f"it gives {family}."
        )
    if left_out := [
        explanation.model.names[j] for j in target.columns if not explanation.model.solution.kept[j]
    ]:
        yield f"That leaves out what is aliased: {listing(left_out)}."
