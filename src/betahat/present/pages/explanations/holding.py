"""What holding the other terms fixed does to a slope, and which of them account for it."""

from __future__ import annotations

from collections.abc import Iterator

from betahat.errors import listing
from betahat.explain.decomposition import Bridge
from betahat.explain.explanation import ExplainedTarget
from betahat.present.numbers import alike, number, portion
from betahat.present.page import Grid, Heading, Paragraph, Part
from betahat.present.pages.explanations.phrases import named
from betahat.present.pages.explanations.response import Response

HELD_FIXED = "Held fixed, it is the slope between"
_MOST_SHIFTS = 6
_LITTLE = 0.05  # of the slope


def holding_parts(explanation: ExplainedTarget, response: Response) -> Iterator[Part]:
    found, others = explanation.decomposition, named(explanation.others)
    if explanation.reading.dependent or explanation.reading.order > 1:
        return
    if explanation.bridge is None:
        if others and explanation.about_means:
            yield Paragraph(
                f"On its own it would account for {portion(found.simple_r2)} of all the variation. "
                f"Its generalised VIF is {number(found.vif, 3)}, where 1 would mean no overlap with {others}."
            )
    elif explanation.stands_alone and others:
        yield Heading(f"What holding {others} fixed does")
        yield from _comparison(explanation, explanation.bridge, response)
    elif explanation.stands_alone and explanation.sloping and explanation.about_means:
        yield Heading("Where it comes from")
        yield Paragraph(f"The slope is {_ratio(explanation)}.")


def _ratio(explanation: ExplainedTarget) -> str:
    found = explanation.decomposition
    correlation, sd_y, sd_x = (number(value, 3) for value in (found.correlation, found.sd_y, found.sd_x))
    return f"Cov(x, y) / Var(x), or correlation * sd(y) / sd(x) = {correlation} * {sd_y} / {sd_x}"


def _comparison(explanation: ExplainedTarget, bridge: Bridge, response: Response) -> Iterator[Part]:
    found = explanation.decomposition
    noun = "slope" if explanation.sloping else "gap" if explanation.jump == 1 else "coefficient"
    ranked = sorted(bridge.shifts.items(), key=lambda item: -abs(item[1]))
    yield Paragraph(_verdict(explanation, bridge.start, noun, ranked))
    if len(ranked) > _MOST_SHIFTS:
        rest = ranked[_MOST_SHIFTS - 1 :]
        ranked[_MOST_SHIFTS - 1 :] = [(f"{len(rest):,} other terms", sum(shift for _, shift in rest))]
    names = ["  held fixed", *(f"+ {name} moving with it" for name, _ in ranked), "= on its own"]
    values = [found.estimate, *(shift for _, shift in ranked), bridge.start]
    cells = alike(
        values, max(abs(found.estimate), max(map(abs, values)) / 10) / 1000, explanation.model.digits
    )
    yield Grid(["", noun], [list(row) for row in zip(names, cells, strict=True)])
    others = "the other columns" if explanation.has_siblings else named(explanation.others)
    words = (
        f"{HELD_FIXED} what is left of {response.column} and of {found.term} after "
        f"regressing each on {others}."
    )
    if explanation.sloping and explanation.about_means:
        words += f" On its own, it is {_ratio(explanation)}."
    yield Paragraph(words)


def _verdict(explanation: ExplainedTarget, start: float, noun: str, ranked: list[tuple[str, float]]) -> str:
    found, digits = explanation.decomposition, explanation.model.digits
    estimate = found.estimate
    within = f" within {listing(explanation.model.effects.sizes)}" if explanation.model.effects else ""
    change = f"from {number(start, 3, digits)} on its own{within} to {number(estimate, 3, digits)}"
    if abs(estimate - start) <= _LITTLE * abs(start):
        return f"Little: the {noun} goes {change}."
    if min(estimate, start) < 0 < max(estimate, start):
        unsure = ", though its interval includes zero" if found.low <= 0 <= found.high else ""
        verdict = f"The sign changes: the {noun} goes {change}{unsure}."
    else:
        verdict = f"The {noun} {'shrinks' if abs(estimate) < abs(start) else 'grows'}, {change}."
    chief = max(ranked, key=lambda item: item[1] if start > estimate else -item[1])[0]
    return (
        f"{verdict} Rows that differ in {explanation.variable} also differ in {chief}, "
        f"and on its own the {noun} mixes the two."
    )
