"""`betahat fit`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import click

import betahat as bh
from betahat.api.exporting import columns_of, columns_of_tests, inputs_of, sheets_of
from betahat.api.fit import reportable
from betahat.cli.options import (
    FILES,
    Fitting,
    Reading,
    Reporting,
    Showing,
    check_writable,
    level_option,
    option,
    options_of,
)
from betahat.cli.output import page_text, print_remark, records, remarks_of
from betahat.cli.problems import with_data
from betahat.errors import DataError, RequestError
from betahat.extras import require
from betahat.present.export.sheet import Sheet
from betahat.present.page import Heading, Page, Paragraph
from betahat.present.pages.checks import checks_page
from betahat.present.wording import in_command_words
from betahat.sources.workers import waiting_notes
from betahat.storage.output_files import MODEL

_ANOVA = {
    "1": "type 1: each term after those above it",
    "2": "type 2: each term after all others that do not contain it",
    "3": "type 3: each term after all others",
}


class Answer(NamedTuple):
    """One part of the output, in each of its forms."""

    text: str
    record: dict[str, Any]
    sheets: list[Sheet]


@dataclass(frozen=True)
class Asking:
    """What is asked of a single fit, besides its summary."""

    anova: str | None = option("Analysis of variance of this type.", type=click.Choice(list(_ANOVA)))
    test: tuple[str, ...] = option(
        'Test a term, or restrictions such as "a = b, c = 0". Repeat for separate tests.',
        metavar="HYPOTHESIS",
        multiple=True,
    )
    bootstrap: tuple[str, ...] = option(
        "Bootstrap a coefficient or an expression. Repeat for several.", metavar="TERM", multiple=True
    )
    method: str | None = option("Of the bootstrap.  [default: wild]", type=click.Choice(["wild", "pairs"]))
    reps: int | None = option("The bootstrap's draws.  [default: 9999]", type=int)
    seed: int | None = option("For the bootstrap's draws.  [default: 0]", type=click.IntRange(0))
    check: bool = option("Check the model's assumptions, with advice.", is_flag=True)

    def __post_init__(self) -> None:
        if self._drawing and not self.bootstrap:
            raise RequestError(
                f"--{next(iter(self._drawing))} is for a bootstrap. Add --bootstrap TERM, or leave it out."
            )

    @property
    def _drawing(self) -> dict[str, Any]:
        return {
            name: value for name in ("method", "reps", "seed") if (value := getattr(self, name)) is not None
        }

    def answers(self, fit: bh.Fit, level: float) -> Iterator[Answer]:
        if self.anova is not None:
            yield _anova(fit, self.anova)
        if self.test:
            yield _tests(fit, self.test)
        if self.bootstrap:
            yield _bootstrap(fit, self.bootstrap, {"level": level, "seed": 0} | self._drawing)
        if self.check:
            yield _checks(fit)


@click.command(epilog=FILES)
@click.argument("file")
@click.argument("formula")
@options_of(Fitting)
@level_option
@click.option("--by", metavar="COLUMN", multiple=True, help="One fit per group. Repeat for several columns.")
@options_of(Asking)
@options_of(Showing)
@options_of(Reporting)
@click.option("--save", metavar="JSON", help="Save the model, for `betahat predict`.")
@click.option(
    "--scheduler", metavar="ADDRESS", help="A Dask scheduler whose workers read FILE from a shared disk."
)
@options_of(Reading)
def fit(
    file: str,
    formula: str,
    fitting: Fitting,
    asking: Asking,
    showing: Showing,
    reporting: Reporting,
    reading: Reading,
    level: float,
    by: tuple[str, ...],
    save: str | None,
    scheduler: str | None,
) -> None:
    """Fit a linear model and print its summary.

    \b
    Examples:
      betahat fit penguins.csv "body_mass_g ~ flipper_length_mm + species" --report report.html
      betahat fit wages.xlsx "log(wage) ~ school + age^2 | firm" --cluster firm --output wages.docx
      betahat fit shop.db "units ~ price + region" --table sales --anova 2
    """
    single = {**vars(asking), "save": save, "report": reporting.report}
    if by and (given := [name for name, value in single.items() if value not in (None, False, ())]):
        raise RequestError(f"--{given[0]} is for a single fit, and --by makes many. Leave one of them out.")
    _check_outputs(file, {"save": save, "report": reporting.report, "output": showing.output})
    titled = reporting.report is not None
    showing.check(file, titled=titled)
    reporting.check(file)
    with _connected(scheduler) as client:
        if by:
            fits = with_data(reading, file, partial(fitting.fit_each, formula, by=by, client=client))
            _show_groups(fits, level, showing)
            return
        model = with_data(reading, file, partial(fitting.fit, formula, client=client))
        summary, answers = page_text(model.summary(level)), list(asking.answers(model, level))
        reporting.write(model, showing.title, level)
    if save is not None:
        model.save(save)
    record: dict[str, Any] = {}
    if showing.json:
        record = {
            "coefficients": records(model.tidy(level)),
            "model": records(model.glance())[0],
            "notes": model.notes,
        }
    showing.show(
        "\n\n".join([summary, *(answer.text for answer in answers)]),
        record | {name: value for answer in answers for name, value in answer.record.items()},
        lambda: [*sheets_of(model, level), *(sheet for answer in answers for sheet in answer.sheets)],
        inputs_of(model),
        titled=titled,
    )


def _check_outputs(file: str, paths: dict[str, str | None]) -> None:
    """Before the fit, which may take long."""
    options: dict[str, str] = {}
    for name, path in paths.items():
        if path is not None and (other := options.setdefault(os.path.realpath(path), name)) != name:
            raise RequestError(f"--{other} and --{name} name the same file. Give each its own.")
    if (save := paths["save"]) is not None:
        check_writable(save, file, MODEL)


def _show_groups(fits: bh.Fits, level: float, showing: Showing) -> None:
    sheets = sheets_of(fits, level)
    record = {"coefficients": sheets[0].rows, "models": sheets[1].rows, "notes": fits.notes}
    showing.show(page_text(fits.summary(level)), record, lambda: sheets, inputs_of(fits))


def _anova(fit: bh.Fit, kind: str) -> Answer:
    table, notes = remarks_of(lambda: fit.anova(int(kind)))
    title = f"Analysis of variance, {_ANOVA[kind]}"
    sheet = Sheet("Analysis of variance", columns_of(table), [f"{title}.", *notes])
    page = Page([Heading(title), sheet.grid(), *map(Paragraph, notes)])
    return Answer(page.text(), {"anova": sheet.rows, "anova_type": int(kind), "anova_notes": notes}, [sheet])


def _tests(fit: bh.Fit, hypotheses: tuple[str, ...]) -> Answer:
    tests, notes = remarks_of(lambda: [fit.test(text) for text in hypotheses])
    sheet = Sheet("Tests", columns_of_tests(tests), notes)
    page = Page([Heading("Tests"), *(Paragraph(repr(test)) for test in tests)])
    rows = [row | {"note": test.note} for row, test in zip(sheet.rows, tests, strict=True)]
    return Answer(page_text(page), {"tests": rows}, [sheet])


def _bootstrap(fit: bh.Fit, terms: tuple[str, ...], options: dict[str, Any]) -> Answer:
    found, _ = remarks_of(lambda: fit.bootstrap(*terms, **options))
    (sheet,) = sheets_of(found, options["level"])
    record = {"bootstrap": sheet.rows, "bootstrap_notes": sheet.notes}
    return Answer(page_text(found), record, [replace(sheet, title="Bootstrap")])


def _checks(fit: bh.Fit) -> Answer:
    findings = reportable(fit).findings()
    advice = [in_command_words(found.advice(command=True)) for found in findings]
    sheet = Sheet("Checks", columns_of(fit.check()) | {"advice": advice})
    return Answer(page_text(checks_page(findings, command=True)), {"checks": sheet.rows}, [sheet])


@contextmanager
def _connected(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    distributed = require("distributed", "dask", "--scheduler")
    try:
        client = distributed.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from None
    with client:
        for note in waiting_notes(client):
            print_remark("Note", note)
        yield client
