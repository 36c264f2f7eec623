"""The page of an optimal design: where to run, and what that gains."""

from __future__ import annotations

import math
from collections.abc import Iterator

from betahat.errors import counted, listing
from betahat.planning.optimal_design.region import Range
from betahat.planning.optimal_design.search import Optimum
from betahat.present.numbers import fixed, number
from betahat.present.page import Bullets, Grid, Heading, Page, Paragraph, Part
from betahat.sources import spell

_MOST_SHOWN = 40
_LOPSIDED = 1.02  # the sum of the variances over the largest
_AIMS = {
    "D": "the joint confidence region of the coefficients",
    "A": "the average variance of the coefficients, each in its own units,",
    "I": "the average variance of predictions over the region",
}


def optimum_page(found: Optimum) -> Page:
    n, distinct = int(found.counts.sum()), len(found.counts)
    columns = [list(map(spell, values[:_MOST_SHOWN].tolist())) for values in found.settings.values()]
    runs = [f"{count:,}" for count in found.counts[:_MOST_SHOWN].tolist()]
    precision = zip(found.names, found.unit_se, found.even_unit_se, strict=True)
    parts: list[Part] = [
        Heading(f"{found.letter}-optimal design: {counted(n, 'run')} for {' '.join(found.formula.split())}"),
        Paragraph(f"These settings make {_AIMS[found.letter]} as small as the search could find."),
        Grid([*found.settings, "runs"], list(zip(*columns, runs, strict=True)), names=0),
    ]
    if distinct > _MOST_SHOWN:
        parts.append(
            Paragraph(f"That is the first {_MOST_SHOWN} of {distinct:,} settings; .points has every run.")
        )
    parts += [
        Paragraph(f"{gain(found)} The standard errors, as multiples of sigma:"),
        Grid(["", "this design", "even spacing"], [[name, number(a), number(b)] for name, a, b in precision]),
        Bullets(list(_advice(found))),
    ]
    return Page(parts)


def gain(found: Optimum) -> str:
    n, ratio = int(found.counts.sum()), found.efficiency
    if math.isinf(ratio):
        return "Even spacing could not estimate this model."
    if abs(ratio - 1) < 0.005:
        return "It is as efficient as even spacing."
    if ratio < 1:
        return (
            f"Run for run, it has {ratio:.0%} of the efficiency of an even grid, "
            f"which {counted(n, 'run')} cannot fill."
        )
    return (
        f"It is {fixed(ratio)} times as efficient as even spacing, which would need {fixed(ratio)} runs for "
        "each of these."
    )


def _advice(found: Optimum) -> Iterator[str]:
    k, ranges = len(found.names), [axis.name for axis in found.axes if isinstance(axis, Range)]
    if found.counts.sum() == k:
        yield "There are no more runs than coefficients, so none is left to estimate sigma."
    elif len(found.counts) == k and ranges:
        yield (
            "The design trusts the formula: with as many settings as coefficients, it cannot show a lack of "
            f"fit. If in doubt, add a few runs at other values of {listing(ranges)}."
        )
    shares = (found.unit_se / found.unit_se.max()) ** 2
    if found.letter == "A" and k > 1 and shares.sum() < _LOPSIDED:
        yield (
            f"In these units {found.names[int(shares.argmax())]} has nearly all of the variance, "
            'so the design serves it alone. Criteria "D" and "I" do not depend on units.'
        )
    if found.learned:
        yield (
            f"For {listing(found.learned)}, centres, scales and knots are those of evenly spread values. A "
            "fit learns its own from the runs, so give a spline its knots=."
        )
    yield "Carry out the runs in random order, as run_sheet() lists them."
