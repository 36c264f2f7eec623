"""What holding the other terms fixed does to a slope, and which of them account for it."""

from __future__ import annotations

from collections.abc import Iterator

from betahat.errors import listing
from betahat.explain.account import Bridge
from betahat.explain.story import Story
from betahat.present.explanations.phrases import alike, named, portion
from betahat.present.explanations.response import Response
from betahat.present.numbers import number
from betahat.present.page import Grid, Heading, Paragraph, Part

_MOST_SHIFTS = 6
_LITTLE = 0.05  # of the slope


def holding_parts(story: Story, response: Response) -> Iterator[Part]:
    found, others = story.account, named(story.others)
    if story.reading.dependent or story.reading.order > 1:
        return
    if story.bridge is None:
        if others and story.about_means:
            yield Paragraph(
                f"On its own it would account for {portion(found.simple_r2)} of all the variation. "
                f"Its generalised VIF is {number(found.vif, 3)}, where 1 would mean no overlap with {others}."
            )
    elif story.stands_alone and others:
        yield Heading(f"What holding {others} fixed does")
        yield from _comparison(story, story.bridge, response)
    elif story.stands_alone and story.sloping and story.about_means:
        yield Heading("Where it comes from")
        yield Paragraph(f"The slope is {_ratio(story)}.")


def _ratio(story: Story) -> str:
    found = story.account
    correlation, sd_y, sd_x = (number(value, 3) for value in (found.correlation, found.sd_y, found.sd_x))
    return f"Cov(x, y) / Var(x), or correlation * sd(y) / sd(x) = {correlation} * {sd_y} / {sd_x}"


def _comparison(story: Story, bridge: Bridge, response: Response) -> Iterator[Part]:
    found = story.account
    noun = "slope" if story.sloping else "gap" if story.jump == 1 else "coefficient"
    ranked = sorted(bridge.shifts.items(), key=lambda item: -abs(item[1]))
    yield Paragraph(_verdict(story, bridge.start, noun, ranked))
    if len(ranked) > _MOST_SHIFTS:
        rest = ranked[_MOST_SHIFTS - 1 :]
        ranked[_MOST_SHIFTS - 1 :] = [(f"{len(rest):,} other terms", sum(shift for _, shift in rest))]
    names = ["  held fixed", *(f"+ {name} moving with it" for name, _ in ranked), "= on its own"]
    values = [found.estimate, *(shift for _, shift in ranked), bridge.start]
    cells = alike(values, max(abs(found.estimate), max(map(abs, values)) / 10) / 1000, story.model.digits)
    yield Grid(["", noun], [list(row) for row in zip(names, cells, strict=True)])
    others = "the other columns" if story.has_siblings else named(story.others)
    yield Paragraph(
        f"Held fixed, it is the slope between what is left of {response.column} and of {found.term} after "
        f"regressing each on {others}; partial() gives those rows."
        + f" On its own, it is {_ratio(story)}."
        * (story.sloping and story.about_means)
    )


def _verdict(story: Story, start: float, noun: str, ranked: list[tuple[str, float]]) -> str:
    found, digits = story.account, story.model.digits
    estimate = found.estimate
    within = f" within {listing(story.model.effect_sizes)}" * bool(story.model.absorbed)
    change = f"from {number(start, 3, digits)} on its own{within} to {number(estimate, 3, digits)}"
    if abs(estimate - start) <= _LITTLE * abs(start):
        return f"Little: the {noun} goes {change}."
    if min(estimate, start) < 0 < max(estimate, start):
        unsure = ", though its interval includes zero" * (found.low <= 0 <= found.high)
        verdict = f"The sign changes: the {noun} goes {change}{unsure}."
    else:
        verdict = f"The {noun} {'shrinks' if abs(estimate) < abs(start) else 'grows'}, {change}."
    chief = max(ranked, key=lambda item: item[1] if start > estimate else -item[1])[0]
    return (
        f"{verdict} Rows that differ in {story.variable} also differ in {chief}, "
        f"and on its own the {noun} mixes the two."
    )
