"""The pages of cross-validation and of fits compared."""

from __future__ import annotations

from collections.abc import Sequence
from textwrap import shorten

from betahat.errors import counted, listing
from betahat.many.cross_validation import Validation
from betahat.many.ranking import CRITERIA, Criteria
from betahat.many.subsets import Selection
from betahat.present.numbers import figures_for, fixed, number, share_of_one
from betahat.present.page import Facts, Grid, Heading, Page, Paragraph, Part
from betahat.present.pages.summary import title_of

_MOST_ROWS = 60
TITLES = {"adj_r2": "adjusted R2", "cp": "Cp", "aic": "AIC", "bic": "BIC", "cv_rmse": "CV RMSE"}


def validation_page(found: Validation, notes: Sequence[str]) -> Page:
    model = found.model
    facts = [
        ("Folds", f"{found.description}; {counted(model.nobs, 'observation')}"),
        (
            "RMSE",
            f"{number(found.rmse, figures_for(found.rmse, found.se))} (std. error {number(found.se, 3)})",
        ),
        ("R2", f"{share_of_one(found.r2)} for rows held out, and {share_of_one(model.r2)} in the fit"),
    ]
    heading = Heading(f"Cross-validation: {title_of(model.design.bound.formula)}")
    return Page([heading, Facts(facts)]).with_notes(notes)


def ranking_page(ranking: Criteria) -> Page:
    names = ("model", "k", "adj_r2", "aic", "bic", "cv_rmse", "cv_se")
    rows = [
        [
            title,
            f"{k:,}",
            share_of_one(r2),
            fixed(aic, 1),
            fixed(bic, 1),
            number(cv, figures_for(cv, se, 5)),
            number(se, 3),
        ]
        for title, k, r2, aic, bic, cv, se in zip(*map(ranking.columns.get, names), strict=True)
    ]
    best = [f"{title} by {TITLES[name]}" for name in CRITERIA if (title := ranking.best(name))]
    parts: list[Part] = [
        Heading(
            f"{counted(len(rows), 'fit')} of {ranking.response}, on {counted(ranking.nobs, 'observation')}"
        ),
        Facts(list(zip(ranking.columns["model"], ranking.columns["formula"], strict=True))),
        Grid(["model", "k", *map(TITLES.__getitem__, CRITERIA), "std. error"], rows),
    ]
    if best:
        folds = f" Cross-validation: {ranking.folds}." if ranking.folds else ""
        parts.append(Paragraph(f"Best: {', '.join(best)}.{folds}"))
    return Page(parts).with_notes(ranking.notes)


def subsets_page(selection: Selection) -> Page:
    full, columns, best = selection.full, selection.columns, selection.best
    rows, before = [], list[str]()
    for place in range(min(len(selection.subsets), _MOST_ROWS)):
        own = selection.labels(place)
        changes = [f"+{name}" for name in own if name not in before]
        changes += [f"-{name}" for name in before if name not in own]
        figures = [number(columns["rss"][place], 5), share_of_one(columns["adj_r2"][place])]
        figures += [fixed(columns[name][place], 1) for name in ("cp", "aic", "bic")]
        size = f"{len(own)} *" if place == best else str(len(own))
        rows.append(
            [size, shorten(" ".join(changes), 40, placeholder=" ..."), str(columns["k"][place]), *figures]
        )
        before = own
    how = "Best subsets" if selection.method == "exhaustive" else f"{selection.method.capitalize()} selection"
    parts: list[Part] = [
        Heading(f"{how}: {title_of(full.design.bound.formula)}, on {counted(full.nobs, 'observation')}"),
        Grid(["size", "change from the row above", "k", "RSS", "adjusted R2", "Cp", "AIC", "BIC"], rows, 2),
        Paragraph(
            f"* Best by {TITLES[selection.criterion]}: {columns['terms'][best] or 'none of the terms'}"
        ),
    ]
    notes = list(full.remarks)
    if (more := len(selection.subsets) - len(rows)) > 0:
        notes.append(f"{counted(more, 'more row')}: see tidy().")
    if dropped := full.row_counts.dropped:
        reasons = listing(f"{count:,} for {reason}" for reason, count in dropped.items())
        notes.append(f"All subsets have the rows of the full model, which dropped {reasons}.")
    return Page(parts).with_notes(notes)
