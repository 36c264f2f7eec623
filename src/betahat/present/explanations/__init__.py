"""The page that an explanation prints as."""

from __future__ import annotations

import math

from betahat.errors import counted
from betahat.explain.account import Account
from betahat.explain.story import Story
from betahat.explain.subject import Subject
from betahat.present.explanations.effects import effects_parts
from betahat.present.explanations.holding import holding_parts
from betahat.present.explanations.meaning import meaning_parts
from betahat.present.explanations.precision import precision_parts
from betahat.present.explanations.response import Response
from betahat.present.explanations.size import size_parts
from betahat.present.numbers import figures_for, number
from betahat.present.page import Heading, Page, Paragraph, Part

_COMPARES = "compares rows, and does not say what a change would cause."


def explanation_page(story: Story) -> Page:
    found, response = story.account, Response.of(story)
    value = number(found.estimate, figures_for(found.estimate, found.se), story.model.digits)
    title = f"a term of {counted(len(found.columns), 'column')}" if story.subject.whole else value
    parts: list[Part] = [Heading(f"{found.term}: {title}"), *meaning_parts(story, response)]
    if story.effects:
        parts += effects_parts(story, story.effects, response)
    if story.reading.order or story.subject.whole:
        holds = story.reading.held or story.model.absorbed
        caution = (
            f"Holding fixed is not intervening: it {_COMPARES}" if holds else f"A regression {_COMPARES}"
        )
        parts += [*size_parts(story, response), *holding_parts(story, response), Paragraph(caution)]
    if story.bridge:
        parts += precision_parts(story, story.bridge)
    return Page(parts)


def aliased_page(subject: Subject, found: Account, notes: list[str]) -> Page:
    """The fit's own notes say what each aliased column depends on."""
    openings = (f"{found.term} has the one level", *(f"{name} is aliased" for name in found.columns))
    sentences = [note for note in notes if note.startswith(openings)][:3]
    if not sentences:
        empty = not subject.model.solution.norms[list(subject.columns)].any()
        why = "it is zero in every row used" if empty else "the other columns leave nothing of it"
        sentences = [f"{found.term} is aliased: {why}."]
    if math.isfinite(found.simple_slope):
        sentences.append(f"On its own, its slope would be {number(found.simple_slope)}.")
    return Page([Heading(f"{found.term}: no coefficient"), Paragraph(" ".join(sentences))])
