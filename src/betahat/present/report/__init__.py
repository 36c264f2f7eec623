"""One self-contained HTML page: what was found on the first screen, and the detail folded below it."""

from __future__ import annotations

import os
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import matplotlib.style

from betahat.covariance.few_clusters import RESTS_ON
from betahat.errors import counted, listing
from betahat.explain.headlines import MOST_COLUMNS
from betahat.extras import require
from betahat.model.paths import without_folders
from betahat.present.numbers import percent
from betahat.present.page import Paragraph
from betahat.present.pages.summary import rows_used, title_of
from betahat.present.report import details, sentences
from betahat.present.report.chart import chart
from betahat.present.report.details import Block, Term
from betahat.present.report.sentences import Outcome
from betahat.present.report.subject import Reported
from betahat.present.wording import in_command_words
from betahat.terminal import printable

_MOST_FINDINGS = 5
_MOST_ABSENCES = 2
_MANY_DROPPED, _FEW_DF = 0.1, 10

# Text stays text in the SVG, so that the reader's fonts cover every script; and the bytes are repeatable.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "betahat"}
_DRAWING = threading.Lock()  # matplotlib's settings belong to the whole process
# Notes quote a file as it was named, and a fit without rows no longer knows which files those were.
_FOLDER_IN_A_NOTE = re.compile(r"""(?<!\S)(['"])(?:~|[A-Za-z]:)?[\\/](?:(?!\1).)*[\\/]""")


@dataclass(frozen=True)
class Report:
    fits: Sequence[Reported]
    title: str | None
    labels: Mapping[str, str]
    randomised: Sequence[str]
    side_by_side: str | None  # HTML

    def html(self) -> str:
        jinja2 = require("jinja2", "plot", "A report")
        environment = jinja2.Environment(
            autoescape=True, trim_blocks=True, lstrip_blocks=True, finalize=_harmless
        )
        environment.filters |= {"kind": lambda block: type(block).__name__, "prose": self._prose}
        template = environment.from_string(files(__name__).joinpath("page.html").read_text(encoding="utf-8"))
        seen: set[str] = set()
        with _DRAWING, matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            folds = [(title, details.without_repeats(list(blocks), seen)) for title, blocks in self._folds()]
            periods = list(self._each(details.periods, self._leads))
        names = listing(dict.fromkeys(Outcome.of(fit.model, self._named).name for fit in self.fits))
        return str(
            template.render(
                title=self.title or f"What goes with {names}",
                source=self._source(),
                models=[(fit.title, title_of(fit.model.design.bound.formula)) for fit in self.fits],
                responses=[self._response(lead) for lead in self._leads],
                reading=self._how_to_read(),
                periods=periods,
                doubts=self._doubts(),
                side_by_side=self.side_by_side,
                folds=[(title, blocks) for title, blocks in folds if blocks],
            )
        )

    def _named(self, column: str) -> str:
        return self.labels.get(column, column)

    def _prose(self, text: str) -> str:
        inputs = [file for fit in self.fits for file in fit.model.input_files]
        return in_command_words(_FOLDER_IN_A_NOTE.sub(r"\1", without_folders(text, inputs)))

    @property
    def _leads(self) -> list[Reported]:
        """The last fit of each response, which the sentences are about."""
        return list({fit.model.design.response: fit for fit in self.fits}.values())

    def _source(self) -> str:
        def origin(fit: Reported) -> str:
            if not isinstance(frame := fit.model.frame, str) and frame.source.origin:
                return frame.source.origin
            if fit.model.input_files:
                return listing(map(os.path.basename, fit.model.input_files), 3)
            return "a model that is kept without its rows" if isinstance(frame, str) else "a table in memory"

        rows = list(dict.fromkeys(rows_used(fit.model) for fit in self.fits))
        if len(rows) > 1:
            rows = [f"{fit.title}: {rows_used(fit.model)}" for fit in self.fits]
        return " ".join([f"Data: {listing(dict.fromkeys(map(origin, self.fits)))}.", *rows])

    def _response(self, lead: Reported) -> dict[str, Any]:
        outcome, shown = Outcome.of(lead.model, self._named), lead.headlines[:_MOST_FINDINGS]
        findings = [
            (
                own.size > 0,
                sentences.finding(own, outcome, self._named, randomised=own.column in self.randomised),
            )
            for own in shown
        ]
        same = {
            number: (fit.title, fit.headlines)
            for number, fit in enumerate(self.fits)
            if fit.model.design.response == lead.model.design.response
        }
        rest = [name for name in lead.columns if shown and name not in {own.column for own in shown}]
        after = [
            sentences.explained(lead.model, lead.model.design.response if outcome.rate else outcome.name)
        ]
        if rest:
            after.append(f"The details below also cover {listing(map(self._named, rest), 4)}.")
        if len(lead.columns) > MOST_COLUMNS:
            after.append(
                f"The findings are chosen from the {MOST_COLUMNS} of {len(lead.columns):,} columns with the "
                "clearest evidence."
            )
        return {
            "model": lead.title,
            "name": outcome.name,
            "findings": findings,
            "after": " ".join(filter(None, after)),
            "chart": chart(same, outcome, self._named),
        }

    def _how_to_read(self) -> str:
        lead = self._leads[-1]
        if not any(fit.headlines for fit in self._leads):
            return ""
        return " ".join(
            sentences.how_to_read(lead.model, lead.columns, self.randomised, self._named, percent(lead.level))
        )

    def _doubts(self) -> list[str]:
        titles: dict[str, list[str]] = {}
        for fit in self.fits:
            for doubt in dict.fromkeys(_doubts_of(fit)):
                titles.setdefault(doubt, []).append(fit.title)
        return [
            doubt if len(own) == len(self.fits) else f"{listing(own)}: {doubt}"
            for doubt, own in titles.items()
        ]

    def _each(
        self, blocks: Callable[[Reported], Iterable[Block]], fits: Sequence[Reported]
    ) -> Iterator[Block]:
        for fit in fits:
            if (own := list(blocks(fit))) and len(self.fits) > 1:
                yield Term(fit.title, own)
            else:
                yield from own

    def _folds(self) -> Iterator[tuple[str, Iterable[Block]]]:
        leads = self._leads
        yield (
            "The findings in pictures",
            self._each(lambda fit: details.pictures(fit, [own.column for own in fit.headlines]), leads),
        )
        yield "Coefficients and their precision", self._each(details.coefficients, self.fits)
        yield "What each term means", self._each(details.terms, leads)
        drawn = {fit.title for fit in leads}
        yield (
            "Checks of the assumptions",
            self._each(lambda fit: details.checks(fit, drawn=fit.title in drawn), self.fits),
        )
        yield "Notes on the data", self._each(details.notes, self.fits)
        yield "Method", map(Paragraph, _METHOD)


