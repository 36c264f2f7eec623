"""The opening of an explanation: what the coefficient or the term says."""

from __future__ import annotations

import math
from collections.abc import Iterator

from betahat.errors import listing
from betahat.explain.anatomy import Level, argument_of
from betahat.explain.scales import LOGARITHMS, Scale
from betahat.explain.story import Story
from betahat.matrix.layout import Input
from betahat.present.explanations.phrases import equation, level_step, name_of, number_step, p_is, setting
from betahat.present.explanations.place import place
from betahat.present.explanations.response import Response
from betahat.present.numbers import figures_for, number
from betahat.present.page import Paragraph, Part
from betahat.present.shares import percent


def meaning_parts(story: Story, response: Response) -> Iterator[Part]:
    if story.subject.whole:
        sentences = [*_term(story, response), *_tests(story)]
    elif reason := _unreadable(story, response):
        sentences = [reason, *_interval(story, _plain_span(story, 1))]
    else:
        read = _level if not story.reading.order else _single if story.reading.order == 1 else _interaction
        sentences = [*read(story, response), *_caveats(story)]
    yield Paragraph(" ".join(sentences))


def _holding(story: Story, clause: str) -> str:
    """A sentence that opens with what is held fixed."""
    effects, held = listing(story.model.effect_sizes), listing(story.reading.held)
    if effects:
        return f"Within {effects}, " + f"and with {held} held fixed, " * bool(held) + clause
    return f"With {held} held fixed, {clause}" if held else clause[0].upper() + clause[1:]


def _figures(story: Story) -> int:
    return figures_for(story.account.estimate, story.account.se, 3)


def _interval(story: Story, span: str) -> Iterator[str]:
    if story.account.se > 0:
        p = f" ({p_is(story.account.p)})" * bool(story.reading.order)
        yield f"The {percent(story.level)} interval is {span}{p}."


def _plain_span(story: Story, size: float) -> str:
    ends = sorted((size * story.account.low, size * story.account.high))
    return " to ".join(number(end, _figures(story), story.model.digits) for end in ends)


def _where(story: Story) -> str:
    words = place(story.reading, story.values).words
    return ", when" + words.removeprefix(" where") if words.startswith(" where") else words


def _unreadable(story: Story, response: Response) -> str:
    """Why no change in the data moves the fit by this coefficient alone, or nothing."""
    reading = story.reading
    if aliased := reading.aliased:
        return (
            f"This column is bound up with {listing(aliased)}, which {'is' if len(aliased) == 1 else 'are'} "
            "aliased. Its coefficient would change if another column were left out instead, so it has no "
            "reading of its own."
        )
    if story.piece:
        bent = (
            name_of(argument_of(i)) for i in reading.numbers if i.basis >= 0 or reading.numbers.count(i) > 1
        )
        return (
            f"This column is one piece of a curve in {listing(dict.fromkeys(bent))}. The pieces move "
            "together, so its coefficient has no reading of its own."
        )
    if reading.tied and story.sloping:
        return (
            f"This coefficient is only one part of how {response.column} changes with {story.variable}, "
            f"because {listing(reading.tied)} cannot stay fixed while it moves."
        )
    return ""


def _level(story: Story, response: Response) -> Iterator[str]:
    found, figures = story.account, _figures(story)
    where = place(story.reading, story.values).words
    sentence = f"{response.subject} is {response.level(found.estimate, figures)}{where}."
    yield sentence[0].upper() + sentence[1:]
    ends = sorted((found.low, found.high), reverse=bool(response.scale and response.scale.slope < 0))
    yield from _interval(story, " to ".join(response.level(end, figures) for end in ends))
    if response.unit == "probability" and not 0 <= response.core(found.estimate) <= 1:
        yield "Nothing keeps a linear fit between 0 and 1."


def _single(story: Story, response: Response) -> Iterator[str]:
    reading, found = story.reading, story.account
    if reading.numbers and reading.numbers[0] in reading.zeros:  # a whole step would leave the tangent
        slope = number(found.estimate * reading.multiplier, _figures(story), story.model.digits)
        along, where = name_of(reading.numbers[0].expression), place(reading, story.values).words
        yield _holding(story, f"the slope of {response.column} on {along} is {slope}{where}.")
        yield from _interval(story, _plain_span(story, reading.multiplier))
        return
    step = (
        number_step(reading.numbers[0], story.values) if reading.numbers else level_step(reading.contrasts[0])
    )
    beyond = f", beyond what goes with {listing(reading.tied)}" * bool(reading.tied)
    yield from _change(story, response, step.size, step.words + _where(story) + beyond)
    if reading.numbers and _is_elasticity(story, response):
        yield "The coefficient is an elasticity."


