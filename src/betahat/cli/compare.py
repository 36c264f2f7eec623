"""`betahat compare`."""

from typing import Any

import click

import betahat as bh
from betahat.api.exporting import columns_of, inputs_of, notes_of, sheets_of
from betahat.cli.options import FILES, Fitting, Reading, Reporting, Showing, level_option, options_of
from betahat.cli.output import page_text, records, remarks_of
from betahat.cli.problems import with_data
from betahat.errors import RequestError
from betahat.present.export.sheet import Sheet
from betahat.present.page import Page, Paragraph
from betahat.sources import open_source


@click.command(epilog=FILES)
@click.argument("file")
@click.argument("formulas", nargs=-1, required=True, metavar="FORMULA FORMULA...")
@options_of(Fitting)
@level_option
@click.option("--folds", metavar="N|loo", help="The folds of the cross-validation.  [default: 10]")
@click.option("--by", metavar="COLUMN", help="Hold out the rows of a group together.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="For the choice of folds.")
@options_of(Showing)
@options_of(Reporting)
@options_of(Reading)
def compare(
    file: str,
    formulas: tuple[str, ...],
    fitting: Fitting,
    showing: Showing,
    reporting: Reporting,
    reading: Reading,
    level: float,
    folds: str | None,
    by: str | None,
    seed: int,
) -> None:
    """Set several models side by side, and say which predicts best.

    \b
    Example:
      betahat compare penguins.csv "body_mass_g ~ species" "body_mass_g ~ species + sex"
    """
    if len(formulas) < 2:
        raise RequestError("Give two or more formulas, each in quotation marks. For one, use betahat fit.")
    showing.check(file, titled=reporting.report is not None)
    reporting.check(file)

    def fit_all(data: Any) -> list[bh.Fit]:
        source = open_source(data)  # once, since it may be a query or standard input
        return [fitting.fit(formula, source) for formula in formulas]

    fits = with_data(reading, file, fit_all)
    count: Any = int(folds) if folds and folds.isdecimal() else folds
    unranked = ""
    try:
        ranking, _ = remarks_of(lambda: bh.compare(fits, folds=count, by=by, seed=seed))
    except bh.BetahatError as refusal:
        if folds or by:
            raise
        ranking, unranked = None, f"The models are not ranked. {refusal}"
    notes = notes_of(fits)
    pages = [ranking or Page([Paragraph(unranked)])]
    if notes:
        pages.append(Page(list(map(Paragraph, notes))))
    record = {
        "models": records(ranking.tidy()) if ranking else None,
        "best": ranking.best if ranking else None,
        "coefficients": [
            {"model": f"({n})", **row} for n, fit in enumerate(fits, 1) for row in records(fit.tidy(level))
        ],
        "notes": [*(ranking.notes if ranking else [unranked]), *notes],
    }

    def sheets() -> list[Sheet]:
        ranked = (
            [Sheet("Comparison", columns_of(ranking.tidy()), ranking.notes, aside=True)] if ranking else []
        )
        return [*sheets_of(fits, level), *ranked]

    reporting.write(fits, showing.title, level)
    table = bh.table(fits, below="interval", level=level)
    showing.show(
        "\n\n".join([table, *map(page_text, pages)]),
        record,
        sheets,
        inputs_of(fits[0]),
        titled=reporting.report is not None,
    )
