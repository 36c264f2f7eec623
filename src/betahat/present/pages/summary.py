"""The page that a fit prints as."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from betahat.columns.coding import left_out
from betahat.errors import counted, listing
from betahat.formula.cursor import shortened
from betahat.formula.tree import Formula
from betahat.inference.estimates import Estimates
from betahat.inference.wald import Test
from betahat.model.model import Model
from betahat.present.numbers import (
    degrees,
    figures_for,
    fixed,
    interval_titles,
    number,
    p_value,
    share_of_one,
)
from betahat.present.page import Facts, Grid, Heading, Page, Paragraph, Part

_LONGEST_TITLE = 300


def summary_page(
    model: Model, coefficients: Estimates, overall: Test, notes: Sequence[str], level: float
) -> Page:
    bound = model.design.bound
    formula = title_of(bound.formula)
    parts: list[Part] = [
        Heading(f"{'Ordinary' if bound.weights is None else 'Weighted'} least squares: {formula}"),
        Paragraph(rows_used(model)),
        *([coefficient_grid(coefficients, model.digits, level)] if model.names else []),
        Facts(list(_facts(model, coefficients, overall))),
    ]
    return Page(parts).with_notes(notes)


def title_of(formula: Formula) -> str:
    text = " ".join(formula.text.split())
    return text if len(text) <= _LONGEST_TITLE else text[:_LONGEST_TITLE] + " ..."


def rows_used(model: Model) -> str:
    bound, row_counts = model.design.bound, model.row_counts
    words = f"{counted(row_counts.rows, 'row')} used"
    if bound.formula.where is not None:
        words += f" where {shortened(' '.join(bound.formula.where.split()))}"
    if bound.counts is not None:
        words += f", which stand for {row_counts.nobs:,} by the counts in {bound.counts}"
    if bound.weights is not None:
        words += f", weighted by {bound.weights}"
    if row_counts.dropped:
        reasons = listing(
            (
                f"{count:,} {'outside where' if reason == 'where' else reason}"
                for reason, count in row_counts.dropped.items()
            ),
            most=12,
        )
        words += f"; {sum(row_counts.dropped.values()):,} dropped ({reasons})"
    return words + "."


def coefficient_grid(found: Estimates, digits: float, level: float) -> Grid:
    varying = found.covariance.small_sample is not None
    statistic = "z" if math.isinf(found.covariance.df) else "t"
    test = [statistic, "df", "p"] if varying else [statistic, "p"]
    header = ["", "estimate", "std. error", *test, *interval_titles(level)]
    rows = []
    for name, value, se, t, df, p, low, high in zip(
        found.names, found.values, found.se, found.t, found.df, found.p, *found.interval(level), strict=True
    ):
        if math.isnan(value):
            rows.append([name, "aliased", *[""] * (len(header) - 2)])
            continue
        estimate, *ends = (number(x, figures_for(x, se), digits) for x in (value, low, high))
        test = [fixed(t), degrees(df), p_value(p)] if varying else [fixed(t), p_value(p)]
        rows.append([name, estimate, number(se, 4, digits), *test, *ends])
    return Grid(header, rows)


def _facts(model: Model, coefficients: Estimates, overall: Test) -> Iterator[tuple[str, str]]:
    covariance = coefficients.covariance
    tests = (
        "z tests" if math.isinf(covariance.df) else f"t with {counted(covariance.df, 'degree')} of freedom"
    )
    tests = "t with Satterthwaite degrees of freedom" if covariance.small_sample else tests
    yield "Standard errors", f"{covariance.description}; {tests}"
    sides = {
        side.variable.label: side
        for term in model.design.terms
        for side in term.sides
        if side.omitted is not None
    }
    for title, contrast in (("Reference levels", "treatment"), ("Sum coding omits", "sum")):
        if levels := [
            f"{name} = {listing(left_out(side.variable) or [str(side.omitted)])}"
            for name, side in sides.items()
            if side.contrast == contrast
        ]:
            yield title, "; ".join(levels)
    if model.effects.sizes:
        yield (
            "Fixed effects",
            listing((f"{name} ({counted(n, 'level')})" for name, n in model.effects.sizes.items()), 12),
        )
    freedom = f"{counted(model.df_resid, 'degree')} of freedom"
    yield (
        "Residual sigma",
        number(model.sigma)
        + (" for a row of weight one," if model.design.bound.weights is not None else "")
        + (f" on {freedom}" if model.known_sigma is None else f", given; {freedom}"),
    )
    r2 = f"{share_of_one(model.r2)} (adjusted {share_of_one(model.adj_r2)})"
    yield (
        "R2" if model.centred else "R2, uncentred",
        r2 + (f"; within {share_of_one(model.within_r2)}" if model.effects else ""),
    )
    if not math.isnan(overall.statistic):
        yield "Overall test", str(overall)
    if math.isfinite(model.loglik):
        criteria = f"AIC {fixed(model.aic, 1)}; BIC {fixed(model.bic, 1)}"
        yield "Log-likelihood", f"{fixed(model.loglik, 1)}; {criteria}"
