"""The options that several commands share, each group declared once."""

from __future__ import annotations

import functools
import glob
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from itertools import chain
from typing import Any

import click

import betahat as bh
from betahat.api.exporting import write_sheets
from betahat.arguments import checked_title
from betahat.cli.output import print_json
from betahat.covariance.kinds import Vcov, kind_of
from betahat.errors import BetahatWarning, RequestError
from betahat.extras import require
from betahat.present.export.sheet import Sheet
from betahat.storage.output_files import REPORT, TABLES, Output, writable

FILES = (
    "FILE is CSV, TSV, xlsx, Parquet, Arrow, JSON Lines, Stata, SPSS or SAS; a folder or a quoted glob of "
    "them; - for standard input; or an SQLite or DuckDB file or a postgresql:// address, with --table or "
    "--query."
)
level_option = click.option("--level", default=0.95, show_default=True, help="The level of the intervals.")
scale_option = click.option(
    "--scale",
    type=click.Choice(["model", "response"]),
    default="model",
    show_default=True,
    help="Response undoes a logarithm or a square root.",
)
_JSON_HELP = "Print strict JSON, at full precision."
json_option = click.option("--json", is_flag=True, help=_JSON_HELP)


def option(words: str, **settings: Any) -> Any:
    return field(metadata={"help": words, **settings})


@dataclass(frozen=True)
class Reading:
    """What a file's contents may leave open."""

    sheet: str | None = option("A workbook's sheet, by name or by number from 1.")
    separator: str | None = option("The character between cells, or tab or space.")
    decimal: str | None = option("The decimal mark.", metavar=".|,")
    encoding: str | None = option("The text encoding, such as cp1252.")
    missing: tuple[str, ...] = option(
        "A value that means missing, or COLUMN=VALUE for one column. Repeat for several.", multiple=True
    )
    keep: tuple[str, ...] = option(
        "A usual spelling of missing, such as NA or 999, that is real here.", multiple=True
    )
    case: str | None = option("What to do with a label that is typed in several ways.", metavar="fold|keep")
    dates: str | None = option("The order of dates such as 03/04/2025.", metavar="dmy|mdy|ymd")
    header: int | None = option("The row with the column names, from 1; 0 for none.", type=int)
    footer: int | None = option("How many filled rows at the end are not data.", type=int)
    skip: str | None = option("Rows to leave out, such as 2,3 or 2-5.", metavar="ROWS")
    table: str | None = option("A database's table by name, or one of a sheet's tables by number from 1.")
    query: str | None = option("The rows to read from a database.", metavar="SQL")
    totals: str | None = option("Read as data a row that is the sum of others.", metavar="keep")
    ragged: str | None = option("What to do with rows of the wrong length.", metavar="pad|drop")
    codes: bool = option("Read labelled Stata and SPSS values as numbers.", is_flag=True)

    def data(self, path: str) -> Any:
        file = bh.File(path, **self.settings())
        if not re.match(r"(?i)postgres(ql)?://", path):
            return file
        from betahat.sources.databases.connections import read_database

        if others := [name for name in file.given() if name not in ("table", "query")]:
            raise RequestError(f"--{others[0]} does not apply to PostgreSQL. Choose the rows with --query.")
        return read_database("PostgreSQL", path, "The database", self.table, self.query)

    def settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = dict(vars(self))
        if self.table is not None and re.fullmatch("[1-9][0-9]{0,8}", self.table):
            settings["table"] = int(self.table)
        if self.sheet is not None and self.sheet.isdecimal() and int(self.sheet) < 100:  # "2024" is a name
            settings["sheet"] = int(self.sheet)
        if self.skip is not None:
            settings["skip"] = _row_numbers(self.skip)
        return settings


def _row_numbers(text: str) -> list[int]:
    runs = [re.fullmatch(r" *([0-9]{1,12})(?:-([0-9]{1,6}))? *", part) for part in text.split(",")]
    if not all(run and int(run[1]) <= int(run[2] or run[1]) for run in runs):
        raise RequestError(f"--skip takes row numbers, as in 2,3 or 2-5, not {text!r}.")
    return [row for run in runs if run for row in range(int(run[1]), int(run[2] or run[1]) + 1)]


