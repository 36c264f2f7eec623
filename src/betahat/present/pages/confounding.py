"""The page of a sensitivity analysis: one paragraph, and the bounds from a benchmark."""

from __future__ import annotations

import math
from collections.abc import Iterator

from betahat.explain.confounding import Confounding
from betahat.present.numbers import MISSING, figures_for, interval_titles, number, percent, portion
from betahat.present.page import Bullets, Grid, Heading, Page, Paragraph, Part


def confounding_page(found: Confounding) -> Page:
    parts: list[Part] = [
        Heading(f"Sensitivity of {found.name} to an omitted variable"),
        Paragraph(" ".join(_sentences(found))),
    ]
    if found.bounds:
        parts.append(_bounds(found))
    return Page([*parts, Bullets(notes)] if (notes := list(cautions(found))) else parts)


def _shown(found: Confounding, value: float) -> str:
    return number(value, figures_for(value, found.se, 3), found.model.digits)


def _sentences(found: Confounding) -> Iterator[str]:
    y, level = found.model.design.response, percent(found.level)
    yield (
        f"The estimate is {_shown(found, found.estimate)}. To bring it to zero, an omitted variable would "
        f"have to explain {portion(found.robustness_value)} of what the model leaves unexplained in both "
        f"{found.name} and {y}."
    )
    if found.robustness_value_alpha:
        yield f"At {portion(found.robustness_value_alpha)}, the {level} interval would reach zero."
    else:
        yield f"The {level} interval includes zero, or would with any variable added."
    least = portion(found.partial_r2)
    yield f"Even one that explained all the rest of {y} would need {least} of {found.name}."
    table = found.table()
    if found.bounds and math.isfinite(estimate := table["estimate"][0]):
        times = found.bounds[0].times
        holds = (table["low"][0] if found.estimate > 0 else -table["high"][0]) > 0
        verdict = "and the finding would stand" if holds else "and the finding would not stand"
        yield (
            f"One {'' if times == 1 else f'{times:g} times '}as strong as {found.benchmark} could move the "
            f"estimate to {_shown(found, estimate)}, {verdict}."
        )
    yield "Whether such a variable exists is not something that the data can say."


def _bounds(found: Confounding) -> Grid:
    table, rows = found.table(), []
    for j, (times, *strength) in enumerate(found.bounds):
        shares = (MISSING if math.isnan(share) else portion(share) for share in strength)
        numbers = (_shown(found, table[name][j]) for name in ("estimate", "low", "high"))
        rows.append([f"{times:g} x {found.benchmark}", *shares, *numbers])
    explains = (f"of {found.name}", f"of {found.model.design.response}")
    return Grid(["as strong as", *explains, "estimate", *interval_titles(found.level)], rows)


def cautions(found: Confounding) -> Iterator[str]:
    if impossible := [bound.times for bound in found.bounds if math.isnan(bound.r2_column)]:
        yield (
            f"No variable can be {min(impossible):g} times as strong as {found.benchmark}: it would explain "
            f"more than all of {found.name}. Choose smaller times=."
        )
    if any(bound.r2_response == 1 for bound in found.bounds):
        yield "At 100% the variable explains all the rest of the response, and no noise is left."
    if found.covariance.meat is not None:
        yield (
            f"The intervals take the {found.covariance.kind.name} standard error to change by the same "
            "factor as the classical one. The estimates do not depend on that."
        )