def _is_elasticity(story: Story, response: Response) -> bool:
    scale = Scale.of(story.reading.numbers[0].expression, story.values.recipe.frozen)
    if not (scale.logarithm and response.scale and response.scale.logarithm):
        return False
    run = LOGARITHMS[scale.logarithm.function] / (scale.slope * story.reading.multiplier)
    plain = "log1p" not in (scale.logarithm.function, response.scale.logarithm.function)
    return plain and math.isclose(run, response.log_base / response.scale.slope)


def _change(story: Story, response: Response, size: float, words: str) -> Iterator[str]:
    found, size, figures = story.account, size * story.reading.multiplier, _figures(story)
    yield _holding(story, f"{response.subject} is {response.change(size * found.estimate, figures)} {words}.")
    yield from _interval(story, response.span(size * found.low, size * found.high, figures))


def _interaction(story: Story, response: Response) -> Iterator[str]:
    """The last variable to move changes the slope or the gap that belongs to those before it."""
    movers: list[Input | Level] = [*story.reading.numbers, *story.reading.contrasts]
    *first, last = movers
    step = number_step(last, story.values, ratios=False) if isinstance(last, Input) else level_step(last)
    subject, size = _effect_of(first, story, response.column)
    size *= step.size * (2 if first == [last] else 1)  # the derivative of a square
    yield from _change(story, response.about(subject), size, step.words + _where(story))


def _effect_of(movers: list[Input | Level], story: Story, y: str) -> tuple[str, float]:
    """What these variables do to the response, and how many units of their columns that takes."""
    values, first = story.values, movers[0]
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
    if story.sloping:
        return f"the slope of {y} on {name_of(first.expression)}", 1
    scale = Scale.of(first.expression, values.recipe.frozen)
    return (
        f"the gap in {y} from {' to '.join(equation(scale.core, end, values) for end in (0, 1))}",
        scale.slope,
    )


def _caveats(story: Story) -> Iterator[str]:
    reading, values = story.reading, story.values
    if reading.order and reading.relatives:
        relatives = listing(term.label for term in reading.relatives)
        moves = "moves" if len(reading.moving) == 1 else "move"
        yield f"Elsewhere it differs, because {relatives} cannot stay fixed while {story.variable} {moves}."
    for expression, value in place(reading, values).outside[:1]:
        low, high = (setting(expression, end, values, 4) for end in values.range(expression) or ())
        yield (
            f"No row has {equation(expression, value, values)} (it runs from {low} to {high}), so this is an "
            "extrapolation; center() would move the point into the data."
        )


def _term(story: Story, response: Response) -> Iterator[str]:
    reading, y = story.reading, response.column
    factors = [name_of(side.variable) for side, _ in (*reading.contrasts, *reading.within)]
    first, *others = [*dict.fromkeys(name_of(argument_of(source)) for source in reading.numbers), *factors]
    if others:
        what = f"the slope of {y} on" if story.sloping else f"the gaps in {y} by"
        yield _holding(story, f"this term lets {what} {first} vary with {listing(others)}.")
    elif reading.numbers:
        yield _holding(story, f"this term lets {y} follow a curve in {first}.")
    elif reading.dependent or len(story.subject.kept) < len(story.subject.columns):
        yield _holding(story, f"this term lets {y} differ by {first}.")
    else:
        yield _extremes(story, response)
    if reading.relatives and not reading.aliased:
        relatives = listing(term.label for term in reading.relatives)
        yield (
            f"Because of {relatives}, its coefficients apply "
            f"only{place(reading, story.values, within=False).words.lstrip(',')}."
        )


def _extremes(story: Story, response: Response) -> str:
    """A factor on its own, by its highest and its lowest level."""
    side = (*story.reading.contrasts, *story.reading.within)[0].side
    beta = story.model.coef[list(story.subject.columns)]
    heights = dict(zip(side.choices, beta.tolist(), strict=True))
    if side.omitted is not None:
        heights[side.omitted] = -float(beta.sum()) if side.contrast == "sum" else 0.0
    low, *_, high = sorted(heights, key=heights.__getitem__)
    return _holding(
        story,
        f"{response.subject} is highest for {name_of(side.variable)} = {high}: "
        f"{response.change(heights[high] - heights[low])} than for {low}, where it is lowest.",
    )


def _tests(story: Story) -> Iterator[str]:
    subject, test, family = story.subject, story.account.test, story.family_test
    claim = "its levels are equal" if subject.compares_levels else "its coefficients are all zero"
    yield test.note or f"The joint test that {claim} gives {test}."
    if family and not family.note:
        yield (
            f"Tested together with {listing(term.label for term in story.reading.relatives)}, "
            f"it gives {family}."
        )
    if left_out := [story.model.names[j] for j in subject.columns if not story.model.solution.kept[j]]:
        yield f"That leaves out what is aliased: {listing(left_out)}."