@dataclass(frozen=True)
class Fitting:
    """How a model is fitted."""

    where: str | None = option(
        "Use only the rows that meet this, such as \"year > 1990 & region != 'west'\".", metavar="CONDITION"
    )
    panel: str | None = option(
        "The unit and the time, or the time alone, for lag(), lead() and diff().", metavar="UNIT,TIME"
    )
    weights: str | None = option("Precision weights.", metavar="COLUMN")
    counts: str | None = option("How often each row occurred.", metavar="COLUMN")
    vcov: str | None = option(
        "Standard errors: classical (default), HC0 to HC3, HAC, or with --cluster CR1 to CR3.", metavar="KIND"
    )
    cluster: tuple[str, ...] = option(
        "Cluster the standard errors. Repeat for several ways.", metavar="COLUMN", multiple=True
    )
    lags: int | None = option("Newey-West lags. Implies --vcov HAC.", type=int)
    time: str | None = option("The order of rows for Newey-West. Implies --vcov HAC.", metavar="COLUMN")
    unit: str | None = option("Newey-West within these units only. Implies --vcov HAC.", metavar="COLUMN")
    conley: str | None = option("Conley's spatial errors, from columns of degrees.", metavar="LAT,LON")
    km: float | None = option("The distance within which Conley's errors may be correlated.", type=float)
    sigma: float | None = option("A known standard deviation of the errors, for z tests.", type=float)

    def covariance(self) -> Vcov:
        """Each option belongs to one kind, and implies it."""
        name: Any = self.vcov.upper() if self.vcov else None
        implied = {
            "CR": bool(self.cluster),
            "HAC": any(own is not None for own in (self.lags, self.time, self.unit)) or name == "HAC",
            "CONLEY": self.conley is not None or self.km is not None,
        }
        kinds = [kind for kind, given in implied.items() if given]
        if not kinds and name in (None, "CLASSICAL", "HC0", "HC1", "HC2", "HC3"):
            return kind_of(name or "classical")
        if kinds == ["CR"] and (name is None or name.startswith("CR")):
            return bh.Cluster(*self.cluster, kind=name)
        if kinds == ["HAC"] and name in (None, "HAC"):
            return bh.HAC(self.lags, self.time, self.unit)
        place = [column.strip() for column in (self.conley or "").split(",")]
        if kinds == ["CONLEY"] and name in (None, "CONLEY") and self.km is not None and len(place) == 2:
            return bh.Conley(place[0], place[1], self.km)
        raise RequestError(
            "Choose one kind of standard error: --vcov classical, HC0, HC1, HC2 or HC3; "
            "--cluster COLUMN, with --vcov CR1, CR2 or CR3; --vcov HAC, with --lags, --time and --unit; "
            "or --conley LAT,LON with --km."
        )

    def fit(self, formula: str, data: Any, client: Any = None) -> bh.Fit:
        """The fit prints its own notes, so they are not warned of as well."""
        with warnings.catch_warnings(action="ignore", category=BetahatWarning):
            return bh.ols(formula, data, client=client, **self._keywords())

    def fit_each(self, formula: str, data: Any, by: tuple[str, ...], client: Any = None) -> bh.Fits:
        with warnings.catch_warnings(action="ignore", category=BetahatWarning):
            return bh.ols_each(formula, data, by, client=client, **self._keywords())

    def _keywords(self) -> dict[str, Any]:
        return {
            "where": self.where,
            "panel": None if self.panel is None else tuple(map(str.strip, self.panel.split(","))),
            "weights": self.weights,
            "counts": self.counts,
            "vcov": self.covariance(),
            "sigma": self.sigma,
        }


@dataclass(frozen=True)
class Showing:
    """Where a result goes."""

    json: bool = option(_JSON_HELP, is_flag=True)
    output: str | None = option(
        "Also write the tables to an .xlsx, .docx, .csv, .tex or .md file.", metavar="FILE"
    )
    title: str | None = option("The title of what is written.")

    def check(self, file: str, *, titled: bool = False) -> None:
        """Before the fit, which may take long. With `titled`, a report has a use for the title too."""
        if self.output is not None:
            from betahat.present.export.writers import writer_for

            check_writable(self.output, file, TABLES)
            writer_for(self.output)
        elif self.title is not None and not titled:
            raise RequestError("--title names a file's contents. Add --output or --report, or leave it out.")
        checked_title(self.title)

    def show(
        self,
        text: str,
        record: dict[str, Any],
        sheets: Callable[[], Sequence[Sheet]],
        inputs: Sequence[str],
        *,
        titled: bool = False,
    ) -> None:
        if self.output is not None:
            title = None if titled and self.output.lower().endswith(".csv") else self.title
            write_sheets(sheets(), self.output, title, inputs)
        if self.json:
            print_json(record)
        else:
            print(text)


@dataclass(frozen=True)
class Reporting:
    """The page for a reader."""

    report: str | None = option(
        "Write a report for a reader: one file, with findings and plots.", metavar="HTML"
    )
    label: tuple[str, ...] = option(
        "What the report calls a column. Repeat for several.", metavar="COLUMN=TEXT", multiple=True
    )
    randomised: tuple[str, ...] = option(
        "A column that was assigned at random, whose effect the report may call a cause.",
        metavar="COLUMN",
        multiple=True,
    )

    def check(self, file: str) -> None:
        if self.report is not None:
            check_writable(self.report, file, REPORT)
            require("matplotlib", "plot", "A report")
        elif self.label or self.randomised:
            raise RequestError("--label and --randomised are for a report. Add --report, or leave them out.")
        if odd := [text for text in self.label if "=" not in text]:
            raise RequestError(f'--label takes COLUMN=TEXT, as in "wage=hourly wage", not {odd[0]!r}.')

    def write(self, fits: bh.Fit | list[bh.Fit], title: str | None, level: float) -> None:
        if self.report is not None:
            labels = dict(text.split("=", 1) for text in self.label)
            bh.report(fits, self.report, title=title, level=level, labels=labels, randomised=self.randomised)


def check_writable(path: str, file: str, output: Output) -> None:
    writable(path, chain([file], glob.iglob(file)), output)


def options_of(group: type[Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Offer each field of a group as an option, and hand the command the group under its name."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            built = group(**{own.name: given.pop(own.name) for own in fields(group)})
            command(**given, **{group.__name__.lower(): built})

        for own in reversed(fields(group)):
            click.option(f"--{own.name}", **own.metadata)(run)
        return run

    return decorate