_METHOD = (
    "The model is a linear regression, fitted by least squares. A finding sets one column to two values in "
    "every row, and averages the difference between the two predictions, through every term that reads it.",
    "A column of numbers goes from its lower quartile to its upper one, so that the middle half of the rows "
    "lies between. That makes columns with different units comparable. Where the quartiles coincide the "
    "span is wider, and a model without its rows uses typical values. A category is set against the "
    "reference level.",
    "An outcome on a logarithmic scale is given in percent of its geometric mean. A difference is called "
    "clear if its interval excludes zero. Each interval holds on its own, except that those of a category "
    "with five or more levels are widened for their number, by Bonferroni's rule.",
)


def _doubts_of(fit: Reported) -> Iterator[str]:
    model = fit.model
    dropped = sum(count for reason, count in model.row_counts.dropped.items() if "missing" in reason)
    if (share := dropped / (dropped + model.row_counts.rows)) > _MANY_DROPPED:
        yield f"{share:.0%} of the rows have gaps and were left out. The rest may not be typical of them."
    yield from fit.absences[:_MOST_ABSENCES]
    covariance = fit.estimates.covariance
    if covariance.kind.groups and covariance.df < _FEW_DF:
        yield f"The intervals rest on only {counted(covariance.df + 1, 'group')} of rows."
    elif any(RESTS_ON in remark for remark in covariance.remarks()):
        yield "Some results rest on only a few of the groups of rows, so their intervals may be too narrow."
    elif 0 < model.df_resid < _FEW_DF:
        yield "There are few rows for a model of this size, so the checks can miss much."
    if isinstance(fit.findings, str):
        yield f"The assumptions were not checked: {fit.findings}."
    else:
        yield from (sentences.DOUBTS.get(own.check, own.sentence) for own in fit.findings if own.flagged)


def _harmless(value: object) -> object:
    return printable(value) if isinstance(value, str) and not hasattr(value, "__html__") else value
