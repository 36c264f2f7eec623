"""`betahat means`, `differences` and `slopes`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import click

import betahat as bh
from betahat.api.exporting import inputs_of, sheets_of
from betahat.api.fit import parts_of
from betahat.cli.options import (
    FILES,
    Fitting,
    Reading,
    Showing,
    level_option,
    option,
    options_of,
    scale_option,
)
from betahat.cli.output import page_text, print_fit_notes, records, remarks_of
from betahat.cli.problems import with_data
from betahat.cli.settings import settings


@dataclass(frozen=True)
class Averaging:
    """Where the model is looked at."""

    by: tuple[str, ...] = option(
        "Within each group of this column. Repeat for several.", metavar="COLUMN", multiple=True
    )
    at: tuple[str, ...] = option(
        "Set a column to these values. Repeat for several columns.", metavar="COLUMN=A,B", multiple=True
    )
    over: str = option(
        "Average over the data's rows, or count the other factors' levels equally.",
        type=click.Choice(["rows", "levels"]),
        default="rows",
        show_default=True,
    )


def _asking(*own_options: Any) -> Callable[[Callable[..., Any]], click.Command]:
    """Makes a command of a function that puts one question to a fit."""

    def decorate(ask: Callable[..., Any]) -> click.Command:
        def run(
            file: str,
            formula: str,
            averaging: Averaging,
            fitting: Fitting,
            showing: Showing,
            reading: Reading,
            **own: Any,
        ) -> None:
            showing.check(file)
            fit = with_data(reading, file, partial(fitting.fit, formula))
            at = settings("--at", averaging.at, parts_of(fit).model)
            found, _ = remarks_of(lambda: ask(fit, by=averaging.by, at=at, over=averaging.over, **own))
            notes = print_fit_notes(fit)
            (sheet,) = sheets_of(found, own["level"])
            sheet = replace(sheet, title=ask.__name__.capitalize(), notes=[*sheet.notes, *notes])
            record = {ask.__name__: records(found.tidy()), "notes": [*found.notes, *notes]}
            showing.show(page_text(found), record, lambda: [sheet], inputs_of(fit))

        command: Any = run
        shared = (
            options_of(Averaging),
            options_of(Fitting),
            level_option,
            options_of(Showing),
            options_of(Reading),
        )
        for add in reversed((click.argument("file"), click.argument("formula"), *own_options, *shared)):
            command = add(command)
        return click.command(ask.__name__, help=ask.__doc__, epilog=FILES)(command)

    return decorate


@_asking(click.argument("column", nargs=-1), scale_option)
def means(fit: bh.Fit, column: tuple[str, ...], **options: Any) -> Any:
    """Give the mean at each level of a column, other things equal.

    \b
    Examples:
      betahat means penguins.csv "body_mass_g ~ flipper_length_mm + species" species
      betahat means wages.csv "log(wage) ~ age + age^2 + sex" age --at age=30,50 --scale response
    """
    return fit.means(column, **options)


@_asking(
    click.argument("column"),
    click.option("--versus", metavar="LEVEL", help="Compare each level with this one, and not all pairs."),
    click.option(
        "--adjust",
        type=click.Choice(["auto", "holm", "none"]),
        default="auto",
        show_default=True,
        help="For the number of comparisons. Auto is Tukey's method, or Dunnett's with --versus.",
    ),
)
def differences(fit: bh.Fit, column: str, **options: Any) -> Any:
    """Compare the levels of a column, other things equal.

    \b
    Examples:
      betahat differences penguins.csv "body_mass_g ~ species * sex" species --by sex
      betahat differences trial.csv "score ~ arm + baseline" arm --versus placebo
    """
    return fit.differences(column, **options)


@_asking(click.argument("column", nargs=-1))
def slopes(fit: bh.Fit, column: tuple[str, ...], **options: Any) -> Any:
    """Give the average change per unit of a column, or of each.

    \b
    Example:
      betahat slopes penguins.csv "body_mass_g ~ flipper_length_mm * species" flipper_length_mm --by species
    """
    return fit.slopes(column, **options)
