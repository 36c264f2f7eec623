"""Gathers what a report says of each fit, and writes it: the work behind `Fit.report` and `report`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from betahat.arguments import checked_labels, checked_level, checked_title, names_in
from betahat.errors import LimitError, RequestError, suggest
from betahat.extras import require
from betahat.inference.estimates import Estimates
from betahat.model.model import Model
from betahat.present.page import Page
from betahat.storage.output_files import REPORT, replacing, writable

if TYPE_CHECKING:
    from betahat.diagnostics.finding import Finding
    from betahat.present.report.subject import Reported


class Reportable(NamedTuple):
    """What a report asks of a fit."""

    model: Model
    estimates: Estimates
    notes: Sequence[str]
    absences: Sequence[str]
    findings: Callable[[], Sequence[Finding]]
    explain: Callable[[str, float], Page]


def write_report(
    named: Mapping[str, Reportable],
    path: str | os.PathLike[str],
    title: str | None,
    level: float,
    labels: Mapping[str, str] | None,
    randomised: str | Sequence[str],
    side_by_side: str | None = None,
) -> None:
    require("matplotlib", "plot", "A report")
    from betahat.present.report import Report

    level, title = checked_level(level), checked_title(title)
    models = [fit.model for fit in named.values()]
    inputs = [file for model in models for file in model.input_files]
    writable(path, inputs, REPORT)
    known = [name for model in models for name in (*model.design.bound.fields, model.design.response)]
    labels = checked_labels(labels)
    _check_known("A label is given for", labels, known)
    assigned = names_in("randomised", randomised)
    shared = Counter(name for model in models for name in model.design.bound.predictors.fields)
    _check_known("Random assignment is stated for", assigned, list(shared))
    # What was assigned comes first, and then what most of the fits share.
    ranks = {name: (name not in assigned, -count) for name, count in shared.items()}
    spans: dict[str, list[Any]] = {}  # the last fit that has a column chooses its two values for all
    reported = [_reported(name, named[name], level, ranks, spans) for name in reversed(list(named))]
    reported.reverse()
    page = Report(reported, title, labels, assigned, side_by_side).html()
    with replacing(path, inputs, REPORT) as file:
        file.write(page.encode())


def _check_known(what: str, names: Iterable[Any], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise RequestError(
                f"{what} {name!r}, which is no such column here. {suggest(str(name), dict.fromkeys(known))}"
            )


def _reported(
    title: str,
    fit: Reportable,
    level: float,
    ranks: Mapping[str, tuple[bool, int]],
    spans: dict[str, list[Any]],
) -> Reported:
    from betahat.explain.headlines import Headlines
    from betahat.present.report.subject import Reported

    headlines = Headlines(fit.model, fit.estimates, level)
    chosen = sorted(headlines.columns, key=ranks.__getitem__)
    return Reported(
        title,
        fit.model,
        fit.estimates,
        level,
        headlines.columns,
        sorted(headlines.found(chosen, spans), key=lambda own: (ranks[own.column], -own.size)),
        fit.notes,
        fit.absences,
        _findings(fit),
        lambda term: fit.explain(term, level),
    )


def _findings(fit: Reportable) -> Sequence[Finding] | str:
    model = fit.model
    if isinstance(model.frame, str):
        return "that needs the rows, which this model no longer has"
    if model.exact:
        return "an exact fit has no residuals"
    try:
        return fit.findings()
    except (RequestError, LimitError):
        return "that needs each row's leverage, which this model does not give"
