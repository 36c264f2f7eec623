"""The page of adjusted means, differences or slopes: the table, and what it averages over."""

from __future__ import annotations

import math
from collections.abc import Iterator

from betahat.errors import counted, listing
from betahat.prediction.margins import Margins
from betahat.present.numbers import degrees, figures_for, fixed, interval_titles, number, p_value
from betahat.present.page import Bullets, Facts, Grid, Heading, Page, Paragraph, Part

_MOST_SHOWN = 120
METHODS = {
    "tukey": "Tukey's method",
    "dunnett": "Dunnett's method",
    "multivariate": "the multivariate t",
    "bonferroni": "Bonferroni's method",
    "holm": "Holm's method and Bonferroni's",
}


def margins_page(found: Margins) -> Page:
    parts: list[Part] = [Heading(title(found)), _table(found)]
    if (count := len(found.found.values)) > _MOST_SHOWN:
        parts.append(Paragraph(f"That is the first {_MOST_SHOWN} of {count:,} rows; tidy() has them all."))
    parts.append(Facts(list(_facts(found))))
    notes = [*found.absences, *found.remarks]
    return Page([*parts, Bullets(notes)] if notes else parts)


def title(found: Margins) -> str:
    focus = listing(found.focus)
    if found.kind == "means":
        return (
            f"Adjusted means of {found.response} by {focus}"
            if focus
            else f"Adjusted mean of {found.response}"
        )
    if found.kind == "differences":
        return f"Differences in {found.response} between levels of {focus}"
    what = "Average slopes" if found.averaging.over == "rows" else "Slopes"
    return f"{what} of {found.response}, per unit of {focus}"


def spelt(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _table(found: Margins) -> Grid:
    labels = [*found.within.items(), *found.subjects.items()]
    tested, varying = found.kind != "means", found.found.covariance.small_sample is not None
    digits, rows = found.averaging.model.digits, []
    for j, df in enumerate(found.found.df[:_MOST_SHOWN].tolist()):
        value, se, t, p, low, high = (float(column[j]) for column in found.columns.values())
        estimate, *ends = (number(x, figures_for(x, se), digits) for x in (value, low, high))
        row = [*(spelt(values[j]) for _, values in labels), estimate, number(se, 4, digits)]
        row += [degrees(df)] if varying else []
        rows.append([*row, fixed(t), p_value(p), *ends] if tested else [*row, *ends])
    header = [
        *(name for name, _ in labels),
        found.kind.removesuffix("s"),
        "std. error",
        *(["df"] if varying else []),
    ]
    if tested:
        header += ["z" if math.isinf(found.found.covariance.df) else "t", "p"]
    return Grid([*header, *interval_titles(found.level)], rows, len(labels))


def _facts(found: Margins) -> Iterator[tuple[str, str]]:
    yield "Averaged over", averaged_over(found)
    if found.kind == "differences":
        yield "Adjustment", adjustment(found)
    if found.scale is not None and found.scale.transform.function:
        counts = "include" if found.scale.transform.rate else "leave out"
        yield "Scale", f"{found.response}, by Duan's smearing, whose own error the intervals {counts}"
        if found.averaging.over == "levels":
            yield "Order", f"averaged as {found.averaging.model.design.response}, and then taken back"
    covariance = found.found.covariance
    freedom = (
        ""
        if covariance.small_sample or math.isinf(covariance.df)
        else f"; {counted(covariance.df, 'degree')} of freedom"
    )
    yield "Standard errors", covariance.description + freedom


def averaged_over(found: Margins) -> str:
    averaging = found.averaging
    model, predictors = averaging.model, averaging.predictors
    if averaging.over == "rows":
        words = (
            f"the rows in each group of {listing(averaging.by)}"
            if averaging.by
            else f"the {counted(model.nobs, 'row')} of the fit"
        )
        if (weights := model.design.bound.weights) is not None:
            words += f", weighted by {weights}"
        return f"{words}, with {listing(averaging.axes)} set in every row" if averaging.axes else words
    free = [name for name in predictors.names if name not in averaging.axes]
    factors = [name for name in free if predictors.is_factor(name)]
    numbers = [name for name in free if name not in factors]
    parts = [f"the levels of {listing(factors)}, counted equally" if factors else "no other factor"]
    if numbers:
        parts.append(f"{listing(numbers)} at {'its mean' if len(numbers) == 1 else 'their means'}")
    if model.effects:
        parts.append("the fixed effects as they occur in the rows")
    return "; ".join(parts)


def adjustment(found: Margins) -> str:
    size = len(dict.fromkeys(found.subjects["contrast"]))
    if found.method == "none":
        return "none" if size > 1 else "none, since each family is one comparison"
    within = f" within each {listing(found.within)}" if len(found.found.values) > size else ""
    return f"p-values and intervals by {METHODS[found.method]}, for {counted(size, 'comparison')}{within}"
