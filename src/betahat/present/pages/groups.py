"""The page that many fits print as."""

from __future__ import annotations

import math
from collections.abc import Sequence

from betahat.covariance.kinds import as_given
from betahat.errors import counted, listing
from betahat.many import tables
from betahat.many.each import Each
from betahat.present.numbers import degrees, figures_for, interval_titles, number, p_value, share_of_one
from betahat.present.page import Bullets, Facts, Grid, Heading, Page, Paragraph, Part
from betahat.present.pages.summary import title_of
from betahat.sources import spell

_MOST_ROWS = 60


def fits_page(each: Each, notes: Sequence[str], level: float) -> Page:
    tidy, glance = tables.tidy(each, level), tables.statistics(each)
    keys = list(tidy)[
        (len(each.models) == 1 and bool(each.by) and not each.listed) : list(tidy).index("term")
    ]
    rows, fit, previous = [], -1, None
    for place in range(min(len(tidy["term"]), _MOST_ROWS)):
        key = [spell(tidy[name][place : place + 1].tolist()[0]) for name in keys]
        value, se, first = tidy["estimate"][place], tidy["se"][place], key != previous
        fit, previous = fit + first, key
        digits = 0 if math.isnan(glance["digits"][fit]) else glance["digits"][fit]
        numbers = [number(value, figures_for(value, se), digits), number(se, 4, digits)]
        numbers += [p_value(tidy["p"][place])]
        numbers += [number(tidy[end][place], figures_for(value, se), digits) for end in ("low", "high")]
        whole = [degrees(glance["nobs"][fit]), share_of_one(glance["r2"][fit])]
        rows.append(
            [
                *(key if first else [""] * len(key)),
                tidy["term"][place],
                *numbers,
                *(whole if first else ["", ""]),
            ]
        )
    kind = as_given(each.specification.kind)
    grouping = f", by {listing(each.by)}" if each.by else ""
    title = "" if each.listed else f": {title_of(each.specification.formula)}"
    parts: list[Part] = [
        Heading(f"{counted(len(glance['nobs']), 'fit')}{grouping}{title}"),
        *(
            [Facts([(str(m), title_of(own.formula)) for m, own in enumerate(each.models)])]
            if each.listed
            else []
        ),
        Paragraph(f"Standard errors: {kind}."),
        Grid(
            [*keys, "term", "estimate", "std. error", "p", *interval_titles(level), "rows", "R2"],
            rows,
            len(keys) + 1,
        ),
    ]
    if (more := len(tidy["term"]) - len(rows)) > 0:
        parts.append(
            Paragraph(f"{counted(more, 'more row')}: see tidy() and glance(), or --json on the command line.")
        )
    reasons = [str(reason) for reason in dict.fromkeys(glance["reason"]) if reason]
    remarks = [*notes, *(reason for reason in reasons[:5] if not any(reason in note for note in notes))]
    return Page([*parts, Heading("Notes"), Bullets(remarks)] if remarks else parts)
