"""The page that many fits print as."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from betahat.covariance.kinds import as_given
from betahat.errors import counted, listing
from betahat.many import tables
from betahat.many.each import Each
from betahat.present.numbers import degrees, figures_for, interval_titles, number, p_value, share_of_one
from betahat.present.page import Facts, Grid, Heading, Page, Paragraph, Part
from betahat.present.pages.summary import title_of
from betahat.sources import spell

_MOST_ROWS = 60


def fits_page(each: Each, notes: Sequence[str], level: float) -> Page:
    tidy, glance = tables.tidy(each, level), tables.statistics(each)
    keys = list(tidy)[: list(tidy).index("term")]
    if len(each.models) == 1 and each.by and not each.listed:
        keys = keys[1:]  # the heading names the one response
    rows = list(_rows(tidy, glance, keys))
    grouping = f", by {listing(each.by)}" if each.by else ""
    title = "" if each.listed else f": {title_of(each.specification.formula)}"
    parts: list[Part] = [Heading(f"{counted(len(glance['nobs']), 'fit')}{grouping}{title}")]
    if each.listed:
        parts.append(Facts([(str(m), title_of(own.formula)) for m, own in enumerate(each.models)]))
    header = [*keys, "term", "estimate", "std. error", "p", *interval_titles(level), "rows", "R2"]
    parts += [
        Paragraph(f"Standard errors: {as_given(each.specification.kind)}."),
        Grid(header, rows, len(keys) + 1),
    ]
    if (more := len(tidy["term"]) - len(rows)) > 0:
        parts.append(
            Paragraph(f"{counted(more, 'more row')}: see tidy() and glance(), or --json on the command line.")
        )
    reasons = [str(reason) for reason in dict.fromkeys(glance["reason"]) if reason]
    remarks = [*notes, *(reason for reason in reasons[:5] if not any(reason in note for note in notes))]
    return Page(parts).with_notes(remarks)


def _rows(tidy: Mapping[str, Any], glance: Mapping[str, Any], keys: Sequence[str]) -> Iterator[list[str]]:
    """A fit's keys and statistics stand in its first row only."""
    fit, previous = -1, None
    for place in range(min(len(tidy["term"]), _MOST_ROWS)):
        key = [spell(tidy[name][place : place + 1].tolist()[0]) for name in keys]
        before, after = [""] * len(key), ["", ""]
        if key != previous:
            fit, previous = fit + 1, key
            before, after = key, [degrees(glance["nobs"][fit]), share_of_one(glance["r2"][fit])]
        digits = 0 if math.isnan(glance["digits"][fit]) else glance["digits"][fit]
        se, p = tidy["se"][place], tidy["p"][place]
        figures = figures_for(tidy["estimate"][place], se)
        estimate, *ends = (number(tidy[name][place], figures, digits) for name in ("estimate", "low", "high"))
        yield [*before, tidy["term"][place], estimate, number(se, 4, digits), p_value(p), *ends, *after]
