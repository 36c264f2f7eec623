"""How large an effect is, which a p-value does not say."""

from __future__ import annotations

import math
from collections.abc import Iterator

from betahat.errors import counted
from betahat.explain.explanation import ExplainedTarget
from betahat.present.numbers import number, portion
from betahat.present.page import Heading, Paragraph, Part
from betahat.present.pages.explanations.phrases import named, p_is
from betahat.present.pages.explanations.response import Response

# Cohen's (1988) bounds for a correlation: small from 0.1, which is 1% of the variance, and medium from 0.3.
_SMALL, _MEDIUM = 0.1, 0.3


def size_parts(explanation: ExplainedTarget, response: Response) -> Iterator[Part]:
    """Nothing for a coefficient that holds at one place only, or is one part of a change."""
    if not (
        explanation.reading.dependent
        or explanation.part_of_curve
        or math.isnan(explanation.decomposition.partial_r2)
    ):
        yield Heading("How large it is")
        yield Paragraph(" ".join(_sentences(explanation, response)))


def _sentences(explanation: ExplainedTarget, response: Response) -> Iterator[str]:
    found, y = explanation.decomposition, response.column
    within = "within-group " if explanation.model.effects else ""
    reach = math.nan
    if explanation.stands_alone and explanation.about_means:
        step = found.sd_x if explanation.sloping else explanation.jump
        reach = max(abs(found.low), abs(found.high)) * step / found.sd_y
        size = f"{number(abs(found.estimate) * step / found.sd_y, 2)} {within}standard deviations of {y}"
        if explanation.sloping:
            yield (
                f"For one {within}standard deviation more of {found.term} ({number(step, 3)}), "
                f"{response.target} is {response.change(found.estimate * step)}: {size}."
            )
        else:
            yield f"The gap is {size}."
    squares = "variation in" if explanation.about_means else "sum of squares of"
    others = "the other columns" if explanation.has_siblings else named(explanation.others)
    left = f" that is left after {others}" if others else ""
    yield f"It accounts for {portion(found.partial_r2)} of the {within}{squares} {y}{left}."
    if found.p < 1 - explanation.level and found.partial_r2 < _SMALL**2 and not reach >= _SMALL:
        yield (
            f"Significant is not the same as large: with {counted(found.nobs, 'row')}, even so small an "
            f"effect gives {p_is(found.p)}."
        )
    elif found.p > 1 - explanation.level and reach >= _MEDIUM:
        yield (
            "Not significant is not the same as absent: the interval reaches "
            f"{number(reach, 2)} standard deviations."
        )
