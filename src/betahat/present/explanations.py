"""The page that an explanation prints as."""

from __future__ import annotations

from betahat.explain.story import Story
from betahat.present.numbers import number
from betahat.present.page import Facts, Heading, Page


def explanation_page(story: Story) -> Page:
    found = story.account
    facts = [("Alone", number(found.simple_slope)), ("Among the others", number(found.estimate))]
    return Page([Heading(found.term), Facts([*facts * (not story.subject.whole), ("Test", str(found.test))])])
